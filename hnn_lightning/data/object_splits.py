"""Select the classes of a data set of labelled objects, and split their objects into pools."""

import functools
import itertools
from abc import abstractmethod
from typing import Any, Literal

from hnn_lightning.core.pairs import PointSet
from hnn_lightning.data.module import TrainableData
from hnn_lightning.data.object_settings import VALIDATION_HOLDOUT, ClassNames, ObjectSettings
from hnn_lightning.data.pair_pool import PairPool, index_landmarks
from hnn_lightning.errors import UserError, format_list, format_suggestion

MAX_LISTED_CLASSES = 30  # in an error message

ObjectsByClass = dict[str, list[PointSet]]
PoolSplit = Literal["training", "held-out", "test"]


class ObjectSplits[SettingsT: ObjectSettings](TrainableData[SettingsT]):
    """Decides which objects are for training, validation and testing. It draws nothing."""

    @abstractmethod
    def read_objects(self, *, training: bool) -> ObjectsByClass:
        """Read the training or the test objects."""

    @functools.cached_property
    def _object_cache(self) -> dict[bool, ObjectsByClass]:
        return {}

    def _get_objects(self, *, training: bool) -> ObjectsByClass:
        if training not in self._object_cache:
            self._object_cache[training] = self.read_objects(training=training)
        return self._object_cache[training]

    @property
    def _is_tuning(self) -> bool:
        """Whether the test pairs come from the held-out training objects."""
        return self.settings.split == "validation"

    def _select_training_classes(self) -> ObjectsByClass:
        objects = self._get_objects(training=True)
        return _select_classes(objects, self.settings.train.classes, "dataset.train.classes")

    def _select_test_objects(self) -> ObjectsByClass:
        objects = self._get_objects(training=self._is_tuning)
        selected = _select_classes(objects, self.settings.classes, "dataset.classes")
        if self._is_tuning:
            return {category: self._split_holdout(category)[1] for category in selected}
        return selected

    def check_settings(self) -> None:
        """Raise a UserError for an unknown class, or a backbone on sets that have features."""
        if self.backbone:
            objects = itertools.chain(*self._get_objects(training=False).values())
            if any(point_set.features is not None for point_set in objects):
                raise UserError(
                    f"features={self.backbone.name} would replace the data set's own features"
                )
        if self.settings.classes:
            self._select_test_objects()
        if self.settings.train.classes:
            self._select_training_classes()

    def images(self) -> list[Any]:
        """Return the images of the objects of the selected classes."""
        classes = [*self._select_training_classes().values(), *self._select_test_objects().values()]
        images = (point_set.image for point_set in itertools.chain(*classes))
        return [image for image in images if image is not None]

    def _split_holdout(self, category: str) -> tuple[list[PointSet], list[PointSet]]:
        """Return a class's training objects and its held-out objects, which are the last ones."""
        objects = self._get_objects(training=True)[category]
        holdout = self.settings.train.holdout
        held_out_count = max(2, round(holdout * len(objects))) if holdout else 0
        training_count = max(0, len(objects) - held_out_count)
        return objects[:training_count], objects[training_count:]

    def _make_pool(
        self, category: str, split: PoolSplit, objects: list[PointSet], **options: Any
    ) -> PairPool:
        """Return the usable pairs. `options` are further keyword arguments of `PairPool`."""
        return PairPool(category, split, objects, **options)

    @functools.cached_property
    def _training_pools(self) -> list[PairPool]:
        return [
            self._make_pool(category, "training", self._split_holdout(category)[0])
            for category in self._select_training_classes()
        ]

    @functools.cached_property
    def _held_out_pools(self) -> list[PairPool]:
        return [
            self._make_pool(category, "held-out", objects)
            for category in self._select_training_classes()
            if (objects := self._split_holdout(category)[1])
        ]

    @property
    def is_validation_held_out(self) -> bool:
        """Whether any class has held-out objects. Otherwise validation uses training objects."""
        return bool(self._held_out_pools)

    def _enable_holdout(self) -> None:
        is_explicit = dict(self._explicit_settings.get("train", {})).get("holdout") is not None
        if is_explicit or self.settings.train.holdout or self.settings.has_validation_split:
            return
        train = self.settings.train.model_copy(update={"holdout": VALIDATION_HOLDOUT})
        self.settings = self.settings.model_copy(update={"train": train})
        for cached_name in "_training_pools", "_held_out_pools", "_label_indices":
            vars(self).pop(cached_name, None)

    @property
    def label_count(self) -> int:
        """The number of distinct landmarks of the training classes."""
        return len(self._label_indices)

    @functools.cached_property
    def _label_indices(self) -> dict[tuple[str, str], int]:
        """The label of each class name and landmark name."""
        keys = {
            (pool.category, name)
            for pool in self._training_pools
            for point_set in pool.objects
            for name in index_landmarks(point_set)
        }
        return {key: index for index, key in enumerate(sorted(keys))}


def _select_classes(objects: ObjectsByClass, names: ClassNames, config_key: str) -> ObjectsByClass:
    """Return the named classes, or all, in their original order. Letter case may differ."""
    casefolded = {category.casefold(): category for category in objects}
    selected = set()
    for name in names or objects:
        category = name if name in objects else casefolded.get(name.casefold())
        if category is None:
            listing = f"; expected one of {format_list(list(objects), MAX_LISTED_CLASSES)}"
            advice = format_suggestion(name, objects) or listing
            raise UserError(f"{config_key} names the unknown class {name}{advice}")
        selected.add(category)
    return {category: objects[category] for category in objects if category in selected}
