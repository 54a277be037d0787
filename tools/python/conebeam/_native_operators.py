"""The projector and the solvers of the C API in ctypes, as _native.py has the rest."""

import ctypes
from ctypes import POINTER, Structure, c_char, c_char_p, c_double, c_int32, c_int64, c_size_t
from typing import Any

from . import _native
from ._native import _each, address, enum

_HOST_SERVICES = [
    *_each(c_int64, "host_memory device_memory"),
    *_each(_native.cone_allocator, "allocator device_allocator"),
    ("logger", _native.cone_logger),
    ("progress", _native.cone_progress),
    ("cache", address),
]

_PLACEMENT = [
    ("hardware", enum),
    ("device", c_int32),
    ("precision", enum),
    ("kernel", c_char_p),
    *_each(c_int64, "slab_slices batch_views"),
]


class cone_projector_settings(Structure):
    _fields_ = [
        ("struct_size", c_size_t),
        ("operators", c_int32),
        *_PLACEMENT,
        ("threads", c_int32),
        *_HOST_SERVICES,
    ]


class cone_subset(Structure):
    _fields_ = [("views", address), ("count", c_int64)]


class cone_projector_report(Structure):
    _fields_ = [
        *_each(enum, "hardware precision"),
        ("device", c_int32),
        ("device_name", c_char * 256),
        ("kernel", c_char * 64),
        ("fallback", c_char * 512),
        *_each(c_int32, "threads slab_axis"),
        *_each(c_int64, "slab_size slab_count host_memory device_memory"),
        *_each(c_double, "read_seconds compute_seconds write_seconds total_seconds"),
    ]


class cone_pass(Structure):
    _fields_ = [("number", c_int64), *_each(c_double, "residual change seconds")]


PassFunction = ctypes.CFUNCTYPE(enum, address, POINTER(cone_pass), POINTER(c_int32), address)
BytesFunction = ctypes.CFUNCTYPE(enum, address, address, c_size_t, address)


class cone_pass_observer(Structure):
    _fields_ = [("user", address), ("passed", PassFunction)]


class cone_state_writer(Structure):
    _fields_ = [("user", address), ("write", BytesFunction)]


class cone_state_reader(Structure):
    _fields_ = [("user", address), ("read", BytesFunction)]


class cone_solver_settings(Structure):
    _fields_ = [
        ("struct_size", c_size_t),
        *_each(enum, "algorithm weighting"),
        ("corrections", POINTER(_native.cone_corrections)),
        *_each(c_int32, "masked positivity displaced_detector rtk_weights"),
        *_each(c_double, "tikhonov gamma strength beta delta"),
        *_each(c_int32, "grow mask_field_of_view"),
        *_each(c_double, "padding water"),
        ("passes", c_int64),
        ("tolerance", c_double),
        *_each(c_int64, "subsets subset_views"),
        *_each(enum, "order start"),
        ("relaxation", c_double),
        ("backprojector", enum),
        *_PLACEMENT,
        *_HOST_SERVICES,
        ("threads", c_int32),
        ("observer", cone_pass_observer),
    ]


class cone_solver_inputs(Structure):
    _fields_ = [
        ("struct_size", c_size_t),
        *_each(POINTER(_native.cone_image), "weights mask start"),
        ("resume", cone_state_reader),
    ]


class cone_solver_report(Structure):
    _fields_ = [
        *_each(enum, "hardware memory precision"),
        ("device", c_int32),
        ("device_name", c_char * 256),
        *_each(c_char * 64, "forward_kernel back_kernel"),
        ("fallback", c_char * 512),
        ("threads", c_int32),
        ("start", enum),
        ("displaced_detector", c_int32),
        ("subsets", c_int64),
        ("solved_grid", _native.cone_grid),
        ("solved_first", c_int64 * 3),
        *_each(c_int64, "host_memory device_memory state_size"),
        *_each(c_double, "beta delta"),
        *_each(c_int64, "passes resumed_passes"),
        ("history", POINTER(cone_pass)),
        ("converged", c_int32),
        *_each(c_int64, "replaced_pixels clamped_pixels"),
        *_each(c_double, "read_seconds forward_seconds back_seconds write_seconds total_seconds"),
    ]


_solver_settings = POINTER(cone_solver_settings)
_image, _made = POINTER(_native.cone_image), POINTER(address)
_scene = [address, POINTER(_native.cone_detector), POINTER(_native.cone_grid)]

_FALLIBLE: dict[str, list[Any]] = {
    "cone_projector_apply": [address, enum, POINTER(cone_subset), _image, _image],
    "cone_projector_create": [*_scene, POINTER(cone_projector_settings), _made],
    "cone_projector_get_report_sized": [address, enum, POINTER(cone_projector_report), c_size_t],
    "cone_solver_create": [*_scene, _solver_settings, _made],
    "cone_solver_get_report_sized": [address, POINTER(cone_solver_report), c_size_t],
    "cone_solver_save": [address, POINTER(cone_state_writer)],
    "cone_solver_update": [address, _image, POINTER(cone_solver_inputs), _image],
}

PROTOTYPES: _native.Prototypes = {
    **_native.fallible(_FALLIBLE),
    "cone_projector_cancel": (None, [address]),
    "cone_projector_default_settings_sized": (None, [POINTER(cone_projector_settings), c_size_t]),
    "cone_projector_destroy": (None, [address]),
    "cone_solver_cancel": (None, [address]),
    "cone_solver_default_settings_sized": (None, [_solver_settings, enum, c_size_t]),
    "cone_solver_destroy": (None, [address]),
    "cone_solver_rtk_settings_sized": (None, [_solver_settings, enum, c_size_t]),
}

_native.declare(_native.library, PROTOTYPES)
