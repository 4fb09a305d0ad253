"""The background density of a point cloud."""

import numpy as np
import pytest

from hnn_lightning.geometry.point_cloud import PointCloud


@pytest.mark.parametrize("extent", [[1, 1], [1, 0], [1, 1, 1], [1, 1, 0]])
def test_compute_peak_ratio_gives_unrelated_points_no_evidence(extent):
    """The mean likelihood ratio of unrelated points must not exceed 1, or evidence would add up."""
    source, target = np.random.default_rng(0).random((2, 4000, len(extent))) * extent
    cloud = PointCloud(target)
    distances, rows = cloud.find_nearest(source, 8)
    variance = (0.15 * np.median(cloud.spacing)) ** 2
    ratios = cloud.compute_peak_ratio(rows, variance) * np.exp(-(distances**2) / (2 * variance))
    assert 1 / 3 < ratios.sum(axis=1).mean() < 1.05
