"""Generated mosaics: overlapping tiles of one field of beads."""

import numpy as np

from hnn_lightning.geometry.transforms import sample_rotation

TILE_SIZE = 500


def make_mosaic(shape, seed, transform="translation", *, overlap=0.3, beads=60, shuffle=True):
    """Return the tiles of a grid of this `shape`, with about `beads` each, and their bead ids."""
    rng = np.random.default_rng(seed)
    d = len(shape)
    origins = np.indices(shape).reshape(d, -1).T * (1 - overlap)
    extent = origins.max(axis=0) + 1
    field = rng.random((round(beads * extent.prod()), d)) * extent
    tiles = []
    truths = []
    for origin in rng.permutation(origins) if shuffle else origins:
        rows = rng.permutation(np.flatnonzero((np.abs(field - origin - 0.5) < 0.5).all(axis=1)))
        points = (field[rows] - origin) * TILE_SIZE + rng.normal(0, 0.2, (len(rows), d))
        if transform != "translation":
            points = points @ sample_rotation(d, rng)
        if transform not in ("translation", "rigid"):
            points *= rng.uniform(0.7, 1.4)
        if transform == "affine":
            points = points @ (np.eye(d) + rng.normal(0, 0.02, (d, d)))
        tiles.append(points)
        truths.append(rows)
    return tiles, truths
