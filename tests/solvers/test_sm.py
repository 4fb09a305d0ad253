import numpy as np
import pytest
from scipy.spatial.distance import cdist

from hnn_lightning import match
from hnn_lightning.hypergraph.descriptors import normalise_scales
from hnn_lightning.solvers.sm import SM
from tests.support.pairs import make_random_pair


@pytest.mark.parametrize("balanced", [False, True])
def test_sm_returns_leading_eigenvector(balanced):
    pair = make_random_pair(4, 5)
    source, target = normalise_scales(pair, same_scale=False)
    source_lengths = cdist(source, source).ravel()
    target_lengths = cdist(target, target).ravel()
    edge_affinity = np.exp(-(np.subtract.outer(source_lengths, target_lengths) ** 2) / (2 * 0.3**2))
    edge_affinity *= np.outer(source_lengths > 0, target_lengths > 0)
    if balanced:
        for _ in range(500):
            edge_affinity /= edge_affinity.sum(0) + 1e-300
            edge_affinity /= edge_affinity.sum(1, keepdims=True) + 1e-300
    matrix = edge_affinity.reshape(4, 4, 5, 5).transpose(0, 2, 1, 3).reshape(20, 20)
    expected = np.abs(np.linalg.eigh(matrix).eigenvectors[:, -1]).reshape(4, 5)
    expected /= expected.sum(1, keepdims=True)

    from_points = SM(balanced=balanced, bandwidth=0.3).match(pair)
    np.testing.assert_allclose(from_points.soft, expected, atol=1e-3)
    sparse_affinity = np.argwhere(matrix), matrix[matrix > 0]
    from_affinity = match(4, 5, "sm", affinity=sparse_affinity, balanced=balanced)
    np.testing.assert_allclose(from_affinity.soft, expected, atol=1e-3)
