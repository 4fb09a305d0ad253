"""Pairs of real objects with all their keypoints, in the pixels of their images."""

import functools
import itertools
from collections.abc import Iterator
from pathlib import Path

import numpy as np
from PIL import Image

from hnn_lightning import PointPair, PointSet
from hnn_lightning.data import PascalVOC, PFPascal, SPair71k, Willow
from hnn_lightning.features.backbones import Backbone

DATASETS = {"VOC": PascalVOC, "SPair-71k": SPair71k, "Willow": Willow}
# The first objects of each class, whose images are described.
DESCRIBED_OBJECT_COUNTS = {"VOC": 7, "SPair-71k": 7, "Willow": 12}
WILLOW_OUTLIER_COUNT = 3  # SIFT detections in each set
MIN_KEYPOINTS = 4
MIN_COMMON_KEYPOINTS = 3


@functools.cache
def load_objects(data_dir: Path, dataset: str, *, training: bool) -> dict[str, list[PointSet]]:
    """Return each class's objects by name. No training image is in a test set of VOC's images."""
    data = DATASETS[dataset](data_dir=data_dir, backbone=Backbone())
    data.prepare_data()
    classes = data.read_objects(training=training)
    if dataset == "Willow":
        rng = np.random.default_rng(0)
        return {name: [_add_outliers(data, s, rng) for s in sets] for name, sets in classes.items()}
    test_images = _list_test_images(data_dir) if training else set()
    objects = {}
    for name in sorted(classes):
        uncropped = sorted(map(_undo_crop, classes[name]), key=lambda point_set: point_set.name)
        objects[name] = [s for s in uncropped if s.image.stem not in test_images and _is_usable(s)]
    return objects


@functools.cache
def _list_test_images(data_dir):
    pf_pascal = PFPascal(data_dir=data_dir)
    pf_pascal.prepare_data()
    names = {name for pair in pf_pascal.test_pairs() for name in pair.names}
    for data_class in PascalVOC, SPair71k:
        data = data_class(data_dir=data_dir)
        data.prepare_data()
        objects = itertools.chain(*data.read_objects(training=False).values())
        names.update(point_set.image.image.stem for point_set in objects)
    return names


def _add_outliers(data, point_set, rng):
    outliers = data.sample_outliers(point_set, point_set.points, WILLOW_OUTLIER_COUNT, rng)
    landmarks = (*point_set.landmarks, *[""] * len(outliers))
    return point_set._replace(points=np.vstack([point_set.points, outliers]), landmarks=landmarks)


def _undo_crop(point_set):
    crop = point_set.image
    origin, corner = np.reshape(crop.box, (2, 2))
    points = point_set.points / crop.size * (corner - origin) + origin
    return point_set._replace(points=points.round(9), image=crop.image)


def _is_usable(point_set):
    with Image.open(point_set.image) as image:
        is_inside = (point_set.points >= 0) & (point_set.points <= image.size)
    return len(point_set.points) >= MIN_KEYPOINTS and is_inside.all()


def make_pair(source: PointSet, target: PointSet, rng: np.random.Generator) -> PointPair:
    """Return the shuffled sets, whose keypoints correspond by name."""
    source, target = (s.select(rng.permutation(len(s.points))) for s in (source, target))
    columns = {name: column for column, name in enumerate(target.landmarks) if name}
    truth = np.array([columns.get(name, -1) for name in source.landmarks])
    return PointPair.of(source._replace(landmarks=None), target._replace(landmarks=None), truth)


def iter_described_pairs(data_dir: Path, dataset: str, *, training: bool) -> Iterator[PointPair]:
    """Yield all pairs of each class's described objects that have enough keypoints in common."""
    rng = np.random.default_rng(0)
    for objects in load_objects(data_dir, dataset, training=training).values():
        for source, target in itertools.combinations(
            objects[: DESCRIBED_OBJECT_COUNTS[dataset]], 2
        ):
            pair = make_pair(source, target, rng)
            if (pair.truth >= 0).sum() >= MIN_COMMON_KEYPOINTS:
                yield pair
