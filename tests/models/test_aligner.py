"""The pretrained matcher on hypergraphs, and its parts against brute force."""

import itertools

import networkx as nx
import numpy as np
import pytest
import torch

from hnn_lightning import AttributedHypergraph, MatchStatus, match, match_batch
from hnn_lightning.core.hyperedges import HyperedgeList
from hnn_lightning.data import Hypergraphs
from hnn_lightning.errors import UserError
from hnn_lightning.hypergraph.hashing import refine_colours
from hnn_lightning.models.aligner import inputs
from hnn_lightning.models.aligner.overlap import HyperedgeOverlap


def sample_hyperedges(rng, node_count, count, max_size=3):
    sizes = rng.integers(1, max_size + 1, count)
    return [tuple(rng.choice(node_count, size, replace=False)) for size in sizes]


def draw_pairs(count=1, **settings):
    return Hypergraphs(test_pairs=count, **settings).test_pairs()


def renumber_nodes(hyperedges, truth):
    return [truth[list(hyperedge)] for hyperedge in hyperedges]


def make_steiner_triple_system(node_count, rng):
    """Stinson's hill climbing, which gives a system in which any 3 free points generate all."""
    triple_by_pair = {}
    while len(triple_by_pair) < node_count * (node_count - 1) // 2:
        x = rng.integers(node_count)
        free = [y for y in range(node_count) if y != x and frozenset((x, y)) not in triple_by_pair]
        if free:
            y, z = rng.choice(free, 2, replace=False)
            for pair in itertools.combinations(triple_by_pair.get(frozenset((y, z)), ()), 2):
                del triple_by_pair[frozenset(pair)]
            for pair in itertools.combinations((x, y, z), 2):
                triple_by_pair[frozenset(pair)] = (x, y, z)
    return sorted(set(triple_by_pair.values()))


@pytest.mark.parametrize("directed", [False, True])
@pytest.mark.parametrize("seed", range(5))
def test_overlap_equals_brute_force(directed, seed):
    rng = np.random.default_rng(seed)
    source = sample_hyperedges(rng, 5, 25)
    target = sample_hyperedges(rng, 6, 60)
    matches = rng.permutation(6)[:5]
    probabilities = rng.random(5)
    canonical = tuple if directed else frozenset
    expected = np.zeros((5, 6))
    for hyperedge in set(map(canonical, source)):
        for i, j in itertools.product(hyperedge, range(6)):
            image = [j if node == i else matches[node] for node in hyperedge]
            if len(set(image)) == len(image) and canonical(image) in map(canonical, target):
                expected[i, j] += np.prod([probabilities[k] for k in hyperedge if k != i])
    lists = (HyperedgeList.from_sequences(side, 6, directed=directed) for side in (source, target))
    overlap = HyperedgeOverlap(*lists, 5, 6).compute_overlap(matches, probabilities)
    assert expected.sum() > 3
    np.testing.assert_allclose(overlap.counts, expected, rtol=1e-5)


@pytest.mark.parametrize("directed", [False, True])
def test_refine_colours_gives_orbits_of_small_hypergraphs(directed):
    canonical = tuple if directed else frozenset
    rng = np.random.default_rng(0)
    for _ in range(20):
        hyperedges = set(map(canonical, sample_hyperedges(rng, 6, 3)))
        is_exchanged = np.zeros((6, 6), bool)
        for permutation in itertools.permutations(range(6)):
            if {canonical(permutation[node] for node in item) for item in hyperedges} == hyperedges:
                is_exchanged[range(6), permutation] = True
        packed = HyperedgeList.from_sequences(hyperedges, 6, directed=directed)
        colours = refine_colours(packed, np.zeros((6, 0)), np.zeros((len(packed), 0)))
        np.testing.assert_array_equal(colours[:, None] == colours, is_exchanged)


def test_sparse_products_equal_dense_ones(monkeypatch):
    (pair,) = draw_pairs(nodes=40)
    dense = match(*pair.sets).soft
    monkeypatch.setattr(inputs, "MAX_DENSE_NODES", 0)
    np.testing.assert_allclose(match(*pair.sets).soft, dense, atol=1e-3)


@pytest.mark.parametrize("family", ["uniform", "communities", "heavy_tails"])
@pytest.mark.parametrize("sizes", [(2, 2), (2, 5)])
def test_match_is_correct_and_calibrated_with_outliers(family, sizes):
    settings = {"nodes": 60, "hyperedges_per_node": 6, "outliers": 3, "source_outliers": 2}
    pairs = draw_pairs(4, family=family, sizes=sizes, noise=0.02, **settings)
    results = match_batch(*zip(*(pair.sets for pair in pairs), strict=True))
    truth = np.concatenate([pair.truth for pair in pairs])
    is_correct = np.concatenate([result.indices for result in results]) == truth
    is_confident = np.concatenate([result.scores for result in results]) > 0.9
    assert is_correct[truth >= 0].mean() > 0.7
    assert is_correct[is_confident].mean() >= 0.98


@pytest.mark.slow
@pytest.mark.parametrize("match_all", [False, True])
@pytest.mark.parametrize("family", ["uniform", "communities", "heavy_tails"])
def test_match_gives_unrelated_hypergraphs_no_confident_score(family, match_all):
    for nodes, sizes in (20, (2, 4)), (50, (2, 2)), (150, (2, 3)):
        first, second = draw_pairs(2, family=family, nodes=nodes, sizes=sizes)
        result = match(first.source_set, second.target_set, match_all=match_all)
        assert result.scores.max() < 0.9
    assert result.status == MatchStatus.NO_MATCH


@pytest.mark.slow
@pytest.mark.parametrize(("nodes", "count"), [(60, 6), (300, 2)])
def test_match_gives_noisy_lattices_no_confident_score(nodes, count):
    outliers = {"outliers": nodes // 10, "source_outliers": "same"}
    settings = {"family": "lattice", "sizes": (2, 2), "noise": 0.05, "split": "validation"}
    for pair in draw_pairs(count, nodes=nodes, **outliers, **settings):
        assert match(*pair.sets).scores.max() < 0.9


@pytest.mark.parametrize("index", [32, 33, 55])
def test_match_gives_small_lattice_with_close_alternative_no_confident_score(index):
    settings = {"family": "lattice", "sizes": (2, 2), "noise": 0.05, "split": "validation"}
    pair = draw_pairs(56, nodes=20, outliers=2, source_outliers="same", **settings)[index]
    assert match(*pair.sets).scores.max() < 0.9


@pytest.mark.slow
def test_noisy_rounds_solve_more_random_graphs(monkeypatch):
    settings = {"nodes": 50, "sizes": (2, 2), "hyperedges_per_node": 5, "split": "validation"}
    pairs = draw_pairs(7, noise=0.13, **settings)

    def count_solved():
        return sum((match(*p.sets, match_all=True).indices == p.truth).mean() > 0.9 for p in pairs)

    solved_count = count_solved()
    monkeypatch.setattr("hnn_lightning.models.aligner.network.MAX_ROUNDS", 0)
    assert solved_count > count_solved()


def test_match_solves_steiner_triple_system_from_three_known_matches():
    rng = np.random.default_rng(0)
    triples = make_steiner_triple_system(25, rng)
    truth = rng.permutation(25)
    rows = [*triples[0][:2], min(set(range(25)) - set(triples[0]))]
    source, target = map(AttributedHypergraph, (triples, renumber_nodes(triples, truth)))
    known_matches = np.column_stack([rows, truth[rows]])
    result = match(source, target, known_matches=known_matches)
    np.testing.assert_array_equal(result.indices, truth)
    second_order = match(source, target, method="faq", known_matches=known_matches)
    assert (second_order.indices == truth).mean() < 0.4


def test_match_scores_symmetric_nodes_low():
    graph = nx.karate_club_graph()
    nx.set_edge_attributes(graph, 1, "weight")
    symmetric_nodes = [4, 5, 6, 10, 14, 15, 17, 18, 20, 21, 22]
    result = match(graph, graph)
    expected = [-1 if node in symmetric_nodes else node for node in graph]
    assert result.indices.tolist() == expected
    assert result.soft[symmetric_nodes].max() <= 0.5 + 1e-6


@pytest.mark.parametrize("graph", [nx.cycle_graph(12), nx.grid_2d_graph(5, 4)])
def test_match_all_finds_an_isomorphism_of_a_symmetric_graph_with_low_scores(graph):
    source = nx.to_scipy_sparse_array(graph)
    order = np.random.default_rng(0).permutation(len(graph))
    target = source[order][:, order]
    result = match(source, target, match_all=True)
    assert (target[result.indices][:, result.indices] != source).nnz == 0
    assert result.scores.max() < 0.5
    assert match(source, target).status == MatchStatus.AMBIGUOUS


@pytest.mark.parametrize("attribute", ["node_features", "hyperedge_features", "points", "directed"])
def test_match_uses_attributes_of_complete_graph(attribute):
    rng = np.random.default_rng(0)
    edges = rng.permuted(list(itertools.combinations(range(20), 2)), axis=1)
    truth = rng.permutation(20)
    values = rng.normal(size=(len(edges) if attribute == "hyperedge_features" else 20, 3))
    target_values = values if attribute == "hyperedge_features" else values[truth.argsort()]
    if attribute == "directed":
        values = target_values = True
    source = AttributedHypergraph(edges, **{attribute: values})
    target = AttributedHypergraph(truth[edges], **{attribute: target_values})
    assert (match(source, target).indices == truth).mean() >= 0.9


def test_match_batch_takes_points_and_hypergraphs_together():
    (pair,) = draw_pairs(noise=0.02, outliers=2)
    points = np.random.default_rng(0).random((31, 2))
    results = match_batch([points, pair.target_set], [points[::-1], pair.source_set])
    assert results[0].indices.tolist() == list(range(31))[::-1]
    np.testing.assert_array_equal(results[1].swap_sets().indices, pair.truth)


def test_match_leaves_hypergraphs_without_hyperedges_unmatched():
    result = match(AttributedHypergraph([], node_count=4), AttributedHypergraph([[0, 1]], 5))
    assert result.indices.tolist() == [-1] * 4


@pytest.mark.parametrize(
    ("hypergraph", "message"),
    [
        (AttributedHypergraph([[0, 1]], node_count=5001), "at most 5,000 nodes, got 5,001"),
        (AttributedHypergraph(np.tile([0, 1, 2], (200_001, 1))), "at most 200,000 hyperedges"),
        (AttributedHypergraph([range(5000)] * 9), "at most 200,000,000 ordered pairs"),
    ],
)
def test_match_refuses_hypergraphs_above_limits(hypergraph, message, monkeypatch):
    monkeypatch.delattr(torch, "cdist")  # which any work would call
    with pytest.raises(UserError, match=message):
        match(hypergraph, hypergraph)
