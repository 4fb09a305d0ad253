"""Load the image behind a point set as a thumbnail, with its bounds in the points' coordinates."""

from typing import Any, NamedTuple

import numpy as np
from PIL import Image

from hnn_lightning.arrays import Points, Reals
from hnn_lightning.errors import UserError
from hnn_lightning.features.images import Crop, read_image

# The margin around the points of a Crop, as a fraction of its size.
CROP_MARGIN = 0.1


class ImageRegion(NamedTuple):
    """The part of an image to draw. It is hashable if `image` is a path or a Crop of one."""

    image: Any
    # For a Crop: left, top, right and bottom in the pixels of the uncropped image.
    box: tuple[int, ...] | None = None


class Thumbnail(NamedTuple):
    """A downscaled image region."""

    image: Image.Image
    bounds: Reals  # [[left, top], [right, bottom]] in the points' coordinates


def select_region(image: Any, points: Points) -> ImageRegion:
    """Return the whole `image`, or for a Crop its box extended to contain all `points` (n, 2)."""
    if not isinstance(image, Crop):
        return ImageRegion(image)
    origin, scale = _get_crop_transform(image)
    margin = CROP_MARGIN * np.array(image.size)
    covered = np.vstack([(0, 0), image.size, points - margin, points + margin]) * scale + origin
    corners = np.concatenate([np.floor(covered.min(axis=0)), np.ceil(covered.max(axis=0))])
    return ImageRegion(image, tuple(map(int, corners)))


def load_thumbnail(region: ImageRegion, max_side: int) -> Thumbnail | None:
    """Return `region` at up to `max_side` pixels a side, or None if its image is unreadable."""
    source = region.image
    if source is None:
        return None
    try:
        image = read_image(source.image if region.box else source)
    except UserError:  # the file was never downloaded, or has moved since the job ran
        return None
    bounds = np.array([(0, 0), image.size], float)
    if region.box:
        corners = np.reshape(region.box, (2, 2)).astype(float).clip(0, image.size)
        if (corners[0] == corners[1]).any():
            return None
        image = image.crop(tuple(corners.flat))
        origin, scale = _get_crop_transform(source)
        bounds = (corners - origin) / scale
    image.thumbnail((max_side, max_side))
    return Thumbnail(image, bounds)


def _get_crop_transform(crop: Crop) -> tuple[Reals, Reals]:
    """Return `origin` and `scale` such that origin + scale * point is in the uncropped image."""
    top_left, bottom_right = np.reshape(crop.box, (2, 2)).astype(float)
    return top_left, (bottom_right - top_left) / crop.size
