"""The FDK filter."""

from __future__ import annotations

import ctypes
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

from . import _native
from ._arrays import input_image
from ._cache import CACHE
from ._geometry import Geometry
from ._grid_choice import GridChoice
from ._grids import Detector
from ._native import fitting
from ._owner import _Reconstructor, detector_for, report_from, run_beside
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


class FDK(_Reconstructor):
    """A filter that plans and allocates once, and then reconstructs any number of scans.

    `detector` defaults to the geometry's own, and `grid` is as in `fdk`. One thread may use a
    filter at a time. Its memory is freed by `close`, by leaving a `with` block, or with the object.
    """

    _prefix, _noun = "cone_fdk", "filter"

    def __init__(
        self,
        geometry: Geometry,
        detector: Detector | None = None,
        grid: GridChoice = None,
        **settings: Unpack[Settings],
    ) -> None:
        progress, strict = settings.get("progress"), settings.get("strict", False)
        super().__init__(geometry, detector, grid, progress=progress, strict=strict)
        self._expect(settings.get("corrections"))
        self._is_pushing = False
        self._create(settings_struct(settings, len(geometry), self.detector.shape))
        self._gpu = self.report.device

    def update(self, projections: Any, *, out: Any = None) -> Any:
        """Reconstructs projections[view, row, column] into a float32 volume[z, y, x], in 1/mm.

        A sinogram[view, column] stands for a detector of one row, and on the default grid gives a
        2D image. The volume is `out`, if given. Otherwise it is a NumPy array, or for PyTorch's or
        CuPy's projections on a GPU an array of their kind on that GPU. Ctrl-C stops the run and
        leaves the filter usable.
        """
        source, volume, out = self._begin_update(projections, out)
        self._call("update", source, volume)
        return out

    def transpose(self, volume: Any, *, out: Any = None) -> Any:
        """The exact transpose of `update`, in a filter made with transposable=True.

        It takes the gradient of a loss in the volume to its gradient in the projections.
        """
        source, target, out = self._begin_projecting(volume, len(self.geometry), out)
        self._call("transpose", source, target)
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
        self._call("push", view, image, info)
        self._is_pushing = True

    def snapshot(self, *, out: Any = None) -> Any:
        """The volume from the frames pushed so far. The scan goes on."""
        out, volume = self._volume(out)
        self._call("snapshot", volume)
        return out

    def finish(self, *, out: Any = None) -> Any:
        """The volume from the pushed frames, which ends the scan. It warns if some are missing."""
        out, volume = self._volume(out)
        self._is_pushing = False
        self._call("finish", volume)
        return out

    def discard(self) -> None:
        """Forgets the pushed frames, so that another scan can begin."""
        self._is_pushing = False
        self._call("finish", None)

    @property
    def report(self) -> Report:
        """Where the filter runs and why, and the times of its last run."""
        words: dict[str, Any] = {"filtering": Hardware, "backprojection": Hardware}
        words |= {"precision": Precision, "method": Method}
        return report_from(Report, self._fill_report(_native.cone_fdk_report()), words)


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
    detector = detector_for(projections, geometry, detector, pixel_size)
    run_beside(settings, out, projections)
    try:
        with _OneCall(geometry, detector, grid, **settings) as once:
            return once.update(projections, out=out)
    finally:
        CACHE.clear_later()
