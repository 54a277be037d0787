"""Phantoms made of ellipsoids, with exact projections."""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from ._arrays import output_image
from ._geometry import Geometry
from ._grids import Detector, Grid, numbers
from ._native import call, cone_ellipsoid, library

_SHEPP_LOGAN_ELLIPSOIDS = 10


@dataclass(frozen=True, eq=False)
class Ellipsoid:
    """One number for `semi_axes` makes a sphere. Column m of `direction` is that of semi-axis m."""

    centre: ArrayLike
    semi_axes: ArrayLike
    density: float
    direction: ArrayLike = ((1, 0, 0), (0, 1, 0), (0, 0, 1))

    def _struct(self) -> cone_ellipsoid:
        return cone_ellipsoid(
            numbers(self.centre, (3,), "centre"),
            numbers(self.semi_axes, (3,), "semi_axes"),
            numbers(self.direction, (3, 3), "direction"),
            self.density,
        )


class Phantom:
    """Ellipsoids whose densities, in 1/mm, add where they overlap."""

    def __init__(self, ellipsoids: Iterable[Ellipsoid]) -> None:
        self.ellipsoids = tuple(ellipsoids)

    @classmethod
    def shepp_logan(cls, scale: float) -> Phantom:
        """The Shepp-Logan head as RTK places it, upright along y, in a sphere of radius `scale`."""
        parts = (cone_ellipsoid * _SHEPP_LOGAN_ELLIPSOIDS)()
        library.cone_phantom_shepp_logan(scale, parts)
        return cls(
            Ellipsoid(part.centre[:], part.semi_axes[:], part.density, part.direction[:])
            for part in parts
        )

    def _arguments(self) -> tuple[Any, int]:
        structs = [ellipsoid._struct() for ellipsoid in self.ellipsoids]
        return (cone_ellipsoid * len(structs))(*structs), len(structs)

    def draw(self, grid: Grid) -> NDArray[np.float32]:
        """The density at the centre of each voxel, as volume[z, y, x]."""
        volume = np.empty(grid.shape, np.float32)
        call("cone_phantom_draw", *self._arguments(), grid._struct(), output_image(volume))
        return volume

    def project(self, geometry: Geometry, detector: Detector | None = None) -> NDArray[np.float32]:
        """The line integral through the centre of each pixel, as projections[view, row, column]."""
        detector = geometry._own(detector)
        projections = np.empty((len(geometry), *detector.shape), np.float32)
        scene = *self._arguments(), geometry._handle, detector._struct()
        for view, image in enumerate(projections):  # A view at a time, so that Ctrl-C is heard.
            call("cone_phantom_project", *scene, view, output_image(image))
        return projections
