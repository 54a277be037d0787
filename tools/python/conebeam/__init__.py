"""Cone-beam CT reconstruction with FDK, on NVIDIA GPUs and CPUs.

From a scan in files, with the flags of `conebeam fdk` as keywords; this needs `conebeam[io]`:

    volume = conebeam.reconstruct("scan_folder", rings=True)
    volume.save("volume.nii.gz")

From arrays:

    geometry = conebeam.Geometry.circular(360, source_to_isocentre=600, source_to_detector=900)
    volume = conebeam.fdk(projections, geometry, pixel_size=0.4)

Lengths are in millimetres. Angles are in radians, but in degrees where a keyword stands for a flag.
Projections are indexed [view, row, column] and volumes [z, y, x]; sizes, spacings and points are
given as (x, y, z), as in ITK.
"""

import importlib
from typing import TYPE_CHECKING, Any

from ._batch import BatchResult, batch
from ._calibration import Calibration, calibrate, estimate_rings
from ._check import CheckResult, check
from ._devices import Device, devices
from ._errors import (
    BatchError,
    CheckError,
    DeviceError,
    DeviceLostError,
    Error,
    FileError,
    IncompleteScanWarning,
    InvalidArgumentError,
    InvalidStateError,
    MissingLibraryError,
    NoDeviceError,
    OutOfDeviceMemoryError,
    OutOfMemoryError,
    ReconstructionWarning,
    UnsupportedError,
)
from ._filter import FDK, Report, fdk
from ._findings import Finding
from ._geometry import Geometry
from ._grids import Detector, Grid
from ._motion import Motion
from ._native import library as _library
from ._phantom import Ellipsoid, Phantom
from ._progress import Progress
from ._projector import Projector, ProjectorReport
from ._settings import Corrections, RunSettings, Settings
from ._solver import Pass, Solver, SolverReport, SolverSettings, solve
from ._volume import Volume

if TYPE_CHECKING:
    from ._scan import Scan, Views, open_scan, reconstruct

__version__: str = _library.cone_version().decode()

__all__ = [
    "FDK",
    "BatchError",
    "BatchResult",
    "Calibration",
    "CheckError",
    "CheckResult",
    "Corrections",
    "Detector",
    "Device",
    "DeviceError",
    "DeviceLostError",
    "Ellipsoid",
    "Error",
    "FileError",
    "Finding",
    "Geometry",
    "Grid",
    "IncompleteScanWarning",
    "InvalidArgumentError",
    "InvalidStateError",
    "MissingLibraryError",
    "Motion",
    "NoDeviceError",
    "OutOfDeviceMemoryError",
    "OutOfMemoryError",
    "Pass",
    "Phantom",
    "Progress",
    "Projector",
    "ProjectorReport",
    "ReconstructionWarning",
    "Report",
    "RunSettings",
    "Scan",
    "Settings",
    "Solver",
    "SolverReport",
    "SolverSettings",
    "UnsupportedError",
    "Views",
    "Volume",
    "batch",
    "calibrate",
    "check",
    "devices",
    "estimate_rings",
    "fdk",
    "open_scan",
    "reconstruct",
    "solve",
]


def __dir__() -> list[str]:
    return sorted({*globals(), *__all__})


if not TYPE_CHECKING:

    def __getattr__(name: str) -> Any:
        """The help of the scans' functions comes from libconebeam_io, so they load on first use."""
        if name == "torch":
            return importlib.import_module(".torch", __name__)
        if name not in __all__:
            raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
        return getattr(importlib.import_module("._scan", __name__), name)
