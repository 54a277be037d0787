"""Lists the outcome of each test case of one Bazel run, from the events that the run recorded.

usage: count_tests.py EVENTS.json

Prints a line a case: passed, failed or skipped, then its name, then the reason for a skip.
"""

import json
import re
import sys
from collections.abc import Iterator
from pathlib import Path
from typing import Any
from urllib.parse import unquote, urlparse
from xml.etree import ElementTree


def reason_for(skip: ElementTree.Element) -> str:
    """Why a case was skipped, on one line."""
    message = skip.get("message", "")
    if message == "collection skipped":  # pytest skipped a whole file, and says why in the text.
        message = (skip.text or "").partition("Skipped: ")[2].rstrip("'\")")
    message = re.sub(r"^\S+:\d+(\n|$)", "", message)  # GoogleTest begins with the file and line.
    return " ".join(message.split()) or "no reason was given"


def cases(report: Path) -> Iterator[tuple[str, str]]:
    """The outcome and the description of each case of a JUnit report."""
    for case in ElementTree.parse(report).iter("testcase"):
        name = f"{case.get('classname', '')}.{case.get('name')}"
        skip = case.find("skipped")
        if case.find("failure") is not None or case.find("error") is not None:
            yield "failed", name
        elif skip is not None:
            yield "skipped", f"{name}\t{reason_for(skip)}"
        elif case.get("status") == "notrun":
            yield "skipped", f"{name}\tthe test is disabled"
        else:
            yield "passed", name


def outcomes(result: dict[str, Any]) -> list[tuple[str, str]]:
    """The cases of one test program, which may also fail as a whole, as it does with a leak."""
    found = [
        case
        for output in result.get("testActionOutput", [])
        if output["name"] == "test.xml"
        for case in cases(Path(unquote(urlparse(output["uri"]).path)))
    ]
    if result["status"] != "PASSED" and all(outcome != "failed" for outcome, _ in found):
        found.append(("failed", result["status"]))
    return found


def main(events: str) -> None:
    tests: set[str] = set()
    left_out: set[str] = set()
    for line in Path(events).read_text().splitlines():
        event = json.loads(line)
        ((kind, subject),) = event["id"].items()
        if "testResult" in event:
            for outcome, description in outcomes(event["testResult"]):
                print(outcome, subject["label"], description)
        elif event.get("configured", {}).get("targetKind", "").endswith("_test rule"):
            tests.add(subject["label"])
        elif kind == "targetCompleted" and event.get("aborted", {}).get("reason") == "SKIPPED":
            left_out.add(subject["label"])
    # NEEDS_CUDA is the project's only constraint on a target.
    for label in sorted(tests & left_out):
        print("skipped", label, "as a whole\tthe test program needs a build with CUDA")


if __name__ == "__main__":
    main(sys.argv[1])
