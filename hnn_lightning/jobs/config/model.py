"""Determine the matcher that a job runs, from its settings or from its checkpoint."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

from pydantic import TypeAdapter

from hnn_lightning.core.description import Description
from hnn_lightning.core.pairs import Assumptions
from hnn_lightning.data.module import PairData, TrainableData
from hnn_lightning.errors import UserError
from hnn_lightning.features.backbones import Backbone
from hnn_lightning.jobs.config.naming import matches_any_key
from hnn_lightning.jobs.config.settings import FEATURE_KEYS, MODEL_KEYS, Settings
from hnn_lightning.models.learned import LearnedMatcher
from hnn_lightning.models.weights import load_weights
from hnn_lightning.results.training import TrainingDirectory
from hnn_lightning.targets import MISSING, get_parameters, import_target
from hnn_lightning.validation import SettingError, translate_setting_errors

# These keys under `model` set the pairs' `Assumptions`, and are not constructor arguments.
ASSUMPTION_KEYS = ("upright", "match_all")


def is_learned(settings: Settings) -> bool:
    """Return whether the configured model has weights."""
    model_class = import_target(settings.model.target)
    return isinstance(model_class, type) and issubclass(model_class, LearnedMatcher)


def needs_training(settings: Settings) -> bool:
    """Return whether the job includes a training run."""
    return settings.finetune if settings.checkpoint else is_learned(settings)


def get_assumption_overrides(settings: Settings) -> dict[str, Any]:
    """Return the validated `model` settings that override the data set's assumptions."""
    overrides = {
        key: value
        for key, value in settings.model.arguments.items()
        if key in ASSUMPTION_KEYS and value is not None
    }
    if not overrides:
        return {}
    with translate_setting_errors("model"):
        assumptions = TypeAdapter(Assumptions).validate_python(overrides)
    return {key: getattr(assumptions, key) for key in overrides}


def describe_matcher(
    settings: Settings, overrides: Sequence[str], data: PairData[Any], training_data: PairData[Any]
) -> Description:
    """Return the description of the job's matcher, after checking that it can be built.

    Of the configured arguments, only those in the command's `overrides` replace a checkpoint's.
    """
    model = settings.model
    has_weights = is_learned(settings)
    arguments = {key: value for key, value in model.arguments.items() if key not in ASSUMPTION_KEYS}
    if has_weights:
        arguments |= settings.model_dump(include=set(MODEL_KEYS), exclude_none=True)
    if data.dimensions != 2 and "dimensions" in get_parameters(import_target(model.target)):
        arguments["dimensions"] = data.dimensions
    if arguments.get("partial", False) is None:
        arguments["partial"] = isinstance(training_data, TrainableData) and training_data.is_partial
    description = Description(model.name, model.target, arguments)
    if settings.checkpoint:
        return _describe_checkpoint(settings.checkpoint, overrides, description, data)
    if settings.finetune and has_weights:
        raise UserError(
            "finetune=true needs weights to start from: checkpoint= or model=pretrained"
        )
    try:
        with translate_setting_errors("model", f"model={model.name}", MODEL_KEYS):
            description.build()
    except SettingError as error:
        if data.dimensions or error.key != "model.dimensions":
            raise
        raise UserError(
            f"model={model.name} needs coordinates, which the data set does not have: "
            "use hnn, factored, faq or a solver"
        ) from None
    return description


def pin_backbone(settings: Settings, description: Description) -> Settings:
    """Return settings whose backbone has a fixed revision, by default that of the checkpoint."""
    backbone = settings.features
    if backbone is None:
        return settings
    if description.backbone:
        backbone = backbone.inherit_revision(Backbone.from_stored(description.backbone))
    return settings.model_copy(update={"features": backbone.pin_revision()})


def apply_label_count(
    description: Description, settings: Settings, data: PairData[Any]
) -> Description:
    """Set a new network's `label_count`, or check that a checkpoint's suffices for fine-tuning."""
    has_argument = "label_count" in get_parameters(import_target(description.target))
    if not (has_argument and needs_training(settings) and isinstance(data, TrainableData)):
        return description
    arguments = description.arguments
    if "label_count" not in arguments:
        return description.with_arguments({"label_count": data.label_count})
    if 0 < arguments["label_count"] < data.label_count and arguments.get("label_weight", 1):
        raise UserError(
            f"the network has label_count={arguments['label_count']}, and the data set has "
            f"{data.label_count} landmarks: set model.label_weight=0 to train without labels"
        )
    return description


def apply_feature_settings(
    description: Description, settings: Settings, data: PairData[Any]
) -> Description:
    """Set a new network's backbone and input types, or check a checkpoint's backbone."""
    backbone = settings.features.model_dump() if settings.features else None
    if settings.checkpoint:
        if not description.backbone:
            return description
        trained = Backbone.from_stored(description.backbone)
        prefix = f"{settings.checkpoint} was trained with features={trained.name}"
        if settings.features is None:
            expected = ", ".join(f"{key}={value}" for key, value in trained.model_dump().items())
            raise UserError(f"{prefix}, and needs the same: {expected}")
        if differences := settings.features.list_differences(trained):
            raise UserError(f"{prefix}, but features has {'; '.join(differences)}")
        return description._replace(backbone=backbone)
    if not (needs_training(settings) and isinstance(data, TrainableData)):
        return description
    description = _apply_hyperedge_type(description._replace(backbone=backbone), data)
    if "feature_size" not in get_parameters(import_target(description.target)):
        return description
    if feature_size := data.feature_size:
        return description.with_arguments({"feature_size": feature_size})
    if not description.target.startswith("hnn_lightning."):
        return description
    # Without features these keys have no effect, so they must not change the identity.
    arguments = {
        key: value for key, value in description.arguments.items() if key not in FEATURE_KEYS
    }
    return description._replace(arguments=arguments)


def _apply_hyperedge_type(description: Description, data: TrainableData[Any]) -> Description:
    """Make a network that has these arguments take the training set's hyperedges, if any."""
    if "hyperedge_feature_size" not in get_parameters(import_target(description.target)):
        return description
    rule = description.arguments.get("hyperedges")
    hyperedges = data.get_example_set().hyperedges
    if hyperedges is None:
        return description.with_arguments({"hyperedges": rule or "sampled"})
    features = hyperedges.features
    return description.with_arguments(
        {
            "hyperedges": rule or "given",
            "hyperedge_feature_size": 0 if features is None else features.shape[1],
            "directed_hyperedges": hyperedges.directed,
        }
    )


def _describe_checkpoint(
    path: Path, overrides: Sequence[str], configured: Description, data: PairData[Any]
) -> Description:
    if not path.is_file():
        raise UserError(f"checkpoint={path}: no such file")
    weights = load_weights(path, trusted=list(configured.iter_targets()))
    stored = weights.description
    # A network that was trained under a plain Trainer is named after its class.
    is_same_model = configured.name == stored.name or configured.target.endswith(f".{stored.name}")
    if any(override.startswith("model=") for override in overrides) and not is_same_model:
        raise UserError(f"model={configured.name}, but {path} holds model={stored.name}")
    arguments = {
        key: value
        for key, value in configured.arguments.items()
        if stored.arguments.get(key) == MISSING or _is_overridden(key, overrides)
    }
    with translate_setting_errors("model", f"model={stored.name}", MODEL_KEYS):
        network = weights.build(**arguments)
    if data.dimensions not in network.dimensions:
        trained, actual = (
            f"{d}-D points" if d else "nodes without coordinates"
            for d in (network.dimensions[0], data.dimensions)
        )
        raise UserError(f"{path} is for {trained}, not for {actual}")
    # Weights of format 2 have their fingerprints in the training.json beside them.
    record = TrainingDirectory(path.parent).read_record()
    return network.description.with_trained_on(record.trained_on if record else ())


def _is_overridden(argument: str, overrides: Sequence[str]) -> bool:
    """Return whether the command line sets this argument of the model."""
    keys = [f"model.{argument}", argument] if argument in MODEL_KEYS else [f"model.{argument}"]
    return any(matches_any_key(override, keys) for override in overrides)


def check_no_test_leak(
    data: PairData[Any], training_data: PairData[Any], description: Description, settings: Settings
) -> None:
    """Raise a UserError if a test file is a training file, or the checkpoint was trained on it."""
    test_files = data.compute_fingerprints(training=False)
    training_sets = {f"{settings.checkpoint} was trained on": description.trained_on}
    if training_data is not data:
        fingerprints = tuple(training_data.compute_fingerprints(training=True))
        training_sets[f"dataset={settings.dataset.name} has the training file"] = fingerprints
    for cause, fingerprints in training_sets.items():
        if leaked_files := [test_files[key] for key in fingerprints if key in test_files]:
            raise UserError(
                f"{cause} {min(leaked_files)}, which is now a test file: "
                "restore its split, or keep the files in directories named train and test"
            )
