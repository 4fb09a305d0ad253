"""Exact nearest-neighbour search among all ordered triangles of a point set.

A triangle's descriptor is the signed sines at its corners. Its six orderings have the same sines,
permuted, and negated if the orientation is reversed. So only the triangles i < j < k are stored,
in a grid over two of their sines, and each query is run in six permutations. In 3-D a triangle has
no orientation, and its sines are unsigned.
"""

import functools
from itertools import permutations

import numpy as np
from numba import njit

from hnn_lightning.arrays import Indices, Points, Reals
from hnn_lightning.jit import compile_kernel

ORDERINGS = np.array(list(permutations(range(3))))  # (6, 3)
ORIENTATIONS = np.array([1.0, -1.0, -1.0, 1.0, 1.0, -1.0])  # the sign of each ordering
TIE_TOLERANCE = 1e-13  # squared distances that differ by less count as equal


def compute_directions(points: Points) -> Reals:
    """Return (n, n, d) unit vectors: [i, j] points from i to j, or is zero if the two coincide."""
    sides = points[None] - points[:, None]
    lengths = functools.reduce(np.hypot, np.moveaxis(sides, -1, 0))[..., None]
    return sides / np.where(lengths > 0, lengths, 1)


@njit(inline="always")
def _compute_sine(directions: Reals, i: int, j: int, k: int) -> float:
    """Return the cross product of the sides i-j and k-i: signed in 2-D, its norm in 3-D."""
    z = directions[i, j, 0] * directions[k, i, 1] - directions[i, j, 1] * directions[k, i, 0]
    if directions.shape[2] == 2:
        return z
    x = directions[i, j, 1] * directions[k, i, 2] - directions[i, j, 2] * directions[k, i, 1]
    y = directions[i, j, 2] * directions[k, i, 0] - directions[i, j, 0] * directions[k, i, 2]
    return np.sqrt(x * x + y * y + z * z)


@compile_kernel()
def compute_corner_sines(directions: Reals, triangles: Indices) -> Reals:
    """Return the sine at each corner of the (count, 3) `triangles`, given `compute_directions`."""
    sines = np.empty(triangles.shape)
    for row in range(len(triangles)):
        i = triangles[row, 0]
        j = triangles[row, 1]
        k = triangles[row, 2]
        sines[row, 0] = _compute_sine(directions, i, j, k)
        sines[row, 1] = _compute_sine(directions, j, k, i)
        sines[row, 2] = _compute_sine(directions, k, i, j)
    return sines


@compile_kernel()
def list_triangles(size: int) -> Indices:
    """Return all triples i < j < k of `size` points, as (count, 3) in lexicographic order."""
    triangles = np.empty((size * (size - 1) * (size - 2) // 6, 3), np.int64)
    row = 0
    for i in range(size):
        for j in range(i + 1, size):
            for k in range(j + 1, size):
                triangles[row, 0] = i
                triangles[row, 1] = j
                triangles[row, 2] = k
                row += 1
    return triangles


@njit
def _get_bin(sine: float, bins: int) -> int:
    return min(max(int((sine + 1) / 2 * bins), 0), bins - 1)


@njit
def _build_grid(sines: Reals, bins: int) -> tuple[Indices, Indices, Reals]:
    """Counting-sort triangles into (bins, bins) cells. Return cell offsets, the order and sines."""
    offsets = np.zeros(bins * bins + 2, np.int64)
    for row in range(len(sines)):
        offsets[_get_bin(sines[row, 0], bins) * bins + _get_bin(sines[row, 1], bins) + 2] += 1
    for cell in range(2, len(offsets)):
        offsets[cell] += offsets[cell - 1]
    order = np.empty(len(sines), np.int64)
    sorted_sines = np.empty(sines.shape)
    for row in range(len(sines)):
        cell = _get_bin(sines[row, 0], bins) * bins + _get_bin(sines[row, 1], bins) + 1
        order[offsets[cell]] = row
        for corner in range(3):
            sorted_sines[offsets[cell], corner] = sines[row, corner]
        offsets[cell] += 1
    return offsets, order, sorted_sines


@njit
def _query_radius(
    query: Reals,
    signs: Reals,
    radius: float,
    bins: int,
    offsets: Indices,
    sines: Reals,
    squared_distances: Reals,
    hits: Indices,
) -> int:
    """Return the number of ordered triangles within `radius` of `query`.

    Each is written to `squared_distances`, and to `hits` as 6 * (its row in `sines`) + ordering.
    """
    hit_count = 0
    permuted_query = np.empty(3)
    for ordering in range(6):
        for corner in range(3):
            permuted_query[ORDERINGS[ordering, corner]] = signs[ordering] * query[corner]
        x = permuted_query[0]
        y = permuted_query[1]
        z = permuted_query[2]
        y_start = _get_bin(y - radius, bins)
        y_stop = _get_bin(y + radius, bins) + 1
        for x_bin in range(_get_bin(x - radius, bins), _get_bin(x + radius, bins) + 1):
            for row in range(offsets[x_bin * bins + y_start], offsets[x_bin * bins + y_stop]):
                squared_distance = (
                    (sines[row, 0] - x) ** 2 + (sines[row, 1] - y) ** 2 + (sines[row, 2] - z) ** 2
                )
                # Branch-free: a triangle outside the radius is overwritten by the next one.
                squared_distances[hit_count] = squared_distance
                hits[hit_count] = 6 * row + ordering
                hit_count += squared_distance <= radius * radius
    return hit_count


@njit
def _find_cutoff(values: Reals, count: int, high: float) -> tuple[float, float, int]:
    """Return (low, high, tie_count), which select the `count` smallest values.

    Those are all values <= low, and tie_count of the ties in (low, high]. This uses bisection,
    since counting vectorises.
    """
    low = -TIE_TOLERANCE
    low_count = 0
    while low_count < count and high - low > TIE_TOLERANCE:
        middle = (low + high) / 2
        middle_count = 0
        for index in range(len(values)):
            middle_count += values[index] <= middle
        if middle_count <= count:
            low = middle
            low_count = middle_count
        else:
            high = middle
    return low, high, count - low_count


@compile_kernel()
def find_nearest_triangles(
    queries: Reals, triangles: Indices, sines: Reals, count: int, signed: bool
) -> Indices:
    """Return each query's nearest orderings of `triangles`, as (queries, count, 3), unsorted.

    Args:
        queries: (queries, 3) sines, from `compute_corner_sines`.
        triangles: (triangles, 3) point indices.
        sines: (triangles, 3) sines of `triangles`.
        count: The number of neighbours of each query, at most 6 * len(triangles).
        signed: Whether reversing a triangle negates its sines, as it does in 2-D.
    """
    bins = int(np.sqrt(len(sines) / 4)) + 1
    offsets, order, sorted_sines = _build_grid(sines, bins)
    squared_distances = np.empty(6 * len(sines) + 1)
    hits = np.empty(6 * len(sines) + 1, np.int64)
    nearest = np.empty((len(queries), count, 3), np.int64)
    signs = ORIENTATIONS if signed else np.ones(6)
    initial_radius = np.sqrt(count / len(sines)) / 3
    for query_index in range(len(queries)):
        radius = initial_radius
        hit_count = 0
        while hit_count < count:
            query = queries[query_index]
            hit_count = _query_radius(
                query, signs, radius, bins, offsets, sorted_sines, squared_distances, hits
            )
            radius *= min(3.0, max(1.2, np.sqrt(1.3 * count / (hit_count + 1))))
        low, high, tie_count = _find_cutoff(squared_distances[:hit_count], count, radius * radius)
        selected_count = 0
        for index in range(hit_count):
            if squared_distances[index] > low:
                if tie_count == 0 or squared_distances[index] > high:
                    continue
                tie_count -= 1
            for corner in range(3):
                column = ORDERINGS[hits[index] % 6, corner]
                row = order[hits[index] // 6]
                nearest[query_index, selected_count, corner] = triangles[row, column]
            selected_count += 1
    return nearest
