"""The FDK filter."""

from __future__ import annotations

import ctypes
import threading
import weakref
from dataclasses import dataclass, fields
from typing import TYPE_CHECKING, Any, get_args

from . import _findings, _native
from ._arrays import (
    empty_volume,
    gpu_of,
    input_image,
    output_image,
    place_unit_axis,
    projections_image,
)
from ._cache import CACHE
from ._errors import InvalidArgumentError, InvalidStateError
from ._findings import Finding
from ._geometry import Geometry
from ._grid_choice import GridChoice, choose_grid
from ._grids import Detector
from ._host import Host
from ._native import call, cone_image, fitting, library, text
from ._settings import Hardware, Method, Precision, Settings, settings_struct

if TYPE_CHECKING:
    from typing import Unpack

    from numpy.typing import ArrayLike


@dataclass(frozen=True)
class Report:
    """What runs where, what it needs in bytes, and how the last run went; see conebeam/report.h."""

    filtering: Hardware
    backprojection: Hardware
    precision: Precision
    device: int | None
    device_name: str
    kernel: str
    fallback: str
    threads: int
    short_scan: bool
    displaced_detector: bool
    slab_count: int
    batch_views: int
    host_memory: int
    device_memory: int
    missing_frames: int
    replaced_pixels: int
    clamped_pixels: int
    read_seconds: float
    filter_seconds: float
    backprojection_seconds: float
    write_seconds: float
    total_seconds: float
    method: Method = "direct"
    block_side: int = 0


class FDK:
    """A filter that plans and allocates once, and then reconstructs any number of scans.

    `detector` defaults to the geometry's own, and `grid` is as in `fdk`. One thread may use a
    filter at a time. Its memory is freed by `close`, by leaving a `with` block, or with the object.
    """

    _cache: _native.address | None = None

    def __init__(
        self,
        geometry: Geometry,
        detector: Detector | None = None,
        grid: GridChoice = None,
        **settings: Unpack[Settings],
    ) -> None:
        self.geometry = geometry
        self.detector = geometry._own(detector)
        self.grid, self._missing_axis = choose_grid(grid, geometry, self.detector)
        self._has_default_grid = grid is None
        self._busy = threading.Lock()
        strict, progress = settings.get("strict", False), settings.get("progress") or False
        self._host = host = Host(progress, strict=strict)
        host.inherit(geometry.findings)
        corrections = settings.get("corrections")
        # With no corrections at all, the library makes this check.
        self._checks_units = corrections is not None and not corrections._takes_logarithm
        self._is_pushing = False

        # The library keeps the struct's two function pointers, which live as long as it does.
        self._settings = settings_struct(settings, len(geometry), self.detector.shape)
        self._settings.logger.write = _native.LogFunction(host.log)
        self._settings.cache = self._cache
        if progress:
            self._settings.progress.update = _native.ProgressFunction(host.update)

        self._handle = _native.address()
        self._destroy = weakref.finalize(self, library.cone_fdk_destroy, self._handle)
        # Not at exit, when a daemon thread may still be running it.
        self._destroy.atexit = False  # type: ignore[misc]
        structs = self.detector._struct(), self.grid._struct(), self._settings
        call("cone_fdk_create", geometry._handle, *structs, self._handle)
        host.deliver()
        self._findings_of_plan = list(host.findings)
        self._gpu = self.report.device

    def _acquire(self) -> None:
        if not self._busy.acquire(blocking=False):
            raise InvalidStateError("the filter is in use by another call")

    def _call(self, name: str, *arguments: Any) -> None:
        self._acquire()
        try:
            if not self._destroy.alive:
                raise InvalidStateError("the filter is closed")
            self._host.call(
                getattr(library, name),
                self._handle,
                *arguments,
                cancel=lambda: library.cone_fdk_cancel(self._handle),
            )
        finally:
            self._busy.release()

    def _begin_scan(self, projections: cone_image) -> None:
        self._host.findings = list(self._findings_of_plan)
        if self._checks_units:
            self._host.add(*_findings.of(library.cone_check_line_integrals, projections))

    def _check_gpu(self, array: object, name: str) -> None:
        gpu = gpu_of(array)
        if gpu is not None and gpu != self._gpu:
            where = "the CPU" if self._gpu is None else f"GPU {self._gpu}"
            raise InvalidArgumentError(f"{name}: on GPU {gpu}, but the filter runs on {where}")

    def _volume(
        self, out: Any, like: object = None, *, of_sinogram: bool = False
    ) -> tuple[Any, cone_image]:
        size, missing = self.grid.size, self._missing_axis
        thin = size.index(1) if size.count(1) == 1 else missing
        if of_sinogram and self._has_default_grid:
            missing = thin
        if out is None:
            shape = tuple(side for axis, side in enumerate(size) if axis != missing)[::-1]
            out = empty_volume(shape, like)
        self._check_gpu(out, "out")
        image = output_image(out)
        return out, image if thin is None else place_unit_axis(image, thin)

    def update(self, projections: Any, *, out: Any = None) -> Any:
        """Reconstructs projections[view, row, column] into a float32 volume[z, y, x], in 1/mm.

        A sinogram[view, column] stands for a detector of one row, and on the default grid gives a
        2D image. The volume is `out`, if given. Otherwise it is a NumPy array, or for PyTorch's or
        CuPy's projections on a GPU an array of their kind on that GPU. Ctrl-C stops the run and
        leaves the filter usable.
        """
        self._check_gpu(projections, "projections")
        source = projections_image(projections, len(self.geometry))
        is_sinogram = source.dimensions == 2 and len(self.geometry) > 1
        out, volume = self._volume(out, projections, of_sinogram=is_sinogram)
        self._begin_scan(source)
        self._call("cone_fdk_update", source, volume)
        return out

    def push(
        self,
        view: int,
        frame: Any,
        *,
        open_beam: float = 0,
        geometry: Geometry | None = None,
        geometry_view: int = 0,
    ) -> None:
        """Adds frame[row, column] as view number `view`, in a filter made with streaming=True.

        What was measured with the frame may replace what was planned: its open-beam level, and its
        place, as view `geometry_view` of another geometry.
        """
        self._check_gpu(frame, "frame")
        info = _native.cone_frame_info(
            ctypes.sizeof(_native.cone_frame_info),
            None if geometry is None else geometry._handle,
            fitting(geometry_view, ctypes.c_int64, "geometry_view"),
            open_beam,
        )
        view = fitting(view, ctypes.c_int64, "view")
        image = input_image(frame, "frame")
        if not self._is_pushing:
            self._begin_scan(image)
        self._call("cone_fdk_push", view, image, info)
        self._is_pushing = True

    def snapshot(self, *, out: Any = None) -> Any:
        """The volume from the frames pushed so far. The scan goes on."""
        out, volume = self._volume(out)
        self._call("cone_fdk_snapshot", volume)
        return out

    def finish(self, *, out: Any = None) -> Any:
        """The volume from the pushed frames, which ends the scan. It warns if some are missing."""
        out, volume = self._volume(out)
        self._is_pushing = False
        self._call("cone_fdk_finish", volume)
        return out

    def discard(self) -> None:
        """Forgets the pushed frames, so that another scan can begin."""
        self._is_pushing = False
        self._call("cone_fdk_finish", None)

    @property
    def findings(self) -> list[Finding]:
        """What was said about the geometry, the settings and the last scan."""
        return list(self._host.findings)

    @property
    def report(self) -> Report:
        """Where the filter runs and why, and the times of its last run."""
        struct = _native.cone_fdk_report()
        self._call("cone_fdk_get_report_sized", struct, ctypes.sizeof(struct))
        values = {field.name: getattr(struct, field.name) for field in fields(Report)}
        values.update(
            {name: text(value) for name, value in values.items() if isinstance(value, bytes)},
            filtering=get_args(Hardware)[struct.filtering],
            backprojection=get_args(Hardware)[struct.backprojection],
            precision=get_args(Precision)[struct.precision],
            method=get_args(Method)[struct.method],
            device=struct.device if struct.device >= 0 else None,
            short_scan=bool(struct.short_scan),
            displaced_detector=bool(struct.displaced_detector),
        )
        return Report(**values)

    def close(self) -> None:
        """Frees the filter's memory, on the GPU too. Closing it again does nothing."""
        self._acquire()
        try:
            self._destroy()
        finally:
            self._busy.release()

    def __enter__(self) -> FDK:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()


class _OneCall(FDK):
    """A filter that takes over what the last one set up on the GPU."""

    _cache = CACHE.handle


def fdk(
    projections: Any,
    geometry: Geometry,
    grid: GridChoice = None,
    *,
    detector: Detector | None = None,
    pixel_size: ArrayLike | None = None,
    out: Any = None,
    **settings: Unpack[Settings],
) -> Any:
    """Reconstructs projections[view, row, column] into a float32 volume[z, y, x], in 1/mm.

    RTK's parameters say nothing of pixels: with those, give `pixel_size` for a centred detector,
    or else `detector`. Arrays on a GPU are reconstructed there. See FDK.update for the arrays, and
    Settings for the other keywords.

    `grid` defaults to geometry.field_of_view(detector). It may be a Grid, its arguments as in
    (512, 0.25), ASTRA's vol_geom, or a size (x, y, z) with the default grid's centre and voxels. A
    size of two sides, or a 2D vol_geom, gives a 2D image across the rotation axis.

    For the next call's sake, the GPU's context and up to 256 MiB of buffers are kept for a second.
    """
    if pixel_size is not None:
        size = projections_image(projections, len(geometry)).size[:2]
        detector = geometry._own(detector, pixel_size, size)
    gpu = gpu_of(projections) if gpu_of(out) is None else gpu_of(out)
    if gpu is not None and settings.get("device") is None:
        settings["device"] = gpu
        settings.setdefault("hardware", "cuda")
    try:
        with _OneCall(geometry, detector, grid, **settings) as once:
            return once.update(projections, out=out)
    finally:
        CACHE.clear_later()
