"""The wheels, installed by pip in new virtual environments."""

import os
import subprocess
import sys
import zipfile
from pathlib import Path

import pytest

from tools.package import pip_backend

BARE = {"PATH": os.defpath}
EXAMPLES = Path("docs/examples/python").absolute()


@pytest.fixture(scope="module")
def wheels(tmp_path_factory, run):
    folder = tmp_path_factory.mktemp("dist")
    # As when pip builds from a clone, and leaves the place of its backend in the environment.
    under_pip = os.environ | {"_PYPROJECT_HOOKS_BACKEND_PATH": str(Path("tools/package").resolve())}
    command = [sys.executable, "-B", "-m", "tools.package.package", "--built", "."]
    for job in ["wheel", "io-wheel"]:
        run(*command, job, folder, env=under_pip)
    return folder


def install(requirement, wheels, folder, run):
    run(sys.executable, "-m", "venv", "--without-pip", "--system-site-packages", folder)
    interpreter = folder / "bin/python"
    options = {"env": os.environ | {"PYTHONPATH": ""}}
    run(interpreter, "-m", "pip", "install", "--no-index", "-f", wheels, requirement, **options)
    return interpreter


@pytest.fixture(scope="module")
def python(wheels, tmp_path_factory, run):
    return install("conebeam", wheels, tmp_path_factory.mktemp("small"), run)


@pytest.fixture(scope="module")
def python_with_io(wheels, tmp_path_factory, run):
    return install("conebeam[io]", wheels, tmp_path_factory.mktemp("io"), run)


def test_the_example_runs(python, run):
    lines = run(python, "-I", EXAMPLES / "reconstruct.py").splitlines()
    assert [line.split()[1] for line in lines] == ["0.0200", "0.040", "0.060"]


def test_it_is_typed_and_needs_only_numpy(python, run):
    script = """if True:
        import importlib.metadata, sys, numpy
        before = set(sys.modules)
        import conebeam
        loaded = {name.split(".")[0] for name in set(sys.modules) - before}
        print(*loaded - sys.stdlib_module_names - {"numpy"})
        package = importlib.metadata.distribution("conebeam")
        print(*[each for each in package.requires if "extra" not in each])
        print(package.version == conebeam.__version__)
        print(package.locate_file("conebeam/py.typed").exists())
    """
    assert run(python, "-I", "-c", script).split() == ["conebeam", "numpy>=1.23", "True", "True"]


def test_the_small_wheel_has_rtks_xml_and_says_what_a_scan_needs(python, wheels, run, tmp_path):
    script = """if True:
        import conebeam
        made = conebeam.Geometry.circular(7, source_to_isocentre=200, source_to_detector=400)
        made.write_xml("geometry.xml")
        print(len(conebeam.Geometry.read_xml("geometry.xml")))
        conebeam.reconstruct(".")
    """
    result = subprocess.run([python, "-I", "-c", script], cwd=tmp_path, capture_output=True)
    assert result.stdout == b"7\n"
    assert b"pip install 'conebeam[io]" in result.stderr.splitlines()[-1]
    assert next(wheels.glob("conebeam-*")).stat().st_size < 10e6


def test_the_second_wheel_has_the_command_and_reads_scans(python_with_io, run, tmp_path):
    def command(line):
        run(python_with_io.with_name("conebeam"), *line.split(), cwd=tmp_path, env=BARE)

    (tmp_path / "scan").mkdir()
    command("geometry -n 36 -o scan/geometry.xml")
    command("phantom -g scan/geometry.xml --size 44 --spacing 10 -o scan/views.nrrd")
    command("fdk scan --rings -o program.mha")
    # h5py has loaded another HDF5, zlib and OpenSSL by then.
    script = "import h5py, runpy, sys; runpy.run_path(sys.argv.pop(1))"
    example = [EXAMPLES / "from_folder.py", "scan", "python.mha"]
    run(python_with_io, "-I", "-c", script, *example, cwd=tmp_path, env=BARE)
    assert (tmp_path / "python.mha").read_bytes() == (tmp_path / "program.mha").read_bytes()


def test_the_second_wheel_shares_no_library_or_state_with_its_host(python_with_io, run):
    libraries = list(python_with_io.parents[1].glob("lib/python3.*/*/conebeam_io/lib/*"))
    assert [each.name for each in libraries if "-conebeam.so" not in each.name] == []
    assert " UNIQUE " not in run("x86_64-conda-linux-gnu-readelf", "--dyn-syms", *libraries)


@pytest.mark.parametrize(
    ("wheel", "package"), [("conebeam", "libexpat"), ("conebeam_io", "libitk")]
)
def test_a_wheel_has_the_licences_of_what_it_holds(wheels, wheel, package):
    names = zipfile.ZipFile(next(wheels.glob(f"{wheel}-*"))).namelist()
    assert any(f"/licences/{package}/" in name for name in names)


def test_a_clone_takes_its_second_wheel_from_the_same_commit(run, tmp_path, monkeypatch):
    origin, clone = tmp_path / "origin", tmp_path / "clone"
    run("git", "init", origin)
    author = ["-c", "user.name=test", "-c", "user.email=test@example.org"]
    run("git", *author, "commit", "--allow-empty", "--message=first", cwd=origin)
    run("git", "clone", origin.as_uri(), clone)
    monkeypatch.setattr(pip_backend, "ROOT", clone)
    place = f"{run('git', 'rev-parse', 'HEAD', cwd=clone).strip()}#subdirectory=tools/package"
    assert pip_backend.io_url() == f"git+file://localhost{origin}@{place}"
    run("git", "remote", "set-url", "origin", "https://me:word@example.org/c.git", cwd=clone)
    assert pip_backend.io_url() == f"git+https://example.org/c.git@{place}"
    (clone / "edited").touch()
    assert pip_backend.io_url() == (clone / "tools/package").as_uri()
