"""Symmetric patterns on generated images, whose descriptors mislead or settle the matching."""

import numpy as np
from scipy.ndimage import gaussian_filter, zoom

from hnn_lightning import PointPair, PointSet
from hnn_lightning.geometry.transforms import make_rotation

IMAGE_SIZE = 448  # pixels


def make_spot_image_pair(rng: np.random.Generator) -> PointPair:
    """Return a rotated lattice, ring or random pattern, on images of equal spots or of noise."""
    pattern = rng.integers(3)
    if pattern == 0:
        points = np.indices(rng.integers(3, 7, 2)).reshape(2, -1).T * 1.0
        points += rng.normal(0, rng.choice([0, 0.02, 0.05]), points.shape)
        angle = np.pi * rng.integers(2) + rng.normal(0, 0.03)
    elif pattern == 1:
        angles = np.linspace(0, 2 * np.pi, rng.integers(6, 17), endpoint=False)
        points = np.column_stack([np.cos(angles), np.sin(angles)])
        angle = rng.uniform(0, 2 * np.pi)
    else:
        points = rng.random((rng.integers(8, 30), 2))
        angle = rng.uniform(0, 2 * np.pi)
    points -= points.mean(axis=0)
    points *= IMAGE_SIZE * rng.uniform(0.28, 0.45) / np.linalg.norm(points, axis=1).max()
    contrast = rng.choice([0, rng.uniform(60, 200)], p=[0.3, 0.7])
    spot_width = rng.uniform(2, 6)
    background = rng.uniform(10, 50 if contrast else 150)
    noise = rng.uniform(1, 8)
    point_sets = []
    for positions in points, points @ make_rotation(angle):
        positions = positions + IMAGE_SIZE / 2 + rng.normal(0, 0.1, points.shape)
        pixels = np.zeros((IMAGE_SIZE, IMAGE_SIZE))
        pixels[tuple(positions.round().astype(int).T[::-1])] = 2 * np.pi * spot_width**2
        pixels = contrast * gaussian_filter(pixels, spot_width)
        pixels += rng.normal(background, noise, pixels.shape)
        point_sets.append(PointSet(positions, image=pixels.clip(0, 255).astype(np.uint8)))
    order = rng.permutation(len(points))
    return PointPair.of(point_sets[0], point_sets[1].select(order), order.argsort())


def make_textured_image_pair(rng: np.random.Generator) -> PointPair:
    """Return one lattice on two crops of a texture, which are up to a lattice step apart."""
    step = rng.integers(40, 70)
    shape = rng.integers(3, 6, 2)
    cells = np.indices(shape).reshape(2, -1).T
    points = (cells - shape / 2 + 0.5) * step + IMAGE_SIZE / 2
    shift = rng.integers(2, size=2)
    texture = zoom(rng.normal(size=(40, 40, 3)), (14, 14, 1), order=3)
    texture = (texture > rng.uniform(0, 1.5)) * rng.uniform(100, 255)
    texture = texture[..., rng.choice(3, 3)]
    images = []
    for left, top in (0, 0), shift * step:
        crop = texture[top : top + IMAGE_SIZE, left : left + IMAGE_SIZE]
        images.append(rng.normal(crop, 4).clip(0, 255).astype(np.uint8))
    has_match = (cells >= shift).all(axis=1)
    truth = np.where(has_match, (cells - shift) @ [shape[1], 1], -1)
    return PointPair.of(PointSet(points, image=images[0]), PointSet(points, image=images[1]), truth)
