"""That the library holds only what a driver for CUDA 12.0 can load, for every GPU of a release."""

import os
import re
import struct
from collections import namedtuple
from pathlib import Path

import pytest

LIBRARY = Path("libconebeam.so").read_bytes()
RELEASE = [75, 80, 86, 89, 90, 100, 120]
BLACKWELL = 100  # Its cards need a driver for CUDA 12.8 whatever we do.

# Each of these is exported by the stub of libcuda in conda-forge's cuda-driver-dev 12.0.
IN_CUDA_12_0 = """
cuCtxGetId
cuCtxPopCurrent_v2 cuCtxPushCurrent_v2 cuDeviceGet cuDeviceGetAttribute cuDeviceGetCount
cuDeviceGetName cuDeviceGetUuid_v2 cuDevicePrimaryCtxRelease_v2 cuDevicePrimaryCtxRetain
cuDeviceTotalMem_v2 cuDriverGetVersion cuEventCreate cuEventDestroy_v2 cuEventElapsedTime
cuEventRecord cuEventSynchronize cuFuncGetAttribute cuFuncSetAttribute cuGetErrorName
cuGetErrorString cuInit cuLaunchKernel cuMemAlloc_v2 cuMemFreeHost cuMemFree_v2 cuMemGetInfo_v2
cuMemHostAlloc cuMemcpyDtoDAsync_v2 cuMemcpyDtoHAsync_v2 cuMemcpyHtoDAsync_v2 cuMemsetD8Async
cuModuleGetFunction cuModuleLoadData cuModuleUnload cuPointerGetAttributes cuStreamCreate
cuStreamDestroy_v2 cuStreamGetCtx cuStreamIsCapturing cuStreamSynchronize cuStreamWaitEvent
cuThreadExchangeStreamCaptureMode
"""

FATBIN = struct.pack("<IHH", 0xBA55ED50, 1, 16)  # magic, version, the header's size
PTX, CUBIN = 1, 2
LZ4, ZSTD = 0x2000, 0x8000
Entry = namedtuple("Entry", "kind architecture flags payload")


def entries_at(start):
    position = start + 16
    end = position + struct.unpack_from("<Q", LIBRARY, start + 8)[0]
    while position < end:
        kind, header, size, architecture, flags = struct.unpack_from(
            "<H2xIQ12xI8xQ", LIBRARY, position
        )
        position += header + size
        yield Entry(kind, architecture, flags, LIBRARY[position - size : position])


@pytest.fixture(scope="module")
def fatbins():
    if b"conebeam was built without CUDA" in LIBRARY:
        pytest.skip("this build has no CUDA")
    found = [list(entries_at(match.start())) for match in re.finditer(re.escape(FATBIN), LIBRARY)]
    assert found
    return found


def test_calls_only_functions_of_cuda_12_0(fatbins):
    names = {name.decode() for name in re.findall(rb"(?<=\0)cu[A-Z]\w+(?=\0)", LIBRARY)}
    assert "cuModuleLoadData" in names
    # Messages name a function without its version.
    known = {*IN_CUDA_12_0.split(), *IN_CUDA_12_0.replace("_v2", "").split()}
    assert sorted(names - known) == []


def test_is_compressed_as_drivers_before_12_4_expect(fatbins):
    assert {entry.flags & (LZ4 | ZSTD) for entries in fatbins for entry in entries} == {LZ4}


def test_cubins_before_blackwell_have_the_elf_abi_of_cuda_12(fatbins):
    """LZ4 keeps the first bytes of its input as they are. nvcc 13 writes version 8."""
    for entry in (entry for entries in fatbins for entry in entries if entry.kind == CUBIN):
        abi_version = entry.payload[entry.payload.index(b"\x7fELF") + 8]
        assert abi_version == 7 or entry.architecture >= BLACKWELL


def test_has_code_for_each_gpu_and_ptx_for_later_ones(fatbins):
    """An old driver cannot compile new PTX, so each GPU that it serves needs a cubin."""
    for entries in fatbins:
        cubins = sorted(entry.architecture for entry in entries if entry.kind == CUBIN)
        if set(cubins) < set(RELEASE) and os.environ.get("CI") != "true":
            pytest.skip("this build has fewer --cuda_architectures than a release")
        assert cubins == RELEASE
        assert [entry.architecture for entry in entries if entry.kind == PTX] == [90]
