"""Keywords as the settings of libconebeam_io. The library lists them, so none is named here."""

from __future__ import annotations

import difflib
import functools
import inspect
import itertools
import numbers
import os
import textwrap
import weakref
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from keyword import iskeyword
from typing import Any, TypeVar

import numpy as np

from ._errors import MissingLibraryError
from ._io_native import call, library
from ._native import address, c_text

_Function = TypeVar("_Function", bound=Callable[..., Any])

# Of cone_option_kind.
_SWITCH, _PATH = 0, 7


@dataclass(frozen=True)
class _Setting:
    name: str
    group: str
    value: str
    help: str
    kind: int


@functools.cache
def _settings() -> dict[str, _Setting]:
    found = {}
    for info in itertools.takewhile(bool, map(library().cone_option_at, itertools.count())):
        row = info.contents
        texts = [(text or b"").decode() for text in (row.name, row.group, row.value, row.help)]
        found[texts[0]] = _Setting(texts[0], texts[1], texts[2], texts[3], row.kind)
    return found


def _keyword_of(name: str) -> str:
    """A name that Python reserves takes an underscore, as in `lambda_`."""
    return f"{name}_" if iskeyword(name) else name


def _setting(keyword: str) -> _Setting:
    name = keyword.replace("center", "centre")  # as the program's flags allow
    name = name[:-1] if _keyword_of(name[:-1]) == name else name
    if name in _settings():
        return _settings()[name]
    near = difflib.get_close_matches(keyword, _settings(), cutoff=0.7)
    hint = f"Did you mean {' or '.join(map(repr, near))}? " if near else ""
    raise TypeError(f"{keyword!r} is no setting. {hint}help(conebeam.reconstruct) lists them")


def _is_truth(value: object) -> bool:
    return isinstance(value, bool | np.bool_)


def _word(setting: _Setting, value: object) -> bytes:
    """One value, or one member of a list, as it would be typed."""
    if isinstance(value, str | bytes | os.PathLike):
        return c_text(value)
    if isinstance(value, numbers.Real) and not _is_truth(value) and setting.kind != _PATH:
        if isinstance(value, numbers.Integral) or float(value).is_integer():
            return b"%d" % int(value)  # type: ignore[call-overload]
        # np.float32(308.7) is spelt 308.7, and so gives the program's volume.
        return str(value if isinstance(value, np.floating) else float(value)).encode()
    wanted = "a path" if setting.kind == _PATH else setting.value
    raise TypeError(f"{setting.name} takes {wanted}, not the {type(value).__name__} {value!r:.60}")


def _text(setting: _Setting, value: Any) -> bytes:
    if isinstance(value, np.ndarray) and value.ndim == 0:
        value = value[()]
    if setting.kind == _SWITCH:
        if not (_is_truth(value) or (isinstance(value, numbers.Integral) and value in (0, 1))):
            raise TypeError(f"{setting.name} takes True or False, not {value!r:.60}")
        return b"1" if value else b"0"
    if isinstance(value, list | tuple | range | np.ndarray) and setting.kind != _PATH:
        return b",".join(_text(setting, member) for member in value)
    return _word(setting, value)


def as_texts(keywords: Mapping[str, Any]) -> dict[str, bytes | None]:
    """Each setting's text under its own name. None takes a setting back."""
    texts: dict[str, bytes | None] = {}
    for keyword, value in keywords.items():
        setting = _setting(keyword)
        texts[setting.name] = None if value is None else _text(setting, value)
    # Where a switch such as `auto_centre` has an opposite, False stands for that.
    for name, text in list(texts.items()):
        if f"no_{name}" in _settings() and texts.get(f"no_{name}") is None:
            texts[f"no_{name}"] = b"1" if text == b"0" else None
    return texts


class Options:
    """A cone_options, which ctypes takes as an argument."""

    def __init__(self, texts: Mapping[str, bytes | None]) -> None:
        self.texts = {name: text for name, text in texts.items() if text is not None}
        self._as_parameter_ = handle = address()
        call("cone_options_create", None, handle)
        weakref.finalize(self, library().cone_options_destroy, handle).atexit = False  # type: ignore[misc]
        for name, text in self.texts.items():
            call("cone_options_set", handle, name.encode(), text)


def _reference() -> str:
    lines = []
    for group, members in itertools.groupby(_settings().values(), lambda setting: setting.group):
        lines += ["", group.rstrip(":") + ":"]
        for setting in members:
            entry = f"{_keyword_of(setting.name)}={setting.value or 'True'}: {setting.help}"
            lines += textwrap.wrap(entry, 96, initial_indent="    ", subsequent_indent=" " * 8)
    return "\n".join(lines)


def takes_settings(function: _Function) -> _Function:
    """Adds the settings to what help() shows and to what a notebook completes."""
    description = inspect.cleandoc(function.__doc__ or "")
    try:
        function.__doc__ = f"{description}\n{_reference()}\n"
    except MissingLibraryError as missing:
        function.__doc__ = f"{description}\n\nIt cannot run yet, since {missing}\n"
        return function
    signature = inspect.signature(function)
    *own, rest = signature.parameters.values()
    keyword = functools.partial(
        inspect.Parameter, kind=inspect.Parameter.KEYWORD_ONLY, default=None
    )
    listed = [
        keyword(_keyword_of(name)) for name in _settings() if name not in signature.parameters
    ]
    function.__signature__ = signature.replace(parameters=[*own, *listed, rest])  # type: ignore[attr-defined]
    return function
