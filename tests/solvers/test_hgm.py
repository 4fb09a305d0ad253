from itertools import combinations, permutations

import numpy as np
import pytest
from scipy.optimize import LinearConstraint, minimize
from scipy.spatial.distance import cdist

from hnn_lightning import match
from hnn_lightning.core.assignment import solve_assignment
from hnn_lightning.data.synthetic import make_synthetic_pair
from hnn_lightning.hypergraph.descriptors import compute_descriptors
from hnn_lightning.hypergraph.nearby import find_nearby_hyperedges
from hnn_lightning.solvers.marginal import compute_marginal
from hnn_lightning.solvers.projections import find_soft_matching
from tests.support.pairs import get_coordinates, make_random_pair


def make_noiseless_pair(seed, inliers=25, outliers=0, **options):
    rng = np.random.default_rng(seed)
    return make_synthetic_pair(inliers, outliers, 0, 1, rng, rotation=180, **options)


def list_orderings(hyperedges):
    return np.array([ordering for members in hyperedges for ordering in permutations(members)])


@pytest.mark.parametrize("prior", [None, np.random.default_rng(0).random((6, 7))])
@pytest.mark.parametrize("order", [2, 3, 4])
def test_compute_marginal_equals_sum_over_probability_matrix(order, prior):
    source, target = get_coordinates(make_random_pair(6, 7))
    source_hyperedges = find_nearby_hyperedges(source, order, 3)
    target_hyperedges = find_nearby_hyperedges(target, order, 3)
    source_tuples = list_orderings(source_hyperedges)
    target_tuples = list_orderings(target_hyperedges)
    source_descriptors = compute_descriptors(source, source_tuples)
    target_descriptors = compute_descriptors(target, target_tuples)
    kernel = (1 + cdist(source_descriptors, target_descriptors, "sqeuclidean") / 0.2**2) ** -2
    if prior is not None:
        kernel *= prior[source_tuples[:, None], target_tuples].prod(axis=2)
    probabilities = kernel / (0.1 + kernel.sum(1, keepdims=True))
    expected = np.zeros((6, 7))
    for index in range(order):
        entries = source_tuples[:, index, None], target_tuples[None, :, index]
        np.add.at(expected, entries, probabilities)

    actual = compute_marginal(
        source, source_hyperedges, target, target_hyperedges, 0.2, 0.1, prior=prior
    )
    ordering_count = len(source_tuples) / len(source_hyperedges)
    np.testing.assert_allclose(actual * ordering_count, expected, rtol=1e-4)


@pytest.mark.parametrize(
    ("n", "m", "count"), [(4, 4, 4), (3, 5, 3), (4, 5, 2), (4, 4, 3), (4, 5, 0)]
)
@pytest.mark.parametrize("scale", [0.5, 8, 300])
def test_find_soft_matching_equals_convex_solver(n, m, count, scale):
    y = scale * (np.random.default_rng(n + m).random(n * m) ** 4 + 0.02)

    def compute_cost(x):  # without the constant terms
        return (-y @ np.log(x) + x.sum() ** 3) / scale

    rows = np.kron(np.eye(n), np.ones(m))
    columns = np.kron(np.ones(n), np.eye(m))
    constraints = [LinearConstraint(np.vstack([rows, columns]), ub=1)]
    if count == n == m:  # without the redundant constraints
        constraints = [LinearConstraint(np.vstack([rows, columns[1:]]), 1, 1)]
    elif count:
        constraints.append(LinearConstraint(np.ones(n * m), count, count))
    optimum = minimize(
        compute_cost,
        np.full(n * m, (count or 1) / (n * m)),
        bounds=[(1e-9, 1)] * (n * m),
        constraints=constraints,
        options={"ftol": 1e-14, "maxiter": 1000},
    )
    actual = find_soft_matching(y.reshape(n, m), float(count), 3)
    np.testing.assert_allclose(actual.ravel(), optimum.x, atol=2e-4)


def test_solve_assignment_is_optimal_for_fixed_match_count():
    scores = np.random.default_rng(0).random((4, 5))
    matching = solve_assignment(scores, 2)
    best_total = max(
        scores[rows, columns].sum()
        for rows in combinations(range(4), 2)
        for columns in permutations(range(5), 2)
    )
    assert scores[matching >= 0, matching[matching >= 0]].sum() == best_total


@pytest.mark.parametrize("seed", range(5))
def test_hgm_is_affine_invariant_at_order_4_but_not_order_2(seed):
    source, target, truth, *_ = make_noiseless_pair(seed, affine=0.5)
    assert (match(source, target, "hgm", order=4).indices == truth).all()
    assert (match(source, target, "hgm", order=2).indices == truth).mean() < 0.5


def test_hgm_refinements_raise_accuracy_under_noise():
    pairs = [make_synthetic_pair(25, 0, 0.15, 1, np.random.default_rng(seed)) for seed in range(5)]
    single_pass, refined = (
        np.mean(
            [match(*p.sets, "hgm", order=2, refinements=count).indices == p.truth for p in pairs]
        )
        for count in (0, 8)
    )
    assert refined > single_pass + 0.1


def test_hgm_estimates_match_count_without_outliers():
    pair = make_noiseless_pair(0, 12)
    assert (match(*pair[:2], "hgm", matches="found").indices == pair.truth).all()


def test_hgm_rejects_outliers_with_fixed_or_estimated_match_count():
    pair = make_noiseless_pair(0, 10, 3, source_outliers=3)
    settings = {"order": 4, "closest": None, "bandwidth": 1e-4}
    result = match(*pair[:2], "hgm", matches=10, **settings)
    assert (result.indices == pair.truth).all()
    assert result.soft.sum() == pytest.approx(10, abs=1e-3)

    indices = match(*pair[:2], "hgm", matches="found", **settings).indices
    is_matched = indices >= 0
    assert is_matched.sum() in (8, 9, 10)
    assert (indices == pair.truth)[is_matched].all()
