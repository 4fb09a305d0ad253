"""Jobs and training runs as flat rows, and as pandas tables."""

import os
from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from hnn_lightning.core.metrics import PARTIAL_METRICS
from hnn_lightning.errors import UserError
from hnn_lightning.results.discovery import (
    StoredJob,
    find_jobs,
    flatten_settings,
    get_modification_time,
)
from hnn_lightning.results.job import NAME_COLUMNS, VALUE_COLUMNS
from hnn_lightning.results.schema import JobStatus
from hnn_lightning.results.training import TrainingDirectory

if TYPE_CHECKING:
    import pandas as pd

ResultRow = dict[str, Any]  # by the column names of docs/runs.md

METRICS = ("accuracy", *PARTIAL_METRICS)
NULLABLE_DTYPES = {frozenset([int]): "Int64", frozenset([bool]): "boolean"}


def load_results(
    folder: str | os.PathLike[str] | Sequence[str | os.PathLike[str]] = "outputs",
    pairs: bool = False,
) -> "pd.DataFrame":
    """Return a table of the jobs under one directory or several.

    Args:
        folder: An `output_dir`, or the directory of a sweep or a job; or a list of those.
        pairs: Whether to return a row for each test pair of the finished jobs.

    Returns:
        A row for each job, finished or not, with a column for each setting (`model`,
        `dataset.gap`) and metric (`accuracy`, `accuracy/Car`), and the paths of its `weights` and
        its `log`. With `pairs`, the metrics are the pair's. docs/runs.md lists all columns.

    Raises:
        ValueError: A directory does not exist, or holds no results.
    """
    import pandas as pd

    directories = [folder] if isinstance(folder, str | os.PathLike) else folder
    jobs = find_jobs(Path(directory).expanduser() for directory in directories)
    rows = [build_job_row(job) for job in jobs]
    keys = dict.fromkeys(key for row in rows for key in row)
    job_table = pd.DataFrame({key: _build_column([row.get(key) for row in rows]) for key in keys})
    job_table["date"] = pd.to_datetime([job.started for job in jobs], utc=True)
    job_table = job_table.astype(dict.fromkeys(METRICS, float))
    if not pairs:
        return job_table

    pair_tables = {index: _read_pair_table(job) for index, job in enumerate(jobs) if job.outcomes}
    if not pair_tables:
        raise UserError(f"{folder} holds no finished job")
    pair_table = pd.concat(pair_tables, names=["job_index", "pair"]).reset_index()
    job_means = [key for key in job_table if key in pair_table or key.startswith("accuracy/")]
    joined_table = pair_table.join(job_table.drop(columns=job_means), on="job_index")
    return joined_table.drop(columns="job_index")


def _build_column(values: list[Any]) -> "pd.Series":
    """Return a Series in which integers and booleans keep their type despite missing values."""
    import pandas as pd

    value_types = frozenset(type(value) for value in values if value is not None)
    return pd.Series(values, dtype=NULLABLE_DTYPES.get(value_types) if None in values else None)


def _read_pair_table(job: StoredJob) -> "pd.DataFrame":
    import pandas as pd

    assert job.outcomes
    path = job.directory.path / "pairs.csv"
    message = f"{path} is missing or damaged: run that job again"
    try:
        values = pd.read_csv(path, usecols=VALUE_COLUMNS)
    except (OSError, ValueError) as error:
        raise UserError(message) from error
    if len(values) != len(job.outcomes.names):
        raise UserError(message)
    # The names come from pairs.npz, since those in the CSV file are escaped for spreadsheets.
    return pd.DataFrame(np.asarray(job.outcomes.names, object), columns=NAME_COLUMNS).join(values)


def build_job_row(job: StoredJob) -> ResultRow:
    """Return a job's status, metrics, paths and settings, by column."""
    result = job.result
    training = result.training
    row = {
        "job": job.name,
        "status": job.status.value,
        "date": job.started,
        "commit": job.commit,
        "tags": tuple(job.tags),
        **{metric: getattr(result, metric) for metric in METRICS},
        **{f"accuracy/{name}": value for name, value in (result.per_class or {}).items()},
        **result.metrics,
        "validation_accuracy": training and training.validation_accuracy,
        "training_seconds": training and training.seconds,
        "test_seconds": result.test_seconds,
        "pair_seconds": job.outcomes and job.outcomes.seconds,
        "error": result.error,
        "sweeps": job.sweeps,
        "folder": str(job.directory.path),
        "training": job.training and str(job.training),
        "weights": str(job.weights) if job.weights and job.weights.is_file() else None,
        "log": str(job.directory.log) if job.directory.log.is_file() else None,
    }
    return row | {key: value for key, value in job.settings.items() if key not in row}


def build_training_row(directory: TrainingDirectory) -> ResultRow:
    """Return a training run's status and settings, by column. An unfinished one has no settings."""
    record = None
    try:
        record = directory.read_record()
        if record:
            status = JobStatus.FINISHED
        else:
            status = JobStatus.RUNNING if directory.is_locked else JobStatus.STOPPED
    except UserError:
        status = JobStatus.UNREADABLE
    settings = flatten_settings(record.config) if record else {}
    return settings | {
        "status": status.value,
        "date": get_modification_time(directory.history) or get_modification_time(directory.path),
        "commit": record and record.versions.get("commit"),
        "validation_accuracy": record and record.validation_accuracy,
        "folder": str(directory.path),
    }
