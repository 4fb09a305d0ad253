"""Fast approximate quadratic assignment (Vogelstein et al., 2015), by SciPy.

It maximises trace(A' P B P') over permutations P by Frank-Wolfe steps from the barycentre. A and B
are log1p of the two clique expansions, padded with isolated nodes to the same size.
"""

from collections.abc import Sequence
from typing import Any, ClassVar

import numpy as np
from pydantic import PositiveInt
from scipy.optimize import quadratic_assignment

from hnn_lightning.arrays import Reals
from hnn_lightning.core.hyperedges import HyperedgeList
from hnn_lightning.core.match import Match
from hnn_lightning.core.matcher import (
    Matcher,
    get_hyperedge_lists,
    get_hypergraph_error,
    get_memory_error,
)
from hnn_lightning.core.pairs import PointPair
from hnn_lightning.hypergraph.faces import count_faces, iter_faces
from hnn_lightning.validation import StrictModel

BYTES_PER_FACE = 64


class FAQ(StrictModel, Matcher):
    """A second-order baseline for hypergraphs, with at most `iterations` steps.

    It ignores coordinates. A single non-negative hyperedge feature is the hyperedge's weight.
    """

    dimensions: ClassVar[tuple[int, ...]] = (0, 2, 3)  # type: ignore[misc]
    accepts_hyperedges: ClassVar[bool] = True  # type: ignore[misc]
    accepts_known_matches: ClassVar[bool] = True  # type: ignore[misc]
    needs_features: ClassVar[bool] = False  # type: ignore[misc]
    feature_size: ClassVar[None] = None  # type: ignore[misc]
    runs_on_gpu: ClassVar[bool] = False
    ignores_rotation: ClassVar[bool] = True

    iterations: PositiveInt = 30

    def assign(self, pairs: Sequence[PointPair], inputs: Any) -> list[Match]:
        """Match every node of each pair's source, with the score 1."""
        return [self._match_pair(pair) for pair in pairs]

    def memory(self, n: int, m: int, training: bool, on_cpu: bool) -> int:
        """Estimate the bytes of the dense (m, m) matrices."""
        return 160 * m * m

    def size_error(self, n: int, m: int) -> str | None:
        """Return an error message if n x m nodes are too few or exceed the memory limit."""
        return get_memory_error(self.memory(n, m, False, True)) or super().size_error(n, m)

    def get_input_error(self, pair: PointPair) -> str | None:
        """Return an error message for features that FAQ cannot use, or too many node pairs."""
        if error := get_hypergraph_error(pair):
            return error
        if pair.source_set.features is not None:
            return "takes no node features: use a solver such as rrwhm, or a network"
        face_count = 0
        for hyperedges in get_hyperedge_lists(pair):
            weights = hyperedges.features
            if weights is not None and (weights.shape[1] != 1 or (weights < 0).any()):
                return (
                    "takes one non-negative feature per hyperedge, as its weight, "
                    f"got {weights.shape[1]} with the minimum {weights.min(initial=np.inf):g}"
                )
            face_count += sum(count_faces(hyperedges, 2))
        return get_memory_error(BYTES_PER_FACE * face_count)

    def _match_pair(self, pair: PointPair) -> Match:
        n, m = pair.sizes
        source, target = (_expand_cliques(item, m) for item in get_hyperedge_lists(pair))
        options = {
            "maximize": True,
            "maxiter": self.iterations,
            "partial_match": pair.known_matches,
            "rng": np.random.default_rng(pair.seed),
        }
        result = quadratic_assignment(np.log1p(source), np.log1p(target), "faq", options)
        indices = result.col_ind
        if len(pair.known_matches) == m:  # SciPy then returns them in the order given
            indices = indices[pair.known_matches[:, 0].argsort()]
        return Match.of(np.eye(m)[indices[:n]], indices[:n])


def _expand_cliques(hyperedges: HyperedgeList, size: int) -> Reals:
    """Return the (size, size) total weight of the hyperedges that contain each pair of nodes.

    A directed hyperedge counts from each node to its later ones, and a single node as a self-loop.
    """
    weights = np.ones(len(hyperedges)) if hyperedges.features is None else hyperedges.features[:, 0]
    matrix = np.zeros((size, size))
    for indices, nodes in iter_faces(hyperedges, 2):
        np.add.at(matrix, (nodes[:, 0], nodes[:, -1]), weights[indices])
    return matrix if hyperedges.directed else matrix + matrix.T
