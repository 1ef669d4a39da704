import threading
from collections.abc import Mapping, Sequence
from typing import Any

from doppio import _core
from doppio.caffe2._import_c_extension import Workspace
from doppio.caffe2._messages import serialized


class Predictor:
    """Two nets in a child of the current workspace. `doppio.load` runs them faster, since it keeps no other blobs."""

    def __init__(self, init_net: object, predict_net: object) -> None:
        from doppio.caffe2.caffe2_pb2 import NetDef  # `workspace` must load without protobuf

        net = NetDef.FromString(serialized(predict_net))
        net.name = net.name or "predict"
        self._inputs, self._outputs = list(net.external_input), list(net.external_output)
        self._workspace = Workspace(Workspace.current)
        self._workspace.handle.run_net_once(serialized(init_net))
        for name in self._inputs:
            self._workspace.create_blob(name)
        self._net = self._workspace.create_net(net)
        self._turn = threading.Lock()

    def run(self, inputs: Mapping[str, object] | Sequence[object]) -> list[Any]:
        """A list gives the net's first external inputs. Returns its external outputs."""
        if not isinstance(inputs, Mapping):
            if len(inputs) > len(self._inputs):
                raise _core.Error(f"the net has {len(self._inputs)} inputs, got {len(inputs)}")
            inputs = dict(zip(self._inputs, inputs, strict=False))
        with self._turn:
            for name, array in inputs.items():
                if not self._workspace.handle.has(str(name)):
                    raise _core.Error(f'the net has no input "{name}"')
                self._workspace.feed_blob(name, array)
            self._net.run()
            return [self._workspace.fetch_blob(name) for name in self._outputs]
