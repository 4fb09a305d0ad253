"""An auxiliary classifier of each point's landmark, for any network that embeds points."""

from collections.abc import Sequence

import numpy as np
from torch import Tensor, nn

from hnn_lightning.arrays import Indices
from hnn_lightning.core.pairs import UNKNOWN, PointSet

LABEL_SMOOTHING = 0.1


def concatenate_labels(point_sets: Sequence[PointSet], *, training: bool) -> Indices:
    """Return the `labels` of all sets' points: UNKNOWN outside training, or if a set has none."""
    return np.concatenate(
        [
            item.labels
            if training and item.labels is not None
            else np.full(len(item.points), UNKNOWN)
            for item in point_sets
        ]
    )


class LabelClassifier(nn.Linear):
    """Maps (t, width) embeddings to (t, 1 + label_count) logits. Column 0 is for outliers."""

    def __init__(self, width: int, label_count: int) -> None:
        super().__init__(width, 1 + label_count)

    def compute_loss(self, logits: Tensor, labels: Tensor) -> Tensor:
        """Return the mean smoothed cross-entropy of the (t,) `labels` that are not UNKNOWN."""
        total = nn.functional.cross_entropy(
            logits.float(),
            labels + 1,
            ignore_index=UNKNOWN + 1,
            reduction="sum",
            label_smoothing=LABEL_SMOOTHING,
        )
        return total / (labels != UNKNOWN).sum().clamp(min=1)
