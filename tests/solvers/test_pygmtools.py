import functools

import numpy as np
import pygmtools
import pytest
import torch

from hnn_lightning import match
from hnn_lightning.matchers.external.ngm import NGM
from hnn_lightning.matchers.external.pca_gm import PCAGM
from hnn_lightning.matchers.external.rrwm import RRWM
from hnn_lightning.matchers.registry import SOLVERS
from tests.support.networks import make_seeded_network
from tests.support.pairs import make_random_pair

NUMPY = {"backend": "numpy"}


def build_pygmtools_affinity(source, target, unary=None, sigma=0.1):
    """Return the (nm, nm) affinity of two complete graphs, as in pygmtools' examples."""
    graphs = []
    for points in source, target:
        distances = np.linalg.norm(points[:, None] - points, axis=2)
        edges, lengths = pygmtools.utils.dense_to_sparse(distances, **NUMPY)
        graphs += [None, lengths, edges]  # node features, edge features, connectivity
    kernel = functools.partial(pygmtools.utils.gaussian_aff_fn, sigma=sigma, **NUMPY)
    matrix = pygmtools.utils.build_aff_mat(*graphs, edge_aff_fn=kernel, **NUMPY)
    return matrix if unary is None else matrix + np.diag(unary.T.ravel())


def to_assignment_matrix(indices, m):
    return np.equal.outer(indices, np.arange(m)).astype(float)


@pytest.mark.parametrize("method", SOLVERS)
def test_solver_scores_like_pygmtools_rrwm_on_dense_affinity(method):
    compute_score = functools.partial(pygmtools.utils.compute_affinity_score, **NUMPY)
    scores = []
    reference_scores = []
    for seed in range(6):
        pair = make_random_pair(8, 10, seed)
        matrix = build_pygmtools_affinity(pair.source, pair.target)
        result = match(8, 10, method, affinity=matrix)
        reference = pygmtools.hungarian(pygmtools.rrwm(matrix, 8, 10, **NUMPY), **NUMPY)
        scores.append(compute_score(to_assignment_matrix(result.indices, 10), matrix))
        reference_scores.append(compute_score(reference, matrix))
        assert result.objective in (None, pytest.approx(scores[-1]))
    # hgm takes a single step, and sm a single eigenvector.
    min_ratio = 0.6 if method in ("hgm", "sm") else 0.95
    assert np.mean(scores) > min_ratio * np.mean(reference_scores)


@pytest.mark.parametrize("sizes", [(7, 9), (9, 7)])
def test_sm_equals_pygmtools_eigenvector(sizes):
    rng = np.random.default_rng(0)
    source, target = (rng.normal(size=(size, 2)) for size in sizes)
    matrix = build_pygmtools_affinity(source, target, rng.random(sizes))
    expected = pygmtools.sm(matrix, *sizes, max_iter=1000, **NUMPY)
    expected /= expected.sum(axis=int(sizes[0] < sizes[1]), keepdims=True)
    for affinity in matrix, torch.tensor(matrix)[None]:
        actual = match(*sizes, "sm", affinity=affinity).soft
        np.testing.assert_allclose(actual, expected, atol=1e-3)


@pytest.mark.parametrize("method", SOLVERS)
def test_solver_treats_unary_affinity_as_linear_assignment(method):
    rng = np.random.default_rng(0)
    truth = rng.permutation(7)[:5]
    unary = to_assignment_matrix(truth, 7) + rng.normal(0, 0.1, (5, 7))  # some are negative
    assert (match(5, 7, method, affinity=unary).indices == truth).all()
    assert (match(7, 5, method, affinity=unary.T).indices[truth] == np.arange(5)).all()


@pytest.mark.parametrize("method", sorted(set(SOLVERS) - {"sm"}))
def test_solver_sums_affinities_of_three_orders(method):
    triples = [[1, 5, 6], [0, 4, 8]], [1.0, 0.9]
    pairwise = [[0, 4]], [0.25]
    unary = 0.1 * np.eye(3)
    assert match(3, 3, method, affinity=[triples]).indices.tolist() == [1, 2, 0]
    result = match(3, 3, method, affinity=[unary, pairwise, triples])
    assert result.indices.tolist() == [0, 1, 2]
    assert result.objective in (None, pytest.approx(1.7))


def test_rrwm_affinity_equals_pygmtools_builder():
    pair = make_random_pair(6, 8)
    matcher = RRWM(edges="complete", bandwidth=0.5)
    graphs = matcher.prepare([pair])
    source, target = (graph.points[0].numpy() for graph in graphs[:2])
    expected = build_pygmtools_affinity(source, target, sigma=0.25)
    np.testing.assert_allclose(
        matcher.build_affinity(graphs, upright=False)[0], expected, atol=1e-4
    )


def test_match_rejects_dense_affinity_of_wrong_shape():
    with pytest.raises(ValueError, match=r"3 x 4 for unary terms, or 12 x 12 .* got \(9, 9\)"):
        match(3, 4, "tm", affinity=np.ones((9, 9)))


@pytest.mark.parametrize("sizes", [(4, 4), (3, 5), (5, 3)])
@pytest.mark.parametrize("method", ["rrwhm", "ipfp", "adgm1"])
def test_objective_of_negative_affinity_is_unshifted(method, sizes):
    rng = np.random.default_rng(0)
    unary = -10 * rng.random(sizes)
    pairwise = -10 * rng.random([np.prod(sizes)] * 2)
    result = match(*sizes, method, affinity=[unary, pairwise])
    assignment = to_assignment_matrix(result.indices, sizes[1])
    vector = assignment.T.ravel()
    expected = (unary * assignment).sum() + vector @ pairwise @ vector
    assert result.objective == pytest.approx(expected)


@pytest.mark.parametrize("network_type", [PCAGM, NGM])
def test_sinkhorn_rows_sum_to_one_with_outliers(network_type):
    network = make_seeded_network(network_type, sinkhorn_iterations=100).eval()
    soft = network(network.prepare([make_random_pair(5, 10), make_random_pair(7, 7)]))[0].exp()
    torch.testing.assert_close(soft[0, :5].sum(1), torch.ones(5), atol=0.02, rtol=0)
    assert soft.sum(1).max() < 1.001


@pytest.mark.parametrize("core_steps", [2, 3])
def test_pca_gm_equals_pygmtools_without_outliers(core_steps):
    network = make_seeded_network(PCAGM, core_steps=core_steps, temperature=0.1).eval()
    batch = network.prepare([make_random_pair(6, 6), make_random_pair(4, 4)])
    source = batch.source
    target = batch.target
    expected = pygmtools.pca_gm(
        network.place(source.points),
        network.place(target.points),
        source.adjacency,
        target.adjacency,
        source.sizes,
        target.sizes,
        network=network.network,
        sk_tau=0.1,
        backend="pytorch",
    )
    torch.testing.assert_close(network(batch)[0].exp(), expected)
