"""A program that was compiled against release 0.1.0 runs against today's library."""

import os
import re
from pathlib import Path

from tests.api import abi

RELEASE = Path("tests/api/release_0_1")
FAKE_DRIVER = Path("tests/support/fake_cuda/libcuda.so.1")


def test_the_released_caller_runs(run, tmp_path):
    (tmp_path / "libconebeam.so.0").symlink_to(Path("libconebeam.so").absolute())
    options = ["-std=c11", "-Wall", "-Wextra", "-Werror", f"-I{RELEASE}", "-o", tmp_path / "caller"]
    run(abi.COMPILER, *options, RELEASE / "caller.c", "libconebeam.so", "-lm")
    # The fake driver has devices to describe, in a build with CUDA.
    search = f"{tmp_path}:{FAKE_DRIVER.parent}"
    printed = run(tmp_path / "caller", env=os.environ | {"LD_LIBRARY_PATH": search})
    assert (int(printed.split()[0]) > 0) == FAKE_DRIVER.exists()


def test_the_released_caller_uses_every_struct():
    structs = set(abi.structs(RELEASE))
    assert "cone_frame_info" in structs
    assert structs - set(re.findall(r"\w+", (RELEASE / "caller.c").read_text())) == set()


def test_the_baseline_holds_all_of_the_release():
    baseline = set(Path("tests/api/abi.txt").read_text().splitlines())
    assert set(abi.describe("libconebeam.so", RELEASE)) - baseline == set()


def test_no_new_field_lies_in_the_padding_of_a_released_struct():
    """The library copies a caller's padding with the rest, and it holds garbage."""
    sizes, released = abi.sizes(RELEASE), abi.offsets(RELEASE)
    new = {field: at for field, at in abi.offsets(Path("include")).items() if field not in released}
    assert ("cone_fdk_settings", "rtk_weights") in new
    assert [field for field, at in new.items() if at < sizes.get(field[0], 0)] == []
