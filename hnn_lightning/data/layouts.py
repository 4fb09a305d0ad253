"""Random 3-D landmark layouts: clouds, boxes, outlines, clusters, lattices, shells and frames."""

import numpy as np
from numpy.random import Generator
from scipy.spatial.distance import cdist

from hnn_lightning.arrays import Points
from hnn_lightning.geometry.scale import compute_rms_radius

OVERSAMPLING = 3  # candidate points per landmark
SMALL_LAYOUT_SIZE = 22  # 3-D layouts with fewer landmarks are more often manufactured objects


def sample_layout_for_2d(count: int, rng: Generator) -> Points:
    """Return (count, 3) centred points in random order, whose x and y have RMS radius 1."""
    samplers = _sample_cloud, _sample_box, _sample_outline, _sample_clusters, _sample_lattice
    sampler = samplers[rng.choice(len(samplers), p=(0.25, 0.2, 0.3, 0.2, 0.05))]
    points = sampler(OVERSAMPLING * count, rng)
    points = points[rng.permutation(len(points))]
    aspect_ratio = np.exp(rng.normal(0, 0.75)) if rng.random() < 0.75 else 1.0
    points *= aspect_ratio, 1, min(aspect_ratio, 1) * rng.uniform(0.3, 1.4)
    return _select_landmarks(points, count, rng, dimensions=2, symmetry_probability=0.3)


def sample_layout_for_3d(count: int, rng: Generator) -> Points:
    """Return (count, 3) centred points of RMS radius 1: isotropic, elongated, flat or thin."""
    is_small = count < SMALL_LAYOUT_SIZE
    samplers = (
        _sample_cloud,
        _sample_box,
        _sample_clusters,
        _sample_shell,
        _sample_outline,
        _sample_frame,
    )
    probabilities = np.array((3, 3, 3, 2, 1, 8) if is_small else (6, 3, 6, 3, 1, 1)) / 20
    sampler = samplers[rng.choice(len(samplers), p=probabilities)]
    points = sampler(OVERSAMPLING * count, rng)
    points = points[rng.permutation(len(points))]
    scales = np.exp(rng.normal(0, 0.25, 3)) / (points.std(axis=0) + 1e-9)
    selector = rng.random()
    if selector < (0.2 if is_small else 0.5):  # elongated
        scales[2] *= rng.uniform(1.5, 4.5)
    elif selector > 0.92:  # flat
        scales[1] *= rng.uniform(0, 0.15)
    elif selector > 0.88:  # nearly collinear
        scales[2] *= rng.uniform(6, 40)
    points *= scales
    if rng.random() < 0.3:  # the cross-section varies along z
        heights = points[:, 2:] / points[:, 2].std()
        points[:, :2] *= np.exp(0.4 * np.sin(heights * rng.uniform(0.5, 2) + rng.uniform(0, 7)))
    return _select_landmarks(points, count, rng, dimensions=3, symmetry_probability=0.5)


def _select_landmarks(
    points: Points, count: int, rng: Generator, *, dimensions: int, symmetry_probability: float
) -> Points:
    """Select and normalise `count` points, measuring distances in the first `dimensions` axes."""
    mirrored_count = 0
    if rng.random() < symmetry_probability:
        mirrored_count = int(count * rng.uniform(0.3, 0.55))
    if mirrored_count:
        points[:, 0] = np.abs(points[:, 0])
    if rng.random() < 0.72:
        landmarks = points[_sample_farthest_points(points[:, :dimensions], count, rng)]
    else:
        landmarks = points[:count]
    if mirrored_count:  # pairs of points, and the rest on the plane of symmetry
        half = landmarks[:mirrored_count]
        on_plane = landmarks[mirrored_count : count - mirrored_count] * (0, 1, 1)
        landmarks = np.vstack([half, half * (-1, 1, 1), on_plane])[:count]
    landmarks = landmarks[rng.permutation(count)] - landmarks.mean(axis=0)
    return landmarks / (compute_rms_radius(landmarks[:, :dimensions]) + 1e-9)


def _sample_farthest_points(points: Points, count: int, rng: Generator) -> list[int]:
    """Randomised farthest-point sampling, because real landmarks are usually well separated."""
    distances = cdist(points, points)
    candidate_count = rng.choice([4, OVERSAMPLING * count])
    selected = [0]
    min_distances = distances[0]
    for _ in range(count - 1):
        min_distances[selected[-1]] = -1
        candidates = rng.permutation(np.flatnonzero(min_distances >= 0))[:candidate_count]
        selected.append(int(candidates[min_distances[candidates].argmax()]))
        min_distances = np.minimum(min_distances, distances[selected[-1]])
    return selected


def _sample_cloud(count: int, rng: Generator) -> Points:
    return rng.normal(size=(count, 3))


def _sample_box(count: int, rng: Generator) -> Points:
    """Uniform in a box, or concentrated near its faces and corners."""
    points = rng.uniform(-1, 1, (count, 3))
    return np.sign(points) * np.abs(points) ** rng.choice([1, 1, 0.3])


def _sample_outline(count: int, rng: Generator) -> Points:
    """Along a closed curve, with some points in its interior."""
    angles = rng.uniform(0, 2 * np.pi, count)
    orders = np.arange(1, 6)
    harmonics = np.cos(np.outer(angles, orders) + rng.uniform(0, 2 * np.pi, 5))
    radii = np.exp(harmonics @ rng.normal(0, rng.uniform(0.1, 0.5) / orders**0.7))
    is_interior = rng.random(count) < rng.uniform(-0.2, 0.5)
    radii *= np.where(is_interior, rng.random(count) ** 0.5, 1)
    depths = rng.normal(0, 0.5, count)
    return np.stack([radii * np.cos(angles), radii * np.sin(angles), depths], axis=1)


def _sample_clusters(count: int, rng: Generator) -> Points:
    """A mixture of anisotropic Gaussians, which model the parts of an object."""
    cluster_count = int(rng.integers(2, 7))
    labels = rng.integers(cluster_count, size=count)
    linear_maps = rng.normal(size=(cluster_count, 3, 3))
    linear_maps *= rng.uniform(0.06, 0.4, (cluster_count, 1, 1))
    offsets = (rng.normal(size=(count, 1, 3)) @ linear_maps[labels])[:, 0]
    return rng.normal(size=(cluster_count, 3))[labels] + offsets


def _sample_lattice(count: int, rng: Generator) -> Points:
    cells = np.stack(np.divmod(np.arange(count), int(np.sqrt(count))), axis=1)
    points = np.column_stack([cells - cells.mean(axis=0), rng.normal(size=count)])
    return points + rng.normal(0, rng.uniform(0, 0.15), points.shape)


def _sample_shell(count: int, rng: Generator) -> Points:
    """On or near a smoothly deformed sphere."""
    directions = rng.normal(size=(count, 3))
    directions /= np.linalg.norm(directions, axis=1, keepdims=True)
    log_radii = np.sin(directions @ rng.normal(0, 2, (3, 4))) @ rng.normal(0, 0.15, 4)
    return directions * np.exp(log_radii + rng.normal(0, rng.uniform(0, 0.25), count))[:, None]


def _sample_frame(count: int, rng: Generator) -> Points:
    """A subset of the corners of boxes that are stacked along z, as in manufactured objects."""
    level_count = int(rng.integers(2, 5)) + count // 30
    width = 2 + int(np.sqrt(count / level_count) / 3)
    cells = np.indices((width, width, level_count)).reshape(3, -1).T
    levels = cells[:, 2]
    corners = cells.astype(float)
    corners[:, :2] -= (width - 1) / 2
    corners[:, :2] *= np.exp(rng.normal(0, 0.2, (level_count, 2)))[levels]
    corners[:, 1:] += rng.normal(0, 0.15, (level_count, 2))[levels]
    # Dropout does not depend on x, so that the remaining corners can be symmetric.
    keep_scores = rng.random((width, level_count))[cells[:, 1], levels]
    corners = corners[keep_scores >= min(0.2, keep_scores.max())]
    points = corners[np.arange(count) % len(corners)]
    points[len(corners) :] += rng.normal(0, 0.2, points[len(corners) :].shape)
    return points
