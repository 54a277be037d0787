"""Lists the outcome of each test case of one Bazel run, from the events that the run recorded.

usage: count_tests.py EVENTS.json

Prints a line a case: passed, failed or skipped, then its name, then the reason for a skip.
"""

import json
import sys
from collections.abc import Iterator
from pathlib import Path
from typing import Any
from urllib.parse import unquote, urlparse
from xml.etree import ElementTree


def cases(report: Path) -> Iterator[tuple[str, str]]:
    """The outcome and the description of each case of a JUnit report."""
    for case in ElementTree.parse(report).iter("testcase"):
        name = f"{case.get('classname', '')}.{case.get('name')}"
        skip = case.find("skipped")
        if case.find("failure") is not None or case.find("error") is not None:
            yield "failed", name
        elif skip is not None:
            # GoogleTest puts the file and line above the reason.
            yield "skipped", f"{name}\t{(skip.get('message') or '?').strip().splitlines()[-1]}"
        elif case.get("status") != "notrun":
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
    for line in Path(events).read_text().splitlines():
        event = json.loads(line)
        if "testResult" in event:
            for outcome, description in outcomes(event["testResult"]):
                print(outcome, event["id"]["testResult"]["label"], description)


if __name__ == "__main__":
    main(sys.argv[1])
