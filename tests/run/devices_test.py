"""Several GPUs, and GPUs that fail, under the fake driver."""

import json
import os
import subprocess
from collections import Counter
from pathlib import Path

import pytest

from tests.run.scans import assert_same_volume, names
from tests.support.program import MPI_PROGRAM, PATIENCE, conebeam, read_report, words

DRIVER = Path("tests/support/fake_cuda").absolute()
THIN = ["--slab-slices", 3]


class Machine:
    def __init__(self, folder, devices):
        self.log = folder / "driver.log"
        self.output = folder / "volume.mha"
        self.environment = os.environ | {
            "LD_LIBRARY_PATH": str(DRIVER),
            "FAKE_CUDA": devices,
            "FAKE_CUDA_LOG": str(self.log),
        }

    def run(self, *parts, **options):
        result = conebeam(*parts, env=self.environment, **options)
        lines = [line.split() for line in self.log.read_text().splitlines()]
        assert {count for _, kind, count in lines if kind in ("live", "violations")} == {"0"}
        self.calls = [(function, int(device)) for _, function, device in lines]
        return result

    def reconstruct(self, scan, *flags, **options):
        return self.run(scan.command(), "-o", self.output, *flags, **options)

    def filters(self, field):
        return [each[field] for each in read_report(self.output)["filters"]]

    def launches(self):
        return Counter(device for function, device in self.calls if function == "cuLaunchKernel")


@pytest.fixture(scope="module")
def launches_for_a_slab(scan, tmp_path_factory):
    machine = Machine(tmp_path_factory.mktemp("count"), "device")
    machine.reconstruct(scan, THIN)
    return machine.launches()[0] // machine.filters("slabs_made")[0]


@pytest.mark.parametrize(("choice", "used"), [("2,0", [2, 0]), ("all", [0, 2, 3]), ("3", [3])])
def test_each_chosen_device_has_a_filter_and_no_other_is_used(scan, tmp_path, choice, used):
    machine = Machine(tmp_path, "device device compute=50 device compute=75 device compute=80")
    machine.reconstruct(scan, "--device", choice, "--hardware", "cuda")
    assert_same_volume(machine.output, scan.unsplit)
    assert machine.filters("device") == used
    assert sum(machine.filters("slabs_made")) == machine.filters("plan")[0]["slab_count"]
    assert set(machine.launches()) <= set(used)


def test_a_device_budget_is_kept(scan, tmp_path):
    machine = Machine(tmp_path, "devices=2")
    machine.reconstruct(scan)
    budget = machine.filters("plan")[0]["device_memory"] // 2
    machine.reconstruct(scan, "--device", "all", "--device-memory", budget)
    assert all(0 < plan["device_memory"] <= budget for plan in machine.filters("plan"))
    assert_same_volume(machine.output, scan.unsplit)


def test_a_missing_device_among_several_is_an_error(scan, tmp_path):
    errors = Machine(tmp_path, "devices=2").reconstruct(scan, "--device", "0,5", expect=1).stderr
    assert "5" in errors and names(tmp_path) == ["driver.log"]


@pytest.mark.parametrize("error", [999, 700], ids=["failed launch", "lost device"])
def test_under_auto_the_cpu_finishes_what_a_gpu_began(scan, tmp_path, launches_for_a_slab, error):
    machine = Machine(
        tmp_path, f"device fail=cuLaunchKernel at={3 * launches_for_a_slab + 1} error={error}"
    )
    assert "the CPU takes over" in machine.reconstruct(scan, THIN).stderr
    assert_same_volume(machine.output, scan.unsplit)
    assert machine.filters("backprojection") == ["cuda", "cpu"]
    assert min(machine.filters("slabs_made")) > 0
    assert "a GPU failed" in read_report(machine.output)["warnings"][0]


def test_the_cpu_takes_over_from_a_gpu_that_fails_while_the_extremes_are_found(scan, tmp_path):
    job = ["48,40,44" if word == "24,20,22" else word for word in scan.command()]
    job += ["--type", "uint16"]
    machine = Machine(tmp_path, "device fail=cuLaunchKernel at=2")
    assert "the CPU takes over" in machine.run(job, "-o", machine.output).stderr
    assert machine.filters("backprojection") == ["cuda", "cpu"]
    conebeam(job, "--hardware", "cpu", "-o", tmp_path / "cpu.mha")
    assert machine.output.read_bytes() == (tmp_path / "cpu.mha").read_bytes()


def test_a_failure_in_a_later_slab_leaves_no_volume_but_can_be_resumed(
    scan, tmp_path, launches_for_a_slab
):
    machine = Machine(tmp_path, f"device fail=cuLaunchKernel at={3 * launches_for_a_slab + 1}")
    errors = machine.reconstruct(scan, THIN, "--hardware", "cuda", expect=1).stderr
    assert "for --resume" in errors and errors.count("\n") == 1
    assert names(tmp_path) == ["driver.log", "volume.mha.partial"]
    machine = Machine(tmp_path, "devices=2")
    machine.reconstruct(scan, "--device", "all", "--resume")
    assert read_report(machine.output)["resumed_slices"] > 0
    assert_same_volume(machine.output, scan.unsplit)


def test_ranks_take_devices_by_their_rank_on_the_machine(scan, tmp_path):
    machine = Machine(tmp_path, "device device compute=50 device")
    machine.reconstruct(scan, "--hardware", "cuda", ranks=3)
    assert machine.filters("device") == [0, 2, 0]
    assert_same_volume(machine.output, scan.unsplit)


def run_with_own_devices(scan, folder, devices, *flags):
    """Shows each rank its own device 0, as `srun --gpus-per-task=1` does."""
    folder.mkdir()
    command = words(MPI_PROGRAM, scan.command(), "-o", folder / "volume.mha", *flags)
    ranks = [["-n", "1", "-env", "FAKE_CUDA", each, *command] for each in devices]
    result = subprocess.run(
        ["mpiexec", *ranks[0], *(word for rank in ranks[1:] for word in [":", *rank])],
        env=os.environ | {"LD_LIBRARY_PATH": str(DRIVER)},
        capture_output=True,
        text=True,
        timeout=PATIENCE,
    )
    return result, folder / "volume.mha"


def test_ranks_share_a_device_only_if_its_uuid_is_the_same(scan, tmp_path):
    def most_memory(name, devices):
        result, volume = run_with_own_devices(scan, tmp_path / name, devices, "--hardware", "cuda")
        assert result.returncode == 0, result.stderr
        assert_same_volume(volume, scan.unsplit)
        return max(each["plan"]["device_memory"] for each in read_report(volume)["filters"])

    wanted = most_memory("roomy", ["device", "device"])
    total, free = 1 << 30, 2 * wanted
    tight = f"device memory={total} used={total - free}"
    assert most_memory("apart", [f"{tight} serial=1", f"{tight} serial=2"]) == wanted
    assert most_memory("shared", [f"{tight} serial=1", f"{tight} serial=1"]) <= free // 3


def test_a_rank_that_cannot_use_its_gpu_is_reported(scan, tmp_path):
    result, volume = run_with_own_devices(scan, tmp_path / "job", ["device", "device compute=61"])
    assert_same_volume(volume, scan.unsplit)
    assert [each["backprojection"] for each in read_report(volume)["filters"]] == ["cuda", "cpu"]
    assert result.stderr.count("warning") == 1
    assert "on rank 1" in result.stderr and "compute capability 6.1" in result.stderr


@pytest.mark.parametrize(
    ("devices", "flags", "cause"),
    [
        ("version=11080", [], "supports CUDA 11.8, and 12.0 is needed"),
        ("fail=cuInit times=0 error=803", [], "the CUDA driver cannot start"),
        ("device compute=61", [], "compute capability 6.1"),
        ("device mode=3 busy=1", [], "CUDA_ERROR_DEVICE_UNAVAILABLE"),
        ("device fail=cuModuleLoadData times=0 error=222", [], "cuModuleLoadData"),
        ("device device compute=61", ["--device", "all"], "CUDA device 1 (Fake) is unsuitable"),
    ],
)
def test_a_gpu_that_is_not_used_gets_one_warning(scan, tmp_path, devices, flags, cause):
    errors = Machine(tmp_path, devices).reconstruct(scan, flags).stderr
    assert errors.count("warning") == 1 and cause in errors


@pytest.mark.parametrize(
    "devices", ["version=12000 device compute=75", "version=12080 device compute=100"]
)
def test_a_driver_for_cuda_12_is_used(scan, tmp_path, devices):
    machine = Machine(tmp_path, devices)
    assert "warning" not in machine.reconstruct(scan).stderr
    assert machine.filters("backprojection") == ["cuda"]


# Device 1 fails whether or not it is dealt a slab, since every run ends with a copy to the host.
FAILING_SECOND = "device device fail=cuMemcpyDtoHAsync times=0"


@pytest.mark.parametrize("ranks", [None, 2], ids=["one process", "two ranks"])
def test_one_failing_device_ends_the_job_or_hands_over(scan, tmp_path, ranks):
    machine = Machine(tmp_path, FAILING_SECOND)
    flags = [THIN, "--device", "0,1"]
    errors = machine.reconstruct(scan, *flags, "--hardware", "cuda", ranks=ranks, expect=1).stderr
    assert errors.count("cuMemcpyDtoHAsync") == 1 and ("rank 1: " in errors) == bool(ranks)
    assert not machine.output.exists()
    assert machine.reconstruct(scan, *flags, ranks=ranks).stderr.count("the CPU takes over") == 1
    assert_same_volume(machine.output, scan.unsplit)


def test_a_batch_keeps_its_device_open_between_jobs(scan, tmp_path):
    shared = [str(word) for word in scan.command()[1:]]
    jobs = [{"output": f"{number}.mha"} for number in range(3)]
    file = tmp_path / "jobs.json"
    file.write_text(json.dumps({"version": 1, "arguments": shared, "jobs": jobs}))
    machine = Machine(tmp_path, "device")
    machine.run("batch", file, cwd=tmp_path)
    assert_same_volume(tmp_path / "2.mha", scan.unsplit)
    holders, closings = 0, 0
    for function, _ in machine.calls:
        holders += function.startswith("cuDevicePrimaryCtxRetain")
        if function.startswith("cuDevicePrimaryCtxRelease"):
            holders -= 1
            closings += holders == 0
    assert closings == 1
