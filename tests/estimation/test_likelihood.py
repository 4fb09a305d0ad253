from itertools import permutations

import numpy as np

from hnn_lightning.core.assignment import compute_match_marginals
from hnn_lightning.estimation.likelihood import add_exchanges, evaluate_positions
from tests.support.problems import make_problem


def test_add_exchanges_gives_exact_marginals_for_two_points():
    odds = 1e6 * np.array([[3.0, 2.0], [1.0, 2.0]])
    candidates = np.array([[0, 1], [0, 1]])
    weights = {order: odds[range(2), order].prod() for order in permutations(range(2))}
    probability = weights[0, 1] / sum(weights.values())
    expected = [[probability, 1 - probability], [1 - probability, probability]]
    actual = add_exchanges(compute_match_marginals(odds, candidates), odds, candidates)
    np.testing.assert_allclose(actual, expected, atol=1e-3)


def test_evaluate_positions_separates_true_from_random_positions():
    rng = np.random.default_rng(0)
    points = rng.random((200, 2))
    problem, truth = make_problem(points, points, range(200))
    variance = np.full(200, 0.003**2)
    hypothesis = evaluate_positions(problem, rng.normal(problem.source.points, 0.003), variance)
    assert (hypothesis.matches == truth).mean() > 0.98
    assert hypothesis.log_likelihood_ratio > 500
    random_positions = rng.uniform(-1, 1, (200, 2))
    assert evaluate_positions(problem, random_positions, variance).log_likelihood_ratio < 2
