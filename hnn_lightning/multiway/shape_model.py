"""Refine uncertain labels with a statistical shape model of k landmarks.

The sets, aligned to their mean, are modelled as samples of one Gaussian. Its covariance combines
the other sets' sample covariance with a smooth prior. Each landmark is predicted from the set's
other landmarks, and its candidates are scored by that prediction and by the pairwise votes.
"""

from collections.abc import Sequence
from itertools import combinations
from typing import NamedTuple

import numpy as np
from scipy.spatial.distance import cdist

from hnn_lightning.arrays import Indices, Points, Reals
from hnn_lightning.core.assignment import compute_match_marginals
from hnn_lightning.geometry.fitting import fit_linear
from hnn_lightning.geometry.scale import standardise_points
from hnn_lightning.geometry.transforms import TransformType
from hnn_lightning.multiway.consensus import Link

MAX_ROUNDS = 12  # passes over all sets
STEPS_PER_SET = 3  # damped updates of a set's probabilities in each round
CONVERGENCE_TOLERANCE = 0.02  # maximum change of a probability in one round

SAMPLE_COVARIANCE_WEIGHT = 0.5
SMOOTH_PRIOR_WEIGHT = 0.3
INDEPENDENT_PRIOR_WEIGHT = 0.3
KERNEL_LENGTH = 0.7  # of the smooth prior, in RMS radii
POSE_VARIANCE = 10  # prior, in mean landmark variances
SHEAR_VARIANCE = 0.3  # prior, in mean landmark variances
VARIANCE_PSEUDOCOUNT = 3  # in sets; shrinks each landmark's variance towards the mean variance
DEGREES_OF_FREEDOM = 4  # of the residuals' Student's t distribution

# A vote v multiplies the prior odds by (v + VOTE_FLOOR) / (1 - v + DISSENT_FLOOR) / NEUTRAL_ODDS.
VOTE_FLOOR = 0.06
DISSENT_FLOOR = 0.03
NEUTRAL_ODDS = 0.6
# Final probabilities are multiplied by a piecewise linear function of the vote, with these knots.
DISCOUNT_VOTES = (0, 0.25, 0.65)
DISCOUNT_FACTORS = (0.5, 0.8, 1)


class _AlignedSet(NamedTuple):
    """One set in the mean shape's frame, and its contribution to the model's sums."""

    points: Points  # (n, d)
    presence: Reals  # (k,): the probability that the set has each landmark
    weights: Reals  # (k,): lower where it is uncertain which point is the landmark
    positions: Points  # (k, d): the landmarks' expected positions


def compute_label_probabilities(
    sets: Sequence[Points],
    labels: Sequence[Indices],
    mirrored: Sequence[bool],
    mean: Points,
    links: Sequence[list[Link]],
    transform_type: TransformType,
) -> list[Reals]:
    """Return, as (n_i, k) for each set, the probability that each point is each landmark.

    Args:
        sets: (n_i, d) points.
        labels: (n_i,) initial rows of `mean`, or -1. A set without labels stays unlabelled.
        mirrored: Whether each set is a mirror image of `mean`.
        mean: (k, d) the initial mean shape.
        links: The pairwise votes on each set.
        transform_type: Sets are aligned affinely for "affine" and "projective", else by similarity.
    """
    transform_type = "affine" if transform_type in ("affine", "projective") else "similarity"
    sets = list(map(standardise_points, sets))
    mean = standardise_points(mean)
    soft = [(set_labels[:, None] == np.arange(len(mean))).astype(float) for set_labels in labels]
    active_indices = [index for index, set_soft in enumerate(soft) if set_soft.any()]
    votes = list(soft)
    for _ in range(MAX_ROUNDS):
        aligned_sets = [
            _align_set(sets[index], soft[index], mean, transform_type, mirrored=mirrored[index])
            for index in active_indices
        ]
        model = _ShapeModel(aligned_sets)
        previous = list(soft)
        for index, aligned in zip(active_indices, aligned_sets, strict=True):
            vote_sums = np.sum([link.votes @ previous[link.other] for link in links[index]], axis=0)
            set_counts = sum(previous[link.other].sum(axis=0) for link in links[index])
            votes[index] = vote_sums / (set_counts + 0.5)
            soft[index] = model.update_probabilities(aligned, previous[index], votes[index])
        mean = standardise_points(model.mean)
        max_change = max(np.abs(soft[index] - previous[index]).max() for index in active_indices)
        if max_change < CONVERGENCE_TOLERANCE:
            break
    # The iteration can reinforce its own errors, so a high probability also requires votes.
    return [
        set_soft * np.interp(set_votes, DISCOUNT_VOTES, DISCOUNT_FACTORS)
        for set_soft, set_votes in zip(soft, votes, strict=True)
    ]


def _estimate_landmarks(points: Points, soft: Reals) -> tuple[Reals, Points]:
    """Return each landmark's weight and position in one set. Squaring favours confident labels."""
    weights = (soft**2).sum(axis=0) + 1e-9
    return weights, (soft**2).T @ points / weights[:, None]


def _align_set(
    points: Points, soft: Reals, mean: Points, transform_type: TransformType, *, mirrored: bool
) -> _AlignedSet:
    weights, positions = _estimate_landmarks(points, soft)
    linear, translation = fit_linear(transform_type, mean, positions, weights, mirrored)
    inverse = np.linalg.pinv(linear)
    aligned_points = (points - translation) @ inverse
    aligned_positions = (positions - translation) @ inverse
    return _AlignedSet(aligned_points, soft.sum(axis=0), weights, aligned_positions)


class _ShapeModel:
    """Sufficient statistics of all sets, from which one set's contribution can be subtracted."""

    def __init__(self, sets: list[_AlignedSet]) -> None:
        self.set_count = len(sets)
        self.presence = np.sum([aligned.presence for aligned in sets], axis=0)
        self.weights = np.sum([aligned.weights for aligned in sets], axis=0)
        self.sums = np.sum(
            [aligned.weights[:, None] * aligned.positions for aligned in sets], axis=0
        )
        self.mean = self.sums / self.weights[:, None]
        residuals = np.array([self._compute_residuals(aligned) for aligned in sets])
        self.scatter = residuals.T @ residuals

    def _compute_residuals(self, aligned: _AlignedSet) -> Reals:
        return (np.sqrt(aligned.weights)[:, None] * (aligned.positions - self.mean)).ravel()

    def update_probabilities(self, aligned: _AlignedSet, soft: Reals, votes: Reals) -> Reals:
        """Return one set's new (n, k) label probabilities, under the model of the other sets."""
        k, d = self.mean.shape
        weights = (self.weights - aligned.weights).clip(min=1e-9)
        mean = (self.sums - aligned.weights[:, None] * aligned.positions) / weights[:, None]
        mean = np.where(weights[:, None] > 1e-3, mean, self.mean)
        covariance, variances = self._estimate_covariance(aligned, mean, weights)
        set_counts = (self.presence - aligned.presence).clip(min=0)
        frequency = ((set_counts + 0.5) / self.set_count).clip(0.02, 0.98)
        prior_odds = frequency / (1 - frequency) * set_counts.clip(max=1)
        dissent = (1 - votes).clip(min=0) + DISSENT_FLOOR
        prior_odds = prior_odds * (votes + VOTE_FLOOR) / dissent / NEUTRAL_ODDS
        # Outliers are uniform in a box around the landmarks, padded in case those are flat.
        axis_variances = np.linalg.eigvalsh(np.cov(mean.T)).clip(min=0) + variances.mean()
        box_volume = np.prod(4 * np.sqrt(axis_variances))
        landmarks = np.arange(k)
        candidates = np.tile(landmarks, (len(soft), 1))
        for _ in range(STEPS_PER_SET):
            confidence, positions = _estimate_landmarks(aligned.points, soft)
            label_variances = variances * (1 / confidence.clip(1e-6, 1) - 1) / 2
            precision = np.linalg.inv(covariance + np.diag(label_variances.repeat(d)))
            # Each landmark's Gaussian, conditional on all the others.
            conditional = np.linalg.inv(precision.reshape(k, d, k, d)[landmarks, :, landmarks])
            gradients = (precision @ (positions - mean).ravel()).reshape(k, d, 1)
            predicted = positions - (conditional @ gradients)[..., 0]
            predictive = conditional - label_variances[:, None, None] * np.eye(d)
            offsets = aligned.points - predicted[:, None]  # (k, n, d)
            mahalanobis = ((offsets @ np.linalg.inv(predictive)) * offsets).sum(axis=-1).T
            exponent = -(DEGREES_OF_FREEDOM + d) / 2
            density = (1 + mahalanobis.clip(min=0) / DEGREES_OF_FREEDOM) ** exponent
            density /= np.sqrt(np.abs(np.linalg.det(2 * np.pi * predictive)))
            outlier_count = max(len(soft) - soft.sum(), 1)
            odds = prior_odds * density * box_volume / outlier_count
            soft = (soft + compute_match_marginals(odds, candidates)) / 2
        return soft

    def _estimate_covariance(
        self, excluded: _AlignedSet, mean: Points, weights: Reals
    ) -> tuple[Reals, Reals]:
        """Return the (kd, kd) covariance and the (k,) landmark variances, without one set."""
        k, d = mean.shape
        residuals = self._compute_residuals(excluded)
        # Small-sample correction: sets are closer to their own mean than a new set is.
        correction = (1 + 1 / (self.set_count - 1)) ** 2
        scatter = (self.scatter - np.outer(residuals, residuals)) * correction
        square_sums = scatter.diagonal().reshape(k, d).mean(axis=1).clip(min=0)
        mean_variance = square_sums.sum() / weights.sum() + 1e-10
        padded_sums = square_sums + VARIANCE_PSEUDOCOUNT * mean_variance
        variances = padded_sums / (weights + VARIANCE_PSEUDOCOUNT)
        kernel = np.exp(-cdist(mean, mean, "sqeuclidean") / (2 * KERNEL_LENGTH**2))
        correlation = SMOOTH_PRIOR_WEIGHT * kernel + INDEPENDENT_PRIOR_WEIGHT * np.eye(k)
        prior = np.sqrt(np.outer(variances, variances)) * correlation
        prior += mean_variance * (POSE_VARIANCE + SHEAR_VARIANCE * mean @ mean.T)
        identity = np.eye(d)
        pose_modes = [mean.ravel()]  # the displacements of a scaling, and of each rotation
        for a, b in combinations(identity, 2):
            pose_modes.append((mean @ (np.outer(a, b) - np.outer(b, a))).ravel())
        root_counts = np.sqrt(weights + 2).repeat(d)
        covariance = SAMPLE_COVARIANCE_WEIGHT * scatter / np.outer(root_counts, root_counts)
        covariance += np.kron(prior, identity)
        covariance += POSE_VARIANCE * mean_variance * np.transpose(pose_modes) @ pose_modes
        return covariance, variances
