"""The solvers on given hyperedges, and on those of a rule."""

import numpy as np
import pytest

from hnn_lightning import match
from hnn_lightning.core.matcher import check_input
from hnn_lightning.core.pairs import PointPair
from hnn_lightning.matchers.registry import SOLVERS
from hnn_lightning.solvers.rrwhm import RRWHM
from tests.support.random_hypergraphs import (
    make_hypergraph,
    make_hypergraph_pair,
    make_shuffled_copy,
)

CYCLE = [[node, (node + 1) % 6] for node in range(6)]


@pytest.mark.parametrize("method", SOLVERS)
@pytest.mark.parametrize("directed", [False, True])
def test_solver_recovers_shuffled_hypergraph(method, directed):
    pair = make_hypergraph_pair(8, (1, 2, 2, 3, 3, 4) * 2, extra_nodes=1, directed=directed)
    assert match(*pair.sets, method).indices.tolist() == pair.truth.tolist()


@pytest.mark.parametrize("method", SOLVERS)
def test_solver_returns_valid_match_without_common_hyperedge_size(method):
    result = match(make_hypergraph([], 4), make_hypergraph(CYCLE, 6), method)
    assert len(set(result.indices) - {-1}) == 4


@pytest.mark.parametrize("attribute", ["hyperedge features", "node features", "points"])
def test_solver_breaks_symmetry_by_attributes(attribute):
    values = np.random.default_rng(0).normal(size=(6, 2))
    source = {
        "hyperedge features": make_hypergraph(CYCLE, 6, features=values),
        "node features": make_hypergraph(CYCLE, 6)._replace(features=values),
        "points": make_hypergraph(CYCLE, 6)._replace(points=values),
    }[attribute]
    pair = make_shuffled_copy(source)
    assert match(*pair.sets, "rrwhm").indices.tolist() == pair.truth.tolist()


def test_third_order_solver_matches_steiner_triple_system():
    # Every two nodes share one triple, so the clique expansion is a complete graph.
    bases = np.array([[0, 1, 4], [0, 2, 7]])
    triples = ((bases + np.arange(13)[:, None, None]) % 13).reshape(-1, 3)
    pair = make_shuffled_copy(make_hypergraph(triples, 13))
    known_matches = [(row, pair.truth[row]) for row in (0, 1, 2)]
    result = match(*pair.sets, "rrwhm", known_matches=known_matches)
    assert result.indices.tolist() == pair.truth.tolist()
    assert result.objective == pytest.approx(26)


@pytest.mark.parametrize("rule", ["knn", "delaunay"])
def test_third_order_solver_takes_hyperedges_of_rule(rule):
    points = np.random.default_rng(0).normal(size=(12, 2))
    result = match(points, 3 * points[::-1], "rrwhm", hyperedges=rule)
    assert result.indices.tolist() == list(range(12))[::-1]
    assert result.objective < match(points, 3 * points[::-1], "rrwhm").objective


@pytest.mark.parametrize(
    ("source", "target", "message"),
    [
        (make_hypergraph(CYCLE, 6), make_hypergraph(CYCLE, 6, directed=True), "and directed"),
        (make_hypergraph(CYCLE, 6), make_hypergraph(CYCLE, 6, features=range(6)), "1 features"),
        (make_hypergraph(CYCLE, 6)._replace(hyperedges=None), None, "got no hyperedges"),
        (make_hypergraph([range(400)], 400), None, "needs 10,586,800 faces"),
        (make_hypergraph([range(100)], 100), None, "comparisons, but the limit"),
        (make_hypergraph([range(40)], 100), None, r"needs about \d+\.\d GB"),
    ],
)
def test_solver_rejects_unsupported_hypergraphs(source, target, message):
    with pytest.raises(ValueError, match=f"^rrwhm .*{message}"):
        check_input(RRWHM(), "rrwhm", PointPair.of(source, target or source))
