"""Where the source and the detector were for each view."""

from __future__ import annotations

import math
import os
import pathlib
import tempfile
import weakref
from collections.abc import Mapping
from ctypes import c_int64
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from . import _astra, _findings
from ._errors import InvalidArgumentError
from ._findings import Finding
from ._grids import Detector, Grid
from ._native import (
    Path,
    address,
    c_text,
    call,
    cone_detector,
    cone_grid,
    cone_orbit,
    fitting,
    library,
    xml_library,
)

_GRID_BOUNDING_BOX = 2
_LARGEST_XML = 2**30  # bytes; the library refuses more


def _rows(values: ArrayLike, shapes: list[tuple[int, ...]], name: str) -> NDArray[np.float64]:
    array = np.ascontiguousarray(values, dtype=np.float64)
    if array.shape[1:] not in shapes:
        wanted = ", ".join(map(str, shapes[0]))
        raise InvalidArgumentError(f"{name} must have the shape (views, {wanted}): {array.shape}")
    return array


def _per_view(values: ArrayLike, shape: tuple[int, ...], name: str) -> NDArray[np.float64]:
    array = np.asarray(values, dtype=np.float64)
    try:
        return np.broadcast_to(array, shape)
    except ValueError:
        raise InvalidArgumentError(f"{name} has the shape {array.shape}, not {shape}") from None


class Geometry:
    """The views of a scan. It never changes. Make one with any of the class methods.

    `detector` is the detector that vectors or matrices came with, and otherwise None. `findings`
    holds the warnings that making it gave, such as for angles that look like degrees.
    """

    detector: Detector | None
    findings: tuple[Finding, ...] = ()
    _handle: address

    def __init__(self) -> None:
        raise TypeError("make a Geometry with one of its class methods, such as Geometry.circular")

    @classmethod
    def _adopt(cls, handle: address, detector: Detector | None) -> Geometry:
        geometry = cls.__new__(cls)
        geometry._handle, geometry.detector = handle, detector
        weakref.finalize(geometry, library.cone_geometry_destroy, handle).atexit = False  # type: ignore[misc]
        return geometry

    @classmethod
    def from_parameters(
        cls,
        gantry_angles: ArrayLike,
        *,
        source_to_isocentre: ArrayLike,
        source_to_detector: ArrayLike,
        out_of_plane_angle: ArrayLike = 0,
        in_plane_angle: ArrayLike = 0,
        source_offset: ArrayLike = (0, 0),
        projection_offset: ArrayLike = (0, 0),
        collimation: ArrayLike | None = None,
    ) -> Geometry:
        """RTK's nine parameters, about the y axis. Each is one value for all views, or one a view.

        A source_to_detector of 0 selects a parallel beam. `collimation` is how far the four jaws
        are open: lower u, upper u, lower v, upper v.
        """
        views = np.size(gantry_angles)
        no_jaws = np.finfo(np.float64).max
        columns = [
            _per_view(source_to_isocentre, (views,), "source_to_isocentre"),
            _per_view(source_to_detector, (views,), "source_to_detector"),
            _per_view(gantry_angles, (views,), "gantry_angles"),
            _per_view(out_of_plane_angle, (views,), "out_of_plane_angle"),
            _per_view(in_plane_angle, (views,), "in_plane_angle"),
            _per_view(source_offset, (views, 2), "source_offset"),
            _per_view(projection_offset, (views, 2), "projection_offset"),
        ]
        table, handle = np.ascontiguousarray(np.column_stack(columns)), address()
        jaws = _per_view(no_jaws if collimation is None else collimation, (views, 4), "collimation")
        jaws = np.ascontiguousarray(jaws)
        call("cone_geometry_from_parameters", table.ctypes.data, jaws.ctypes.data, views, handle)
        geometry = cls._adopt(handle, None)
        geometry.findings = _findings.of(library.cone_check_radians, handle)
        _findings.warn(geometry.findings)
        return geometry

    @classmethod
    def circular(
        cls, views: int, *, arc: float = math.tau, first_angle: float = 0, **parameters: ArrayLike
    ) -> Geometry:
        """View k is at first_angle + k * arc / views. The rest is as in from_parameters."""
        if views < 1:
            raise InvalidArgumentError(f"a geometry needs at least one view, not {views}")
        return cls.from_parameters(first_angle + np.arange(views) * arc / views, **parameters)

    @classmethod
    def from_vectors(
        cls, vectors: ArrayLike, *, columns: int, rows: int, parallel: bool = False
    ) -> Geometry:
        """The rows of ASTRA's cone_vec, or of its parallel3d_vec, in any world frame."""
        array = _rows(vectors, [(12,), (4, 3)], "vectors")
        size = fitting(columns, c_int64, "columns"), fitting(rows, c_int64, "rows")
        handle, made = address(), cone_detector()
        call(
            "cone_geometry_from_vectors",
            int(parallel),
            array.ctypes.data,
            len(array),
            *size,
            handle,
            made,
        )
        return cls._adopt(handle, Detector._from_struct(made))

    @classmethod
    def from_astra(cls, geometry: Mapping[str, Any]) -> Geometry:
        """What astra.create_proj_geom returns: a cone, fan or parallel beam, as vectors or not."""
        vectors, columns, rows, parallel = _astra.views_of(geometry)
        return cls.from_vectors(vectors, columns=columns, rows=rows, parallel=parallel)

    @classmethod
    def from_matrices(cls, matrices: ArrayLike, detector: Detector) -> Geometry:
        """3 x 4 matrices that take a world point (x, y, z, 1) to (column * w, row * w, w)."""
        array, handle = _rows(matrices, [(3, 4), (12,)], "matrices"), address()
        call(
            "cone_geometry_from_matrices", array.ctypes.data, len(array), detector._struct(), handle
        )
        return cls._adopt(handle, detector)

    @classmethod
    def read_xml(cls, path: Path) -> Geometry:
        """Reads one of RTK's geometry files."""
        if not os.path.isfile(c_text(path)):  # The library takes only regular files, and no pipe.
            with open(path, "rb") as stream, tempfile.NamedTemporaryFile(suffix=".xml") as copy:
                copy.write(stream.read(_LARGEST_XML + 1))
                copy.flush()
                return cls.read_xml(copy.name)
        handle = address()
        call("cone_geometry_read_rtk_xml", c_text(path), handle, of=xml_library)
        return cls._adopt(handle, None)

    def cylindrical(self, radius: float) -> Geometry:
        """This geometry with its detector bent along u to a cylinder, as in RTK; 0 makes it flat.

        The cylinder touches the flat detector on the line nearest to the world's origin.
        """
        handle = address()
        call("cone_geometry_cylindrical", self._handle, radius, handle)
        return self._adopt(handle, self.detector)

    def write_xml(self, path: Path) -> None:
        """Writes a geometry file that RTK reads. It does not record the detector's pixels."""
        if os.path.exists(c_text(path)) and not os.path.isfile(path):  # such as /dev/stdout
            with open(path, "wb") as stream, tempfile.TemporaryDirectory() as folder:
                self.write_xml(copy := pathlib.Path(folder, "geometry.xml"))
                stream.write(copy.read_bytes())
            return
        call("cone_geometry_write_rtk_xml", c_text(path), self._handle, of=xml_library)

    def __len__(self) -> int:
        return int(library.cone_geometry_view_count(self._handle))

    def __repr__(self) -> str:
        return f"<Geometry of {len(self)} views, {'parallel' if self.parallel else 'cone'} beam>"

    def __copy__(self) -> Geometry:
        return self

    def __deepcopy__(self, memo: object) -> Geometry:
        return self

    @property
    def parallel(self) -> bool:
        """Whether the beam is parallel."""
        return bool(library.cone_geometry_beam(self._handle))

    @property
    def detector_radius(self) -> float:
        """The radius of a cylindrical detector, or 0 for a flat one."""
        return float(library.cone_geometry_detector_radius(self._handle))

    def _own(
        self,
        detector: Detector | None,
        pixel_size: ArrayLike | None = None,
        size: ArrayLike = (),
    ) -> Detector:
        """The detector that is given, this geometry's, or a centred one of `size` pixels."""
        if pixel_size is not None:
            if detector is not None or self.detector is not None:
                raise InvalidArgumentError("pixel_size cannot be given where there is a detector")
            return Detector(size, pixel_size)
        detector = detector or self.detector
        if detector is None:
            raise InvalidArgumentError("this geometry knows nothing of pixels: give a detector")
        return detector

    def _twelve_a_view(self, function: str, detector: Detector | None) -> NDArray[np.float64]:
        table = np.empty((len(self), 12))
        struct = detector._struct() if detector else None
        for view, row in enumerate(table):
            call(function, self._handle, view, struct, row.ctypes.data)
        return table

    def matrices(self, detector: Detector | None = None) -> NDArray[np.float64]:
        """A 3 x 4 matrix a view: to pixel indices on `detector`, or without one to (u, v) in mm."""
        return self._twelve_a_view("cone_geometry_get_matrix", detector).reshape(-1, 3, 4)

    def vectors(self, detector: Detector | None = None) -> NDArray[np.float64]:
        """The rows of ASTRA's cone_vec, or of its parallel3d_vec."""
        return self._twelve_a_view("cone_geometry_get_vectors", self._own(detector))

    def _orbit(self, detector: Detector) -> cone_orbit:
        orbit = cone_orbit()
        call("cone_geometry_get_orbit", self._handle, detector._struct(), orbit)
        return orbit

    def field_of_view(
        self, detector: Detector | None = None, voxel_size: float | None = None
    ) -> Grid:
        """The grid along the world's axes that just holds what the detector sees.

        By default a voxel is as large as a pixel scaled to the isocentre.
        """
        orbit = self._orbit(self._own(detector))
        if voxel_size is not None:
            if not 0 < voxel_size < math.inf:
                raise InvalidArgumentError(
                    f"voxel_size must be positive and finite, not {voxel_size}"
                )
            orbit.pixel_size = voxel_size
        grid = cone_grid()
        call("cone_default_grid", orbit, _GRID_BOUNDING_BOX, grid)
        return Grid._from_struct(grid)
