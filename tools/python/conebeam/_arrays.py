"""Presents NumPy arrays, and any others that speak DLPack, to the library without copying them."""

from __future__ import annotations

import contextlib
import sys
from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from . import _dlpack
from ._errors import InvalidArgumentError
from ._native import cone_image

# In the order of cone_pixel_type.
_PIXEL_TYPES = ("float32", "uint16", "uint8", "int16", "uint32", "int32", "float64")
_HOST, _CUDA = 0, 1

_DLPACK_DEFAULT_STREAM = 1


def gpu_of(array: object) -> int | None:
    """The index of the GPU that holds the array, or None if the host does."""
    if not hasattr(array, "__dlpack_device__"):
        return None
    kind, index = array.__dlpack_device__()
    return int(index) if kind in _dlpack.GPU_DEVICES else None


def _module_of(array: object, name: str, class_name: str) -> Any:
    """The module `name` if the array is of its class. It is never imported here."""
    module = sys.modules.get(name)
    return module if module and isinstance(array, getattr(module, class_name)) else None


def _its_device_current(array: Any) -> Any:
    if torch := _module_of(array, "torch", "Tensor"):
        return torch.cuda.device(array.device)
    return array.device if _module_of(array, "cupy", "ndarray") else contextlib.nullcontext()


def empty_array(shape: tuple[int, ...], like: Any) -> Any:
    """A float32 array: beside `like` if that is PyTorch's or CuPy's on a GPU, else NumPy's."""
    if gpu_of(like) is None:
        return np.empty(shape, np.float32)
    if torch := _module_of(like, "torch", "Tensor"):
        return like.new_empty(shape, dtype=torch.float32)
    if cupy := _module_of(like, "cupy", "ndarray"):
        with like.device:
            return cupy.empty(shape, np.float32)
    return np.empty(shape, np.float32)


def host_array(array: Any, name: str) -> NDArray[Any]:
    """As np.asarray, but also for an array or a type that NumPy knows only through DLPack."""
    if not hasattr(array, "__dlpack__"):
        return np.asarray(array)
    if hasattr(array, "__array__") or hasattr(array, "__array_interface__"):
        with contextlib.suppress(TypeError, ValueError):
            view = np.asarray(array)
            if view.dtype.kind != "V" or isinstance(array, np.ndarray):
                return view
    return _dlpack.host_array(array, name)


def without_booleans(array: Any, name: str) -> Any:
    """A mask of booleans becomes one of numbers, where it lies."""
    if gpu_of(array) is None:
        array = host_array(array, name)
        return array.view(np.uint8) if array.dtype == bool else array
    if "bool" not in str(getattr(array, "dtype", "")):
        return array
    return array.float() if _module_of(array, "torch", "Tensor") else array.astype(np.float32)


def _image(
    data: int, type_name: str, memory: int, shape: Sequence[int], strides: Sequence[int], name: str
) -> cone_image:
    if type_name not in _PIXEL_TYPES:
        raise InvalidArgumentError(f"{name}: {type_name} is none of {', '.join(_PIXEL_TYPES)}")
    if len(shape) == 2:
        shape, strides = [1, *shape], [shape[0] * strides[0], *strides]
    if len(shape) != 3:
        raise InvalidArgumentError(f"{name}: expected 3 dimensions, not the shape {tuple(shape)}")
    kind = _PIXEL_TYPES.index(type_name)
    return cone_image(data, kind, memory, tuple(shape[::-1]), tuple(strides[::-1]))


def _gpu_image(array: Any, name: str, *, is_output: bool = False) -> cone_image:
    # The producer makes the default stream wait for its own, and the library waits for that.
    with _its_device_current(array):
        tensor = _dlpack.describe(array, stream=_DLPACK_DEFAULT_STREAM)
    if is_output and not tensor.is_writable:
        raise InvalidArgumentError(f"{name} is read-only")
    image = _image(tensor.data, tensor.type_name, _CUDA, tensor.shape, tensor.strides, name)
    image.owner, image.dimensions = tensor, len(tensor.shape)
    return image


def _host_image(array: Any, name: str) -> cone_image:
    shape, strides = list(array.shape), list(array.strides)
    image = _image(array.ctypes.data, str(array.dtype), _HOST, shape, strides, name)
    image.owner, image.dimensions = array, array.ndim
    return image


def input_image(array: Any, name: str) -> cone_image:
    """A view of the array, which keeps it alive. Only a form that C cannot read is converted."""
    if gpu_of(array) is not None:
        return _gpu_image(array, name)
    array = host_array(array, name)
    if array.dtype.kind in "iuf" and not (str(array.dtype) in _PIXEL_TYPES and array.flags.aligned):
        array = array.astype(np.float32)
    return _host_image(array, name)


def output_image(array: Any) -> cone_image:
    """A view through which the library writes into the array."""
    if gpu_of(array) is not None:
        return _gpu_image(array, "out", is_output=True)
    view = host_array(array, "out")
    if view is not array and view.flags.owndata:
        raise InvalidArgumentError(f"out must be an array, not a {type(array).__name__}")
    if not view.flags.writeable:
        raise InvalidArgumentError("out is read-only")
    return _host_image(view, "out")


def place_unit_axis(image: cone_image, axis: int) -> cone_image:
    """The image of a 2D array has size 1 along axis 2. This moves that side to `axis`."""
    if image.dimensions == 2:
        for field in (image.size, image.stride):
            sides = field[:2]
            sides.insert(axis, field[2])
            field[:] = sides
    return image


def projections_image(array: Any, views: int, name: str = "projections") -> cone_image:
    """Projections[view, row, column], or a sinogram[view, column] as a detector of one row."""
    image = input_image(array, name)
    if image.dimensions == 2 and views > 1:
        if image.size[1] != views:
            raise InvalidArgumentError(
                f"{name}: a sinogram has the shape (views, columns) with {views} views, "
                f"not {(image.size[1], image.size[0])}"
            )
        place_unit_axis(image, 1)
    return image


def check_size(image: cone_image, shape: tuple[int, ...], name: str) -> None:
    """The library checks this too, but gives its sizes in the other order."""
    if (given := tuple(image.size)[::-1]) != shape:
        raise InvalidArgumentError(f"{name} has the shape {given}, not {shape}")
