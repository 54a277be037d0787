"""Nothing is lost when a run is killed, interrupted or runs out of disk."""

import json
import os
import resource
import shutil
import signal

import pytest

from tests.run.scans import assert_same_volume, names, start, wait_until
from tests.support.program import conebeam, read_mha, read_report

OLDER = b"an older volume"


class Job:
    """A job that takes the reference filter seconds, so that it can be caught in mid-run."""

    def __init__(self, scan, folder, views=None):
        self.output = folder / "volume.mha"
        self.preview = folder / "volume.png"
        self.journal = folder / "volume.mha.partial" / "journal.json"
        fine = ["40,160,40" if word == "24,20,22" else word for word in scan.command(views)]
        self.command = [1.5 if word == "9" else word for word in fine]
        self.command += ["-o", self.output, "--preview", self.preview]

    def finished_slices(self):
        text = self.journal.read_text() if self.journal.exists() else '{"slices": ""}'
        return len(json.loads(text)["slices"].replace("-", ""))

    def stop(self, action):
        self.output.write_bytes(OLDER)
        process = start(self.command, "--hardware", "reference", "--slab-slices", 3)
        wait_until(lambda: self.finished_slices() >= 6, process)
        action(process)
        errors = process.communicate()[1]
        assert self.output.read_bytes() == OLDER
        assert names(self.output.parent) == ["volume.mha", "volume.mha.partial"]
        return process.returncode, errors

    def resume(self, *flags, **options):
        return conebeam(self.command, "--hardware", "cpu", "--resume", *flags, **options)


@pytest.fixture(scope="module")
def unbroken(scan, tmp_path_factory):
    job = Job(scan, tmp_path_factory.mktemp("unbroken"))
    job.resume()
    assert read_report(job.output)["resumed_slices"] == 0
    return read_mha(job.output)


def fill_the_disk(process):
    resource.prlimit(process.pid, resource.RLIMIT_FSIZE, (100_000, 100_000))


@pytest.mark.parametrize(
    ("action", "code", "cause"),
    [
        (lambda process: process.kill(), -signal.SIGKILL, ""),
        (lambda process: process.send_signal(signal.SIGTERM), -signal.SIGTERM, "interrupted; "),
        (lambda process: process.send_signal(signal.SIGINT), -signal.SIGINT, "for --resume"),
        (fill_the_disk, 1, "cannot write"),
    ],
    ids=["kill", "terminate", "interrupt", "full disk"],
)
def test_a_stopped_run_goes_on_from_its_last_slab(scan, unbroken, tmp_path, action, code, cause):
    signal.signal(signal.SIGINT, signal.default_int_handler)  # it may have been left ignored
    job = Job(scan, tmp_path)
    ending, errors = job.stop(action)
    assert ending == code and cause in errors
    finished = job.finished_slices()
    job.resume("--slab-slices", 4)
    assert_same_volume(job.output, unbroken)
    report = read_report(job.output)
    assert report["resumed_slices"] == finished
    assert report["filters"][0]["slabs_made"] == 160 // 4 - finished // 4
    assert names(tmp_path) == ["volume.mha", "volume.mha.json", "volume.png"]


def test_several_ranks_resume_what_one_process_began(scan, unbroken, tmp_path):
    job = Job(scan, tmp_path)
    job.stop(lambda process: process.kill())
    job.resume(ranks=2)
    assert_same_volume(job.output, unbroken)
    assert read_report(job.output)["resumed_slices"] >= 6


def test_other_inputs_or_settings_are_not_resumed(scan, tmp_path_factory):
    views = shutil.copytree(scan.folder, tmp_path_factory.mktemp("copy") / "scan")
    job = Job(scan, tmp_path_factory.mktemp("changed"), views)
    job.stop(lambda process: process.kill())
    kept = job.journal.read_text()
    assert "not those of the unfinished run" in job.resume("--pad", 0.1, expect=1).stderr
    os.utime(views / "view7.tif")
    assert "not those of the unfinished run" in job.resume(expect=1).stderr
    assert job.journal.read_text() == kept and job.output.read_bytes() == OLDER


def test_after_a_restart_of_the_machine_only_flushed_slices_count(scan, unbroken, tmp_path):
    job = Job(scan, tmp_path)
    job.stop(lambda process: process.kill())
    journal = json.loads(job.journal.read_text())
    job.journal.write_text(json.dumps(journal | {"version": 2}))
    assert '"version" must be 1' in job.resume(expect=1).stderr
    slices = "ddd" + journal["slices"][3:]
    job.journal.write_text(json.dumps(journal | {"boot": "another", "slices": slices}))
    job.resume()
    assert read_report(job.output)["resumed_slices"] == 3
    assert_same_volume(job.output, unbroken)
