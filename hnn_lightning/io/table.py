"""Build a table from rows of cells, separating the header and the data from titles and comments."""

import re
from collections.abc import Sequence
from itertools import compress, pairwise
from typing import NamedTuple

from hnn_lightning.errors import UserError
from hnn_lightning.io.names import PairType, find_axis_pairs
from hnn_lightning.io.numerals import MISSING_VALUE, count_numerals, is_numeral, is_row_index

SAMPLE_ROWS = 200  # rows from which the separator, the header and the column types are detected
SAMPLE_COLUMNS = 500  # cells of a row that are searched for axis names
WORD = re.compile(rf"(?!({MISSING_VALUE.pattern}|inf)$)[(\[]?[^\W\d]", re.IGNORECASE)
IMAGEJ_SUMMARY = ("Mean", "SD", "Min", "Max")  # labels of the rows that Summarize appends


class Row(NamedTuple):
    """The cells of one line, of which at least one is not empty."""

    line: int  # from 1
    cells: list[str]
    is_quoted: bool = False  # of the first cell


class Table(NamedTuple):
    """The header and the columns of a file, with every cell still a string."""

    header: list[str]  # an unnamed column has ""
    columns: list[tuple[str, ...]]
    lines: list[int]  # the line number of each row
    skipped_lines: Sequence[int] = ()  # subheaders and summary rows
    separator: str = ","  # empty for an array
    has_header_row: bool = True  # if not, `header` is blank or taken from a comment
    subheaders: Sequence[list[str]] = ()  # rows of units or further names below the header
    name: str = ""  # of the specimen, in a format that can hold several
    coordinate_system: str | None = None  # "RAS", "LPS" or "TPS", if the format declares one
    scale: float | None = None  # physical length of one coordinate unit, if declared


def is_comment(row: Row) -> bool:
    """Return whether `row` is a comment. `#12` is an id, and `#N/A` a spreadsheet error value."""
    if re.match(r"[#%](\s|$)", row.cells[0]):
        return True
    has_marker = re.match(r"#(?!\d+$|N/A|\S+[!?]$)", row.cells[0]) is not None
    return has_marker and count_numerals(row.cells) < 2


def build_table(all_rows: list[Row], separator: str) -> Table:
    """Return the table in `all_rows`, or raise a UserError if the rows differ in width."""
    rows = [row for row in all_rows if not is_comment(row)]
    first_point = next((row for row in rows[:SAMPLE_ROWS] if count_numerals(row.cells) >= 2), None)
    if first_point is None:
        raise UserError("no line has two numbers; expected a point on each line, such as 1.5,2.5")
    header_row, rows = _split_header(rows, first_point)

    preamble_start = all_rows.index(header_row) if header_row else 0
    preamble = all_rows[preamble_start : all_rows.index(first_point)]
    comments = [_extract_names(row, separator) for row in preamble if is_comment(row)]
    if (
        header_row
        and not _find_known_axes(header_row.cells)
        and any(map(_find_known_axes, comments))
    ):
        header_row = None  # it is a title, and a comment below it is the header
    if header_row:
        header = _extract_names(header_row, separator)
    else:
        header = _find_commented_header(comments, _get_width(first_point))

    subheaders, rows, summary_rows = _split_data_rows(rows, first_point)
    if not rows:
        raise UserError("the file has a header and no points")
    if header and _get_width(rows[0]) == len(header) + 1:
        # R writes row names without a header cell.
        is_indexed = separator == " " and is_row_index([r.cells[0] for r in rows], ascending=True)
        if is_indexed or (header_row and header_row.is_quoted and rows[0].is_quoted):
            header = ["", *header]
    width = len(header) or max(map(_get_width, [*rows[:2], first_point]))
    for line, cells, _ in rows:
        # Trailing empty cells may be omitted below a header, unless spaces are the separator.
        if any(cells[width:]) or (len(cells) < width and (not header or separator == " ")):
            reference = "the header" if header else "the first points"
            raise UserError(
                f"line {line} has {len(cells)} cells, expected {width} as in {reference}"
            )
        cells[width:] = [""] * (width - len(cells))
    return Table(
        header=header or [""] * width,
        columns=list(zip(*(row.cells for row in rows), strict=True)),
        lines=[row.line for row in rows],
        skipped_lines=[row.line for row in subheaders + summary_rows],
        separator=separator,
        has_header_row=header_row is not None,
        subheaders=[row.cells for row in subheaders],
    )


def _split_header(rows: list[Row], first_point: Row) -> tuple[Row | None, list[Row]]:
    """Return the header row, if any, and the rows below it. Rows above both are a title."""
    if (header_index := _find_header_by_axis_names(rows)) is not None:
        return rows[header_index], rows[header_index + 1 :]
    start = rows.index(first_point)
    column_numbers = list(map(str, range(len(first_point.cells))))
    if first_point.cells == ["", *column_numbers[:-1]]:  # pandas' header for unnamed columns
        return first_point, rows[start + 1 :]
    if first_point.cells == column_numbers and start == 0:
        raise UserError(
            f"line {first_point.line}: 0, 1 may be a header; name the columns, or write 1.0"
        )
    # A row of the data's width is the header, or an invalid point that must be reported.
    for row in reversed(rows[:start]):
        is_wide_enough = len(row.cells) >= _get_width(first_point) - row.is_quoted
        is_narrow_enough = _get_width(row) <= len(first_point.cells)
        if is_wide_enough and is_narrow_enough and len(set(_list_words(row, first_point))) >= 2:
            return row, rows[start:]
        is_single_text = _get_width(row) == 1 and not count_numerals(row.cells)
        is_title = is_single_text and is_numeral(first_point.cells[0])
        if is_title or len(row.cells) != len(first_point.cells):
            break
        start -= 1
    return None, rows[start:]


def _find_header_by_axis_names(rows: list[Row]) -> int | None:
    """Return the index of the row that names x and y; the first, if subheaders repeat them."""
    header_index = None
    axes = None
    for index, (row, next_row) in enumerate(pairwise(rows[:SAMPLE_ROWS])):
        row_axes = _find_known_axes(row.cells)
        # Data rows may contain axis names too, such as the hemispheres N and E.
        if row_axes and (not count_numerals(row.cells) or _is_point(next_row, row_axes)):
            if row_axes != axes:
                header_index = index
            axes = row_axes
        elif axes and count_numerals(row.cells) >= 2:
            break
    if axes:
        for row in rows[:header_index]:
            if _is_point(row, axes):
                raise UserError(f"line {row.line} looks like a point, but precedes the header")
    return header_index


def _find_commented_header(comments: list[list[str]], width: int) -> list[str]:
    """Return the column names that the comments give, or an empty list."""
    # Source Extractor writes one comment for each column: its number and its name.
    text = "\n".join(map(" ".join, comments))
    names_by_number = dict(re.findall(r"(?m)^(\d+) +([A-Z][A-Z\d_]+)\b", text))
    if "1" in names_by_number and len(names_by_number) > 1:
        return [names_by_number.get(str(column + 1), "") for column in range(width)]
    for names in reversed(comments):
        if _find_known_axes(names):
            return names
    if comments and len(comments[-1]) == width and not count_numerals(comments[-1]):
        return comments[-1]  # may also be prose with as many words as there are columns
    return []


def _split_data_rows(rows: list[Row], first_point: Row) -> tuple[list[Row], list[Row], list[Row]]:
    """Split the rows below the header into subheaders, data rows and ImageJ's summary rows."""
    if rows and rows[-1].cells[0] == "}" and count_numerals(rows[-1].cells) < 2:
        rows = rows[:-1]  # the end of a .pts file
    if rows and _get_width(rows[0]) == 1 and rows[0].cells[0] == str(len(rows) - 1):
        rows = rows[1:]  # the point count, which CloudCompare writes below the header
    start = 0
    for index, row in enumerate(rows):
        if count_numerals(row.cells) or len(_list_words(row, first_point)) < 2:
            start = index
            break
    end = len(rows)
    last_rows = rows[-len(IMAGEJ_SUMMARY) :]
    if IMAGEJ_SUMMARY in zip(*(row.cells for row in last_rows), strict=False):
        end -= len(IMAGEJ_SUMMARY)
    return rows[:start], rows[start:end], rows[end:]


def _extract_names(row: Row, separator: str) -> list[str]:
    """Return the cells of a header row without its comment marker."""
    names = [re.sub(r"^([#%]+|//) *(columns *=)? *", "", row.cells[0]), *row.cells[1:]]
    if separator == " ":  # the marker and units in brackets were split into separate cells
        return [name for name in names if name and name[0] not in "(["]
    return names


def _find_known_axes(names: list[str]) -> tuple[int, int] | None:
    pairs = find_axis_pairs(names[:SAMPLE_COLUMNS])
    return next((pair for pair in pairs if pairs[pair] is not PairType.UNKNOWN), None)


def _is_point(row: Row, axes: tuple[int, int]) -> bool:
    return max(axes) < len(row.cells) and all(is_numeral(row.cells[axis]) for axis in axes)


def _list_words(row: Row, first_point: Row) -> list[str]:
    """Return the words of `row` in the columns where `first_point` has numbers."""
    return list(filter(WORD.match, compress(row.cells, map(is_numeral, first_point.cells))))


def _get_width(row: Row) -> int:
    """Return the number of cells up to the last non-empty one."""
    return max(column for column, cell in enumerate(row.cells) if cell) + 1
