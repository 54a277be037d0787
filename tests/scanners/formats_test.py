"""Each scanner's folder, simulated, gives the right volume or a refusal that names the cause."""

import re
import shutil

import h5py
import numpy as np
import pytest

from tests.scanners import writers
from tests.scanners.simulation import (
    SPHERES,
    Room,
    check,
    counts,
    info,
    reconstruct,
    refusal,
    turn,
)

FORMATS = {
    "nikon": "Nikon",
    "older_nikon": "Nikon",
    "skyscan": "SkyScan",
    "phoenix": "phoenix",
    "rx_solutions": "RX Solutions",
    "truebeam": "Varian",
    "on_board_imager": "Varian",
    "nxtomo": "NXtomo",
    "data_exchange": "Data Exchange",
    "rtk_folder": "RTK",
    "plain": "plain images",
    "vectors": "plain images",
}
RTK_SPHERES = [(np.array([x, z, -y]), r, a) for (x, y, z), r, a in SPHERES]


@pytest.fixture(scope="module")
def originals(tmp_path_factory):
    root = tmp_path_factory.mktemp("originals")
    return {name: (root / name, getattr(writers, name)(root / name)) for name in FORMATS}


@pytest.fixture
def copy(originals, tmp_path):
    return lambda name: shutil.copytree(originals[name][0], tmp_path / "Prüfling n° 2 [a]")


def edit(folder, pattern, old, new):
    (path,) = folder.glob(pattern)
    content, count = re.subn(old, new, path.read_bytes())
    assert count > 0
    path.write_bytes(content)


@pytest.mark.parametrize("name", FORMATS)
def test_a_noisy_scan_with_an_offset_and_a_tilt_is_right(originals, name):
    folder, flags = originals[name]
    assert info(folder, *flags)["format"] == FORMATS[name]
    check(reconstruct(folder, *flags), RTK_SPHERES if name == "rtk_folder" else SPHERES)


@pytest.mark.parametrize(
    ("name", "step"), [("skyscan", -4), ("phoenix", 4), ("nxtomo", -4), ("data_exchange", -4)]
)
def test_the_direction_is_right_before_any_calibration(originals, name, step):
    geometry = info(originals[name][0])["geometry"]
    assert geometry["angle_step"] == pytest.approx(step, abs=0.01)
    assert not geometry["centre_known"]


def test_a_short_clockwise_skyscan_is_right(tmp_path):
    writers.skyscan(tmp_path / "scan", files=84, step=2.5, direction="CW")
    assert info(tmp_path / "scan")["geometry"]["short_scan"]
    check(reconstruct(tmp_path / "scan", "--axis-offset", -2.8 / 1.2, "--axis-tilt", -1.5))


def test_nikons_beam_hardening_polynomial_is_applied(tmp_path):
    def harden(p):  # the inverse of 1.32 (0.75 p + 0.25 p^2)
        return np.sqrt(2.25 + p / 0.33) - 1.5

    keys = {"ObjectOffsetX": 1.4, "CoefX1": 0.75, "CoefX2": 0.25, "Scale": 1.32}
    writers.nikon(tmp_path / "scan", Room(axis_x=-1.4), harden, **keys)
    check(reconstruct(tmp_path / "scan"))


@pytest.mark.parametrize(
    ("name", "file", "named"),
    [
        ("nikon", "part 7.ang", "part 7.ang"),
        ("truebeam", "Calibrations/SC-Half/Calibration.xml", "SC-Half"),
    ],
)
def test_a_file_that_is_not_applied_is_named_in_a_warning(copy, name, file, named):
    folder = copy(name)
    (folder / file).parent.mkdir(exist_ok=True)
    (folder / file).write_text("0\n")
    assert sum(named in warning for warning in info(folder)["warnings"]) == 1


def test_the_axis_that_nikons_software_found_is_preferred(copy):
    folder = copy("nikon")
    shutil.copy(folder / "part 7.xtekct", folder / "part 7_recon.xtekct")
    edit(folder, "*7.xtekct", rb"ObjectOffsetX=1.4", b"ObjectOffsetX=0")
    assert info(folder)["geometry"]["centre_known"]
    assert not info(folder / "part 7.xtekct")["geometry"]["centre_known"]


@pytest.mark.parametrize(
    ("name", "pattern", "old", "new"),
    [
        ("nikon", "*.xtekct", rb"\r\n", b"\n"),
        ("nikon", "*.xtekct", rb"^", b"\xef\xbb\xbf"),
        ("nikon", "*.xtekct", rb"(\d)\.(\d)", rb"\1,\2"),
        ("nikon", "*.xtekct", rb"Name=part 7", b"Name=renamed \xb5"),
        ("skyscan", "*.log", rb"\(um\)", b"(\xb5m)"),
        ("skyscan", "*.log", rb"\(um\)", "(µm)".encode()),
        ("skyscan", "*.log", rb"(?m)^[^=]+=", lambda match: match[0].upper()),
        ("phoenix", "*.pcp", rb"(\d)\.(\d)", rb"\1,\2"),
        ("rx_solutions", "*.csv", rb"(\d)\.(\d)", rb"\1,\2"),
        ("truebeam", "*.xml", rb"^", b"\xef\xbb\xbf"),
    ],
)
def test_metadata_as_users_have_them_give_the_same(originals, copy, name, pattern, old, new):
    folder = copy(name)
    edit(folder, pattern, old, new)
    changed, clean = info(folder), info(originals[name][0])
    for part in ("geometry", "volume", "corrections"):
        assert changed[part] == clean[part]


def add_key(section, line):
    return rb"\[" + section + rb"\]\r\n", b"[" + section + b"]\r\n" + line + b"\r\n"


@pytest.mark.parametrize(
    ("name", "pattern", "change", "message"),
    [
        ("nikon", "*.xtekct", (rb"=150", b"=-150"), 'SrcToObject is "-150"'),
        ("nikon", "*.xtekct", (rb"=300", b"=NaN"), 'SrcToDetector is "NaN"'),
        ("nikon", "*.xtekct", (rb"=300", b"=100"), "only 100 mm from the detector"),
        ("nikon", "*.xtekct", (rb"AngularStep", b"Step"), "AngularStep is missing"),
        ("nikon", "*.xtekct", (rb"Projections=90", b"Projections=9e12"), "Projections is"),
        ("nikon", "*.xtekct", (rb"Projections=90", b"Projections=80"), "counts only 80"),
        ("nikon", "*.xtekct", (rb"PixelsY=64", b"PixelsY=2000"), "_0001.tif: has 72 x 64"),
        ("nikon", "*.xtekct", add_key(b"XTekCT", b"Scattering=4"), "Scattering=4"),
        ("skyscan", "*.log", (rb"ROUND", b"SPIRAL"), "helical"),
        ("skyscan", "*.log", (rb"=CC", b"=left"), 'Rotation Direction is "left"'),
        ("phoenix", "*.pca", (rb"\[CalibValue\]", b"[Trajectory]\nActive=1"), "helical"),
        ("phoenix", "*.pca", (rb"Tilt=0.0", b"Tilt=20"), "Tilt=20"),
        ("phoenix", "*.pcp", (rb"\n40\t.*", b"\n40\tlost"), "plug.pcp: line 42"),
        ("rx_solutions", "*.xml", (rb'turns="1"', b'turns="3"'), "helical"),
        ("rx_solutions", "*.xml", (rb'tiltZ="0"', b'tiltZ="0.2"'), "tiltZ=0.2"),
        ("rx_solutions", "*.xml", (rb"<profile", b'<spot vertical="0 -3"/><profile'), "drift"),
        ("rx_solutions", "*.xml", (rb"</conebeam>", b""), "line 1: mismatched tag"),
        ("truebeam", "*.xml", (rb">300<", b">far<"), 'SID is "far"'),
    ],
)
def test_wrong_or_unsupported_metadata_are_named(copy, name, pattern, change, message):
    folder = copy(name)
    edit(folder, pattern, *change)
    assert message in refusal(folder)


@pytest.mark.parametrize(
    ("name", "files"),
    [
        ("nikon", ["part 7_0001.tif"]),
        ("nikon", ["part 7_0040.tif"]),
        ("nikon", ["part 7_0090.tif", "part 7_0091.tif"]),
        ("skyscan", ["bone_00000000.tif"]),
        ("rx_solutions", ["Proj/img_00089.tif"]),
        ("truebeam", ["Acquisitions/7391/Proj_00017.xim"]),
    ],
)
def test_a_missing_view_is_named(copy, name, files):
    folder = copy(name)
    for file in files:
        (folder / file).unlink()
    assert f"{files[0]}: this view is missing" in refusal(folder)


def test_an_nxtomo_helix_and_a_length_without_units_are_named(copy):
    folder = copy("nxtomo")
    with h5py.File(folder / "scan.nx", "r+") as file:
        file["entry0000/sample/y_translation"][:] = np.arange(109) / 10
    assert "y_translation: a helical scan" in refusal(folder)
    with h5py.File(folder / "scan.nx", "r+") as file:
        del file["entry0000/instrument/detector/x_pixel_size"].attrs["units"]
    assert "x_pixel_size is 1200, with no known unit" in refusal(folder)


def test_nxtomo_gives_the_axis(copy):
    folder = copy("nxtomo")
    with h5py.File(folder / "scan.nx", "r+") as file:
        file["entry0000/instrument/detector/x_rotation_axis_pixel_position"] = 35.5 + 2.8 / 1.2
    assert info(folder)["geometry"]["centre_known"]
    check(reconstruct(folder / "scan.nx", "--axis-tilt", 1.5, "--report", folder / "r.json"))


def test_a_cut_off_hdf5_file_is_named(copy):
    folder = copy("data_exchange")
    (folder / "scan.h5").write_bytes((folder / "scan.h5").read_bytes()[:9000])
    assert re.fullmatch(r".*scan.h5: it is not HDF5, is cut off.*\n", refusal(folder))


def test_hdf5_frames_that_would_read_as_zeros_are_refused(copy):
    folder = copy("data_exchange")
    (folder / "scan.h5").rename(folder / "frames.raw")
    layout = h5py.VirtualLayout((90, 64, 72), np.uint16)
    layout[:] = h5py.VirtualSource("frames.raw", "exchange/data", (90, 64, 72))
    with h5py.File(folder / "scan.h5", "w") as file:
        file.create_virtual_dataset("exchange/data", layout)
    assert info(folder, "--pixel", 1)["corrections"]["open_beam"] > 30000
    (folder / "frames.raw").unlink()
    assert "frames.raw, which is missing" in refusal(folder, "--pixel", 1)
    with h5py.File(folder / "scan.h5", "w") as file:
        file.create_dataset("exchange/data", (9000, 30000, 30000), np.uint16, chunks=True)
    assert "never written" in refusal(folder, "--pixel", 1)


def test_data_exchange_in_sinogram_order_takes_a_cone_from_the_flags(tmp_path):
    (tmp_path / "scan").mkdir()
    with h5py.File(tmp_path / "scan" / "a.h5", "w") as file:
        file["exchange/data"] = counts(Room().project(turn())).swapaxes(0, 1)
        file["exchange/data"].attrs["axes"] = "y:theta:x"
        file["exchange/theta"] = turn()
    check(reconstruct(tmp_path / "scan", *writers.PLAIN, "--axis-offset", 0))


def test_a_real_nikon_file_is_understood(data, tmp_path):
    """Only the sizes of the scan are changed."""
    shutil.copy(data / "metadata/nikon-xtekct/axitom-2016.xtekct", tmp_path)
    edit(tmp_path, "*.xtekct", rb"(Pixels[XY])=2000", rb"\1=20")
    edit(tmp_path, "*.xtekct", rb"Projections=3142", b"Projections=12")
    edit(tmp_path, "*.xtekct", rb"AngularStep=0.1", b"AngularStep=29.9")
    writers.write_series(tmp_path, "scan_{:04d}.tif", np.ones((12, 20, 20), np.uint16), first=1)
    found = info(tmp_path)
    assert found["volume"]["spacing"][0] == pytest.approx(0.0136091712918298)  # its VoxelSizeX
    assert found["corrections"]["open_beam"] == 60000
    assert not found["geometry"]["centre_known"] and not found["warnings"]


def test_a_scan_simulated_through_real_rx_solutions_files_is_right(data, tmp_path):
    """Every eighth view of a real table, on a coarse panel with pixels that are not square."""
    real, folder = data / "metadata/rx-solutions/al-part", tmp_path / "scan"
    lines = (real / "geom.csv").read_text().splitlines()
    table = np.array([line.split(";")[1:13] for line in lines[2::8]], float)
    spheres = [(2.2 * centre + [0, 0, -145], 2.2 * r, a) for centre, r, a in SPHERES]
    writers.rx_images(folder, table, (110, 64), 1.6, spheres)
    (folder / "geom.csv").write_text("\n".join(lines[:2] + lines[2::8]))
    shutil.copyfile(real / "unireconstruction.xml", folder / "unireconstruction.xml")
    edit(folder, "*.xml", rb'images="1120"', b'images="140"')
    volume = reconstruct(folder)
    assert "drift of up to 0.75 pixel" in volume.messages
    check(volume, spheres)
