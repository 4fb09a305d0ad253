"""AttributedHypergraph and other libraries' graphs, as the matcher receives them."""

from collections import Counter
from types import SimpleNamespace

import networkx as nx
import numpy as np
import pytest
import torch
from scipy import sparse

from hnn_lightning import AttributedHypergraph, match, match_batch, match_many
from tests.support.hypergraph_files import DegreeMatcher, count_hyperedges

pytestmark = pytest.mark.filterwarnings("error::UserWarning")

EDGES = [(0, 1), (1, 2), (1, 3), (2, 2)]
WEIGHTED_EDGES = [(0, 1, 2.0), (1, 2, 3.0), (1, 3, 1.0), (2, 2, 5.0)]
HYPEREDGES = [[0, 1, 2], [0, 1], [0, 3], [0, 1, 3, 4], [1]]
HYPERGRAPH = AttributedHypergraph(HYPEREDGES)
POINTS = np.random.default_rng(0).normal(size=(5, 2))


def make_graph(graph_class=nx.Graph, edges=WEIGHTED_EDGES):
    """Node 4 is isolated."""
    graph = nx.empty_graph(5, graph_class)
    (graph.add_weighted_edges_from if len(edges[0]) == 3 else graph.add_edges_from)(edges)
    return graph


def make_data(graph, **attributes):
    """Return the attributes of PyTorch Geometric's Data."""
    matrix = nx.to_scipy_sparse_array(graph).tocoo()
    edge_index = torch.tensor(np.array(matrix.coords))
    defaults = {"edge_index": edge_index, "edge_attr": torch.tensor(matrix.data), "num_nodes": 5}
    return SimpleNamespace(**defaults | attributes)


def receive_sets(source, target=None, **arguments):
    return match(
        source, source if target is None else target, DegreeMatcher(), **arguments
    ).pair.sets


def test_attributed_hypergraph_exposes_its_arguments():
    hypergraph = AttributedHypergraph(
        HYPEREDGES, None, range(5), np.ones((5, 2)), POINTS, directed=True
    )
    assert [nodes.tolist() for nodes in hypergraph.hyperedges] == HYPEREDGES
    assert hypergraph.node_features.shape == (5, 1)
    assert hypergraph.hyperedge_features.shape == (5, 2)
    assert hypergraph.directed and (hypergraph.points == POINTS).all()
    assert HYPERGRAPH.points is None and HYPERGRAPH.node_count == 5
    assert AttributedHypergraph([], node_features=np.eye(7)).node_count == 7
    assert AttributedHypergraph([{0, 1}, frozenset([1, 0])], 9).node_count == 9


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"node_count": 4}, r"hyperedges\[3\]: expected node indices from 0 to 3, got 4"),
        ({"node_count": 5.0}, "node_count must be an integer"),
        ({"node_count": 6, "points": POINTS}, "6 from node_count and 5 from points"),
        ({"points": POINTS[:, 0]}, r"points: expected shape .* got \(5,\)"),
        ({"node_features": [np.nan] * 5}, "node_features has NaN"),
        ({"hyperedge_features": [1]}, r"expected shape \(5, f\)"),
        ({"hyperedges": [[0, 10**12]]}, "from 0 to 99999"),
        ({"hyperedges": [["a", "b"]]}, "integer node indices, got 'a'"),
        ({"hyperedges": [{0, 1, 2}], "directed": True}, "requires ordered sequences"),
        ({"hyperedges": np.broadcast_to([0, 1], (10**9, 2))}, "at most 1,000,000 hyperedges"),
    ],
)
def test_attributed_hypergraph_rejects_invalid_arguments(arguments, message):
    with pytest.raises(ValueError, match=message):
        AttributedHypergraph(**{"hyperedges": HYPEREDGES} | arguments)


@pytest.mark.parametrize("graph_class", [nx.Graph, nx.DiGraph])
@pytest.mark.parametrize("convert", [nx.Graph.copy, nx.to_scipy_sparse_array, make_data])
def test_match_converts_each_library_identically(graph_class, convert):
    source, _ = receive_sets(convert(make_graph(graph_class)))
    assert source.points.shape == (5, 0)
    assert source.hyperedges.directed == (graph_class is nx.DiGraph)
    assert count_hyperedges(source.hyperedges) == Counter([*WEIGHTED_EDGES[:3], (2, 5.0)])


def test_match_indices_follow_networkx_node_order():
    source = nx.Graph([("c", (0, 1)), ("c", "a"), ("a", "a")])
    target = nx.Graph([(7, 7), (5, 9), (7, 5)])
    target.add_node("isolated")
    assert match(source, target, DegreeMatcher()).indices.tolist() == [1, 2, 0]
    assert match(target, source, DegreeMatcher()).indices.tolist() == [2, 0, 1, -1]


def test_match_keeps_parallel_edges():
    graph = make_graph(nx.MultiGraph)
    graph.add_edge(1, 0)
    expected = {(0, 1, 2.0), (0, 1, 1.0)}
    assert expected < set(count_hyperedges(receive_sets(graph)[0].hyperedges))
    data = make_data(graph, edge_index=[[0, 0, 1, 1], [1, 1, 0, 0]], edge_attr=[1, 2, 2, 1])
    assert count_hyperedges(receive_sets(data)[0].hyperedges) == Counter(expected)


def test_match_sums_sparse_duplicates_and_leaves_the_matrix_unchanged():
    matrix = sparse.csr_matrix(([0.5, 0.5, 0, 1], [1, 1, 2, 0], [0, 3, 4, 4]), (3, 3))
    assert count_hyperedges(receive_sets(matrix)[0].hyperedges) == {(0, 1): 1}
    assert matrix.nnz == 4


def test_match_reads_data_features_and_coordinates():
    data = make_data(make_graph(), x=torch.eye(5), pos=torch.tensor(POINTS))
    source, _ = receive_sets(data)
    assert (source.points == POINTS).all() and (source.features == np.eye(5)).all()
    assert receive_sets(make_graph(), features=[range(5)] * 2)[0].features.shape == (5, 1)


def test_match_drops_attributes_that_only_one_side_has():
    unweighted = make_graph(edges=EDGES)
    with pytest.warns(UserWarning, match="target has hyperedge weights .* source has none"):
        source, target = receive_sets(unweighted, make_graph())
    assert count_hyperedges(source.hyperedges) == count_hyperedges(target.hyperedges)
    with pytest.warns(UserWarning, match="source has coordinates"):
        source, _ = receive_sets(AttributedHypergraph(HYPEREDGES, points=POINTS), HYPERGRAPH)
    assert not source.has_coordinates
    directed = make_graph(nx.MultiDiGraph, [(0, 1, 2), (1, 0, 4), (3, 2, 7), (3, 2, 7)])
    with pytest.warns(UserWarning, match="source has directions"):
        source, _ = receive_sets(directed, make_graph())
    assert not source.hyperedges.directed
    assert count_hyperedges(source.hyperedges) == {(0, 1, 3): 1, (2, 3, 7): 2}


def test_match_batch_reconciles_each_pair_separately():
    sources = [make_graph(nx.DiGraph), nx.empty_graph(3), HYPERGRAPH]
    targets = [make_graph(nx.DiGraph), sparse.csr_array((4, 4)), HYPERGRAPH]
    results = match_batch(sources, targets, DegreeMatcher())
    assert [r.pair.source_set.hyperedges.directed for r in results] == [True, False, False]
    assert results[2].indices.tolist() == [0, 1, 2, 3, 4]
    assert results[2].transform is results[2].estimate_transform("rigid") is None


@pytest.mark.parametrize("option", [{"upright": True}, {"mirror": True}, {"transform": "rigid"}])
def test_match_warns_of_geometric_options_without_coordinates(option):
    with pytest.warns(UserWarning, match=f"{min(option)} has no effect without coordinates"):
        receive_sets(HYPERGRAPH, **option)


@pytest.mark.parametrize(
    ("target", "message"),
    [
        (POINTS, "source has hyperedges and target has none"),
        (np.eye(5), r"adjacency matrix as scipy\.sparse\.csr_array"),
        (torch.eye(5).to_sparse(), "target must be an array of real numbers"),
        (SimpleNamespace(to_homogeneous=None), "target is a HeteroData"),
        (sparse.eye_array(5, 6), r"shape \(n, n\), got \(5, 6\)"),
        (sparse.eye_array(5) * np.nan, "weights of target: expected finite"),
        (sparse.coo_array((10**9, 10**9)), "at most 100,000 nodes"),
        (nx.Graph([(0, 1, {"weight": "heavy"})]), "weights of target must be an array of real"),
        (make_data(make_graph(), num_nodes=3), "edge_index: expected node indices from 0 to 2"),
        (make_data(make_graph(), edge_index=EDGES), r"shape \(2, e\), got \(4, 2\)"),
        (make_data(make_graph(), edge_attr=np.ones((7, 2))), "per hyperedge, got 1 and 2"),
        (make_data(make_graph(), x=np.ones((4, 2))), "5 points and 4 rows of features"),
    ],
)
def test_match_rejects_invalid_graphs(target, message):
    with pytest.raises(ValueError, match=message):
        match(make_graph(), target, DegreeMatcher())


def test_match_many_rejects_graphs_without_coordinates():
    with pytest.raises(ValueError, match=r"sets\[0\] has no coordinates"):
        match_many([make_graph()] * 3, DegreeMatcher())
