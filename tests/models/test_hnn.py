from itertools import permutations, product

import numpy as np
import pytest
import torch
from torch import cat

from hnn_lightning.hypergraph.association import build_association
from hnn_lightning.hypergraph.triples import sample_triples
from hnn_lightning.models.hnn import HNN
from tests.support.networks import make_seeded_network
from tests.support.pairs import get_coordinates, make_random_pair

VARIANTS = pytest.mark.parametrize(
    "arguments", [{}, {"fused": False}, {"heads": 2}, {"directed": True}], ids=str
)


def compute_attention(attention, receiver, senders):
    if not senders:
        return torch.zeros(attention.key.out_features)
    keys = [attention.key(sender).chunk(attention.heads) for sender in senders]
    heads = []
    for head, query in enumerate(attention.query(receiver).chunk(attention.heads)):
        weights = torch.stack([query @ key[head] for key in keys]).softmax(0)
        heads.append(sum(weight * key[head] for weight, key in zip(weights, keys, strict=True)))
    return torch.cat(heads)


def iter_reference_logits(network, source, target, triples):
    """Evaluate Eq. 24 to 27 one attribute at a time, and yield the logits of every step."""
    n = len(source)
    m = len(target)
    encoder = network.encoder
    core = network.core
    phi_r, phi_c, phi_e = (core.hyperedges[name] for name in ("rows", "columns", "triples"))
    x = [torch.tensor([*source[i], *target[j]]).float() for i, j in product(range(n), range(m))]

    def encode_triple(nodes):
        return encoder.triples.update(cat([x[a] for a in nodes]))

    if network.directed:
        edges = [order for triple in triples for order in permutations(triple)]
        e0 = [encode_triple(edge) for edge in edges]
    else:
        edges = triples
        e0 = [sum(encode_triple(order) for order in permutations(edge)) / 6 for edge in edges]
    zero = torch.zeros(1)
    v0 = [encoder.nodes(a) for a in x]
    r0 = [encoder.rows(zero)] * n
    c0 = [encoder.columns(zero)] * m
    g0 = [encoder.globals(zero)]
    encoded = v0, e0, r0, c0, g0
    state = encoded
    for _ in range(network.core_steps):
        v, e, r, c, (g,) = (
            [cat(versions) for versions in zip(initial, previous, strict=True)]
            for initial, previous in zip(encoded, state, strict=True)
        )
        r = [phi_r.update(cat([r[i], sum(v[i * m + j] for j in range(m)), g])) for i in range(n)]
        c = [phi_c.update(cat([c[j], sum(v[i * m + j] for i in range(n)), g])) for j in range(m)]
        for k, edge in enumerate(edges):
            members = [v[a] for a in edge]
            messages = (
                members if network.directed else [compute_attention(phi_e.gather[0], e[k], members)]
            )
            e[k] = phi_e.update(cat([e[k], *messages, g]))
        for a in range(n * m):
            if network.directed:
                messages = []
                for position in range(3):
                    incident = [e[k] for k, edge in enumerate(edges) if edge[position] == a]
                    messages.append(sum(incident, torch.zeros(16)))
            else:
                incident = [e[k] for k, edge in enumerate(edges) if a in edge]
                messages = [compute_attention(phi_e.scatter[0], v[a], incident)]
            v[a] = core.update_nodes(cat([v[a], *messages, r[a // m], c[a % m], g]))
        state = v, e, r, c, [core.update_globals(cat([g, sum(v), sum(e), sum(r), sum(c)]))]
        yield torch.stack([network.decoder(node) for node in v]).view(n, m)


@VARIANTS
@pytest.mark.parametrize("neighbours", [2, 20], ids=["nodes in no triple", "dense"])
def test_hnn_equals_reference_equations(arguments, neighbours):
    network = make_seeded_network(HNN, core_steps=3, **arguments)
    source, target = get_coordinates(make_random_pair(4, 5))
    triples = sample_triples(source, target, 20, neighbours, np.random.default_rng(0))
    with torch.no_grad():
        logits = network(
            build_association([source], [target], [triples], directed=network.directed)
        )[:, 0]
        expected = torch.stack(
            list(iter_reference_logits(network, source, target, triples.tolist()))
        )
    torch.testing.assert_close(logits, expected, atol=1e-4, rtol=1e-4)


@VARIANTS
def test_hnn_is_permutation_equivariant(arguments):
    network = make_seeded_network(HNN, core_steps=3, **arguments)
    rng = np.random.default_rng(0)
    source, target = get_coordinates(make_random_pair(5, 7))
    triples = sample_triples(source, target, 35, 35, rng)
    rows = rng.permutation(5)
    columns = rng.permutation(7)
    relabelled = np.sort(rows.argsort()[triples // 7] * 7 + columns.argsort()[triples % 7], axis=1)
    logits = network(build_association([source], [target], [triples], directed=network.directed))
    permuted_logits = network(
        build_association(
            [source[rows]], [target[columns]], [relabelled], directed=network.directed
        )
    )
    torch.testing.assert_close(
        permuted_logits, logits[:, :, rows][..., columns], atol=1e-4, rtol=1e-4
    )


def test_hnn_defaults_match_paper_size_and_sampling():
    network = HNN()
    parameter_count = sum(parameter.numel() for parameter in network.parameters())
    assert parameter_count == pytest.approx(12500, rel=0.01)
    assert (
        network.compute_sample_counts(10, 15, training=True)
        == network.compute_sample_counts(10, 15, training=False)
        == (150, 150)
    )


def test_hnn_samples_fewer_hyperedges_in_training_if_configured():
    network = HNN(neighbours_per_point=4, train_triangles_per_point=2)
    assert network.compute_sample_counts(10, 15, training=True) == (20, 60)
    assert network.compute_sample_counts(10, 15, training=False) == (150, 60)
