"""Runs fuzz targets from their seeds. `tools/dev fuzz` calls this."""

import argparse
import contextlib
import os
import re
import resource
import subprocess
import sys
from pathlib import Path

from tests.fuzz.seeds import TARGETS

# What docs/limits.md promises for a refusal, with room for the sanitizers.
LIMITS = ["-timeout=25", "-malloc_limit_mb=200", "-max_len=4096"]


def fuzz(program, target, folder, *flags):
    """Returns the exit code and the log. Inputs and findings collect in `folder`."""
    samples, corpus = folder / "samples", folder / "corpus"
    samples.mkdir(parents=True, exist_ok=True)
    corpus.mkdir(exist_ok=True)
    with contextlib.chdir(samples):
        files = TARGETS[target]()
    for number, file in enumerate(files):
        (corpus / f"seed-{number}").write_bytes(bytes([number]) + (samples / file).read_bytes())
    command = [program, f"--target={target}", *(f"--file={file}" for file in files), *LIMITS]
    command += [f"-artifact_prefix={folder}/", "-print_final_stats=1", *flags]
    options = {"UBSAN_OPTIONS": "print_stacktrace=1:abort_on_error=1"}
    if target == "vendor_file":
        command += ["-max_len=8192"]  # the smallest .txrm
    if target == "image":
        # ITK's readers leak when they fail. Looking after each such input would take most of the
        # time, so other leaks show only at the end.
        (folder / "leaks.txt").write_text("leak:libITK\nleak:libitk\n")
        options["LSAN_OPTIONS"] = f"suppressions={folder}/leaks.txt"
        command += ["-detect_leaks=0"]
    with (folder / "log.txt").open("w") as log:
        streams = {"stdin": subprocess.DEVNULL, "stdout": log, "stderr": log}
        code = subprocess.call(command, cwd=samples, env=os.environ | options, **streams)
    return code, (folder / "log.txt").read_text(errors="replace")


def children_seconds():
    return sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2])


def main():
    parser = argparse.ArgumentParser(prog="tools/dev fuzz")
    parser.add_argument("seconds", nargs="?", type=int, default=600, help="for each target")
    parser.add_argument("targets", nargs="*", help=f"of {', '.join(TARGETS)}; default all")
    parser.add_argument("--replay", type=Path, help="run only this input")
    parser.add_argument("--program", type=Path, default="bazel-bin/tests/fuzz/fuzzer")
    arguments = parser.parse_args()
    if unknown := set(arguments.targets) - set(TARGETS):
        parser.error(f"there is no target {unknown.pop()}")
    failures = 0
    for target in arguments.targets or TARGETS:
        folder, start = Path("out/fuzz", target).resolve(), children_seconds()
        inputs = arguments.replay.resolve() if arguments.replay else folder / "corpus"
        time = f"-max_total_time={arguments.seconds}"
        code, log = fuzz(arguments.program.resolve(), target, folder, time, inputs)
        runs = "".join(re.findall(r"number_of_executed_units: (\d+)", log)[-1:]) or "0"
        verdict = f"FAILED, see {folder}/log.txt" if code else "nothing found"
        print(f"{target}: {runs} inputs in {children_seconds() - start:.0f} s of CPU, {verdict}")
        failures += code != 0
    return 1 if failures else 0


if __name__ == "__main__":
    sys.exit(main())
