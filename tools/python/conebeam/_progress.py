"""The progress of long calls, and the bar that shows it in a terminal or a notebook."""

from __future__ import annotations

import shutil
import sys
import threading
import time
from datetime import timedelta
from typing import TextIO

_QUIET_SECONDS = 0.3  # A call that is over by then shows no bar.
_REDRAW_SECONDS = 0.1
_CELLS = 30


class Progress(float):
    """The share of a stage that is done, from 0 to 1. `stage` is such as "finding the axis"."""

    stage: str

    def __new__(cls, fraction: float, stage: str = "reconstructing") -> Progress:
        progress = super().__new__(cls, fraction)
        progress.stage = stage
        return progress


def screen() -> TextIO | None:
    """The stream that a person is watching, if there is one. A notebook paints stderr red."""
    if type(sys.stdout).__module__.startswith("ipykernel."):
        return sys.stdout
    return sys.stderr if sys.stderr and sys.stderr.isatty() else None


class Bar:
    """One line that is redrawn, and wiped when its stage ends. Any thread may use it."""

    def __init__(self, stream: TextIO, label: str = "") -> None:
        self._stream, self._label = stream, label
        self._lock = threading.RLock()
        self._first: Progress | None = None
        self._started = self._due = 0.0
        self._width = 0

    def __call__(self, progress: Progress) -> None:
        now = time.monotonic()
        with self._lock:
            if progress >= 1:
                self.wipe()
            elif self._first is None:  # A solver's stage goes on under the name of each pass.
                self._first, self._started, self._due = progress, now, now + _QUIET_SECONDS
            elif now >= self._due and progress > self._first:
                self._due = now + _REDRAW_SECONDS
                left = (now - self._started) * (1 - progress) / (progress - self._first)
                cells = ("#" * int(progress * _CELLS)).ljust(_CELLS, ".")
                state = f"[{cells}] {int(100 * progress):3}%  {timedelta(seconds=round(left))} left"
                self._draw(f"{self._label}{progress.stage} {state}")

    def _draw(self, line: str) -> None:
        line = line[: shutil.get_terminal_size().columns - 1]  # A wrapped line could not be wiped.
        print(f"\r{line.ljust(self._width)}\r", end="", file=self._stream, flush=True)
        self._width = len(line)

    def wipe(self) -> None:
        with self._lock:
            if self._width:
                self._draw("")
            self._first = None

    def say(self, line: str) -> None:
        """Prints a line that stays."""
        with self._lock:
            self.wipe()
            print(f"{self._label}{line}", file=self._stream, flush=True)
