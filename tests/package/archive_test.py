"""The release archive, unpacked somewhere else and used without the build environment."""

import ctypes.util
import os
import re
import shlex
import shutil
import sys
from pathlib import Path

import pytest

from tests.support.program import conebeam, read_mha
from tools.package import bundle

BARE = {"PATH": os.defpath}
EXAMPLE = Path("docs/examples/c").absolute()
PACKAGE = [sys.executable, "-B", "-m", "tools.package.package", "--built", "."]

# The machine's own compiler where it has one.
COMPILER = shutil.which("cc", path=os.defpath) or shutil.which("x86_64-conda-linux-gnu-gcc")


@pytest.fixture(scope="module")
def prefix(tmp_path_factory, run):
    folder = tmp_path_factory.mktemp("release")
    archive = Path(run(*PACKAGE, "archive", folder).strip())
    assert re.fullmatch(r"conebeam-\d+\.\d+\.\d+-linux-x86_64\.tar\.gz", archive.name)
    run("tar", "-xf", archive, "-C", folder)
    return (folder / archive.name.removesuffix(".tar.gz")).rename(folder / "moved")


def check_reads_a_folder(example, run, folder):
    """The example of libconebeam_io makes the program's volume."""
    scan = folder / "scan"
    scan.mkdir()
    conebeam("geometry", "-n", 36, "-o", scan / "geometry.xml")
    conebeam(
        "phantom",
        "-g",
        scan / "geometry.xml",
        "--size",
        44,
        "--spacing",
        10,
        "-o",
        scan / "views.mha",
    )
    conebeam("fdk", scan, "--size", 20, "--rings", "-o", folder / "program.mha")
    settings = ["output", folder / "example.mha", "size", 20, "rings", 1]
    assert run(example, scan, *settings, env=BARE) == "20 x 20 x 20 voxels\n"
    assert (read_mha(folder / "example.mha") == read_mha(folder / "program.mha")).all()


def test_the_release_reconstructs_the_cylinder_with_no_toolkit(prefix, data, run, tmp_path):
    case, program = data / "cylinder", prefix / "bin/conebeam"
    inputs = ["-g", case / "geometry.xml", "-p", case / "projections"]
    inputs += ["-r", (case / "regexp").read_text().strip(), *(case / "args").read_text().split()]
    run(program, "fdk", *inputs, "--precision", "single", "-o", "out.mha", cwd=tmp_path, env=BARE)
    comparison = [tmp_path / "out.mha", case / "expected.mha", "--mask", case / "mask.mha"]
    run(program, "compare", *comparison, "--tolerance", "1e-4", env=BARE)


def test_help_loads_only_the_archive_and_glibc_and_no_cuda(prefix, run, tmp_path):
    trace = {"LD_DEBUG": "libs", "LD_DEBUG_OUTPUT": str(tmp_path / "trace")}
    assert "fdk" in run(prefix / "bin/conebeam", "--help", env=BARE | trace)
    log = next(tmp_path.glob("trace.*")).read_text()
    loaded = [Path(name).resolve() for name in re.findall(r"calling init: (.*)", log)]
    outside = {path.name for path in loaded if prefix.resolve() not in path.parents}
    glibc = r"ld-.*|lib(c|m|dl|pthread|rt|resolv|util)[-.].*"
    assert len(loaded) > len(outside) > 0
    assert [name for name in outside if not re.fullmatch(glibc, name)] == []
    assert "libcuda" not in log


@pytest.mark.parametrize("name", ["libmpi.so.12", "libmpich.so.12"], ids=["usual", "Debian's"])
def test_the_mpi_program_takes_the_machines_mpi(prefix, run, tmp_path, name):
    assert not list(prefix.rglob("libmpi*"))
    (tmp_path / name).symlink_to(f"{sys.prefix}/lib/libmpi.so.12")
    for library in Path(sys.prefix, "lib").glob("lib*.so.*"):
        if not library.name.startswith("libmpi"):
            (tmp_path / library.name).symlink_to(library)
    machine = BARE | {"LD_LIBRARY_PATH": f"{tmp_path}"}
    assert "--geometry" in run(prefix / "bin/conebeam-mpi", "fdk", "--help", env=machine)


def test_nothing_needs_a_newer_glibc_or_looks_outside_the_archive(prefix, run):
    for binary in [*prefix.glob("bin/*"), *prefix.glob("lib/**/*.so*")]:
        headers = run("x86_64-conda-linux-gnu-objdump", "--private-headers", binary)
        assert max(map(int, re.findall(r"GLIBC_2\.(\d+)", headers)), default=0) <= 28, binary
        assert all(path.startswith("$ORIGIN") for path in re.findall(r"R\w*PATH +(.*)", headers))


def test_each_bundled_package_has_its_licence(prefix):
    folder = prefix / "share/doc/conebeam/licences"
    packages = [line.split("\t")[0] for line in (folder / "INDEX.tsv").read_text().splitlines()[1:]]
    assert {"libitk", "libtiff", "libexpat"} <= set(packages)
    assert all(any((folder / package).iterdir()) for package in packages)
    assert not list(prefix.rglob("*fftw*"))


def test_a_library_under_the_gpl_is_refused():
    behind_itk = bundle.needed_libraries([bundle.ENVIRONMENT / "lib/libITKFFT-5.4.so"])
    with pytest.raises(bundle.BundleError, match="fftw is under the GPL"):
        bundle.packages_of(behind_itk)


@pytest.mark.parametrize("static", [False, True])
def test_a_c_program_builds_through_pkg_config(prefix, run, tmp_path, static):
    environment = os.environ | {"PKG_CONFIG_PATH": str(prefix / "lib/pkgconfig")}
    options = ["--cflags", "--libs", *["--static"] * static]
    flags = run("pkg-config", *options, "conebeam", env=environment)
    flags = flags.replace("-lconebeam", "-l:libconebeam.a") if static else flags
    run(
        COMPILER,
        EXAMPLE / "reconstruct.c",
        *shlex.split(flags),
        "-o",
        tmp_path / "example",
        env=BARE,
    )
    assert run(tmp_path / "example", env=BARE) == "centre: 0.0200 /mm\n"
    needed = run("patchelf", "--print-needed", tmp_path / "example").split()
    assert ("libconebeam.so.0" in needed) != static


def test_a_program_with_its_own_runtime_reads_a_folder_through_pkg_config(prefix, run, tmp_path):
    environment = os.environ | {"PKG_CONFIG_PATH": str(prefix / "lib/pkgconfig")}
    flags = shlex.split(run("pkg-config", "--cflags", "--libs", "conebeam_io", env=environment))
    example = tmp_path / "example"
    run(COMPILER, EXAMPLE / "from_folder.c", *flags, "-o", example, env=BARE)
    # As a C++ program does, it loads the machine's runtime, which may be older than ours.
    if ctypes.util.find_library("stdc++"):
        run("patchelf", "--add-needed", "libstdc++.so.6", example)
    check_reads_a_folder(example, run, tmp_path)


def test_a_c_program_builds_through_cmake(prefix, run, tmp_path):
    options = [f"-DCMAKE_PREFIX_PATH={prefix}", f"-DCMAKE_C_COMPILER={COMPILER}"]
    options.append(f"-DCMAKE_MAKE_PROGRAM={shutil.which('make')}")
    run(shutil.which("cmake"), "-S", EXAMPLE, "-B", tmp_path, *options, env=BARE)
    run(shutil.which("cmake"), "--build", tmp_path, env=BARE)
    for program in ["reconstruct", "reconstruct_static"]:
        assert run(tmp_path / program, env=BARE) == "centre: 0.0200 /mm\n"
    check_reads_a_folder(tmp_path / "from_folder", run, tmp_path)


@pytest.mark.parametrize(("typed", "offered"), [("ph", "phantom"), ("fdk --prev", "--preview")])
def test_bash_completes_commands_and_flags(prefix, run, typed, offered):
    script = f"""source share/bash-completion/completions/conebeam
        COMP_WORDS=(conebeam {typed}) COMP_CWORD={len(typed.split())}
        _conebeam bin/conebeam; echo "${{COMPREPLY[@]}}" """
    assert run("bash", "-c", script, cwd=prefix).split() == [offered]


def test_install_gives_the_archives_files_over_an_earlier_install(prefix, run, tmp_path):
    (tmp_path / "lib").mkdir()
    (tmp_path / "lib/libconebeam.so").symlink_to("an older one")
    run(*PACKAGE, "install", tmp_path)
    run("diff", "--recursive", "--no-dereference", prefix, tmp_path)
