"""Descriptors of two, three and four points: distances, sines and area ratios."""

import numpy as np

from hnn_lightning.arrays import Indices, Points, Reals
from hnn_lightning.core.pairs import PointPair
from hnn_lightning.geometry.scale import compute_rms_radius, rescale_exactly, standardise_points


def normalise_scales(pair: PointPair, *, same_scale: bool) -> tuple[Points, Points]:
    """Return each set in units of its own RMS radius or, with `same_scale`, of the source's."""
    if not same_scale:
        return standardise_points(pair.source), standardise_points(pair.target)
    source, target = rescale_exactly(pair.source, pair.target)
    radius = max(compute_rms_radius(source), 1e-12 * compute_rms_radius(target)) or 1
    return (source - source[0]) / radius, (target - target[0]) / radius


def compute_descriptors(points: Points, tuples: Indices) -> Reals:
    """Return one row for each ordered tuple: 1 distance, 3 sines or 4 area ratios.

    `tuples` holds (count, order) indices into the (n, d) `points`. Sines and areas are signed in
    2-D and unsigned in 3-D. Permuting two tuples equally preserves the distance between their rows.
    """
    order = tuples.shape[1]
    corners = points[tuples]
    sides = np.roll(corners, -1, axis=1) - corners
    lengths = np.hypot.reduce(sides, axis=-1)  # a sum of squares could underflow
    if order == 2:
        return lengths[:, :1]
    # At each corner, twice the area of its triangle with the previous and the next point.
    previous_sides = np.roll(sides, 1, axis=1)
    if points.shape[1] == 2:
        areas = sides[..., 0] * previous_sides[..., 1] - sides[..., 1] * previous_sides[..., 0]
    else:
        areas = np.hypot.reduce(np.cross(sides, previous_sides), axis=-1)
    if order == 3:
        return areas / (lengths * np.roll(lengths, 1, axis=1) + 1e-300)
    return areas / (np.abs(areas).sum(axis=1, keepdims=True) + 1e-12)
