"""What conebeam says about a geometry that its views contradict, and what it puts right."""

import json
import re

import numpy as np
import pytest
import tifffile

from tests.scanners.simulation import SPHERES, Room, counts, reconstruct, turn

RIG = ["--sid", 150, "--sdd", 300, "--pixel", 1.2, "--i0", 40000]
PARALLEL = ["--parallel", "--pixel", 0.6, "--i0", 40000]
STATED = ["--axis-offset", 2.5, "--counterclockwise", "--arc", 360]
PARTS = [
    SPHERES[0],
    (np.array([6.0, -4.0, 1.5]), 2.6, 0.06),
    (np.array([-7.0, 3.0, -2.0]), 3.0, -0.02),
    (np.array([-1.0, 9.0, 4.0]), 2.0, 0.05),
]
ROOM = Room(rows=24, panel_x=-3.0)
FLAT_ROOM = Room(rows=24, panel_x=-1.5, pitch=0.6, parallel=True)


class Run:
    """Reconstructs line integrals from a plain folder."""

    def __init__(self, base, integrals, *flags):
        (base / "scan").mkdir(exist_ok=True)
        tifffile.imwrite(base / "scan" / "views.tif", counts(integrals), photometric="minisblack")
        self.volume = reconstruct(base / "scan", *flags)
        findings = json.loads((base / "volume.mha.json").read_text())["findings"]
        self.said = {each["code"]: each["message"] for each in findings}
        self.warnings = {each["code"] for each in findings if each["level"] == "warning"}

    def named(self, flag):
        """The value that the messages give for a flag."""
        return float(re.search(flag + r" (-?[\d.]*\d)", self.volume.messages)[1])

    def distance_from(self, other):
        assert np.allclose(self.volume.points, other.volume.points, atol=1e-6)
        ours, theirs = self.volume.voxels, other.volume.voxels
        return np.linalg.norm(ours - theirs) / np.linalg.norm(theirs)


@pytest.fixture(scope="module")
def views():
    return ROOM.project(turn(120), PARTS)


@pytest.mark.parametrize("flags", [[], STATED])
def test_a_clean_scan_gives_no_warning(tmp_path, views, flags):
    assert Run(tmp_path, views, *RIG, *flags).warnings == set()


@pytest.mark.parametrize(
    ("room", "rig", "arc"), [(FLAT_ROOM, PARALLEL, 180), (ROOM, RIG, 220), (ROOM, RIG, 720)]
)
def test_an_assumed_full_turn_gives_way_to_the_true_arc(tmp_path, room, rig, arc):
    integrals = room.project(turn(160, arc), PARTS)
    run = Run(tmp_path, integrals, *rig)
    assert "arc-corrected" in run.said
    right = Run(tmp_path, integrals, *rig, "--arc", arc)
    assert "arc-corrected" not in right.said and "wrong-arc" not in right.said
    assert run.distance_from(right) < 0.01


@pytest.mark.parametrize(("true", "stated"), [(360, 180), (360, 352), (200, 360), (240, 215)])
def test_a_stated_arc_is_kept_and_the_true_one_is_named(tmp_path, true, stated):
    run = Run(tmp_path, ROOM.project(turn(120, true), PARTS), *RIG, "--arc", stated)
    assert "wrong-arc" in run.warnings and "arc-corrected" not in run.said
    assert run.named("give --arc") == pytest.approx(true, abs=3)


def test_an_arc_with_no_opposite_rays_is_doubted(tmp_path):
    run = Run(tmp_path, ROOM.project(turn(60, 110), PARTS), *RIG, *STATED)
    assert "wrong-arc" in run.warnings


def test_an_assumed_direction_is_put_right_and_a_stated_one_is_kept(tmp_path):
    integrals = ROOM.project(-turn(120), PARTS)
    right = Run(tmp_path, integrals, *RIG, "--axis-offset", 2.5, "--clockwise")
    assumed = Run(tmp_path, integrals, *RIG, "--axis-offset", 2.5)
    assert "direction-reversed" in assumed.said and assumed.warnings == set()
    assert assumed.distance_from(right) < 1e-3
    stated = Run(tmp_path, integrals, *RIG, *STATED)
    assert stated.warnings == {"wrong-direction"} and "--clockwise" in stated.volume.messages
    assert stated.distance_from(right) > 0.1


@pytest.mark.parametrize("pixels", [-4, -2, 2, 4])
def test_a_drifting_axis_reverses_nothing(tmp_path, pixels):
    shifts = np.linspace(-0.5, 0.5, 90) * pixels * 1.2
    integrals = np.concatenate(
        [
            Room(sod=1500, sdd=3000, rows=8, panel_x=shift).project([angle], PARTS)
            for shift, angle in zip(shifts, turn(90), strict=True)
        ]
    )
    run = Run(tmp_path, integrals, "--sid", 1500, "--sdd", 3000, *RIG[4:])
    assert "direction-reversed" not in run.said and "arc-corrected" not in run.said


@pytest.mark.parametrize("stated", [2.0, -9.0])
def test_a_wrong_axis_is_named_in_stored_pixels(tmp_path, views, stated):
    binning = 2 if stated < 0 else 1
    run = Run(tmp_path, views, *RIG, "--axis-offset", stated, "--bin", binning)
    assert "wrong-axis" in run.warnings
    assert run.named("--axis-offset") == pytest.approx(2.5, abs=0.1)


def test_a_wrong_tilt_is_named(tmp_path):
    integrals = Room(rows=40, lean_x=3).project(turn(), PARTS)
    run = Run(tmp_path, integrals, *RIG, "--axis-offset", 0, "--axis-tilt", 0.5)
    assert run.warnings == {"wrong-tilt"}
    assert run.named("--axis-tilt") == pytest.approx(3, abs=0.3)


ORDERS = {
    "sorted as text": sorted(range(120), key=str),
    "shuffled": np.random.default_rng(1).permutation(120),
    "two exchanged": np.r_[:20, 70, 21:70, 20, 71:120],
    "six missing": np.r_[:50, 56:120],
    "interleaved": np.r_[0:120:2, 1:120:2],
}


@pytest.mark.parametrize("order", ORDERS)
def test_views_out_of_order_are_named(tmp_path, views, order):
    assert "view-order" in Run(tmp_path, views[ORDERS[order]], *RIG, *STATED).warnings


def test_any_order_is_right_with_its_list_of_angles(tmp_path, views):
    order = ORDERS["shuffled"]
    np.savetxt(tmp_path / "angles.txt", turn(120)[order])
    run = Run(tmp_path, views[order], *RIG, "--angles", tmp_path / "angles.txt")
    assert not run.warnings & {"view-order", "wrong-arc", "axis-untold"}


def test_a_column_that_dies_is_no_jump_and_leaves_no_ring(tmp_path, views):
    damaged = views.copy()
    damaged[30:60, :, 50] = 6
    run = Run(tmp_path, damaged, *RIG, *STATED, "--rings")
    assert "view-order" not in run.said and "erratic-pixels" in run.said
    tifffile.imwrite(tmp_path / "map.tif", (damaged != views).any(0).astype(np.uint8))
    mapped = Run(tmp_path, damaged, *RIG, *STATED, "--rings", "--defects", tmp_path / "map.tif")
    assert run.distance_from(mapped) < 0.01


@pytest.mark.parametrize("void", [[], [17]])
def test_the_ring_map_is_the_same_whether_or_not_the_checks_read_for_it(tmp_path, views, void):
    striped = views + np.random.default_rng(1).normal(0, 0.01, views.shape[1:])
    striped[void] = 30
    flags = [*RIG, *STATED, "--no-auto-centre", "--rings", "--hardware", "cpu"]
    shared = Run(tmp_path, striped, *flags)
    skipped = ["--skip-views", 17] if void else []
    alone = Run(tmp_path, striped, *flags, "--no-checks", *skipped)
    assert np.array_equal(shared.volume.voxels, alone.volume.voxels)


@pytest.mark.parametrize(
    "flags",
    [
        ["--bin", 2],
        ["--binning", "2,1", "--first-angle", 40],
        ["--lowercrop", "7,3,2", "--uppercrop", "2,0,0", "--bin", 2],
        ["--axis", "horizontal", "--binning", "1,2"],
    ],
)
def test_what_is_printed_can_be_typed_back(tmp_path, flags):
    integrals = Room(columns=96, rows=40, panel_x=-4.4, lean_x=1.5).project(-turn(), PARTS)
    if "horizontal" in flags:
        integrals = np.rot90(integrals, -1, (1, 2))
    found = Run(tmp_path, integrals, *RIG, *flags)
    assert found.named("--axis-offset") == pytest.approx(4.4 / 1.2, abs=0.1)
    printed = re.search("as settings: (.*)", found.volume.messages)[1].split()
    assert "--clockwise" in printed
    typed = Run(tmp_path, integrals, *RIG, *flags, *printed)
    assert typed.warnings == set()
    assert typed.distance_from(found) < 0.005


def test_a_periodic_object_has_two_axes(tmp_path):
    bars = 0.3 * np.cos((np.arange(96) - 50) * 2 * np.pi / 24) + 0.5
    run = Run(tmp_path, np.tile(bars, (60, 4, 1)), *PARALLEL)
    assert "axis-ambiguous" in run.warnings


def test_a_budget_too_small_for_the_check_still_gives_a_volume(tmp_path, views):
    run = Run(tmp_path, views, *RIG, *STATED, "--memory", "1M", "--threads", 1)
    assert "unchecked" in run.said
