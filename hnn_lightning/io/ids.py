"""Detect and read the column of point ids."""

from hnn_lightning.errors import UserError
from hnn_lightning.io.columns import (
    AmbiguityError,
    format_alternatives,
    format_selection,
    has_id_name,
    is_numeric_column,
)
from hnn_lightning.io.numerals import is_numeral, is_row_index
from hnn_lightning.io.table import Table

SUMMARY_LABELS = {"total", "totals", "sum", "mean", "average"}


def detect_id_column(
    table: Table, reserved_columns: list[int], *, as_landmarks: bool
) -> int | None:
    """Return the column named like an id, or else of distinct texts, or else of row numbers.

    With `as_landmarks` the ids define the ground truth, so a second candidate is an AmbiguityError.
    """
    cells = table.columns
    row_count = len(table.lines)
    free_columns = [column for column in range(len(cells)) if column not in reserved_columns]
    distinct_counts = {column: len(set(cells[column]) - {""}) for column in free_columns}
    id_named = [column for column in free_columns if has_id_name(table, column)]
    # A few blanks or duplicates are errors in an id column; many indicate a column of classes.
    id_like = [column for column in id_named if 2 * distinct_counts[column] > row_count]
    if as_landmarks and all(is_row_index(cells[column]) for column in id_like):
        # The landmarks may be a small subset of the points, so blanks do not count.
        id_like = [c for c in id_named if 2 * distinct_counts[c] > row_count - cells[c].count("")]
    unnamed = [column for column in id_like if not table.header[column]]  # pandas' and R's index
    named = [column for column in id_like if table.header[column]]
    named.sort(key=lambda column: table.header[column].lower() != "id")
    unique_texts = [
        column
        for column in free_columns
        if distinct_counts[column] == row_count and not is_numeric_column(table, column)
    ]
    leading_index = [0] if 0 in free_columns and is_row_index(cells[0]) else []
    candidates = list(dict.fromkeys(named + unique_texts + unnamed + leading_index))
    if as_landmarks:
        # Ascending row numbers identify landmarks only as a last resort.
        ascending = [c for c in candidates if is_row_index(cells[c], ascending=True)]
        candidates = [column for column in candidates if column not in ascending]
        candidates = candidates or [column for column in ascending if column not in unnamed]
        candidates = [column for column in candidates if column in named] or candidates
        if len(candidates) > 1:
            alternatives = format_alternatives(table, [[column] for column in candidates])
            example = format_selection(table, candidates[:1])
            raise AmbiguityError(f"{alternatives} may be ids. Choose", "id_column", example)
    return candidates[0] if candidates else None


def read_ids(
    table: Table, rows_by_line: dict[int, int], id_column: int | None, *, as_landmarks: bool
) -> list[str] | None:
    """Return the points' ids, or None if their indices serve. A summary row is a UserError.

    `rows_by_line` maps the line number of each point to its row index in `table`.
    """
    ids = None
    labels: list[tuple[int, str]] = []
    if id_column is not None:
        ids = _read_id_column(table, rows_by_line, id_column, as_landmarks=as_landmarks)
        labels += zip(rows_by_line, ids, strict=True)
    # A summary row is recognised by its id, or by a word that only the last row has.
    last_line = table.lines[-1]
    if last_line in rows_by_line:
        labels += [(last_line, cells[-1]) for cells in table.columns if cells.count(cells[-1]) == 1]
    for line, label in labels:
        if label.lower().strip(":") in SUMMARY_LABELS:
            raise UserError(f"line {line}: {label!r} looks like a summary; remove or rename it")
    if ids is None and len(rows_by_line) < len(table.lines) and not as_landmarks:
        return list(map(str, rows_by_line.values()))  # points after a skipped row keep their index
    return ids


def _read_id_column(
    table: Table, rows_by_line: dict[int, int], column: int, *, as_landmarks: bool
) -> list[str]:
    """A blank id becomes the row index, unless that could collide with a numeric id."""
    ids = [table.columns[column][row] for row in rows_by_line.values()]
    has_numeric_ids = any(map(is_numeral, ids))
    lines_by_id: dict[str, int] = {}
    for point_id, line in zip(ids, rows_by_line, strict=True):
        first_line = lines_by_id.setdefault(point_id, line)
        if point_id and first_line != line:
            raise UserError(f"line {line}: the id {point_id[:40]!r} is on line {first_line} too")
        if not point_id and has_numeric_ids and not as_landmarks:
            raise UserError(f"line {line}: the id is missing")
    if as_landmarks:
        return ids
    return [point_id or str(row) for point_id, row in zip(ids, rows_by_line.values(), strict=True)]
