"""Geometric hashing: find poses that map a source neighbourhood onto a target neighbourhood.

A point and d - 1 neighbours define a frame, in which the other neighbours have coordinates that
are invariant to similarities. A source and a target frame with equal coordinates vote for a pose.
"""

import itertools

import numpy as np
from scipy.sparse import csr_array

from hnn_lightning.arrays import Indices, Reals
from hnn_lightning.estimation.hypothesis import ANGLE_TOLERANCE, MotionConstraints, Proposal
from hnn_lightning.estimation.options import VotingOptions
from hnn_lightning.estimation.verification import LocalPoses, verify_poses
from hnn_lightning.geometry.point_cloud import MIN_LENGTH, PointCloud, compute_squared_norms
from hnn_lightning.geometry.transforms import make_reflection

HASH_RADIUS = 1.5  # in lengths of a frame's first axis
MAX_TARGET_ENTRIES = 8_000_000  # neighbours in all target frames
VOTES_PER_CHUNK = 2_000_000


def propose_by_hashing(
    source: PointCloud,
    target: PointCloud,
    motion: MotionConstraints,
    options: VotingOptions,
    origin_pairs: Indices | None = None,
) -> list[Proposal]:
    """Return the verified poses of the pairs of frames with the most votes, best first.

    The frames' origins are sampled, unless `origin_pairs` gives (k, 2) source and target indices.
    """
    n, d = source.points.shape
    m = len(target)
    source_count = min(options.source_neighbours, n - 1)
    # A larger target may be a denser one, in which the same neighbours have higher ranks.
    scaled_count = options.target_neighbours * (1 if m < 1.5 * n else m / n)
    scaled_count = min(scaled_count, options.max_target_neighbours, (MAX_TARGET_ENTRIES / m) ** 0.5)
    target_count = int(min(m - 1, max(options.target_neighbours, scaled_count)))
    missing_count = options.source_neighbours - source_count
    ranks = sorted({max(0, rank - missing_count) for rank in options.axis_ranks})
    source_axes = [[(rank - axis) % source_count for axis in range(d - 1)] for rank in ranks]
    target_axes = list(itertools.permutations(range(target_count), d - 1))

    collision_probability = (2 * options.tolerance / HASH_RADIUS) ** d / 3
    collision_probability *= 3 * options.tolerance if motion.preserves_scale else 1
    target_entries = len(target_axes) * target_count  # per origin
    source_entries = len(source_axes) * len(motion.parities) * source_count
    votes_per_pair = source_entries * target_entries * collision_probability
    pair_count = min(options.shared_origins * m, options.max_votes / votes_per_pair)
    origins = source.sample(int(np.sqrt(pair_count / 2)) + 1 if m > 300 else options.shared_origins)
    target_origins = target.sample(
        int(min(pair_count / len(origins), MAX_TARGET_ENTRIES / target_entries)) + 1
    )
    if origin_pairs is not None:
        origins, target_origins = origin_pairs.T
    cost = len(target_origins) * (votes_per_pair * len(origins) + 4 * target_entries)
    chunk_count = min(len(target_origins), 1 + int(cost / VOTES_PER_CHUNK))

    bases, coordinates = _build_frames(source, origins, source_count, source_axes)
    flips = [make_reflection(d, d - 1 if mirrored else -1) for mirrored in motion.parities]
    bases = np.concatenate([bases @ flip for flip in flips])
    coordinates = np.concatenate([coordinates @ flip for flip in flips])
    origins = np.tile(origins.repeat(len(source_axes)), len(flips))
    table = _hash_frames(bases, coordinates, options, motion, interpolate=True).T.tocsr()
    source_mass = table.sum(axis=0)

    count = options.max_poses * (4 if motion.limits_rotation else 1)
    chunk_results = []
    for chunk in np.array_split(target_origins, chunk_count):
        target_bases, coordinates = _build_frames(target, chunk, target_count, target_axes)
        cells = _hash_frames(target_bases, coordinates, options, motion, interpolate=False)
        votes = cells @ table
        expected_votes = collision_probability / 2**d * cells.sum(axis=1)
        votes.data -= expected_votes.repeat(np.diff(votes.indptr)) * source_mass[votes.indices]
        best = np.flatnonzero(votes.data > 0.4 * votes.data.max(initial=0))
        if len(best) > count:
            best = best[np.argpartition(-votes.data[best], count)[:count]]
        frames = np.searchsorted(votes.indptr, best, "right") - 1
        columns = chunk[frames // len(target_axes)]
        chunk_results.append((votes.data[best], votes.indices[best], columns, target_bases[frames]))
    scores, frames, columns, target_bases = map(np.concatenate, zip(*chunk_results, strict=True))
    best = np.argsort(-scores, kind="stable")[:count]
    bases = bases[frames[best]]
    linear = bases @ target_bases[best].mT / compute_squared_norms(bases[:, :, 0])[:, None, None]
    allowed = np.flatnonzero(motion.allows_rotation(linear, ANGLE_TOLERANCE))[: options.max_poses]
    best = best[allowed]
    source_origins = source.points[origins[frames[best]]]
    poses = LocalPoses(linear[allowed], source_origins, target.points[columns[best]])
    return verify_poses(poses, source, target, motion, allow_affine=False)


def _build_frames(
    cloud: PointCloud, origins: Indices, neighbour_count: int, axis_ranks: list
) -> tuple[Reals, Reals]:
    """Return each frame's orthogonal basis, (f, d, d) in columns, and its neighbours, (f, k, d)."""
    centres = cloud.points[origins]
    neighbours = cloud.find_nearest(centres, neighbour_count + 1)[1][:, 1:]
    offsets = cloud.points[neighbours] - centres[:, None]
    d = centres.shape[1]
    ranks = np.array(axis_ranks)
    units = offsets[:, ranks]  # (origins, frames, d - 1, d)
    lengths = np.sqrt(compute_squared_norms(units[..., :1, :]))[..., None] + MIN_LENGTH
    for axis in range(d - 1):  # Gram-Schmidt
        unit = units[..., axis, :]
        for previous in np.moveaxis(units[..., :axis, :], -2, 0):
            unit -= (unit * previous).sum(-1, keepdims=True) * previous
        unit /= np.sqrt(compute_squared_norms(unit))[..., None] + MIN_LENGTH
    # The last axis completes a right-handed frame.
    last = units[..., ::-1] * (-1, 1) if d == 2 else np.cross(units[..., :1, :], units[..., 1:, :])
    units = np.concatenate([units, last], axis=-2).mT
    coordinates = offsets[:, None] @ (units / lengths)
    # The first axis's own neighbour has the same coordinates in every frame, so it gets no vote.
    coordinates[:, np.arange(len(ranks)), ranks[:, 0]] = 10 * HASH_RADIUS
    return (units * lengths).reshape(-1, d, d), coordinates.reshape(-1, neighbour_count, d)


def _hash_frames(
    bases: Reals,
    coordinates: Reals,
    options: VotingOptions,
    motion: MotionConstraints,
    *,
    interpolate: bool,
) -> csr_array:
    """Return (frames, cells) weights: each neighbour's grid cell, or all the cells around it."""
    is_inside = compute_squared_norms(coordinates) < HASH_RADIUS**2
    counts = is_inside.sum(axis=1)
    keys = (coordinates[is_inside] + HASH_RADIUS) / options.tolerance
    width = int(2 * HASH_RADIUS / options.tolerance) + 3
    if motion.preserves_scale:
        log_lengths = np.log(compute_squared_norms(bases[:, :, 0]) + MIN_LENGTH**2) / 2
        scale_keys = (log_lengths / options.tolerance).repeat(counts) % (width - 2)
        keys = np.column_stack([keys, scale_keys])
    strides = width ** np.arange(keys.shape[1])
    if interpolate:
        corners = np.array(list(itertools.product((0, 1), repeat=keys.shape[1])))
        floors = keys.astype(int)
        weights = np.sqrt((1 - np.abs((keys - floors)[:, None] - corners)).prod(axis=-1)).ravel()
        cells = (floors @ strides)[:, None] + corners @ strides
        counts = counts * len(corners)
    else:
        # Frames with many neighbours would otherwise collect the most coincidental votes.
        weights = ((counts + 10.0) ** -0.5).repeat(counts)
        cells = (keys + 0.5).astype(int) @ strides
    cell_count = min(width ** keys.shape[1], 2**20 + 7)  # the cells of a finer grid collide
    entries = weights.astype("f4"), cells.ravel() % cell_count, np.append(0, counts.cumsum())
    return csr_array(entries, (len(bases), cell_count))
