"""A layer that lets any network leave points unmatched."""

import torch
from torch import Tensor, nn

from hnn_lightning.models.network import PADDING_LOGIT

SINKHORN_ITERATIONS = 5
MAX_LOG_ODDS = 30.0  # against the dustbin, so that sums of exponentials stay within float32


def compute_column_offsets(log_odds: Tensor, iterations: int = SINKHORN_ITERATIONS) -> Tensor:
    """Return the (..., 1, m) offsets under which no column's probabilities sum to more than 1.

    This is Sinkhorn's algorithm with a dustbin row and column, which have no constraint.
    `log_odds` (..., n, m) are relative to the dustbin, with PADDING_LOGIT in the padding.
    """
    odds = log_odds.clamp(-MAX_LOG_ODDS, MAX_LOG_ODDS).exp() * (log_odds > PADDING_LOGIT / 2)
    column_scales = torch.ones_like(odds[..., :1, :])
    for _ in range(iterations):
        row_scales = 1 / (1 + (odds * column_scales).sum(-1, keepdim=True))
        column_scales = 1 / (1 + (odds * row_scales).sum(-2, keepdim=True))
    return column_scales.log()


class Dustbin(nn.Module):
    """Appends a learnt score for "unmatched", and makes source points compete for target points."""

    def __init__(self) -> None:
        super().__init__()
        self.score = nn.Parameter(torch.zeros(()))

    def forward(self, logits: Tensor) -> Tensor:
        """Map (..., n, m) logits, with PADDING_LOGIT in the padding, to (..., n, m + 1)."""
        log_odds = logits.to(self.score.dtype) - self.score
        return nn.functional.pad(log_odds + compute_column_offsets(log_odds), (0, 1))
