"""Convert a posterior into a `Match` between the input rows, with notes for the user."""

import numpy as np
from scipy.sparse import csr_array

from hnn_lightning.arrays import Indices, Points
from hnn_lightning.core.assignment import solve_assignment
from hnn_lightning.core.match import Match, MatchStatus
from hnn_lightning.estimation.posterior import Posterior
from hnn_lightning.estimation.problem import Problem
from hnn_lightning.geometry.point_cloud import PointCloud, compute_squared_norms

ASSIGNMENT_CHUNK_SIZE = 256  # rows per linear sum assignment
DISTANCE_WEIGHT = 1e-3  # of a squared distance against a probability, to break ties


def decode_posterior(posterior: Posterior) -> Match:
    """Match the entries above 0.5, which form a matching, and with `match_all` the other rows."""
    problem = posterior.inputs.problem
    conditional = _expand_copies(problem, posterior.marginalise_matches())
    status = posterior.classify_outcome()
    best = posterior.best
    # Among many symmetric alternatives, `soft` shows those listed; none of them becomes a match.
    is_periodic = (
        status == MatchStatus.AMBIGUOUS
        and best is not None
        and best.network_logit is None
        and not problem.match_all
        and conditional.data.max(initial=0) <= 0.5
    )
    soft = conditional * (1.0 if is_periodic else posterior.related_probability)
    entries = (conditional if problem.match_all else soft).tocoo()
    is_match = entries.data > 0.5 + 1e-6
    indices = np.full(soft.shape[0], -1)
    indices[entries.row[is_match]] = entries.col[is_match]
    if problem.match_all:
        positions = best.positions if best else problem.source.points
        positions = positions[problem.source_copies.point_indices]
        target = problem.target.points[problem.target_copies.point_indices]
        _assign_remaining_rows(indices, conditional, positions, target)
    if status == MatchStatus.UNIQUE and not (soft.data > 0.5).any():
        status = MatchStatus.NO_MATCH
    notes = _write_notes(posterior, status)
    mirrored = bool(best and best.mirrored)
    return Match.of(
        soft, indices, notes=notes, status=status, mirrored=mirrored, is_calibrated=True
    )


def _expand_copies(problem: Problem, distinct: csr_array) -> csr_array:
    """Pair the k-th copy of each source point with the k-th copy of its candidates."""
    entries = distinct.tocoo()
    source_rows, source_starts = problem.source_copies
    target_rows, target_starts = problem.target_copies
    counts = np.minimum(np.diff(source_starts)[entries.row], np.diff(target_starts)[entries.col])
    copy_indices = np.arange(counts.sum()) - (counts.cumsum() - counts).repeat(counts)
    rows = source_rows[source_starts[entries.row].repeat(counts) + copy_indices]
    columns = target_rows[target_starts[entries.col].repeat(counts) + copy_indices]
    shape = len(source_rows), len(target_rows)
    return csr_array((entries.data.repeat(counts), (rows, columns)), shape)


def _assign_remaining_rows(
    indices: Indices, soft: csr_array, positions: Points, target: Points
) -> None:
    """Fill each -1 in `indices` with a free column: by probability, and then by distance."""
    remaining = np.flatnonzero(indices < 0)
    free = np.setdiff1d(np.arange(len(target)), indices)
    remaining = remaining[np.argsort(positions[remaining, 0])]
    # Rows without any plausible candidate, in numbers that would take long, get any free column.
    if len(remaining) > 20 * ASSIGNMENT_CHUNK_SIZE and not (indices >= 0).any():
        indices[remaining] = free[: len(remaining)]
        return
    for start in range(0, len(remaining), ASSIGNMENT_CHUNK_SIZE):
        rows = remaining[start : start + ASSIGNMENT_CHUNK_SIZE]
        cloud = PointCloud(target[free])
        # The neighbours of each row, and enough other columns for a complete assignment.
        nearby = cloud.find_nearest(positions[rows], 16)[1]
        nearby = np.union1d(nearby, cloud.find_nearest(positions[rows[:1]], len(rows))[1])
        distances = compute_squared_norms(positions[rows, None] - cloud.points[nearby])
        scores = soft[rows][:, free[nearby]].toarray() - DISTANCE_WEIGHT * np.log1p(distances)
        chosen = nearby[solve_assignment(scores)]
        indices[rows] = free[chosen]
        free = np.delete(free, chosen)


def _write_notes(posterior: Posterior, status: MatchStatus) -> tuple[str, ...]:
    motion = posterior.inputs.problem.motion
    options = ["known_matches for points whose correspondence is certain"]
    if not motion.upright:
        options.insert(0, "upright=True if both sets have about the same orientation")
    if status == MatchStatus.MULTIPLE_MOTIONS:
        count = posterior.other_motion_mask.sum()
        return (
            f"Another {count:,} points move together in a different way, "
            "and are left unmatched. To match those, remove the points that are matched now.",
        )
    if status == MatchStatus.AMBIGUOUS:
        return (
            "Several matchings fit about equally well, as they do if a pattern is symmetric or "
            f"repeats itself. To decide, pass {', or '.join(options)}.",
        )
    if status == MatchStatus.UNIQUE:
        return ()
    if motion.transform_type == "smooth":
        options.append('transform="rigid" for equal scales or "affine" for a strong stretch')
    return (
        "No matching stands out from chance. Independent samples of one surface have no "
        f"correspondences. If there are some, pass {', or '.join(options)}.",
    )
