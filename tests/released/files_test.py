"""What release 0.1.0 stored is still skipped, resumed, read and replaced.

That release wrote all of release_0_1. It ran jobs.json, and was killed in the runs that left the
folders *.partial. times_0_1.json has the times of the files, which git does not keep.
"""

import json
import os
import shutil
from pathlib import Path

import numpy as np
import pytest
import tifffile
import zarr

from tests.support.program import conebeam, read_mha, read_report

HERE = Path(__file__).parent
SCAN = ["-g", "upright.xml", "-p", ".", "-r", "views.mha", "--size", "8,6,8", "--spacing", "5"]


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    folder = shutil.copytree(
        HERE / "release_0_1", tmp_path / "stored", copy_function=shutil.copyfile
    )
    for name, time in json.loads((HERE / "times_0_1.json").read_text()).items():
        os.utime(folder / name, ns=(time, time))
    boot = Path("/proc/sys/kernel/random/boot_id").read_text().strip()
    for journal in folder.glob("*.partial/journal.json"):
        journal.write_text(journal.read_text().replace("BOOT", boot))
        for name in ("new", "scratch"):  # git keeps no empty folder
            (journal.parent / name).mkdir(exist_ok=True)
    monkeypatch.chdir(folder)
    return folder


def test_finished_jobs_are_skipped_until_something_changes():
    assert "0 done, 4 skipped" in conebeam("batch", "jobs.json").stdout
    os.utime("done.zarr/0/0/0/0")
    assert "1 done, 3 skipped" in conebeam("batch", "jobs.json", "--threads", 1).stdout
    os.utime("views.mha")
    assert "4 done, 0 skipped" in conebeam("batch", "jobs.json").stdout


def test_a_job_is_known_by_its_settings_and_not_by_its_words(folder, tmp_path):
    Path("a.json").write_text(json.dumps({"version": 1, "jobs": [{"output": "new.mha"}]}))
    assert "1 done" in conebeam("batch", "a.json", SCAN, "--hann", 0.5).stdout
    moved = folder.rename(tmp_path / "moved")
    same = ["--window=hann", "--cut", "0.50", "--pad", 0, "--spacing", "5e0", "--size", "8,6,8"]
    files = ["-p", moved, "-r", "views.mha", "-g", "./upright.xml"]
    assert "1 skipped" in conebeam("batch", "a.json", same, files, cwd=moved).stdout
    assert "1 done" in conebeam("batch", "a.json", same, files, "--fov", cwd=moved).stdout


@pytest.mark.parametrize("output", ["stopped.mha", "stopped.zarr", "stopped.nii.gz"])
def test_a_stopped_run_is_resumed(output):
    conebeam("fdk", SCAN, "-o", output, "--resume")
    assert read_report(output)["resumed_slices"] == 4
    if output.endswith(".zarr"):
        assert np.allclose(zarr.open(output, mode="r")["0"], read_mha("done.mha"), atol=1e-6)
    else:
        conebeam("compare", output, "done.mha", "--tolerance", 1e-5)


def test_a_stopped_run_of_another_job_is_kept():
    assert (
        "cannot resume"
        in conebeam("fdk", SCAN, "--fov", "-o", "stopped.mha", "--resume", expect=1).stderr
    )
    assert Path("stopped.mha.partial/journal.json").exists()


def test_slices_from_before_a_correction_are_not_mixed_with_new_ones():
    """0.1.0 made the values of a turned detector 1.5 % too high."""
    turned = ["fdk", *("turned.xml" if word == "upright.xml" else word for word in SCAN)]
    assert "[stale-slices]" in conebeam(turned, "-o", "corrected.mha", "--resume").stderr
    conebeam(turned, "-o", "fresh.mha")
    assert np.array_equal(read_mha("corrected.mha"), read_mha("fresh.mha"))


def test_a_stored_tiff_is_read_and_equals_a_new_one():
    conebeam("fdk", SCAN, "--type", "uint16", "--hardware", "cpu", "-o", "new.tif")
    conebeam("compare", "new.tif", "done.tif", "--tolerance", 1e-4)


def keys(value, path=""):
    """The path of each key."""
    if isinstance(value, dict):
        return {found for key, item in value.items() for found in keys(item, f"{path}.{key}")}
    if isinstance(value, list) and value and isinstance(value[0], dict):
        return keys(value[0], path)
    return {path}


def tiff_keys(path):
    with tifffile.TiffFile(path) as file:
        return set(file.imagej_metadata)


def test_every_stored_key_is_still_written():
    names = ["done.mha.json", "done.zarr/.zattrs"]
    older = {name: json.loads(Path(name).read_text()) for name in names}
    older_tiff = tiff_keys("done.tif")
    os.utime("views.mha")
    conebeam("batch", "jobs.json", "--hardware", "cpu")
    newer = {name: json.loads(Path(name).read_text()) for name in names}
    for command in ("info", "calibrate", "devices"):
        older[command] = json.loads(Path(f"{command}.json").read_text())
        newer[command] = json.loads(
            conebeam(command, SCAN * (command != "devices"), "--json").stdout
        )
        assert newer[command]["version"] == 1
    assert keys(older) - keys(newer) <= {".devices.devices"}  # an empty list, but for a GPU
    assert older_tiff <= tiff_keys("done.tif")
