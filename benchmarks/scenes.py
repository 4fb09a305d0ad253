"""Pairs with known matches: large scenes, and patterns that are ambiguous or degenerate.

`d` is the number of dimensions. Patterns are in units of their typical point spacing.
"""

import numpy as np

from hnn_lightning.core.pairs import PointPair
from hnn_lightning.data.distortions import shuffled_pair
from hnn_lightning.geometry.transforms import make_reflection, make_rotation, sample_rotation


def make_warped_scene(
    size: int, seed: int, noise: float = 0.05, extra: float = 0.1, warp: float = 0.02, d: int = 2
) -> PointPair:
    """Return `size` uniform points under a sine warp, a random rotation and a random scale.

    `noise` is in mean nearest-neighbour distances, `extra` the number of outliers in each set as a
    fraction of `size`, and `warp` the amplitude as a fraction of the scene's width.
    """
    rng = np.random.default_rng(seed)
    outlier_count = round(extra * size)
    points = rng.random((size + 2 * outlier_count, d))
    source = points[: size + outlier_count]
    target = np.vstack([points[:size], points[size + outlier_count :]])
    target += warp * np.sin(2 * np.pi * (target @ _sample_scene_rotation(d, rng) + rng.random(d)))
    target += rng.normal(0, noise * 0.5 / size ** (1 / d), target.shape)
    target = target @ _sample_scene_rotation(d, rng) * 10 ** rng.uniform(-1, 1) + rng.normal(size=d)
    return shuffled_pair(source, target, rng, common=size)


def make_deformed_pair(size: int, seed: int, d: int = 2) -> PointPair:
    """Return `size` Gaussian points under noise, a random rotation and a warp of about 15%."""
    rng = np.random.default_rng(seed)
    source = rng.normal(size=(size, d)) * (1, 0.7, 0.5)[:d]
    phases = 1.2 * source @ rng.normal(size=(d, d)) + rng.uniform(0, 2 * np.pi, d)
    target = source + 0.18 * np.sin(phases) + rng.normal(0, 0.04, source.shape)
    return shuffled_pair(source, target @ _sample_scene_rotation(d, rng), rng)


def make_star_field(size: int, seed: int) -> PointPair:
    """Return stars in a field of width 2,000, under a similarity and noise of 0.2.

    Each set omits 15% of the stars, and both list theirs in the same order.
    """
    rng = np.random.default_rng(seed)
    stars = rng.uniform(0, 2000, (round(size / 0.85), 2))
    source_ids = np.sort(rng.choice(len(stars), size, replace=False))
    target_ids = np.sort(rng.choice(len(stars), size, replace=False))
    target = stars[target_ids] @ make_rotation(rng.uniform(0, 7)) * rng.uniform(0.8, 1.25)
    target += rng.normal(0, 100, 2)
    target += rng.normal(0, 0.2, target.shape)
    truth = np.where(np.isin(source_ids, target_ids), np.searchsorted(target_ids, source_ids), -1)
    return PointPair.of(stars[source_ids], target, truth)


def make_lattice(rng, max_angle=np.pi, d=2, min_size=50, max_size=2000) -> PointPair:
    """A square, rectangular or hexagonal lattice under perspective.

    In 3-D it is stacked in layers.
    """
    size = _sample_log_uniform(rng, min_size, max_size)
    lattice_type = ("square", "rectangular", "hexagonal")[rng.integers(3)]
    layer_counts = [round(size ** (1 / 3))] * (d - 2)
    layer_size = size / np.prod(layer_counts)
    aspect_ratio = rng.choice([1, rng.uniform(1, 2)])
    column_count = round(np.sqrt(layer_size * aspect_ratio))
    points = _make_grid(column_count, round(layer_size / column_count), *layer_counts)
    if lattice_type == "rectangular":
        points[:, 0] *= rng.uniform(1.2, 2)
    elif lattice_type == "hexagonal":
        points[:, 0] += points[:, 1] % 2 / 2
        points[:, 1] *= 0.75**0.5
    points -= points.mean(axis=0)
    tilt = rng.uniform(-0.2, 0.2, d) / np.abs(points).max()

    def apply_perspective(target):
        return target / (1 + target @ tilt)[:, None]

    noise = _sample_noise(rng)
    return _make_noisy_pair(points, rng, noise, distort=apply_perspective, max_angle=max_angle)


def make_lattice_window(rng, d=2) -> PointPair:
    """A window of a lattice against the whole lattice, so that the translation is ambiguous."""
    side = rng.integers(12, 35) if d == 2 else rng.integers(7, 12)
    pair = _make_noisy_pair(_make_grid(*[side] * d), rng, _sample_noise(rng), max_angle=0.3)
    corner = rng.uniform(1, side / 3, d)
    is_inside = ((pair.source > corner) & (pair.source < corner + side / 2)).all(axis=1)
    return _select_source_rows(pair, np.flatnonzero(is_inside))


def make_rings(rng, d=2) -> PointPair:
    """One to three circles of evenly or unevenly spaced points. In 3-D, some are helices."""
    count = round(_sample_log_uniform(rng, 6, 200))
    is_evenly_spaced = rng.random() < 0.6
    angles = 2 * np.pi * (np.arange(count) / count if is_evenly_spaced else rng.random(count))
    circle = np.column_stack([np.cos(angles), np.sin(angles)]) * count / (2 * np.pi)
    ring_count = rng.choice([1, 1, 2, 3])
    points = np.vstack([circle * (1 + 0.3 * ring) for ring in range(ring_count)])
    if d == 3:
        heights = rng.choice([0, 0.3]) * (np.arange(len(points)) % count)
        points = np.column_stack([points, heights])
    return _make_noisy_pair(points, rng, _sample_noise(rng))


def make_line(rng, d=2) -> PointPair:
    """Evenly or unevenly spaced points on a line."""
    count = round(_sample_log_uniform(rng, 8, 300))
    positions = np.arange(count, dtype=float) if rng.random() < 0.5 else count * rng.random(count)
    return _make_noisy_pair(_pad_dimensions(positions[:, None], d), rng, _sample_noise(rng))


def make_repeated_parts(rng, d=2) -> PointPair:
    """Copies of one motif, in a row or scattered. The source may contain only some of them."""
    size = rng.integers(5, 40)
    copy_count = rng.integers(2, 9)
    width = size ** (1 / d)
    motif = rng.random((size, d)) * width
    offsets = _pad_dimensions(1.3 * _make_grid(copy_count), d)
    offsets += rng.normal(0, rng.choice([0, 1]), (copy_count, d))
    points = np.vstack([motif + offset * width for offset in offsets])
    pair = _make_noisy_pair(points, rng, _sample_noise(rng))
    max_x = np.quantile(points[:, 0], rng.choice([1, 1, 1 / copy_count]))
    rows = np.flatnonzero(pair.source[:, 0] < max_x)
    return _select_source_rows(pair, rows) if len(rows) >= 3 else pair


def make_duplicated_rows(rng, d=2) -> PointPair:
    """The target lists its points twice. The ground truth is the first copy."""
    pair = _make_noisy_pair(_sample_uniform_points(rng, 10, 1000, d), rng, _sample_noise(rng))
    return pair.with_points(target=np.vstack([pair.target] * 2))


def make_distant_outlier(rng, d=2) -> PointPair:
    """The target has a large offset, as map coordinates do, and one row of zeros."""
    pair = _make_noisy_pair(_sample_uniform_points(rng, 8, 500, d), rng, _sample_noise(rng))
    offset = _sample_log_uniform(rng, 1e3, 1e7)
    return pair.with_points(target=np.vstack([pair.target + offset, np.zeros(d)]))


def make_two_motions(rng, d=2) -> PointPair:
    """Stars that move, and a smaller number of hot pixels that do not."""
    stars = _sample_uniform_points(rng, 30, 600, d)
    source = _make_noisy_pair(stars, rng, _sample_noise(rng), max_angle=0).source
    target = source @ sample_rotation(d, rng, 0.1)
    target += rng.normal(0, 0.1 * stars.max() ** (d / 2), d)
    target += rng.normal(0, _sample_noise(rng), target.shape)
    hot_pixel_count = round(len(stars) * rng.uniform(0.2, 0.8))
    hot_pixels = rng.random((hot_pixel_count, d)) * stars.max()
    return shuffled_pair(
        np.vstack([source, hot_pixels]), np.vstack([target, hot_pixels]), rng, common=len(source)
    )


def make_small_sets(rng, d=2) -> PointPair:
    """Three to seven points. In 30% of the pairs, an outlier replaces one source point."""
    points = rng.normal(size=(rng.integers(3, 8), d))
    pair = _make_noisy_pair(points, rng, _sample_log_uniform(rng, 0.001, 0.1), missing_fraction=0)
    if rng.random() < 0.7:
        return pair
    source = np.vstack([rng.normal(size=d), pair.source[1:]])
    return pair.with_points(source=source)._replace(truth=np.append(-1, pair.truth[1:]))


def make_mirror_image(rng, d=2) -> PointPair:
    """A mirror image of 10 to 1,000 points, with little noise."""
    points = _sample_uniform_points(rng, 10, 1000, d)
    return _make_noisy_pair(
        points, rng, 0.01, missing_fraction=0, distort=lambda target: target @ make_reflection(d)
    )


def make_low_dimensional_set(rng, d=3) -> PointPair:
    """Random points that lie in a hyperplane, or along a sinusoidal curve."""
    points = _sample_uniform_points(rng, 10, 500, d - 1)
    count = len(points)
    if rng.random() < 0.5:
        positions = rng.random(count) * count
        waves = np.sin(np.outer(positions, rng.uniform(2, 12, d - 1)) / count)
        points = np.column_stack([positions, waves * count * rng.uniform(0, 0.05)])
    return _make_noisy_pair(_pad_dimensions(points, d), rng, _sample_noise(rng))


def make_unrelated_sets(rng, min_size=6, max_size=12, d=2) -> PointPair:
    """Two independent sets of equal size, both uniform or both Gaussian."""
    shape = rng.integers(min_size, max_size + 1), d
    sample_points = rng.choice([rng.random, rng.normal])
    return shuffled_pair(sample_points(size=shape), sample_points(size=shape), rng, common=0)


def _make_noisy_pair(
    points, rng, noise, *, missing_fraction=0.05, distort=None, max_angle=np.pi
) -> PointPair:
    """Return two noisy, incomplete copies of `points`.

    `noise` is the standard deviation between the copies, in the units of `points`. The target goes
    through `distort`, and then a random similarity with a rotation of up to `max_angle` radians.
    """
    d = points.shape[1]
    keep_masks = rng.random((2, len(points))) >= missing_fraction
    is_common = keep_masks.all(axis=0)
    copies = []
    for keep_mask in keep_masks:
        subset = np.vstack([points[is_common], points[keep_mask & ~is_common]])
        copies.append(subset + rng.normal(0, noise / np.sqrt(2), subset.shape))
    source, target = copies
    if distort:
        target = distort(target)
    target = target @ sample_rotation(d, rng, max_angle)
    target = target * 10 ** rng.uniform(-1, 1) + rng.normal(size=d)
    return shuffled_pair(source, target, rng, common=is_common.sum())


def _select_source_rows(pair, rows) -> PointPair:
    return pair._replace(source_set=pair.source_set.select(rows), truth=pair.truth[rows])


def _sample_scene_rotation(d, rng):
    return make_rotation(rng.uniform(0, 7)) if d == 2 else sample_rotation(d, rng)


def _sample_log_uniform(rng, low, high):
    return np.exp(rng.uniform(np.log(low), np.log(high)))


def _sample_noise(rng):
    """Return a standard deviation, in point spacings."""
    return _sample_log_uniform(rng, 0.003, 0.06)


def _sample_uniform_points(rng, min_size, max_size, d):
    size = round(_sample_log_uniform(rng, min_size, max_size))
    return rng.random((size, d)) * size ** (1 / d)


def _make_grid(*shape):
    return np.indices(shape).reshape(len(shape), -1).T.astype(float)


def _pad_dimensions(points, d):
    return np.pad(points, [(0, 0), (0, d - points.shape[1])])
