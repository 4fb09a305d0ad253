import numpy as np

from hnn_lightning.hypergraph.coordinates import normalise

SOURCE = np.array([[0.0, 0], [3, 4]])
TARGET = np.array([[10.0, 0], [10, 10]])


def test_normalise_raw_frame_only_scales():
    np.testing.assert_allclose(normalise(SOURCE, TARGET, "raw", 2), (2 * SOURCE, 2 * TARGET))


def test_normalise_separate_frame_uses_each_sets_mean_and_diameter():
    expected = [[-0.3, -0.4], [0.3, 0.4]], [[0, -0.5], [0, 0.5]]
    np.testing.assert_allclose(normalise(SOURCE, TARGET, "separate", 1), expected)


def test_normalise_target_frame_uses_target_mean_and_diameter():
    np.testing.assert_allclose(normalise(SOURCE, TARGET, "target", 10)[0], [[-10, -5], [-7, -1]])
