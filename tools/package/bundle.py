"""Copies programs out of the build environment, with the libraries they need and their licences."""

import functools
import json
import os
import re
import shutil
import subprocess
import sys
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any

ENVIRONMENT = Path(sys.prefix)

# Compiled into the programs, so no search for libraries finds them.
HEADER_ONLY_PACKAGES = ("libboost-headers",)

# Of an Elf64_Sym.
SYMBOL_SIZE, ST_INFO_OFFSET = 24, 4
STB_WEAK, STB_GNU_UNIQUE = 2, 10


class BundleError(Exception):
    """Something cannot be shipped."""


def run(*words: str | Path, cwd: Path | None = None) -> str:
    return subprocess.run(words, cwd=cwd, check=True, stdout=subprocess.PIPE, text=True).stdout


def copy_binary(source: Path, target: Path, search_path: str | None = None) -> None:
    """Copies a program or a library, which then looks for libraries in `search_path` alone."""
    target.parent.mkdir(parents=True, exist_ok=True)
    run("x86_64-conda-linux-gnu-strip", "--strip-debug", "-o", target, source)
    target.chmod(0o755)
    run("patchelf", "--remove-rpath", target)
    if search_path:
        # The old kind of path comes before LD_LIBRARY_PATH, which may hold another ITK.
        run("patchelf", "--force-rpath", "--set-rpath", search_path, target)


def needed_libraries(programs: Iterable[Path]) -> list[Path]:
    """The environment's libraries that the programs load, directly or not. The rest are glibc's."""
    found: set[Path] = set()
    waiting = list(programs)
    while waiting:
        for name in run("patchelf", "--print-needed", waiting.pop()).split():
            library = ENVIRONMENT / "lib" / name
            if library.exists() and library not in found:
                found.add(library)
                waiting.append(library)
    return sorted(found)


def is_under_gpl(licence: str) -> bool:
    """Whether an SPDX expression binds a program that links the library to the GPL.

    The LGPL does not, nor does the licence of GCC's runtime, whose exception says just that.
    """
    binding = r"(?<!L)GPL(?![-.\w]* WITH GCC-exception)"
    return all(re.search(binding, choice) for choice in licence.split(" OR "))


@functools.cache
def installed() -> list[dict[str, Any]]:
    """The installer's record of each package."""
    return [json.loads(path.read_text()) for path in sorted(ENVIRONMENT.glob("conda-meta/*.json"))]


def package_named(name: str) -> dict[str, Any]:
    return next(each for each in installed() if each["name"] == name)


def packages_of(libraries: list[Path]) -> list[dict[str, Any]]:
    """The packages that are shipped with these libraries."""
    files = {str(library.resolve().relative_to(ENVIRONMENT.resolve())) for library in libraries}
    packages = []
    for package in installed():
        if package["name"] in HEADER_ONLY_PACKAGES or files.intersection(package["files"]):
            if is_under_gpl(package["license"]):
                raise BundleError(f"{package['name']} is under the GPL: {package['license']}")
            packages.append(package)
    unowned = files.difference(*(package["files"] for package in packages))
    if unowned:
        raise BundleError(f"no package accounts for {', '.join(sorted(unowned))}")
    return packages


def licence_texts(package: dict[str, Any]) -> list[Path]:
    """A package keeps its licence among its files, or in the installer's cache."""
    texts = [ENVIRONMENT / file for file in package["files"] if file.startswith("share/licenses/")]
    cached = Path(package["extracted_package_dir"], "info/licenses")
    texts += [path for path in cached.rglob("*") if path.is_file()]
    if not texts:
        raise BundleError(
            f"the licence of {package['name']} is not in {cached}. If the installer's cache was "
            f"cleaned, remove {ENVIRONMENT} and try again"
        )
    if "GCC-exception" in package["license"]:
        # GCC's packages hold the exception but not the licence that it amends. The linker's does.
        linker = package_named("ld_impl_linux-64")
        texts += [text for text in licence_texts(linker) if text.name == "COPYING3"]
    return texts


def copy_licences(packages: list[dict[str, Any]], folder: Path) -> None:
    for package in packages:
        (folder / package["name"]).mkdir(parents=True)
        for text in licence_texts(package):
            shutil.copyfile(text, folder / package["name"] / text.name)
    rows = [f"{each['name']}\t{each['version']}\t{each['license']}\n" for each in packages]
    (folder / "INDEX.tsv").write_text("package\tversion\tlicence\n" + "".join(rows))


def make_unique_symbols_weak(binary: Path) -> None:
    """The loader merges GNU's unique symbols across the whole process, however it was loaded.

    Our C++ runtime and ITK would then share a part of their state with the host's own. No tool
    changes the binding of a dynamic symbol, which is the high half of its st_info.
    """
    sections = run("x86_64-conda-linux-gnu-readelf", "--wide", "--section-headers", binary)
    start, size = (int(n, 16) for n in re.findall(r" DYNSYM +\w+ (\w+) (\w+)", sections)[0])
    content = bytearray(binary.read_bytes())
    for info in range(start + ST_INFO_OFFSET, start + size, SYMBOL_SIZE):
        if content[info] >> 4 == STB_GNU_UNIQUE:
            content[info] = STB_WEAK << 4 | content[info] & 0xF
    binary.write_bytes(content)


def bundle(
    binaries: Mapping[Path, Path], folder: Path, licences: Path, keep_names: tuple[str, ...] = ()
) -> None:
    """Copies each binary to its target, and the libraries that they need to `folder`.

    A process loads one library of each name, and the host may have loaded an older one. So ours get
    other names, but for those that begin with one of `keep_names`.
    """
    libraries = needed_libraries(binaries)
    copy_licences(packages_of(libraries), licences)
    names = {
        each.name: each.name.replace(".so", "-conebeam.so", 1)
        for each in libraries
        if not each.name.startswith(keep_names)
    }
    renaming = [word for pair in names.items() for word in ("--replace-needed", *pair)]
    targets = {each: folder / names.get(each.name, each.name) for each in libraries}
    for source, target in {**targets, **binaries}.items():
        copy_binary(source, target, f"$ORIGIN/{os.path.relpath(folder, target.parent)}")
        run("patchelf", *renaming, target)
        if source in targets:
            run("patchelf", "--set-soname", target.name, target)
        make_unique_symbols_weak(target)
