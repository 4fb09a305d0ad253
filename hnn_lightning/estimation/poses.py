"""The pose candidates from which the network starts."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from hnn_lightning.arrays import Points, Reals
from hnn_lightning.estimation.hypothesis import MotionConstraints, Proposal
from hnn_lightning.estimation.registration import register_sets
from hnn_lightning.geometry import transforms
from hnn_lightning.geometry.fitting import fit_linear
from hnn_lightning.geometry.point_cloud import PointCloud, compute_squared_norms
from hnn_lightning.geometry.scale import standardise_points

ROTATION_COUNT = 12
MAX_FITTED_POSES = 4
DUPLICATE_DISTANCE = 0.2  # between two poses, in RMS radii
UPRIGHT_ANGLE = 0.35  # radians, by which upright sets are tilted
# If an upright source may be a part of the target, it is also scaled down and moved off centre.
PART_SCALE = 0.85
PART_TRANSLATIONS = 0.35 * transforms.make_rotation_grid(2, 6)[:, 0]


class PoseCandidate(NamedTuple):
    """Two centred sets of RMS radius 1, and the similarity `source @ linear + translation`."""

    source: Points
    target: Points
    match_all: bool
    upright: bool
    linear: Reals
    translation: Reals
    is_fitted: bool = False  # to a proposal's matches

    @classmethod
    def from_points(
        cls, source: Points, target: Points, *, match_all: bool = False, upright: bool = False
    ) -> "PoseCandidate":
        """Return the identity pose. In 3-D, both sets are rotated into the target's axes."""
        source = standardise_points(source)
        target = standardise_points(target)
        d = source.shape[1]
        basis = PointCloud(target).axes[1].T if d == 3 else np.eye(d)
        return cls(source @ basis, target @ basis, match_all, upright, np.eye(d), np.zeros(d))

    @property
    def positions(self) -> Points:
        """The transformed source, (n, d)."""
        return self.source @ self.linear + self.translation

    @property
    def scale(self) -> float:
        """The similarity's scale factor."""
        return float(np.hypot.reduce(self.linear[0])) + 1e-12

    def measure_angle(self, other: "PoseCandidate") -> float:
        """Return the angle between the two rotations, in radians."""
        return float(transforms.compute_rotation_angle(self.linear.T @ other.linear))

    def measure_distance(self, other: "PoseCandidate") -> float:
        """Return the RMS distance between the poses' positions, in RMS radii under `other`."""
        squares = compute_squared_norms(self.positions - other.positions)
        return float(np.sqrt(squares.mean()) / other.scale)

    def measure_chamfer_distance(self) -> float:
        """Return the mean distance of a position from the target, in its RMS radii."""
        squares = compute_squared_norms(self.positions[:, None] - self.target).min(axis=1)
        return float(np.sqrt(squares).mean() / self.scale)

    def fit_proposal(self, proposal: Proposal) -> "PoseCandidate":
        """Return the candidate with the similarity that fits the proposal's matches."""
        matches = self.source[proposal.rows], self.target[proposal.columns]
        weights = np.ones(len(proposal.rows))
        linear, translation = fit_linear("similarity", *matches, weights, proposal.mirrored)
        return self._replace(linear=linear, translation=translation, is_fitted=True)


def generate_poses(
    identity: PoseCandidate, proposals: Sequence[Proposal], count: int, *, mirrored: bool
) -> list[PoseCandidate]:
    """Return up to `count` poses: of whole sets for deformations, and of proposals for parts."""
    fitted = fit_poses(identity, [p for p in proposals if p.mirrored == mirrored])
    if len(identity.linear) == 3:
        fitted = fitted[: count // 4]
        starts = make_start_rotations_3d(identity, mirrored=mirrored)
        return register_poses(identity, starts, count - len(fitted)) + fitted
    flips = [transforms.make_reflection(2, axis) for axis in ((0, 1) if mirrored else (-1,))]
    if identity.upright:
        upright_poses = make_upright_poses_2d(identity)
        poses = [
            pose._replace(linear=flip @ pose.linear) for flip in flips for pose in upright_poses
        ]
    else:
        poses = make_rotated_poses_2d(identity, flips[0])
    poses += fitted
    if len(poses) > count:
        poses.sort(key=PoseCandidate.measure_chamfer_distance)
    return poses[:count]


def make_rotated_poses_2d(identity: PoseCandidate, flip: Reals) -> list[PoseCandidate]:
    """Return evenly spaced rotations after `flip`, the first of which aligns the long axes."""
    source_angle, target_angle = (
        np.angle(((points @ [1, 1j]) ** 2).sum()) / 2
        for points in (identity.source @ flip, identity.target)
    )
    alignment = flip @ transforms.make_rotation(target_angle - source_angle)
    rotations = transforms.make_rotation_grid(2, ROTATION_COUNT)
    return [identity._replace(linear=alignment @ rotation) for rotation in rotations]


def make_upright_poses_2d(identity: PoseCandidate) -> list[PoseCandidate]:
    """Return small rotations and, unless all points correspond, translations."""
    angles = 0, UPRIGHT_ANGLE, -UPRIGHT_ANGLE
    poses = [identity._replace(linear=transforms.make_rotation(angle)) for angle in angles]
    if identity.match_all and len(identity.source) == len(identity.target):
        return poses
    part = identity._replace(linear=PART_SCALE * np.eye(2))
    return poses + [part._replace(translation=translation) for translation in PART_TRANSLATIONS]


def make_start_rotations_3d(identity: PoseCandidate, *, mirrored: bool) -> Reals:
    """Return the (k, 3, 3) rotations from which two sets are registered."""
    if not identity.upright:
        flip = transforms.make_reflection(3, 0 if mirrored else -1)
        rotations = transforms.make_rotation_grid(3, ROTATION_COUNT)
        return PointCloud(identity.source).axes[1].T @ flip @ rotations
    tilts = [transforms.make_rotation(UPRIGHT_ANGLE, axis) for axis in [*np.eye(3), *-np.eye(3)]]
    flips = [transforms.make_reflection(3, axis) for axis in (range(3) if mirrored else [-1])]
    return np.array([flip @ tilt for flip in flips for tilt in [np.eye(3), *tilts]])


def register_poses(identity: PoseCandidate, starts: Reals, count: int) -> list[PoseCandidate]:
    """Return up to `count` poses that registration reaches from (k, 3, 3) rotations, best first."""
    linear, translations = register_sets(identity.source, identity.target, starts, count)
    is_allowed = MotionConstraints(upright=identity.upright).allows_rotation(linear, UPRIGHT_ANGLE)
    poses = [
        identity._replace(linear=linear[index], translation=translations[index])
        for index in np.flatnonzero(is_allowed)
    ]
    return poses or [identity._replace(linear=starts[0])]


def fit_poses(identity: PoseCandidate, proposals: Sequence[Proposal]) -> list[PoseCandidate]:
    """Return the distinct poses of the best proposals."""
    poses: list[PoseCandidate] = []
    for proposal in sorted(proposals, key=lambda proposal: -proposal.log_likelihood_ratio):
        if len(poses) == MAX_FITTED_POSES:
            break
        pose = identity.fit_proposal(proposal)
        if all(pose.measure_distance(other) > DUPLICATE_DISTANCE for other in poses):
            poses.append(pose)
    return poses
