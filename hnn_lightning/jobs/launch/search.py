"""Checks of hyperparameter searches, and what conf/search/optuna.yaml adds to Hydra's sweeper."""

import shlex
from collections.abc import Iterable
from pathlib import Path
from typing import Any

from hydra.experimental.callback import Callback
from omegaconf import DictConfig, OmegaConf

from hnn_lightning.errors import UserError
from hnn_lightning.jobs import console
from hnn_lightning.jobs.config.settings import Settings


def get_sampler_seed(storage: Any) -> int | None:
    """Return the sampler's seed, given `hydra.sweeper.storage`.

    An in-memory study resumes by replaying its trials, which needs a fixed seed. A stored study
    has those trials already, so each command needs a random seed to propose new ones.
    """
    return 0 if storage is None else None


def check_search_split(trials: Iterable[Settings], search_name: str) -> None:
    """Raise a UserError unless all trials of a hyperparameter search score validation pairs."""
    for settings in trials:
        group = "test_dataset" if settings.test_dataset else "dataset"
        if getattr(settings, group).arguments.get("split") != "validation":
            raise UserError(
                f"{search_name} must not see test pairs: it needs {group}.split=validation"
            )


def check_storage(sweeper: DictConfig) -> None:
    """Raise a UserError if each of several ranks would add its own trials to a stored study."""
    from hnn_lightning.jobs.launch.external import is_launched_externally  # imports torch

    if sweeper.get("storage") is not None and is_launched_externally():
        raise UserError(
            "hydra.sweeper.storage cannot be used under torchrun or srun, where each rank would "
            "sample different trials: start one process with trainer.devices=N or cluster=slurm"
        )


class BestTrialPrinter(Callback):
    """Prints the best trial, which the sweeper only logs and writes to a file."""

    def on_multirun_end(self, config: DictConfig, **kwargs: Any) -> None:
        """Print the trial's accuracy, and its parameters as overrides for a shell."""
        from hnn_lightning.jobs.launch.external import get_global_rank  # imports torch

        if get_global_rank() != 0:
            return
        summary: Any = OmegaConf.load(Path(config.hydra.sweep.dir, "optimization_results.yaml"))
        overrides = shlex.join(f"{key}={value}" for key, value in summary.best_params.items())
        console.log_info(
            f"Best trial, with validation accuracy {summary.best_value:.2%}: {overrides}"
        )
