from itertools import product

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays

from hnn_lightning.core.metrics import Prediction
from hnn_lightning.data.synthetic import make_synthetic_pair
from hnn_lightning.hypergraph.triples import draw_triangles
from hnn_lightning.matchers.registry import get_matcher
from hnn_lightning.solvers import kernels
from hnn_lightning.solvers.score import add_matching_score
from hnn_lightning.solvers.triangle_affinity import build_triangle_affinity
from tests.support import dense_solvers
from tests.support.pairs import make_random_pair

SIZES = (5, 5), (6, 6), (4, 7), (5, 8)


def generate_noisy_affinities(seed_count):
    for seed, (n, m) in product(range(seed_count), SIZES):
        pair = make_synthetic_pair(n, m - n, 0.3, 1, np.random.default_rng(seed))
        yield build_triangle_affinity(pair, n * m, n * m)


@pytest.mark.parametrize(("n", "m"), [(3, 3), (3, 5), (5, 6)])
def test_build_triangle_affinity_equals_exhaustive_search(n, m):
    pair = make_random_pair(n, m)
    selected_distances = {}
    drawn_distances = []  # with one entry for each time that a triangle is drawn
    triangles, draw_counts = draw_triangles(n, n * m, np.random.default_rng(pair.seed))
    for triangle in triangles.repeat(draw_counts, axis=0):
        distances = {}
        for triple in product(range(m), repeat=3):
            distance = dense_solvers.compute_sine_distance(
                pair.source, triangle, pair.target, triple
            )
            distances[tuple(triangle * m + triple)] = distance
        for members in sorted(distances, key=distances.get)[: n * m]:
            selected_distances[members] = distances[members]
            drawn_distances.append(distances[members])
    gamma = np.mean(drawn_distances)
    expected = {members: np.exp(-d / gamma) for members, d in selected_distances.items()}

    affinity = build_triangle_affinity(pair, n * m, n * m)
    assert len(affinity.members) == len(expected)
    actual = dict(zip(map(tuple, affinity.members), affinity.weights, strict=True))
    assert actual == pytest.approx(expected)


def test_kernels_equal_dense_algebra():
    rng = np.random.default_rng(0)
    for affinity in generate_noisy_affinities(1):
        members, weights, n, m = affinity
        h = dense_solvers.build_tensor(affinity)
        x = rng.random(n * m) * (rng.random(n * m) < 0.7)
        assert kernels.compute_score(members, weights, x) == pytest.approx(h @ x @ x @ x / 6)
        np.testing.assert_allclose(kernels.compute_gradient(members, weights, x), h @ x @ x / 2)
        matrix = np.ones((n * m, n * m))
        kernels.add_contraction(members, weights, x, matrix)
        np.testing.assert_allclose(matrix, 1 + h @ x)
        np.testing.assert_equal(
            kernels.run_max_pooling(matrix, np.tile(np.arange(m), (n, 1)), m),
            dense_solvers.run_max_pooling(matrix, n, m),
        )


@given(st.data(), st.integers(1, 8), st.integers(0, 4))
def test_solve_lap_is_optimal_with_ties(data, n, extra_column_count):
    m = n + extra_column_count
    values = st.one_of(st.integers(-2, 2), st.floats(-5, 5))
    x = data.draw(arrays(float, n * m, elements=values, fill=st.nothing()))
    assignment = kernels.solve_lap(x, n, m)
    assert assignment.sum() == n
    assert assignment.reshape(n, m).sum(0).max() == 1
    assert assignment @ x == pytest.approx(dense_solvers.solve_lap(x, n, m) @ x)


@pytest.mark.parametrize("name", ["tm", "ipfp", "rrwhm", "bcagm", "bcagm3"])
def test_solver_equals_dense_reference(name):
    run_reference = getattr(dense_solvers, f"run_{name}")
    for affinity in generate_noisy_affinities(6):
        actual = get_matcher(name).maximise_score(affinity)
        np.testing.assert_allclose(actual, run_reference(affinity), atol=1e-7)


@pytest.mark.parametrize("name", ["adgm1", "adgm2"])
def test_adgm_equals_dense_reference(name):
    compared_count = 0
    for affinity in generate_noisy_affinities(10):
        actual = get_matcher(name).maximise_score(affinity)
        assert actual.sum() == affinity.n
        expected = dense_solvers.run_adgm(affinity, chained=name == "adgm2")
        if expected is not None:
            np.testing.assert_equal(actual, expected)
            compared_count += 1
    assert compared_count >= 5


def test_add_matching_score_equals_solver_objective():
    pair = make_random_pair(6, 8)
    result = get_matcher("rrwhm").match(pair)
    x = np.eye(8)[result.indices].ravel()
    h = dense_solvers.build_tensor(build_triangle_affinity(pair, 48, 48))
    assert result.objective == pytest.approx(h @ x @ x @ x / 6)
    prediction = Prediction(pair, result.indices, 0, result.scores)
    assert add_matching_score(prediction).score == result.objective

    swapped_result = result.swap_sets()
    swapped_pair = pair.with_points(source=pair.target, target=pair.source)
    swapped_pair = swapped_pair._replace(truth=swapped_result.indices)
    prediction = Prediction(swapped_pair, swapped_result.indices, 0, swapped_result.scores)
    assert add_matching_score(prediction).score == result.objective
