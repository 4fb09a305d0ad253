"""Look up the columns that a user names, and format columns for messages."""

import re
from collections.abc import Iterable, Sequence

from hnn_lightning.errors import UserError, format_list
from hnn_lightning.io.names import ID_NAME, MAX_NAME_LENGTH, normalise_name
from hnn_lightning.io.numerals import MISSING_VALUE, count_numerals
from hnn_lightning.io.table import SAMPLE_ROWS, Table

MAX_LISTED_NAMES = 12  # in one message
MAX_LISTED_LENGTH = 60  # characters of each
MAX_INDEX_COLUMNS = 10  # leading unnamed columns that count as an index


class AmbiguityError(UserError):
    """A file has several interpretations until the user sets the reader option `option`.

    The caller appends its syntax for setting `option` to `example`, which is empty if no value is
    more likely than the others.
    """

    def __init__(self, message: str, option: str, example: str = "") -> None:
        super().__init__(message)
        self.option = option
        self.example = example


def find_columns(table: Table, names: list[str]) -> list[int]:
    """Return the indices of columns given by name or by number from 1, or raise a UserError.

    A name may differ in letter case, punctuation and unit, if it still matches only one column.
    """
    all_columns = range(len(table.header))
    lookups = [(table.header, normalise) for normalise in (str.strip, str.casefold, normalise_name)]
    # pandas names columns 0, 1, ..., so numbers are positions only if they cannot be names.
    if not set(names) <= set(table.header):
        lookups.insert(0, ([str(column + 1) for column in all_columns], str.strip))
    columns = []
    for name in names:
        for keys, normalise in lookups:
            matches = [c for c in all_columns if normalise(keys[c]) == normalise(name)]
            if len(matches) == 1:
                columns.append(matches[0])
                break
        else:
            labels = format_labels(table, all_columns)
            raise UserError(f"there is no single column {name!r} among {labels}")
    return columns


def find_column_ranges(table: Table, selection: str) -> list[int]:
    """Return the indices of the comma-separated columns in `selection`; "a:b" is inclusive."""
    columns: list[int] = []
    for part in selection.split(","):
        bounds = find_columns(table, [part] if part in table.header else part.split(":", 1))
        if bounds[0] > bounds[-1]:
            raise UserError(f"the column range {part} ends before it starts")
        columns += range(bounds[0], bounds[-1] + 1)
    return columns


def is_numeric_column(table: Table, column: int) -> bool:
    """Return whether most values are numbers, so that an invalid cell is reported by its line."""
    cells = table.columns[column][:SAMPLE_ROWS]
    values = [cell for cell in cells if not MISSING_VALUE.fullmatch(cell)]
    return 2 * count_numerals(values) > len(values)


def has_id_name(table: Table, column: int) -> bool:
    """Return whether the column is named like an id, or is unnamed and precedes all named ones.

    The latter is a row index, or the empty margin of a sheet.
    """
    if column < MAX_INDEX_COLUMNS and not any(table.header[: column + 1]) and any(table.header):
        return True
    return ID_NAME.search(table.header[column][-MAX_NAME_LENGTH:]) is not None


def format_selection(table: Table, columns: Sequence[int]) -> str:
    """Return an option value that selects `columns`: by name if shell-safe, and else by number."""
    names = [table.header[column] for column in columns]
    are_safe = all(re.fullmatch(r"\w[\w.-]*", name, re.ASCII) for name in names)
    if are_safe and all(table.header.count(name) == 1 for name in names):
        return ",".join(names)
    return ",".join(str(column + 1) for column in columns)


def format_labels(table: Table, columns: Iterable[int]) -> str:
    """List `columns` for a message: by name, or by number from 1 if unnamed."""
    return format_names([table.header[column] or str(column + 1) for column in columns])


def format_names(names: Iterable[str | int]) -> str:
    """List `names` for a message, in a bounded length."""
    return format_list([str(name)[:MAX_LISTED_LENGTH] for name in names], MAX_LISTED_NAMES)


def format_alternatives(table: Table, selections: Sequence[Sequence[int]]) -> str:
    """Join the option values of alternative column selections with "or", in a bounded length."""
    values = [format_selection(table, columns) for columns in selections[:MAX_LISTED_NAMES]]
    suffix = " or ..." if len(selections) > len(values) else ""
    return " or ".join(value[:MAX_LISTED_LENGTH] for value in values) + suffix
