"""Permutation loss and cross-graph affinity (Wang, Yan and Yang, 2019), by pygmtools."""

from collections.abc import Sequence
from typing import Annotated

import torch
from pydantic import Field, PositiveFloat, PositiveInt, validate_call
from torch import Tensor, nn

from hnn_lightning.core.pairs import PointPair
from hnn_lightning.lazy import import_extra
from hnn_lightning.matchers.external.graphs import Edges, GraphPairs
from hnn_lightning.models import unary
from hnn_lightning.models.network import Network
from hnn_lightning.validation import STRICT, Dimensions


class PCAGM(Network):
    """pygmtools' network that embeds each graph's points, and compares the embeddings.

    A point's input is its features, if any, and a learnt embedding of its coordinates.

    Args:
        core_steps: The number of layers.
        width: The channels of each layer.
        edges: The graph on each point set: "delaunay" or "complete".
        temperature, sinkhorn_iterations: The parameters of the Sinkhorn layers.
        dimensions: The points' dimensionality, 2 or 3.
        feature_size, feature_dropout: See `UnaryEncoder`.
    """

    @validate_call(config=STRICT)
    def __init__(
        self,
        *,
        core_steps: Annotated[int, Field(ge=2)] = 2,
        width: PositiveInt = 128,
        edges: Edges = "delaunay",
        temperature: PositiveFloat = 10.0,
        sinkhorn_iterations: PositiveInt = 20,
        dimensions: Dimensions = 2,
        feature_size: unary.FeatureSize = unary.DEFAULT_FEATURE_SIZE,
        feature_dropout: unary.FeatureDropout = unary.DEFAULT_FEATURE_DROPOUT,
    ) -> None:
        super().__init__()
        pygmtools = import_extra("pygmtools", "baselines")
        self.edges: Edges = edges
        self.temperature = temperature
        self.sinkhorn_iterations = sinkhorn_iterations
        self.width = width
        self.dimensions = (dimensions,)
        self.feature_size = feature_size
        self.network = pygmtools.utils.get_network(
            pygmtools.pca_gm,
            in_channel=width + feature_size,
            hidden_channel=width,
            out_channel=width,
            num_layers=core_steps,
            pretrain=False,
            backend="pytorch",
        )
        # The coordinate embedding. Its attribute name is the tensor name of stored weights.
        self.place = nn.Sequential(nn.Linear(dimensions, width), nn.ReLU(), nn.Linear(width, width))
        self.dropout = unary.make_descriptor_dropout(feature_size, feature_dropout)

    def prepare(self, pairs: Sequence[PointPair], training: bool = False) -> GraphPairs:
        """Return the pairs' graphs."""
        return GraphPairs.from_pairs(pairs, self.edges, with_features=bool(self.feature_size))

    def forward(self, batch: GraphPairs) -> Tensor:
        """Return the logarithm of the network's doubly stochastic matrix, (1, pairs, n, m)."""
        source, target, features = batch
        with torch.autocast(source.points.device.type, enabled=False):  # Sinkhorn would overflow
            source_nodes = self.place(source.points)
            target_nodes = self.place(target.points)
            if features:
                source_nodes = torch.cat([source_nodes, self.dropout(features.source)], -1)
                target_nodes = torch.cat([target_nodes, self.dropout(features.target)], -1)
            return batch.to_logits(self._match_graphs(batch, source_nodes, target_nodes))

    def _match_graphs(self, batch: GraphPairs, source: Tensor, target: Tensor) -> Tensor:
        """Run pygmtools' layers on the nodes' embeddings, and return (pairs, n, m) assignments.

        pygmtools' own forward pass leaves out Sinkhorn's dummy rows. It would make every target
        point, outliers included, take a total weight of 1.
        """
        import pygmtools

        def compute_assignment(layer: int) -> Tensor:
            affinity = self.network.get_submodule(f"affinity_{layer}")(source, target)
            return pygmtools.sinkhorn(
                affinity,
                batch.source.sizes,
                batch.target.sizes,
                dummy_row=True,
                max_iter=self.sinkhorn_iterations,
                tau=self.temperature,
                backend="pytorch",
            )

        last_layer = self.network.gnn_layer - 1
        for layer in range(last_layer + 1):
            source, target = self.network.get_submodule(f"gnn_layer_{layer}")(
                [batch.source.adjacency, source], [batch.target.adjacency, target]
            )
            if layer == last_layer - 1:
                soft = compute_assignment(layer)
                cross_graph = self.network.get_submodule(f"cross_graph_{layer}")
                source_input = torch.cat([source, soft @ target], -1)
                target_input = torch.cat([target, soft.mT @ source], -1)
                source = cross_graph(source_input)
                target = cross_graph(target_input)
        return compute_assignment(last_layer)

    def memory(self, n: int, m: int, training: bool, on_cpu: bool) -> int:
        """Estimate the bytes that one pair takes."""
        embedding_bytes = 40 * (n + m) * (self.width + (self.feature_size or 0))
        sinkhorn_bytes = (1000 if training else 100) * m * m
        return embedding_bytes + sinkhorn_bytes
