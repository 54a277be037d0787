"""The projector and the solvers of the C API in ctypes, as _native.py has the rest."""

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


_image, _made = POINTER(_native.cone_image), POINTER(address)
_scene = [address, POINTER(_native.cone_detector), POINTER(_native.cone_grid)]

_FALLIBLE: dict[str, list[Any]] = {
    "cone_projector_apply": [address, enum, POINTER(cone_subset), _image, _image],
    "cone_projector_create": [*_scene, POINTER(cone_projector_settings), _made],
    "cone_projector_get_report_sized": [address, enum, POINTER(cone_projector_report), c_size_t],
}

PROTOTYPES: _native.Prototypes = {
    **_native.fallible(_FALLIBLE),
    "cone_projector_cancel": (None, [address]),
    "cone_projector_default_settings_sized": (None, [POINTER(cone_projector_settings), c_size_t]),
    "cone_projector_destroy": (None, [address]),
}

_native.declare(_native.library, PROTOTYPES)
