"""Hyperedges of nearby points: by distance, as Zass and Shashua select them, or by Delaunay."""

import math
from itertools import combinations

import numpy as np
from scipy.spatial import Delaunay, cKDTree

from hnn_lightning.arrays import Indices, Points


def find_nearby_hyperedges(points: Points, order: int, count_per_point: int | None) -> Indices:
    """Return the distinct hyperedges of (n, d) `points`, as (count, order) ascending indices.

    Each point contributes the `count_per_point` hyperedges whose other members have the smallest
    total distance to it. None selects all hyperedges.
    """
    n = len(points)
    if count_per_point is None or count_per_point >= math.comb(n - 1, order - 1):
        return np.array(list(combinations(range(n), order)))
    neighbour_count = min(n - 1, count_per_point + order - 2)
    distances, neighbours = cKDTree(points).query(points, neighbour_count + 1)
    # Drop each point itself. Among duplicates it need not be listed first, or at all.
    is_self = neighbours == np.arange(n)[:, None]
    other_columns = np.argsort(is_self, axis=1, kind="stable")[:, :neighbour_count]
    distances = np.take_along_axis(distances, other_columns, 1)
    neighbours = np.take_along_axis(neighbours, other_columns, 1)

    ranks = _list_candidate_ranks(neighbour_count, order - 1, count_per_point)
    best = np.argsort(distances[:, ranks].sum(-1), axis=1, kind="stable")[:, :count_per_point]
    members = neighbours[np.arange(n)[:, None, None], ranks[best]].reshape(n * count_per_point, -1)
    hyperedges = np.sort(np.column_stack([np.arange(n).repeat(count_per_point), members]), axis=1)
    flat_indices = np.unique(np.ravel_multi_index(tuple(hyperedges.T), (n,) * order))
    return np.column_stack(np.unravel_index(flat_indices, (n,) * order))


def find_delaunay_hyperedges(points: Points, order: int) -> Indices:
    """Return the Delaunay faces of (n, d) `points`, as distinct (count, order) ascending indices.

    For `order` d + 2, they are the unions of two adjacent simplices.
    """
    n, dimensions = points.shape
    if n <= max(order, dimensions + 1):
        return find_nearby_hyperedges(points, order, None)
    triangulation = Delaunay(points, qhull_options="QJ")  # QJ handles degenerate sets
    cells = triangulation.simplices.astype(int)
    if order > dimensions + 1:
        rows, columns = np.nonzero(triangulation.neighbors >= 0)
        adjacent_cells = cells[triangulation.neighbors[rows, columns]]
        cells = np.column_stack([adjacent_cells, cells[rows, columns]])  # and the opposite vertex
    subsets = cells[:, list(combinations(range(cells.shape[1]), order))].reshape(-1, order)
    return np.unique(np.sort(subsets, axis=1), axis=0)


def _list_candidate_ranks(neighbour_count: int, size: int, count_per_point: int) -> Indices:
    """Return the sets of `size` neighbour ranks that can be among the `count_per_point` nearest."""
    ranks = np.arange(neighbour_count)[:, None]
    for _ in range(size - 1):
        rows, next_ranks = np.nonzero(ranks[:, -1:] < np.arange(neighbour_count))
        ranks = np.column_stack([ranks[rows], next_ranks])
        # Lowering each rank, while it stays above the original rank before it, gives a set that
        # is at least as near. The product of the gaps counts those sets.
        dominating_counts = np.diff(ranks, axis=1, prepend=-1).prod(axis=1)
        ranks = ranks[dominating_counts <= count_per_point]
    return ranks
