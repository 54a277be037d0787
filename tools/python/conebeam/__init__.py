"""Cone-beam CT reconstruction with FDK, on NVIDIA GPUs and CPUs.

Lengths are in millimetres and angles in radians. Projections are indexed [view, row, column] and
volumes [z, y, x]; sizes, spacings and points are given as (x, y, z), as in ITK.

    geometry = conebeam.Geometry.circular(360, source_to_isocentre=600, source_to_detector=900)
    volume = conebeam.fdk(projections, geometry, pixel_size=0.4)
"""

from ._devices import Device, devices
from ._errors import (
    DeviceError,
    DeviceLostError,
    Error,
    IncompleteScanWarning,
    InvalidArgumentError,
    InvalidStateError,
    NoDeviceError,
    OutOfDeviceMemoryError,
    OutOfMemoryError,
    ReconstructionWarning,
    UnsupportedError,
)
from ._filter import FDK, Report, fdk
from ._geometry import Geometry
from ._grids import Detector, Grid
from ._native import library as _library
from ._phantom import Ellipsoid, Phantom
from ._settings import Corrections, Settings

__version__: str = _library.cone_version().decode()

__all__ = [
    "FDK",
    "Corrections",
    "Detector",
    "Device",
    "DeviceError",
    "DeviceLostError",
    "Ellipsoid",
    "Error",
    "Geometry",
    "Grid",
    "IncompleteScanWarning",
    "InvalidArgumentError",
    "InvalidStateError",
    "NoDeviceError",
    "OutOfDeviceMemoryError",
    "OutOfMemoryError",
    "Phantom",
    "ReconstructionWarning",
    "Report",
    "Settings",
    "UnsupportedError",
    "devices",
    "fdk",
]
