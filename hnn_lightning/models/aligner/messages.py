"""The features of each candidate match, given a soft matching of all the others."""

import math

import torch
from torch import Tensor

from hnn_lightning.models.aligner.inputs import FEATURE_BIN_COUNT, Matrix, PairInput

MESSAGE_COUNT = 22
SUMMARY_COUNT = 15
MIN_PROBABILITY = 1e-9  # keeps logarithms finite, and subnormal numbers out of the products
MIN_MESSAGE = 1e-6  # below this, a cosine is rounding error


def compute_messages(
    inputs: PairInput, soft: Tensor, previous: Tensor
) -> tuple[list[Tensor], Tensor]:
    """Return MESSAGE_COUNT features, broadcastable to (n, m), and (SUMMARY_COUNT,) statistics.

    `soft` and `previous` are the (n, m) match probabilities of the last two steps.
    """
    n, m = soft.shape
    row_sums = soft.sum(1, keepdim=True)
    total = row_sums.sum() + MIN_PROBABILITY
    centred = soft - row_sums / total * soft.sum(0)
    features = [soft, *((values * m + 0.01).log() / math.log(m) for values in (soft, previous))]
    summary = [total / n, (total / n + 1e-3).log() / 3, (soft - previous).abs().sum() / total]
    summary[-1] = summary[-1].clamp(max=2)
    for channels in inputs.groups:
        group_features = _propagate_matching(channels, centred)
        features += group_features
        summary.append(3 * (group_features[0] * soft).sum() / total)
    with torch.no_grad():
        ratios = _estimate_feature_ratios(inputs.feature_bins, soft)
        overlap_features, overlap_summary = _describe_overlap(inputs, soft)
        summary += [(ratios * soft).sum() / total, *overlap_summary]
    return [*features, ratios, *overlap_features], torch.stack(summary).detach()


def _compress_values(values: Tensor) -> Tensor:
    """Like asinh, which is slower: linear near 0, and with slow growth."""
    return values * (values.square() + 1) ** -0.25


def _propagate_matching(channels: list[tuple[Matrix, Matrix]], soft: Tensor) -> list[Tensor]:
    """Return the cosines of two nodes' matched neighbours: raw, standardised and relative."""
    if not channels:
        return [soft.new_zeros(())] * 3
    cosines = sum((target @ (source @ soft).T for source, target in channels), soft.new_zeros(()))
    cosines = cosines.T.contiguous()
    squares = cosines.square()
    mean_square = squares.mean() + MIN_MESSAGE**2
    row_scales, column_scales = (
        (squares.mean(axis, keepdim=True) + 0.1 * mean_square).rsqrt() for axis in (1, 0)
    )
    standardised = cosines * (row_scales * mean_square.sqrt()) * column_scales
    return [
        cosines,
        _compress_values(standardised) / 2,
        _compress_values(_subtract_maxima(standardised)) / 2,
    ]


def _subtract_maxima(values: Tensor) -> Tensor:
    """Subtract the mean of each entry's row maximum and column maximum."""
    constant = values.detach()
    return values - constant.amax(1, keepdim=True) / 2 - constant.amax(0) / 2


def _estimate_feature_ratios(bins: Tensor, soft: Tensor) -> Tensor:
    """Return how much more frequent each feature distance is among matches than by chance."""
    if not bins.numel():
        return soft.new_zeros(())
    bins = bins.ravel()
    null_fractions = bins.bincount(minlength=FEATURE_BIN_COUNT) / len(bins) + MIN_PROBABILITY
    matched = soft.new_zeros(FEATURE_BIN_COUNT).index_add_(0, bins, soft.ravel())
    log_ratios = ((matched + null_fractions) / (matched.sum() + 1) / null_fractions).log()
    return (log_ratios / math.log(soft.shape[1])).to(soft.dtype)[bins].view_as(soft)


def _describe_overlap(inputs: PairInput, soft: Tensor) -> tuple[list[Tensor], list[Tensor]]:
    """Return features and statistics of the hyperedges that the mutual best matches preserve."""
    n, m = soft.shape
    row_maxima, matches = soft.max(1)
    column_maxima, rows = soft.max(0)
    probabilities = row_maxima * (rows[matches] == torch.arange(n, device=soft.device))
    overlap = inputs.overlap.compute_overlap(
        matches.cpu().numpy(), probabilities.cpu().double().numpy()
    )
    counts, evidence, source_totals, target_totals = (torch.from_numpy(a).to(soft) for a in overlap)
    evidence /= math.log(m)
    weights = probabilities / (probabilities.sum() + 1e-3)
    preserved, matched_evidence = (
        weights @ values.gather(1, matches[:, None])[:, 0] for values in (counts, evidence)
    )
    source_mean = weights @ source_totals
    target_mean = weights @ target_totals[matches]
    fractions = [preserved / (mean + 0.01) for mean in (source_mean, target_mean)]
    summary = [
        2 * probabilities.mean(),
        2 * weights @ probabilities,
        *(2 * fraction for fraction in fractions),
        *(-(1.01 - fraction).clamp(min=0.01).log() / 2 for fraction in fractions),
        (matched_evidence + 0.1).log().clamp(max=4) / 2,
        preserved.log1p().clamp(max=4) / 2,
    ]
    source_totals = source_totals[:, None]
    features = [
        counts.log1p() / 2,
        (source_totals - counts).clamp_(min=0).log1p_() / 2,
        (target_totals - counts).clamp_(min=0).log1p_() / 2,
        2 * counts * (source_totals + 0.3).rsqrt() * (target_totals + 0.3).rsqrt(),
        evidence.log1p() / 2,
        _subtract_maxima(counts).neg_().clamp_(min=0).log1p_(),
        _subtract_maxima(evidence).neg_().clamp_(min=0).log1p_(),
        row_maxima[:, None],
        column_maxima,
    ]
    return features, summary
