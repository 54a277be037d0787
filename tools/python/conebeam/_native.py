"""The C API in ctypes. A test compares each struct here with its namesake in the headers."""

import ctypes
import os
from ctypes import POINTER, Structure, c_char, c_char_p, c_double, c_int32, c_int64, c_size_t
from typing import Any

from . import _errors

address = ctypes.c_void_p
enum = ctypes.c_int


def _each(kind: Any, names: str) -> list[tuple[str, Any]]:
    return [(name, kind) for name in names.split()]


class cone_error(Structure):
    _fields_ = [("status", enum), ("message", c_char * 1020)]


class cone_detector(Structure):
    _fields_ = [
        ("size", c_int64 * 2),
        *_each(c_double * 2, "spacing origin"),
        ("direction", c_double * 4),
    ]


class cone_grid(Structure):
    _fields_ = [
        ("size", c_int64 * 3),
        *_each(c_double * 3, "spacing origin"),
        ("direction", c_double * 9),
    ]


class cone_image(Structure):
    _fields_ = [
        ("data", address),
        *_each(enum, "type memory"),
        *_each(c_int64 * 3, "size stride"),
        ("stream", address),
    ]


class cone_orbit(Structure):
    _fields_ = [
        *_each(c_double * 3, "isocentre axis first_ray"),
        *_each(c_double, "arc pixel_size"),
        ("field_centre", c_double * 3),
        *_each(c_double, "field_radius field_bottom field_top"),
    ]


class cone_ellipsoid(Structure):
    _fields_ = [
        *_each(c_double * 3, "centre semi_axes"),
        ("direction", c_double * 9),
        ("density", c_double),
    ]


class cone_corrections(Structure):
    _fields_ = [
        ("struct_size", c_size_t),
        ("logarithm", c_int64),
        ("dark_level", c_double),
        ("dark", address),
        ("open_beam", c_double),
        *_each(address, "open_beams flats"),
        ("flat_count", c_int64),
        *_each(address, "flat_positions defects"),
        ("outlier_threshold", c_double),
        *_each(address, "rings polynomial"),
        ("polynomial_terms", c_int64),
    ]


class cone_motion(Structure):
    _fields_ = [
        ("struct_size", c_size_t),
        ("signal", address),
        ("view_count", c_int64),
        ("field", address),
        ("grid", cone_grid),
        ("frame_count", c_int64),
    ]


LogFunction = ctypes.CFUNCTYPE(None, address, enum, c_char_p)
ProgressFunction = ctypes.CFUNCTYPE(ctypes.c_int, address, c_double)


class cone_allocator(Structure):
    _fields_ = _each(address, "user allocate release")


class cone_logger(Structure):
    _fields_ = [("user", address), ("write", LogFunction)]


class cone_progress(Structure):
    _fields_ = [("user", address), ("update", ProgressFunction)]


class cone_padding_object(Structure):
    _fields_ = _each(c_double, "attenuation x y aspect angle")


class cone_fdk_settings(Structure):
    _fields_ = [
        ("struct_size", c_size_t),
        ("corrections", POINTER(cone_corrections)),
        ("window", enum),
        ("displaced_detector", c_int32),
        *_each(c_double, "cutoff axial_hann padding short_scan_gap water"),
        ("mask_field_of_view", c_int32),
        ("hardware", enum),
        ("device", c_int32),
        ("precision", enum),
        ("kernel", c_char_p),
        *_each(c_int32, "streaming whole_views"),
        *_each(c_int64, "slab_slices batch_views"),
        ("threads", c_int32),
        *_each(c_int64, "host_memory device_memory"),
        *_each(cone_allocator, "allocator device_allocator"),
        ("logger", cone_logger),
        ("progress", cone_progress),
        ("rtk_weights", c_int32),
        ("method", enum),
        ("cache", address),
        ("motion", POINTER(cone_motion)),
        ("average_voxels", c_int32),
        ("padding_object", cone_padding_object),
        ("transposable", c_int32),
    ]


class cone_fdk_report(Structure):
    _fields_ = [
        *_each(enum, "filtering backprojection precision"),
        ("device", c_int32),
        ("device_name", c_char * 256),
        ("kernel", c_char * 64),
        ("fallback", c_char * 512),
        *_each(c_int32, "threads short_scan displaced_detector slab_axis"),
        *_each(c_int64, "slab_slices slab_count batch_views band_rows host_memory device_memory"),
        *_each(c_int64, "missing_frames replaced_pixels clamped_pixels"),
        *_each(c_double, "read_seconds filter_seconds backprojection_seconds"),
        *_each(c_double, "write_seconds total_seconds"),
        ("method", enum),
        ("block_side", c_int32),
    ]


class cone_frame_info(Structure):
    _fields_ = [
        ("struct_size", c_size_t),
        ("geometry", address),
        ("geometry_view", c_int64),
        ("open_beam", c_double),
    ]


class cone_device_info(Structure):
    _fields_ = [
        *_each(c_int32, "index suitable"),
        *_each(c_char * 256, "name reason"),
        *_each(c_int32, "compute_major compute_minor"),
        *_each(c_int64, "total_memory free_memory"),
        *_each(c_int32, "multiprocessors clock_khz warp_size threads_per_block"),
        *_each(c_int32, "registers_per_block shared_memory_per_block"),
        ("shared_memory_per_multiprocessor", c_int32),
        ("blocks_per_grid", c_int32 * 3),
        *_each(c_int32, "watchdog exclusive"),
        ("uuid", ctypes.c_uint8 * 16),
    ]


class cone_region(Structure):
    _fields_ = _each(c_int64 * 3, "first size")


ReadFunction = ctypes.CFUNCTYPE(enum, address, POINTER(cone_region), address, address)


class cone_source(Structure):
    _fields_ = [
        ("struct_size", c_size_t),
        ("user", address),
        ("type", enum),
        ("serial", c_int32),
        ("read", ReadFunction),
    ]


_PASS_OVER_VIEWS = [
    ("threads", c_int32),
    ("host_memory", c_int64),
    ("allocator", cone_allocator),
    ("progress", cone_progress),
]


class cone_calibration_settings(Structure):
    _fields_ = [
        ("struct_size", c_size_t),
        ("corrections", POINTER(cone_corrections)),
        *_each(c_int32, "find_tilt find_direction"),
        *_PASS_OVER_VIEWS,
    ]


class cone_calibration(Structure):
    _fields_ = [
        ("struct_size", c_size_t),
        *_each(c_double, "offset tilt"),
        *_each(c_int32, "reversed offset_found tilt_found direction_found"),
        *_each(c_double, "offset_error tilt_error direction_ratio agreement"),
        ("axis_pixel", c_double * 2),
        ("across", c_int32),
    ]


class cone_check_result(Structure):
    _fields_ = [
        ("struct_size", c_size_t),
        ("view_faults", address),
        *_each(c_int64, "faulty_views warnings"),
    ]


class cone_ring_settings(Structure):
    _fields_ = [
        ("struct_size", c_size_t),
        ("corrections", POINTER(cone_corrections)),
        ("window", c_int32),
        *_PASS_OVER_VIEWS,
        ("erratic", address),
    ]


Prototypes = dict[str, tuple[Any, list[Any]]]


def fallible(functions: dict[str, list[Any]]) -> Prototypes:
    """For functions that return a status, from their arguments less the error that comes last."""
    return {name: (enum, [*each, POINTER(cone_error)]) for name, each in functions.items()}


def declare(loaded: ctypes.CDLL, prototypes: Prototypes) -> None:
    for function, (result, arguments) in prototypes.items():
        getattr(loaded, function).restype = result
        getattr(loaded, function).argtypes = arguments


def load(folder: str, name: str, prototypes: Prototypes) -> ctypes.CDLL:
    """A CDLL releases the GIL for the length of each call."""
    loaded = ctypes.CDLL(os.path.join(folder, name))
    declare(loaded, prototypes)
    return loaded


_detector, _grid, _image = POINTER(cone_detector), POINTER(cone_grid), POINTER(cone_image)
_settings, _made = POINTER(cone_fdk_settings), POINTER(address)
_scan = [address, _detector, POINTER(cone_source)]

_FALLIBLE: dict[str, list[Any]] = {
    "cone_cache_create": [c_int64, _made],
    "cone_calibrate": [*_scan, POINTER(cone_calibration_settings), POINTER(cone_calibration)],
    "cone_calibration_apply": [POINTER(cone_calibration), address, _detector, _made],
    "cone_check_scan": [*_scan, _settings, POINTER(cone_check_result)],
    "cone_default_grid": [POINTER(cone_orbit), enum, _grid],
    "cone_device_count": [POINTER(c_int32)],
    "cone_device_get_info_sized": [c_int32, POINTER(cone_device_info), c_size_t],
    "cone_estimate_rings": [*_scan, POINTER(cone_ring_settings), address],
    "cone_fdk_create": [address, _detector, _grid, _settings, _made],
    "cone_fdk_finish": [address, _image],
    "cone_fdk_get_report_sized": [address, POINTER(cone_fdk_report), c_size_t],
    "cone_fdk_push": [address, c_int64, _image, POINTER(cone_frame_info)],
    "cone_fdk_snapshot": [address, _image],
    "cone_fdk_transpose": [address, _image, _image],
    "cone_fdk_update": [address, _image, _image],
    "cone_geometry_copy": [address, _made],
    "cone_geometry_cylindrical": [address, c_double, _made],
    "cone_geometry_from_matrices": [address, c_int64, _detector, _made],
    "cone_geometry_from_parameters": [address, address, c_int64, _made],
    "cone_geometry_from_vectors": [enum, address, c_int64, c_int64, c_int64, _made, _detector],
    "cone_geometry_get_matrix": [address, c_int64, _detector, address],
    "cone_geometry_get_orbit": [address, _detector, POINTER(cone_orbit)],
    "cone_geometry_get_vectors": [address, c_int64, _detector, address],
    "cone_phantom_draw": [address, c_int64, _grid, _image],
    "cone_phantom_project": [address, c_int64, address, _detector, c_int64, _image],
}

# The result and the arguments of every function that the package calls.
PROTOTYPES: Prototypes = {
    **fallible(_FALLIBLE),
    "cone_check_line_integrals": (None, [_image, POINTER(cone_logger)]),
    "cone_check_radians": (None, [address, POINTER(cone_logger)]),
    "cone_cache_clear": (None, [address]),
    "cone_cache_is_empty": (c_int32, [address]),
    "cone_default_calibration_settings_sized": (None, [address, c_size_t]),
    "cone_default_corrections_sized": (None, [POINTER(cone_corrections), c_size_t]),
    "cone_default_ring_settings_sized": (None, [address, c_size_t]),
    "cone_fdk_cancel": (None, [address]),
    "cone_fdk_default_settings_sized": (None, [_settings, c_size_t]),
    "cone_fdk_destroy": (None, [address]),
    "cone_finding_code": (ctypes.c_int, [c_char_p, c_char_p]),
    "cone_geometry_beam": (enum, [address]),
    "cone_geometry_destroy": (None, [address]),
    "cone_geometry_detector_radius": (c_double, [address]),
    "cone_geometry_view_count": (c_int64, [address]),
    "cone_phantom_shepp_logan": (None, [c_double, address]),
    "cone_version": (c_char_p, []),
}

# RTK's geometry files have a library of their own, since the core must not link an XML parser.
XML_PROTOTYPES = fallible(
    {
        "cone_geometry_read_rtk_xml": [c_char_p, _made],
        "cone_geometry_write_rtk_xml": [c_char_p, address],
    }
)

library = load(os.path.dirname(__file__), "libconebeam.so", PROTOTYPES)
xml_library = load(os.path.dirname(__file__), "libconebeam_rtk_xml.so", XML_PROTOTYPES)

Path = str | bytes | os.PathLike[str] | os.PathLike[bytes]
_FINDING_CODE_SIZE = 32


def text(characters: bytes) -> str:
    return characters.decode(errors="backslashreplace")


def c_text(value: Path) -> bytes:
    """Refuses what C would silently cut short."""
    encoded = os.fsencode(value)
    if b"\0" in encoded:
        raise _errors.InvalidArgumentError(f"{value!r} holds a null character")
    return encoded


def finding_code(message: bytes) -> str | None:
    code = ctypes.create_string_buffer(_FINDING_CODE_SIZE)
    return code.value.decode() if library.cone_finding_code(message, code) else None


def fitting(value: int, kind: Any, name: str) -> int:
    """Refuses an integer that ctypes would silently cut down to the size of `kind`."""
    if kind(value).value != value:
        raise _errors.InvalidArgumentError(f"{name} is out of range: {value}")
    return value


def exception_for(error: cone_error) -> _errors.Error:
    if code := finding_code(error.message):
        refusal = _errors.CheckError(text(error.message))
        refusal.code = code
        return refusal
    return _errors.exception_for(error.status, text(error.message))


def check(error: cone_error) -> None:
    """Raises what a call left in `error`, which started as zeros."""
    if error.status:
        raise exception_for(error)


def call(name: str, *arguments: Any, of: ctypes.CDLL = library) -> None:
    """Calls a function that returns a status, and raises its failure."""
    error = cone_error()
    if getattr(of, name)(*arguments, error):
        check(error)
