"""`HNN` and `Factored` on given hyperedges, and on those of a rule."""

import functools
from itertools import permutations

import numpy as np
import pytest
import torch

from hnn_lightning import match
from hnn_lightning.core.pairs import PointPair
from hnn_lightning.models import HNN, Factored
from hnn_lightning.models.factors import contract_higher_order
from hnn_lightning.models.weights import save_weights
from hnn_lightning.training.losses import compute_cross_entropy
from tests.support.devices import compute_loss
from tests.support.networks import make_seeded_network
from tests.support.pairs import make_random_pair
from tests.support.random_hypergraphs import make_hypergraph, make_hypergraph_pair

ALL_HYPEREDGES = {"triangles_per_point": 100, "neighbours_per_point": 100}
NETWORK_TYPES = pytest.mark.parametrize(
    "network_type",
    [
        functools.partial(HNN, **ALL_HYPEREDGES),
        functools.partial(HNN, directed=True, **ALL_HYPEREDGES),
        Factored,
    ],
    ids=["hnn", "hnn_directed", "factored"],
)
SIZES = 1, 2, 2, 3, 3, 4


def compute_logits(network, *pairs):
    with torch.no_grad():
        return network(network.prepare(pairs))[-1]


@NETWORK_TYPES
@pytest.mark.parametrize(("order", "directed"), [(2, True), (3, False), (3, True), (4, False)])
def test_network_is_equivariant_and_independent_of_batch(network_type, order, directed):
    arguments = {"order": order, "hyperedge_feature_size": 2, "directed_hyperedges": directed}
    network = make_seeded_network(network_type, core_steps=2, dimensions=0, **arguments)
    pair, larger_pair = (
        make_hypergraph_pair(size, SIZES, extra_nodes=1, feature_size=2, directed=directed)
        for size in (5, 6)
    )
    rows = np.array([3, 0, 4, 1, 2])
    columns = np.array([5, 2, 0, 1, 4, 3])
    expected = compute_logits(network, pair)[0][rows][:, columns]
    actual = compute_logits(network, larger_pair, pair.select(rows, columns))[1, :5, :6]
    torch.testing.assert_close(actual, expected, atol=1e-3, rtol=1e-3)


@NETWORK_TYPES
def test_network_trains_every_input_layer(network_type):
    arguments = {"hyperedge_feature_size": 1, "feature_size": 2, "feature_hiding": 0}
    network = make_seeded_network(network_type, core_steps=2, hyperedges="given", **arguments)
    rng = np.random.default_rng(0)
    pair = make_hypergraph_pair(6, SIZES, feature_size=1)
    sets = [
        item._replace(points=rng.normal(size=(6, 2)), features=rng.normal(size=(6, 2)))
        for item in pair.sets
    ]
    compute_loss(network, [PointPair.of(*sets, pair.truth)], compute_cross_entropy).backward()
    for name, parameter in network.named_parameters():
        assert parameter.grad.isfinite().all()
        assert parameter.dim() < 2 or parameter.shape[1] == 1 or parameter.grad.any(), name


@NETWORK_TYPES
def test_network_handles_hypergraph_without_hyperedges(network_type):
    network = make_seeded_network(network_type, core_steps=2, dimensions=0)
    pair = PointPair.of(make_hypergraph([], 3), make_hypergraph([[0, 1]], 4), np.arange(3))
    loss = compute_loss(network, [pair], compute_cross_entropy)
    loss.backward()
    assert loss.isfinite()


@NETWORK_TYPES
@pytest.mark.parametrize("rule", ["sampled", "knn", "delaunay"])
@pytest.mark.parametrize("order", [2, 3, 4])
def test_network_takes_points_by_any_rule(network_type, rule, order):
    network = make_seeded_network(network_type, core_steps=1, hyperedges=rule, order=order)
    loss = compute_loss(
        network, [make_random_pair(3, 4), make_random_pair(5, 6)], compute_cross_entropy
    )
    assert loss.isfinite()


def test_hnn_kernels_equal_torch_on_repeated_members():
    pair = make_hypergraph_pair(6, SIZES)
    gradients = []
    for fused in True, False:
        network = make_seeded_network(HNN, core_steps=2, dimensions=0, fused=fused)
        assert getattr(network.core.hyperedges["triples"], "is_fusable", False) == fused
        compute_loss(network, [pair], compute_cross_entropy).backward()
        gradients.append([parameter.grad for parameter in network.parameters()])
    torch.testing.assert_close(*gradients, atol=1e-4, rtol=1e-3)


def test_factored_factors_are_zero_except_on_hyperedges():
    network = make_seeded_network(Factored, dimensions=0)
    hypergraph = make_hypergraph([[0, 1, 2], [2, 3]], 4)
    source, _, (faces, _) = network.prepare([PointPair.of(hypergraph, hypergraph)])
    _, pairs, triples = network.factors(*source, faces)
    expected_pairs = {*permutations([0, 1, 2], 2), (2, 3), (3, 2)}
    for factors, expected in (pairs, expected_pairs), (triples, set(permutations(range(3)))):
        assert set(map(tuple, factors[0].any(0).nonzero().tolist())) == expected


def test_contract_higher_order_equals_einsum_at_order_4():
    generator = torch.Generator().manual_seed(0)
    source, target, x = (
        torch.randn(1, 2, *shape, dtype=torch.double, generator=generator)
        for shape in ([3] * 4, [4] * 4, [3, 4])
    )
    expected = torch.einsum("pqijkl,pqabcd,pqjb,pqkc,pqld->pqia", source, target, x, x, x)
    torch.testing.assert_close(contract_higher_order(source, target, x), expected)


@pytest.mark.parametrize("network_type", [HNN, Factored])
def test_weights_record_hyperedge_type_and_reject_other_input(network_type, tmp_path):
    network = make_seeded_network(network_type, dimensions=0, hyperedge_feature_size=1)
    path = tmp_path / "weights.safetensors"
    save_weights(path, network)
    pair = make_hypergraph_pair(6, SIZES, feature_size=1)
    np.testing.assert_allclose(match(*pair.sets, path).soft, match(*pair.sets, network).soft)
    expected = "takes undirected hyperedges with 1 features, got"
    oversized = make_hypergraph([[0, 1]], 3000, features=[1])
    for sets, message in [
        (make_hypergraph_pair().sets, f"{expected} undirected hyperedges with 0"),
        (make_hypergraph_pair(feature_size=1, directed=True).sets, f"{expected} directed"),
        (make_random_pair(4, 4).sets, r"expected point sets of shape both \(n, 0\)"),
        ([oversized] * 2, "GB, but the limit is 4 GB"),
    ]:
        with pytest.raises(ValueError, match=message):
            match(*sets, path)
    with pytest.raises(ValueError, match="use faq, a solver, a network that was trained on"):
        match(*pair.sets, network_type())
    with pytest.raises(ValueError, match="hyperedges=knn: needs coordinates"):
        network_type(dimensions=0, hyperedges="knn")
