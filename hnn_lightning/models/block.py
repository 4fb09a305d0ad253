"""The hypergraph neural network block of section 4.1, for any hyperedge types.

    e' = update(e, gather_1(e, V_1), ..., gather_K(e, V_K), g)              Eq. 6a
    v' = update(v, scatter_1(v, E'_1), ..., scatter_K(v, E'_K), ..., g)     Eq. 6b
    g' = update(g, pool(g, V'), pool(g, E'), ...)                           Eq. 6c

Each update function receives its arguments concatenated in this order, and the dots at the end of
a list stand for further types. With K = 2 and sets of one node this is the graph network block.
"""

from collections.abc import Mapping, Sequence
from typing import NamedTuple

import torch
from torch import Tensor, nn

from hnn_lightning.hypergraph.records import Hyperedges, Hypergraph
from hnn_lightning.hypergraph.segments import Uniform
from hnn_lightning.models.reductions import Sum


class Messages(NamedTuple):
    """The outputs of one hyperedge type's update."""

    attributes: Tensor
    to_nodes: list[Tensor]
    to_globals: Tensor


class HyperedgeUpdate(nn.Module):
    """The update of one hyperedge type, and its messages to the nodes and the globals.

    `gather` and `scatter` hold a reduction for each of the K node sets. `pool` is a sum by default.
    """

    def __init__(
        self,
        update: nn.Module,
        gather: Sequence[nn.Module],
        scatter: Sequence[nn.Module],
        pool: nn.Module | None = None,
    ) -> None:
        super().__init__()
        self.update = update
        self.gather = nn.ModuleList(gather)
        self.scatter = nn.ModuleList(scatter)
        self.pool = pool or Sum()

    def forward(self, versions: Sequence[Hyperedges], nodes: Tensor, globals_: Tensor) -> Messages:
        """Return the new attributes, K messages for each node, and one for each hypergraph.

        `versions` are the same hyperedges with different attributes, which are read concatenated.
        """
        _, members, graphs = versions[0]
        old = torch.cat([version.attributes for version in versions], dim=1)
        gathered = [
            reduce(old, nodes, sets.hyperedges, sets.nodes)
            for reduce, sets in zip(self.gather, members, strict=True)
        ]
        new = self.update(torch.cat([old, *gathered, graphs.broadcast(globals_)], dim=1))
        to_nodes = [
            reduce(nodes, new, sets.nodes, sets.hyperedges)
            for reduce, sets in zip(self.scatter, members, strict=True)
        ]
        return Messages(new, to_nodes, self.pool(globals_, new, graphs, Uniform(len(new))))


class HNNBlock(nn.Module):
    """A block that updates each hyperedge type, then the nodes, then the global attribute."""

    def __init__(
        self,
        hyperedges: Mapping[str, HyperedgeUpdate],
        update_nodes: nn.Module,
        update_globals: nn.Module,
        pool_nodes: nn.Module | None = None,
    ) -> None:
        super().__init__()
        self.hyperedges = nn.ModuleDict(hyperedges)
        self.update_nodes = update_nodes
        self.update_globals = update_globals
        self.pool_nodes = pool_nodes or Sum()

    def forward(self, *versions: Hypergraph) -> Hypergraph:
        """Return the updated hypergraph. `versions` of one structure are read concatenated.

        Their hyperedge types must be the block's, or a ValueError is raised.
        """
        graph = versions[0]
        if set(graph.hyperedges) != set(self.hyperedges):
            raise ValueError(
                f"hyperedge types: expected {list(self.hyperedges)}, got {list(graph.hyperedges)}"
            )
        nodes = torch.cat([version.nodes for version in versions], dim=1)
        globals_ = torch.cat([version.globals for version in versions], dim=1)

        hyperedges = {}
        to_nodes = []
        to_globals = []
        for name, update in self.hyperedges.items():
            messages = update([version.hyperedges[name] for version in versions], nodes, globals_)
            hyperedges[name] = graph.hyperedges[name]._replace(attributes=messages.attributes)
            to_nodes += messages.to_nodes
            to_globals.append(messages.to_globals)

        nodes = self.update_nodes(
            torch.cat([nodes, *to_nodes, graph.graphs.broadcast(globals_)], 1)
        )
        pooled = self.pool_nodes(globals_, nodes, graph.graphs, Uniform(len(nodes)))
        # These sums can overflow float16. The meta device does not support autocast.
        with torch.autocast("cpu" if nodes.is_meta else nodes.device.type, enabled=False):
            globals_ = self.update_globals(torch.cat([globals_, pooled, *to_globals], dim=1))
        return Hypergraph(nodes, graph.graphs, hyperedges, globals_)
