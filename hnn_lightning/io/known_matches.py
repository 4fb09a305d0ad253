"""Read a table of known correspondences, such as the edited output of hnn-match."""

import math
import unicodedata
from collections import Counter
from collections.abc import Iterator, Sequence
from pathlib import Path

from hnn_lightning.errors import UserError, format_list
from hnn_lightning.files import escape_formula
from hnn_lightning.io.formats import read_rows
from hnn_lightning.io.numerals import (
    GROUPED_INTEGER,
    MISSING_VALUE,
    is_numeral,
    parse_isolated_number,
)
from hnn_lightning.io.reading import translate_file_errors
from hnn_lightning.io.table import Row, is_comment

COLUMN_NAMES = ("source", "target")


class _PointLookup:
    """Finds the points of one set by their ids, also as a spreadsheet writes those back."""

    def __init__(self, role: str, ids: Sequence[str]) -> None:
        self.role = role
        self.ids = ids
        numbers = list(map(parse_isolated_number, ids))
        counts = Counter(numbers)
        self.by_number = {number: row for row, number in enumerate(numbers) if counts[number] == 1}
        self.by_text = {}
        for row, point_id in enumerate(ids):
            for form in "NFC", "NFD":
                self.by_text[escape_formula(unicodedata.normalize(form, point_id))] = row
        self.by_text |= {point_id: row for row, point_id in enumerate(ids)}

    def get_index(self, cell: str, line: int) -> int:
        """Return the point's index, or raise a UserError that names `line`.

        7.0 finds the id 007. 7.000 does not, since it may mean 7000.
        """
        if cell in self.by_text:
            return self.by_text[cell]
        number = parse_isolated_number(cell)
        is_ambiguous = any(pattern.fullmatch(cell) for pattern in GROUPED_INTEGER.values())
        if is_ambiguous or not math.isfinite(number) or number not in self.by_number:
            raise UserError(
                f"line {line}: the {self.role} has no point {cell[:40]!r}; "
                f"its points are {format_list(self.ids)}"
            )
        return self.by_number[number]


def read_known_matches(
    path: Path, source_ids: Sequence[str], target_ids: Sequence[str]
) -> list[tuple[int, int]]:
    """Return the (source index, target index) of each row that has a target.

    The text or .xlsx file has two columns of point ids, or a header that names the columns
    `source` and `target`. Raises a UserError for an unknown id, a contradiction or no match.
    """
    source = _PointLookup("source", source_ids)
    target = _PointLookup("target", target_ids)

    def count_ids(cells: Sequence[str]) -> int:
        return sum(
            is_numeral(cell)
            or cell in source.by_text
            or cell in target.by_text
            or cell.lower() in COLUMN_NAMES
            for cell in cells
        )

    lines_by_match: dict[tuple[int, int], int] = {}
    first_lines: dict[tuple[str, int], int] = {}  # by the role and the index of a point
    with translate_file_errors(path):
        rows, separator = read_rows(path, count_ids)
        rows = [row for row in rows if row.cells[0] in source.by_text or not is_comment(row)]
        for line, source_cell, target_cell in _select_cells(rows, separator):
            source_index = source.get_index(source_cell, line)
            if target_cell not in target.by_text and MISSING_VALUE.fullmatch(target_cell):
                continue
            match = source_index, target.get_index(target_cell, line)
            if lines_by_match.setdefault(match, line) != line:
                continue
            for lookup, index in zip((source, target), match, strict=True):
                if (first_line := first_lines.setdefault((lookup.role, index), line)) != line:
                    raise UserError(
                        f"line {line}: the {lookup.role} point {lookup.ids[index][:40]!r} has "
                        f"another match on line {first_line}"
                    )
        if not lines_by_match:
            raise UserError("no line has both a source point and a target point")
    return list(lines_by_match)


def _select_cells(rows: list[Row], separator: str) -> Iterator[tuple[int, str, str]]:
    """Yield the line number, the source cell and the target cell of each row below any header."""
    header = list(COLUMN_NAMES)
    for index, row in enumerate(rows):
        names = [cell.lower() for cell in row.cells]
        if all(names.count(name) == 1 for name in COLUMN_NAMES):
            header = names
            rows = rows[index + 1 :]
            break
    source_column, target_column = map(header.index, COLUMN_NAMES)
    for line, cells, _ in rows:
        # With spaces as the separator, an empty cell would shift the others.
        if any(cells[len(header) :]) or (separator == " " and len(cells) < len(header)):
            raise UserError(
                f"line {line} has {len(cells)} cells, expected {len(header)}: give two columns, "
                "or a header that names the columns source and target"
            )
        cells += [""] * len(header)
        yield line, cells[source_column], cells[target_column]
