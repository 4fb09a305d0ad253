"""Split delimited text into rows of cells, detecting the separator."""

import csv
import re
from collections.abc import Callable, Iterator, Sequence
from itertools import filterfalse, islice

from hnn_lightning.errors import UserError
from hnn_lightning.io.numerals import count_numerals, remove_digit_grouping
from hnn_lightning.io.table import SAMPLE_ROWS, Row, is_comment

SEPARATORS = "\t;|, "  # the first wins a tie

ValueCounter = Callable[[Sequence[str]], int]  # counts the cells of a row that hold expected values


def split_rows(
    lines: list[str], count_values: ValueCounter = count_numerals
) -> tuple[list[Row], str]:
    """Return the non-empty rows of `lines`, and the separator that yields the most values."""
    separator = max(SEPARATORS, key=lambda mark: _score_separator(lines, mark, count_values))
    return list(_iter_rows(lines, separator, strict=True)), separator


def _score_separator(
    lines: list[str], separator: str, count_values: ValueCounter
) -> tuple[int, int]:
    """Return the number of rows with two values, and minus the number of their other cells."""
    rows = filterfalse(is_comment, _iter_rows(lines, separator, strict=False))
    point_count = 0
    text_count = 0
    for row in islice(rows, SAMPLE_ROWS):
        if (value_count := count_values(row.cells)) >= 2:
            point_count += 1
            text_count += sum(map(bool, row.cells)) - value_count
    return point_count, -text_count


def _iter_rows(lines: list[str], separator: str, *, strict: bool) -> Iterator[Row]:
    """Yield the non-empty rows. Malformed CSV is a UserError if `strict`, and else ends them."""
    normalised_lines = map(_normalise_whitespace, lines) if separator == " " else lines
    reader = csv.reader(normalised_lines, delimiter=separator, skipinitialspace=True)
    start = 0  # the index of the row's first line
    try:
        for cells in reader:
            if strict and reader.line_num > start + 1:
                _check_multiline_cells(cells, separator)
            cells = [remove_digit_grouping(cell.strip(), separator) for cell in cells]
            if any(cells):
                yield Row(start + 1, cells, is_quoted=lines[start][0] == '"')
            start = reader.line_num
    except csv.Error as error:
        if strict:
            raise UserError(f"line {start + 1}: {error}") from None


def _check_multiline_cells(cells: list[str], separator: str) -> None:
    """A quoted cell may span lines, but an unbalanced quotation mark must not hide points."""
    for cell in cells:
        if any(count_numerals(line.split(separator)) > 1 for line in cell.splitlines()[1:]):
            raise csv.Error("a quotation mark is still open at the next point")


def _normalise_whitespace(line: str) -> str:
    """No-break spaces group digits in a line that has other separators, and else separate cells."""
    cells = re.split(r"[ \t]+", line.strip())
    if len(cells) > 1:
        line = " ".join(map(remove_digit_grouping, cells))
    return " ".join(line.split()) + "\n"
