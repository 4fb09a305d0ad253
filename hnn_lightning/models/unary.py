"""Unary terms: a network's input for each candidate match, from its two points' features."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
import torch
from pydantic import NonNegativeInt
from torch import Tensor, nn
from torch.nn import functional

from hnn_lightning.arrays import Reals
from hnn_lightning.core.appearance import METRIC_COUNT, PER_SET_METRIC, Appearance, normalise_rows
from hnn_lightning.core.pairs import PointPair
from hnn_lightning.hypergraph.exporting import register_for_export
from hnn_lightning.hypergraph.padding import Sizes, pad_tensor
from hnn_lightning.validation import Dropout

# The types and defaults of the networks' `feature_*` arguments, which `UnaryEncoder` documents.
FeatureSize = NonNegativeInt
FeatureWidth = NonNegativeInt
FeatureDropout = Dropout
FeatureHiding = Dropout
DEFAULT_FEATURE_SIZE = 0
DEFAULT_FEATURE_WIDTH = 128
DEFAULT_FEATURE_DROPOUT = 0.4
DEFAULT_FEATURE_HIDING = 0.25

HEAD_COUNT = 4  # learnt similarities per candidate match
KEY_WIDTH = 16  # channels of each head's key
EMBEDDING_WIDTH = 8  # channels of a point's learnt embedding
MIN_DESCRIPTOR_SIZE = 32  # a feature vector this long is redundant enough for dropout
MARGIN_SHARPNESS = 4.0  # decay of a similarity per unit of distance beyond the row's minimum
FULLY_HIDDEN_FRACTION = 0.4  # of the pairs with hidden features, those that lose the fixed ones too


@register_for_export
class PairFeatures(NamedTuple):
    """The features of a batch of pairs, with 0 in the padding."""

    source: Tensor  # (pairs, n, f), of the order of 1
    target: Tensor  # (pairs, m, f)
    similarities: Tensor  # (pairs, n, m, 2 * METRIC_COUNT): absolute, then relative to the row

    @classmethod
    def from_pairs(cls, pairs: Sequence[PointPair]) -> "PairFeatures":
        """Compare each pair's features, and pad them to the largest n and m."""
        max_n, max_m = np.max([pair.sizes for pair in pairs], axis=0)
        feature_size = np.shape(pairs[0].source_set.features)[1]  # type: ignore[arg-type]
        source = np.zeros((len(pairs), max_n, feature_size), np.float32)
        target = np.zeros((len(pairs), max_m, feature_size), np.float32)
        similarities = np.zeros((len(pairs), max_n, max_m, 2 * METRIC_COUNT), np.float32)
        for index, pair in enumerate(pairs):
            if appearance := Appearance.of(pair):
                n, m = pair.sizes
                distances = appearance.compute_distances().clip(max=5)
                margins = distances.min(axis=2, keepdims=True) - distances
                channels = np.concatenate([1 - distances, np.exp(MARGIN_SHARPNESS * margins)])
                similarities[index, :n, :m] = 2 * channels.transpose(1, 2, 0)
                source[index, :n] = _scale_features(pair.source_set.features, appearance.source)
                target[index, :m] = _scale_features(pair.target_set.features, appearance.target)
        return cls(*map(torch.from_numpy, (source, target, similarities)))

    def pad_points(self, sizes: Sizes) -> "PairFeatures":
        """Return the features of sets that are padded to the sizes "n" and "m"."""
        pair_count = len(self.source)
        return PairFeatures(
            pad_tensor(self.source, (pair_count, sizes["n"])),
            pad_tensor(self.target, (pair_count, sizes["m"])),
            pad_tensor(self.similarities, (pair_count, sizes["n"], sizes["m"])),
        )

    @property
    def distances(self) -> Tensor:
        """The (pairs, n, m) mean distances over the metrics, which are about 1 on average."""
        return 1 - self.similarities[..., :METRIC_COUNT].mean(-1) / 2


def _scale_features(features: Any, features_by_metric: Reals) -> Reals:
    """Return features of the order of 1.

    Descriptors are comparable across sets. Shorter features may not be, so those are standardised
    per set.
    """
    feature_size = features.shape[1]
    if feature_size < MIN_DESCRIPTOR_SIZE:
        return features_by_metric[PER_SET_METRIC] * np.sqrt(2 * feature_size)
    return normalise_rows(features) * np.sqrt(feature_size)


def make_descriptor_dropout(feature_size: int, probability: float) -> nn.Module:
    """Return dropout for descriptors, and none for short features such as colours."""
    return nn.Dropout(probability if feature_size >= MIN_DESCRIPTOR_SIZE else 0)


class UnaryEncoder(nn.Module):
    """Gives each candidate match fixed and learnt similarities, and embeddings of both points.

    The learnt channels come from an MLP on a point's features and the mean features of its set.

    Args:
        feature_size: The number of features per point. With 0, a network has no `UnaryEncoder`
            and uses coordinates alone.
        feature_width: The MLP's hidden units. With 0 there are no learnt channels, which suits
            small training sets.
        feature_dropout: The dropout probability of descriptors in the MLP.
        feature_hiding: The fraction of training pairs whose learnt channels are zeroed; for some
            of them the fixed channels are too. The network then keeps using geometry, even if
            the MLP has memorised the training images.
    """

    def __init__(
        self, feature_size: int, feature_width: int, feature_dropout: float, feature_hiding: float
    ) -> None:
        super().__init__()
        self.width = feature_width
        self.hiding = feature_hiding
        self.channels = 2 * METRIC_COUNT
        if feature_width:
            self.channels += HEAD_COUNT + 2 * EMBEDDING_WIDTH
            self.dropout = make_descriptor_dropout(feature_size, feature_dropout)
            self.from_point = nn.Linear(feature_size, feature_width)
            self.from_set = nn.Linear(feature_size, feature_width, bias=False)
            self.project = nn.Linear(feature_width, HEAD_COUNT * KEY_WIDTH + EMBEDDING_WIDTH)

    def forward(self, features: PairFeatures) -> Tensor:
        """Return the unary terms, of shape (pairs, n, m, `channels`)."""
        fixed = features.similarities
        learnt: list[Tensor] = []
        if self.width:
            source_keys, source_embeddings = self._embed_points(features.source)
            target_keys, target_embeddings = self._embed_points(features.target)
            learnt.append(3 * (source_keys @ target_keys.mT).permute(0, 2, 3, 1))
            learnt += torch.broadcast_tensors(
                source_embeddings.unsqueeze(2), target_embeddings.unsqueeze(1)
            )
        if self.training and self.hiding:
            draws = torch.rand(len(fixed), 1, 1, 1, device=fixed.device) / self.hiding
            fixed = fixed * (draws > FULLY_HIDDEN_FRACTION)
            learnt = [channels * (draws > 1) for channels in learnt]
        return torch.cat([fixed, *learnt], dim=-1)

    def _embed_points(self, features: Tensor) -> tuple[Tensor, Tensor]:
        """Return unit keys (sets, heads, n, KEY_WIDTH) and embeddings (sets, n, channels)."""
        point_counts = features.any(2, keepdim=True).sum(1, keepdim=True).clamp(min=1)
        features = self.dropout(features)
        set_means = features.sum(1, keepdim=True) / point_counts
        hidden = self.from_point(features) + self.from_set(set_means)
        output = self.project(self.dropout(functional.gelu(hidden))).to(features.dtype)
        keys, embeddings = output.split([HEAD_COUNT * KEY_WIDTH, EMBEDDING_WIDTH], dim=-1)
        keys = functional.normalize(keys.unflatten(-1, (HEAD_COUNT, -1)), dim=-1).transpose(1, 2)
        return keys, embeddings.tanh()
