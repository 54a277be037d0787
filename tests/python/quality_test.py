"""What the solvers make of measured scans and of phantoms, with their defaults."""

import numpy as np
import pytest

import conebeam
from conebeam import Detector, Ellipsoid, Geometry, Grid, Phantom
from tests.python.hierarchical_test import HARDWARE
from tests.python.scene import error

on_each_device = pytest.mark.parametrize(
    "hardware", [pytest.param(name, marks=marks) for name, marks in HARDWARE.items()]
)
pytestmark = pytest.mark.filterwarnings("ignore::conebeam.ReconstructionWarning")


def read(file):
    """Any image file, as if it were a scan."""
    with conebeam.open_scan(file, sid=1000, sdd=2000, pixel=1) as image:
        return image.views[:]


def some_views(scan, views):
    """The readings and the geometry of these views."""
    matrices = scan.geometry.matrices(scan.detector)[views]
    return scan.views[views], Geometry.from_matrices(matrices, scan.detector)


@on_each_device
@pytest.mark.parametrize(("views", "least"), [(slice(0, 720, 24), 0.99), (slice(181), 0.88)])
def test_tv_segments_the_helsinki_disc(data, views, least, hardware):
    case = data / "helsinki"
    geometry = case / "geometry.xml"
    with conebeam.open_scan(geometry=geometry, path=case, regexp="projections.mha") as scan:
        readings, few = some_views(scan, views)
        grid = Grid((512, 1, 512), 0.1483223)
        volume = conebeam.solve(readings, few, grid, detector=scan.detector, hardware=hardware)
    truth = read(case / "segmentation.png").squeeze() > 0
    found = (volume[:, 0] > 0.018) & (np.hypot(*np.indices(truth.shape) - 255.5) <= 39 / 0.1483223)
    matthews = np.corrcoef(found.ravel(), truth.ravel())[0, 1]
    print(f"Matthews score {matthews:.4f}")
    assert matthews >= least


@on_each_device
def test_tv_finds_the_cylinder_in_60_views(data, hardware):
    case = data / "cylinder"
    with conebeam.open_scan(
        geometry=case / "geometry.xml",
        path=case / "projections",
        regexp=(case / "regexp").read_text().strip(),
        newspacing=(0.74052, 0.74052, 1),
        neworigin=(-64.42524, -64.42524, 0),
    ) as scan:
        readings, few = some_views(scan, slice(0, None, 6))
        grid = Grid((176, 12, 176), 0.5, (-43.75, 13, -43.75))
        volume = conebeam.solve(
            np.log(50000 / readings), few, grid, detector=scan.detector, hardware=hardware
        )
    expected, mask = (read(case / name) for name in ("expected.mha", "mask.mha"))
    rmse = np.sqrt(np.mean((volume - expected)[mask > 0] ** 2))
    print(f"RMSE {rmse:.5f}")
    assert rmse <= 0.0038


# Each fits in a field of radius 1, and its densities are for that size.
BODY = [(0, (0.8, 50, 0.7), 1), ((0.3, 0, 0.1), 0.2, 1), ((-0.3, 0.1, -0.2), 0.17, -0.5)]
SHAPES = {
    "body": BODY,
    "faint": [(centre, axes, density / 50) for centre, axes, density in BODY],
    "metal": [*BODY, ((0, 0, -0.4), 0.07, 20)],
    "shell": [(0, 0.8, 4), (0, 0.72, -4)],
    "speck": [((0.2, 0, 0), 0.15, 3)],
}


class Scene:
    """A phantom in a field of `radius` mm that is `side` voxels wide, and its scan."""

    def __init__(self, shape="body", side=32, slices=8, radius=1, pixels=1, views=24, **orbit):
        voxel = 2 * radius / side
        self.phantom = Phantom(
            Ellipsoid(np.multiply(centre, radius), np.multiply(axes, radius), density / radius)
            for centre, axes, density in SHAPES[shape]
        )
        orbit = {"source_to_isocentre": 4 * radius, "source_to_detector": 8 * radius} | orbit
        self.geometry = Geometry.circular(views, **orbit)
        pitch = voxel / pixels * (2 if orbit["source_to_detector"] else 1)
        self.detector = Detector((round(1.04 * side * pixels), max(int(slices * pixels), 1)), pitch)
        self.grid = Grid((side, slices, side), voxel)

    def project(self, photons=None):
        exact = self.phantom.project(self.geometry, self.detector)
        if not photons:
            return exact
        counts = np.random.default_rng(0).poisson(photons * np.exp(-exact))
        return np.log(photons / np.maximum(counts, 1))

    def truth(self):
        """The mean of eight points in each voxel."""
        size, spacing = np.array(self.grid.size), np.array(self.grid.spacing)
        fine = self.phantom.draw(Grid(2 * size, spacing / 2, self.grid.origin - spacing / 4))
        return fine.reshape(size[2], 2, size[1], 2, size[0], 2).mean((1, 3, 5))

    def run(self, method="tv", photons=None, **settings):
        arguments = self.project(photons), self.geometry, self.grid
        settings |= {"detector": self.detector, "hardware": "cpu"}
        if method == "fdk":
            return conebeam.fdk(*arguments, mask_field_of_view=self.grid.size[1] == 1, **settings)
        return conebeam.solve(*arguments, method=method, **settings)

    def error(self, method="tv", photons=None, **settings):
        return error(self.run(method, photons, **settings), self.truth())


@pytest.mark.parametrize(
    ("scene", "photons"),
    [
        ({"shape": "body"}, 1e4),
        ({"shape": "body", "side": 96, "slices": 1, "radius": 200}, None),
        ({"shape": "body", "side": 64, "slices": 1, "views": 120}, 300),
        ({"shape": "body", "pixels": 2, "slices": 4}, 300),
        ({"shape": "body", "side": 96, "slices": 1, "pixels": 0.5}, 1e4),
        ({"shape": "body", "side": 64, "slices": 1, "arc": 2}, 1e4),
        ({"shape": "body", "side": 48, "slices": 2, "source_to_detector": 0, "arc": np.pi}, 1e3),
        ({"shape": "faint", "side": 64, "slices": 1, "radius": 1e-3}, 1e5),
        ({"shape": "metal", "side": 96, "slices": 1, "radius": 50}, 1e4),
        ({"shape": "shell", "side": 128, "slices": 1}, 1e4),
        ({"shape": "speck", "side": 48, "slices": 6, "views": 12}, 1e3),
    ],
    ids=str,
)
def test_the_defaults_beat_fdk_on_phantoms(scene, photons):
    made = Scene(**scene)
    errors = {method: made.error(method, photons) for method in ("fdk", "sart", "tv")}
    print(errors)
    assert errors["tv"] < 0.6 * errors["fdk"]
    assert errors["sart"] < errors["fdk"]


@pytest.mark.parametrize("method", ["sart", "cg", "tv"])
@pytest.mark.parametrize("radius", [1e-6, 1e6])
def test_the_unit_of_length_does_not_matter(method, radius):
    usual, other = (Scene(slices=4, radius=r).run(method, passes=4) * r for r in (1, radius))
    assert error(other, usual) < 1e-3


def test_hounsfield_units_are_those_of_the_start_too():
    scene = Scene(slices=1)
    plain, scaled = (scene.run("sart", passes=2, water=water) for water in (0, 0.8))
    np.testing.assert_allclose(scaled, 1000 * (plain / 0.8 - 1), atol=1e-2)
    again = scene.run("sart", passes=0, water=0.8, start=scaled, grow=False)
    np.testing.assert_allclose(again, scaled, atol=1e-2)


def test_sart_reaches_the_density_from_few_views():
    scene = Scene("speck", side=48, slices=1, views=16)
    inside = scene.truth() > 2.9
    assert scene.run("sart")[inside].mean() == pytest.approx(3, rel=0.05)


def test_growing_spares_the_ends_of_a_long_object():
    scene = Scene(slices=16)
    assert scene.error() < 0.5 * scene.error(grow=False)


@pytest.mark.parametrize("turn", [0, np.pi / 2])
def test_a_region_of_interest_is_that_part_of_the_whole(turn):
    scene = Scene(slices=32, in_plane_angle=turn)
    whole, voxel = scene.run("sart", subsets=2), scene.grid.spacing[0]
    scene.grid = Grid((9, 2, 7), voxel, np.add(scene.grid.origin, np.multiply((16, 19, 12), voxel)))
    assert error(scene.run("sart", subsets=2), whole[12:19, 19:21, 16:25]) < 0.01
    with conebeam.Solver(scene.geometry, scene.detector, scene.grid, hardware="cpu") as solver:
        assert solver.report.solved_grid.size[1] < 16


def test_padding_makes_room_for_an_object_wider_than_the_detector():
    scene = Scene(side=64, slices=1, views=40)
    scene.detector, scene.grid = Detector((28, 1), 1 / 16), Grid((18, 1, 18), 1 / 32)
    assert scene.error(padding=0.4) < 0.3 * scene.error()


def helix(views):
    rise = np.column_stack([np.zeros(views), np.linspace(-1, 1, views)])
    return {"views": views, "arc": 8 * np.pi, "source_offset": rise, "projection_offset": rise}


@pytest.mark.parametrize(
    "orbit",
    [helix(100), {"views": 30, "out_of_plane_angle": 0.3 * np.cos(np.arange(30) * 4 * np.pi / 30)}],
    ids=["helix", "saddle"],
)
@pytest.mark.parametrize("form", ["parameters", "vectors", "cylinder"])
def test_any_orbit_and_detector_serves(orbit, form):
    scene = Scene(side=24, slices=10, **orbit)
    if form == "vectors":
        vectors, (columns, rows) = scene.geometry.vectors(scene.detector), scene.detector.size
        scene.geometry = Geometry.from_vectors(vectors, columns=columns, rows=rows)
    elif form == "cylinder":
        scene.geometry = scene.geometry.cylindrical(8)
    assert scene.error() < 0.13


@pytest.mark.parametrize("side", [-1, 1])
@pytest.mark.parametrize("kind", ["flat", "turned", "cylinder", "helix"])
def test_a_half_fan_scan_fills_the_wide_sides_field(kind, side):
    orbit = helix(240) if kind == "helix" else {"views": 60, "projection_offset": 0}
    shift = (0, 0.8 * side) if kind == "turned" else (0.8 * side, 0)
    orbit["projection_offset"] = np.add(orbit["projection_offset"], shift)
    scene = Scene(slices=4, in_plane_angle=np.pi / 2 * (kind == "turned"), **orbit)
    scene.detector = Detector((12, 20) if kind == "turned" else (20, 12), 1 / 8)
    scene.geometry = scene.geometry.cylindrical(8 * (kind == "cylinder"))
    assert scene.error() < 0.1
    assert scene.error("cg", passes=4) < scene.error("cg", passes=4, displaced_detector=False)


def test_tv_stays_steady_through_many_passes_of_a_helix():
    scene = Scene(side=24, slices=8, **helix(100))
    assert scene.error(passes=100, tolerance=0) < 0.13


def test_tv_stays_steady_with_one_view_in_a_subset():
    assert Scene(side=64, slices=1, views=120).error(photons=1e4, subset_views=1) < 0.12


def test_rays_go_on_behind_a_detector_that_cuts_the_object():
    usual, near = Scene(), Scene(source_to_detector=4.4)
    near.detector = Detector(usual.detector.size, usual.detector.spacing[0] * 4.4 / 8)
    assert error(near.run("cg", passes=4), usual.run("cg", passes=4)) < 1e-3


def test_cg_says_when_the_unmatched_backprojector_leads_it_astray():
    scene = Scene(side=64, slices=1)
    with pytest.raises(conebeam.Error, match="CG diverged in pass .* exact transpose"):
        scene.run("cg", 1e4, passes=150)
    assert scene.error("cg", 1e4, passes=150, backprojector="adjoint") < 0.5
