"""A reconstructed volume, with its place in space and the record of how it was made."""

from __future__ import annotations

import os
import pathlib
import tempfile
from collections.abc import Mapping
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, DTypeLike, NDArray

from ._arrays import host_array, input_image
from ._errors import InvalidArgumentError, InvalidStateError, MissingLibraryError
from ._findings import Finding
from ._grids import Grid
from ._host import Host, ProgressChoice
from ._io_native import call, host_struct, library
from ._native import Path, c_text
from ._options import Options, as_texts

# The settings that say how voxels are stored.
STORAGE = ("format", "type", "range", "memory", "hounsfield")


class Volume:
    """What `reconstruct` returns. Volume(array, grid) makes one from the result of `fdk`.

    array: The voxels, as float32 [z, y, x], in 1/mm or in Hounsfield units. With the setting
        `phases` it is [phase, z, y, x], and `phases` has a Volume for each.
    grid: Where they lie.
    report: The JSON report that the program writes, as a dict.
    findings: All that was said about the scan.
    path: The file that `output` named, or None. Such a volume may be larger than memory, and has
        no `array`.

    In a notebook it shows as its three central slices.
    """

    def __init__(self, array: ArrayLike | None, grid: Grid) -> None:
        self._array = (
            None if array is None else np.asarray(host_array(array, "the volume"), np.float32)
        )
        if self._array is not None and grid.shape not in (self._array.shape, self._array.shape[1:]):
            raise InvalidArgumentError(
                f"the array has the shape {self._array.shape}, but the grid {grid.shape}"
            )
        self.grid = grid
        self.report: dict[str, Any] = {}
        self.findings: list[Finding] = []
        self.path: pathlib.Path | None = None
        self._storage: Mapping[str, bytes] = {}

    @property
    def array(self) -> NDArray[np.float32]:
        if self._array is None:
            raise InvalidStateError(
                f"the volume went to {self.path} and is not in memory; for an array, leave out "
                "`output` and call save()"
            )
        return self._array

    @property
    def phases(self) -> list[Volume]:
        """A volume for each phase, which shares this one's voxels. Empty without phases."""
        entries = self.report.get("phases", [])
        if self._array is not None and self._array.ndim == 4:
            entries = entries or [{}] * len(self._array)
        volumes = []
        for number, entry in enumerate(entries):
            volume = Volume(None if self._array is None else self._array[number], self.grid)
            volume.findings, volume._storage = self.findings, self._storage
            volume.report = entry.get("report") or {}
            volume.path = pathlib.Path(entry["path"]) if entry.get("path") else None
            volumes.append(volume)
        return volumes

    def __array__(self, dtype: DTypeLike | None = None, copy: bool | None = None) -> NDArray[Any]:
        return self.array.astype(dtype or np.float32, copy=bool(copy))

    def _refuse_an_input(self, path: Path) -> None:
        """The scan is closed by now, so its files are known only from the report."""
        if not os.path.isfile(path):
            return
        for file in self.report.get("inputs", {}).get("files", []):
            if os.path.exists(file) and os.path.samefile(file, path):
                raise InvalidArgumentError(f"will not replace {file}, which is part of the scan")

    def save(
        self,
        path: Path,
        *,
        format: str | None = None,
        type: DTypeLike | None = None,
        range: ArrayLike | None = None,
        progress: ProgressChoice = None,
    ) -> None:
        """Writes the files that `conebeam fdk -o path` would, but for the report.

        The name chooses the format, as in "v.nii.gz", "v.zarr" or "slices/". The keywords are the
        flags of those names. The file has its name only once it is whole.
        """
        if self.array.ndim == 4:
            raise InvalidStateError("a file holds one phase; call save() on each of `phases`")
        self._refuse_an_input(path)
        type_name = None if type is None else np.dtype(type).name
        given = as_texts({"format": format, "type": type_name, "range": range})
        options = Options({**self._storage, **Options(given).texts})
        host = Host(progress)
        volume = input_image(self.array, "the volume"), self.grid._struct()
        host.call(library().cone_volume_write, c_text(path), *volume, options, host_struct(host))

    def _repr_png_(self) -> bytes | None:
        if self._array is None:
            return None
        if self._array.ndim == 4:
            return self.phases[0]._repr_png_()
        with tempfile.TemporaryDirectory() as folder:
            picture = pathlib.Path(folder, "slices.png")
            volume = input_image(self._array, "the volume"), self.grid._struct()
            try:
                call("cone_volume_write_preview", c_text(picture), *volume)
            except MissingLibraryError:
                return None
            return picture.read_bytes()

    def __repr__(self) -> str:
        size = " x ".join(map(str, self.grid.size))
        spacing = " x ".join(dict.fromkeys(f"{step:.4g}" for step in self.grid.spacing))
        place = f" in {self.path}" if self.path else ""
        phases = f"{len(self.phases)} phases of " if self.phases else ""
        return f"<Volume of {phases}{size} voxels of {spacing} mm{place}>"
