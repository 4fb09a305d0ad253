"""Search the orbit of the best hypothesis under a pattern's rotations and translations."""

import functools
import math

import numpy as np

from hnn_lightning.estimation import proposals
from hnn_lightning.estimation.hypothesis import Hypothesis, Proposal
from hnn_lightning.estimation.problem import Problem
from hnn_lightning.estimation.search import Search
from hnn_lightning.estimation.verification import LocalPoses, verify_poses
from hnn_lightning.geometry.point_cloud import PointCloud, compute_squared_norms

MAX_ROTATIONS = 24
MAX_CLIMBING_STEPS = 5
CLIMBING_FRACTION = 0.93  # of the highest match count, from which another rotation is climbed
SUBLATTICE_MARGIN = 0.25  # of `unmatched_fraction`, above which a hypothesis skips lattice points
SIGNATURE_NEIGHBOURS = 5
LOW_NOISE = 0.05  # in spacings
# Above this noise, in spacings, even the true pose's proposal may be as weak as the next value.
HIGH_NOISE = 0.065
HIGH_NOISE_MIN_LLR = -8.0


def search_symmetry_orbit(search: Search, best: Hypothesis) -> None:
    """If the pattern repeats, add each rotation's best translation, and its neighbours."""
    problem = search.problem
    weak_llr = search.options.weak_llr
    shift_count = 3**problem.dimensions
    shifted = _propose_translations(problem, best, shift_count, origin_count=1)
    search.refine_proposals([p for p in shifted if p.log_likelihood_ratio > weak_llr], 2)
    has_alternative = any(
        other.log_likelihood_ratio > max(0, best.log_likelihood_ratio / 10)
        and not other.is_disjoint_from(best)
        for other in search.hypotheses
        if other is not best
    )
    # No translation reveals a ring's symmetry, and all votes may have gone to one rotation.
    is_precise = best.noise < LOW_NOISE
    if not (
        has_alternative or (is_precise and _has_repeated_signatures(problem.target, best.noise))
    ):
        return

    is_noisy = best.noise > HIGH_NOISE
    min_llr = HIGH_NOISE_MIN_LLR if is_noisy else search.options.min_proposal_llr
    # A translated alternative is unmatched along an edge, which would be mistaken for a warp.
    allow_warp = best.is_warp or not is_precise or problem.motion.transform_type == "projective"

    def refine(candidates: list[Proposal], max_count: int) -> list[Hypothesis]:
        kept = [proposal for proposal in candidates if proposal.log_likelihood_ratio > min_llr]
        return search.refine_proposals(
            kept, max_count, allow_warp=allow_warp, skip_weak=not is_noisy
        )

    rotated = proposals.make_allowed_rotations(problem, MAX_ROTATIONS) @ best.linear
    maps = np.concatenate([proposals.make_moment_maps(problem), rotated])
    rotations = _select_distinct_maps(proposals.propose_at_centres(problem, maps))
    strong = [
        p for p in rotations if 4 * p.log_likelihood_ratio > rotations[0].log_likelihood_ratio
    ]
    strong.sort(key=functools.partial(_measure_covariance_error, problem))
    cube_symmetry_count = 2**problem.dimensions * math.factorial(problem.dimensions)
    starts = refine(rotations, MAX_ROTATIONS) + refine(strong[:cube_symmetry_count], len(strong))
    for start in dict.fromkeys([best, *starts]):
        for _ in range(MAX_CLIMBING_STEPS):
            centred = _propose_translations(problem, start, 1, align_centres=True)
            moved = max([start, *refine(centred, len(centred))], key=lambda h: h.match_count)
            if moved is start:
                break
            start = moved

    visited: list[Hypothesis] = []
    for mirrored in problem.motion.parities:
        for _ in range(MAX_CLIMBING_STEPS):
            peak = _find_unvisited_peak(search, best, visited, mirrored=mirrored)
            max_count = max((hypothesis.match_count for hypothesis in visited), default=0)
            min_count = max_count + 1 if mirrored else CLIMBING_FRACTION * max_count
            if not peak or peak.match_count < min_count:
                break
            neighbours = refine(_propose_translations(problem, peak, shift_count), 2 * shift_count)
            visited += [peak, *(h for h in neighbours if h.match_count < peak.match_count)]


def _find_unvisited_peak(
    search: Search, best: Hypothesis, visited: list[Hypothesis], *, mirrored: bool
) -> Hypothesis | None:
    """Return the hypothesis with the most matches, other than one onto a sublattice."""
    hypotheses = [
        hypothesis
        for hypothesis in search.hypotheses
        if hypothesis.mirrored == mirrored
        and hypothesis.log_likelihood_ratio > search.options.weak_llr
    ]
    strong = [h for h in hypotheses if 2 * h.log_likelihood_ratio > best.log_likelihood_ratio]
    limit = min((h.unmatched_fraction for h in strong), default=1) + SUBLATTICE_MARGIN
    unvisited = [h for h in hypotheses if h.unmatched_fraction <= limit and h not in visited]
    return max(unvisited, key=lambda hypothesis: hypothesis.match_count, default=None)


def _has_repeated_signatures(cloud: PointCloud, noise: float) -> bool:
    """Return whether many points have the same neighbour distances as some other point."""
    if len(cloud) <= 2 * SIGNATURE_NEIGHBOURS:
        return False
    sample = cloud.points[cloud.sample(64)]
    distances = cloud.find_nearest(sample, SIGNATURE_NEIGHBOURS + 1)[0][:, 1:]
    differences = np.abs(distances[:, None] - distances).max(axis=2) / distances[:, :1]
    repeat_counts = (differences < np.clip(4 * noise, 0.01, 0.06)).sum(axis=1) - 1
    return bool((repeat_counts > 0).mean() > 0.4)


def _measure_covariance_error(problem: Problem, proposal: Proposal) -> float:
    source, target = (
        sizes[:, None] * axes for sizes, axes in (problem.source.axes, problem.target.axes)
    )
    mapped = source @ proposal.linear
    return float(np.linalg.norm(mapped.T @ mapped - target.T @ target))


def _propose_translations(
    problem: Problem,
    hypothesis: Hypothesis,
    count: int,
    origin_count: int = 3,
    *,
    align_centres: bool = False,
) -> list[Proposal]:
    """Translate a hypothesis onto `count` neighbouring points, optionally of the target's centre.

    There are several origins, since the point onto which one of them should map may be missing.
    """
    source = problem.source
    target = problem.target
    positions = hypothesis.positions
    rows = np.flatnonzero(hypothesis.matches >= 0)
    rows = rows[np.argsort(compute_squared_norms(source.points[rows] - source.centre))]
    rows = rows[:origin_count]
    neighbours = source.find_nearest(source.points[rows[0]], 16)[1]
    offsets = source.points[neighbours] - source.points[rows[0]]
    residuals = positions[neighbours] - positions[rows[0]] - offsets @ hypothesis.linear
    local_linear = hypothesis.linear + np.linalg.lstsq(offsets, residuals, rcond=0.1)[0]
    shift = target.centre - positions[source.inlier_indices].mean(axis=0) if align_centres else 0
    columns = target.find_nearest(positions[rows] + shift, count)[1]
    origins, ranks = np.nonzero(columns != hypothesis.matches[rows, None])
    linear = np.tile(local_linear, (len(origins), 1, 1))
    poses = LocalPoses(linear, source.points[rows[origins]], target.points[columns[origins, ranks]])
    return verify_poses(poses, source, target, problem.motion)


def _select_distinct_maps(candidates: list[Proposal]) -> list[Proposal]:
    """Return the proposals whose linear map differs from those of all earlier ones."""
    maps = np.array([proposal.linear.ravel() for proposal in candidates])
    is_new = np.ones(len(candidates), bool)
    selected = []
    while is_new.any():
        index = int(is_new.argmax())
        selected.append(candidates[index])
        is_new &= compute_squared_norms(maps - maps[index]) > 0.04 * compute_squared_norms(maps)
    return selected
