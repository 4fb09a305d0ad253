"""The pretrained matcher's trainable form: its network's input, loss and inference."""

import itertools
from collections.abc import Sequence
from typing import Annotated, Any, NamedTuple

import numpy as np
import torch
from pydantic import Field, PositiveInt, validate_call
from torch import Tensor
from torch.nn import functional

from hnn_lightning.arrays import Reals
from hnn_lightning.core.appearance import score_appearance
from hnn_lightning.core.pairs import PointPair
from hnn_lightning.estimation.network_refiner import NetworkInput, NetworkOutput
from hnn_lightning.estimation.poses import PoseCandidate
from hnn_lightning.matchers.pretrained.base import EstimatorMatcher
from hnn_lightning.matchers.pretrained.training_poses import sample_training_poses
from hnn_lightning.models.factored import PaddedSet
from hnn_lightning.models.learned import Criterion, LearnedMatcher
from hnn_lightning.models.network import PADDING_LOGIT, add_dustbin_column
from hnn_lightning.models.refiner import HEAD_COUNT, PosedPairs, Refiner, RefinerState
from hnn_lightning.models.threads import use_threads
from hnn_lightning.validation import STRICT, Dimensions

MAX_COORDINATE = 1e3  # in RMS radii of the source; farther target points are clipped
PRUNING_STEP = 3  # the core step before which each pair's pose candidates are pruned
MAX_SURVIVING_POSES = 4  # per pair, after pruning
FINAL_APPEARANCE_WEIGHT = 0.6  # below 1, since the previous steps have already used the features
KNOWN_MATCH_LOGIT = 30.0
CONFIDENCE_LOSS_WEIGHT = 0.7
RANKING_LOSS_WEIGHT = 0.6
# The accuracies that map to confidence labels of 0 and 1, by dimensionality. Dense 3-D sets are
# often only half correct under the true pose.
CONFIDENCE_ACCURACY_RANGES = {2: (0.35, 0.75), 3: (0.2, 0.6)}


class TrainingPoses(NamedTuple):
    """A training batch, with one or more pose candidates per pair."""

    posed_pairs: PosedPairs
    is_near_truth: Tensor  # (poses,), whether each pose is near the true one
    pair_indices: Tensor  # (poses,), the index of each pose's pair
    first_pose_indices: Tensor  # (poses,), the index of that pair's first pose


class Pretrained(EstimatorMatcher, LearnedMatcher):
    """The estimator with a trainable network, `refiner`.

    It follows each pair's assumptions. The constructor gives untrained weights;
    `get_matcher("pretrained")` loads the bundled ones. docs/matching.md explains how it works.

    Args:
        core_steps: The number of times that the network refines the matching under a pose.
        width: The channels of each candidate match.
        pair_channels: The channels of the second-order messages, a multiple of 4.
        dimensions: The points' dimensionality, 2 or 3.
    """

    needs_double = True

    @validate_call(config=STRICT)
    def __init__(
        self,
        *,
        core_steps: PositiveInt = 6,
        width: PositiveInt = 48,
        pair_channels: Annotated[int, Field(gt=0, multiple_of=HEAD_COUNT)] = 24,
        dimensions: Dimensions = 2,
    ) -> None:
        super().__init__()
        self.core_steps = core_steps
        self.width = width
        self.dimensions = (dimensions,)
        self.refiner = Refiner(width, pair_channels, dimensions)

    @property
    def wants_processes(self) -> bool:
        """True on the CPU. On a GPU, each process would need a separate context."""
        return self.device.type == "cpu"

    def prepare(self, pairs: Sequence[PointPair], training: bool = False) -> Any:
        """Return the estimator's state or, for training, a `TrainingPoses`."""
        if not training:
            return super().prepare(pairs)
        samples_by_pair = [sample_training_poses(pair) for pair in pairs]
        candidates, is_near_truth = zip(*itertools.chain(*samples_by_pair), strict=True)
        pose_counts = torch.tensor([len(samples) for samples in samples_by_pair])
        pair_indices = torch.repeat_interleave(pose_counts)
        first_pose_indices = (pose_counts.cumsum(0) - pose_counts)[pair_indices]
        return TrainingPoses(
            _apply_poses(candidates), torch.tensor(is_near_truth), pair_indices, first_pose_indices
        )

    def forward(self, posed_pairs: PosedPairs) -> tuple[Tensor, Tensor]:
        """Refine the matching under each pose, without pruning or side information.

        Returns:
            The (1 + steps, poses, n, m + 1) logits, and the (steps, poses) confidence logits.
        """
        states = [self.refiner.encode_pairs(posed_pairs)]
        for step in range(self.core_steps):
            states.append(self.refiner.apply_step(states[-1], step))
        logits = torch.stack([state.logits for state in states])
        return logits, torch.stack([state.confidence_logits for state in states[1:]])

    def loss(
        self, inputs: TrainingPoses, truth: Tensor, mask: Tensor, criterion: Criterion
    ) -> Tensor:
        """Return `criterion` on the poses near the true one, plus all poses' confidence losses."""
        logits, confidence_logits = self(inputs.posed_pairs)
        truth = truth[inputs.pair_indices]
        mask = mask[inputs.pair_indices]

        # The confidence head learns to predict the accuracy of the network's final matching.
        labels = self._compute_confidence_labels(logits[-1], truth)
        confidence_loss = functional.binary_cross_entropy_with_logits(
            confidence_logits, labels.expand_as(confidence_logits)
        )
        ranking_loss = _compute_ranking_loss(confidence_logits, labels, inputs.first_pose_indices)

        truth, mask = add_dustbin_column(truth, mask)
        row_mask = mask[..., 0] & inputs.is_near_truth.unsqueeze(1)
        truth = truth.masked_fill(~row_mask, -1)
        mask = (logits[0] > PADDING_LOGIT / 2) & row_mask.unsqueeze(2)
        matching_loss = criterion(logits, truth, mask)
        return (
            matching_loss
            + CONFIDENCE_LOSS_WEIGHT * confidence_loss
            + RANKING_LOSS_WEIGHT * ranking_loss
        )

    def _compute_confidence_labels(self, logits: Tensor, truth: Tensor) -> Tensor:
        """Return each pose's accuracy under (poses, n, m + 1) `logits`, rescaled to [0, 1]."""
        correct_counts = (logits[..., :-1].argmax(-1) == truth).sum(1)
        accuracy = correct_counts / (truth >= 0).sum(1).clamp(min=1)
        low, high = CONFIDENCE_ACCURACY_RANGES[self.dimensions[0]]
        return ((accuracy - low) / (high - low)).clamp(0, 1)

    def run_network(self, inputs: Sequence[NetworkInput]) -> list[NetworkOutput]:
        """Refine each pair's pose candidates: all until PRUNING_STEP, and then only the best."""
        with torch.no_grad(), use_threads(1):  # a second thread saves at most a tenth
            return self._refine_poses(inputs)

    def _refine_poses(self, inputs: Sequence[NetworkInput]) -> list[NetworkOutput]:
        pose_counts = [len(pair.poses) for pair in inputs]
        posed_pairs = _apply_poses([pose for pair in inputs for pose in pair.poses])
        state = self.refiner.encode_pairs(self.move_to_device(posed_pairs))
        for step in range(self.core_steps):
            state, gains = _add_side_information(state, inputs, pose_counts, is_final=False)
            if step == PRUNING_STEP:
                state, pose_counts = _prune_poses(state, inputs, gains)
            state = self.refiner.apply_step(state, step)
        state, gains = _add_side_information(state, inputs, pose_counts, is_final=True)

        probabilities = state.logits.double().softmax(-1).cpu().numpy()
        confidence_logits = state.confidence_logits.double().cpu().numpy()
        outputs = []
        for pair, poses in zip(inputs, _list_pose_ranges(pose_counts), strict=True):
            soft = probabilities[poses, : len(pair.poses[0].source), : len(pair.poses[0].target)]
            outputs.append(NetworkOutput(soft, confidence_logits[poses], gains[poses]))
        return outputs


def _compute_ranking_loss(
    confidence_logits: Tensor, labels: Tensor, first_pose_indices: Tensor
) -> Tensor:
    """Return a pairwise logistic loss between each pose and the first pose of its pair.

    Of two plausible poses, only a direct comparison teaches which is better.
    """
    label_margins = labels[first_pose_indices] - labels
    logit_margins = confidence_logits[:, first_pose_indices] - confidence_logits
    losses = label_margins.abs() * functional.softplus(-label_margins.sign() * logit_margins)
    return losses.mean(0).sum() / label_margins.abs().sum().clamp(min=1)


def _apply_poses(candidates: Sequence[PoseCandidate]) -> PosedPairs:
    """Return the network's input. Only the source is rotated, since `upright` needs the axes."""
    sources = []
    targets = []
    for candidate in candidates:
        sources.append(candidate.source @ candidate.linear / candidate.scale)
        target = (candidate.target - candidate.translation) / candidate.scale
        targets.append(target.clip(-MAX_COORDINATE, MAX_COORDINATE))
    flags = torch.tensor([(pose.match_all, pose.upright, pose.is_fitted) for pose in candidates])
    flags[:, 1:] &= len(candidates[0].linear) == 2  # in 3-D, these only affect the pose search
    return PosedPairs(PaddedSet.of(sources), PaddedSet.of(targets), flags.float())


def _list_pose_ranges(pose_counts: list[int]) -> list[slice]:
    bounds = itertools.accumulate(pose_counts, initial=0)
    return list(itertools.starmap(slice, itertools.pairwise(bounds)))


def _add_side_information(
    state: RefinerState, inputs: Sequence[NetworkInput], pose_counts: list[int], *, is_final: bool
) -> tuple[RefinerState, Reals]:
    """Add features and known matches to the logits, and return each pose's appearance gain.

    The final logits get no known matches, so they show which poses contradict those.
    """
    gains = np.zeros(len(state.logits))
    if all(pair.appearance_ratios is None and not len(pair.known_matches) for pair in inputs):
        return state, gains
    probabilities = state.logits.float().softmax(-1).cpu().numpy()
    offsets = np.zeros_like(probabilities)
    for (_, ratios, known), poses in zip(inputs, _list_pose_ranges(pose_counts), strict=True):
        if ratios is not None:
            region = np.s_[poses, : ratios.shape[1], : ratios.shape[2]]
            gains[poses], factors = score_appearance(probabilities[region], ratios)
            offsets[region] = np.log(factors) * (FINAL_APPEARANCE_WEIGHT if is_final else 1)
        if not is_final:
            offsets[poses, :, known[:, 1]] = -KNOWN_MATCH_LOGIT
            offsets[poses, known[:, 0], known[:, 1]] = KNOWN_MATCH_LOGIT
    return state._replace(logits=state.logits + state.logits.new_tensor(offsets)), gains


def _prune_poses(
    state: RefinerState, inputs: Sequence[NetworkInput], gains: Reals
) -> tuple[RefinerState, list[int]]:
    """Return the state of each pair's most confident poses, and their number per pair.

    They include the best alternative: a pose that lacks most of the top pose's matches.
    """
    confidences = state.confidence_logits.float().cpu().numpy() + gains
    probabilities = state.logits.float().softmax(-1).cpu().numpy()
    pose_ranges = _list_pose_ranges([len(pair.poses) for pair in inputs])
    survivors_by_pair = []
    for pair, poses in zip(inputs, pose_ranges, strict=True):
        ranking = poses.start + np.argsort(-confidences[poses])
        soft = probabilities[ranking, : len(pair.poses[0].source), : len(pair.poses[0].target)]
        overlaps = (soft * soft[0]).sum(axis=(1, 2))
        alternatives = ranking[overlaps < overlaps[0] / 2]
        survivors = ranking[:MAX_SURVIVING_POSES].copy()
        if len(alternatives) and alternatives[0] not in survivors:
            survivors[-1] = alternatives[0]
        survivors_by_pair.append(survivors)
    indices = torch.as_tensor(np.concatenate(survivors_by_pair), device=state.logits.device)
    return state.select_poses(indices), list(map(len, survivors_by_pair))
