"""Weighted least-squares fits of transforms to k correspondences.

`source` and `target` have shape (k, d), and `weights` has shape (k,).
"""

from typing import Any, NamedTuple

import numpy as np

from hnn_lightning.arrays import Points, Reals
from hnn_lightning.geometry.point_cloud import MIN_LENGTH, compute_squared_norms
from hnn_lightning.geometry.transforms import Transform, TransformType

# The types that model selection tries for each requested type, simplest first.
CANDIDATE_TYPES: dict[TransformType, tuple[TransformType, ...]] = {
    "translation": ("translation",),
    "rigid": ("rigid",),
    "similarity": ("similarity",),
    "affine": ("similarity", "affine"),
    "projective": ("similarity", "affine", "projective"),
    "smooth": ("similarity", "affine", "projective"),
}
MIN_THICKNESS = 9  # variance along the thinnest axis, in noise variances, to go beyond similarity
MAX_ANISOTROPY = 12  # ratio of a map's largest to its smallest scale factor or depth
RIDGE = 1e-9  # relative to the points' variance; keeps a fit to collinear points near a similarity


class Fit(NamedTuple):
    """A fitted transform, its selected type and its noise estimate."""

    transform: Transform
    kind: TransformType
    variance: float  # of the residuals, per coordinate, corrected for the degrees of freedom


def count_parameters(transform_type: TransformType, dimensions: int) -> int:
    """Return the degrees of freedom of a transform type other than "smooth"."""
    rotation_count = dimensions * (dimensions - 1) // 2
    counts_without_translation = {
        "translation": 0,
        "rigid": rotation_count,
        "similarity": rotation_count + 1,
        "affine": dimensions**2,
    }
    return dimensions + counts_without_translation.get(transform_type, dimensions**2 + dimensions)


def fit_linear(
    transform_type: TransformType,
    source: Points,
    target: Points,
    weights: Reals,
    mirrored: Any = False,
) -> tuple[Reals, Reals]:
    """Fit `source @ linear + translation`, of a type up to "affine", and return those two arrays.

    Leading axes are a batch: points are (..., k, d), `weights` (..., k), and `mirrored`, which asks
    for a reflection, is a boolean or (...). The results are (..., d, d) and (..., d).
    """
    weights = (weights / weights.sum(-1, keepdims=True))[..., None]
    source_mean = weights.mT @ source
    target_mean = weights.mT @ target
    source = source - source_mean
    weighted_source = (source * weights).mT
    identity = np.eye(source.shape[-1])
    linear = np.broadcast_to(identity, (*source.shape[:-2], *identity.shape))
    if transform_type != "translation":
        # Orthogonal Procrustes, with the sign of the determinant that `mirrored` prescribes.
        cross_covariance = weighted_source @ (target - target_mean)
        covariance = weighted_source @ source
        left, singular_values, right = np.linalg.svd(cross_covariance)
        sign = np.where(mirrored, -1, 1) * np.sign(np.linalg.det(left @ right))
        left[..., -1] *= sign[..., None]
        singular_values[..., -1] *= sign
        linear = left @ right
        variance = np.trace(covariance, axis1=-2, axis2=-1)[..., None, None] + MIN_LENGTH**2
        if transform_type != "rigid":
            linear *= (singular_values.sum(-1)[..., None, None] + MIN_LENGTH**2) / variance
        if transform_type == "affine":
            regularised = covariance + RIDGE * variance * identity
            linear += np.linalg.solve(regularised, cross_covariance - covariance @ linear)
    return linear, (target_mean - source_mean @ linear)[..., 0, :]


def fit_transform(
    transform_type: TransformType, source: Points, target: Points, weights: Reals, *, mirrored: bool
) -> Transform:
    """Fit any type but "smooth". `mirrored` applies where the points leave the handedness open."""
    linear_type = "affine" if transform_type == "projective" else transform_type
    affine = Transform.from_affine(*fit_linear(linear_type, source, target, weights, mirrored))
    if transform_type == "projective":
        return _fit_projective(affine, source, target, weights / weights.sum())
    return affine


def _fit_projective(affine: Transform, source: Points, target: Points, weights: Reals) -> Transform:
    """Fit a correction to `affine` by the normalised direct linear transform. Weights sum to 1."""
    dimensions = source.shape[1]
    normalisers = []
    for points in source, target:
        mean = weights @ points
        size = np.sqrt(weights @ compute_squared_norms(points - mean)) + MIN_LENGTH
        normalisers.append(Transform.from_affine(np.eye(dimensions) / size, -mean / size))
    source_normaliser, target_normaliser = normalisers
    source = source_normaliser(source)
    target = target_normaliser(target)
    matrix = target_normaliser.matrix @ affine.matrix @ source_normaliser.inverse().matrix
    homogeneous = np.column_stack([source, np.ones(len(source))])
    design = np.zeros((len(source), dimensions, matrix.size - 1))
    for axis in range(dimensions):
        design[:, axis, axis * len(matrix) : (axis + 1) * len(matrix)] = homogeneous
    design[:, :, -dimensions:] = -target[:, :, None] * source[:, None]
    equations = design.reshape(target.size, -1)
    weighted_design = equations.T * weights.repeat(dimensions)
    normal_matrix = weighted_design @ equations + RIDGE * np.eye(len(weighted_design))
    residuals = (target - homogeneous @ matrix[:-1].T).ravel()
    matrix.flat[:-1] += np.linalg.solve(normal_matrix, weighted_design @ residuals)
    return Transform(target_normaliser.inverse().matrix @ matrix @ source_normaliser.matrix)


def fit_simplest(
    transform_type: TransformType, source: Points, target: Points, weights: Reals, mirrored: bool
) -> Fit:
    """Select among the CANDIDATE_TYPES of `transform_type` by the Bayesian information criterion.

    A weight of 1 counts as one point. Maps that fold, flatten or contradict `mirrored` are skipped.
    """
    observation_count = weights.sum() * source.shape[1]
    variance_floor = 1e-15 * compute_squared_norms(target - target[0]).max() + MIN_LENGTH**4
    offsets = target - weights @ target / weights.sum()
    min_axis_variance = np.linalg.eigvalsh((offsets.T * weights) @ offsets / weights.sum())[0]
    fits: list[Fit] = []
    costs: list[float] = []
    for candidate_type in CANDIDATE_TYPES[transform_type]:
        parameter_count = count_parameters(candidate_type, source.shape[1])
        if fits and observation_count < parameter_count + 1.5:
            break
        transform = fit_transform(candidate_type, source, target, weights, mirrored=mirrored)
        if fits and (transform.mirrored != mirrored or _is_degenerate(transform, source)):
            continue
        degrees_of_freedom = observation_count - parameter_count
        squared_error = weights @ compute_squared_norms(transform(source) - target)
        variance = squared_error / max(degrees_of_freedom, 0.5) + variance_floor
        if fits and min_axis_variance < MIN_THICKNESS * variance:
            continue  # across a line, the extra parameters would fit only noise
        penalty = np.log(observation_count) + 1 + 12 / max(degrees_of_freedom, 1)
        costs.append(observation_count * np.log(variance) + parameter_count * penalty)
        fits.append(Fit(transform, candidate_type, float(variance)))
    return fits[costs.index(min(costs))]


def _is_degenerate(transform: Transform, source: Points) -> bool:
    """Return whether the map folds or flattens the source points."""
    depths = source @ transform.matrix[-1, :-1] + transform.matrix[-1, -1]
    if depths.min() <= depths.max() / MAX_ANISOTROPY:
        return True
    scales = np.linalg.svd(transform.compute_jacobian(source.mean(axis=0)), compute_uv=False)
    return not scales[0] < MAX_ANISOTROPY * scales[-1]
