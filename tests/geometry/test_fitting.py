"""Least-squares and robust fits, in 2-D and 3-D."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.optimize import minimize

from hnn_lightning.geometry.fitting import fit_linear, fit_simplest
from hnn_lightning.geometry.robust_fitting import fit_robust_transform
from tests.support.transforms import PARAMETRIC_TYPES, sample_transform

SEEDS = st.integers(0, 10**6)


@given(st.sampled_from(PARAMETRIC_TYPES), st.sampled_from([2, 3]), st.booleans(), SEEDS)
def test_fit_robust_transform_recovers_each_type_despite_outliers(
    transform_type, dimensions, mirrored, seed
):
    rng = np.random.default_rng(seed)
    expected = sample_transform(transform_type, dimensions, rng, mirrored=mirrored)
    source = rng.uniform(-1, 1, (40, dimensions))
    target = expected(source)
    weights = np.ones(40)
    selected_type = fit_simplest("smooth", source, target, weights, expected.mirrored).kind
    assert selected_type in (transform_type, "similarity")
    target[:4] = target[4:8]
    for requested_type in transform_type, "smooth":
        actual = fit_robust_transform(
            requested_type, 1e3 * source + 5e6, 1e3 * target, weights, mirror=None
        )
        queries = rng.uniform(-1, 1, (5, dimensions))
        np.testing.assert_allclose(actual(1e3 * queries + 5e6) / 1e3, expected(queries), atol=1e-4)
        assert actual.mirrored == expected.mirrored


@given(SEEDS, st.booleans())
def test_fit_linear_minimises_weighted_squared_error(seed, mirrored):
    rng = np.random.default_rng(seed)
    source, target = rng.normal(size=(2, 6, 2))
    weights = rng.random(6)
    reflection = np.diag([-1 if mirrored else 1, 1])

    def compute_cost(linear, translation):
        return weights @ ((source @ linear + translation - target) ** 2).sum(axis=1)

    def compute_similarity_cost(parameters):
        a, b, *translation = parameters
        return compute_cost(reflection @ [[a, b], [-b, a]], translation)

    actual = compute_cost(*fit_linear("similarity", source, target, weights, mirrored))
    assert actual == pytest.approx(minimize(compute_similarity_cost, np.ones(4)).fun)
