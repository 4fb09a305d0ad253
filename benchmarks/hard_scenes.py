"""Generated pairs of the kinds that microscopists and computer vision users report as hard."""

import numpy as np
from scipy.stats import qmc

from hnn_lightning import PointPair, PointSet
from hnn_lightning.core.pairs import Assumptions
from hnn_lightning.data.distortions import shuffled_pair
from hnn_lightning.geometry.transforms import make_rotation, sample_rotation


def make_tight_clusters(rng) -> PointPair:
    """Twenty clusters, far smaller than their distances, of which each set lacks 10%."""
    points = rng.random((20, 2)).repeat(15, axis=0) + rng.normal(0, 0.004, (300, 2))
    target = 2 * points @ sample_rotation(2, rng) + rng.normal(0, 0.0005, points.shape)
    return _make_partial_pair(points, target, *(rng.random((2, 300)) < 0.9), rng)


def make_sheared_particles(rng) -> PointPair:
    """Particles in a channel, whose parabolic flow moves the central ones by 4 spacings."""
    points = qmc.PoissonDisk(2, radius=0.033, rng=rng).random(600) * 21 - [7, 0]
    target = points + np.outer(4 * (1 - (points[:, 1] / 7 - 1) ** 2), [1, 0])
    target += rng.normal(0, 0.03, target.shape)
    in_source, in_target = (((p > 0) & (p < 14)).all(axis=1) for p in (points, target))
    return _make_partial_pair(points, target, in_source, in_target, rng)


def make_anisotropic_views(rng) -> PointPair:
    """Two slabs of a ball of nuclei, 72 degrees apart, each with its z axis scaled by 0.5."""
    points = rng.uniform(-90, 90, (1100, 3))
    points = points[np.linalg.norm(points, axis=1) < 90]
    views = points, points @ make_rotation(np.radians(72), (0, 1, 0))
    masks = [(view[:, 2] < 20) | (rng.random(len(view)) < 0.1) for view in views]
    source, target = (view * (1, 1, 0.5) + rng.normal(0, 0.4, view.shape) for view in views)
    pair = _make_partial_pair(source, target, *masks, rng)
    return pair._replace(assumptions=Assumptions(transform="affine"))


def make_plane_in_stack(rng) -> PointPair:
    """The cells within 5 units of a tilted plane, flattened, against a stack of 800."""
    stack = rng.random((800, 3)) * (290, 290, 150)
    tilt = make_rotation(rng.uniform(0, 0.3), (*rng.normal(size=2), 0))
    section = (stack - stack.mean(axis=0)) @ tilt @ make_rotation(rng.uniform(0, 7), (0, 0, 1))
    in_plane = np.abs(section[:, 2]) < 5
    section = (section + rng.normal(0, 0.4, section.shape)) * (1, 1, 0)
    pair = _make_partial_pair(section, stack, in_plane, np.ones(800, bool), rng)
    return pair._replace(assumptions=Assumptions(transform="rigid"))


def make_binary_descriptors(rng, *, packed=False) -> PointPair:
    """400 keypoints with 256 bits each under a homography, of which 15% correspond."""
    source, target = rng.random((2, 400, 2)) * (640, 480)
    target[:60] = source[:60]
    target /= 1 + target @ rng.uniform(-0.0005, 0.0009, (2, 1))
    target = target * (1, rng.uniform(0.7, 1)) @ sample_rotation(2, rng)
    target += rng.normal(0, 0.5, target.shape)
    bits = rng.random((2, 400, 256)) < 0.5
    bits[1, :60] = bits[0, :60] ^ (rng.random((60, 256)) < 0.15)
    features = (np.packbits(bits, axis=2) if packed else bits).astype(float)
    return shuffled_pair(
        PointSet(source, features[0]), PointSet(target, features[1]), rng, common=60
    )


def _make_partial_pair(source, target, in_source, in_target, rng) -> PointPair:
    """Return the masked rows of two arrays that correspond row by row."""
    is_common = in_source & in_target
    source = np.vstack([source[is_common], source[in_source & ~is_common]])
    target = np.vstack([target[is_common], target[in_target & ~is_common]])
    return shuffled_pair(source, target, rng, common=is_common.sum())


HARD_SCENES = {
    "Tight clusters": make_tight_clusters,
    "Sheared particles": make_sheared_particles,
    "Anisotropic views, `affine`": make_anisotropic_views,
    "A plane in a stack, `rigid`": make_plane_in_stack,
    "Binary descriptors": make_binary_descriptors,
    "The same as bytes": lambda rng: make_binary_descriptors(rng, packed=True),
}
