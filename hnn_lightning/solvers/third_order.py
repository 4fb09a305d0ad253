"""The base class of the paper's baselines.

They all maximise S(x) = sum over triples e of w_e x_a x_b x_c. triangle_affinity.py builds the
triples and their weights.
"""

import dataclasses
from abc import abstractmethod
from collections.abc import Callable
from typing import ClassVar

import numpy as np
from pydantic import PositiveInt

from hnn_lightning.arrays import Indices, Reals
from hnn_lightning.core.match import Match
from hnn_lightning.core.matcher import MAX_PAIR_BYTES
from hnn_lightning.core.pairs import NO_KNOWN_MATCHES, PointPair
from hnn_lightning.hypergraph.builder import AssociationBuilder, PointRule
from hnn_lightning.hypergraph.triples import compute_max_triples, compute_sampling_budget
from hnn_lightning.solvers.solver import Affinity, Solver, decode_match
from hnn_lightning.solvers.triangle_affinity import (
    MAX_TARGET_TRIANGLES_PER_POINT,
    SOURCE_TRIANGLES_PER_POINT,
    build_nearby_affinity,
    build_triangle_affinity,
    compute_matching_score,
)

# Up to this set size, triangles of nearby points replace sampled ones that would not fit in memory.
MAX_NEARBY_POINTS = 500
BYTES_PER_TRIPLE = 56


class ThirdOrderSolver(Solver):
    """A solver that maximises the score over sampled triples. A subclass defines `maximise_score`.

    Args:
        hyperedges: The `AssociationBuilder`'s rule for sets that have no hyperedges.
        triangles_per_point: Source triangles drawn, divided by n. None is the paper's m.
        neighbours_per_point: Target triangles for each of those, divided by m. None is the
            paper's n.
    """

    orders: ClassVar[tuple[int, ...]] = (3,)
    accepts_known_matches: ClassVar[bool] = True  # type: ignore[misc]
    discrete: ClassVar[bool] = True  # whether the soft assignment is one-hot

    hyperedges: PointRule = "sampled"
    triangles_per_point: PositiveInt | None = None
    neighbours_per_point: PositiveInt | None = None

    @abstractmethod
    def maximise_score(self, affinity: Affinity) -> Reals:
        """Return (n * m,) values of the candidate matches. `affinity` has at least one triple."""

    def match(self, pair: PointPair) -> Match:
        """Sample the pair's triples with its seed, and solve their affinity."""
        if self._uses_nearby_triangles(*pair.sizes):
            affinity = build_nearby_affinity(pair)
            maximise = self._maximise_large_score
        else:
            affinity = build_triangle_affinity(pair, *self._compute_budget(*pair.sizes))
            maximise = self.maximise_score
        unary = self.compute_unary_affinity(pair)
        scaled = affinity if unary is None else affinity.scale_weights(unary)
        match = self._solve_with(affinity, scaled, maximise, pair.known_matches)
        note = self.get_size_note(*pair.sizes)
        return dataclasses.replace(match, notes=(note,) if note else ())

    def solve(self, affinity: Affinity, known_matches: Indices = NO_KNOWN_MATCHES) -> Match:
        """Return the optimal assignment of `maximise_score`, with its score as the objective."""
        scaled = affinity.remove_conflicts(known_matches)
        return self._solve_with(affinity, scaled, self.maximise_score, known_matches)

    def get_builder(self, pair: PointPair) -> AssociationBuilder | None:
        """Return the builder of the pair's affinity, or None for the paper's sampled triangles."""
        builder = super().get_builder(pair)
        if builder or self.hyperedges == "sampled":
            return builder
        return AssociationBuilder(self.hyperedges)

    def memory(self, n: int, m: int, training: bool, on_cpu: bool) -> int:
        """Estimate the bytes that one pair needs, including its triples and the search for them."""
        if self._uses_nearby_triangles(n, m):
            triple_count = SOURCE_TRIANGLES_PER_POINT * n * m
            return BYTES_PER_TRIPLE * triple_count + 400 * MAX_TARGET_TRIANGLES_PER_POINT * m
        return self._estimate_sampling_memory(n, m)

    def get_size_note(self, n: int, m: int) -> str | None:
        """Return a note for the user if sets of this size get fewer hyperedges than requested."""
        if not self._uses_nearby_triangles(n, m):
            return None
        return (
            f"The paper's hyperedges would take more than {MAX_PAIR_BYTES / 1e9:.0f} GB at this "
            "size, so fewer are used: only triangles of points that are near each other."
        )

    def _maximise_large_score(self, affinity: Affinity) -> Reals:
        """Like `maximise_score`, for a pair that is too large for the paper's sampling."""
        return self.maximise_score(affinity)

    def _solve_with(
        self,
        affinity: Affinity,
        scaled: Affinity,
        maximise: Callable[[Affinity], Reals],
        known_matches: Indices,
    ) -> Match:
        """Decode the output of `maximise` on `scaled`. The objective is that of `affinity`."""
        _, weights, n, m = scaled
        output = maximise(scaled) if weights.any() else np.ones(n * m)
        match = decode_match(output.reshape(n, m), known_matches, discrete=self.discrete)
        return dataclasses.replace(match, objective=compute_matching_score(affinity, match.indices))

    def _compute_budget(self, n: int, m: int) -> tuple[int, int]:
        return compute_sampling_budget(n, m, self.triangles_per_point, self.neighbours_per_point)

    def _estimate_sampling_memory(self, n: int, m: int) -> int:
        triple_count = compute_max_triples(n, m, *self._compute_budget(n, m))
        search_bytes = 32 * m**3
        return BYTES_PER_TRIPLE * triple_count + search_bytes + self.estimate_working_memory(n, m)

    def _uses_nearby_triangles(self, n: int, m: int) -> bool:
        return m <= MAX_NEARBY_POINTS and self._estimate_sampling_memory(n, m) > MAX_PAIR_BYTES
