"""Pad a batch to static shapes, without changing the result for any real pair.

All added nodes and hyperedges belong to one further hypergraph, which exchanges no messages with
the others.
"""

from collections.abc import Mapping, Sequence

import torch
from torch import Tensor
from torch.nn import functional

from hnn_lightning.hypergraph.association import Association
from hnn_lightning.hypergraph.records import Hyperedges, Hypergraph, Members
from hnn_lightning.hypergraph.segments import Indexed, Partition, Uniform

Sizes = Mapping[str, int]  # lengths of axes by name; "n" and "m" are those of the point sets


def pad_tensor(tensor: Tensor, shape: Sequence[int], value: float = 0) -> Tensor:
    """Extend the leading axes of `tensor` to `shape`, with `value`."""
    extras = [new - old for new, old in zip(shape, tensor.shape, strict=False)]
    extras += [0] * (tensor.dim() - len(shape))
    return functional.pad(tensor, [x for extra in extras[::-1] for x in (0, extra)], value=value)


def measure_hypergraph(graph: Hypergraph) -> dict[str, int]:
    """Return the smallest `sizes` for `pad_association`, which adds at least one of each."""
    counts = {name: len(edges.attributes) + 1 for name, edges in graph.hyperedges.items()}
    return counts | {"nodes": len(graph.nodes) + 1}


def pad_association(batch: Association, sizes: Sizes) -> Association:
    """Return `batch` with these sizes. Added nodes get the flat index just past the last one."""
    graph = batch.graph
    node_count = sizes["nodes"]
    graph_count = len(graph.globals) + 1

    def pad_members(members: Members, count: int) -> Members:
        totals = list(zip(members, (node_count, count), strict=True))
        length = next(total * side.size for side, total in totals if isinstance(side, Uniform))
        return Members(*(_pad_partition(side, length, total) for side, total in totals))

    hyperedges = {
        name: Hyperedges(
            pad_tensor(edges.attributes, [sizes[name]]),
            tuple(pad_members(members, sizes[name]) for members in edges.members),
            _pad_partition(edges.graphs, sizes[name], graph_count),
        )
        for name, edges in graph.hyperedges.items()
    }
    padded_graph = Hypergraph(
        pad_tensor(graph.nodes, [node_count]),
        _pad_partition(graph.graphs, node_count, graph_count),
        hyperedges,
        pad_tensor(graph.globals, [graph_count]),
    )
    pair_count, n, m = batch.shape
    shape = pair_count, sizes["n"], sizes["m"]
    indices = torch.arange(torch.Size(shape).numel()).view(shape)
    flat_indices = indices[:, :n, :m].flatten()[batch.flat_indices]
    flat_indices = pad_tensor(flat_indices, [node_count], indices.numel())
    return Association(padded_graph, flat_indices, shape, batch.features)


def _pad_partition[T: Partition](partition: T, element_count: int, total: int) -> T:
    """Spread the added elements over the added segments, so that atomic sums do not contend."""
    if isinstance(partition, Uniform):
        return Uniform(total, partition.size)  # type: ignore[return-value]
    ids = partition.ids
    added = torch.arange(element_count - len(ids)) % (total - partition.total) + partition.total
    return Indexed(torch.cat([ids, added]), total)  # type: ignore[return-value]
