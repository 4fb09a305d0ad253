"""Reduce hyperedges of any sizes to tables of a bounded order, and describe nodes by them.

The faces of order K are the hyperedges of up to K nodes, and the K-subsets of the larger ones. For
K = 2 they are the clique expansion.
"""

import math
from collections.abc import Iterator
from itertools import combinations
from typing import NamedTuple

import numpy as np
from scipy.sparse import csr_array

from hnn_lightning.arrays import Indices, Reals
from hnn_lightning.core.hyperedges import HyperedgeList

SIZE_CLASS_COUNT = 5  # hyperedges are counted by size, and the last class takes all larger ones
NEIGHBOUR_WEIGHT = 0.5  # of the neighbours' degrees in a signature, which are the noisier part


class Faces(NamedTuple):
    """Distinct faces of one size."""

    nodes: Indices  # (faces, size), ascending in each row unless the hyperedges are directed
    # (faces, SIZE_CLASS_COUNT + f): log1p of the number of hyperedges of each size class that
    # have this face, then the mean of their f features.
    attributes: Reals


def iter_faces(hyperedges: HyperedgeList, order: int) -> Iterator[tuple[Indices, Indices]]:
    """For each hyperedge size, yield each face's hyperedge index, (faces,), and its nodes.

    The nodes, (faces, min(size, order)), keep their order. A face of several hyperedges recurs.
    """
    sizes = hyperedges.sizes
    for size in np.unique(sizes):
        indices = np.flatnonzero(sizes == size)
        table = hyperedges.node_indices[hyperedges.offsets[indices, None] + np.arange(size)]
        columns = np.array(list(combinations(range(size), min(size, order))))
        yield indices.repeat(len(columns)), table[:, columns].reshape(-1, columns.shape[1])


def count_faces(hyperedges: HyperedgeList, order: int) -> list[int]:
    """Return how many faces of each size from 0 to `order` `iter_faces` yields."""
    counts = [0] * (order + 1)
    for size, count in enumerate(np.bincount(hyperedges.sizes).tolist()):
        counts[min(size, order)] += count * max(1, math.comb(size, order))
    return counts


def list_faces(hyperedges: HyperedgeList, order: int) -> dict[int, Faces]:
    """Return the distinct faces by their size, which is at most `order`."""
    values = np.eye(SIZE_CLASS_COUNT)[hyperedges.sizes.clip(max=SIZE_CLASS_COUNT) - 1]
    if hyperedges.features is not None:
        values = np.hstack([values, hyperedges.features])
    parts = list(iter_faces(hyperedges, order))
    faces = {}
    for size in sorted({table.shape[1] for _, table in parts}):
        same_size = [part for part in parts if part[1].shape[1] == size]
        indices, table = map(np.concatenate, zip(*same_size, strict=True))
        if not hyperedges.directed:
            table.sort(axis=1)
        nodes, groups = np.unique(table, axis=0, return_inverse=True)
        sums = np.zeros((len(nodes), values.shape[1]))
        np.add.at(sums, groups.ravel(), values[indices])
        counts, feature_sums = np.hsplit(sums, [SIZE_CLASS_COUNT])
        means = feature_sums / counts.sum(axis=1, keepdims=True)
        faces[size] = Faces(nodes, np.hstack([np.log1p(counts), means]))
    return faces


def count_signature_channels(feature_size: int, *, directed: bool) -> int:
    """Return the width of `compute_signatures` for hyperedges with `feature_size` features."""
    return 2 * (SIZE_CLASS_COUNT + feature_size + 2 * directed)


def compute_signatures(hyperedges: HyperedgeList, node_count: int) -> Reals:
    """Return (node_count, channels) node descriptors that do not depend on the nodes' numbering.

    They are the log degrees by size class, the mean features of the node's hyperedges and, if those
    are directed, its log degrees as their first and last node; then the neighbours' mean of all
    these. Each channel is standardised over the nodes.
    """
    feature_size = 0 if hyperedges.features is None else hyperedges.features.shape[1]
    values = np.zeros((node_count, SIZE_CLASS_COUNT + feature_size))
    for nodes, attributes in list_faces(hyperedges, 1).values():
        values[nodes[:, 0]] = attributes
    node_indices = hyperedges.node_indices
    offsets = hyperedges.offsets
    if hyperedges.directed:
        ends = node_indices[offsets[:-1]], node_indices[offsets[1:] - 1]
        degrees = np.transpose([np.bincount(end, minlength=node_count) for end in ends])
        values = np.hstack([values, np.log1p(degrees)])
    values = standardise_columns(values)
    shape = len(hyperedges), node_count
    incidence = csr_array((np.ones(len(node_indices)), node_indices, offsets), shape)
    neighbour_sums = incidence.T @ (incidence @ values) - incidence.sum(axis=0)[:, None] * values
    neighbour_counts = (incidence.T @ (hyperedges.sizes - 1)).clip(min=1)
    neighbour_means = standardise_columns(neighbour_sums / neighbour_counts[:, None])
    return np.hstack([values, NEIGHBOUR_WEIGHT * neighbour_means])


def standardise_columns(values: Reals) -> Reals:
    """Return (rows, columns) values of order 1 with mean 0 and variance 1, or 0 where constant."""
    deviations = values.std(axis=0)
    return (values - values.mean(axis=0)) / np.where(deviations > 1e-9, deviations, np.inf)
