"""The forward projector and its backprojections."""

from __future__ import annotations

import ctypes
import math
from collections.abc import Iterable
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, get_args

import numpy as np

from ._arrays import check_size, projections_image
from ._errors import InvalidArgumentError, InvalidStateError
from ._geometry import Geometry
from ._grid_choice import GridChoice, projections_shape
from ._grids import Detector
from ._native import library
from ._native_operators import cone_projector_report, cone_projector_settings, cone_subset
from ._owner import _Owner, report_from
from ._settings import Hardware, Operator, Precision, RunSettings, choice_index, fill_struct

if TYPE_CHECKING:
    from typing import Unpack

    from numpy.typing import ArrayLike, NDArray

_OPERATORS: tuple[Operator, ...] = get_args(Operator)


@dataclass(frozen=True)
class ProjectorReport:
    """Where one operator runs, the whole projector's bytes, and the operator's last run."""

    hardware: Hardware
    precision: Precision
    device: int | None
    device_name: str
    kernel: str
    fallback: str
    threads: int
    slab_count: int
    host_memory: int
    device_memory: int
    read_seconds: float
    compute_seconds: float
    write_seconds: float
    total_seconds: float


def view_indices(geometry: Geometry, views: ArrayLike | slice) -> NDArray[np.int64]:
    count = len(geometry)
    try:
        index: Any = views if isinstance(views, slice) else np.atleast_1d(views)
        chosen = np.ascontiguousarray(np.arange(count, dtype=np.int64)[index])
    except IndexError as failure:
        raise InvalidArgumentError(f"views, of the geometry's {count}: {failure}") from None
    if chosen.ndim != 1 or not len(chosen):
        raise InvalidArgumentError(f"views must be a list of one or more: {chosen.shape}")
    return chosen


class Projector(_Owner):
    """The projector A, from attenuation in 1/mm to line integrals, and its backprojections.

    `detector` and `grid` are as in `FDK`, and so are the arrays and the life cycle. `operators`
    names those to set up: "forward", "adjoint", "voxel" and "voxel-unweighted".

    Each method takes `views`, some of the geometry's views in any order: indices, a slice or a
    mask. The projections then hold only those.

    scipy.sparse.linalg takes a projector as a matrix, which acts on flattened arrays.
    """

    _prefix, _noun = "cone_projector", "projector"
    dtype = np.dtype(np.float32)

    def __init__(
        self,
        geometry: Geometry,
        detector: Detector | None = None,
        grid: GridChoice = None,
        *,
        operators: Operator | Iterable[Operator] = ("forward", "adjoint"),
        **settings: Unpack[RunSettings],
    ) -> None:
        progress, strict = settings.get("progress"), settings.get("strict", False)
        super().__init__(
            geometry, detector, grid, progress=progress, strict=strict, stage="projecting"
        )
        names = [operators] if isinstance(operators, str) else operators
        numbers = sorted({choice_index("operators", name, _OPERATORS) for name in names})
        self.operators = tuple(_OPERATORS[number] for number in numbers)
        struct = cone_projector_settings()
        library.cone_projector_default_settings_sized(struct, ctypes.sizeof(struct))
        fill_struct(struct, settings, RunSettings)
        struct.operators = sum(1 << number for number in numbers)
        self._create(struct)
        self._gpu = self.report().device

    def _number(self, operator: Operator) -> int:
        number = choice_index("operator", operator, _OPERATORS)
        if operator not in self.operators:
            raise InvalidStateError(
                f"{operator!r} is not among the `operators` that the projector was made with: "
                + ", ".join(self.operators)
            )
        return number

    def _subset(self, views: ArrayLike | slice | None) -> tuple[cone_subset | None, int]:
        if views is None:
            return None, len(self.geometry)
        chosen = view_indices(self.geometry, views)
        subset = cone_subset(chosen.ctypes.data, len(chosen))
        subset.owner = chosen
        return subset, len(chosen)

    @property
    def volume_shape(self) -> tuple[int, ...]:
        """[z, y, x], or two of those if the grid was named as a 2D image."""
        return self._volume_shape()

    @property
    def projections_shape(self) -> tuple[int, ...]:
        """[view, row, column], or [view, column] for a 2D image and a detector of one row."""
        is_image = self._missing_axis is not None
        return projections_shape(len(self.geometry), self.detector, of_image=is_image)

    def forward(
        self, volume: Any, *, views: ArrayLike | slice | None = None, out: Any = None
    ) -> Any:
        """Projects volume[z, y, x] into float32 line integrals [view, row, column].

        A 2D image and a detector of one row give a sinogram[view, column].
        """
        number, (subset, count) = self._number("forward"), self._subset(views)
        source, target, out = self._begin_projecting(volume, count, out)
        self._call("apply", number, subset, source, target)
        return out

    def _backproject(self, operator: Operator, projections: Any, views: Any, out: Any) -> Any:
        number, (subset, count) = self._number(operator), self._subset(views)
        self._check_gpu(projections, "projections")
        source = projections_image(projections, count)
        check_size(source, (count, *self.detector.shape), "projections")
        is_sinogram = source.dimensions == 2 and self.detector.size[1] == 1
        out, target = self._volume(out, projections, of_sinogram=is_sinogram)
        check_size(target, self.grid.shape, "out")
        self._call("apply", number, subset, source, target)
        return out

    def adjoint(
        self, projections: Any, *, views: ArrayLike | slice | None = None, out: Any = None
    ) -> Any:
        """The exact transpose of `forward`, from projections[view, row, column] to a volume."""
        return self._backproject("adjoint", projections, views, out)

    def backproject(
        self,
        projections: Any,
        *,
        weighted: bool = True,
        views: ArrayLike | slice | None = None,
        out: Any = None,
    ) -> Any:
        """The operator "voxel", or if not `weighted`, "voxel-unweighted".

        Each voxel takes one bilinear sample of each view. Weighted, that is close to the adjoint.
        """
        return self._backproject(
            "voxel" if weighted else "voxel-unweighted", projections, views, out
        )

    def report(self, operator: Operator | None = None) -> ProjectorReport:
        """Where an operator runs, and the times of its last run. The default is the first."""
        number = self._number(operator or self.operators[0])
        struct = self._fill_report(cone_projector_report(), number)
        return report_from(ProjectorReport, struct, {"hardware": Hardware, "precision": Precision})

    # What SciPy asks of a linear operator

    @property
    def shape(self) -> tuple[int, int]:
        """As a matrix: (pixels in all views, voxels)."""
        return math.prod(self.projections_shape), math.prod(self.volume_shape)

    def matvec(self, vector: NDArray[Any]) -> NDArray[np.float32]:
        """`forward` on a flattened volume."""
        return _like(vector, self.forward(_folded(vector, self.volume_shape)))

    def rmatvec(self, vector: NDArray[Any]) -> NDArray[np.float32]:
        """`adjoint` on flattened projections."""
        return _like(vector, self.adjoint(_folded(vector, self.projections_shape)))


def _folded(vector: Any, shape: tuple[int, ...]) -> Any:
    length = math.prod(shape)
    if tuple(np.shape(vector)) not in ((length,), (length, 1)):
        raise InvalidArgumentError(f"the vector has the shape {np.shape(vector)}, not ({length},)")
    is_numpy = isinstance(vector, np.ndarray) or not hasattr(vector, "reshape")
    return (np.asarray(vector) if is_numpy else vector).reshape(shape)


def _like(vector: Any, array: Any) -> NDArray[np.float32]:
    """The array as a vector, which is a column if `vector` is."""
    flat: NDArray[np.float32] = array.reshape(-1, *np.shape(vector)[1:])
    return flat
