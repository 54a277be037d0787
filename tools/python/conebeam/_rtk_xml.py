"""RTK's geometry files, as tables with a row a view and a column for each of NAMES."""

from __future__ import annotations

import math
import os
import sys
from array import array
from xml.etree import ElementTree
from xml.parsers import expat

import numpy as np
from numpy.typing import NDArray

from ._errors import Error, InvalidArgumentError, UnsupportedError

# In the order of cone_view_parameters and then of cone_collimation.
NAMES = (
    "SourceToIsocenterDistance",
    "SourceToDetectorDistance",
    "GantryAngle",
    "OutOfPlaneAngle",
    "InPlaneAngle",
    "SourceOffsetX",
    "SourceOffsetY",
    "ProjectionOffsetX",
    "ProjectionOffsetY",
    "CollimationUInf",
    "CollimationUSup",
    "CollimationVInf",
    "CollimationVSup",
)
_DEFAULTS = (0.0,) * 9 + (sys.float_info.max,) * 4
_ANGLES = slice(2, 5)
_COLUMNS = {name.lower(): column for column, name in enumerate(NAMES)} | {"angle": 2}
_ROOT = "RTKThreeDCircularGeometry"
_NO_MATRIX = [math.nan] * 12

# As in docs/limits.md.
_MOST_BYTES = 1 << 30
_MOST_VIEWS = 1_000_000
_DEEPEST = 64
_LONGEST_VALUE = 4095

Table = NDArray[np.float64]


def _numbers(name: str, text: str, count: int) -> list[float]:
    try:
        values = [float(word) for word in text.split()]
    except ValueError:
        values = []
    if name.lower().startswith("collimation"):
        # Printed to 15 digits, as RTK does, the largest double rounds up to infinity.
        values = [min(value, sys.float_info.max) for value in values]
    if len(values) != count or not all(map(math.isfinite, values)):
        raise InvalidArgumentError(f"{name} must hold {count} finite number(s), not {text!r:.80}")
    return values


class _Reader:
    """Takes the file element by element, so that memory goes with the views and nothing else."""

    def __init__(self) -> None:
        self.depth = 0
        self.text = ""
        self.current = list(_DEFAULTS)
        self.matrix = _NO_MATRIX
        self.rows = array("d")
        self.matrices = array("d")

    def doctype(self, _name: str, _system: object, _public: object, declares: bool) -> None:
        if declares:
            raise InvalidArgumentError("the DOCTYPE must hold no declarations")

    def start(self, name: str, attributes: dict[str, str]) -> None:
        if self.depth == 0 and (name != _ROOT or attributes.get("version") not in ("2", "3")):
            raise InvalidArgumentError(f"the root must be {_ROOT} of version 2 or 3")
        self.depth += 1
        if self.depth > _DEEPEST:
            raise InvalidArgumentError(f"elements are nested more than {_DEEPEST} deep")
        self.text = ""

    def characters(self, text: str) -> None:
        self.text = (self.text + text)[: _LONGEST_VALUE + 1]

    def numbers(self, name: str, count: int) -> list[float]:
        if len(self.text) > _LONGEST_VALUE:
            raise InvalidArgumentError(f"{name} holds more than {_LONGEST_VALUE} characters")
        return _numbers(name, self.text, count)

    def end(self, name: str) -> None:
        self.depth -= 1
        key = name.lower()
        if key in _COLUMNS:
            self.current[_COLUMNS[key]] = self.numbers(name, 1)[0]
        elif key == "matrix":
            self.matrix = self.numbers(name, 12)
        elif key == "radiuscylindricaldetector" and self.numbers(name, 1)[0] != 0:
            raise UnsupportedError("a cylindrical detector is not supported")
        elif key == "projection" and self.depth == 1:
            if len(self.rows) == _MOST_VIEWS * len(NAMES):
                raise InvalidArgumentError(f"there are more than {_MOST_VIEWS} views")
            self.rows.extend(self.current)
            self.matrices.extend(self.matrix)
        if self.depth == 1:
            self.matrix = _NO_MATRIX


def read(path: str | os.PathLike[str]) -> tuple[Table, Table]:
    """The table, with angles in radians, and each view's matrix, which is NaN if none is given.

    A value holds from where it appears until it appears again, inside a view or outside.
    """
    if os.path.getsize(path) > _MOST_BYTES:
        raise InvalidArgumentError(f"the file has more than {_MOST_BYTES} bytes")
    reader = _Reader()
    parser = expat.ParserCreate()
    parser.StartDoctypeDeclHandler = reader.doctype
    parser.StartElementHandler = reader.start
    parser.CharacterDataHandler = reader.characters
    parser.EndElementHandler = reader.end
    with open(path, "rb") as file:
        try:
            parser.ParseFile(file)
        except Error:
            raise
        except (expat.ExpatError, LookupError, ValueError) as error:
            raise InvalidArgumentError(f"malformed XML: {error}") from None
    if not reader.rows:
        raise InvalidArgumentError("there is no Projection element")
    table = np.reshape(reader.rows, (-1, len(NAMES)))
    table[:, _ANGLES] = np.radians(table[:, _ANGLES])
    return table, np.reshape(reader.matrices, (-1, 3, 4))


def write(path: str | os.PathLike[str], table: Table, matrices: Table) -> None:
    """Writes what all views share once, and leaves it out if it is the default."""
    table = table.copy()
    table[:, _ANGLES] = np.degrees(table[:, _ANGLES]) % 360
    varies = (table != table[0]).any(axis=0)
    varies[_COLUMNS["gantryangle"]] = True

    def add(parent: ElementTree.Element, row: Table, chosen: NDArray[np.bool_]) -> None:
        for column in np.flatnonzero(chosen):
            ElementTree.SubElement(parent, NAMES[column]).text = repr(float(row[column]))

    root = ElementTree.Element(_ROOT, version="3")
    add(root, table[0], ~varies & (table[0] != _DEFAULTS))
    for row, matrix in zip(table, matrices, strict=True):
        view = ElementTree.SubElement(root, "Projection")
        add(view, row, varies)
        ElementTree.SubElement(view, "Matrix").text = " ".join(map(repr, matrix.ravel().tolist()))
    ElementTree.indent(root)
    body = ElementTree.tostring(root, encoding="unicode")
    with open(path, "w", encoding="ascii") as file:
        file.write(f'<?xml version="1.0"?>\n<!DOCTYPE RTKGEOMETRY>\n{body}\n')
