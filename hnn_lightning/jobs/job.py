"""A fully resolved job, which runs identically in any process, on any machine, at any time."""

import contextlib
import dataclasses
import datetime
import os
from pathlib import Path
from typing import Any

from filelock import Timeout

from hnn_lightning.core.description import Description
from hnn_lightning.data.module import PairData
from hnn_lightning.jobs.config.settings import Settings
from hnn_lightning.results.discovery import STOP_REASONS
from hnn_lightning.results.job import JobFolder
from hnn_lightning.results.schema import Digests, JobConfig, JobResult, JobStatus, TrainingSummary
from hnn_lightning.results.training import TrainingDirectory


@dataclasses.dataclass(frozen=True)
class Job:
    """A matcher, a data set with its test condition, and the output directories."""

    overrides: tuple[str, ...]  # only those that affect results
    sweep: str  # the sweep's name
    settings: Settings
    config: dict[str, Any]  # resolved, as JSON values
    training_config: dict[str, Any]  # the same, but its `dataset` is the training set
    description: Description
    data: PairData[Any]  # the test set
    training_data: PairData[Any]  # the same object, unless there is a test_dataset
    input_digests: tuple[str, str]  # of `data` and of `training_data`, each with the checkpoint
    code_digest: str
    training_code: dict[str, str]  # digests of the source files that training runs, by module
    versions: dict[str, str | None]
    directory: JobFolder
    training: TrainingDirectory | None  # None if nothing is trained
    snapshot_directory: Path | None = None  # a copy of the code, made before the job runs
    slot_count: int = 1  # the jobs that run at once: `parallel`, or the executor's choice for auto
    fixed_overrides: frozenset[str] = frozenset()  # those that all jobs of the sweep have
    position: str = ""  # in the sweep, such as "job 3 of 8"

    @property
    def name(self) -> str:
        """The overrides that distinguish this job from others."""
        return " ".join(self.overrides) or "defaults"

    @property
    def varying_overrides(self) -> list[str]:
        """The overrides that are not the same in all jobs of the sweep."""
        return [override for override in self.overrides if override not in self.fixed_overrides]

    @property
    def label(self) -> str:
        """A short name for the console and for W&B, which is unique within the sweep."""
        if not self.position:
            return self.name
        return " ".join([*self.varying_overrides, f"({self.position})"])

    def reserve_directories(self) -> None:
        """With fresh=true, create the new directories, so that a later command resumes in them."""
        for directory in self.training, self.directory:
            if directory and self.settings.fresh:
                directory.path.mkdir(parents=True, exist_ok=True)

    def get_snapshot_path(self, relative_to: Path) -> str | None:
        """Return the code snapshot's path relative to a directory, or None if there is none."""
        if self.snapshot_directory is None:
            return None
        return os.path.relpath(self.snapshot_directory, relative_to)

    def build_result(self, status: JobStatus, **fields: Any) -> JobResult:
        """Return a result with the fields that every result.json has, updated by `fields`."""
        training = None
        if self.training:
            training = TrainingSummary(
                folder=os.path.relpath(self.training.path, self.directory.path)
            )
        distinct_input_digests = dict.fromkeys(self.input_digests)
        # Defaults are passed explicitly, since only the fields that were set are written.
        defaults = JobResult(
            status=status,
            name=self.name,
            sweep=self.sweep,
            started=get_timestamp(),
            source=self.get_snapshot_path(self.directory.path),
            accuracy=None,
            per_class=None,
            metrics={},
            y_down=self.data.y_down,
            error=None,
            train_seconds=0,
            training=training,
            config=JobConfig.model_validate(self.config),
            versions=self.versions,
            digests=Digests(code=self.code_digest, inputs="+".join(distinct_input_digests)),
        )
        return defaults.replace_fields(**fields)

    def build_error_result(self, error: str) -> JobResult:
        """Return a result whose status is STOPPED for an interruption, and otherwise FAILED."""
        status = JobStatus.STOPPED if error in STOP_REASONS else JobStatus.FAILED
        return self.build_result(status, error=error, ended=get_timestamp())

    def record_failure(self, error: str) -> JobResult:
        """Write and return a failed or stopped result, or return the stored one if it is finished.

        Nothing is written if another process holds the job's lock, or if the disk is full.
        """
        result = self.build_error_result(error)

        def raise_timeout() -> None:
            raise Timeout(str(self.directory.path))  # an OSError

        with contextlib.suppress(OSError), self.directory.hold_lock(on_wait=raise_timeout):
            stored_result = self.directory.read_result()
            if self.directory.finished:
                return stored_result
            if stored_result.status == JobStatus.RUNNING and stored_result.started:
                result = result.replace_fields(started=stored_result.started)
            self.directory.write_result(result.replace_fields(wandb=stored_result.wandb))
        return result


def get_timestamp() -> str:
    """Return the current time in ISO 8601 format, with the local UTC offset."""
    return datetime.datetime.now().astimezone().isoformat(timespec="seconds")
