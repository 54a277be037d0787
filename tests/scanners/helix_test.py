"""Folders of helical scans, and of cylindrical detectors."""

import re

import numpy as np
import pytest

from tests.scanners.simulation import (
    BODY,
    OPEN_BEAM,
    SPHERES,
    Room,
    check,
    counts,
    info,
    line_integrals,
    reconstruct,
    refusal,
    turn,
)
from tests.scanners.writers import PLAIN, phoenix, skyscan, write_series

ROOM = Room(axis_x=1.4, rows=32)  # whose detector is 19.2 mm high at the axis
ANGLES = turn(160, 960)
RISE = 15.0


def project(room, angles, rise):
    """The object is at its own height in the middle of the scan."""
    heights = rise * abs(angles - angles[0]) / 360
    lifts = np.outer(heights - heights[-1] / 2, [0, 0, 1])
    views = (
        room.project([angle], [(centre + lift, *rest) for centre, *rest in SPHERES])
        for angle, lift in zip(angles, lifts, strict=True)
    )
    return counts(np.concatenate(list(views)))


def warnings_of(volume):
    return [line for line in volume.messages.splitlines() if "warning" in line]


@pytest.fixture(scope="module")
def plain(tmp_path_factory):
    folder = tmp_path_factory.mktemp("helix") / "scan"
    write_series(folder, "p{:04d}.tif", project(ROOM, -ANGLES, -RISE))
    return folder


def test_a_plain_folder_needs_the_rise_and_its_axis_and_direction_are_found(plain):
    volume = reconstruct(plain, *PLAIN, "--arc", 960, "--helix", -RISE, "--strict")
    check(volume)
    assert "--clockwise" in volume.messages
    assert 40 < np.ptp(volume.points[..., 2]) < 52
    helix = info(plain, *PLAIN, "--arc", 960, "--helix", -RISE)["geometry"]["helix"]
    assert helix == pytest.approx({"turns": 954 / 360, "feed": RISE})
    assert "needs --arc" in refusal(plain, *PLAIN, "--helix", RISE)


def test_the_rise_is_measured_and_can_be_typed_back(plain):
    flags = [*PLAIN, "--arc", 960, "--clockwise", "--axis-offset", 2.33, "--slices", 40]
    measured = reconstruct(plain, *flags, "--helix", "auto")
    rise = re.search(r"--helix (\S+)", measured.messages)[1]
    assert float(rise) == pytest.approx(-RISE, abs=0.2)
    typed = reconstruct(plain, *flags, "--helix", rise)
    np.testing.assert_allclose(typed.voxels, measured.voxels, atol=1e-6)


@pytest.mark.parametrize("flicker", [0, 0.05])
def test_the_beam_of_a_helix_is_unsteady_only_if_it_flickers(tmp_path, flicker):
    gains = 1 + flicker * np.random.default_rng(2).standard_normal((len(ANGLES), 1, 1))
    views = (project(ROOM, ANGLES, RISE) * gains).astype(np.uint16)
    write_series(tmp_path / "scan", "p{:04d}.tif", views)
    flags = [*PLAIN, "--arc", 960, "--helix", RISE, "--i0", OPEN_BEAM, "--spacing", 2]
    assert ("unsteady-beam" in reconstruct(tmp_path / "scan", *flags).messages) == (flicker > 0)


def test_stripes_do_not_move_the_axis_of_a_helix(tmp_path):
    views = project(ROOM, ANGLES, RISE)
    middle = views.shape[2] // 2
    striped = np.s_[:, :, middle - 20 : middle + 20 : 5]
    views[striped] = 0.95 * views[striped]
    write_series(tmp_path / "scan", "p{:04d}.tif", views)
    volume = reconstruct(tmp_path / "scan", *PLAIN, "--arc", 960, "--helix", RISE, "--slices", 40)
    offset = float(re.search(r"--axis-offset (\S+)", volume.messages)[1])
    assert offset == pytest.approx(2.33, abs=0.15)


def test_the_padding_of_a_truncated_helix_is_fitted(tmp_path):
    """The detector is 19 mm wide at the axis, and the body 28 mm."""
    write_series(tmp_path / "scan", "p{:04d}.tif", project(Room(columns=32, rows=32), ANGLES, RISE))
    flags = [*PLAIN, "--arc", 960, "--helix", RISE, "--axis-offset", 0, "--i0", OPEN_BEAM]
    volume = reconstruct(tmp_path / "scan", *flags, "--counterclockwise", "--pad", "auto")
    middle = np.linalg.norm(volume.points * [1, 1, 4], axis=-1) < 7
    assert volume.voxels[middle].mean() == pytest.approx(BODY, rel=0.05)


def test_a_skyscan_spiral_is_measured(tmp_path):
    folder = tmp_path / "scan"
    skyscan(folder, files=2)
    views = project(Room(axis_x=1.4, lean_x=0.3, panel_z=3.0), turn(101, 606), 2.5 * RISE)
    unused = views[:1]  # The reader leaves out a scan's last file.
    write_series(folder, "bone_{:08d}.tif", np.concatenate([views, unused])[:, :, ::-1])
    log = (folder / "bone_.log").read_text().replace("ROUND", "SPIRAL")
    (folder / "bone_.log").write_text(log.replace("=  2", "=102").replace("=4.0", "=6.0"))
    volume = reconstruct(folder)
    check(volume)
    assert not warnings_of(volume)


def test_a_phoenix_helix_is_measured(tmp_path):
    folder = tmp_path / "scan"
    phoenix(folder)
    angles = turn(91, 546)
    write_series(folder, "plug{:05d}.tif", project(Room(axis_x=1.4), -angles, -2 * RISE), first=1)
    (folder / "plug.pcp").unlink()
    text = (folder / "plug.pca").read_text().replace("Sector=360.0", "Sector=540")
    (folder / "plug.pca").write_text(text + "[Trajectory]\nActive=1\n")
    volume = reconstruct(folder)
    check(volume)
    assert not warnings_of(volume)


def test_a_plain_folder_may_have_a_cylindrical_detector(tmp_path):
    """The fan is 39 degrees wide, and the axis is two columns off the middle."""
    room, arcs = Room(sod=64, sdd=128), (np.arange(72) - 37.5) * 1.2 / 128
    heights = (31.5 - np.arange(64))[:, None] * 1.2
    pixels = np.stack(np.broadcast_arrays(128 * np.sin(arcs), 128 * np.cos(arcs) - 64, heights), -1)
    spheres = [(centre * [1, 1, 0.2], *rest) for centre, *rest in SPHERES]
    views = [
        line_integrals([0, -64, 0], pixels, [(room.place(c, angle), *rest) for c, *rest in spheres])
        for angle in turn()
    ]
    write_series(tmp_path / "scan", "p{:04d}.tif", counts(np.array(views)))
    flags = ["--sid", 64, "--sdd", 128, "--pixel", 1.2, "--detector-radius", 128, "--strict"]
    volume = reconstruct(tmp_path / "scan", *flags)
    check(volume, spheres)
    assert float(re.search(r"--axis-offset (\S+)", volume.messages)[1]) == pytest.approx(2, abs=0.1)
