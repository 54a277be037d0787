"""The life cycle and the arrays that a filter, a projector and a solver have in common."""

from __future__ import annotations

import ctypes
import threading
import weakref
from dataclasses import fields
from typing import Any, ClassVar, TypeVar, get_args

from numpy.typing import ArrayLike

from . import _findings, _native
from ._arrays import (
    check_size,
    empty_array,
    gpu_of,
    input_image,
    output_image,
    place_unit_axis,
    projections_image,
)
from ._errors import InvalidArgumentError, InvalidStateError
from ._findings import Finding
from ._geometry import Geometry
from ._grid_choice import GridChoice, choose_grid, projections_shape, volume_shape
from ._grids import Detector
from ._host import Host, ProgressChoice
from ._native import call, cone_image, library, text
from ._settings import Corrections

_Self = TypeVar("_Self", bound="_Owner")
_Report = TypeVar("_Report")


def report_from(kind: type[_Report], struct: Any, words: dict[str, Any], **given: Any) -> _Report:
    """A dataclass from the struct's fields of its names. `words` has the Literal of each enum."""
    described: Any = kind
    for field in fields(described):
        if field.name in given:
            continue
        value = getattr(struct, field.name)
        if field.name in words:
            value = get_args(words[field.name])[value]
        elif field.name == "device":
            value = value if value >= 0 else None
        elif field.type == "bool":
            value = bool(value)
        given[field.name] = text(value) if isinstance(value, bytes) else value
    return kind(**given)


def run_beside(settings: Any, *arrays: object) -> None:
    """Names the GPU of the first array that is on one, unless the settings name a device."""
    gpu = next((gpu for gpu in map(gpu_of, arrays) if gpu is not None), None)
    if gpu is not None and settings.get("device") is None:
        settings["device"] = gpu
        settings.setdefault("hardware", "cuda")


def detector_for(
    projections: Any, geometry: Geometry, detector: Detector | None, pixel_size: ArrayLike | None
) -> Detector | None:
    """With a `pixel_size`, the centred detector that the projections fill."""
    if pixel_size is None:
        return detector
    size = projections_image(projections, len(geometry)).size[:2]
    return geometry._own(detector, pixel_size, size)


class _Owner:
    """Owns an object of the C API, whose calls are named `_prefix` and a verb."""

    _prefix: ClassVar[str]
    _noun: ClassVar[str]
    _cache: _native.address | None = None
    _gpu: int | None

    def __init__(
        self,
        geometry: Geometry,
        detector: Detector | None,
        grid: GridChoice,
        *,
        progress: ProgressChoice,
        strict: bool,
        stage: str = "reconstructing",
    ) -> None:
        self.geometry = geometry
        self.detector = geometry._own(detector)
        self.grid, self._missing_axis = choose_grid(grid, geometry, self.detector)
        self._has_default_grid = grid is None
        self._busy = threading.Lock()
        self._shows_progress = bool(progress)
        self._host = Host(progress or False, stage=stage, strict=strict)
        self._host.inherit(geometry.findings)

    def _function(self, verb: str) -> Any:
        return getattr(library, f"{self._prefix}_{verb}")

    def _create(self, settings: Any) -> None:
        # The library keeps the struct's function pointers, which live as long as it does.
        self._settings = settings
        settings.logger.write = _native.LogFunction(self._host.log)
        settings.cache = self._cache
        if self._shows_progress:
            settings.progress.update = _native.ProgressFunction(self._host.update)

        self._handle = _native.address()
        self._destroy = weakref.finalize(self, self._function("destroy"), self._handle)
        # Not at exit, when a daemon thread may still be running it.
        self._destroy.atexit = False  # type: ignore[misc]
        structs = self.detector._struct(), self.grid._struct(), settings
        call(f"{self._prefix}_create", self.geometry._handle, *structs, self._handle)
        self._host.deliver()
        self._findings_of_plan = list(self._host.findings)

    def _acquire(self) -> None:
        if not self._busy.acquire(blocking=False):
            raise InvalidStateError(f"the {self._noun} is in use by another call")

    def _call(self, verb: str, *arguments: Any) -> None:
        self._acquire()
        try:
            if not self._destroy.alive:
                raise InvalidStateError(f"the {self._noun} is closed")
            self._host.call(
                self._function(verb),
                self._handle,
                *arguments,
                cancel=lambda: self._function("cancel")(self._handle),
            )
        finally:
            self._busy.release()

    def _fill_report(self, struct: Any, *arguments: Any) -> Any:
        self._call("get_report_sized", *arguments, struct, ctypes.sizeof(struct))
        return struct

    def _check_gpu(self, array: object, name: str) -> None:
        gpu = gpu_of(array)
        if gpu is not None and gpu != self._gpu:
            where = "the CPU" if self._gpu is None else f"GPU {self._gpu}"
            raise InvalidArgumentError(
                f"{name}: on GPU {gpu}, but the {self._noun} runs on {where}"
            )

    @property
    def _thin_axis(self) -> int | None:
        """The index of the grid that a 2D array lacks, if one can stand for the volume."""
        size = self.grid.size
        return size.index(1) if size.count(1) == 1 else self._missing_axis

    def _volume_shape(self, *, of_sinogram: bool = False) -> tuple[int, ...]:
        missing = self._thin_axis if of_sinogram and self._has_default_grid else self._missing_axis
        return volume_shape(self.grid, missing)

    def _as_volume(self, image: cone_image) -> cone_image:
        return image if self._thin_axis is None else place_unit_axis(image, self._thin_axis)

    def _volume(
        self, out: Any, like: object = None, *, of_sinogram: bool = False
    ) -> tuple[Any, cone_image]:
        if out is None:
            out = empty_array(self._volume_shape(of_sinogram=of_sinogram), like)
        self._check_gpu(out, "out")
        return out, self._as_volume(output_image(out))

    def _begin_projecting(
        self, volume: Any, views: int, out: Any
    ) -> tuple[cone_image, cone_image, Any]:
        """The images of a volume and of the projections to be made from it, and their array."""
        self._check_gpu(volume, "volume")
        source = self._as_volume(input_image(volume, "volume"))
        check_size(source, self.grid.shape, "volume")
        if out is None:
            shape = projections_shape(views, self.detector, of_image=source.dimensions == 2)
            out = empty_array(shape, volume)
        self._check_gpu(out, "out")
        target = output_image(out)
        if self.detector.size[1] == 1:
            place_unit_axis(target, 1)
        check_size(target, (views, *self.detector.shape), "out")
        return source, target, out

    @property
    def findings(self) -> list[Finding]:
        """What was said about the geometry, the settings and the last scan."""
        return list(self._host.findings)

    def close(self) -> None:
        """Frees its memory, on the GPU too. Closing it again does nothing."""
        self._acquire()
        try:
            self._destroy()
        finally:
            self._busy.release()

    def __enter__(self: _Self) -> _Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()


class _Reconstructor(_Owner):
    """An object that takes a whole scan to a volume."""

    def _expect(self, corrections: Corrections | None) -> None:
        # With no corrections at all, the library makes this check.
        self._checks_units = corrections is not None and not corrections._takes_logarithm

    def _begin_scan(self, projections: cone_image) -> None:
        self._host.findings = list(self._findings_of_plan)
        if self._checks_units:
            self._host.add(*_findings.of(library.cone_check_line_integrals, projections))

    def _begin_update(self, projections: Any, out: Any) -> tuple[cone_image, cone_image, Any]:
        """The images of the projections and of the volume, and the volume's array."""
        self._check_gpu(projections, "projections")
        source = projections_image(projections, len(self.geometry))
        is_sinogram = source.dimensions == 2 and len(self.geometry) > 1
        out, volume = self._volume(out, projections, of_sinogram=is_sinogram)
        self._begin_scan(source)
        return source, volume, out
