"""The base class of networks that score every candidate match."""

from abc import abstractmethod
from collections.abc import Sequence
from typing import Any

import numpy as np
import torch
from torch import Tensor

from hnn_lightning.core.assignment import solve_assignment, solve_partial_assignment
from hnn_lightning.core.match import Match
from hnn_lightning.core.pairs import PointPair
from hnn_lightning.errors import UserError
from hnn_lightning.models.learned import Criterion, LearnedMatcher
from hnn_lightning.models.threads import limit_threads

PADDING_LOGIT = -1e9  # finite, so that a row of padding has a softmax too


class Network(LearnedMatcher):
    """A torch module that prepares its input from point pairs, and returns logits.

    A subclass implements `prepare` and `forward`. In a batch, n and m are the sizes of the largest
    source and the largest target, and no source is larger than its target.
    """

    @abstractmethod
    def prepare(self, pairs: Sequence[PointPair], training: bool = False) -> Any:
        """Make the input of `forward`: tensors, which may be nested in tuples, lists or dicts.

        This runs on the CPU, in the loader's workers. Draw any random numbers from `pair.seed`.
        """

    @abstractmethod
    def forward(self, batch: Any) -> Tensor:
        """Return logits of shape (steps, pairs, n, m), with PADDING_LOGIT in the padding.

        With m + 1 columns, the last is a dustbin for unmatched source points. Each row gets a
        softmax. The loss is the mean over the steps, and the last step is decoded.
        """

    def loss(self, inputs: Any, truth: Tensor, mask: Tensor, criterion: Criterion) -> Tensor:
        """Apply `criterion`. Unmatched source points count only if the logits have a dustbin."""
        logits = self(inputs).float()
        if _has_dustbin(logits, mask.shape):
            truth, mask = add_dustbin_column(truth, mask)
        return criterion(logits, truth, mask)

    @torch.no_grad()
    def assign(self, pairs: Sequence[PointPair], inputs: Any) -> list[Match]:
        """Decode the last step's row softmax, maximising the expected number of correct matches."""
        max_n = max(len(pair.source) for pair in pairs)
        max_m = max(len(pair.target) for pair in pairs)
        with limit_threads(self, pairs):
            logits = self(self.move_to_device(inputs))
            has_dustbin = _has_dustbin(logits, (len(pairs), max_n, max_m))
            probabilities = logits[-1].cpu().double().softmax(-1).numpy()
        if not np.isfinite(probabilities).all():
            raise FloatingPointError("the network's scores are not finite")
        matches = []
        for pair, padded_soft in zip(pairs, probabilities, strict=True):
            n, m = pair.sizes
            soft = padded_soft[:n, :m]
            if has_dustbin and not pair.assumptions.match_all:
                indices = solve_partial_assignment(soft, padded_soft[:n, -1])
            else:
                indices = solve_assignment(soft)
            matches.append(Match.of(soft, indices))
        return matches


def add_dustbin_column(truth: Tensor, mask: Tensor) -> tuple[Tensor, Tensor]:
    """Return `truth` with index m for unmatched points, and `mask` as (pairs, n, m + 1)."""
    row_mask = mask[..., 0]
    truth = truth.masked_fill(row_mask & (truth < 0), mask.shape[2])
    return truth, torch.cat([mask, row_mask.unsqueeze(2)], dim=2)


def _has_dustbin(logits: Tensor, batch_shape: Sequence[int]) -> bool:
    """Return whether `logits` have m + 1 columns. Raise a UserError if their shape is invalid."""
    pair_count, n, m = batch_shape
    if logits.shape[1:] not in ((pair_count, n, m), (pair_count, n, m + 1)):
        raise UserError(
            f"forward: expected logits of shape (steps, {pair_count}, {n}, {m}), or with {m + 1} "
            f"columns if the last is a dustbin for unmatched points, got {tuple(logits.shape)}"
        )
    return logits.shape[3] > m
