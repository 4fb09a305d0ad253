"""A point set with nearest-neighbour queries, principal axes and a local background density."""

import functools

import numpy as np
from scipy.spatial import cKDTree

from hnn_lightning.arrays import Indices, Points, Reals

MIN_LENGTH = 1e-12  # guards divisions; sets are normalised to a size near 1
NEIGHBOURHOOD_SIZE = 8  # points, including the centre
# A uniform neighbourhood has about the volume of a Gaussian with this multiple of its covariance.
UNIFORM_VARIANCE_FACTOR = 1.9
MAX_NEIGHBOURHOODS = 2500  # in larger sets, adjacent points use the same neighbourhood
OUTLIER_RADIUS = 12  # in median distances from the median point
MAX_OUTLIER_FRACTION = 0.15  # if more points are beyond OUTLIER_RADIUS, none is an outlier


class PointCloud:
    """Points of shape (n, d), whose k-d tree and local statistics are computed on first use."""

    def __init__(self, points: Points) -> None:
        self.points = points

    def __len__(self) -> int:
        return len(self.points)

    @functools.cached_property
    def _tree(self) -> cKDTree:
        return cKDTree(self.points, balanced_tree=False, compact_nodes=False)

    def find_nearest(self, queries: Points, count: int) -> tuple[Reals, Indices]:
        """Return the distances and indices, (..., min(count, n)), of each query's neighbours."""
        count = min(count, len(self))
        distances, indices = self._tree.query(queries, count)
        shape = (*queries.shape[:-1], count)
        return np.reshape(distances, shape), np.reshape(indices, shape)

    def find_closest(self, queries: Points) -> tuple[Reals, Indices]:
        """Return the distance and index of the nearest point to each of (..., d) queries."""
        distances, indices = self.find_nearest(queries, 1)
        return distances[..., 0], indices[..., 0]

    def sample(self, count: int) -> Indices:
        """Return up to `count` indices, stratified by radius and independent of the row order."""
        ranks = np.linspace(0, len(self) - 1, min(count, len(self))).astype(int)
        return self._indices_by_radius[ranks]

    @functools.cached_property
    def _indices_by_radius(self) -> Indices:
        return np.argsort(compute_squared_norms(self.points))

    @functools.cached_property
    def local_variances(self) -> Reals:
        """The variances of each point's neighbourhood along its principal axes, (n, d)."""
        tree_order = self._tree.indices
        stride = 1 + len(self) // MAX_NEIGHBOURHOODS
        _, neighbours = self.find_nearest(self.points[tree_order[::stride]], NEIGHBOURHOOD_SIZE)
        offsets = self.points[neighbours]
        offsets -= offsets.mean(axis=1, keepdims=True)
        eigenvalues = np.linalg.eigvalsh(offsets.mT @ offsets / offsets.shape[1]).clip(min=0)
        variances = np.empty_like(self.points)
        variances[tree_order] = eigenvalues.repeat(stride, axis=0)[: len(self)]
        return variances

    @functools.cached_property
    def spacing(self) -> Reals:
        """The approximate distance between neighbours around each point, (n,)."""
        return np.sqrt(self.local_variances.sum(axis=1)) + MIN_LENGTH

    def compute_peak_ratio(self, rows: Indices, variance: Reals) -> Reals:
        """Return a Gaussian's peak density divided by the background density at the points `rows`.

        `variance` is per coordinate, and broadcasts with `rows`. The background follows the local
        shape, so a small residual is weaker evidence on a line or a ring than in a filled region.
        """
        ratio = np.float64(1)
        for axis_variance in np.moveaxis(self.local_variances[rows], -1, 0):
            ratio = ratio * (1 + UNIFORM_VARIANCE_FACTOR * axis_variance / variance)
        return np.sqrt(ratio) / min(NEIGHBOURHOOD_SIZE, len(self))

    @functools.cached_property
    def inlier_indices(self) -> Indices:
        """The indices of all points but a few far outliers, which would bias a mean or a size."""
        squared_radii = compute_squared_norms(self.points - np.median(self.points, axis=0))
        is_inlier = squared_radii <= OUTLIER_RADIUS**2 * np.median(squared_radii)
        inlier_count = is_inlier.sum()
        max_outliers = max(1, MAX_OUTLIER_FRACTION * len(self))
        if len(self) - inlier_count <= max_outliers and inlier_count > 3:
            return np.flatnonzero(is_inlier)
        return np.arange(len(self))

    @functools.cached_property
    def centre(self) -> Reals:
        """The mean of the inliers, (d,)."""
        return self.points[self.inlier_indices].mean(axis=0)

    @functools.cached_property
    def axes(self) -> tuple[Reals, Reals]:
        """The inliers' standard deviations, (d,), and principal axes, as a rotation's rows."""
        offsets = self.points[self.inlier_indices] - self.centre
        variances, vectors = np.linalg.eigh(offsets.T @ offsets / len(offsets))
        vectors[:, 0] *= np.sign(np.linalg.det(vectors))
        return np.sqrt(variances.clip(min=0)) + MIN_LENGTH, vectors.T


def compute_squared_norms(vectors: Reals) -> Reals:
    """Return the squared lengths of vectors along the last axis."""
    return np.einsum("...i,...i", vectors, vectors)
