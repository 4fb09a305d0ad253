import copy
import functools
import runpy
from itertools import permutations
from pathlib import Path

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from torch import nn
from torch.utils.flop_counter import FlopCounterMode

from hnn_lightning.hypergraph.association import build_association
from hnn_lightning.hypergraph.records import Hyperedges, Members
from hnn_lightning.hypergraph.segments import Indexed
from hnn_lightning.models import reductions
from hnn_lightning.models.block import HyperedgeUpdate
from hnn_lightning.models.fused import eligibility
from hnn_lightning.models.hnn import HNN
from hnn_lightning.models.reductions import Attention, Mean
from tests.support.networks import make_seeded_network, to_double
from tests.support.pairs import make_random_pair

SIZES = st.lists(st.tuples(st.integers(3, 7), st.integers(0, 4)), min_size=1, max_size=3)


def compute_logits_and_gradients(network, batch):
    logits = network(batch)
    weights = torch.randn(logits.shape, generator=torch.Generator().manual_seed(0))
    return logits, torch.autograd.grad((logits * weights).sum(), list(network.parameters()))


@pytest.mark.parametrize("directed", [False, True])
@given(SIZES, st.sampled_from([1, None]), st.integers(1, 3), st.sampled_from([1, 6]))
def test_kernels_equal_general_block_in_float64(directed, sizes, budget, threads, sharpness):
    sampling = {"triangles_per_point": budget, "neighbours_per_point": budget}
    network = make_seeded_network(HNN, core_steps=2, directed=directed, **sampling)
    if not directed:
        with torch.no_grad():
            network.core.hyperedges["triples"].scatter[0].query.weight *= sharpness
    batch = network.prepare([make_random_pair(n, n + outliers) for n, outliers in sizes])
    original_thread_count = torch.get_num_threads()
    torch.set_num_threads(threads)
    try:
        logits, gradients = compute_logits_and_gradients(network, batch)
        assert torch.get_num_threads() == threads
    finally:
        torch.set_num_threads(original_thread_count)
    expected_logits, expected_gradients = compute_logits_and_gradients(
        copy.deepcopy(network).double(), to_double(batch)
    )
    torch.testing.assert_close(logits.double(), expected_logits, atol=1e-4, rtol=1e-4)
    for gradient, expected in zip(gradients, expected_gradients, strict=True):
        assert (gradient - expected).norm() <= 2e-3 * expected.norm() + 1e-5


def list_kernel_calls(network, batch):
    with torch.profiler.profile() as profile:
        network(batch)
    kernel_names = {"EncodeTriples", "UpdateTriples", "UpdateDirected"}
    return kernel_names & {event.name for event in profile.events()}


def test_kernels_run_by_default():
    assert eligibility.compute_source_digest() == eligibility.REFERENCE_DIGEST
    network = make_seeded_network(HNN, core_steps=2)
    batch = network.prepare([make_random_pair(5, 6)])
    assert list_kernel_calls(network, batch) == {"EncodeTriples", "UpdateTriples"}
    network = make_seeded_network(HNN, core_steps=2, directed=True)
    batch = network.prepare([make_random_pair(5, 6)])
    assert list_kernel_calls(network, batch) == {"EncodeTriples", "UpdateDirected"}
    network.core.hyperedges["triples"].gather[1] = Mean()
    assert list_kernel_calls(network, batch) == {"EncodeTriples"}


class ScaledAttention(Attention):
    def forward(self, *arguments):
        return 2 * super().forward(*arguments)


def replace_activation(network, update, monkeypatch):
    network.encoder.triples.update[1] = nn.GELU()
    update.update[1] = nn.GELU()


def use_attention_subclass(network, update, monkeypatch):
    update.gather[0].__class__ = ScaledAttention


def patch_attention_class(network, update, monkeypatch):
    forward = Attention.forward
    wrapper = functools.wraps(forward)(lambda *arguments: 2 * forward(*arguments))
    monkeypatch.setattr(Attention, "forward", wrapper)


def patch_attention_instance(network, update, monkeypatch):
    forward = update.scatter[0].forward
    update.scatter[0].forward = lambda *arguments: 2 * forward(*arguments)


def patch_softmax(network, update, monkeypatch):
    monkeypatch.setattr(
        reductions, "compute_segment_softmax", lambda logits, partition: logits.sigmoid()
    )


def patch_update_class(network, update, monkeypatch):
    forward = HyperedgeUpdate.forward

    def run_with_scaled_nodes(self, versions, nodes, global_attributes):
        return forward(self, versions, 2 * nodes, global_attributes)

    monkeypatch.setattr(HyperedgeUpdate, "forward", run_with_scaled_nodes)


def add_hook(network, update, monkeypatch):
    update.gather[0].query.register_forward_hook(lambda module, inputs, output: 3 * output)


def add_key_bias(network, update, monkeypatch):
    update.scatter[0].key.bias = nn.Parameter(torch.ones(8))


def replace_pooling(network, update, monkeypatch):
    update.pool = Mean()


def set_norm_epsilon(network, update, monkeypatch):
    network.encoder.triples.update[4].eps = 1.0
    update.update[4].eps = 1.0


@pytest.mark.parametrize(
    "edit",
    [
        replace_activation,
        use_attention_subclass,
        patch_attention_class,
        patch_attention_instance,
        patch_softmax,
        patch_update_class,
        add_hook,
        add_key_bias,
        replace_pooling,
        set_norm_epsilon,
    ],
)
def test_edit_takes_effect_with_fused_layers(edit, monkeypatch):
    logits = {}
    for fused in True, False:
        network = make_seeded_network(HNN, core_steps=2, fused=fused)
        batch = network.prepare([make_random_pair(5, 6)])
        unedited = network(batch)
        with monkeypatch.context() as patch:
            edit(network, network.core.hyperedges["triples"], patch)
            logits[fused] = network(batch)
        assert not torch.allclose(logits[fused], unedited, atol=1e-3)
    torch.testing.assert_close(logits[True], logits[False], atol=1e-4, rtol=1e-4)


def test_source_edit_disables_kernels(tmp_path, monkeypatch):
    source = Path(reductions.__file__).read_text()
    edited_source = source.replace("(queries * keys).sum(-1)", "(queries * keys).sum(-1) / 8")
    assert edited_source != source
    network = make_seeded_network(HNN, core_steps=2)
    batch = network.prepare([make_random_pair(5, 6)])
    for name, text, expected in ("same", source, True), ("edited", edited_source, False):
        (path := tmp_path / f"{name}.py").write_text(text)
        attention_type = runpy.run_path(path)["Attention"]
        monkeypatch.setattr(Attention.forward, "__code__", attention_type.forward.__code__)
        assert ("UpdateTriples" in list_kernel_calls(network, batch)) == expected


def test_global_hook_disables_kernels():
    network = make_seeded_network(HNN, core_steps=2)
    batch = network.prepare([make_random_pair(5, 6)])
    with torch.nn.modules.module.register_module_forward_hook(lambda *_: None):
        assert not list_kernel_calls(network, batch)


def test_flop_counter_sees_all_operations():
    counts = []
    for fused in True, False:
        network = make_seeded_network(HNN, core_steps=2, fused=fused)
        with FlopCounterMode(display=False) as counter:
            network(network.prepare([make_random_pair(5, 6)]))
        counts.append(counter.get_total_flops())
    assert counts[0] == counts[1] > 0


@pytest.mark.parametrize("directed", [False, True])
@pytest.mark.parametrize("order", [2, 4])
def test_build_association_takes_other_orders(order, directed):
    pair = make_random_pair(5, 6)
    table = np.arange(3 * order).reshape(3, order)
    batch = build_association([pair.source], [pair.target], [table], directed=directed)
    hyperedges = batch.graph.hyperedges["triples"]
    assert not eligibility.supports_inputs(hyperedges, batch.graph.nodes)
    actual = torch.stack([members.nodes.ids for members in hyperedges.members], 1).view(-1, order)
    rows = table.tolist()
    expected = [list(item) for row in rows for item in permutations(row)] if directed else rows
    assert actual.tolist() == expected


def test_fused_update_handles_order_four_hyperedges():
    generator = torch.Generator().manual_seed(0)
    members = Members.from_table(torch.arange(12).view(3, 4), node_count=12)
    graphs = Indexed.from_sizes(torch.tensor([3]))
    version = Hyperedges(torch.randn(3, 16, generator=generator), (members,), graphs)
    inputs = [version, version], torch.randn(12, 32, generator=generator), torch.zeros(1, 32)
    actual, expected = (
        make_seeded_network(HNN, fused=fused).core.hyperedges["triples"](*inputs)
        for fused in (True, False)
    )
    torch.testing.assert_close(actual, expected)


@pytest.mark.parametrize("layer", [0, 2])
def test_kernels_propagate_nan(layer):
    network = make_seeded_network(HNN, core_steps=2)
    with torch.no_grad():
        network.core.hyperedges["triples"].update[layer].weight[0, 0] = torch.nan
    assert network(network.prepare([make_random_pair(5, 6)]))[-1].isnan().all()
