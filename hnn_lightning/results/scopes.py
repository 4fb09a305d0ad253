"""The scope of each setting: whether it affects training, the test, both or neither.

Job identities, job names and reports all follow this one table.
"""

import enum
import functools
from collections.abc import Mapping
from typing import Any


class Scope(enum.Flag):
    """Which work must be recomputed when a setting changes."""

    NOTHING = 0
    TRAINING = enum.auto()
    TEST = enum.auto()
    BOTH = TRAINING | TEST


# A key has the scope of its longest prefix here. Any other key counts as part of the training.
SCOPES = {
    Scope.NOTHING: (
        "data_dir", "output_dir", "fresh", "parallel", "workers", "checkpoint_seconds", "debug",
        "tags", "wandb", "logger", "cluster", "hydra", "trainer.accelerator", "trainer.profiler",
        "trainer.enable_progress_bar", "trainer.enable_model_summary", "trainer.detect_anomaly",
        "trainer.num_sanity_val_steps", "compile",
    ),
    Scope.TEST: (
        "outliers", "noise", "dataset", "test_dataset", "model.upright", "model.match_all",
        "trainer.limit_test_batches", "trainer.inference_mode", "matching_scores",
    ),
    # Other keys of dataset.train may reach the test pairs, as `holdout` does.
    Scope.TRAINING: tuple(f"dataset.train.{key}" for key in (
        "augment", "validation_pairs", "inliers", "most_inliers", "outliers", "source_outliers",
        "skew", "noise", "scale", "rotation", "affine", "source_points", "target_points",
        "unrelated", "classes", "unfiltered", "mirror_up_to", "families", "nodes",
        "hyperedges_per_node", "sizes", "graphs", "replaced", "attributes",
    )),
    Scope.BOTH: (
        "model", "core_steps", "checkpoint", "finetune", "callbacks", "dataset._target_",
        "trainer.devices", "trainer.num_nodes", "trainer.fast_dev_run", "trainer.deterministic",
        "trainer.benchmark", "dataset.train", "dataset.dimensions", "dataset.features", "features",
    ),
}  # fmt: skip
# A user's data module may read any key in training, so its other keys count for the training too.
USER_DATASET_TEST_KEYS = ("test", "test_pairs", "test_seed")
# Lightning's callbacks that only monitor.
RESULT_NEUTRAL_CALLBACKS = (
    "DeviceStatsMonitor", "LearningRateMonitor", "ModelSummary", "RichModelSummary",
    "RichProgressBar", "TQDMProgressBar", "ThroughputMonitor",
)  # fmt: skip


@functools.cache
def get_scope(key: str) -> Scope:
    """Return the scope of a dotted key, or of a config group such as hydra/launcher."""
    key = key.partition("@")[0].replace("/", ".")
    for scope, keys in SCOPES.items():
        if key in keys:
            return scope
    prefix = key.rpartition(".")[0]
    return get_scope(prefix) if prefix else Scope.TRAINING


def is_result_neutral(callback: Mapping[str, Any]) -> bool:
    """Return whether the callback with these settings cannot affect any result."""
    module, _, name = callback["_target_"].rpartition(".")
    return module.startswith("pytorch_lightning") and name in RESULT_NEUTRAL_CALLBACKS


def select_settings(config: Mapping[str, Any], scope: Scope) -> dict[str, Any]:
    """Return, by their dotted keys, the settings of a job's config that affect this scope."""
    callbacks = {
        name: callback
        for name, callback in config.get("callbacks", {}).items()
        if not is_result_neutral(callback)
    }
    scheduler = config["scheduler"] if config.get("scheduler", {}).get("_target_") else {}
    settings = flatten_config({**config, "callbacks": callbacks, "scheduler": scheduler})
    selected = {
        key: value for key, value in settings.items() if _get_job_scope(key, settings) & scope
    }
    return selected | {"callbacks": ",".join(callbacks) or None}  # their order counts too


def _get_job_scope(key: str, flat_config: Mapping[str, Any]) -> Scope:
    """Return the scope of `key` for the data module that `flat_config` selects."""
    group, _, subkey = key.partition(".")
    if group != "dataset" or subkey.partition(".")[0] in USER_DATASET_TEST_KEYS:
        return get_scope(key)
    is_built_in = flat_config.get("dataset._target_", "").startswith("hnn_lightning.")
    return get_scope(key) if is_built_in else get_scope(key) | Scope.TRAINING


def flatten_config(config: Mapping[str, Any], prefix: str = "") -> dict[str, Any]:
    """Return nested settings by their dotted keys. Lists become strings, which are hashable."""
    flat: dict[str, Any] = {}
    for key, value in config.items():
        if isinstance(value, Mapping):
            flat |= flatten_config(value, f"{prefix}{key}.")
        else:
            flat[f"{prefix}{key}"] = str(value) if isinstance(value, list) else value
    return flat
