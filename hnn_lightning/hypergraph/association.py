"""The association hypergraph of section 5.1, which has a node for each candidate match."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor

from hnn_lightning.arrays import Indices, Reals
from hnn_lightning.hypergraph.builder import list_orderings
from hnn_lightning.hypergraph.exporting import register_for_export
from hnn_lightning.hypergraph.records import Hyperedges, Hypergraph, Members
from hnn_lightning.hypergraph.segments import Indexed, Uniform


@register_for_export
class Association(NamedTuple):
    """A batch of association hypergraphs, with their nodes' indices in padded (n, m) matrices."""

    graph: Hypergraph
    flat_indices: Tensor  # (nodes,) each node's flat index in a tensor of `shape`
    shape: tuple[int, int, int]  # (pairs, max source points, max target points)
    features: Any = None  # the point features, in the format that the network expects


def build_association(
    sources: Sequence[Reals],
    targets: Sequence[Reals],
    tables: Sequence[Indices],
    attributes: Sequence[Reals] = (),
    *,
    directed: bool,
    all_orderings: bool = True,
) -> Association:
    """Combine the hyperedges of an `AssociationBuilder` into one batch of tensors (Eq. 19 to 23).

    A node's attribute is its source's and its target's, concatenated. Row, column and global
    attributes are zero. The association hyperedges have the type "triples", whatever their order.

    Args:
        sources: Each pair's (n, d) source attributes, such as coordinates.
        targets: Each pair's (m, d) target attributes.
        tables: Each pair's (count, order) node indices, where the match (i, j) is node i * m + j.
        attributes: Each pair's (count, a) hyperedge attributes. By default a is 0.
        directed: Whether a hyperedge is `order` sets of one node, rather than one set.
        all_orderings: Whether a directed hyperedge is listed in each of its orderings.
    """
    source_sizes = np.array([len(points) for points in sources])
    target_sizes = np.array([len(points) for points in targets])
    node_counts = source_sizes * target_sizes
    shape = len(sources), int(source_sizes.max()), int(target_sizes.max())
    row_mask = np.arange(shape[1]) < source_sizes[:, None]
    column_mask = np.arange(shape[2]) < target_sizes[:, None]
    node_mask = row_mask[:, :, None] & column_mask[:, None]

    # Each node's row and column, numbered across the whole batch.
    pair_indices, source_indices, target_indices = node_mask.nonzero()
    rows = _compute_offsets(source_sizes)[pair_indices] + source_indices
    columns = _compute_offsets(target_sizes)[pair_indices] + target_indices
    coordinates = np.hstack([np.concatenate(sources)[rows], np.concatenate(targets)[columns]])
    nodes = torch.from_numpy(coordinates).float()

    def build_hyperedges(node_partition: Indexed, counts_per_graph: Indices) -> Hyperedges:
        members = Members(Uniform(len(nodes)), node_partition)
        attributes = nodes.new_zeros(node_partition.total, 1)
        return Hyperedges(attributes, (members,), _make_partition(counts_per_graph))

    row_partition = _make_partition(np.repeat(target_sizes, source_sizes))
    column_partition = Indexed(torch.from_numpy(columns), int(target_sizes.sum()))
    hyperedges = {
        "rows": build_hyperedges(row_partition, source_sizes),
        "columns": build_hyperedges(column_partition, target_sizes),
        "triples": _build_tuples(
            tables, attributes, node_counts, directed=directed, all_orderings=all_orderings
        ),
    }
    global_attributes = nodes.new_zeros(len(sources), 1)
    graph = Hypergraph(nodes, _make_partition(node_counts), hyperedges, global_attributes)
    return Association(graph, torch.from_numpy(np.flatnonzero(node_mask)), shape)


def _build_tuples(
    tables: Sequence[Indices],
    attributes: Sequence[Reals],
    node_counts: Indices,
    *,
    directed: bool,
    all_orderings: bool,
) -> Hyperedges:
    offsets = _compute_offsets(node_counts)
    table = np.concatenate([item + offset for item, offset in zip(tables, offsets, strict=True)])
    order = table.shape[1]
    values = np.concatenate(attributes) if attributes else np.empty((len(table), 0))
    counts = np.array([len(item) for item in tables])
    if directed and all_orderings:
        orderings = list_orderings(order, directed=False)
        table = table[:, orderings].reshape(-1, order)
        values = values.repeat(len(orderings), axis=0) if values.shape[1] else table[:, :0]
        counts = counts * len(orderings)
    node_sets = torch.from_numpy(table).split(1 if directed else order, dim=1)
    node_count = int(node_counts.sum())
    members = tuple(Members.from_table(node_set.contiguous(), node_count) for node_set in node_sets)
    return Hyperedges(torch.from_numpy(values).float(), members, _make_partition(counts))


def _compute_offsets(sizes: Indices) -> Indices:
    return sizes.cumsum() - sizes


def _make_partition(sizes: Indices) -> Indexed:
    return Indexed.from_sizes(torch.from_numpy(sizes))
