"""Smooth displacement fields, by locally weighted affine regression on the nearest anchors."""

import numpy as np

from hnn_lightning.arrays import Indices, Points, Reals
from hnn_lightning.geometry.point_cloud import PointCloud, compute_squared_norms

SLOPE_VARIANCE = 0.03  # low, so that a warp extrapolates conservatively
CHUNK_SIZE = 4096  # query points at a time
NEIGHBOUR_COUNTS = (10, 24, 72)  # candidates for the number of anchors per prediction


def predict_displacements(
    anchors: PointCloud,
    displacements: Points,
    squared_errors: Reals,
    points: Points,
    neighbour_count: int,
    excluded_anchors: Indices | None = None,
    slope_variance: float = SLOPE_VARIANCE,
) -> tuple[Points, Reals, Reals]:
    """Predict the displacements of p points from those of the nearest of k anchors.

    Args:
        anchors, displacements: (k, d) each.
        squared_errors: (k,). An anchor whose error far exceeds its neighbours' is downweighted.
        points: (p, d) query points.
        neighbour_count: The number of anchors per prediction.
        excluded_anchors: (p,) an anchor to leave out for each point, for cross-validation.
        slope_variance: The prior variance of a local linear map's deviation from the global one.

    Returns:
        The displacements (p, d), the local variance of the anchors' errors per coordinate (p,),
        and the factor by which the uncertainty of the fit inflates that variance (p,).
    """
    dimensions = points.shape[1]
    chi_square_median = dimensions * (1 - 2 / (9 * dimensions)) ** 3
    slope_indices = np.arange(1, dimensions + 1)
    chunk_results = []
    for start in range(0, len(points), CHUNK_SIZE):
        chunk = slice(start, start + CHUNK_SIZE)
        _, neighbours = anchors.find_nearest(points[chunk], neighbour_count + 1)
        variance = np.median(squared_errors[neighbours], axis=1) / chi_square_median + 1e-30
        offsets = anchors.points[neighbours] - points[chunk, None]
        squared_distances = compute_squared_norms(offsets) + 1e-30
        weights = 1 / (1 + 4 * (squared_distances / squared_distances[:, -1:]) ** 2)
        if neighbours.shape[1] > neighbour_count:
            weights = 1.25 * weights - 0.2499  # about 0 at the farthest, so the map is continuous
        if excluded_anchors is not None:
            weights *= neighbours != excluded_anchors[chunk, None]
        weights /= 1 + (squared_errors[neighbours] / (100 * dimensions * variance[:, None])) ** 2
        design = np.concatenate([np.ones_like(offsets[..., :1]), offsets], axis=2)
        weighted_design = design.mT * weights[:, None]
        normal_matrix = weighted_design @ design
        ridge = 1e-10 * squared_distances[:, -1] + variance / slope_variance
        normal_matrix[:, slope_indices, slope_indices] += ridge[:, None]
        normal_matrix[:, 0, 0] += 1e-30
        coefficients = np.linalg.inv(normal_matrix)[:, :1] @ weighted_design  # of the intercept
        predicted = (coefficients @ displacements[neighbours])[:, 0]
        inflation = 1 + compute_squared_norms(coefficients[:, 0])
        chunk_results.append((predicted, variance, inflation))
    predicted, variance, inflation = map(np.concatenate, zip(*chunk_results, strict=True))
    return predicted, variance, inflation


def select_neighbour_count(
    anchors: PointCloud, displacements: Points, squared_errors: Reals
) -> tuple[int, float]:
    """Return the neighbour count with the lowest leave-one-out mean squared error, and that error.

    The arguments are those of `predict_displacements`.
    """
    rows = np.arange(0, len(anchors), 1 + len(anchors) // 400)
    errors = {}
    for count in NEIGHBOUR_COUNTS:
        predicted, _, _ = predict_displacements(
            anchors, displacements, squared_errors, anchors.points[rows], count, rows
        )
        errors[count] = float(compute_squared_norms(predicted - displacements[rows]).mean())
    return min(errors.items(), key=lambda item: item[1])
