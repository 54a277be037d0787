"""Objects that move. As a program, it prints the GPU's worst distance from the reference."""

import functools

import numpy as np

import conebeam
from tests.python.scene import error

LENGTHS = {"source_to_isocentre": 200, "source_to_detector": 400}
GEOMETRY = conebeam.Geometry.circular(120, **LENGTHS)
DETECTOR = conebeam.Detector((48, 44), 2)
GRID = conebeam.Grid((25, 31, 23), 1)
SIGNAL = np.arange(len(GEOMETRY)) / 7.3 % 1
DEPTH = 4  # of a breath, in mm along the axis


def height(phase):
    return DEPTH * np.sin(2 * np.pi * phase)


def ball(phase):
    return conebeam.Phantom([conebeam.Ellipsoid((2, height(phase), -1), 7, 0.02)])


@functools.cache
def breathing_scan():
    """The views of the ball as it moves, and its motion in 16 frames."""
    angles = np.arange(len(SIGNAL)) * 2 * np.pi / len(SIGNAL)
    views = [
        ball(phase).project(conebeam.Geometry.from_parameters([angle], **LENGTHS), DETECTOR)[0]
        for angle, phase in zip(angles, SIGNAL, strict=True)
    ]
    field = np.zeros((16, 2, 2, 2, 3), np.float32)
    field[..., 1] = height(np.arange(16) / 16)[:, None, None, None]
    return np.array(views), conebeam.Motion(SIGNAL, field, conebeam.Grid(2, 100))


def turn(angle):
    cosine, sine = np.cos(angle), np.sin(angle)
    return np.array([[cosine, -sine, 0], [sine, cosine, 0], [0, 0, 1]])


# Each changes some of the defaults in distance_from_reference.
CASES = {
    "plain": {},
    "thin slabs": {"slab_slices": 3, "batch_views": 7},
    "tilted half fan": {"in_plane_angle": 0.1, "projection_offset": (14, 3)},
    "parallel": {"source_to_detector": 0},
    "turned grids": {"grid": conebeam.Grid((9, 17, 18), (2, 1, 1.5), direction=turn(1.2))},
    "one slice": {"grid": conebeam.Grid((19, 1, 21), 1), "points": (3, 1, 4)},
    "voxels on the field's edge": {"grid": conebeam.Grid(13, 1), "points": 3, "spacing": 2},
    "a frame a view": {"views": 300, "frames": 300, "grid": conebeam.Grid((7, 9, 5), 2)},
    "tiles beside the views": {"grid": conebeam.Grid((50, 70, 9), 1), "spacing": 15, "views": 9},
    "one frame": {"frames": 1},
    "pushed": {"streaming": True, "water": 0.02},
    "beyond the source": {"grid": conebeam.Grid((9, 2, 9), 5, origin=(-20, 12, 180))},
}


def distance_from_reference(name, hardware):
    """On white noise and a rough field that covers a part of the volume."""
    case = dict(CASES[name])
    random = np.random.default_rng(1)
    count, grid = case.pop("views", 24), case.pop("grid", conebeam.Grid((19, 21, 17), 1))
    direction = turn(0.4) if name == "turned grids" else None
    points = conebeam.Grid(case.pop("points", (4, 5, 3)), case.pop("spacing", 4.3), None, direction)
    field = random.uniform(-3, 3, (case.pop("frames", 5), *points.shape, 3))
    motion = conebeam.Motion(random.random(count), field, points)
    settings = {key: case.pop(key) for key in conebeam.Settings.__annotations__ if key in case}
    geometry = conebeam.Geometry.circular(count, **LENGTHS | case)
    detector = conebeam.Detector((36, 30), 1.7)
    views = random.random((count, *detector.shape), np.float32)

    def reconstruct(where):
        with conebeam.FDK(
            geometry, detector, grid, motion=motion, hardware=where, **settings
        ) as fdk:
            if not settings.get("streaming"):
                return fdk.update(views)
            for view in random.permutation(count):
                fdk.push(view, views[view])
            return fdk.finish()

    return error(reconstruct(hardware), reconstruct("reference"))


if __name__ == "__main__":
    print(max(distance_from_reference(name, "cuda") for name in CASES))
