"""Arrays on a GPU: PyTorch's and CuPy's on a real one, and any DLPack array on the fake driver."""

import os
import sys
from pathlib import Path

import numpy as np
import pytest

import conebeam
from tests.python.scene import DETECTOR, GEOMETRY, GRID, PROJECTIONS, error, reconstruct

FAKE_DRIVER = Path("tests/support/fake_cuda/libcuda.so.1")
SINGLE = {"detector": DETECTOR, "precision": "single"}

needs_gpu = pytest.mark.skipif(not conebeam.devices(), reason="there is no GPU")


@pytest.mark.gpu
@needs_gpu
def test_a_tensor_goes_in_and_comes_out_on_the_device_in_order_with_its_stream():
    torch = pytest.importorskip("torch")
    tensor = torch.from_numpy(PROJECTIONS).cuda()
    fdk = conebeam.FDK(GEOMETRY, grid=GRID, hardware="cuda", device=0, **SINGLE)
    late = torch.zeros_like(tensor)
    torch.cuda.synchronize()
    with torch.cuda.stream(torch.cuda.Stream()):
        torch.cuda._sleep(500_000_000)  # The projections are not there yet when the call is made.
        late.copy_(tensor)
        volume = fdk.update(late)
    assert isinstance(volume, torch.Tensor)
    assert volume.device == tensor.device
    assert error(volume.cpu().numpy(), reconstruct()) < 1e-4


@pytest.mark.gpu
@needs_gpu
def test_a_transposed_tensor_is_reconstructed_into_a_given_one():
    torch = pytest.importorskip("torch")
    sinograms = torch.from_numpy(PROJECTIONS).cuda().permute(1, 0, 2).contiguous()
    out = torch.empty((2, *GRID.shape), device="cuda")[1]
    assert conebeam.fdk(sinograms.permute(1, 0, 2), GEOMETRY, GRID, out=out, **SINGLE) is out
    assert error(out.cpu().numpy(), reconstruct()) < 1e-4
    with pytest.raises(ValueError, match="on GPU 0, but the filter runs on the CPU"):
        conebeam.FDK(GEOMETRY, DETECTOR, GRID, hardware="cpu").update(sinograms)


@pytest.mark.gpu
@needs_gpu
def test_cupy_counts_go_in_and_a_cupy_volume_comes_out():
    cupy = pytest.importorskip("cupy")
    counts = np.rint(50000 * np.exp(-PROJECTIONS)).astype(np.uint16)
    corrections = conebeam.Corrections(open_beam=50000)
    volume = conebeam.fdk(cupy.asarray(counts), GEOMETRY, GRID, corrections=corrections, **SINGLE)
    assert isinstance(volume, cupy.ndarray)
    assert error(volume.get(), reconstruct(counts, corrections=corrections)) < 1e-4


@pytest.mark.skipif(not FAKE_DRIVER.exists(), reason="the build has no CUDA")
def test_calls_of_fdk_share_the_gpu_and_then_let_it_go(run):
    fake = {"LD_LIBRARY_PATH": str(FAKE_DRIVER.parent), "FAKE_CUDA": "devices=1"}
    command = [sys.executable, "-B", "-Wignore", "-m", "tests.python.fake_gpu_calls"]
    assert run(*command, env=os.environ | fake).strip() == "released"


@pytest.mark.skipif(not FAKE_DRIVER.exists(), reason="the build has no CUDA")
def test_dlpack_arrays_stay_on_their_device(run):
    # The host cannot read the fake driver's device memory, so a copy through NumPy would crash.
    fake = {"LD_LIBRARY_PATH": str(FAKE_DRIVER.parent), "FAKE_CUDA": "devices=2"}
    command = [sys.executable, "-B", "-m", "tests.python.fake_gpu_array"]
    assert float(run(*command, env=os.environ | fake)) < 1e-4
