"""The estimator behind the `Matcher` interface. Nothing here imports torch."""

import functools
from abc import abstractmethod
from collections.abc import Sequence
from typing import Any

from hnn_lightning.core.inputs import MAX_POINTS
from hnn_lightning.core.match import Match
from hnn_lightning.core.matcher import Matcher
from hnn_lightning.core.pairs import PointPair
from hnn_lightning.estimation.decoding import decode_posterior
from hnn_lightning.estimation.estimator import Estimation, refine_with_network
from hnn_lightning.estimation.network_refiner import (
    NetworkInput,
    NetworkOutput,
    count_network_poses,
    estimate_pose_cost,
)
from hnn_lightning.estimation.options import DEFAULT_OPTIONS
from hnn_lightning.estimation.problem import Problem, should_swap_sets
from hnn_lightning.estimation.scorer import HypothesisScorer
from hnn_lightning.matchers.pretrained import BUNDLED_SCORER

GEOMETRY_BYTES = 100_000_000
GEOMETRY_BYTES_PER_POINT = 3000
NETWORK_BYTES_PER_COST = 200  # per unit of `estimate_pose_cost`


@functools.cache
def load_bundled_scorer() -> HypothesisScorer:
    """Return the scorer that is stored beside the bundled weights."""
    return HypothesisScorer.load(BUNDLED_SCORER)


class EstimatorMatcher(Matcher):
    """Follows each pair's assumptions. A subclass supplies the network, through `run_network`."""

    finds_mirrors = True
    accepts_known_matches = True

    @abstractmethod
    def run_network(self, inputs: Sequence[NetworkInput]) -> list[NetworkOutput]:
        """Refine each pair's pose candidates into soft matchings."""

    def prepare(self, pairs: Sequence[PointPair], training: bool = False) -> Any:
        """Return an `Estimation` for each pair, after its geometric search."""
        estimations = []
        for pair in pairs:
            problem = Problem.from_pair(pair.swap_sets() if should_swap_sets(pair) else pair)
            estimation = Estimation(
                problem, load_bundled_scorer(), DEFAULT_OPTIONS[problem.dimensions]
            )
            estimation.search_geometry()
            estimations.append(estimation)
        return estimations

    def assign(self, pairs: Sequence[PointPair], inputs: Any) -> list[Match]:
        """Run the network where the search is not yet confident, and decode the posteriors."""
        refine_with_network(inputs, self.run_network)
        matches = [decode_posterior(estimation.posterior) for estimation in inputs]
        return [
            match.swap_sets() if should_swap_sets(pair) else match
            for pair, match in zip(pairs, matches, strict=True)
        ]

    def memory(self, n: int, m: int, training: bool, on_cpu: bool) -> int:
        """Estimate the bytes that one pair needs."""
        pose_count = max(
            count_network_poses(n, m, DEFAULT_OPTIONS[d]) for d in self.dimensions if d
        )
        if pose_count or training:
            pose_count = 6 if training else min(14, pose_count)
            return NETWORK_BYTES_PER_COST * estimate_pose_cost(n, m) * pose_count
        return GEOMETRY_BYTES + GEOMETRY_BYTES_PER_POINT * (n + m)

    def size_error(self, n: int, m: int) -> str | None:
        """Return why the sets are too large or too small, or None."""
        if m > MAX_POINTS:
            return f"takes at most {MAX_POINTS:,} points in a set"
        return super().size_error(n, m)
