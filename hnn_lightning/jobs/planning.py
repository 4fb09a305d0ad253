"""From validated settings to jobs: locate the data, read the checkpoint, name the directories."""

import functools
import json
import os
from collections.abc import Sequence
from pathlib import Path
from typing import Any, NamedTuple

from pydantic_core import to_jsonable_python

from hnn_lightning.core.description import Description
from hnn_lightning.data.module import PairData, TrainableData
from hnn_lightning.errors import UserError
from hnn_lightning.files import hash_files
from hnn_lightning.jobs.config import model
from hnn_lightning.jobs.config.identity import (
    hash_identity,
    hash_source_code,
    select_directory,
    select_identity_settings,
)
from hnn_lightning.jobs.config.lightning import check_lightning, list_metric_consumers
from hnn_lightning.jobs.config.naming import select_significant_overrides
from hnn_lightning.jobs.config.settings import DATA_KEYS, MODEL_KEYS, JobRequest, Settings
from hnn_lightning.jobs.config.source import has_source
from hnn_lightning.jobs.job import Job
from hnn_lightning.jobs.usage_errors import check_utf8, translate_model_errors
from hnn_lightning.jobs.versions import get_core_versions
from hnn_lightning.matchers.pretrained import BUNDLED_WEIGHTS
from hnn_lightning.results.job import JobFolder
from hnn_lightning.results.scopes import Scope
from hnn_lightning.results.training import TrainingDirectory
from hnn_lightning.targets import TARGET, import_target, instantiate_config, iter_targets
from hnn_lightning.training.trainers import has_test_hooks
from hnn_lightning.validation import translate_setting_errors

# The arguments of a data module that come from top-level settings, and those settings' keys.
TOP_LEVEL_DATA_ARGUMENTS = {
    **{key: key for key in DATA_KEYS},
    "batch_size": "batch_size",
    "num_workers": "workers",
    "backbone": "features",
}


class _Draft(NamedTuple):
    """What is known of a job before its data is downloaded. The fields are as in `Job`."""

    overrides: tuple[str, ...]
    settings: Settings
    description: Description
    data: PairData[Any]
    training_data: PairData[Any]
    training_code: dict[str, str]
    test_code: dict[str, str]


class _InputIdentity(NamedTuple):
    """The part of a job's identity that comes from its input files."""

    digest: str  # of the data files and the checkpoint
    preprocessing: tuple[Any, Any]  # the data's reading rules, and the backbone's identity


class _InputCache:
    """Downloads, checks and hashes each data set once for all jobs of a sweep."""

    def __init__(self) -> None:
        self._data_files: dict[tuple[type, str], list[Path]] = {}
        self._hash_files = functools.cache(hash_files)

    def identify_inputs(self, data: PairData[Any], settings: Settings) -> _InputIdentity:
        # Any setting may select the files.
        key = type(data), repr((data.settings, data.backbone))
        if key not in self._data_files:
            data.prepare_data()
            self._data_files[key] = data.files()
            data.check_settings()
        preprocessing = data.get_reading_rules(), data.backbone and data.backbone.identity
        paths = list_input_files(self._data_files[key], settings)
        return _InputIdentity(self._hash_files(paths), preprocessing)


def plan_jobs(requests: Sequence[JobRequest], sweep_name: str) -> list[Job]:
    """Return a job for each request. All requests are validated before any download."""
    drafts = [_create_draft(request) for request in requests]
    input_cache = _InputCache()
    return [_create_job(draft, sweep_name, input_cache) for draft in drafts]


def list_input_files(data_files: list[Path], settings: Settings) -> tuple[Path, ...]:
    """Return the files that a job reads: `data_files`, and the checkpoint if there is one."""
    return (*data_files, settings.checkpoint) if settings.checkpoint else tuple(data_files)


def _create_draft(request: JobRequest) -> _Draft:
    _check_settings(request.settings)
    settings = _drop_unused_settings(request.settings)
    data, training_data = _build_data_modules(settings)
    if model.needs_training(settings):
        if not isinstance(training_data, TrainableData):
            raise UserError(
                f"dataset={settings.dataset.name} is for testing only: "
                "add checkpoint=FILE, or choose model=pretrained or a solver"
            )
        training_data.require_held_out_split(list_metric_consumers(settings))
    if settings.checkpoint and settings.checkpoint == BUNDLED_WEIGHTS[2].resolve():
        bundled_weights = BUNDLED_WEIGHTS.get(data.dimensions, settings.checkpoint)
        settings = settings.model_copy(update={"checkpoint": bundled_weights.resolve()})
    model_source = str(settings.checkpoint or settings.model.target)
    with translate_model_errors(model_source, request.overrides):
        description = model.describe_matcher(settings, request.overrides, data, training_data)
    settings = model.pin_backbone(settings, description)
    data.backbone = settings.features
    training_data.backbone = settings.features
    config, training_config = _resolve_configs(settings, description, data, training_data)
    # Hash the code now, since the imported source files could be edited during a download.
    training_code = (
        hash_source_code(training_config, Scope.TRAINING) if model.needs_training(settings) else {}
    )
    test_code = hash_source_code(config, Scope.TEST)
    overrides = select_significant_overrides(request.overrides)
    return _Draft(overrides, settings, description, data, training_data, training_code, test_code)


def _create_job(draft: _Draft, sweep_name: str, input_cache: _InputCache) -> Job:
    overrides, settings, description, data, training_data, training_code, test_code = draft
    test_inputs = input_cache.identify_inputs(data, settings)
    training_inputs = input_cache.identify_inputs(training_data, settings)
    if model.needs_training(settings) and isinstance(training_data, TrainableData):
        training_data.check_held_out(list_metric_consumers(settings))
    model.check_no_test_leak(data, training_data, description, settings)
    description = model.apply_feature_settings(description, settings, training_data)
    description = model.apply_label_count(description, settings, training_data)
    config, training_config = _resolve_configs(settings, description, data, training_data)

    training_path = None
    if model.needs_training(settings):
        training_settings = select_identity_settings(training_config, Scope.TRAINING)
        identity: tuple[Any, ...] = training_settings, training_inputs, training_code
        label = f"{settings.dataset.name}-{description.name}"
        parent = settings.output_dir / "trainings"
        training_path = select_directory(parent, label, identity, fresh=settings.fresh)
    training_name = training_path.name if training_path else None
    identity = select_identity_settings(config, Scope.TEST), test_inputs, test_code, training_name
    label = f"{config['dataset']['name']}-{description.name}"
    job_path = select_directory(settings.output_dir / "jobs", label, identity, fresh=settings.fresh)

    return Job(
        overrides=overrides,
        sweep=sweep_name,
        settings=settings,
        config=config,
        training_config=training_config,
        description=description,
        data=data,
        training_data=training_data,
        input_digests=(test_inputs.digest, training_inputs.digest),
        code_digest=hash_identity((training_code, test_code)),
        training_code=training_code,
        versions=get_core_versions(),
        directory=JobFolder(job_path),
        training=TrainingDirectory(training_path) if training_path else None,
        slot_count=settings.parallel or 1,
    )


def _check_settings(settings: Settings) -> None:
    for key in "output_dir", "checkpoint":  # now absolute, so they include the working directory
        check_utf8(f"{key}={getattr(settings, key)}")
    for target in iter_targets(settings.model_dump(by_alias=True)):
        if not has_source(target):
            raise UserError(
                f"{target} is in no source file, which a job needs: move it to a module"
            )
    check_lightning(settings)


def _drop_unused_settings(settings: Settings) -> Settings:
    """Without training, keep only the test set and the callbacks that have test hooks."""
    if model.needs_training(settings):
        return settings
    test_callbacks = {
        name: config
        for name, config in settings.callbacks.items()
        if has_test_hooks(import_target(config[TARGET]))
    }
    update: dict[str, Any] = {"callbacks": test_callbacks, "finetune": False}
    if settings.test_dataset:
        update |= {"dataset": settings.test_dataset, "test_dataset": None}
    return settings.model_copy(update=update)


def _build_data_modules(settings: Settings) -> tuple[PairData[Any], PairData[Any]]:
    """Return the test set and the training set, which are one object without a test_dataset."""
    if not settings.test_dataset:
        data = _build_data_module(settings, "dataset")
        return data, data
    data = _build_data_module(settings, "test_dataset")
    undistorted_settings = settings.model_copy(update={"outliers": 0, "noise": None})
    training_data = _build_data_module(undistorted_settings, "dataset")
    if data.dimensions != training_data.dimensions:
        raise UserError(
            f"dataset has {training_data.dimensions}-D points, "
            f"and test_dataset {data.dimensions}-D ones"
        )
    return data, training_data


def _build_data_module(settings: Settings, group: str) -> PairData[Any]:
    component = getattr(settings, group)
    if misplaced_keys := TOP_LEVEL_DATA_ARGUMENTS.keys() & component.arguments:
        key = min(misplaced_keys)
        raise UserError(
            f"there is no setting {group}.{key}; did you mean {TOP_LEVEL_DATA_ARGUMENTS[key]}?"
        )
    top_level_arguments = settings.model_dump(include=set(DATA_KEYS), exclude_none=True)
    config = {TARGET: component.target, **component.arguments, **top_level_arguments}
    with translate_setting_errors(group, f"{group}={component.name}", DATA_KEYS):
        data = instantiate_config(config)
    data.batch_size = settings.batch_size
    data.assumption_overrides = model.get_assumption_overrides(settings)
    data.backbone = settings.features
    directory = settings.data_dir or os.environ.get("HNN_DATA_DIR")
    if directory and not data.settings.data_dir.is_dir():
        key = "data_dir" if settings.data_dir else "HNN_DATA_DIR"
        raise UserError(
            f"{key}={directory}: no such directory; create it to download the data there"
        )
    return data


def _resolve_configs(
    settings: Settings, description: Description, data: PairData[Any], training_data: PairData[Any]
) -> tuple[dict[str, Any], dict[str, Any]]:
    """Return the job's config, whose `dataset` is the test set, and its training run's config."""
    training_config = _resolve_config(settings, description, training_data)
    if not settings.test_dataset:
        return training_config, training_config
    test_settings = settings.model_copy(update={"dataset": settings.test_dataset})
    test_config = _resolve_config(test_settings, description, data)
    return test_config | {"train_dataset": training_config["dataset"]}, training_config


def _resolve_config(
    settings: Settings, description: Description, data: PairData[Any]
) -> dict[str, Any]:
    """Return the config with every default filled in, and with `description` as its model."""
    # mode="json" would turn the non-finite floats of untyped settings into None.
    config = settings.model_dump(by_alias=True, exclude={"test_dataset"})
    config = to_jsonable_python(config, inf_nan_mode="constants")
    dataset = data.settings.model_dump(mode="json", fallback=lambda _: None)
    arguments = description.arguments | data.assumption_overrides
    config |= {key: dataset.pop(key) for key in DATA_KEYS}
    config |= {key: arguments.pop(key, None) for key in MODEL_KEYS}
    config["features"] = config["features"] or {"name": "none"}
    config["dataset"] = _merge_validated(config["dataset"], dataset)
    config["model"] = {"name": description.name, TARGET: description.target, **arguments}
    # Strict JSON has no non-finite numbers, so they become "inf", "-inf" and "nan".
    return json.loads(json.dumps(config), parse_constant=lambda text: str(float(text)))


def _merge_validated(configured: Any, validated: Any) -> Any:
    """Return the validated values, but keep the config of any object built from a `_target_`."""
    if not isinstance(configured, dict) or not isinstance(validated, dict):
        return configured if any(iter_targets(configured)) else validated
    merged = {key: _merge_validated(configured.get(key), item) for key, item in validated.items()}
    return configured | merged
