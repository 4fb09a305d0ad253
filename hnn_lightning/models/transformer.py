"""A transformer with a token for each point of both sets. docs/transformer.md explains it."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
import torch
from numpy.typing import NDArray
from pydantic import NonNegativeFloat, NonNegativeInt, PositiveInt, validate_call
from torch import Tensor, nn
from torch.nn import functional

from hnn_lightning.core.pairs import PointPair, PointSet
from hnn_lightning.geometry.scale import rescale_exactly
from hnn_lightning.hypergraph.exporting import register_for_export
from hnn_lightning.models import unary
from hnn_lightning.models.dustbin import Dustbin
from hnn_lightning.models.labels import LabelClassifier, concatenate_labels
from hnn_lightning.models.network import PADDING_LOGIT, Network
from hnn_lightning.validation import STRICT, Dimensions, Dropout, SettingError

EDGE_WIDTH = 32  # hidden units of the MLP that computes the attention biases
PADDING_BIAS = -1e4  # within the range of float16
COSINE_GAIN = 12.0  # the inverse temperature of the keys' cosines
MIN_ASPECT_RATIO = 0.05  # of the box around collinear or coplanar points


@register_for_export
class Tokens(NamedTuple):
    """The t points of a batch, without padding: each pair's source, and then its target."""

    geometry: Tensor  # (t, 3 * d + 1): see `encode_geometry`
    features: Tensor  # (t, f)
    labels: Tensor  # (t,), all UNKNOWN outside training
    set_indices: Tensor  # (t,): twice the pair's index, plus 1 in the target
    padded_indices: Tensor  # (t,) into the flattened (pairs, n + m) layout
    edges: Tensor  # (e, 2 * d + 1) for any two tokens of a pair: offsets, and if their sets differ
    edge_indices: Tensor  # (e,) into the flattened (pairs, n + m, n + m) layout
    padding: Tensor  # (pairs, n, m), True in the padding


def encode_geometry(point_set: PointSet, *, match_all: bool) -> NDArray[np.float32]:
    """Return (n, 3 * d + 1) inputs of the order of 1.

    They are each point's position in the object's box and among the set's points, the box's log
    aspect ratio, and `match_all`. The box is that of a cropped image, or else of the points.
    """
    points = point_set.points
    if box := getattr(point_set.image, "box", None):
        extent = np.subtract(box[2:], box[:2])
        box_positions = points / point_set.image.size
    else:
        (points,) = rescale_exactly(points)
        extent = np.ptp(points, axis=0)
        extent = extent.clip(min=MIN_ASPECT_RATIO * (extent.max() or 1))
        box_positions = (points - points.min(axis=0)) / extent
    count, dimensions = points.shape
    centred = points - points.sum(axis=0) / count
    log_extent = np.log(extent)
    geometry = np.empty((count, 3 * dimensions + 1), np.float32)
    geometry[:, :dimensions] = 4 * box_positions - 2
    geometry[:, dimensions : 2 * dimensions] = centred / (np.sqrt((centred**2).mean()) or 1)
    geometry[:, 2 * dimensions : -1] = 2 * (log_extent - log_extent.sum() / dimensions)
    geometry[:, -1] = match_all
    return geometry


def _pad_rows(rows: Tensor, indices: Tensor, shape: Sequence[int], value: float = 0.0) -> Tensor:
    """Scatter (k, c) rows to the flat `indices` of a (*shape, c) tensor that holds `value`."""
    padded = rows.new_full((*shape, rows.shape[1]), value)
    return padded.flatten(0, -2).index_copy_(0, indices, rows).view(padded.shape)


class AttentionLayer(nn.Module):
    """A pre-norm transformer layer that pads its tokens for the attention alone."""

    def __init__(self, width: int) -> None:
        super().__init__()
        self.project = nn.Sequential(nn.LayerNorm(width), nn.Linear(width, 3 * width))
        self.merge = nn.Linear(width, width)
        self.mlp = nn.Sequential(
            nn.LayerNorm(width), nn.Linear(width, 2 * width), nn.ReLU(), nn.Linear(2 * width, width)
        )

    def forward(self, tokens: Tensor, padded_indices: Tensor, bias: Tensor) -> Tensor:
        """Update (t, width) tokens. `bias` is (pairs, heads, n + m, n + m)."""
        pair_count, heads, length, _ = bias.shape
        padded = _pad_rows(self.project(tokens), padded_indices, (pair_count, length))
        queries, keys, values = padded.unflatten(2, (3, heads, -1)).permute(2, 0, 3, 1, 4)
        weights = (queries * queries.shape[-1] ** -0.5 @ keys.mT + bias).softmax(-1)
        messages = (weights @ values).transpose(1, 2).reshape(pair_count * length, -1)
        tokens = tokens + self.merge(messages.index_select(0, padded_indices))
        return tokens + self.mlp(tokens)


class Transformer(Network):
    """Embeds the points of both sets jointly, and compares their embeddings and predicted labels.

    It never reads a landmark's name or a pair's class. It is not invariant to rotation.

    Args:
        core_steps: The number of attention layers.
        width: The channels of a token.
        heads: The number of attention heads, which must divide `width`.
        partial: Whether points may stay unmatched.
        label_count: The number of landmark labels in training; 0 omits the classifier.
        label_weight: The weight of the classifier's loss.
        dimensions: The points' dimensionality, 2 or 3.
        feature_size: The number of features per point; 0 uses coordinates alone.
        feature_dropout: The probability of dropping a descriptor channel for a whole set.
    """

    @validate_call(config=STRICT)
    def __init__(
        self,
        *,
        core_steps: PositiveInt = 3,
        width: PositiveInt = 128,
        heads: PositiveInt = 4,
        partial: bool = False,
        label_count: NonNegativeInt = 0,
        label_weight: NonNegativeFloat = 1.0,
        dimensions: Dimensions = 2,
        feature_size: unary.FeatureSize = unary.DEFAULT_FEATURE_SIZE,
        feature_dropout: Dropout = 0.3,
    ) -> None:
        super().__init__()
        if width % heads:
            raise SettingError("width", f" must be a multiple of heads={heads}, got {width}")
        self.width = width
        self.heads = heads
        self.partial = partial
        self.label_weight = label_weight
        self.dimensions = (dimensions,)
        self.feature_size = feature_size
        self.from_geometry = nn.Sequential(
            nn.Linear(3 * dimensions + 1, width), nn.ReLU(), nn.Linear(width, width)
        )
        if feature_size:
            self.feature_norm = nn.BatchNorm1d(feature_size, affine=False)
            self.dropout = unary.make_descriptor_dropout(feature_size, feature_dropout)
            self.from_features = nn.Linear(feature_size, width)
        self.to_biases = nn.Sequential(
            nn.Linear(2 * dimensions + 1, EDGE_WIDTH),
            nn.ReLU(),
            nn.Linear(EDGE_WIDTH, core_steps * heads),
        )
        self.layers = nn.ModuleList(AttentionLayer(width) for _ in range(core_steps))
        self.norm = nn.LayerNorm(width)
        self.to_keys = nn.Linear(width, 1 + (width + 1) // 2)  # a matchability score, and a key
        self.classifier = LabelClassifier(width, label_count) if label_count else None
        self.dustbin = Dustbin()

    def prepare(self, pairs: Sequence[PointPair], training: bool = False) -> Tokens:
        """Return the pairs' tokens. Only a partial network is told a pair's `match_all`."""
        point_sets = [point_set for pair in pairs for point_set in pair.sets]
        geometry = np.concatenate(
            [
                encode_geometry(point_set, match_all=self.partial and pair.assumptions.match_all)
                for pair in pairs
                for point_set in pair.sets
            ]
        )
        features: Any = np.empty((len(geometry), 0), np.float32)
        if self.feature_size:
            all_features: list[Any] = [point_set.features for point_set in point_sets]
            features = np.concatenate(all_features, dtype=np.float32)
        sizes = np.array([pair.sizes for pair in pairs])
        source_mask, target_mask = (np.arange(size.max()) < size[:, None] for size in sizes.T)
        mask = np.hstack([source_mask, target_mask])
        set_indices = np.arange(sizes.size).repeat(sizes.ravel())

        edge_indices = np.flatnonzero(mask[:, :, None] & mask[:, None])
        token_indices = mask.cumsum().reshape(mask.shape) - 1
        starts, ends = np.broadcast_arrays(token_indices[:, :, None], token_indices[:, None])
        positions = geometry[:, : 2 * self.dimensions[0]]
        positions = np.column_stack([positions, set_indices.astype(np.float32)])
        edges = positions.take(starts.take(edge_indices), 0)
        edges -= positions.take(ends.take(edge_indices), 0)
        edges[:, -1] = np.where(edges[:, -1], 1, -1)

        labels = concatenate_labels(point_sets, training=training)
        padding = ~(source_mask[:, :, None] & target_mask[:, None])
        arrays = geometry, features, labels, set_indices, np.flatnonzero(mask), edges, edge_indices
        return Tokens(*map(torch.from_numpy, (*arrays, padding)))

    def embed_tokens(self, batch: Tokens) -> Tensor:
        """Return each point's embedding in the context of both sets, (t, width)."""
        pair_count, n, m = batch.padding.shape
        tokens = self.from_geometry(batch.geometry)
        if self.feature_size:
            features = self.feature_norm(batch.features)
            if self.training:
                masks = self.dropout(features.new_ones(2 * pair_count, self.feature_size))
                features = features * masks.index_select(0, batch.set_indices)
            tokens = tokens + self.from_features(features)
        shape = pair_count, n + m, n + m
        biases = _pad_rows(3 * self.to_biases(batch.edges), batch.edge_indices, shape, PADDING_BIAS)
        layer_biases = biases.permute(0, 3, 1, 2).chunk(len(self.layers), dim=1)
        for layer, bias in zip(self.layers, layer_biases, strict=True):
            tokens = layer(tokens, batch.padded_indices, bias)
        return self.norm(tokens)

    def forward(self, batch: Tokens) -> Tensor:
        """Return logits of shape (1, pairs, n, m), or with a dustbin column if `partial`."""
        pair_count, n, m = batch.padding.shape

        def split_sets(rows: Tensor) -> Sequence[Tensor]:
            return _pad_rows(rows, batch.padded_indices, (pair_count, n + m)).split([n, m], dim=1)

        tokens = self.embed_tokens(batch)
        keys = self.to_keys(tokens).to(batch.geometry.dtype)
        source_scores, target_scores = split_sets(keys[:, :1])
        source_keys, target_keys = split_sets(functional.normalize(keys[:, 1:]))
        # The offsets put an untrained network's logits below the dustbin's.
        logits = (
            source_scores + target_scores.mT + COSINE_GAIN * (source_keys @ target_keys.mT - 0.5)
        )
        if self.classifier:
            label_logits = self.classifier(tokens)
            if self.training and self.label_weight:
                loss = self.classifier.compute_loss(label_logits, batch.labels)
                self.add_loss("label_loss", self.label_weight * loss)
            source_labels, target_labels = split_sets(label_logits.softmax(-1)[:, 1:])
            agreements = (source_labels @ target_labels.mT).to(logits.dtype)
            logits = logits + (agreements + 1e-6).log() + 3
        logits = self.dustbin(logits.masked_fill(batch.padding, PADDING_LOGIT)[None])
        return logits if self.partial else logits[..., :-1]

    def memory(self, n: int, m: int, training: bool, on_cpu: bool) -> int:
        """Estimate the bytes that one pair takes. Training keeps the tensors of every layer."""
        layer_count = len(self.layers) if training else 1
        token_floats = 20 * self.width * layer_count + 3 * (self.feature_size or 0)
        edge_floats = 2 * EDGE_WIDTH + 6 * self.heads * len(self.layers)
        return 4 * ((n + m) * token_floats + (n + m) ** 2 * edge_floats)
