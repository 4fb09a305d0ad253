"""The filters of `hnn-results` and `hnn-report`, such as "model=hnn,tm" or "noise<1"."""

import operator
import re
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

from hnn_lightning.errors import UserError, format_suggestion
from hnn_lightning.results.rows import METRICS, ResultRow
from hnn_lightning.results.schema import JobStatus

Predicate = Callable[[ResultRow], bool]
Operands = tuple[Any, Any]  # a row's value and a filter's literal, in a comparable form

ORDERINGS = {"<": operator.lt, "<=": operator.le, ">": operator.gt, ">=": operator.ge}
FRACTION_COLUMNS = (*METRICS, "validation_accuracy")


def split_arguments(words: Sequence[str]) -> tuple[list[Path], list[str]]:
    """Return the directories of a command line, by default outputs, and its filters."""
    filters = [word for word in words if re.search("[=<>]", word) and not Path(word).is_dir()]
    return [Path(word) for word in words if word not in filters] or [Path("outputs")], filters


def compile_filters(filters: Sequence[str], rows: Sequence[ResultRow]) -> Predicate:
    """Return a predicate that accepts a row if it satisfies all `filters`.

    Args:
        filters: Each is KEY, an operator, and one literal or several separated by commas.
        rows: The rows that will be filtered, against which keys and literals are validated.

    Raises:
        UserError: A filter is malformed, has an unknown key, or is probably mistyped.
    """
    predicates = [_compile_filter(text, rows) for text in filters]
    return lambda row: all(predicate(row) for predicate in predicates)


def _compile_filter(text: str, rows: Sequence[ResultRow]) -> Predicate:
    parts = re.fullmatch(r"\+?([^=!<>]+)(=|!=|<=|>=|<|>)(.+)", text)
    if not parts:
        raise UserError(f"expected a filter such as model=hnn or 'accuracy<0.5', got {text}")
    key, comparison, literal_list = parts.groups()
    column = [row[key] for row in rows if key in row]
    if not column:
        suggestion = format_suggestion(key, {name for row in rows for name in row})
        raise UserError(f"no job has a setting or a column {key}{suggestion}")
    if isinstance(column[0], tuple):
        literal_list = literal_list.strip("[]")
    literals = [literal.strip() for literal in re.findall(r"\[[^\]]*\]|[^,]+", literal_list)]
    for literal in literals:
        operands = [pair for value in column for pair in _list_operands(key, value, literal)]
        if error := _find_literal_error(key, comparison, literal, operands):
            raise UserError(f"{text}: {error}")

    def accepts_row(row: ResultRow) -> bool:
        if key not in row:
            return False
        operands = [pair for literal in literals for pair in _list_operands(key, row[key], literal)]
        if comparison in ORDERINGS:
            return row[key] is not None and any(ORDERINGS[comparison](*pair) for pair in operands)
        return any(left == right for left, right in operands) == (comparison == "=")

    return accepts_row


def _find_literal_error(
    key: str, comparison: str, literal: str, operands: list[Operands]
) -> str | None:
    """Detect a mistyped literal, which could select every job for removal."""
    if key == "date" and not re.fullmatch(r"\d{4}-\d\d(-\d\d( \d\d:\d\d)?)?", literal):
        return "expected a date such as 2027-01-31"
    if key == "status" and literal.lower() not in JobStatus:
        return f"a status is one of {', '.join(JobStatus)}"
    # The literal as converted for a numeric column, or None if the column is not numeric.
    number = next((right for left, right in operands if isinstance(left, float)), None)
    if comparison in ORDERINGS and isinstance(number, str):
        return f"{key} is a number, got {literal}"
    if key.partition("/")[0] in FRACTION_COLUMNS and isinstance(number, float) and number > 1:
        return f"{key} is a fraction from 0 to 1, or a percentage such as 90%"
    if comparison == "!=" and key != "status" and all(left != right for left, right in operands):
        return f"nothing has {key}={literal}, so this filter would exclude nothing"
    return None


def _list_operands(key: str, value: Any, literal: str) -> list[Operands]:
    """Return the operands for a cell, or for each element of a tuple such as `tags`."""
    elements = value if isinstance(value, tuple) else (value,)
    return [_convert_operands(key, element, literal) for element in elements]


def _convert_operands(key: str, value: Any, literal: str) -> Operands:
    if type(value) in (int, float):
        try:
            return float(value), float(re.sub("%$", "e-2", literal))
        except ValueError:
            return float(value), literal
    text = "null" if value is None else str(value)
    if key == "folder":
        return (
            (text, str(Path(literal).resolve())) if "/" in literal else (Path(text).name, literal)
        )
    if key in ("date", "commit"):  # these match by prefix
        text = text[: len(literal)]
    return _normalise_text(text), _normalise_text(literal)


def _normalise_text(text: str) -> str:
    return re.sub(r"[\s'\"]", "", text).lower()
