"""Random scenes, features and assumptions for fitting the scorer."""

import numpy as np

from hnn_lightning import PointPair
from hnn_lightning.core.pairs import Assumptions
from hnn_lightning.data.distortions import shuffled_pair
from hnn_lightning.data.layouts import sample_layout_for_2d, sample_layout_for_3d
from hnn_lightning.data.shapes import make_shape_pair
from hnn_lightning.geometry.fitting import fit_linear
from hnn_lightning.geometry.scale import standardise_points
from hnn_lightning.geometry.transforms import make_reflection, sample_rotation


def sample_log_uniform(rng, low, high):
    return np.exp(rng.uniform(np.log(low), np.log(high)))


def make_scene(rng, min_size, max_size, d, unrelated_fraction=0.25) -> PointPair:
    """A random layout, with any noise, outliers, overlap, distortion and handedness."""
    size = round(sample_log_uniform(rng, min_size, max_size))
    extra_counts = np.zeros(2, int)
    if rng.random() < 0.6:
        extra_counts = (size * rng.uniform(0, 0.5) * rng.choice([0, 1, 1, 1, 2], 2)).astype(int)
        if rng.random() < 0.15 and size < 300:
            extra_counts = np.array([0, rng.integers(size, 10 * size)])
    total = size + extra_counts.sum()
    layout_type = rng.integers(5 if total < 200 else 4)

    def sample_layout():
        if layout_type == 4:
            return (sample_layout_for_2d if d == 2 else sample_layout_for_3d)(total, rng)[:, :d]
        return rng.random((total, d)) if layout_type % 2 else rng.normal(size=(total, d))

    points = standardise_points(sample_layout())
    is_related = rng.random() > unrelated_fraction
    target = points.copy() if is_related else standardise_points(sample_layout())
    if rng.random() < 0.3:  # each set lacks one end
        order = np.roll(np.argsort(points @ rng.normal(size=d)), -extra_counts[0])
        points = points[order]
        target = target[order] if is_related else target
    transform_type = rng.choice(
        ["similarity", "affine", "projective", "smooth"], p=[0.55, 0.15, 0.1, 0.2]
    )
    if transform_type != "similarity":
        target = target @ (np.eye(d) + rng.normal(0, sample_log_uniform(rng, 0.02, 0.3), (d, d)))
    if transform_type == "projective":
        target /= 1 + target @ rng.uniform(-0.3, 0.3, (d, 1)) / np.abs(target).max()
    if transform_type == "smooth":
        phases = target @ sample_rotation(d, rng) * rng.uniform(1, 3) + rng.uniform(0, 7, d)
        target += sample_log_uniform(rng, 0.01, 0.15) * np.sin(phases)
    noise = sample_log_uniform(rng, *rng.choice([(0.001, 0.03), (0.02, 0.3)])) * (
        rng.random() < 0.95
    )
    target += rng.normal(0, noise * 1.5 / total ** (1 / d), target.shape)
    if rng.random() < 0.1:
        target = target @ make_reflection(d)
    source = np.vstack([points[:size], points[total - extra_counts[0] :]])
    target = target[: size + extra_counts[1]] @ sample_rotation(d, rng)
    pair = shuffled_pair(source, target, rng, common=size * is_related)
    if transform_type == "similarity":
        transform_type = rng.choice(["translation", "rigid", "similarity", "affine"])
    if transform_type == "translation" and is_related:
        pair = align_rotation(pair, np.eye(d))
    is_declared = rng.random() < 0.3 and not (transform_type == "translation" and is_mirrored(pair))
    return (
        pair._replace(assumptions=Assumptions(transform=str(transform_type)))
        if is_declared
        else pair
    )


def make_shapes(rng, d, median_size=14) -> PointPair:
    """Two views of a deformed object, as in the network's training, at any rotation."""
    size = int(np.clip(rng.lognormal(np.log(median_size), 0.65), 3, 150))
    pair = make_shape_pair(size, d, rng, unrelated=rng.random() < 0.1)
    target = pair.target @ make_reflection(d, 0 if rng.random() < 0.03 else -1)
    return pair.with_points(target=target @ sample_rotation(d, rng))


def _fit_true_rotation(pair):
    """Return the orthogonal map that fits the true matches best, or the identity."""
    rows = np.flatnonzero(pair.truth >= 0)
    if len(rows) < 3:
        return np.eye(pair.source.shape[1])
    source, target = map(standardise_points, (pair.source[rows], pair.target[pair.truth[rows]]))
    maps = [fit_linear("rigid", source, target, np.ones(len(rows)), flag)[0] for flag in (0, 1)]
    errors = [np.square(source @ linear - target).sum() for linear in maps]
    return maps[int(errors[1] < errors[0] / 10)]


def is_mirrored(pair):
    return bool(np.linalg.det(_fit_true_rotation(pair)) < 0)


def align_rotation(pair, rotation):
    """Rotate the target so that the true map is `rotation`, after any reflection."""
    flip = make_reflection(len(rotation), 0 if is_mirrored(pair) else -1)
    return pair.with_points(target=pair.target @ _fit_true_rotation(pair).T @ flip @ rotation)


def add_assumptions(pair, rng, upright_probability=0.3) -> PointPair:
    """Declare true assumptions at random, and sometimes a false `match_all`, as users do."""
    assumptions = pair.assumptions
    if assumptions.transform != "translation" and rng.random() < upright_probability:
        max_angle = np.radians(rng.choice([5, 20, 35]))
        pair = align_rotation(pair, sample_rotation(pair.source.shape[1], rng, max_angle))
        assumptions = assumptions._replace(upright=True)
    is_complete = (pair.truth >= 0).sum() == min(pair.sizes)
    assumptions = assumptions._replace(match_all=rng.random() < (0.45 if is_complete else 0.12))
    if rng.random() < 0.08:
        assumptions = assumptions._replace(mirror=is_mirrored(pair))
    return pair._replace(assumptions=assumptions)


def add_features(pair, rng, probabilities=(0.45, 0.1, 0.15, 0.3)) -> PointPair:
    """Attach features that are informative, categorical, random, or a function of the position."""
    feature_type = rng.choice(4, p=probabilities)
    size = round(sample_log_uniform(rng, 16 if feature_type == 3 else 1, 400))
    source, target = (rng.normal(size=(count, size)) for count in pair.sizes)
    rows = np.flatnonzero(pair.truth >= 0)
    if feature_type < 2:
        target[pair.truth[rows]] = source[rows]
    noise = sample_log_uniform(rng, 0.05, 2.5)
    if feature_type == 1:
        source, target = (np.round(features[:, :2]) for features in (source, target))
        noise = 0
    if feature_type == 3:  # as a backbone describes a featureless image
        frequencies = rng.normal(0, rng.uniform(0.5, 2), (pair.source.shape[1], size))
        phases = rng.uniform(0, 7, size)
        offset = rng.normal(0, rng.uniform(1.7, 6), size)
        source, target = (
            offset + np.sin(standardise_points(points) @ frequencies + phases)
            for points in (pair.source, pair.target)
        )
        noise = rng.uniform(0.1, 0.5)
    source, target = (rng.normal(features, noise / np.sqrt(2)) for features in (source, target))
    return pair._replace(
        source_set=pair.source_set._replace(features=source),
        target_set=pair.target_set._replace(features=target),
    )


def make_small_pattern(rng, d) -> PointPair:
    """A small lattice or a bilaterally symmetric set, complete or nearly so, with little noise."""
    shape = rng.integers(2, 16 if d == 2 else 6, d) if rng.random() < 0.5 else rng.integers(2, 6, d)
    points = np.indices(shape).reshape(d, -1).T * rng.choice([np.ones(d), rng.uniform(1, 2, d)])
    variant = rng.integers(7)
    if variant == 0:
        points = points + rng.normal(0, sample_log_uniform(rng, 0.01, 0.1), points.shape)
    elif variant == 1 and len(points) > 12:
        points = points[rng.random(len(points)) > 0.07]
    elif variant == 2 and len(points) > 12:
        points = points[(points < rng.uniform(0.4, 0.9, d) * points.max(axis=0)).any(axis=1)]
    elif variant == 3:
        half = rng.random((rng.integers(3, 20), d)) * 3 + 0.3
        points = np.vstack([half, half @ make_reflection(d)])
    target = points + rng.normal(
        0, rng.choice([0, sample_log_uniform(rng, 0.002, 0.04)]), points.shape
    )
    return shuffled_pair(points, target @ sample_rotation(d, rng), rng)


def make_small_overlap(rng) -> PointPair:
    """Two tiles of a field that share a strip, a corner, scattered points, or nothing."""
    size = round(sample_log_uniform(rng, 25, 200))
    overlap = rng.uniform(0.1, 0.4) * (rng.random() > 0.2)
    common = round(size * overlap)
    source, target = rng.random((2, size, 2))
    layout = rng.integers(3)
    if layout < 2:
        extent = np.array([overlap, 1]) if layout else np.full(2, overlap**0.5)
        source = source[np.argsort(((1 - source) / (extent + 1e-9)).max(axis=1))]
        target = target[np.argsort((target / (extent + 1e-9)).max(axis=1))]
        source[:common] = 1 - extent * rng.random((common, 2))
        target[:common] = source[:common] - 1 + extent
    else:
        target[:common] = source[:common]
    target += rng.normal(0, sample_log_uniform(rng, 0.002, 0.04) / size**0.5, target.shape)
    transform_type = str(
        rng.choice(["translation", "rigid", "similarity", "smooth"], p=[0.3, 0.4, 0.15, 0.15])
    )
    if transform_type != "translation":
        target = target @ sample_rotation(2, rng)
    return shuffled_pair(
        source, target, rng, common=common, assumptions=Assumptions(transform=transform_type)
    )
