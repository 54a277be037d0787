"""Volumes that are converted or compressed as their slabs arrive."""

import json
import zlib

import numpy as np
import pytest
import tifffile
import zarr

from tests.run.scans import names, start, wait_until
from tests.support.program import conebeam, read_mha, read_report

# Few views and many voxels, so that computing the volume twice is faster than staging it.
SCAN = ["--parallel", "--pixel", 1, "--nolineint", "--axis-offset", 0, "--hardware", "cpu"]
NIFTI_HEADER = 352


@pytest.fixture(scope="module")
def views(tmp_path_factory):
    views = tmp_path_factory.mktemp("views") / "views.tif"
    noise = np.random.default_rng(3).random((4, 37, 261), np.float32)
    noise[1, 5, 100] = np.nan
    tifffile.imwrite(views, noise, photometric="minisblack")
    return views


@pytest.fixture(scope="module")
def job(views):
    return ["fdk", views, *SCAN, "--size", "261,131,37", "--spacing", 1, "--slab-slices", 5]


@pytest.fixture(scope="module")
def plain(job, tmp_path_factory):
    path = tmp_path_factory.mktemp("plain") / "v.mha"
    conebeam(job, "-o", path)
    return path


def inflate_one_member(path):
    stream = zlib.decompressobj(31)
    content = stream.decompress(path.read_bytes())
    assert stream.eof and not stream.unused_data
    return content[NIFTI_HEADER:]


def levels_of(volume):
    low, high = float(volume.min()), float(volume.max())
    return np.floor((volume.astype(float) - low) * (1 / ((high - low) / 65535)) + 0.5)


@pytest.mark.parametrize("ranks", [None, 3])
def test_compressed_nifti_is_one_gzip_member(job, plain, tmp_path, ranks):
    conebeam(job, "--threads", 8, "-o", tmp_path / "v.nii.gz", ranks=ranks)
    assert inflate_one_member(tmp_path / "v.nii.gz") == read_mha(plain).tobytes()
    assert (tmp_path / "v.nii.gz").stat().st_size < read_mha(plain).nbytes


@pytest.mark.parametrize("ranks", [None, 3])
def test_a_first_pass_finds_the_extremes_and_is_not_counted(job, plain, tmp_path, ranks):
    conebeam(job, "--type", "uint16", "-o", tmp_path / "v.nii.gz", ranks=ranks)
    expected, report = read_mha(plain), read_report(tmp_path / "v.nii.gz")
    found = np.frombuffer(inflate_one_member(tmp_path / "v.nii.gz"), np.uint16)
    assert np.array_equal(found, levels_of(expected).ravel())
    assert report["output"]["range"] == pytest.approx([expected.min(), expected.max()])
    assert sum(each["slabs_made"] for each in report["filters"]) == 8
    assert report["warnings"] == read_report(plain)["warnings"]


def test_a_run_that_found_its_extremes_first_is_resumed_with_them(views, tmp_path):
    long = ["fdk", views, *SCAN, "--size", "300,300,300", "--spacing", 0.1, "--slab-slices", 2]
    long += ["--threads", 1, "--type", "uint16"]
    process = start(long, "-o", tmp_path / "v.nii.gz")
    journal = tmp_path / "v.nii.gz.partial/journal.json"
    wait_until(
        lambda: journal.exists() and "w" in json.loads(journal.read_text())["slices"], process
    )
    process.kill()
    process.communicate()
    assert "volume.raw" not in names(tmp_path / "v.nii.gz.partial/scratch")
    conebeam(long, "-o", tmp_path / "v.nii.gz", "--resume")
    assert read_report(tmp_path / "v.nii.gz")["resumed_slices"] > 0
    conebeam(long, "-o", tmp_path / "whole.nii.gz")
    assert (tmp_path / "v.nii.gz").read_bytes() == (tmp_path / "whole.nii.gz").read_bytes()


@pytest.mark.parametrize("kind", ["float32", "uint16"])
@pytest.mark.parametrize("size", ["261,131,37", "9,259,3", "5,3,263"])
def test_each_level_of_zarr_is_the_mean_of_the_one_before(views, tmp_path, kind, size):
    flags = ["--size", size, "--spacing", 0.1, "--slab-slices", 50, "--type", kind]
    conebeam("fdk", views, SCAN, flags, "-o", tmp_path / "v.zarr")
    group = zarr.open_group(tmp_path / "v.zarr", mode="r")
    assert sorted(group) == ["0", "1", "2"]
    for fine, coarse in [("0", "1"), ("1", "2")]:
        even = np.pad(group[fine][:], [(0, side % 2) for side in group[fine].shape], "edge")
        c, b, a = group[coarse].shape
        mean = even.astype(float).reshape(c, 2, b, 2, a, 2).mean((1, 3, 5))
        limit = 0.5 if kind == "uint16" else 1e-6 * np.abs(even).max()
        assert np.abs(group[coarse][:] - mean).max() <= limit
