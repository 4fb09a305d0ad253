"""The input of every matcher: two point sets or hypergraphs, and prior knowledge about them."""

from collections.abc import Callable
from numbers import Integral
from typing import Any, NamedTuple

import numpy as np

from hnn_lightning.arrays import Indices, Points, Reals
from hnn_lightning.core.hyperedges import HyperedgeList
from hnn_lightning.errors import UserError
from hnn_lightning.geometry.transforms import TransformType

UNKNOWN = -2  # in a ground truth: the labels do not say whether the point has a correspondence
NO_KNOWN_MATCHES: Indices = np.empty((0, 2), int)


class PointSet(NamedTuple):
    """n points in d dimensions, with optional attributes. Without coordinates, d is 0."""

    points: Points  # (n, d)
    features: Reals | None = None  # (n, f): a descriptor for each point
    landmarks: tuple[str, ...] | None = None  # each point's landmark name; "" if unidentified
    image: Any = None  # a path or an array; if set, `pixel_coordinates` index it
    name: str = ""  # of the whole set, such as its file name
    hyperedges: HyperedgeList | None = None  # their node indices are rows of `points`
    # (n,), in training pairs only: each point's landmark index in the data set, -1 for an added
    # outlier, or UNKNOWN.
    labels: Indices | None = None
    image_points: Points | None = None  # (n, 2): the pixel coordinates, if `points` were distorted

    @classmethod
    def of(cls, points: "Points | PointSet") -> "PointSet":
        """Wrap an (n, d) array. A PointSet is returned unchanged."""
        return points if isinstance(points, PointSet) else cls(points)

    @classmethod
    def from_node_count(cls, node_count: int, **fields: Any) -> "PointSet":
        """Return a set of nodes without coordinates. `fields` are the other fields, by name."""
        if not isinstance(node_count, Integral) or node_count < 0:
            raise UserError(f"node_count must be a non-negative integer, got {node_count!r}")
        return cls(np.empty((node_count, 0)), **fields)

    @property
    def has_coordinates(self) -> bool:
        """Whether `points` has at least one column."""
        return self.points.shape[1] > 0

    @property
    def pixel_coordinates(self) -> Points:
        """The (n, 2) positions in `image`, which augmentation leaves unchanged."""
        return self.points if self.image_points is None else self.image_points

    def select(self, rows: Indices) -> "PointSet":
        """Return the points at `rows`, in that order, with attributes and induced hyperedges."""
        features = None if self.features is None else self.features[rows]
        landmarks = self.landmarks and tuple(self.landmarks[row] for row in rows)
        hyperedges = self.hyperedges
        if hyperedges is not None:
            hyperedges = hyperedges.select_nodes(rows, len(self.points))
        return self._replace(
            points=self.points[rows],
            features=features,
            landmarks=landmarks,
            hyperedges=hyperedges,
            labels=None if self.labels is None else self.labels[rows],
            image_points=None if self.image_points is None else self.image_points[rows],
        )


class Assumptions(NamedTuple):
    """Prior knowledge about a pair. The defaults assume nothing."""

    upright: bool = False  # both sets have about the same orientation
    match_all: bool = False  # every point of the smaller set has a correspondence
    transform: TransformType = "smooth"  # the type of the map from the source to the target
    mirror: bool | None = None  # whether the target is a mirror image; None if unknown


class PointPair(NamedTuple):
    """A source of n points and a target of m. Modify a copy with `_replace` or `with_points`."""

    source_set: PointSet
    target_set: PointSet
    truth: Indices  # (n,): each source point's target index, -1 for an outlier, or UNKNOWN
    seed: int = 0  # for matchers that sample, so that a pair's result does not depend on its batch
    category: str = ""  # metrics are averaged within a category first
    assumptions: Assumptions = Assumptions()
    # (k, 2): the source and target index of each correspondence that the user is sure of.
    known_matches: Indices = NO_KNOWN_MATCHES

    @classmethod
    def of(
        cls,
        source: Points | PointSet,
        target: Points | PointSet,
        truth: Indices | None = None,
        **fields: Any,
    ) -> "PointPair":
        """Make a pair from arrays or point sets. `truth` defaults to -1 for every point."""
        source = PointSet.of(source)
        if truth is None:
            truth = np.full(len(source.points), -1)
        return cls(source, PointSet.of(target), truth, **fields)

    @property
    def source(self) -> Points:
        """The source's coordinates, (n, d)."""
        return self.source_set.points

    @property
    def target(self) -> Points:
        """The target's coordinates, (m, d)."""
        return self.target_set.points

    @property
    def sets(self) -> tuple[PointSet, PointSet]:
        """The source and the target."""
        return self.source_set, self.target_set

    @property
    def sizes(self) -> tuple[int, int]:
        """The point counts n and m."""
        return len(self.source_set.points), len(self.target_set.points)

    @property
    def names(self) -> tuple[str, str]:
        """The names of the source and the target."""
        return self.source_set.name, self.target_set.name

    @property
    def has_coordinates(self) -> bool:
        """Whether both sets have coordinates."""
        return self.source_set.has_coordinates and self.target_set.has_coordinates

    def with_points(
        self, source: Points | None = None, target: Points | None = None
    ) -> "PointPair":
        """Return the pair with new coordinates, (n, d) or (m, d), for the same points."""
        source_set = self.source_set if source is None else self.source_set._replace(points=source)
        target_set = self.target_set if target is None else self.target_set._replace(points=target)
        return self._replace(source_set=source_set, target_set=target_set)

    def map_sets(self, function: Callable[[PointSet], PointSet]) -> "PointPair":
        """Return the pair with `function` applied to the source, and then to the target."""
        source_set, target_set = map(function, self.sets)
        return self._replace(source_set=source_set, target_set=target_set)

    def select(self, source_rows: Indices, target_rows: Indices) -> "PointPair":
        """Return the pair of the points at these distinct rows, in that order.

        `truth` and `known_matches` are renumbered, and lose the matches of omitted points.
        """
        new_source_rows, new_target_rows = (
            invert_matching(np.asarray(rows, int), size)
            for rows, size in zip((source_rows, target_rows), self.sizes, strict=True)
        )
        truth = self.truth[source_rows]
        known_sources, known_targets = self.known_matches.T
        known = np.column_stack([new_source_rows[known_sources], new_target_rows[known_targets]])
        return self._replace(
            source_set=self.source_set.select(source_rows),
            target_set=self.target_set.select(target_rows),
            truth=np.where(truth >= 0, new_target_rows[truth.clip(min=0)], truth),
            known_matches=known[(known >= 0).all(axis=1)],
        )

    def swap_sets(self) -> "PointPair":
        """Return the pair from the target to the source."""
        return self._replace(
            source_set=self.target_set,
            target_set=self.source_set,
            truth=invert_matching(self.truth, len(self.target)),
            known_matches=self.known_matches[:, ::-1].copy(),
        )

    def order_by_size(self) -> "PointPair":
        """Return the pair with its sets swapped if the source is the larger."""
        return self if len(self.source) <= len(self.target) else self.swap_sets()


def invert_matching(matching: Indices, target_count: int) -> Indices:
    """Convert (n,) target indices to (target_count,) source indices. Both use -1 for unmatched.

    If any source point is UNKNOWN, so are all unmatched target points.
    """
    inverse = np.full(target_count, matching.min(initial=-1))
    rows = np.flatnonzero(matching >= 0)
    inverse[matching[rows]] = rows
    return inverse
