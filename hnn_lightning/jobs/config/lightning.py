"""Instantiate a job's Lightning objects in a dry run, so that invalid settings fail early."""

import contextlib
import tempfile
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import torch
from pytorch_lightning.callbacks import Checkpoint
from torch.optim.lr_scheduler import ReduceLROnPlateau

from hnn_lightning.errors import UserError
from hnn_lightning.jobs.config.settings import Settings
from hnn_lightning.targets import import_target
from hnn_lightning.training import trainers
from hnn_lightning.training.losses import make_criterion
from hnn_lightning.training.optimizers import make_optimizer, make_scheduler
from hnn_lightning.validation import translate_setting_errors

DRY_RUN_TRAINER_OVERRIDES = {
    # These would change torch's global state in this process.
    "deterministic": None,
    "benchmark": None,
    # These depend on the machine that runs the job.
    "devices": 1,
    "num_nodes": 1,
    "precision": 32,
}


def check_lightning(settings: Settings) -> None:
    """Build the loss, optimiser, scheduler, loggers, callbacks and Trainer; raise a UserError."""
    with _wrap_in_user_error("loss"), translate_setting_errors("loss"):
        make_criterion(settings.loss.get_config())
    if settings.optimizer.target or settings.scheduler.target:
        with _wrap_in_user_error("optimizer"), translate_setting_errors("optimizer"):
            optimizer = make_optimizer([torch.zeros(4, 4, requires_grad=True)], settings.optimizer)
        with _wrap_in_user_error("scheduler"), translate_setting_errors("scheduler"):
            if settings.scheduler.target:
                make_scheduler(optimizer, settings.scheduler)
    if settings.trainer.model_extra or settings.callbacks or settings.logger:
        trainer_settings = settings.trainer.model_copy(update=DRY_RUN_TRAINER_OVERRIDES)
        dry_run_settings = settings.model_copy(update={"trainer": trainer_settings})
        with tempfile.TemporaryDirectory() as directory, trainers.suppress_lightning_messages():
            with _wrap_in_user_error("logger"):
                loggers = trainers.instantiate_group("logger", settings.logger, save_dir=directory)
            with _wrap_in_user_error("callbacks"):
                trainers.instantiate_group("callbacks", settings.callbacks)
            with _wrap_in_user_error("trainer"):
                trainers.make_trainer(
                    dry_run_settings,
                    torch.device("cpu"),
                    Path(directory),
                    loggers,
                    [Checkpoint()],
                )


def list_metric_consumers(settings: Settings) -> list[Any]:
    """Return the callbacks and any plateau scheduler, which name their metric in `monitor`."""
    consumers = trainers.instantiate_group("callbacks", settings.callbacks)
    scheduler_class = settings.scheduler.target and import_target(settings.scheduler.target)
    if isinstance(scheduler_class, type) and issubclass(scheduler_class, ReduceLROnPlateau):
        consumers.append(settings.scheduler)
    return consumers


@contextlib.contextmanager
def _wrap_in_user_error(group: str) -> Iterator[None]:
    """Libraries reject their arguments with exceptions of any type."""
    try:
        yield
    except UserError:
        raise
    except Exception as error:
        raise UserError(f"{group}: {error}") from error
