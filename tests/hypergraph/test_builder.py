from collections import Counter
from itertools import combinations, permutations, product

import numpy as np
import pytest
from scipy.spatial import Delaunay
from scipy.spatial.distance import cdist

from hnn_lightning.core.pairs import PointPair
from hnn_lightning.geometry.scale import standardise_points
from hnn_lightning.hypergraph.builder import AssociationBuilder
from hnn_lightning.hypergraph.descriptors import compute_descriptors
from hnn_lightning.hypergraph.faces import count_faces, list_faces
from hnn_lightning.hypergraph.nearby import find_delaunay_hyperedges
from tests.support.pairs import make_random_pair
from tests.support.random_hypergraphs import make_hypergraph, make_hypergraph_pair


def list_reference_faces(point_set, order):
    hyperedges = point_set.hyperedges
    rows = [nodes.tolist() if hyperedges.directed else sorted(nodes) for nodes in hyperedges]
    return {face for nodes in rows for face in combinations(nodes, min(order, len(nodes)))}


def test_list_faces_merges_counts_and_features():
    hyperedges = make_hypergraph([[2, 0, 1], [1, 0], [3]], 4, features=[1, 4, 7]).hyperedges
    faces = list_faces(hyperedges, 2)
    assert count_faces(hyperedges, 2) == [0, 1, 4]
    assert faces[1].nodes.tolist() == [[3]]
    assert faces[2].nodes.tolist() == [[0, 1], [0, 2], [1, 2]]
    np.testing.assert_allclose(faces[2].attributes[0], [0, np.log(2), np.log(2), 0, 0, 2.5])


@pytest.mark.parametrize("directed", [False, True])
@pytest.mark.parametrize("order", [2, 3, 4])
def test_build_hyperedges_pairs_all_faces_without_limits(order, directed):
    source, target = (
        make_hypergraph_pair(size, (1, 2, 2, 3, 4, 5), size, directed=directed).source_set
        for size in (6, 7)
    )
    pair = PointPair.of(source, target)
    expected = Counter()
    for first, second in product(*(list_reference_faces(item, order) for item in pair.sets)):
        if len(first) == len(second):
            for ordering in [second] if directed else permutations(second):
                nodes = frozenset(7 * i + a for i, a in zip(first, ordering, strict=True))
                expected[nodes] += len(nodes) if len(nodes) < order else 1
    builder = AssociationBuilder.from_pair(pair, order)
    (members, attributes), _ = builder.build_hyperedges(pair, 1000, 1000)
    assert Counter(map(frozenset, members.tolist())) == expected
    assert attributes.shape == (len(members), 1 + 2 * builder.attribute_size)
    assert len(members) <= builder.count_hyperedges(pair, 1000, 1000)


@pytest.mark.parametrize("order", [2, 4])
def test_build_hyperedges_keeps_nearest_ordered_tuples(order, monkeypatch):
    monkeypatch.setattr("hnn_lightning.hypergraph.builder.QUERY_CHUNK_SIZE", 20)
    pair = make_random_pair(5, 6)
    source, target = (standardise_points(item.points) for item in pair.sets)
    (members, _), _ = AssociationBuilder("sampled", order).build_hyperedges(pair, 4, 6)
    assert members.shape == (24, order)
    candidates = compute_descriptors(target, np.array(list(permutations(range(6), order))))
    for rows in np.split(members, 4):
        descriptors = compute_descriptors(source, rows // 6)
        actual = np.linalg.norm(descriptors - compute_descriptors(target, rows % 6), axis=1)
        expected = np.sort(cdist(descriptors[:1], candidates)[0])[:6]
        np.testing.assert_allclose(np.sort(actual), expected, atol=1e-9)


def test_find_delaunay_hyperedges_gives_edges_triangles_and_adjacent_triangles():
    points = np.random.default_rng(0).normal(size=(12, 2))
    triangles = [frozenset(row) for row in Delaunay(points).simplices.tolist()]
    expected = {
        2: {frozenset(edge) for triangle in triangles for edge in combinations(triangle, 2)},
        3: set(triangles),
        4: {a | b for a, b in combinations(triangles, 2) if len(a & b) == 2},
    }
    for order, hyperedges in expected.items():
        assert set(map(frozenset, find_delaunay_hyperedges(points, order).tolist())) == hyperedges
