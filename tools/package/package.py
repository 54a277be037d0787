"""Makes the release archive and the wheel, or installs what the archive holds.

Run it as `tools/dev package` or `tools/dev install PREFIX`, which build what it needs first.
"""

import argparse
import re
import shutil
import sys
import tempfile
from pathlib import Path

from tools.package.bundle import BundleError, bundle, copy_binary, run

PROGRAMS = ("tools/cli/conebeam", "tools/cli/conebeam-mpi")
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


def lay_out(built: Path, prefix: Path) -> None:
    """Fills an empty folder with the whole product."""
    bundle([built / program for program in PROGRAMS], prefix)

    shared = prefix / "lib" / f"libconebeam.so.{version()}"
    copy_binary(built / "libconebeam.so", shared)
    soname = run("patchelf", "--print-soname", shared).strip()
    (prefix / "lib" / soname).symlink_to(shared.name)
    (prefix / "lib/libconebeam.so").symlink_to(soname)
    write(prefix / "lib/libconebeam.a", (built / "tools/package/libconebeam.a").read_bytes())

    for header in files_under(Path("include"), "*.h"):
        write(prefix / "include" / header, ("include" / header).read_bytes())
    write(prefix / "share/doc/conebeam/LICENSE", Path("LICENSE").read_bytes())
    for template in files_under(TEMPLATES):
        text = (TEMPLATES / template).read_text()
        text = text.replace("@VERSION@", version()).replace("@SONAME@", soname)
        write(prefix / template, text.encode())


def make_archive(built: Path, scratch: Path, folder: Path) -> None:
    name = f"conebeam-{version()}-linux-x86_64"
    lay_out(built, scratch / name)
    made = shutil.make_archive(
        str(scratch / name), "gztar", scratch, name, owner="root", group="root"
    )
    folder.mkdir(parents=True, exist_ok=True)
    print(shutil.copy(made, folder))


def make_wheel(built: Path, scratch: Path, folder: Path) -> None:
    package = Path("tools/python")
    for source in [*package.glob("conebeam/*.py"), package / "conebeam/py.typed"]:
        write(scratch / "conebeam" / source.name, source.read_bytes())
    for source in [package / "pyproject.toml", Path("LICENSE")]:
        write(scratch / source.name, source.read_bytes())
    write(scratch / "VERSION", version().encode())
    for library in ["libconebeam.so", "libconebeam_rtk_xml.so"]:
        copy_binary(built / package / "conebeam" / library, scratch / "conebeam" / library)
    options = ["--quiet", "--no-index", "--no-deps", "--no-build-isolation", "--no-cache-dir"]
    options.append(f"--config-settings=--build-option=--plat-name={WHEEL_PLATFORM}")
    run(sys.executable, "-m", "pip", "wheel", *options, "--wheel-dir", folder, scratch)
    print(folder / f"conebeam-{version()}-py3-none-{WHEEL_PLATFORM}.whl")


def install(built: Path, scratch: Path, prefix: Path) -> None:
    lay_out(built, scratch)
    for file in files_under(scratch):
        target = prefix / file
        target.parent.mkdir(parents=True, exist_ok=True)
        target.unlink(missing_ok=True)  # A program that is running keeps the old file.
        shutil.copy(scratch / file, target, follow_symlinks=False)
    print(prefix / "bin/conebeam")


def main() -> None:
    jobs = {"archive": make_archive, "wheel": make_wheel, "install": install}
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
