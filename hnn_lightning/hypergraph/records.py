"""A batch of attributed hypergraphs, as in section 3.1 of the paper."""

from typing import NamedTuple

from torch import Tensor

from hnn_lightning.hypergraph.exporting import register_for_export
from hnn_lightning.hypergraph.segments import Indexed, Partition, Uniform


@register_for_export
class Members(NamedTuple):
    """One node set of every hyperedge, as a list of (node, hyperedge) incidences."""

    nodes: Partition  # the node of each incidence
    hyperedges: Partition  # the hyperedge of each incidence

    @classmethod
    def from_table(cls, table: Tensor, node_count: int) -> "Members":
        """Return equal-sized node sets from a (hyperedges, set size) table of node indices."""
        return cls(Indexed(table.flatten(), node_count), Uniform(*table.shape))


@register_for_export
class Hyperedges(NamedTuple):
    """Hyperedges of one type. Each is a K-tuple of node sets (Eq. 1), where K = len(members)."""

    attributes: Tensor  # (hyperedges, features)
    members: tuple[Members, ...]
    graphs: Indexed  # the hypergraph of each hyperedge


@register_for_export
class Hypergraph(NamedTuple):
    """The disjoint union of a batch of hypergraphs."""

    nodes: Tensor  # (nodes, features)
    graphs: Indexed  # the hypergraph of each node
    hyperedges: dict[str, Hyperedges]  # by hyperedge type
    globals: Tensor  # (hypergraphs, features)
