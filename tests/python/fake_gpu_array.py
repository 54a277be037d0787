"""Reconstructs between DLPack arrays on the fake driver's second device, and prints the error."""

import ctypes

import numpy as np
import pytest

import conebeam
from conebeam._dlpack import open_capsule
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

    def __dlpack__(self, stream, **options):
        capsule = self.host.__dlpack__(**options)
        tensor, _ = open_capsule(capsule)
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
    errors = [error(out.to_host(), reconstruct())]

    # As JAX's arrays are: read-only, and of a kind that conebeam cannot allocate.
    projections.host = np.broadcast_to(PROJECTIONS, PROJECTIONS.shape)
    volume = conebeam.fdk(projections, GEOMETRY, GRID, detector=DETECTOR, **settings)
    errors.append(error(volume, reconstruct()))
    out.host.flags.writeable = False
    with pytest.raises(conebeam.InvalidArgumentError, match="out is read-only"):
        conebeam.fdk(projections, GEOMETRY, GRID, detector=DETECTOR, out=out, **settings)

    sinogram = np.ascontiguousarray(PROJECTIONS[:, 24])
    image = conebeam.fdk(GpuArray(sinogram), GEOMETRY, pixel_size=2, **settings)
    errors.append(error(image, conebeam.fdk(sinogram, GEOMETRY, pixel_size=2, hardware="cpu")))
    print(max(errors))


if __name__ == "__main__":
    main()
