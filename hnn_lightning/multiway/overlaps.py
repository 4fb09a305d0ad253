"""Guided matching of sets that overlap only in part, such as the tiles of a mosaic.

Once all sets are aligned in one frame, their positions show which sets overlap, and which points
coincide, also where an overlap is too small for a matcher that must search for the transform.
"""

from collections.abc import Iterable, Sequence
from typing import NamedTuple

import numpy as np
from scipy.sparse import coo_array

from hnn_lightning.arrays import Points
from hnn_lightning.core.assignment import compute_match_marginals
from hnn_lightning.core.inputs import MIN_POINTS
from hnn_lightning.core.match import Match
from hnn_lightning.geometry.point_cloud import MIN_LENGTH, PointCloud, compute_squared_norms
from hnn_lightning.geometry.scale import compute_rms_radius, standardise_points
from hnn_lightning.geometry.transforms import Transform
from hnn_lightning.multiway.pairing import Edge, Matches, has_overlap
from hnn_lightning.multiway.shape_model import DEGREES_OF_FREEDOM

MIN_OVERLAP_OFFSET = 0.5  # RMS radii; square tiles have it if they overlap by less than 60%
NEIGHBOUR_SET_COUNT = 26  # as many as adjoin a tile of a 3-D grid
CANDIDATE_COUNT = 3  # nearest points of the other set


class Overlaps(NamedTuple):
    """What the sets' positions imply for pairs of sets."""

    votes: dict[Edge, coo_array]  # (n, m) probabilities of the points that coincide
    unexplained: set[Edge]  # the sets overlap, but most points in the overlap do not coincide
    contradicted: set[Edge]  # the given match pairs points that are far apart


def has_partial_overlaps(matches: Iterable[Match]) -> bool:
    """Return whether the matched points of most overlapping pairs are off-centre in both sets."""
    offsets = []
    for match in filter(has_overlap, matches):
        rows = np.flatnonzero(match.indices >= 0)
        if not match.pair or len(rows) < MIN_POINTS:
            continue
        source = standardise_points(match.pair.source)[rows]
        target = standardise_points(match.pair.target)[match.indices[rows]]
        offsets.append(min(np.linalg.norm(points.mean(axis=0)) for points in (source, target)))
    return bool(offsets and np.median(offsets) > MIN_OVERLAP_OFFSET)


def predict_overlaps(
    sets: Sequence[Points], transforms: Sequence[Transform | None], matches: Matches
) -> Overlaps:
    """Compare each aligned set with the sets whose centres are nearest to its own.

    Args:
        sets: (n_i, d) points.
        transforms: From each set to the common frame, or None if the set's pose is unknown.
        matches: Pairs with at least one match each, whose residuals give the noise.
    """
    clouds = _align_sets(sets, transforms)
    contradicted = set()
    squared_residuals = []
    for (a, b), match in matches.items():
        if a in clouds and b in clouds:
            rows = np.flatnonzero(match.indices >= 0)
            offsets = clouds[a].points[rows] - clouds[b].points[match.indices[rows]]
            squared_residuals.append(np.median(compute_squared_norms(offsets)))
            if squared_residuals[-1] > compute_rms_radius(clouds[a].points) ** 2:
                contradicted.add((a, b))
    overlaps = Overlaps({}, set(), contradicted)
    if not squared_residuals:
        return overlaps
    variance = float(np.median(squared_residuals)) / sets[0].shape[1] + MIN_LENGTH**2
    centres = PointCloud(np.array([cloud.centre for cloud in clouds.values()]))
    _, nearest = centres.find_nearest(centres.points, NEIGHBOUR_SET_COUNT + 1)
    neighbours = zip(clouds, np.array(list(clouds))[nearest].tolist(), strict=True)
    for a, b in sorted({(min(a, b), max(a, b)) for a, row in neighbours for b in row if a != b}):
        votes, overlap_count = _match_by_position(clouds[a], clouds[b], variance)
        if votes.nnz:
            overlaps.votes[a, b] = votes
        if overlap_count > 2 * max(votes.nnz, MIN_POINTS):
            overlaps.unexplained.add((a, b))
    return overlaps


def _align_sets(
    sets: Sequence[Points], transforms: Sequence[Transform | None]
) -> dict[int, PointCloud]:
    """Return, by index, the sets that have a finite image in the common frame, scaled to size 1."""
    aligned = {
        index: points
        for index, transform in enumerate(transforms)
        if transform and np.isfinite(points := transform(sets[index])).all()
    }
    if not aligned:
        return {}
    all_points = standardise_points(np.concatenate(list(aligned.values())))
    ends = np.cumsum(list(map(len, aligned.values())))
    return dict(zip(aligned, map(PointCloud, np.split(all_points, ends[:-1])), strict=True))


def _match_by_position(
    source: PointCloud, target: PointCloud, variance: float
) -> tuple[coo_array, int]:
    """Return the (n, m) probabilities above 0.5, and the number of source points in the overlap.

    Residuals follow Student's t distribution, whose squared scale is `variance` per coordinate.
    """
    distances, candidates = target.find_nearest(source.points, CANDIDATE_COUNT)
    exponent = -(DEGREES_OF_FREEDOM + source.points.shape[1]) / 2
    odds = (1 + distances**2 / (DEGREES_OF_FREEDOM * variance)) ** exponent
    probabilities = compute_match_marginals(
        odds * target.compute_peak_ratio(candidates, np.array(variance)), candidates
    )
    rows, choices = np.nonzero(probabilities > 0.5)
    entries = probabilities[rows, choices], (rows, candidates[rows, choices])
    is_in_overlap = distances[:, 0] < target.spacing[candidates[:, 0]] / 2
    return coo_array(entries, (len(source), len(target))), int(is_in_overlap.sum())
