"""Upgrade the JSON records and the prediction arrays of jobs and training runs."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from hnn_lightning.migrations.targets import MOVED_TARGETS

FORMAT_VERSION = 2

# Versions up to 0.2.0 stored an interrupted job as failed, with one of these errors.
INTERRUPTION_ERRORS = (
    "interrupted",
    "Slurm ended the job; see Slurm's logs",
    "killed by SIGINT",
    "killed by SIGTERM",
    "killed by SIGHUP",
)
# Format 1 has no `y_down`. These of its data sets are in image pixels.
PIXEL_DATASETS = ("willow", "house", "pascal_voc", "pf_pascal")
# The settings that format 1 lacks, at the values that it behaved as having.
CONFIG_DEFAULTS: dict[str, Any] = {"callbacks": {}, "logger": {}, "features": {"name": "none"}}
OBJECT_DEFAULTS = {
    "rotation": 0.0,
    "sets": 2,
    "classes": None,
    "source_outliers": 0,
    "train": {"rotation": 0.0, "classes": None, "source_outliers": [0, 0]},
}
DATASET_DEFAULTS: dict[str, dict[str, Any]] = {
    "synthetic": {"dimensions": 2, "sets": 2},
    "shapes": {"dimensions": 2},
    "custom": OBJECT_DEFAULTS | {"features": None},
    "willow": OBJECT_DEFAULTS,
    "pascal_voc": OBJECT_DEFAULTS,
    "house": {"source_outliers": 0},
    "pf_pascal": {"source_outliers": 0},
}
NETWORK_DEFAULTS = {"partial": False, "hyperedges": "sampled", "order": 3}
MODEL_DEFAULTS: dict[str, dict[str, Any]] = {  # by target
    "hnn_lightning.models.hnn.HNN": NETWORK_DEFAULTS,
    "hnn_lightning.models.factored.Factored": NETWORK_DEFAULTS,
    "hnn_lightning.solvers.hgm.HGM": {"refinements": 0},
    **{
        f"hnn_lightning.solvers.{name}.{name.upper()}": {"hyperedges": "sampled"}
        for name in ("tm", "ipfp", "rrwhm", "bcagm", "bcagm3", "adgm1", "adgm2")
    },
}
# Each data set's `protocol`, and its keys under `train`.
PROTOCOL_DEFAULTS: dict[str, tuple[str | None, dict[str, Any]]] = {
    **dict.fromkeys(("custom", "willow", "keypointnet"), (None, {"unfiltered": None})),
    "pascal_voc": ("intersection", {"unfiltered": 0.0, "mirror_up_to": 0}),
}


def migrate_record(file_name: str, record: dict[str, Any]) -> dict[str, Any]:
    """Return the parsed content of the JSON file `file_name` in the current format."""
    if record.get("status") == "failed" and record.get("error") in INTERRUPTION_ERRORS:
        record = record | {"status": "stopped"}
    if not (config := record.get("config")):
        return record
    if record["format"] == 1:
        config = _migrate_config(config)
        if file_name == "result.json":
            record = {"y_down": config["dataset"]["name"] in PIXEL_DATASETS, "metrics": {}} | record
    return record | {"config": _add_later_settings(config)}


def _add_later_settings(stored_config: dict[str, Any]) -> dict[str, Any]:
    """Add the settings that version 0.2.0 lacks, at the values that it behaved as having."""
    config = dict(stored_config)
    if model_defaults := MODEL_DEFAULTS.get(config["model"].get("_target_")):
        config["model"] = _add_defaults(config["model"], **model_defaults)
    if "layer" in config.get("features", {}):
        config["features"] = _add_defaults(config["features"], class_token=False)
    dataset = config["dataset"]
    if dataset["name"] in PROTOCOL_DEFAULTS and "train" in dataset:
        protocol, train = PROTOCOL_DEFAULTS[dataset["name"]]
        dataset = dataset | {"train": _add_defaults(dataset["train"], **train)}
        config["dataset"] = _add_defaults(dataset, protocol=protocol)
    return config


def _add_defaults(settings: dict[str, Any], **defaults: Any) -> dict[str, Any]:
    return settings | {key: value for key, value in defaults.items() if key not in settings}


def _migrate_config(stored_config: dict[str, Any]) -> dict[str, Any]:
    config = CONFIG_DEFAULTS | stored_config
    target = config["model"]["_target_"]
    config["model"] = config["model"] | {"_target_": MOVED_TARGETS.get(target, target)}
    config["optimizer"] = {"_target_": None} | config["optimizer"]

    defaults = DATASET_DEFAULTS.get(config["dataset"]["name"], {})
    dataset = defaults | config["dataset"]
    if "train" in dataset:
        train = defaults.get("train", {}) | dataset["train"]
        if "augment" in train:
            train["augment"] = {"descriptor_jitter": 0.0} | train["augment"]
        dataset["train"] = train
    config["dataset"] = dataset
    return config


def add_assumptions(arrays: dict[str, Any]) -> dict[str, Any]:
    """Return the arrays of pairs.npz with `assumptions`, which are empty for format 1."""
    return {"assumptions": np.full(len(arrays["sizes"]), b"{}")} | arrays


def get_image_indices(
    arrays: Mapping[str, Any], entries: Sequence[Sequence[Any]], pair_indices: list[int]
) -> Any:
    """Return those pairs' two indices into the `entries` of images.json, or -1 for no image.

    Versions up to 0.2.0 stored no `image_indices`, and identified an image by class and set name.
    """
    if "image_indices" in arrays:
        return arrays["image_indices"][pair_indices]
    index_by_name = {(entry[0], entry[1]): index for index, entry in enumerate(entries)}
    return [
        [index_by_name.get((category, name), -1) for name in set_names]
        for category, *set_names in arrays["names"][pair_indices].tolist()
    ]
