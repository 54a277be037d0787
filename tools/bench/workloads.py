"""The scans that the benchmark reconstructs: full circles of white noise."""

from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import NDArray

import conebeam

OPEN_BEAM = 60000  # of 16-bit views


@dataclass(frozen=True)
class Workload:
    """Lengths are in millimetres and angles in degrees."""

    voxels: int  # along each side
    views: int
    columns: int
    rows: int
    source_to_isocentre: float = 1000
    source_to_detector: float = 1500
    detector_width: float = 400
    volume_width: float = 256
    in_plane_angle: float = 0
    out_of_plane_angle: float = 0
    wobble: float = 0  # the most by which a view's source and detector are offset
    counts: bool = False  # 16-bit readings, not float32 line integrals

    @property
    def updates(self) -> int:
        return self.voxels**3 * self.views

    @property
    def detector(self) -> conebeam.Detector:
        return conebeam.Detector((self.columns, self.rows), self.detector_width / self.columns)

    @property
    def grid(self) -> conebeam.Grid:
        return conebeam.Grid(self.voxels, self.volume_width / self.voxels)

    @property
    def corrections(self) -> conebeam.Corrections | None:
        return conebeam.Corrections(open_beam=OPEN_BEAM) if self.counts else None

    @cached_property
    def geometry(self) -> conebeam.Geometry:
        offsets = self.wobble * np.random.default_rng(1).uniform(-1, 1, (2, self.views, 2))
        return conebeam.Geometry.circular(
            self.views,
            source_to_isocentre=self.source_to_isocentre,
            source_to_detector=self.source_to_detector,
            in_plane_angle=np.radians(self.in_plane_angle),
            out_of_plane_angle=np.radians(self.out_of_plane_angle),
            source_offset=offsets[0],
            projection_offset=offsets[1],
        )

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
    return Workload(size, size, size, size, counts=True)


_L = Workload(1024, 1024, 1024, 1024)

WORKLOADS = {
    "S": Workload(512, 496, 1248, 960),
    "L": _L,
    "T": replace(_L, in_plane_angle=0.8, out_of_plane_angle=0.3, wobble=0.5),
    "N": Workload(
        1000,
        1571,
        1000,
        1000,
        source_to_isocentre=76.7192516,
        source_to_detector=1127.464,
        volume_width=27.2183426,
        in_plane_angle=0.3,
        counts=True,
    ),
    "C": Workload(256, 360, 512, 512),
}
