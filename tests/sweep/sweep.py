"""Reconstructs scans that each have one mistake, and clean ones, and counts what was said.

    tools/dev build && cd bazel-bin
    PYTHONPATH=$OLDPWD $OLDPWD/tools/dev exec python -m tests.sweep.sweep

docs/checks.md has the method and the figures.
"""

import argparse
import collections
import tempfile
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from tests.sweep.mistakes import MISTAKES
from tests.sweep.scenes import Scene

TOLERANCE = 0.05
CLEAN_SEEDS = 1_000_000  # and up


@dataclass
class Outcome:
    seed: int
    mistake: str
    findings: list
    is_named: bool
    error: float | None = None  # measured only if no finding names the cause

    @property
    def is_silent(self):
        return not self.is_named and not self.error <= TOLERANCE


def smooth(volume):
    """The mean of 3 x 3 x 3 voxels, so that noise that is drawn anew does not count as an error."""
    mean = volume.mean(0)
    return np.lib.stride_tricks.sliding_window_view(mean, (3, 3)).mean((2, 3))


def relative_error(volume, right):
    volume, right = smooth(volume), smooth(right)
    y, x = np.indices(right.shape) - (len(right) - 1) / 2
    inside = np.hypot(x, y) < len(right) / 2
    return float(np.linalg.norm((volume - right)[inside]) / np.linalg.norm(right[inside]))


def field_width(scene):
    return round(0.9 * scene.columns)


def try_mistake(seed):
    make, codes = MISTAKES[seed % len(MISTAKES)]
    scene = Scene(seed)
    width = field_width(scene)
    steps = make(scene)
    next(steps)
    right = scene.copy()
    next(steps, None)
    with tempfile.TemporaryDirectory() as folder:
        volume, findings = scene.reconstruct(Path(folder, "wrong"), width)
        outcome = Outcome(seed, make.__name__, findings, any(f["code"] in codes for f in findings))
        if not outcome.is_named:
            expected, _ = right.reconstruct(Path(folder, "right"), width)
            outcome.error = np.inf if volume is None else relative_error(volume, expected)
    return outcome


def try_clean(seed):
    """Returns the warnings."""
    scene = Scene(CLEAN_SEEDS + seed)
    with tempfile.TemporaryDirectory() as folder:
        _, findings = scene.reconstruct(Path(folder), field_width(scene))
    return [finding["message"] for finding in findings if finding["level"] == "warning"]


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--faulty", type=int, default=500)
    parser.add_argument("--clean", type=int, default=200)
    parser.add_argument("--first", type=int, default=0, help="the first seed")
    parser.add_argument("--only", default="", help="a part of the name of the mistakes to try")
    given = parser.parse_args()
    counts = collections.Counter()
    for seed in range(given.first, given.first + given.faulty):
        if given.only in MISTAKES[seed % len(MISTAKES)][0].__name__:
            outcome = try_mistake(seed)
            counts[
                "named" if outcome.is_named else "silent" if outcome.is_silent else "harmless"
            ] += 1
            if outcome.is_silent:
                codes = [finding["code"] for finding in outcome.findings]
                print(
                    f"seed {seed}, {outcome.mistake}: {outcome.error:.1%} wrong, with {codes}",
                    flush=True,
                )
    for seed in range(given.first, given.first + given.clean):
        for message in try_clean(seed):
            counts["warnings on clean scans"] += 1
            print(f"clean seed {seed}: {message}", flush=True)
    print(dict(counts))


if __name__ == "__main__":
    main()
