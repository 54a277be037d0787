"""Iterative reconstruction between arrays."""

from __future__ import annotations

import ctypes
from collections.abc import Callable
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, BinaryIO, Literal, get_args

from . import _native_operators as native
from ._arrays import input_image, projections_image, without_booleans
from ._cache import CACHE
from ._errors import InvalidStateError
from ._geometry import Geometry
from ._grid_choice import GridChoice
from ._grids import Detector, Grid
from ._host import Host
from ._native import library
from ._owner import _Reconstructor, detector_for, report_from, run_beside
from ._settings import (
    Algorithm,
    Corrections,
    Hardware,
    Operator,
    Order,
    Precision,
    RunSettings,
    Start,
    Weighting,
    choice_index,
    fill_struct,
)

if TYPE_CHECKING:
    from typing import Unpack

    from numpy.typing import ArrayLike

Memory = Literal["host", "cuda"]

_OK, _CANCELLED = 0, 9


class SolverSettings(RunSettings, total=False):
    """The keyword arguments of `solve` and `Solver`. conebeam/solver.h describes each in full."""

    corrections: Corrections | None
    weighting: Weighting
    positivity: bool
    displaced_detector: bool
    rtk_weights: bool
    tikhonov: float
    gamma: float
    strength: float
    beta: float
    delta: float
    grow: bool
    mask_field_of_view: bool
    padding: float
    water: float
    passes: int
    tolerance: float
    subsets: int
    subset_views: int
    order: Order
    relaxation: float
    backprojector: Operator


@dataclass(frozen=True)
class Pass:
    """One pass over all the views: |Ax - p| / |p|, and the relative change of x."""

    number: int
    residual: float
    change: float
    seconds: float


@dataclass(frozen=True)
class SolverReport:
    """What a solver needs in bytes and chose, and how its last run went; see conebeam/solver.h."""

    hardware: Hardware
    memory: Memory
    precision: Precision
    device: int | None
    device_name: str
    forward_kernel: str
    back_kernel: str
    fallback: str
    threads: int
    start: Start
    displaced_detector: bool
    subsets: int
    solved_grid: Grid
    host_memory: int
    device_memory: int
    beta: float
    delta: float
    history: tuple[Pass, ...]
    resumed_passes: int
    converged: bool
    replaced_pixels: int
    clamped_pixels: int
    read_seconds: float
    forward_seconds: float
    back_seconds: float
    write_seconds: float
    total_seconds: float


def _observer(host: Host, on_pass: Callable[[Pass], object]) -> Any:
    def passed(_user: int, done: Any, stop: Any, _error: int) -> int:
        def tell() -> None:
            stop[0] = on_pass(report_from(Pass, done.contents, {})) is True

        return _CANCELLED if host.guard(tell) else _OK

    return native.PassFunction(passed)


def _mover(host: Host, move: Callable[[memoryview], object]) -> Any:
    """A callback that hands `move` each piece of a state."""

    def callback(_user: int, first: int, size: int, _error: int) -> int:
        piece = memoryview((ctypes.c_char * size).from_address(first)).cast("B")
        return _CANCELLED if host.guard(lambda: move(piece)) else _OK

    return native.BytesFunction(callback)


def _read_all(file: BinaryIO, piece: memoryview) -> None:
    while piece:
        if not (read := file.read(len(piece))):
            raise InvalidStateError("resume: the state is cut short")
        piece[: len(read)] = read
        piece = piece[len(read) :]


def _write_all(file: BinaryIO, piece: memoryview) -> None:
    while piece:
        piece = piece[file.write(piece) :]


class Solver(_Reconstructor):
    """An iterative method that plans and allocates once, and then solves any number of scans.

    `method` is "tv", "sart", "sirt" or "cg". With `rtk_defaults` the settings start from those of
    rtksart or rtkconjugategradient. `detector`, `grid` and the life cycle are as in `FDK`.

    `update` takes a mask, weights or a starting volume exactly if the solver is made with
    masked=True, weighting="given" or start="given". `on_pass` is called after each pass, perhaps on
    another thread. It may call `save`, and if it returns True that pass is the last.
    """

    _prefix, _noun = "cone_solver", "solver"

    def __init__(
        self,
        geometry: Geometry,
        detector: Detector | None = None,
        grid: GridChoice = None,
        *,
        method: Algorithm = "tv",
        start: Start = "auto",
        masked: bool = False,
        rtk_defaults: bool = False,
        on_pass: Callable[[Pass], object] | None = None,
        **settings: Unpack[SolverSettings],
    ) -> None:
        progress, strict = settings.get("progress"), settings.get("strict", False)
        super().__init__(geometry, detector, grid, progress=progress, strict=strict)
        self._expect(settings.get("corrections"))
        struct = native.cone_solver_settings()
        defaults = self._function(f"{'rtk' if rtk_defaults else 'default'}_settings_sized")
        defaults(struct, choice_index("method", method, get_args(Algorithm)), ctypes.sizeof(struct))
        fill_struct(struct, settings, SolverSettings, (len(geometry), self.detector.shape))
        struct.start, struct.masked = choice_index("start", start, get_args(Start)), bool(masked)
        if on_pass:
            struct.observer.passed = _observer(self._host, on_pass)
        self._create(struct)
        self._gpu = self.report.device

    def update(
        self,
        projections: Any,
        *,
        weights: Any = None,
        mask: Any = None,
        start: Any = None,
        resume: BinaryIO | None = None,
        out: Any = None,
    ) -> Any:
        """Solves for a float32 volume[z, y, x], in 1/mm. The arrays are as in FDK.update.

        `weights` are like the projections, and `mask` and `start` like the volume. `resume` is an
        open file that `save` wrote, to go on from there with the same arrays.
        """
        source, volume, out = self._begin_update(projections, out)
        inputs = native.cone_solver_inputs(ctypes.sizeof(native.cone_solver_inputs))
        for name, array in ("weights", weights), ("mask", mask), ("start", start):
            if array is not None:
                self._check_gpu(array, name)
                image = self._image(without_booleans(array, name), name)
                setattr(inputs, name, ctypes.pointer(image))
        if resume is not None:
            inputs.resume.read = _mover(self._host, lambda piece: _read_all(resume, piece))
        self._call("update", source, inputs, volume)
        return out

    def _image(self, array: Any, name: str) -> Any:
        if name == "weights":
            return projections_image(array, len(self.geometry), name)
        return self._as_volume(input_image(array, name))

    def save(self, file: BinaryIO) -> None:
        """Writes the state after the latest pass to an open file, in `on_pass` or after a run."""
        writer = native.cone_state_writer()
        if self._host.is_calling_back():
            host = Host(False)  # The run's own would take a failure here for the end of the run.
            writer.write = _mover(host, lambda piece: _write_all(file, piece))
            host.call(library.cone_solver_save, self._handle, writer)
        else:
            writer.write = _mover(self._host, lambda piece: _write_all(file, piece))
            self._call("save", writer)

    @property
    def report(self) -> SolverReport:
        """Where the solver runs, what it chose, and each pass of its last run."""
        struct = self._fill_report(native.cone_solver_report())
        return report_from(
            SolverReport,
            struct,
            {"hardware": Hardware, "memory": Memory, "precision": Precision, "start": Start},
            solved_grid=Grid._from_struct(struct.solved_grid),
            history=tuple(report_from(Pass, struct.history[k], {}) for k in range(struct.passes)),
        )


class _OneCall(Solver):
    """A solver that takes over what the last call set up on the GPU."""

    _cache = CACHE.handle


def solve(
    projections: Any,
    geometry: Geometry,
    grid: GridChoice = None,
    *,
    method: Algorithm = "tv",
    detector: Detector | None = None,
    pixel_size: ArrayLike | None = None,
    weights: Any = None,
    mask: Any = None,
    start: Any = "auto",
    rtk_defaults: bool = False,
    on_pass: Callable[[Pass], object] | None = None,
    out: Any = None,
    **settings: Unpack[SolverSettings],
) -> Any:
    """Reconstructs as `fdk` does, but by the iterative `method` "tv", "sart", "sirt" or "cg".

    `weights` are like the projections and `mask` is like the volume. `start` is a volume, or one of
    "auto", "zero", "fdk" and "sart". See Solver and SolverSettings for the other keywords.
    """
    detector = detector_for(projections, geometry, detector, pixel_size)
    run_beside(settings, out, projections)
    if weights is not None:
        settings.setdefault("weighting", "given")
    is_named = start is None or isinstance(start, str)
    try:
        with _OneCall(
            geometry,
            detector,
            grid,
            method=method,
            start=(start or "auto") if is_named else "given",
            masked=mask is not None,
            rtk_defaults=rtk_defaults,
            on_pass=on_pass,
            **settings,
        ) as once:
            first = None if is_named else start
            return once.update(projections, weights=weights, mask=mask, start=first, out=out)
    finally:
        CACHE.clear_later()
