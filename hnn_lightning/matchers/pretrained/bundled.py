"""The pretrained matcher with the bundled weights, which are loaded lazily."""

from collections.abc import Sequence
from typing import Any

from hnn_lightning.core.match import Match
from hnn_lightning.core.matcher import get_hyperedge_lists
from hnn_lightning.core.pairs import PointPair
from hnn_lightning.estimation.network_refiner import NetworkInput, NetworkOutput
from hnn_lightning.matchers.pretrained import BUNDLED_WEIGHTS
from hnn_lightning.matchers.pretrained.base import EstimatorMatcher
from hnn_lightning.models.aligner.limits import get_limit_error


class BundledMatcher(EstimatorMatcher):
    """Matches point sets by the estimator, and hypergraphs by the aligner.

    For point sets, it imports torch only when the geometric search alone does not decide a pair.
    """

    dimensions = tuple(BUNDLED_WEIGHTS)
    accepts_hyperedges = True

    def __init__(self, device: str = "cpu", **options: Any) -> None:
        self.device = device
        self.options = options

    def get_input_error(self, pair: PointPair) -> str | None:
        """Return why a pair of hypergraphs is unsupported, or None."""
        return None if _is_point_pair(pair) else get_limit_error(pair)

    def prepare(self, pairs: Sequence[PointPair], training: bool = False) -> Any:
        """Search the pairs of point sets. Hypergraphs are prepared one at a time, in `assign`."""
        return super().prepare(list(filter(_is_point_pair, pairs)))

    def assign(self, pairs: Sequence[PointPair], inputs: Any) -> list[Match]:
        """Return each pair's match, whichever type it has."""
        point_matches = iter(super().assign(list(filter(_is_point_pair, pairs)), inputs))
        return [
            next(point_matches) if _is_point_pair(pair) else self._align_hypergraphs(pair)
            for pair in pairs
        ]

    def _align_hypergraphs(self, pair: PointPair) -> Match:
        network = self.get_network(0)
        with network.use_evaluation_mode():
            return network.assign([pair], network.prepare([pair]))[0]

    def run_network(self, inputs: Sequence[NetworkInput]) -> list[NetworkOutput]:
        """Run the network of each pair's dimensionality on its pose candidates."""
        outputs: dict[int, NetworkOutput] = {}
        for dimensions in self.dimensions:
            indices = [
                i for i in range(len(inputs)) if len(inputs[i].poses[0].linear) == dimensions
            ]
            if not indices:
                continue
            network = self.get_network(dimensions)
            with network.use_evaluation_mode():
                results = network.run_network([inputs[index] for index in indices])
            outputs.update(zip(indices, results, strict=True))
        return [outputs[index] for index in range(len(inputs))]

    @property
    def wants_processes(self) -> bool:
        """True on the CPU. On a GPU, each process would need a separate context."""
        return self.device == "cpu"

    def get_network(self, dimensions: int) -> Any:
        """Return the cached network for points with `dimensions` coordinates, or the aligner."""
        from hnn_lightning.models.weights import load_network

        network = load_network(BUNDLED_WEIGHTS[dimensions], self.device, **self.options)
        network.assign_resources(None if self.device == "cpu" else self.device, 1)
        return network

    def assign_resources(self, device: str | None, threads: int) -> None:
        """Fail early, rather than on a later pair, if the device is unusable."""
        if self.device != "cpu":
            self.get_network(2)


def _is_point_pair(pair: PointPair) -> bool:
    return pair.has_coordinates and not get_hyperedge_lists(pair)
