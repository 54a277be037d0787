"""Scans in files: Python does what the program does."""

import inspect
import io
import json
import os
import pty
import re
import signal
import subprocess
import sys
import threading
import time

import numpy as np
import pytest
import tifffile

import conebeam
from tests.python.scene import DETECTOR, PHANTOM
from tests.support import program

pytestmark = pytest.mark.filterwarnings("ignore::conebeam.ReconstructionWarning")

LENGTHS = {"sid": 200, "sdd": 400, "pixel": (2, 2.5), "hardware": "cpu"}
FLAGS = ["--sid", 200, "--sdd", 400, "--pixel", "2,2.5", "--hardware", "cpu"]


def write_scan(folder, phantom=PHANTOM):
    """Counts with flats and darks, of a turn whose axis is 2.5 pixels off the middle."""
    geometry = conebeam.Geometry.circular(
        60, source_to_isocentre=200, source_to_detector=400, projection_offset=(-5, 0)
    )
    flat = np.random.default_rng(1).uniform(40000, 41000, DETECTOR.shape)
    views = 100 + flat * np.exp(-phantom.project(geometry, DETECTOR))
    images = {f"view{k}": view for k, view in enumerate(views)}
    for name, image in (images | {"flat": 100 + flat, "dark": 100 + 0 * flat}).items():
        tifffile.imwrite(folder / f"{name}.tif", np.rint(image).astype(np.uint16))
    return folder


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    return write_scan(tmp_path_factory.mktemp("scan"))


def programs(folder, output, *flags):
    program.conebeam("fdk", folder, *FLAGS, *flags, "-o", output)
    return output


def test_the_cylinder_is_the_programs_bit_for_bit(data, tmp_path):
    folder = data / "cylinder/projections"
    volume = conebeam.reconstruct(
        folder, sid=308.7, sdd=457.7, pixel=0.74052, axis="horizontal", rings=True
    )
    flags = "--sid 308.7 --sdd 457.7 --pixel 0.74052 --axis horizontal --rings"
    program.conebeam("fdk", folder, *flags.split(), "-o", tmp_path / "v.mha")
    assert volume.array.tobytes() == program.read_mha(tmp_path / "v.mha").tobytes()
    report = program.read_report(tmp_path / "v.mha")
    for part in ["geometry", "inputs"]:
        assert volume.report[part] == report[part]
    for part in ["size", "spacing", "origin", "direction"]:
        assert getattr(volume.grid, part) == pytest.approx(report["output"][part], abs=1e-9)


@pytest.mark.parametrize(
    ("keywords", "flags"),
    [
        ({"rings": False, "bin": None}, ""),
        ({"auto_center": False}, "--no-auto-centre"),
        ({"axis_offset": np.float32(2.3), "first_angle": 30}, "--axis-offset 2.3 --first-angle 30"),
        ({"size": np.array([9, 8, 7]), "spacing": 3.0}, "--size 9,8,7 --spacing 3"),
        ({"bin": 2, "slices": (3, 9), "memory": 2**28}, "--bin 2 --slices 3,9 --memory 256M"),
        ({"hounsfield": 0.02, "hannY": 0.5, "fov": True}, "--hounsfield 0.02 --hannY 0.5 --fov"),
    ],
)
def test_keywords_are_the_flags(folder, tmp_path, keywords, flags):
    expected = program.read_mha(programs(folder, tmp_path / "v.mha", *flags.split()))
    assert np.array_equal(conebeam.reconstruct(folder, **LENGTHS, **keywords), expected)


def test_every_flag_is_a_keyword_and_is_in_the_help():
    text = program.conebeam("fdk", "--help").stdout
    flags = set(re.findall(r"^ +(?:-\w, )?--([\w-]+)", text, re.MULTILINE))
    names = {flag.replace("-", "_").replace("center", "centre") for flag in flags}
    only_for_rtkfdk = {"config", "lowmem", "divisions", "subsetsize"}
    keywords = set(inspect.signature(conebeam.reconstruct).parameters)
    assert names - keywords - only_for_rtkfdk - {"help", "version"} == set()
    assert "axis_offset=PIXELS" in conebeam.reconstruct.__doc__


@pytest.mark.parametrize(
    ("name", "keywords", "flags"),
    [
        ("v.nii.gz", {}, []),
        ("v.tif", {"type": np.uint16, "range": (0, 0.05)}, ["--range", "0,0.05"]),
    ],
)
def test_save_writes_the_programs_file(folder, tmp_path, name, keywords, flags):
    conebeam.reconstruct(folder, **LENGTHS).save(tmp_path / f"saved-{name}", **keywords)
    expected = programs(folder, tmp_path / name, *flags)
    assert (tmp_path / f"saved-{name}").read_bytes() == expected.read_bytes()


def test_save_replaces_no_view(folder):
    before = (folder / "view3.tif").read_bytes()
    with pytest.raises(ValueError, match="part of the scan"):
        conebeam.reconstruct(folder, **LENGTHS).save(folder / "view3.tif")
    assert (folder / "view3.tif").read_bytes() == before


def test_output_goes_to_a_file_with_its_report(folder, tmp_path):
    volume = conebeam.reconstruct(folder, **LENGTHS, output=tmp_path / "v.mha")
    assert volume.path.read_bytes() == programs(folder, tmp_path / "expected.mha").read_bytes()
    assert volume.report == program.read_report(volume.path)
    with pytest.raises(conebeam.InvalidStateError, match="not in memory"):
        np.asarray(volume)


def test_a_notebook_shows_the_programs_preview(folder, tmp_path):
    programs(folder, tmp_path / "v.mha", "--preview", tmp_path / "v.png")
    picture = conebeam.reconstruct(folder, **LENGTHS)._repr_png_()
    assert picture == (tmp_path / "v.png").read_bytes()


def test_a_scans_parts_give_its_volume_and_outlive_it(folder):
    with conebeam.open_scan(folder, **LENGTHS, rings=True, window="hann") as scan:
        small = scan.reconstruct(size=5)
        volume = scan.reconstruct()
        views, geometry, grid, settings = scan.views[:], scan.geometry, scan.grid, scan.settings
        assert scan.calibration.offset == pytest.approx(2.5, abs=0.05)
        with pytest.raises(ValueError, match="`sid`"):
            scan.reconstruct(sid=100)
    assert (small.array.shape, grid) == ((5, 5, 5), volume.grid)
    assert conebeam.fdk(views, geometry, grid, **settings) == pytest.approx(volume.array, abs=1e-6)
    with pytest.raises(conebeam.InvalidStateError, match="closed"):
        scan.views[0]


@pytest.mark.parametrize(
    "key",
    [7, -1, np.s_[::-7], np.s_[:, 20], np.s_[..., 3], np.s_[[5, 2, 5], 1:9], np.s_[[1, 2], [3, 4]]],
)
def test_views_are_indexed_as_an_array_is(folder, key):
    files = np.array([tifffile.imread(folder / f"view{k}.tif") for k in range(60)])
    assert np.array_equal(conebeam.open_scan(folder, **LENGTHS).views[key], files[key])


def test_a_finding_is_a_warning_and_under_strict_an_error(folder):
    wrong = LENGTHS | {"axis_offset": 0}
    with pytest.warns(conebeam.ReconstructionWarning) as caught:
        volume = conebeam.reconstruct(folder, **wrong)
    assert [warning.message.code for warning in caught] == ["wrong-axis"]
    coded = [(each.code, each.level) for each in volume.findings if each.code]
    assert coded == [(each["code"], each["level"]) for each in volume.report["findings"]]
    with pytest.raises(conebeam.CheckError, match="`axis_offset`") as refused:
        conebeam.reconstruct(folder, **wrong, strict=True)
    assert refused.value.code == "wrong-axis"


def test_describe_is_the_programs_info(folder):
    expected = json.loads(program.conebeam("info", folder, *FLAGS, "--json").stdout)
    assert conebeam.open_scan(folder, **LENGTHS).describe()["geometry"] == expected["geometry"]


@pytest.mark.parametrize(
    ("keywords", "kind", "words"),
    [
        ({"axis_ofset": 1}, TypeError, "Did you mean 'axis_offset'"),
        ({"rings": "no"}, TypeError, "True or False"),
        ({"sid": True}, TypeError, "sid takes MM"),
        ({"sid": -1}, ValueError, "sid.*-1"),
        ({"sid": None}, ValueError, "needs .*sid"),
        ({"bin": 1.5}, ValueError, "1.5"),
        ({"axis": "up"}, ValueError, "vertical"),
        ({"angles": "a\0b"}, ValueError, "null"),
        ({"angles": "absent.txt"}, FileNotFoundError, "absent.txt"),
        ({"auto_centre": True, "no_auto_centre": True}, ValueError, "cannot be given with"),
    ],
)
def test_a_wrong_keyword_is_named(folder, keywords, kind, words):
    with pytest.raises(kind, match=words):
        conebeam.reconstruct(folder, **LENGTHS | keywords)


def test_progress_names_each_stage_and_can_end_the_work(folder):
    shares = []
    conebeam.reconstruct(folder, **LENGTHS, progress=shares.append)
    assert {"finding the axis", "reconstructing"} <= {each.stage for each in shares if each == 1}
    with pytest.raises(ZeroDivisionError):
        conebeam.reconstruct(folder, **LENGTHS, progress=lambda share: 1 / 0)


def test_ctrl_c_stops_a_job_and_leaves_the_scan_usable(folder, tmp_path):
    running = threading.Event()

    def interrupt(share):
        if share.stage == "reconstructing" and 0 < share < 1 and not running.is_set():
            running.set()
            os.kill(os.getpid(), signal.SIGINT)
            while not scan._host.is_cancelled:  # The job must not end first.
                time.sleep(0.01)

    previous = signal.signal(signal.SIGINT, signal.default_int_handler)
    with conebeam.open_scan(folder, **LENGTHS) as scan:
        with pytest.raises(KeyboardInterrupt):
            scan.reconstruct(slab_slices=8, output=tmp_path / "v.mha", progress=interrupt)
        signal.signal(signal.SIGINT, previous)
        assert not (tmp_path / "v.mha").exists()
        assert scan.reconstruct().array.max() > 0.02


BAR = """if True:
    import conebeam, sys
    conebeam._progress._QUIET_SECONDS = 0
    conebeam.reconstruct(sys.argv[1], sid=200, sdd=400, pixel=(2, 2.5), slab_slices=8)
"""


def test_a_terminal_gets_a_bar_and_a_pipe_nothing(folder):
    command = [sys.executable, "-B", "-W", "ignore", "-c", BAR, folder]
    assert subprocess.run(command, capture_output=True, check=True).stderr == b""
    screen, terminal = pty.openpty()
    subprocess.run(command, stderr=terminal, check=True)
    assert re.search(rb"\[#*\.+\] +\d+%.* left", os.read(screen, 65536))
    os.close(screen)
    os.close(terminal)


def test_a_notebook_gets_the_bar_on_its_output(folder, monkeypatch):
    cell = type("OutStream", (io.StringIO,), {"__module__": "ipykernel.iostream"})()
    monkeypatch.setattr(sys, "stdout", cell)
    monkeypatch.setattr(conebeam._progress, "_QUIET_SECONDS", 0)
    conebeam.reconstruct(folder, **LENGTHS, slab_slices=8)
    assert " left" in cell.getvalue()


def test_a_batch_runs_every_job_and_then_skips_those_that_are_done(folder, tmp_path):
    jobs = [
        {"folder": tmp_path / "absent", "output": tmp_path / "a.mha"},
        {"folder": folder, "output": tmp_path / "b.mha", "size": 6},
    ]
    with pytest.raises(conebeam.BatchError, match="1 of 2 jobs") as caught:
        conebeam.batch(jobs, **LENGTHS, size=4)
    assert [each.error is None for each in caught.value.results] == [False, True]
    assert program.read_mha(tmp_path / "b.mha").shape == (6, 6, 6)
    assert conebeam.batch(jobs[1:], **LENGTHS)[0].skipped
