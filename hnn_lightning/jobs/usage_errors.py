"""One-line errors for invalid input that would otherwise fail later, with a traceback."""

import contextlib
import traceback
from collections.abc import Iterable, Iterator

from hnn_lightning.errors import UserError
from hnn_lightning.files import escape_undecodable_bytes
from hnn_lightning.jobs.config.naming import matches_any_key


def check_utf8(text: str) -> None:
    """Raise a UserError if an argument or a path is not UTF-8, as W&B and safetensors require."""
    escaped_text = escape_undecodable_bytes(text)
    if escaped_text != text:
        raise UserError(f"{escaped_text}: expected valid UTF-8; rename the file or directory")


@contextlib.contextmanager
def translate_model_errors(target: str, overrides: Iterable[str]) -> Iterator[None]:
    """Turn an exception in a model's code into a UserError that lists the `model.*` overrides.

    A user's model need not validate its arguments, so an invalid one can raise anything.
    `target` is the import path of the model's class, or the path of its checkpoint.
    """
    try:
        yield
    except (UserError, OSError):
        raise
    except Exception as error:
        model_overrides = [
            override for override in overrides if matches_any_key(override, ["model"])
        ]
        context = f" with {' '.join(model_overrides)}" if model_overrides else ""
        location = _locate_error(error, target.rpartition(".")[0])
        cause = f"{type(error).__name__}: {error}".splitlines()[0]
        raise UserError(
            f"{target} failed{context}{location}: {cause} (HYDRA_FULL_ERROR=1 shows the traceback)"
        ) from error


def _locate_error(error: Exception, module_name: str) -> str:
    """Return " at FILE:LINE" for the innermost frame in that module, or "" if there is none."""
    location = ""
    for frame, line_number in traceback.walk_tb(error.__traceback__):
        if frame.f_globals.get("__name__") == module_name:
            location = f" at {frame.f_code.co_filename}:{line_number}"
    return location
