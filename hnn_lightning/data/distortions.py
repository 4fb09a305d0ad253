"""Random changes to point sets: augmentation, noise, outliers and shuffling."""

from collections.abc import Sequence
from itertools import combinations
from typing import Any

import numpy as np
from numpy.random import Generator
from pydantic import NonNegativeFloat

from hnn_lightning.arrays import Indices, Points, Reals
from hnn_lightning.core.pairs import UNKNOWN, Assumptions, PointPair, PointSet
from hnn_lightning.features.images import Crop
from hnn_lightning.geometry.scale import compute_rms_radius
from hnn_lightning.geometry.transforms import make_reflection, make_rotation, sample_rotation
from hnn_lightning.validation import Fraction, StrictModel


class Augmentation(StrictModel):
    """Standard deviations of the independent distortions of each set of a training pair."""

    rotation: NonNegativeFloat = 0.0  # degrees
    stretch: NonNegativeFloat = 0.0  # of each entry of a linear map near the identity
    jitter: NonNegativeFloat = 0.0  # in RMS radii
    mirror: Fraction = 0.0  # the probability of reflecting both sets
    descriptor_jitter: NonNegativeFloat = 0.0  # of the descriptors' positions, in RMS radii

    def augment_pair(self, pair: PointPair, rng: Generator) -> PointPair:
        """Return the pair with distorted coordinates, and the same truth and images."""
        is_enabled = self.rotation or self.stretch or self.jitter or self.mirror
        if not (is_enabled and pair.has_coordinates):
            return pair
        reflect = rng.random() < self.mirror
        return pair.map_sets(lambda point_set: self._augment_set(point_set, rng, reflect=reflect))

    def _augment_set(self, point_set: PointSet, rng: Generator, *, reflect: bool) -> PointSet:
        points = point_set.points
        dimensions = points.shape[1]
        if reflect:
            points = points @ make_reflection(dimensions)
            if isinstance(point_set.image, Crop):  # the points stay within their box
                points[:, 0] += point_set.image.size[0] - 1
        axis = rng.normal(size=3) if dimensions == 3 else None
        rotation = make_rotation(np.radians(rng.normal(0, self.rotation)), axis)
        linear_map = rotation @ (np.eye(dimensions) + rng.normal(0, self.stretch, rotation.shape))
        centre = points.mean(axis=0)
        points = add_noise((points - centre) @ linear_map + centre, self.jitter, rng)
        return replace_points(point_set, points)


def replace_points(point_set: PointSet, points: Points) -> PointSet:
    """Return the set with new (n, d) coordinates, and with its positions in any image unchanged."""
    image_points = None if point_set.image is None else point_set.pixel_coordinates
    return point_set._replace(points=points, image_points=image_points)


def rotate_randomly(points: Points, max_degrees: float, rng: Generator) -> Points:
    """Return (n, d) points rotated about their mean by at most `max_degrees`."""
    centre = points.mean(axis=0)
    return (points - centre) @ sample_rotation(len(centre), rng, np.radians(max_degrees)) + centre


def add_noise(points: Points, level: float, rng: Generator) -> Points:
    """Return (n, d) points plus Gaussian noise whose standard deviation is `level` RMS radii."""
    if not level:
        return points
    return points + rng.normal(0, level * compute_rms_radius(points), points.shape)


def uniform_outliers(points: Points, count: int, rng: Generator) -> Points:
    """Return (count, d) points, sampled uniformly from the bounding box of (n, d) `points`."""
    return rng.uniform(points.min(axis=0), points.max(axis=0), (count, points.shape[1]))


def sample_outlier_features(
    features: Reals, donors: Sequence[Any], count: int, rng: Generator
) -> Reals:
    """Return (count, f) features by which outliers cannot be distinguished from inliers.

    They are rows of one of `donors`, the (m, f) features of other sets, with the mean and the
    standard deviation of the set's own (n, f) `features`.
    """
    if not count:
        return features[:0]
    donor = donors[int(rng.integers(len(donors)))]
    offsets = rng.choice(donor, count, replace=count > len(donor)) - donor.mean(axis=0)
    sampled = features.mean(axis=0) + offsets / (donor.std(axis=0) + 1e-300) * features.std(axis=0)
    # An integer feature, such as a class or a count, must remain an integer within its range.
    for column in np.flatnonzero((features == features.round()).all(axis=0)):
        values = features[:, column]
        sampled[:, column] = sampled[:, column].round().clip(values.min(), values.max())
    return sampled


def shuffled_pair(
    source: Points | PointSet,
    target: Points | PointSet,
    rng: Generator,
    category: str = "",
    *names: str,
    common: int | None = None,
    unknown: Sequence[int] = (),
    assumptions: Assumptions = Assumptions(),  # noqa: B008
) -> PointPair:
    """Make a pair of sets whose rows correspond in order, and shuffle both to hide that order.

    Args:
        source, target: (n, d) and (m, d) arrays, or point sets, whose features are shuffled too.
        rng: Draws the permutations and the pair's seed.
        category: The pair's class.
        names: The source's name and the target's, for sets that have none yet.
        common: The number of leading rows that correspond; by default all of the source's.
        unknown: The source's rows that are of unknown identity.
        assumptions: What a matcher may assume about the pair.
    """
    point_sets = [PointSet.of(source), PointSet.of(target)]
    for index, name in enumerate(names):
        point_sets[index] = point_sets[index]._replace(name=name)
    source_set, target_set = point_sets
    source_order = rng.permutation(len(source_set.points))
    target_order = rng.permutation(len(target_set.points))
    if common is None:
        common = len(source_order)
    truth = np.full(len(source_order), -1)
    truth[:common] = target_order.argsort()[:common]
    truth[list(unknown)] = UNKNOWN
    source_set = source_set.select(source_order)
    target_set = target_set.select(target_order)
    seed = int(rng.integers(2**63))
    return PointPair(source_set, target_set, truth[source_order], seed, category, assumptions)


def make_shuffled_group(
    point_sets: Sequence[PointSet], labels: Sequence[Indices], rng: Generator, category: str
) -> list[PointPair]:
    """Shuffle each set once, and return all pairs of them, which reference the same PointSets.

    `labels` has an (n,) array per set: each point's landmark id, -1 for an outlier, or UNKNOWN.
    """
    shuffled = []
    for point_set, set_labels in zip(point_sets, labels, strict=True):
        order = rng.permutation(len(set_labels))
        shuffled.append((point_set.select(order), set_labels[order]))
    seed = int(rng.integers(2**63))
    pairs = []
    for (source, source_labels), (target, target_labels) in combinations(shuffled, 2):
        is_match = (source_labels[:, None] == target_labels) & (target_labels >= 0)
        truth = np.where(is_match.any(axis=1), is_match.argmax(axis=1), -1)
        if UNKNOWN in target_labels:  # an unmatched landmark may be one of those points
            truth[(source_labels >= 0) & (truth < 0)] = UNKNOWN
        truth[source_labels == UNKNOWN] = UNKNOWN
        pairs.append(PointPair(source, target, truth, seed, category))
    return pairs
