"""The proposal generators. Each yields rounds of proposals, sorted best first, for one problem."""

from collections.abc import Callable, Iterator

import numpy as np
from scipy.sparse import csr_array

from hnn_lightning.arrays import Indices, Reals
from hnn_lightning.estimation import options
from hnn_lightning.estimation.congruence import propose_congruent_simplices
from hnn_lightning.estimation.hashing import propose_by_hashing
from hnn_lightning.estimation.hypothesis import ANGLE_TOLERANCE, Hypothesis, Proposal
from hnn_lightning.estimation.problem import Problem
from hnn_lightning.estimation.verification import SAMPLE_SIZE, LocalPoses, verify_poses
from hnn_lightning.geometry.fitting import fit_linear
from hnn_lightning.geometry.point_cloud import PointCloud, compute_squared_norms
from hnn_lightning.geometry.robust_fitting import fit_robust_transform
from hnn_lightning.geometry.transforms import make_reflection, make_rotation_grid

Rounds = Iterator[list[Proposal]]
ProposalGenerator = Callable[[Problem], Rounds]

GIVEN_MATCHES_LLR = 10.0  # assigned to proposals from known matches and from features
MAX_KNOWN_ORIGINS = 4
MAX_FEATURE_QUERIES = 2000  # source points whose nearest descriptors are looked up
CONSISTENCY_NEIGHBOURS = 8  # of a tentative match, in each set
MIN_CONSISTENCY_MATCHES = 40  # among fewer, unrelated matches share neighbours too
CLUSTER_NEIGHBOURS = 6  # of a point, itself included, in the graph whose components are clusters
ROTATION_COUNT = 24
MAX_WHITENING_RATIO = 50  # of the longest to the shortest principal axis
WHITENING_EXPONENTS = (1, 0.75, 0.5)
# Anisotropic scale factors, each with its number of directions. "smooth" tries only the first.
STRETCHES = ((1.5, 6), (2.2, 10), (3.2, 16))
MIN_RESIDUAL_FRACTION = 0.2  # of the source, for a second motion


def propose_from_known_matches(problem: Problem) -> Rounds:
    """Propose the pose of all known matches, and poses of frames at a few of them."""
    known = problem.known_matches
    if len(known) > problem.dimensions:
        yield _fit_matches(problem, *known.T)
    if len(known) > 1:
        source = problem.source.points[known[:, 0]]
        target = problem.target.points[known[:, 1]]
        parities = np.array(problem.motion.parities)
        weights = np.ones((len(parities), len(known)))
        linear, _ = fit_linear("similarity", source, target, weights, parities)
        poses = LocalPoses(linear, source[[0] * len(linear)], target[[0] * len(linear)])
        yield verify_poses(poses, problem.source, problem.target, problem.motion)
    for origin_pair in known[:MAX_KNOWN_ORIGINS]:
        clouds = problem.source, problem.target
        yield propose_by_hashing(*clouds, problem.motion, options.COARSE_VOTING, origin_pair[None])


def propose_from_features(problem: Problem) -> Rounds:
    """Propose the poses of ever fewer, more distinctive, mutual nearest descriptors."""
    if not problem.appearance:
        return
    n = len(problem.source)
    queries = np.arange(0, n, -(-n // MAX_FEATURE_QUERIES))
    rows, columns = problem.appearance.find_mutual_neighbours(queries)
    count = len(rows)
    while count > problem.dimensions + 1:
        keep = np.arange(count)
        if count >= MIN_CONSISTENCY_MATCHES:
            source_neighbours, target_neighbours = (
                PointCloud(points).find_nearest(points, CONSISTENCY_NEIGHBOURS + 1)[1][:, 1:]
                for points in (
                    problem.source.points[rows[keep]],
                    problem.target.points[columns[keep]],
                )
            )
            shared = (source_neighbours[:, :, None] == target_neighbours[:, None]).sum(axis=(1, 2))
            keep = keep[shared >= (4 if count < 5 * MIN_CONSISTENCY_MATCHES else 3)]
        if len(keep) > problem.dimensions + 1:
            yield _fit_matches(problem, rows[keep], columns[keep])
        count //= 3


def _fit_matches(problem: Problem, rows: Indices, columns: Indices) -> list[Proposal]:
    """Return the proposal of the correspondences that move together, if most of them do."""
    source = problem.source.points[rows]
    target = problem.target.points[columns]
    weights = np.ones(len(rows))
    transform = fit_robust_transform("similarity", source, target, weights, problem.motion.mirror)
    errors = compute_squared_norms(transform(source) - target)
    is_inlier = errors <= (25 if len(rows) >= SAMPLE_SIZE else 6) * np.median(errors) + 1e-20
    linear = transform.compute_jacobian(source.mean(axis=0))
    is_coherent = 4 * np.median(errors) < target.var(axis=0).sum()
    if is_inlier.sum() < 3 or not (is_coherent and problem.motion.allows_rotation(linear)):
        return []
    return [Proposal(rows[is_inlier], columns[is_inlier], linear, GIVEN_MATCHES_LLR)]


def propose_from_neighbourhoods(problem: Problem) -> Rounds:
    """Propose by geometric hashing with a fine tolerance, and then with a coarse one."""
    clouds = problem.source, problem.target
    yield propose_by_hashing(*clouds, problem.motion, options.FINE_VOTING)
    max_poses = min(options.COARSE_VOTING.max_poses, 2 * len(problem.target) + 16)
    voting = options.COARSE_VOTING._replace(max_poses=max_poses)
    yield propose_by_hashing(*clouds, problem.motion, voting)


def propose_from_moments(problem: Problem) -> Rounds:
    """Align the whole sets under a rotation grid: by their outer points, and by central ones."""
    source = problem.source
    linear = make_moment_maps(problem)
    linear = linear[problem.motion.allows_rotation(linear, ANGLE_TOLERANCE)]
    centres = (np.tile(cloud.centre, (len(linear), 1)) for cloud in (source, problem.target))
    radii = compute_squared_norms(source.points[source.inlier_indices] - source.centre)
    outer_rows = source.inlier_indices[np.argsort(-radii)[:SAMPLE_SIZE]]
    poses = LocalPoses(linear, *centres)
    proposals = verify_poses(
        poses, source, problem.target, problem.motion, outer_rows, allow_affine=False
    )
    # The moments, unlike a hash, leave few poses in which to find a coincidence.
    bonus = np.log(len(problem.target))
    yield [p._replace(log_likelihood_ratio=p.log_likelihood_ratio + bonus) for p in proposals]
    if problem.motion.linear_type == "affine":
        yield propose_at_centres(problem, linear)


def propose_from_clusters(problem: Problem) -> Rounds:
    """Hash the centroids of separate clusters, since a pose from one cluster misses the others."""
    from scipy.sparse.csgraph import connected_components

    centroids = []
    for cloud in problem.source, problem.target:
        neighbours = cloud.find_nearest(cloud.points, CLUSTER_NEIGHBOURS)[1]
        starts = np.arange(0, neighbours.size + 1, neighbours.shape[1])
        graph = csr_array((np.ones(neighbours.size), neighbours.ravel(), starts), (len(cloud),) * 2)
        count, labels = connected_components(graph)
        if count <= problem.dimensions:
            return
        sums = np.column_stack([np.bincount(labels, axis) for axis in cloud.points.T])
        centroids.append(PointCloud(sums / np.bincount(labels)[:, None]))
    source, target = centroids
    candidates = propose_by_hashing(source, target, problem.motion, options.COARSE_VOTING)
    poses = LocalPoses(
        np.array([p.linear for p in candidates]),
        np.array([source.points[p.rows].mean(axis=0) for p in candidates]),
        np.array([target.points[p.columns].mean(axis=0) for p in candidates]),
    )
    rows = problem.source.sample(SAMPLE_SIZE)
    yield verify_poses(poses, problem.source, problem.target, problem.motion, rows)


def propose_for_low_overlap(problem: Problem) -> Rounds:
    """Propose by geometric hashing of large neighbourhoods, of which few points need be shared."""
    if len(problem.source) > options.COARSE_VOTING.source_neighbours + 1:
        clouds = problem.source, problem.target
        yield propose_by_hashing(*clouds, problem.motion, options.LOW_OVERLAP_VOTING)


def propose_under_affine_maps(problem: Problem) -> Rounds:
    """Hash after whitening both sets, fully or partially, and after stretching the source."""
    motion = problem.motion
    if motion.linear_type != "affine":
        return
    clouds = problem.source, problem.target
    is_smooth = motion.transform_type == "smooth"
    if _can_whiten(problem):
        for exponent in WHITENING_EXPONENTS[: 1 if is_smooth else None]:
            maps = [axes.T / sizes**exponent @ axes for sizes, axes in (c.axes for c in clouds)]
            yield _hash_mapped_sets(problem, maps[0], maps[1], options.COARSE_VOTING)
    identity = np.eye(problem.dimensions)
    for factor, count in STRETCHES[: 1 if is_smooth else None]:
        rotations = make_rotation_grid(problem.dimensions, 2 * count)
        for direction in (rotations @ problem.source.axes[1])[:count, -1]:
            stretch = identity + (factor - 1) * np.outer(direction, direction)
            yield _hash_mapped_sets(problem, stretch, identity, options.STRETCHED_VOTING)


def _hash_mapped_sets(
    problem: Problem, source_map: Reals, target_map: Reals, voting: options.VotingOptions
) -> list[Proposal]:
    source = PointCloud(problem.source.points @ source_map)
    target = PointCloud(problem.target.points @ target_map)
    inverse = np.linalg.inv(target_map)
    # Each of the many maps is another chance for a coincidence.
    penalty = np.log(STRETCHES[-1][1])
    return [
        Proposal(rows, columns, source_map @ linear @ inverse, llr - penalty)
        for rows, columns, linear, llr in propose_by_hashing(source, target, problem.motion, voting)
    ]


def propose_residual_motion(problem: Problem, hypothesis: Hypothesis) -> Rounds:
    """Hash the points that a hypothesis leaves unmatched."""
    rows = np.flatnonzero(hypothesis.matches < 0)
    if len(rows) < max(6, MIN_RESIDUAL_FRACTION * len(problem.source)):
        return
    columns = np.setdiff1d(np.arange(len(problem.target)), hypothesis.matches)
    clouds = PointCloud(problem.source.points[rows]), PointCloud(problem.target.points[columns])
    # An exact fit may be one of hot pixels, beside a motion with far more noise.
    for voting in (options.FINE_VOTING, options.COARSE_VOTING)[: 1 + (hypothesis.noise < 1e-4)]:
        proposals = propose_by_hashing(*clouds, problem.motion, voting)
        yield [p._replace(rows=rows[p.rows], columns=columns[p.columns]) for p in proposals]


def propose_at_centres(problem: Problem, linear: Reals) -> list[Proposal]:
    """Map the source's central point onto the target's two, under each of (k, d, d) maps."""
    source = problem.source
    target = problem.target
    linear = linear[problem.motion.allows_rotation(linear, ANGLE_TOLERANCE)]
    origin = source.points[source.find_nearest(source.centre, 1)[1]]
    positions = (origin - source.centre) @ linear + target.centre
    columns = target.find_nearest(positions[:, 0], 2)[1]
    linear = linear.repeat(columns.shape[1], axis=0)
    poses = LocalPoses(linear, origin.repeat(len(linear), axis=0), target.points[columns.ravel()])
    return verify_poses(poses, source, target, problem.motion)


def make_moment_maps(problem: Problem) -> Reals:
    """Return (k, d, d) maps that give the source the target's size and, if allowed, covariance."""
    source_sizes, source_axes = problem.source.axes
    target_sizes, target_axes = problem.target.axes
    rotations = make_allowed_rotations(problem, ROTATION_COUNT)
    scale = float(np.linalg.norm(target_sizes) / np.linalg.norm(source_sizes))
    scale = 1 if problem.motion.preserves_scale else scale
    maps = [
        scale * source_axes.T @ rotations @ target_axes,
        scale * make_allowed_rotations(problem, 1),
    ]
    if problem.motion.linear_type == "affine" and _can_whiten(problem):
        maps.append(
            source_axes.T / source_sizes @ rotations @ (target_sizes[:, None] * target_axes)
        )
    return np.concatenate(maps)


def make_allowed_rotations(problem: Problem, count: int) -> Reals:
    """Return `make_rotation_grid` in each allowed handedness, as (k, d, d)."""
    d = problem.dimensions
    flips = [make_reflection(d, 0 if mirrored else -1) for mirrored in problem.motion.parities]
    return np.concatenate([flip @ make_rotation_grid(d, count) for flip in flips])


def _can_whiten(problem: Problem) -> bool:
    all_sizes = problem.source.axes[0], problem.target.axes[0]
    return all(MAX_WHITENING_RATIO * sizes[0] > sizes[-1] for sizes in all_sizes)


# These cannot reveal a symmetry, so the search never stops right after them.
GIVEN_GENERATORS: tuple[ProposalGenerator, ...] = (
    propose_from_known_matches,
    propose_from_features,
)
FAST_GENERATORS: tuple[ProposalGenerator, ...] = (propose_from_neighbourhoods,)
SLOW_GENERATORS: tuple[ProposalGenerator, ...] = (
    propose_from_moments,
    propose_from_clusters,
    propose_congruent_simplices,
    propose_for_low_overlap,
    propose_under_affine_maps,
)
