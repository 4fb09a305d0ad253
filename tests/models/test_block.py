import pytest
import torch
from torch import nn

from hnn_lightning.hypergraph.records import Hyperedges, Hypergraph, Members
from hnn_lightning.hypergraph.segments import Indexed
from hnn_lightning.models.block import HNNBlock, HyperedgeUpdate
from hnn_lightning.models.reductions import Attention, Mean, Sum

ZERO = torch.zeros(2)


def make_hypergraph(nodes, hyperedge_type, edges, members, globals_):
    node_graphs = Indexed.from_sizes(torch.tensor([len(nodes)]))
    edge_graphs = Indexed.from_sizes(torch.tensor([len(edges)]))
    hyperedges = {hyperedge_type: Hyperedges(edges, members, edge_graphs)}
    return Hypergraph(nodes, node_graphs, hyperedges, globals_)


def test_block_equals_graph_network_block_for_two_single_node_sets():
    """Battaglia et al. (2018), Algorithm 1, with a node's outgoing edges read too."""
    torch.manual_seed(0)
    endpoints = torch.tensor([[0, 1], [1, 2], [2, 0], [0, 2], [2, 2]])
    v = torch.randn(4, 2)
    e = torch.randn(5, 2)
    g = torch.randn(1, 2)
    phi_e, phi_v, phi_g = (nn.Sequential(nn.Linear(2 * n, 2), nn.Tanh()) for n in (4, 4, 3))
    block = HNNBlock({"edges": HyperedgeUpdate(phi_e, [Sum()] * 2, [Sum()] * 2)}, phi_v, phi_g)
    members = tuple(Members.from_table(end, 4) for end in endpoints.split(1, dim=1))
    output = block(make_hypergraph(v, "edges", e, members, g))

    new_e = [phi_e(torch.cat([e[k], v[s], v[r], g[0]])) for k, (s, r) in enumerate(endpoints)]
    new_v = []
    for i in range(4):
        sent = sum((new_e[k] for k in range(5) if endpoints[k, 0] == i), ZERO)
        received = sum((new_e[k] for k in range(5) if endpoints[k, 1] == i), ZERO)
        new_v.append(phi_v(torch.cat([v[i], sent, received, g[0]])))
    torch.testing.assert_close(output.hyperedges["edges"].attributes, torch.stack(new_e))
    torch.testing.assert_close(output.nodes, torch.stack(new_v))
    torch.testing.assert_close(output.globals[0], phi_g(torch.cat([g[0], sum(new_v), sum(new_e)])))


def test_block_reduces_variable_size_sets_with_mean_and_multi_head_attention():
    torch.manual_seed(0)
    sets = [[0, 1, 2], [], [3, 1]]
    members = Members(
        Indexed(torch.tensor([0, 1, 2, 3, 1]), 4), Indexed.from_sizes(torch.tensor([3, 0, 2]))
    )
    v = torch.randn(4, 2)
    e = torch.randn(3, 2)
    g = torch.randn(1, 2)
    attention = Attention(2, 2, heads=2, key_width=3)
    identity = nn.Identity()
    block = HNNBlock({"sets": HyperedgeUpdate(identity, [attention], [Mean()])}, identity, identity)
    output = block(make_hypergraph(v, "sets", e, (members,), g))

    new_e = output.hyperedges["sets"].attributes
    for j, nodes in enumerate(sets):
        for head in range(2):
            channels = slice(3 * head, 3 * head + 3)
            keys = attention.key(v[nodes])[:, channels]
            query = attention.query(e[j])[channels]
            torch.testing.assert_close(new_e[j, 2:8][channels], (keys @ query).softmax(0) @ keys)
    torch.testing.assert_close(output.nodes[1, 2:12], (new_e[0] + new_e[2]) / 2)
    with pytest.raises(ValueError, match=r"expected \['sets'\], got \['other'\]"):
        block(make_hypergraph(v, "other", e, (members,), g))
