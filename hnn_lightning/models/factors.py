"""Each point set's factors of the association hyperedges, and their contractions."""

from itertools import combinations
from typing import NamedTuple

import torch
from torch import Tensor, nn

TRIPLE_WIDTH = 12  # hidden channels of an ordered triple
CPU_CHUNK_SIZE = 2**16  # triples per chunk, so that their hidden layer stays in the cache


class Factors(NamedTuple):
    """The features of each set's points, and the factors of its ordered pairs and triples.

    Factors with a repeated point, or with padding, are zero. Without third order, `triples` is
    None.
    """

    points: Tensor  # (sets, n, d + width)
    pairs: Tensor  # (sets, channels, n, n)
    triples: Tensor | None  # (sets, channels, n, n, n), with a further n for order 4


def contract_second_order(source: Tensor, target: Tensor, x: Tensor) -> Tensor:
    """Return m[i, a] = sum over j, b of source[i, j] target[a, b] x[j, b].

    Every tensor has two leading axes, (pairs, channels). `x` and the result end in (n, m).
    """
    return source @ x @ target.mT


def contract_higher_order(source: Tensor, target: Tensor, x: Tensor) -> Tensor:
    """Return m[i, a] = sum over j, k, b, c of source[i, j, k] target[a, b, c] x[j, b] x[k, c].

    Every tensor has two leading axes, (pairs, channels). It takes three matrix products, of
    n^3 m, n^2 m^2 and n m^3 terms. Factors with more axes give the same sum of a higher order.
    """
    for _ in range(source.dim() - 3):  # each replaces the first of j, k by the last of b, c
        source = source.movedim(3, -1)
        source = (source.flatten(2, -2) @ x).unflatten(2, source.shape[2:-1])
    return source.flatten(3) @ target.flatten(3).mT


class FactorEncoder(nn.Module):
    """Small MLPs on each ordered pair and each ordered triple of one set."""

    def __init__(
        self, width: int, pair_channels: int, triple_channels: int, dimensions: int = 2
    ) -> None:
        super().__init__()
        self.pair = nn.Sequential(
            nn.Linear(3 * dimensions + 2, width), nn.ReLU(), nn.Linear(width, width), nn.ReLU()
        )
        self.pair_factors = nn.Sequential(
            nn.Linear(width, pair_channels), nn.LayerNorm(pair_channels)
        )
        self.triple = TripleFactors(width, triple_channels, dimensions) if triple_channels else None

    def forward(self, points: Tensor, present: Tensor) -> Factors:
        """Return the factors of (sets, n, d) points. `present` (sets, n) is False in padding."""
        distinct = ~torch.eye(points.shape[1], dtype=torch.bool, device=points.device)
        valid = (present.unsqueeze(2) & present.unsqueeze(1) & distinct).to(points.dtype)
        sides = points.unsqueeze(1) - points.unsqueeze(2)
        lengths = sides.norm(dim=-1, keepdim=True)
        directions = sides / lengths.clamp(min=1e-6)
        origins = points.unsqueeze(2).expand_as(sides)
        hidden = self.pair(
            torch.cat([sides, directions, lengths, (lengths + 0.05).log(), origins], -1)
        )

        weights = valid / valid.sum(2, keepdim=True).clamp(min=1)
        edge_means = (weights.unsqueeze(3) * hidden).sum(2)  # a bmm's gradient would need Triton
        pairs = (self.pair_factors(hidden) * valid.unsqueeze(-1)).permute(0, 3, 1, 2).contiguous()
        triples = self.triple(hidden, directions, valid) if self.triple else None
        return Factors(torch.cat([points, edge_means], dim=-1), pairs, triples)


class TripleFactors(nn.Module):
    """An MLP on the sides i-j and i-k of a triple, and their dot and cross products."""

    def __init__(self, width: int, channels: int, dimensions: int) -> None:
        super().__init__()
        self.sides = nn.Linear(width, 2 * TRIPLE_WIDTH)
        self.planes = list(combinations(range(dimensions), 2))
        self.angle = nn.Parameter(torch.randn(1 + len(self.planes), TRIPLE_WIDTH, 1, 1, 1))
        self.output = nn.Linear(TRIPLE_WIDTH, channels)

    def forward(self, sides: Tensor, directions: Tensor, valid: Tensor) -> Tensor:
        """Return (sets, channels, n, n, n) factors, which are 0 unless all sides are valid.

        `sides` is (sets, n, n, width), `directions` (sets, n, n, d), and `valid` (sets, n, n) of
        1 or 0.
        """
        # The first layer is a sum of 2 + d products of a term of i-j and a term of i-k, so one
        # matrix product writes it, and nothing else of size n^3 has to be formed.
        first, second = self.sides(sides).permute(0, 3, 1, 2).unsqueeze(-1).chunk(2, dim=1)
        ones = torch.ones_like(first)
        unit = directions.unsqueeze(1)
        axes = list((self.angle[0] * unit).split(1, dim=-1))
        for (a, b), weight in zip(self.planes, self.angle[1:], strict=True):
            axes[a] = axes[a] - weight * unit[..., b, None]
            axes[b] = axes[b] + weight * unit[..., a, None]
        rotated = torch.cat(axes, dim=-1)
        ij_terms = torch.cat([first, ones, rotated], dim=-1)
        ik_terms = torch.cat([ones, second, unit.expand_as(rotated)], dim=-1)

        set_count, n, _ = valid.shape
        is_chunked = sides.is_cpu and not torch.compiler.is_compiling()
        chunk_size = max(1, CPU_CHUNK_SIZE // (set_count * n * n)) if is_chunked else n  # of i
        weights = self.output.weight.expand(set_count, -1, -1)
        bias = self.output.bias.unsqueeze(1)
        parts = []
        for ij_chunk, ik_chunk, valid_chunk in zip(
            ij_terms.split(chunk_size, 2),
            ik_terms.split(chunk_size, 2),
            valid.split(chunk_size, 1),
            strict=True,
        ):
            hidden = (ij_chunk @ ik_chunk.mT).relu_()
            part = torch.baddbmm(bias, weights, hidden.flatten(2)).unflatten(2, hidden.shape[2:])
            mask = valid_chunk.unsqueeze(3) * valid_chunk.unsqueeze(2) * valid.unsqueeze(1)
            parts.append(part * mask.unsqueeze(1))
        return torch.cat(parts, dim=2) if len(parts) > 1 else parts[0]
