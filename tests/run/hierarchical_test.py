"""Jobs by the hierarchical method: resumed, and shared by several GPUs under the fake driver."""

import json
import os
from pathlib import Path

import numpy as np
import pytest

from tests.run.scans import assert_same_volume, start, wait_until
from tests.support.program import conebeam, read_mha, read_report

DRIVER = Path("tests/support/fake_cuda").absolute()
GPUS = os.environ | {"LD_LIBRARY_PATH": str(DRIVER), "FAKE_CUDA": "device device compute=75"}


@pytest.fixture(scope="module")
def job(tmp_path_factory):
    """Returns a function that gives the command for a volume of some size."""
    folder = tmp_path_factory.mktemp("hierarchical")
    geometry, views = folder / "geometry.xml", folder / "views.mha"
    conebeam("geometry", "-n", 36, "--sid", 3000, "--sdd", 6000, "--in_angle", 1, "-o", geometry)
    conebeam("phantom", "-g", geometry, "--size", "56,56", "--spacing", 10, "-o", views)
    files = ["-g", geometry, "-p", folder, "-r", "views.mha"]
    return lambda size, spacing: ["fdk", *files, "--size", size, "--spacing", spacing]


def test_a_stopped_job_is_resumed_by_the_same_method_only(job, tmp_path):
    command = [*job("150,200,140", 1), "--hardware", "cpu"]
    output, other = tmp_path / "volume.mha", tmp_path / "other.mha"
    conebeam(command, "--method", "hierarchical", "-o", other)
    assert read_report(other)["filters"][0]["method"] == "hierarchical"

    command += ["--method", "hierarchical", "-o", output]
    journal = tmp_path / "volume.mha.partial" / "journal.json"
    process = start(command, "--slab-slices", 1, "--threads", 1, "--kernel", "portable")
    wait_until(
        lambda: journal.exists() and json.loads(journal.read_text())["slices"][9] != "-", process
    )
    process.kill()
    process.communicate()
    errors = conebeam(command, "--method", "direct", "--resume", expect=1).stderr
    assert "not those of the unfinished run" in errors
    conebeam(command, "--resume")
    assert read_report(output)["resumed_slices"] > 0
    assert_same_volume(output, read_mha(other))


def test_a_failed_condition_names_the_flag(job, tmp_path):
    command = [*job("20,20,20", 9), "-o", tmp_path / "volume.mha", "--method"]
    errors = conebeam(command, "hierarchical", expect=1).stderr
    assert "--method cannot be hierarchical: a voxel spans 1.8 pixels" in errors
    conebeam(command, "auto")
    assert read_report(tmp_path / "volume.mha")["filters"][0]["method"] == "direct"


@pytest.mark.skipif(not (DRIVER / "libcuda.so.1").exists(), reason="the build has no CUDA")
def test_the_slabs_of_several_gpus_join(job, tmp_path):
    command = [*job("30,22,20", 5), "--method", "hierarchical", "-o", tmp_path / "volume.mha"]
    conebeam(command, "--hardware", "cpu")
    expected = read_mha(tmp_path / "volume.mha")
    conebeam(command, "--hardware", "cuda", "--device", "all", "--slab-slices", 5, env=GPUS)
    assert len(read_report(tmp_path / "volume.mha")["filters"]) == 2
    assert np.abs(read_mha(tmp_path / "volume.mha") - expected).max() <= 2e-3 * expected.max()
    errors = conebeam(command, "--hardware", "cuda", "--precision", "single", env=GPUS, expect=1)
    assert "--precision must be mixed" in errors.stderr
