"""Refine a proposal into a hypothesis, by fitting one transform to ever more distant points."""

import dataclasses

import numpy as np

from hnn_lightning.arrays import Indices, Points, Reals
from hnn_lightning.estimation.hypothesis import Hypothesis, Proposal
from hnn_lightning.estimation.likelihood import (
    MIN_NOISE,
    VIEW_RADIUS,
    add_appearance,
    evaluate_positions,
)
from hnn_lightning.estimation.problem import Problem
from hnn_lightning.estimation.verification import SAMPLE_SIZE
from hnn_lightning.geometry.fitting import Fit, count_parameters, fit_simplest
from hnn_lightning.geometry.point_cloud import MIN_LENGTH, PointCloud, compute_squared_norms

GROWTH_FACTOR = 3  # of the region's point count, per iteration
MAX_FITTED_POINTS = 300
STUDENT_DEGREES = 6  # of freedom, of the errors during refinement
NOISE_FIT_PENALTY = 2.0  # in nats, for fitting the noise level too
MAX_COORDINATE = 1e30


def refine_globally(problem: Problem, proposal: Proposal) -> Hypothesis:
    """Return the hypothesis of the simplest allowed transform that fits near the proposal."""
    source = problem.source.points
    target = problem.target
    n, d = source.shape
    transform_type = problem.motion.transform_type
    mirrored = proposal.mirrored
    points = source[proposal.rows]
    weights = np.ones(len(points))
    fit = fit_simplest(transform_type, points, target.points[proposal.columns], weights, mirrored)
    radii = compute_squared_norms(source - points.mean(axis=0))
    order = np.argsort(radii)
    count = max(SAMPLE_SIZE, int((radii <= radii[proposal.rows].max()).sum()) // 2)
    inlier_ratio = 0.7
    is_last = False
    while not is_last:
        is_last = count >= n
        count *= GROWTH_FACTOR
        rows = order[: count : 1 + min(n, count) // MAX_FITTED_POINTS]
        for tolerance in (0, 0) if is_last else (1, 0):
            positions, variance = _predict_positions(fit, points, weights, source[rows], tolerance)
            distances, columns = target.find_closest(positions)
            ratios = compute_student_ratios(distances, columns, variance, target)
            odds = inlier_ratio / (1 - inlier_ratio) * ratios
            inliers = odds / (1 + odds)
            inliers /= np.maximum(np.bincount(columns, inliers)[columns], 1)
            if inliers.sum() < 2:
                break
            in_view = distances < VIEW_RADIUS * target.spacing[columns]
            inlier_ratio = min((inliers.sum() + 1) / (in_view.sum() + 2), 0.95)
            keep = inliers > 1e-3
            squares = distances[keep] ** 2 / (variance[keep] + MIN_LENGTH**2)
            robust_weights = np.minimum((STUDENT_DEGREES + d) / (STUDENT_DEGREES + squares), 1)
            points = source[rows[keep]]
            weights = inliers[keep] * robust_weights
            matched = target.points[columns[keep]]
            fit = fit_simplest(transform_type, points, matched, weights, mirrored)

    hypothesis = evaluate_positions(problem, *_predict_positions(fit, points, weights, source, 0))
    # The points that determine the transform would fit any target points, in any combination.
    free_count = count_parameters(fit.kind, d) / d
    penalty = free_count * (max(hypothesis.mean_log_ratio, 0) + np.log(len(target)))
    hypothesis = dataclasses.replace(
        hypothesis,
        log_likelihood_ratio=hypothesis.log_likelihood_ratio - penalty - NOISE_FIT_PENALTY,
        linear=fit.transform.compute_jacobian(weights @ points / weights.sum()),
    )
    return add_appearance(problem, hypothesis)


def _predict_positions(
    fit: Fit, fitted_points: Points, weights: Reals, points: Points, tolerance: float
) -> tuple[Points, Reals]:
    """Return positions and variances. `tolerance` adds variance outside the fitted points."""
    d = points.shape[1]
    total = weights.sum()
    centre = weights @ fitted_points / total
    scatter = ((fitted_points - centre).T * weights) @ (fitted_points - centre)
    size = np.trace(scatter) / d + MIN_LENGTH**2
    offsets = points - centre
    if fit.kind in ("affine", "projective"):
        precision = np.linalg.inv(scatter + 1e-3 * size * np.eye(d))
        leverage = ((offsets @ precision) * offsets).sum(axis=1)
    else:
        leverage = compute_squared_norms(offsets) / (d * size) * (fit.kind != "translation")
    extrapolation = (leverage * total / d - 2).clip(min=0)  # 0 among the fitted points
    with np.errstate(all="ignore"):  # a projective map's horizon may cross the points
        positions = np.nan_to_num(fit.transform(points)).clip(-MAX_COORDINATE, MAX_COORDINATE)
    inflation = 1 + extrapolation * d / total * (1 + extrapolation * (fit.kind == "projective"))
    return positions, fit.variance * np.minimum(inflation + tolerance * extrapolation, 1e12)


def compute_student_ratios(
    distances: Reals, columns: Indices, variance: Reals, target: PointCloud
) -> Reals:
    """Return the density of Student's t at `distances`, over the background's at `columns`."""
    variance = variance + (MIN_NOISE * target.spacing[columns]) ** 2
    power = -(STUDENT_DEGREES + target.points.shape[1]) / 2
    decay = (1 + distances**2 / (STUDENT_DEGREES * variance)) ** power
    return target.compute_peak_ratio(columns, variance) * decay
