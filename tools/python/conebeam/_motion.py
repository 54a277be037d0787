"""An object that moves during the scan."""

from __future__ import annotations

import ctypes
from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike

from ._arrays import host_array
from ._errors import InvalidArgumentError
from ._grids import Grid
from ._native import cone_motion


@dataclass(frozen=True, eq=False)
class Motion:
    """For motion-compensated FDK: while a view is taken, the volume's point p is at p + d(p).

    signal: Each view's phase, from 0 and below 1.
    field: d in millimetres, as [frame, z, y, x, 3], whose last index runs over the world's x, y
        and z. Of F frames, frame j is at the phase j / F, and the last one leads to the first.
    grid: Where the field's points are. d is trilinear between them, and zero outside the grid.
    """

    signal: ArrayLike
    field: ArrayLike
    grid: Grid

    @classmethod
    def _from_struct(cls, struct: cone_motion) -> Motion:
        grid = Grid._from_struct(struct.grid)
        signal = ctypes.cast(struct.signal, ctypes.POINTER(ctypes.c_double))
        field = ctypes.cast(struct.field, ctypes.POINTER(ctypes.c_float))
        return cls(
            np.ctypeslib.as_array(signal, (struct.view_count,)).copy(),
            np.ctypeslib.as_array(field, (struct.frame_count, *grid.shape, 3)).copy(),
            grid,
        )

    def _struct(self) -> cone_motion:
        signal = np.ascontiguousarray(host_array(self.signal, "signal"), np.float64)
        field = np.ascontiguousarray(host_array(self.field, "field"), np.float32)
        if signal.ndim != 1:
            raise InvalidArgumentError(f"signal has the shape {signal.shape}, not one phase a view")
        if field.shape[1:] != (*self.grid.shape, 3):
            wanted = ", ".join(map(str, self.grid.shape))
            raise InvalidArgumentError(
                f"field has the shape {field.shape}, not (frames, {wanted}, 3)"
            )
        struct = cone_motion(
            ctypes.sizeof(cone_motion),
            signal.ctypes.data,
            len(signal),
            field.ctypes.data,
            self.grid._struct(),
            len(field),
        )
        struct.arrays = signal, field
        return struct
