"""What a scan's own checks say and do."""

import json
import os
from pathlib import Path

import numpy as np
import pytest
import tifffile

from tests.support.program import conebeam, read_mha, read_report
from tests.sweep.mistakes import damage, grow
from tests.sweep.scenes import Scene
from tests.sweep.sweep import relative_error

WIDTH = 56


@pytest.fixture
def scene():
    scene = Scene(3)
    scene.sid, scene.pixel, scene.views, scene.offset = 300, 2, 120, 0
    scene.set_arc(360)
    scene.beam, scene.noise, scene.has_flats, scene.types_axis = 30000, 1, True, True
    return scene


def warnings(findings):
    return {f["code"]: f["message"] for f in findings if f["level"] == "warning"}


def shadow(signal, _):
    return signal * np.where(np.arange(signal.shape[-1]) < 20, 0.05, 1)


@pytest.mark.parametrize(
    ("code", "change", "is_left_out"),
    [
        ("unwritten-views", lambda signal, _: 0 * signal - 1, True),
        ("blocked-views", lambda _, beam: 0.0025 * beam, True),
        ("blocked-views", shadow, False),
        ("blank-views", lambda _, beam: beam, False),
        ("saturated-views", lambda signal, _: 9 * signal, False),
    ],
)
def test_faulty_views_are_listed_and_leaving_them_out_mends_the_volume(
    scene, tmp_path, code, change, is_left_out
):
    right, findings = scene.reconstruct(tmp_path / "right", WIDTH)
    assert not warnings(findings)
    damage(scene, [7, 30, 31, 32, 119], change)
    volume, findings = scene.reconstruct(tmp_path / "wrong", WIDTH)
    assert f"--skip-views 7,30-32,119 [{code}]" in warnings(findings)[code]
    scene.stated["skip-views"] = "7,30-32,119"
    mended, findings = scene.reconstruct(tmp_path / "mended", WIDTH)
    assert not warnings(findings)
    assert relative_error(mended, right) < 0.03
    assert np.array_equal(volume, mended) == is_left_out


@pytest.mark.parametrize("noise", [0, 1])
def test_a_stage_that_stood_still_is_named(scene, tmp_path, noise):
    scene.noise = noise
    scene.angles[41:47] = scene.angles[40]
    _, findings = scene.reconstruct(tmp_path, WIDTH)
    assert "--skip-views 41-46 " in warnings(findings)["repeated-views"]


def test_one_faulty_view_is_found_among_more_than_are_read_whole(scene, tmp_path):
    scene.views, scene.rows, scene.columns = 3001, 10, 64
    scene.parts = [(c / 2, a / 2, turn, density) for c, a, turn, density in scene.parts]
    scene.set_arc(360)
    damage(scene, [1000, 2002, 2004], lambda _, beam: beam)
    _, findings = scene.reconstruct(tmp_path, 8)
    assert "--skip-views 1000,2002,2004 " in warnings(findings)["blank-views"]


def test_views_keep_their_numbers_after_a_crop_and_a_skip(scene, tmp_path):
    damage(scene, [50], shadow)
    scene.stated |= {"lowercrop": "0,0,2", "skip-views": "0,10-11"}
    _, findings = scene.reconstruct(tmp_path, WIDTH)
    assert "--skip-views 50 " in warnings(findings)["blocked-views"]
    assert read_report(tmp_path / "volume.mha")["geometry"]["views"] == 116


@pytest.mark.parametrize(
    ("views", "code", "cause"),
    [
        ("120", 1, "there is no view 120"),
        ("0-119", 1, "no view is left"),
        ("5-3", 2, "'5-3' is not an index or a rising range"),
        ("1,,2", 2, "'' is not an index"),
        ("-1", 2, "'-1' is not an index"),
    ],
)
def test_a_wrong_list_of_views_is_refused(scene, tmp_path, views, code, cause):
    scene.write(tmp_path / "scan")
    flags = [*scene.flags(tmp_path), f"--skip-views={views}"]
    assert cause in conebeam("info", tmp_path / "scan", flags, expect=code).stderr


def test_the_open_beam_that_is_named_is_the_true_one(scene, tmp_path):
    scene.has_flats, scene.stated["i0"] = False, 36000
    _, findings = scene.reconstruct(tmp_path, WIDTH)
    named = float(warnings(findings)["open-beam"].split("--i0 ")[1].split()[0])
    assert named == pytest.approx(30000, rel=0.003)


def test_flats_and_a_level_for_each_view_both_apply(scene, tmp_path):
    right, _ = scene.reconstruct(tmp_path / "right", WIDTH)
    decay = np.linspace(0.9, 0.5, scene.views)[:, None, None]
    damage(scene, slice(None), lambda signal, _: decay * signal)
    _, findings = scene.reconstruct(tmp_path / "wrong", WIDTH)
    assert "--i0 0" in warnings(findings)["open-beam"]
    scene.stated["i0"] = 0
    mended, findings = scene.reconstruct(tmp_path / "mended", WIDTH)
    assert not warnings(findings)
    assert relative_error(mended, right) < 0.01


def test_truncation_is_named_unless_it_is_padded_or_half_fan(scene, tmp_path):
    scene.columns = grow(scene, 1.4)
    assert list(warnings(scene.reconstruct(tmp_path / "a", WIDTH)[1])) == ["truncated"]
    scene.stated["pad"] = 0.5
    assert not warnings(scene.reconstruct(tmp_path / "b", WIDTH)[1])
    scene.stated, scene.offset = {}, 0.3 * scene.columns
    assert not warnings(scene.reconstruct(tmp_path / "c", WIDTH)[1])


def test_strict_writes_nothing_and_no_checks_says_nothing(scene, tmp_path):
    damage(scene, [5], shadow)
    scene.write(tmp_path / "scan")
    job = ["fdk", tmp_path / "scan", *scene.flags(tmp_path), "-o", tmp_path / "v.mha"]
    refusal = conebeam(job, "--strict", expect=1).stderr.splitlines()[-1]
    assert refusal.startswith("conebeam: --strict: ")
    assert refusal.endswith("[blocked-views]")
    assert os.listdir(tmp_path) == ["scan"]
    assert "warning" not in conebeam(job, "--no-checks").stderr
    conebeam(job, "--strict", "--skip-views", 5)


def test_a_strict_batch_does_not_skip_what_had_warnings(scene, tmp_path):
    scene.write(tmp_path / "good")
    damage(scene, [5], shadow)
    scene.write(tmp_path / "bad")
    batch = [
        "batch",
        tmp_path / "good",
        tmp_path / "bad",
        *scene.flags(tmp_path),
        "-o",
        tmp_path / "v",
    ]
    assert "2 done, 0 skipped, 0 failed" in conebeam(batch).stdout
    assert "0 done, 1 skipped, 1 failed" in conebeam(batch, "--strict", expect=1).stdout


def as_series(scene, folder):
    scene.write(folder)
    for number, view in enumerate(tifffile.imread(folder / "views.tif")):
        tifffile.imwrite(folder / f"view_{number:03d}.tif", view)
    (folder / "views.tif").unlink()


def test_watch_checks_the_views_too(scene, tmp_path):
    damage(scene, [5], shadow)
    as_series(scene, tmp_path / "scan")
    watch = ["--watch", "--watch-views", scene.views, "--watch-quiet", 0]
    job = ["fdk", tmp_path / "scan", *scene.flags(tmp_path), *watch, "-o", tmp_path / "v.mha"]
    conebeam(job, "--strict", expect=1)
    assert not (tmp_path / "v.mha").exists()
    assert "[blocked-views]" in conebeam(job).stderr
    assert read_mha(tmp_path / "v.mha").any()


def test_printed_json_cannot_act_on_a_terminal(scene, tmp_path):
    folder = tmp_path / "a\u009b\x1bé"
    scene.write(folder)
    printed = conebeam("info", folder, scene.flags(tmp_path), "--json").stdout
    assert all(character == "\n" or " " <= character <= "~" for character in printed)
    assert json.loads(printed)["projections"]["first_file"] == str(folder / "views.tif")


def test_views_that_are_decoded_are_read_once_if_they_fit(scene, tmp_path):
    """The volume is the same either way. /proc counts the bytes that a finished child has read."""
    scene.write(tmp_path / "scan")
    for number, view in enumerate(tifffile.imread(tmp_path / "scan" / "views.tif")):
        large = np.kron(view, np.ones((4, 4), np.uint16))
        tifffile.imwrite(tmp_path / "scan" / f"view_{number:03d}.tif", large)
    for name in ("views.tif", "flat.tif", "dark.tif"):
        (tmp_path / "scan" / name).unlink()
    size = sum(path.stat().st_size for path in (tmp_path / "scan").iterdir())
    scene.stated |= {"pixel": 0.5, "bin": 4, "i0": 31000, "slab-slices": 2, "rings": ""}
    volumes, passes = [], []
    for memory in ("1G", "200M"):
        before = bytes_read()
        conebeam(
            "fdk",
            tmp_path / "scan",
            scene.flags(tmp_path),
            "--memory",
            memory,
            "-o",
            tmp_path / "v.mha",
        )
        passes.append((bytes_read() - before) / size)
        volumes.append(read_mha(tmp_path / "v.mha"))
    assert np.array_equal(*volumes)
    assert passes[0] < passes[1] - 2


def bytes_read():
    return int(Path("/proc/self/io").read_text().split()[1])


def test_single_views_that_are_missing_here_and_there_are_named(scene, tmp_path):
    scene.angles = np.delete(scene.angles, [5, 11, 19, 26, 33, 40, 48, 55, 90])
    _, findings = scene.reconstruct(tmp_path, WIDTH)
    assert any("views seem to be missing" in finding["message"] for finding in findings)
