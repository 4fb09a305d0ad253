"""Fit a transform to correspondences that include outliers, in the points' original units."""

import dataclasses
from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from hnn_lightning.arrays import Points, Reals
from hnn_lightning.errors import UserError
from hnn_lightning.geometry.fitting import (
    CANDIDATE_TYPES,
    count_parameters,
    fit_simplest,
    fit_transform,
)
from hnn_lightning.geometry.point_cloud import PointCloud, compute_squared_norms
from hnn_lightning.geometry.scale import make_normalising_transforms
from hnn_lightning.geometry.transforms import Transform, TransformType
from hnn_lightning.geometry.warps import predict_displacements, select_neighbour_count

MAX_REWEIGHTINGS = 6
REWEIGHTING_SAMPLE_SIZE = 500  # correspondences; only the final fit uses all
MIN_WARP_ANCHORS = 8
WARP_ERROR_RATIO = 0.9  # a warp must reduce the squared error to below this fraction
MIRROR_ERROR_RATIO = 0.25  # likewise for a reflection, if `mirror` is None
EXACT_FIT_ERROR = 1e-20  # a median squared error, in normalised units, that is only rounding


@dataclasses.dataclass(frozen=True, eq=False)
class Warp(Transform):
    """A smooth map, of which `matrix` is the affine part."""

    function: Callable[[Points], Points] = dataclasses.field(repr=False)  # on (n, d) points

    def __call__(self, points: ArrayLike) -> Points:
        """Transform points of shape (..., d)."""
        array = np.asarray(points, float)
        return self.function(array.reshape(-1, array.shape[-1])).reshape(array.shape)

    def inverse(self) -> Transform:
        """Raise a UserError, since inverting `matrix` would not invert the warp."""
        raise UserError("a smooth transform has no inverse: swap source and target instead")


class _RobustFit(NamedTuple):
    transform: Transform
    median_error: float  # of the squared residuals
    weights: Reals  # (k,), reduced for outliers


def fit_robust_transform(
    transform_type: TransformType,
    source: Points,
    target: Points,
    weights: Reals,
    mirror: bool | None,
) -> Transform:
    """Fit a transform to k correspondences, some of which may be wrong.

    Args:
        transform_type: A simpler type is used if there are too few points for this one. "smooth"
            selects the simplest model that explains the points, up to a local warp.
        source, target: (k, d) corresponding points.
        weights: (k,) non-negative confidences.
        mirror: Whether the transform includes a reflection. None selects by the residuals.
    """
    source_normaliser, target_normaliser = make_normalising_transforms(
        source, target, same_scale=transform_type in ("translation", "rigid")
    )
    source = source_normaliser(source)
    target = target_normaliser(target)
    weights = weights / (weights.max() or 1) + 1e-9
    fit = _fit_with_reweighting(transform_type, source, target, weights, mirrored=bool(mirror))
    if mirror is None and transform_type != "translation":
        mirrored_fit = _fit_with_reweighting(transform_type, source, target, weights, mirrored=True)
        is_better = mirrored_fit.median_error < MIRROR_ERROR_RATIO * fit.median_error
        if is_better and fit.median_error > EXACT_FIT_ERROR:
            fit = mirrored_fit
    transform = fit.transform
    target_denormaliser = target_normaliser.inverse()

    @np.errstate(over="ignore", invalid="ignore")  # coordinates may be near the float64 maximum
    def to_original_units(normalised: Transform) -> Reals:
        matrix = target_denormaliser.matrix @ normalised.matrix @ source_normaliser.matrix
        return matrix / abs(matrix[-1, -1] or 1)

    if transform_type != "smooth":
        return Transform(to_original_units(transform))
    is_inlier = fit.weights > 0.02 * weights
    anchors = PointCloud(source[is_inlier])
    displacements = (target - transform(source))[is_inlier]
    squared_errors = compute_squared_norms(displacements)
    neighbour_count = 0  # no warp
    can_warp = len(anchors) >= MIN_WARP_ANCHORS and fit.median_error > EXACT_FIT_ERROR
    if can_warp and _are_spatially_correlated(anchors, displacements):
        best_count, warp_error = select_neighbour_count(anchors, displacements, squared_errors)
        if warp_error < WARP_ERROR_RATIO * squared_errors.mean():
            neighbour_count = best_count
    is_projective = transform.matrix[-1, :-1].any()
    if not (neighbour_count or is_projective):
        return Transform(to_original_units(transform))

    def warp_points(points: Points) -> Points:
        points = source_normaliser(points)
        warped = transform(points)
        is_finite = np.isfinite(points).all(axis=1)
        if neighbour_count and is_finite.any():
            warped[is_finite] += predict_displacements(
                anchors, displacements, squared_errors, points[is_finite], neighbour_count
            )[0]
        return target_denormaliser(warped)

    affine = fit_transform("affine", source, target, fit.weights, mirrored=transform.mirrored)
    return Warp(to_original_units(affine), warp_points)


def _fit_with_reweighting(
    transform_type: TransformType, source: Points, target: Points, weights: Reals, *, mirrored: bool
) -> _RobustFit:
    """Fit normalised points by iteratively reweighted least squares."""
    determined_type, *richer_types = CANDIDATE_TYPES[transform_type]
    for candidate_type in richer_types:
        if count_parameters(candidate_type, source.shape[1]) <= source.size:
            determined_type = candidate_type

    def fit_rows(rows: slice, all_weights: Reals) -> Transform:
        correspondences = source[rows], target[rows], all_weights[rows]
        if transform_type == "smooth":
            return fit_simplest(transform_type, *correspondences, mirrored=mirrored).transform
        return fit_transform(determined_type, *correspondences, mirrored=mirrored)

    sample = slice(None, None, 1 + len(source) // REWEIGHTING_SAMPLE_SIZE)
    robust_weights = weights
    for _ in range(MAX_REWEIGHTINGS):
        transform = fit_rows(sample, robust_weights)
        squared_errors = compute_squared_norms(transform(source) - target)
        median_error = np.median(squared_errors) + 1e-24
        previous_weights = robust_weights
        robust_weights = weights / np.maximum(1, squared_errors / (8 * median_error)) ** 2
        has_converged = np.abs(robust_weights - previous_weights).mean() < 0.02
        if has_converged and (squared_errors * previous_weights).max() < 100 * median_error:
            break
    return _RobustFit(fit_rows(slice(None), robust_weights), median_error, robust_weights)


def _are_spatially_correlated(anchors: PointCloud, displacements: Points) -> bool:
    """Return whether neighbours have similar displacements. Independent noise needs no warp."""
    rows = np.arange(0, len(anchors), 1 + len(anchors) // 300)
    _, neighbours = anchors.find_nearest(anchors.points[rows], 3)
    local = displacements[neighbours]  # the first neighbour is the point itself
    covariance = (local[:, :1] * local[:, 1:]).sum(-1).mean()
    return bool(covariance > 0.1 * compute_squared_norms(local).mean())
