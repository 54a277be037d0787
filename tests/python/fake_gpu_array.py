"""Reconstructs between DLPack arrays on the fake driver's second device, and prints the error."""

import ctypes

import numpy as np

import conebeam
from conebeam._arrays import _open_capsule
from tests.python.scene import DETECTOR, GEOMETRY, GRID, PROJECTIONS, error, reconstruct

DEVICE = 1
DLPACK_CUDA = 2


def driver(name, *arguments):
    assert getattr(ctypes.CDLL("libcuda.so.1"), name)(*arguments) == 0, name


class GpuArray:
    """A copy of a packed host array. NumPy writes its DLPack description, but for the place."""

    def __init__(self, host):
        self.host, self.pointer = host, ctypes.c_void_p()
        self.size = ctypes.c_size_t(host.nbytes)
        driver("cuMemAlloc_v2", ctypes.byref(self.pointer), self.size)
        driver("cuMemcpyHtoDAsync_v2", self.pointer, host.ctypes, self.size, None)

    def __dlpack_device__(self):
        return DLPACK_CUDA, DEVICE

    def __dlpack__(self, stream):
        capsule = self.host.__dlpack__()
        tensor = _open_capsule(capsule, b"dltensor").contents
        tensor.data, tensor.device_type, tensor.device_id = self.pointer, DLPACK_CUDA, DEVICE
        return capsule

    def to_host(self):
        driver("cuMemcpyDtoHAsync_v2", self.host.ctypes, self.pointer, self.size, None)
        driver("cuStreamSynchronize", None)
        return self.host


def main():
    assert [device.suitable for device in conebeam.devices()] == [True, True]
    context = ctypes.c_void_p()
    driver("cuDevicePrimaryCtxRetain", ctypes.byref(context), DEVICE)
    driver("cuCtxPushCurrent_v2", context)
    projections, out = GpuArray(PROJECTIONS), GpuArray(np.zeros(GRID.shape, np.float32))
    settings = {"precision": "single", "kernel": "general"}
    conebeam.fdk(projections, GEOMETRY, GRID, detector=DETECTOR, out=out, **settings)
    print(error(out.to_host(), reconstruct()))


if __name__ == "__main__":
    main()
