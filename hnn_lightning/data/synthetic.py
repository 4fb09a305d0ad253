"""Gaussian point clouds: target = linear map of the source + noise, and outliers from N(0, 1)."""

import math
from typing import Annotated

import numpy as np
from pydantic import Field, NonNegativeFloat, PositiveFloat, PositiveInt

from hnn_lightning.arrays import Reals
from hnn_lightning.core.pairs import Assumptions, PointPair, PointSet
from hnn_lightning.data.distortions import make_shuffled_group, shuffled_pair
from hnn_lightning.data.module import (
    DataSettings,
    SourceOutliers,
    Split,
    TrainableData,
    TrainingDraws,
)
from hnn_lightning.geometry.transforms import make_rotation, sample_rotation
from hnn_lightning.validation import (
    Counts,
    Degrees,
    Dimensions,
    PointCount,
    PointCounts,
    Range,
    SetCount,
)


class SyntheticDraws(TrainingDraws):
    """The ranges from which each synthetic training pair's condition is drawn."""

    inliers: PointCounts = (6, 14)
    outliers: Counts = (0, 20)
    source_outliers: Counts = (0, 0)
    skew: Annotated[float, Field(ge=1)] = 1.0  # above 1, low outlier counts are more probable
    noise: Range[NonNegativeFloat] = (0.0, 0.2)
    scale: Range[PositiveFloat] = (0.9, 1.6)
    rotation: Degrees = 0.0
    affine: Range[NonNegativeFloat] = (0.0, 0.0)


class SyntheticSettings(DataSettings):
    """The keyword arguments of `Synthetic`."""

    noise: NonNegativeFloat = 0.05
    dimensions: Dimensions = 2
    sets: SetCount = 2
    inliers: PointCount = 20
    source_outliers: SourceOutliers = 0
    scale: PositiveFloat = 1.0
    rotation: Degrees = 0.0
    affine: NonNegativeFloat = 0.0
    test_pairs: PositiveInt = 100
    split: Split = "test"
    train: SyntheticDraws = SyntheticDraws()


def make_synthetic_pair(
    inliers: int,
    outliers: int,
    noise: float,
    scale: float,
    rng: np.random.Generator,
    name: str = "",
    *,
    source_outliers: int = 0,
    rotation: float = 0.0,
    affine: float = 0.0,
    dimensions: int = 2,
) -> PointPair:
    """Make a shuffled pair of Gaussian points and their noisy image under a linear map.

    `Synthetic` documents the parameters. `name` is appended to the names of both sets.
    """
    source = rng.normal(size=(inliers, dimensions))
    errors = noise * rng.normal(size=source.shape)
    target_outliers = rng.normal(size=(outliers, dimensions))
    linear_map = _sample_linear_map(dimensions, scale, rotation, affine, rng)
    target = np.vstack([source @ linear_map + errors, target_outliers])
    source = np.vstack([source, rng.normal(size=(source_outliers, dimensions))])
    names = f"source {name}", f"target {name}"
    return shuffled_pair(source, target, rng, "synthetic", *names, common=inliers)


def _sample_linear_map(
    dimensions: int, scale: float, max_degrees: float, affine: float, rng: np.random.Generator
) -> Reals:
    if not (max_degrees or affine):
        return scale * np.eye(dimensions)
    is_2d = dimensions == 2
    axes = make_rotation(rng.uniform(0, np.pi)) if is_2d else sample_rotation(dimensions, rng)
    anisotropic_scale = np.diag([1 + affine, 1 / (1 + affine), 1][:dimensions])
    rotation = sample_rotation(dimensions, rng, np.radians(max_degrees))
    return scale * axes @ anisotropic_scale @ axes.T @ rotation


class Synthetic(TrainableData[SyntheticSettings]):
    """Gaussian point clouds, whose target is a linear map of the source plus noise.

    Nothing is downloaded. The arguments from `sets` to `test_pairs` describe the test.

    Args:
        dimensions: 2 or 3.
        sets: If above 2, the number of targets of one source that `match_many` matches jointly.
        inliers: The number of corresponding points.
        outliers, source_outliers: The numbers of outliers from N(0, 1) in the target and source.
        noise: The standard deviation of the noise on each of the target's coordinates.
        scale: The scale of the target relative to the source.
        rotation: The maximum rotation of the target, in degrees.
        affine: The target is scaled by 1 + this along a random axis, and by the inverse across it.
        test_pairs: The number of test pairs.
        train: The settings of the training pairs: the fields of `SyntheticDraws`.
    """

    Settings = SyntheticSettings

    def draw(self, rng: np.random.Generator, validation: bool) -> PointPair:
        """Draw a pair whose sizes, noise and linear map come from the ranges in `train`."""
        train = self.settings.train
        inlier_count = int(rng.integers(*train.inliers, endpoint=True))
        min_outliers, max_outliers = train.outliers
        quantile = rng.random() ** train.skew
        return make_synthetic_pair(
            inliers=inlier_count,
            outliers=min_outliers + int((max_outliers - min_outliers + 1) * quantile),
            noise=rng.uniform(*train.noise),
            scale=rng.uniform(*train.scale),
            source_outliers=int(rng.integers(*train.source_outliers, endpoint=True)),
            rotation=train.rotation,
            affine=rng.uniform(*train.affine) if any(train.affine) else 0.0,
            dimensions=self.dimensions,
            rng=rng,
        )

    def test_pairs(self) -> list[PointPair]:
        """Return the pairs of the test condition, with the assumptions that hold for it."""
        settings = self.settings
        if self.sets > 2:
            group_count = math.ceil(settings.test_pairs / math.comb(self.sets, 2))
            pairs = [pair for index in range(group_count) for pair in self._make_test_group(index)]
        else:
            pairs = [self._make_test_pair(index) for index in range(settings.test_pairs)]
        assumptions = settings.filter_assumptions(Assumptions(upright=True, match_all=True))
        return [pair._replace(assumptions=assumptions) for pair in pairs]

    def _make_test_pair(self, index: int) -> PointPair:
        settings = self.settings
        return make_synthetic_pair(
            settings.inliers,
            settings.outliers,
            settings.noise,
            settings.scale,
            self.test_rng(index),
            str(index),
            source_outliers=settings.source_outlier_count,
            rotation=settings.rotation,
            affine=settings.affine,
            dimensions=self.dimensions,
        )

    def _make_test_group(self, index: int) -> list[PointPair]:
        settings = self.settings
        rng = self.test_rng(index)
        source = rng.normal(size=(settings.inliers, self.dimensions))
        point_sets = []
        for set_index in range(self.sets):
            linear_map = _sample_linear_map(
                self.dimensions, settings.scale, settings.rotation, settings.affine, rng
            )
            inliers = source @ linear_map + settings.noise * rng.normal(size=source.shape)
            outliers = rng.normal(size=(settings.outliers, self.dimensions))
            name = f"set {set_index} of {index}"
            point_sets.append(PointSet(np.vstack([inliers, outliers]), name=name))
        labels = np.append(np.arange(settings.inliers), np.full(settings.outliers, -1))
        return make_shuffled_group(point_sets, [labels] * self.sets, rng, "synthetic")

    def largest_training_pair(self) -> tuple[int, int]:
        """Return the maximum source and target sizes of a training pair."""
        train = self.settings.train
        return train.inliers[1] + train.source_outliers[1], train.inliers[1] + train.outliers[1]

    def largest_test_pair(self) -> tuple[int, int]:
        """Return the source and target sizes, which are the same for all test pairs."""
        inlier_count = self.settings.inliers
        source_size = inlier_count + self.settings.source_outlier_count
        return source_size, inlier_count + self.settings.outliers
