"""The build backend (PEP 517) with which pip makes either wheel from a clone, through tools/dev."""

import os
import re
import subprocess
from dataclasses import dataclass
from pathlib import Path

ROOT = Path(__file__).resolve().parents[2]
IO_PROJECT = "tools/package"


def git(*words: str) -> str:
    """Empty if git fails, as it does in a tree that is no clone."""
    return subprocess.run(["git", *words], cwd=ROOT, capture_output=True, text=True).stdout.strip()


def io_url() -> str:
    """Where `conebeam[io]` finds its second wheel: in the same source as this one.

    pip deletes the clone that it builds from, so a commit that the origin has is named there.
    """
    origin = git("remote", "get-url", "origin") if (ROOT / ".git").exists() else ""
    if "://" not in origin or git("status", "--porcelain") or not git("branch", "-r", "--contains"):
        return (ROOT / IO_PROJECT).as_uri()
    origin = re.sub(r"^(https?://)[^/]*@", r"\1", origin)  # A wheel must hold no password.
    origin = origin.replace("file:///", "file://localhost/")  # pip before 24 wants a host.
    return f"git+{origin}@{git('rev-parse', 'HEAD')}#subdirectory={IO_PROJECT}"


@dataclass
class Backend:
    job: str

    def build_wheel(
        self,
        wheel_directory: str,
        config_settings: object = None,
        metadata_directory: object = None,
    ) -> str:
        # pip isolates the build through PYTHONPATH, which is not meant for our own Python.
        environment = {**os.environ, "PYTHONPATH": "", "CONEBEAM_IO_URL": io_url()}
        command = [f"{ROOT}/tools/dev", "pip-build", self.job, os.path.abspath(wheel_directory)]
        made = subprocess.check_output(command, env=environment, text=True)
        return Path(made.splitlines()[-1]).name

    def build_sdist(self, sdist_directory: str, config_settings: object = None) -> str:
        raise NotImplementedError("conebeam has no source distribution; build a wheel")


core, io = Backend("wheel"), Backend("io-wheel")
