"""Statistics that tell two matchings of a repeating pattern apart.

Both are then far more likely than unrelated sets, and the difference of their likelihoods is noise
that grows with n. What repetition does not explain is outlines, shared gaps and irregularities.
"""

import numpy as np
from scipy.spatial import ConvexHull
from scipy.special import ive

from hnn_lightning.arrays import Mask, Points
from hnn_lightning.estimation.hypothesis import Hypothesis
from hnn_lightning.estimation.likelihood import MIN_NOISE
from hnn_lightning.estimation.problem import Problem
from hnn_lightning.geometry.point_cloud import compute_squared_norms

OUTLINE_MARGIN = 0.3  # in spacings
COMPARISON_COUNT = 7


def compare_hypotheses(problem: Problem, hypothesis: Hypothesis, leader: Hypothesis) -> list[float]:
    """Return COMPARISON_COUNT statistics; signed ones are positive if `hypothesis` is better."""
    target = problem.target
    both = hypothesis, leader
    # Each is (2, point count), for the hypothesis and the leader.
    rows = np.array([h.matches >= 0 for h in both])
    columns = np.array([np.isin(np.arange(len(target)), h.matches, kind="table") for h in both])
    any_rows = rows.any(axis=0)
    any_columns = columns.any(axis=0)
    outside_rows = np.zeros_like(rows)
    outside_columns = np.zeros_like(columns)
    margin = OUTLINE_MARGIN * np.median(target.spacing[any_columns])
    for index, positions in enumerate(h.positions for h in both):
        lost = any_rows & ~rows[index]
        outside_rows[index, lost] = _is_outside(positions[lost], target.points[any_columns], margin)
        lost = any_columns & ~columns[index]
        outside_columns[index, lost] = _is_outside(target.points[lost], positions[any_rows], margin)
    outside_counts = outside_rows.sum(axis=1) + outside_columns.sum(axis=1)

    # The points that only one of the two matches, although they are inside the other's outline.
    gaps = np.array(
        [
            (matched & ~matched[::-1] & ~outside[::-1]).sum(axis=1)
            for matched, outside in ((rows, outside_rows), (columns, outside_columns))
        ]
    )
    gap_statistic = 0.0
    for winner, sign in (0, 1), (1, -1):
        if (excess := (gaps[:, winner] - gaps[:, 1 - winner]).min()) > 0:
            # Under the null, the difference of two counts has a Skellam distribution. Over one
            # region they count the gaps that coincide, and over two regions all gaps.
            expected = 2 * gaps[:, winner].prod() / max(h.match_count for h in both)
            if outside_counts.max() > 3:
                excess *= 2
                expected = gaps.sum()
            gap_statistic = sign * max(
                0, -np.log(ive(excess, expected) * (2 * excess + 2) + 1e-300)
            )

    shared = rows.all(axis=0)
    errors, leader_errors = (
        compute_squared_norms(h.positions[shared] - target.points[h.matches[shared]]) for h in both
    )
    floor = (10 * MIN_NOISE * target.spacing[hypothesis.matches[shared]]) ** 2
    improvements = (leader_errors - errors) / (leader_errors + errors + floor)
    total = improvements.sum()
    return [
        *np.log1p(outside_counts),
        np.arcsinh(outside_counts[1] - outside_counts[0]),
        float(np.arcsinh(gap_statistic / 4)),
        float(np.arcsinh(total * abs(total) / (improvements @ improvements + 1e-9) / 8)),
        total / max(len(improvements), 1),
        hypothesis.unmatched_fraction - leader.unmatched_fraction,
    ]


def _is_outside(points: Points, hull_points: Points, margin: float) -> Mask:
    if not len(points):
        return np.zeros(0, bool)
    steps = np.eye(points.shape[1]) * margin / 100  # so that collinear points have a hull too
    vertices = np.vstack([hull_points, hull_points[0] + steps, hull_points[-1] - steps])
    planes = ConvexHull(vertices, qhull_options="QJ").equations
    plane_distances = points @ planes[:, :-1].T + planes[:, -1]
    box_distances = np.maximum(hull_points.min(axis=0) - points, points - hull_points.max(axis=0))
    return np.maximum(plane_distances.max(axis=1), box_distances.max(axis=1)) > margin
