"""Draw perturbed pairs of labelled objects. A pair is two objects of one class."""

import itertools
import math
from abc import abstractmethod
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
from numpy.random import Generator

from hnn_lightning.arrays import Points, Reals
from hnn_lightning.core.pairs import UNKNOWN, Assumptions, PointPair, PointSet
from hnn_lightning.data.distortions import (
    add_noise,
    make_shuffled_group,
    replace_points,
    rotate_randomly,
    sample_outlier_features,
    shuffled_pair,
    uniform_outliers,
)
from hnn_lightning.data.object_settings import ObjectSettings
from hnn_lightning.data.object_splits import ObjectSplits, PoolSplit
from hnn_lightning.data.pair_pool import (
    MIN_COMMON_LANDMARKS,
    PairPool,
    align_landmarks,
    index_landmarks,
)
from hnn_lightning.errors import UserError

MAX_EXHAUSTIVE_PAIRS = 100_000  # per class, with test_pairs="all"


class Perturbation(NamedTuple):
    """The random changes to one set of a pair."""

    outlier_count: int
    noise: float = 0.0  # in RMS radii
    max_degrees: float = 0.0  # of rotation
    is_labelled: bool = False  # whether the set gets `labels`, which reveal the truth


class ObjectData[SettingsT: ObjectSettings](ObjectSplits[SettingsT]):
    """Labelled objects. A subclass implements `read_objects` and `max_landmark_count`.

    An object is a PointSet with landmark names. Within a class, one name is one landmark. A point
    without a name is of unknown identity: the matcher gets it, and it counts in no loss or score.
    """

    @property
    def assumptions(self) -> Assumptions:
        """The assumptions that hold for every unperturbed test pair."""
        return Assumptions()

    @property
    @abstractmethod
    def max_landmark_count(self) -> int:
        """An upper bound on the number of landmarks of an object."""

    @property
    def common_only(self) -> bool:
        """Whether a pair omits the landmarks that only one of its objects has."""
        return self.settings.protocol != "unfiltered"

    @property
    def _unfiltered_fraction(self) -> float:
        fraction = self.settings.train.unfiltered
        return float(not self.common_only) if fraction is None else fraction

    @property
    def is_partial(self) -> bool:
        """Whether `protocol` or `train.unfiltered` asks for unfiltered training pairs."""
        return bool(self.settings.train.unfiltered)

    def sample_outliers(
        self, point_set: PointSet, inliers: Points, count: int, rng: Generator
    ) -> Points:
        """Return (count, d) outliers for an object, uniform in the bounding box of `inliers`."""
        return uniform_outliers(inliers, count, rng)

    def get_example_set(self) -> PointSet:
        """Return the first training object, so that no other needs descriptors yet."""
        source, _ = self._training_pools[0][0]
        features = self._get_landmark_descriptors(source, [0])
        if features is None:
            return self.add_descriptors(source)
        return PointSet(source.points[:1], features)

    def draw(self, rng: Generator, validation: bool) -> PointPair:
        """Draw a pair of a random class; for validation, from the held-out objects if any exist."""
        train = self.settings.train
        is_held_out = validation and self.is_validation_held_out
        pools = self._held_out_pools if is_held_out else self._training_pools
        pool = pools[rng.integers(len(pools))]
        source_outlier_count = int(rng.integers(*train.source_outliers, endpoint=True))
        target_outlier_count = int(rng.integers(*train.outliers, endpoint=True))
        perturbations = (
            Perturbation(source_outlier_count, is_labelled=not validation),
            Perturbation(target_outlier_count, 0.0, train.rotation, is_labelled=not validation),
        )
        max_inlier_count = None
        if train.most_inliers:
            max_inlier_count = int(rng.integers(*train.most_inliers, endpoint=True))
        fraction = self._unfiltered_fraction
        common_only = rng.random() >= fraction if 0 < fraction < 1 else not fraction
        objects = pool.sample_pair(rng)
        pair = self._make_pair(
            pool, objects, perturbations, rng, max_inlier_count, common_only=common_only
        )
        match_all = common_only and not (source_outlier_count and target_outlier_count)
        return pair._replace(assumptions=Assumptions(match_all=match_all))

    def test_pairs(self) -> list[PointPair]:
        """Return `test_pairs` pairs of each class, with outliers, noise and rotation.

        The pairs of a class do not depend on which other classes are selected.
        """
        settings = self.settings
        all_classes = list(self._get_objects(training=self._is_tuning))
        split: PoolSplit = "held-out" if self._is_tuning else "test"
        # Unfiltered sets keep their sizes, so that one common landmark suffices for a score.
        min_common = 1 if settings.protocol == "unfiltered" else MIN_COMMON_LANDMARKS
        options = {"self_pairs": settings.self_pairs, "min_common": min_common}
        pools = [
            self._make_pool(category, split, objects, **options)
            for category, objects in self._select_test_objects().items()
        ]
        assumptions = settings.filter_assumptions(self.assumptions)
        keeps_all_landmarks = settings.protocol == "unfiltered" or self.sets > 2
        if keeps_all_landmarks and not all(pool.has_identical_landmarks for pool in pools):
            assumptions = assumptions._replace(match_all=False)
        generate = self._generate_test_groups if self.sets > 2 else self._generate_test_pairs
        perturbation = Perturbation(settings.outliers, settings.noise, settings.rotation)
        return [
            pair._replace(assumptions=assumptions)
            for pool in pools
            for pair in generate(pool, all_classes.index(pool.category), perturbation)
        ]

    def _generate_test_pairs(
        self, pool: PairPool, class_index: int, perturbation: Perturbation
    ) -> Iterator[PointPair]:
        is_exhaustive = self.settings.test_pairs == "all"
        if is_exhaustive and len(pool) > MAX_EXHAUSTIVE_PAIRS:
            raise UserError(
                f"test_pairs=all gives {len(pool):,} pairs of the class {pool.category}, "
                f"expected at most {MAX_EXHAUSTIVE_PAIRS:,}"
            )
        perturbations = Perturbation(self.settings.source_outlier_count), perturbation
        for index in range(len(pool) if is_exhaustive else int(self.settings.test_pairs)):
            rng = self.test_rng(class_index, index)
            objects = pool[index] if is_exhaustive else pool.sample_pair(rng)
            yield self._make_pair(pool, objects, perturbations, rng, common_only=self.common_only)

    def _generate_test_groups(
        self, pool: PairPool, class_index: int, perturbation: Perturbation
    ) -> Iterator[PointPair]:
        """Yield the pairs of enough groups to reach `test_pairs`. Every set is perturbed."""
        objects = [obj for obj in pool.objects if len(obj.points) >= MIN_COMMON_LANDMARKS]
        if self.sets > len(objects):
            raise UserError(
                f"dataset.sets={self.sets}, and the class {pool.category} has only "
                f"{len(objects)} objects in its test split"
            )
        names = dict.fromkeys(itertools.chain(*map(index_landmarks, pool.objects)))
        landmark_ids = {name: index for index, name in enumerate(names)}
        group_count = math.ceil(int(self.settings.test_pairs) / math.comb(self.sets, 2))
        for group_index in range(group_count):
            rng = self.test_rng(class_index, group_index)
            point_sets = []
            labels = []
            for object_index in rng.choice(len(objects), self.sets, replace=False):
                point_set = objects[object_index]
                rows = list(range(len(point_set.points)))
                perturbed = self._perturb_object(pool, point_set, rows, perturbation, rng)
                point_sets.append(self.add_descriptors(perturbed))  # once for all its pairs
                ids = [landmark_ids.get(name, UNKNOWN) for name in point_set.landmarks or ()]
                labels.append(np.array(ids + [-1] * perturbation.outlier_count))
            yield from make_shuffled_group(point_sets, labels, rng, pool.category)

    def _perturb_object(
        self,
        pool: PairPool,
        point_set: PointSet,
        rows: list[int],
        perturbation: Perturbation,
        rng: Generator,
    ) -> PointSet:
        """Return `rows` and then outliers, without the landmark names, which reveal the truth."""
        inliers = point_set.points[rows]
        outliers = self.sample_outliers(point_set, inliers, perturbation.outlier_count, rng)
        points = np.vstack([add_noise(inliers, perturbation.noise, rng), outliers])
        features = point_set.features
        if features is not None:
            donors = [other.features for other in pool.objects if other is not point_set]
            padding = sample_outlier_features(features, donors or [features], len(outliers), rng)
            features = np.vstack([features[rows], padding])
        elif not (perturbation.outlier_count or perturbation.noise):
            features = self._get_landmark_descriptors(point_set, rows)
        labels = None
        if perturbation.is_labelled:
            keys = [(pool.category, (point_set.landmarks or ())[row]) for row in rows]
            indices = [self._label_indices.get(key, UNKNOWN) for key in keys]
            labels = np.array(indices + [-1] * len(outliers))
        hyperedges = point_set.hyperedges
        if hyperedges is not None:
            hyperedges = hyperedges.select_nodes(np.array(rows), len(point_set.points))
        perturbed = PointSet(
            points,
            features,
            image=point_set.image,
            name=point_set.name,
            hyperedges=hyperedges,
            labels=labels,
        )
        if not perturbation.max_degrees:
            return perturbed
        # Descriptors are extracted first, because rotated points no longer index the image.
        rotated = rotate_randomly(points, perturbation.max_degrees, rng)
        return replace_points(self.add_descriptors(perturbed), rotated)

    def _get_landmark_descriptors(self, point_set: PointSet, rows: list[int]) -> Reals | None:
        """Return the descriptors of unperturbed landmarks, or None to sample the image's grid."""
        return None

    def _make_pair(
        self,
        pool: PairPool,
        objects: tuple[PointSet, PointSet],
        perturbations: tuple[Perturbation, Perturbation],
        rng: Generator,
        max_inlier_count: int | None = None,
        *,
        common_only: bool,
    ) -> PointPair:
        """Make a pair. Both `objects` and `perturbations` are (source, target)."""
        source, target = objects
        rows = align_landmarks(source, target, rng, max_inlier_count, common_only=common_only)
        source = self._perturb_object(pool, source, rows.source, perturbations[0], rng)
        target = self._perturb_object(pool, target, rows.target, perturbations[1], rng)
        return shuffled_pair(
            source, target, rng, pool.category, common=rows.common_count, unknown=rows.unknown
        )

    def largest_training_pair(self) -> tuple[int, int]:
        """Return upper bounds on the source and target sizes of a training pair."""
        train = self.settings.train
        inlier_count = self.max_landmark_count
        if train.most_inliers and not self._unfiltered_fraction:
            inlier_count = min(inlier_count, train.most_inliers[1])
        return inlier_count + train.source_outliers[1], inlier_count + train.outliers[1]

    def largest_test_pair(self) -> tuple[int, int]:
        """Return upper bounds on the source and target sizes of a test pair."""
        source_size = self.max_landmark_count + self.settings.source_outlier_count
        return source_size, self.max_landmark_count + self.settings.outliers
