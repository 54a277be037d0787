"""The projector and FDK as PyTorch modules, with exact gradients.

    project = conebeam.torch.Projector(geometry, detector, grid)
    reconstruct = conebeam.torch.FDK(geometry, detector, grid, window="hann")
    loss = (network(reconstruct(project(volumes))) - volumes).square().mean()

Both are linear, so their gradients are their transposes and they can be differentiated any number
of times. A tensor may have any leading dimensions. It is worked on where it lies, in float32 and in
order with the current stream. The geometry has no gradient.
"""

from __future__ import annotations

import os
import threading
from typing import TYPE_CHECKING, Any

import torch

from . import _filter, _projector
from ._errors import InvalidArgumentError, UnsupportedError
from ._geometry import Geometry
from ._grid_choice import GridChoice, choose_grid, projections_shape, volume_shape
from ._grids import Detector
from ._settings import Corrections, RunSettings, Settings

if TYPE_CHECKING:
    from typing import Unpack

    from numpy.typing import ArrayLike

__all__ = ["FDK", "Projector"]

# mypy sees no PyTorch, whose classes are then of any type.
_Function: Any = torch.autograd.Function
_Module: Any = torch.nn.Module


class _Linear(_Function):  # type: ignore[misc]
    """A module's operator, or its transpose."""

    @staticmethod
    def forward(tensor: torch.Tensor, module: _Operator, to_volume: bool, views: Any) -> Any:
        return module._run(tensor, to_volume, views)

    @staticmethod
    def setup_context(context: Any, inputs: tuple[Any, ...], _output: torch.Tensor) -> None:
        context.operator = inputs[1:]

    @staticmethod
    def backward(context: Any, gradient: torch.Tensor) -> tuple[Any, ...]:
        module, to_volume, views = context.operator
        return _Linear.apply(gradient, module, not to_volume, views), None, None, None

    @staticmethod
    def jvp(context: Any, tangent: torch.Tensor, *_constants: Any) -> Any:
        return _Linear.apply(tangent, *context.operator)

    @staticmethod
    def vmap(_info: Any, axes: tuple[Any, ...], tensor: torch.Tensor, *operator: Any) -> Any:
        return _Linear.apply(tensor.movedim(axes[0], 0), *operator), 0


class _Operator(_Module):  # type: ignore[misc]
    """A linear map between volumes and projections. It is set up on each device at first use."""

    def __init__(
        self, geometry: Geometry, detector: Detector | None, grid: GridChoice, settings: Any
    ) -> None:
        super().__init__()
        if settings.get("device") is not None:
            raise InvalidArgumentError("`device` cannot be given: each tensor's own is used")
        self.geometry, self.detector = geometry, geometry._own(detector)
        self.grid, missing_axis = choose_grid(grid, geometry, self.detector)
        self.volume_shape = volume_shape(self.grid, missing_axis)
        self.projections_shape = projections_shape(
            len(geometry), self.detector, of_image=missing_axis is not None
        )
        self._settings = settings
        self._lock = threading.Lock()
        self._on_devices: dict[tuple[int, torch.device], Any] = {}

    def __getstate__(self) -> dict[str, Any]:
        """A copy sets itself up again."""
        return vars(self) | {"_lock": None, "_on_devices": {}}

    def __setstate__(self, state: dict[str, Any]) -> None:
        super().__setstate__(state | {"_lock": threading.Lock()})

    def extra_repr(self) -> str:
        return f"volumes {self.volume_shape}, projections {self.projections_shape}"

    def _make(self, settings: Any) -> Any:
        raise NotImplementedError

    def _apply_one(self, made: Any, source: Any, out: Any, to_volume: bool, views: Any) -> None:
        raise NotImplementedError

    def _on(self, device: torch.device) -> Any:
        if device.type not in ("cpu", "cuda"):
            raise UnsupportedError(f"the tensor is on {device}, not on the CPU or an NVIDIA GPU")
        key = os.getpid(), device  # A DataLoader's forked worker cannot use its parent's.
        if key not in self._on_devices:
            where = {"hardware": device.type, "device": device.index}
            self._on_devices[key] = self._make(where | self._settings)
        return self._on_devices[key]

    def _run(self, tensor: torch.Tensor, to_volume: bool, views: Any) -> torch.Tensor:
        count = len(self.geometry) if views is None else len(views)
        shapes = [self.volume_shape, (count, *self.projections_shape[1:])]
        whole = [self.grid.shape, (count, *self.detector.shape)]
        given, made = shapes[to_volume], shapes[not to_volume]
        if tuple(tensor.shape[-len(given) :]) != given:
            raise InvalidArgumentError(
                f"the {'projections have' if to_volume else 'volume has'} the shape "
                f"{tuple(tensor.shape)}, which does not end in {given}"
            )
        result = tensor.new_empty((*tensor.shape[: -len(given)], *made))
        sources = tensor.detach().resolve_neg().reshape(-1, *whole[to_volume])
        with self._lock:
            operator = self._on(tensor.device)
            for source, out in zip(sources, result.view(-1, *whole[not to_volume]), strict=True):
                self._apply_one(operator, source.contiguous(), out, to_volume, views)
        return result

    def _differentiably(self, tensor: torch.Tensor, to_volume: bool, views: Any = None) -> Any:
        if not isinstance(tensor, torch.Tensor) or tensor.is_complex():
            kind = tensor.dtype if isinstance(tensor, torch.Tensor) else type(tensor).__name__
            raise InvalidArgumentError(f"expected a tensor of real numbers, not {kind}")
        chosen = None if views is None else _projector.view_indices(self.geometry, _plain(views))
        result = _Linear.apply(tensor.float(), self, to_volume, chosen)
        return result.double() if tensor.dtype == torch.float64 else result

    # torch.compile cannot trace into the library.
    _differentiably = torch.compiler.disable(_differentiably)

    def close(self) -> None:
        """Frees the memory on every device. The next call sets it up again."""
        with self._lock:
            while self._on_devices:
                self._on_devices.popitem()[1].close()


def _plain(views: Any) -> Any:
    return views.tolist() if isinstance(views, torch.Tensor) else views


class Projector(_Operator):
    """Projects volumes [..., z, y, x] into line integrals [..., view, row, column].

    The arguments and `views` are those of conebeam.Projector. If the grid is named as a 2D image,
    volumes have two dimensions, and so do the sinograms of a detector of one row.
    """

    def __init__(
        self,
        geometry: Geometry,
        detector: Detector | None = None,
        grid: GridChoice = None,
        **settings: Unpack[RunSettings],
    ) -> None:
        super().__init__(geometry, detector, grid, settings)

    def _make(self, settings: Any) -> Any:
        return _projector.Projector(self.geometry, self.detector, self.grid, **settings)

    def _apply_one(self, made: Any, source: Any, out: Any, to_volume: bool, views: Any) -> None:
        (made.adjoint if to_volume else made.forward)(source, views=views, out=out)

    def forward(self, volume: torch.Tensor, views: ArrayLike | slice | None = None) -> torch.Tensor:
        return self._differentiably(volume, False, views)

    def adjoint(
        self, projections: torch.Tensor, views: ArrayLike | slice | None = None
    ) -> torch.Tensor:
        """The exact transpose."""
        return self._differentiably(projections, True, views)


class _Unchecked(_filter.FDK):
    """What a network or a gradient hands to the filter need not look like line integrals."""

    def _expect(self, corrections: Corrections | None) -> None:
        self._checks_units = False


class FDK(_Operator):
    """Reconstructs line integrals [..., view, row, column] into volumes [..., z, y, x].

    The arguments are those of conebeam.FDK. A setting with which the filter has no transpose is
    refused at the first call.
    """

    def __init__(
        self,
        geometry: Geometry,
        detector: Detector | None = None,
        grid: GridChoice = None,
        **settings: Unpack[Settings],
    ) -> None:
        super().__init__(geometry, detector, grid, settings)

    def _make(self, settings: Any) -> Any:
        # Corrections that do nothing tell the library not to doubt the units.
        corrections = settings.get("corrections") or Corrections()
        settings |= {"transposable": True, "corrections": corrections}
        return _Unchecked(self.geometry, self.detector, self.grid, **settings)

    def _apply_one(self, made: Any, source: Any, out: Any, to_volume: bool, views: Any) -> None:
        (made.update if to_volume else made.transpose)(source, out=out)

    def forward(self, projections: torch.Tensor) -> torch.Tensor:
        return self._differentiably(projections, True)

    def adjoint(self, volume: torch.Tensor) -> torch.Tensor:
        """The exact transpose."""
        return self._differentiably(volume, False)
