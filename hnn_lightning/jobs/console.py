"""Console output. Each message is one write, so that parallel jobs do not interleave lines."""

import io
import os
import sys
from typing import TextIO

from hnn_lightning.files import escape_undecodable_bytes


def log_info(message: str) -> None:
    """Print a message on standard output."""
    _write_line(sys.stdout, message)


def log_error(message: str) -> None:
    """Print a message on standard error, collapsed to one line."""
    _write_line(sys.stderr, " ".join(message.split()))


def _write_line(stream: TextIO, message: str) -> None:
    line = escape_undecodable_bytes(message) + "\n"
    try:
        if isinstance(getattr(stream, "buffer", None), io.RawIOBase):
            _write_unbuffered(stream, line)
        else:
            stream.write(line)
            stream.flush()
    except BrokenPipeError:
        # The reader has exited, as `head` does. The jobs continue without output.
        os.dup2(os.open(os.devnull, os.O_WRONLY), stream.fileno())


def _write_unbuffered(stream: TextIO, text: str) -> None:
    """Write all of `text`. Under PYTHONUNBUFFERED, `stream.write` drops a short write's rest."""
    stream.flush()
    remaining = text.encode(stream.encoding, stream.errors or "strict")
    while remaining:
        byte_count = os.write(stream.fileno(), remaining)
        remaining = remaining[byte_count:]
