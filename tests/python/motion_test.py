"""Motion-compensated FDK: against RTK, the reference and a ball that moves."""

import gzip
import os
import struct
import sys
import zlib
from pathlib import Path

import numpy as np
import pytest
import tifffile

import conebeam
from tests.python import moving_scene
from tests.python.moving_scene import CASES, DETECTOR, GEOMETRY, GRID, SIGNAL, breathing_scan
from tests.python.scene import error
from tests.support import program

pytestmark = pytest.mark.filterwarnings("ignore::conebeam.ReconstructionWarning")

FAKE_DRIVER = Path("tests/support/fake_cuda/libcuda.so.1")
NO_GPU = pytest.mark.skipif(not conebeam.devices(), reason="there is no GPU")
HARDWARE = ["cpu", pytest.param("cuda", marks=[pytest.mark.gpu, NO_GPU])]
FOLDER = {"sid": 200, "sdd": 400, "pixel": 2, "no_auto_centre": True, "hardware": "cpu"}


def read_compressed(path, kind):
    header, pixels = path.read_bytes().split(b"ElementDataFile = LOCAL\n", 1)
    return np.frombuffer(
        zlib.decompress(pixels) if b"CompressedData = True" in header else pixels, kind
    )


def write_field(path, field, grid, *, kind="FLOAT", more=""):
    frames, *shape, channels = field.shape
    header = (
        f"ObjectType = Image\nNDims = 4\nBinaryData = True\n{more}"
        f"Offset = {' '.join(map(str, grid.origin))} 0\n"
        f"ElementSpacing = {' '.join(map(str, grid.spacing))} 1\n"
        f"DimSize = {' '.join(map(str, shape[::-1]))} {frames}\n"
        f"ElementNumberOfChannels = {channels}\nElementType = MET_{kind}\nElementDataFile = LOCAL\n"
    )
    numbers = field.astype({"FLOAT": "<f4", "DOUBLE": "<f8", "SHORT": "<i2"}[kind])
    path.write_bytes(header.encode() + numbers.tobytes())
    return path


@pytest.mark.parametrize("hardware", HARDWARE)
@pytest.mark.parametrize("name", ["motion_shift", "motion_field"])
def test_rtks_result_is_matched(data, name, hardware):
    case = data / "projector-cases" / name
    volume = conebeam.reconstruct(
        geometry=case / "geometry.xml",
        path=case,
        regexp=(case / "regexp").read_text().strip(),
        size=(36, 30, 32),
        spacing=4.5,
        signal=case / "signal.txt",
        dvf=case / "dvf.mha",
        hardware=hardware,
    )
    inside = read_compressed(case / "mask.mha", np.uint8) != 0
    expected = read_compressed(case / "expected.mha", "<f4")
    assert error(volume.array.ravel()[inside], expected[inside]) < 1e-4


@pytest.mark.parametrize("hardware", HARDWARE)
@pytest.mark.parametrize("name", CASES)
def test_a_back_end_matches_the_reference(name, hardware):
    assert moving_scene.distance_from_reference(name, hardware) < 1e-4


@pytest.mark.skipif(not FAKE_DRIVER.exists(), reason="the build has no CUDA")
def test_the_gpus_code_matches_the_reference_under_the_fake_driver(run):
    fake = {"LD_LIBRARY_PATH": str(FAKE_DRIVER.parent), "FAKE_CUDA": "devices=1"}
    command = [sys.executable, "-B", "-Wignore", "-m", "tests.python.moving_scene"]
    assert float(run(*command, env=os.environ | fake)) < 1e-4


def test_a_breathing_ball_is_as_sharp_as_a_still_one():
    views, motion = breathing_scan()
    scan = {"geometry": GEOMETRY, "grid": GRID, "detector": DETECTOR, "hardware": "cpu"}
    still = conebeam.fdk(moving_scene.ball(0).project(GEOMETRY, DETECTOR), **scan)
    assert error(conebeam.fdk(views, **scan), still) > 0.3
    assert error(conebeam.fdk(views, motion=motion, **scan), still) < 0.1


def test_the_field_counts_against_the_budget():
    plain = conebeam.FDK(GEOMETRY, DETECTOR, GRID, hardware="cpu", threads=1).report.host_memory
    fine = conebeam.Motion(SIGNAL, np.zeros((100, *GRID.shape, 3), np.float32), GRID)
    assert fine.field.nbytes > plain
    with pytest.raises(conebeam.OutOfMemoryError):
        conebeam.FDK(GEOMETRY, DETECTOR, GRID, hardware="cpu", motion=fine, host_memory=plain)


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        ({"signal": SIGNAL[1:]}, "has 119 phases for 120 views"),
        ({"signal": SIGNAL + 1}, "view 0 has the phase 1"),
        ({"signal": SIGNAL * np.nan}, "has the phase nan"),
        ({"field": np.full((2, 2, 2, 2, 3), np.inf)}, "must be finite"),
        ({"field": np.zeros((2, 2, 2, 3))}, r"not \(frames, 2, 2, 2, 3\)"),
        ({"field": np.zeros((0, 2, 2, 2, 3))}, "has 0 frames"),
        ({"grid": conebeam.Grid(2, 0)}, "the grid of the motion's field"),
    ],
)
def test_a_bad_motion_is_refused(change, cause):
    parts = {"signal": SIGNAL, "field": np.zeros((2, 2, 2, 2, 3)), "grid": conebeam.Grid(2, 99)}
    with pytest.raises(conebeam.InvalidArgumentError, match=cause):
        conebeam.FDK(GEOMETRY, DETECTOR, GRID, motion=conebeam.Motion(**parts | change))


def test_a_field_beside_the_volume_and_the_hierarchical_method_are_named():
    beside = conebeam.Motion(SIGNAL, np.ones((1, 2, 2, 2, 3)), conebeam.Grid(2, 1, origin=500))
    findings = conebeam.FDK(GEOMETRY, DETECTOR, GRID, motion=beside, hardware="cpu").findings
    assert [finding.code for finding in findings] == ["field-misses-volume"]
    with pytest.raises(conebeam.UnsupportedError, match="compensates no motion"):
        conebeam.FDK(GEOMETRY, DETECTOR, GRID, motion=beside, method="hierarchical")


@pytest.fixture(scope="module")
def files(tmp_path_factory):
    """A folder of line integrals, and beside it the signal and the field."""
    root = tmp_path_factory.mktemp("breathing")
    views, motion = breathing_scan()
    (root / "scan").mkdir()
    for number, view in enumerate(views):
        tifffile.imwrite(root / f"scan/view{number}.tif", view)
    np.savetxt(root / "signal.txt", SIGNAL)
    write_field(root / "dvf.mha", np.roll(motion.field, 1, axis=-1), motion.grid, kind="DOUBLE")
    return root


def test_the_signal_follows_the_views_that_are_left(files):
    moving = {"signal": files / "signal.txt", "dvf": files / "dvf.mha"}
    fewer = {"lowercrop": (0, 0, 2), "skip_views": "7,50-51"}
    with conebeam.open_scan(files / "scan", **FOLDER, **moving, **fewer) as scan:
        settings = scan.settings
        assert np.array_equal(settings["motion"].signal, np.delete(SIGNAL, [0, 1, 7, 50, 51]))
        volume = conebeam.fdk(scan.views, scan.geometry, scan.grid, **settings)
        assert error(scan.reconstruct().array, volume) < 1e-6


@pytest.mark.parametrize(
    ("signal", "field", "cause"),
    [
        (SIGNAL[:-3], {}, "has 117 phases for 120 views"),
        (SIGNAL * 100, {}, "line 2 has the phase"),
        (np.c_[SIGNAL, SIGNAL], {}, "its rows have 2 numbers, and need 1"),
        (SIGNAL, {"channels": 1}, "4 dimensions and 1 numbers a point"),
        (SIGNAL, {"kind": "SHORT"}, "its numbers are integers"),
        (SIGNAL, {"value": np.nan}, "frame 0 has a displacement that is not finite"),
        (SIGNAL, {"more": "TransformMatrix = 0 1 0 0 1 0 0 0 0 0 1 0 0 0 0 1\n"}, "direction"),
        (SIGNAL, {"cut": 20}, "cut off"),
    ],
)
def test_bad_files_are_refused_by_name(files, tmp_path, signal, field, cause):
    field = {"channels": 3, "value": 0, "cut": 0} | field
    numbers = np.full((2, 3, 3, 3, field.pop("channels")), field.pop("value"))
    cut = field.pop("cut")
    dvf = write_field(tmp_path / "dvf.mha", numbers, conebeam.Grid(3, 50), **field)
    os.truncate(dvf, dvf.stat().st_size - cut)
    np.savetxt(tmp_path / "signal.txt", signal)
    flags = ["--sid=200", "--sdd=400", "--pixel=2", "--signal", tmp_path / "signal.txt"]
    output = tmp_path / "v.mha"
    said = program.conebeam("fdk", files / "scan", *flags, "--dvf", dvf, "-o", output, expect=1)
    assert cause in said.stderr
    assert ("--dvf: " if signal is SIGNAL else "--signal: ") in said.stderr
    assert not output.exists()


def nifti_field(field, grid):
    """Its five dimensions end in the component, and its x and y run the other way."""
    (a, b, c), (x, y, z), header = grid.spacing, grid.origin, bytearray(352)
    struct.pack_into("<i", header, 0, 348)
    struct.pack_into("<8h", header, 40, 5, *grid.size, len(field), 3, 1, 1)
    struct.pack_into("<3h", header, 68, 1007, 16, 32)
    struct.pack_into("<9f", header, 76, 1, a, b, c, 1, 1, 1, 1, len(header))
    struct.pack_into("<h", header, 254, 1)
    struct.pack_into("<12f", header, 280, -a, 0, 0, -x, 0, -b, 0, -y, 0, 0, c, z)
    header[344:347] = b"n+1"
    return bytes(header) + np.moveaxis(field, -1, 0).tobytes()


def nrrd_field(field, grid):
    (a, b, c), (x, y, z) = grid.spacing, grid.origin
    return (
        "NRRD0004\ntype: float\ndimension: 5\nspace dimension: 4\nendian: little\nencoding: raw\n"
        f"sizes: {' '.join(map(str, field.shape[::-1]))}\nspace origin: ({x},{y},{z},0)\n"
        f"space directions: none ({a},0,0,0) (0,{b},0,0) (0,0,{c},0) (0,0,0,1)\n"
        "kinds: vector domain domain domain domain\n\n"
    ).encode() + field.tobytes()


@pytest.mark.parametrize("name", ["f.nii", "f.nii.gz", "f.nrrd"])
def test_a_field_is_read_from_other_formats_unless_it_is_cut_off(files, tmp_path, name):
    grid = conebeam.Grid((4, 3, 5), (2, 3, 4), origin=(-1, 2, 3))
    field = np.random.default_rng(1).random((2, *grid.shape, 3), np.float32)
    content = (nrrd_field if name == "f.nrrd" else nifti_field)(field, grid)
    content = gzip.compress(content) if name.endswith(".gz") else content
    settings = FOLDER | {"signal": files / "signal.txt", "dvf": tmp_path / name, "no_checks": True}
    settings["dvf"].write_bytes(content)
    with conebeam.open_scan(files / "scan", **settings) as scan:
        motion = scan.settings["motion"]
    assert np.array_equal(motion.field, field)
    assert motion.grid == grid
    settings["dvf"].write_bytes(content[:-90])
    with pytest.raises(conebeam.InvalidArgumentError, match="cut off"):
        conebeam.open_scan(files / "scan", **settings)
