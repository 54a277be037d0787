"""A folder of images, the flags that describe it, the corrections, the volume, and `info`."""

import json
import shutil
import struct

import numpy as np
import pytest
import tifffile

from tests.scanners.simulation import (
    BODY,
    OPEN_BEAM,
    Room,
    check,
    counts,
    info,
    reconstruct,
    refusal,
    turn,
)
from tests.scanners.writers import PLAIN, gains, write_series
from tests.support.program import conebeam

CENTRED = [*PLAIN, "--axis-offset", 0]
INTEGRALS = Room().project(turn())
VIEWS = counts(INTEGRALS)


@pytest.fixture(scope="module")
def original(tmp_path_factory):
    folder = tmp_path_factory.mktemp("clean") / "scan"
    write_series(folder, "p{:04d}.tif", VIEWS)
    return folder


@pytest.fixture(scope="module")
def clean(original):
    return reconstruct(original, *CENTRED)


@pytest.fixture
def folder(tmp_path):
    return tmp_path / "scan"


def test_the_default_volume_is_the_field_of_view_with_slices_along_z(original, clean):
    check(clean)
    found = info(original, *CENTRED)
    assert found["corrections"]["open_beam"] == pytest.approx(OPEN_BEAM, rel=1e-3)
    assert found["volume"]["spacing"] == pytest.approx([0.6] * 3)
    assert found["volume"]["direction"] == [1, 0, 0, 0, 1, 0, 0, 0, 1]
    radius = 150 * np.sin(np.arctan(35.5 * 1.2 / 300))
    assert radius <= clean.points[0, 0, -1, 0] < radius + 0.6
    assert found["volume"]["size"] == list(clean.voxels.shape[::-1]) == [72, 72, 64]
    assert found["run"]["disk"] >= found["volume"]["bytes"] == clean.voxels.nbytes
    assert found["run"]["host_memory"] > clean.voxels.nbytes


def test_info_prints_what_it_understood(original):
    text = conebeam("info", original, *PLAIN, "--hardware", "cpu").stdout
    for part in ["90 of 72 x 64 uint16", "150 mm to the axis", "steps of 4 ", "counterclockwise"]:
        assert part in text
    assert "72 x 72 x 64 voxels" in text and "Memory" in text and "Disk" in text


def test_unpadded_numbers_strays_and_a_repeated_last_view_change_nothing(folder, clean):
    write_series(folder, "white oak é {}.TIF", [*VIEWS, counts(INTEGRALS[0], seed=5)], first=1)
    (folder / "white oak é 7.TIF").rename(folder / "White Oak é 7.tif")
    write_series(folder, "white oak é {} preview.tif", VIEWS[:, ::2, ::2], first=1)
    tifffile.imwrite(folder / "overview.tif", VIEWS[0, ::2])
    for name in ["Thumbs.db", "._white oak é 1.TIF", "notes.log"]:
        (folder / name).write_bytes(b"\xd0\xcf\x11\xe0")
    volume = reconstruct(folder, *CENTRED)
    assert np.array_equal(volume.voxels, clean.voxels)
    assert "repeats the first" in volume.messages and "overview.tif" in volume.messages


@pytest.mark.parametrize("repeated", [0, 1])
def test_of_views_whose_steps_drown_in_noise_only_a_copy_is_a_repeat(folder, repeated):
    views = counts(Room(columns=18, rows=16, pitch=4.8).project(turn(720)))
    folder.mkdir()
    tifffile.imwrite(folder / "all.tif", np.concatenate([views, views[:repeated]]))
    assert info(folder, *PLAIN)["projections"]["views"] == 720


@pytest.mark.parametrize("repeated", [0, 1])
def test_a_repeated_view_is_told_from_a_fine_step_though_the_panel_drifts(folder, repeated):
    steps = np.arange(720 + repeated)[:, None, None]
    phases = np.random.default_rng(6).uniform(0, 2 * np.pi, (32, 36))
    drift = (gains((32, 36)) - 1) * 0.2 * steps / 720
    folder.mkdir()
    tifffile.imwrite(
        folder / "all.tif", counts(1 + 0.2 * np.sin(np.radians(4 * steps) + phases) + drift)
    )
    assert info(folder, *PLAIN)["projections"]["views"] == 720


def test_shuffled_views_with_their_angles_give_the_same_volume(folder, clean):
    order = np.random.default_rng(3).permutation(90)
    write_series(folder, "p{}.tif", VIEWS[order])
    rows = [f"{k};{angle:.1f}".replace(".", ",") for k, angle in enumerate(turn()[order])]
    (folder / "angles.csv").write_bytes("\r\n".join(["\ufeffNr;Angle", "", *rows, ";"]).encode())
    level = ["--i0", info(folder, *PLAIN)["corrections"]["open_beam"]]
    volume = reconstruct(folder, *CENTRED, *level, "--angles", folder / "angles.csv")
    assert abs(volume.voxels - clean.voxels).max() < 0.01 * BODY


@pytest.mark.parametrize("clockwise", [False, True])
@pytest.mark.parametrize("horizontal", [False, True])
def test_a_short_scan_across_zero_is_right_in_both_senses(folder, clockwise, horizontal):
    angles = (300 + turn(84, 210)) * (-1 if clockwise else 1)
    views = counts(Room(panel_x=-3.6, lean_x=4).project(angles))
    write_series(folder, "{}.tif", np.rot90(views, -horizontal, axes=(1, 2)))
    flags = ["--arc", 210, "--first-angle", 300, "--axis-offset", 3, "--axis-tilt", 4]
    flags += ["--clockwise"] * clockwise + ["--axis", "horizontal"] * horizontal
    check(reconstruct(folder, *PLAIN, *flags))


@pytest.mark.parametrize("as_intensities", [False, True])
def test_real_numbers_are_line_integrals_or_intensities(folder, as_intensities):
    write_series(folder, "{}.tif", np.float32(np.exp(-INTEGRALS) if as_intensities else INTEGRALS))
    volume = reconstruct(folder, *CENTRED)
    check(volume)
    assert ("taken as intensities" in volume.messages) == as_intensities


def test_flats_darks_and_defects_follow_the_crop_and_the_binning(folder, tmp_path):
    beam = OPEN_BEAM * gains((128, 144))
    views = counts(Room(columns=144, rows=128, pitch=0.6).project(turn()), beam, dark=900)
    defects = np.zeros((128, 144), np.uint8)
    defects[:, 75] = defects[60:62, 40:43] = 1
    views[:, defects == 1] = 900
    write_series(folder, "{}.tif", views)
    write_series(tmp_path, "a{}.tif", counts(np.zeros((4, 1, 1)), beam, dark=900))
    write_series(tmp_path / "b", "{}.tif", np.full((2, 128, 144), 900, np.uint16))
    tifffile.imwrite(tmp_path / "c.tif", defects)
    flags = [
        "--flat",
        tmp_path / "a*.tif",
        "--dark",
        tmp_path / "b",
        "--defects",
        tmp_path / "c.tif",
    ]
    flags += ["--sid", 150, "--sdd", 300, "--pixel", 0.6, "--axis-offset", 0]
    volume = reconstruct(folder, *flags, "--bin", 2, "--lowercrop", "3,5,1", "--uppercrop", "2,0")
    assert volume.spacing == pytest.approx(0.6)
    check(volume)


def test_outliers_beam_hardening_and_hounsfield_units(folder):
    views = counts(np.sqrt(1 + 2 * INTEGRALS) - 1)
    views[np.random.default_rng(4).random(views.shape) < 0.001] = 100
    write_series(folder, "{}.tif", views)
    flags = ["--remove-outliers", 0.5, "--beam-hardening", "0,1,0.5", "--hounsfield", BODY]
    volume = reconstruct(folder, *CENTRED, *flags, "--i0", OPEN_BEAM)
    volume.voxels = BODY * (1 + volume.voxels / 1000)
    check(volume)


def test_a_region_and_slices_are_that_part_of_the_whole(original, clean):
    part = reconstruct(original, *CENTRED, "--region", "10,39,20,71", "--slices", "30,33")
    assert part.points == pytest.approx(clean.points[30:34, 20:72, 10:40])
    assert abs(part.voxels - clean.voxels[30:34, 20:72, 10:40]).max() < 1e-4 * BODY


def test_fov_keeps_the_wide_field_of_a_half_fan_scan(folder):
    write_series(folder, "{}.tif", counts(Room(columns=48, panel_x=18).project(turn())))
    volume = reconstruct(folder, *PLAIN, "--axis-offset", -15, "--fov")
    check(volume)
    radius = 150 * np.sin(np.arctan(38.5 * 1.2 / 300))
    distance = np.hypot(volume.points[32, ..., 0], volume.points[32, ..., 1])
    assert volume.voxels[32][distance < radius - 0.6].all()
    assert not volume.voxels[32][distance > radius + 0.6].any()


@pytest.mark.parametrize(("columns", "tilt", "half_fan"), [(72, 4, False), (54, 0, True)])
def test_a_small_offset_gets_half_fan_weights_only_if_the_object_overhangs(
    folder, columns, tilt, half_fan
):
    write_series(
        folder, "{}.tif", counts(Room(columns=columns, panel_x=5.4, lean_x=tilt).project(turn()))
    )
    check(reconstruct(folder, *PLAIN, "--axis-offset", -4.5, "--axis-tilt", tilt))
    report = json.loads((folder.parent / "volume.mha.json").read_text())
    assert report["geometry"]["displaced_detector"] == half_fan


def test_calibration_widens_the_volume_of_a_half_fan_scan(folder):
    write_series(folder, "{}.tif", counts(Room(columns=48, panel_x=9.6).project(turn())))
    volume = reconstruct(folder, *PLAIN)
    check(volume)
    assert volume.voxels.shape[2] == pytest.approx(48 + 2 * 8, abs=1)


def test_elekta_images_work_as_in_rtks_recipe(folder, tmp_path):
    """The files have no pitch, and stand for a panel of 409.6 mm."""
    folder.mkdir()
    scale = 409.6 / 72 / 1.2
    views = counts(Room(rows=72).project(-turn()))[:, ::-1].astype(int)
    for number, view in enumerate(views):
        header = struct.pack("<3HI6H", 0x7000, 68, 100, 0, 32, 1, 1, 72, 72, 1).ljust(32, b"\0")
        stored = np.maximum(65536 - view * 65536 // OPEN_BEAM, 1).astype("<u2")
        (folder / f"{number}.his").write_bytes(
            (header + b"\4").ljust(100, b"\0") + stored.tobytes()
        )
    geometry, output = tmp_path / "g.xml", tmp_path / "out.mha"
    conebeam("geometry", "-n", 90, "--sid", 150 * scale, "--sdd", 300 * scale, "-o", geometry)
    grid = ["--size", 4, "--spacing", 8]
    conebeam("fdk", "-g", geometry, "-p", folder, "-r", r"\.his", "-o", output, *grid)
    voxels = np.frombuffer(output.read_bytes()[-256:], "<f4")
    assert voxels.mean() * scale == pytest.approx(BODY, rel=0.02)


@pytest.mark.parametrize(
    ("damage", "message"),
    [
        (lambda f: (f / "p0031.tif").unlink(), "p0031.tif: this view is missing"),
        (lambda f: shutil.copy(f / "p0001.tif", f / "p0500.tif"), "the next is p0500.tif"),
        (lambda f: shutil.copy(f / "p0001.tif", f / "p1.tif"), "has the same number as"),
        (lambda f: tifffile.imwrite(f / "p0031.tif", VIEWS[0, 1:]), "p0031.tif: has 72 x 63"),
        (lambda f: tifffile.imwrite(f / "flat.tif", VIEWS[0, 1:]), "flat.tif: has 72 x 63"),
        (lambda f: (f / "p0031.tif").write_bytes(b""), "p0031.tif: the file is empty"),
        (lambda f: write_series(f, "q{}.tif", VIEWS), "pick them with --regexp"),
        (lambda f: [path.unlink() for path in f.iterdir()], "found no images"),
    ],
)
def test_an_extra_missing_or_odd_file_is_named(original, folder, damage, message):
    damage(shutil.copytree(original, folder))
    assert message in refusal(folder, *PLAIN)


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        (["--sid", 150], "needs --sdd --pixel"),
        ([*PLAIN, "--parallel"], "--parallel cannot be given with --sid"),
        (
            [*PLAIN, "--slices", "60,64"],
            "--slices: 60 to 64 is no range within the volume's 0 to 63",
        ),
        ([*PLAIN, "--flat", "none*.tif"], "--flat: none*.tif: there is no such image"),
        ([*PLAIN, "--flat", "a.tif", "--i0", 5], "--flat cannot be given with --i0"),
    ],
)
def test_wrong_flags_are_named(original, flags, message):
    assert message in refusal(original, *flags)


def test_a_list_of_the_wrong_length_gives_both_counts(original, tmp_path):
    np.savetxt(tmp_path / "angles.txt", turn(89))
    message = refusal(original, *PLAIN, "--angles", tmp_path / "angles.txt")
    assert "angles.txt: lists 89 views, but there are 90" in message


def test_an_output_that_is_a_flat_is_refused(original, folder):
    tifffile.imwrite(shutil.copytree(original, folder) / "flat.tif", VIEWS[0])
    conebeam("fdk", folder, *CENTRED, "-o", folder / "flat.tif", expect=1)
    assert np.array_equal(tifffile.imread(folder / "flat.tif"), VIEWS[0])
