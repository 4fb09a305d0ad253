"""Measure and normalise the size of point sets. All points have shape (n, d)."""

import numpy as np
from scipy.spatial.distance import pdist

from hnn_lightning.arrays import Points
from hnn_lightning.geometry.transforms import Transform


def compute_diameter(points: Points) -> float:
    """Return the largest distance between two points, or 1 if they all coincide."""
    return float(pdist(points).max(initial=0)) or 1.0


def compute_rms_radius(points: Points) -> float:
    """Return the root mean square of the points' distances from their mean."""
    return float(np.sqrt(points.var(axis=0).sum()))


def rescale_exactly(*sets: Points) -> list[Points]:
    """Scale all sets by one power of two, so that squares neither overflow nor underflow."""
    _, exponent = np.frexp(max(np.abs(points).max() for points in sets))
    return [np.ldexp(points, -exponent) for points in sets]


def standardise_points(points: Points) -> Points:
    """Return the points centred, and of RMS radius 1 unless they all coincide."""
    (points,) = rescale_exactly(points)
    (points,) = rescale_exactly(points - points[0])
    return (points - points.mean(axis=0)) / (compute_rms_radius(points) or 1)


def make_normalising_transforms(
    source: Points, target: Points, same_scale: bool
) -> tuple[Transform, Transform]:
    """Return a map for each set that moves its median to 0 and scales it to a size near 1.

    Both estimates are robust to far outliers. With `same_scale`, the maps have one scale factor.
    """
    centres = []
    sizes = []
    for points in source, target:
        # Coordinates are halved, since differences near the float64 maximum would overflow.
        sample = points[:: 1 + len(points) // 1000] / 2
        centre = 2 * np.median(sample, axis=0)
        radii = np.abs(sample - centre / 2).max(axis=1)
        max_radius = np.abs(points / 2 - centre / 2).max()
        centres.append(centre)
        sizes.append(max(np.median(radii) or max_radius or 1, max_radius * 1e-25, 1e-305))
    _, exponents = np.frexp([max(sizes)] * 2 if same_scale else sizes)
    identity = np.eye(source.shape[1])
    source_transform, target_transform = (
        Transform.from_affine(scale * identity, -scale * centre)
        for scale, centre in zip(np.ldexp(0.25, -exponents), centres, strict=True)
    )
    return source_transform, target_transform
