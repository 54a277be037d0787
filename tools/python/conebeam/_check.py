"""The tests of a scan against what was assumed about it, for projections in an array."""

from __future__ import annotations

import ctypes
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import ArrayLike

from . import _native
from ._findings import Finding
from ._geometry import Geometry
from ._grids import Detector
from ._host import Host
from ._settings import Settings, settings_struct
from ._view_pass import ViewPass

if TYPE_CHECKING:
    from typing import Unpack

# In the order of cone_view_fault.
_FAULTS = ("sound", "unwritten", "blocked", "blank", "saturated", "repeated")


@dataclass(frozen=True)
class CheckResult:
    """What speaks against a scan. A sound one has no finding whose level is "warning".

    faulty_views: For each view that should be left out, why: "unwritten", "blocked", "blank",
        "saturated" or "repeated".
    """

    findings: tuple[Finding, ...]
    faulty_views: dict[int, str]


def check(
    projections: Any,
    geometry: Geometry,
    *,
    detector: Detector | None = None,
    pixel_size: ArrayLike | None = None,
    **settings: Unpack[Settings],
) -> CheckResult:
    """Would `fdk` give a right volume from these arguments? `reconstruct` asks that by itself.

    It tests the arc, the direction, the axis, the open beam and each view against the projections,
    on the CPU. Each doubt is also a ReconstructionWarning, or under `strict` a CheckError.
    """
    strict, progress = settings.get("strict", False), settings.get("progress")
    host = Host(progress, stage="checking the scan", strict=strict)
    views = ViewPass(projections, geometry, detector, pixel_size, host)
    struct = settings_struct(settings, len(geometry), views.detector.shape)
    struct.logger.write = _native.LogFunction(host.log)
    struct.progress.update = _native.ProgressFunction(host.update)
    views.check_units(settings.get("corrections"))
    faults = np.zeros(len(geometry), np.uint8)
    result = _native.cone_check_result(ctypes.sizeof(_native.cone_check_result), faults.ctypes.data)
    views.run(_native.library.cone_check_scan, struct, result)
    faulty = {int(view): _FAULTS[faults[view]] for view in np.flatnonzero(faults)}
    return CheckResult(tuple(host.findings), faulty)
