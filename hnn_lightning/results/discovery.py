"""Find the jobs under any directories, finished or not, and determine each one's status."""

import contextlib
import dataclasses
import datetime
import functools
import os
import shutil
import warnings
from collections.abc import Callable, Iterable, Iterator
from pathlib import Path
from typing import Any, NamedTuple

from hnn_lightning.errors import UserError
from hnn_lightning.results.job import JobFolder, PairOutcomes
from hnn_lightning.results.schema import JobConfig, JobResult, JobStatus
from hnn_lightning.results.scopes import flatten_config
from hnn_lightning.results.slurm_queue import list_queued_tasks
from hnn_lightning.results.sweep import SweepDirectory
from hnn_lightning.results.training import HistoryRow, TrainingDirectory

SKIPPED_DIRECTORIES = ("wandb", "trainings", "code", "node_modules")
GROUP_NAME_KEYS = ("model.name", "dataset.name", "features.name", "train_dataset.name")

KILLED_ERROR = "it was killed, or its machine went down; the same command resumes it"
MISSING_ERROR = "it never started, or its directory was removed or not copied"
INTERRUPTED = "interrupted"
ENDED_BY_SLURM = "Slurm ended the job; see Slurm's logs"
# A job that ends with one of these errors is stopped, not failed. An error names the signal if the
# job's process had not installed its handler yet.
STOP_REASONS = (
    INTERRUPTED,
    ENDED_BY_SLURM,
    *(f"killed by {name}" for name in ("SIGINT", "SIGTERM", "SIGHUP")),
)


@dataclasses.dataclass(frozen=True, eq=False)
class StoredJob:
    """One job, as read from its files."""

    name: str
    directory: JobFolder
    result: JobResult
    outcomes: PairOutcomes | None  # None unless the job is finished
    sweep_paths: tuple[Path, ...] = ()  # the searched sweeps that list the job
    is_pending: bool = False  # unfinished, and in a running sweep or in Slurm's queue

    @property
    def sweeps(self) -> tuple[str, ...]:
        """The names of the sweeps that the job is known to belong to."""
        names = self.result.sweep, *(path.name for path in self.sweep_paths)
        return tuple(dict.fromkeys(filter(None, names)))

    @functools.cached_property
    def command_settings(self) -> dict[str, Any]:
        """The settings that the job's command line overrode, by dotted key."""
        overrides = (word.lstrip("+").partition("=") for word in self.name.split())
        return {key: _parse_value(value) for key, separator, value in overrides if separator}

    @property
    def status(self) -> JobStatus:
        """The stored status, corrected by the job's lock, its sweeps and Slurm's queue."""
        return self.result.status

    @functools.cached_property
    def settings(self) -> dict[str, Any]:
        """All settings by dotted key; only `command_settings` if the job has not started."""
        config = self.result.config
        return flatten_settings(config) if config else self.command_settings

    @functools.cached_property
    def started(self) -> datetime.datetime | None:
        """The local start time or, if none is stored, the modification time of result.json."""
        if self.result.started:
            return datetime.datetime.fromisoformat(self.result.started).astimezone()
        return get_modification_time(self.directory.path / "result.json")

    @property
    def commit(self) -> str | None:
        """The commit of hnn-lightning that ran the job, if that was a checkout."""
        return self.result.versions.get("commit")

    @property
    def tags(self) -> list[str]:
        """The job's tags; an empty list if tags.json is damaged."""
        try:
            return self.directory.read_tags()
        except UserError:
            return []

    @functools.cached_property
    def training(self) -> Path | None:
        """The directory of the job's training run, or None if it has none."""
        training = self.result.training
        return (self.directory.path / training.folder).resolve() if training else None

    @property
    def weights(self) -> Path | None:
        """The weights file that the job tests, or None for a solver."""
        if self.training:
            return TrainingDirectory(self.training).weights
        config = self.result.config
        return Path(config.checkpoint) if config and config.checkpoint else None

    def read_history(self) -> list[HistoryRow]:
        """Return the rows of the training curves.

        The list is empty before the first checkpoint, or if the training run was not copied.
        """
        try:
            return TrainingDirectory(self.training).read_history() if self.training else []
        except OSError:
            return []


def flatten_settings(config: JobConfig) -> dict[str, Any]:
    """Return the settings by dotted key, with a group's name under the group, as in model="hnn"."""
    return {
        key.removesuffix(".name") if key in GROUP_NAME_KEYS else key: value
        for key, value in flatten_config(config.to_dict()).items()
        if key != "tags"
    }


def get_modification_time(path: Path) -> datetime.datetime | None:
    """Return when `path` was last written, in local time, or None if it does not exist."""
    try:
        return datetime.datetime.fromtimestamp(int(path.stat().st_mtime)).astimezone()
    except OSError:
        return None


def _parse_value(text: str) -> Any:
    for number_type in int, float:
        with contextlib.suppress(ValueError):
            return number_type(text)
    return {"true": True, "false": False, "null": None}.get(text.lower(), text)


class _Reference(NamedTuple):
    """How a job was found: in a sweep's listing or, with the defaults, by its own directory."""

    job_name: str | None = None
    sweep_path: Path | None = None
    is_sweep_running: bool = False


def find_jobs(directories: Iterable[Path]) -> list[StoredJob]:
    """Return the jobs at any depth under `directories`. A job of several sweeps is returned once.

    Raises:
        UserError: A directory does not exist, or contains no job.
    """
    references: dict[Path, list[_Reference]] = {}
    for directory in directories:
        if not directory.is_dir():
            raise UserError(f"{directory}: no such directory")
        entries = list(_iter_job_references(directory))
        if not entries:
            raise UserError(f"{directory} holds no results: it has no result.json or sweep.json")
        for job_path, reference in entries:
            references.setdefault(job_path.resolve(), []).append(reference)
    query_queue = functools.cache(_query_queue)
    return [_read_job(JobFolder(path), references[path], query_queue) for path in references]


def _query_queue() -> set[str] | None:
    """Return the ids of Slurm's queued tasks, or None if Slurm does not respond."""
    try:
        return list_queued_tasks() if shutil.which("squeue") else set()
    except UserError:
        return None


def _iter_job_references(root: Path) -> Iterator[tuple[Path, _Reference]]:
    for parent, subdirectories, file_names in os.walk(root):
        subdirectories[:] = sorted(
            name for name in subdirectories if name not in SKIPPED_DIRECTORIES and name[0] != "."
        )
        if "sweep.json" in file_names:
            sweep = SweepDirectory(Path(parent))
            is_root = sweep.path == root
            sweep_path = sweep.path.resolve()
            is_running = sweep.is_running
            try:
                for name, job_path in sweep.read_jobs(include_removed=is_root):
                    yield job_path, _Reference(name, sweep_path, is_running)
            except UserError as error:
                if is_root:
                    raise
                warnings.warn(str(error), stacklevel=1)  # the walk may still find its jobs
        if "result.json" in file_names:
            yield Path(parent), _Reference()


def _read_job(
    directory: JobFolder, references: list[_Reference], query_queue: Callable[[], set[str] | None]
) -> StoredJob:
    """Return the job. A damaged one is UNREADABLE, so that the others can still be listed."""
    result = JobResult(status=JobStatus.MISSING)
    outcomes = None
    is_pending = False
    try:
        result = directory.read_result()
        if result.status == JobStatus.RUNNING and not directory.is_locked:
            result = directory.read_result()  # the job may have ended since the first read
            if result.status == JobStatus.RUNNING:
                result = result.replace_fields(status=JobStatus.STOPPED, error=KILLED_ERROR)
        if result.is_finished:
            outcomes = directory.read_outcomes()
        else:
            task = directory.read_submission()
            # If Slurm does not respond, any submitted task may still be queued.
            is_queued = bool(task) and ((tasks := query_queue()) is None or task in tasks)
            is_pending = is_queued or any(reference.is_sweep_running for reference in references)
            if is_pending and result.status in (JobStatus.MISSING, JobStatus.STOPPED):
                result = result.replace_fields(status=JobStatus.WAITING, error=None)
            elif result.status == JobStatus.MISSING:
                result = result.replace_fields(error=MISSING_ERROR)
    except UserError as error:
        result = result.replace_fields(status=JobStatus.UNREADABLE, error=str(error), accuracy=None)
    names = [*(reference.job_name for reference in references), result.name, directory.path.name]
    sweep_paths = tuple(reference.sweep_path for reference in references if reference.sweep_path)
    return StoredJob(
        next(filter(None, names)), directory, result, outcomes, sweep_paths, is_pending
    )
