"""A training run's directory, common to all jobs that differ only in their test condition."""

from collections.abc import Sequence
from pathlib import Path

import safetensors

from hnn_lightning.results.directory import ResultDirectory
from hnn_lightning.results.schema import TrainingRecord

HistoryRow = dict[str, float]

HISTORY_COLUMNS = ("step", "seconds", "loss", "learning_rate", "validation_accuracy")


class TrainingDirectory(ResultDirectory):
    """The directory of one training run, with its weights, its checkpoints and its curves."""

    @property
    def last_checkpoint(self) -> Path:
        """The path of the latest Lightning checkpoint."""
        return self.path / "last.ckpt"

    @property
    def best_checkpoint(self) -> Path:
        """The path of the Lightning checkpoint with the best accuracy on held-out pairs."""
        return self.path / "best.ckpt"

    @property
    def weights(self) -> Path:
        """The path of the last step's weights, which are the ones tested."""
        return self.path / "weights.safetensors"

    @property
    def history(self) -> Path:
        """The path of the CSV file of the training curves."""
        return self.path / "history.csv"

    @property
    def finished(self) -> bool:
        """Whether the training run has ended, and its weights are intact."""
        try:
            with safetensors.safe_open(self.weights, "numpy"):
                return bool(self.read_record())
        except (OSError, safetensors.SafetensorError):
            return False

    def read_record(self) -> TrainingRecord | None:
        """Return training.json, or None if the training run has not ended."""
        return self._read_record("training.json", TrainingRecord)

    def write_record(self, record: TrainingRecord) -> None:
        """Write training.json. Call this last, since that file marks the run as finished."""
        self._write_record("training.json", record)

    def write_history(self, history: Sequence[HistoryRow]) -> None:
        """Write HISTORY_COLUMNS, and then a column for each other logged metric."""
        columns = list(dict.fromkeys([*HISTORY_COLUMNS, *(key for row in history for key in row)]))
        rows = ([row.get(column, "") for column in columns] for row in history)
        self._write_csv(self.history.name, columns, rows)

    def read_history(self) -> list[HistoryRow]:
        """Return the curves' rows, or an empty list if the file is missing or damaged."""
        try:
            rows = self._read_csv(self.history.name)
            return [{column: float(cell) for column, cell in row.items() if cell} for row in rows]
        except (TypeError, ValueError):
            return []
