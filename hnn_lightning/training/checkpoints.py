"""A job's checkpoints, from which it resumes as if it had never stopped."""

import io
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

import torch
from pytorch_lightning import LightningModule, Trainer
from pytorch_lightning.callbacks import Checkpoint
from pytorch_lightning.plugins.io import TorchCheckpointIO

from hnn_lightning.files import write_atomically
from hnn_lightning.lightning_adapter import is_validation_due
from hnn_lightning.models.weights import read_checkpoint
from hnn_lightning.results.training import HistoryRow, TrainingDirectory
from hnn_lightning.training.history import History
from hnn_lightning.training.ranks import Ranks


class AtomicCheckpointIO(TorchCheckpointIO):
    """Saves atomically: after any failure, the file is either the old or the new checkpoint."""

    def save_checkpoint(self, checkpoint: Any, path: Any, storage_options: Any = None) -> None:
        """Write the checkpoint to a temporary file, and rename it to `path`."""
        content = io.BytesIO()
        torch.save(checkpoint, content)
        write_atomically(Path(path), content.getvalue())


class JobCheckpoints(Checkpoint):
    """Writes best.ckpt, and last.ckpt every `interval_seconds` and at the end.

    best.ckpt needs `save_best`, since accuracy on the training objects must not select weights.

    Lightning resumes exactly only from some points: after a complete optimiser step and any
    validation that is due, but not where the end of an epoch may need the validation metrics, nor
    once it is stopping.
    """

    state_key = "JobCheckpoints"  # stored in checkpoints, so it must not follow the class name

    def __init__(
        self,
        directory: TrainingDirectory,
        history: History,
        ranks: Ranks,
        interval_seconds: float,
        *,
        save_best: bool,
    ) -> None:
        self.directory = directory
        self.history = history
        self.ranks = ranks
        self.interval_seconds = interval_seconds
        self.save_best = save_best
        self.state = {"resumable": False, "finished": False}

    def state_dict(self) -> dict[str, Any]:
        """Return whether the checkpoint is resumable, and whether it ends the training run."""
        return self.state

    def on_train_start(self, trainer: Trainer, pl_module: LightningModule) -> None:
        """Start the timer."""
        self._last_save_time = time.monotonic()

    def on_train_batch_end(self, trainer: Trainer, *_: Any, **__: Any) -> None:
        """Save when due, unless a validation comes next, which a resumed run would skip."""
        is_due = time.monotonic() - self._last_save_time >= self.interval_seconds
        can_save = self._is_resumable(trainer) and not is_validation_due(trainer)
        if can_save and self.ranks.broadcast_decision(is_due):
            self._save_checkpoint(trainer, self.directory.last_checkpoint)

    def on_validation_end(self, trainer: Trainer, pl_module: LightningModule) -> None:
        """Save last.ckpt after best.ckpt, so that the step is repeated if either is missing."""
        if trainer.sanity_checking:
            return
        *previous, latest = (row.get("validation_accuracy", -1) for row in self.history.rows)
        if self.save_best and latest > max(previous, default=-1):
            self._save_checkpoint(trainer, self.directory.best_checkpoint)
        if self._is_resumable(trainer):
            self._save_checkpoint(trainer, self.directory.last_checkpoint)

    def on_train_end(self, trainer: Trainer, pl_module: LightningModule) -> None:
        """Save the final weights, which other callbacks may just have averaged."""
        self._save_checkpoint(trainer, self.directory.last_checkpoint, finished=True)

    def _is_resumable(self, trainer: Trainer) -> bool:
        is_overfitting = vars(trainer)["overfit_batches"]  # each epoch then restarts its batches
        if trainer.should_stop or is_overfitting or not self.history.has_stepped:
            return False
        return not trainer.is_last_batch or (
            trainer.validating and not trainer.check_val_every_n_epoch
        )

    def _save_checkpoint(self, trainer: Trainer, path: Path, *, finished: bool = False) -> None:
        self.history.check_finite(trainer)
        self.state = {
            "resumable": self._is_resumable(trainer) and not finished,
            "finished": finished,
        }
        if self.ranks.is_first and path == self.directory.last_checkpoint:
            self.directory.write_history(self.history.rows)
        trainer.save_checkpoint(path, weights_only=False)
        self._last_save_time = time.monotonic()


def find_resume_point(
    directory: TrainingDirectory, log_info: Callable[[str], None]
) -> tuple[Path | None, bool, list[HistoryRow]]:
    """Return the checkpoint to resume from, whether the run finished there, and its history."""
    for path in filter(Path.is_file, (directory.last_checkpoint, directory.best_checkpoint)):
        try:
            callbacks = read_checkpoint(path)["callbacks"]
            state = callbacks[JobCheckpoints.state_key]
            rows = callbacks[History.state_key]["rows"]
        except Exception:  # torch raises many exception types for a truncated file
            log_info(f"{path} is damaged, and is ignored")
            continue
        if state["resumable"] or state["finished"]:
            return path, state["finished"], rows
    return None, False, []
