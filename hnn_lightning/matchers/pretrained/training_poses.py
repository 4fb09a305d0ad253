"""The labelled pose candidates that the network trains on, drawn like those of inference."""

import numpy as np
from numpy.random import Generator

from hnn_lightning.core.pairs import PointPair
from hnn_lightning.estimation import poses
from hnn_lightning.estimation.hashing import propose_by_hashing
from hnn_lightning.estimation.hypothesis import MAX_UPRIGHT_ANGLE, MotionConstraints, Proposal
from hnn_lightning.estimation.options import COARSE_VOTING, EstimatorOptions
from hnn_lightning.estimation.poses import PoseCandidate
from hnn_lightning.geometry.point_cloud import PointCloud, compute_squared_norms
from hnn_lightning.geometry.transforms import make_reflection, sample_rotation
from hnn_lightning.models.refiner import MAX_MATCH_ALL_POINTS

LabelledPose = tuple[PoseCandidate, bool]  # and whether it is near the true pose

# A pose is near the true one within these angles, or these distances in RMS radii.
NEAR_ANGLE = np.radians(24)
NEAR_ANGLE_3D = np.radians(35)
NEAR_FITTED_DISTANCE = 0.4
NEAR_DISTANCE = 0.75
# The probability of each case.
UPRIGHT_PROBABILITY = 0.45
MATCH_ALL_PROBABILITY = 0.65
FALSE_MATCH_ALL_PROBABILITY = 0.3
FITTED_PROBABILITY = 0.2
WRONG_POSE_PROBABILITY = 0.45
TRUE_POSE_PROBABILITY_3D = 0.12
MIN_MIRROR_MATCHES = 20
# Divided by the point count, since small sets have the most plausible wrong poses and cost least.
START_BUDGET = 1500
WRONG_POSE_BUDGET = 40
MAX_WRONG_POSES = 3


def sample_training_poses(pair: PointPair) -> list[LabelledPose]:
    """Draw one pose in 2-D. In 3-D, draw one near the truth, followed by wrong ones."""
    rng = np.random.default_rng(pair.seed)
    rows = np.flatnonzero(pair.truth >= 0)
    identity = PoseCandidate.from_points(pair.source, pair.target)
    is_3d = len(identity.linear) == 3
    true_pose = None
    if len(rows) >= 3:
        truth = Proposal(rows, pair.truth[rows], identity.linear, 0)
        if is_3d and _is_mirrored(identity, truth):
            identity = identity._replace(source=identity.source @ make_reflection(3))
        true_pose = identity.fit_proposal(truth)
    match_all = bool((pair.truth != -1).all() and rng.random() < MATCH_ALL_PROBABILITY)
    is_rotated = true_pose and identity.measure_angle(true_pose) > MAX_UPRIGHT_ANGLE
    upright = rng.random() < UPRIGHT_PROBABILITY and not is_rotated
    identity = identity._replace(match_all=match_all, upright=upright)
    if is_3d:
        return _sample_poses_3d(identity, true_pose, rng)
    return [_sample_pose_2d(identity, true_pose, rng)]


def _is_mirrored(identity: PoseCandidate, truth: Proposal) -> bool:
    """Microscopes differ in the direction of their z axis."""
    errors = []
    for proposal in truth, truth._replace(linear=make_reflection(3)):
        positions = identity.fit_proposal(proposal).positions[truth.rows]
        errors.append(compute_squared_norms(positions - identity.target[truth.columns]).sum())
    return len(truth.rows) >= MIN_MIRROR_MATCHES and bool(errors[1] < errors[0] / 2)


def _sample_pose_2d(
    identity: PoseCandidate, true_pose: PoseCandidate | None, rng: Generator
) -> LabelledPose:
    def label_pose(pose: PoseCandidate, max_distance: float) -> LabelledPose:
        return pose, bool(true_pose and pose.measure_distance(true_pose) < max_distance)

    if rng.random() < FITTED_PROBABILITY:
        clouds = PointCloud(identity.source), PointCloud(identity.target)
        motion = MotionConstraints("smooth", identity.upright, mirror=False)
        proposals = propose_by_hashing(*clouds, motion, COARSE_VOTING._replace(max_poses=64))
        min_llr = EstimatorOptions.min_proposal_llr
        proposals = [proposal for proposal in proposals if proposal.log_likelihood_ratio > min_llr]
        if fitted := poses.fit_poses(identity, proposals):
            return label_pose(fitted[rng.integers(len(fitted))], NEAR_FITTED_DISTANCE)
    if identity.upright:
        upright_poses = poses.make_upright_poses_2d(identity)
        index = rng.integers(len(upright_poses)) * (rng.random() < 0.7)
        return label_pose(upright_poses[index], NEAR_DISTANCE if index else np.inf)
    near: list[PoseCandidate] = []
    far: list[PoseCandidate] = []
    for pose in poses.make_rotated_poses_2d(identity, np.eye(2)):
        (near if true_pose and pose.measure_angle(true_pose) < NEAR_ANGLE else far).append(pose)
    if near and rng.random() > WRONG_POSE_PROBABILITY:
        return near[rng.integers(len(near))], True
    far.sort(key=PoseCandidate.measure_chamfer_distance)  # hard negatives first
    return far[int(len(far) * rng.random() ** 2.5)], False


def _sample_poses_3d(
    identity: PoseCandidate, true_pose: PoseCandidate | None, rng: Generator
) -> list[LabelledPose]:
    is_scan = len(identity.source) > MAX_MATCH_ALL_POINTS
    claims_match_all = is_scan and rng.random() < FALSE_MATCH_ALL_PROBABILITY
    identity = identity._replace(match_all=identity.match_all or claims_match_all, upright=False)

    def is_near(pose: PoseCandidate) -> bool:
        if not true_pose or pose.measure_angle(true_pose) >= NEAR_ANGLE_3D:
            return False
        return pose.measure_distance(true_pose) < NEAR_DISTANCE

    samples = []
    size = len(identity.target)
    wrong_count = 1
    if true_pose:
        start = true_pose.linear / true_pose.scale @ sample_rotation(3, rng, NEAR_ANGLE)
        (pose,) = poses.register_poses(identity, start[None], 1)
        if rng.random() < TRUE_POSE_PROBABILITY_3D or not is_near(pose):
            pose = identity._replace(linear=true_pose.linear, translation=true_pose.translation)
        samples.append((pose, True))
        wrong_count = min(MAX_WRONG_POSES, int(WRONG_POSE_BUDGET / size + rng.random()))
    if wrong_count:
        starts = rng.permutation(poses.make_start_rotations_3d(identity, mirrored=False))
        starts = starts[: START_BUDGET // size + 2]
        registered = poses.register_poses(identity, starts, wrong_count + 1)
        samples += [(pose, False) for pose in registered if not is_near(pose)][:wrong_count]
    return samples
