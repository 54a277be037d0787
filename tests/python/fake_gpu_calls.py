"""Calls conebeam.fdk on the fake driver, and watches what stays on the device."""

import ctypes
import os
import threading

import numpy as np

import conebeam
from conebeam import _cache
from tests.python.scene import DETECTOR, GEOMETRY, GRID, PROJECTIONS

DRIVER = ctypes.CDLL("libcuda.so.1")


class Counts(ctypes.Structure):
    _fields_ = (("calls", ctypes.c_int64), ("live", ctypes.c_int64), ("rest", ctypes.c_int64 * 6))


def counts():
    DRIVER.fake_cuda_get_counts.restype = Counts
    return DRIVER.fake_cuda_get_counts(0)


def reconstruct(hardware):
    return conebeam.fdk(PROJECTIONS, GEOMETRY, GRID, detector=DETECTOR, hardware=hardware)


def main():
    reconstruct("cpu")
    assert not _cache.CACHE._is_watched
    conebeam.FDK(GEOMETRY, DETECTOR, GRID, hardware="cuda").close()
    assert counts().live == 0

    _cache.IDLE_SECONDS = 3600
    _cache.time.sleep = lambda _seconds: threading.Event().wait(0.01)
    first = reconstruct("cuda")
    assert counts().live > 0
    DRIVER.fake_cuda_fail(b"fail=cuModuleLoadData times=0")
    assert np.array_equal(reconstruct("cuda"), first)

    calls = counts().calls
    if os.fork() == 0:
        _cache.CACHE._clear()
        os._exit(counts().calls != calls)
    assert os.wait()[1] == 0

    _cache.IDLE_SECONDS = 0
    reconstruct("cuda")
    for thread in threading.enumerate()[1:]:
        thread.join()
    print("held" if counts().live else "released")


if __name__ == "__main__":
    main()
