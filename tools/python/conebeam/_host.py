"""What Python lends to the library during a long call: its log, its progress, and Ctrl-C."""

from __future__ import annotations

import ctypes
import sys
import threading
from collections.abc import Callable, Sequence
from typing import Any

from . import _findings, _native
from ._errors import INCOMPLETE, IncompleteScanWarning
from ._findings import Finding
from ._progress import Bar, Progress, screen

_CANCEL_INTERVAL_SECONDS = 0.01

# True shows a bar, False shows none, and None shows one in a terminal or a notebook.
ProgressChoice = Callable[[Progress], object] | bool | None


def interruptibly(work: Callable[[], object], cancel: Callable[[], object]) -> None:
    """Python handles a signal only on the main thread and outside C, so `work` goes to another."""
    if threading.current_thread() is not threading.main_thread():
        work()
        return
    started, ended, abandoned = threading.Event(), threading.Event(), threading.Event()
    failures: list[Exception] = []

    def work_and_tell() -> None:
        started.set()
        try:
            if not abandoned.is_set():
                work()
        except Exception as failure:
            failures.append(failure)
        finally:
            ended.set()

    try:
        threading.Thread(target=work_and_tell, name="conebeam").start()
        ended.wait()
    finally:
        abandoned.set()
        # The caller's arrays are in use until the work ends, however often Ctrl-C is pressed.
        while started.is_set() and not ended.is_set():
            try:
                cancel()
                ended.wait(_CANCEL_INTERVAL_SECONDS)
            except KeyboardInterrupt:
                continue
    if failures:
        raise failures[0]


class Host:
    """Takes the library's callbacks. It has no reference to its owner, so that is freed at once."""

    def __init__(
        self,
        progress: ProgressChoice,
        *,
        stage: str = "reconstructing",
        strict: bool = False,
        verbose: bool = False,
        label: str = "",
    ) -> None:
        self.findings: list[Finding] = []
        self.cancelled = ctypes.create_string_buffer(b"0")  # or "1"; C reads it without the GIL
        self._stage, self._strict, self._label = stage, strict, label
        self._undelivered: list[Finding] = []
        self._failure: BaseException | None = None
        self._calling_back: set[int] = set()
        self.show(progress, verbose)

    def show(self, progress: ProgressChoice, verbose: bool) -> None:
        """Chooses what the next calls display."""
        watched = screen()
        bar = Bar(watched or sys.stderr, self._label)
        shows_bar = bool(watched) if progress is None else not callable(progress) and progress
        self._bar, self._verbose = bar, verbose
        self._progress = progress if callable(progress) else bar if shows_bar else None

    def add(self, *findings: Finding) -> None:
        """Keeps each finding once. It is told when the call ends."""
        for finding in findings:
            if finding not in self.findings:
                self.findings.append(finding)
                self._undelivered.append(finding)

    def inherit(self, findings: Sequence[Finding]) -> None:
        """Takes findings that have been told already, such as a geometry's."""
        if self._strict:
            _findings.refuse(findings)
        self.findings += findings

    def cancel(self) -> None:
        self.cancelled.value = b"1"

    @property
    def is_cancelled(self) -> bool:
        return self.cancelled.value == b"1"

    def is_calling_back(self) -> bool:
        """Whether this thread is inside one of the callbacks."""
        return threading.get_ident() in self._calling_back

    def guard(self, callback: Callable[[], object]) -> bool:
        """Returns whether to stop. An exception cannot pass through C, so it cancels the call."""
        self._calling_back.add(threading.get_ident())
        try:
            callback()
        except BaseException as failure:
            self._failure = self._failure or failure
            self.cancel()
        self._calling_back.discard(threading.get_ident())
        return self.is_cancelled

    def _log(self, level: int, line: bytes) -> None:
        finding = _findings.from_log(level, line)
        if finding:
            self.add(finding)
        if finding is None:
            is_shown = self._verbose
        else:  # A warning is Python's to show.
            is_shown = finding.level == "notice" and (self._verbose or self._progress is self._bar)
        if is_shown:
            self._bar.say(_native.text(line))

    def log(self, _user: int, level: int, line: bytes) -> None:
        self.guard(lambda: self._log(level, line))

    def update_stage(self, _user: int, stage: bytes, fraction: float) -> bool:
        progress = self._progress
        return self.guard(lambda: progress and progress(Progress(fraction, stage.decode())))

    def update(self, user: int, fraction: float) -> bool:
        return self.update_stage(user, self._stage.encode(), fraction)

    def deliver(self) -> None:
        """Raises or warns of what has happened since the last time."""
        failure, findings = self._failure, self._undelivered
        self._failure, self._undelivered = None, []
        if failure:
            raise failure
        if self._strict:
            _findings.refuse(findings)
        _findings.warn(findings, label=self._label)

    def call(self, function: Any, *arguments: Any, cancel: Callable[[], object] = object) -> None:
        """Calls a function that returns a status, so that Ctrl-C stops it."""
        error = _native.cone_error()

        def stop() -> None:
            self.cancel()
            cancel()

        try:
            interruptibly(lambda: function(*arguments, error), stop)
        finally:
            self.cancelled.value = b"0"
            self._bar.wipe()
        self.deliver()
        if error.status != INCOMPLETE:
            _native.check(error)
            return
        missing = Finding("missing-frames", "warning", _native.text(error.message))
        self.findings.append(missing)
        if self._strict:
            _findings.refuse([missing])
        _findings.warn([missing], IncompleteScanWarning)
