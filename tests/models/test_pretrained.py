"""The bundled weights and the pose search, on pairs that neither was trained or tuned on."""

from itertools import product

import numpy as np
import pytest
import torch

from benchmarks.scenes import make_warped_scene
from hnn_lightning import match, match_batch
from hnn_lightning.core.assignment import compute_match_marginals
from hnn_lightning.core.metrics import Prediction, compute_mean_metric
from hnn_lightning.data.distortions import shuffled_pair
from hnn_lightning.data.shapes import Shapes
from hnn_lightning.data.synthetic import make_synthetic_pair
from hnn_lightning.geometry.transforms import make_rotation
from hnn_lightning.matchers.pretrained import BUNDLED_WEIGHTS
from hnn_lightning.matchers.pretrained.matcher import Pretrained
from hnn_lightning.models import deformation
from hnn_lightning.training.batch import TrainingBatch
from hnn_lightning.training.losses import LOSSES


def make_pairs(pair_count, inliers, outliers, noise, **options):
    options = {"rotation": 180, "source_outliers": outliers} | options
    rngs = map(np.random.default_rng, range(pair_count))
    return [make_synthetic_pair(inliers, outliers, noise, 1, rng, **options) for rng in rngs]


def predict_matches(pairs, **options):
    sources = [pair.source for pair in pairs]
    targets = [pair.target for pair in pairs]
    matches = match_batch(sources, targets, **options)
    return [
        Prediction(pair, result.indices, 0, result.scores)
        for pair, result in zip(pairs, matches, strict=True)
    ]


def test_bundled_weights_are_under_2_mb():
    assert sum(path.stat().st_size for path in BUNDLED_WEIGHTS.values()) < 2e6


@pytest.mark.slow
def test_match_rejects_outliers_in_both_sets_with_calibrated_scores():
    predictions = predict_matches(make_pairs(20, 30, 10, 0.02))
    assert compute_mean_metric(predictions, "f1") >= 0.93
    confident_hits = np.concatenate(
        [(p.matching == p.pair.truth)[p.confidences > 0.9] for p in predictions]
    )
    assert len(confident_hits) > 400
    assert confident_hits.mean() >= 0.9


@pytest.mark.slow
@pytest.mark.parametrize("size", [30, 100, 400])
def test_match_abstains_on_unrelated_sets(size):
    predictions = predict_matches(make_pairs(600 // size + 2, 0, size, 0))
    assert np.mean([prediction.matching >= 0 for prediction in predictions]) <= 0.1


@pytest.mark.parametrize("size", [3, 4, 7, 33, 64, 65, 129])
def test_match_solves_exact_copies(size):
    assert compute_mean_metric(predict_matches(make_pairs(3, size, 0, 0)), "f1") > 0.98


def test_match_is_invariant_to_pose_and_point_order():
    (pair,) = make_pairs(1, 12, 3, 0.05)
    result = match(pair.source, pair.target)
    transformed = match(pair.source[::-1] * 1e3 + 5, pair.target)
    np.testing.assert_allclose(transformed.soft[::-1], result.soft, atol=1e-3)
    rotated = match(pair.source, pair.target @ make_rotation(2))
    assert (rotated.indices == result.indices).mean() > 0.9


@pytest.mark.parametrize("shape", [(2, 2), (3, 4), (12, 14)])
def test_match_solves_symmetric_lattice_only_if_upright(shape):
    grid = np.indices(shape).reshape(2, -1).T
    assert match(grid, grid).scores.max() < 0.9
    assert (match(grid, grid, upright=True, match_all=True).indices == np.arange(len(grid))).all()


def test_match_solves_large_warped_sets():
    scenes = [make_warped_scene(1000, seed) for seed in (100, 101)]
    assert compute_mean_metric(predict_matches(scenes), "f1") >= 0.95
    result = match(*scenes[0].sets, match_all=True)
    assert sorted(result.indices) == list(range(1100)) and result.soft.shape == (1100, 1100)


def test_match_solves_large_sets_under_affine_transform():
    assert (
        compute_mean_metric(predict_matches(make_pairs(2, 300, 0, 0.002, affine=0.3)), "f1") >= 0.9
    )


def test_match_locates_small_patch_in_large_set():
    rng = np.random.default_rng(0)
    scene = rng.random((800, 2))
    scene = scene[np.linalg.norm(scene - 0.3, axis=1).argsort()]
    pair = shuffled_pair(rng.normal(scene[:20], 0.0005), scene @ make_rotation(1), rng)
    assert compute_mean_metric(predict_matches([pair]), "f1") >= 0.9


def test_belief_propagation_is_exact_on_chain():
    odds = np.array([[3.0, 1.0], [2.0, 5.0], [4.0, 0.5]])
    candidates = np.array([[0, 1], [1, 2], [2, 3]])
    expected = np.zeros((3, 2))
    total = 0
    for choice in product((0, 1, None), repeat=3):
        entries = [(row, column) for row, column in enumerate(choice) if column is not None]
        if len({candidates[entry] for entry in entries}) == len(entries):
            weight = np.prod([odds[entry] for entry in entries])
            total += weight
            for entry in entries:
                expected[entry] += weight
    np.testing.assert_allclose(compute_match_marginals(odds, candidates), expected / total)


def test_deformation_prediction_leaves_one_out():
    source = torch.randn(1, 8, 2, generator=torch.manual_seed(0))
    target = source @ torch.tensor(make_rotation(0.3)).float() * 1.2
    correct = torch.eye(8)[None]
    wrong = correct.clone()
    wrong[0, 0] = correct[0, 5]
    prior = deformation.compute_prior_covariances(source)
    for soft in correct, wrong:
        features = deformation.compute_deformation_features(source, target, prior, soft)
        assert features[0, 0, :, 6:9].argmax(0).tolist() == [0, 0, 0]


@pytest.mark.parametrize("loss", LOSSES)
def test_pretrained_loss_gives_every_weight_a_gradient(loss):
    network = Pretrained()
    data = Shapes(train={"most_points": 9})
    batch = TrainingBatch.from_pairs(network, [data.draw_training_pair(7 * i) for i in range(24)])
    assert batch.inputs.is_near_truth.any() and not batch.inputs.is_near_truth.all()
    network.loss(*batch, LOSSES[loss]).backward()
    assert all(p.grad.isfinite().all() and p.grad.any() for p in network.parameters())
