"""Matching with per-point features."""

import tracemalloc

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

from hnn_lightning import PointPair, PointSet, match, match_batch, match_many
from hnn_lightning.core.appearance import Appearance
from hnn_lightning.data import Shapes
from hnn_lightning.matchers.external.ngm import NGM
from hnn_lightning.matchers.external.pca_gm import PCAGM
from hnn_lightning.matchers.registry import METHODS
from hnn_lightning.models import HNN, Factored
from tests.support.networks import make_seeded_network
from tests.support.pairs import make_random_pair

LATTICE = np.indices((5, 5)).reshape(2, -1).T.astype(float)


def make_feature_pair(count, feature_size, noise):
    """Return Gaussian features, and a noisy copy of them."""
    rng = np.random.default_rng(0)
    features = rng.normal(size=(count, feature_size))
    return features, features + rng.normal(0, noise, features.shape)


@given(st.integers(3, 30), st.integers(3, 30), st.integers(1, 40), st.integers(0, 99))
def test_appearance_ratios_average_one_and_support_candidates(n, m, feature_size, seed):
    rng = np.random.default_rng(seed)
    source_features = rng.exponential(size=(n, feature_size))
    target_features = rng.integers(0, 3, (m, feature_size)).astype(float)
    appearance = Appearance(source_features, target_features)
    ratios = appearance.compute_ratios()
    np.testing.assert_allclose(ratios.mean(axis=2), 1)
    candidates = rng.integers(m, size=(n, 2))
    expected = np.take_along_axis(ratios, candidates[None], 2)
    np.testing.assert_allclose(appearance.compute_ratios(candidates), expected, rtol=1e-6)


def test_appearance_accepts_zeros_in_float32_features():
    features = np.array(make_feature_pair(9, 4, 0.3))
    features[:, :, 0] = 0  # an inactive channel after a ReLU
    features[:, 0] = 0
    actual = Appearance(*features.astype(np.float32)).compute_distances()
    np.testing.assert_allclose(actual, Appearance(*features).compute_distances(), atol=1e-4)


def test_appearance_bounds_memory():
    features = np.array(make_feature_pair(200, 1024, 0.3))
    tracemalloc.start()
    Appearance(*features)
    _, peak_bytes = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    assert peak_bytes < 5.5 * features.nbytes


@pytest.mark.parametrize("factor", [1e-200, 1e200])
def test_appearance_distances_are_scale_invariant(factor):
    source_features, target_features = make_feature_pair(9, 4, 0.3)
    actual = Appearance(source_features * factor, target_features * factor).compute_distances()
    expected = Appearance(source_features, target_features).compute_distances()
    np.testing.assert_allclose(actual, expected, atol=1e-9)


@pytest.mark.parametrize("method", METHODS)
def test_match_resolves_lattice_symmetry_with_features(method):
    order = np.random.default_rng(1).permutation(25)
    rotated = LATTICE @ [[0, 1], [-1, 0]]
    source_features, target_features = make_feature_pair(25, 16, 0.3)
    features = source_features, target_features[order]
    result = match(LATTICE, rotated[order], method, features=features)
    np.testing.assert_array_equal(order[result.indices], np.arange(25))


def test_match_accepts_scalar_features():
    order = np.random.default_rng(1).permutation(25)
    sizes = np.arange(25)
    result = match(LATTICE, LATTICE[order], features=(sizes, 3 * sizes[order] + 1))
    np.testing.assert_array_equal(order[result.indices], np.arange(25))
    assert result.scores.min() > 0.9


def test_match_abstains_on_symmetric_features():
    colours = LATTICE.sum(axis=1) % 2
    result = match(LATTICE, LATTICE, features=(colours, colours))
    assert np.flatnonzero(result.indices >= 0).tolist() == [12]  # every symmetry's fixed point
    assert "symmetric" in result.notes[0]


@pytest.mark.slow
def test_match_ignores_uninformative_features_and_uses_informative_ones():
    rng = np.random.default_rng(0)
    pairs = Shapes(test_pairs=60).test_pairs()
    pairs = [pair for pair in pairs if max(pair.sizes) < 40 and pair.truth.max() >= 0]
    sources = [pair.source for pair in pairs]
    targets = [pair.target for pair in pairs]

    def compute_recall(features):
        results = match_batch(sources, targets, features=features)
        recalls = [
            (result.indices == pair.truth)[pair.truth >= 0].mean()
            for result, pair in zip(results, pairs, strict=True)
        ]
        return np.mean(recalls)

    noise = [[rng.normal(size=(len(points), 8)) for points in sets] for sets in (sources, targets)]
    constant = [[np.full((len(points), 3), 7) for points in sets] for sets in (sources, targets)]
    correlated = [
        np.where(pair.truth[:, None] >= 0, target_noise[pair.truth], 0) + 0.6 * source_noise
        for pair, source_noise, target_noise in zip(pairs, *noise, strict=True)
    ]
    baseline = compute_recall(None)
    assert compute_recall(constant) == baseline
    assert compute_recall(noise) > baseline - 0.005
    assert compute_recall((correlated, noise[1])) > (1 + baseline) / 2


def test_match_abstains_on_unrelated_sets_with_features():
    rng = np.random.default_rng(0)
    sources, targets = rng.normal(size=(2, 20, 20, 2))
    results = match_batch(sources, targets, features=rng.normal(size=(2, 20, 20, 16)))
    assert not any((result.scores > 0.9).any() for result in results)


def test_match_recovers_strong_warp_among_outliers_with_features():
    rng = np.random.default_rng(0)
    source_features, target_features = make_feature_pair(1500, 32, 0.6)
    source = rng.uniform(0, 1, (1500, 2))
    target = (source + 0.06 * np.sin(6 * source[:, ::-1])) @ [[0, 1.5], [-1, 0.3]]
    target[500:] += rng.normal(0, 0.05, (1000, 2))
    target_features[500:] = rng.normal(size=(1000, 32))
    target += rng.normal(0, 0.002, target.shape)
    result = match(source, target, features=(source_features, target_features))
    is_correct = result.indices == np.arange(1500)
    assert is_correct[:500].mean() > 0.9
    assert is_correct[result.scores > 0.9].mean() > 0.98


def test_match_many_uses_features():
    rng = np.random.default_rng(0)
    features, _ = make_feature_pair(25, 16, 0)
    orders = [rng.permutation(25) for _ in range(4)]
    point_sets = [LATTICE[order] for order in orders]
    result = match_many(point_sets, features=[features[order] for order in orders])
    expected = result.labels[0][orders[0].argsort()]
    for order, labels in zip(orders, result.labels, strict=True):
        assert labels.min() == 0
        np.testing.assert_array_equal(labels[order.argsort()], expected)


def make_pair_with_features(n, m, feature_size, seed):
    pair = make_random_pair(n, m, seed)
    rng = np.random.default_rng(seed)
    source = PointSet(pair.source, rng.normal(size=(n, feature_size)))
    target = PointSet(pair.target, rng.normal(size=(m, feature_size)))
    return PointPair.of(source, target, pair.truth)


@pytest.mark.parametrize("feature_size", [3, 40])
@pytest.mark.parametrize("network_class", [Factored, HNN, NGM, PCAGM])
def test_network_uses_features_and_ignores_padding(network_class, feature_size):
    network = make_seeded_network(network_class, core_steps=2, feature_size=feature_size).eval()
    small_pair = make_pair_with_features(5, 7, feature_size, 0)
    large_pair = make_pair_with_features(8, 9, feature_size, 1)

    def predict_first_pair(*pairs):
        return network(network.prepare(pairs))[-1, 0, :5, :7].softmax(-1)

    expected = predict_first_pair(small_pair)
    padded = predict_first_pair(small_pair, large_pair)
    torch.testing.assert_close(padded, expected, atol=1e-4, rtol=0)
    source_set = small_pair.source_set._replace(features=large_pair.source_set.features[:5])
    changed = predict_first_pair(small_pair._replace(source_set=source_set))
    assert (changed - expected).abs().max() > 1e-4


@pytest.mark.parametrize(
    ("features", "method", "message"),
    [
        ((LATTICE, LATTICE[:, :1]), "pretrained", "features per point, got 2 and 1"),
        ((LATTICE, LATTICE[1:]), "tm", "target has 25 points and 24 rows of features"),
        ((LATTICE, None), "tm", "features must have 2 entries, got 1"),
        ((LATTICE, LATTICE * np.nan), "tm", "target's features has NaN in row 0"),
        (None, Factored(feature_size=3), "needs features"),
        ((LATTICE, LATTICE), Factored(feature_size=3), "takes 3 features per point, got 2"),
    ],
)
def test_match_refuses_invalid_features(features, method, message):
    with pytest.raises(ValueError, match=message):
        match(LATTICE, LATTICE, method, features=features)


def test_match_warns_of_unused_features():
    with pytest.warns(UserWarning, match="no effect on Factored"):
        match(LATTICE, LATTICE, Factored(), features=(LATTICE, LATTICE))
