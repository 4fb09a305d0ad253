"""Probabilistic hypergraph matching (Zass and Shashua, 2008), of order d = 2, 3 or 4.

S[e, e'] is the probability that the source hyperedge e matches the ordered target hyperedge e'. If
points match independently, S is the d-th Kronecker power of the soft matching X. The X that is
nearest to that, in relative entropy, depends on S only through its marginal

    Y[v, v'] = sum over i, and over e and e' with e_i = v and e'_i = v', of S[e, e'].

marginal.py accumulates Y without storing S, and projections.py finds X.
"""

import math
from typing import ClassVar, Literal

import numpy as np
from pydantic import NonNegativeInt, PositiveFloat, PositiveInt

from hnn_lightning.arrays import Indices, Reals
from hnn_lightning.core.assignment import clamp_known_matches, solve_assignment
from hnn_lightning.core.match import Match
from hnn_lightning.core.pairs import NO_KNOWN_MATCHES, PointPair
from hnn_lightning.hypergraph.descriptors import normalise_scales
from hnn_lightning.hypergraph.nearby import find_nearby_hyperedges
from hnn_lightning.solvers.marginal import compute_marginal
from hnn_lightning.solvers.projections import find_soft_matching
from hnn_lightning.solvers.solver import Affinity, Solver

DEFAULT_BANDWIDTHS = {2: 0.2, 3: 0.15, 4: 0.03}  # by order
MAX_COMPARISONS = 2e11  # of hyperedge descriptors, for one pair
MARGINAL_FLOOR = 1e-9  # relative to Y's largest entry; the formula for the optimum needs Y > 0


class HGM(Solver):
    """Zass and Shashua's probabilistic hypergraph matching.

    Args:
        order: The hyperedge size: 2 compares distances, 3 sines, and 4 area ratios.
        closest: z, the number of nearest hyperedges that each point contributes. None uses all.
        matches: k, the number of matches: an integer, "all" for the size of the smaller set, or
            "found" to estimate it.
        bandwidth: The kernel's width on the descriptor distance. None selects it by `order`.
        no_match: The kernel value for "no hyperedge matches". A source hyperedge's kernel values
            are divided by their sum plus this.
        refinements: How many times S is computed again, as the posterior whose prior is the
            previous X. 0 is the slides' single pass.
        same_scale: Measure both sets in the source's RMS radius, rather than each in its own.
    """

    orders: ClassVar[tuple[int, ...]] = (2, 3, 4)
    accepts_known_matches: ClassVar[bool] = True  # type: ignore[misc]

    order: Literal[2, 3, 4] = 3
    closest: PositiveInt | None = 60
    matches: PositiveInt | Literal["all", "found"] = "all"
    bandwidth: PositiveFloat | None = None
    no_match: PositiveFloat = 0.1
    refinements: NonNegativeInt = 0
    same_scale: bool = False

    def match(self, pair: PointPair) -> Match:
        """Match a pair by comparing its hyperedges. Points beyond `matches` get the index -1."""
        source, target = normalise_scales(pair, same_scale=self.same_scale)
        source_hyperedges = find_nearby_hyperedges(source, self.order, self.closest)
        target_hyperedges = find_nearby_hyperedges(target, self.order, self.closest)
        bandwidth = self.bandwidth or DEFAULT_BANDWIDTHS[self.order]
        unary = self.compute_unary_affinity(pair)
        prior = None
        for _ in range(1 + self.refinements):
            marginal = compute_marginal(
                source,
                source_hyperedges,
                target,
                target_hyperedges,
                bandwidth,
                self.no_match,
                pair.known_matches,
                prior,
            )
            if self.matches == "found":
                # Scale as if each point had all its tuples, so that k = n if all hyperedges match.
                tuple_count = self.order * len(source) ** (self.order - 1)
                marginal *= tuple_count / np.bincount(source_hyperedges.ravel())[:, None]
            if unary is not None:
                # Preserve each row's sum, and therefore k.
                row_scales = marginal.sum(axis=1) / ((marginal * unary).sum(axis=1) + 1e-300)
                marginal *= unary * row_scales[:, None]
            match = self._decode_marginal(marginal, self.order, pair.known_matches)
            prior = match.soft
        return match

    def solve(self, affinity: Affinity, known_matches: Indices = NO_KNOWN_MATCHES) -> Match:
        """Match by the marginal of an affinity of order 2, 3 or 4. `self.order` is ignored."""
        members, weights, n, m = affinity.remove_conflicts(known_matches)
        order = members.shape[1]
        marginal = np.bincount(members.ravel(), weights.repeat(order), n * m).astype(float)
        return self._decode_marginal(
            math.factorial(order) * marginal.reshape(n, m), order, known_matches
        )

    def memory(self, n: int, m: int, training: bool, on_cpu: bool) -> int:
        """Estimate the bytes that one pair needs, including the hyperedges of both sets."""
        return self.estimate_working_memory(n, m) + 400 * sum(self._count_descriptors(n, m))

    def size_error(self, n: int, m: int) -> str | None:
        """Return an error message if n x m points conflict with `order`, `matches` or a limit."""
        if n < self.order:
            return f"of order {self.order} needs at least {self.order} points in each set"
        comparisons = math.prod(self._count_descriptors(n, m)) * (1 + self.refinements)
        if comparisons > MAX_COMPARISONS:
            return (
                f"needs up to {comparisons:.0e} comparisons, but the limit is {MAX_COMPARISONS:.0e}"
            )
        return self.get_affinity_size_error(n, m) or super().size_error(n, m)

    def get_affinity_size_error(self, n: int, m: int) -> str | None:
        """Return an error message if n is less than `matches`, or memory exceeds the limit."""
        if isinstance(self.matches, int) and self.matches > n:
            return f"cannot make matches={self.matches} with {n} points in the smaller set"
        return super().get_affinity_size_error(n, m)

    def _decode_marginal(self, marginal: Reals, order: int, known_matches: Indices) -> Match:
        if self.matches == "all":
            match_count = len(marginal)
        elif self.matches == "found":
            match_count = 0
        else:
            match_count = self.matches
        floor = MARGINAL_FLOOR * (marginal.max() or 1.0)
        soft = find_soft_matching(marginal + floor, float(match_count), order)
        soft = clamp_known_matches(soft, known_matches)
        match_count = max(match_count or round(soft.sum()), len(known_matches))
        return Match.of(soft, solve_assignment(soft, match_count))

    def _count_descriptors(self, n: int, m: int) -> tuple[int, int]:
        """Return upper bounds on the numbers of source and target descriptors in the marginal."""
        source_count = self.order * self._count_hyperedges(n)
        target_count = math.factorial(self.order) * self._count_hyperedges(m)
        return source_count, target_count

    def _count_hyperedges(self, size: int) -> int:
        """Return an upper bound on the number of hyperedges of a set of `size` points."""
        total = math.comb(size, self.order)
        return total if self.closest is None else min(size * self.closest, total)
