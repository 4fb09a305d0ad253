"""The notices printed before jobs start: settings without effect, and work reused or repeated."""

import contextlib
import functools
from collections import defaultdict
from collections.abc import Hashable, Iterator, Sequence
from pathlib import Path
from typing import Any

from hnn_lightning.errors import UserError, format_list
from hnn_lightning.jobs.config.identity import select_identity_settings
from hnn_lightning.jobs.config.model import is_learned
from hnn_lightning.jobs.config.naming import get_override_key, matches_any_key
from hnn_lightning.jobs.config.settings import FEATURE_KEYS, MODEL_KEYS
from hnn_lightning.jobs.job import Job
from hnn_lightning.jobs.versions import get_library_versions
from hnn_lightning.results.schema import JobResult, TrainingRecord
from hnn_lightning.results.scopes import Scope, flatten_config, get_scope, is_result_neutral
from hnn_lightning.results.training import TrainingDirectory

# These expand to settings of any scope.
PRESET_GROUPS = ("experiment", "recipe", "feature_recipe", "search")
SCHEDULE_KEYS = ("optimizer.warmup", "optimizer.anneal", "optimizer.decay", "optimizer.decay_every")
DIAGNOSTIC_KEYS = ("debug", "trainer.profiler", "trainer.detect_anomaly")
TEST_ONLY_DATASET_KEYS = ("test_pairs", "test_seed", "classes", "source_outliers")
MAX_LISTED_NAMES = 4

TrainingIndex = dict[Hashable, tuple[TrainingDirectory, TrainingRecord]]  # by their settings
IgnoredOverrides = Iterator[tuple[str, list[str]]]  # each reason, with its overrides if any


def iter_notices(jobs: Sequence[Job], overrides: Sequence[Sequence[str]]) -> Iterator[str]:
    """Yield the notices for `jobs`, given each job's full list of command-line `overrides`."""
    index_trainings = functools.cache(_index_trainings)
    for job, job_overrides in zip(jobs, overrides, strict=True):
        for reason, ignored_overrides in _find_ignored_overrides(job, job_overrides):
            if ignored_overrides:
                yield f"No effect, since {reason}: {' '.join(ignored_overrides)}"
        if job.training and not (job.training.path.exists() or job.settings.fresh):
            label = job.training.path.name.rpartition("-")[0]
            trainings = index_trainings(job.training.path.parent, label)
            if previous := trainings.get(_get_training_key(job.training_config)):
                yield _describe_retraining(job, *previous)
        yield from _describe_version_changes(job)
    yield from _describe_training_data_differences(jobs)


def _select_overrides(overrides: Sequence[str], *keys: str) -> list[str]:
    """Return the overrides that set one of `keys`, or a key nested in one."""
    return [override for override in overrides if matches_any_key(override, keys)]


def _find_ignored_overrides(job: Job, overrides: Sequence[str]) -> IgnoredOverrides:
    if job.training:
        yield from _find_ignored_in_training(job, overrides)
    else:
        yield from _find_ignored_without_training(job, overrides)
    if job.settings.test_dataset:
        test_keys = (f"dataset.{key}" for key in TEST_ONLY_DATASET_KEYS)
        yield "test_dataset is the one that is tested", _select_overrides(overrides, *test_keys)
    yield from _find_ignored_diagnostics(job, overrides)


def _find_ignored_without_training(job: Job, overrides: Sequence[str]) -> IgnoredOverrides:
    select = functools.partial(_select_overrides, overrides)
    settings = job.settings
    ignored = [
        override
        for override in overrides
        if get_scope(get_override_key(override)) == Scope.TRAINING
        and not matches_any_key(override, PRESET_GROUPS)
    ]
    ignored += select("checkpoint_seconds")
    if not settings.callbacks:
        ignored += [override for override in select("callbacks") if override != "callbacks=none"]
    if select("checkpoint") and settings.checkpoint:
        yield "checkpoint= trains nothing", ignored + select("experiment")
    elif is_learned(settings):
        yield f"model={job.description.name} trains nothing", ignored
    else:
        yield "a solver trains nothing", ignored + select(*MODEL_KEYS, "finetune")


def _find_ignored_in_training(job: Job, overrides: Sequence[str]) -> IgnoredOverrides:
    select = functools.partial(_select_overrides, overrides)
    settings = job.settings
    if settings.loss.target:
        yield "loss._target_ is set", select("loss.name")
    if settings.optimizer.target:
        yield "optimizer._target_ is set", select("optimizer.name")
        if "lr" in settings.optimizer.call:
            yield "optimizer.lr is set", select("optimizer.learning_rate")
    if settings.scheduler.target:
        yield "scheduler._target_ replaces the schedule", select(*SCHEDULE_KEYS)
    else:
        yield "there is no scheduler._target_", select("scheduler.interval", "scheduler.monitor")
    validates_by_epoch = getattr(settings.trainer, "check_val_every_n_epoch", None)
    if validates_by_epoch and isinstance(settings.trainer.val_check_interval, int):
        yield "trainer.check_val_every_n_epoch is set", select("trainer.val_check_interval")
    unused_keys = (f"model.{key}" for key in FEATURE_KEYS if key not in job.config["model"])
    yield "the points have no features", select(*unused_keys)


def _find_ignored_diagnostics(job: Job, overrides: Sequence[str]) -> IgnoredOverrides:
    """Profilers, monitors and loggers observe nothing of the work that is reused."""
    diagnostics = _select_overrides(overrides, *DIAGNOSTIC_KEYS)
    for name, config in job.settings.callbacks.items():
        if is_result_neutral(config):
            diagnostics.append(f"callbacks.{name}")
    loggers = _select_overrides(overrides, "logger")
    if (diagnostics or loggers) and job.directory.finished:
        yield "the job is finished (fresh=true runs it again)", diagnostics + loggers
    elif diagnostics and job.training and job.training.finished:
        reason = "the training is finished and only the test runs (fresh=true trains again)"
        yield reason, diagnostics


def _describe_version_changes(job: Job) -> Iterator[str]:
    """Yield a line for each reused record whose library versions differ from the installed ones."""
    records: dict[str, JobResult | TrainingRecord] = {}
    with contextlib.suppress(UserError):  # a damaged record is reported where it is needed
        if (result := job.directory.read_result()).is_finished:
            records["results"] = result
        if job.training and job.training.finished and (training := job.training.read_record()):
            records["weights"] = training
    installed_versions = get_library_versions(job) if records else {}
    for artifact, record in records.items():
        changes = [
            f"{library} {record.versions[library]} (now {version})"
            for library, version in installed_versions.items()
            if record.versions.get(library, version) != version
        ]
        if changes:
            yield (
                f"Reusing {artifact} computed with {', '.join(changes)}. "
                "To recompute them, add fresh=true"
            )


def _index_trainings(parent: Path, label: str) -> TrainingIndex:
    """Index the readable training runs of one data set and model. The newest takes precedence."""
    trainings = {}
    paths = parent.glob(f"{label}-*/training.json")
    for path in sorted(paths, key=lambda path: path.stat().st_mtime):
        directory = TrainingDirectory(path.parent)
        with contextlib.suppress(UserError):
            if record := directory.read_record():
                trainings[_get_training_key(record.config.to_dict())] = directory, record
    return trainings


def _get_training_key(config: dict[str, Any]) -> Hashable:
    return frozenset(select_identity_settings(config, Scope.TRAINING).items())


def _describe_retraining(job: Job, directory: TrainingDirectory, record: TrainingRecord) -> str:
    """Return why a finished training run that has the job's settings cannot be reused."""
    if record.code is None:
        cause = f"it was trained by version {record.versions['hnn-lightning']}"
    elif differences := record.code.items() ^ job.training_code.items():
        modules = sorted({module for module, _ in differences})
        cause = f"the code of {format_list(modules, MAX_LISTED_NAMES)} has changed"
    else:
        cause = "the data or the checkpoint has changed"
    return (
        f"Training {directory.path.name} again, since {cause}. "
        f"To test its old weights instead, add checkpoint={directory.weights}"
    )


def _describe_training_data_differences(jobs: Sequence[Job]) -> Iterator[str]:
    """Yield a line for each data set on which the models' recipes use different training pairs."""
    jobs_by_dataset = defaultdict(list)
    for job in jobs:
        if job.training:
            jobs_by_dataset[job.settings.dataset.name].append(job)
    for dataset in sorted(jobs_by_dataset):
        # For each key under dataset.train, the values that each model is trained with.
        values: dict[str, dict[str, set[Any]]] = defaultdict(lambda: defaultdict(set))
        for job in jobs_by_dataset[dataset]:
            train_config = job.training_config["dataset"]["train"]
            for key, value in flatten_config(train_config, "dataset.train.").items():
                values[key][job.settings.model.name].add(value)
        differing_keys = [
            key
            for key, values_by_model in values.items()
            if len(set(map(frozenset, values_by_model.values()))) > 1
        ]
        if differing_keys:
            keys = format_list(differing_keys, MAX_LISTED_NAMES)
            yield f"On {dataset}, the models train on different pairs: {keys}"
