"""conebeam-mpi takes the MPI library that suits its launcher."""

import os
import shutil
import subprocess

import pytest

from tests.run.scans import assert_same_volume, names
from tests.support.program import MPI_PROGRAM, PATIENCE, read_report, words


def launch(launcher, scan, output, **variables):
    command = words(launcher, MPI_PROGRAM, scan.command(), "--hardware", "cpu", "-o", output)
    return subprocess.run(
        command, env=os.environ | variables, capture_output=True, text=True, timeout=PATIENCE
    )


@pytest.mark.parametrize(
    ("launcher", "library"),
    [
        (["mpiexec.mpich"], "libmpich.so.12"),
        (["mpiexec.openmpi", "--allow-run-as-root", "--oversubscribe"], ""),
    ],
    ids=["MPICH", "Open MPI"],
)
def test_runs_under_debians_mpi(scan, tmp_path, launcher, library):
    """The environment's MPICH would be found before Debian's, so that one is named."""
    if not shutil.which(launcher[0]):
        pytest.skip(f"{launcher[0]} is not installed")
    output = tmp_path / "volume.mha"
    result = launch([*launcher, "-n", 3], scan, output, CONEBEAM_MPI_LIBRARY=library)
    assert result.returncode == 0, result.stderr
    assert_same_volume(output, scan.unsplit)
    assert [each["rank"] for each in read_report(output)["filters"]] == [0, 1, 2]


@pytest.mark.parametrize(
    ("variables", "cause"),
    [
        ({"SLURM_STEP_NUM_TASKS": "4"}, "4 processes were started, but libmpi.so.12 does not"),
        ({"CONEBEAM_MPI_LIBRARY": "libabsent.so"}, "cannot load CONEBEAM_MPI_LIBRARY: libabsent"),
        ({"CONEBEAM_MPI_LIBRARY": "libm.so.6"}, "of neither MPICH nor Open MPI"),
    ],
)
def test_a_library_that_does_not_suit_is_refused(scan, tmp_path, variables, cause):
    result = launch([], scan, tmp_path / "volume.mha", **variables)
    assert result.returncode == 1 and cause in result.stderr
    assert names(tmp_path) == []
