"""HDF5 in any layout and compression, sinograms, and angles as people type them."""

import json

import h5py
import hdf5plugin
import numpy as np
import pytest
import tifffile

from tests.scanners.simulation import Room, check, counts, reconstruct, refusal, turn
from tests.scanners.writers import gains, write_series
from tests.support.program import read_report

ANGLES = turn(40, 180)
ROOM = Room(parallel=True, pitch=0.6, columns=61, rows=53)
BEAM = 30000 * gains((53, 61))
VIEWS = counts(ROOM.project(ANGLES), BEAM, dark=900)
FLATS = counts(np.zeros((2, 1, 1)), BEAM, dark=900)
DARKS = np.full_like(FLATS, 900)
FRAMES = np.concatenate([FLATS, DARKS, VIEWS])
KEYS, ALL_ANGLES = [1, 1, 2, 2] + [0] * 40, np.pad(ANGLES, (4, 0))
QUICK = ["--parallel", "--pixel", 0.6, "--axis-offset", 0, "--no-checks", "--slices", "14,16"]


def write(path, datasets, classes=None, **storage):
    path.parent.mkdir(exist_ok=True)
    with h5py.File(path, "w") as file:
        for name, values in datasets.items():
            if isinstance(values, h5py.ExternalLink | h5py.SoftLink):
                file[name] = values
            else:
                file.create_dataset(name, data=values, **storage)
        for name, nx_class in (classes or {}).items():
            file[name].attrs["NX_class"] = nx_class
    return path


def nxtomo(frames=FRAMES, keys=KEYS, angles=ALL_ANGLES, entry="entry"):
    detector = f"{entry}/instrument/detector"
    parts = {f"{detector}/data": frames, f"{detector}/image_key": keys}
    return parts | {f"{entry}/sample/rotation_angle": angles}


@pytest.fixture(scope="module")
def is_right(tmp_path_factory):
    path = write(tmp_path_factory.mktemp("standard") / "scan.nxs", nxtomo())
    expected = reconstruct(path, *QUICK).voxels

    def compare(path, *flags):
        volume = reconstruct(path, *QUICK, *flags)
        np.testing.assert_allclose(volume.voxels, expected, atol=2e-6)
        assert "warning" not in volume.messages
        return volume.messages

    return compare


FILTERS = {
    "lzf": {"compression": "lzf", "shuffle": True},
    "lz4": hdf5plugin.LZ4(nbytes=1000),
    "zstd": hdf5plugin.Zstd(),
    "blosc": hdf5plugin.Blosc(cname="zstd", shuffle=hdf5plugin.Blosc.BITSHUFFLE),
    "bitshuffle": hdf5plugin.Bitshuffle(cname="none"),
    "bitshuffle_lz4": hdf5plugin.Bitshuffle(cname="lz4"),
    "bitshuffle_zstd": hdf5plugin.Bitshuffle(nelems=512, cname="zstd"),
}


@pytest.mark.parametrize("name", FILTERS)
def test_a_compression_is_built_in(tmp_path, monkeypatch, is_right, name):
    monkeypatch.setenv("HDF5_PLUGIN_PATH", str(tmp_path / "none"))
    is_right(write(tmp_path / "scan.nxs", nxtomo(), **FILTERS[name]))


def test_another_compression_is_named(tmp_path, monkeypatch):
    monkeypatch.setenv("HDF5_PLUGIN_PATH", str(tmp_path / "none"))
    path = write(tmp_path / "scan.nxs", nxtomo(), **hdf5plugin.BZip2())
    assert 'filter 307 "bzip2"' in refusal(path)


APART = {"flat": FLATS, "dark": DARKS}
LAYOUTS = {
    "keys_apart": {"e/cam/data": FRAMES, "e/i/image_key": KEYS, "e/stage/ss_rot": ALL_ANGLES},
    "angles_of_views": nxtomo(angles=ANGLES),
    "top": {"projections": VIEWS, "angles": np.radians(ANGLES), "tilt_angle": 0 * ANGLES} | APART,
    "groups": {"tomo/data": VIEWS, "tomo/theta/value": ANGLES, "darks/data": DARKS[0]}
    | {"flats/before": FLATS[0], "flats/after": FLATS[1], "loop": h5py.SoftLink("/")},
    "sinograms": {"x": VIEWS.swapaxes(0, 1), "omega": ANGLES} | APART,
    "one_each": {f"a/view_{k}": view for k, view in enumerate(VIEWS)} | {"theta": ANGLES} | APART,
    "parts": {"data_000001": VIEWS[:25], "data_000002": VIEWS[25:], "phi": ANGLES} | APART,
}


@pytest.mark.parametrize("name", LAYOUTS)
def test_a_layout_is_found(tmp_path, is_right, name):
    is_right(write(tmp_path / "scan" / "a.h5", LAYOUTS[name]).parent)


def test_groups_are_found_by_their_class(tmp_path):
    frames = np.concatenate(
        [FLATS, DARKS, counts(Room(columns=61, rows=53).project(turn()), BEAM, 900)]
    )
    write(tmp_path / "frames.h5", {"data": frames})
    link, keys = h5py.ExternalLink("frames.h5", "data"), [1, 1, 2, 2] + [0] * 90
    lengths = {
        "s/i/camera/x_pixel_size": 1.2,
        "s/i/camera/distance": 150,
        "s/i/tube/distance": -150,
    }
    parts = {"s/i/camera/data": link, "s/plot/data": link, "s/i/camera/image_key": keys}
    parts |= {"s/rock/rotation_angle": np.pad(turn(), (4, 0))} | lengths
    classes = {"s": "NXentry", "s/i/camera": "NXdetector", "s/i/tube": "NXsource"}
    with h5py.File(write(tmp_path / "a.nxs", parts, classes | {"s/rock": "NXsample"}), "a") as file:
        for name in lengths:
            file[name].attrs["units"] = "mm"
    volume = reconstruct(tmp_path / "a.nxs", "--axis-offset", 0)
    assert "from /s/i/camera/data" in volume.messages
    check(volume)


def test_what_is_in_doubt_is_refused_until_it_is_named(tmp_path, is_right):
    two = write(tmp_path / "two.nxs", nxtomo(FRAMES // 2, entry="a") | nxtomo(entry="b"))
    assert "could be /a/instrument/detector/data or /b/instrument/detector/data" in refusal(two)
    assert "it has no c; images are in /a/" in refusal(two, "--dataset", "c")
    is_right(two, "--dataset", "b")
    odd = write(
        tmp_path / "odd.h5", {"x": VIEWS, "y": FLATS, "z": DARKS, "phi": ANGLES, "omega": -ANGLES}
    )
    assert "angles could be /omega or /phi" in refusal(odd)
    is_right(odd, "--angles", f"{odd}:/phi", "--flat", f"{odd}:y", "--dark", f"{odd}:/z")


def test_what_a_file_lacks_is_warned_of(tmp_path):
    messages = reconstruct(write(tmp_path / "a.h5", {"x": VIEWS}), "--slices", 20).messages
    assert all(f"[{what}-assumed]" in messages for what in ("angles", "beam", "pixel"))


def test_flats_and_angles_come_from_other_files(tmp_path, is_right):
    scan = write(tmp_path / "scan" / "1.nxs", nxtomo(VIEWS, KEYS[4:], 0 * ANGLES))
    keyed = write(tmp_path / "2.nxs", nxtomo())
    angles = ["--angles", f"{keyed}:entry/sample/rotation_angle"]
    assert "44 values for 40 frames" in refusal(scan, *angles)
    np.savetxt(tmp_path / "angles.txt", ANGLES)
    angles = ["--angles", tmp_path / "angles.txt"]
    is_right(scan, *angles, "--flat", keyed, "--dark", keyed)
    write(scan.parent / "flats.nxs", nxtomo(FLATS, [0, 0], [0, 0]))
    write(scan.parent / "darks.h5", {"frames": DARKS})
    assert "flats.nxs are taken" in is_right(scan.parent, *angles)
    write(scan.parent / "3.nxs", {"x": 0})
    assert "another scan's" in reconstruct(scan, *QUICK, *angles).messages


@pytest.fixture(scope="module")
def images(tmp_path_factory):
    folder = tmp_path_factory.mktemp("images")
    write_series(folder / "proj", "p{:02d}.tif", VIEWS)
    write_series(folder / "Flat_Before", "{}.tif", FLATS)
    write_series(folder / "darks", "{}.tif", DARKS)
    return folder


TYPED = {
    "commas": ",".join(map(str, ANGLES)),
    "spaces": "# scan 7\nangles: " + " ".join(f"{a:g}" for a in ANGLES),
    "decimal_commas": "; ".join(map(str, ANGLES)).replace(".", ","),
    "numpy": repr(ANGLES),
    "printed": str(ANGLES),
    "json": json.dumps({"angles": ANGLES.tolist()}, indent=1),
    "matlab": f"theta_rad = {np.radians(ANGLES).tolist()};",
    "converted": f"np.deg2rad({ANGLES.tolist()})",
    "wrapped": "\n".join(", ".join(map(str, ANGLES[k : k + 7])) for k in range(0, 40, 7)),
    "signs": "".join(f"{a}°\n" for a in ANGLES),
    "table": "n angle time\n" + "".join(f"{k} {a} {k + 500}\n" for k, a in enumerate(ANGLES)),
}


@pytest.mark.parametrize("name", TYPED)
def test_angles_are_read_as_typed(tmp_path, images, is_right, name):
    (tmp_path / "angles.txt").write_text(TYPED[name], encoding="utf-8")
    is_right(images / "proj", "--angles", tmp_path / "angles.txt")


def test_a_bad_angle_on_one_line_is_named(tmp_path, images):
    (tmp_path / "angles.txt").write_text("0.0,4.5,n/a,13.5")
    assert '"n/a" is no number' in refusal(
        images / "proj", *QUICK, "--angles", tmp_path / "angles.txt"
    )


def test_sinograms_give_the_volume_of_their_views(tmp_path, images, is_right):
    write_series(tmp_path / "rows", "sino_{}.tif", VIEWS.swapaxes(0, 1))
    flats = ["--flat", images / "Flat_Before", "--dark", images / "darks", "--arc", 180]
    is_right(tmp_path / "rows", "--sinograms", *flats)
    assert "[named-as-sinograms]" in reconstruct(tmp_path / "rows", *QUICK).messages


def test_one_image_is_a_sinogram_either_way_up(tmp_path):
    sinogram = ROOM.project(ANGLES)[:, 26].astype(np.float32)
    flags = ["--parallel", "--pixel", 0.6, "--arc", 180, "--axis-offset", 0]
    slices = []
    for axis, image in {"vertical": sinogram, "horizontal": sinogram.T}.items():
        tifffile.imwrite(tmp_path / "a.tif", image)
        slices += [reconstruct(tmp_path / "a.tif", *flags, "--axis", axis).voxels]
    np.testing.assert_allclose(*slices, atol=1e-6)
    assert slices[0][0, 25:35, 25:35].mean() == pytest.approx(0.02, rel=0.02)
    assert "a sinogram needs --parallel" in refusal(tmp_path / "a.tif")


def test_bare_pixels_that_are_described_wrongly_are_warned_of(tmp_path):
    counts(ROOM.project(ANGLES)).tofile(tmp_path / "a.raw")
    flags = [tmp_path / "a.raw", *QUICK, "--raw-type", "uint16", "--raw-size"]
    assert "raw-layout" not in reconstruct(*flags, "61,53").messages
    assert "rows exchanged" in reconstruct(*flags, "53,61").messages
    assert "other byte order" in reconstruct(*flags, "61,53", "--raw-big-endian").messages


REAL = {"tooth.h5": ([], 296 - 319.5), "neutron_sinogram.tif": (["--parallel"], -6.4)}


@pytest.mark.parametrize("name", REAL)
def test_a_real_file_needs_one_short_command(data, tmp_path, name):
    flags, offset = REAL[name]
    (tmp_path / name).symlink_to(data / "beamlines" / name)
    assert reconstruct(tmp_path / name, *flags).voxels.mean() > 0
    found = read_report(tmp_path / "volume.mha")["geometry"]["calibration"]["offset"]
    assert found["pixels"] == pytest.approx(offset, abs=0.5)
