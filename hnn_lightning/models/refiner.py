"""The pretrained matcher's network: given a pose, it matches the points and scores the matching.

Its core is the factored model's, at second order, with a dustbin column for unmatched points.
"""

from typing import NamedTuple

import torch
from torch import Tensor, nn
from torch.nn import functional

from hnn_lightning.hypergraph.exporting import register_for_export
from hnn_lightning.models import deformation
from hnn_lightning.models.factored import LOGIT_GAIN, FactoredCore, PaddedSet
from hnn_lightning.models.factors import Factors
from hnn_lightning.models.network import PADDING_LOGIT

EDGE_WIDTH = 32  # hidden channels of an ordered pair of points
HEAD_COUNT = 4  # attention heads of the set encoder
STAGE_COUNT = 3  # cores with separate weights; the last one takes all remaining steps
STEPS_PER_STAGE = 2
# The largest 3-D source for which `match_all` masks the dustbin. Larger sets are scans, which each
# lack some points even where users ask for all matches.
MAX_MATCH_ALL_POINTS = 32


@register_for_export
class PosedPairs(NamedTuple):
    """One pair per pose, in a frame where the posed source is centred and of RMS radius 1."""

    source: PaddedSet
    target: PaddedSet
    flags: Tensor  # (poses, 3): match_all, upright, and whether the pose was fitted


class RefinerState(NamedTuple):
    """The tensors that the refiner carries from step to step."""

    source: Tensor  # (poses, n, d)
    target: Tensor  # (poses, m, d)
    source_factors: Tensor  # (poses, channels, n, n)
    target_factors: Tensor  # (poses, channels, m, m)
    prior: Tensor  # (poses, 3, n, n), the deformation priors
    present: Tensor  # (poses, n, 1), False in the source's padding
    invalid_mask: Tensor  # (poses, n, m + 1): the padding, and the dustbin under match_all
    context: Tensor  # (poses, 6): the flags, and features of n and m
    nodes: Tensor  # (poses, n, m, width)
    logits: Tensor  # (poses, n, m + 1)
    confidence_logits: Tensor  # (poses,), the log odds that the matching is mostly correct

    def select_poses(self, indices: Tensor) -> "RefinerState":
        """Return the state of the poses at `indices`, in that order."""
        return RefinerState(*(tensor[indices] for tensor in self))


class SetEncoder(nn.Module):
    """An MLP on each ordered pair of a set's points, which gives its factors and attention."""

    def __init__(self, channels: int, dimensions: int) -> None:
        super().__init__()
        self.side = nn.Sequential(
            nn.Linear(2 * dimensions + 4, EDGE_WIDTH),
            nn.ReLU(),
            nn.Linear(EDGE_WIDTH, EDGE_WIDTH),
            nn.ReLU(),
        )
        self.factors = nn.Sequential(nn.Linear(EDGE_WIDTH, channels), nn.LayerNorm(channels))
        self.attention = nn.Linear(EDGE_WIDTH, HEAD_COUNT)

    def forward(self, points: Tensor, present: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        """Encode (sets, n, d) `points`. `present` (sets, n) is False in the padding.

        Returns:
            The point embeddings (sets, n, features), the factors (sets, channels, n, n), and the
            attention weights (sets, HEAD_COUNT, n, n).
        """
        distinct = ~torch.eye(points.shape[1], dtype=torch.bool, device=points.device)
        valid = (present.unsqueeze(2) & present.unsqueeze(1) & distinct).unsqueeze(-1)
        edges = points.unsqueeze(1) - points.unsqueeze(2)
        lengths = edges.norm(dim=-1, keepdim=True)
        log_lengths = (lengths + 0.02).log()
        nearest_logs = log_lengths.masked_fill(~valid, 3).topk(2, dim=2, largest=False).values
        relative_logs = log_lengths - nearest_logs.mean(2, keepdim=True)  # to the local spacing
        edge_features = [
            _clamp_softly(edges),
            edges / (lengths + 1e-3),
            log_lengths,
            relative_logs,
            (-relative_logs.relu()).exp(),
            _clamp_softly(lengths),
        ]
        hidden = self.side(torch.cat(edge_features, dim=-1))

        # A fixed bias makes each head more local than the previous one, even before training.
        locality_bias = -torch.arange(HEAD_COUNT, device=points.device) * relative_logs.relu()
        attention = (self.attention(hidden) + locality_bias).masked_fill(~valid, -1e4).softmax(2)
        neighbourhoods = (attention[..., ::2].mT @ hidden).flatten(2)
        embeddings = torch.cat(
            [_clamp_softly(points), nearest_logs.squeeze(-1), neighbourhoods], dim=-1
        )
        factors = (self.factors(hidden) * valid).permute(0, 3, 1, 2).contiguous()
        return embeddings, factors, attention.permute(0, 3, 1, 2)


class Refiner(nn.Module):
    """The pretrained matcher's network. Call `encode_pairs`, then `apply_step` for each step."""

    def __init__(self, width: int, channels: int, dimensions: int) -> None:
        super().__init__()
        self.sets = SetEncoder(channels, dimensions)
        self.from_source = nn.Linear(dimensions + 2 + 2 * EDGE_WIDTH, width)
        self.from_target = nn.Linear(dimensions + 2 + 2 * EDGE_WIDTH, width)
        self.from_offset = nn.Linear(dimensions + 4, width, bias=False)
        self.from_context = nn.Linear(6, width, bias=False)
        self.encoder = nn.Sequential(nn.ReLU(), nn.Linear(width, width), nn.LayerNorm(width))
        extra_channels = deformation.count_features(dimensions) + 2
        self.cores = nn.ModuleList(
            FactoredCore(width, channels, 0, extra_channels) for _ in range(STAGE_COUNT)
        )
        self.decoder = nn.Linear(width, 1)
        # The confidence head. Its attribute names are the tensor names of stored weights.
        self.judge_rows = nn.Sequential(nn.Linear(width + 2, width), nn.ReLU())
        self.judge = nn.Sequential(nn.Linear(width + 6, width), nn.ReLU(), nn.Linear(width, 2))

    def encode_pairs(self, posed_pairs: PosedPairs) -> RefinerState:
        """Return the initial state, with the encoder's logits and confidence logits of 0."""
        source, target, flags = posed_pairs
        n = source.present.sum(1, keepdim=True).float()
        m = target.present.sum(1, keepdim=True).float()
        context = torch.cat([flags, n.log() - 2.5, 2 * (m / n).log(), (n == m).float()], dim=1)
        source_embeddings, source_factors, attention = self.sets(*source)
        target_embeddings, target_factors, _ = self.sets(*target)
        attention = (attention * n[..., None, None]).unsqueeze(2)
        source_factors = (source_factors.unflatten(1, (HEAD_COUNT, -1)) * attention).flatten(1, 2)

        padding = ~(source.present.unsqueeze(2) & target.present.unsqueeze(1))
        offset_features = _compute_offset_features(source.points, target.points, padding)
        source_terms = self.from_source(source_embeddings) + self.from_context(context).unsqueeze(1)
        nodes = self.encoder(
            source_terms.unsqueeze(2)
            + self.from_target(target_embeddings).unsqueeze(1)
            + self.from_offset(offset_features)
        )

        can_match_all = (n <= MAX_MATCH_ALL_POINTS) | (source.points.shape[-1] == 2)
        dustbin_mask = (flags[:, :1].bool() & can_match_all).unsqueeze(-1)
        invalid_mask = torch.cat([padding, dustbin_mask.expand(-1, padding.shape[1], -1)], dim=-1)
        return RefinerState(
            source=source.points,
            target=target.points,
            source_factors=source_factors,
            target_factors=target_factors,
            prior=deformation.compute_prior_covariances(source.points),
            present=source.present.unsqueeze(2),
            invalid_mask=invalid_mask,
            context=context,
            nodes=nodes,
            logits=self._decode_logits(nodes, invalid_mask),
            confidence_logits=torch.zeros_like(n[:, 0]),
        )

    def apply_step(self, state: RefinerState, step: int) -> RefinerState:
        """Return the state with new nodes, logits and confidence logits. `step` counts from 0."""
        soft = state.logits.softmax(-1)[..., :-1] * state.present
        n = state.present.sum(1, keepdim=True)
        inlier_probabilities = soft.sum(2, keepdim=True)
        inlier_ratio = inlier_probabilities.sum(1, keepdim=True) / n
        inlier_features = torch.cat(
            [inlier_probabilities, inlier_ratio.expand_as(inlier_probabilities)], dim=-1
        )
        extra_features = [
            deformation.compute_deformation_features(state.source, state.target, state.prior, soft),
            inlier_features.unsqueeze(2).expand(*soft.shape, 2),
        ]
        source = Factors(state.source, state.source_factors, None)
        target = Factors(state.target, state.target_factors, None)
        core = self.cores[min(step // STEPS_PER_STAGE, STAGE_COUNT - 1)]
        nodes = core(state.nodes, soft, source, target, extra_features)
        logits = self._decode_logits(nodes, state.invalid_mask)
        confidence_logits = self._score_matching(nodes, logits, state)
        return state._replace(nodes=nodes, logits=logits, confidence_logits=confidence_logits)

    def _decode_logits(self, nodes: Tensor, invalid_mask: Tensor) -> Tensor:
        """Return (poses, n, m + 1) logits. The dustbin's is 0 unless it is masked."""
        logits = LOGIT_GAIN * self.decoder(nodes).squeeze(-1).float()
        return functional.pad(logits, (0, 1)).masked_fill(invalid_mask, PADDING_LOGIT)

    def _score_matching(self, nodes: Tensor, logits: Tensor, state: RefinerState) -> Tensor:
        """Return each pose's confidence logit, which is affine in the square root of n."""
        soft = logits.detach().softmax(-1)[..., :-1]
        row_features = [
            (soft.unsqueeze(3) * nodes).sum(2),  # a bmm's gradient would need Triton
            soft.sum(2, keepdim=True),
            soft.amax(2, keepdim=True),
        ]
        rows = self.judge_rows(torch.cat(row_features, dim=-1)) * state.present
        n = state.present.sum(1)
        intercept, slope = self.judge(torch.cat([rows.sum(1) / n, state.context], -1)).float().T
        return intercept + slope * n[:, 0].float().sqrt()


def _compute_offset_features(source: Tensor, target: Tensor, padding: Tensor) -> Tensor:
    """Return (poses, n, m, d + 4) features of the vector from each source to each target point."""
    offsets = target.unsqueeze(1) - source.unsqueeze(2)
    lengths = offsets.norm(dim=-1, keepdim=True)
    log_lengths = (lengths + 0.01).log()
    masked_logs = log_lengths.masked_fill(padding.unsqueeze(-1), 5)
    # The shortest distance in the column, and in the row, divided by this one.
    ratios = [(masked_logs.amin(axis, keepdim=True) - masked_logs).exp() for axis in (1, 2)]
    return torch.cat([_clamp_softly(offsets), _clamp_softly(lengths), log_lengths, *ratios], -1)


def _clamp_softly(values: Tensor) -> Tensor:
    """Limit values to (-3, 3), so that distant points do not dominate."""
    return 3 * torch.tanh(values / 3)
