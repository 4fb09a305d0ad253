"""Convert the graphs of networkx, SciPy and PyTorch Geometric, detected by duck typing."""

from typing import Any

import numpy as np
from scipy.sparse import csr_array, issparse

from hnn_lightning.arrays import Indices, Reals, as_reals
from hnn_lightning.core.attributed_hypergraph import AttributedHypergraph
from hnn_lightning.core.hyperedges import (
    HyperedgeList,
    as_hyperedge_features,
    check_hyperedge_count,
)
from hnn_lightning.core.inputs import MAX_POINTS
from hnn_lightning.core.pairs import PointSet
from hnn_lightning.errors import UserError


def convert_to_point_set(value: Any, name: str) -> PointSet:
    """Return a graph, a hypergraph or (n, d) points as a PointSet, for `as_point_set` to validate.

    Errors name the value `name`.
    """
    if isinstance(value, AttributedHypergraph):
        return value.to_point_set()
    if issparse(value):
        return _convert_adjacency_matrix(value, name)
    if hasattr(value, "is_multigraph"):
        return _convert_networkx_graph(value, name)
    if hasattr(value, "to_homogeneous"):
        raise UserError(f"{name} is a HeteroData: pass the result of its to_homogeneous()")
    if hasattr(value, "edge_index"):
        return _convert_geometric_data(value, name)
    return PointSet.of(value)


def pack_edges(edges: Indices, features: Reals | None, *, directed: bool | None) -> HyperedgeList:
    """Pack (e, 2) edges and their (e, f) features. A self-loop becomes a hyperedge of one node.

    With `directed=None`, the graph is undirected if each edge's reverse is listed too, with equal
    features. Only one of the two is then kept.
    """
    if directed is None:
        directed = not is_symmetric(edges, features)
        if not directed:
            keep_mask = edges[:, 0] <= edges[:, 1]
            edges = edges[keep_mask]
            features = None if features is None else features[keep_mask]
    sizes = 1 + (edges[:, 0] != edges[:, 1])
    node_indices = edges[np.arange(2) < sizes[:, None]]
    return HyperedgeList(node_indices, np.append(0, sizes.cumsum()), features, directed=directed)


def is_symmetric(edges: Indices, features: Reals | None) -> bool:
    """Return whether reversing all (e, 2) edges gives the same edges, with the same features."""
    features = np.empty((len(edges), 0)) if features is None else features
    sorted_tables = []
    for sources, targets in edges.T, edges.T[::-1]:
        keys = sources.astype(np.int64) << 32 | targets
        order = np.argsort(keys, kind="stable")
        if (np.diff(keys[order]) == 0).any():  # parallel edges, which only features distinguish
            order = np.lexsort((*features.T, keys))
        sorted_tables.append((keys[order], features[order]))
    (keys, features), (reversed_keys, reversed_features) = sorted_tables
    # Normalising a symmetric matrix may round its two triangles differently.
    return np.array_equal(keys, reversed_keys) and np.allclose(
        features, reversed_features, rtol=1e-6, atol=0
    )


def convert_weights(weights: Any, name: str) -> Reals | None:
    """Return e finite weights as (e, 1) features, or None (unweighted) if all are 1."""
    features = as_hyperedge_features(weights, len(weights), name)
    return None if (features == 1).all() else features


def _convert_adjacency_matrix(matrix: Any, name: str) -> PointSet:
    node_count = matrix.shape[0]
    if matrix.shape != (node_count, node_count):
        raise UserError(
            f"{name}: expected a sparse adjacency matrix of shape (n, n), got {matrix.shape}; "
            "for an incidence matrix, pass each hyperedge's nodes to AttributedHypergraph"
        )
    _check_graph_size(node_count, matrix.nnz // 2, name)
    matrix = csr_array(matrix, copy=True)
    matrix.sum_duplicates()
    matrix.eliminate_zeros()
    entries = matrix.tocoo()
    weights = convert_weights(entries.data, f"the weights of {name}")
    hyperedges = pack_edges(np.column_stack(entries.coords), weights, directed=None)
    return PointSet.from_node_count(node_count, hyperedges=hyperedges)


def _convert_networkx_graph(graph: Any, name: str) -> PointSet:
    _check_graph_size(len(graph), graph.number_of_edges(), name)
    index_by_node = {node: index for index, node in enumerate(graph.nodes)}
    endpoints: list[int] = []
    weights = []
    for source, target, weight in graph.edges(data="weight", default=1):
        endpoints += index_by_node[source], index_by_node[target]
        weights.append(weight)
    features = convert_weights(weights, f"the weights of {name}")
    edges = np.array(endpoints, np.int64).reshape(-1, 2)
    hyperedges = pack_edges(edges, features, directed=graph.is_directed())
    return PointSet.from_node_count(len(graph), hyperedges=hyperedges)


def _convert_geometric_data(data: Any, name: str) -> PointSet:
    node_features = getattr(data, "x", None)
    points = getattr(data, "pos", None)
    if data.edge_index is None:
        if points is None:
            raise UserError(f"{name} must have edge_index or pos, got neither")
        return PointSet(points, node_features)
    if type(data).__name__ == "HyperGraphData":
        raise UserError(
            f"{name} is a HyperGraphData, whose edge_index lists incidences: "
            "pass each hyperedge's nodes to AttributedHypergraph"
        )
    shape = tuple(np.shape(data.edge_index))
    if len(shape) != 2 or shape[0] != 2:
        raise UserError(f"{name}.edge_index: expected shape (2, e), got {shape}")
    node_count = int(data.num_nodes)
    _check_graph_size(node_count, shape[1] // 2, name)
    edges = as_reals(data.edge_index, f"{name}.edge_index").T
    is_valid = (edges >= 0) & (edges < node_count) & (edges == edges.round())
    if not is_valid.all():
        raise UserError(
            f"{name}.edge_index: expected node indices from 0 to {node_count - 1}, "
            f"got {edges[~is_valid][0]:g}"
        )
    columns = [
        as_hyperedge_features(values, len(edges), f"{name}.{attribute}")
        for attribute in ("edge_attr", "edge_weight")
        if (values := getattr(data, attribute, None)) is not None
    ]
    features = np.hstack(columns) if columns else None
    hyperedges = pack_edges(edges.astype(np.int64), features, directed=None)
    points = np.empty((node_count, 0)) if points is None else points
    return PointSet(points, node_features, hyperedges=hyperedges)


def _check_graph_size(node_count: int, edge_count: int, name: str) -> None:
    if node_count > MAX_POINTS:
        raise UserError(f"{name} must have at most {MAX_POINTS:,} nodes, got {node_count:,}")
    check_hyperedge_count(edge_count, name)
