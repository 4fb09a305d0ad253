"""The scorer's features, its forward pass, its fitting, and the posterior that it gives."""

import dataclasses
import pickle

import numpy as np
import pytest
import torch

from hnn_lightning import MatchStatus, PointPair
from hnn_lightning.estimation.comparisons import compare_hypotheses
from hnn_lightning.estimation.decoding import decode_posterior
from hnn_lightning.estimation.posterior import Posterior
from hnn_lightning.estimation.scorer import HypothesisScorer
from hnn_lightning.estimation.scorer_inputs import ScorerInputs
from hnn_lightning.matchers.pretrained.base import load_bundled_scorer
from hnn_lightning.matchers.pretrained.bundled import BundledMatcher
from scorer_fitting import examples, generated_pairs, training
from tests.support.problems import make_lattice_problem

LATTICE = np.indices((9, 12)).reshape(2, -1).T.astype(float)


def compute_posterior(problem, hypotheses):
    return Posterior(ScorerInputs(problem), load_bundled_scorer(), hypotheses)


@pytest.fixture(scope="module")
def fitting_examples():
    result = []
    for seed in range(12):
        pair = generated_pairs.make_scene(np.random.default_rng(seed), 6, 10, 2).order_by_size()
        result += examples.build_examples(examples.record_search("", pair, None, is_periodic=False))
    return result


@pytest.mark.parametrize("asymmetry", ["outline", "gaps", "irregularity"])
def test_compare_hypotheses_favours_true_lattice_rotation(asymmetry):
    rng = np.random.default_rng(0)
    points, index = {
        "outline": (LATTICE[(LATTICE[:, 0] < 6) | (LATTICE[:, 1] < 8)], 2),
        "gaps": (LATTICE[rng.random(len(LATTICE)) > 0.1], 3),
        "irregularity": (rng.normal(LATTICE, 0.05), 4),
    }[asymmetry]
    problem, identity, rotated_180 = make_lattice_problem(points)
    assert compare_hypotheses(problem, identity, rotated_180)[index] > 1
    assert compare_hypotheses(problem, rotated_180, identity)[index] < -1


def test_posterior_splits_exact_symmetry_equally():
    problem, *hypotheses = make_lattice_problem(LATTICE)
    posterior = compute_posterior(problem, hypotheses)
    assert posterior.weights.tolist() == [0.5, 0.5]
    assert posterior.classify_outcome() == MatchStatus.AMBIGUOUS
    assert (decode_posterior(posterior).indices < 0).all()


def test_posterior_drops_hypotheses_that_contradict_known_matches():
    problem, identity, rotated_180 = make_lattice_problem(LATTICE)
    problem = dataclasses.replace(problem, known_matches=np.array([[0, rotated_180.matches[0]]]))
    posterior = compute_posterior(problem, [identity, rotated_180])
    assert posterior.weights.tolist() == [0, 1]
    assert posterior.classify_outcome() == MatchStatus.UNIQUE


def test_decode_posterior_forces_assignment_without_hypotheses():
    problem, *_ = make_lattice_problem(LATTICE, match_all=True)
    result = decode_posterior(compute_posterior(problem, []))
    assert sorted(result.indices) == list(range(len(LATTICE)))
    assert not result.scores.any()
    assert result.status == MatchStatus.NO_MATCH


def test_estimation_can_be_sent_from_a_loader_worker():
    matcher = BundledMatcher()
    pairs = [PointPair.of(LATTICE[:20], LATTICE[:20] * 2)]
    inputs = matcher.prepare(pairs)
    (actual,) = matcher.assign(pairs, pickle.loads(pickle.dumps(inputs)))
    (expected,) = matcher.assign(pairs, inputs)
    np.testing.assert_array_equal(actual.soft, expected.soft)


def test_scorer_gives_equal_logits_in_numpy_and_in_padded_torch_batch(fitting_examples):
    scorer = load_bundled_scorer()
    parameters = {name: torch.tensor(array).float() for name, array in scorer.parameters.items()}
    batch, log_prior = training.pad_examples(fitting_examples)
    actual = training.TorchScorer(parameters).compute_logits(
        batch.features, batch.overlaps, log_prior
    )
    for logits, example in zip(actual.logits, fitting_examples, strict=True):
        expected = scorer.compute_logits(example.features, example.overlaps).logits
        np.testing.assert_allclose(logits[: len(expected)], expected, atol=1e-3)


def test_fit_scorer_reduces_loss(fitting_examples):
    def compute_loss(epochs):
        fitted = HypothesisScorer(training.fit_scorer(fitting_examples, epochs))
        scorer = training.TorchScorer({k: torch.tensor(v) for k, v in fitted.parameters.items()})
        return training.compute_losses(scorer, training.pad_examples(fitting_examples)).sum()

    assert compute_loss(60) < 0.7 * compute_loss(3)
