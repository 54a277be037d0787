"""The structs and calls of libconebeam_io that Python spells out agree with the headers."""

import ctypes
import re
from pathlib import Path

from conebeam import _io_native


def test_each_struct_has_the_headers_layout(run):
    lines = ['#include "conebeam/io/io.h"']
    for name, mirror in vars(_io_native).items():
        if name.startswith("cone_"):
            # The library owns these two, and may add fields.
            relation = ">=" if name in ("cone_option_info", "cone_batch_result") else "=="
            facts = [f"sizeof({name}) {relation} {ctypes.sizeof(mirror)}"]
            facts += [
                f"offsetof({name}, {field}) == {getattr(mirror, field).offset}"
                for field, _ in mirror._fields_
            ]
            lines += [f'_Static_assert({fact}, "{fact}");' for fact in facts]
    assert len(lines) > 20
    compiler = ["x86_64-conda-linux-gnu-gcc", "-xc", "-fsyntax-only", "-Iinclude", "-"]
    run(*compiler, input="\n".join(lines))


def test_each_call_has_the_headers_number_of_arguments():
    headers = "".join(path.read_text() for path in Path("include/conebeam/io").glob("*.h"))
    declared = dict(re.findall(r"^CONE_API .*?(cone_\w+)\(([^)]*)\)", headers, re.MULTILINE))
    for name, (_, arguments) in _io_native.PROTOTYPES.items():
        assert len(arguments) == declared[name].count(",") + 1, name
