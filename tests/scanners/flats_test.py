"""Which images become the flats and the darks, and what is said about the others."""

import numpy as np
import pytest
import tifffile

from tests.scanners.simulation import Room, counts, info, reconstruct, turn
from tests.scanners.writers import gains, write_series

ROOM = Room(columns=48, rows=16, pitch=1.8)
FLAGS = ["--sid", 150, "--sdd", 300, "--pixel", 1.8, "--axis-offset", 0]
BEAM, DARK = 30000 * gains((16, 48)), 2000
INTEGRALS = ROOM.project(turn(48))
VIEWS = counts(INTEGRALS, BEAM, DARK)
FLAT, DARKS = np.uint16(BEAM + DARK), np.full((2, 16, 48), DARK, np.uint16)
OTHER = counts(ROOM.project(turn(48), [(np.array([9.0, 4, 0]), 9, 0.03)]), BEAM, DARK)
WIDE = [(np.zeros(3), 50, 0.015)]
USUAL = {"p{}.tif": VIEWS, "flat{}.tif": [FLAT] * 3, "dark{}.tif": DARKS}


def lay_out(root, series):
    for pattern, images in series.items():
        write_series((root / pattern).parent, pattern.split("/")[-1], images)
    return root


def codes(messages):
    return {line.rsplit("[")[-1][:-1] for line in messages if line.endswith("]")}


@pytest.fixture(scope="module")
def clean(tmp_path_factory):
    return reconstruct(lay_out(tmp_path_factory.mktemp("clean") / "scan", USUAL), *FLAGS).voxels


BESIDE = {"Tomo/a_{}.tif": VIEWS, "Flat_Before/b_{}.tif": [FLAT], "Dark_After/c_{}.tif": DARKS}


@pytest.mark.parametrize(
    ("series", "given", "code"),
    [
        ({"proj/{}.tif": VIEWS, "ob/{}.tif": [FLAT], "dc/{}.tif": DARKS}, "", None),
        ({"{}.tif": VIEWS, "Open Beam/end/{}.tif": [FLAT], "80kV_dark{}.tif": DARKS}, "", None),
        (BESIDE, "", None),
        (BESIDE, "Tomo", None),
        (USUAL | {"white_oak/{}.tif": OTHER}, "", "not-flats"),
        (USUAL | {"flat_washer{}.tif": OTHER[:3]}, "", "not-flats"),
        (USUAL | {"dark chocolate/{}.tif": OTHER[:3]}, "", "not-flats"),
        (USUAL | {"flat{}.tif": [FLAT, VIEWS[0], FLAT]}, "", "flats-left-out"),
        (USUAL | {"flat{}.tif": [FLAT // 2, FLAT, FLAT]}, "", "flats-left-out"),
        (USUAL | {"dark{}.tif": [*DARKS, FLAT]}, "", "flats-left-out"),
        (
            {
                "s1_{}.tif": VIEWS,
                "s1_flat.tif": [FLAT],
                "s2_flat.tif": [FLAT // 2],
                "dark.tif": DARKS,
            },
            "",
            None,
        ),
    ],
)
def test_the_right_flats_and_darks_are_found(tmp_path, clean, series, given, code):
    volume = reconstruct(lay_out(tmp_path / "scan", series) / given, *FLAGS)
    assert np.array_equal(volume.voxels, clean)
    assert "warning" not in volume.messages
    assert code is None or code in codes(volume.messages.splitlines())


@pytest.mark.parametrize(
    ("series", "given", "flags", "code"),
    [
        (USUAL | {"flat{}.tif": [FLAT // 2, FLAT]}, "", [], "flats-disagree"),
        (USUAL, "", ["--i0", 30000], "flats-unused"),
        ({"{}.tif": VIEWS, "flat.tif": [FLAT], "noise/{}.tif": DARKS}, "", [], "flats-unused"),
        ({"{}.tif": VIEWS, "leer/{}.tif": [FLAT]}, "", [], "flats-unused"),
        ({"a/{}.tif": VIEWS, "b/{}.tif": OTHER, "flats/{}.tif": [FLAT]}, "a", [], "flats-unused"),
        ({"{}.tif": counts(ROOM.project(turn(48), [(np.zeros(3), 30, 0.02)]))}, "", [], "no-air"),
        ({"{}.tif": counts(ROOM.project(turn(48), WIDE), 5000)}, "", [], "no-air"),
        ({"{}.tif": counts(INTEGRALS + np.linspace(0, 0.5, 48)[:, None, None])}, "", [], "no-air"),
    ],
)
def test_a_doubt_about_the_open_beam_is_a_warning(tmp_path, series, given, flags, code):
    assert code in codes(
        info(lay_out(tmp_path / "scan", series) / given, *FLAGS, *flags)["warnings"]
    )


@pytest.mark.parametrize("beam", [200, 30000 * np.linspace(0.7, 1, 48)])
def test_noise_or_an_uneven_beam_raises_no_doubt(tmp_path, beam):
    folder = lay_out(tmp_path / "scan", {"p{}.tif": counts(INTEGRALS, beam)})
    assert not info(folder, *FLAGS)["warnings"]
    tifffile.imwrite(folder / "flats.tif", counts(0 * INTEGRALS[:8], beam))
    assert not info(folder, *FLAGS)["warnings"]


def test_each_views_level_is_measured_against_the_flats(tmp_path, clean):
    flicker = 1 + 0.2 * np.sin(np.arange(48))[:, None, None]
    views = np.uint16(DARK + (VIEWS - DARK) * flicker)
    volume = reconstruct(lay_out(tmp_path / "scan", USUAL | {"p{}.tif": views}), *FLAGS, "--i0", 0)
    assert abs(volume.voxels - clean).max() < 0.01 * clean.max()
