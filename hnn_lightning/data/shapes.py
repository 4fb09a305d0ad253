"""Pairs of views of generated objects: the training distribution of the pretrained matcher."""

import numpy as np
from numpy.random import Generator
from pydantic import PositiveInt

from hnn_lightning.arrays import Points
from hnn_lightning.core.pairs import Assumptions, PointPair
from hnn_lightning.data.distortions import add_noise, shuffled_pair, uniform_outliers
from hnn_lightning.data.layouts import sample_layout_for_2d, sample_layout_for_3d
from hnn_lightning.data.module import (
    TRAINING_STREAM,
    DataSettings,
    Split,
    TrainableData,
    TrainingDraws,
)
from hnn_lightning.data.views import sample_views_2d, sample_views_3d
from hnn_lightning.geometry.scale import compute_rms_radius
from hnn_lightning.validation import Dimensions, Fraction, PointCount

# These three are indexed by the number of dimensions.
LOG_SIZE_STD = {2: 0.62, 3: 0.8}  # the standard deviation of the log of the target's size
NO_OUTLIER_PROBABILITY = {2: 0.42, 3: 0.38}
NO_SOURCE_OUTLIER_PROBABILITY = {2: 0.76, 3: 0.52}

SIZE_RUN_LENGTH = 16  # consecutive training pairs of one target size, to reduce a batch's padding


class ShapeDraws(TrainingDraws):
    """The sizes of all pairs of shapes, and the fraction of training pairs that are unrelated.

    The target's size is log-normal with the median `usual_points`, and at most `most_points`.
    """

    usual_points: PointCount = 14
    most_points: PointCount = 110
    unrelated: Fraction = 0.06
    validation_pairs: PositiveInt = 300


class ShapeSettings(DataSettings):
    """The keyword arguments of `Shapes`."""

    dimensions: Dimensions = 2
    test_pairs: PositiveInt = 1000
    split: Split = "test"
    train: ShapeDraws = ShapeDraws()


class Shapes(TrainableData[ShapeSettings]):
    """Two views of each generated object: the pretrained matcher's training data.

    The views are roughly upright. They differ by viewpoint, deformation and noise, and either may
    have outliers.

    Args:
        dimensions: 2 for projections of the objects, or 3 for the objects themselves.
        outliers, noise: Additional outliers in a test target, and additional noise in RMS radii.
        test_pairs: The number of test pairs.
        split: "test", or "validation" for other pairs to tune on.
        train: The fields of `ShapeDraws`, whose sizes apply to the test pairs too.
    """

    Settings = ShapeSettings

    def draw(self, rng: Generator, validation: bool) -> PointPair:
        """Draw two views of one object, of a random size."""
        return make_shape_pair(self._sample_size(rng), self.dimensions, rng)

    def draw_training_pair(self, index: int) -> PointPair:
        """Return an augmented pair of the stream. Its two sets may be unrelated."""
        train = self.settings.train
        seed = self.settings.seed
        size_rng = np.random.default_rng([TRAINING_STREAM, seed, index // SIZE_RUN_LENGTH, 1])
        size = self._sample_size(size_rng)
        rng = np.random.default_rng([TRAINING_STREAM, seed, index])
        is_unrelated = rng.random() < train.unrelated
        pair = make_shape_pair(size, self.dimensions, rng, unrelated=is_unrelated)
        return train.augment.augment_pair(pair, rng)

    def test_pairs(self) -> list[PointPair]:
        """Return upright pairs of related sets, with noise and outliers in each target."""
        pairs = []
        for index in range(self.settings.test_pairs):
            rng = self.test_rng(index)
            pair = make_shape_pair(self._sample_size(rng), self.dimensions, rng, str(index))
            outliers = uniform_outliers(pair.target, self.settings.outliers, rng)
            target = np.vstack([add_noise(pair.target, self.settings.noise, rng), outliers])
            pair = pair.with_points(target=target)
            pairs.append(pair._replace(assumptions=Assumptions(upright=True)))
        return pairs

    def _sample_size(self, rng: Generator) -> int:
        train = self.settings.train
        size = round(rng.lognormal(np.log(train.usual_points), LOG_SIZE_STD[self.dimensions]))
        return min(max(size, 3), train.most_points)

    def largest_training_pair(self) -> tuple[int, int]:
        """Return upper bounds on the source and target sizes of a training pair."""
        return (self.settings.train.most_points,) * 2

    def largest_test_pair(self) -> tuple[int, int]:
        """Return upper bounds on the source and target sizes of a test pair."""
        max_size = self.settings.train.most_points
        return max_size, max_size + self.settings.outliers


def make_shape_pair(
    size: int, dimensions: int, rng: Generator, name: str = "", *, unrelated: bool = False
) -> PointPair:
    """Make two roughly upright views of a random object, or of two objects if `unrelated`.

    The target has `size` points, and the source no more. An unrelated pair has no inliers.
    """
    sample_layout = sample_layout_for_2d if dimensions == 2 else sample_layout_for_3d
    sample_views = sample_views_2d if dimensions == 2 else sample_views_3d
    inlier_count, source_outlier_count = _sample_counts(size, dimensions, rng)
    has_clutter = rng.random() < 0.3  # the outliers are background, not parts of the object
    layout = sample_layout(inlier_count if has_clutter else size + source_outlier_count, rng)
    if rng.random() < 0.4:  # each set lacks one end of the object
        offsets = layout[:, :dimensions] @ rng.normal(size=dimensions)
        offsets = offsets + rng.normal(0, rng.uniform(0, 0.5) * offsets.std(), len(offsets))
        layout = layout[np.roll(np.argsort(offsets), -source_outlier_count)]
    target_layout = sample_layout(len(layout), rng) if unrelated else layout
    source, target = sample_views(layout, target_layout, rng)
    if has_clutter:
        source = _add_clutter(source, source_outlier_count, rng)
        target = _add_clutter(target, size - inlier_count, rng)
    else:
        source = np.vstack([source[:inlier_count], source[size:]])
        target = target[:size]
    names = f"source {name}", f"target {name}"
    common = 0 if unrelated else inlier_count
    return shuffled_pair(source, target, rng, "shapes", *names, common=common)


def _sample_counts(size: int, dimensions: int, rng: Generator) -> tuple[int, int]:
    """Return the inlier count, and the source's outlier count, for a target of `size` points."""
    selector = rng.random()
    if selector <= NO_OUTLIER_PROBABILITY[dimensions]:
        return size, 0
    outlier_fraction = rng.uniform(0, 0.5 if rng.random() < 0.85 else 0.85)
    inlier_count = max(3, size - int(np.ceil(size * outlier_fraction)))
    if selector <= NO_SOURCE_OUTLIER_PROBABILITY[dimensions]:
        return inlier_count, 0
    outlier_count = size - inlier_count
    return inlier_count, min(outlier_count, round(outlier_count * rng.uniform(0.1, 1.5)))


def _add_clutter(points: Points, count: int, rng: Generator) -> Points:
    centre = points.mean(axis=0)
    scale = rng.uniform(0.9, 1.6)
    if rng.random() < 0.5:
        offsets = (uniform_outliers(points, count, rng) - centre) * scale
    else:
        offsets = rng.normal(0, 0.55 * scale * compute_rms_radius(points), (count, len(centre)))
    return np.vstack([points, centre + offsets])
