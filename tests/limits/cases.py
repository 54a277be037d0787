"""An input just past each limit of docs/limits.md, and what its refusal says."""

import json
import os
import struct
import subprocess
from pathlib import Path

import numpy as np
import tifffile

VIEWS = 1_000_000
MIB = 1 << 20
ROOT = "RTKThreeDCircularGeometry"
DISTANCES = "".join(
    f"<SourceTo{name}Distance>{value}</SourceTo{name}Distance>"
    for name, value in [("Isocenter", 200), ("Detector", 400)]
)
FDK = "fdk -g g.xml -p . -r ^p.mha$ -o v.mha --hardware cpu"
FOLDER = "fdk scan --sid 200 --sdd 400 --pixel 1 -o v.mha --hardware cpu"


def prepare(program):
    """Fills the current folder with a good scan, which each case then spoils."""
    for command in ["geometry -n 4 -o g.xml", "phantom -g g.xml -o p.mha --size 8"]:
        subprocess.run([program, *command.split()], check=True)
    Path("scan").mkdir()
    for view in range(4):
        tifffile.imwrite(f"scan/a_{view + 1:04d}.tif", np.full((8, 8), 1000, np.uint16))


def text(name, start, repeated="", times=0, end=""):
    return lambda: Path(name).write_text(start + repeated * times + end)


def sparse(name, size, start=""):
    return lambda: (Path(name).write_text(start), os.truncate(name, size))


def geometry(repeated, times, start="", end=""):
    opening = f'<{ROOT} version="3">{DISTANCES}{start}'
    return text("g.xml", opening, repeated, times, f"{end}</{ROOT}>")


def image(size):
    header = f"NDims = 3\nDimSize = {size}\nElementType = MET_FLOAT\nElementDataFile = LOCAL\n"
    return text("p.mha", header, "x", 99)


def nikon(lines):
    return lambda: Path("scan/a.xtekct").write_text("\n".join(["[XTekCT]", *lines()]))


def jobs(count, arguments=()):
    file = {"version": 1, "arguments": arguments, "jobs": [{"scan": "s"}] * count}
    return lambda: Path("jobs.json").write_text(json.dumps(file))


def imagej_pages():
    description = f"ImageJ=1.54\nimages={VIEWS + 1}\n"
    tifffile.imwrite("p.tif", np.ones((1, 1), np.uint8), description=description, metadata=None)
    os.truncate("p.tif", 2 * VIEWS)


def tiff_pages():
    """Every page has the same one pixel."""
    tags = {256: 1, 257: 1, 258: 8, 262: 1, 273: 8, 279: 1}
    entries = b"".join(struct.pack("<2H2I", tag, 4, 1, tags[tag]) for tag in tags)
    page = struct.pack("<H", len(tags)) + entries
    pages = np.zeros(VIEWS + 1, [("page", f"V{len(page)}"), ("next", "<u4")])
    pages["page"] = np.void(page)
    pages["next"][:-1] = 8 + pages.itemsize * np.arange(1, VIEWS + 1)
    with Path("p.tif").open("wb") as file:
        file.write(b"II" + struct.pack("<HI", 42, 8))
        pages.tofile(file)


def many_files():
    for number in range(VIEWS):
        os.mknod(f"scan/b{number}.tif")


RX = "scan/unireconstruction.xml"
ANGLES = FOLDER + " --angles list.txt"
BATCH = "batch jobs.json -o volumes"

# Name: what spoils the scan, the command, and a regular expression for the message.
CASES = {
    "views in a geometry": (geometry("<Projection/>", VIEWS + 1), FDK, "g.xml: .*1000000 views"),
    "views in a stack": (image(f"1 1 {VIEWS + 1}"), FDK, "p.mha: .*1000000 views"),
    "pages of a TIFF": (imagej_pages, FDK + " -r p.tif", "p.tif: .*1000000"),
    "pixels a side": (image("65537 1 4"), FDK, "p.mha: .*65536 a side"),
    "pixels a view": (image("32768 32769 4"), FDK, "p.mha: .*1073741824 a view"),
    "voxels a side": (None, FDK + " --size 65537", "65537"),
    "voxels on the disk": (None, FDK + " --size 65536 --spacing 1e-3", "v.mha"),
    "geometry bytes": (sparse("g.xml", 1024 * MIB + 1), FDK, "g.xml: .*1 GiB"),
    "geometry nesting": (geometry("<a>", 64), FDK, "g.xml: .*64 deep"),
    "geometry tag": (geometry("x", 2 * MIB, "<!--", "-->"), FDK, "g.xml: .*1 MiB"),
    "geometry value": (geometry("0", 4096, "<Angle>", "</Angle>"), FDK, "g.xml: .*<Angle>.*4095"),
    "geometry entities": (text("g.xml", '<!DOCTYPE a [<!ENTITY b "c">]>'), FDK, "g.xml: .*DOCTYPE"),
    "metadata bytes": (sparse("scan/a.xtekct", 4 * MIB + 1), FOLDER, "a.xtekct: .*limit"),
    "metadata lines": (nikon(lambda: [f"k{n}=1" for n in range(100_001)]), FOLDER, "100000"),
    "metadata name": (nikon(lambda: ["k" * 256 + "=1"]), FOLDER, "a.xtekct: .*255 bytes"),
    "metadata values": (text(RX, "<r>", "<a>1</a>", 100_001, "</r>"), FOLDER, "xml: .*100000"),
    "metadata nesting": (text(RX, "", "<a>", 65), FOLDER, "xml: .*limit of 64"),
    "list bytes": (sparse("list.txt", 64 * MIB + 1), ANGLES, "list.txt: .*limit"),
    "list rows": (text("list.txt", "", "1\n", VIEWS + 1), ANGLES, "list.txt: .*1000000"),
    "Varian bytes": (sparse("p.xim", 128 * MIB + 1), FDK + " -r xim", "p.xim: .*limit"),
    "job file bytes": (sparse("jobs.json", 2 * MIB + 1), BATCH, "jobs.json: .*2 MiB"),
    "job file nesting": (text("jobs.json", "", "[", 2049), BATCH, "jobs.json.*depth"),
    "jobs": (jobs(100_001), BATCH, "jobs.json: .*100000 jobs"),
    "arguments of all jobs": (jobs(1000, ["a"] * 100_000), BATCH, "jobs.json: .*64 MiB"),
}

MATRIX = "<Matrix>\n -400 0 0 0\n 0 -400 0 0\n 0 0 1 -200\n</Matrix>"
FULL_VIEW = f"<Projection>\n<GantryAngle>0</GantryAngle>\n{MATRIX}{' ' * 250}</Projection>\n"
VECTORS = "0 -200 0 0 200 0 1.000000 0.000000 0.000000 0 0 1.000000\n"

# Too slow to make in a test.
LARGE_CASES = {
    "views with matrices": (geometry(FULL_VIEW, VIEWS + 1), FDK, "g.xml: .*1000000 views"),
    "directories of a TIFF": (tiff_pages, FDK + " -r p.tif", "p.tif: .*1000000"),
    "files in a folder": (many_files, FOLDER, "scan: .*1000000"),
    "rows of vectors": (
        text("list.txt", "", VECTORS, VIEWS + 1),
        "fdk scan --vectors list.txt -o v.mha --hardware cpu",
        "list.txt: .*1000000",
    ),
    "densest job file": (text("jobs.json", "[", "{},", 2 * MIB // 3 - 2, "{}]"), BATCH, "version"),
}
