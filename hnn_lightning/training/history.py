"""The callback that records the curves of a training run."""

import time
from collections import defaultdict
from collections.abc import Callable
from typing import Any

import torch
from pytorch_lightning import Callback, LightningModule, Trainer
from torch import Tensor

from hnn_lightning.results.training import HistoryRow

# The history.csv columns whose names differ from those of their logged metrics.
COLUMN_NAMES = {"train/loss": "loss", "val/accuracy": "validation_accuracy"}


class History(Callback):
    """Adds a row every `interval` steps and at each validation, and fails on a non-finite loss.

    The training step's metrics are means since the previous row. Others are their latest values.
    `on_row` is called with each row once it is complete.
    """

    state_key = "History"  # stored in checkpoints, so it must not follow the class name

    def __init__(self, interval: int, on_row: Callable[[HistoryRow], None]) -> None:
        self.interval = interval
        self.on_row = on_row
        self.rows: list[HistoryRow] = []
        self.has_stepped = False  # whether the latest batch completed an optimiser step
        # These tensors stay on their device until a row is due, to avoid synchronising each step.
        self._pending_metrics: dict[str, list[Tensor]] = defaultdict(list)
        self._unchecked_losses: list[tuple[int, Tensor]] = []  # (step, loss) of each batch
        self._restored_seconds = 0.0
        self._start_time = time.monotonic()

    def state_dict(self) -> dict[str, Any]:
        """Return the state from which a resumed run continues like an uninterrupted one."""
        seconds = time.monotonic() - self._start_time
        return {"rows": self.rows, "pending": dict(self._pending_metrics), "seconds": seconds}

    def load_state_dict(self, state_dict: dict[str, Any]) -> None:
        """Restore the state. `on_row` is not called with the restored rows."""
        self.rows = state_dict["rows"]
        self._restored_seconds = state_dict["seconds"]
        self._pending_metrics = defaultdict(list, state_dict["pending"])

    def on_train_start(self, trainer: Trainer, pl_module: LightningModule) -> None:
        """Start the timer, and move restored metrics to the module's device."""
        self._start_time = time.monotonic() - self._restored_seconds
        self._reported_count = len(self.rows)
        for values in self._pending_metrics.values():
            values[:] = [value.to(pl_module.device) for value in values]

    def on_train_batch_start(self, trainer: Trainer, *_: Any, **__: Any) -> None:
        """Report the latest row, which can no longer receive validation metrics."""
        self._report_rows()
        self._current_step = trainer.global_step + 1  # counted from 1, like the rows' steps
        self._learning_rate = trainer.optimizers[0].param_groups[0]["lr"]

    def on_train_batch_end(
        self, trainer: Trainer, pl_module: LightningModule, outputs: Any, *_: Any, **__: Any
    ) -> None:
        """Collect the batch's metrics, and add a row if one is due."""
        for name, value in outputs["metrics"].items():
            self._pending_metrics[name].append(value)
        self._unchecked_losses.append((self._current_step, outputs["metrics"]["train/loss"]))
        self.has_stepped = trainer.global_step >= self._current_step
        if self.has_stepped and trainer.global_step % self.interval == 0:
            self._add_row(trainer)

    def on_validation_start(self, trainer: Trainer, pl_module: LightningModule) -> None:
        """Ensure that this step has a row."""
        if self._pending_metrics and not trainer.sanity_checking:
            self._add_row(trainer)

    def on_validation_end(self, trainer: Trainer, pl_module: LightningModule) -> None:
        """Add the validation metrics to this step's row."""
        if not trainer.sanity_checking:
            self.rows[-1] |= self._get_latest_metrics(trainer, validation=True)
            self._report_rows()

    def on_train_end(self, trainer: Trainer, pl_module: LightningModule) -> None:
        """Ensure that the last step has a row, and report it."""
        self.on_validation_start(trainer, pl_module)
        self._report_rows()

    def check_finite(self, trainer: Trainer) -> None:
        """Raise a FloatingPointError if a loss since the last check, or a weight, is not finite."""
        weights = trainer.lightning_module.parameters()
        if step := self._find_non_finite_step():
            cause = f"the loss is NaN or infinite at step {step}"
        elif not all(weight.isfinite().all() for weight in weights):
            cause = f"a weight is NaN or infinite after step {trainer.global_step}"
        else:
            self._unchecked_losses.clear()
            return
        advice = "lower optimizer.learning_rate"
        if trainer.precision == "16-mixed":
            advice = f"use trainer.precision=bf16-mixed, or {advice}"
        raise FloatingPointError(f"{cause}; {advice}")

    def _find_non_finite_step(self) -> int | None:
        """Return the first unchecked step whose loss is not finite, with one synchronisation."""
        if not self._unchecked_losses:
            return None
        steps, losses = zip(*self._unchecked_losses, strict=True)
        is_finite = torch.stack(losses).isfinite().flatten().tolist()
        return None if all(is_finite) else steps[is_finite.index(False)]

    def _add_row(self, trainer: Trainer) -> None:
        self.check_finite(trainer)
        row = {"step": trainer.global_step, "learning_rate": float(self._learning_rate)}
        row |= self._get_latest_metrics(trainer, validation=False)
        for name, values in self._pending_metrics.items():
            row[COLUMN_NAMES.get(name, name)] = torch.stack(values).mean().item()
        self.rows.append(row)
        self._pending_metrics.clear()

    def _get_latest_metrics(self, trainer: Trainer, *, validation: bool) -> HistoryRow:
        """Return either the validation metrics or all others, and the elapsed seconds."""
        row = {
            COLUMN_NAMES.get(name, name): float(value)
            for name, value in trainer.callback_metrics.items()
            if name.startswith("val") == validation
        }
        return row | {"seconds": round(time.monotonic() - self._start_time, 3)}

    def _report_rows(self) -> None:
        for row in self.rows[self._reported_count :]:
            self.on_row(row)
        self._reported_count = len(self.rows)
