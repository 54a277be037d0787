"""Scans in files, through libconebeam_io: the same settings and steps as `conebeam fdk`."""

from __future__ import annotations

import contextlib
import ctypes
import json
import operator
import os
import pathlib
import threading
import weakref
from collections.abc import Iterable, Iterator, Mapping
from typing import Any

import numpy as np
from numpy.typing import DTypeLike, NDArray

from . import _native
from ._arrays import output_image
from ._calibration import Calibration
from ._errors import InvalidStateError
from ._findings import Finding
from ._geometry import Geometry
from ._grids import Detector, Grid
from ._host import Host, ProgressChoice
from ._io_native import call, cone_job_settings, host_struct, library
from ._motion import Motion
from ._native import Path, address, c_text
from ._options import Options, as_texts, takes_settings
from ._settings import Corrections, Settings, settings_from_struct
from ._volume import STORAGE, Volume


class Views:
    """A scan's readings as [view, row, column], cropped and binned but not corrected.

    It is indexed as an array is, and reads only the views that are asked for. Once a scan with
    `paganin` or `metal` is prepared they are its mended line integrals, and its `corrections` match
    that. Those of `metal` lack the metal, which only `Scan.reconstruct` puts back.
    """

    dtype = np.dtype(np.float32)
    ndim = 3

    def __init__(self, scan: Scan) -> None:
        self._scan = scan

    def __len__(self) -> int:
        return len(self._scan)

    @property
    def shape(self) -> tuple[int, ...]:
        return (len(self), *self._scan.detector.shape)

    def __getitem__(self, key: Any) -> Any:
        first, *rest = key if isinstance(key, tuple) and key else (key,)
        if first is Ellipsis or first is None:
            return self[:][key]
        # Each view is read once, and NumPy applies the key to the stack of those.
        wanted = np.arange(len(self))[first]
        if isinstance(first, slice):
            views, first = wanted, slice(None)
        else:
            views = np.unique(wanted)
            first = np.searchsorted(views, wanted)
        if not all(isinstance(index, slice | int) for index in rest) or not rest:
            return self._read(views, ())[(first, *rest)]
        # Cut each view as it comes, so that a sinogram does not take the memory of the scan.
        return self._read(views, tuple(rest))[first]

    def _read(self, views: NDArray[Any], part: tuple[Any, ...]) -> NDArray[np.float32]:
        pixels = np.empty(self.shape[1:], np.float32)
        stack = np.empty((len(views), *pixels[part].shape), np.float32)
        for place, view in enumerate(views):
            with self._scan._using() as handle:
                call("cone_scan_read_view", handle, operator.index(view), pixels.ctypes.data)
            stack[place] = pixels[part]
        return stack

    def __iter__(self) -> Iterator[NDArray[np.float32]]:
        return (self[view] for view in range(len(self)))

    def __array__(self, dtype: DTypeLike | None = None, copy: bool | None = None) -> NDArray[Any]:
        return np.asarray(self[:], dtype)

    def __repr__(self) -> str:
        return f"<Views of the shape {self.shape}>"


class Scan:
    """A scan in files; `open_scan` makes one. Threads that share it take turns.

    Preparing it finds the axis, the rings and whatever else takes many views. That happens once,
    at the first use of `geometry`, `corrections`, `grid`, `calibration`, `settings` or
    `reconstruct`. With those parts, `fdk` gives the volume that `reconstruct` does:

        fdk(scan.views, scan.geometry, scan.grid, **scan.settings)
    """

    def __init__(
        self, folder: Path | None, options: Options, progress: ProgressChoice, verbose: bool
    ) -> None:
        self._options, self._display = options, (progress, verbose)
        self._host = Host(progress, verbose=verbose)
        self._lent = host_struct(self._host)
        self._lock = threading.RLock()
        self._is_prepared = False
        self._handle = address()
        self._close = weakref.finalize(self, library().cone_scan_close, self._handle)
        self._close.atexit = False  # type: ignore[misc]
        path = None if folder is None else c_text(folder)
        self._host.call(library().cone_scan_open, path, options, self._lent, self._handle)

    @contextlib.contextmanager
    def _using(self) -> Iterator[address]:
        if self._host.is_calling_back():
            raise InvalidStateError("a scan cannot be used from its own `progress`")
        with self._lock:
            if not self._close.alive:
                raise InvalidStateError("the scan is closed")
            yield self._handle

    def prepare(self) -> Scan:
        """Estimates and checks all that the settings call for. A failure closes the scan."""
        with self._using() as handle:
            if not self._is_prepared:
                try:
                    self._host.call(library().cone_scan_prepare, handle)
                except BaseException:
                    self._close()
                    raise
                self._is_prepared = True
        return self

    def __len__(self) -> int:
        with self._using() as handle:
            geometry = library().cone_scan_geometry(handle)
            return int(_native.library.cone_geometry_view_count(geometry))

    @property
    def views(self) -> Views:
        """The readings, which are read on demand: scan.views[0], scan.views[:, 100]."""
        return Views(self)

    @property
    def detector(self) -> Detector:
        with self._using() as handle:
            return Detector._from_struct(library().cone_scan_detector(handle).contents)

    @property
    def geometry(self) -> Geometry:
        """The geometry after calibration, with the scan's detector."""
        with self.prepare()._using() as handle:
            copy = address()
            _native.call("cone_geometry_copy", library().cone_scan_geometry(handle), copy)
            return Geometry._adopt(copy, self.detector)

    @property
    def corrections(self) -> Corrections:
        """What turns `views` into line integrals."""
        with self.prepare()._using() as handle:
            struct = library().cone_scan_corrections(handle).contents
            return Corrections._from_struct(struct, len(self), self.detector.shape)

    @property
    def grid(self) -> Grid:
        """The field of view, as the settings amend it."""
        with self.prepare()._using() as handle:
            return Grid._from_struct(library().cone_scan_grid(handle).contents)

    @property
    def settings(self) -> Settings:
        """The keywords for `fdk` or `FDK`: the corrections, ramp, weights and motion."""
        with self.prepare()._using() as handle:
            struct = library().cone_scan_fdk_settings(handle).contents
            settings: Settings = {**settings_from_struct(struct), "corrections": self.corrections}
            if struct.motion:
                settings["motion"] = Motion._from_struct(struct.motion.contents)
            return settings

    @property
    def calibration(self) -> Calibration | None:
        """What was found and applied, or None if the axis was not sought."""
        with self.prepare()._using() as handle:
            found = library().cone_scan_calibration(handle)
            if not found:
                return None
            return Calibration._from_struct(found.contents, self.geometry, self.findings)

    @property
    def findings(self) -> list[Finding]:
        """All that has been said about the scan so far. The checks are part of `prepare`."""
        return list(self._host.findings)

    def describe(self) -> dict[str, Any]:
        """What `conebeam info --json` prints: what the scan is, and what a job would need."""
        text = address()
        with self._using() as handle:
            try:
                self._host.call(library().cone_scan_describe, handle, text)
                return dict(json.loads(ctypes.string_at(text)))
            finally:
                library().cone_text_free(text)

    def write_sheet(
        self,
        path: Path,
        setting: str | None = None,
        values: Iterable[Any] = (),
        *,
        count: int = 9,
        step: float = 1,
        height: float = 0,
    ) -> None:
        """Writes a contact sheet: a PNG of one slice, at `height` mm, for each value of a setting.

            scan.write_sheet("rings.png", "ring_window", [5, 9, 17, 33])

        The setting is ring_window, delta_beta, paganin_length, pad, beam_hardening or cutoff.
        Without `values` a series is chosen. Without a setting the tiles have the axis at `count`
        places, `step` pixels apart.
        """
        given = list(values)
        if setting is None and given:
            raise TypeError("values needs a setting")
        with self.prepare()._using() as handle:
            if setting is None:
                tiles = _native.fitting(count, ctypes.c_int32, "count")
                write = library().cone_scan_write_sheet
                self._host.call(write, handle, c_text(path), tiles, step, height)
                return
            texts = [text for value in given for text in as_texts({setting: value}).values()]
            array = (ctypes.c_char_p * len(texts))(*texts)
            write = library().cone_scan_write_setting_sheet
            self._host.call(write, handle, c_text(path), c_text(setting), array, len(texts), height)

    def reconstruct(
        self, *, progress: ProgressChoice = None, verbose: bool | None = None, **settings: Any
    ) -> Volume:
        """As conebeam.reconstruct, without estimating anything again.

        The keywords may change the method, grid, filter, run and output, for this call alone.
        """
        options = Options({**self._options.texts, **as_texts(settings)})
        with self._using() as handle:
            self._host.show(
                self._display[0] if progress is None else progress,
                self._display[1] if verbose is None else verbose,
            )
            try:
                self._host.call(library().cone_scan_update, handle, options)
                return self._run_job(options.texts)
            finally:
                self._host.show(*self._display)
                if self._close.alive:
                    call("cone_scan_update", handle, self._options)

    def _run_job(self, texts: Mapping[str, bytes]) -> Volume:
        request = cone_job_settings(ctypes.sizeof(cone_job_settings))
        array = None
        if "output" not in texts:
            shape = self.grid.shape
            phases = (int(float(texts["phases"])),) if "phases" in texts else ()
            array = np.empty((*phases, *shape), np.float32)
            request.volume = ctypes.pointer(output_image(array.reshape(-1, *shape[1:])))
        job = address()
        try:
            self._host.call(library().cone_job_create, self._handle, request, job)
            self._host.call(library().cone_job_run, job)
            report = json.loads(library().cone_job_report(job))
        finally:
            library().cone_job_destroy(job)
        volume = Volume(array, self.grid)
        volume.report, volume.findings = report, self.findings
        volume.path = pathlib.Path(os.fsdecode(texts["output"])) if array is None else None
        volume._storage = {name: texts[name] for name in STORAGE if name in texts}
        # Projections of a volume in Hounsfield units are not in those units.
        if "phases" not in report and report["output"]["unit"] != "HU":
            volume._storage.pop("hounsfield", None)
        return volume

    def close(self) -> None:
        """Closes the files and frees the memory. Closing it again does nothing."""
        if self._close.alive:
            with self._using():
                self._close()

    def __enter__(self) -> Scan:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()

    def __repr__(self) -> str:
        if not self._close.alive:
            return "<Scan, closed>"
        return "<Scan of {} views of {} x {} pixels>".format(len(self), *self.detector.size)


@takes_settings
def open_scan(
    folder: Path | None = None,
    *,
    progress: ProgressChoice = None,
    verbose: bool = False,
    **settings: Any,
) -> Scan:
    """Opens a scanner's folder, or a folder of images. It reads the metadata and a few views.

    The arguments are those of `reconstruct`.
    """
    return Scan(folder, Options(as_texts(settings)), progress, verbose)


@takes_settings
def reconstruct(
    folder: Path | None = None,
    *,
    progress: ProgressChoice = None,
    verbose: bool = False,
    **settings: Any,
) -> Volume:
    """Does what `conebeam fdk` does, and gives the same voxels.

        volume = conebeam.reconstruct("scan", sid=308.7, sdd=457.7, pixel=0.74, rings=True)

    `folder` is a scanner's folder, a folder of images, or the metadata file of one scan. Leave it
    out if `path`, `regexp` and `geometry` name the files. With `output` the volume goes to that
    file and not into memory, with a report beside it and a journal for `resume`.

    `method` "tv", "sart", "sirt" or "cg" chooses a solver, as the command of that name does, and
    Volume.report["solver"] then has each pass's residual. With "project" the result is the
    projections of the file `input`, as [view, row, column].

    A doubt about the scan is a ReconstructionWarning with a `code`, and is in Volume.findings.
    Ctrl-C stops the work.

    `progress` is True or False for a bar, which by default shows in a terminal or a notebook. A
    function is called instead, on any thread, with the share done; that number has a `stage`.

    The other keywords are the flags' names with underscores, in millimetres, degrees and bytes.
    A list is a tuple, a switch is True or False, and None is the default.
    """
    with open_scan(folder, progress=progress, verbose=verbose, **settings) as scan:
        return scan.reconstruct()
