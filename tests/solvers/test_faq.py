from itertools import permutations

import numpy as np
import pytest
from scipy.optimize import quadratic_assignment

from hnn_lightning import match
from tests.support.random_hypergraphs import make_hypergraph, make_hypergraph_pair

CYCLE = [[node, (node + 1) % 7] for node in range(7)]


def test_faq_equals_scipy_on_log_clique_expansions():
    sets = [make_hypergraph_pair(12, seed=seed).source_set for seed in (1, 2)]
    matrices = np.zeros((2, 12, 12))
    for matrix, point_set in zip(matrices, sets, strict=True):
        for hyperedge in point_set.hyperedges:
            for entry in permutations(hyperedge, 2):
                matrix[entry] += 1
    options = {"maximize": True, "rng": np.random.default_rng(0)}
    expected = quadratic_assignment(*np.log1p(matrices), options=options).col_ind
    assert match(*sets, "faq").indices.tolist() == expected.tolist()


def test_faq_pads_either_set():
    pair = make_hypergraph_pair(extra_nodes=3)
    assert match(*pair.sets, "faq").indices.tolist() == pair.truth.tolist()
    swapped = pair.swap_sets()
    assert match(*swapped.sets, "faq").indices.tolist() == swapped.truth.tolist()


def test_faq_uses_known_matches_directions_and_weights():
    square = make_hypergraph([[0, 1], [1, 2], [2, 3], [3, 0]], 4, directed=True)
    for shift in range(4):
        expected = np.roll(range(4), shift).tolist()
        for known_matches in [(0, expected[0])], list(enumerate(expected)):
            result = match(square, square, "faq", known_matches=known_matches)
            assert result.indices.tolist() == expected
    weights = np.arange(7) ** 2
    source = make_hypergraph(CYCLE, 7, features=weights)
    target = make_hypergraph(CYCLE, 7, features=np.roll(weights, 2))
    assert match(source, target, "faq").indices.tolist() == [2, 3, 4, 5, 6, 0, 1]


@pytest.mark.parametrize(
    ("point_set", "message"),
    [
        (np.eye(3), "faq needs hyperedges .* got no hyperedges"),
        (make_hypergraph(CYCLE, 7)._replace(features=np.eye(7)), "faq takes no node features"),
        (make_hypergraph(CYCLE, 7, features=-np.ones(7)), "non-negative .* minimum -1"),
        (make_hypergraph(CYCLE, 6000), "6000 x 6000 points: faq needs about 5.8 GB"),
    ],
)
def test_faq_rejects_unsupported_input(point_set, message):
    with pytest.raises(ValueError, match=message):
        match(point_set, point_set, "faq")
