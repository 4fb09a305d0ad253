"""Find the points and the whole sets that fit the mean shape too poorly to keep their labels."""

import numpy as np

from hnn_lightning.arrays import Indices, Points
from hnn_lightning.core.pairs import Assumptions
from hnn_lightning.geometry.point_cloud import PointCloud
from hnn_lightning.geometry.procrustes import compute_label_medians
from hnn_lightning.multiway.result import ManyMatch

# A residual is an outlier if it exceeds a multiple of the median and a fraction of the spacing.
OUTLIER_RESIDUAL_RATIO = 6
SET_TOLERANCE = 0.25  # for a set's median residual, in nearest-neighbour distances
POINT_TOLERANCE = 0.05  # for one point's residual, in nearest-neighbour distances
CONFIDENT_SCORE = 0.85  # a calibrated label above this score is kept despite its residual


def remove_outliers(
    result: ManyMatch, assumptions: Assumptions, *, is_calibrated: bool
) -> list[Indices]:
    """Return the labels without those of points and whole sets that have large residuals.

    Votes cannot reveal an unrelated set whose random or forced matchings agree with each other.
    """
    spacing = compute_spacing(result.mean_shape)
    set_medians = [
        np.median(residuals[residuals >= 0]) if (residuals >= 0).any() else np.nan
        for residuals in result.residuals
    ]
    set_limit = max(OUTLIER_RESIDUAL_RATIO * np.nanmedian(set_medians), SET_TOLERANCE * spacing)
    # Some landmarks vary more than others, which is measurable only if enough sets have them.
    all_labels = np.concatenate(result.labels)
    all_residuals = np.nan_to_num(np.concatenate(result.residuals))[all_labels >= 0]
    all_labels = all_labels[all_labels >= 0]
    set_counts = np.bincount(all_labels)
    is_frequent = set_counts > max(2, set_counts.max() / 2)
    landmark_medians = compute_label_medians(all_residuals, all_labels) * is_frequent
    landmark_medians = landmark_medians.clip(max=SET_TOLERANCE * spacing / 2)
    pruned_labels = []
    for labels, scores, residuals, set_median in zip(
        result.labels, result.scores, result.residuals, set_medians, strict=True
    ):
        medians = np.maximum(set_median, landmark_medians[labels])
        point_limits = np.maximum(OUTLIER_RESIDUAL_RATIO * medians, POINT_TOLERANCE * spacing)
        is_outlier = (residuals > point_limits) & (not assumptions.match_all)
        is_outlier |= set_median > set_limit
        is_confident = is_calibrated & (scores > CONFIDENT_SCORE)
        pruned_labels.append(np.where(is_outlier & ~is_confident, -1, labels))
    return pruned_labels


def compute_spacing(points: Points) -> float:
    """Return the median nearest-neighbour distance."""
    distances, _ = PointCloud(points).find_nearest(points, 2)
    return float(np.median(distances[:, -1]))
