"""Parse numbers with a decimal point or a decimal comma, and optional digit grouping."""

import re
from collections.abc import Sequence

NUMERAL = re.compile(r"[-+\u2212]?(\d[\d.,]*\d|\d\.?|[.,]\d+)([eE][-+]?\d+)?", re.ASCII)
MISSING_VALUE = re.compile(r"|#?n/?a|[-+]?nan|null|none|--?", re.IGNORECASE)
# An integer whose thousands are grouped by the key, as in 1,234,567.
GROUPED_INTEGER = {
    mark: re.compile(rf"[-+\u2212]?[1-9]\d{{0,2}}(\{mark}\d{{3}})+") for mark in ".,"
}
# Thousands grouped by spaces of any width or by apostrophes, as in 1 682,635 and 1'682.635.
SPACE_GROUPED = re.compile(
    r"[-+\u2212]?[1-9]\d{0,2}([ \u00a0\u2009\u202f'\u2019])\d{3}(\1\d{3})*([.,]\d+)?"
)
# Tabs have no entry, because spreadsheets write them in every locale.
DECIMAL_MARK_BY_SEPARATOR = {";": ",", ",": ".", " ": "."}
OPPOSITE_MARK = {".": ",", ",": "."}


def remove_digit_grouping(cell: str, separator: str = "") -> str:
    """Remove the spaces or apostrophes that group a number's thousands. Other cells are unchanged.

    An ordinary space may separate two numbers, so it counts only if `separator` is a semicolon.
    """
    match = SPACE_GROUPED.fullmatch(cell)
    if match and (match[1] != " " or separator == ";"):
        return cell.replace(match[1], "")
    return cell


def is_numeral(cell: str) -> bool:
    """Return whether `cell` has the syntax of a number, with any points and commas in it."""
    return NUMERAL.fullmatch(cell) is not None


def count_numerals(cells: Sequence[str]) -> int:
    """Return the number of cells that have the syntax of a number."""
    return sum(map(is_numeral, cells))


def is_row_index(cells: Sequence[str], *, ascending: bool = False) -> bool:
    """Return whether a column is a permutation of 0..n-1 or 1..n, sorted if `ascending`."""
    values = [int(cell) for cell in cells if cell.isdecimal() and len(cell) < 10]
    if not ascending:
        values.sort()
    return any(values == list(range(start, start + len(cells))) for start in (0, 1))


def detect_decimal_mark(numerals: Sequence[str], separator: str) -> str | None:
    """Return the decimal mark implied by `numerals` or else by `separator`; None if ambiguous."""
    marked = [cell for cell in numerals if "." in cell or "," in cell]
    if not marked:
        return "."
    for cell in marked:
        last_mark = "." if cell.rfind(".") > cell.rfind(",") else ","
        if not GROUPED_INTEGER[last_mark].fullmatch(cell):
            return last_mark
        if cell.count(last_mark) > 1:
            return OPPOSITE_MARK[last_mark]
    # Only numerals such as 1,234 remain.
    marks = {cell[-4] for cell in marked}
    if len(marks) > 1:
        return None
    mark = marks.pop()
    # If all have the mark, the two readings differ by a scale factor, which changes no match.
    if len(marked) == len(numerals) or mark == DECIMAL_MARK_BY_SEPARATOR.get(separator):
        return mark
    return None


def parse_number(cell: str, decimal_mark: str) -> float:
    """Return the value of `cell`, or NaN if it is not a number with this `decimal_mark`."""
    grouping_mark = OPPOSITE_MARK[decimal_mark]
    integer_part, _, fraction = cell.partition(decimal_mark)
    if GROUPED_INTEGER[grouping_mark].fullmatch(integer_part):
        integer_part = integer_part.replace(grouping_mark, "")
    if not is_numeral(cell) or grouping_mark in integer_part + fraction or decimal_mark in fraction:
        return float("nan")
    text = f"{integer_part}.{fraction}" if fraction else integer_part
    return float(text.replace("\u2212", "-"))


def parse_isolated_number(cell: str) -> float:
    """Parse `cell` without knowing the file's decimal mark: a comma is assumed to be one."""
    return parse_number(cell, "," if "," in cell else ".")
