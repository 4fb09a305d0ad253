"""Convert a table's rows to point sets, with their ids and features."""

import numpy as np

from hnn_lightning.arrays import Reals
from hnn_lightning.core.inputs import MAX_POINTS
from hnn_lightning.errors import UserError
from hnn_lightning.io import frames, grouping
from hnn_lightning.io.axes import find_constant_z, select_axes
from hnn_lightning.io.columns import (
    AmbiguityError,
    find_column_ranges,
    find_columns,
    format_labels,
    format_names,
)
from hnn_lightning.io.hyperedge_rows import NODE_NAME
from hnn_lightning.io.ids import detect_id_column, read_ids
from hnn_lightning.io.names import find_axis_pairs, normalise_name
from hnn_lightning.io.numerals import MISSING_VALUE, detect_decimal_mark, is_numeral, parse_number
from hnn_lightning.io.records import PointFile, ReaderOptions
from hnn_lightning.io.table import SAMPLE_COLUMNS, Table


def parse_point_table(
    table: Table, options: ReaderOptions, group_by: str | None, *, as_landmarks: bool
) -> tuple[list[PointFile], list[int]]:
    """Return the table's sets and its skipped lines. All sets share the axes and decimal mark."""
    if not (options.columns or options.format):
        _check_not_edge_list(table.header[:SAMPLE_COLUMNS])
    # The lists of group and id columns have at most one element.
    group_columns = grouping.find_group_columns(table, group_by)
    if group_columns:
        groups = grouping.group_rows(table, group_columns[0])
    else:
        groups = {table.name: list(range(len(table.lines)))}
    id_columns = find_columns(table, [options.id_column] if options.id_column else [])
    feature_columns = find_column_ranges(table, options.features) if options.features else []
    reserved_columns = feature_columns + group_columns
    axes = select_axes(table, options.columns, id_columns + reserved_columns)
    if not group_by:
        grouping.check_single_set(table, axes + id_columns + feature_columns)
    if max(map(len, groups.values())) > MAX_POINTS:
        raise UserError(f"a set has more than {MAX_POINTS:,} points, which is the limit")

    constant_z = None if options.columns else find_constant_z(table, axes)
    varying_axes = axes if constant_z is None else axes[:2]
    rows_by_line = _find_point_rows(table, varying_axes)
    points = _parse_values(table, rows_by_line, varying_axes, [], options.decimal)
    features = None
    if feature_columns:  # parsed with the coordinates, which may determine the decimal mark
        values = _parse_values(table, rows_by_line, varying_axes, feature_columns, options.decimal)
        features = values[:, len(varying_axes) :]
    frame = frames.detect_frame(table, axes, points)

    index_by_line = {line: index for index, line in enumerate(rows_by_line)}
    point_sets = []
    for name, group_rows in groups.items():
        group = grouping.select_rows(table, group_rows) if group_columns else table
        point_rows = {line: row for row, line in enumerate(group.lines) if line in rows_by_line}
        if group_columns and not name:
            if point_rows:
                label = format_labels(table, group_columns)
                raise UserError(f"line {min(point_rows)}: the group column {label} has no value")
            continue
        if id_columns:
            id_column: int | None = id_columns[0]
        else:
            id_column = detect_id_column(group, axes + reserved_columns, as_landmarks=as_landmarks)
        indices = [index_by_line[line] for line in point_rows]
        point_set = PointFile(
            points[indices],
            read_ids(group, point_rows, id_column, as_landmarks=as_landmarks),
            _describe_columns(table, varying_axes, id_column, feature_columns, group_columns),
            constant_z,
            None if features is None else features[indices],
            frame,
            name,
        )
        point_sets.append(point_set)
    if not point_sets:
        raise UserError("the file has a header and no points")
    return point_sets, sorted({*table.lines, *table.skipped_lines} - set(rows_by_line))


def _check_not_edge_list(header: list[str]) -> None:
    node_names = [name for name in header if NODE_NAME.fullmatch(normalise_name(name))]
    if len(node_names) >= 2 and not find_axis_pairs(header):
        message = f"the columns {format_names(node_names)} suggest an edge list. Give the format"
        raise AmbiguityError(message, "format", "hyperedges")


def _find_point_rows(table: Table, axes: list[int]) -> dict[int, int]:
    """Return the index of each row that has coordinates, by its line number."""
    coordinates = zip(*(table.columns[axis] for axis in axes), strict=True)
    return {
        table.lines[row]: row
        for row, cells in enumerate(coordinates)
        if not all(map(MISSING_VALUE.fullmatch, cells))
    }


def _parse_values(
    table: Table,
    rows_by_line: dict[int, int],
    axes: list[int],
    feature_columns: list[int],
    decimal_mark: str | None,
) -> Reals:
    """Return the coordinates and features, (n, d + f). `decimal_mark=None` detects the mark."""
    columns = axes + feature_columns
    lines = list(rows_by_line)
    cells = [table.columns[column][row] for row in rows_by_line.values() for column in columns]
    if not decimal_mark:
        decimal_mark = detect_decimal_mark(list(filter(is_numeral, cells)), table.separator)
    if not decimal_mark:
        index = next(i for i, c in enumerate(cells) if is_numeral(c) and ("." in c or "," in c))
        raise AmbiguityError(
            f"{cells[index]} on line {lines[index // len(columns)]} may have thousands or "
            "decimals. Give the decimal mark",
            "decimal",
            repr(cells[index][-4]),
        )
    values = np.array([parse_number(cell, decimal_mark) for cell in cells])
    invalid_indices = np.flatnonzero(~np.isfinite(values))
    if len(invalid_indices):
        cell = cells[invalid_indices[0]]
        row, index = divmod(int(invalid_indices[0]), len(columns))
        label = format_labels(table, [columns[index]])
        name = "xyz"[index] if index < len(axes) else f"column {label}"
        cause = f"is {cell[:40]!r}, not a finite number" if cell else "is missing"
        if is_numeral(cell) and "e" not in cell:
            cause += f" with the file's decimal mark {decimal_mark!r}"
        raise UserError(f"line {lines[row]}: {name} {cause}")
    return values.reshape(-1, len(columns))


def _describe_columns(
    table: Table,
    axes: list[int],
    id_column: int | None,
    feature_columns: list[int],
    group_columns: list[int],
) -> str:
    """Return a phrase that lists the used columns with their roles, and then the unused ones."""
    text = f"columns {format_labels(table, axes[:-1])} and {format_labels(table, axes[-1:])}"
    if id_column is None:
        text += ", numbered from 0"
    else:
        text += f", ids from {format_labels(table, [id_column])}"
    if feature_columns:
        text += f", features from {format_labels(table, feature_columns)}"
    if group_columns:
        text += f", grouped by {format_labels(table, group_columns)}"
    used_columns = {*axes, id_column, *feature_columns, *group_columns}
    if unused_columns := [c for c in range(len(table.header)) if c not in used_columns]:
        text += f"; not used: {format_labels(table, unused_columns)}"
    return text
