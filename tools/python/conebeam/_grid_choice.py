"""The ways in which a caller may name the grid of a reconstruction."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import Any, TypeAlias

import numpy as np

from . import _astra
from ._errors import InvalidArgumentError
from ._geometry import Geometry
from ._grids import Detector, Grid

GridChoice: TypeAlias = Grid | int | Sequence[Any] | Mapping[str, Any] | None

_Z = 2


def _axis_of(geometry: Geometry, detector: Detector) -> int:
    """The world's axis that is nearest the rotation axis."""
    return int(np.argmax(np.abs(geometry._orbit(detector).axis[:])))


def _is_whole(value: object) -> bool:
    return isinstance(value, int | np.integer) and not isinstance(value, bool)


def _of_size(size: list[int], geometry: Geometry, detector: Detector) -> tuple[Grid, int | None]:
    """The default grid's centre and voxels. Two sides make one slice across the rotation axis."""
    if len(size) not in (1, 2, 3):
        raise InvalidArgumentError(f"grid: a size has 2 or 3 numbers, not {len(size)}")
    axis = None
    if len(size) == 1:
        size = size * (2 if 1 in detector.size else 3)
    if len(size) == 2:
        axis = _axis_of(geometry, detector)
        size.insert(axis, 1)
    field = geometry.field_of_view(detector)
    origin = field.origin + (np.array(field.size) - size) * field.spacing / 2
    return Grid(size, field.spacing, origin), axis


def choose_grid(
    choice: GridChoice, geometry: Geometry, detector: Detector
) -> tuple[Grid, int | None]:
    """The grid, and if the caller named a 2D image, the index of the grid that it lacks."""
    if choice is None:
        return geometry.field_of_view(detector), None
    if isinstance(choice, Grid):
        return choice, None
    if isinstance(choice, Mapping):
        grid = _astra.grid_of(choice)
        if _astra.is_planar(choice) and _axis_of(geometry, detector) != _Z:
            raise InvalidArgumentError(
                "grid: ASTRA's 2D volume lies across z, and this geometry turns about another "
                "axis; give the image's size as a tuple"
            )
        return grid, _Z if _astra.is_planar(choice) else None
    items: list[Any] = list(choice) if isinstance(choice, tuple | list | np.ndarray) else [choice]
    if all(map(_is_whole, items)):
        return _of_size([int(item) for item in items], geometry, detector)
    if 2 <= len(items) <= 4 and all(map(_is_whole, np.ravel(items[0]))):
        return Grid(*items), None
    raise InvalidArgumentError(
        f"grid: {choice!r} is none of a Grid, a size, (size, spacing) and ASTRA's vol_geom"
    )


def volume_shape(grid: Grid, missing_axis: int | None) -> tuple[int, ...]:
    return tuple(side for axis, side in enumerate(grid.size) if axis != missing_axis)[::-1]


def projections_shape(views: int, detector: Detector, *, of_image: bool) -> tuple[int, ...]:
    """A 2D image and a detector of one row have a sinogram."""
    rows, columns = detector.shape
    return (views, columns) if of_image and rows == 1 else (views, rows, columns)
