"""The coordinate frames of a network's input points."""

from typing import Literal

from hnn_lightning.arrays import Points
from hnn_lightning.geometry.scale import compute_diameter, rescale_exactly

Frame = Literal["raw", "separate", "target"]


def normalise(source: Points, target: Points, frame: Frame, scale: float) -> tuple[Points, Points]:
    """Convert the (n, d) `source` and the (m, d) `target` to `frame`, then multiply by `scale`.

    The frames are:
        raw: The input coordinates.
        separate: Each set is centred on its mean and divided by its diameter.
        target: Both use the target's mean and diameter, preserving relative position and size.
    """
    if frame == "raw" or not source.shape[1]:
        return source * scale, target * scale
    source_reference = source if frame == "separate" else target
    return _convert_points(source, source_reference, scale), _convert_points(target, target, scale)


def _convert_points(points: Points, reference: Points, scale: float) -> Points:
    points, reference = rescale_exactly(points, reference)
    return (points - reference.mean(axis=0)) * (scale / compute_diameter(reference))
