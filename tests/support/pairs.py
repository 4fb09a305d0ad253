"""Small labelled pairs for tests."""

import numpy as np

from hnn_lightning.core.pairs import PointPair
from hnn_lightning.data.synthetic import make_synthetic_pair


def make_random_pair(n, m, seed=0):
    return make_synthetic_pair(n, m - n, 0.05, 1.0, np.random.default_rng(seed))


def _make_reversed_pair(points):
    points = np.array(points, dtype=float)
    return PointPair.of(points, points[::-1].copy(), np.arange(len(points))[::-1].copy())


DEGENERATE = {
    "three points": _make_reversed_pair([[0, 0], [1, 0], [0, 2]]),
    "collinear": _make_reversed_pair([[i, 2 * i] for i in range(6)]),
    "some coincident": _make_reversed_pair([[0, 0], [0, 0], [1, 1], [1, 1], [2, 0]]),
    "all coincident": _make_reversed_pair([[3, 4]] * 5),
}


def get_coordinates(pair):
    return pair.source, pair.target
