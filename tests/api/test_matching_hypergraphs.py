"""Hyperedges and sets without coordinates, through the public functions."""

from itertools import permutations

import numpy as np
import pytest

from hnn_lightning import Match, Matcher, PointPair, PointSet, match, match_batch, match_many
from hnn_lightning.core.hyperedges import HyperedgeList
from hnn_lightning.core.matcher import check_input
from hnn_lightning.data.distortions import shuffled_pair
from hnn_lightning.geometry.transforms import Transform
from hnn_lightning.matchers.registry import METHODS

POINTS = np.random.default_rng(0).normal(size=(5, 2))
HYPEREDGES = HyperedgeList.from_sequences(
    [[0, 1, 2], [2, 3], [3, 0], [1], [4, 2, 0, 1]], 5, features=np.arange(5), directed=True
)
HYPERGRAPH = PointSet.from_node_count(5, hyperedges=HYPEREDGES)


def map_hyperedges(point_set, node_map):
    """Return the set of (mapped nodes, feature) of all hyperedges."""
    hyperedges = point_set.hyperedges
    nodes = [tuple(node_map[node] for node in hyperedge) for hyperedge in hyperedges]
    return set(zip(nodes, hyperedges.features[:, 0], strict=True))


class ExhaustiveMatcher(Matcher):
    """Returns the injection that preserves the most directed hyperedges with their features."""

    dimensions = (0, 2)
    accepts_hyperedges = True

    def assign(self, pairs, inputs):
        return [self.match_pair(pair) for pair in pairs]

    def match_pair(self, pair):
        n, m = pair.sizes
        assert n <= m
        assert all(point_set.hyperedges.directed for point_set in pair.sets)
        target_hyperedges = map_hyperedges(pair.target_set, range(m))

        def count_preserved(injection):
            return len(map_hyperedges(pair.source_set, injection) & target_hyperedges)

        indices = np.array(max(permutations(range(m), n), key=count_preserved))
        return Match.of(np.eye(m)[indices], indices)


@pytest.mark.filterwarnings("ignore:mirror has no effect")
@pytest.mark.parametrize("mirror", [None, True])
def test_match_passes_hyperedges_with_either_set_larger(mirror):
    subgraph = HYPERGRAPH.select([3, 0, 2, 1])
    forward = match(subgraph, HYPERGRAPH, ExhaustiveMatcher(), mirror=mirror)
    backward = match(HYPERGRAPH, subgraph, ExhaustiveMatcher(), mirror=mirror)
    assert forward.indices.tolist() == [3, 0, 2, 1]
    assert backward.indices.tolist() == [1, 3, 2, 0, -1]
    assert backward.pair.source_set.hyperedges is HYPEREDGES
    for result in forward, backward:
        assert result.transform is None
        assert np.isnan(result.residuals).all()


def test_match_batch_recovers_shuffled_hypergraphs():
    rng = np.random.default_rng(0)
    sets = [HYPERGRAPH, HYPERGRAPH._replace(points=POINTS)]
    pairs = [shuffled_pair(whole, whole.select(range(4)), rng, common=4) for whole in sets]
    sources, targets = zip(*(pair.sets for pair in pairs), strict=True)
    results = match_batch(sources, targets, ExhaustiveMatcher())
    for pair, result in zip(pairs, results, strict=True):
        assert result.indices.tolist() == pair.truth.tolist()
    assert results[0].transform is None
    np.testing.assert_allclose(results[1].transform(POINTS), POINTS, atol=1e-9)


def test_match_ignores_fitted_transform_without_coordinates():
    pair = PointPair.of(HYPERGRAPH, HYPERGRAPH)
    assert (
        Match.of(np.eye(5), np.arange(5), fitted=Transform(np.eye(3)), pair=pair).transform is None
    )


@pytest.mark.parametrize("method", METHODS)
def test_match_rejects_point_set_against_hypergraph(method):
    with pytest.raises(ValueError, match=r"target has hyperedges and (source has none|no coord)"):
        match(POINTS, HYPERGRAPH, method)


def test_match_rejects_hypergraphs_for_point_matchers():
    with pytest.raises(ValueError, match="source has hyperedges and no coordinates, which rrwm"):
        match(HYPERGRAPH, HYPERGRAPH, "rrwm")


@pytest.mark.parametrize(
    ("point_set", "declarations", "message"),
    [
        (HYPERGRAPH, {"accepts_hyperedges": False}, "has hyperedges, .*accepts_hyperedges = True$"),
        (HYPERGRAPH, {"dimensions": (2,)}, "has no coordinates, .*0 in its dimensions$"),
        (PointSet(POINTS), {}, r"both \(n, 0\) or both \(n, 2\), got \(5, 2\) and \(5, 0\)"),
    ],
)
def test_check_input_rejects_undeclared_structure(point_set, declarations, message):
    matcher = ExhaustiveMatcher()
    vars(matcher).update(declarations)
    with pytest.raises(ValueError, match=message):
        check_input(matcher, "exhaustive", PointPair.of(point_set, HYPERGRAPH))


def test_match_rejects_structure_before_reading_images():
    images = ["missing.png"] * 2
    with pytest.raises(ValueError, match="source has hyperedges"):
        match(HYPERGRAPH._replace(points=POINTS), POINTS, "rrwm", images=images)
    with pytest.raises(ValueError, match="images require pixel coordinates"):
        match(HYPERGRAPH, HYPERGRAPH, ExhaustiveMatcher(), images=images)


def test_match_many_passes_hyperedges_and_requires_coordinates():
    result = match_many([HYPERGRAPH._replace(points=POINTS)] * 3, ExhaustiveMatcher())
    assert np.array(result.labels).tolist() == [[0, 1, 2, 3, 4]] * 3
    with pytest.raises(ValueError, match=r"sets\[0\] has no coordinates, which match_many"):
        match_many([HYPERGRAPH] * 3, ExhaustiveMatcher())
