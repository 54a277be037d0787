"""Where pixels and voxels lie in space."""

from __future__ import annotations

from ctypes import c_int64
from dataclasses import dataclass
from typing import Any, TypeVar

import numpy as np
from numpy.typing import ArrayLike

from ._errors import InvalidArgumentError
from ._native import cone_detector, cone_grid, fitting

_Kind = TypeVar("_Kind", bound="_Lattice")


def numbers(values: ArrayLike, shape: tuple[int, ...], name: str) -> tuple[Any, ...]:
    """The values as a flat tuple. A single one stands for all."""
    array = np.asarray(values)
    if array.ndim == 0:
        array = np.full(shape, array)
    if array.size != np.prod(shape):
        raise InvalidArgumentError(f"{name} needs {np.prod(shape)} numbers, not {array.size}")
    return tuple(array.ravel().tolist())


@dataclass(frozen=True, init=False)
class _Lattice:
    size: tuple[int, ...]
    spacing: tuple[float, ...]
    origin: tuple[float, ...]
    direction: tuple[float, ...]

    def _fill(
        self,
        axes: int,
        size: ArrayLike,
        spacing: ArrayLike,
        origin: ArrayLike | None,
        direction: ArrayLike | None,
    ) -> None:
        counts = tuple(fitting(count, c_int64, "size") for count in numbers(size, (axes,), "size"))
        steps = numbers(spacing, (axes,), "spacing")
        turn = numbers(np.eye(axes) if direction is None else direction, (axes, axes), "direction")
        if origin is None:
            origin = np.reshape(turn, (axes, axes)) @ ((1 - np.array(counts)) * steps / 2)
        first = numbers(origin, (axes,), "origin")
        vars(self).update(size=counts, spacing=steps, origin=first, direction=turn)

    @classmethod
    def _from_struct(cls: type[_Kind], struct: cone_detector | cone_grid) -> _Kind:
        lattice = cls.__new__(cls)
        lattice._fill(
            len(struct.size), struct.size, struct.spacing, struct.origin, struct.direction
        )
        return lattice

    @property
    def shape(self) -> tuple[int, ...]:
        """The shape of an array that holds it, which is `size` reversed."""
        return self.size[::-1]


class Detector(_Lattice):
    """The pixels of a view.

    `size` is (columns, rows). Pixel (i, j) has its centre at the detector coordinates
    origin + direction @ (i * spacing[0], j * spacing[1]). By default the middle is at (0, 0).
    """

    def __init__(
        self,
        size: ArrayLike,
        spacing: ArrayLike,
        origin: ArrayLike | None = None,
        direction: ArrayLike | None = None,
    ) -> None:
        self._fill(2, size, spacing, origin, direction)

    def _struct(self) -> cone_detector:
        return cone_detector(self.size, self.spacing, self.origin, self.direction)


class Grid(_Lattice):
    """The voxels of a volume.

    volume[c, b, a] has its centre at origin + direction @ ((a, b, c) * spacing). By default the
    middle of the grid is the world's origin.
    """

    def __init__(
        self,
        size: ArrayLike,
        spacing: ArrayLike,
        origin: ArrayLike | None = None,
        direction: ArrayLike | None = None,
    ) -> None:
        self._fill(3, size, spacing, origin, direction)

    def _struct(self) -> cone_grid:
        return cone_grid(self.size, self.spacing, self.origin, self.direction)
