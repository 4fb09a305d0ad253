"""Data loaders of point pairs, for one process or several.

A batch is a list of pairs. If the LightningModule has `collate` and `group`, as MatchingModule
does, they make the batches instead, in the loader's workers.
"""

import dataclasses
import functools
import sys
from collections.abc import Callable, Iterator, Sequence
from typing import Any

import torch
from pytorch_lightning import Trainer
from torch.utils.data import DataLoader, DistributedSampler

from hnn_lightning.core.pairs import PointPair
from hnn_lightning.lightning_adapter import count_started_batches

EPOCH_STEPS = 500  # optimiser steps per epoch, unless the Trainer's limits need another length


def create_training_loader(
    draw_pair: Callable[[int], PointPair],
    batch_size: int,
    start_batch: int,
    trainer: Trainer | None,
    worker_count: int,
) -> DataLoader[Any]:
    """Return this process's shard of the stream `draw_pair(0)`, `draw_pair(1)`, ...

    Each epoch continues the previous one. The first skips `start_batch` batches per process.
    """
    batches = _BatchStream(draw_pair, batch_size, _count_epoch_batches(trainer))
    sampler = _StreamSampler(batches, trainer, start_batch)
    return _create_loader(batches, sampler, trainer, worker_count, training=True)


def create_evaluation_loader(
    pairs: Sequence[PointPair], trainer: Trainer | None, worker_count: int
) -> DataLoader[Any]:
    """Return a loader that yields each pair once. Batch b goes to rank b % world_size.

    Empty batches pad the shards to equal length, where a plain sampler would repeat pairs.
    """
    group = getattr(trainer and trainer.lightning_module, "group", None)
    batches: Any = group(pairs) if group else [[pair] for pair in pairs]
    world_size, rank = _get_world_size_and_rank(trainer)
    batches += [[]] * (-len(batches) % world_size)
    sampler = DistributedSampler[int](batches, world_size, rank, shuffle=False)
    return _create_loader(batches, sampler, trainer, worker_count, training=False)


def _create_loader(
    batches: Any, sampler: Any, trainer: Trainer | None, worker_count: int, *, training: bool
) -> DataLoader[Any]:
    collate = getattr(trainer and trainer.lightning_module, "collate", None)
    return DataLoader(
        batches,
        batch_size=None,
        sampler=sampler,
        collate_fn=functools.partial(collate, training=training) if collate else list,
        num_workers=worker_count,
        # Python's default would pickle the module and its Trainer for each worker of each epoch.
        multiprocessing_context="fork" if worker_count and sys.platform == "linux" else None,
        pin_memory=bool(trainer and trainer.strategy.root_device.type == "cuda"),
        generator=torch.Generator(),  # otherwise each epoch would draw from the global generator
    )


def _get_world_size_and_rank(trainer: Trainer | None) -> tuple[int, int]:
    return (trainer.world_size, trainer.global_rank) if trainer else (1, 0)


def _count_epoch_batches(trainer: Trainer | None) -> int:
    """The stream is infinite, so the epoch length is derived from the Trainer's limits."""
    if trainer is None:
        return EPOCH_STEPS
    if isinstance(trainer.limit_train_batches, int):
        return trainer.limit_train_batches
    step_count = min(trainer.max_steps, EPOCH_STEPS) if trainer.max_steps > 0 else EPOCH_STEPS
    batch_count = step_count * trainer.accumulate_grad_batches
    interval = trainer.val_check_interval
    if not isinstance(interval, int) or trainer.check_val_every_n_epoch is None:
        return batch_count
    # Lightning then counts the interval from each epoch's start, so it has to divide the epoch.
    return interval * max(1, round(batch_count / interval))


@dataclasses.dataclass
class _BatchStream:
    """A map-style data set whose indices continue beyond its length, which is that of one epoch."""

    draw_pair: Callable[[int], PointPair]
    batch_size: int
    epoch_length: int

    def __len__(self) -> int:
        return self.epoch_length

    def __getitem__(self, batch_index: int) -> list[PointPair]:
        start = batch_index * self.batch_size
        return [self.draw_pair(index) for index in range(start, start + self.batch_size)]


class _StreamSampler(DistributedSampler[int]):
    """Derives from DistributedSampler because Lightning would replace any other sampler."""

    def __init__(self, batches: Any, trainer: Trainer | None, start_batch: int) -> None:
        super().__init__(batches, *_get_world_size_and_rank(trainer), shuffle=False)
        self.epoch_length = len(batches)
        self.trainer = trainer
        self.start_batch = start_batch

    def __len__(self) -> int:
        return self.epoch_length

    def __iter__(self) -> Iterator[int]:
        if self.trainer:
            # On resuming, workers may start before the Trainer's count is restored.
            start = max(self.start_batch, count_started_batches(self.trainer))
        else:
            start = self.epoch * self.epoch_length
        for batch_index in range(start, start + self.epoch_length):
            yield batch_index * self.num_replicas + self.rank
