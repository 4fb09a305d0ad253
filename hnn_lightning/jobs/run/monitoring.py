"""Report a job's progress to the console, to W&B and to Lightning's loggers."""

import sys
from collections.abc import Sequence
from typing import Any

from pytorch_lightning import Callback, LightningModule, Trainer
from pytorch_lightning.profilers import PassThroughProfiler
from tqdm import tqdm

from hnn_lightning.jobs import console
from hnn_lightning.jobs.job import Job
from hnn_lightning.jobs.tracking.wandb_runs import Tracker
from hnn_lightning.results.training import HistoryRow
from hnn_lightning.training.history import COLUMN_NAMES
from hnn_lightning.training.ranks import Ranks
from hnn_lightning.training.trainers import instantiate_group

NON_METRIC_COLUMNS = ("step", "seconds", "learning_rate")  # of history.csv


class JobMonitor:
    """The destinations of a job's messages and metrics, and the callbacks of its Trainers."""

    def __init__(
        self, job: Job, ranks: Ranks, tracker: Tracker, callbacks: Sequence[Callback]
    ) -> None:
        self._job_label = job.label
        self._is_rank_zero = ranks.is_first
        self._tracker = tracker
        self._progress = _ProgressReporter(job, ranks)
        self.callbacks = [self._progress, _ProfileToFile(job), *callbacks]
        save_directory = str(job.directory.path)
        self.loggers = instantiate_group("logger", job.settings.logger, save_dir=save_directory)

    def log_info(self, message: str) -> None:
        """Print a message after the job's name, on rank 0 only."""
        if self._is_rank_zero:
            console.log_info(f"{self._job_label}: {message}")

    def log_history_row(self, row: HistoryRow, is_replayed: bool) -> None:
        """Report a row of the training history, which `is_replayed` if it was read from disk."""
        self._tracker.log(row)
        if not is_replayed:
            self._progress.show_row(row)  # Lightning itself sends new metrics to the loggers
        elif self._is_rank_zero:
            metric_names = {column: name for name, column in COLUMN_NAMES.items()}
            metrics = {
                metric_names.get(column, column): value
                for column, value in row.items()
                if column not in NON_METRIC_COLUMNS
            }
            for logger in self.loggers:
                logger.log_metrics(metrics, int(row["step"]) - 1)


class _ProgressReporter(Callback):
    """A progress bar on a terminal. Log files and parallel jobs get a line per validation."""

    def __init__(self, job: Job, ranks: Ranks) -> None:
        self.job = job
        self.ranks = ranks
        self.formatted_metrics: dict[str, str] = {}

    def on_train_start(self, trainer: Trainer, pl_module: LightningModule) -> None:
        step = trainer.global_step
        step_count = int(trainer.estimated_stepping_batches)
        if self.ranks.is_first:
            action = f"resuming at step {step} of" if step else "training for"
            console.log_info(f"{self.job.label}: {action} {step_count} steps")
        self._create_bar(trainer, "training", total=step_count, initial=step)

    def on_train_batch_end(self, trainer: Trainer, *_: Any, **__: Any) -> None:
        self.bar.update(trainer.global_step - self.bar.n)

    def on_train_end(self, trainer: Trainer, pl_module: LightningModule) -> None:
        self.bar.close()
        if self.ranks.is_first and trainer.global_step < self.bar.total:
            console.log_info(f"{self.job.label}: stopped early, at step {trainer.global_step}")

    def on_test_start(self, trainer: Trainer, pl_module: LightningModule) -> None:
        pair_count = len(self.job.data.loaded_test_pairs)
        self._create_bar(trainer, "testing", total=pair_count, unit="pair")

    def on_test_batch_end(
        self, trainer: Trainer, pl_module: LightningModule, outputs: Any, *_: Any, **__: Any
    ) -> None:
        self.bar.update(len(outputs) * self.ranks.size)

    def on_test_epoch_end(self, trainer: Trainer, pl_module: LightningModule) -> None:
        # Wait for the slowest rank here, where Lightning's timeout does not apply.
        self.ranks.gather(None)
        self.bar.close()

    def show_row(self, row: HistoryRow) -> None:
        """Show the loss and the validation accuracy of a new row of the history."""
        metrics = self.formatted_metrics
        metrics["loss"] = f"{row['loss']:.3f}"
        if "validation_accuracy" in row:
            metrics["validation"] = f"{row['validation_accuracy']:.1%}"
            if self.is_enabled and not self.has_bar:
                text = ", ".join(f"{name} {value}" for name, value in metrics.items())
                console.log_info(f"{self.job.label}: step {row['step']}/{self.bar.total}, {text}")
        self.bar.set_postfix(metrics, refresh=False)

    def _create_bar(self, trainer: Trainer, label: str, **options: Any) -> None:
        settings = self.job.settings
        self.is_enabled = (
            self.ranks.is_first
            and settings.trainer.enable_progress_bar
            and trainer.progress_bar_callback is None
        )
        self.has_bar = (
            self.is_enabled
            and self.job.slot_count == 1
            and sys.stderr.isatty()
            and not settings.debug  # a bar would overwrite the debugger's prompt
        )
        self.bar = tqdm(
            desc=label, disable=not self.has_bar, leave=False, dynamic_ncols=True, **options
        )


class _ProfileToFile(Callback):
    """Gives a profiler a file. It would otherwise write to Lightning's log, which is suppressed."""

    def __init__(self, job: Job) -> None:
        self.job = job

    def setup(self, trainer: Trainer, pl_module: LightningModule, stage: str) -> None:
        profiler = trainer.profiler  # type: ignore[attr-defined]
        if not isinstance(profiler, PassThroughProfiler):
            profiler.filename = profiler.filename or "profile"
            profiler.dirpath = self.job.directory.path
            if trainer.is_global_zero:
                console.log_info(f"{self.job.label}: writing the profile to {profiler.dirpath}")
