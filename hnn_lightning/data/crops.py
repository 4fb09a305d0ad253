"""Objects that are cropped to their bounding boxes, as in the keypoint matching benchmarks."""

import functools
import itertools
from abc import abstractmethod
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np
from pydantic import NonNegativeInt

from hnn_lightning.core.inputs import MIN_POINTS
from hnn_lightning.core.pairs import Assumptions, PointSet
from hnn_lightning.data.object_settings import ObjectDraws, ObjectSettings
from hnn_lightning.data.object_splits import PoolSplit
from hnn_lightning.data.objects import ObjectData
from hnn_lightning.data.pair_pool import PairPool
from hnn_lightning.features.descriptors import extract_landmark_descriptors
from hnn_lightning.features.images import Crop

BOX_SIZE = 256  # the side to which an object's bounding box is scaled, in pixels


class CroppedDraws(ObjectDraws):
    """The settings of training pairs of cropped objects.

    Args:
        mirror_up_to: A class with fewer training objects is filled up to this number with their
            mirror images, in which left and right landmarks exchange names. It at most doubles.
    """

    mirror_up_to: NonNegativeInt = 0


class CroppedData[SettingsT: ObjectSettings](ObjectData[SettingsT]):
    """Objects from `crop_object`. The cache holds their landmarks' descriptors, not whole grids.

    Only an object that gets outliers, noise or `descriptor_jitter` needs its grid.
    """

    assumptions = Assumptions(upright=True, match_all=True)
    y_down = True

    @abstractmethod
    def get_mirrored_name(self, category: str, name: str) -> str:
        """Return the name that a landmark has in its object's mirror image."""

    def _make_pool(
        self, category: str, split: PoolSplit, objects: list[PointSet], **options: Any
    ) -> PairPool:
        if split == "training":
            count = max(0, getattr(self.settings.train, "mirror_up_to", 0) - len(objects))
            mirror_images = [self._make_mirror_image(category, item) for item in objects[:count]]
            objects = objects + mirror_images
        return super()._make_pool(category, split, objects, **options)

    def _make_mirror_image(self, category: str, point_set: PointSet) -> PointSet:
        names = tuple(self.get_mirrored_name(category, name) for name in point_set.landmarks or ())
        crop = point_set.image._replace(mirrored=True)
        points = point_set.points * (-1, 1) + (BOX_SIZE - 1, 0)
        return point_set._replace(points=points, landmarks=names, image=crop)

    def images(self) -> list[Any]:
        """Return the objects in use, and the crops of those whose whole grids are needed."""
        settings = self.settings
        train = settings.train
        pools = self._training_pools + self._held_out_pools
        training_objects = [point_set for pool in pools for point_set in pool.objects]
        test_objects = list(itertools.chain(*self._select_test_objects().values()))
        perturbed = []
        if train.outliers[1] or train.source_outliers[1] or train.augment.descriptor_jitter:
            perturbed += training_objects
        if settings.outliers or settings.source_outlier_count or settings.noise:
            perturbed += test_objects
        objects = itertools.chain(training_objects, test_objects)
        matchable = [point_set for point_set in objects if len(point_set.points) >= MIN_POINTS]
        return [point_set.image for point_set in perturbed] + matchable

    @functools.cached_property
    def _descriptor_cache(self) -> dict[tuple[Crop, bytes], Any]:
        return {}

    def _get_landmark_descriptors(self, point_set: PointSet, rows: list[int]) -> Any:
        if not self.backbone:
            return None
        key = point_set.image, point_set.points.tobytes()
        if key not in self._descriptor_cache:
            self._descriptor_cache[key] = extract_landmark_descriptors(point_set, self.backbone)
        return self._descriptor_cache[key][rows]


def crop_object(
    keypoints: Mapping[str, Sequence[float]], box: Sequence[float], image: Path, name: str
) -> PointSet:
    """Return an object whose bounding box is scaled to 256 x 256.

    Args:
        keypoints: The (x, y) pixel coordinates in `image`, by landmark name.
        box: The left edge, the top edge, the width and the height, in pixels.
        image: The path of the whole image, which is not read.
        name: The object's name.
    """
    points = np.array(list(keypoints.values()), float).reshape(len(keypoints), 2)
    origin, extent = np.reshape(box, (2, 2))
    if keypoints and not (np.isfinite([*points.flat, *box]).all() and extent.min() > 0):
        raise ValueError("coordinates must be finite, and the bounds not empty")
    left, top, right, bottom = map(round, np.nan_to_num([*origin, *origin + extent]))
    bounds = left, top, max(right, left + 1), max(bottom, top + 1)
    crop = Crop(image, bounds, (BOX_SIZE, BOX_SIZE))
    points = (points - origin) / extent * BOX_SIZE
    return PointSet(points, landmarks=tuple(keypoints), image=crop, name=name)
