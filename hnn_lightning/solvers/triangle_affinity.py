"""The third-order affinity of a pair of point sets, on the same triples as the HNN.

A triple's weight is exp(-d / gamma), where d is the distance between the two triangles' sines and
gamma is the mean of d over all draws (Eq. 28, with the sign corrected).
"""

from pathlib import Path

import numpy as np

from hnn_lightning.arrays import Indices, Points, Reals
from hnn_lightning.core.pairs import PointPair
from hnn_lightning.geometry.scale import rescale_exactly
from hnn_lightning.hypergraph import triangle_search
from hnn_lightning.hypergraph.nearby import find_nearby_hyperedges
from hnn_lightning.hypergraph.triangle_search import compute_corner_sines, compute_directions
from hnn_lightning.hypergraph.triples import draw_triangles, find_target_triples
from hnn_lightning.jit import compile_kernel
from hnn_lightning.solvers.kernels import compute_score
from hnn_lightning.solvers.solver import Affinity, Members

REPEATED_POINT_SINE = -10.0  # the descriptor of a target triple that repeats a point
MIN_GAMMA = 1e-12  # a smaller mean distance is rounding error
# The numbers of triangles per point in `build_nearby_affinity`.
SOURCE_TRIANGLES_PER_POINT = 30
TARGET_TRIANGLES_PER_POINT = 120  # if n = m
MAX_TARGET_TRIANGLES_PER_POINT = 1500


def build_triangle_affinity(pair: PointPair, draws: int, neighbours: int) -> Affinity:
    """Return the affinity of `draws` source triangles, each with `neighbours` target triples.

    The triangles are drawn with the pair's seed. A triangle that is drawn twice is listed once.
    """
    (source,) = rescale_exactly(pair.source)
    (target,) = rescale_exactly(pair.target)
    triangles, draw_counts = draw_triangles(len(source), draws, np.random.default_rng(pair.seed))
    target_triples = find_target_triples(source, triangles, target, neighbours)
    return _build_affinity(source, triangles, draw_counts, target, target_triples)


def build_nearby_affinity(pair: PointPair) -> Affinity:
    """Return the affinity of each source point's smallest triangles, each with m target triples.

    Only small target triangles are searched: among all m^3, slight noise would rank the true one
    behind thousands of others.
    """
    (source,) = rescale_exactly(pair.source)
    (target,) = rescale_exactly(pair.target)
    n, m = pair.sizes
    # A larger target may also be denser.
    count_per_point = round(TARGET_TRIANGLES_PER_POINT * (m / n) ** 2)
    count_per_point = min(count_per_point, MAX_TARGET_TRIANGLES_PER_POINT)
    triangles = find_nearby_hyperedges(source, 3, SOURCE_TRIANGLES_PER_POINT)
    candidates = find_nearby_hyperedges(target, 3, count_per_point)
    target_triples = find_target_triples(source, triangles, target, m, candidates)
    return _build_affinity(source, triangles, None, target, target_triples)


def compute_matching_score(affinity: Affinity, matching: Indices) -> float:
    """Return Eq. 5: the total weight of the triples whose three matches are all in `matching`.

    `matching` has shape (n,), and holds each source point's target index or -1.
    """
    assignment = np.zeros((affinity.n, affinity.m))
    matched_rows = np.flatnonzero(matching >= 0)
    assignment[matched_rows, matching[matched_rows]] = 1
    return compute_score(affinity.members, affinity.weights, assignment.ravel())


def _build_affinity(
    source: Points,
    triangles: Indices,
    draw_counts: Indices | None,
    target: Points,
    target_triples: Indices,
) -> Affinity:
    sines = compute_corner_sines(compute_directions(source), triangles)
    directions = compute_directions(target)
    members, distances = _compare_triangles(triangles, sines, target_triples, directions)
    gamma = max(np.average(distances.mean(axis=1), weights=draw_counts), MIN_GAMMA)
    distances *= -1 / gamma
    weights = np.exp(distances, out=distances).ravel()
    return Affinity(members, weights, len(source), len(target))


@compile_kernel([Path(triangle_search.__file__)])
def _compare_triangles(
    triangles: Indices, source_sines: Reals, target_triples: Indices, target_directions: Reals
) -> tuple[Members, Reals]:
    """Return the (triangles * count, 3) hyperedges and their (triangles, count) sine distances."""
    count = target_triples.shape[1]
    m = len(target_directions)
    members = np.empty((len(triangles) * count, 3), np.uint32)
    distances = np.empty((len(triangles), count))
    for row in range(len(triangles)):
        triples = target_triples[row]
        target_sines = compute_corner_sines(target_directions, triples)
        for index in range(count):
            i = triples[index, 0]
            j = triples[index, 1]
            k = triples[index, 2]
            is_degenerate = (i - j) * (j - k) * (k - i) == 0
            squared_distance = 0.0
            for corner in range(3):
                candidate = triangles[row, corner] * m + triples[index, corner]
                members[row * count + index, corner] = candidate
                sine = REPEATED_POINT_SINE if is_degenerate else target_sines[index, corner]
                squared_distance += (source_sines[row, corner] - sine) ** 2
            distances[row, index] = np.sqrt(squared_distance)
    return members, distances
