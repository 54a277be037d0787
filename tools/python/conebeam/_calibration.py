"""What is estimated from projections in an array: the rotation axis, and the rings."""

from __future__ import annotations

import ctypes
from dataclasses import dataclass, fields
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from . import _native
from ._findings import Finding
from ._geometry import Geometry
from ._grids import Detector
from ._host import Host, ProgressChoice
from ._native import address, call, fitting, library
from ._settings import Corrections
from ._view_pass import ViewPass


@dataclass(frozen=True)
class Calibration:
    """A change to a geometry, and how well the projections support it.

    geometry: The geometry with the change applied, for the same detector.
    offset: Pixels by which the axis moved, towards higher columns, or rows if it runs along them.
    tilt: Radians by which the axis turned, anticlockwise with row 0 on top.
    reversed: Whether each gantry angle changed sign.
    offset_found, tilt_found, direction_found: Whether the projections settle that part. If they
        do not, it keeps its given value.
    offset_error, tilt_error: Standard errors; infinite where nothing could be measured.
    direction_ratio: How many times worse opposite rays match in the other direction.
    agreement: The correlation of the detail in opposite rays, from 0 to 1.
    axis_pixel: The column and the row of the isocentre in view 0, after the change.
    """

    geometry: Geometry
    offset: float
    tilt: float
    reversed: bool
    offset_found: bool
    tilt_found: bool
    direction_found: bool
    offset_error: float
    tilt_error: float
    direction_ratio: float
    agreement: float
    axis_pixel: tuple[float, float]
    findings: tuple[Finding, ...]

    @classmethod
    def _from_struct(
        cls, struct: _native.cone_calibration, geometry: Geometry, findings: list[Finding]
    ) -> Calibration:
        kinds = {"float": float, "bool": bool}
        numbers: dict[str, Any] = {
            field.name: kinds[str(field.type)](getattr(struct, field.name))
            for field in fields(cls)
            if field.type in kinds
        }
        column, row = struct.axis_pixel
        return cls(geometry, axis_pixel=(column, row), findings=tuple(findings), **numbers)


def calibrate(
    projections: Any,
    geometry: Geometry,
    *,
    detector: Detector | None = None,
    pixel_size: ArrayLike | None = None,
    corrections: Corrections | None = None,
    keep_tilt: bool = False,
    keep_direction: bool = False,
    strict: bool = False,
    threads: int = 0,
    host_memory: int = 0,
    progress: ProgressChoice = None,
) -> Calibration:
    """Finds the rotation axis, its tilt and the direction of rotation, from opposite rays.

    Give the result's `geometry` to `fdk`. The other arguments are as there.
    """
    host = Host(progress, stage="finding the axis", strict=strict)
    views = ViewPass(projections, geometry, detector, pixel_size, host)
    settings = views.settings(_native.cone_calibration_settings, corrections, threads, host_memory)
    settings.find_tilt, settings.find_direction = not keep_tilt, not keep_direction
    found = _native.cone_calibration(ctypes.sizeof(_native.cone_calibration))
    views.run(library.cone_calibrate, settings, found)
    handle = address()
    call("cone_calibration_apply", found, geometry._handle, views.detector._struct(), handle)
    corrected = Geometry._adopt(handle, geometry.detector)
    return Calibration._from_struct(found, corrected, host.findings)


def estimate_rings(
    projections: Any,
    geometry: Geometry,
    *,
    detector: Detector | None = None,
    pixel_size: ArrayLike | None = None,
    corrections: Corrections | None = None,
    window: int | None = None,
    threads: int = 0,
    host_memory: int = 0,
    progress: ProgressChoice = None,
) -> NDArray[np.float32]:
    """The detector's fixed pattern, as an image [row, column] for Corrections(rings=...).

    Stripes under half as wide as `window`, an odd number of pixels, are found; the default is 9.
    The other arguments are those of `fdk`.
    """
    host = Host(progress, stage="estimating rings")
    views = ViewPass(projections, geometry, detector, pixel_size, host)
    settings = views.settings(_native.cone_ring_settings, corrections, threads, host_memory)
    if window is not None:
        settings.window = fitting(window, ctypes.c_int32, "window")
    rings = np.empty(views.detector.shape, np.float32)
    views.run(library.cone_estimate_rings, settings, rings.ctypes.data)
    return rings
