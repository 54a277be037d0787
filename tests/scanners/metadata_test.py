"""Metadata are read right or named: lists, NXtomo, Data Exchange, TIFF's tags and keys."""

import shutil
from pathlib import Path

import h5py
import numpy as np
import pytest
import tifffile

from tests.scanners import writers
from tests.scanners.simulation import OPEN_BEAM, Room, counts, info, reconstruct, refusal, turn
from tests.scanners.writers import write_series

ROOM = Room(parallel=True, columns=24, rows=8, pitch=1.6)
FLAGS = ["--parallel", "--pixel", 1.6, "--axis-offset", 0, "--i0", OPEN_BEAM]
ANGLES = turn(40, 180)
VIEWS = counts(ROOM.project(ANGLES))
ORDER = np.random.default_rng(5).permutation(40)
DETECTOR = "instrument/detector/"


@pytest.fixture
def folder(tmp_path):
    (tmp_path / "scan").mkdir()
    return tmp_path / "scan"


@pytest.fixture(scope="module")
def clean(tmp_path_factory):
    folder = tmp_path_factory.mktemp("clean") / "scan"
    write_series(folder, "{}.tif", VIEWS)
    return reconstruct(folder, *FLAGS, "--arc", 180).voxels


def assert_close(volume, expected, tolerance=1e-4):
    assert abs(volume.voxels - expected).max() < tolerance * expected.max()


# The name of the view with that place in the turn and in time, its row, and the heading.
PAIRINGS = {
    "names": ("p{place}.tif", "C:\\data\\P{place}.TIF,{angle}", "file,angle"),
    "stems": ("p{place}.tif", "{angle};p{place}", ""),
    "renamed": ("p{place}.tif", "old_{place}.tif {angle}", ""),
    "row numbers": ("p{place}.tif", "{place},{angle}", "Projection,Angle (deg)"),
    "angle and counter": ("a_{angle:.2f}_{time:03d}.tif", "{angle}", ""),
    "angle alone": ("a_{angle}.tif", "{angle}", ""),
    "angle in two parts": ("a_{whole:03d}_{tenths}_{time:03d}.tif", "{angle}", ""),
    "labels": ("p{time}.tif", "Mon 10:{time},Projection,{time},angle: {angle},before: 9{time}", ""),
    "labels between spaces": ("p{time}.tif", "frame= {time} theta= {angle} mA= 2{time}", ""),
}


@pytest.mark.parametrize("case", PAIRINGS)
def test_a_list_is_paired_with_the_views_by_what_it_says(folder, clean, case):
    name, row, heading = PAIRINGS[case]
    rows = [heading]
    for time, place in enumerate(ORDER):
        angle = float(ANGLES[place])
        values = {"time": time, "place": place, "angle": angle}
        values |= {"whole": int(angle), "tenths": int(angle % 1 * 10)}
        tifffile.imwrite(folder / name.format(**values), VIEWS[place])
        rows.append(row.format(**values))
    (folder / "list.txt").write_text("\n".join(rows))
    volume = reconstruct(folder, *FLAGS, "--angles", folder / "list.txt")
    assert_close(volume, clean)
    assert ("[order-in-doubt]" in volume.messages) == (case == "renamed")


def test_a_sorted_list_fits_names_that_have_the_angle_before_a_counter(folder, clean):
    for time, place in enumerate(ORDER):
        tifffile.imwrite(folder / f"a_{ANGLES[place]:.1f}_{time}.tif", VIEWS[place])
    np.savetxt(folder / "list.txt", ANGLES)
    assert_close(reconstruct(folder, *FLAGS, "--angles", folder / "list.txt"), clean)


def test_a_view_that_a_list_of_names_lacks_is_named(folder):
    write_series(folder, "p{}.tif", VIEWS)
    (folder / "list.txt").write_text("".join(f"p{k + 1}.tif {a}\n" for k, a in enumerate(ANGLES)))
    assert "has no row for" in refusal(folder, *FLAGS, "--angles", folder / "list.txt")


def test_views_named_by_signed_angles_go_in_their_order(folder, clean):
    for angle, view in zip(ANGLES - 90, VIEWS, strict=True):
        tifffile.imwrite(folder / f"a_{angle}.tif", view)
    assert_close(reconstruct(folder, *FLAGS, "--arc", 180), clean)


def test_mirror_reflects_the_volume(folder, clean):
    write_series(folder, "{}.tif", VIEWS)
    assert_close(reconstruct(folder, *FLAGS, "--arc", 180, "--mirror"), clean[..., ::-1])


def test_the_axis_is_found_in_a_mirrored_scan_too(folder):
    write_series(folder, "{}.tif", counts(writers.ASKEW.project(turn())))
    plain = reconstruct(folder, *writers.PLAIN)
    assert_close(reconstruct(folder, *writers.PLAIN, "--mirror"), plain.voxels[..., ::-1], 0.01)


@pytest.mark.parametrize(
    ("store", "tags", "beam"),
    [
        (lambda views: 65535 - views, {"photometric": "miniswhite"}, OPEN_BEAM),
        (lambda views: views, {"photometric": "miniswhite"}, OPEN_BEAM),
        (lambda views: views // 2 + 32768, {"description": "cf=0\nc0=-32768.0\nc1=1.0"}, 20000),
        (lambda views: views // 2 + 100, {"description": "cf=0\nc0=-200\nc1=2"}, OPEN_BEAM),
    ],
    ids=["inverted", "only shown inverted", "signed", "calibrated"],
)
def test_tiff_tags_that_change_the_values_are_applied(folder, clean, store, tags, beam):
    if "description" in tags:
        tags = {"description": f"ImageJ=1.54\n{tags['description']}\n", "metadata": None}
    for number, view in enumerate(VIEWS):
        tifffile.imwrite(folder / f"p{number}.tif", store(view), **tags)
    assert_close(reconstruct(folder, *FLAGS[:-1], beam, "--arc", 180), clean, 1e-3)
    tifffile.imwrite(folder / "flat.tif", store(np.full_like(VIEWS[0], OPEN_BEAM)), **tags)
    assert_close(reconstruct(folder, *FLAGS[:-2], "--arc", 180), clean, 1e-3)


def write_hdf5(path, values):
    """A value may come with its attributes, or with its unit."""
    with h5py.File(path, "w") as file:
        for name, value in values.items():
            data, more = value if isinstance(value, tuple) else (value, {})
            if data is not None:
                file[name] = data
                file[name].attrs.update({"units": more} if isinstance(more, str) else more)
    return path


def nxtomo(folder, changes, views=VIEWS, flat=OPEN_BEAM):
    frames = np.concatenate([np.full_like(views[:1], flat), views])
    values = {DETECTOR + "data": frames, DETECTOR + "image_key": [1] + [0] * 40}
    values |= {DETECTOR + "x_pixel_size": (1.6, "mm")}
    values |= {"sample/rotation_angle": (np.r_[0, ANGLES], "degree")}
    entry = {f"entry/{name}": value for name, value in (values | changes).items()}
    return write_hdf5(folder / "scan.nx", entry)


def turned(**degrees):
    return {
        f"{DETECTOR}transformations/r{axis}": (
            angle,
            {"transformation_type": "rotation", "vector": np.eye(3)["xyz".index(axis)]},
        )
        for axis, angle in degrees.items()
    }


GRAVITY = {DETECTOR + "transformations/gravity": np.nan}
TIMES = {DETECTOR + "count_time": [0.5] + [1.0] * 40}


@pytest.mark.parametrize(
    ("changes", "views", "flat"),
    [
        (turned(x=180, y=0) | GRAVITY, VIEWS[:, ::-1], OPEN_BEAM),
        (turned(y=-180) | {DETECTOR + "x_flipped": 1}, VIEWS[:, :, ::-1], OPEN_BEAM),
        (turned(z=180), VIEWS[:, ::-1, ::-1], OPEN_BEAM),
        (turned(y=180, z=0) | GRAVITY, VIEWS[:, ::-1], OPEN_BEAM),
        (TIMES, VIEWS, OPEN_BEAM / 2),
        (TIMES | {"control/data": [0.2] * 41}, VIEWS, OPEN_BEAM / 2),
        (TIMES | {"control/data": [450] + [900] * 40}, VIEWS, OPEN_BEAM / 2),
        (
            {DETECTOR + "x_pixel_size": (16, "mm"), "sample/x_pixel_size": (1600, "µm")},
            VIEWS,
            OPEN_BEAM,
        ),
        ({"sample/rotation_angle": np.radians(np.r_[0, ANGLES])}, VIEWS, OPEN_BEAM),
    ],
    ids=["rx", "ry", "rz", "z up", "exposure", "current", "monitor", "optics", "radians"],
)
def test_nxtomo_is_read_as_it_says(folder, clean, changes, views, flat):
    volume = reconstruct(nxtomo(folder, changes, views, flat), "--axis-offset", 0)
    assert_close(volume, clean)
    assert "warning" not in volume.messages


@pytest.mark.parametrize(("position", "known"), [(2.0, False), (-2.0, False), (13.5, True)])
def test_nxtomos_axis_is_trusted_only_where_it_is_surely_a_column(folder, position, known):
    scan = nxtomo(folder, {DETECTOR + "x_rotation_axis_pixel_position": position})
    assert info(scan)["geometry"]["centre_known"] == known
    stated = reconstruct(scan, "--no-auto-centre").voxels
    assert_close(reconstruct(scan, "--axis-offset", position - 11.5 * known), stated)


def exchange(folder, changes):
    values = {"exchange/data": VIEWS, "exchange/theta": ANGLES}
    values |= {"exchange/data_white": np.full_like(VIEWS[:1], OPEN_BEAM)}
    values |= {"measurement/instrument/detector/pixel_size": (1.6, "mm")}
    return write_hdf5(folder / "scan.h5", values | changes)


@pytest.mark.parametrize(
    ("changes", "code"),
    [
        ({"exchange/theta": np.radians(ANGLES)}, "angles-in-radians"),
        (
            {"exchange/theta": 0 * ANGLES, "process/acquisition/rotation/step": 4.5},
            "angles-assumed",
        ),
        (
            {"exchange/theta": None, "exchange/phi": ANGLES}
            | {"exchange/data": (VIEWS, {"axes": "phi:y:x"})},
            "",
        ),
        ({"measurement/instrument/detector/pixel_size": 1600}, "unit-in-doubt"),
        ({"measurement/instrument/detector/pixel_size_x": 1600}, "unit-in-doubt"),
        ({"measurement/instrument/detector/pixel_size_x": 0.0016}, "unit-is-standard"),
    ],
)
def test_data_exchange_says_what_it_took(folder, clean, changes, code):
    volume = reconstruct(exchange(folder, changes), "--axis-offset", 0)
    assert_close(volume, clean)
    assert f"[{code}]" in volume.messages if code else "warning" not in volume.messages


@pytest.mark.parametrize(
    ("write", "changes", "words"),
    [
        (exchange, {"exchange/theta": None}, "from 0 to 180"),
        (
            exchange,
            {"measurement/instrument/detection_system/objective/magnification": 5},
            "optics",
        ),
        (nxtomo, turned(z=2), "transformations/rz is not applied"),
        (
            nxtomo,
            TIMES | {DETECTOR + "image_key": [2] + [0] * 40},
            "darks have a count_time of 0.5",
        ),
    ],
)
def test_what_an_hdf5_file_leaves_open_is_a_warning(folder, write, changes, words):
    assert any(words in warning for warning in info(write(folder, changes))["warnings"])


@pytest.mark.parametrize(
    ("chunks", "axes"),
    [((40, 1, 24), "theta"), ((7, 3, 5), "theta"), ((2, 8, 24), "theta"), ((3, 16, 24), "y")],
)
def test_any_chunking_gives_the_same_volume(folder, clean, chunks, axes):
    scan = exchange(folder, {"exchange/data": None})
    with h5py.File(scan, "a") as file:
        views = VIEWS if axes == "theta" else VIEWS.swapaxes(0, 1)
        data = file.create_dataset("exchange/data", data=views, chunks=chunks, compression="gzip")
        data.attrs["axes"] = "theta:y:x" if axes == "theta" else "y:theta:x"
    assert_close(reconstruct(scan, "--axis-offset", 0, "--slab-slices", 3), clean)


def bytes_read_by_children():
    return int(Path("/proc/self/io").read_text().split()[1])


@pytest.mark.parametrize("virtual", [False, True])
def test_chunks_of_sinograms_are_not_read_again_for_each_view(folder, virtual):
    views = np.random.default_rng(1).integers(9000, 19000, (128, 64, 128), np.uint16)
    scan = exchange(folder, {f"exchange/{name}": None for name in ("data", "data_white", "theta")})
    with h5py.File(scan, "a") as file:
        name = "frames" if virtual else "exchange/data"
        data = file.create_dataset(name, data=views, chunks=(128, 1, 128), compression="gzip")
        if virtual:
            layout = h5py.VirtualLayout(views.shape, views.dtype)
            layout[:] = h5py.VirtualSource(data)
            file.create_virtual_dataset("exchange/data", layout)
    before = bytes_read_by_children()
    reconstruct(scan, "--axis-offset", 0, "--spacing", 20)
    assert views.nbytes < bytes_read_by_children() - before < 16 * views.nbytes


@pytest.fixture(scope="module")
def vendors(tmp_path_factory):
    root = tmp_path_factory.mktemp("vendors")
    for name in ("phoenix", "nikon", "skyscan", "rx_solutions", "on_board_imager"):
        getattr(writers, name)(root / name)
    return root


@pytest.mark.parametrize(
    ("vendor", "pattern", "before", "text", "outcome"),
    [
        ("phoenix", "*.pca", "[CT]", "[Helixscan]\nActive=1\n", "Helixscan"),
        ("phoenix", "*.pca", "[CT]", "[Helixscan]\nActive=0\n[DetectorShift]\nEnable=1\n", None),
        ("phoenix", "*.pca", "FOD", "Swing=2\n", "Swing=2"),
        ("nikon", "*.xtekct", "Units", "HelicalPitch=0.5\n", "HelicalPitch"),
        ("nikon", "*.xtekct", "Units", "DetectorSlant=1\n", "DetectorSlant=1"),
        ("skyscan", "*.log", "Camera binning", "Image Flip=ON\n", "Image Flip=ON"),
        ("skyscan", "*.log", "Camera binning", "Type Of Motion=SPIRAL\n", "Type Of Motion"),
        ("rx_solutions", "*.xml", "tiltZ", 'keystone="0.1" ', "keystone=0.1"),
        ("on_board_imager", "*.xml", "<FanType>", "<ImagerTilt>2</ImagerTilt>", "ImagerTilt=2"),
    ],
)
def test_a_key_that_may_change_the_geometry_is_named(
    vendors, tmp_path, vendor, pattern, before, text, outcome
):
    """Another orbit is refused until it is ignored by name. Any other key is a warning."""
    folder = shutil.copytree(vendors / vendor, tmp_path / "scan")
    (path,) = folder.glob(pattern)
    path.write_text(path.read_text().replace(before, text + before, 1))
    if outcome and "=" not in outcome:
        assert f"--ignore '{outcome}'" in refusal(folder)
    warnings = info(folder, "--ignore", outcome or "nothing")["warnings"]
    warnings = [warning for warning in warnings if "no air scan" not in warning]
    assert len(warnings) == bool(outcome) and all(outcome in warning for warning in warnings)
