"""A sweep's directory, which lists its jobs. A job may belong to several sweeps."""

import contextlib
import os
from collections.abc import Collection, Iterator, Sequence
from pathlib import Path

from filelock import FileLock, Timeout

from hnn_lightning.results.directory import ResultDirectory, is_lock_held
from hnn_lightning.results.job import JobFolder
from hnn_lightning.results.schema import SweepEntry, SweepRecord, SweepSummary


class SweepDirectory(ResultDirectory):
    """The directory of one sweep, whose sweep.json points to the directories of its jobs."""

    def write_jobs(self, title: str, jobs: Sequence[tuple[str, JobFolder]]) -> None:
        """Write the sweep's title, and each job's name and relative directory."""
        entries = tuple(
            SweepEntry(name=name, folder=os.path.relpath(job.path, self.path)) for name, job in jobs
        )
        self._write_record("sweep.json", SweepRecord(title=title, jobs=entries))

    def read_jobs(self, *, include_removed: bool = True) -> list[tuple[str, Path]]:
        """Return each job's name and absolute directory; an empty list without sweep.json."""
        return [
            (entry.name, self._get_job_path(entry))
            for entry in self._read_listing().jobs
            if include_removed or not entry.removed
        ]

    def read_title(self) -> str:
        """Return the sweep's title, or the directory's name if it has none."""
        return self._read_listing().title or self.path.resolve().name

    def mark_removed(self, job_paths: Collection[Path]) -> None:
        """Record that the user has removed the jobs in these resolved directories."""
        listing = self._read_listing()
        entries = tuple(
            entry.replace_fields(removed=True)
            if self._get_job_path(entry).resolve() in job_paths
            else entry
            for entry in listing.jobs
        )
        if entries != listing.jobs:
            self._write_record("sweep.json", listing.replace_fields(jobs=entries))

    @contextlib.contextmanager
    def mark_running(self) -> Iterator[None]:
        """Mark the sweep as running, so that readers count its pending jobs as waiting."""
        self.path.mkdir(parents=True, exist_ok=True)
        with contextlib.ExitStack() as stack:
            with contextlib.suppress(Timeout):  # the same command was started twice
                stack.enter_context(FileLock(self.path / ".running", timeout=0.5))
            yield

    @property
    def is_running(self) -> bool:
        """Whether a command is running the sweep's jobs."""
        return is_lock_held(self.path / ".running")

    def read_summary(self) -> SweepSummary:
        """Return summary.json, or an empty record if there is none."""
        return self._read_record("summary.json", SweepSummary) or SweepSummary()

    def write_summary(self, summary: SweepSummary) -> None:
        """Replace summary.json."""
        self._write_record("summary.json", summary)

    def _read_listing(self) -> SweepRecord:
        return self._read_record("sweep.json", SweepRecord) or SweepRecord()

    def _get_job_path(self, entry: SweepEntry) -> Path:
        return Path(os.path.normpath(self.path.absolute() / entry.folder))
