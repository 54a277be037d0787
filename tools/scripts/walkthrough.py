"""Makes the pictures of docs/walkthrough.md from simulated scans, each with one fault.

usage: tools/dev exec python tools/scripts/walkthrough.py bazel-bin/tools/cli/conebeam docs/images

For each fault it prints the codes that the program gave, and the error of the slice before and
after the flag that mends it.
"""

import json
import subprocess
import sys
import tempfile
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import tifffile
from numpy.typing import NDArray

VIEWS, COLUMNS, ROWS = 240, 192, 12
LENGTHS = "--sid 120 --sdd 240 --pixel 0.75"
SLICE = "--size 160,160,1 --spacing 0.42 --window shepp-logan --fov"
GREYS = "0,0.045"

# A tube with a filling, three rods, a hole and a row of pins. Each is x, z, radius and density.
PARTS: list[tuple[float, ...]] = [
    (2, 2, 27, 0.03),
    (2, 2, 24, -0.012),
    (-12, 9, 6, 0.018),
    (11, 13, 4, 0.018),
]
PARTS += [(16, -6, 2.5, 0.018), (-13, -8, 4, -0.018)]
PARTS += [(x, -15, 1, 0.025) for x in range(-7, 10, 4)]


@dataclass(frozen=True)
class Fault:
    name: str
    wrong: str  # the flags that show it
    mended: str
    axis_offset: float = 0
    stripes: bool = False
    columns: int = COLUMNS


FAULTS = [
    Fault("axis", "--no-auto-centre", "--auto-centre", axis_offset=4),
    Fault("direction", "--clockwise --no-auto-centre", "--counterclockwise"),
    Fault("rings", "", "--rings", stripes=True),
    Fault("truncation", "", "--pad auto", columns=124),
]


def run(program: Path, folder: Path, line: str) -> None:
    subprocess.run([program, *line.split()], cwd=folder, check=True, stderr=subprocess.DEVNULL)


def simulate(program: Path, folder: Path, fault: Fault) -> None:
    """Fills folder/scan with 16-bit views, a flat and a dark."""
    orbit = f"-n {VIEWS} --sid 120 --sdd 240 --proj_iso_x {-0.75 * fault.axis_offset}"
    run(program, folder, f"geometry {orbit} -o geometry.xml")
    parts = " ".join(f"--ellipsoid={x},0,{z},{r},90,{r},{mu}" for x, z, r, mu in PARTS)
    detector = f"--size {fault.columns},{ROWS} --spacing 0.75"
    run(program, folder, f"phantom -g geometry.xml {detector} {parts} -o views.tif")
    random = np.random.default_rng(1)
    # A plain folder turns the other way from RTK's geometry.
    counts = 40000 * np.exp(-tifffile.imread(folder / "views.tif")[-np.arange(VIEWS)])
    if fault.stripes:  # Columns whose gain has changed since the flat was taken.
        counts[..., 100:170:11] *= random.uniform(0.93, 0.96, 7)
    (folder / "scan").mkdir()
    images = {f"view{k:03}": view for k, view in enumerate(random.poisson(counts))}
    images |= {"flat": np.full_like(counts[0], 40000), "dark": np.zeros_like(counts[0])}
    for name, image in images.items():
        tifffile.imwrite(folder / f"scan/{name}.tif", (image + 100).astype(np.uint16))


def reconstruct(program: Path, folder: Path, flags: str) -> tuple[NDArray[np.float32], list[str]]:
    """The central slice, and the codes of the warnings."""
    run(program, folder, f"fdk scan {LENGTHS} {SLICE} {flags} -o slice.tif")
    findings = json.loads((folder / "slice.tif.json").read_text()).get("findings", [])
    codes = [each["code"] for each in findings if each["level"] == "warning"]
    return tifffile.imread(folder / "slice.tif").squeeze(), codes


def draw(program: Path, folder: Path, flags: str, picture: Path) -> None:
    run(program, folder, f"fdk scan {LENGTHS} {SLICE} {flags} --range {GREYS} -o png/%d.png")
    picture.write_bytes((folder / "png/0.png").read_bytes())


def main(program: Path, pictures: Path) -> None:
    truth = None
    for fault in [Fault("right", "", ""), *FAULTS]:
        with tempfile.TemporaryDirectory() as name:
            folder = Path(name)
            simulate(program, folder, fault)
            draw(program, folder, fault.wrong, pictures / f"slice-{fault.name}.png")
            wrong, codes = reconstruct(program, folder, fault.wrong)
            mended, _ = reconstruct(program, folder, fault.mended)
        truth = wrong if truth is None else truth
        seen = mended != 0
        errors = [np.linalg.norm((each - truth)[seen]) for each in (wrong, mended)]
        print(fault.name, *(f"{each / np.linalg.norm(truth[seen]):.3f}" for each in errors), *codes)


if __name__ == "__main__":
    main(Path(sys.argv[1]).absolute(), Path(sys.argv[2]))
