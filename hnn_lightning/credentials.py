"""Reject credentials in settings, which are copied to directory names, results, weights and W&B."""

import os
import re
from collections.abc import Iterable, Iterator, Mapping
from typing import Any

from hnn_lightning.validation import SettingError

# `token` needs one of these prefixes or none, since `cls_token` and `pad_token` are model options.
_TOKEN_PREFIXES = "access|api|auth|bearer|bot|github|hf|hub|private|refresh|session|slack|tracking"
_CREDENTIAL_NAME = (
    rf"(?:(?<![\w-])token|(?:{_TOKEN_PREFIXES})[_-]?token|(?-i:_TOKEN)"
    r"|(?:access|api|private|secret)[_-]?key|secret|pass(?:word|wd|phrase)|credentials?"
    r"|authorization)"
)
# Booleans and nulls, as in `token=true`, up to the end of the value.
_FLAGS = r"(?:(?:true|false|null|none)\b,?)*\s*(?:$|[}\]]|(?<=,)\s*\w+\s*:)"
# An interpolation or a shell substitution, which names the credential without containing it.
_REFERENCE = r"""['"]?\$(?-i:[({A-Z])"""
_CREDENTIAL = re.compile(
    rf"""{_CREDENTIAL_NAME}['"]?\s*[=:](?!\s*(?:{_FLAGS}|{_REFERENCE}|''|""))"""
    rf"|://[^/\s:@]*:(?!{_REFERENCE})[^/\s@]+@"  # a password in a URL
    r"|\bhf_[a-z0-9]{30}",  # a Hugging Face token under any key
    re.IGNORECASE,
)
_CREDENTIAL_VARIABLE = re.compile(rf"{_CREDENTIAL_NAME}$", re.IGNORECASE)
# A shorter value of an environment variable could equal part of a setting by coincidence.
_MIN_CREDENTIAL_LENGTH = 16


def check_no_credentials(assignments: Iterable[str]) -> None:
    """Raise a SettingError if a `key=value` text holds a credential. It never shows the value.

    The texts are not parsed, because a parser's error would quote a malformed one.
    """
    if text := _find_credential(assignments):
        key = re.match(r"[+~]*([\w.@/]+)=", text)
        raise SettingError(
            key[1] if key else "an argument",
            " contains a credential, and settings are stored in results, weights and W&B: "
            "set the library's environment variable instead, such as HF_TOKEN for Hugging Face",
        )


def is_credential(key: object, value: object) -> bool:
    """Return whether an argument holds a credential. `token=True` only selects the login."""
    return bool(_find_credential(iterate_assignments({key: value})))


def _find_credential(assignments: Iterable[str]) -> str | None:
    known_credentials = [
        value
        for name, value in os.environ.items()
        if _CREDENTIAL_VARIABLE.search(name) and len(value) >= _MIN_CREDENTIAL_LENGTH
    ]
    for text in assignments:
        if _CREDENTIAL.search(text) or any(value in text for value in known_credentials):
            return text
    return None


def iterate_assignments(config: Any, key: str = "") -> Iterator[str]:
    """Yield `dotted.key=value` for each scalar in nested dicts and lists."""
    if isinstance(config, Mapping):
        for name, value in config.items():
            yield from iterate_assignments(value, f"{key}.{name}".lstrip("."))
    elif isinstance(config, list | tuple):
        for value in config:
            yield from iterate_assignments(value, key)
    else:
        yield f"{key}={config}"
