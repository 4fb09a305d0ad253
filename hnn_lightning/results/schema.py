"""The typed records of the JSON files that jobs, training runs and sweeps store.

Field names are the JSON keys, which docs/files.md describes. A field that a file does not have
takes its default, and is not written back.
"""

import enum
from collections.abc import Callable
from typing import Any, Self

from pydantic import BaseModel, Field, model_serializer, model_validator


class JobStatus(enum.StrEnum):
    """The state of a job. Only the first four are stored; readers derive the others."""

    FINISHED = "finished"
    RUNNING = "running"
    FAILED = "failed"
    STOPPED = "stopped"  # interrupted; the same command resumes it
    WAITING = "waiting"  # in a running sweep or in Slurm's queue
    MISSING = "missing"  # there is no result.json
    UNREADABLE = "unreadable"


class Record(BaseModel, frozen=True, extra="allow", serialize_by_alias=True):
    """An immutable JSON object, which preserves keys that it does not declare."""

    def to_dict(self) -> dict[str, Any]:
        """Return the fields that were set, as plain JSON values."""
        return self.model_dump(mode="json", exclude_unset=True)

    def replace_fields(self, **fields: Any) -> Self:
        """Return a copy with these fields replaced."""
        return self.model_copy(update=fields)


class ComponentConfig(Record, frozen=True):
    """A config group such as `model` or `dataset`. Its extra fields are constructor arguments."""

    name: str
    target: str | None = Field(None, alias="_target_")


class JobConfig(Record, frozen=True):
    """A job's resolved settings. Those that are not declared here are extra fields."""

    seed: int = 0
    checkpoint: str | None = None
    dataset: ComponentConfig  # the one that is tested, or in a TrainingRecord trained on
    model: ComponentConfig
    _key_order: tuple[str, ...] = ()  # tables list the settings in the order that they were stored

    @model_validator(mode="wrap")
    @classmethod
    def _record_key_order(cls, fields: Any, validate: Callable[[Any], Self]) -> Self:
        config = validate(fields)
        if isinstance(fields, dict):
            config._key_order = tuple(fields)  # type: ignore[misc]
        return config

    @model_serializer(mode="wrap")
    def _restore_key_order(self, serialize: Callable[[Self], dict[str, Any]]) -> dict[str, Any]:
        fields = serialize(self)
        return {key: fields[key] for key in self._key_order if key in fields} | fields


class TrainingSummary(Record, frozen=True):
    """A job's training run. All but `folder` are None until the job has finished."""

    folder: str  # relative to the job's directory
    steps: int | None = None
    seconds: int | float | None = None
    validation_accuracy: float | None = None


class Hardware(Record, frozen=True):
    """What a job's test ran on."""

    device: str
    visible_gpus: str | None = None
    processes: int = 1
    threads: int = 1


class WandbRun(Record, frozen=True):
    """A reference to a W&B run."""

    id: str | None = None
    mode: str | None = None


class Digests(Record, frozen=True):
    """Digests of a job's source files, and of its data and checkpoint."""

    code: str
    inputs: str


class JobResult(Record, frozen=True):
    """The content of result.json. Metrics are fractions from 0 to 1, averaged over classes."""

    status: JobStatus
    name: str | None = None  # the overrides of the command that first ran the job
    sweep: str | None = None
    started: str | None = None  # ISO 8601
    ended: str | None = None
    source: str | None = None  # the code snapshot, relative to the job's directory
    error: str | None = None
    accuracy: float | None = None
    precision: float | None = None
    recall: float | None = None
    f1: float | None = None
    per_class: dict[str, float] | None = None
    metrics: dict[str, float | None] = {}  # logged by the model or by callbacks
    y_down: bool = False  # the coordinates are image pixels
    train_seconds: int | float = 0
    test_seconds: float | None = None
    pair_seconds: float | None = None
    training: TrainingSummary | None = None
    hardware: Hardware | None = None
    wandb: WandbRun | None = None
    config: JobConfig | None = None  # None for a job that has not started
    versions: dict[str, str | None] = {}  # by distribution name; also "python" and "commit"
    digests: Digests | None = None

    @property
    def is_finished(self) -> bool:
        """Whether the job has succeeded."""
        return self.status == JobStatus.FINISHED


class TrainingRecord(Record, frozen=True):
    """The content of training.json, which marks a finished training run."""

    steps: int
    seconds: int | float
    validation_accuracy: float | None = None
    config: JobConfig
    versions: dict[str, str | None] = {}
    code: dict[str, str] | None = None  # source digests by module; None in format 1
    source: str | None = None  # the code snapshot, relative to the training directory
    ended: str | None = None
    trained_on: tuple[str, ...] = ()  # format 2 has the fingerprints here, not in the weights


class SweepEntry(Record, frozen=True):
    """One job of a sweep."""

    name: str
    folder: str  # relative to the sweep's directory
    removed: bool = False  # by `hnn-results --remove`


class SweepRecord(Record, frozen=True):
    """The content of sweep.json."""

    title: str = ""
    jobs: tuple[SweepEntry, ...] = ()


class SweepSummary(Record, frozen=True):
    """The content of summary.json: a sweep's own W&B run, and a digest of what it shows."""

    digest: str | None = None
    wandb: WandbRun | None = None


class Submission(Record, frozen=True):
    """The content of submission.json."""

    task: str  # Slurm's id for the job's latest submission


class TagList(Record, frozen=True):
    """The content of tags.json."""

    tags: list[str] = []


class ImageList(Record, frozen=True):
    """The content of images.json."""

    images: list[list[Any]] = []  # [class, set name, path], followed by box and size for a crop
