"""Orthographic projections for drawing 3-D point sets. For 2-D points, they are the identity."""

import numpy as np

from hnn_lightning.arrays import Indices, Points, Reals
from hnn_lightning.core.pairs import PointPair
from hnn_lightning.geometry.fitting import fit_linear
from hnn_lightning.geometry.point_cloud import PointCloud
from hnn_lightning.geometry.scale import standardise_points
from hnn_lightning.geometry.transforms import make_rotation

# Viewed along a principal axis, the two halves of a symmetric object would occlude each other.
VIEW_TILT = make_rotation(0.35, (0, 1, 0)) @ make_rotation(0.25, (1, 0, 0))


def compute_projection(points: Points) -> Reals:
    """Return the (d, 2) projection of (n, d) `points` roughly onto their principal plane."""
    if points.shape[1] == 2:
        return np.eye(2)
    principal_axes = PointCloud(standardise_points(points)).axes[1]
    # The longest axis is vertical, and so perpendicular to the match lines between two sets.
    return (principal_axes[[1, 2, 0]].T @ VIEW_TILT)[:, :2]


def compute_aligned_projections(
    source: Points, target: Points, matching: Indices
) -> tuple[Reals, Reals]:
    """Return (d, 2) projections of `source` and `target` that undo the rotation between them.

    `matching` (n,) has each source point's target index, or a negative value.
    """
    target_projection = compute_projection(target)
    matched = np.flatnonzero(matching >= 0)
    if source.shape[1] == 2 or len(matched) < 3:
        return compute_projection(source), target_projection
    source_points = standardise_points(source[matched])
    target_points = standardise_points(target[matching[matched]])
    rotation = fit_linear("rigid", source_points, target_points, np.ones(len(matched)))[0]
    return rotation @ target_projection, target_projection


def project_pair(pair: PointPair) -> tuple[Points, Points]:
    """Return the source as (n, 2) and the target as (m, 2), aligned by the ground truth."""
    projections = compute_aligned_projections(pair.source, pair.target, pair.truth)
    return pair.source @ projections[0], pair.target @ projections[1]
