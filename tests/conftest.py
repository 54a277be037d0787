"""Fixtures of every Python test."""

import os
import shlex
import subprocess
from pathlib import Path

import pytest


@pytest.fixture(scope="session")
def data():
    """The folder of measured scans. Its absence is a failure in CI, and a skip elsewhere."""
    folder = Path(os.environ.get("CONEBEAM_TEST_DATA", "../shared/data"))
    if not folder.is_dir():
        end = pytest.fail if os.environ.get("CI") == "true" else pytest.skip
        end(f"set CONEBEAM_TEST_DATA: there is no {folder}")
    return folder


def pytest_configure(config):
    config.addinivalue_line("markers", "gpu: with CONEBEAM_REQUIRE_GPU=1, a skip is a failure")


@pytest.hookimpl(wrapper=True, tryfirst=True)
def pytest_runtest_makereport(item):
    """Covers every way to skip: a marker, a fixture, and pytest.importorskip in the test."""
    report = yield
    required = os.environ.get("CONEBEAM_REQUIRE_GPU") == "1" and item.get_closest_marker("gpu")
    if required and report.skipped:
        report.outcome = "failed"
        report.longrepr = f"CONEBEAM_REQUIRE_GPU=1, but this GPU test skips: {report.longrepr[2]}"
    return report


@pytest.fixture(scope="session")
def run():
    """Runs a command that must succeed, and returns what it printed."""

    def run_command(*words, **options):
        command = [str(word) for word in words]
        result = subprocess.run(command, capture_output=True, text=True, **options)
        assert result.returncode == 0, f"{shlex.join(command)}\n{result.stdout}{result.stderr}"
        return result.stdout

    return run_command
