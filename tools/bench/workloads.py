"""The scans that the benchmark reconstructs: white noise, on circles and helices."""

import math
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import NDArray

import conebeam

OPEN_BEAM = 60000  # of 16-bit views
BREATH_VIEWS = 23.7  # in a cycle of a moving object
BREATH_DEPTH = 10  # its largest displacement, in mm
SAMPLED_VOXELS = 2000
VOXELS_A_POINT = 4  # of its field, along each index


@dataclass(frozen=True)
class Workload:
    """Lengths are in millimetres and angles in degrees."""

    size: tuple[int, int, int]  # voxels; the second index is along the rotation axis
    voxel: float | tuple[float, float, float]
    views: int
    columns: int
    rows: int
    pixel: float
    source_to_isocentre: float = 1000
    source_to_detector: float = 1500
    in_plane_angle: float = 0
    out_of_plane_angle: float = 0
    arc: float = 360
    offset: float = 0  # of the detector along its rows, as in a half-fan scan
    wobble: float = 0  # the most by which a view's source and detector are offset
    counts: bool = False  # 16-bit readings, not float32 line integrals
    frames: int = 0  # of a field of displacements, if the object breathes
    radius: float = 0  # of a cylindrical detector
    feed: float = 0  # of a helix, in each turn

    @property
    def is_flat_circle(self) -> bool:
        return not (self.radius or self.feed)

    @cached_property
    def updates(self) -> int:
        """For a cylinder or a helix, only those whose rays meet the detector count."""
        share = 1 if self.is_flat_circle else self.share_that_meets()
        return round(math.prod(self.size) * self.views * share)

    def share_that_meets(self) -> float:
        """From a sample of the voxels. A cylinder is taken to be upright and about the source."""
        voxels = np.random.default_rng(3).random((SAMPLED_VOXELS, 3)) * np.subtract(self.size, 1)
        across, along, depth = np.einsum(
            "vij,nj->ivn", self.matrices(), np.c_[voxels, [1] * len(voxels)]
        )
        u, v = across / depth - (self.columns - 1) / 2, along / depth - (self.rows - 1) / 2
        if self.radius:
            angle = np.arctan(u * self.pixel / self.radius)
            u, v = angle * self.radius / self.pixel, v * np.cos(angle)
        return float(np.mean((abs(u) < self.columns / 2) & (abs(v) < self.rows / 2)))

    @property
    def detector(self) -> conebeam.Detector:
        return conebeam.Detector((self.columns, self.rows), self.pixel)

    @property
    def grid(self) -> conebeam.Grid:
        return conebeam.Grid(self.size, self.voxel)

    @property
    def corrections(self) -> conebeam.Corrections | None:
        return conebeam.Corrections(open_beam=OPEN_BEAM) if self.counts else None

    @cached_property
    def geometry(self) -> conebeam.Geometry:
        offsets = self.wobble * np.random.default_rng(1).uniform(-1, 1, (2, self.views, 2))
        turns = self.arc / 360 * (np.arange(self.views) / self.views - 0.5)
        offsets[:, :, 1] += self.feed * turns
        return conebeam.Geometry.circular(
            self.views,
            arc=math.radians(self.arc),
            source_to_isocentre=self.source_to_isocentre,
            source_to_detector=self.source_to_detector,
            in_plane_angle=np.radians(self.in_plane_angle),
            out_of_plane_angle=np.radians(self.out_of_plane_angle),
            source_offset=offsets[0],
            projection_offset=offsets[1] + (self.offset, 0),
        ).cylindrical(self.radius)

    @cached_property
    def motion(self) -> conebeam.Motion | None:
        """A smooth field over the whole volume, mostly along the rotation axis."""
        if not self.frames:
            return None
        size = [side // VOXELS_A_POINT + 1 for side in self.size]
        grid = conebeam.Grid(size, np.multiply(self.grid.spacing, VOXELS_A_POINT))
        z, y, x = np.ix_(*(np.linspace(0, np.pi, side, dtype=np.float32) for side in grid.shape))
        bulge = (np.sin(x) * np.sin(y) * np.sin(z))[..., None] * np.array([0.3, 1, 0.5], np.float32)
        depths = BREATH_DEPTH * np.sin(np.pi * np.arange(self.frames) / self.frames) ** 2
        field = np.multiply.outer(depths.astype(np.float32), bulge)
        return conebeam.Motion(np.arange(self.views) / BREATH_VIEWS % 1, field, grid)

    def matrices(self) -> NDArray[np.float64]:
        """For each view, from a voxel's indices to (column w, row w, w), with w = 1 at the axis."""
        to_world = np.diag([*self.grid.spacing, 1.0])
        to_world[:3, 3] = self.grid.origin
        matrices = self.geometry.matrices(self.detector)
        scaled: NDArray[np.float64] = matrices @ to_world / matrices[:, 2:, 3:]
        return scaled

    def projections(self) -> NDArray[Any]:
        kind = np.uint16 if self.counts else np.float32
        views: NDArray[Any] = np.empty((self.views, self.rows, self.columns), kind)

        def fill(view: int) -> None:
            generator = np.random.default_rng(view)
            if self.counts:
                views[view] = generator.integers(
                    OPEN_BEAM // 3, OPEN_BEAM, views.shape[1:], np.uint16
                )
            else:
                generator.random(dtype=np.float32, out=views[view])

        with ThreadPoolExecutor() as pool:
            list(pool.map(fill, range(self.views)))
        return views

    def blank_volume(self) -> NDArray[np.float32]:
        """Its pages have been touched, and a voxel that is never written stays NaN."""
        volume = np.empty(self.grid.shape, np.float32)
        with ThreadPoolExecutor() as pool:
            list(pool.map(lambda plane: plane.fill(np.nan), volume))
        return volume


def cube(size: int) -> Workload:
    """L's proportions at any size, with 16-bit views."""
    return Workload((size,) * 3, 256 / size, size, size, size, 400 / size, counts=True)


_L = replace(cube(1024), counts=False)

WORKLOADS = {
    "S": Workload((512,) * 3, 0.5, 496, 1248, 960, 400 / 1248),
    "L": _L,
    "T": replace(_L, in_plane_angle=0.8, out_of_plane_angle=0.3, wobble=0.5),
    "N": Workload(
        (1000,) * 3,
        0.0272183426,
        1571,
        1000,
        1000,
        0.4,
        source_to_isocentre=76.7192516,
        source_to_detector=1127.464,
        in_plane_angle=0.3,
        counts=True,
    ),
    "C": Workload((256,) * 3, 1, 360, 512, 512, 400 / 512),
}

_LINAC = Workload((410, 264, 410), 1, 660, 512, 512, 0.8, 1000, 1536, 0.1, 0.1, offset=115)

# Workloads R: the geometries of real scanners. After the pixel come the distances and the tilts.
REAL = {
    "head": Workload((512, 93, 512), (0.511, 2, 0.511), 500, 1024, 768, 0.388, arc=200),
    "pelvis": Workload((512, 88, 512), (0.908, 2, 0.908), 900, 1024, 768, 0.388, offset=160),
    "linac": _LINAC,
    "linac-full": replace(_LINAC, columns=1024, rows=1024, pixel=0.4),
    "C-arm": Workload((512,) * 3, 0.46, 496, 1240, 960, 0.308, 785, 1200, 1, 3, arc=200),
    "dental": Workload((800, 500, 800), 0.2, 600, 1500, 1000, 0.15, 450, 700, 0.3, offset=50),
    "walnut": Workload((501,) * 3, 0.1, 1200, 768, 972, 0.1496, 66, 199),
    "cone-30": Workload((1000,) * 3, 0.05, 1000, 1000, 1000, 0.2, 95, 380, 0.3),
    "cone-50": Workload((1000,) * 3, 0.05, 1000, 1000, 1000, 0.2, 54, 216, 0.3),
    "preview": Workload((256,) * 3, 0.2127, 800, 2000, 2000, 0.2, 76.7, 563, 0.3),
    "zoom": Workload((800,) * 3, 0.0136, 1000, 1000, 1000, 0.4, 76.7, 1127, 0.3),
    "slanted": Workload((800,) * 3, 0.034, 800, 800, 800, 0.5, 76.7, 1127, 0.3, 10),
    "laminography": Workload((1000, 200, 1000), 0.027, 800, 1000, 1000, 0.4, 76.7, 1127, 0.3, 30),
    "one-slice": Workload((2000, 1, 2000), 0.0136, 3142, 2000, 16, 0.2, 76.7, 1127),
}

# Scans that are no plain circle on a flat detector. They are measured as those above are.
OTHER_SCANS = {
    "motion": replace(WORKLOADS["S"], frames=10),
    "cylinder": replace(_L, radius=1500),
    "helix": replace(WORKLOADS["T"], views=2048, arc=720, feed=266.7),
    "helix-64": Workload(
        (512, 384, 512), 0.6, 8064, 736, 64, 1.1, 595, 1086, arc=2520, radius=1086, feed=38.6
    ),
}
