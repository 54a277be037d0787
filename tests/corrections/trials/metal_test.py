"""`--metal`, and what the three corrections share: hardware, budgets and ranks."""

import json

import numpy as np
import pytest

from tests.corrections.trials.faults import BODY, TALL, Rig, error, grown, harden
from tests.support.program import conebeam

TISSUE = [
    ((0, 0, 0), (0.85, 0.7, TALL), 1),
    ((0, 0.35, 0), (0.15, 0.12, TALL), 1),
    ((0.1, -0.35, 0), (0.12, 0.12, TALL), 1),
    ((0, 0, 0), (0.1, 0.1, TALL), 0.1),
]
RODS = [((-0.35, 0, 0), (0.06, 0.06, 0.3), 22), ((0.35, 0.05, 0), (0.06, 0.06, 0.3), 22)]
ALL = ["--drift", "--beam-hardening", "auto", "--metal"]


def with_rods(rig, shifts=0):
    return rig.project(TISSUE, shifts) + harden(rig.project(RODS, shifts), 1.5, 0.4)


def errors(rig, *flags):
    """Those without and with `--metal`, from two voxels outside the rods; and the result."""
    right = rig.store(rig.project(TISSUE)).run(*flags).volume
    plain, result = rig.store(with_rods(rig)).run(*flags).volume, rig.run("--metal", *flags)
    tissue = rig.inside(TISSUE[0], 2) & ~rig.inside(RODS[0], -2) & ~rig.inside(RODS[1], -2)
    assert error(result.volume, plain, rig.inside(RODS[0], 1) | rig.inside(RODS[1], 1)) < 0.03
    pair = error(plain, right, tissue), error(result.volume, right, tissue)
    print(pair)
    return *pair, result


@pytest.mark.parametrize(
    ("shape", "is_turned"),
    [
        ({"columns": 128, "views": 240}, False),
        ({"columns": 96, "views": 150, "rows": 8}, True),
        ({"columns": 96, "views": 150, "rows": 2}, False),
        ({"columns": 128, "sid": 0, "arc": 180}, False),
        ({"columns": 128, "views": 150, "arc": 220}, False),
    ],
)
def test_the_streaks_of_two_rods_go_and_the_rods_stay(tmp_path, shape, is_turned):
    rig = Rig(tmp_path, **shape)
    rig.is_turned = is_turned
    before, after, result = errors(rig)
    assert before > 0.12
    assert after < 0.04
    assert result.typed_back[0] == "--metal-threshold"
    assert np.array_equal(rig.run(result.typed_back).volume, result.volume)


def test_a_budget_that_bins_the_trial_still_removes_the_streaks(tmp_path):
    rig = Rig(tmp_path, columns=256, views=480)
    before, after, result = errors(rig, "--memory", "2M")
    assert before > 0.1
    assert after < 0.04
    assert not np.array_equal(rig.run("--metal").volume, result.volume)


def test_the_metal_is_put_back_in_slabs_and_regions_and_hounsfield_units(tmp_path):
    rig = Rig(tmp_path, rows=6)
    whole = rig.store(with_rods(rig)).run("--metal").volume
    part = rig.run("--metal", "--slab-slices", 1, "--region", "20,50,30,40", "--hounsfield", 0.03)
    expected = 1000 * (whole[:, 30:41, 20:51] / 0.03 - 1)
    assert expected.max() > 5000
    assert np.abs(part.volume - expected).max() < 0.5


@pytest.mark.parametrize("parts", [BODY, TISSUE, grown(BODY, 1.8)])
def test_a_scan_without_metal_is_left_as_it_is(tmp_path, parts):
    rig = Rig(tmp_path)
    plain = rig.store(rig.noisy(harden(rig.project(parts)), 5000)).run().volume
    result = rig.run("--metal")
    assert result.report["estimates"] == {"metal_threshold": None}
    assert np.array_equal(result.volume, plain)
    assert np.array_equal(rig.run("--metal-threshold", 5).volume, plain)


def test_a_threshold_that_takes_the_object_for_metal_gives_a_warning(tmp_path):
    rig = Rig(tmp_path)
    assert "metal-hides-object" in rig.store(with_rods(rig)).run("--metal-threshold", 0.02).codes


@pytest.mark.parametrize("flag", [["--drift"], ["--metal"], ["--beam-hardening", "auto"]])
def test_a_scan_that_is_being_watched_is_refused(tmp_path, flag):
    assert "--watch" in Rig(tmp_path).refusal(flag, "--watch")


@pytest.fixture(scope="module")
def faulty(tmp_path_factory):
    """A scan with all three faults, and what the CPU makes of it."""
    rig = Rig(tmp_path_factory.mktemp("faulty"), columns=96, rows=2, views=150)
    shifts = np.random.default_rng(0).standard_normal((rig.views, 2)) * [0.5, 0]
    result = rig.store(harden(with_rods(rig, shifts))).run(ALL)
    estimates = result.report["estimates"]
    assert rig.shift_errors(result, shifts).max() < 0.1
    assert len(estimates["beam_hardening"]) > 2
    assert estimates["metal_threshold"]
    return rig, result.volume


def test_ranks_give_the_volume_of_one_process(faulty):
    rig, expected = faulty
    volume = rig.run(ALL, "--slab-slices", 1, ranks=2).volume
    assert np.abs(volume - expected).max() < 1e-5 * expected.max()


@pytest.mark.parametrize("hardware", ["reference", pytest.param("cuda", marks=pytest.mark.gpu)])
def test_other_hardware_agrees_with_the_cpu(faulty, hardware):
    if hardware == "cuda" and not json.loads(conebeam("devices", "--json").stdout)["devices"]:
        pytest.skip("there is no GPU")
    rig, expected = faulty
    volume = rig.run(ALL, "--hardware", hardware, "--precision", "single").volume
    assert error(volume, expected, rig.inside(TISSUE[0])) < 0.01
