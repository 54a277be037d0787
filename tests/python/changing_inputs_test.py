"""No volume is made of files that change while they are read."""

import os
import shutil

import pytest

import conebeam
from tests.python.scan_test import LENGTHS, write_scan


def rewrite_a_view(folder):
    shutil.copyfile(folder / "view8.tif", folder / "view7.tif")


def replace_the_flat_and_keep_its_time(folder):
    shutil.copy2(folder / "flat.tif", folder / "new")
    os.replace(folder / "new", folder / "flat.tif")


def add_a_view(folder):
    shutil.copyfile(folder / "view0.tif", folder / "view60.tif")


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        (rewrite_a_view, "view7.tif changed"),
        (replace_the_flat_and_keep_its_time, "flat.tif changed"),
        (add_a_view, "more views came"),
    ],
)
def test_a_change_after_opening_is_an_error(tmp_path, change, cause):
    (tmp_path / "scan").mkdir()
    with conebeam.open_scan(write_scan(tmp_path / "scan"), **LENGTHS) as scan:
        change(tmp_path / "scan")
        with pytest.raises(conebeam.Error, match=cause):
            scan.reconstruct(output=tmp_path / "v.mha")
    assert os.listdir(tmp_path) == ["scan"]
