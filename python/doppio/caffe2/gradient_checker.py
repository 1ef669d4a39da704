"""Comparing an operator's gradient with finite differences."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from doppio._core import Error
from doppio.caffe2 import caffe2_pb2, core, workspace


class GradientChecker:
    """Works in a workspace of its own. `threshold` is both the absolute and the relative tolerance."""

    def __init__(
        self, stepsize: float, threshold: float, device_option: Any = None, workspace_name: str = "gradient_check"
    ) -> None:
        self._stepsize, self._threshold, self._workspace_name = stepsize, threshold, workspace_name
        self._device = device_option or caffe2_pb2.DeviceOption()

    def CheckSimple(
        self, op: Any, inputs: Sequence[NDArray[Any]], input_to_check: int, outputs_with_grads: Sequence[int]
    ) -> tuple[bool, NDArray[Any], NDArray[Any]]:
        """Whether the two agree, the gradient, and the estimate, for half the sum of the chosen outputs' squares."""
        placed = caffe2_pb2.OperatorDef()
        placed.CopyFrom(op)
        placed.device_option.CopyFrom(self._device)
        outputs = [op.output[index] for index in outputs_with_grads]
        values = [np.array(value) for value in inputs]

        def results() -> list[Any]:
            for name, value in zip(op.input, values, strict=True):
                workspace.FeedBlob(name, value, self._device)
            workspace.RunOperatorOnce(placed)
            return [workspace.FetchBlob(name) for name in outputs]

        def loss() -> float:
            return sum(float(np.square(result, dtype=np.float64).sum()) for result in results()) / 2

        with workspace.WorkspaceGuard(self._workspace_name):
            x = values[input_to_check]
            gradient = self._gradient(placed, dict(zip(outputs, results(), strict=True)), op.input[input_to_check], x)
            estimate = np.zeros_like(x)
            for index, middle in enumerate(x.flatten()):
                x.flat[index] = middle + self._stepsize
                above = loss()
                x.flat[index] = middle - self._stepsize
                estimate.flat[index] = (above - loss()) / (2 * self._stepsize)
                x.flat[index] = middle
        agree = gradient.shape == x.shape and np.allclose(gradient, estimate, self._threshold, self._threshold)
        return agree, gradient, estimate

    def _gradient(self, op: Any, results: dict[str, Any], name: str, x: NDArray[Any]) -> Any:
        for output, value in results.items():
            workspace.FeedBlob(f"{output}_grad", value, self._device)
        steps, gradients = core.GradientRegistry.GetBackwardPass([op], {output: f"{output}_grad" for output in results})
        if name not in gradients:
            raise Error(f'{op.type} has no gradient for its input "{name}"')
        workspace.RunOperatorsOnce(steps)
        gradient = gradients[name]
        if not isinstance(gradient, core.GradientSlice):
            return workspace.FetchBlob(gradient)
        dense = np.zeros_like(x)
        np.add.at(dense, workspace.FetchBlob(gradient.indices), workspace.FetchBlob(gradient.values))
        return dense
