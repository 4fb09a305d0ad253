"""Spectral matching (Leordeanu and Hebert, 2005): the leading eigenvector of

    M[ij, kl] = exp(-(|p_i - p_k| - |q_j - q_l|)^2 / (2 bandwidth^2)),   0 where i = k or j = l.

With `balanced`, the same values are first arranged as source edges by target edges, and the rows
and columns of that matrix are scaled to constant sums (Cour, Srinivasan and Shi, 2006).
"""

from typing import Any, ClassVar

import numpy as np
from pydantic import PositiveFloat
from scipy.sparse import coo_array
from scipy.spatial.distance import pdist, squareform

from hnn_lightning.arrays import Indices, Reals
from hnn_lightning.core.match import Match
from hnn_lightning.core.pairs import NO_KNOWN_MATCHES, PointPair
from hnn_lightning.hypergraph.descriptors import normalise_scales
from hnn_lightning.solvers.solver import Affinity, Solver, decode_match

MAX_POWER_ITERATIONS = 1000
MAX_SINKHORN_ITERATIONS = 100


class SM(Solver):
    """Spectral matching on the distances between points.

    Args:
        balanced: Scale the affinities of each edge to a constant sum first.
        bandwidth: The Gaussian kernel's width on differences of distances, in RMS radii.
        same_scale: Measure both sets in the source's RMS radius, rather than each in its own.
    """

    orders: ClassVar[tuple[int, ...]] = (2,)
    accepts_known_matches: ClassVar[bool] = True  # type: ignore[misc]

    balanced: bool = False
    bandwidth: PositiveFloat = 0.15
    same_scale: bool = False

    def match(self, pair: PointPair) -> Match:
        """Match a pair by the leading eigenvector of its dense (nm, nm) affinity matrix."""
        n, m = pair.sizes
        source, target = normalise_scales(pair, same_scale=self.same_scale)
        # (source edges, target edges). One name is reused, so that large temporaries are freed.
        edge_affinity = np.subtract.outer(pdist(source), pdist(target)) ** 2
        edge_affinity /= 2 * self.bandwidth**2
        edge_affinity = np.exp(-np.minimum(edge_affinity, 100))
        if self.balanced:
            edge_affinity *= np.outer(*_compute_sinkhorn_scales(edge_affinity))
        # Each point pair's edge index. Index 0 is a self-loop, with a padded affinity of 0.
        source_edges = squareform(np.arange(edge_affinity.shape[0]) + 1)[:, None, :, None]
        target_edges = squareform(np.arange(edge_affinity.shape[1]) + 1)[None, :, None, :]
        matrix = np.pad(edge_affinity, (1, 0))[source_edges, target_edges]
        unary = self.compute_unary_affinity(pair)
        if unary is not None:
            matrix *= unary
            matrix *= unary[:, :, None, None]
        eigenvector = _compute_leading_eigenvector(matrix.reshape(n * m, n * m))
        return decode_match(eigenvector.reshape(n, m), pair.known_matches)

    def solve(self, affinity: Affinity, known_matches: Indices = NO_KNOWN_MATCHES) -> Match:
        """Match by the leading eigenvector of a sparse affinity of order 2."""
        members, weights, n, m = affinity.remove_conflicts(known_matches)
        first, second = members.T.astype(int)
        off_diagonal = first != second
        rows = np.concatenate([first, second[off_diagonal]])
        columns = np.concatenate([second, first[off_diagonal]])
        weights = np.concatenate([weights, weights[off_diagonal]]) / (weights.max(initial=0) or 1)
        if self.balanced and len(weights):
            source_edges = np.unique(rows // m * n + columns // m, return_inverse=True)[1]
            target_edges = np.unique(rows % m * m + columns % m, return_inverse=True)[1]
            edge_affinity = coo_array((weights, (source_edges, target_edges))).tocsr()
            source_scales, target_scales = _compute_sinkhorn_scales(edge_affinity)
            weights *= source_scales[source_edges] * target_scales[target_edges]
        matrix = coo_array((weights, (rows, columns)), (n * m, n * m)).tocsr()
        return decode_match(_compute_leading_eigenvector(matrix).reshape(n, m), known_matches)

    def memory(self, n: int, m: int, training: bool, on_cpu: bool) -> int:
        """Estimate the bytes that one pair needs, mostly for the dense matrix."""
        return 13 * (n * m) ** 2


def _compute_sinkhorn_scales(matrix: Any) -> tuple[Reals, Reals]:
    """Return the row and column factors that balance a dense or sparse matrix."""
    row_count, column_count = matrix.shape
    row_scales = np.ones(row_count)
    for _ in range(MAX_SINKHORN_ITERATIONS):
        previous_scales = row_scales
        column_scales = row_count / column_count / (row_scales @ matrix).clip(1e-100)
        row_scales = 1 / (matrix @ column_scales).clip(1e-100)
        if np.abs(row_scales / previous_scales - 1).max() < 1e-4:
            break
    return row_scales, column_scales


def _compute_leading_eigenvector(matrix: Any) -> Reals:
    """Run power iteration on a dense or sparse symmetric matrix."""
    size = matrix.shape[0]
    vector = np.full(size, size**-0.5)
    for _ in range(MAX_POWER_ITERATIONS):
        product = matrix @ vector
        # The shift keeps an eigenvalue of the opposite sign from tying with the leading one.
        product += (np.linalg.norm(product) / 10 or 1) * vector
        previous_vector = vector
        vector = product / np.linalg.norm(product)
        if np.abs(vector - previous_vector).max() < 1e-10:
            break
    return vector
