"""Presents NumPy arrays, and GPU arrays that speak DLPack, to the library without copying them."""

from __future__ import annotations

import contextlib
import ctypes
import sys
from typing import Any

import numpy as np

from ._errors import InvalidArgumentError, UnsupportedError
from ._native import address, cone_image

# In the order of cone_pixel_type.
_PIXEL_TYPES = ("float32", "uint16", "uint8", "int16", "uint32", "int32", "float64")
_HOST, _CUDA = 0, 1

_DLPACK_GPUS = (2, 13)  # kDLCUDA, kDLCUDAManaged
_DLPACK_KINDS = {0: "int", 1: "uint", 2: "float", 4: "bfloat", 5: "complex", 6: "bool"}
_DLPACK_DEFAULT_STREAM = 1


class _DLTensor(ctypes.Structure):
    _fields_ = [
        ("data", address),
        ("device_type", ctypes.c_int32),
        ("device_id", ctypes.c_int32),
        ("ndim", ctypes.c_int32),
        ("code", ctypes.c_uint8),
        ("bits", ctypes.c_uint8),
        ("lanes", ctypes.c_uint16),
        ("shape", ctypes.POINTER(ctypes.c_int64)),
        ("strides", ctypes.POINTER(ctypes.c_int64)),
        ("byte_offset", ctypes.c_uint64),
    ]


_open_capsule = ctypes.PYFUNCTYPE(ctypes.POINTER(_DLTensor), ctypes.py_object, ctypes.c_char_p)(
    ("PyCapsule_GetPointer", ctypes.pythonapi)
)


def gpu_of(array: object) -> int | None:
    """The index of the GPU that holds the array, or None if the host does."""
    if not hasattr(array, "__dlpack_device__"):
        return None
    kind, index = array.__dlpack_device__()
    return int(index) if kind in _DLPACK_GPUS else None


def _module_of(array: object, name: str, class_name: str) -> Any:
    """The module `name` if the array is of its class. It is never imported here."""
    module = sys.modules.get(name)
    return module if module and isinstance(array, getattr(module, class_name)) else None


def _its_device_current(array: Any) -> Any:
    if torch := _module_of(array, "torch", "Tensor"):
        return torch.cuda.device(array.device)
    return array.device if _module_of(array, "cupy", "ndarray") else contextlib.nullcontext()


def empty_volume(shape: tuple[int, ...], like: Any) -> Any:
    """A float32 array: on the GPU and of the kind of `like` if that is on one, else NumPy's."""
    if gpu_of(like) is None:
        return np.empty(shape, np.float32)
    if torch := _module_of(like, "torch", "Tensor"):
        return like.new_empty(shape, dtype=torch.float32)
    if cupy := _module_of(like, "cupy", "ndarray"):
        with like.device:
            return cupy.empty(shape, np.float32)
    raise UnsupportedError(f"cannot allocate a {type(like).__name__} for the volume: pass out=")


def _image(
    data: int, type_name: str, memory: int, shape: list[int], strides: list[int], name: str
) -> cone_image:
    if type_name not in _PIXEL_TYPES:
        raise InvalidArgumentError(f"{name}: {type_name} is none of {', '.join(_PIXEL_TYPES)}")
    if len(shape) == 2:
        shape, strides = [1, *shape], [shape[0] * strides[0], *strides]
    if len(shape) != 3:
        raise InvalidArgumentError(f"{name}: expected 3 dimensions, not the shape {tuple(shape)}")
    kind = _PIXEL_TYPES.index(type_name)
    return cone_image(data, kind, memory, tuple(shape[::-1]), tuple(strides[::-1]))


def _gpu_image(array: Any, name: str) -> cone_image:
    # The producer makes the default stream wait for its own, and the library waits for that.
    with _its_device_current(array):
        capsule = array.__dlpack__(stream=_DLPACK_DEFAULT_STREAM)
    tensor = _open_capsule(capsule, b"dltensor").contents
    shape = tensor.shape[: tensor.ndim]
    packed = [int(np.prod(shape[axis + 1 :])) for axis in range(tensor.ndim)]
    steps = tensor.strides[: tensor.ndim] if tensor.strides else packed
    type_name = f"{_DLPACK_KINDS.get(tensor.code, 'unknown')}{tensor.bits}"
    strides = [step * tensor.bits // 8 for step in steps]
    image = _image((tensor.data or 0) + tensor.byte_offset, type_name, _CUDA, shape, strides, name)
    image.owner = capsule
    return image


def _host_image(array: Any, name: str) -> cone_image:
    shape, strides = list(array.shape), list(array.strides)
    image = _image(array.ctypes.data, str(array.dtype), _HOST, shape, strides, name)
    image.owner = array
    return image


def input_image(array: Any, name: str) -> cone_image:
    """A view of the array, which keeps it alive. Only a form that C cannot read is converted."""
    if gpu_of(array) is not None:
        return _gpu_image(array, name)
    array = np.asarray(array)
    if array.dtype.kind in "iuf" and not (str(array.dtype) in _PIXEL_TYPES and array.flags.aligned):
        array = array.astype(np.float32)
    return _host_image(array, name)


def output_image(array: Any) -> cone_image:
    """A view through which the library writes into the array."""
    if gpu_of(array) is not None:
        return _gpu_image(array, "out")
    view = np.asarray(array)
    if view is not array and view.flags.owndata:
        raise InvalidArgumentError(f"out must be an array, not a {type(array).__name__}")
    if not view.flags.writeable:
        raise InvalidArgumentError("out is read-only")
    return _host_image(view, "out")
