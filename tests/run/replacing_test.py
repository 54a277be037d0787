"""A new volume replaces only what conebeam wrote, and a kill at any point loses neither volume."""

import itertools
import json
import os
import shutil
import signal
import stat
from pathlib import Path

import numpy as np
import pytest
import tifffile

from tests.run.scans import names
from tests.support.program import conebeam, read_report

KILLER = Path("tests/run/libkill_at_call.so").absolute()
FILES = ["v.mha", "v.mhd", "v.nrrd", "v.nhdr", "v.nii", "v.nii.gz", "v.tif"]
FOLDERS = ["v/", "v.dcm", "v.zarr", "v/%d.png"]
NEWER = ["--hann", 0.5]


@pytest.fixture(scope="module")
def run(tmp_path_factory):
    views = tmp_path_factory.mktemp("views") / "views.tif"
    ramp = np.maximum(9 - (np.arange(8) - 3.5) ** 2, 0) * np.array([[0.01], [0.02]])
    tifffile.imwrite(views, np.float32([ramp] * 12), photometric="minisblack")
    flags = ["--parallel", "--pixel", 1, "--nolineint", "--axis-offset", 0, "--threads", 1]
    flags += ["--hardware", "cpu", "--slab-slices", 1]
    return lambda folder, name, *more, **options: conebeam(
        "fdk", views, *flags, "-o", name, *more, cwd=folder, **options
    )


def contents(folder):
    return {
        str(path.relative_to(folder)): path.read_bytes()
        for path in folder.rglob("*")
        if path.is_file()
    }


def volume(folder):
    """Without DICOM's identifiers, which differ from run to run."""
    return {
        name: data.partition(b"MONOCHROME2")[2] or data
        for name, data in contents(folder).items()
        if name.startswith("v") and ".partial" not in name and not name.endswith(".json")
    }


@pytest.mark.parametrize(
    ("name", "system"), [(name, {}) for name in FILES + FOLDERS] + [("v/", {"NO_EXCHANGE": "1"})]
)
def test_a_kill_at_any_rename_or_sync_is_resumed_to_the_new_volume(run, tmp_path, name, system):
    job = [name, *NEWER, "--resume", "--preview", "p.png"]
    older, newer, work = (tmp_path / part for part in ("older", "newer", "work"))
    older.mkdir()
    run(older, name)
    run(shutil.copytree(older, newer), *job)
    assert volume(older) != volume(newer)
    for call in itertools.count(1):
        shutil.copytree(older, work)
        variables = os.environ | system | {"LD_PRELOAD": str(KILLER), "KILL_AT": str(call)}
        ending = run(work, *job, env=variables, expect=None).returncode
        if ending == 0:
            break
        assert ending == -signal.SIGKILL
        # Where one rename cannot do it, a part may be missing, but the two volumes are never mixed.
        left, wholes = volume(work), [volume(older), volume(newer)]
        if system or name in ("v.mhd", "v.nhdr"):
            assert any(left.items() <= whole.items() for whole in wholes), call
        else:
            assert left in wholes, call
        assert not [entry for entry in names(work) if entry.startswith(".")], call
        run(work, *job)
        assert volume(work) == volume(newer), call
        assert names(work) == names(newer), call
        assert read_report(work / name.split("/")[0])["settings"]["window"] == "hann", call
        shutil.rmtree(work)
    assert call > 12


def put(path, text="mine"):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(text)


def add_attribute(folder):
    path = folder / "v.zarr/.zattrs"
    put(path, json.dumps(json.loads(path.read_text()) | {"omero": {}}))


@pytest.mark.parametrize(
    ("older", "add", "job", "cause"),
    [
        ("v.zarr", lambda f: put(f / "v.zarr/labels/bone/0"), ["v.zarr"], "labels/bone/0"),
        ("v.zarr", lambda f: put(f / "v.zarr/0/notes.txt"), ["v.zarr"], "0/notes.txt"),
        ("v.zarr", add_attribute, ["v.zarr"], "will not replace the folder"),
        (None, lambda f: put(f / "v.zarr/.zgroup", "{}"), ["v.zarr"], ".zgroup"),
        ("v/", lambda f: tifffile.imwrite(f / "v/slice_0007.tif", [[1]]), ["v/"], "slice_0007"),
        ("v.dcm", lambda f: put(f / "v.dcm/slice_0007.dcm"), ["v.dcm"], "slice_0007"),
        ("v/%d.png", lambda f: put(f / "v/7.png"), ["v/%d.png"], "7.png"),
        (None, lambda f: put(f / "v"), ["v/"], "not a folder"),
        (None, lambda f: put(f / "v.raw"), ["v.mhd"], "does not belong to an older v.mhd"),
        ("v.mhd", None, ["v.nhdr"], "does not belong to an older v.nhdr"),
        ("v.mha", None, ["v.mha", "--report", "./v.mha"], "over the volume"),
        ("v.mhd", None, ["v.mhd", "--report", "v.raw"], "over the volume"),
        ("v/", None, ["v/", "--preview", "./v/p.png"], "over the volume"),
        (None, None, ["v.mha", "--report", "./p.png", "--preview", "p.png"], "over the report"),
        (None, None, ["v" * 250 + ".mha"], "too long"),
    ],
)
def test_an_output_that_would_destroy_other_files_is_refused(run, tmp_path, older, add, job, cause):
    if older:
        run(tmp_path, older)
    if add:
        add(tmp_path)
    before = contents(tmp_path)
    assert cause in run(tmp_path, *job, expect=1).stderr
    assert contents(tmp_path) == before


@pytest.mark.parametrize("name", ["v.mha", "v.mhd", "v/", "v.zarr"])
def test_a_link_is_followed_and_modes_are_kept(run, tmp_path, name):
    store, entry = tmp_path / "store", name.rstrip("/")
    store.mkdir()
    run(store, name)
    older = volume(store)
    for path in store.rglob("*"):
        path.chmod(0o750 if path.is_dir() else 0o640)
    (tmp_path / entry).symlink_to(f"store/{entry}")
    run(tmp_path, name, *NEWER)
    assert (tmp_path / entry).is_symlink() and names(tmp_path) == ["store", entry, f"{entry}.json"]
    assert volume(store).keys() == older.keys() and volume(store) != older
    assert {stat.S_IMODE(path.stat().st_mode) for path in store.rglob("*")} <= {0o750, 0o640}


@pytest.mark.skipif(os.geteuid() == 0, reason="root may write anywhere")
def test_a_write_protected_folder_is_refused_before_the_work(run, tmp_path):
    run(tmp_path, "v/")
    (tmp_path / "v").chmod(0o555)
    errors = run(tmp_path, "v/", expect=1).stderr
    (tmp_path / "v").chmod(0o755)
    assert "write-protected" in errors and names(tmp_path) == ["v", "v.json"]
