"""Slabs, ranks and batches give the volume of an unsplit run."""

import json
import shutil
import subprocess

import numpy as np
import pytest
import tifffile

from tests.run.scans import assert_same_volume, names
from tests.support.program import PROGRAM, conebeam, read_mha, read_report

CPU = ["--hardware", "cpu"]


def test_input_and_output_of_four_times_the_budget_give_the_same_result(tmp_path):
    budget = 4 << 20
    conebeam("geometry", "-n", 16, "-o", "g.xml", cwd=tmp_path)
    views = np.random.default_rng(2).random((16, 1024, 256), np.float32)
    tifffile.imwrite(tmp_path / "views.tif", views, photometric="minisblack")
    command = ["fdk", "-g", "g.xml", "-p", ".", "-r", "views", "--neworigin", "-127.5,-511.5,0"]
    command += ["--newspacing", "1,1,1", "--size", "128,256,128", "--spacing", "0.8,2,0.8", *CPU]
    conebeam(command, "-o", "whole.mha", cwd=tmp_path)
    conebeam(command, "-o", "split.mha", "--memory", "4M", "--threads", 2, cwd=tmp_path)
    whole = read_mha(tmp_path / "whole.mha")
    assert min(views.nbytes, whole.nbytes) >= 4 * budget
    assert read_report(tmp_path / "split.mha")["filters"][0]["plan"]["host_memory"] <= budget
    assert_same_volume(tmp_path / "split.mha", whole)


@pytest.mark.parametrize("ranks", [1, 2, 3, 4])
def test_ranks_share_the_slabs_and_the_preview(scan, tmp_path, ranks):
    conebeam(scan.command(), CPU, "-o", tmp_path / "one.mha", "--preview", tmp_path / "one.png")
    output = tmp_path / "many.mha"
    result = conebeam(
        scan.command(), CPU, "-o", output, "--preview", tmp_path / "many.png", ranks=ranks
    )
    assert result.stdout == ""
    assert_same_volume(output, scan.unsplit)
    assert (tmp_path / "many.png").read_bytes() == (tmp_path / "one.png").read_bytes()
    filters = read_report(output)["filters"]
    assert [each["rank"] for each in filters] == list(range(ranks))
    assert sum(each["slabs_made"] for each in filters) == filters[0]["plan"]["slab_count"] >= ranks


def test_ranks_share_what_is_estimated_from_the_whole_scan(scan, tmp_path):
    flags = [*CPU, "--auto-centre", "--neworigin", "-230,-195,0"]
    command = [word for word in scan.command() if word not in ("--neworigin", "-215,-195,0")]
    conebeam(command, flags, "-o", tmp_path / "one.mha")
    assert read_report(tmp_path / "one.mha")["geometry"]["calibration"]["offset"]["found"]
    conebeam(command, flags, "-o", tmp_path / "many.mha", ranks=3)
    assert_same_volume(tmp_path / "many.mha", read_mha(tmp_path / "one.mha"))
    failed = conebeam(command, flags, "-o", tmp_path / "v.mha", "--memory", "1K", ranks=2, expect=1)
    assert failed.stderr.count("--auto-centre") == 1


def test_a_fault_that_all_ranks_meet_is_told_once(scan, tmp_path):
    flags = ["-g", tmp_path / "absent.xml", "-o", tmp_path / "v.mha"]
    assert conebeam(scan.command(), flags, ranks=3, expect=1).stderr.count("absent.xml") == 1
    assert conebeam("fdk", "--zap", ranks=2, expect=2).stderr.count("--zap") == 1
    assert conebeam("fdk", "--help", ranks=2).stdout.count("Usage:") == 1
    assert names(tmp_path) == []


def test_the_plain_program_does_not_link_mpi():
    libraries = subprocess.run(["ldd", PROGRAM], capture_output=True, text=True, check=True).stdout
    assert "libc.so" in libraries and "libmpi" not in libraries


def results(batch):
    return [line.split()[1] for line in batch.stdout.splitlines()[1:-1]]


def test_a_batch_goes_on_after_a_bad_scan_and_skips_what_is_unchanged(scan, tmp_path):
    for name in "abcd":
        shutil.copytree(scan.folder, tmp_path / name)
    (tmp_path / "b" / "view5.tif").write_bytes(b"II*\0")
    command = ["batch", "a", "b", "c/", "d", "-o", "volumes", scan.flags(), CPU]
    first = conebeam(*command, cwd=tmp_path, expect=1)
    assert results(first) == ["done", "failed", "done", "done"]
    assert "view5.tif" in first.stderr and first.stdout.endswith("3 done, 0 skipped, 1 failed\n")
    assert names(tmp_path / "volumes") == [f"{n}.mha{e}" for n in "acd" for e in ("", ".json")]
    assert_same_volume(tmp_path / "volumes" / "c.mha", scan.unsplit)

    shutil.copy(scan.folder / "view5.tif", tmp_path / "b")
    shutil.copy(scan.folder / "view5.tif", tmp_path / "c")
    (tmp_path / "volumes" / "d.mha").write_bytes(b"damaged")
    assert results(conebeam(*command, cwd=tmp_path)) == ["skipped", "done", "done", "done"]
    assert results(conebeam(*command, "--memory", "1G", cwd=tmp_path)) == ["skipped"] * 4
    assert results(conebeam(*command, "--pad", 0.1, cwd=tmp_path)) == ["done"] * 4


def test_a_job_file_gives_each_job_its_own_flags(scan, tmp_path):
    jobs = [
        {"output": "plain.mha"},
        {"output": "smooth.mha", "arguments": ["--hann", "0.5"]},
        {"output": "plain.mha", "arguments": ["--hann", "0.5"]},
        {"output": "wrong.mha", "arguments": ["--zap"]},
    ]
    shared = [str(word) for word in scan.command()[1:]]
    file = tmp_path / "jobs.json"
    file.write_text(json.dumps({"version": 1, "arguments": shared, "jobs": jobs}))
    batch = conebeam("batch", file, CPU, cwd=tmp_path, expect=1)
    assert results(batch) == ["done", "done", "failed", "failed"]
    assert "an earlier job also writes plain.mha" in batch.stdout
    assert_same_volume(tmp_path / "plain.mha", scan.unsplit)
    assert read_report(tmp_path / "smooth.mha")["settings"]["window"] == "hann"


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("", "line 1"),
        ("[" * 100_000, "depth"),
        ('{"version": 2, "jobs": []}', '"version" must be 1'),
        ('{"version": 1, "jobs": 3}', "a list of jobs"),
        ('{"version": 1, "jobs": [{"scan": "a"}]}', 'job 1: it needs an "output"'),
        ('{"version": 1, "jobs": [{"outptu": "a.mha"}]}', "outptu"),
        ('{"version": 1, "jobs": [{"output": "a.mha", "arguments": [1]}]}', "not in quotes"),
    ],
    ids=range(7),
)
def test_a_bad_job_file_is_refused_whole(tmp_path, text, cause):
    (tmp_path / "jobs.json").write_text(text)
    errors = conebeam("batch", "jobs.json", cwd=tmp_path, expect=1).stderr
    assert "jobs.json" in errors and cause in errors
