"""Laminography, and the orbits that FDK leaves to the solvers."""

import numpy as np
import pytest
import tifffile

import conebeam
from tests.python.scene import error

pytestmark = pytest.mark.filterwarnings("ignore::conebeam.ReconstructionWarning")

NO_GPU = pytest.mark.skipif(not conebeam.devices(), reason="there is no GPU")
SID, SDD, PIXEL, VIEWS = 400, 800, 2, 90
SIZE = {"columns": 64, "rows": 56}
ANGLES = np.arange(VIEWS) * 2 * np.pi / VIEWS
FOLDER = {"sid": SID, "sdd": SDD, "pixel": PIXEL, "i0": 50000, "hardware": "cpu"}


def turn(axis, angle):
    cosine, sine = np.cos(angle), np.sin(angle)
    return np.roll([[1, 0, 0], [0, cosine, -sine], [0, sine, cosine]], axis, (0, 1))


def turntable(lean, *, offset=0, tilt=0, sense=1):
    """Vectors [view, part, axis] of a turntable about z, as a folder's flags describe it."""
    room = [[0, -SID, 0], [-offset * PIXEL, SDD - SID, 0], [PIXEL, 0, 0], [0, 0, -PIXEL]]
    leaning = room @ turn(1, -np.radians(tilt)).T @ turn(0, np.radians(lean)).T
    return np.array([leaning @ turn(2, -sense * angle).T for angle in ANGLES])


def geometry_of(vectors):
    return conebeam.Geometry.from_vectors(vectors, **SIZE)


def board(radius=24):
    places = np.random.default_rng(1).uniform(-1, 1, (14, 3)) * (15, 15, 1)
    beads = [conebeam.Ellipsoid(place, 2, 0.08) for place in places]
    return conebeam.Phantom([conebeam.Ellipsoid(0, (radius, radius, 3), 0.02), *beads])


def write_scan(folder, phantom, vectors):
    counts = np.random.default_rng(2).poisson(
        50000 * np.exp(-phantom.project(geometry_of(vectors)))
    )
    tifffile.imwrite(folder / "views.tif", counts.astype(np.uint16), photometric="minisblack")
    return folder


def codes(findings, level):
    return {finding.code for finding in findings if finding.level == level}


@pytest.mark.parametrize("lean", [30, -45])
def test_a_rod_along_the_axis_has_its_density_and_a_ball_its_cosine(lean):
    geometry, grid = geometry_of(turntable(lean)), conebeam.Grid((3, 3, 1), 1, origin=(5, 2, 0))
    for semi_axes, share in ((6, 6, 150), 1), (9, np.cos(np.radians(lean))):
        views = conebeam.Phantom([conebeam.Ellipsoid((6, 3, 0), semi_axes, 1)]).project(geometry)
        assert conebeam.fdk(views, geometry, grid, hardware="cpu") == pytest.approx(share, rel=0.01)


@pytest.mark.parametrize(
    ("lean", "truth"),
    [
        (30, {}),
        (12, {"offset": -2.6}),
        (45, {"offset": 3.3, "tilt": 1.5}),
        (-60, {"offset": -4.2, "sense": -1}),
    ],
)
def test_a_plain_folder_needs_only_the_lean(tmp_path, lean, truth):
    vectors = turntable(lean, **truth)
    folder = write_scan(tmp_path, board(), vectors)
    with conebeam.open_scan(folder, axis_lean=lean, **FOLDER) as scan:
        volume, found = scan.reconstruct(), scan.calibration
    assert not codes(volume.findings, "warning")
    assert "leaning-axis" in codes(volume.findings, "notice")
    assert found.offset == pytest.approx(truth.get("offset", 0), abs=0.1)
    assert abs(np.degrees(found.tilt)) == pytest.approx(truth.get("tilt", 0), abs=0.3)
    assert found.reversed == ("sense" in truth)
    geometry = geometry_of(vectors)
    expected = conebeam.fdk(
        board().project(geometry), geometry, volume.grid, displaced_detector=False
    )
    middle = np.s_[len(expected) // 2 - 4 : len(expected) // 2 + 4]
    assert error(volume.array[middle], expected[middle]) < 0.1


def test_stripes_do_not_move_the_axis(tmp_path):
    views = write_scan(tmp_path, board(), turntable(30, offset=1)) / "views.tif"
    gains = np.where(np.isin(np.arange(SIZE["columns"]), (22, 37)), 0.8, 1)
    counts = (tifffile.imread(views) * gains).astype(np.uint16)
    tifffile.imwrite(views, counts, photometric="minisblack")
    with conebeam.open_scan(tmp_path, axis_lean=30, **FOLDER) as scan:
        assert scan.calibration.offset == pytest.approx(1, abs=0.1)
        assert abs(np.degrees(scan.calibration.tilt)) < 0.3


def test_the_axis_that_is_printed_can_be_typed_back(tmp_path):
    folder = write_scan(tmp_path, board(), turntable(45, offset=3, tilt=2))
    found = conebeam.reconstruct(folder, axis_lean=45, **FOLDER)
    words = next(f.message for f in found.findings if f.message.startswith("as settings")).split()
    typed = {"axis_offset": float(words[3]), "axis_tilt": float(words[5])}
    again = conebeam.reconstruct(folder, axis_lean=45, **typed, **FOLDER)
    assert error(again.array, found.array) < 0.01


def test_a_board_wider_than_the_views_is_no_wrong_open_beam(tmp_path):
    folder = write_scan(tmp_path, board(400), turntable(30, offset=2))
    with conebeam.open_scan(folder, axis_lean=30, **FOLDER) as scan:
        assert scan.calibration.offset == pytest.approx(2, abs=0.1)
        assert codes(scan.findings, "warning") == {"truncated"}


def test_a_wrong_axis_and_direction_are_named(tmp_path):
    folder = write_scan(tmp_path, board(), turntable(30, offset=3, sense=-1))
    given = {"axis_lean": 30, "axis_offset": 0, "counterclockwise": True}
    with conebeam.open_scan(folder, **given, **FOLDER) as scan:
        assert codes(scan.prepare().findings, "warning") == {"wrong-axis", "wrong-direction"}


@pytest.mark.parametrize("lean", [20, 45, -60])
def test_the_default_grid_and_the_mask_hold_all_that_every_view_sees(lean):
    geometry, probes = geometry_of(turntable(lean)), conebeam.Grid((41, 41, 81), 2)
    points = np.indices(probes.shape)[::-1].reshape(3, -1).T * 2.0 + probes.origin
    pixels = geometry.matrices(geometry.detector)[::3] @ np.c_[points, np.ones(len(points))].T
    places = pixels[:, :2] / pixels[:, 2:]
    seen = ((places >= 0.5) & (places <= [[62.5], [54.5]])).all(axis=(0, 1))
    grid = geometry.field_of_view()
    low, high = np.array(grid.origin), grid.origin + np.multiply(grid.size, grid.spacing)
    assert np.all((points[seen] > low - 1) & (points[seen] < high))
    assert high[2] - low[2] < np.ptp(points[seen, 2]) + 10
    views = np.random.default_rng(1).random((VIEWS, 56, 64), np.float32)
    kept = conebeam.fdk(views, geometry, probes, mask_field_of_view=True).ravel() != 0
    assert np.sum(kept & seen) > 0.97 * seen.sum()
    assert np.sum(kept & ~seen) < 0.25 * seen.sum()


def rig(kind):
    """A lean of 40 degrees, with a detector that is held in another way."""
    vectors = turntable(40)
    if kind == "turned by 25 degrees":
        return turntable(40, tilt=25)
    if kind == "rolling":
        return np.array([turntable(40, tilt=np.degrees(a))[k] for k, a in enumerate(ANGLES)])
    if kind == "flat, turning":
        vectors[:, 3] = np.cross(vectors[:, 2], [0, 0, 1.3])
    else:
        vectors[:, 2:] = [[1.3 * PIXEL, 0, 0], [0, 1.3 * PIXEL, 0]]
    return vectors


@pytest.mark.parametrize("hardware", ["cpu", pytest.param("cuda", marks=[pytest.mark.gpu, NO_GPU])])
@pytest.mark.parametrize(
    "kind", ["turned by 25 degrees", "rolling", "flat, turning", "flat, fixed"]
)
def test_rows_that_do_not_follow_the_source_give_the_same_volume(kind, hardware):
    shells = [conebeam.Ellipsoid((3, -2, 0), (4 + k, 2 + k, 1 + k / 2), 0.01) for k in range(12)]
    phantom, grid = conebeam.Phantom(shells), conebeam.Grid((25, 25, 9), 1.5)
    volumes = [
        conebeam.fdk(phantom.project(geometry), geometry, grid, hardware=hardware, slab_slices=4)
        for geometry in (geometry_of(rig(kind)), geometry_of(turntable(40)))
    ]
    assert error(*volumes) < 0.03


def facing(sources):
    """Vectors of detectors that look at the origin."""
    back = sources / np.linalg.norm(sources, axis=1, keepdims=True)
    across = np.cross([0.01, 0, 1], back)
    across /= np.linalg.norm(across, axis=1, keepdims=True)
    return np.stack([sources, -back * (SDD - SID), 2 * across, 2 * np.cross(back, across)], 1)


def circle(heights=0, angles=ANGLES):
    return np.c_[SID * np.sin(angles), -SID * np.cos(angles), heights + 0 * angles]


def tomosynthesis(sources):
    vectors = np.tile(turntable(0)[0], (len(sources), 1, 1))
    vectors[:, 0] = sources
    return vectors


ORBITS = {
    "saddle": facing(circle(35 * np.cos(2 * ANGLES))),
    "deep saddle": facing(circle(150 * np.cos(2 * ANGLES))),
    "circle and line": facing(np.r_[circle(), circle(np.linspace(-40, 40, 20), np.zeros(20))]),
    "two circles": np.r_[turntable(0), turntable(0) + [[0, 0, 40], [0, 0, 40], [0] * 3, [0] * 3]],
    "crossed circles": facing(np.r_[circle(), circle() @ turn(1, 1.2).T]),
    "tomosynthesis on a line": tomosynthesis(np.linspace([-150, -SID, 0], [150, -SID, 0], 21)),
    "tomosynthesis on an arc": tomosynthesis(circle(angles=np.linspace(-0.15, 0.15, 15))),
    "random poses": facing(np.random.default_rng(1).normal(0, SID, (60, 3))),
}


def as_parameters(vectors, folder):
    """RTK's file, whose axis is y."""
    geometry = geometry_of(vectors[..., [0, 2, 1]] * [1, 1, -1])
    geometry.write_xml(folder / "geometry.xml")
    return conebeam.Geometry.read_xml(folder / "geometry.xml"), geometry.detector


@pytest.mark.parametrize("name", ORBITS)
def test_any_other_orbit_is_sent_to_the_solvers(name, tmp_path):
    for scan in (geometry_of(ORBITS[name]), None), as_parameters(ORBITS[name], tmp_path):
        with pytest.raises(conebeam.Error, match="sart, cg or tv"):
            conebeam.FDK(*scan, conebeam.Grid(4, 1), hardware="cpu")


@pytest.mark.parametrize(
    "vectors",
    [
        facing(circle(15 * np.cos(2 * ANGLES))),
        facing(circle() * [1.15, 1, 1]),
        facing(circle() @ turn(0, 0.3).T + np.random.default_rng(1).normal(0, 1, (VIEWS, 3))),
    ],
    ids=["a gantry that nods", "an ellipse", "a tilted circle that shakes"],
)
def test_an_orbit_near_enough_to_a_circle_still_comes_out_right(vectors):
    geometry = geometry_of(vectors)
    views = conebeam.Phantom([conebeam.Ellipsoid(0, 15, 1)]).project(geometry)
    volume = conebeam.fdk(views, geometry, conebeam.Grid(4, 3), hardware="cpu")
    assert volume == pytest.approx(1, abs=0.02)
