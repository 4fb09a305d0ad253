"""HNN-HM (Liao, Xu and Ling, 2021): encode, repeat the core, decode."""

import math
from collections.abc import Sequence
from typing import Literal

import numpy as np
import torch
from pydantic import NonNegativeInt, PositiveFloat, PositiveInt, validate_call
from torch import Tensor, nn

from hnn_lightning.core.matcher import get_memory_error
from hnn_lightning.core.pairs import PointPair
from hnn_lightning.hypergraph.association import Association, build_association
from hnn_lightning.hypergraph.builder import AssociationBuilder, Order, Rule, select_rule
from hnn_lightning.hypergraph.coordinates import Frame, normalise
from hnn_lightning.hypergraph.padding import Sizes, measure_hypergraph, pad_association
from hnn_lightning.hypergraph.triples import compute_max_triples, compute_sampling_budget
from hnn_lightning.models import unary
from hnn_lightning.models.block import HNNBlock, HyperedgeUpdate
from hnn_lightning.models.dustbin import Dustbin
from hnn_lightning.models.encoder import Encoder, TripleEncoder
from hnn_lightning.models.fused.layers import FusedTripleEncoder, FusedTripleUpdate
from hnn_lightning.models.mlp import mlp
from hnn_lightning.models.network import PADDING_LOGIT, Network
from hnn_lightning.models.reductions import Attention, Sum
from hnn_lightning.models.unary import PairFeatures, UnaryEncoder
from hnn_lightning.validation import STRICT

BYTES_PER_FACE = 600  # of a listed target face, with its descriptors and their index


def build_core(width: int, triples: HyperedgeUpdate, message_width: int) -> HNNBlock:
    """Build the core around the triples' update, which sends `message_width` channels per node.

    This is common to Eq. 25 and 26. The core's input is the encoder's output concatenated with
    the previous step's.
    """
    input_width = 2 * width
    return HNNBlock(
        hyperedges={
            "triples": triples,
            "rows": HyperedgeUpdate(mlp(3 * input_width, width), [Sum()], [Sum()]),
            "columns": HyperedgeUpdate(mlp(3 * input_width, width), [Sum()], [Sum()]),
        },
        update_nodes=mlp(input_width + message_width + 2 * width + input_width, width),
        update_globals=mlp(input_width + 4 * width, width),
    )


def build_directed_core(width: int, order: int = 3, *, fused: bool = False) -> HNNBlock:
    """Build the core of Eq. 25: a hyperedge is `order` sets of one node, reduced by sums."""
    update_type = FusedTripleUpdate if fused else HyperedgeUpdate
    gather, scatter = ([Sum() for _ in range(order)] for _ in range(2))
    triples = update_type(mlp((order + 2) * 2 * width, width), gather, scatter)
    return build_core(width, triples, order * width)


def build_undirected_core(width: int, heads: int, key_width: int, *, fused: bool) -> HNNBlock:
    """Build the core of Eq. 26: a hyperedge is one set of nodes, with attention both ways."""
    input_width = 2 * width
    message_width = heads * key_width
    update_type = FusedTripleUpdate if fused else HyperedgeUpdate
    triples = update_type(
        mlp(input_width + message_width + input_width, width),
        gather=[Attention(input_width, input_width, heads, key_width)],
        scatter=[Attention(input_width, width, heads, key_width)],
    )
    return build_core(width, triples, message_width)


class HNN(Network):
    """The paper's network, which classifies the nodes of a sampled association hypergraph.

    The defaults are the paper's. It is not invariant to rotation. docs/hnn.md explains the model.

    Args:
        core_steps: The number of times that the core is applied.
        directed: Use the directed core (Eq. 25), with sums, instead of the undirected (Eq. 26).
        width: The channels of every node, hyperedge and global attribute.
        heads, key_width: The number of attention heads, and the channels of each (undirected).
        triangles_per_point: Sample this times n source hyperedges; None is the paper's n * m.
        neighbours_per_point: Pair each with this times m target hyperedges; None is n * m.
        train_triangles_per_point, train_neighbours_per_point: The same for training pairs; None
            uses the two values above.
        frame: "separate" centres each set and divides it by its diameter, "target" uses the
            target's centre and diameter for both, and "raw" leaves the coordinates unchanged.
        coordinate_scale: A factor applied to the coordinates after `frame`.
        fused: Use the CPU kernels where they apply, with the same results.
        partial: Whether points may stay unmatched, by a `Dustbin`.
        dimensions: The points' dimensionality, 2 or 3, or 0 without coordinates.
        hyperedges, order, hyperedge_feature_size, directed_hyperedges: The fields of the
            `AssociationBuilder`. None is "sampled", or "given" without coordinates.
        feature_size, feature_width, feature_dropout, feature_hiding: See `UnaryEncoder`.
    """

    @validate_call(config=STRICT)
    def __init__(
        self,
        *,
        core_steps: PositiveInt = 10,
        directed: bool = False,
        width: PositiveInt = 16,
        heads: PositiveInt = 1,
        key_width: PositiveInt = 8,
        triangles_per_point: PositiveInt | None = None,
        neighbours_per_point: PositiveInt | None = None,
        train_triangles_per_point: PositiveInt | None = None,
        train_neighbours_per_point: PositiveInt | None = None,
        frame: Frame = "separate",
        coordinate_scale: PositiveFloat = 1.0,
        fused: bool = True,
        partial: bool = False,
        dimensions: Literal[0, 2, 3] = 2,
        hyperedges: Rule | None = None,
        order: Order = 3,
        hyperedge_feature_size: NonNegativeInt = 0,
        directed_hyperedges: bool = False,
        feature_size: unary.FeatureSize = unary.DEFAULT_FEATURE_SIZE,
        feature_width: unary.FeatureWidth = unary.DEFAULT_FEATURE_WIDTH,
        feature_dropout: unary.FeatureDropout = unary.DEFAULT_FEATURE_DROPOUT,
        feature_hiding: unary.FeatureHiding = unary.DEFAULT_FEATURE_HIDING,
    ) -> None:
        super().__init__()
        self.core_steps = core_steps
        self.directed = directed
        self.width = width
        self.evaluation_sampling = triangles_per_point, neighbours_per_point
        self.training_sampling = (
            train_triangles_per_point or triangles_per_point,
            train_neighbours_per_point or neighbours_per_point,
        )
        self.frame: Frame = frame
        self.coordinate_scale = coordinate_scale
        self.dimensions = (dimensions,)
        rule = select_rule(hyperedges, dimensions)
        self.builder = AssociationBuilder(rule, order, hyperedge_feature_size, directed_hyperedges)
        self.accepts_hyperedges = rule == "given"

        fused = fused and order == 3
        triple_encoder_type = FusedTripleEncoder if fused else TripleEncoder
        # A node has both points' coordinates and signatures, and the signatures' differences.
        node_size = 2 * dimensions + 3 * self.builder.signature_size
        attribute_size = (
            0 if self.builder.samples_triangles else 1 + 2 * self.builder.attribute_size
        )
        triple_encoder = triple_encoder_type(width, node_size, order)
        self.encoder = Encoder(width, triple_encoder, node_size, attribute_size)
        if directed:
            self.core = build_directed_core(width, order, fused=fused)
        else:
            self.core = build_undirected_core(width, heads, key_width, fused=fused)
        self.decoder = nn.Sequential(mlp(width, width), nn.Linear(width, 1))
        self.dustbin = Dustbin() if partial else nn.Identity()
        self.feature_size = feature_size
        if feature_size:
            encoder = UnaryEncoder(feature_size, feature_width, feature_dropout, feature_hiding)
            self.unary = nn.Sequential(encoder, mlp(encoder.channels, width))

    def forward(self, batch: Association) -> Tensor:
        """Return logits of shape (steps, pairs, n, m), with PADDING_LOGIT in the padding.

        In training, every core step is decoded. Otherwise only the last is. With `partial`,
        there is a dustbin column.
        """
        encoded = self.encoder(batch.graph)
        entry_count = math.prod(batch.shape)  # also the flat index of `pad_inputs`'s nodes
        if self.feature_size:
            indices = batch.flat_indices.clamp(max=entry_count - 1)
            unary_terms = self.unary(batch.features).flatten(0, 2).index_select(0, indices)
            encoded = encoded._replace(nodes=encoded.nodes + unary_terms)
        state = encoded
        node_states = []
        for _ in range(self.core_steps):
            state = self.core(encoded, state)
            node_states.append(state.nodes)
        logits = self.decoder(torch.stack(node_states if self.training else node_states[-1:]))

        padded = torch.full((len(logits), entry_count + 1), PADDING_LOGIT, device=logits.device)
        padded = padded.to(batch.graph.nodes.dtype)
        padded = padded.index_copy(1, batch.flat_indices, logits.squeeze(-1).to(padded.dtype))
        return self.dustbin(padded[:, :-1].unflatten(1, batch.shape))

    def prepare(self, pairs: Sequence[PointPair], training: bool = False) -> Association:
        """Build each pair's hyperedges from its seed, and join the pairs into one hypergraph."""
        sources = []
        targets = []
        hyperedge_lists = []
        for pair in pairs:
            source, target = normalise(pair.source, pair.target, self.frame, self.coordinate_scale)
            sample_counts = self.compute_sample_counts(*pair.sizes, training)
            hyperedges, structures = self.builder.build_hyperedges(pair, *sample_counts)
            hyperedge_lists.append(hyperedges)
            sources.append(np.hstack([source, structures[0].signatures]))
            targets.append(np.hstack([target, structures[1].signatures]))
        tables, attributes = zip(*hyperedge_lists, strict=True)
        batch = build_association(
            sources,
            targets,
            tables,
            attributes,
            directed=self.directed,
            all_orderings=not self.builder.directed,
        )
        if self.builder.signature_size:
            nodes = batch.graph.nodes
            differences = torch.sub(*nodes.chunk(2, dim=1))[:, self.dimensions[0] :].abs()
            batch = batch._replace(
                graph=batch.graph._replace(nodes=torch.hstack([nodes, differences]))
            )
        if self.feature_size:
            return batch._replace(features=PairFeatures.from_pairs(pairs))
        return batch

    def measure_inputs(self, inputs: Association) -> Sizes:
        """Return the counts of nodes and of each type of hyperedges."""
        return measure_hypergraph(inputs.graph)

    def pad_inputs(self, inputs: Association, sizes: Sizes) -> Association:
        """Add a hypergraph that fills the batch, and whose logits are discarded."""
        features = inputs.features and inputs.features.pad_points(sizes)
        return pad_association(inputs, sizes)._replace(features=features)

    def compute_sample_counts(self, n: int, m: int, training: bool) -> tuple[int, int]:
        """Return the number of sampled source triangles, and of target triangles for each."""
        sampling = self.training_sampling if training else self.evaluation_sampling
        return compute_sampling_budget(n, m, *sampling)

    def memory(self, n: int, m: int, training: bool, on_cpu: bool) -> int:
        """Estimate the bytes that one pair takes, from a bound on the number of its triples."""
        draws, neighbours = self.compute_sample_counts(n, m, training)
        builder = self.builder
        if builder.samples_triangles:
            triple_count = compute_max_triples(n, m, draws, neighbours)
            search_bytes = 32 * m**3 + 48 * n**2
        else:
            source_count = builder.count_rule_faces(n) if builder.rule != "given" else draws
            triple_count = min(source_count, draws) * neighbours
            search_bytes = BYTES_PER_FACE * builder.count_rule_faces(m)
        return search_bytes + self._estimate_network_memory(n * m, triple_count, training, on_cpu)

    def get_input_error(self, pair: PointPair) -> str | None:
        """Return an error message for hyperedges of another type than in training, or too many."""
        if self.builder.samples_triangles:
            return None
        n, m = sorted(pair.sizes)
        draws, neighbours = self.compute_sample_counts(n, m, False)
        if error := self.builder.get_search_error(pair, draws):
            return error
        triple_count = self.builder.count_hyperedges(pair, draws, neighbours)
        error = get_memory_error(self._estimate_network_memory(n * m, triple_count, False, True))
        return error and f"{error}: lower triangles_per_point or neighbours_per_point"

    def _estimate_network_memory(
        self, node_count: int, triple_count: int, training: bool, on_cpu: bool
    ) -> int:
        if self.directed and not self.builder.directed:
            triple_count *= math.factorial(self.builder.order)
        is_fused = on_cpu and getattr(self.core.hyperedges["triples"], "is_fusable", False)
        # Attribute-sized rows per triple: at the peak, and saved per step for the backward pass.
        peak_rows = 6 if is_fused else 24
        saved_rows = 1 if is_fused else 16
        row_count = triple_count * (peak_rows + training * saved_rows * self.core_steps)
        row_count += node_count * (24 + (16 if training else 1) * self.core_steps)
        return 4 * self.width * row_count
