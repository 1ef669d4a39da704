"""The rare cases of reading Python values, which the extension module leaves to Python."""

from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.typing import DTypeLike, NDArray

from doppio import _core
from doppio._core import Error, Tensor


def through_numpy(value: object, writable: bool) -> Tensor:
    """Makes a tensor of anything that NumPy takes for an array."""
    if isinstance(value, np.ma.MaskedArray) and np.ma.is_masked(value):
        raise Error("a tensor has no mask; pass array.filled(value)")
    if writable and not isinstance(value, np.ndarray):
        raise Error(f"cannot write into a {type(value).__name__}: it is not an array")
    try:
        array = np.asarray(value)
    except ValueError as error:
        raise Error(f"not an array: {error}") from None

    if array.dtype.kind in "SUOT" and not writable:
        items = array.ravel().tolist()
        if others := [item for item in items if not isinstance(item, str | bytes)]:
            raise Error(f"not an array of numbers or strings: it holds a {type(others[0]).__name__}")
        return _core.strings(items, array.shape)
    if array.dtype.name == "bfloat16":
        return _core.reinterpret(through_numpy(array.view(np.uint16), writable), "bfloat16")
    _core.empty(0, array.dtype.name)  # refuses the dtypes that doppio lacks
    if not array.dtype.isnative or not array.flags.aligned:
        if writable:
            raise Error("cannot write into an array that is unaligned or not in the machine's byte order")
        array = array.astype(array.dtype.name)
    return _core.asarray(array)


def dtype_name(dtype: Any) -> str:
    """The name of a dtype of NumPy, PyTorch or Python."""
    name = str(dtype)
    return name.removeprefix("torch.") if name.startswith("torch.") else np.dtype(dtype).name


def plain_argument(value: Any) -> object:
    """An operator's attribute as a number, a string or a flat list."""
    if isinstance(value, np.dtype | type) or str(type(value)) == "<class 'torch.dtype'>":
        return dtype_name(value)
    array = np.asarray(value)
    if array.dtype.kind not in "biufSU":
        raise Error(f"expected a number, a string or a list of them, got {type(value).__name__}")
    return array.item() if array.ndim == 0 else array.ravel().tolist()


def text_or_bytes(value: bytes) -> str | bytes:
    try:
        return value.decode()
    except UnicodeDecodeError:
        return value


def foreign_stream(stream: Any, device: object) -> tuple[object, int]:
    """The device and handle of another library's stream."""
    if hasattr(stream, "cuda_stream"):
        return device or stream.device, stream.cuda_stream
    if hasattr(stream, "ptr"):
        return device or (f"cuda:{stream.device_id}" if stream.device_id >= 0 else "cuda"), stream.ptr
    return device or "cuda", stream.__cuda_stream__()[1] if hasattr(stream, "__cuda_stream__") else stream


def object_array(items: list[bytes], shape: tuple[int, ...]) -> NDArray[np.object_]:
    return np.array(items, dtype=object).reshape(shape)


def readable(tensor: Tensor) -> NDArray[Any]:
    """The values as NumPy can hold them."""
    return tensor.to("cpu", "float32" if tensor.dtype == "bfloat16" else None).numpy()


def to_array(tensor: Tensor, dtype: DTypeLike | None, copy: bool | None) -> NDArray[Any]:
    if copy is False and (tensor.device != "cpu" or tensor.dtype == "string"):
        raise ValueError(f"{tensor} cannot become a NumPy array without a copy")
    return np.array(tensor.numpy(), dtype=dtype, copy=copy)


def restore(values: NDArray[Any], dtype: str, device: str) -> Tensor:
    return _core.reinterpret(_core.asarray(values), dtype).to(device)


def reduce(tensor: Tensor) -> tuple[Callable[..., Tensor], tuple[object, ...]]:
    """How a tensor pickles."""
    bits = _core.reinterpret(tensor, "uint16") if tensor.dtype == "bfloat16" else tensor
    return restore, (bits.numpy(), tensor.dtype, tensor.device)
