"""The Trainers of a job, from its settings."""

import contextlib
import logging
import warnings
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

import torch
from pytorch_lightning import Callback, Trainer
from pytorch_lightning.callbacks import ModelCheckpoint, ProgressBar, StochasticWeightAveraging
from pytorch_lightning.loggers import Logger
from pytorch_lightning.loggers.logger import DummyLogger
from pytorch_lightning.plugins.environments import LightningEnvironment, TorchElasticEnvironment
from pytorch_lightning.strategies import DDPStrategy

from hnn_lightning.lightning_adapter import get_averaging_start
from hnn_lightning.results.scopes import Scope, get_scope
from hnn_lightning.targets import check_arguments, instantiate_config
from hnn_lightning.training.checkpoints import AtomicCheckpointIO
from hnn_lightning.training.recipe import Recipe
from hnn_lightning.validation import SettingError, translate_setting_errors

# The Trainer arguments that a job sets itself, and the advice for a user who sets one.
RESERVED_ARGUMENTS = {
    "callbacks": "use callbacks=",
    "logger": "use logger=",
    "default_root_dir": "use output_dir=",
    "enable_checkpointing": "a job resumes from its checkpoints; see checkpoint_seconds",
}


def make_trainer(
    recipe: Recipe,
    device: torch.device,
    directory: Path,
    loggers: Sequence[Logger],
    callbacks: Sequence[Callback],
    *,
    testing: bool = False,
) -> Trainer:
    """Return a Trainer for already running processes. `callbacks` follow the configured ones.

    With `testing`, the settings and callbacks that affect only training are omitted.
    """
    settings = recipe.trainer
    with translate_setting_errors("trainer"):
        arguments = build_trainer_arguments(recipe, testing=testing)
    configured = instantiate_group("callbacks", recipe.callbacks)
    if testing:
        configured = [callback for callback in configured if has_test_hooks(type(callback))]
    for callback in configured:
        if isinstance(callback, ModelCheckpoint) and not callback.dirpath:
            callback.dirpath = str(directory / "checkpoints")  # stable across restarts
        if isinstance(callback, StochasticWeightAveraging) and not (
            settings.max_steps == -1 and get_averaging_start(callback) <= arguments["max_epochs"]
        ):  # if averaging never starts, the callback restores the initial weights at the end
            raise SettingError(
                "callbacks",
                ": StochasticWeightAveraging needs trainer.max_steps=-1, and +trainer.max_epochs "
                "of at least its swa_epoch_start",
            )

    is_distributed = settings.world_size > 1
    plugins = arguments.pop("plugins", None) or []
    plugins = plugins if isinstance(plugins, list) else [plugins]
    # An explicit environment keeps Lightning from starting processes, and from requeueing on Slurm.
    plugins.append(TorchElasticEnvironment() if is_distributed else LightningEnvironment())
    plugins.append(AtomicCheckpointIO())
    defaults: dict[str, Any] = {
        "strategy": DDPStrategy(find_unused_parameters=True) if is_distributed else "auto",
        "enable_model_summary": False,
        "num_sanity_val_steps": 0,
    }
    return Trainer(
        **(defaults | arguments),
        accelerator=device.type,
        devices=1 if device.index is None else [device.index],
        num_nodes=settings.world_size,
        plugins=plugins,
        callbacks=[*configured, *callbacks],
        logger=list(loggers) or DummyLogger(),  # monitor callbacks require a logger
        default_root_dir=directory,
        enable_checkpointing=not testing,
        enable_progress_bar=any(isinstance(callback, ProgressBar) for callback in configured),
    )


def build_trainer_arguments(recipe: Recipe, *, testing: bool) -> dict[str, Any]:
    """Return the `trainer` settings as Lightning takes them, with nested targets built."""
    arguments = recipe.trainer.model_dump(
        exclude={"accelerator", "devices", "num_nodes", "enable_progress_bar"}
    )
    if reserved := RESERVED_ARGUMENTS.keys() & arguments:
        key = min(reserved)
        raise SettingError(key, f" cannot be set: {RESERVED_ARGUMENTS[key]}")
    if any(word in str(arguments.get("strategy")) for word in ("spawn", "fork", "notebook")):
        raise SettingError(
            "strategy", " cannot start processes: a job starts them itself; use trainer.devices"
        )
    check_arguments(Trainer, arguments)
    if testing:
        arguments = {
            key: value
            for key, value in arguments.items()
            if get_scope(f"trainer.{key}") != Scope.TRAINING
        }
    elif isinstance(arguments["val_check_interval"], int):
        if arguments.setdefault("check_val_every_n_epoch", None):
            del arguments["val_check_interval"]
        else:  # the setting counts optimiser steps, and Lightning counts batches
            arguments["val_check_interval"] *= arguments["accumulate_grad_batches"]
    return instantiate_config(arguments)


def instantiate_group(group: str, configs: dict[str, dict[str, Any]], **defaults: Any) -> list[Any]:
    """Build the callbacks or the loggers of a group."""
    base = Logger if group == "logger" else Callback
    instances = []
    for name, config in configs.items():
        with translate_setting_errors(f"{group}.{name}"):
            instance = instantiate_config(config, **defaults)
            if not isinstance(instance, base):
                raise SettingError("_target_", f" is not a {base.__name__} of pytorch_lightning")
        instances.append(instance)
    return instances


def has_test_hooks(callback_type: Any) -> bool:
    """Return whether a callback class overrides a test hook. True for a factory function."""
    hooks = (name for name in dir(Callback) if name.startswith("on_test"))
    return any(getattr(callback_type, hook, None) is not getattr(Callback, hook) for hook in hooks)


@contextlib.contextmanager
def suppress_lightning_messages() -> Iterator[None]:
    """Suppress Lightning's tips, and its warnings about what a job already handles."""
    loggers = [logging.getLogger(name) for name in ("pytorch_lightning", "lightning_fabric")]
    levels = [logger.level for logger in loggers]
    for logger in loggers:
        logger.setLevel(logging.WARNING)
    try:
        with warnings.catch_warnings():
            warnings.filterwarnings(
                "ignore", ".*(many workers|is not resumable|is not empty|LeafSpec)"
            )
            yield
    finally:
        for logger, level in zip(loggers, levels, strict=True):
            logger.setLevel(level)
