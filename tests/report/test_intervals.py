import numpy as np
import pytest

from hnn_lightning.report.intervals import Bootstrap, compute_interval
from hnn_lightning.results.job import PairOutcomes


def compute_replicates(bootstrap, names, accuracies):
    return bootstrap.compute_replicates(PairOutcomes(names, "", accuracies, 0), accuracies)


def test_interval_covers_true_mean_with_correlated_pairs():
    rng = np.random.default_rng(0)
    bootstrap = Bootstrap()
    images = np.array([rng.choice(25, 2, replace=False) for _ in range(1000)])
    names = np.column_stack([["class"] * 1000, images])
    bootstrap_coverage = []
    naive_coverage = []
    for _ in range(200):
        accuracies = 0.5 + rng.normal(0, 0.1, 25)[images].sum(1) + rng.normal(0, 0.05, 1000)
        low, high = compute_interval(compute_replicates(bootstrap, names, accuracies))
        bootstrap_coverage.append(low < 0.5 < high)
        naive_coverage.append(abs(accuracies.mean() - 0.5) < 2 * accuracies.std() / np.sqrt(1000))
    assert 0.9 <= np.mean(bootstrap_coverage) < 0.99
    assert np.mean(naive_coverage) < 0.4


def test_bootstrap_gives_standard_error_for_independent_pairs():
    names = np.array([("class", f"source {i}", f"target {i}") for i in range(400)])
    accuracies = np.random.default_rng(0).random(400)
    replicates = compute_replicates(Bootstrap(), names, accuracies)
    assert replicates.std() == pytest.approx(accuracies.std() / 20, rel=0.1)


def test_interval_is_nan_for_two_images():
    names = np.array([("class", "a", "b"), ("class", "b", "a")])
    assert np.isnan(compute_interval(compute_replicates(Bootstrap(), names, np.ones(2)))).all()
