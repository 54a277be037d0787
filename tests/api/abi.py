"""Describes what compiled callers rely on, one fact a line. `tools/dev abi` runs it.

usage: abi.py BASELINE LIBRARY...    adds the new facts to the baseline, and never removes one

The facts are each exported function's type, each field's type and offset, the size of each struct
that cannot grow, and each enumerator's value. libabigail's abidiff would find the same, but it is
not on conda-forge, from which every tool comes, and it needs a build with debugging information.
"""

import json
import re
import subprocess
import sys
import tempfile
from pathlib import Path

COMPILER = "x86_64-conda-linux-gnu-gcc"
# The library hands out pointers to its own copies of these, so they may grow at their end.
OWNED_BY_THE_LIBRARY = ["cone_option_info", "cone_batch_result"]


def output(*words, **options):
    return subprocess.run(words, check=True, stdout=subprocess.PIPE, text=True, **options).stdout


def symbols(library, which):
    """The dynamic symbols that are "--defined-only" or "--undefined-only"."""
    lines = output("x86_64-conda-linux-gnu-nm", "--dynamic", which, library).splitlines()
    return {line.split()[-1].split("@")[0] for line in lines}


def includes(headers, io=True):
    paths = [*headers.glob("conebeam/*.h"), *(headers.glob("conebeam/io/*.h") if io else [])]
    return "".join(f'#include "{path.relative_to(headers)}"\n' for path in paths)


def declarations(headers, io=True):
    """Clang's syntax tree of each declaration whose name starts with cone_."""
    sysroot = output(COMPILER, "-print-sysroot").strip()
    options = ["-xc", "-fsyntax-only", "-Xclang", "-ast-dump=json", f"--sysroot={sysroot}"]
    tree = json.loads(
        output("clang-22", *options, f"-I{headers}", "-", input=includes(headers, io))
    )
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
    growable = re.findall(r"(cone_\w+) \*, size_t", sized) + OWNED_BY_THE_LIBRARY
    for node in nodes:
        name, fields = node["name"], children(node, "FieldDecl")
        for constant in children(node, "EnumConstantDecl"):
            yield f"enum {constant['name']} is", constant["name"]
        for field in fields:
            description = f"field {name}.{field['name']} {field['type']['qualType']} at"
            yield description, f"offsetof({name}, {field['name']})"
        if fields and fields[0]["name"] != "struct_size" and name not in growable:
            yield f"size {name} is", f"sizeof({name})"  # The others may grow at their end.


def evaluate(expressions, headers):
    """Compiles and runs a program that gives the number of each C expression."""
    prints = [f'printf("%ld\\n", (long){expression});' for expression in expressions]
    body = "\n".join(prints)
    source = f"#include <stddef.h>\n#include <stdio.h>\n{includes(headers)}int main() {{{body}}}"
    with tempfile.TemporaryDirectory() as folder:
        output(COMPILER, "-xc", f"-I{headers}", "-", "-o", f"{folder}/measure", input=source)
        return [int(line) for line in output(f"{folder}/measure").splitlines()]


def structs(headers):
    found = {
        node["name"]: children(node, "FieldDecl")
        for node in declarations(headers)
        if node["kind"] == "RecordDecl"
    }
    return {name: [field["name"] for field in fields] for name, fields in found.items() if fields}


def sizes(headers):
    """By the name of each struct, growable or not."""
    names = list(structs(headers))
    return dict(zip(names, evaluate([f"sizeof({name})" for name in names], headers), strict=True))


def offsets(headers):
    """By the pair of a struct's name and a field's."""
    pairs = [(name, field) for name, fields in structs(headers).items() for field in fields]
    numbers = evaluate([f"offsetof({name}, {field})" for name, field in pairs], headers)
    return dict(zip(pairs, numbers, strict=True))


def describe(library, headers=Path("include")):
    nodes = declarations(headers)
    texts, expressions = zip(*measurements(nodes), strict=True)
    facts = [f"{text} {n}" for text, n in zip(texts, evaluate(expressions, headers), strict=True)]
    exported = symbols(library, "--defined-only")
    return facts + [
        f"function {name} {kind}" for name, kind in signatures(nodes).items() if name in exported
    ]


if __name__ == "__main__":
    baseline = Path(sys.argv[1])
    known = set(baseline.read_text().splitlines() if baseline.exists() else [])
    known.update(*map(describe, sys.argv[2:]))
    baseline.write_text("".join(f"{fact}\n" for fact in sorted(known)))
