"""conebeam.torch. PyTorch is not in the project's environment, so there these tests skip."""

import copy
import importlib
import importlib.util
import re
import sys

import numpy as np
import pytest

import conebeam
from tests.python.gpu_test import needs_gpu

GEOMETRY = conebeam.Geometry.circular(
    20, source_to_isocentre=40, source_to_detector=80, in_plane_angle=0.05
)
DETECTOR = conebeam.Detector((6, 3), 2.5)
GRID = conebeam.Grid((4, 2, 3), 1.3)
# The operators are linear and work in float32, so a large step is exact and a small one is noise.
LINEAR = {"eps": 1.0, "atol": 2e-5, "rtol": 1e-4}

pytestmark = pytest.mark.skipif(
    not importlib.util.find_spec("torch"), reason="PyTorch is not installed"
)
on_each_device = pytest.mark.parametrize(
    "device", ["cpu", pytest.param("cuda", marks=[pytest.mark.gpu, needs_gpu])]
)
each_module = pytest.mark.parametrize("kind", ["Projector", "FDK"])


@pytest.fixture
def torch():
    module = importlib.import_module("torch")
    module.manual_seed(0)
    return module


def make(kind, geometry=GEOMETRY, detector=DETECTOR, grid=GRID, **settings):
    """The module, and the shape that it takes."""
    made = getattr(importlib.import_module("conebeam.torch"), kind)
    module = made(geometry, detector, grid, precision="single", **settings)
    return module, module.volume_shape if kind == "Projector" else module.projections_shape


@on_each_device
@each_module
def test_gradcheck_passes_in_both_modes_and_twice(torch, kind, device):
    module, shape = make(kind)
    given = torch.rand(shape, dtype=torch.float64, device=device, requires_grad=True)
    assert torch.autograd.gradcheck(module, given, check_forward_ad=True, **LINEAR)
    small = (given / 10).detach().requires_grad_()
    tolerances = LINEAR | {"atol": 1e-3, "fast_mode": True}
    assert torch.autograd.gradgradcheck(lambda x: module(x).square(), small, **tolerances)
    result = module(given).detach().requires_grad_()
    assert torch.autograd.gradcheck(module.adjoint, result, fast_mode=True, **LINEAR)


@on_each_device
@each_module
def test_a_batch_is_its_members_as_the_library_gives_them(torch, kind, device):
    module, shape = make(kind)
    batch = torch.rand(*shape, 3, 2, device=device).movedim((-1, -2), (0, 1))
    plain = getattr(conebeam, kind)(GEOMETRY, DETECTOR, GRID, hardware="cpu")
    expected = (plain.forward if kind == "Projector" else plain.update)(batch[1, 2].cpu().numpy())
    result = module(batch)
    assert (result.shape[:2], result.device) == ((2, 3), batch.device)
    assert np.allclose(result[1, 2].cpu(), expected, atol=1e-5)
    assert torch.equal(torch.vmap(module, in_dims=1, out_dims=1)(batch), result)
    assert torch.equal(copy.deepcopy(module)(batch), result)
    assert module(batch[:0]).shape == (0, *result.shape[1:])
    assert module(batch.half()).dtype == torch.float32


def test_a_subset_has_the_gradient_of_those_views(torch):
    module, shape = make("Projector")
    volume, views = torch.rand(shape, requires_grad=True), torch.tensor([7, 2])
    (some,) = torch.autograd.grad(module(volume, views).square().sum(), volume)
    (picked,) = torch.autograd.grad(module(volume)[views].square().sum(), volume)
    assert torch.allclose(some, picked, rtol=1e-5)


@each_module
def test_images_and_sinograms_have_two_dimensions(torch, kind):
    flat = conebeam.Geometry.circular(20, source_to_isocentre=40, source_to_detector=80)
    module, shape = make(kind, flat, conebeam.Detector((9, 1), 2.5), (5, 4))
    assert (module.volume_shape, module.projections_shape) == ((4, 5), (20, 9))
    given = torch.rand(2, 1, *shape, dtype=torch.float64, requires_grad=True)
    assert module(given).ndim == 4
    assert torch.autograd.gradcheck(module, given, fast_mode=True, **LINEAR)


def test_a_loaders_worker_can_project(torch):
    module, shape = make("Projector")
    volumes = torch.rand(2, *shape)
    expected = module(volumes)
    options = {"num_workers": 1, "multiprocessing_context": "fork", "batch_size": None}
    loader = torch.utils.data.DataLoader(volumes, collate_fn=module, **options)
    assert torch.equal(torch.stack(list(loader)), expected)


def test_a_mistake_is_named(torch):
    module, shape = make("FDK")
    with pytest.raises(ValueError, match=r"\(3, 6\), which does not end in \(20, 3, 6\)"):
        module(torch.zeros(shape[1:]))
    with pytest.raises(ValueError, match="not ndarray"):
        module(np.zeros(shape))
    with pytest.raises(conebeam.UnsupportedError, match="water"):
        make("FDK", water=0.02)[0](torch.zeros(shape))


@pytest.mark.gpu
@needs_gpu
@each_module
def test_both_passes_keep_order_with_the_current_stream(torch, kind):
    module, shape = make(kind)
    given = torch.rand(shape, device="cuda", requires_grad=True)
    (expected,) = torch.autograd.grad(module(given).square().sum(), given)
    late = torch.zeros_like(given)
    torch.cuda.synchronize()
    with torch.cuda.stream(torch.cuda.Stream()):
        torch.cuda._sleep(100_000_000)  # The values are not there yet when each call is made.
        result = module(late.copy_(given.detach()).requires_grad_())
        torch.cuda._sleep(100_000_000)
        (gradient,) = torch.autograd.grad(result.square().sum(), late)
        assert torch.equal(gradient, expected)


def test_the_example_learns_to_beat_fdk(run):
    printed = run(sys.executable, "-B", "docs/examples/python/learned.py", 60)
    plain, learned = map(float, re.findall(r"(\S+) /mm", printed))
    assert learned < 0.6 * plain
