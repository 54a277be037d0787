"""What the two libraries need, export and import, and that compiled callers keep working."""

import ctypes
import re
import shutil
import sys
from pathlib import Path

import pytest

from tests.api import abi

LIBRARY = "libconebeam.so"
IO_LIBRARY = "libconebeam_io.so"
BASELINE = set(Path("tests/api/abi.txt").read_text().splitlines())

ENDS_THE_PROCESS = "_?_?exit|_Exit|quick_exit|abort|raise|kill|__assert.*|v?(err|warn)x?|error"
PRINTS = "stdout|stderr|(__)?v?[fd]?printf(_chk)?|f?puts|f?putc|putchar|fwrite|perror|v?syslog"
CHANGES_THE_HOST = "setlocale|signal|sigaction|(set|put|unset)env|chdir|umask|s?rand|fork|system"


@pytest.fixture(scope="module")
def facts():
    return {*abi.describe(LIBRARY), *abi.describe(IO_LIBRARY)}


def test_needs_only_the_c_library(run):
    needed = {name.split(".so")[0] for name in run("patchelf", "--print-needed", LIBRARY).split()}
    assert "libc" in needed
    assert needed <= {"libc", "libm", "libdl", "libpthread"}


@pytest.mark.parametrize("library", [LIBRARY, IO_LIBRARY])
def test_exports_what_the_headers_declare_and_nothing_else(library):
    """libconebeam_io holds a copy of the core."""
    declared = set(abi.signatures(abi.declarations(Path("include"), io=library == IO_LIBRARY)))
    assert "cone_fdk_create" in declared
    assert ("cone_scan_open" in declared) == (library == IO_LIBRARY)
    assert abi.symbols(library, "--defined-only") == declared


@pytest.mark.parametrize("pattern", [ENDS_THE_PROCESS, PRINTS, CHANGES_THE_HOST])
def test_imports_nothing_that_exits_prints_or_changes_the_host(pattern):
    imported = abi.symbols(LIBRARY, "--undefined-only")
    assert "pthread_create" in imported
    assert [name for name in imported if re.fullmatch(pattern, name)] == []


def test_the_static_library_defines_only_our_names(run):
    options = ["--defined-only", "--extern-only", "--format=just-symbols"]
    names = run("x86_64-conda-linux-gnu-nm", *options, "tools/package/libconebeam.a").split()
    assert "cone_fdk_create" in names
    assert [name for name in names if not name.startswith("cone_")] == []


def test_is_under_ten_megabytes():
    assert Path(LIBRARY).stat().st_size < 10_000_000


def test_nothing_released_has_gone_or_moved(facts):
    assert sorted(BASELINE - facts) == [], "programs that are already compiled would break"


def test_what_is_new_is_in_the_baseline(facts):
    assert sorted(facts - BASELINE) == [], "record these with `tools/dev abi`"


def test_the_baseline_notices_a_moved_field_and_a_lost_symbol(tmp_path, run):
    shutil.copytree("include", tmp_path / "include", copy_function=shutil.copyfile)
    header = tmp_path / "include/conebeam/settings.h"
    header.write_text(header.read_text().replace("double cutoff;", "double early, cutoff;"))
    (tmp_path / "renames").write_text("cone_version cone_release\n")
    renaming = ["--rename-dynamic-symbols", tmp_path / "renames"]
    run("patchelf", *renaming, "--output", tmp_path / LIBRARY, LIBRARY)

    broken = BASELINE - set(abi.describe(tmp_path / LIBRARY, tmp_path / "include"))
    assert "field cone_fdk_settings.cutoff double at 24" in broken
    assert "function cone_version const char *(void)" in broken


@pytest.mark.parametrize("choice", ["Window", "Hardware", "Precision"])
def test_python_has_a_word_for_each_value_of_an_enum(facts, choice):
    source = Path("tools/python/conebeam/_settings.py").read_text()
    words = re.findall(
        r'"(.*?)"', re.search(rf"^{choice} = Literal\[(.*?)\]", source, re.M | re.S)[1]
    )
    prefix = f"enum CONE_{choice.upper()}_"
    assert {fact for fact in facts if fact.startswith(prefix)} == {
        f"{prefix}{word.upper().replace('-', '_')} is {value}" for value, word in enumerate(words)
    }


def test_python_mirrors_the_headers(facts):
    sys.path.insert(0, "tools/python")
    from conebeam import _native, _native_operators

    offsets = {}
    for kind, name, *_, number in map(str.split, facts):
        if kind == "field":
            struct, field = name.split(".")
            offsets.setdefault(struct, {})[field] = int(number)
    spelled = vars(_native) | vars(_native_operators)
    mirrors = {name: value for name, value in spelled.items() if name.startswith("cone_")}
    assert "cone_fdk_settings" in mirrors
    for name, mirror in mirrors.items():
        assert {field: getattr(mirror, field).offset for field, _ in mirror._fields_} == offsets[
            name
        ]
        assert not any(fact.startswith(f"size {name} ") for fact in facts) or (
            f"size {name} is {ctypes.sizeof(mirror)}" in facts
        )

    signatures = abi.signatures(abi.declarations(Path("include")))
    for name, (_, arguments) in (_native.PROTOTYPES | _native_operators.PROTOTYPES).items():
        count = 0 if "(void)" in signatures[name] else signatures[name].count(",") + 1
        assert len(arguments) == count, name
