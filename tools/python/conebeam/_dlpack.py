"""Reads the description of an array that speaks DLPack, in version 1 or the one before."""

from __future__ import annotations

import ctypes
import math
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ._errors import InvalidArgumentError, UnsupportedError

GPU_DEVICES = (2, 13)  # kDLCUDA, kDLCUDAManaged
_HOST_DEVICES = (1, 3, 11)  # kDLCPU, and the pinned memory of CUDA and of ROCm
_KINDS = {0: "int", 1: "uint", 2: "float", 4: "bfloat", 5: "complex", 6: "bool"}
_READ_ONLY, _IS_COPY = 1, 2
_VERSION = (1, 0)


class _DLTensor(ctypes.Structure):
    _fields_ = [
        ("data", ctypes.c_void_p),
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


class _DLManagedTensorVersioned(ctypes.Structure):
    _fields_ = [
        ("major", ctypes.c_uint32),
        ("minor", ctypes.c_uint32),
        ("manager_ctx", ctypes.c_void_p),
        ("deleter", ctypes.c_void_p),
        ("flags", ctypes.c_uint64),
        ("dl_tensor", _DLTensor),
    ]


_capsule_name = ctypes.PYFUNCTYPE(ctypes.c_char_p, ctypes.py_object)(
    ("PyCapsule_GetName", ctypes.pythonapi)
)
_capsule_pointer = ctypes.PYFUNCTYPE(ctypes.c_void_p, ctypes.py_object, ctypes.c_char_p)(
    ("PyCapsule_GetPointer", ctypes.pythonapi)
)


def open_capsule(capsule: object) -> tuple[_DLTensor, int]:
    """The tensor in a capsule, and its flags. The capsule still owns it."""
    name = _capsule_name(capsule)
    if name != b"dltensor_versioned":
        return _DLTensor.from_address(_capsule_pointer(capsule, b"dltensor")), 0
    managed = _DLManagedTensorVersioned.from_address(_capsule_pointer(capsule, name))
    if managed.major != _VERSION[0]:
        raise UnsupportedError(f"the array speaks DLPack {managed.major}, and conebeam version 1")
    return managed.dl_tensor, managed.flags


@dataclass(frozen=True)
class Tensor:
    """An array's memory, which lasts as long as `capsule`. Strides are in bytes."""

    capsule: object
    data: int
    type_name: str
    shape: tuple[int, ...]
    strides: tuple[int, ...]
    is_writable: bool


def describe(array: Any, **options: int) -> Tensor:
    """Only version 1 can describe an array that is read-only, so that is asked for first."""
    try:
        capsule = array.__dlpack__(max_version=_VERSION, **options)
    except TypeError:
        capsule = array.__dlpack__(**options)
    tensor, flags = open_capsule(capsule)
    shape = tuple(tensor.shape[axis] for axis in range(tensor.ndim))
    steps = [
        tensor.strides[axis] if tensor.strides else math.prod(shape[axis + 1 :])
        for axis in range(tensor.ndim)
    ]
    lanes = f"x{tensor.lanes}" if tensor.lanes != 1 else ""
    return Tensor(
        capsule,
        data=(tensor.data or 0) + tensor.byte_offset,
        type_name=f"{_KINDS.get(tensor.code, 'unknown')}{tensor.bits}{lanes}",
        shape=shape,
        strides=tuple(step * tensor.bits // 8 for step in steps),
        is_writable=not flags & (_READ_ONLY | _IS_COPY),
    )


class _HostMemory:
    """NumPy keeps this, and so the capsule, for as long as its view lives."""

    def __init__(self, tensor: Tensor, kind: np.dtype[Any]) -> None:
        self.tensor = tensor
        self.__array_interface__ = {
            "version": 3,
            "data": (tensor.data, not tensor.is_writable),
            "typestr": kind.str,
            "shape": tensor.shape,
            "strides": tensor.strides,
        }


def host_array(array: Any, name: str) -> NDArray[Any]:
    """A NumPy view. bfloat16, which NumPy lacks, becomes a read-only copy in float32."""
    device = array.__dlpack_device__()[0]
    if device not in _HOST_DEVICES:
        raise UnsupportedError(f"{name}: copy it to the host from DLPack's device type {device}")
    tensor = describe(array)
    if tensor.type_name == "bfloat16":
        halves = np.asarray(_HostMemory(tensor, np.dtype(np.uint16)))
        floats: NDArray[Any] = (halves.astype(np.uint32) << 16).view(np.float32)
        floats.flags.writeable = False
        return floats
    try:
        kind = np.dtype("bool" if tensor.type_name == "bool8" else tensor.type_name)
    except TypeError:
        raise InvalidArgumentError(f"{name}: NumPy has no type {tensor.type_name}") from None
    return np.asarray(_HostMemory(tensor, kind))
