"""Error reporting that all commands share."""

import contextlib
import sys
import warnings
from collections.abc import Iterator

from hnn_lightning.errors import UserError

USAGE_ERROR_EXIT_CODE = 2
INTERRUPT_EXIT_CODE = 130  # 128 + SIGINT


@contextlib.contextmanager
def report_usage_errors() -> Iterator[None]:
    """Exit with a one-line message on a UserError or an OSError. Warnings lose their location."""
    warnings.formatwarning = lambda message, *_, **__: f"warning: {message}\n"
    try:
        with _buffer_stdout():
            yield
    except (UserError, OSError) as error:
        print("error:", *str(error).split(), file=sys.stderr)
        raise SystemExit(USAGE_ERROR_EXIT_CODE) from None
    except KeyboardInterrupt:
        raise SystemExit(INTERRUPT_EXIT_CODE) from None


@contextlib.contextmanager
def _buffer_stdout() -> Iterator[None]:
    """Write standard output completely before the block ends, or raise an OSError.

    Under PYTHONUNBUFFERED, sys.stdout drops the rest of a short write, as on a full disk.
    """
    stdout = sys.__stdout__
    if stdout is None or stdout is not sys.stdout:  # closed, or redirected by the caller
        yield
        return
    stdout.flush()
    with (
        open(
            stdout.fileno(),
            "w",
            buffering=1,
            encoding=stdout.encoding,
            errors=stdout.errors,
            closefd=False,
        ) as buffered_stdout,
        contextlib.redirect_stdout(buffered_stdout),
    ):
        yield
