"""A recurrent network that refines a soft matching between two hypergraphs."""

import functools
import itertools
import math
from collections.abc import Iterator, Sequence

import numpy as np
import torch
from pydantic import PositiveInt, validate_call
from torch import Tensor, nn
from torch.nn import functional

from hnn_lightning.arrays import Indices
from hnn_lightning.core.match import Match
from hnn_lightning.core.pairs import PointPair
from hnn_lightning.models.aligner import messages
from hnn_lightning.models.aligner.decoding import Run, estimate_match
from hnn_lightning.models.aligner.inputs import (
    PRIOR_COUNT,
    STATISTIC_COUNT,
    PairInput,
    build_pair_input,
)
from hnn_lightning.models.aligner.limits import get_limit_error
from hnn_lightning.models.dustbin import MAX_LOG_ODDS, compute_column_offsets
from hnn_lightning.models.network import PADDING_LOGIT, Network
from hnn_lightning.models.threads import limit_threads
from hnn_lightning.validation import STRICT

CHUNK_SIZE = 2**14  # candidates whose hidden channels fit in a CPU's cache
WARM_UP_STEPS = (0, 0, 0, 0, 3, 6, 10, 18)  # a training pair starts with one of these
CONVERGED_CHANGE = 0.02  # the L1 change of the soft matching in a step, relative to its sum
BYTES_PER_CANDIDATE = 200
# A run that leaves most nodes undecided continues, in rounds that begin with steps of added noise.
ROUND_STEPS = 10
NOISY_STEPS = 3
MAX_ROUNDS = 16
MAX_ROUND_CANDIDATES = 160_000  # in all rounds together, so that large pairs get fewer or none


class Aligner(Network):
    """Matches hypergraphs of any sizes, direction and features with one set of weights.

    In each step, an MLP maps every candidate's messages to two log odds: for the next step's soft
    matching, and for the calibrated output. Statistics of the whole pair, such as the fraction of
    preserved hyperedges, determine the MLP's bias and output weights.

    Args:
        core_steps: The steps with gradients in training.
        max_steps: The steps of inference without noise, unless it converges earlier.
        width: The hidden channels of the MLP on the pair's statistics.
        pair_channels: The hidden channels of a candidate.
    """

    dimensions = (0, 2, 3)
    accepts_hyperedges = True
    accepts_known_matches = True

    @validate_call(config=STRICT)
    def __init__(
        self,
        *,
        core_steps: PositiveInt = 6,
        max_steps: PositiveInt = 40,
        width: PositiveInt = 64,
        pair_channels: PositiveInt = 32,
    ) -> None:
        super().__init__()
        self.core_steps = core_steps
        self.max_steps = max_steps
        self.from_messages = nn.Linear(PRIOR_COUNT + messages.MESSAGE_COUNT, pair_channels, False)
        self.from_statistics = nn.Sequential(
            nn.Linear(STATISTIC_COUNT + messages.SUMMARY_COUNT, width),
            nn.SiLU(),
            nn.Linear(width, width),
            nn.SiLU(),
            nn.Linear(width, 3 * pair_channels + 2),
        )
        self.to_odds = nn.Parameter(torch.zeros(2, pair_channels))

    def prepare(self, pairs: Sequence[PointPair], training: bool = False) -> list[PairInput]:
        """Return each pair's expansions, priors and index of hyperedges."""
        return [
            build_pair_input(pair, training * WARM_UP_STEPS[pair.seed % len(WARM_UP_STEPS)])
            for pair in pairs
        ]

    def forward(self, batch: list[PairInput]) -> Tensor:
        """Return the logits, with a dustbin column, of `core_steps` steps after any warm-up."""
        n, m = np.max([inputs.overlap.shape for inputs in batch], axis=0)
        padded = []
        for inputs in batch:
            steps = self._iter_steps(inputs)
            with torch.autocast(self.device.type, enabled=False):
                with torch.no_grad():
                    for _ in range(inputs.warm_up_steps):
                        next(steps)
                log_odds = torch.stack([next(steps)[0] for _ in range(self.core_steps)])
            padding = 0, m - log_odds.shape[2], 0, n - log_odds.shape[1]
            log_odds = log_odds + compute_column_offsets(log_odds)
            padded.append(functional.pad(log_odds, padding, value=PADDING_LOGIT))
        return functional.pad(torch.stack(padded, dim=1), (0, 1))

    def _iter_steps(
        self, inputs: PairInput, avoided: Tensor | None = None, noise_start: float = math.inf
    ) -> Iterator[tuple[Tensor, Tensor]]:
        """Yield each step's (n, m) output log odds, and the relative change of its soft matching.

        The (n, m) probabilities `avoided` exclude their matches, and start the soft matching at
        those of each node's neighbours, where the shifts of a repeating pattern lie. From the
        step `noise_start` on, seeded noise moves the soft matching out of local optima.
        """
        rng = np.random.default_rng(0)
        soft = self.to_odds.new_zeros(inputs.overlap.shape)
        if avoided is not None:
            soft = inputs.groups[0][0][0] @ avoided
            soft = soft / soft.sum(1, keepdim=True).clamp(min=1)
        rows, columns = inputs.known_matches.T
        soft = previous = soft.index_put((rows, columns), soft.new_ones(()))
        for step in itertools.count():
            log_odds = self._compute_log_odds(inputs, soft, previous)
            if step >= noise_start and (step - noise_start) % ROUND_STEPS < NOISY_STEPS:
                log_odds[0] += soft.new_tensor(rng.standard_normal(soft.shape, np.float32))
            if avoided is not None:
                log_odds.masked_fill_(avoided > 0.5, -MAX_LOG_ODDS)
            if len(rows):
                log_odds[:, rows] = -MAX_LOG_ODDS
                log_odds[:, :, columns] = -MAX_LOG_ODDS
                log_odds[:, rows, columns] = MAX_LOG_ODDS
            previous = soft
            soft = _normalise_odds(log_odds[0])
            yield log_odds[1], (soft - previous).detach().abs().sum() / soft.detach().sum()

    def _compute_log_odds(self, inputs: PairInput, soft: Tensor, previous: Tensor) -> Tensor:
        """Return (2, n, m): the log odds of the next soft matching, and those of the output."""
        n, m = soft.shape
        features, summary = messages.compute_messages(inputs, soft, previous)
        parameters = self.from_statistics(torch.cat([inputs.statistics, summary]))
        bias, *weight_changes = parameters[:-2].chunk(3)
        weights = 4 * self.to_odds + torch.stack(weight_changes)
        offsets = 4 * parameters[-2:, None] - math.log(m)
        features = [feature.expand(n, m) for feature in inputs.priors + features]
        chunks = []
        for rows in zip(*(feature.split(1 + CHUNK_SIZE // m) for feature in features), strict=True):
            stacked = torch.stack(rows).flatten(1)
            hidden = torch.addmm(bias[:, None], self.from_messages.weight, stacked).relu_()
            chunks.append(torch.addmm(offsets, weights, hidden))
        log_odds = torch.cat(chunks, dim=1).view(2, n, m)
        # The state shares the output's terms, so that it is trained by the loss of the same step.
        return torch.stack([log_odds[0] + log_odds[1] + math.log(m), log_odds[1]])

    @torch.no_grad()
    def assign(self, pairs: Sequence[PointPair], inputs: list[PairInput]) -> list[Match]:
        """Match each pair by itself, since the runs that it needs depend on its results."""
        matches = []
        for pair, pair_input in zip(pairs, inputs, strict=True):
            run_network = functools.partial(self._run_to_convergence, pair_input)
            with limit_threads(self, [pair]):
                matches.append(estimate_match(pair, pair_input, run_network))
        return matches

    def _run_to_convergence(self, inputs: PairInput, known: Indices, avoided: Run | None) -> Run:
        """A run that avoids another gets as many steps, with noise to choose among equal shifts."""
        inputs = self.move_to_device(inputs._replace(known_matches=torch.tensor(known)))
        if avoided:
            excluded = self.move_to_device(torch.from_numpy(avoided.probabilities))
            steps = self._iter_steps(inputs, excluded, noise_start=0)
            max_steps = avoided.step_count
        else:
            steps = self._iter_steps(inputs, noise_start=self.max_steps)
            round_count = min(MAX_ROUNDS, MAX_ROUND_CANDIDATES // math.prod(inputs.overlap.shape))
            max_steps = self.max_steps + ROUND_STEPS * round_count
        for step_count, (log_odds, change) in enumerate(itertools.islice(steps, max_steps), 1):
            ends_round = step_count in range(self.max_steps, max_steps, ROUND_STEPS)
            if change <= CONVERGED_CHANGE or (ends_round and _is_decided(log_odds)):
                break
        probabilities = _normalise_odds(log_odds)
        return Run((probabilities / probabilities.sum(0).clamp(min=1)).cpu().numpy(), step_count)

    def get_input_error(self, pair: PointPair) -> str | None:
        """Return why the pair is too large, or why its hypergraphs are not comparable, or None."""
        return get_limit_error(pair)

    def memory(self, n: int, m: int, training: bool, on_cpu: bool) -> int:
        """Estimate the bytes that one pair takes."""
        return BYTES_PER_CANDIDATE * n * m * (4 * self.core_steps if training else 1)


def _is_decided(log_odds: Tensor) -> bool:
    """Return whether most source nodes are expected to be matched correctly."""
    return bool(_normalise_odds(log_odds).amax(1).mean() > 0.5)


def _normalise_odds(log_odds: Tensor) -> Tensor:
    """Return the (n, m) probabilities under which no row or column sums to much more than 1."""
    log_odds = log_odds + compute_column_offsets(log_odds)
    return functional.pad(log_odds, (0, 1)).softmax(-1)[:, :-1].clamp(min=messages.MIN_PROBABILITY)
