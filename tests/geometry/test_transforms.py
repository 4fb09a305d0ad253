"""Rotation matrices and their angles."""

import numpy as np
from scipy.linalg import expm

from hnn_lightning.geometry.transforms import compute_rotation_angle, make_rotation, sample_rotation


def test_make_rotation_equals_matrix_exponential():
    x, y, z = np.array([2, 1, 2]) / 3 * 0.7
    expected = expm(np.array([[0, -z, y], [z, 0, -x], [-y, x, 0]]))  # acts on column vectors
    np.testing.assert_allclose(make_rotation(0.7, (2, 1, 2)), expected.T)


def test_sample_rotation_is_uniform_and_bounded():
    rng = np.random.default_rng(0)
    mean = np.mean([sample_rotation(3, rng) for _ in range(3000)], axis=0)
    assert np.abs(mean).max() < 0.04
    angles = [compute_rotation_angle(sample_rotation(3, rng, 0.5)) for _ in range(50)]
    assert 0.45 < max(angles) <= 0.5


def test_compute_rotation_angle_ignores_scale_and_reflection():
    scales = [1, 1], [3, 1], [-1, 2], [1, -1]
    linear = np.array([np.diag(scale) @ make_rotation(0.4) for scale in scales])
    np.testing.assert_allclose(compute_rotation_angle(linear), 0.4)
