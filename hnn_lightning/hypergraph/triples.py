"""Third-order association hyperedges, sampled as by Duchenne et al. (2009).

Source triangles are drawn at random, and each is paired with the ordered target triangles whose
sines are nearest to its own. Permuting a source triangle permutes its neighbours in the same way,
so one search for each set of three source points is enough.
"""

import math

import numpy as np

from hnn_lightning.arrays import Indices, Points
from hnn_lightning.hypergraph.triangle_search import (
    compute_corner_sines,
    compute_directions,
    find_nearest_triangles,
    list_triangles,
)


def compute_sampling_budget(
    n: int, m: int, triangles_per_point: int | None, neighbours_per_point: int | None
) -> tuple[int, int]:
    """Return the `draws` and `neighbours` of `sample_triples`, for n source and m target points.

    They are n * `triangles_per_point` and m * `neighbours_per_point`. None gives the paper's n * m.
    """
    return n * (triangles_per_point or m), m * (neighbours_per_point or n)


def compute_max_triples(n: int, m: int, draws: int, neighbours: int) -> int:
    """Return an upper bound on the number of hyperedges that `sample_triples` returns."""
    return min(draws, math.comb(n, 3)) * min(neighbours, m**3)


def draw_triangles(size: int, draws: int, rng: np.random.Generator) -> tuple[Indices, Indices]:
    """Draw three of `size` points `draws` times. Return the distinct triangles and their counts.

    The triangles are (count, 3) indices i < j < k, in lexicographic order.
    """
    i, j, k = rng.integers(0, [[size], [size - 1], [size - 2]], (3, draws))
    # Skip the indices that are already drawn.
    j += j >= i
    k += k >= np.minimum(i, j)
    k += k >= np.maximum(i, j)
    flat_indices = np.ravel_multi_index(tuple(np.sort([i, j, k], axis=0)), (size,) * 3)
    flat_indices, counts = np.unique(flat_indices, return_counts=True)
    return np.stack(np.unravel_index(flat_indices, (size,) * 3), axis=1), counts


def find_target_triples(
    source: Points,
    triangles: Indices,
    target: Points,
    count: int,
    candidates: Indices | None = None,
) -> Indices:
    """Return each source triangle's nearest ordered target triples, as (triangles, count, 3).

    Args:
        source: (n, d) points.
        triangles: (triangles, 3) indices into `source`.
        target: (m, d) points.
        count: The number of triples for each triangle, capped at m^3. Triples that repeat a point
            are used only when there are too few others.
        candidates: (candidates, 3) target triangles whose orderings are searched; None for all.
    """
    m = len(target)
    if candidates is None:
        if count >= m * (m - 1) * (m - 2):
            # Triples that repeat a point are the farthest, so they only fill the remainder.
            triples = np.indices((m, m, m)).reshape(3, -1).T
            is_degenerate = (triples == np.roll(triples, 1, axis=1)).any(axis=1)
            selected = triples[is_degenerate.argsort(kind="stable")[:count]]
            return np.tile(selected, (len(triangles), 1, 1))
        candidates = list_triangles(m)
    queries = compute_corner_sines(compute_directions(source), triangles)
    sines = compute_corner_sines(compute_directions(target), candidates)
    for name, values in ("source", queries), ("target", sines):
        if not np.isfinite(values).all():
            raise ValueError(f"{name}: coordinates and their differences must be finite")
    signed = source.shape[1] == 2
    return find_nearest_triangles(queries, candidates, sines, min(count, 6 * len(sines)), signed)


def sample_triples(
    source: Points, target: Points, draws: int, neighbours: int, rng: np.random.Generator
) -> Indices:
    """Return distinct hyperedges a < b < c, as (count, 3). The match (i, j) is node i * m + j.

    Each of `draws` random triangles of the (n, d) `source` is paired with its `neighbours` nearest
    triangles of the (m, d) `target`. The paper uses draws = neighbours = n * m.

    Raises:
        ValueError: If d is not 2 or 3, or a set has fewer than 3 points.
    """
    for name, points in ("source", source), ("target", target):
        if points.ndim != 2 or points.shape[1] not in (2, 3) or len(points) < 3:
            raise ValueError(
                f"{name}: shape must be (n, 2) or (n, 3) with n >= 3, got {points.shape}"
            )
    triangles, _ = draw_triangles(len(source), draws, rng)
    triples = find_target_triples(source, triangles, target, neighbours)
    triples += triangles[:, None] * len(target)
    return triples.reshape(-1, 3)
