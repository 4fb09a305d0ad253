"""Detect points whose coordinates cannot be the pixel coordinates of their image."""

import numpy as np

from hnn_lightning.arrays import Points
from hnn_lightning.core.pairs import PointSet
from hnn_lightning.errors import UserError
from hnn_lightning.features.image_files import read_pixels_per_unit

BORDER_TOLERANCE = 0.05  # of the image's side, for landmarks annotated just beyond the border
MIN_PIXELS_PER_UNIT = 1.25  # closer to 1, pixel and physical coordinates cannot be distinguished


def check_mostly_within(points: Points, size: tuple[int, int], name: object) -> None:
    """Raise a UserError if the points are 3-D, normalised, or mostly outside the image.

    This is the check for points that synthetic noise may have displaced by any distance.
    `size` is the image's width and height, and `name` identifies the points in the message.
    """
    if points.shape[1] != 2:
        raise UserError(
            f"{name} has 3-D points, and descriptors can be extracted for only 2-D ones"
        )
    is_outside = ((points < -1) | (points > size)).any(axis=1)
    if 2 * is_outside.sum() > len(points) or np.abs(points).max() <= 1:
        raise _build_bounds_error(points, size, name)


def check_all_within(point_set: PointSet, size: tuple[int, int]) -> None:
    """Raise a UserError if a point is outside an image of `size`, or is in physical units."""
    points = point_set.points
    check_mostly_within(points, size, point_set.name)
    extent = np.array(size)
    if (np.abs(points / extent - 0.5) > 0.5 + BORDER_TOLERANCE).any():
        raise _build_bounds_error(points, size, point_set.name)
    pixels_per_unit = read_pixels_per_unit(point_set.image) or 1
    if pixels_per_unit < MIN_PIXELS_PER_UNIT:
        return
    # Physical coordinates fit the image once converted, and are then better centred in it.
    converted = points * pixels_per_unit
    offset = np.linalg.norm(points.mean(axis=0) - extent / 2)
    converted_offset = np.linalg.norm(converted.mean(axis=0) - extent / 2)
    if (converted <= extent + 1).all() and converted_offset < offset:
        raise UserError(
            f"the points of {point_set.name} appear to be in the physical units of "
            f"{point_set.image}, expected pixels: multiply them by {pixels_per_unit:.6g}. "
            "If they are in pixels, save the image without its spatial calibration"
        )


def _build_bounds_error(points: Points, size: tuple[int, int], name: object) -> UserError:
    left, top = points.min(axis=0)
    right, bottom = points.max(axis=0)
    return UserError(
        f"the points of {name} are not in the pixels of its {size[0]} x {size[1]} image: "
        f"x runs from {left:.4g} to {right:.4g}, and y from {top:.4g} to {bottom:.4g}. "
        "Convert physical units to pixels, with the origin at the top left"
    )
