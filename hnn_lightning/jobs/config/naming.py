"""Inspect command-line overrides, and derive the names of jobs and sweeps from them."""

import hashlib
import re
from collections.abc import Iterable
from typing import Any

from hnn_lightning.results.scopes import get_scope

MAX_LABEL_LENGTH = 80  # characters of a sweep's name before its digest
# From the start of a value to its last slash. A space belongs to the value, unless a key follows.
DIRECTORY_PREFIX = re.compile(
    r"""(?:^|(?<=[=,'"\[]))(?:(?! [+~]*[\w.@/]+=)[^=,'"\[])*/(?=[^/\s,'"])"""
)


def get_override_key(override: str) -> str:
    """Return the dotted key of an override such as +a.b=c."""
    return override.partition("=")[0].lstrip("+~")


def matches_any_key(override: str, keys: Iterable[str]) -> bool:
    """Return whether `override` sets one of `keys`, or a key nested in one."""
    return any(re.match(rf"{re.escape(key)}($|[./@])", get_override_key(override)) for key in keys)


def select_significant_overrides(overrides: Iterable[str]) -> tuple[str, ...]:
    """Return the overrides that affect results, omitting those such as `output_dir`."""
    return tuple(override for override in overrides if get_scope(get_override_key(override)))


def strip_directories(value: Any) -> Any:
    """Reduce each path in a string, or in nested dicts and lists, to its last component."""
    if isinstance(value, dict):
        return {key: strip_directories(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return list(map(strip_directories, value))
    return DIRECTORY_PREFIX.sub("", value) if isinstance(value, str) else value


def make_sweep_name(overrides: Iterable[str]) -> str:
    """Return a name that is deterministic, and valid for a directory and for a W&B group."""
    text = " ".join(sorted(select_significant_overrides(overrides))) or "defaults"
    label = re.sub(r"[^A-Za-z0-9=,.]+", "_", strip_directories(text)).strip("._")
    digest = hashlib.sha256(text.encode(errors="surrogateescape")).hexdigest()
    return f"{label[:MAX_LABEL_LENGTH]}-{digest[:6]}"
