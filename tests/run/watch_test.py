"""--watch follows a folder as a scanner fills it."""

import shutil
import time

import pytest

from tests.run.scans import VIEWS, assert_same_volume, names, start, wait_until, write_view
from tests.support.program import conebeam, read_mha, read_report

WATCH = ["--hardware", "cpu", "--watch", "--watch-quiet", 0.02]
A_WHILE = 0.2  # seconds in which the program looks at the folder several times


@pytest.fixture
def folder(tmp_path):
    (tmp_path / "growing").mkdir()
    return tmp_path / "growing"


def deliver(scan, folder, numbers):
    for number in numbers:
        shutil.copy(scan.folder / f"view{number}.tif", folder)


def without_rings(command):
    """The ring map needs the whole scan, so --watch refuses it."""
    return [word for word in command if word != "--rings"]


@pytest.fixture(scope="module")
def expected(scan, tmp_path_factory):
    path = tmp_path_factory.mktemp("watch") / "volume.mha"
    conebeam(without_rings(scan.command()), "--hardware", "cpu", "-o", path)
    return read_mha(path)


def start_watching(scan, folder, *flags):
    output = folder.parent / "volume.mha"
    process = start(without_rings(scan.command(folder)), WATCH, "-o", output, *flags)
    deliver(scan, folder, range(5))
    wait_until((folder.parent / "volume.mha.partial").exists, process)
    return process, output


def finish(process):
    errors = process.communicate()[1]
    assert process.returncode == 0, errors
    return errors


@pytest.mark.parametrize("flags", [[], ["--slab-slices", 7]], ids=["pushed", "in slabs"])
def test_half_written_files_are_never_read(scan, expected, folder, flags):
    process, output = start_watching(scan, folder, *flags)
    whole = (scan.folder / "view5.tif").read_bytes()
    (folder / "view5.tif").write_bytes(whole[: len(whole) // 2])
    time.sleep(A_WHILE)
    (folder / "view5.tif").write_bytes(whole)

    # This one has its header and its full length from the start, but is still open.
    whole = (scan.folder / "view6.tif").read_bytes()
    with open(folder / "view6.tif", "wb", buffering=0) as file:
        file.write(whole[:-2000] + bytes(2000))
        time.sleep(A_WHILE)
        file.seek(0)
        file.write(whole)
    deliver(scan, folder, range(7, VIEWS))
    assert finish(process) == ""
    assert_same_volume(output, expected)
    assert len(read_report(output)["inputs"]["files"]) == VIEWS + 1


def test_files_that_come_out_of_order_give_the_right_volume(scan, expected, folder):
    process, output = start_watching(scan, folder)
    deliver(scan, folder, range(6, VIEWS))
    time.sleep(A_WHILE)
    deliver(scan, folder, [5])
    finish(process)
    assert_same_volume(output, expected)


def test_a_scanners_folder_is_followed(scan, expected, folder):
    shutil.copy(scan.geometry, folder)
    output = folder.parent / "volume.mha"
    process = start("fdk", folder, without_rings(scan.flags()), WATCH, "-o", output)
    for first in range(0, VIEWS, 12):
        time.sleep(A_WHILE / 2)
        deliver(scan, folder, range(first, first + 12))
    finish(process)
    assert_same_volume(output, expected)


def test_a_scan_that_stops_or_goes_wrong_leaves_no_volume(scan, folder):
    deliver(scan, folder, range(5))
    command = [without_rings(scan.command(folder)), WATCH, "-o", folder.parent / "volume.mha"]
    errors = conebeam(*command, "--watch-timeout", A_WHILE, expect=1).stderr
    assert "view 6 has not come" in errors
    write_view(folder / "view5.tif", scan.views[5, :-1])
    assert "view5.tif: its size or type is unlike" in conebeam(*command, expect=1).stderr
    assert names(folder.parent) == ["growing"]


def test_a_flat_that_comes_after_the_first_views_is_used(scan, folder):
    shutil.copy(scan.geometry, folder)
    command = ["fdk", folder, "--neworigin", "-215,-195,0", *scan.grid, "-o"]
    watched, finished = folder.parent / "watched.mha", folder.parent / "finished.mha"
    deliver(scan, folder, range(VIEWS - 1))
    process = start(command, watched, WATCH)
    wait_until((folder.parent / "watched.mha.partial").exists, process)
    write_view(folder / "flat.tif", scan.views.max(0))
    deliver(scan, folder, [VIEWS - 1])
    assert "reading the scan again" in process.communicate()[1]
    conebeam(command, finished, "--hardware", "cpu")
    assert read_report(watched)["settings"]["corrections"]["flats"] == 1
    assert_same_volume(watched, read_mha(finished))
