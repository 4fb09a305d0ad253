"""Leave-one-out predictions of each source point's position, from the other points' matches.

Three Gaussian processes of increasing flexibility are fitted to the current soft matching. Each
point is predicted without its own match, so a wrong match cannot support itself.
"""

import torch
from torch import Tensor

MIN_VARIANCE = 1e-5  # in squared RMS radii of the source


def count_features(dimensions: int) -> int:
    """Return the size of the last axis of `compute_deformation_features`."""
    return 3 * (dimensions + 5)


@torch.no_grad()
def compute_prior_covariances(source: Tensor) -> Tensor:
    """Return the three priors of (pairs, n, d) source points, as (pairs, 3, n, n).

    They are covariances of displacements, in units of the noise variance. 2-D displacements are
    complex numbers, which distinguishes a similarity from a shear. In 3-D, the coordinates are
    independent.
    """
    z = _to_field_elements(source)
    products = z @ z.mH
    squared_norms = products.diagonal(dim1=1, dim2=2).real
    squared_distances = squared_norms.unsqueeze(2) + squared_norms.unsqueeze(1) - 2 * products.real

    def compute_rbf(length_scale: float) -> Tensor:
        return (-squared_distances / (2 * length_scale**2)).exp()

    if z.is_complex():
        near_rigid = 1000 * (1 + products)
        shear = products.conj()
        near_affine = near_rigid + 100 * shear + 4 * compute_rbf(1.3)
        non_rigid = near_rigid + 15 * shear + 12 * compute_rbf(1.0) + 4 * compute_rbf(0.4)
    else:
        near_rigid = 1000 + 2 * products
        near_affine = near_rigid + 100 * products + 6 * compute_rbf(1.2)
        non_rigid = near_rigid + 30 * products + 20 * compute_rbf(0.9) + 1.5 * compute_rbf(0.35)
    return torch.stack([near_rigid, near_affine, non_rigid], dim=1)


@torch.no_grad()
def compute_deformation_features(
    source: Tensor, target: Tensor, prior: Tensor, soft: Tensor
) -> Tensor:
    """Return each match's residuals from its source point's predicted positions, as features.

    Args:
        source: (pairs, n, d) points.
        target: (pairs, m, d) points.
        prior: (pairs, 3, n, n), from `compute_prior_covariances`.
        soft: (pairs, n, m) match probabilities, 0 in the padding.

    Returns:
        (pairs, n, m, features), without a gradient.
    """
    weights = soft.float().square()  # confident matches get more weight
    row_weights = weights.sum(2, keepdim=True) + 1e-6
    with torch.autocast(source.device.type, enabled=False):
        weighted_targets = weights.to(target.dtype) @ target
        displacements = (weighted_targets - weights.sum(2, keepdim=True) * source) / row_weights
    predicted, variance_inflation = _predict_leave_one_out(displacements, row_weights, prior)
    predicted_positions = source.unsqueeze(1) + predicted

    # The coordinate axis comes first, since a short last axis is slow: (d, pairs, 3, n, m).
    target_points = target.movedim(-1, 0).contiguous()
    predicted_positions = predicted_positions.movedim(-1, 0).contiguous()
    residuals = target_points[:, :, None, None] - predicted_positions.unsqueeze(-1)
    squared_norms = residuals.square().sum(0)
    match_weights = (weights / row_weights.sum(1, keepdim=True)).unsqueeze(1)

    def estimate_variance(squares: Tensor) -> Tensor:
        """Use a weighted geometric mean, which is robust to a few wrong matches."""
        logs = (squares / variance_inflation + MIN_VARIANCE).log()
        return variance_inflation * (match_weights * logs).sum((2, 3), keepdim=True).exp()

    variance = estimate_variance(squared_norms)
    relative_squares = squared_norms / variance
    directions = residuals * (squared_norms + variance).rsqrt()

    # When a solid rotates out of the image plane, depth displaces all its points along one
    # direction. Residuals along the minor axis of their scatter then stay small.
    with torch.autocast(source.device.type, enabled=False):
        flat_directions = directions.flatten(3).movedim(0, 2)
        weighted_directions = (directions * match_weights).flatten(3).movedim(0, 2)
        scatter = (weighted_directions @ flat_directions.mT).nan_to_num()
    minor_axis = torch.linalg.eigh(scatter).eigenvectors[..., 0].movedim(-1, 0)
    minor_squares = (residuals * minor_axis[..., None, None]).sum(0).square()
    minor_variance = estimate_variance(minor_squares)

    features = [
        *directions,
        3 / (3 + relative_squares),
        relative_squares.log1p() / 3,
        minor_variance / (minor_variance + minor_squares / 6),
        (variance.log() / 3 + 1).expand_as(squared_norms),
        (minor_variance.log() / 3 + 1).expand_as(squared_norms),
    ]
    return torch.cat(features, dim=1).permute(0, 2, 3, 1)


def _predict_leave_one_out(
    displacements: Tensor, row_weights: Tensor, prior: Tensor
) -> tuple[Tensor, Tensor]:
    """Predict each of the (pairs, n, d) `displacements` from the others, under each prior.

    `row_weights` (pairs, n, 1) are the observations' precisions. Returns the (pairs, 3, n, d)
    predictions, and the (pairs, 3, n, 1) factors by which their uncertainty inflates the variance.
    """
    observed = _to_field_elements(displacements).unsqueeze(1)
    noise = 1 / row_weights.double().mT
    precision = torch.linalg.inv_ex(prior + torch.diag_embed(noise)).inverse
    diagonal = precision.diagonal(dim1=2, dim2=3).real
    predicted = observed - precision @ observed / diagonal.unsqueeze(-1)
    if predicted.is_complex():
        predicted = torch.view_as_real(predicted).flatten(3)
    variance_inflation = 1 + (1 / diagonal - noise).clamp(min=0)
    return predicted.float(), variance_inflation.float().unsqueeze(-1)


def _to_field_elements(points: Tensor) -> Tensor:
    """Return 2-D points as (..., 1) complex128, and other points as (..., d) float64."""
    points = points.double().contiguous()
    return torch.view_as_complex(points).unsqueeze(-1) if points.shape[-1] == 2 else points
