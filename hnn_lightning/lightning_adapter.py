"""The only module that reads Lightning's private or undocumented state."""

from typing import Any

from pytorch_lightning import LightningModule, Trainer
from pytorch_lightning.callbacks import StochasticWeightAveraging


def count_started_batches(trainer: Trainer | None) -> int:
    """Return how many training batches this process has started, over all epochs."""
    return trainer.fit_loop.total_batch_idx + 1 if trainer else 0


def is_validation_due(trainer: Trainer) -> bool:
    """Return whether Lightning will validate after the current training batch."""
    epoch_loop: Any = trainer.fit_loop.epoch_loop
    return epoch_loop._should_check_val_fx(None)


def get_attached_datamodule(module: LightningModule) -> Any:
    """Return the data module of the module's Trainer, or None if there is none of either."""
    return getattr(module._trainer, "datamodule", None)


def get_averaging_start(callback: StochasticWeightAveraging) -> int | float:
    """Return the callback's `swa_epoch_start`: an epoch, or a fraction of all epochs."""
    return callback._swa_epoch_start
