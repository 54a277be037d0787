"""Each public header stands alone."""

import sys
from pathlib import Path

import pytest

STRICT = ["-Wall", "-Wextra", "-Wpedantic", "-Werror", "-Iinclude"]
ITK = ["-isystem", f"{sys.prefix}/include/ITK-5.4", "-isystem", f"{sys.prefix}/include"]
C_HEADERS = sorted(Path("include").glob("conebeam/*.h"))
IO_HEADERS = sorted(Path("include").glob("conebeam/io/*.h"))
CXX_HEADERS = sorted(set(Path("include").glob("conebeam/*/*.h")) - set(IO_HEADERS))


def compile_alone(run, header, language, standard, *options):
    # Twice, for the include guard. The declaration is there since ISO C forbids an empty file.
    source = f'#include "{header.relative_to("include")}"\n' * 2 + "extern int declaration;\n"
    command = ["x86_64-conda-linux-gnu-gcc", "-fsyntax-only", f"-x{language}", f"-std={standard}"]
    run(*command, *STRICT, *options, "-", input=source)


@pytest.mark.parametrize("header", C_HEADERS + IO_HEADERS, ids=str)
def test_a_header_compiles_alone_as_c11_and_cxx17(run, header):
    compile_alone(run, header, "c", "c11", "-Wconversion", "-Wstrict-prototypes")
    compile_alone(run, header, "c++", "c++17", "-Wold-style-cast")


@pytest.mark.parametrize("header", CXX_HEADERS, ids=lambda path: path.name)
def test_a_cxx_header_compiles_alone(run, header):
    compile_alone(run, header, "c++", "c++17", *ITK)


def test_conebeam_h_includes_every_c_header(run):
    command = ["x86_64-conda-linux-gnu-gcc", "-MM", "-Iinclude", "include/conebeam/conebeam.h"]
    assert len(C_HEADERS) > 1
    assert set(map(str, C_HEADERS)) <= set(run(*command).split())
