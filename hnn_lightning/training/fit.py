"""Train a job's network to completion, resuming from its last checkpoint if it has one."""

import random
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
import torch
from joblib import cpu_count
from pytorch_lightning import Callback, LightningModule, Trainer
from pytorch_lightning.loggers import Logger

from hnn_lightning.core.description import Description
from hnn_lightning.data.module import TrainableData
from hnn_lightning.errors import UserError
from hnn_lightning.files import write_atomically
from hnn_lightning.lightning_adapter import count_started_batches
from hnn_lightning.models.learned import LearnedMatcher
from hnn_lightning.models.weights import Weights, read_weights
from hnn_lightning.results.training import HistoryRow, TrainingDirectory
from hnn_lightning.training.checkpoints import JobCheckpoints, find_resume_point
from hnn_lightning.training.history import History
from hnn_lightning.training.module import MatchingModule
from hnn_lightning.training.ranks import Ranks
from hnn_lightning.training.recipe import Recipe
from hnn_lightning.training.trainers import make_trainer


def train_network(
    description: Description,
    data: TrainableData[Any],
    recipe: Recipe,
    directory: TrainingDirectory,
    ranks: Ranks,
    initial_weights: Weights | None,
    loggers: Sequence[Logger],
    callbacks: Sequence[Callback],
    log_info: Callable[[str], None],
    on_row: Callable[[HistoryRow, bool], None],
) -> list[HistoryRow]:
    """Write the checkpoints, the history and the final weights, and return the history.

    Args:
        description: The network to build.
        data: The training and validation pairs.
        recipe: The training settings.
        directory: Where the files are written, and an interrupted run's are read.
        ranks: The processes that train together.
        initial_weights: The weights to fine-tune, or None for new ones.
        loggers, callbacks: Passed to the Trainer.
        log_info: Prints a message for the user.
        on_row: Called with each history row, and whether it was restored from a checkpoint.
    """
    resume_point = find_resume_point(directory, log_info) if ranks.is_first else (None, False, [])
    checkpoint_path, finished, rows = ranks.gather(resume_point)[0]
    for row in rows:
        on_row(row, True)
    if not finished:
        seed_generators(recipe.seed, ranks.device)
        network = LearnedMatcher.from_description(description)
        if initial_weights:
            initial_weights.copy_to(network)
        Weights.from_network(network).to_bytes()  # fail early if the network cannot be saved
        optimizer = recipe.optimizer.model_dump(by_alias=True)
        scheduler = recipe.scheduler.model_dump(by_alias=True)
        loss = recipe.loss.get_config()
        module = MatchingModule(network, loss, optimizer, scheduler, compile=recipe.compile)
        history = History(recipe.trainer.log_every_n_steps, lambda row: on_row(row, False))
        checkpoints = JobCheckpoints(
            directory,
            history,
            ranks,
            recipe.checkpoint_seconds,
            save_best=data.is_validation_held_out,
        )
        all_callbacks = [
            _ValidateLastStep(),
            history,
            *callbacks,
            _Reseed(recipe.seed),
            _KeepThreadCount(),
            checkpoints,
        ]
        trainer = make_trainer(recipe, ranks.device, directory.path, loggers, all_callbacks)
        trainer.fit(module, datamodule=data, ckpt_path=checkpoint_path, weights_only=True)
        rows = history.rows
        if not rows:
            raise UserError("the Trainer's limits allow no training step")
    if ranks.is_first:
        directory.write_history(rows)
        write_atomically(directory.weights, read_weights(directory.last_checkpoint).to_bytes())
    return rows


def seed_generators(seed: int, device: torch.device) -> None:
    """Seed the global generators of Python, NumPy and torch."""
    random.seed(seed)
    np.random.seed(seed)
    torch.default_generator.manual_seed(seed)
    if device.type == "cuda":
        torch.cuda.manual_seed(seed)


class _Reseed(Callback):
    """Reseeds per batch, so that dropout and similar layers are unaffected by resuming a run."""

    def __init__(self, seed: int) -> None:
        self.seed = seed

    def on_train_start(
        self, trainer: Trainer, pl_module: LightningModule, *_: Any, **__: Any
    ) -> None:
        entropy = self.seed, trainer.global_rank, count_started_batches(trainer)
        seed = int(np.random.SeedSequence(entropy).generate_state(1)[0])
        seed_generators(seed, pl_module.device)

    on_train_batch_end = on_validation_end = on_train_start


class _KeepThreadCount(Callback):
    """Resumes a run on the number of threads that it began with, which affects the rounding."""

    state_key = "ThreadCount"  # stored in checkpoints, so it must not follow the class name

    def state_dict(self) -> dict[str, Any]:
        return {"threads": torch.get_num_threads()}

    def load_state_dict(self, state_dict: dict[str, Any]) -> None:
        torch.set_num_threads(min(state_dict["threads"], cpu_count()))


class _ValidateLastStep(Callback):
    """Lightning validates a step at which it is told to stop, but not the one at `max_steps`."""

    def on_train_start(self, trainer: Trainer, pl_module: LightningModule) -> None:
        self.last_step = trainer.estimated_stepping_batches

    def on_train_batch_end(self, trainer: Trainer, *_: Any, **__: Any) -> None:
        trainer.should_stop |= trainer.global_step >= self.last_step
