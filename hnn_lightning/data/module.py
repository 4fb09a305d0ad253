"""The base classes of all data modules: settings, random streams and loaders."""

import functools
from abc import ABC, abstractmethod
from collections.abc import Iterable
from pathlib import Path
from typing import Any, ClassVar, Literal

import numpy as np
from pydantic import Field, NonNegativeFloat, NonNegativeInt, PositiveInt
from pytorch_lightning import LightningDataModule
from torch.utils.data import DataLoader

from hnn_lightning.core.pairs import Assumptions, PointPair, PointSet
from hnn_lightning.data.distortions import Augmentation, add_noise
from hnn_lightning.data.download import get_default_data_directory
from hnn_lightning.data.loading import create_evaluation_loader, create_training_loader
from hnn_lightning.errors import UserError
from hnn_lightning.features.backbones import Backbone
from hnn_lightning.features.descriptors import cache_descriptor_grids, extract_descriptors
from hnn_lightning.lightning_adapter import count_started_batches
from hnn_lightning.validation import Seed, StrictModel

# The first entry of each seed, so that equal user seeds never give a test pair to training.
TRAINING_STREAM = 0
VALIDATION_STREAM = 1
TEST_STREAM = 2
TUNING_STREAM = 3  # the test pairs of split="validation"

MAX_UPRIGHT_DEGREES = 30  # the maximum relative rotation of two sets that count as upright

Split = Literal["test", "validation"]
SourceOutliers = NonNegativeInt | Literal["same"]  # "same": as many as the target has


class TrainingDraws(StrictModel):
    """The base of `dataset.train`, which holds every data setting that affects training."""

    augment: Augmentation = Augmentation()
    validation_pairs: PositiveInt = 100


class DataSettings(StrictModel):
    """The test condition, the seeds and the data directory."""

    data_dir: Path = Field(default_factory=get_default_data_directory)
    seed: Seed = 0  # of the training pairs alone
    test_seed: Seed = 0
    outliers: NonNegativeInt = 0  # the outlier count of a test target
    noise: NonNegativeFloat = 0.0  # the standard deviation of the noise on a test target

    @property
    def source_outlier_count(self) -> int:
        """The outlier count of a test source, if the subclass has a field `source_outliers`."""
        count = getattr(self, "source_outliers", 0)
        return self.outliers if count == "same" or self._is_multiway else int(count)

    @property
    def _is_multiway(self) -> bool:
        """Whether sets are matched in groups, in which each is perturbed like a target."""
        return getattr(self, "sets", 2) > 2

    def filter_assumptions(self, assumptions: Assumptions) -> Assumptions:
        """Return those of `assumptions` that still hold with the outliers and any `rotation`."""
        max_degrees = getattr(self, "rotation", 0) * (2 if self._is_multiway else 1)
        return assumptions._replace(
            upright=assumptions.upright and max_degrees <= MAX_UPRIGHT_DEGREES,
            match_all=assumptions.match_all and not (self.outliers and self.source_outlier_count),
        )


class PairData[SettingsT: DataSettings](LightningDataModule, ABC):
    """A data set of test pairs. A subclass implements `test_pairs` and `largest_test_pair`.

    Args:
        batch_size: Training pairs per process and step. The matcher sizes the test batches.
        num_workers: Loader processes per device.
        backbone: Extracts each point's descriptor from its set's image, as in `features=`.
        settings: The fields of the class's `Settings`.
    """

    Settings: ClassVar[type[DataSettings]] = DataSettings
    y_down = False  # whether the y axis of plots points down, as in pixel coordinates

    def __init__(
        self,
        *,
        batch_size: int = 8,
        num_workers: int = 0,
        backbone: Backbone | None = None,
        **settings: Any,
    ) -> None:
        super().__init__()
        self.settings: SettingsT = self.Settings(**settings)  # type: ignore[assignment]
        self._explicit_settings = settings
        self.batch_size = batch_size
        self.num_workers = num_workers
        self.backbone = backbone
        self.assumption_overrides: dict[str, Any] = {}  # applied to every test pair

    @property
    def is_public(self) -> bool:
        """Whether W&B may receive the data. A user's class is private unless it overrides this."""
        return type(self).__module__.startswith("hnn_lightning.")

    @property
    def dimensions(self) -> int:
        """The number of coordinates per point, passed to a model that has this argument."""
        return getattr(self.settings, "dimensions", 2)

    @property
    def sets(self) -> int:
        """The number of jointly matched sets. Above 2, pairs come from `make_shuffled_group`."""
        return getattr(self.settings, "sets", 2)

    def images(self) -> list[Any]:
        """Return the images of all sets, so that their descriptors can be cached in advance."""
        return []

    def setup(self, stage: str) -> None:
        """Fill the descriptor cache, on the Trainer's device."""
        self.cache_descriptors(str(self.trainer.strategy.root_device) if self.trainer else "cpu")

    def cache_descriptors(self, device: str) -> None:
        """Fill the descriptor cache, which the loaders' workers then only read."""
        if self.backbone:
            cache_descriptor_grids(self.images(), self.backbone, device)

    def add_descriptors(self, point_set: PointSet) -> PointSet:
        """Return the set with the backbone's descriptors, unless it already has features."""
        if self.backbone and point_set.features is None:
            return extract_descriptors(point_set, self.backbone)
        return point_set

    def files(self) -> list[Path]:
        """Return every file that the pairs come from, or raise a UserError if one is missing."""
        return []

    def compute_fingerprints(self, training: bool) -> dict[str, str]:
        """Return the names of the training or the test objects, by a digest of their content.

        Weights store the training digests, so that no job tests them on those objects. A data set
        with a fixed split needs none.
        """
        return {}

    def check_settings(self) -> None:
        """Raise a UserError if the settings conflict with the files. Called after downloading."""

    def get_reading_rules(self) -> Any:
        """Return the plain values that affect training pairs, other than `train` and the files."""
        return None

    @abstractmethod
    def test_pairs(self) -> list[PointPair]:
        """Return the pairs of the test condition, drawn with `test_rng`, with their assumptions."""

    @abstractmethod
    def largest_test_pair(self) -> tuple[int, int]:
        """Return upper bounds on the source and target sizes, for an early memory check."""

    def test_rng(self, *key: int) -> np.random.Generator:
        """Return a generator that depends on `key` and the test seed, and on nothing else."""
        is_tuning = getattr(self.settings, "split", "test") == "validation"
        stream = TUNING_STREAM if is_tuning else TEST_STREAM
        return np.random.default_rng([stream, self.settings.test_seed, *key])

    @functools.cached_property
    def loaded_test_pairs(self) -> list[PointPair]:
        """The test pairs as the loaders yield them, with descriptors and assumption overrides."""
        pairs = [pair.map_sets(self.add_descriptors) for pair in self.test_pairs()]
        return [
            pair._replace(assumptions=pair.assumptions._replace(**self.assumption_overrides))
            for pair in pairs
        ]

    def test_dataloader(self) -> DataLoader[Any]:
        """Load each test pair once, however many processes there are."""
        return create_evaluation_loader(self.loaded_test_pairs, self.trainer, self.num_workers)

    def predict_dataloader(self) -> DataLoader[Any]:
        """Load the test pairs."""
        return self.test_dataloader()


class TrainableData[SettingsT: DataSettings](PairData[SettingsT]):
    """A data set that also has an infinite stream of training pairs, from `draw`.

    Its `Settings` have a field `train`, of type TrainingDraws, for all that affects those pairs.
    """

    _resumed_batch_count = 0

    @abstractmethod
    def draw(self, rng: np.random.Generator, validation: bool) -> PointPair:
        """Draw one training or validation pair, from `rng` and the settings of `train` alone."""

    @abstractmethod
    def largest_training_pair(self) -> tuple[int, int]:
        """Return upper bounds on the source and target sizes of a training pair."""

    @property
    def is_validation_held_out(self) -> bool:
        """Whether the validation pairs are independent of the training pairs' objects."""
        return True

    def require_held_out_split(self, consumers: Iterable[Any]) -> None:
        """Hold out validation objects if a callback or scheduler monitors a validation metric."""
        if _find_validation_monitor(consumers):
            self._enable_holdout()

    def _enable_holdout(self) -> None:
        """Change the default split so that `is_validation_held_out` holds, without reading data."""

    def check_held_out(self, consumers: Iterable[Any]) -> None:
        """Raise a UserError if a callback or scheduler would select on the training objects."""
        monitor = _find_validation_monitor(consumers)
        if monitor and not self.is_validation_held_out:
            raise UserError(
                f"monitor={monitor} would select on the training objects: it needs "
                "dataset.train.holdout above 0, and a class with at least 4 training objects"
            )

    def _prepare_split(self) -> None:
        """Hold out and check validation objects for a plain Trainer, as planning does for a job."""
        if self.trainer and self.trainer.state.fn == "fit":
            callbacks = self.trainer.callbacks  # type: ignore[attr-defined]
            consumers = [*callbacks, *self.trainer.lr_scheduler_configs]
            self.require_held_out_split(consumers)
            self.check_held_out(consumers)

    @property
    def feature_size(self) -> int:
        """The number of features per point, passed to a model that has this argument."""
        features = self.get_example_set().features
        return 0 if features is None else features.shape[1]

    @property
    def label_count(self) -> int:
        """The number of distinct `PointSet.labels`, passed to a model that has this argument."""
        return 0

    @property
    def is_partial(self) -> bool:
        """Whether the training protocol calls for unmatched points: the default of `partial`."""
        return False

    def get_example_set(self) -> PointSet:
        """Return a training set that shows which features and hyperedges the data has."""
        return self.draw_training_pair(0).source_set

    @property
    def _training_settings(self) -> TrainingDraws:
        return self.settings.train  # type: ignore[attr-defined]

    def draw_training_pair(self, index: int) -> PointPair:
        """Return an augmented pair of the stream. It depends on the seed and `index` alone."""
        rng = np.random.default_rng([TRAINING_STREAM, self.settings.seed, index])
        pair = self.draw(rng, validation=False)
        augmentation = self._training_settings.augment
        if self.backbone and augmentation.descriptor_jitter:
            pair = pair.map_sets(lambda point_set: self._add_jittered_descriptors(point_set, rng))
        return augmentation.augment_pair(pair.map_sets(self.add_descriptors), rng)

    def _add_jittered_descriptors(self, point_set: PointSet, rng: np.random.Generator) -> PointSet:
        if point_set.image is None:
            return point_set
        jitter = self._training_settings.augment.descriptor_jitter
        points = add_noise(point_set.pixel_coordinates, jitter, rng)
        jittered = self.add_descriptors(point_set._replace(points=points, features=None))
        return point_set._replace(features=jittered.features)

    def validation_pairs(self) -> list[PointPair]:
        """Return the validation pairs, which are not augmented, and the same for every seed."""
        pairs = []
        for index in range(self._training_settings.validation_pairs):
            rng = np.random.default_rng([VALIDATION_STREAM, index])
            pairs.append(self.draw(rng, validation=True).map_sets(self.add_descriptors))
        return pairs

    def train_dataloader(self) -> DataLoader[Any]:
        """Load the stream, from a checkpoint's position if resuming. No pair is repeated."""
        self._prepare_split()
        start_batch = self._resumed_batch_count
        self._resumed_batch_count = 0
        return create_training_loader(
            self.draw_training_pair, self.batch_size, start_batch, self.trainer, self.num_workers
        )

    def val_dataloader(self) -> DataLoader[Any]:
        """Load each validation pair once, however many processes there are."""
        self._prepare_split()
        return create_evaluation_loader(self.validation_pairs(), self.trainer, self.num_workers)

    def state_dict(self) -> dict[str, Any]:
        """Return the position in the stream, for a checkpoint."""
        return {"batches_done": count_started_batches(self.trainer)}

    def load_state_dict(self, state_dict: dict[str, Any]) -> None:
        """Restore the position in the stream, if a training run is being resumed."""
        if self.trainer and self.trainer.state.fn == "fit":
            self._resumed_batch_count = state_dict["batches_done"]


def _find_validation_monitor(consumers: Iterable[Any]) -> str | None:
    monitors = (str(getattr(consumer, "monitor", None)) for consumer in consumers)
    return next((monitor for monitor in monitors if monitor.startswith("val")), None)
