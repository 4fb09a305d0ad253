"""Refine a proposal into a smooth warp, by match propagation in about linear time.

Each point is predicted from the nearest anchors other than itself. It becomes an anchor if one
target point is far more likely to be its correspondence than a coincidence.
"""

import dataclasses

import numpy as np

from hnn_lightning.arrays import Indices, Points, Reals
from hnn_lightning.core.assignment import compute_match_marginals
from hnn_lightning.estimation.global_refiner import compute_student_ratios
from hnn_lightning.estimation.hypothesis import Hypothesis, Proposal
from hnn_lightning.estimation.likelihood import (
    CANDIDATE_COUNT,
    MIN_NOISE,
    add_appearance,
    evaluate_positions,
)
from hnn_lightning.estimation.problem import Problem
from hnn_lightning.estimation.verification import SAMPLE_SIZE
from hnn_lightning.geometry.fitting import fit_linear
from hnn_lightning.geometry.point_cloud import PointCloud, compute_squared_norms
from hnn_lightning.geometry.warps import predict_displacements, select_neighbour_count

FRONTIER_SIZE = 24  # neighbours of each new anchor that are tried
MAX_ATTEMPTS = 3  # per point, which could otherwise join and leave for ever
ANCHOR_PROBABILITY = 0.8
MIN_ANCHOR_RATIO = 0.7  # of an anchor's likelihood to the background density
WARP_PENALTY = 15.0  # in nats: the log likelihood ratio that a warp reaches on unrelated sets
SLOPE_VARIANCE = 1.0  # of a local linear map around the pose's, enough for a strong shear
# Permissive, because the final passes rescore all matches.
PROPAGATION_NEIGHBOURS = 10
PROPAGATION_PRIOR_ODDS = 10.0
PROPAGATION_VARIANCE_FACTOR = 3.0


def refine_by_warp(problem: Problem, proposal: Proposal) -> Hypothesis | None:
    """Return the hypothesis of a smooth warp through the proposal, or None if it collapses."""
    warp = _Warp(problem, proposal)
    if problem.appearance and len(proposal.rows) > SAMPLE_SIZE:  # features have propagated it
        for _ in range(2):
            warp.update_errors(proposal.rows)
    else:
        warp.propagate_matches()
    hypothesis = warp.rescore_matches()
    if hypothesis is None:
        return None
    weights = np.where(warp.matches >= 0, 1, 1e-30)
    source = problem.source.points
    linear, _ = fit_linear("affine", source, hypothesis.positions, weights, proposal.mirrored)
    penalty = WARP_PENALTY + 2 * hypothesis.mean_log_ratio + np.log(len(problem.target))
    hypothesis = dataclasses.replace(
        hypothesis,
        log_likelihood_ratio=hypothesis.log_likelihood_ratio - penalty,
        linear=linear,
        is_warp=True,
    )
    return hypothesis if hypothesis.mirrored == proposal.mirrored else None


def has_correlated_residuals(problem: Problem, hypothesis: Hypothesis) -> bool:
    """Return whether neighbours have similar residuals or are unmatched together, as in a warp."""
    rows = np.flatnonzero(hypothesis.in_view)
    rows = rows[:: 1 + len(rows) // 300]
    if len(rows) < 8:
        return False
    neighbours = problem.source.find_nearest(problem.source.points[rows], 4)[1]
    columns = hypothesis.matches[neighbours]
    is_matched = columns >= 0
    residuals = problem.target.points[columns] - hypothesis.positions[neighbours]
    min_lengths = 10 * MIN_NOISE * problem.target.spacing[columns]
    scales = is_matched / (np.sqrt(compute_squared_norms(residuals)) + min_lengths)
    gaps = (is_matched[:, 0].mean() - is_matched) * hypothesis.in_view[neighbours]
    for values, min_variance in (residuals * scales[..., None], 0.2), (gaps[..., None], 0.08):
        covariance = (values[:, :1] * values[:, 1:]).sum(-1).mean()
        variance = max(compute_squared_norms(values).mean(), min_variance)
        if covariance / variance > max(0.2, 1.8 / np.sqrt(len(rows))):
            return True
    return False


class _Warp:
    """The anchors: each source point's match or -1, and its squared prediction error."""

    def __init__(self, problem: Problem, proposal: Proposal) -> None:
        self.problem = problem
        self.target = problem.target
        rows = proposal.rows
        matched = self.target.points[proposal.columns]
        posed = problem.source.points @ proposal.linear
        update, translation = fit_linear("similarity", posed[rows], matched, np.ones(len(rows)))
        self.posed = posed @ update + translation
        self.matches = np.full(len(posed), -1)
        self.matches[rows] = proposal.columns
        self.errors = np.zeros(len(posed))
        bias_correction = len(rows) / max(len(rows) - 2, 1)
        self.errors[rows] = compute_squared_norms(self.posed[rows] - matched) * bias_correction

    def update_errors(self, rows: Indices) -> None:
        """Measure the anchors' errors against their neighbours' predictions, not the pose."""
        positions, _, inflation = self._predict_positions(rows, PROPAGATION_NEIGHBOURS)
        residuals = positions - self.target.points[self.matches[rows]]
        self.errors[rows] = compute_squared_norms(residuals) / inflation

    def propagate_matches(self) -> None:
        """Add anchors around the newest ones and, when that stalls, across gaps."""
        source = self.problem.source
        newest = np.flatnonzero(self.matches >= 0)
        attempts = np.zeros(len(source), int)
        while (anchor_count := int((self.matches >= 0).sum())) >= 3:
            is_stalled = not len(newest)
            if is_stalled:
                rows = np.flatnonzero(self.matches < 0)
            else:
                count = max(FRONTIER_SIZE, anchor_count // (20 * len(newest)))
                frontier = np.unique(source.find_nearest(source.points[newest], count)[1])
                rows = np.union1d(newest, frontier[self.matches[frontier] < 0])
            rows = rows[attempts[rows] < MAX_ATTEMPTS]
            was_unmatched = self.matches[rows] < 0
            if len(rows):
                self._match_rows(rows)
            newest = rows[was_unmatched & (self.matches[rows] >= 0)]
            attempts[newest] += 1
            if is_stalled and len(newest) <= anchor_count // 200:
                return

    def rescore_matches(self) -> Hypothesis | None:
        """Evaluate all points, with the neighbour count that cross-validation selects."""
        source = self.problem.source
        neighbours = source.find_nearest(source.points, 16)[1][:, 1:]
        hypothesis = None
        for _ in range(3):
            if (self.matches >= 0).sum() < 4:
                return None
            count, _ = select_neighbour_count(*self._get_anchors())
            positions, variance, inflation = self._predict_positions(np.arange(len(source)), count)
            hypothesis = evaluate_positions(
                self.problem, positions, variance * inflation, neighbours
            )
            hypothesis = add_appearance(self.problem, hypothesis)
            is_anchor = hypothesis.probabilities.max(axis=1) > ANCHOR_PROBABILITY
            self.matches = np.where(is_anchor, hypothesis.matches, -1)
            residuals = positions - self.target.points[self.matches]
            self.errors = compute_squared_norms(residuals) / inflation
        return hypothesis

    def _match_rows(self, rows: Indices) -> None:
        positions, variance, inflation = self._predict_positions(rows, PROPAGATION_NEIGHBOURS)
        distances, candidates = self.target.find_nearest(positions, CANDIDATE_COUNT)
        variance = (PROPAGATION_VARIANCE_FACTOR * variance * inflation)[:, None]
        ratios = compute_student_ratios(distances, candidates[:, :1], variance, self.target)
        self.matches[rows] = -1
        odds = PROPAGATION_PRIOR_ODDS * ratios * ~np.isin(candidates, self.matches)
        probabilities = compute_match_marginals(odds, candidates)
        best = np.arange(len(rows)), probabilities.argmax(1)
        is_anchor = (probabilities[best] > ANCHOR_PROBABILITY) & (ratios[best] > MIN_ANCHOR_RATIO)
        self.matches[rows[is_anchor]] = candidates[best][is_anchor]
        self.errors[rows] = distances[best] ** 2 / inflation

    def _get_anchors(self) -> tuple[PointCloud, Points, Reals]:
        rows = np.flatnonzero(self.matches >= 0)
        displacements = self.target.points[self.matches[rows]] - self.posed[rows]
        return PointCloud(self.posed[rows]), displacements, self.errors[rows]

    def _predict_positions(self, rows: Indices, count: int) -> tuple[Points, Reals, Reals]:
        is_anchor = self.matches >= 0
        own_anchors = np.where(is_anchor, is_anchor.cumsum() - 1, -1)[rows]
        displacements, variance, inflation = predict_displacements(
            *self._get_anchors(), self.posed[rows], count, own_anchors, SLOPE_VARIANCE
        )
        return self.posed[rows] + displacements, variance, inflation
