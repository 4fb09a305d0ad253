"""The LightningModule, which trains any network and evaluates any matcher."""

import itertools
import os
import time
from collections import defaultdict
from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from contextlib import AbstractContextManager, nullcontext
from typing import Any, Self

import numpy as np
import torch
from pytorch_lightning import LightningModule
from torch import distributed
from torch.optim import Optimizer
from torch.optim.lr_scheduler import LRScheduler, ReduceLROnPlateau

from hnn_lightning.core.description import Description
from hnn_lightning.core.match import Match
from hnn_lightning.core.matcher import (
    Matcher,
    assign_pairs,
    check_input,
    prepare_pairs,
    split_into_batches,
)
from hnn_lightning.core.metrics import Prediction, compute_mean_metric
from hnn_lightning.core.pairs import PointPair
from hnn_lightning.data.module import PairData, TrainableData
from hnn_lightning.errors import UserError
from hnn_lightning.lightning_adapter import get_attached_datamodule
from hnn_lightning.migrations.checkpoints import add_stream_position
from hnn_lightning.models.learned import Criterion, LearnedMatcher, LoggedScalars
from hnn_lightning.models.weights import (
    DESCRIPTION_KEY,
    check_targets,
    load_weights,
    read_checkpoint,
)
from hnn_lightning.targets import MISSING, iter_targets
from hnn_lightning.training.batch import EvaluationBatch, TrainingBatch
from hnn_lightning.training.compilation import StepCompiler
from hnn_lightning.training.losses import make_criterion
from hnn_lightning.training.muon import Muon, update_parameters
from hnn_lightning.training.optimizers import make_builtin_scheduler, make_optimizer, make_scheduler
from hnn_lightning.training.ranks import register_group_cleanup
from hnn_lightning.training.recipe import OptimizerSettings, SchedulerSettings
from hnn_lightning.validation import translate_setting_errors

METRICS = ("accuracy", "precision", "f1")
RANGE_SAMPLE_SIZE = 100  # training pairs from which the coordinate range is measured
SIZE_SAMPLE_BATCHES = 32  # training batches from which the static shapes are chosen

SettingsOrFactory = Mapping[str, Any] | Callable[[Any], Any] | None


class MatchingModule(LightningModule):
    """Works with any Trainer, and with a `PairData` module or a loader of lists of pairs.

    It logs train/loss; val/ and test/ accuracy, precision and f1; and what the network logs.

    Args:
        network: The network to train. Any other Matcher can be validated, tested and predicted.
        loss: A name as in the setting `loss`, a `_target_` with its arguments, or a function of
            the logits, the truth and the mask.
        optimizer: The keys of the setting `optimizer`, or a factory that takes the parameters.
        scheduler: The keys of the setting `scheduler`, or a factory that takes the optimiser.
            By default, the learning rate warms up and then falls to 0 at the Trainer's last step.
        compile: Whether to compile the training step, or the name of a `torch.compile` backend.

    Attributes:
        predictions: Those of the latest validation or test, in pair order, on every process.
    """

    def __init__(
        self,
        network: Matcher,
        loss: str | Mapping[str, Any] | Criterion = "cross_entropy",
        optimizer: SettingsOrFactory = None,
        scheduler: SettingsOrFactory = None,
        *,
        compile: bool | str = False,
    ) -> None:
        super().__init__()
        if not isinstance(network, Matcher):
            raise UserError(
                f"{type(network).__name__} is not a Network or another Matcher; "
                "to compile a network, call its compile() method"
            )
        self.network = network
        backend = compile if isinstance(compile, str) else "inductor"
        self._compiler = StepCompiler(self._learned_network, backend) if compile else None
        self.criterion: Any = loss if callable(loss) or loss == MISSING else make_criterion(loss)
        self._optimizer = _validate_settings("optimizer", optimizer, OptimizerSettings)
        self._scheduler = _validate_settings("scheduler", scheduler, SchedulerSettings)
        self.save_hyperparameters(
            {
                "loss": MISSING if callable(loss) else loss,
                "optimizer": _dump_settings(self._optimizer),
                "scheduler": _dump_settings(self._scheduler),
            }
        )
        self.predictions: list[Prediction] = []
        # The predictions and the network's logged scalars, for each batch of this evaluation.
        self._evaluated_batches: list[tuple[list[Prediction], dict[str, float]]] = []

    @property
    def learning_rate(self) -> float:
        """The learning rate, which Lightning's Tuner may set. Unavailable with a factory."""
        return self._optimizer.call.get("lr", self._optimizer.learning_rate)

    @learning_rate.setter
    def learning_rate(self, rate: float) -> None:
        key = "lr" if "lr" in self._optimizer.call else "learning_rate"
        self._optimizer = self._optimizer.model_copy(update={key: rate})
        self.hparams["optimizer"] = _dump_settings(self._optimizer)

    def setup(self, stage: str) -> None:
        """Check the precision, and choose the static shapes before the loader's workers start."""
        register_group_cleanup()
        # The padding's logits would overflow, or the geometry fail.
        if self.trainer.precision in ("16-true", "bf16-true"):
            raise UserError(
                f"precision={self.trainer.precision} is unsupported: use bf16-mixed or 16-mixed"
            )
        data = getattr(self.trainer, "datamodule", None)
        if self._compiler and stage == "fit" and isinstance(data, TrainableData):
            indices = np.arange(SIZE_SAMPLE_BATCHES * data.batch_size).reshape(-1, data.batch_size)
            batches = (list(map(data.draw_training_pair, row)) for row in indices.tolist())
            self._compiler.fit_sizes(TrainingBatch.from_pairs(self.network, b) for b in batches)

    def forward(self, pairs: Sequence[PointPair]) -> list[Match]:
        """Match the pairs as one batch."""
        return assign_pairs(self.network, pairs, prepare_pairs(self.network, pairs))

    def group(self, pairs: Sequence[PointPair]) -> list[list[PointPair]]:
        """Split validation or test pairs into batches that suit the network and its device."""
        return split_into_batches(self.network, pairs)

    def collate(
        self, pairs: Sequence[PointPair], training: bool
    ) -> TrainingBatch | EvaluationBatch:
        """Make a batch of pairs. The data modules call this in their loaders' workers."""
        for pair in pairs:
            check_input(self.network, type(self.network).__name__, pair)
        if not training:
            return EvaluationBatch.from_pairs(self.network, pairs)
        batch = TrainingBatch.from_pairs(self.network, pairs)
        return self._compiler.pad_batch(batch) if self._compiler else batch

    def transfer_batch_to_device(
        self, batch: Any, device: torch.device, dataloader_idx: int
    ) -> Any:
        """Collate a plain list of pairs. In evaluation, the matcher moves the input itself."""
        if not isinstance(batch, TrainingBatch | EvaluationBatch):
            batch = self.collate(batch, self.trainer.training)
        if isinstance(batch, EvaluationBatch):
            return batch
        return self._learned_network.move_to_device(batch)

    def training_step(self, batch: TrainingBatch, batch_idx: int = 0) -> dict[str, Any]:
        """Return the loss, including auxiliary losses, and the logged values as "metrics"."""
        with self._learned_network.collect_scalars() as scalars:
            if self._compiler:
                accumulates = self.trainer.accumulate_grad_batches > 1
                loss = self._compiler.compute_loss(batch, self.criterion, accumulates=accumulates)
            else:
                loss = self._learned_network.loss(*batch, self.criterion)
        loss = sum(itertools.chain(*scalars.losses.values()), loss)
        values = scalars.reduce_values() | {"loss": loss.detach()}
        metrics = {f"train/{name}": value for name, value in values.items()}
        # Without a progress bar, the values need not leave the device.
        self.log_dict(metrics, prog_bar=self.trainer.progress_bar_callback is not None)
        return {"loss": loss, "metrics": metrics}

    def validation_step(
        self, batch: EvaluationBatch, batch_idx: int = 0, dataloader_idx: int = 0
    ) -> Any:
        """Return a prediction for each pair, and store them for the metrics."""
        collector: AbstractContextManager[LoggedScalars] = nullcontext(LoggedScalars({}, {}))
        if isinstance(self.network, LearnedMatcher):
            collector = self.network.collect_scalars()
        with collector as scalars:
            predictions = MatchingModule.predict_step(self, batch)
        values = {name: value.item() for name, value in scalars.reduce_values().items()}
        self._evaluated_batches.append((predictions, values))
        return predictions

    def test_step(self, batch: EvaluationBatch, batch_idx: int = 0, dataloader_idx: int = 0) -> Any:
        """Evaluate the batch like `validation_step`."""
        return MatchingModule.validation_step(self, batch)

    def predict_step(
        self, batch: EvaluationBatch, batch_idx: int = 0, dataloader_idx: int = 0
    ) -> list[Prediction]:
        """Return a prediction for each pair. The batch's duration is split evenly among them."""
        if not batch.pairs:
            return []
        start = time.perf_counter()
        matches = assign_pairs(self.network, batch.pairs, batch.inputs)
        seconds = (batch.seconds + time.perf_counter() - start) / len(matches)
        return [
            Prediction(pair, match.indices, seconds, match.scores, match.objective)
            for pair, match in zip(batch.pairs, matches, strict=True)
        ]

    def on_validation_epoch_start(self) -> None:
        """Discard the batches of an interrupted evaluation."""
        self._evaluated_batches = []

    on_test_epoch_start = on_validation_epoch_start

    def on_validation_epoch_end(self) -> None:
        """Log the metrics of all processes' pairs, and step any ReduceLROnPlateau."""
        self._log_metrics("val")
        if self.trainer.state.fn != "fit" or self.trainer.sanity_checking:
            return
        for config in self.trainer.lr_scheduler_configs:
            if isinstance(config.scheduler, ReduceLROnPlateau):
                logged = self.trainer.callback_metrics
                if config.monitor not in logged:
                    raise UserError(
                        f"scheduler.monitor must be one of {', '.join(logged)}, "
                        f"got {config.monitor}"
                    )
                value = self.trainer.strategy.broadcast(logged[config.monitor].item())
                config.scheduler.step(value)

    def on_test_epoch_end(self) -> None:
        """Log the metrics of all processes' pairs."""
        self._log_metrics("test")

    def _log_metrics(self, stage: str) -> None:
        batches_by_rank = [self._evaluated_batches] * self.trainer.world_size
        if self.trainer.world_size > 1:
            distributed.all_gather_object(batches_by_rank, self._evaluated_batches)
        self._evaluated_batches = []
        # The batches were distributed round-robin, so interleaving restores the pairs' order.
        interleaved = itertools.chain(*itertools.zip_longest(*batches_by_rank))
        self.predictions = []
        values_by_name: dict[str, list[float]] = defaultdict(list)
        for predictions, batch_values in filter(None, interleaved):
            self.predictions += predictions
            for name, batch_value in batch_values.items():
                values_by_name[name] += [batch_value] * len(predictions)
        means: dict[str, Any] = {name: np.mean(values) for name, values in values_by_name.items()}
        # A precision without any match counts as 0 here, since a monitor needs a number.
        means |= {name: compute_mean_metric(self.predictions, name) or 0.0 for name in METRICS}
        dtype = torch.float32 if self.device.type == "mps" else torch.float64
        for name, mean in means.items():
            value = torch.tensor(mean, dtype=dtype, device=self.device)
            self.log(f"{stage}/{name}", value, prog_bar=name == "accuracy", sync_dist=True)

    def configure_optimizers(self) -> Any:
        """Return the optimiser and its scheduler."""
        components = {
            "loss": self.criterion,
            "optimizer": self._optimizer,
            "scheduler": self._scheduler,
        }
        for name, settings in components.items():
            if settings == MISSING:
                raise UserError(f"the checkpoint's {name} was a function: pass {name}= again")
        if callable(self._optimizer):
            optimizer_settings = OptimizerSettings()
            optimizer = self._optimizer(self.parameters())
        else:
            optimizer_settings = self._optimizer
            optimizer = make_optimizer(self.parameters(), optimizer_settings)

        scheduler_settings = SchedulerSettings()
        if callable(self._scheduler):
            scheduler = self._scheduler(optimizer)
        elif self._scheduler.target:
            scheduler_settings = self._scheduler
            scheduler = make_scheduler(optimizer, scheduler_settings)
        else:
            steps = self.trainer.estimated_stepping_batches
            scheduler = make_builtin_scheduler(optimizer, optimizer_settings, steps)
            if self._compiler and isinstance(optimizer, Muon):  # others may schedule the momentum
                optimizer.compiled_update = self._compiler.compile_function(update_parameters)
        config = {"scheduler": scheduler, "interval": scheduler_settings.interval}
        if isinstance(scheduler, ReduceLROnPlateau):
            config |= {"interval": "epoch", "monitor": scheduler_settings.monitor, "strict": False}
        return {"optimizer": optimizer, "lr_scheduler": config}

    def lr_scheduler_step(self, scheduler: Any, metric: Any) -> None:
        """Step any scheduler except ReduceLROnPlateau, which steps after each validation."""
        if not isinstance(scheduler, ReduceLROnPlateau):
            scheduler.step()

    def on_fit_start(self) -> None:
        """Record the training data in the network's description, and thereby in its files."""
        data = getattr(self.trainer, "datamodule", None)
        if isinstance(data, PairData):
            self._add_trained_on(data.compute_fingerprints(training=True))
        if isinstance(data, TrainableData):
            pairs = map(data.draw_training_pair, range(RANGE_SAMPLE_SIZE))
            point_sets = (point_set.points for pair in pairs for point_set in pair.sets)
            network = self._learned_network
            network.description = network.description.with_coordinate_range(point_sets)

    def _add_trained_on(self, fingerprints: Iterable[str]) -> None:
        network = self._learned_network
        network.description = network.description.with_trained_on(fingerprints)

    def on_save_checkpoint(self, checkpoint: dict[str, Any]) -> None:
        """Describe the network, so that `checkpoint=` and `match` can read the file."""
        checkpoint[DESCRIPTION_KEY] = self._learned_network.description.to_json()

    def on_load_checkpoint(self, checkpoint: dict[str, Any]) -> None:
        """Restore `trained_on`, and give format 1 its position in the stream of training pairs."""
        if DESCRIPTION_KEY in checkpoint:
            self._add_trained_on(Description.from_json(checkpoint[DESCRIPTION_KEY]).trained_on)
        if datamodule := get_attached_datamodule(self):
            add_stream_position(checkpoint, type(datamodule).__qualname__)

    @classmethod
    def load_from_checkpoint(  # type: ignore[override]
        cls,
        checkpoint_path: str | os.PathLike[str],
        map_location: Any = None,
        trusted: Collection[str] = (),
        **arguments: Any,
    ) -> Self:
        """Build the module that a checkpoint describes. Nothing is unpickled.

        `arguments` replace the constructor's stored ones. Pass `network=` if it was built from
        objects, such as an encoder, not from plain values. `trusted` is as in `load_weights`.
        """
        if "network" not in arguments:
            arguments["network"] = load_weights(checkpoint_path, trusted).build().train()
        stored = read_checkpoint(checkpoint_path).get(cls.CHECKPOINT_HYPER_PARAMS_KEY, {})
        restored = {key: value for key, value in stored.items() if key not in arguments}
        check_targets(checkpoint_path, iter_targets(restored), Optimizer | LRScheduler, trusted)
        arguments["weights_only"] = True
        return super().load_from_checkpoint(os.fspath(checkpoint_path), map_location, **arguments)

    @property
    def _learned_network(self) -> LearnedMatcher:
        if not isinstance(self.network, LearnedMatcher):
            raise UserError(f"{type(self.network).__name__} has no weights to train or to save")
        return self.network


def _validate_settings(name: str, settings: SettingsOrFactory, settings_type: Any) -> Any:
    """Return a mapping or None as a `settings_type`, and a factory or MISSING unchanged."""
    if callable(settings) or settings == MISSING:
        return settings
    with translate_setting_errors(name):
        return settings_type.model_validate(settings or {})


def _dump_settings(settings: Any) -> Any:
    """Return settings as JSON values, or MISSING for a factory, which cannot be stored."""
    is_settings = isinstance(settings, OptimizerSettings | SchedulerSettings)
    return settings.model_dump(mode="json", by_alias=True) if is_settings else MISSING
