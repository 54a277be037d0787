"""ASTRA's dictionaries for projections and volumes, as vectors and grids. Its axis is z."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from ._errors import InvalidArgumentError, UnsupportedError
from ._grids import Grid

_PLANAR = ("parallel", "fanflat", "parallel_vec", "fanflat_vec")
_SPATIAL = ("parallel3d", "cone", "parallel3d_vec", "cone_vec")


class Views(NamedTuple):
    vectors: Any
    columns: int
    rows: int
    parallel: bool


def _get(geometry: Mapping[str, Any], key: str) -> Any:
    if key not in geometry:
        raise InvalidArgumentError(f"ASTRA's geometry lacks {key!r}")
    return geometry[key]


def _options(geometry: Mapping[str, Any]) -> Mapping[str, Any]:
    return geometry.get("option") or geometry.get("options") or {}


def _orbit(geometry: Mapping[str, Any], pitches: tuple[float, float]) -> NDArray[np.float64]:
    """At angle 0 the source is on -y, and the columns run along x."""
    angles = np.ravel(_get(geometry, "ProjectionAngles")).astype(np.float64)
    outward = np.column_stack([np.sin(angles), -np.cos(angles), np.zeros_like(angles)])
    up = np.broadcast_to([0.0, 0.0, 1.0], outward.shape)
    to_source, to_detector = 1, 0
    if not geometry["type"].startswith("parallel"):
        to_source = _get(geometry, "DistanceOriginSource")
        to_detector = _get(geometry, "DistanceOriginDetector")
    steps = np.cross(up, outward) * pitches[0], up * pitches[1]
    return np.hstack([outward * to_source, -outward * to_detector, *steps])


def _lifted(planar: Any) -> NDArray[np.float64]:
    """Vectors in the plane z = 0, with one row of square pixels."""
    planar = np.asarray(planar, np.float64)
    if planar.shape[1:] != (6,) or not len(planar):
        raise InvalidArgumentError(f"Vectors must have the shape (views, 6): {planar.shape}")
    vectors = np.zeros((len(planar), 4, 3))
    vectors[:, :3, :2] = planar.reshape(-1, 3, 2)
    vectors[:, 3, 2] = np.hypot(*planar[0, 4:])
    return vectors


def views_of(geometry: Mapping[str, Any]) -> Views:
    """What astra.create_proj_geom returns. A 2D geometry becomes a detector of one row."""
    kind = geometry.get("type")
    if kind not in _PLANAR + _SPATIAL:
        raise UnsupportedError(
            f"ASTRA's geometry type is {kind!r}, not one of {', '.join(_PLANAR + _SPATIAL)}"
        )
    if "ExtraDetectorOffset" in _options(geometry):
        raise UnsupportedError("use astra.geom_postalignment in place of ExtraDetectorOffset")
    has_vectors = kind.endswith("_vec")
    if kind in _PLANAR:
        size = _get(geometry, "DetectorCount"), 1
        if has_vectors:
            vectors = _lifted(_get(geometry, "Vectors"))
        else:
            vectors = _orbit(geometry, (_get(geometry, "DetectorWidth"),) * 2)
    else:
        size = _get(geometry, "DetectorColCount"), _get(geometry, "DetectorRowCount")
        if has_vectors:
            vectors = _get(geometry, "Vectors")
        else:
            pitches = _get(geometry, "DetectorSpacingX"), _get(geometry, "DetectorSpacingY")
            vectors = _orbit(geometry, pitches)
    return Views(vectors, int(size[0]), int(size[1]), kind.startswith("parallel"))


def is_planar(volume: Mapping[str, Any]) -> bool:
    return "GridSliceCount" not in volume


def grid_of(volume: Mapping[str, Any]) -> Grid:
    """What astra.create_vol_geom returns. Its windows are the outer faces of the voxels.

    The rows of a 3D volume go up in y. Those of a 2D image go down, in the plane z = 0.
    """
    counts = [_get(volume, "GridColCount"), _get(volume, "GridRowCount")]
    size = np.array([*counts, volume.get("GridSliceCount", 1)], np.int64)
    window = _options(volume)
    lows = np.array([window.get(f"WindowMin{a}", -n / 2) for a, n in zip("XYZ", size, strict=True)])
    highs = np.array([window.get(f"WindowMax{a}", n / 2) for a, n in zip("XYZ", size, strict=True)])
    if size.min() < 1 or not all(highs > lows):
        raise InvalidArgumentError("ASTRA's volume has no voxels, or a window that is empty")
    spacing = (highs - lows) / size
    origin = lows + spacing / 2
    if not is_planar(volume):
        return Grid(size, spacing, origin)
    first = origin[0], highs[1] - spacing[1] / 2, 0
    return Grid(size, (*spacing[:2], spacing[0]), first, np.diag([1, -1, -1]))
