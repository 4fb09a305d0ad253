"""Point pairs as the graphs and the affinity matrix that pygmtools' matchers take."""

from collections.abc import Sequence
from typing import Literal, NamedTuple

import numpy as np
import torch
from scipy.spatial import Delaunay
from torch import Tensor

from hnn_lightning.arrays import Points, Reals
from hnn_lightning.core.matcher import Matcher, get_memory_error
from hnn_lightning.core.pairs import PointPair
from hnn_lightning.geometry.scale import standardise_points
from hnn_lightning.models.factored import PaddedSet
from hnn_lightning.models.network import PADDING_LOGIT
from hnn_lightning.models.unary import PairFeatures

Edges = Literal["delaunay", "complete"]


class Graphs(NamedTuple):
    """A batch of graphs of different sizes."""

    points: Tensor  # (graphs, n, d), centred and of RMS radius 1
    present: Tensor  # (graphs, n), False in the padding
    adjacency: Tensor  # (graphs, n, n), of 0 and 1

    @classmethod
    def from_sets(cls, sets: Sequence[Points], edges: Edges) -> "Graphs":
        """Build a graph on each (n_i, d) point set."""
        sets = [standardise_points(points) for points in sets]
        padded = PaddedSet.of(sets)
        max_n = padded.points.shape[1]
        adjacency = np.zeros((len(sets), max_n, max_n), np.float32)
        for index, points in enumerate(sets):
            adjacency[index, : len(points), : len(points)] = _build_adjacency(points, edges)
        return cls(*padded, torch.from_numpy(adjacency))

    @property
    def sizes(self) -> Tensor:
        """Each graph's number of points."""
        return self.present.sum(1)

    @property
    def edge_vectors(self) -> Tensor:
        """The (graphs, n, n, d) vectors from each point to every point."""
        return self.points.unsqueeze(1) - self.points.unsqueeze(2)


class GraphPairs(NamedTuple):
    """The source and target graphs of a batch, and any features of their points."""

    source: Graphs
    target: Graphs
    features: PairFeatures | None

    @classmethod
    def from_pairs(
        cls, pairs: Sequence[PointPair], edges: Edges, *, with_features: bool
    ) -> "GraphPairs":
        """Build the graphs of each pair's source and target."""
        source = Graphs.from_sets([pair.source for pair in pairs], edges)
        target = Graphs.from_sets([pair.target for pair in pairs], edges)
        return cls(source, target, PairFeatures.from_pairs(pairs) if with_features else None)

    @property
    def present(self) -> Tensor:
        """The (pairs, n, m) mask of candidate matches, False in the padding."""
        return self.source.present.unsqueeze(2) & self.target.present.unsqueeze(1)

    def build_affinity(self, source_edges: Tensor, target_edges: Tensor, unary: Tensor) -> Tensor:
        """Return (pairs, n * m, n * m) in pygmtools' layout, where match (i, j) is j * n + i.

        The affinity of two edges is exp(-squared distance) of their features.

        Args:
            source_edges: (pairs, n, n, c) edge features.
            target_edges: (pairs, m, m, c) edge features.
            unary: (pairs, n, m), the diagonal.
        """
        pair_count, n, m = unary.shape
        source_edges = source_edges.flatten(1, 2)
        target_edges = target_edges.flatten(1, 2)
        squared_norms = target_edges.square().sum(2, keepdim=True)
        squared_norms = squared_norms + source_edges.square().sum(2).unsqueeze(1)
        affinity = (2 * target_edges @ source_edges.mT - squared_norms).clamp(-30, 0).exp()
        affinity = affinity * self.target.adjacency.view(pair_count, -1, 1)
        affinity = affinity * self.source.adjacency.view(pair_count, 1, -1)
        affinity = affinity.view(pair_count, m, m, n, n).transpose(2, 3)
        affinity = affinity.reshape(pair_count, n * m, n * m)
        return affinity + torch.diag_embed((unary * self.present).mT.flatten(1))

    def to_logits(self, soft: Tensor) -> Tensor:
        """Return (1, pairs, n, m) logits, of which `soft` is the row softmax."""
        return (soft.float() + 1e-20).log().masked_fill(~self.present, PADDING_LOGIT).unsqueeze(0)


class DenseAffinityMatcher(Matcher):
    """A matcher that builds the dense affinity matrix, so that memory limits the sets' sizes."""

    def size_error(self, n: int, m: int) -> str | None:
        """Return the reason why n x m points are too few or need too much memory, or None."""
        required_bytes = self.memory(n, m, False, True)
        return get_memory_error(required_bytes) or super().size_error(n, m)


def compute_affinity_bytes(n: int, m: int) -> int:
    """Return the size in bytes of one float32 affinity matrix."""
    return 4 * (n * m) ** 2


def _build_adjacency(points: Points, edges: Edges) -> Reals:
    """Return the (n, n) adjacency matrix. It is complete if the points form at most a simplex."""
    point_count, dimensions = points.shape
    adjacency = np.ones((point_count, point_count))
    if edges == "delaunay" and point_count > dimensions + 1:
        simplices = Delaunay(points, qhull_options="QJ").simplices  # QJ handles degenerate sets
        adjacency[:] = 0
        adjacency[simplices[:, :, None], simplices[:, None]] = 1
    return adjacency * (1 - np.eye(point_count))
