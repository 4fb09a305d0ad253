"""Second-order views of two hypergraphs: weighted clique expansions, and node signatures."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from scipy.sparse import csr_array
from scipy.stats import rankdata

from hnn_lightning.arrays import Reals
from hnn_lightning.core.hyperedges import HyperedgeList
from hnn_lightning.core.pairs import PointSet
from hnn_lightning.hypergraph.faces import standardise_columns

SIZE_RANGES = ((2, 2), (3, 3), (4, np.inf))  # each gets a clique expansion of its own
MAX_ATTRIBUTE_CHANNELS = 3
RANK_FREQUENCIES = np.arange(1, 4)  # of the cosines that encode a hyperedge attribute's rank
PROFILE_THRESHOLDS = np.linspace(-2, 2.5, 13)  # of standardised log degrees


class Expansions(NamedTuple):
    """One hypergraph of n nodes, as matrices that are comparable with those of the other."""

    # Three groups of (n, n) channels: of all hyperedges, by their size, and by their attributes.
    groups: list[list[csr_array]]
    signatures: list[Reals]  # each (n, k): statistics of a node that do not depend on a matching
    degrees: Reals  # (n,), in hyperedges
    density: float  # of the clique expansion


def get_hyperedges(point_set: PointSet) -> HyperedgeList:
    """Return the set's hyperedges, or an empty list."""
    return HyperedgeList([], [0]) if point_set.hyperedges is None else point_set.hyperedges


def expand_hypergraphs(point_sets: Sequence[PointSet]) -> list[Expansions]:
    """Return the expansions of both sets of a pair."""
    all_sizes = np.concatenate([get_hyperedges(point_set).sizes for point_set in point_sets])
    ranges = [(a, b) for a, b in SIZE_RANGES if ((a <= all_sizes) & (all_sizes <= b)).any()]
    return [
        _expand_hypergraph(get_hyperedges(point_set), len(point_set.points), ranges, attributes)
        for point_set, attributes in zip(point_sets, _encode_attributes(point_sets), strict=True)
    ]


def _expand_hypergraph(
    hyperedges: HyperedgeList,
    node_count: int,
    size_ranges: Sequence[tuple[float, float]],
    attributes: Reals,
) -> Expansions:
    sizes = hyperedges.sizes
    nodes = hyperedges.node_indices

    def make_incidence(values: Reals) -> csr_array:
        return csr_array((values, nodes, hyperedges.offsets), (len(sizes), node_count))

    incidence = make_incidence(np.ones(len(nodes)))
    transposed = incidence.T.tocsr()

    def expand(weights: Reals) -> csr_array:
        return _compress_entries(transposed @ make_incidence(weights))

    pair_weights = (sizes - 1).clip(1) ** -0.5
    adjacency = expand(pair_weights.repeat(sizes))
    size_masks = [(low <= sizes) & (sizes <= high) for low, high in size_ranges]
    by_size = [expand((pair_weights * mask).repeat(sizes)) for mask in size_masks[1:]]
    if by_size:  # a single range would repeat `adjacency`
        by_size.append(expand((pair_weights * size_masks[0]).repeat(sizes)))
    by_attribute = [expand((pair_weights * column).repeat(sizes)) for column in attributes.T]
    if hyperedges.directed:
        positions = np.arange(len(nodes)) - hyperedges.offsets[:-1].repeat(sizes)
        forward = transposed @ make_incidence(positions * (pair_weights**3).repeat(sizes))
        by_attribute.append(_compress_entries(forward - forward.T))

    degrees = transposed @ np.ones(len(sizes))
    strengths = adjacency.sum(axis=1)
    weights = 1 / (strengths[:, None] + 0.1)
    levels = standardise_columns(np.log1p(strengths))
    neighbour_levels = weights * (adjacency @ levels[:, None])
    triangles = (adjacency @ adjacency * adjacency).sum(axis=1)
    statistics = [
        *(np.log1p(transposed @ (1.0 * mask)) for mask in [sizes == 1, *size_masks]),
        neighbour_levels,
        weights * (adjacency @ neighbour_levels),
        np.log1p(triangles) - np.log1p(strengths),
    ]
    attribute_sums = [matrix.sum(axis=1) for matrix in by_attribute]
    attribute_sums += [matrix @ levels for matrix in by_attribute]
    signatures = [
        levels[:, None],
        standardise_columns(np.column_stack(statistics)),
        weights * (adjacency @ (levels[:, None] > PROFILE_THRESHOLDS)),
        np.column_stack([0 * degrees, *attribute_sums]) * weights**0.5,
    ]
    groups = [_normalise_rows(group, strengths) for group in ([adjacency], by_size, by_attribute)]
    return Expansions(groups, signatures, degrees, adjacency.nnz / node_count**2)


def _compress_entries(matrix: csr_array) -> csr_array:
    """Remove the diagonal in place, and let repeated hyperedges count logarithmically."""
    rows = np.arange(matrix.shape[0]).repeat(np.diff(matrix.indptr))
    matrix.data = np.arcsinh(matrix.data) * (rows != matrix.indices)
    matrix.eliminate_zeros()
    return matrix


def _normalise_rows(matrices: list[csr_array], strengths: Reals) -> list[csr_array]:
    """Discount hubs, and scale each node's rows of all the matrices to a joint unit norm."""
    node_count = len(strengths)
    row_lists = [np.arange(node_count).repeat(np.diff(matrix.indptr)) for matrix in matrices]
    value_lists = [matrix.data * (1 + strengths[matrix.indices]) ** -0.25 for matrix in matrices]
    squared_norms = np.full(node_count, 1e-6)
    for rows, values in zip(row_lists, value_lists, strict=True):
        squared_norms += np.bincount(rows, values**2, node_count)
    for matrix, rows, values in zip(matrices, row_lists, value_lists, strict=True):
        matrix.data = values / np.sqrt(squared_norms[rows])
    return matrices


def _encode_attributes(point_sets: Sequence[PointSet]) -> list[Reals]:
    """Return (e, c) codes of each set's hyperedge attributes, whose products are similarities.

    Only the ranks within a set count, so the sets may use different units.
    """
    codes = []
    for point_set in point_sets:
        attributes = list_attributes(point_set)
        ranks = (rankdata(attributes, axis=0) - 0.5) / len(attributes)
        waves = np.cos(np.pi * ranks[..., None] * RANK_FREQUENCIES) / RANK_FREQUENCIES**0.5
        waves = waves.reshape(len(ranks), ranks.shape[1] * len(RANK_FREQUENCIES))
        codes.append(waves - waves.sum(axis=0) / max(len(waves), 1))
    variances, axes = np.linalg.eigh(sum(code.T @ code for code in codes))
    axes = axes[:, variances > 1e-9][:, -MAX_ATTRIBUTE_CHANNELS:]
    return [code @ axes for code in codes]


def list_attributes(point_set: PointSet) -> Reals:
    """Return the hyperedges' features and, with coordinates, their extents, as (e, f)."""
    hyperedges = get_hyperedges(point_set)
    columns = [np.empty((len(hyperedges), 0))]
    if hyperedges.features is not None:
        columns.append(hyperedges.features)
    if point_set.has_coordinates:
        starts = hyperedges.offsets[:-1]
        points = point_set.points[hyperedges.node_indices]
        centres = np.add.reduceat(points, starts) / hyperedges.sizes[:, None]
        radii = np.hypot.reduce(points - centres.repeat(hyperedges.sizes, axis=0), axis=1)
        extents = np.maximum.reduceat(radii, starts) / (radii.max(initial=0) or 1)
        columns.append(extents.round(6)[:, None])  # so that rounding errors break no symmetry
    return np.hstack(columns)
