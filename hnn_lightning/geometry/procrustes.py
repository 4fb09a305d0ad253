"""Generalised Procrustes analysis of labelled point sets, each of which may lack landmarks."""

from collections.abc import Sequence

import numpy as np

from hnn_lightning.arrays import Indices, Points, Reals
from hnn_lightning.geometry.point_cloud import compute_squared_norms
from hnn_lightning.geometry.robust_fitting import fit_robust_transform
from hnn_lightning.geometry.transforms import TransformType

REWEIGHTING_ROUNDS = 8
DOWNWEIGHTING_RATIO = 1.8  # multiple of a landmark's median residual above which weights fall


def compute_mean_shape(
    sets: Sequence[Points],
    labels: Sequence[Indices],
    transform_type: TransformType,
    *,
    mirror: bool | None,
) -> Points:
    """Return the mean positions of k landmarks, (k, d), in the frame of the first labelled set.

    Args:
        sets: (n_i, d) points. Common landmarks must connect every labelled set to the first.
        labels: (n_i,) each point's landmark, from 0 to k - 1, or -1.
        transform_type: The type of the alignments. "smooth" is treated as "similarity".
        mirror: As in `fit_robust_transform`.
    """
    if transform_type == "smooth":
        transform_type = "similarity"
    masks = {index: set_labels >= 0 for index, set_labels in enumerate(labels)}
    sets = [sets[index][mask] for index, mask in masks.items() if mask.any()]
    labels = [labels[index][mask] for index, mask in masks.items() if mask.any()]
    all_labels = np.concatenate(labels)
    sums = np.zeros((all_labels.max() + 1, sets[0].shape[1]))
    set_counts = np.zeros((len(sums), 1))  # the aligned sets that have each landmark
    aligned = list(sets)

    def align_set(index: int) -> None:
        """Align one set to the running mean, and add it to that mean."""
        is_known = set_counts[labels[index], 0] > 0
        if is_known.any():
            known_labels = labels[index][is_known]
            means = sums[known_labels] / set_counts[known_labels]
            transform = fit_robust_transform(
                transform_type, sets[index][is_known], means, np.ones(len(means)), mirror
            )
            aligned[index] = transform(sets[index])
        sums[labels[index]] += aligned[index]
        set_counts[labels[index]] += 1

    # Sets that overlap little with the running mean are deferred, since their pose is unreliable.
    pending = list(range(len(sets)))
    while pending:
        overlaps = np.array([(set_counts[labels[index]] > 0).mean() for index in pending])
        ready = np.flatnonzero(overlaps >= 0.8 * overlaps.max()).tolist() if overlaps.any() else [0]
        for position in reversed(ready):
            align_set(pending.pop(position))
    for index in range(len(sets)):  # again, now to the mean of all the others
        sums[labels[index]] -= aligned[index]
        set_counts[labels[index]] -= 1
        align_set(index)
    mean = _compute_robust_means(np.concatenate(aligned), all_labels)
    # Least squares shrinks each set slightly, so the first set's frame is restored.
    weights = np.ones(len(sets[0]))
    transform = fit_robust_transform(
        transform_type, mean[labels[0]], sets[0], weights, mirror=False
    )
    return transform(mean)


def _compute_robust_means(points: Points, labels: Indices) -> Points:
    """Downweight outliers: a mislabelled point would make its landmark's others look wrong."""
    weights = np.ones(len(points))
    for _ in range(REWEIGHTING_ROUNDS):
        sums = np.column_stack([np.bincount(labels, weights * axis) for axis in points.T])
        means = sums / np.bincount(labels, weights)[:, None]
        offsets = (points - means[labels]) / (np.abs(means).max() or 1)
        residuals = np.sqrt(compute_squared_norms(offsets)) + 1e-30
        thresholds = DOWNWEIGHTING_RATIO * compute_label_medians(residuals, labels)[labels]
        weights = 1 / np.maximum(residuals / thresholds, 1) ** 4
    return means


def compute_label_medians(values: Reals, labels: Indices) -> Reals:
    """Return the lower median of each label's values. Every label from 0 up must occur."""
    counts = np.bincount(labels)
    sorted_values = values[np.lexsort((values, labels))]
    return sorted_values[counts.cumsum() - 1 - counts // 2]
