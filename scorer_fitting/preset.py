"""The pairs that the scorer is fitted on: generated ones, and the training splits of real data."""

import functools
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import NamedTuple

import numpy as np

from benchmarks import hard_scenes, keypoints, scenes, spot_images
from hnn_lightning import PointPair
from hnn_lightning.core.pairs import Assumptions
from hnn_lightning.data import KeypointNet
from hnn_lightning.data.distortions import rotate_randomly
from hnn_lightning.features.backbones import Backbone
from hnn_lightning.features.descriptors import extract_region_descriptors
from scorer_fitting import generated_pairs as generated

SEED = 2101  # not used by any benchmark or test
IMAGE_PAIR_COUNTS = {spot_images.make_spot_image_pair: 40, spot_images.make_textured_image_pair: 12}


class Source(NamedTuple):
    """One type of pair."""

    count: int
    draw: Callable[[np.random.Generator], PointPair]
    is_periodic: bool = False  # whether matchings other than the true one can fit equally well


def list_sources(data_dir: Path) -> dict[str, Source]:
    """Return the sources by name."""
    partial = functools.partial
    sources = {}
    for d, fraction in (2, 1), (3, 0.35):
        lattice = partial(scenes.make_lattice, max_size=500)
        generators = {  # the count in 2-D, the function, and whether the pattern is periodic
            "shapes": (2600, generated.make_shapes, False),
            "larger shapes": (
                100 / fraction**1.5,
                partial(generated.make_shapes, median_size=60),
                False,
            ),
            "tiny scenes": (
                1500,
                partial(generated.make_scene, min_size=4, max_size=13, unrelated_fraction=0.4),
                False,
            ),
            "small scenes": (800, partial(generated.make_scene, min_size=12, max_size=70), False),
            "scenes": (330, partial(generated.make_scene, min_size=70, max_size=1000), False),
            "large scenes": (
                30,
                partial(generated.make_scene, min_size=1000, max_size=12_000),
                False,
            ),
            "lattices": (330, lattice, True),
            "large lattices": (25, partial(scenes.make_lattice, min_size=500), True),
            "exact patterns": (260, generated.make_small_pattern, True),
            "windows": (50, scenes.make_lattice_window, True),
            "rings": (250, scenes.make_rings, True),
            "lines": (250, scenes.make_line, True),
            "repeated parts": (150, scenes.make_repeated_parts, True),
            "flat sets": (150, scenes.make_low_dimensional_set, False),
            "distant outliers": (40, scenes.make_distant_outlier, False),
            "two motions": (160, scenes.make_two_motions, False),
            "small sets": (500, scenes.make_small_sets, False),
        }
        for name, (count, generate, is_periodic) in generators.items():
            draw = partial(_draw_generated, generate, d, 0 if name == "two motions" else 0.35)
            sources[f"{name}, {d}-D"] = Source(round(count * fraction), draw, is_periodic)
    for name, generate in hard_scenes.HARD_SCENES.items():
        sources[name] = Source(12, generate)
    sources["symmetric patterns with features"] = Source(700, _draw_described_pattern, True)
    sources["lattices with measurements"] = Source(120, _draw_measured_pattern, True)
    sources["unrelated, with match_all"] = Source(40, _draw_forced_unrelated_sets)
    sources["small overlaps"] = Source(330, generated.make_small_overlap)
    for dataset in keypoints.DATASETS:
        for name, count in ("", 900), (" with images", 600):
            draw = partial(_draw_objects, data_dir, dataset, has_images=bool(name))
            sources[dataset + name] = Source(count, draw)
    sources["chairs"] = Source(700, partial(_draw_chairs, data_dir))
    for generate, count in IMAGE_PAIR_COUNTS.items():
        sources[generate.__name__] = Source(8 * count, partial(_draw_image_pair, generate), True)
    return sources


def iter_pairs(data_dir: Path, start: float, stop: float) -> Iterator[tuple[str, PointPair, bool]]:
    """Yield the source's name, the pair and `is_periodic`, for a range of fractions of each."""
    for name, source in list_sources(data_dir).items():
        for index in range(round(start * source.count), round(stop * source.count)):
            rng = np.random.default_rng([SEED, index, *name.encode()])
            yield name, source.draw(rng).order_by_size(), source.is_periodic


def _draw_generated(generate, d, upright_probability, rng):
    pair = generated.add_assumptions(generate(rng, d=d), rng, upright_probability)
    return generated.add_features(pair, rng) if rng.random() < 0.15 else pair


def _draw_measured_pattern(rng):
    """A few informative features, such as sizes, that vary smoothly over the pattern."""
    pair = generated.make_small_pattern(rng, 2)
    while len(pair.source) > 50:
        pair = generated.make_small_pattern(rng, 2)
    values = pair.source @ rng.normal(size=(2, rng.integers(1, 4))) + rng.choice([0, 20])
    noise = rng.choice([0, 0.1])
    source, target = (rng.normal(v, noise) for v in (values, values[pair.truth.argsort()]))
    return pair._replace(
        source_set=pair.source_set._replace(features=source),
        target_set=pair.target_set._replace(features=target),
    )


def _draw_forced_unrelated_sets(rng):
    size = round(generated.sample_log_uniform(rng, 130, 4000))
    pair = scenes.make_unrelated_sets(rng, size, size)
    return pair._replace(assumptions=Assumptions(match_all=True))


def _draw_described_pattern(rng):
    generate = rng.choice([generated.make_small_pattern, scenes.make_rings], p=[0.7, 0.3])
    pair = generate(rng, d=2)
    while len(pair.source) > 50:
        pair = generate(rng, d=2)
    pair = generated.add_assumptions(pair, rng, 0.1)
    return generated.add_features(pair, rng, (0.3, 0.1, 0.05, 0.55))


@functools.cache
def _load_objects(data_dir, dataset, has_images):
    classes = list(keypoints.load_objects(data_dir, dataset, training=True).values())
    if not has_images:
        return classes
    count = keypoints.DESCRIBED_OBJECT_COUNTS[dataset]
    return [[_describe_set(point_set) for point_set in objects[:count]] for objects in classes]


def _describe_set(point_set):
    return extract_region_descriptors(point_set, Backbone())._replace(image=None)


def _draw_objects(data_dir, dataset, rng, *, has_images):
    """Two objects, with all keypoints or the common ones, and sometimes of different classes."""
    classes = _load_objects(data_dir, dataset, has_images)
    is_related = rng.random() > 0.08
    while True:
        first, second = rng.choice(len(classes), 2, replace=False)
        source = classes[first][rng.integers(len(classes[first]))]
        others = classes[first if is_related else second]
        target = others[rng.integers(len(others))]
        pair = keypoints.make_pair(source, target, rng)
        if source is not target and (pair.truth >= 0).sum() >= keypoints.MIN_COMMON_KEYPOINTS:
            break
    rows = np.flatnonzero(pair.truth >= 0)
    selector = rng.random()
    if selector < 0.35:
        pair = pair.select(
            rows, pair.truth[rows] if selector < 0.2 else np.arange(len(pair.target))
        )
    if not is_related:
        pair = pair._replace(truth=np.full(len(pair.source), -1))
    upright = rng.random() < 0.5
    if not upright and rng.random() < 0.5:
        pair = pair.with_points(target=rotate_randomly(pair.target, 180, rng))
    match_all = rng.random() < (0.6 if selector < 0.35 else 0.35)
    transform = str(rng.choice(["smooth", "similarity", "affine"], p=[0.9, 0.03, 0.07]))
    return pair._replace(assumptions=Assumptions(upright, match_all, transform))


@functools.cache
def _load_chairs(data_dir):
    data = KeypointNet(data_dir=data_dir)
    data.prepare_data()
    return data


def _draw_chairs(data_dir, rng):
    pair = _load_chairs(data_dir).draw(rng, False)
    upright = rng.random() < 0.2
    target = rotate_randomly(pair.target, 15 if upright else 180, rng)
    return pair.with_points(target=target)._replace(
        assumptions=Assumptions(upright, rng.random() < 0.7)
    )


@functools.cache
def _load_image_pair(generate, index):
    pair = generate(np.random.default_rng([SEED, index]))
    return PointPair.of(*map(_describe_set, pair.sets), pair.truth)


def _draw_image_pair(generate, rng):
    pair = _load_image_pair(generate, int(rng.integers(IMAGE_PAIR_COUNTS[generate])))
    sizes = [size - rng.choice([0, 0, 0, 1]) for size in pair.sizes]
    pair = pair.select(*(rng.permutation(n)[:k] for n, k in zip(pair.sizes, sizes, strict=True)))
    return pair._replace(assumptions=Assumptions(match_all=rng.random() < 0.2))
