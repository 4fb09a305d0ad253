"""Residuals of each candidate match under the transforms fitted to the current soft matching.

With 2-D points as complex numbers, a similarity is w = az + t and an affine transform is
w = az + b conj(z) + t, so both weighted least-squares fits have closed forms. In 3-D, the
similarity is a Procrustes fit by singular value decomposition.
"""

import torch
from torch import Tensor

VARIANCE_FLOOR = 1e-3  # added to each variance; the coordinates are of the order of 1
SHEAR_RIDGE = 0.02  # penalty on the affine fit's non-similarity part, relative to the variance


def count_features(dimensions: int) -> int:
    """Return the size of the last axis of `compute_alignment_features`."""
    return 2 * (dimensions + 3)


@torch.no_grad()
def compute_alignment_features(source: Tensor, target: Tensor, soft: Tensor) -> Tensor:
    """Return each match's residuals under the best similarity and affine transform, as features.

    Args:
        source: (pairs, n, d) points.
        target: (pairs, m, d) points.
        soft: (pairs, n, m) match probabilities, 0 in the padding.

    Returns:
        (pairs, n, m, features), without a gradient.
    """
    weights = soft.square()  # confident matches get more weight
    weights = weights / weights.sum((1, 2), keepdim=True)
    compute_residuals = _compute_residuals_2d if source.shape[-1] == 2 else _compute_residuals_3d
    components = compute_residuals(source, target, weights).unbind(-1)
    squared_norms = sum((axis.square() for axis in components[1:]), components[0].square())
    variance = (weights * squared_norms).sum((-2, -1), keepdim=True) + VARIANCE_FLOOR
    relative_squares = squared_norms / variance
    inverse_norms = (squared_norms + variance).rsqrt()
    features = [
        *(axis * inverse_norms for axis in components),
        (-relative_squares / 2).exp(),
        relative_squares.log1p() / 2,
        (variance.log() / 3 + 1).expand_as(squared_norms),
    ]
    return torch.cat(features).permute(1, 2, 3, 0)


def _compute_residuals_2d(source: Tensor, target: Tensor, weights: Tensor) -> Tensor:
    """Return the residuals of the similarity and the affine fit, as (2, pairs, n, m, 2)."""

    def compute_mean(values: Tensor) -> Tensor:
        return (weights * values).sum((-2, -1), keepdim=True)

    z = torch.view_as_complex(source.contiguous()).unsqueeze(2)
    w = torch.view_as_complex(target.contiguous()).unsqueeze(1)
    z = z - compute_mean(z)
    w = w - compute_mean(w)
    variance = compute_mean(z.real.square() + z.imag.square()) + VARIANCE_FLOOR
    pseudo_variance = compute_mean(z * z)
    covariance = compute_mean(w * z.conj())
    pseudo_covariance = compute_mean(w * z)

    # Solve the 2 x 2 normal equations for a and b by Cramer's rule.
    ridge_variance = variance * (1 + SHEAR_RIDGE)
    determinant = variance * ridge_variance - pseudo_variance.abs().square()
    a_numerator = covariance * ridge_variance - pseudo_covariance * pseudo_variance.conj()
    b_numerator = pseudo_covariance * variance - covariance * pseudo_variance
    similarity_positions = covariance / variance * z
    affine_positions = (a_numerator * z + b_numerator * z.conj()) / determinant
    return torch.view_as_real(w - torch.stack([similarity_positions, affine_positions]))


def _compute_residuals_3d(source: Tensor, target: Tensor, weights: Tensor) -> Tensor:
    """Return the residuals of the similarity and the affine fit, as (2, pairs, n, m, 3)."""
    dtype = source.dtype
    # Autocast leaves float64 unchanged.
    source, target, weights = (tensor.double() for tensor in (source, target, weights))
    row_weights = weights.sum(2, keepdim=True)
    column_weights = weights.sum(1, keepdim=True)
    x = source - row_weights.mT @ source
    y = target - column_weights @ target
    covariance = (x * row_weights).mT @ x
    cross_covariance = (x.mT @ weights @ y).nan_to_num()

    left, singular_values, right = torch.linalg.svd(cross_covariance)
    signs = torch.ones_like(singular_values)
    signs[:, -1] = torch.linalg.det(left @ right).sign()
    variance = covariance.diagonal(dim1=1, dim2=2).sum(1)[:, None, None] + VARIANCE_FLOOR
    scale = (singular_values * signs).sum(1)[:, None, None] / variance
    similarity = scale * (left * signs.unsqueeze(1)) @ right

    ridge_covariance = covariance + SHEAR_RIDGE * variance * torch.eye(3, device=x.device)
    correction = torch.linalg.solve_ex(ridge_covariance, cross_covariance - covariance @ similarity)
    predicted_positions = x @ torch.stack([similarity, similarity + correction.result])
    return y.to(dtype).unsqueeze(1) - predicted_positions.to(dtype).unsqueeze(3)
