"""Drop-in layers for triples, with the same parameters and results as their parents.

Terms that are linear in a node are computed here, once per node rather than once per triple.
The layers fall back to their parent classes unless eligibility.py allows the kernels.
"""

from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor

from hnn_lightning.hypergraph.records import Hyperedges
from hnn_lightning.hypergraph.triangle_search import ORDERINGS
from hnn_lightning.models.block import HyperedgeUpdate, Messages
from hnn_lightning.models.encoder import TripleEncoder
from hnn_lightning.models.fused import eligibility
from hnn_lightning.models.fused.functions import EncodeTriples, UpdateDirected, UpdateTriples
from hnn_lightning.models.fused.simd import WIDTH


def _get_node_table(triples: Hyperedges) -> Tensor:
    """Return the (triples, 3) node indices."""
    columns = [members.nodes.ids for members in triples.members]  # type: ignore[union-attr]
    return columns[0].view(-1, 3) if len(columns) == 1 else torch.stack(columns, dim=1)


def _pack_later_weights(layers: Any) -> Tensor:
    """Return an MLP's weights after its first layer, in the layout that tiles.py describes."""
    _, _, linear, _, norm = layers
    return torch.vstack([linear.weight.T, linear.bias, norm.weight, norm.bias])


class FusedTripleEncoder(TripleEncoder):
    """A TripleEncoder that runs in a CPU kernel where it can."""

    def forward(self, triples: Hyperedges, nodes: Tensor) -> Tensor:
        """Return (triples, width) attributes, from the (nodes, node_size) attributes."""
        if not (eligibility.supports_inputs(triples, nodes) and eligibility.supports_encoder(self)):
            return super().forward(triples, nodes)
        first_layer: Any = self.update[0]
        # Each node's contribution to the first layer, at each of a triple's three positions.
        node_terms = torch.einsum("nf,wpf->npw", nodes, first_layer.weight.unflatten(1, (3, -1)))
        node_terms = (node_terms + first_layer.bias / 3).flatten(0, 1)
        weights = _pack_later_weights(self.update)
        orderings = torch.tensor(ORDERINGS if len(triples.members) == 1 else ORDERINGS[:1])
        return EncodeTriples.apply(_get_node_table(triples), orderings, node_terms, weights)


class FusedTripleUpdate(HyperedgeUpdate):
    """The triples' update of Eq. 25 or 26, which runs in a CPU kernel where it can."""

    @property
    def is_fusable(self) -> bool:
        """Whether the kernel implements these layers: the paper's, of width 16, with one head."""
        return eligibility.supports_update(self)

    def forward(self, versions: Sequence[Hyperedges], nodes: Tensor, globals_: Tensor) -> Messages:
        """Return the triples' messages. The kernel takes two `versions`: encoding and state."""
        widths = [version.attributes.shape[1] for version in versions]
        if not (
            widths == [WIDTH, WIDTH]
            and eligibility.supports_inputs(versions[0], nodes)
            and len(versions[0].members) == len(self.gather)
            and self.is_fusable
        ):
            return super().forward(versions, nodes, globals_)
        update = self._update_undirected if len(self.gather) == 1 else self._update_directed
        return update(versions[0], versions[1], nodes, globals_)

    def _update_directed(
        self, encoded: Hyperedges, state: Hyperedges, nodes: Tensor, globals_: Tensor
    ) -> Messages:
        layers: Any = self.update
        triple_weights, *node_weights, global_weights = layers[0].weight.T.split(
            [2 * WIDTH, *[nodes.shape[1]] * 3, globals_.shape[1]]
        )
        terms = [nodes @ weights for weights in node_weights]
        terms.append(torch.addmm(layers[0].bias, globals_, global_weights))
        table = torch.column_stack([_get_node_table(state), state.graphs.ids])
        new_state, sums = UpdateDirected.apply(
            table.add_(torch.arange(4) * len(nodes)),
            encoded.attributes,
            state.attributes,
            torch.cat(terms),
            triple_weights,
            _pack_later_weights(layers),
        )
        *to_nodes, to_globals = sums.split(list(map(len, terms)))
        return Messages(new_state, to_nodes, to_globals)

    def _update_undirected(
        self, encoded: Hyperedges, state: Hyperedges, nodes: Tensor, globals_: Tensor
    ) -> Messages:
        layers: Any = self.update
        gather: Any = self.gather[0]
        scatter: Any = self.scatter[0]
        triple_weights, key_weights, global_weights = layers[0].weight.T.split(
            [2 * WIDTH, gather.key.out_features, globals_.shape[1]]
        )
        # The logit Qe . Kv equals e . (Q'Kv). The "probe" Q'Kv depends on the node v alone.
        # The matrices are multiplied first, since one wide product beats several narrow ones.
        to_probes_and_values = gather.key.weight.T @ torch.hstack(
            [gather.query.weight, key_weights]
        )
        to_queries = scatter.query.weight.T @ scatter.key.weight
        new_state, pooled, graph_sums = UpdateTriples.apply(
            _get_node_table(state),
            state.graphs.ids,
            encoded.attributes,
            state.attributes,
            (nodes @ torch.hstack([to_probes_and_values, to_queries])).view(-1, WIDTH),
            torch.addmm(layers[0].bias, globals_, global_weights),
            triple_weights,
            _pack_later_weights(layers),
        )
        return Messages(new_state, [scatter.key(pooled)], graph_sums)
