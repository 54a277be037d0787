"""The choices that are fixed when a filter is made."""

from __future__ import annotations

import ctypes
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, Literal, TypedDict, cast, get_args

import numpy as np
from numpy.typing import ArrayLike, DTypeLike

from ._arrays import host_array
from ._errors import InvalidArgumentError
from ._host import ProgressChoice
from ._motion import Motion
from ._native import cone_corrections, cone_fdk_settings, fitting, library

# Each in the order of its C enum.
Window = Literal["ram-lak", "shepp-logan", "cosine", "hamming", "hann"]
Hardware = Literal["auto", "cpu", "cuda", "reference"]
Precision = Literal["mixed", "single"]
Method = Literal["direct", "auto", "hierarchical"]
Algorithm = Literal["sart", "sirt", "cg", "tv"]
Order = Literal["interleaved", "rtk"]
Weighting = Literal["none", "counts", "given"]
Start = Literal["auto", "zero", "fdk", "sart", "given"]
Operator = Literal["forward", "adjoint", "voxel", "voxel-unweighted"]

_CHOICES = {
    "window": get_args(Window),
    "hardware": get_args(Hardware),
    "precision": get_args(Precision),
    "method": get_args(Method),
    "order": get_args(Order),
    "weighting": get_args(Weighting),
    "start": get_args(Start),
    "backprojector": get_args(Operator),
}


@dataclass(frozen=True, kw_only=True, eq=False)
class Corrections:
    """What turns a detector's readings into line integrals. An image is a host array [row, column].

    With `open_beam` or `flats`, a reading x becomes ln((open - dark) / (x - dark)). With neither,
    the projections are line integrals already.

    dark: One level, or an image.
    open_beam: The reading with nothing in the beam: one level, or one a view.
    flats: One image of the open beam, or several; `flat_positions` then says for each view which
        to take, where 2.25 is three quarters of flat 2 and a quarter of flat 3.
    flat_level: The level at which the flats were taken. Each view's flat is scaled by its
        `open_beam` over this.
    defects: An image that is true where a pixel is to be interpolated from its neighbours.
    outlier_threshold: A line integral further than this from its 3 x 3 median becomes the median.
    rings: An image that is subtracted from every view.
    polynomial: Against beam hardening: p becomes the sum of polynomial[k] * p**k.
    """

    dark: ArrayLike | None = None
    open_beam: ArrayLike | None = None
    flats: ArrayLike | None = None
    flat_positions: ArrayLike | None = None
    flat_level: float | None = None
    defects: ArrayLike | None = None
    outlier_threshold: float = 0
    rings: ArrayLike | None = None
    polynomial: ArrayLike | None = None

    @classmethod
    def _from_struct(
        cls, struct: cone_corrections, views: int, image: tuple[int, ...]
    ) -> Corrections:
        def copy(field: str, kind: Any, shape: tuple[int, ...]) -> Any:
            pointer = ctypes.cast(getattr(struct, field), ctypes.POINTER(kind))
            return np.ctypeslib.as_array(pointer, shape).copy() if pointer else None

        fields: dict[str, Any] = {}
        if struct.logarithm:
            flats = copy("flats", ctypes.c_float, (struct.flat_count, *image))
            fields["dark"] = (
                copy("dark", ctypes.c_float, image) if struct.dark else struct.dark_level
            )
            fields["open_beam"] = copy("open_beams", ctypes.c_double, (views,))
            if flats is not None:
                fields["flats"] = flats
                fields["flat_positions"] = copy("flat_positions", ctypes.c_double, (views,))
                fields["flat_level"] = struct.open_beam if struct.open_beams else None
            elif not struct.open_beams:
                fields["open_beam"] = struct.open_beam
        if struct.polynomial_terms:
            fields["polynomial"] = copy("polynomial", ctypes.c_double, (struct.polynomial_terms,))
        return cls(
            defects=copy("defects", ctypes.c_uint8, image) != 0 if struct.defects else None,
            outlier_threshold=struct.outlier_threshold,
            rings=copy("rings", ctypes.c_float, image),
            **fields,
        )

    @property
    def _takes_logarithm(self) -> bool:
        return self.open_beam is not None or self.flats is not None

    def _check_combination(self) -> None:
        if self.dark is not None and not self._takes_logarithm:
            raise InvalidArgumentError("dark needs open_beam or flats")
        if self.flats is None and self.flat_positions is not None:
            raise InvalidArgumentError("flat_positions needs flats")
        scales_flats = self.flats is not None and self.open_beam is not None
        if scales_flats != (self.flat_level is not None):
            raise InvalidArgumentError("give flat_level exactly when giving flats and open_beam")

    def _struct(self, views: int, image: tuple[int, ...]) -> cone_corrections:
        self._check_combination()
        struct = cone_corrections()
        library.cone_default_corrections_sized(struct, ctypes.sizeof(struct))
        struct.arrays = []
        is_one_row = image[0] == 1  # A sinogram's images may lack the axis of rows.

        def point(field: str, values: Any, kind: DTypeLike, shape: tuple[int, ...]) -> None:
            if values is None:
                return
            array = np.ascontiguousarray(host_array(values, field), dtype=kind)
            if is_one_row and shape[-2:] == image and array.ndim == len(shape) - 1:
                array = np.expand_dims(array, -2)
            if array.shape != shape:
                raise InvalidArgumentError(f"{field} has the shape {array.shape}, not {shape}")
            struct.arrays.append(array)
            setattr(struct, field, array.ctypes.data)

        struct.logarithm = self._takes_logarithm
        if self.dark is not None and host_array(self.dark, "dark").ndim == 0:
            struct.dark_level = self.dark
        else:
            point("dark", self.dark, np.float32, image)
        levels = self.open_beam
        if levels is not None and host_array(levels, "open_beam").ndim == 0:
            struct.open_beam = levels
            levels = None if self.flats is None else np.full(views, levels)
        point("open_beams", levels, np.float64, (views,))
        if self.flats is not None:
            flats = host_array(self.flats, "flats")
            is_several = flats.ndim == 3 or (is_one_row and flats.ndim == 2)
            flats = flats if is_several else flats[np.newaxis]
            struct.flat_count = len(flats)
            point("flats", flats, np.float32, (len(flats), *image))
        if self.flat_level is not None:
            struct.open_beam = self.flat_level
        point("flat_positions", self.flat_positions, np.float64, (views,))
        point("defects", self.defects, np.bool_, image)
        struct.outlier_threshold = self.outlier_threshold
        point("rings", self.rings, np.float32, image)
        if self.polynomial is not None:
            struct.polynomial_terms = np.size(self.polynomial)
            point("polynomial", self.polynomial, np.float64, (struct.polynomial_terms,))
        return struct


class RunSettings(TypedDict, total=False):
    """Where a filter, a projector or a solver runs, and what it may use."""

    hardware: Hardware
    device: int | None
    precision: Precision
    kernel: str | None
    slab_slices: int
    batch_views: int
    threads: int
    host_memory: int
    device_memory: int
    progress: ProgressChoice
    strict: bool


class Settings(RunSettings, total=False):
    """The keyword arguments of `fdk` and `FDK`. conebeam/settings.h describes each in full."""

    corrections: Corrections | None
    window: Window
    cutoff: float
    axial_hann: float
    padding: float
    padding_object: tuple[float, ...] | None
    displaced_detector: bool
    short_scan_gap: float
    rtk_weights: bool
    water: float
    mask_field_of_view: bool
    average_voxels: bool
    motion: Motion | None
    method: Method
    streaming: bool
    transposable: bool


def choice_index(name: str, value: object, choices: tuple[str, ...]) -> int:
    if value not in choices:
        raise InvalidArgumentError(f"{name} must be one of {choices}, not {value!r}")
    return choices.index(value)


def fill_struct(
    struct: Any,
    settings: Mapping[str, Any],
    described: type,
    scan: tuple[int, tuple[int, ...]] = (0, ()),
) -> None:
    """Sets all but `progress` and `strict`, which the struct's owner acts on.

    `described` is the TypedDict of the settings. `scan` has the views and a view's shape.
    """
    kinds: dict[str, Any] = {field[0]: field[1] for field in struct._fields_}
    for name, value in settings.items():
        if name not in described.__annotations__:
            raise TypeError(f"{name!r} is none of {', '.join(described.__annotations__)}")
        if value is None or name in ("progress", "strict"):
            continue
        if name == "corrections":
            value = ctypes.pointer(value._struct(*scan))
        elif name == "motion":
            value = ctypes.pointer(value._struct())
        elif name == "kernel":
            value = value.encode()
        elif name == "padding_object":
            value = kinds[name](*value)
        elif name in _CHOICES:
            value = choice_index(name, value, _CHOICES[name])
        elif kinds[name] is not ctypes.c_double:
            value = fitting(int(value) if isinstance(value, np.bool_) else value, kinds[name], name)
        setattr(struct, name, value)


def settings_struct(settings: Settings, views: int, image: tuple[int, ...]) -> cone_fdk_settings:
    struct = cone_fdk_settings()
    library.cone_fdk_default_settings_sized(struct, ctypes.sizeof(struct))
    fill_struct(struct, settings, Settings, scan=(views, image))
    return struct


def settings_from_struct(struct: cone_fdk_settings) -> Settings:
    """The numbers and the choices in which the struct differs from the defaults."""
    defaults = settings_struct({}, 0, ())
    settings: Any = {}
    for name in Settings.__annotations__:
        value = getattr(struct, name, None)
        if isinstance(value, int | float | bytes) and value != getattr(defaults, name):
            value = _CHOICES[name][int(value)] if name in _CHOICES else value
            settings[name] = value.decode() if isinstance(value, bytes) else value
    if struct.padding_object.attenuation:
        settings["padding_object"] = tuple(np.frombuffer(struct.padding_object).tolist())
    return cast(Settings, settings)
