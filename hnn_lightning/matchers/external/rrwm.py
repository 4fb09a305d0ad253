"""Reweighted random walks for graph matching (Cho, Lee and Lee, 2010), by pygmtools."""

from collections.abc import Sequence
from typing import Any

import torch
from pydantic import NonNegativeFloat, PositiveFloat, PositiveInt, validate_call
from torch import Tensor

from hnn_lightning.core.match import Match
from hnn_lightning.core.pairs import PointPair
from hnn_lightning.lazy import check_installed
from hnn_lightning.matchers.external.graphs import (
    DenseAffinityMatcher,
    Edges,
    GraphPairs,
    compute_affinity_bytes,
)
from hnn_lightning.models.threads import limit_threads
from hnn_lightning.solvers.solver import decode_match
from hnn_lightning.validation import STRICT


class RRWM(DenseAffinityMatcher):
    """Second-order matching without training. Edges are compared by their length or their vector.

    Args:
        edges: The graph on each point set: "delaunay" or "complete".
        bandwidth: The Gaussian kernel's width on the difference of two edges, in RMS radii.
        feature_weight: The weight of the unary term, per edge of the source's mean degree.
        feature_sharpness: The unary term's decay rate per unit of feature distance.
        iterations: The maximum number of random walk steps.
    """

    dimensions = (2, 3)
    runs_on_gpu = False

    @validate_call(config=STRICT)
    def __init__(
        self,
        *,
        edges: Edges = "delaunay",
        bandwidth: PositiveFloat = 0.8,
        feature_weight: NonNegativeFloat = 3.0,
        feature_sharpness: PositiveFloat = 1.0,
        iterations: PositiveInt = 50,
    ) -> None:
        check_installed("pygmtools", "baselines")
        self.edges: Edges = edges
        self.bandwidth = bandwidth
        self.iterations = iterations
        self.feature_weight = feature_weight
        self.feature_sharpness = feature_sharpness

    def prepare(self, pairs: Sequence[PointPair], training: bool = False) -> GraphPairs:
        """Return the pairs' graphs."""
        has_features = any(pair.source_set.features is not None for pair in pairs)
        return GraphPairs.from_pairs(pairs, self.edges, with_features=has_features)

    def build_affinity(self, graphs: GraphPairs, *, upright: bool) -> Tensor:
        """Return the (pairs, n * m, n * m) matrix. Edge directions count only if `upright`."""
        source_edges = graphs.source.edge_vectors
        target_edges = graphs.target.edge_vectors
        if not upright:
            source_edges = source_edges.norm(dim=-1, keepdim=True)
            target_edges = target_edges.norm(dim=-1, keepdim=True)
        unary = torch.zeros(graphs.present.shape)
        if graphs.features:
            mean_degree = graphs.source.adjacency.sum((1, 2)) / graphs.source.sizes
            similarities = (-self.feature_sharpness * graphs.features.distances).exp()
            unary = self.feature_weight * mean_degree[:, None, None] * similarities
        return graphs.build_affinity(
            source_edges / self.bandwidth, target_edges / self.bandwidth, unary
        )

    def assign(self, pairs: Sequence[PointPair], inputs: Any) -> list[Match]:
        """Return the best assignment under each pair's final random walk distribution."""
        import pygmtools

        sizes = inputs.source.sizes, inputs.target.sizes
        upright = all(pair.assumptions.upright for pair in pairs)
        with limit_threads(self, pairs):
            matrix = self.build_affinity(inputs, upright=upright)
            scores = pygmtools.rrwm(matrix, *sizes, max_iter=self.iterations, backend="pytorch")
        return [
            decode_match(padded[: pair.sizes[0], : pair.sizes[1]])
            for pair, padded in zip(pairs, scores.nan_to_num().double().numpy(), strict=True)
        ]

    def memory(self, n: int, m: int, training: bool, on_cpu: bool) -> int:
        """Estimate the bytes that one pair takes."""
        return 4 * compute_affinity_bytes(n, m)
