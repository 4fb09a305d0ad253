"""Run the estimator on labelled pairs, and turn each scored list of hypotheses into an example."""

import dataclasses
from typing import NamedTuple

import numpy as np

from hnn_lightning import PointPair
from hnn_lightning.estimation.estimator import Estimation, refine_with_network
from hnn_lightning.estimation.hypothesis import Hypothesis
from hnn_lightning.estimation.options import DEFAULT_OPTIONS
from hnn_lightning.estimation.problem import Problem
from hnn_lightning.estimation.scorer import HypothesisScorer
from hnn_lightning.estimation.scorer_inputs import SCORED_CANDIDATES, ScorerInputs
from hnn_lightning.matchers.pretrained.bundled import BundledMatcher

ROW_COUNT = 12  # sampled source points per example
LARGE_ROW_COUNT = 60  # the same for at least so many points, if there are few hypotheses
COMPLETE_F1 = 0.95
RELATED_F1_RANGE = (0.2, 0.6)  # of the best hypothesis, mapped to a label from 0 to 1
EXPLORATION_CONFIDENCE = 0.97  # above the default, so that the later stages are seen too


class Record(NamedTuple):
    """A pair's search."""

    name: str
    problem: Problem
    truth: np.ndarray  # (n,), between the problem's distinct points
    is_periodic: bool
    rounds: list[list[Hypothesis]]  # after each round of proposals
    results: list[list[Hypothesis]]  # after the symmetry search and each run of the network


class Example(NamedTuple):
    """k hypotheses, with r sampled rows if they could be a final result and otherwise none."""

    features: np.ndarray  # (k, f)
    overlaps: np.ndarray  # (k, k)
    match_features: np.ndarray  # (k, r, c, g)
    is_correct: np.ndarray  # (k, r, c)
    is_inlier: np.ndarray  # (r,)
    row_weights: np.ndarray  # (r,)
    related: float
    related_weight: float
    complete: float


class _RecordingEstimation(Estimation):
    """Without a scorer it never stops early."""

    def __init__(self, problem: Problem, scorer: HypothesisScorer | None) -> None:
        options = DEFAULT_OPTIONS[problem.dimensions]
        super().__init__(
            problem,
            scorer,
            dataclasses.replace(options, confidence=EXPLORATION_CONFIDENCE, certainty=1),
        )
        self.history = []

    def update_posterior(self) -> None:
        self.history.append(self.search.hypotheses + self.network_hypotheses)
        if self.scorer:
            super().update_posterior()


def record_search(name: str, pair: PointPair, scorer, *, is_periodic: bool) -> Record:
    """Run all stages on a pair whose source is not the larger set, until `scorer` stops them."""
    problem = Problem.from_pair(pair)
    estimation = _RecordingEstimation(problem, scorer)
    estimation.search_geometry()
    round_count = max(0, len(estimation.history) - 1)
    refine_with_network([estimation], BundledMatcher().run_network)
    truth = pair.truth[problem.source_copies.first_rows]
    truth = np.where(truth >= 0, problem.target_copies.point_indices[truth], -1)
    history = estimation.history
    return Record(name, problem, truth, is_periodic, history[:round_count], history[round_count:])


def build_examples(record: Record) -> list[Example]:
    """Return an example for each distinct, non-empty list of hypotheses."""
    inputs = ScorerInputs(record.problem)
    truth = record.truth
    is_large = len(truth) >= LARGE_ROW_COUNT and len(record.results[-1]) < ROW_COUNT
    rows = np.random.default_rng(len(truth)).permutation(len(truth))
    rows = rows[: LARGE_ROW_COUNT if is_large else ROW_COUNT]
    match_features = {}
    examples = []
    for hypotheses in dict.fromkeys(map(tuple, record.rounds + record.results)):
        if not hypotheses:
            continue
        is_result = list(hypotheses) in record.results
        correct_counts = np.array([((h.matches == truth) & (truth >= 0)).sum() for h in hypotheses])
        counts = np.array([hypothesis.match_count for hypothesis in hypotheses])
        best_f1 = (2 * correct_counts / (counts + (truth >= 0).sum()).clip(1)).max()
        # The true matching of a periodic pattern may be any of more than the search lists.
        strong_count = sum(
            h.log_likelihood_ratio > 8 and h.match_count > 0.7 * len(truth) for h in hypotheses
        )
        is_equivalent = record.is_periodic and strong_count >= (3 if is_result else 1)
        # Intermediate results count less than the one that the user gets.
        weight = 1 if list(hypotheses) == record.results[-1] else 0.4 * is_result
        sampled = rows[: len(rows) * is_result]
        for hypothesis in hypotheses:
            if hypothesis not in match_features:
                match_features[hypothesis] = _sample_matches(inputs, hypothesis, truth, rows)
        features, is_correct = (
            np.array(values)[:, : len(sampled)]
            for values in zip(*map(match_features.get, hypotheses), strict=True)
        )
        row_weight = weight * len(truth) ** 0.25 / len(rows) * (best_f1 > 0.5 or not is_equivalent)
        examples.append(
            Example(
                features=inputs.compute_hypothesis_features(hypotheses).astype("f4"),
                overlaps=inputs.compute_overlaps(hypotheses).astype("f4"),
                match_features=features,
                is_correct=is_correct,
                is_inlier=truth[sampled] >= 0,
                row_weights=np.full(len(sampled), row_weight, "f4"),
                related=max(is_equivalent, np.interp(best_f1, RELATED_F1_RANGE, (0, 1))),
                related_weight=weight,
                complete=is_equivalent or best_f1 > COMPLETE_F1,
            )
        )
    return examples


def _sample_matches(inputs, hypothesis, truth, rows):
    """Return the rows' match features and labels, padded with impossible candidates."""
    candidates, features = inputs.compute_match_features(hypothesis)
    features = features[rows].astype("f4")
    is_correct = candidates[rows] == truth[rows, None]
    count = features.shape[1]
    padding = (0, 0), (0, SCORED_CANDIDATES - count)
    features = np.pad(features, (*padding, (0, 0)), "edge")
    features[:, count:, 0] = -np.inf
    return features, np.pad(is_correct, padding)
