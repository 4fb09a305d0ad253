"""The scorer's input: features of a problem, of its hypotheses and of their candidate matches.

Changing any of them requires fitting the scorer again.
"""

import functools
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
from scipy.spatial.distance import pdist

from hnn_lightning.arrays import Indices, Reals
from hnn_lightning.core.appearance import score_appearance
from hnn_lightning.estimation.comparisons import COMPARISON_COUNT, compare_hypotheses
from hnn_lightning.estimation.hypothesis import Hypothesis
from hnn_lightning.estimation.problem import Problem
from hnn_lightning.geometry.fitting import fit_linear
from hnn_lightning.geometry.point_cloud import PointCloud, compute_squared_norms
from hnn_lightning.geometry.transforms import TransformType, compute_rotation_angle

SAMPLE_SIZE = 200  # points from which a hypothesis's statistics are estimated
SET_SAMPLE_SIZE = 48  # likewise for a set's
SCORED_CANDIDATES = 3  # per source point and hypothesis
SUPPORT_NEIGHBOURS = 4  # of a source point
RELATIVE_FEATURE_COUNT = 6  # the leading features, also given relative to their maxima
# The features that symmetric alternatives share: all but appearance, handedness and angle.
SYMMETRIC_FEATURES = slice(1, -4)
# Noise in the log likelihood ratios of symmetric alternatives: relative, and in nats at equal
# match counts. Below the last value, a hypothesis is no better than a coincidence.
ALTERNATIVE_LLR_FRACTION = 0.5
ALTERNATIVE_LLR_MARGIN = 12.0
MIN_ALTERNATIVE_LLR = 2.0
COINCIDENTAL_GAIN = 2.0  # in nats: the appearance gain that random features reach


class _Description(NamedTuple):
    """A hypothesis's own features, and the affine fit to its matches."""

    features: list[float]
    linear: Reals
    translation: Reals
    mean_squared_error: float


class _Neighbours(NamedTuple):
    """The nearest other points of each of a set's n points."""

    indices: Indices  # (n, k)
    gaps: Reals  # (n,), the distance from the nearest one, in spacings


def _log(values: Reals | float, floor: float = 1e-3) -> Any:
    return np.log(np.add(values, floor))


def _get_significant_gain(hypothesis: Hypothesis) -> float:
    return max(hypothesis.appearance_gain - COINCIDENTAL_GAIN, 0)


class ScorerInputs:
    """Computes the features for one problem, and caches those of each hypothesis."""

    def __init__(self, problem: Problem) -> None:
        self.problem = problem
        self._descriptions: dict[Hypothesis, _Description] = {}
        self._comparisons: dict[tuple[Hypothesis, Hypothesis], list[float]] = {}

    def compute_hypothesis_features(self, hypotheses: Sequence[Hypothesis]) -> Reals:
        """Return (k, f) features of k hypotheses, some of which are relative to the others.

        The leader's symmetric alternatives get its features, so only comparisons separate them.
        """
        intrinsic = np.array([self._get_description(h).features for h in hypotheses])
        llrs = intrinsic[:, 1].copy()
        leader_index = int(llrs.argmax())
        leader = hypotheses[leader_index]
        comparisons = np.zeros((len(hypotheses), COMPARISON_COUNT + 3))
        for index, hypothesis in enumerate(hypotheses):
            min_llr = ALTERNATIVE_LLR_FRACTION * llrs[leader_index]
            count_difference = hypothesis.match_count - leader.match_count
            if not count_difference:
                min_llr = min(min_llr, llrs[leader_index] - ALTERNATIVE_LLR_MARGIN)
            is_strong = llrs[index] > max(min_llr, MIN_ALTERNATIVE_LLR)
            if hypothesis is leader or not is_strong or hypothesis.is_disjoint_from(leader):
                continue
            key = hypothesis, leader
            if key not in self._comparisons:
                self._comparisons[key] = compare_hypotheses(self.problem, *key)
            differences = llrs[index] / llrs[leader_index] - 1, np.arcsinh(count_difference)
            comparisons[index] = *self._comparisons[key], *differences, 1
            comparisons[leader_index, -1] = 1
            intrinsic[index, SYMMETRIC_FEATURES] = intrinsic[leader_index, SYMMETRIC_FEATURES]
        leading = intrinsic[:, :RELATIVE_FEATURE_COUNT]
        has_network = any(hypothesis.network_logit is not None for hypothesis in hypotheses)
        # Features that support no hypothesis must give the same input as no features.
        appearance = np.tanh(leading[:, 0].max()) * np.array(self._appearance_features)
        shared = [*self._problem_features, *appearance, np.log(len(hypotheses)), has_network]
        columns = [
            np.arcsinh(leading / 3),
            np.arcsinh(leading - leading.max(axis=0)),
            leading / (np.abs(leading).max(axis=0) + 1),
            intrinsic[:, RELATIVE_FEATURE_COUNT:],
            comparisons,
            np.broadcast_to(shared, (len(hypotheses), len(shared))),
        ]
        return np.concatenate(columns, axis=1)

    def compute_overlaps(self, hypotheses: Sequence[Hypothesis]) -> Reals:
        """Return (k, k): the fraction of the larger of two matchings that both contain."""
        matches = np.array([h.matches[self._sample_rows] for h in hypotheses])
        shared = ((matches[:, None] == matches) & (matches >= 0)).sum(axis=2)
        counts = shared.diagonal()
        return np.maximum(shared / np.maximum(counts[:, None], counts).clip(1), np.eye(len(counts)))

    def compute_match_features(self, hypothesis: Hypothesis) -> tuple[Indices, Reals]:
        """Return the (n, c) most probable candidates, and (n, c, f) features: log odds first."""
        problem = self.problem
        target = problem.target
        ranks = np.argsort(-hypothesis.probabilities, axis=1)[:, :SCORED_CANDIDATES]
        rows = np.arange(len(ranks))[:, None]
        soft = hypothesis.probabilities[rows, ranks]
        candidates = hypothesis.candidates[rows, ranks]
        totals = soft.sum(axis=1, keepdims=True)
        _, affine, translation, affine_error = self._get_description(hypothesis)
        points = target.points[candidates]
        spacing = target.spacing[candidates]
        offsets = points - hypothesis.positions[:, None]
        affine_offsets = points - (problem.source.points @ affine + translation)[:, None]
        neighbours, source_gaps = self._source_neighbours
        neighbour_totals = totals[neighbours].sum(axis=1)
        neighbour_offsets = (soft[..., None] * offsets).sum(axis=1)[neighbours].sum(axis=1)
        local_offsets = offsets - (neighbour_offsets / (neighbour_totals + 0.1))[:, None]
        column_totals = np.bincount(candidates.ravel(), soft.ravel(), len(target))
        appearance = np.zeros((3, *soft.shape))
        if problem.appearance and (gain := _get_significant_gain(hypothesis)):
            ratios = problem.appearance.compute_ratios(candidates)
            factors = score_appearance(soft[None], ratios)[1][0]
            # The fitted kernel, a broad one and a narrow one.
            appearance = np.tanh(gain) * np.log([factors, ratios[1], ratios[-5]])
        features = [
            _log(soft, 1e-6) - _log((1 - totals).clip(min=0), 1e-4),
            _log(soft, 1e-4) - _log((1 - soft).clip(min=0), 1e-4),
            soft,
            totals,
            column_totals[candidates] - soft,
            neighbour_totals / neighbours.shape[1],
            hypothesis.in_view[:, None],
            _log(compute_squared_norms(offsets) / spacing**2),
            _log(compute_squared_norms(local_offsets) / spacing**2),
            _log(compute_squared_norms(affine_offsets) / affine_error, 0.1),
            _log(source_gaps[:, None], 0.01),
            _log(self._target_neighbours.gaps[candidates], 0.01),
            *appearance,
        ]
        return candidates, np.stack(np.broadcast_arrays(*features), axis=-1)

    def _get_description(self, hypothesis: Hypothesis) -> _Description:
        if hypothesis not in self._descriptions:
            self._descriptions[hypothesis] = self._describe_hypothesis(hypothesis)
        return self._descriptions[hypothesis]

    def _describe_hypothesis(self, hypothesis: Hypothesis) -> _Description:
        problem = self.problem
        target = problem.target
        d = problem.dimensions
        count = hypothesis.match_count
        rows = self._sample_rows
        soft = hypothesis.probabilities[rows]
        columns = hypothesis.candidates[rows, soft.argmax(axis=1)]
        weights = soft.max(axis=1) ** 2 + 1e-9
        fractions = weights / weights.sum()
        points = problem.source.points[rows]
        matched = target.points[columns]
        variances = [
            fractions @ compute_squared_norms(p - fractions @ p) for p in (points, matched)
        ]
        coverages = np.divide(variances, self._set_variances)
        fit_features = []
        free_counts: dict[TransformType, int] = {"similarity": 2, "affine": d + 1}
        for transform_type, free_count in free_counts.items():
            linear, translation = fit_linear(
                transform_type, points, matched, weights, hypothesis.mirrored
            )
            errors = compute_squared_norms(points @ linear + translation - matched)
            mean_error = fractions @ errors + 1e-12 * target.spacing[columns[0]] ** 2
            variance = mean_error / d * weights.sum() / max(weights.sum() - free_count, 0.5)
            log_ratio = fractions @ np.log(target.compute_peak_ratio(columns, variance)) - d / 2
            fit_features += [
                max(weights.sum() - free_count, 0) * log_ratio,
                -_log(mean_error / (variances[1] + 1e-12), 1e-5) / 2,
                _log(fractions @ (errors / target.spacing[columns] ** 2), 1e-5) / 2,
            ]
        scales = np.linalg.svd(linear, compute_uv=False) + 1e-12
        angle = compute_rotation_angle(hypothesis.linear) * problem.motion.upright
        motion = compute_squared_norms(matched - problem.stationary_positions[rows])
        is_network = hypothesis.network_logit is not None
        gain = _get_significant_gain(hypothesis)
        features: list[Any] = [
            gain,
            hypothesis.log_likelihood_ratio - hypothesis.appearance_gain * (not is_network),
            hypothesis.network_logit or 0,
            count,
            fit_features[0],
            fit_features[3],
            *fit_features[1:3],
            *fit_features[4:],
            is_network,
            hypothesis.is_warp,
            _log(hypothesis.noise) * (not is_network),
            np.arcsinh(hypothesis.mean_log_ratio),
            hypothesis.unmatched_fraction,
            hypothesis.in_view.mean(),
            count / max(int(hypothesis.in_view.sum()), count, 1),
            count / len(problem.source),
            count / len(target),
            np.log1p(len(problem.source) - count),
            np.log1p(max(len(target) - count, 0)),
            weights.mean(),
            soft.sum(axis=1).mean(),
            *_log(coverages, 0.01),
            np.log(scales[0] / scales[-1]).clip(max=3),
            fractions @ (motion < 1e-18),  # as hot pixels are
            np.arcsinh(gain / (count + 1)),
            hypothesis.mirrored,
            angle,
            angle**2,
        ]
        return _Description(features, linear, translation, mean_error)

    @functools.cached_property
    def _problem_features(self) -> list[float]:
        problem = self.problem
        motion = problem.motion
        n = len(problem.source)
        m = len(problem.target)
        features = [np.log(n), np.log(m / n), n == m, 1 / n, problem.dimensions, problem.match_all]
        features += [motion.upright, motion.mirror is None, motion.preserves_scale]
        features += [motion.transform_type == name for name in ("translation", "smooth")]
        for cloud, (_, gaps) in (
            (problem.source, self._source_neighbours),
            (problem.target, self._target_neighbours),
        ):
            deviations = cloud.axes[0]
            log_gaps = _log(gaps[:: 1 + len(gaps) // SAMPLE_SIZE], 0.01)
            features += [
                _log(deviations[0] / deviations[-1], 0.01),
                log_gaps.mean(),
                log_gaps.std(),
            ]
        return features

    @functools.cached_property
    def _appearance_features(self) -> list[float]:
        """Descriptors of featureless images are all alike, and vary with the position alone."""
        appearance = self.problem.appearance
        if not appearance:
            return [0.0] * 4
        clouds = self.problem.source, self.problem.target
        correlations = []
        for cloud, embeddings in zip(clouds, (appearance.source, appearance.target), strict=True):
            rows = cloud.sample(SET_SAMPLE_SIZE)
            distances = np.array([pdist(cloud.points[rows]), pdist(embeddings[0, rows])])
            distances -= distances.mean(axis=1, keepdims=True)
            products = distances @ distances.T
            correlations.append(products[0, 1] / np.sqrt(products.diagonal().prod() + 1e-30))
        size = appearance.source.shape[2]
        return [1, np.log(size), np.mean(correlations), _log(appearance.direction_variance, 0.01)]

    @functools.cached_property
    def _sample_rows(self) -> Indices:
        rows = self.problem.source.inlier_indices
        return rows[:: 1 + len(rows) // SAMPLE_SIZE]

    @functools.cached_property
    def _set_variances(self) -> list[float]:
        return [
            np.square(cloud.axes[0]).sum() for cloud in (self.problem.source, self.problem.target)
        ]

    @functools.cached_property
    def _source_neighbours(self) -> _Neighbours:
        return _find_neighbours(self.problem.source, SUPPORT_NEIGHBOURS)

    @functools.cached_property
    def _target_neighbours(self) -> _Neighbours:
        return _find_neighbours(self.problem.target, 1)


def _find_neighbours(cloud: PointCloud, count: int) -> _Neighbours:
    distances, indices = cloud.find_nearest(cloud.points, count + 1)
    return _Neighbours(indices[:, 1:], distances[:, 1] / cloud.spacing)
