"""The wheel, installed by pip in a new virtual environment."""

import sys
from pathlib import Path

import pytest


@pytest.fixture(scope="module")
def python(tmp_path_factory, run):
    folder = tmp_path_factory.mktemp("wheel")
    wheel = run(
        sys.executable, "-B", "-m", "tools.package.package", "--built", ".", "wheel", folder
    )
    run(sys.executable, "-m", "venv", "--without-pip", "--system-site-packages", folder / "venv")
    interpreter = folder / "venv/bin/python"
    run(interpreter, "-m", "pip", "install", "--no-index", wheel.strip())
    return interpreter


def test_the_example_runs(python, run):
    lines = run(python, "-I", Path("docs/examples/python/reconstruct.py")).splitlines()
    assert [line.split()[1] for line in lines] == ["0.0200", "0.040", "0.060"]


def test_it_is_typed_and_needs_only_numpy(python, run):
    script = """if True:
        import importlib.metadata, sys, numpy
        before = set(sys.modules)
        import conebeam
        loaded = {name.split(".")[0] for name in set(sys.modules) - before}
        print(*loaded - sys.stdlib_module_names - {"numpy"})
        package = importlib.metadata.distribution("conebeam")
        print(*package.requires)
        print(package.version == conebeam.__version__)
        print(package.locate_file("conebeam/py.typed").exists())
    """
    assert run(python, "-I", "-c", script).split() == ["conebeam", "numpy>=1.23", "True", "True"]
