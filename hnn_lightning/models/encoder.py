"""The encoder of Eq. 24: every attribute is updated independently."""

from itertools import permutations

import torch
from torch import Tensor, nn

from hnn_lightning.hypergraph.records import Hyperedges, Hypergraph
from hnn_lightning.models.mlp import mlp


class TripleEncoder(nn.Module):
    """An MLP on a hyperedge's `order` nodes. An undirected one takes the mean of its orderings."""

    def __init__(self, width: int, node_size: int = 4, order: int = 3) -> None:
        super().__init__()
        self.order = order
        self.update = mlp(order * node_size, width)

    def forward(self, triples: Hyperedges, nodes: Tensor) -> Tensor:
        """Return (triples, width) attributes, from the (nodes, node_size) attributes."""
        gathered = [members.nodes.broadcast(nodes) for members in triples.members]
        if len(gathered) > 1:  # directed
            return self.update(torch.cat(gathered, dim=1))
        corners = gathered[0].unflatten(0, (len(triples.attributes), self.order)).unbind(1)
        orderings = list(permutations(corners))
        encoded = (self.update(torch.cat(ordering, 1)) for ordering in orderings)
        return sum(encoded, nodes.new_zeros(())) / len(orderings)


class Encoder(nn.Module):
    """An MLP each for the association hypergraph's nodes, rows, columns, triples and globals."""

    def __init__(
        self, width: int, triples: TripleEncoder, node_size: int = 4, attribute_size: int = 0
    ) -> None:
        super().__init__()
        self.nodes = mlp(node_size, width)
        self.rows = mlp(1, width)
        self.columns = mlp(1, width)
        self.triples = triples
        self.globals = mlp(1, width)
        self.attributes = mlp(attribute_size, width) if attribute_size else None  # of the triples

    def forward(self, graph: Hypergraph) -> Hypergraph:
        """Return the same hypergraph with `width` features in every attribute."""
        rows = graph.hyperedges["rows"]
        columns = graph.hyperedges["columns"]
        triples = graph.hyperedges["triples"]
        encoded_triples = self.triples(triples, graph.nodes)
        if self.attributes:
            encoded_triples = encoded_triples + self.attributes(triples.attributes)
        hyperedges = {
            "rows": rows._replace(attributes=self.rows(rows.attributes)),
            "columns": columns._replace(attributes=self.columns(columns.attributes)),
            "triples": triples._replace(attributes=encoded_triples),
        }
        nodes = self.nodes(graph.nodes)
        return Hypergraph(nodes, graph.graphs, hyperedges, self.globals(graph.globals))
