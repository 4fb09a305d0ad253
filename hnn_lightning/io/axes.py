"""Select the coordinate columns of a table."""

import re

import numpy as np

from hnn_lightning.errors import UserError
from hnn_lightning.io.columns import (
    AmbiguityError,
    find_columns,
    format_alternatives,
    format_labels,
    format_selection,
    has_id_name,
    is_numeric_column,
)
from hnn_lightning.io.names import X_WORD, Y_WORD, PairType, find_axis_pairs, find_z_columns
from hnn_lightning.io.numerals import MISSING_VALUE, is_numeral, is_row_index, parse_isolated_number
from hnn_lightning.io.table import Table

MAX_RANGE_RATIO = 10  # between the range of an unnamed z column and those of x and y


def select_axes(table: Table, selection: str | None, reserved_columns: list[int]) -> list[int]:
    """Return the column indices of x, y and any z.

    Args:
        selection: The user's choice, such as "x,y,z" or "2,3". None detects the columns.
        reserved_columns: The id, feature and group columns, which detection skips.

    Raises:
        AmbiguityError: Several choices are plausible.
        UserError: There are no such columns.
    """
    if not selection:
        return _detect_axes(table, reserved_columns)
    axes = find_columns(table, selection.split(","))
    if len(axes) not in (2, 3) or len(set(axes)) < len(axes):
        raise UserError(f"columns: expected 2 or 3 distinct columns, such as x,y, got {selection}")
    return axes


def find_constant_z(table: Table, axes: list[int]) -> float | None:
    """Return the value of z if `axes` has a z column whose numbers are all equal."""
    if len(axes) < 3 or _has_varying_values(table, axes[2], axes[0]):
        return None
    cells = [cell for cell in table.columns[axes[2]] if not MISSING_VALUE.fullmatch(cell)]
    # Otherwise z is parsed with x and y, which reports the invalid cell.
    return parse_isolated_number(cells[0]) if cells and all(map(is_numeral, cells)) else None


def _detect_axes(table: Table, reserved_columns: list[int]) -> list[int]:
    free_columns = [
        column
        for column in range(len(table.header))
        if column not in reserved_columns and not has_id_name(table, column)
    ]
    numeric_columns = [column for column in free_columns if is_numeric_column(table, column)]
    has_index_column = (
        not table.has_header_row and len(numeric_columns) > 2 and is_row_index(table.columns[0])
    )

    # First by name.
    pairs = find_axis_pairs(table.header)
    pairs = {pair: pairs[pair] for pair in pairs if pairs[pair] is PairType.PLAIN} or pairs
    plausible_pairs = [
        pair for pair in pairs if pairs[pair] is not PairType.UNKNOWN or len(numeric_columns) == 2
    ]
    if has_index_column and any(x_column == 0 for x_column, _ in pairs):
        plausible_pairs = []  # the names are from a comment that only resembles a header
    if len(plausible_pairs) == len(pairs) == 1:
        return _add_z_column(table, list(plausible_pairs[0]), reserved_columns)

    # Then by position.
    if len(numeric_columns) < 2:
        raise UserError(f"line {table.lines[0]}: expected two columns of numbers, x and y")
    axes = numeric_columns[1:] if has_index_column and 0 in free_columns else numeric_columns
    message = f"the columns {format_labels(table, numeric_columns)} hold numbers"
    suggestions = [pair for pair in plausible_pairs if pairs[pair] is not PairType.GRID]
    if pairs:
        message += f"; x,y may be {format_alternatives(table, list(pairs))}"
    elif len(axes) == 2:
        is_swapped = Y_WORD.search(table.header[axes[0]]) or X_WORD.search(table.header[axes[1]])
        if not is_swapped:
            return _add_z_column(table, axes, reserved_columns)
    elif len(axes) == 3 and not table.has_header_row:
        if not _has_varying_values(table, axes[2], axes[0]):
            return axes
        # In text without an index column, integers in the first column may be ids.
        may_be_ids = table.separator and axes == numeric_columns and _is_integer(table, axes[0])
        if not may_be_ids:
            if _has_comparable_z_range(table, axes):
                return axes
            message += ", and the last has a much larger or smaller range"
            message += f"; {format_selection(table, axes)} would take it as z"
            suggestions = [(axes[0], axes[1])]
    example = format_selection(table, suggestions[0]) if len(suggestions) == 1 else ""
    raise AmbiguityError(f"{message}. Choose x and y, and any z", "columns", example)


def _add_z_column(table: Table, axes: list[int], reserved_columns: list[int]) -> list[int]:
    """Append the z column that is named like x. Any other varying candidate is ambiguous."""
    candidates = {
        column: is_exact
        for column, is_exact in find_z_columns(table.header, axes[0]).items()
        if column not in axes + reserved_columns
    }
    exact_columns = [column for column, is_exact in candidates.items() if is_exact]
    if len(exact_columns) == 1:
        has_numbers = any(re.match(r"[-+.]*\d", cell) for cell in table.columns[exact_columns[0]])
        return axes + exact_columns if has_numbers else axes
    for column in candidates:
        if _has_varying_values(table, column, axes[0]):
            raise AmbiguityError(
                f"the table may have a z column, {table.header[column]!r}. "
                f"Select it with {format_selection(table, [*axes, column])}, or omit it",
                "columns",
                format_selection(table, axes),
            )
    return axes


def _has_varying_values(table: Table, column: int, x_column: int) -> bool:
    """Return whether `column` has different numbers among the rows that have an x."""
    rows = zip(table.columns[column], table.columns[x_column], strict=True)
    cells = {cell for cell, x_cell in rows if is_numeral(x_cell)}
    return any(map(is_numeral, cells)) and len(set(map(parse_isolated_number, cells))) > 1


def _is_integer(table: Table, column: int) -> bool:
    return all(re.fullmatch(r"\d*([.,]0*)?", cell) for cell in table.columns[column])


def _has_comparable_z_range(table: Table, axes: list[int]) -> bool:
    """A third column with a very different range is more likely an attribute, such as intensity."""
    x_range, y_range, z_range = (
        np.ptp([parse_isolated_number(cell) for cell in table.columns[axis] if is_numeral(cell)])
        for axis in axes
    )
    lower_bound = min(x_range, y_range) / MAX_RANGE_RATIO
    return bool(lower_bound < z_range < max(x_range, y_range) * MAX_RANGE_RATIO)
