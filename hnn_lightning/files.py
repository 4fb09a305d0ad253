"""The cache directory, atomic writes, CSV formatting and content hashes."""

import contextlib
import csv
import errno
import hashlib
import io
import os
import re
import stat
import uuid
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Any

import platformdirs


def get_cache_directory() -> Path:
    """Return this package's directory in the user's cache."""
    return platformdirs.user_cache_path("hnn-lightning")


def write_atomically(path: Path, content: bytes | str) -> None:
    """Write a file so that it holds either the old content or all of the new, even after a crash.

    As with `open`, a symbolic link is followed, and an existing file keeps its mode and ownership.
    Text is written as valid UTF-8: a surrogate, as from a file name in another encoding, becomes
    its backslash escape.
    """
    if isinstance(content, str):
        content = content.encode(errors="backslashreplace")
    try:
        _replace_file(Path(os.path.realpath(path)), content)
    except OSError as error:
        raise OSError(error.errno, error.strerror, str(path)) from None


def _replace_file(path: Path, content: bytes) -> None:
    path.parent.mkdir(parents=True, exist_ok=True)
    try:
        old_status = path.stat()
    except FileNotFoundError:
        old_status = None
    if old_status and not stat.S_ISREG(old_status.st_mode):
        raise OSError(errno.EINVAL, "Not a regular file")
    # The replacement of a private file must not be readable by others at any time.
    initial_mode = 0o600 if old_status else 0o666
    partial_path = path.with_name(f".{path.name}.{uuid.uuid4().hex[:8]}.partial")
    try:
        descriptor = os.open(partial_path, os.O_WRONLY | os.O_CREAT | os.O_EXCL, initial_mode)
        with os.fdopen(descriptor, "wb") as file:
            if old_status:
                _copy_permissions(old_status, descriptor)
            file.write(content)
            file.flush()
            os.fsync(descriptor)
        partial_path.replace(path)
    finally:
        partial_path.unlink(missing_ok=True)


def _copy_permissions(status: os.stat_result, descriptor: int) -> None:
    """Copy what is permitted: only root may set the owner, and some file systems have no modes."""
    for owner, group in (-1, status.st_gid), (status.st_uid, -1):
        with contextlib.suppress(OSError):
            os.fchown(descriptor, owner, group)
    with contextlib.suppress(OSError):
        os.fchmod(descriptor, status.st_mode & 0o777)


def format_csv(header: Sequence[str], rows: Iterable[Sequence[Any]]) -> str:
    """Return the table as CSV text, with cells escaped against formula injection."""
    buffer = io.StringIO()
    writer = csv.writer(buffer, lineterminator="\n")
    writer.writerows(map(escape_formula, row) for row in (header, *rows))
    return buffer.getvalue()


def escape_undecodable_bytes(text: str) -> str:
    r"""Return `text` with each non-UTF-8 byte of a file name escaped, as in `caf\xe9`."""
    return text.encode(errors="surrogateescape").decode(errors="backslashreplace")


def escape_formula(cell: Any) -> Any:
    """Quote text that a spreadsheet would evaluate as a formula. Signed numbers are unchanged."""
    is_formula = isinstance(cell, str) and re.match(r"[=@\t\r]|[-+](?![\d.]+\Z)", cell)
    return f"'{cell}" if is_formula else cell


def remove_partial_writes(directory: Path) -> None:
    """Delete a killed writer's temporary files. The caller must be the directory's only writer."""
    for partial_path in directory.glob(".*.partial"):
        partial_path.unlink()


def hash_files(paths: Iterable[Path]) -> str:
    """Return a SHA-256 digest of the files' names and contents, independent of their directory."""
    digest = hashlib.sha256()
    for path in paths:
        digest.update(os.fsencode(path.name) + hashlib.sha256(path.read_bytes()).digest())
    return digest.hexdigest()
