"""Neural graph matching (Wang, Yan and Yang, 2021), by pygmtools, on learnt affinities."""

from collections.abc import Sequence

import torch
from pydantic import PositiveFloat, PositiveInt, validate_call
from torch import Tensor, nn

from hnn_lightning.core.pairs import PointPair
from hnn_lightning.lazy import import_extra
from hnn_lightning.matchers.external.graphs import (
    DenseAffinityMatcher,
    Edges,
    GraphPairs,
    compute_affinity_bytes,
)
from hnn_lightning.models import unary
from hnn_lightning.models.network import Network
from hnn_lightning.models.unary import UnaryEncoder
from hnn_lightning.validation import STRICT, Dimensions

EDGE_WIDTH = 8  # channels of an edge's embedding


class NGM(DenseAffinityMatcher, Network):
    """pygmtools' network on the association graph. This class builds its affinity matrix.

    Edges are compared by a learnt embedding of their vector. Points are compared by a
    `UnaryEncoder`, as in this package's other networks.

    Args:
        core_steps: The number of layers.
        width: The channels of each layer.
        edges: The graph on each point set: "delaunay" or "complete".
        temperature, sinkhorn_iterations: The parameters of the Sinkhorn layers.
        dimensions: The points' dimensionality, 2 or 3.
        feature_size, feature_width, feature_dropout, feature_hiding: See `UnaryEncoder`.
    """

    @validate_call(config=STRICT)
    def __init__(
        self,
        *,
        core_steps: PositiveInt = 3,
        width: PositiveInt = 16,
        edges: Edges = "delaunay",
        temperature: PositiveFloat = 0.05,
        sinkhorn_iterations: PositiveInt = 20,
        dimensions: Dimensions = 2,
        feature_size: unary.FeatureSize = unary.DEFAULT_FEATURE_SIZE,
        feature_width: unary.FeatureWidth = unary.DEFAULT_FEATURE_WIDTH,
        feature_dropout: unary.FeatureDropout = unary.DEFAULT_FEATURE_DROPOUT,
        feature_hiding: unary.FeatureHiding = unary.DEFAULT_FEATURE_HIDING,
    ) -> None:
        super().__init__()
        pygmtools = import_extra("pygmtools", "baselines")
        self.edges: Edges = edges
        self.sinkhorn_options = {"sk_tau": temperature, "sk_max_iter": sinkhorn_iterations}
        self.core_steps = core_steps
        self.dimensions = (dimensions,)
        self.feature_size = feature_size
        self.network = pygmtools.utils.get_network(
            pygmtools.ngm, gnn_channels=(width,) * core_steps, pretrain=False, backend="pytorch"
        )
        # An edge's embedding is the sum of an MLP, `side`, and a linear skip path, `straight`.
        self.side = nn.Sequential(nn.Linear(dimensions, 32), nn.ReLU(), nn.Linear(32, EDGE_WIDTH))
        self.straight = nn.Linear(dimensions, EDGE_WIDTH, bias=False)
        if feature_size:
            encoder = UnaryEncoder(feature_size, feature_width, feature_dropout, feature_hiding)
            self.unary = nn.Sequential(encoder, nn.Linear(encoder.channels, 1))

    def prepare(self, pairs: Sequence[PointPair], training: bool = False) -> GraphPairs:
        """Return the pairs' graphs."""
        return GraphPairs.from_pairs(pairs, self.edges, with_features=bool(self.feature_size))

    def forward(self, batch: GraphPairs) -> Tensor:
        """Return the logarithm of the network's doubly stochastic matrix, (1, pairs, n, m)."""
        source_edges = self._embed_edges(batch.source.edge_vectors)
        target_edges = self._embed_edges(batch.target.edge_vectors)
        unary_terms = batch.present.to(source_edges.dtype)
        if self.feature_size:
            unary_terms = unary_terms * self.unary(batch.features).squeeze(-1)
        affinity = batch.build_affinity(source_edges, target_edges, unary_terms)
        _, n, m = unary_terms.shape
        sizes = batch.source.sizes, batch.target.sizes
        dtype = batch.source.points.dtype
        with torch.autocast(affinity.device.type, enabled=False):  # Sinkhorn would overflow
            affinity = affinity.to(dtype)
            # pygmtools.ngm would divide the unary terms by their mean over the whole batch.
            initial_nodes = unary_terms.to(dtype).mT.flatten(1).unsqueeze(2)
            soft = self.network(affinity, *sizes, n, m, initial_nodes, **self.sinkhorn_options)
        return batch.to_logits(soft)

    def _embed_edges(self, edge_vectors: Tensor) -> Tensor:
        return self.side(edge_vectors) + self.straight(edge_vectors)

    def memory(self, n: int, m: int, training: bool, on_cpu: bool) -> int:
        """Estimate the bytes that one pair takes. Training keeps the matrices of every layer."""
        return (6 + 3 * self.core_steps * training) * compute_affinity_bytes(n, m)
