"""Holds libconebeam_io and the `conebeam` program. The package `conebeam` is what uses them."""

import os
import signal
import sys


def main() -> None:
    """The `conebeam` command: this process becomes the program."""
    for number in (signal.SIGPIPE, signal.SIGXFSZ):  # Python ignores them, and exec keeps that.
        signal.signal(number, signal.SIG_DFL)
    os.execv(os.path.join(os.path.dirname(__file__), "conebeam"), sys.argv)
