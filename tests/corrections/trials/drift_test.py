"""`--drift`, lists of shifts, and the checks' notice of drift."""

import numpy as np
import pytest

from tests.corrections.trials.faults import BODY, TALL, Rig, error, grown, harden
from tests.support.program import conebeam, read_report


def jitter(rig):
    return np.random.default_rng(0).standard_normal((rig.views, 2)) * [1, rig.rows > 1]


def warming(rig):
    return (1 - np.exp(-2.5 * np.linspace(0, 1, rig.views)))[:, None] * [3, -2 * (rig.rows > 1)]


@pytest.mark.parametrize(
    ("motion", "shape", "size"),
    [
        (jitter, {"rows": 28, "views": 90}, 1),
        (warming, {"rows": 28, "views": 90}, 1),
        (jitter, {"sid": 0, "arc": 180}, 1),
        (warming, {"arc": 220}, 1),
        (jitter, {"offset": 20, "columns": 96}, 1.5),
    ],
)
def test_shifts_fall_under_a_tenth_of_a_pixel(tmp_path, motion, shape, size):
    rig = Rig(tmp_path, **shape)
    rig.is_turned = motion is warming and rig.rows > 1
    true = motion(rig)
    result = rig.store(rig.noisy(rig.project(grown(BODY, size), true), 30000)).run("--drift")
    errors = rig.shift_errors(result, true)
    print(errors, result.report["estimates"]["drift"]["rounds"])
    assert errors.max() < 0.1
    assert result.codes == []


@pytest.mark.parametrize(
    ("parts", "shape"),
    [
        (BODY, {"rows": 16, "views": 90}),
        ([((0.05, 0, 0), (0.7, 0.6, TALL), 1.2)], {"rows": 16, "views": 90}),
        (grown(BODY, 1.5), {"offset": 20, "columns": 96}),
        (grown(BODY, 1.8), {"columns": 96}),
    ],
)
def test_a_steady_scan_is_left_as_it_is(tmp_path, parts, shape):
    rig = Rig(tmp_path, **shape)
    plain = rig.store(rig.noisy(harden(rig.project(parts)), 30000)).run()
    assert "drift" not in plain.codes
    assert np.array_equal(rig.run("--drift").volume, plain.volume)


def test_the_measured_cylinder_whose_air_is_not_clear_is_not_distorted(data, tmp_path):
    """Left to creep, its slow shifts make the tube a triangle."""
    rig = ["--sid", 308.7, "--sdd", 457.7, "--pixel", 0.74052, "--axis", "horizontal"]
    axis = ["--axis-offset", 1.11, "--axis-tilt", -0.87, "--no-checks"]
    views = ["--i0", 50000, "--bin", 3, "--hardware", "cpu", "-o", tmp_path / "tube.mha"]
    conebeam("fdk", data / "cylinder/projections", rig, axis, views, "--drift")
    assert max(read_report(tmp_path / "tube.mha")["estimates"]["drift"]["rms"]) < 0.3


def test_of_a_truncated_scan_the_quick_shifts_are_undone(tmp_path):
    rig = Rig(tmp_path, columns=96, views=240)
    result = rig.store(rig.project(grown(BODY, 1.7), jitter(rig))).run("--drift")
    assert "drift-in-part" in result.codes
    print(rig.shift_errors(result, jitter(rig)))
    assert rig.shift_errors(result, jitter(rig))[0] < 0.45


def test_the_list_gives_the_same_volume_and_serves_another_binning(tmp_path):
    rig, listed = Rig(tmp_path, columns=128), tmp_path / "shifts.txt"
    rig.store(rig.project(BODY, jitter(rig)))
    found = rig.run("--drift", "--save-shifts", listed, "--skip-views", 7)
    assert np.array_equal(rig.run(found.typed_back, "--skip-views", 7).volume, found.volume)
    assert rig.run(found.typed_back).codes == ["shifts-missing"]
    binned = rig.run("--drift", "--save-shifts", listed, "--bin", 2)
    assert rig.shift_errors(binned, jitter(rig))[0] < 0.1
    assert np.array_equal(np.loadtxt(listed), binned.report["estimates"]["drift"]["shifts"])


def test_the_list_gives_the_same_weights_with_the_axis_a_little_off_the_middle(tmp_path):
    rig, listed = Rig(tmp_path, offset=2.3), tmp_path / "shifts.txt"
    rig.store(rig.project(grown(BODY, 0.8), jitter(rig)))
    found = rig.run("--drift", "--save-shifts", listed)
    assert np.array_equal(rig.run(found.typed_back).volume, found.volume)


def test_a_list_of_the_true_shifts_gives_the_volume_of_the_true_geometry(tmp_path):
    rig, listed = Rig(tmp_path, rows=16, views=40), tmp_path / "shifts.txt"
    np.savetxt(listed, jitter(rig))
    views = rig.project(BODY, jitter(rig))
    origin = ["--origin", "-31.5,-31.5,-1"]
    moved = rig.store(views).run("--shifts", listed, origin)
    assert str(listed) in moved.report["inputs"]["files"]
    rig.shifts = jitter(rig)
    assert error(moved.volume, rig.store(views).run(origin).volume, rig.inside(BODY[0])) < 1e-4


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("0 1 0 0\n", "two shifts"),
        ("1 0 0\n0 0 0\n", "line 2: the views' numbers"),
        ("0 0 0\n120 0 0\n", "line 2: the scan has no view 120"),
        ("0 100 0\n", "larger than the views"),
        ("# conebeam shifts, version 2\n0 0 0\n", "version 1"),
    ],
)
def test_a_bad_list_is_refused(tmp_path, text, message):
    rig, listed = Rig(tmp_path), tmp_path / "shifts.txt"
    listed.write_text(text)
    assert message in rig.store(rig.project(BODY)).refusal("--shifts", listed)


def test_a_helical_scan_is_refused(tmp_path):
    rig = Rig(tmp_path, columns=32, rows=16, arc=720)
    rig.rise = 20
    assert "helical" in rig.store(rig.project(BODY)).refusal("--drift")


def test_the_list_replaces_no_input(tmp_path):
    rig, vectors = Rig(tmp_path), tmp_path / "vectors.txt"
    before = rig.store(rig.project(BODY)) and vectors.read_text()
    assert "vectors.txt" in rig.refusal("--drift", "--save-shifts", vectors)
    assert vectors.read_text() == before


@pytest.mark.parametrize("motion", [jitter, warming])
def test_the_checks_name_the_flag_for_drift_in_a_notice(tmp_path, motion):
    rig = Rig(tmp_path, columns=128)
    result = rig.store(rig.noisy(rig.project(BODY, motion(rig)), 30000)).run()
    (finding,) = [finding for finding in result.report["findings"] if finding["code"] == "drift"]
    assert finding["level"] == "notice"
    assert "--drift" in finding["message"]
