"""conebeam project and conebeam backproject."""

import os
import re
from pathlib import Path

import numpy as np
import pytest

import conebeam as package
from tests.methods.scene import CPU, LENGTHS, distance, make, write_like
from tests.support.program import conebeam, read_mha, read_report

pytestmark = pytest.mark.filterwarnings("ignore::conebeam.ReconstructionWarning")

DRIVER = Path("tests/support/fake_cuda").absolute()


@pytest.fixture(scope="module")
def commands(scene, tmp_path_factory):
    """Each command, and what it gives in one slab."""
    output = tmp_path_factory.mktemp("whole") / "out.mha"
    words = {
        "project": [*scene.project, "-i", scene.truth],
        "backproject": ["backproject", *scene.as_rtk, "--bp", "Joseph"],
    }
    return {name: (command, make(output, command)) for name, command in words.items()}


each_command = pytest.mark.parametrize("name", ["project", "backproject"])


def test_the_two_are_a_matched_pair_that_gives_line_integrals(scene, commands):
    forward, back = commands["project"][1], commands["backproject"][1]
    assert distance(forward, scene.views) < 0.08
    product = np.vdot(read_mha(scene.truth).astype(float), back)
    assert np.vdot(forward.astype(float), scene.views) == pytest.approx(product, rel=1e-5)


@each_command
def test_a_part_or_a_split_has_the_same_values(commands, out, name):
    command, whole = commands[name]
    part = make(out, command, "--slices", "5,9", "--region", "3,20,2,11", "--slab-slices", 2)
    assert distance(part, whole[5:10, 2:12, 3:21]) < 1e-5
    assert read_report(out)["filters"][0]["slabs_made"] > 2
    assert distance(make(out, command, "--slab-slices", 3, ranks=2), whole) < 1e-5
    assert [each["rank"] for each in read_report(out)["filters"]] == [0, 1]


@each_command
@pytest.mark.skipif(not DRIVER.exists(), reason="the build has no CUDA")
def test_two_gpus_share_the_slabs(commands, out, name):
    command, whole = commands[name]
    machine = os.environ | {"LD_LIBRARY_PATH": str(DRIVER), "FAKE_CUDA": "devices=2"}
    flags = ["--hardware", "cuda", "--device", "all", "--precision", "single"]
    assert distance(make(out, command, flags, env=machine), whole) < 1e-4
    workers = read_report(out)["filters"]
    assert [each["device"] for each in workers] == [0, 1]
    assert sum(each["slabs_made"] for each in workers) == workers[0]["plan"]["slab_count"] > 1


def test_a_volume_in_hounsfield_units_is_projected_as_attenuation(scene, commands, out):
    units = 1000 * (read_mha(scene.truth) / 0.02 - 1)
    volume = write_like(out.with_name("units.mha"), units, scene.truth)
    views = make(out, scene.project, "-i", volume, "--hounsfield", 0.02)
    assert distance(views, commands["project"][1]) < 1e-5
    assert read_report(out)["output"]["unit"] == "1"


@pytest.mark.parametrize("extension", ["nii", "tif"])
def test_a_folders_projections_are_read_back_by_fdk(scene, tmp_path, out, extension):
    first, volume = tmp_path / "first.mha", tmp_path / f"volume.{extension}"
    direct = make(first, "fdk", scene.as_folder, "--fov")
    conebeam("fdk", scene.as_folder, "--fov", "-o", volume)
    assert distance(make(out, "project", scene.as_folder, "-i", volume), scene.views) < 0.1
    files = ["-g", f"{out}.xml", "-p", tmp_path, "-r", "out.mha", *CPU]
    again = make(tmp_path / "again.mha", "fdk", files, "--like", first, "--fov")
    assert distance(again, direct) < 0.2
    assert "left out" not in str(read_report(tmp_path / "again.mha")["warnings"])


def test_a_folder_is_corrected_before_it_is_backprojected(scene, out):
    counts = [scene.folder, "-g", scene.geometry, "--i0", LENGTHS["i0"], "--like", scene.truth]
    placed = ["--newspacing", 4, "--neworigin", "-54,-38", "--no-auto-centre", *CPU]
    expected = make(out, "backproject", scene.as_rtk)
    assert distance(make(out, "backproject", counts, placed, "--slab-slices", 4), expected) < 1e-3


@pytest.mark.parametrize("method", ["project", "backproject"])
def test_a_stopped_job_keeps_its_slabs(scene, out, method):
    class StoppedError(Exception):
        pass

    journal = Path(f"{out}.partial/journal.json")

    def stop(_):
        if journal.exists() and re.search(r'"slices": "www', journal.read_text()):
            raise StoppedError

    volume = package.reconstruct(scene.folder, **LENGTHS)
    volume.save(out.with_name("volume.mha"))
    settings = LENGTHS | {"method": method, "slab_slices": 1, "threads": 1}
    settings |= {"input": out.with_name("volume.mha")} if method == "project" else {}
    whole = package.reconstruct(scene.folder, **settings).array
    with pytest.raises(StoppedError):
        package.reconstruct(scene.folder, output=out, progress=stop, **settings)
    resumed = package.reconstruct(scene.folder, output=out, resume=True, **settings)
    assert 0 < resumed.report["resumed_slices"] < max(whole.shape)
    assert distance(read_mha(out), whole) < 1e-5


def test_python_projects_with_a_geometry_alone(scene, commands):
    settings = {"geometry": scene.geometry, "size": (28, 20), "spacing": 4, "hardware": "cpu"}
    with package.open_scan(method="project", input=scene.truth, **settings) as scan:
        assert np.array_equal(scan.reconstruct().array, commands["project"][1])
        with pytest.raises(package.Error, match="no projections"):
            scan.reconstruct(method="fdk", input=None)


def test_a_volume_that_is_not_finite_is_refused(scene, out):
    values = read_mha(scene.truth).copy()
    values[7, 8, 9] = np.nan
    volume = write_like(out.with_name("bad.mha"), values, scene.truth)
    errors = conebeam(scene.project, "-i", volume, "-o", out, expect=1).stderr
    assert re.search("--input: slice 7 of .*bad.mha .* NaN", errors)
    assert not out.exists()


def test_backproject_warns_of_the_pixels_that_it_replaces(scene, tmp_path, out):
    views = scene.views.copy()
    views[3, 10, 14] = np.nan
    write_like(tmp_path / "exact.mha", views, scene.projections)
    errors = conebeam("backproject", scene.as_rtk, "-p", tmp_path, "-o", out).stderr
    assert ": 1 [replaced-pixels]" in errors
    assert np.isfinite(read_mha(out)).all()


def test_a_geometry_replaces_no_other_file(scene, out):
    command = [*scene.project, "-i", scene.truth, "--slices", 3, "-o", out]
    notes = Path(f"{out}.xml")
    notes.write_text("<notes/>")
    assert "will not replace" in conebeam(command, expect=1).stderr
    notes.unlink()
    for _ in range(2):
        conebeam(command)
    assert notes.read_text().count("<Projection>") == 1
