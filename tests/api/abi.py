"""Describes what compiled callers rely on, one fact a line. `tools/dev abi` runs it.

usage: abi.py LIBRARY BASELINE    adds the new facts to the baseline, and never removes one
"""

import json
import re
import subprocess
import sys
import tempfile
from pathlib import Path

COMPILER = "x86_64-conda-linux-gnu-gcc"


def output(*words, **options):
    return subprocess.run(words, check=True, stdout=subprocess.PIPE, text=True, **options).stdout


def symbols(library, which):
    """The dynamic symbols that are "--defined-only" or "--undefined-only"."""
    lines = output("x86_64-conda-linux-gnu-nm", "--dynamic", which, library).splitlines()
    return {line.split()[-1].split("@")[0] for line in lines}


def includes(headers):
    return "".join(f'#include "conebeam/{path.name}"\n' for path in headers.glob("conebeam/*.h"))


def declarations(headers):
    """Clang's syntax tree of each declaration whose name starts with cone_."""
    sysroot = output(COMPILER, "-print-sysroot").strip()
    options = ["-xc", "-fsyntax-only", "-Xclang", "-ast-dump=json", f"--sysroot={sysroot}"]
    tree = json.loads(output("clang-22", *options, f"-I{headers}", "-", input=includes(headers)))
    return [node for node in tree["inner"] if node.get("name", "").startswith("cone_")]


def children(node, kind):
    return [child for child in node.get("inner", []) if child["kind"] == kind]


def signatures(nodes):
    return {
        node["name"]: node["type"]["qualType"]
        for node in nodes
        if node["kind"] == "FunctionDecl" and node.get("storageClass") != "static"
    }


def measurements(nodes):
    """Pairs of a description and the C expression that gives its number."""
    sized = " ".join(kind for name, kind in signatures(nodes).items() if name.endswith("_sized"))
    filled_by_size = re.findall(r"(cone_\w+) \*, size_t", sized)
    for node in nodes:
        name, fields = node["name"], children(node, "FieldDecl")
        for constant in children(node, "EnumConstantDecl"):
            yield f"enum {constant['name']} is", constant["name"]
        for field in fields:
            description = f"field {name}.{field['name']} {field['type']['qualType']} at"
            yield description, f"offsetof({name}, {field['name']})"
        if fields and fields[0]["name"] != "struct_size" and name not in filled_by_size:
            yield f"size {name} is", f"sizeof({name})"  # The others may grow at their end.


def describe(library, headers=Path("include")):
    nodes = declarations(headers)
    prints = [f'printf("{text} %ld\\n", (long){value});' for text, value in measurements(nodes)]
    body = "\n".join(prints)
    source = f"#include <stddef.h>\n#include <stdio.h>\n{includes(headers)}int main() {{{body}}}"
    with tempfile.TemporaryDirectory() as folder:
        output(COMPILER, "-xc", f"-I{headers}", "-", "-o", f"{folder}/measure", input=source)
        facts = output(f"{folder}/measure").splitlines()
    exported = symbols(library, "--defined-only")
    return facts + [
        f"function {name} {kind}" for name, kind in signatures(nodes).items() if name in exported
    ]


if __name__ == "__main__":
    baseline = Path(sys.argv[2])
    known = baseline.read_text().splitlines() if baseline.exists() else []
    baseline.write_text("".join(f"{fact}\n" for fact in sorted({*known, *describe(sys.argv[1])})))
