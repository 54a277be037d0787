"""RTK's geometry files, as tables with a row a view and a column for each of NAMES."""

from __future__ import annotations

import math
import os
import sys
from xml.etree import ElementTree

import numpy as np
from numpy.typing import NDArray

from ._errors import InvalidArgumentError, UnsupportedError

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

Table = NDArray[np.float64]


def _numbers(element: ElementTree.Element, count: int) -> list[float]:
    try:
        values = [float(word) for word in (element.text or "").split()]
    except ValueError:
        values = []
    if element.tag.lower().startswith("collimation"):
        # Printed to 15 digits, as RTK does, the largest double rounds up to infinity.
        values = [min(value, sys.float_info.max) for value in values]
    if len(values) != count or not all(map(math.isfinite, values)):
        raise InvalidArgumentError(
            f"{element.tag} must hold {count} finite number(s), not {element.text!r:.80}"
        )
    return values


def read(path: str | os.PathLike[str]) -> tuple[Table, Table]:
    """The table, with angles in radians, and each view's matrix, which is NaN if none is given.

    A value holds from where it appears until it appears again, inside a view or outside.
    """
    try:
        root = ElementTree.parse(path).getroot()
    except (ElementTree.ParseError, LookupError, ValueError) as error:
        raise InvalidArgumentError(f"malformed XML: {error}") from None
    if root.tag != _ROOT or root.get("version") not in ("2", "3"):
        raise InvalidArgumentError(f"the root must be {_ROOT} of version 2 or 3")

    current, rows, matrices = list(_DEFAULTS), [], []
    for child in root:
        matrix = [math.nan] * 12
        for element in child.iter():
            name = element.tag.lower()
            if name in _COLUMNS:
                current[_COLUMNS[name]] = _numbers(element, 1)[0]
            elif name == "matrix":
                matrix = _numbers(element, 12)
            elif name == "radiuscylindricaldetector" and _numbers(element, 1)[0] != 0:
                raise UnsupportedError("a cylindrical detector is not supported")
        if child.tag.lower() == "projection":
            rows.append(current.copy())
            matrices.append(matrix)
    if not rows:
        raise InvalidArgumentError("there is no Projection element")
    table = np.array(rows)
    table[:, _ANGLES] = np.radians(table[:, _ANGLES])
    return table, np.reshape(matrices, (-1, 3, 4))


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
