"""A network on the association hypergraph that uses every hyperedge without listing any.

An association hyperedge is a pair of a source and a target hyperedge, so its weight can be the
product of one factor from each set. docs/factored.md explains the model.
"""

import math
from collections.abc import Sequence
from typing import Any, Literal, NamedTuple

import numpy as np
import torch
from pydantic import NonNegativeInt, PositiveFloat, PositiveInt, validate_call
from torch import Tensor, nn
from torch.nn.utils.rnn import pad_sequence

from hnn_lightning.arrays import Points
from hnn_lightning.core.matcher import get_memory_error
from hnn_lightning.core.pairs import PointPair
from hnn_lightning.hypergraph.builder import AssociationBuilder, Order, Rule, select_rule
from hnn_lightning.hypergraph.coordinates import Frame, normalise
from hnn_lightning.hypergraph.exporting import register_for_export
from hnn_lightning.hypergraph.padding import Sizes, pad_tensor
from hnn_lightning.models import alignment, unary
from hnn_lightning.models.dustbin import Dustbin
from hnn_lightning.models.factors import (
    FactorEncoder,
    Factors,
    contract_higher_order,
    contract_second_order,
)
from hnn_lightning.models.listed_factors import ListedFaces, ListedFactorEncoder
from hnn_lightning.models.network import PADDING_LOGIT, Network
from hnn_lightning.models.unary import PairFeatures, UnaryEncoder
from hnn_lightning.validation import STRICT

MESSAGE_GAIN = 2.0  # scales an untrained network's messages to the order of 1
LOGIT_GAIN = 2.0  # likewise for its logits
FLOATS_PER_TUPLE = 100  # of a listed face in one ordering: its indices, inputs and hidden layer


@register_for_export
class PaddedSet(NamedTuple):
    """A batch of point sets of different sizes."""

    points: Tensor  # (sets, n, d)
    present: Tensor  # (sets, n), False in the padding

    @classmethod
    def of(cls, sets: Sequence[Points]) -> "PaddedSet":
        """Pad arrays of shape (n_i, d) with zeros, to the largest n."""
        tensors = [torch.from_numpy(points).float() for points in sets]
        sizes = np.array([len(points) for points in sets])
        present = np.arange(sizes.max()) < sizes[:, None]
        return cls(pad_sequence(tensors, batch_first=True), torch.from_numpy(present))

    def pad_points(self, size: int) -> "PaddedSet":
        """Return the sets with n increased to `size`."""
        return PaddedSet(*(pad_tensor(tensor, (len(tensor), size)) for tensor in self))


class FactoredCore(nn.Module):
    """One step: update the nodes from pair, triple, row, column and global messages."""

    def __init__(
        self, width: int, pair_channels: int, triple_channels: int, extra_channels: int
    ) -> None:
        super().__init__()
        self.channels = [pair_channels, triple_channels]
        self.gate = nn.Linear(width, sum(self.channels))
        input_width = width + sum(self.channels) + 2 + extra_channels
        self.from_node = nn.Linear(input_width, 2 * width)
        self.from_row = nn.Linear(2 * width, 2 * width, bias=False)
        self.from_column = nn.Linear(width, 2 * width, bias=False)
        self.change = nn.Linear(2 * width, width)
        self.norm = nn.LayerNorm(width)

    def forward(
        self,
        nodes: Tensor,
        soft: Tensor,
        source: Factors,
        target: Factors,
        extra_features: list[Tensor],
    ) -> Tensor:
        """Return the updated `nodes`, of shape (pairs, n, m, width).

        `soft` (pairs, n, m) is their row softmax, and 0 in the padding. `extra_features` are
        further inputs of each node, with `extra_channels` channels in total.
        """
        soft = soft.unsqueeze(-1)
        n = soft.sum((1, 2), keepdim=True).clamp(min=1)
        gated = ((1 + self.gate(nodes)) * soft * (MESSAGE_GAIN / n)).permute(0, 3, 1, 2)
        pair_input, triple_input = gated.contiguous().split(self.channels, dim=1)
        messages = [contract_second_order(source.pairs, target.pairs, pair_input)]
        if source.triples is not None and target.triples is not None:
            messages.append(contract_higher_order(source.triples, target.triples, triple_input))

        weighted = nodes * soft
        rows = weighted.sum(2, keepdim=True)
        columns = weighted.sum(1, keepdim=True)
        global_mean = rows.sum(1, keepdim=True) / n
        competing_mass = soft.sum(1, keepdim=True) - soft  # of other rows, on the same target point
        node_inputs = [
            nodes,
            *(message.permute(0, 2, 3, 1) for message in messages),
            soft,
            competing_mass,
            *extra_features,
        ]
        hidden = self.from_node(torch.cat(node_inputs, dim=-1))
        hidden += self.from_row(torch.cat([rows, global_mean.expand_as(rows)], dim=-1))
        hidden += self.from_column(columns)
        return self.norm(nodes + self.change(hidden.relu_()))


class Factored(Network):
    """A network that passes messages over all pairs and triples of matches, without sampling.

    Time and memory grow with the cube of the larger set's size, or about with its square without
    third order. Given hyperedges, or those of a rule, restrict the messages to their faces.
    It is not invariant to rotation. docs/factored.md explains the model.

    Args:
        core_steps: The number of times that the core is applied.
        width: The channels of a node, which is a candidate match.
        pair_channels: The channels of the second-order messages.
        triple_channels: The channels of the messages of `order` 3 or 4; 0 disables them.
        aligned: Give each node its residuals under the similarity and the affine transform that
            best fit the current soft matching.
        frame: "separate" centres each set and divides it by its diameter, "target" uses the
            target's centre and diameter for both, and "raw" leaves the coordinates unchanged.
        coordinate_scale: A factor applied to the coordinates after `frame`.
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
        core_steps: PositiveInt = 6,
        width: PositiveInt = 32,
        pair_channels: PositiveInt = 16,
        triple_channels: NonNegativeInt = 4,
        aligned: bool = True,
        frame: Frame = "separate",
        coordinate_scale: PositiveFloat = 1.0,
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
        self.width = width
        self.aligned = aligned = aligned and dimensions > 0
        self.pair_channels = pair_channels
        triple_channels = triple_channels if order > 2 else 0
        order = order if triple_channels else 2
        self.triple_channels = triple_channels
        self.frame: Frame = frame
        self.coordinate_scale = coordinate_scale
        self.dimensions = (dimensions,)
        rule = select_rule(hyperedges, dimensions)
        self.builder = AssociationBuilder(rule, order, hyperedge_feature_size, directed_hyperedges)
        self.accepts_hyperedges = rule == "given"
        self.needs_double = aligned and dimensions == 3

        self.lists_faces = rule != "sampled" or order > 3
        channels = width, pair_channels, triple_channels, dimensions
        self.factors: nn.Module = (
            ListedFactorEncoder(*channels, self.builder)
            if self.lists_faces
            else FactorEncoder(*channels)
        )
        signature_size = self.builder.signature_size
        self.from_source = nn.Linear(width + dimensions + signature_size, width)
        self.from_target = nn.Linear(width + dimensions + signature_size, width)
        self.from_offset = nn.Linear(dimensions + 1, width, bias=False)
        self.encoder = nn.Sequential(nn.ReLU(), nn.Linear(width, width), nn.LayerNorm(width))
        extra_channels = alignment.count_features(dimensions) if aligned else 0
        if signature_size:
            self.from_signatures = nn.Linear(signature_size, width, bias=False)
            extra_channels += signature_size
        self.feature_size = feature_size
        if feature_size:
            self.unary = UnaryEncoder(feature_size, feature_width, feature_dropout, feature_hiding)
            self.from_unary = nn.Linear(self.unary.channels, width, bias=False)
            extra_channels += self.unary.channels
        self.core = FactoredCore(width, pair_channels, triple_channels, extra_channels)
        self.decoder = nn.Linear(width, 1, bias=False)
        self.dustbin = Dustbin() if partial else nn.Identity()

    def forward(self, batch: tuple[Any, ...]) -> Tensor:
        """Return logits of shape (steps, pairs, n, m), with PADDING_LOGIT in the padding.

        In training, the steps are the encoder's and each core step's. Otherwise only the last is
        returned. With `partial`, there is a dustbin column.
        """
        source, target, *features = batch
        face_lists: list[ListedFaces] = features.pop() if self.lists_faces else []
        source_factors = self.factors(*source, *face_lists[:1])
        target_factors = self.factors(*target, *face_lists[1:])
        offsets = target.points.unsqueeze(1) - source.points.unsqueeze(2)
        offsets = torch.cat([offsets, offsets.norm(dim=-1, keepdim=True)], dim=-1)
        nodes = (
            self.from_source(source_factors.points).unsqueeze(2)
            + self.from_target(target_factors.points).unsqueeze(1)
            + self.from_offset(offsets)
        )
        unary_terms = []
        if features:
            unary_terms.append(self.unary(features[0]))
            nodes = nodes + self.from_unary(unary_terms[0])
        if self.builder.signature_size:
            differences = face_lists[0].signatures.unsqueeze(2) - face_lists[
                1
            ].signatures.unsqueeze(1)
            unary_terms.append(differences.abs())
            nodes = nodes + self.from_signatures(unary_terms[-1])
        nodes = self.encoder(nodes)
        padding = ~(source.present.unsqueeze(2) & target.present.unsqueeze(1))

        def decode_logits(nodes: Tensor) -> Tensor:
            logits = LOGIT_GAIN * self.decoder(nodes).squeeze(-1).to(offsets.dtype)
            return self.dustbin(logits.masked_fill(padding, PADDING_LOGIT))

        step_logits = [decode_logits(nodes)]
        for _ in range(self.core_steps):
            soft = step_logits[-1].softmax(-1)[..., : padding.shape[2]] * source.present.unsqueeze(
                2
            )
            extra_features = unary_terms
            if self.aligned:
                residuals = alignment.compute_alignment_features(source.points, target.points, soft)
                extra_features = [residuals, *unary_terms]
            nodes = self.core(nodes, soft, source_factors, target_factors, extra_features)
            step_logits.append(decode_logits(nodes))
        return torch.stack(step_logits if self.training else step_logits[-1:])

    def prepare(self, pairs: Sequence[PointPair], training: bool = False) -> tuple[Any, ...]:
        """Return the sources and the targets in the network's frame, padded.

        Any features follow, and then any listed faces of the sources and of the targets.
        """
        normalised = [
            normalise(pair.source, pair.target, self.frame, self.coordinate_scale) for pair in pairs
        ]
        sources, targets = zip(*normalised, strict=True)
        features: list[Any] = [PairFeatures.from_pairs(pairs)] if self.feature_size else []
        if self.lists_faces:
            features.append(ListedFaces.from_pairs(pairs, self.builder))
        return PaddedSet.of(sources), PaddedSet.of(targets), *features

    def measure_inputs(self, inputs: tuple[Any, ...]) -> Sizes | None:
        """Return None for listed faces, and for the 3-D alignment, whose SVD synchronises a GPU."""
        return None if self.lists_faces or self.needs_double else {}

    def pad_inputs(self, inputs: tuple[Any, ...], sizes: Sizes) -> tuple[Any, ...]:
        """Pad both sets, and any features."""
        source, target, *features = inputs
        return (
            source.pad_points(sizes["n"]),
            target.pad_points(sizes["m"]),
            *(x.pad_points(sizes) for x in features),
        )

    def memory(self, n: int, m: int, training: bool, on_cpu: bool) -> int:
        """Estimate the bytes that one pair takes. Training keeps the tensors of every step."""
        steps = self.core_steps if training else 1
        float_count = (10 * n * m * steps + 4 * (n * n + m * m)) * self.width  # nodes and pairs
        if self.triple_channels:
            order = self.builder.order
            hidden_channels = 0  # per entry of the factors
            if self.builder.rule == "sampled":
                hidden_channels = FLOATS_PER_TUPLE if self.lists_faces else 24
            float_count += (n**order + m**order) * (hidden_channels + 3 * self.triple_channels)
            contraction_size = sum(n**k * m ** (order - k) for k in range(1, order))
            float_count += 2 * self.triple_channels * contraction_size * steps
        return 4 * float_count

    def get_input_error(self, pair: PointPair) -> str | None:
        """Return an error message for hyperedges of another type than in training, or too many."""
        if not self.lists_faces:
            return None
        if error := self.builder.get_input_error(pair):
            return error
        n, m = sorted(pair.sizes)
        byte_count = self.memory(n, m, False, True)
        if self.builder.rule != "sampled":
            face_count = sum(map(sum, self.builder.count_faces(pair)))
            byte_count += 4 * FLOATS_PER_TUPLE * face_count * math.factorial(self.builder.order)
        error = get_memory_error(byte_count)
        advice = ": train it with model.order=2" if self.triple_channels else ""
        return error and error + advice
