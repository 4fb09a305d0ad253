from collections import Counter
from itertools import product

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from hnn_lightning.hypergraph.triples import draw_triangles, find_target_triples, sample_triples
from tests.support.dense_solvers import compute_sine_distance


def compute_sorted_distances(source, triangle, target, triples):
    return np.sort([compute_sine_distance(source, triangle, target, triple) for triple in triples])


@pytest.mark.parametrize("d", [2, 3])
@given(st.integers(3, 9), st.integers(1, 120), st.sampled_from([None, 1, 2, 4]), st.integers(0, 99))
def test_find_target_triples_equals_exhaustive_search(d, m, count, grid_size, seed):
    """A small grid produces ties, and collinear and coincident points."""
    rng = np.random.default_rng(seed)
    if grid_size:
        source, target = (rng.integers(grid_size, size=(n, d)).astype(float) for n in (5, m))
    else:
        source, target = (rng.normal(size=(n, d)) for n in (5, m))
    triangles, _ = draw_triangles(5, 3, rng)
    target_triples = find_target_triples(source, triangles, target, count)
    all_triples = list(product(range(m), repeat=3))
    for triangle, triples in zip(triangles, target_triples, strict=True):
        assert len(set(map(tuple, triples))) == min(count, m**3)
        actual = compute_sorted_distances(source, triangle, target, triples)
        expected = compute_sorted_distances(source, triangle, target, all_triples)[:count]
        np.testing.assert_allclose(actual, expected, atol=1e-6)


def test_sample_triples_equals_search_on_ordered_source_triples():
    """The paper draws ordered source triples, where `sample_triples` draws sorted ones."""
    rng = np.random.default_rng(0)
    source = rng.normal(size=(4, 2))
    target = rng.normal(size=(6, 2))
    expected = set()
    for triangle in draw_triangles(4, 24, np.random.default_rng(1))[0]:
        permuted = rng.permutation(triangle)
        ranked_triples = sorted(
            product(range(6), repeat=3),
            key=lambda triple: compute_sine_distance(source, permuted, target, triple),
        )
        expected |= {tuple(sorted(permuted * 6 + triple)) for triple in ranked_triples[:24]}
    actual = sample_triples(source, target, 24, 24, np.random.default_rng(1))
    assert sorted(map(tuple, actual)) == sorted(expected)


def test_draw_triangles_is_uniform():
    rng = np.random.default_rng(0)
    counts = Counter(tuple(draw_triangles(5, 1, rng)[0][0]) for _ in range(3000))
    assert len(counts) == 10
    for (i, j, k), count in counts.items():
        assert i < j < k
        assert 240 < count < 360


@pytest.mark.parametrize("points", [np.zeros((2, 2)), np.zeros((4, 4)), np.full((5, 2), np.nan)])
def test_sample_triples_rejects_invalid_points(points):
    with pytest.raises(ValueError, match=r"^source: .* must be"):
        sample_triples(points, np.eye(6, 2), 9, 9, np.random.default_rng(0))
