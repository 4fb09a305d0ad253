"""The network as a refiner: its budget, its input, and its output as hypotheses."""

from typing import NamedTuple

import numpy as np

from hnn_lightning.arrays import Indices, Reals
from hnn_lightning.estimation.hypothesis import Hypothesis
from hnn_lightning.estimation.likelihood import CANDIDATE_COUNT
from hnn_lightning.estimation.options import EstimatorOptions
from hnn_lightning.estimation.poses import PoseCandidate, generate_poses
from hnn_lightning.estimation.problem import Problem
from hnn_lightning.estimation.search import Search
from hnn_lightning.geometry.fitting import fit_linear
from hnn_lightning.geometry.point_cloud import compute_squared_norms

HANDEDNESS_ITERATIONS = 4  # of reweighted least squares, so that wrong matches do not decide
MAX_FULL_MIRROR_SIZE = 32  # target points, above which the second handedness gets half the poses


class NetworkInput(NamedTuple):
    """One pair's n x m points without far outliers, under poses of one handedness."""

    poses: list[PoseCandidate]
    appearance_ratios: Reals | None  # (models, n, m), from `Appearance.compute_ratios`
    known_matches: Indices  # (k, 2)


class NetworkOutput(NamedTuple):
    """The network's matchings under the k most promising poses."""

    probabilities: Reals  # (k, n, m)
    confidence_logits: Reals  # (k,), without the features' part
    appearance_gains: Reals  # (k,)


def estimate_pose_cost(n: int, m: int) -> int:
    """Return the network's relative cost for one pose of n x m points."""
    return 10 * n * m + 3 * (n * n + m * m)


def count_network_poses(n: int, m: int, options: EstimatorOptions) -> int:
    """Return the pose budget, which falls with the size so that no size is far the slowest."""
    sizes = options.full_network_size, options.max_network_size
    low, high = (np.log(estimate_pose_cost(size, size)) for size in sizes)
    exponent = (high - np.log(estimate_pose_cost(n, m))) / (high - low)
    return round(options.max_network_poses ** min(exponent, 1)) if exponent >= 0 else 0


def build_network_input(search: Search, pose_count: int, *, mirrored: bool) -> NetworkInput:
    """Return up to `pose_count` poses, which include those of the search's best proposals."""
    problem = search.problem
    rows = problem.source.inlier_indices
    columns = problem.target.inlier_indices
    row_indices = np.full(len(problem.source), -1)
    row_indices[rows] = np.arange(len(rows))
    column_indices = np.full(len(problem.target), -1)
    column_indices[columns] = np.arange(len(columns))
    renumbered = (
        proposal._replace(rows=row_indices[proposal.rows], columns=column_indices[proposal.columns])
        for proposal in search.proposals
    )
    proposals = [p for p in renumbered if min(p.rows.min(), p.columns.min()) >= 0]
    identity = PoseCandidate.from_points(
        problem.source.points[rows],
        problem.target.points[columns],
        match_all=problem.match_all and len(rows) <= len(columns),
        upright=problem.motion.upright,
    )
    if mirrored != problem.motion.parities[0] and len(columns) > MAX_FULL_MIRROR_SIZE:
        pose_count = max(1, pose_count // 2)
    ratios = None
    if problem.appearance:
        ratios = problem.appearance.compute_ratios()[:, rows][:, :, columns]
    known_rows, known_columns = problem.known_matches.T
    known = np.column_stack([row_indices[known_rows], column_indices[known_columns]])
    poses = generate_poses(identity, proposals, pose_count, mirrored=mirrored)
    return NetworkInput(poses, ratios, known[(known >= 0).all(axis=1)])


def convert_network_output(
    problem: Problem, output: NetworkOutput, *, mirrored: bool
) -> list[Hypothesis]:
    """Return each matching of an allowed handedness, with the positions of a similarity."""
    source = problem.source.points
    target = problem.target
    soft = np.zeros((len(output.probabilities), len(source), len(target)))
    soft[:, problem.source.inlier_indices[:, None], target.inlier_indices] = output.probabilities
    soft /= np.maximum(soft.sum(axis=1, keepdims=True), 1)
    candidates = np.argsort(-soft, axis=2)[..., :CANDIDATE_COUNT]
    probabilities = np.take_along_axis(soft, candidates, axis=2)
    matched = target.points[candidates[..., 0]]
    weights = probabilities[..., 0] + 1e-30
    parities = np.array([mirrored, not mirrored])[:, None]
    fit_weights = weights[None].repeat(2, axis=0)
    fits = []
    for _ in range(HANDEDNESS_ITERATIONS):
        linear, translations = fit_linear("similarity", source, matched, fit_weights, parities)
        fits.append((linear, source @ linear + translations[..., None, :]))
        squares = compute_squared_norms(fits[-1][1] - matched) + 1e-12
        errors = np.exp((weights * np.log(squares)).sum(axis=2) / weights.sum(axis=1))
        fit_weights = weights / (1 + squares / errors[..., None]) ** 2
    linear, positions = fits[0]
    # The network can fold a set over. For a flat set, both handednesses fit alike.
    is_folded = 4 * errors[1] < errors[0]
    hypotheses = [
        Hypothesis(
            positions=positions[parity, index],
            candidates=candidates[index],
            probabilities=probabilities[index],
            in_view=np.ones(len(source), bool),
            linear=linear[parity, index],
            appearance_gain=output.appearance_gains[index],
            network_logit=output.confidence_logits[index],
        )
        for index, parity in enumerate(is_folded.astype(int))
    ]
    return [h for h in hypotheses if h.mirrored in problem.motion.parities]
