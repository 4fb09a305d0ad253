"""The aligner's input for one pair: everything that does not depend on the current matching."""

from typing import NamedTuple

import numpy as np
import torch
from scipy.sparse import csr_array
from torch import Tensor
from torch.nn import functional

from hnn_lightning.arrays import Reals
from hnn_lightning.core.pairs import PointPair
from hnn_lightning.models.aligner.expansions import expand_hypergraphs, get_hyperedges
from hnn_lightning.models.aligner.overlap import HyperedgeOverlap

MAX_DENSE_NODES = 256  # above this, sparse products are faster
FEATURE_BIN_COUNT = 16  # of the log distance between node features
MAX_LOG_SIZE = 5.0  # of a node count or a mean degree: the end of the training range
PRIOR_COUNT = 10
STATISTIC_COUNT = 12


class SparseMatrix(NamedTuple):
    """A CSR matrix of plain tensors, which loaders can share and pin."""

    columns: Tensor
    row_starts: Tensor
    values: Tensor

    def __matmul__(self, dense: Tensor) -> Tensor:
        return functional.embedding_bag(
            self.columns,
            dense.contiguous(),
            self.row_starts,
            mode="sum",
            per_sample_weights=self.values.to(dense.dtype),
        )


Matrix = Tensor | SparseMatrix


class PairInput(NamedTuple):
    """A source of n nodes and a target of m."""

    groups: list[list[tuple[Matrix, Matrix]]]  # the source's and the target's `Expansions.groups`
    priors: list[Tensor]  # PRIOR_COUNT features of the candidates, each broadcastable to (n, m)
    feature_bins: Tensor  # (n, m) bins of the distance between node features; empty without those
    statistics: Tensor  # (STATISTIC_COUNT,) of the whole pair
    overlap: HyperedgeOverlap
    known_matches: Tensor  # (k, 2)
    warm_up_steps: int  # without gradients, in training


def build_pair_input(pair: PointPair, warm_up_steps: int = 0) -> PairInput:
    """Return the input for a pair whose sets agree in their direction and feature sizes."""
    n, m = pair.sizes
    source, target = expand_hypergraphs(pair.sets)
    groups = [
        [(_convert_matrix(a), _convert_matrix(b)) for a, b in zip(*channels, strict=True)]
        for channels in zip(source.groups, target.groups, strict=True)
    ]
    priors = [
        _compare_rows(*signatures).add_(0.01).log_() / 3
        for signatures in zip(source.signatures, target.signatures, strict=True)
    ]
    source_levels, target_levels = (_to_tensor(np.log1p(side.degrees)) for side in (source, target))
    source_levels = source_levels[:, None]
    levels = [side.clamp(max=MAX_LOG_SIZE + 1) / 2 - 1 for side in (source_levels, target_levels)]
    priors += [*levels, (source_levels - target_levels).abs()]
    feature_bins, feature_priors = _compare_node_features(pair)
    hyperedges = [get_hyperedges(point_set) for point_set in pair.sets]
    statistics = [
        min(np.log(m), MAX_LOG_SIZE) - 3.5,
        min(np.log(m / n), 1.5) * 2,
        n == m,
        *(min(np.log1p(side.degrees).mean(), MAX_LOG_SIZE) - 2 for side in (source, target)),
        np.log1p(target.degrees).std(),
        2 * target.density**0.5,
        min(hyperedges[1].sizes.sum() / max(len(hyperedges[1]), 1), 4) - 2.5,
        bool(groups[2]),
        feature_bins.numel() > 0,
        min(np.log1p(len(pair.known_matches)), 2.5),
        pair.assumptions.match_all,
    ]
    return PairInput(
        groups,
        priors + feature_priors,
        feature_bins,
        _to_tensor(np.array(statistics, float)),
        HyperedgeOverlap(hyperedges[0], hyperedges[1], n, m),
        torch.tensor(pair.known_matches),
        warm_up_steps,
    )


def _to_tensor(values: Reals) -> Tensor:
    return torch.tensor(values, dtype=torch.float32)


def _convert_matrix(matrix: csr_array) -> Matrix:
    if matrix.shape[0] <= MAX_DENSE_NODES:
        return _to_tensor(matrix.toarray())
    columns, row_starts = (torch.tensor(a).long() for a in (matrix.indices, matrix.indptr[:-1]))
    return SparseMatrix(columns, row_starts, _to_tensor(matrix.data))


def _compare_rows(source: Reals, target: Reals) -> Tensor:
    """Return the (n, m) squared distances, relative to their mean."""
    distances = torch.cdist(_to_tensor(source), _to_tensor(target)).square_()
    return distances / (distances.mean() + 1e-6)


def _compare_node_features(pair: PointPair) -> tuple[Tensor, list[Tensor]]:
    """Return the bins of the features' distances, and three priors, which are 0 without them."""
    source, target = (point_set.features for point_set in pair.sets)
    if source is None or target is None or not np.ptp(both := np.vstack([source, target]), 0).any():
        return torch.empty(0, dtype=torch.long), [torch.zeros(())] * 3
    both = both / np.abs(both).max(axis=0).clip(np.finfo(float).tiny)
    both = (both - both.mean(axis=0)) / (both.std(axis=0) + 1e-12)
    distances = _compare_rows(both[: len(source)], both[len(source) :])
    log_distances = distances.add_(1e-3).log_()
    # Many dimensions concentrate the distances, so the bins follow their spread.
    deviations = (log_distances - log_distances.mean()) / (log_distances.std() + 1e-6)
    bins = (FEATURE_BIN_COUNT - 2 + 2 * deviations).clamp_(0, FEATURE_BIN_COUNT - 1).long()
    fractions = bins.ravel().bincount().cumsum(0) / bins.numel()
    second_nearest = deviations.kthvalue(2, dim=1, keepdim=True).values
    margins = (second_nearest - deviations).clamp_(-2, 6) / 2
    return bins, [log_distances / 3, margins, -fractions.log()[bins] / np.log(bins.shape[1])]
