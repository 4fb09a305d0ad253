"""Usage errors, which are shown as one line without a traceback, and helpers for their text."""

import contextlib
import difflib
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path


class UserError(ValueError):
    """An invalid argument, setting or input file. The message names the cause."""


@contextlib.contextmanager
def translate_read_errors(location: Path | str) -> Iterator[None]:
    """Convert any exception into a UserError that names `location`: a file, or a line of one."""
    try:
        yield
    except Exception as error:
        cause = f"{error} is missing" if isinstance(error, KeyError) else error
        raise UserError(f"cannot read {location}: {cause}") from error


def format_suggestion(word: str, known: Iterable[str]) -> str:
    """Return "; did you mean X?" for the closest `known` word, or "" if none is similar."""
    candidates = difflib.get_close_matches(word, list(known), n=1)
    return f"; did you mean {candidates[0]}?" if candidates else ""


def format_list(names: Sequence[str], max_count: int = 5) -> str:
    """Return the first `max_count` names joined by commas, and then "and N more"."""
    suffix = f" and {len(names) - max_count:,} more" if len(names) > max_count else ""
    return ", ".join(names[:max_count]) + suffix
