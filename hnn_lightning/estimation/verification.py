"""Turn rough poses into proposals, by a few ICP iterations on a small sample of points."""

from typing import NamedTuple

import numpy as np

from hnn_lightning.arrays import Indices, Points, Reals
from hnn_lightning.estimation.hypothesis import MotionConstraints, Proposal
from hnn_lightning.geometry.fitting import fit_linear
from hnn_lightning.geometry.point_cloud import PointCloud

SAMPLE_SIZE = 32  # source points per pose
INITIAL_SAMPLE_SIZE = 12
NOISE_LEVELS = np.array([0.001, 0.006, 0.02, 0.05, 0.1, 0.17])  # in spacings
INLIER_RATIOS = np.array([0.75, 0.3])


class LocalPoses(NamedTuple):
    """k maps `(points - source_origins) @ linear + target_origins`, accurate near the origins."""

    linear: Reals  # (k, d, d)
    source_origins: Points  # (k, d)
    target_origins: Points  # (k, d)


def verify_poses(
    poses: LocalPoses,
    source: PointCloud,
    target: PointCloud,
    motion: MotionConstraints,
    rows: Indices | None = None,
    *,
    allow_affine: bool = True,
) -> list[Proposal]:
    """Refine each pose on the source points nearest to its origin, or on `rows`; best first."""
    if not len(poses.linear):
        return []
    is_affine = allow_affine and motion.linear_type == "affine"
    if rows is None:
        rows = source.find_nearest(poses.source_origins, SAMPLE_SIZE)[1]
    rows = np.broadcast_to(rows, (len(poses.linear), rows.shape[-1]))
    points = source.points[rows]
    linear = poses.linear
    is_mirrored = np.linalg.det(linear) < 0
    positions = (points - poses.source_origins[:, None]) @ linear + poses.target_origins[:, None]
    free_count = points.shape[-1] + is_affine  # the transform fits this many points exactly
    for count in INITIAL_SAMPLE_SIZE, SAMPLE_SIZE, SAMPLE_SIZE:
        columns, _, weights = _score_positions(positions[:, :count], target, free_count, 3)
        matched = target.points[columns]
        if motion.preserves_scale:
            linear, translation = fit_linear(
                motion.transform_type, points[:, :count], matched, weights, is_mirrored
            )
            positions = points @ linear + translation[:, None]
        else:
            update, translation = fit_linear(
                "affine" if is_affine and count == SAMPLE_SIZE else "similarity",
                positions[:, :count],
                matched,
                weights,
            )
            linear = linear @ update
            positions = positions @ update + translation[:, None]

    columns, scores, weights = _score_positions(positions, target, free_count, 1)
    scores -= np.log(len(target) * min(len(target) - 1, 16))  # for the number of possible poses
    is_inlier = weights > 0.5
    is_valid = (is_inlier.sum(axis=1) > 2) & motion.allows_rotation(linear)
    is_valid &= np.linalg.det(linear) * np.where(is_mirrored, -1, 1) > 0
    return [
        Proposal(rows[k, is_inlier[k]], columns[k, is_inlier[k]], linear[k], scores[k])
        for k in np.argsort(-scores, kind="stable")
        if is_valid[k]
    ]


def _score_positions(
    positions: Points, target: PointCloud, free_count: int, inflation: float
) -> tuple[Indices, Reals, Reals]:
    """Score (k, s, d) positions at each pose's best noise level and inlier ratio.

    Returns:
        The nearest target points (k, s), the log likelihood ratios (k,), and the inlier
        probabilities (k, s) under `inflation` times the variance.
    """
    distances, columns = target.find_closest(positions)
    squares = distances**2
    # A target point counts once, or shrinking the source onto it would be a perfect fit.
    is_same = columns[:, :, None] == columns[:, None]
    squares[(is_same & (squares[:, None] < squares[:, :, None])).any(axis=2)] = np.inf
    variances = (NOISE_LEVELS[:, None, None] * target.spacing[columns]) ** 2
    peaks = target.compute_peak_ratio(columns, variances)
    ratios = peaks * np.exp(-np.minimum(squares / (2 * variances), 60))
    inlier_ratios = INLIER_RATIOS[:, None, None, None]
    terms = np.log(1 - inlier_ratios + inlier_ratios * ratios)
    scores = np.sort(terms, axis=-1)[..., :-free_count].sum(-1).reshape(-1, len(positions))
    ratio_indices, noise_indices = np.divmod(scores.argmax(0), len(NOISE_LEVELS))
    best = noise_indices, np.arange(len(positions))
    exponents = np.minimum(squares / (2 * inflation * variances[best]), 60)
    odds = peaks[best] / inflation * np.exp(-exponents)
    odds *= (INLIER_RATIOS / (1 - INLIER_RATIOS))[ratio_indices, None]
    return columns, scores.max(0), odds / (1 + odds) + 1e-30
