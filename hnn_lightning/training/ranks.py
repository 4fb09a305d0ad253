"""The processes that run one job together."""

import atexit
import dataclasses
import gc
from datetime import timedelta
from typing import Any

import torch
from torch import distributed


@dataclasses.dataclass(frozen=True)
class Ranks:
    """This process's device and rank, among `size` processes."""

    device: torch.device = dataclasses.field(default_factory=lambda: torch.device("cpu"))
    rank: int = 0
    size: int = 1
    group: Any = None

    @classmethod
    def from_store(
        cls, device: torch.device, rank: int, size: int, store: distributed.Store
    ) -> "Ranks":
        """Initialise the default process group, which Lightning's DDP then adopts."""
        backend = "nccl" if device.type == "cuda" else "gloo"
        distributed.init_process_group(backend, store=store, rank=rank, world_size=size)
        register_group_cleanup()
        # A separate group stays off the GPU, and its timeout outlasts another job's training run.
        group = distributed.new_group(backend="gloo", timeout=timedelta(days=20))
        return cls(device, rank, size, group)

    @property
    def is_first(self) -> bool:
        """Whether this is rank 0, which alone writes files and prints."""
        return self.rank == 0

    def broadcast_decision(self, decision: bool) -> bool:
        """Return rank 0's decision."""
        if self.size == 1:
            return decision
        flag = torch.tensor([int(decision)])
        distributed.broadcast(flag, src=0, group=self.group)
        return bool(flag)

    def gather[T](self, value: T) -> list[T]:
        """Return every process's value, by rank."""
        values = [value] * self.size
        if self.size > 1:
            distributed.all_gather_object(values, value, group=self.group)
        return values


def register_group_cleanup() -> None:
    """Destroy the process group at exit, which Lightning does only for NCCL.

    A Gloo thread that is still releasing a tensor at interpreter shutdown would abort the process.
    """
    atexit.unregister(_destroy_group)
    atexit.register(_destroy_group)


def _destroy_group() -> None:
    if distributed.is_initialized():
        distributed.destroy_process_group()
        gc.collect()  # a discarded DistributedDataParallel also references the group
