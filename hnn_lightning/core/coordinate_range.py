"""The range of coordinates that a network without normalisation was trained on."""

from collections.abc import Iterable
from typing import NamedTuple

import numpy as np

from hnn_lightning.arrays import Points
from hnn_lightning.errors import UserError
from hnn_lightning.geometry.scale import compute_rms_radius

TOLERANCE = 2.0  # the factor by which a point set may exceed the range


class CoordinateRange(NamedTuple):
    """Bounds on point sets, in the units of the network's input."""

    min_radius: float  # RMS distance of a set's points from its centroid
    max_radius: float
    max_offset: float  # distance of the centroid from the origin

    @classmethod
    def from_point_sets(cls, point_sets: Iterable[Points]) -> "CoordinateRange":
        """Return the smallest range that contains all of these (n, d) arrays."""
        radii, offsets = zip(*map(_measure_radius_and_offset, point_sets), strict=True)
        return cls(min(radii), max(radii), max(offsets))

    def merge_range(self, other: "CoordinateRange | None") -> "CoordinateRange":
        """Return the smallest range that contains both."""
        other = other or self
        return CoordinateRange(
            min(self.min_radius, other.min_radius),
            max(self.max_radius, other.max_radius),
            max(self.max_offset, other.max_offset),
        )

    def check_points(self, points: Points, name: str) -> None:
        """Raise a UserError if the (n, d) `points` are far outside the range of method `name`."""
        radius, offset = _measure_radius_and_offset(points)
        offset_limit = max(self.max_offset, self.max_radius)
        if not (
            self.min_radius / TOLERANCE <= radius <= self.max_radius * TOLERANCE
            and offset <= offset_limit * TOLERANCE
        ):
            raise UserError(
                f"{name} was trained with frame=raw on point sets of RMS radius "
                f"{self.min_radius:.3g} to {self.max_radius:.3g}, centred within "
                f"{self.max_offset:.3g} of the origin, got radius {radius:.3g} at distance "
                f"{offset:.3g}: centre and scale the points to that range, or train with "
                "model.frame=separate"
            )


@np.errstate(over="ignore", invalid="ignore")
def _measure_radius_and_offset(points: Points) -> tuple[float, float]:
    return compute_rms_radius(points), float(np.linalg.norm(points.mean(axis=0)))
