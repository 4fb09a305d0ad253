"""RANSAC over congruent simplices, for sets of equal scale.

Unlike hashing, it needs no neighbourhood to be shared, so the source may be a thin sample.
"""

from collections.abc import Iterator

import numpy as np

from hnn_lightning.estimation.hypothesis import ANGLE_TOLERANCE, Proposal
from hnn_lightning.estimation.problem import Problem
from hnn_lightning.estimation.verification import INITIAL_SAMPLE_SIZE, LocalPoses, verify_poses
from hnn_lightning.geometry.fitting import fit_linear
from hnn_lightning.geometry.point_cloud import compute_squared_norms

SIMPLEX_COUNT = 10  # of the source, one per round
CORNER_RANKS = [0, 4, 3]  # among the neighbours of a simplex's first corner, itself included
TARGET_NEIGHBOURS = 64
MAX_TARGET_ORIGINS = 2000
LENGTH_TOLERANCE = 0.12  # in target spacings
MAX_POSES = 20_000  # per round
VERIFIED_POSES = 96


def propose_congruent_simplices(problem: Problem) -> Iterator[list[Proposal]]:
    """Map d source points onto all target points at the same distances, and verify the best."""
    source = problem.source
    target = problem.target
    motion = problem.motion
    # In a target of the source's density, hashing finds the same poses sooner.
    if (
        not motion.preserves_scale
        or len(source) < INITIAL_SAMPLE_SIZE
        or len(target) < 2 * len(source)
    ):
        return
    tolerance = LENGTH_TOLERANCE * np.median(target.spacing)
    origins = target.sample(MAX_TARGET_ORIGINS)
    neighbours = target.points[target.find_nearest(target.points[origins], TARGET_NEIGHBOURS)[1]]
    for row in source.sample(2 * SIMPLEX_COUNT)[:SIMPLEX_COUNT]:  # from the central half
        points = source.points[source.find_nearest(source.points[row], INITIAL_SAMPLE_SIZE)[1]]
        corners = points[CORNER_RANKS[: problem.dimensions]]
        simplices = neighbours[:, :1]  # (k, corners so far, d)
        origin_indices = np.arange(len(origins))
        for count in range(1, len(corners)):
            candidates = neighbours[origin_indices]
            lengths = np.sqrt(compute_squared_norms(candidates[:, :, None] - simplices[:, None]))
            errors = np.abs(lengths - np.linalg.norm(corners[count] - corners[:count], axis=1))
            kept, ranks = np.argwhere(errors.max(axis=2) < tolerance)[:MAX_POSES].T
            simplices = np.concatenate([simplices[kept], candidates[kept, ranks, None]], axis=1)
            origin_indices = origin_indices[kept]
        mirrored = np.repeat(motion.parities, len(simplices))
        simplices = np.tile(simplices, (len(motion.parities), 1, 1))
        weights = np.ones(simplices.shape[:2])
        linear, translations = fit_linear("rigid", corners, simplices, weights, mirrored)
        positions = points @ linear + translations[:, None]
        scores = np.exp(-((target.find_closest(positions)[0] / tolerance) ** 2) / 8).sum(axis=1)
        best = np.argsort(-scores * motion.allows_rotation(linear, ANGLE_TOLERANCE))[
            :VERIFIED_POSES
        ]
        poses = LocalPoses(linear[best], np.tile(points[0], (len(best), 1)), positions[best, 0])
        yield verify_poses(poses, source, target, motion)
