"""Pydantic types for arguments and settings, and the conversion of their errors to one line."""

import contextlib
import json
from collections.abc import Collection, Iterator
from pathlib import Path
from typing import Annotated, Any

from pydantic import (
    AfterValidator,
    BaseModel,
    BeforeValidator,
    ConfigDict,
    Field,
    NonNegativeInt,
    ValidationError,
)

from hnn_lightning.errors import UserError, format_suggestion

STRICT = ConfigDict(extra="forbid", allow_inf_nan=False, frozen=True)


class StrictModel(BaseModel):
    """Immutable settings that reject unknown keys and non-finite numbers."""

    model_config = STRICT


def _check_ascending(bounds: tuple[float, float]) -> tuple[float, float]:
    if bounds[0] > bounds[1]:
        raise ValueError("a range is [lowest, highest]")
    return bounds


Seed = Annotated[int, Field(ge=0, lt=2**32)]
PointCount = Annotated[int, Field(ge=3)]
Degrees = Annotated[float, Field(ge=0, le=180)]
Dropout = Annotated[float, Field(ge=0, lt=1)]
SetCount = Annotated[int, Field(ge=2, le=200)]
Dimensions = Annotated[int, Field(ge=2, le=3)]
Fraction = Annotated[float, Field(ge=0, le=1)]
type Range[T] = Annotated[tuple[T, T], AfterValidator(_check_ascending)]
Counts = Range[NonNegativeInt]
PointCounts = Range[PointCount]


def _make_absolute(path: Path) -> Path:
    return path.expanduser().absolute()


def _convert_integer_to_text(value: Any) -> Any:
    """Hydra parses `output_dir=2027` as an integer."""
    return str(value) if type(value) is int else value


Text = Annotated[str, BeforeValidator(_convert_integer_to_text), Field(min_length=1)]
AbsolutePath = Annotated[
    Path, BeforeValidator(_convert_integer_to_text), AfterValidator(_make_absolute)
]


class SettingError(UserError):
    """An invalid or unknown setting.

    Args:
        key: The setting's dotted name.
        reason: The text that follows the key in the message. If empty, the key is unknown.
        known: The valid keys, of which the closest is suggested for an unknown key.
    """

    def __init__(self, key: str, reason: str = "", known: Collection[str] = ()) -> None:
        self.key = key
        self.reason = reason
        self.owner = ""
        self.suggestion = format_suggestion(key.rpartition(".")[2], known)

    def __str__(self) -> str:
        if self.reason:
            return self.key + self.reason
        subject = f"{self.owner} has" if self.owner else "there is"
        return f"{subject} no setting {self.key}{self.suggestion}"


@contextlib.contextmanager
def translate_setting_errors(
    group: str = "", owner: str = "", top_level_keys: Collection[str] = ()
) -> Iterator[None]:
    """Re-raise validation errors as SettingErrors that name the key as the user would write it.

    Args:
        group: The config group, which is prefixed to the key.
        owner: The component that the message for an unknown key names, such as "model=hnn".
        top_level_keys: Keys that get no prefix.
    """
    try:
        yield
    except (SettingError, ValidationError) as cause:
        error = cause if isinstance(cause, SettingError) else _convert_validation_error(cause)
        if error.key not in top_level_keys:
            error.key = f"{group}.{error.key}".strip(".")
        error.owner = error.owner or owner
        raise error from None


def _convert_validation_error(error: ValidationError) -> SettingError:
    details = error.errors()[0]
    nested_error = details.get("ctx", {}).get("error")
    if isinstance(nested_error, SettingError):
        nested_error.key = ".".join([*map(str, details["loc"]), nested_error.key])
        return nested_error
    # A location also names the members of a union that were tried.
    parts = (part for part in details["loc"] if isinstance(part, str) and part.isidentifier())
    key = ".".join(part for part in parts if part not in ("int", "float", "str"))
    if details["type"] in ("extra_forbidden", "unexpected_keyword_argument"):
        return SettingError(key)
    value = details["input"]
    value_text = "" if isinstance(value, dict) else "=" + json.dumps(value, default=str).strip('"')
    constraint = details["msg"].removeprefix("Value error, ").replace("Input should", "must")
    return SettingError(key, f"{value_text}: {constraint}")
