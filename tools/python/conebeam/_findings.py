"""What conebeam has to say about a scan, as a list and as Python's warnings."""

from __future__ import annotations

import inspect
import logging
import warnings
from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any, Literal

from ._errors import CheckError, ReconstructionWarning
from ._native import LogFunction, cone_logger, finding_code, text

_LOG_WARNING, _LOG_NOTICE = 0, 2

logger = logging.getLogger("conebeam")


@dataclass(frozen=True)
class Finding:
    """A "warning" is a doubt about the scan. A "notice" tells of what was found or put right.

    The message may change from release to release, but a code keeps its meaning. The manual's
    checks.md lists the codes. A remark on the machine has none.
    """

    code: str | None
    level: Literal["warning", "notice"]
    message: str

    def __str__(self) -> str:
        return f"{self.message} [{self.code}]" if self.code else self.message


def from_log(level: int, line: bytes) -> Finding | None:
    """The finding in a line of the library's log. Every line also goes to `logging`."""
    message, code = text(line), finding_code(line)
    if level not in (_LOG_WARNING, _LOG_NOTICE):
        logger.debug(message)
        return None
    logger.info(message)
    kind: Literal["warning", "notice"] = "warning" if level == _LOG_WARNING else "notice"
    return Finding(code, kind, message.removesuffix(f" [{code}]"))


def of(check: Any, subject: Any) -> tuple[Finding, ...]:
    """What a function of conebeam/units.h says."""
    lines: list[tuple[int, bytes]] = []
    check(subject, cone_logger(None, LogFunction(lambda _, *line: lines.append(line))))
    return tuple(filter(None, (from_log(*line) for line in lines)))


def _callers_level() -> int:
    """The `stacklevel` at which `warn` blames the first line outside this package."""
    level, frame = 0, inspect.currentframe()
    while frame and frame.f_globals.get("__package__") == __package__:
        level, frame = level + 1, frame.f_back
    return level


def warn(
    findings: Iterable[Finding],
    kind: type[ReconstructionWarning] = ReconstructionWarning,
    label: str = "",
) -> None:
    for finding in findings:
        if finding.level == "warning":
            warning = kind(f"{label}{finding}")
            warning.code = finding.code
            warnings.warn(warning, stacklevel=_callers_level())


def refuse(findings: Iterable[Finding]) -> None:
    """What `strict` does: raises the first warning about the scan, if there is one."""
    for finding in findings:
        if finding.level == "warning" and finding.code:
            error = CheckError(str(finding))
            error.code = finding.code
            raise error
