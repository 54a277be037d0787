"""The API of libconebeam_io in ctypes. The library itself is in the package conebeam_io."""

import ctypes
import functools
import importlib.util
import os
from ctypes import POINTER, Structure, c_char_p, c_double, c_int32, c_int64, c_size_t
from typing import Any

from . import _native
from ._errors import MissingLibraryError
from ._host import Host
from ._native import _each, address, cone_error, enum

StageFunction = ctypes.CFUNCTYPE(None, address, c_char_p, c_double)


class cone_host(Structure):
    _fields_ = [
        ("struct_size", c_size_t),
        ("allocator", _native.cone_allocator),
        ("logger", _native.cone_logger),
        ("user", address),
        ("progress", StageFunction),
        *_each(address, "is_cancelled reword ranks"),
    ]


class cone_option_info(Structure):
    _fields_ = [*_each(c_char_p, "name group value help"), ("kind", enum), ("of_scan", c_int32)]


class cone_job_settings(Structure):
    _fields_ = [
        ("struct_size", c_size_t),
        ("volume", POINTER(_native.cone_image)),
        ("arguments", address),
        ("argument_count", c_int32),
    ]


class cone_batch_result(Structure):
    _fields_ = [
        ("error", cone_error),
        *_each(c_int32, "skipped warnings"),
        ("seconds", c_double),
        ("output", c_char_p),
    ]


EndedFunction = ctypes.CFUNCTYPE(None, address, POINTER(cone_batch_result))


class cone_batch_job(Structure):
    _fields_ = [
        ("struct_size", c_size_t),
        ("path", c_char_p),
        ("options", address),
        ("host", POINTER(cone_host)),
        *_each(address, "settings user starting"),
        ("ended", EndedFunction),
    ]


_made, _host = POINTER(address), POINTER(cone_host)
_volume = [c_char_p, POINTER(_native.cone_image), POINTER(_native.cone_grid)]

_FALLIBLE: dict[str, list[Any]] = {
    "cone_batch_add": [address, POINTER(cone_batch_job)],
    "cone_batch_create": [_made],
    "cone_job_check": [address, _host, POINTER(cone_job_settings)],
    "cone_job_create": [address, POINTER(cone_job_settings), _made],
    "cone_job_run": [address],
    "cone_options_create": [address, _made],
    "cone_options_set": [address, c_char_p, c_char_p],
    "cone_scan_check_output": [address, c_char_p],
    "cone_scan_describe": [address, _made],
    "cone_scan_open": [c_char_p, address, _host, _made],
    "cone_scan_prepare": [address],
    "cone_scan_read_view": [address, c_int64, address],
    "cone_scan_update": [address, address],
    "cone_scan_write_setting_sheet": [address, c_char_p, c_char_p, address, c_int32, c_double],
    "cone_scan_write_sheet": [address, c_char_p, c_int32, c_double, c_double],
    "cone_volume_write": [*_volume, address, _host],
    "cone_volume_write_preview": _volume,
}

PROTOTYPES: _native.Prototypes = {
    **_native.fallible(_FALLIBLE),
    "cone_batch_destroy": (None, [address]),
    "cone_job_destroy": (None, [address]),
    "cone_job_report": (c_char_p, [address]),
    "cone_option_at": (POINTER(cone_option_info), [c_int32]),
    "cone_options_destroy": (None, [address]),
    "cone_scan_calibration": (POINTER(_native.cone_calibration), [address]),
    "cone_scan_close": (None, [address]),
    "cone_scan_corrections": (POINTER(_native.cone_corrections), [address]),
    "cone_scan_detector": (POINTER(_native.cone_detector), [address]),
    "cone_scan_fdk_settings": (POINTER(_native.cone_fdk_settings), [address]),
    "cone_scan_geometry": (address, [address]),
    "cone_scan_grid": (POINTER(_native.cone_grid), [address]),
    "cone_text_free": (None, [address]),
}


@functools.cache
def library() -> ctypes.CDLL:
    """Loaded on first use, since it brings dozens of other libraries."""
    version = _native.library.cone_version()
    remedy = f"pip install 'conebeam[io]=={version.decode()}'"
    package = importlib.util.find_spec("conebeam_io")
    if package is None or package.origin is None:
        raise MissingLibraryError(f"reading scans and writing volumes needs more: {remedy}")
    folder = os.path.dirname(package.origin)
    # The two libraries hand each other geometries, whose layout is private to a release.
    probe = _native.load(folder, "libconebeam_io.so", {"cone_version": (c_char_p, [])})
    if (other := probe.cone_version()) != version:
        raise MissingLibraryError(f"conebeam-io is of the release {other.decode()}: {remedy}")
    return _native.load(folder, "libconebeam_io.so", PROTOTYPES)


def call(name: str, *arguments: Any) -> None:
    _native.call(name, *arguments, of=library())


def host_struct(host: Host) -> cone_host:
    """The library keeps the struct's function pointers, which live as long as it does."""
    struct = cone_host(ctypes.sizeof(cone_host))
    struct.logger.write = _native.LogFunction(host.log)
    struct.progress = StageFunction(host.update_stage)
    # Every thread asks this often. C's atoi reads the "0" or "1" without waiting for the GIL.
    struct.user = ctypes.addressof(host.cancelled)
    struct.is_cancelled = ctypes.cast(ctypes.CDLL(None).atoi, address)
    return struct
