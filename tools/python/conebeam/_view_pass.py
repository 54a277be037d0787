"""Projections in an array, for the library's passes over the views."""

from __future__ import annotations

import ctypes
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from . import _findings, _native
from ._arrays import gpu_of, host_array, input_image
from ._errors import InvalidArgumentError, UnsupportedError
from ._geometry import Geometry
from ._grids import Detector
from ._host import Host
from ._native import fitting, library
from ._settings import Corrections

_CANCELLED = 9


class ViewPass:
    """Hands projections to a function of the library that reads them a view at a time.

    Anything with NumPy's `dtype` that can be indexed by view is left where it is, such as a
    dataset of h5py or Scan.views.
    """

    def __init__(
        self,
        projections: Any,
        geometry: Geometry,
        detector: Detector | None,
        pixel_size: ArrayLike | None,
        host: Host,
    ) -> None:
        if gpu_of(projections) is not None:
            raise UnsupportedError("projections: this runs on the CPU, so copy them to the host")
        is_indexed = isinstance(getattr(projections, "dtype", None), np.dtype) and not hasattr(
            projections, "__dlpack__"
        )
        self.views = projections if is_indexed else host_array(projections, "projections")
        if len(self.views.shape) == 2:  # a sinogram
            self.views = host_array(self.views, "projections")[:, np.newaxis]
        shape = tuple(self.views.shape)
        if len(shape) != 3:
            raise InvalidArgumentError(f"projections: expected 3 dimensions, not the shape {shape}")
        if self.views.dtype.kind not in "iuf":
            raise InvalidArgumentError(
                f"projections: {self.views.dtype} is no type of real numbers"
            )
        self.geometry, self.host = geometry, host
        self.detector = geometry._own(detector, pixel_size, (shape[2], shape[1]))
        wanted = (len(geometry), *self.detector.shape)
        if shape != wanted:
            raise InvalidArgumentError(f"projections: expected the shape {wanted}, not {shape}")

    def _read(self, _user: int, region: Any, pixels: int, _error: int) -> int:
        (column, row, view), (columns, rows, _) = region.contents.first, region.contents.size

        def copy() -> None:
            floats = ctypes.cast(pixels, ctypes.POINTER(ctypes.c_float))
            band = np.asarray(self.views[view])[row : row + rows, column : column + columns]
            np.copyto(np.ctypeslib.as_array(floats, (rows, columns)), band, casting="same_kind")

        return _CANCELLED if self.host.guard(copy) else 0

    def settings(
        self, kind: Any, corrections: Corrections | None, threads: int, host_memory: int
    ) -> Any:
        """A struct of that kind, with the fields that all of them have."""
        struct = kind()
        defaults = kind.__name__.replace("cone_", "cone_default_") + "_sized"
        getattr(library, defaults)(ctypes.byref(struct), ctypes.sizeof(struct))
        if corrections is not None:
            made = corrections._struct(len(self.geometry), self.detector.shape)
            struct.corrections = ctypes.pointer(made)
        struct.threads = fitting(threads, ctypes.c_int32, "threads")
        struct.host_memory = fitting(host_memory, ctypes.c_int64, "host_memory")
        struct.progress.update = _native.ProgressFunction(self.host.update)
        self.check_units(corrections)
        return struct

    def check_units(self, corrections: Corrections | None) -> None:
        self.host.inherit(self.geometry.findings)
        if not (corrections and corrections._takes_logarithm):
            view = input_image(self.views[0], "projections")
            self.host.add(*_findings.of(library.cone_check_line_integrals, view))

    def run(self, function: Any, *arguments: Any) -> None:
        source = _native.cone_source(ctypes.sizeof(_native.cone_source))
        source.serial = not isinstance(self.views, np.ndarray)
        source.read = _native.ReadFunction(self._read)
        self.host.call(function, self.geometry._handle, self.detector._struct(), source, *arguments)
