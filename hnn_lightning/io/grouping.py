"""Split the rows of a table into point sets by the values of one column."""

from collections import defaultdict

from hnn_lightning.core.inputs import MIN_POINTS
from hnn_lightning.io.columns import AmbiguityError, find_columns, format_selection
from hnn_lightning.io.names import normalise_name
from hnn_lightning.io.numerals import MISSING_VALUE, is_numeral, parse_isolated_number
from hnn_lightning.io.table import Table

NO_GROUPING = "none"
# Normalised names of columns that usually identify a set, in the order in which they are suggested.
GROUP_COLUMN_NAMES = (
    "frame", "timepoint", "timeindex", "time", "t", "positiont", "imagenumber", "image", "specimen",
)  # fmt: skip


def find_group_columns(table: Table, group_by: str | None) -> list[int]:
    """Return a list with the index of the column `group_by`, which is empty for no grouping."""
    return find_columns(table, [group_by] if group_by and group_by != NO_GROUPING else [])


def check_single_set(table: Table, used_columns: list[int]) -> None:
    """Raise an AmbiguityError if an unused column, such as Time, splits the rows into sets."""
    names = {
        normalise_name(name): column
        for column, name in enumerate(table.header)
        if column not in used_columns
    }
    for column in (names[name] for name in GROUP_COLUMN_NAMES if name in names):
        values = [cell for cell in table.columns[column] if not MISSING_VALUE.fullmatch(cell)]
        group_count = len(set(values))
        if 1 < group_count <= len(values) / MIN_POINTS:
            raise AmbiguityError(
                f"the column {table.header[column]!r} has {group_count:,} values, so the table may "
                f"hold several sets. Name the column to group by, or {NO_GROUPING!r} for one set",
                "group_by",
                format_selection(table, [column]),
            )


def group_rows(table: Table, column: int) -> dict[str, list[int]]:
    """Return the row indices for each value: numbers ascending, other values in file order."""
    groups = defaultdict(list)
    for row, value in enumerate(table.columns[column]):
        groups["" if MISSING_VALUE.fullmatch(value) else value].append(row)
    if all(is_numeral(value) for value in groups if value):
        sorted_values = sorted(groups, key=lambda value: parse_isolated_number(value or "0"))
        return {value: groups[value] for value in sorted_values}
    return groups


def select_rows(table: Table, rows: list[int]) -> Table:
    """Return `table` restricted to the row indices `rows`."""
    return table._replace(
        columns=[tuple(column[row] for row in rows) for column in table.columns],
        lines=[table.lines[row] for row in rows],
    )
