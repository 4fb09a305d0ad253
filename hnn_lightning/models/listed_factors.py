"""The factors of hyperedges that are listed: given with the input, or made by a rule."""

import dataclasses
import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn.utils.rnn import pad_sequence

from hnn_lightning.core.pairs import PointPair
from hnn_lightning.hypergraph.builder import AssociationBuilder, Structure, list_orderings
from hnn_lightning.hypergraph.exporting import register_for_export
from hnn_lightning.hypergraph.segments import Indexed
from hnn_lightning.models.factors import TRIPLE_WIDTH, Factors


@register_for_export
class Tuples(NamedTuple):
    """The faces of a batch of sets, each in all its orderings."""

    nodes: Tensor  # (tuples, order), where node i of set s has the index s * n + i
    # (tuples, a): the face's attributes, and if it is directed, the one-hot code of the ordering.
    attributes: Tensor

    @classmethod
    def from_structures(
        cls, structures: Sequence[Structure], builder: AssociationBuilder, n: int
    ) -> "Tuples":
        """List the faces of sets padded to n nodes. A smaller face repeats its last node."""
        order = builder.order
        code_size = _get_code_size(builder, order)
        nodes = [np.empty((0, order), int)]
        attributes = [np.empty((0, builder.attribute_size + code_size))]
        for index, structure in enumerate(structures):
            for size, (table, values) in structure.faces.items():
                if size < min(order, 3):  # signatures and pair factors cover these
                    continue
                orderings = list_orderings(size, directed=False)
                columns = orderings[:, np.arange(order).clip(max=size - 1)]
                nodes.append(index * n + table[:, columns].reshape(-1, order))
                codes = np.tile(np.eye(len(orderings), code_size), (len(table), 1))
                attributes.append(np.hstack([values.repeat(len(orderings), axis=0), codes]))
        return cls(
            torch.from_numpy(np.vstack(nodes)), torch.from_numpy(np.vstack(attributes)).float()
        )


@register_for_export
class ListedFaces(NamedTuple):
    """The input of a `ListedFactorEncoder`, for a batch of sets."""

    signatures: Tensor  # (sets, n, channels), 0 in the padding
    tuples: list[Tuples]  # of order 2, and of the builder's order if that is higher

    @classmethod
    def from_pairs(
        cls, pairs: Sequence[PointPair], builder: AssociationBuilder
    ) -> list["ListedFaces"]:
        """Return the faces of the pairs' sources, and those of their targets."""
        builders = [
            dataclasses.replace(builder, order=order) for order in sorted({2, builder.order})
        ]
        structures = [[item.build_structures(pair) for pair in pairs] for item in builders]
        sides = []
        for side in 0, 1:
            by_order = [[both[side] for both in items] for items in structures]
            signatures = [torch.from_numpy(item.signatures).float() for item in by_order[0]]
            n = max(map(len, signatures))
            tuples = [
                Tuples.from_structures(*item, n) for item in zip(by_order, builders, strict=True)
            ]
            sides.append(cls(pad_sequence(signatures, batch_first=True), tuples))
        return sides


class TupleFactors(nn.Module):
    """An MLP on each ordered tuple's attributes, its first point and its sides from that point."""

    def __init__(
        self, width: int, channels: int, dimensions: int, builder: AssociationBuilder, order: int
    ) -> None:
        super().__init__()
        attribute_size = builder.attribute_size + _get_code_size(builder, order)
        input_size = attribute_size + dimensions + (order - 1) * (2 * dimensions + 1)
        self.hidden = nn.Sequential(nn.Linear(input_size, width), nn.ReLU())
        self.output = nn.Linear(width, channels)
        self.norm = nn.LayerNorm(channels) if order == 2 else nn.Identity()

    def forward(self, points: Tensor, present: Tensor, tuples: Tuples) -> tuple[Tensor, Tensor]:
        """Return the factors, (sets, channels, n, ..., n), and each node's mean hidden layer.

        A factor is 0 unless its tuple is listed. They are scaled so that a node's message does not
        grow with its degree.
        """
        set_count, n, _ = points.shape
        nodes, attributes = tuples
        order = nodes.shape[1]
        corners = points.flatten(0, 1)[nodes]
        sides = corners[:, 1:] - corners[:, :1]
        lengths = sides.norm(dim=-1, keepdim=True)
        geometry = torch.cat([sides, sides / lengths.clamp(min=1e-6), lengths], dim=-1)
        hidden = self.hidden(torch.cat([attributes, corners[:, 0], geometry.flatten(1)], dim=1))
        first_nodes = Indexed(nodes[:, 0], set_count * n)
        degrees = first_nodes.sum(points.new_ones(len(nodes), 1)).clamp(min=1)
        sizes = present.sum(1).repeat_interleave(n, output_size=set_count * n).unsqueeze(1)
        scales = first_nodes.broadcast((sizes ** (order - 1) / degrees).sqrt())
        entries = nodes[:, 0]
        for column in nodes[:, 1:].unbind(1):
            entries = entries * n + column % n
        factors = Indexed(entries, set_count * n**order).sum(
            self.norm(self.output(hidden)) * scales
        )
        factors = factors.view(set_count, *[n] * order, -1).movedim(-1, 1).contiguous()
        return factors, (first_nodes.sum(hidden) / degrees).view(set_count, n, -1)


class ListedFactorEncoder(nn.Module):
    """Like `FactorEncoder`, for the faces of an `AssociationBuilder`."""

    def __init__(
        self,
        width: int,
        pair_channels: int,
        triple_channels: int,
        dimensions: int,
        builder: AssociationBuilder,
    ) -> None:
        super().__init__()
        self.pair = TupleFactors(width, pair_channels, dimensions, builder, 2)
        self.triple = None
        if builder.order > 2:
            self.triple = TupleFactors(
                TRIPLE_WIDTH, triple_channels, dimensions, builder, builder.order
            )

    def forward(self, points: Tensor, present: Tensor, faces: ListedFaces) -> Factors:
        """Return the factors of (sets, n, d) points. `present` (sets, n) is False in padding."""
        pairs, edge_means = self.pair(points, present, faces.tuples[0])
        triples = self.triple(points, present, faces.tuples[1])[0] if self.triple else None
        return Factors(torch.cat([points, edge_means, faces.signatures], dim=-1), pairs, triples)


def _get_code_size(builder: AssociationBuilder, order: int) -> int:
    return math.factorial(order) if builder.directed else 0
