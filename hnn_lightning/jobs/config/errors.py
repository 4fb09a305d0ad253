"""Translate Hydra's and OmegaConf's errors about a command line into one-line messages."""

import difflib
import re
import shlex
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import yaml
from hydra.core.override_parser.types import Quote, QuotedString
from hydra.errors import MissingConfigException

from hnn_lightning.errors import format_suggestion

CONFIG_GROUPS = ("dataset", "model", "experiment", "cluster", "search", "callbacks", "logger")
# Groups that accept keys which conf/ does not list; the second kind only with a `_target_`.
OPEN_GROUPS = ("trainer", "callbacks", "logger")
REPLACEABLE_GROUPS = ("optimizer", "scheduler")
# Common names that are too dissimilar from the setting for difflib to suggest it.
LEARNING_RATE_SYNONYMS = ("optimizer.lr", "lr", "learning_rate")
MIN_TYPO_SIMILARITY = 0.9  # difflib's ratio, above which a key is a typo and not a new setting
OVERRIDE = re.compile(r"(?P<key>[+~]*[\w.@/$-]+)=(?P<value>.+)", re.ASCII | re.DOTALL)


def format_hydra_error(error: BaseException, config_directories: list[Path]) -> str:
    """Return one line for `error`. Suggestions come from the YAML files in `config_directories`."""
    message = str(error).strip()
    if isinstance(error, MissingConfigException) and error.options:
        group, _, name = (error.missing_cfg_file or "").rpartition("/")
        return f"{group}={name}: must be one of {', '.join(error.options)}"
    if match := re.match(r"Could not override '([^']+)'", message):
        return _format_unknown_key(match[1], _collect_known_keys(config_directories))
    if match := re.match(r"Ambiguous value for argument '(.*)'", message):
        advice = f"add -m for a sweep, or for one string write {_quote_override(match[1])}"
        return f"{match[1]} lists several values: {advice}"
    if override := getattr(error, "override", None):
        return f"cannot parse {override!r}: {_suggest_syntax(override)}"
    cause = str(error.__cause__ or "")
    return message.splitlines()[0] + (f" ({cause.splitlines()[0]})" if cause else "")


def _format_unknown_key(key: str, known_keys: set[str]) -> str:
    if key in known_keys:
        return f"the setting {key} does not apply to the selected config groups"
    message = f"there is no setting {key}"
    if key in LEARNING_RATE_SYNONYMS:
        return f"{message}; did you mean optimizer.learning_rate?"
    group, _, subkey = key.partition(".")
    if subkey and not difflib.get_close_matches(key, known_keys, 1, MIN_TYPO_SIMILARITY):
        if group in OPEN_GROUPS:
            return f"{message} yet: write +{key}= to add one"
        if group in REPLACEABLE_GROUPS:
            return f"{message}: for an argument of a {group}._target_ class, write +{key}="
    return message + format_suggestion(key, known_keys)


def _suggest_syntax(override: str) -> str:
    """Return advice for an override that Hydra's grammar rejects."""
    match = OVERRIDE.fullmatch(override)
    if not match:
        return "write key=value"
    if match["value"][0] in "[{\"'":  # quoting all of a list or a dict would make it a string
        return """close all brackets and quotes, and quote each string, as in 'key=["a=1","é"]'"""
    subject = "each value of a sweep, or all of one" if "," in override else "the"
    return f"quote {subject} value, as in {_quote_override(override)}"


def _quote_override(override: str) -> str:
    """Quote the value for Hydra, and the whole argument for the shell, which strips one level."""
    key, _, value = override.partition("=")
    return shlex.quote(f"{key}={QuotedString(value, Quote.double).with_quotes()}")


def _collect_known_keys(config_directories: list[Path]) -> set[str]:
    """Return the dotted keys of all config files, whether or not they are selected."""
    keys = set(CONFIG_GROUPS)
    for directory in config_directories:
        for path in directory.rglob("*.yaml"):
            text = path.read_text()
            is_global = "@package _global_" in text or path.stem == "config"
            keys.update(_iter_keys(yaml.safe_load(text), "" if is_global else path.parent.name))
    return keys


def _iter_keys(node: Any, prefix: str) -> Iterator[str]:
    if isinstance(node, dict):
        for name, child in node.items():
            key = f"{prefix}.{name}".lstrip(".")
            yield key
            yield from _iter_keys(child, key)
