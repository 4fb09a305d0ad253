"""The hypergraph that a caller passes to `match`."""

from numbers import Integral
from typing import Any

import numpy as np

from hnn_lightning.arrays import Points, Reals, as_reals
from hnn_lightning.core.hyperedges import HyperedgeList
from hnn_lightning.core.inputs import MAX_POINTS, as_features, as_point_set
from hnn_lightning.core.pairs import PointSet
from hnn_lightning.errors import UserError


class AttributedHypergraph:
    """A hypergraph of n nodes and e hyperedges, with optional features and coordinates.

    Args:
        hyperedges: e sequences of any sizes, each of distinct node indices from 0 to n - 1.
        node_count: n. By default the row count of `points` or `node_features`, or else the largest
            node index plus 1.
        node_features: (n, f) or (n,) finite numbers.
        hyperedge_features: (e, g) or (e,) finite numbers, such as weights.
        points: (n, 2) or (n, 3) coordinates of the nodes.
        directed: Whether the order of the nodes within a hyperedge is significant.

    Raises:
        ValueError: An argument is invalid. The message names it.
    """

    def __init__(
        self,
        hyperedges: Any,
        node_count: int | None = None,
        node_features: Any = None,
        hyperedge_features: Any = None,
        points: Any = None,
        *,
        directed: bool = False,
    ) -> None:
        node_counts = {}
        if node_count is not None:
            if not (isinstance(node_count, Integral) and 0 <= int(node_count) <= MAX_POINTS):
                raise UserError(
                    f"node_count must be an integer from 0 to {MAX_POINTS:,}, got {node_count!r}"
                )
            node_counts["node_count"] = int(node_count)
        if points is not None:
            points = as_reals(points, "points")
            if points.shape[1:] not in ((2,), (3,)):
                raise UserError(f"points: expected shape (n, 2) or (n, 3), got {points.shape}")
            node_counts["points"] = len(points)
        if node_features is not None:
            node_features = as_features(node_features, "node_features")
            node_counts["node_features"] = len(node_features)
        if len(set(node_counts.values())) > 1:
            counts = " and ".join(f"{count} from {name}" for name, count in node_counts.items())
            raise UserError(f"the node counts must be equal, got {counts}")
        hyperedge_list = HyperedgeList.from_sequences(
            hyperedges,
            min(node_counts.values(), default=MAX_POINTS),
            features=hyperedge_features,
            directed=directed,
        )
        if points is None:
            implied_count = hyperedge_list.node_indices.max(initial=-1) + 1
            points = np.empty((min(node_counts.values(), default=implied_count), 0))
        point_set = PointSet(points, node_features, hyperedges=hyperedge_list)
        self._point_set = as_point_set(point_set, "the hypergraph")
        self._hyperedges = hyperedge_list

    def __repr__(self) -> str:
        sizes = f"{self.node_count} nodes and {len(self.hyperedges)} hyperedges"
        return f"<AttributedHypergraph of {sizes}, directed={self.directed}>"

    @property
    def hyperedges(self) -> HyperedgeList:
        """An iterable of each hyperedge's node indices."""
        return self._hyperedges

    @property
    def node_count(self) -> int:
        """The number of nodes, including isolated ones."""
        return len(self._point_set.points)

    @property
    def node_features(self) -> Reals | None:
        """The nodes' features, (n, f)."""
        return self._point_set.features

    @property
    def hyperedge_features(self) -> Reals | None:
        """The hyperedges' features, (e, g)."""
        return self._hyperedges.features

    @property
    def points(self) -> Points | None:
        """The nodes' coordinates, (n, d)."""
        return self._point_set.points if self._point_set.has_coordinates else None

    @property
    def directed(self) -> bool:
        """Whether the order of the nodes within a hyperedge is significant."""
        return self._hyperedges.directed

    def to_point_set(self) -> PointSet:
        """Return the hypergraph as matchers receive it, and as data modules yield it."""
        return self._point_set
