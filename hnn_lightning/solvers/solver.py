"""The base class of the classical solvers, and their affinity tensor."""

import math
from abc import abstractmethod
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import TYPE_CHECKING, Any, ClassVar, NamedTuple

import numpy as np
from numpy.typing import NDArray
from pydantic import NonNegativeFloat

from hnn_lightning.arrays import Indices, Reals
from hnn_lightning.core.appearance import Appearance
from hnn_lightning.core.assignment import clamp_known_matches, solve_assignment
from hnn_lightning.core.match import Match
from hnn_lightning.core.matcher import Matcher, get_hyperedge_lists, get_memory_error
from hnn_lightning.core.pairs import NO_KNOWN_MATCHES, PointPair
from hnn_lightning.validation import StrictModel

if TYPE_CHECKING:
    from hnn_lightning.hypergraph.builder import AssociationBuilder

MAX_TOTAL_BYTES = 8e9  # the memory limit for all threads together
PAIRS_PER_THREAD = 32  # in one batch
BYTES_PER_HYPEREDGE = 200  # of an `AssociationBuilder`, with its attributes and temporaries

Members = NDArray[np.uint32]  # unsigned, so that compiled code need not check for negative indices


class Affinity(NamedTuple):
    """A sparse symmetric tensor over the n * m candidate matches, where (i, j) is i * m + j."""

    members: Members  # (hyperedges, order) distinct ascending rows; lower orders repeat members
    weights: Reals  # (hyperedges,)
    n: int  # the number of source points
    m: int  # the number of target points

    def scale_weights(self, unary: Reals) -> "Affinity":
        """Multiply each hyperedge's weight by the (n, m) `unary` values of its members."""
        factors = math.prod(unary.take(member) for member in self.members.T)
        return self._replace(weights=self.weights * factors)

    def remove_conflicts(self, known_matches: Indices) -> "Affinity":
        """Give the weight 0 to hyperedges that contradict any of the (k, 2) `known_matches`."""
        if not len(known_matches):
            return self
        return self.scale_weights(clamp_known_matches(np.ones((self.n, self.m)), known_matches))


class Solver(StrictModel, Matcher):
    """A matcher that needs no training and runs on the CPU. Its fields are its settings.

    A subclass defines `orders`, `match` and `solve`. Several threads may call `match` concurrently.
    Sets with hyperedges go to `solve`, with the affinity of an `AssociationBuilder`.

    Args:
        feature_weight: The rate at which a candidate match's affinities decay with the distance
            between its two points' features, if there are any.
    """

    orders: ClassVar[tuple[int, ...]]  # the supported orders of affinity tensors
    dimensions: ClassVar[tuple[int, ...]] = (2, 3, 0)  # type: ignore[misc]
    accepts_hyperedges: ClassVar[bool] = True  # type: ignore[misc]
    needs_features: ClassVar[bool] = False  # type: ignore[misc]
    feature_size: ClassVar[None] = None  # type: ignore[misc]
    runs_on_gpu: ClassVar[bool] = False
    ignores_rotation: ClassVar[bool] = True
    feature_weight: NonNegativeFloat = 2.0
    _thread_count: int = 1

    @abstractmethod
    def match(self, pair: PointPair) -> Match:
        """Return the match of one pair with n <= m, using affinities computed from its points."""

    @abstractmethod
    def solve(self, affinity: Affinity, known_matches: Indices = NO_KNOWN_MATCHES) -> Match:
        """Return the match for an affinity with n <= m, whose order is in `orders`.

        The match contains `known_matches`, (k, 2), which are empty unless `accepts_known_matches`.
        """

    def compute_unary_affinity(self, pair: PointPair) -> Reals | None:
        """Return the (n, m) factors of the candidate matches, or None if they would all be 1.

        A factor multiplies every affinity that contains its match. It is the feature similarity,
        relative to the row's best; 1 for a known match; and 0 for a candidate that contradicts one.
        """
        if appearance := Appearance.of(pair):
            distances = appearance.compute_distances().mean(axis=0)
            margins = distances - distances.min(axis=1, keepdims=True)
            unary = np.exp(-np.minimum(self.feature_weight * margins, 20))
        elif len(pair.known_matches):
            unary = np.ones(pair.sizes)
        else:
            return None
        return clamp_known_matches(unary, pair.known_matches)

    def assign(self, pairs: Sequence[PointPair], inputs: Any) -> list[Match]:
        """Match each pair, on as many threads as `assign_resources` and memory allow."""
        pair_bytes = max(map(self._estimate_pair_memory, pairs))
        thread_count = min(self._thread_count, len(pairs), int(MAX_TOTAL_BYTES // pair_bytes))
        if thread_count < 2:
            return [self._match_pair(pair) for pair in pairs]
        with ThreadPoolExecutor(thread_count) as pool:  # the kernels release the GIL
            return list(pool.map(self._match_pair, pairs))

    def get_builder(self, pair: PointPair) -> "AssociationBuilder | None":
        """Return the builder of the pair's affinity, or None if `match` builds it from points."""
        if pair.has_coordinates and not get_hyperedge_lists(pair):
            return None
        from hnn_lightning.hypergraph.builder import AssociationBuilder  # imports numba

        return AssociationBuilder.from_pair(pair, getattr(self, "order", max(self.orders)))

    def get_input_error(self, pair: PointPair) -> str | None:
        """Return an error message if the sets' hyperedges differ in type, or are too many."""
        builder = self.get_builder(pair)
        if not builder:
            return None
        draws, _ = self._compute_budget(*sorted(pair.sizes))
        return builder.get_search_error(pair, draws) or get_memory_error(
            self._estimate_pair_memory(pair)
        )

    def _compute_budget(self, n: int, m: int) -> tuple[int, int]:
        """Return the maximum number of source faces, and of target faces for each."""
        return n * m, n * m

    def _estimate_pair_memory(self, pair: PointPair) -> int:
        n, m = sorted(pair.sizes)
        builder = self.get_builder(pair)
        if not builder:
            return self.memory(n, m, False, True)
        hyperedge_count = builder.count_hyperedges(pair, *self._compute_budget(n, m))
        hyperedge_bytes = BYTES_PER_HYPEREDGE + 32 * builder.feature_size
        return hyperedge_bytes * hyperedge_count + self.estimate_working_memory(n, m)

    def _match_pair(self, pair: PointPair) -> Match:
        builder = self.get_builder(pair)
        if not builder:
            return self.match(pair)
        (members, attributes), _ = builder.build_hyperedges(
            pair, *self._compute_budget(*pair.sizes)
        )
        sorted_members = np.sort(members, axis=1).astype(np.uint32, "C")
        affinity = Affinity(sorted_members, attributes[:, 0].astype(float), *pair.sizes)
        unary = self.compute_unary_affinity(pair)
        if unary is not None:
            affinity = affinity.scale_weights(unary)
        if len(pair.known_matches):  # a user's solver need not have the second parameter
            return self.solve(affinity, pair.known_matches)
        return self.solve(affinity)

    def estimate_working_memory(self, n: int, m: int) -> int:
        """Return the bytes that one pair needs in addition to its affinities."""
        return 80 * n * m

    def size_error(self, n: int, m: int) -> str | None:
        """Return an error message if n x m points are too few or exceed the memory limit."""
        return get_memory_error(self.memory(n, m, False, True)) or super().size_error(n, m)

    def get_affinity_size_error(self, n: int, m: int) -> str | None:
        """Return an error message if a user's affinity on n x m points cannot be solved."""
        return get_memory_error(self.estimate_working_memory(n, m))

    def get_batch_fraction(self, n: int, m: int) -> float:
        """Return the fraction that gives each thread PAIRS_PER_THREAD pairs, of any size."""
        return 1 / (PAIRS_PER_THREAD * self._thread_count)

    def assign_resources(self, device: str | None, threads: int) -> None:
        """Distribute the pairs of later calls over `threads` threads. `device` is ignored."""
        self._thread_count = threads


def decode_match(
    output: Reals, known_matches: Indices = NO_KNOWN_MATCHES, *, discrete: bool = False
) -> Match:
    """Return the optimal linear assignment of a solver's non-negative (n, m) `output`.

    The soft assignment is `output` with each row normalised to sum 1, or one-hot if `discrete`.
    The assignment contains the (k, 2) `known_matches`.
    """
    output = clamp_known_matches(output, known_matches)
    indices = solve_assignment(output)
    if discrete:
        one_hot = np.equal.outer(indices, np.arange(output.shape[1])).astype(float)
        return Match.of(one_hot, indices)
    output = output + np.finfo(float).tiny
    return Match.of(output / output.sum(axis=1, keepdims=True), indices)
