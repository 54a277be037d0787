"""Makes the release archive and the wheels, or installs what the archive holds.

Run it as `tools/dev package` or `tools/dev install PREFIX`, which build what it needs first.
"""

import argparse
import os
import re
import shutil
import sys
import tarfile
import tempfile
from pathlib import Path

from tools.package.bundle import BundleError, bundle, copy_binary, copy_licences, package_named, run

PROGRAMS = ("tools/cli/conebeam", "tools/cli/conebeam-mpi")
CORE_LIBRARY, IO_LIBRARY = "libconebeam.so", "libconebeam_io.so"
PYTHON = Path("tools/python")
TEMPLATES = Path("tools/package/files")

# The glibc of environment.yml's sysroot.
WHEEL_PLATFORM = "manylinux_2_28_x86_64"


def version() -> str:
    header = Path("include/conebeam/version.h").read_text()
    return str(re.findall(r'#define CONE_VERSION "(.*)"', header)[0])


def files_under(folder: Path, pattern: str = "*") -> list[Path]:
    """Relative to the folder."""
    return sorted(path.relative_to(folder) for path in folder.rglob(pattern) if not path.is_dir())


def write(target: Path, content: bytes) -> None:
    target.parent.mkdir(parents=True, exist_ok=True)
    target.write_bytes(content)


def fill_in(template: Path, **values: str) -> bytes:
    text = template.read_text()
    for name, value in {"VERSION": version(), **values}.items():
        text = text.replace(f"@{name}@", value)
    return text.encode()


def lay_out(built: Path, prefix: Path) -> None:
    """Fills an empty folder with the whole product."""
    core, io = (prefix / "lib" / f"{name}.{version()}" for name in (CORE_LIBRARY, IO_LIBRARY))
    binaries = {built / program: prefix / "bin" / Path(program).name for program in PROGRAMS}
    binaries[built / IO_LIBRARY] = io
    # HDF5's filter plugins ask for the library by its usual name.
    bundle(binaries, prefix / "lib/conebeam", prefix / "share/doc/conebeam/licences", ("libhdf5",))
    copy_binary(built / CORE_LIBRARY, core)
    for name, shared in [(CORE_LIBRARY, core), (IO_LIBRARY, io)]:
        soname = run("patchelf", "--print-soname", shared).strip()
        shared.with_name(soname).symlink_to(shared.name)
        shared.with_name(name).symlink_to(soname)
    write(prefix / "lib/libconebeam.a", (built / "tools/package/libconebeam.a").read_bytes())

    for header in files_under(Path("include"), "*.h"):
        write(prefix / "include" / header, ("include" / header).read_bytes())
    write(prefix / "share/doc/conebeam/LICENSE", Path("LICENSE").read_bytes())
    for template in files_under(TEMPLATES):
        write(prefix / template, fill_in(TEMPLATES / template))


def owned_by_root(member: tarfile.TarInfo) -> tarfile.TarInfo:
    return member.replace(uid=0, gid=0, uname="root", gname="root", deep=False)


def make_archive(built: Path, scratch: Path, folder: Path) -> None:
    name = f"conebeam-{version()}-linux-x86_64"
    lay_out(built, scratch / name)
    made = scratch / f"{name}.tar.gz"
    with tarfile.open(made, "w:gz", compresslevel=6) as archive:
        archive.add(scratch / name, name, filter=owned_by_root)
    folder.mkdir(parents=True, exist_ok=True)
    print(shutil.copy(made, folder))


def build_wheel(name: str, project: bytes, scratch: Path, folder: Path) -> None:
    """Adds a package's sources to the binaries and licences in `scratch`, and packs them."""
    for source in [*PYTHON.glob(f"{name}/*.py"), PYTHON / name / "py.typed"]:
        write(scratch / name / source.name, source.read_bytes())
    write(scratch / "pyproject.toml", project)
    write(scratch / "LICENSE", Path("LICENSE").read_bytes())
    # Not through pip: under `pip install URL`, a second pip would inherit the first one's backend.
    settings = {"--build-option": f"--plat-name={WHEEL_PLATFORM}"}
    build = f"import sys, setuptools.build_meta as b; b.build_wheel(sys.argv[1], {settings})"
    run(sys.executable, "-I", "-c", build, folder.absolute(), cwd=scratch)
    print(folder / f"{name}-{version()}-py3-none-{WHEEL_PLATFORM}.whl")


def make_wheel(built: Path, scratch: Path, folder: Path) -> None:
    for library in [CORE_LIBRARY, "libconebeam_rtk_xml.so"]:
        copy_binary(built / PYTHON / "conebeam" / library, scratch / "conebeam" / library)
    copy_licences([package_named("libexpat")], scratch / "licences")
    # pip_backend.py says where the second wheel comes from, if it is not beside this one.
    url = os.environ.get("CONEBEAM_IO_URL")
    io = f"conebeam-io @ {url}" if url else f"conebeam-io=={version()}"
    build_wheel("conebeam", fill_in(PYTHON / "conebeam.toml", IO=io), scratch, folder)


def make_io_wheel(built: Path, scratch: Path, folder: Path) -> None:
    package = scratch / "conebeam_io"
    binaries = {built / file: package / Path(file).name for file in (PROGRAMS[0], IO_LIBRARY)}
    bundle(binaries, package / "lib", scratch / "licences")
    build_wheel("conebeam_io", fill_in(PYTHON / "conebeam_io.toml"), scratch, folder)


def install(built: Path, scratch: Path, prefix: Path) -> None:
    lay_out(built, scratch)
    for file in files_under(scratch):
        target = prefix / file
        target.parent.mkdir(parents=True, exist_ok=True)
        target.unlink(missing_ok=True)  # A program that is running keeps the old file.
        shutil.copy(scratch / file, target, follow_symlinks=False)
    print(prefix / "bin/conebeam")


def main() -> None:
    jobs = {
        "archive": make_archive,
        "wheel": make_wheel,
        "io-wheel": make_io_wheel,
        "install": install,
    }
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("job", choices=jobs)
    parser.add_argument("folder", type=Path, help="where the result goes")
    parser.add_argument("--built", type=Path, default=Path("bazel-bin"), help="Bazel's outputs")
    arguments = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        try:
            jobs[arguments.job](arguments.built, Path(scratch), arguments.folder)
        except (BundleError, OSError) as error:
            sys.exit(f"{arguments.job}: {error}")


if __name__ == "__main__":
    main()
