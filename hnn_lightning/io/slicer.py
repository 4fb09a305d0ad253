"""3D Slicer's point lists: .mrk.json, .fcsv, and exported tables with columns l,p,s or r,a,s."""

import json
import re
from typing import Any

from hnn_lightning.errors import UserError
from hnn_lightning.io.delimited import split_rows
from hnn_lightning.io.numerals import parse_isolated_number
from hnn_lightning.io.table import Table, build_table, is_comment

FCSV_SIGNATURE = re.compile(r'"?#\s*(Markups fiducial|Fiducial List) file', re.IGNORECASE)
FCSV_SYSTEM = re.compile(r'^"?#\s*CoordinateSystem\s*=\s*(\w*)', re.IGNORECASE | re.MULTILINE)
COORDINATE_SYSTEMS = {"0": "RAS", "RAS": "RAS", "1": "LPS", "LPS": "LPS"}
# Slicer 5 appends these to each row of an .fcsv file, but not to the header.
UNDECLARED_COLUMNS = ["positionStatus", "autoCreated"]
FCSV_STATUS_DEFINED = 2
MILLIMETRES_PER_UNIT = {"mm": 1.0, "um": 0.001}
# The control points of the other types, such as lines, angles and planes, are measurement handles.
POINT_LIST_TYPES = ("Fiducial", "Curve", "ClosedCurve")


def read_fcsv(text: str) -> Table:
    """Return the table of an .fcsv file, in which undefined points have no coordinates."""
    if "\n" in text:  # Slicer copies a carriage return in a node's id into the middle of each row
        text = text.replace("\r", "")
    rows, separator = split_rows(text.splitlines(keepends=True))
    row_width = max((len(row.cells) for row in rows if not is_comment(row)), default=0)
    for row in rows:
        names = list(filter(None, row.cells))
        if re.match(r"#\s*columns", names[0]) and row_width >= len(names) + len(UNDECLARED_COLUMNS):
            row.cells[:] = names + UNDECLARED_COLUMNS
    table = build_table(rows, separator)
    declaration = FCSV_SYSTEM.search(text.replace("\r", "\n"))
    system = _parse_coordinate_system(declaration[1] if declaration else "RAS")
    table = table._replace(coordinate_system=system, scale=1.0)
    return _clear_undefined_points(table, "positionStatus", FCSV_STATUS_DEFINED, "xyz")


def interpret_exported_table(table: Table) -> Table:
    """Apply the coordinate system and the `defined` column, if `table` is Slicer's export."""
    for axis_names in "lps", "ras":
        if set(axis_names) <= set(table.header) and "x" not in table.header:
            table = table._replace(coordinate_system=axis_names.upper(), scale=1.0)
            return _clear_undefined_points(table, "defined", 1, axis_names)
    return table


def read_markups_json(text: str) -> list[Table]:
    """Return a table for each point list or curve, whose `lines` count its control points."""
    try:
        tables = [
            _convert_markup(markup, str(index))
            for index, markup in enumerate(json.loads(text)["markups"])
            if markup.get("type", "Fiducial") in POINT_LIST_TYPES and markup.get("controlPoints")
        ]
    except UserError:
        raise
    except (ValueError, LookupError, TypeError, AttributeError, RecursionError) as error:
        raise UserError(f"invalid Slicer markups JSON ({type(error).__name__}: {error})") from None
    if not tables:
        raise UserError(
            f"the file has no control points of the types {', '.join(POINT_LIST_TYPES)}"
        )
    return tables


def _convert_markup(markup: dict[str, Any], name: str) -> Table:
    rows = []
    for number, point in enumerate(markup["controlPoints"], 1):
        is_defined = point.get("positionStatus", "defined") == "defined" and "position" in point
        position = point["position"] if is_defined else [""] * 3
        if not isinstance(position, list) or len(position) != 3:
            raise UserError(f"control point {number}: expected 3 coordinates, got {position!r:.60}")
        cells = [point.get("id", ""), *position, point.get("label", "")]
        rows.append([str(cell).strip() for cell in cells])
    unit = markup.get("coordinateUnits", "mm")  # a code, or [code, coding scheme, meaning]
    return Table(
        header=["id", "x", "y", "z", "label"],
        columns=list(zip(*rows, strict=True)),
        lines=list(range(1, len(rows) + 1)),
        name=name,
        coordinate_system=_parse_coordinate_system(markup.get("coordinateSystem", "LPS")),
        scale=MILLIMETRES_PER_UNIT.get(unit if isinstance(unit, str) else unit[0]),
    )


def _parse_coordinate_system(value: str) -> str:
    if value.upper() not in COORDINATE_SYSTEMS:
        raise UserError(f"the coordinate system is {value[:40]!r}, expected RAS or LPS")
    return COORDINATE_SYSTEMS[value.upper()]


def _clear_undefined_points(
    table: Table, status_name: str, defined_status: int, axis_names: str
) -> Table:
    """Empty the coordinates of rows whose status is present and differs from `defined_status`."""
    if status_name not in table.header:
        return table
    statuses = table.columns[table.header.index(status_name)]
    defined_mask = [not cell or parse_isolated_number(cell) == defined_status for cell in statuses]
    columns = list(table.columns)
    for index, name in enumerate(table.header):
        if name in set(axis_names):
            cells = zip(columns[index], defined_mask, strict=True)
            columns[index] = tuple(cell if is_defined else "" for cell, is_defined in cells)
    return table._replace(columns=columns)
