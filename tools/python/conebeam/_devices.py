"""The machine's NVIDIA GPUs."""

import ctypes
from dataclasses import dataclass

from ._errors import NoDeviceError
from ._native import call, cone_device_info, text


@dataclass(frozen=True)
class Device:
    """A GPU. If it is not suitable, `reason` says why. Memory is in bytes."""

    index: int
    name: str
    suitable: bool
    reason: str
    compute_capability: tuple[int, int]
    multiprocessors: int
    total_memory: int
    free_memory: int | None


def _describe(index: int) -> Device:
    info = cone_device_info()
    call("cone_device_get_info_sized", index, info, ctypes.sizeof(info))
    return Device(
        index=index,
        name=text(info.name),
        suitable=bool(info.suitable),
        reason=text(info.reason),
        compute_capability=(info.compute_major, info.compute_minor),
        multiprocessors=info.multiprocessors,
        total_memory=info.total_memory,
        free_memory=info.free_memory if info.free_memory >= 0 else None,
    )


def devices() -> list[Device]:
    """Every GPU, suitable or not: none where there is no driver. It creates no CUDA context."""
    count = ctypes.c_int32()
    try:
        call("cone_device_count", count)
    except NoDeviceError:
        return []
    return [_describe(index) for index in range(count.value)]
