"""Refine rough 3-D poses of two whole sets by soft assignment, and rank them.

No short list of rotations comes near every 3-D pose. No neighbourhood need keep its shape here, so
this suits deformed sets. Both sets are centred and of RMS radius 1.
"""

import numpy as np

from hnn_lightning.arrays import Indices, Points, Reals
from hnn_lightning.geometry.fitting import fit_linear
from hnn_lightning.geometry.point_cloud import PointCloud, compute_squared_norms
from hnn_lightning.geometry.scale import compute_rms_radius

# Kernel widths for 100 points; a third of the poses reach the fine ones. With more iterations,
# two bent objects would roll until their bends agree.
COARSE_WIDTHS = (0.3, 0.2)
FINE_WIDTHS = (0.17, 0.15, 0.14, 0.12)
DUSTBIN_KERNEL = 0.1  # the square root of the kernel's value for an unmatched point
SINKHORN_ITERATIONS = 3
MIN_THICKNESS = 0.1  # in RMS radii, so that whitening does not amplify a flat set's noise
DUPLICATE_DISTANCE = 0.3  # between two poses, in RMS radii
WARP_RIDGE = 0.6  # of the quadratic warp, in points


def register_sets(source: Points, target: Points, starts: Reals, count: int) -> tuple[Reals, Reals]:
    """Return up to `count` distinct similarities, best first, as linear maps and translations.

    `starts` are (k, d, d) rotations of one handedness, which is kept. Both sets are partially
    whitened, and poses are ranked after a quadratic warp.
    """
    whitened_source = source @ _make_partial_whitening(source)
    target_whitening = _make_partial_whitening(target)
    target = target @ target_whitening
    mirrored = bool(np.linalg.det(starts[0]) < 0)
    spacing = (100 / len(source)) ** 0.25
    positions = whitened_source @ starts
    for width in COARSE_WIDTHS:
        soft, scores = _assign_softly(positions, target, spacing * width)
        positions = _fit_similarity(whitened_source, target, soft, mirrored=mirrored)
    positions = positions[_rank_distinct(positions, scores)[: max(2 * count, len(starts) // 3)]]
    for width in FINE_WIDTHS:
        soft, _ = _assign_softly(positions, target, spacing * width)
        positions = _fit_similarity(whitened_source, target, soft, mirrored=mirrored)
    scores = _score_after_warp(whitened_source, positions, target, spacing)
    positions = positions[_rank_distinct(positions, scores)[:count]]
    positions = positions @ np.linalg.inv(target_whitening)
    weights = np.ones(positions.shape[:2])
    rotations, translations = fit_linear("rigid", source, positions, weights, mirrored)
    scales = np.sqrt(positions.var(axis=1).sum(axis=1) + 1e-12)
    return rotations * scales[:, None, None], translations


def _make_partial_whitening(points: Points) -> Reals:
    sizes, axes = PointCloud(points).axes
    whitening = axes.T / np.sqrt(sizes + MIN_THICKNESS) @ axes
    return whitening / (compute_rms_radius(points @ whitening) or 1)


def _assign_softly(positions: Points, target: Points, width: float) -> tuple[Reals, Reals]:
    """Return each pose's Sinkhorn assignment, (k, n, m), and its log likelihood, (k,)."""
    x, y = (np.clip(points / width, -1e3, 1e3).astype("f4") for points in (positions, target))
    kernel = x @ y.T
    kernel -= compute_squared_norms(x)[..., None] / 2
    kernel -= compute_squared_norms(y) / 2
    np.exp(kernel.clip(-30, 0, out=kernel), out=kernel)
    columns = np.ones((len(x), len(y), 1), np.float32)
    for _ in range(SINKHORN_ITERATIONS):
        rows = 1 / (kernel @ columns + DUSTBIN_KERNEL)
        columns = 1 / ((rows.mT @ kernel).mT + DUSTBIN_KERNEL)
    kernel *= rows
    kernel *= columns.mT
    return kernel, (DUSTBIN_KERNEL * rows - np.log(rows)).sum((1, 2)) - np.log(columns).sum((1, 2))


def _compute_mean_matches(soft: Reals, target: Points) -> tuple[Points, Reals]:
    """Return each source point's mean correspondence, and the probability that it has one."""
    sums = soft @ np.column_stack([target, np.ones(len(target))]).astype(soft.dtype)
    weights = sums[..., -1].astype(float) + 1e-20
    return sums[..., :-1] / weights[..., None], weights


def _fit_similarity(source: Points, target: Points, soft: Reals, *, mirrored: bool) -> Points:
    """Return positions. The scale equates the matched parts' sizes; least squares would shrink."""
    matched, weights = _compute_mean_matches(soft, target)
    rotations, _ = fit_linear("rigid", source, matched, weights, mirrored)
    means = []
    variances = []
    for points, masses in (source, weights), (target, soft.sum(axis=1) + 1e-20):
        fractions = masses / masses.sum(axis=1, keepdims=True)
        means.append(fractions @ points)
        variance = fractions @ compute_squared_norms(points) - compute_squared_norms(means[-1])
        variances.append(np.abs(variance) + 1e-6)
    scales = np.sqrt(variances[1] / variances[0]).clip(0.4, 1.6)
    return (source - means[0][:, None]) @ (rotations * scales[:, None, None]) + means[1][:, None]


def _score_after_warp(source: Points, positions: Points, target: Points, spacing: float) -> Reals:
    """A bent object often fits best in a wrong pose, unless it may be bent back."""
    i, j = np.triu_indices(source.shape[1])
    design = np.column_stack([np.ones(len(source)), source, source[:, i] * source[:, j] / 2])
    warped = positions
    for width in FINE_WIDTHS:
        soft, scores = _assign_softly(warped, target, spacing * width)
        matched, weights = _compute_mean_matches(soft, target)
        weighted = design.T * weights[:, None]
        normal_matrix = weighted @ design + WARP_RIDGE * np.eye(design.shape[1])
        warped = positions + design @ np.linalg.solve(
            normal_matrix, weighted @ (matched - positions)
        )
    return scores


def _rank_distinct(positions: Points, scores: Reals) -> Indices:
    """Return pose indices by descending score, without near duplicates of a better pose."""
    order = np.argsort(-scores)
    flat = positions[order].reshape(len(order), -1)
    squares = compute_squared_norms(flat)[:, None] + compute_squared_norms(flat) - 2 * flat @ flat.T
    # Relative to the second principal axis, or all rolls of an elongated set would be duplicates.
    variance = np.linalg.eigvalsh(np.cov(positions[order[0]].T))[-2]
    is_duplicate = squares < DUPLICATE_DISTANCE**2 * positions.shape[1] * max(3 * variance, 0.01)
    return order[~np.triu(is_duplicate, 1).any(axis=0)]
