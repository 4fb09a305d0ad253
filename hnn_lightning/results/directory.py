"""The base class of the directories of jobs, training runs and sweeps."""

import contextlib
import csv
import dataclasses
import io
import json
import os
from collections.abc import Callable, Iterable, Iterator, Sequence
from pathlib import Path
from typing import Any

from filelock import FileLock, Timeout

from hnn_lightning.errors import UserError
from hnn_lightning.files import format_csv, remove_partial_writes, write_atomically
from hnn_lightning.migrations.results import FORMAT_VERSION, migrate_record
from hnn_lightning.results.schema import Record


def is_lock_held(lock_path: Path) -> bool:
    """Return whether a process holds the file lock at `lock_path`."""
    try:
        with FileLock(lock_path, timeout=0) if lock_path.exists() else contextlib.nullcontext():
            return False
    except OSError as error:  # any other than Timeout means a read-only copy, where nothing runs
        return isinstance(error, Timeout)


@dataclasses.dataclass(frozen=True)
class ResultDirectory:
    """A directory of results, with a lock and atomic writes. It need not exist yet."""

    path: Path

    @contextlib.contextmanager
    def hold_lock(self, on_wait: Callable[[], None] = lambda: None) -> Iterator[None]:
        """Hold the directory's write lock, which the system releases if this process dies.

        `on_wait` is called once before blocking, if another process holds the lock.
        """
        self.path.mkdir(parents=True, exist_ok=True)
        lock = FileLock(self.path / ".lock")
        try:
            lock.acquire(timeout=0)
        except Timeout:
            on_wait()
            lock.acquire(poll_interval=0.2)
        try:
            remove_partial_writes(self.path)
            yield
        finally:
            lock.release()

    @property
    def is_locked(self) -> bool:
        """Whether a running process holds the write lock."""
        return is_lock_held(self.path / ".lock")

    @property
    def size(self) -> int:
        """The total size of the directory's files, in bytes."""
        total = 0
        for parent, _, file_names in os.walk(self.path):
            for file_name in file_names:
                with contextlib.suppress(OSError):  # a running job replaces its files
                    total += Path(parent, file_name).lstat().st_size
        return total

    def _write_record(self, file_name: str, record: Record) -> None:
        fields = record.to_dict() | {"format": FORMAT_VERSION}
        text = json.dumps(fields, indent=2, allow_nan=False)
        write_atomically(self.path / file_name, text + "\n")

    def _read_record[RecordT: Record](
        self, file_name: str, record_type: type[RecordT]
    ) -> RecordT | None:
        """Return the migrated and validated content of a JSON file, or None if it is missing."""
        path = self.path / file_name
        try:
            fields = json.loads(path.read_bytes())
            version = fields["format"]
            if version <= FORMAT_VERSION:
                return record_type.model_validate(migrate_record(file_name, fields))
        except FileNotFoundError:
            return None
        except (ValueError, KeyError, TypeError) as error:
            raise UserError(f"{path} is damaged: remove it to redo that work") from error
        raise UserError(f"{path} has format {version}, which needs a newer hnn-lightning")

    def _write_csv(
        self, file_name: str, header: Sequence[str], rows: Iterable[Sequence[Any]]
    ) -> None:
        write_atomically(self.path / file_name, format_csv(header, rows))

    def _read_csv(self, file_name: str) -> list[dict[str, str]]:
        """Return the rows, or an empty list if the file is missing or truncated."""
        try:
            text = (self.path / file_name).read_text(encoding="utf-8")
            return list(csv.DictReader(io.StringIO(text))) if text.endswith("\n") else []
        except (FileNotFoundError, ValueError, csv.Error):
            return []
