"""3-D points, with every method."""

import numpy as np
import pytest

from benchmarks import scenes
from hnn_lightning import match, match_batch
from hnn_lightning.data.synthetic import make_synthetic_pair
from hnn_lightning.geometry.transforms import make_rotation, sample_rotation
from hnn_lightning.matchers.registry import METHODS, SOLVERS


def make_rotated_pair(inliers, outliers, noise, seed=0, d=3):
    rng = np.random.default_rng(seed)
    return make_synthetic_pair(
        inliers, outliers, noise, 2, rng, source_outliers=outliers, rotation=180, dimensions=d
    )


def compute_f1(result, truth):
    is_matched = result.indices >= 0
    correct_count = (is_matched & (result.indices == truth)).sum()
    return 2 * correct_count / (is_matched.sum() + (truth >= 0).sum())


def perturb_points(points, rng):
    """Simulate another specimen: scaled per axis, bent along its long axis, noisy and rotated."""
    deformed = points * (1.15, 0.9, 1) + np.outer(points[:, 0] ** 2, (0, 0.03, 0))
    return (deformed + rng.normal(0, 0.12, points.shape)) @ sample_rotation(3, rng)


@pytest.mark.parametrize("method", METHODS)
def test_match_recovers_similarity_transform(method):
    source = np.random.default_rng(0).normal(size=(14, 3))
    rotation = make_rotation(2, (1, 2, 3))
    result = match(source, 5 * source[::-1] @ rotation + 7, method)
    assert result.indices.tolist() == list(range(14))[::-1]
    assert not result.transform.mirrored
    np.testing.assert_allclose(result.transform([[1, 0, 0]]), [5 * rotation[0] + 7])
    assert result.transform.matrix.shape == (4, 4)
    assert result.residuals.max() < 1e-9


@pytest.mark.parametrize("order", [2, 4])
def test_match_supports_hgm_orders(order):
    pair = make_rotated_pair(15, 0, 0.005)
    assert compute_f1(match(pair.source, pair.target, "hgm", order=order), pair.truth) == 1


def test_match_handles_outliers_and_large_warped_scene():
    pairs = [make_rotated_pair(30, 10, 0.04, seed) for seed in range(10)]
    pairs.append(scenes.make_warped_scene(3000, 0, d=3))
    for pair in pairs:
        assert compute_f1(match(pair.source, pair.target), pair.truth) > 0.95


def test_match_solves_deformed_specimens_without_initial_pose():
    rng = np.random.default_rng(0)
    for size in 12, 40, 150:
        points = rng.normal(size=(size, 3)) * (3, 1, 0.8)
        result = match(points, perturb_points(points, rng), match_all=True)
        assert compute_f1(result, np.arange(size)) > 0.85


def test_match_uses_upright_on_symmetric_lattice():
    lattice = np.indices((3, 4, 5)).reshape(3, -1).T * (1, 1.3, 1.7)
    tilted = lattice @ make_rotation(0.2, (1, 1, 0))
    assert (match(lattice, tilted).indices < 0).all()
    assert match(lattice, tilted, upright=True).indices.tolist() == list(range(60))


def test_match_detects_mirror_unless_excluded():
    points = np.random.default_rng(0).normal(size=(20, 3))
    assert match(points, -points).transform.mirrored
    result = match(points, -points, mirror=False)
    assert (result.indices == np.arange(20)).mean() < 0.5
    assert not result.mirrored


def test_match_detects_deformed_asymmetric_mirror_image():
    rng = np.random.default_rng(0)
    points = rng.normal(size=(80, 3)) * (3, 1.3, 1)
    result = match(points, -perturb_points(points, rng))
    assert result.transform.mirrored
    assert compute_f1(result, np.arange(80)) > 0.8


@pytest.mark.parametrize("method", ["pretrained", "rrwhm"])
def test_match_rejects_mixed_dimensions(method):
    with pytest.raises(ValueError, match="the source has 2-D points and the target has 3-D"):
        match(np.eye(5, 2), np.eye(5, 3), method)


def test_match_batch_accepts_2d_and_3d_pairs_together():
    pairs = [make_rotated_pair(12, 0, 0.2, seed, d) for seed in range(2) for d in (2, 3)]
    sources = [pair.source for pair in pairs]
    targets = [pair.target for pair in pairs]
    for pair, actual in zip(pairs, match_batch(sources, targets, match_all=True), strict=True):
        expected = match(pair.source, pair.target, match_all=True)
        np.testing.assert_allclose(actual.soft, expected.soft, atol=1e-3)


@pytest.mark.parametrize("points", [np.zeros((5, 3)), np.outer(range(9), (1, 2, 3)), np.eye(3)])
def test_match_scores_are_finite_on_degenerate_sets(points):
    other = np.random.default_rng(0).normal(size=(9, 3))
    for result in match(points, other), match(other, points, match_all=True), match(points, points):
        assert np.isfinite(result.soft).all()


@pytest.mark.parametrize("method", [name for name in SOLVERS if name not in ("hgm", "sm")])
def test_match_reports_reduced_hyperedge_count_on_large_sets(method):
    pair = make_rotated_pair(95, 5, 0.005, d=2 + len(method) % 2)
    result = match(pair.source, pair.target, method)
    assert compute_f1(result, pair.truth) > 0.9
    assert "fewer are used" in result.notes[0]
    assert not match(pair.source[:20], pair.target[:20], method).notes
    with pytest.raises(ValueError, match="GB"):
        match(np.eye(501, 2), np.eye(501, 2), method)
