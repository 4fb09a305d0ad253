"""A pair as the estimator sees it: distinct, normalised points with their features."""

import dataclasses
from typing import NamedTuple

import numpy as np

from hnn_lightning.arrays import Indices, Points
from hnn_lightning.core.appearance import Appearance, unpack_binary_descriptors
from hnn_lightning.core.pairs import PointPair
from hnn_lightning.estimation.hypothesis import MotionConstraints
from hnn_lightning.geometry.point_cloud import PointCloud
from hnn_lightning.geometry.scale import make_normalising_transforms, standardise_points

DISTINCT_DECIMALS = 11  # normalised points that agree to this many decimals are copies


class Copies(NamedTuple):
    """The input rows of a set, grouped by distinct point."""

    rows: Indices  # (row count,), sorted by point
    starts: Indices  # (point count + 1,), the bounds of each point's range in `rows`

    @classmethod
    def from_points(cls, points: Points) -> "Copies":
        """Group the equal rows of (n, d) points. The result does not depend on the row order."""
        order = np.argsort(points[:, 0])
        if (np.diff(points[order, 0]) == 0).any():
            order = np.lexsort(points.T[::-1])
        is_first = np.append(True, np.diff(points[order], axis=0).any(axis=1))
        return cls(order, np.append(np.flatnonzero(is_first), len(points)))

    @property
    def first_rows(self) -> Indices:
        """The first input row of each distinct point."""
        return self.rows[self.starts[:-1]]

    @property
    def point_indices(self) -> Indices:
        """The distinct point of each input row."""
        indices = np.empty_like(self.rows)
        indices[self.rows] = np.arange(len(self.starts) - 1).repeat(np.diff(self.starts))
        return indices


@dataclasses.dataclass(frozen=True, eq=False)
class Problem:
    """n source and m target points. Every index refers to these distinct points."""

    source: PointCloud
    target: PointCloud
    source_copies: Copies
    target_copies: Copies
    motion: MotionConstraints
    match_all: bool
    appearance: Appearance | None
    known_matches: Indices  # (k, 2)
    stationary_positions: Points  # (n, d), the source's input coordinates in the target's frame

    @classmethod
    def from_pair(cls, pair: PointPair) -> "Problem":
        """Normalise a pair whose source is not the larger set."""
        assumptions = pair.assumptions
        motion = MotionConstraints(assumptions.transform, assumptions.upright, assumptions.mirror)
        to_source_frame, to_target_frame = make_normalising_transforms(
            pair.source, pair.target, motion.preserves_scale
        )
        source = to_source_frame(pair.source).round(DISTINCT_DECIMALS)
        target = to_target_frame(pair.target).round(DISTINCT_DECIMALS)
        source_copies = Copies.from_points(source)
        target_copies = Copies.from_points(target)
        rows = source_copies.first_rows
        columns = target_copies.first_rows
        known_matches = pair.known_matches
        if len(known_matches):
            known_rows = source_copies.point_indices[known_matches[:, 0]]
            known_columns = target_copies.point_indices[known_matches[:, 1]]
            known_matches = np.unique(np.column_stack([known_rows, known_columns]), axis=0)
        with np.errstate(all="ignore"):
            stationary = np.nan_to_num(to_target_frame(pair.source[rows])).clip(-1e100, 1e100)
        return cls(
            source=PointCloud(source[rows]),
            target=PointCloud(target[columns]),
            source_copies=source_copies,
            target_copies=target_copies,
            motion=motion,
            match_all=assumptions.match_all,
            appearance=Appearance.of(unpack_binary_descriptors(pair), rows, columns),
            known_matches=known_matches,
            stationary_positions=stationary,
        )

    @property
    def dimensions(self) -> int:
        """The points' dimensionality d."""
        return self.source.points.shape[1]


def should_swap_sets(pair: PointPair) -> bool:
    """Order two sets of equal size, so that swapping the arguments gives the inverse matching.

    The first key is invariant to similarities and to the row order, which the result should be too.
    """
    if len(pair.source) != len(pair.target):
        return False
    keys = []
    for point_set in pair.sets:
        kurtosis = np.mean(np.square(standardise_points(point_set.points)).sum(axis=1) ** 2)
        features = b"" if point_set.features is None else point_set.features.tobytes()
        keys.append((kurtosis, point_set.points.tobytes(), features))
    return keys[0] > keys[1]
