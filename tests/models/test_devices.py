"""The device and precision checks that need no GPU. tests/gpu has the rest."""

import contextlib
import types

import pytest
import torch
from torch.utils._python_dispatch import TorchDispatchMode
from torch.utils._pytree import tree_leaves

from hnn_lightning import match
from hnn_lightning.hypergraph import segments
from hnn_lightning.models import HNN
from hnn_lightning.training.losses import LOSSES
from hnn_lightning.training.muon import Muon
from tests.support.devices import NATIVE_NETWORKS, NETWORKS, compute_loss, make_network_and_pairs
from tests.support.pairs import make_random_pair


class OperationRecorder(TorchDispatchMode):
    """Records the operations that a GPU would reject, or would compile with Triton."""

    def __init__(self):
        super().__init__()
        self.cross_device_calls = []
        self.outer_products = []
        self.has_double = False

    def __torch_dispatch__(self, function, types, arguments=(), keywords=None):
        tensors = [t for t in tree_leaves((arguments, keywords)) if isinstance(t, torch.Tensor)]
        if len({t.device for t in tensors if t.dim()}) > 1 and "copy" not in str(function):
            self.cross_device_calls.append(function)
        is_outer_product = function == torch.ops.aten.bmm.default and tensors[0].shape[2] == 1
        if is_outer_product and not tensors[0].is_complex():
            self.outer_products.append(tensors[0].shape)
        self.has_double |= any(t.is_meta and t.dtype == torch.float64 for t in tensors)
        return function(*arguments, **(keywords or {}))


@pytest.mark.parametrize("dtype", [torch.float32, torch.float64])
@pytest.mark.parametrize("name", NATIVE_NETWORKS)
def test_training_step_stays_on_device_and_needs_no_compiler(name, dtype, monkeypatch):
    """The meta device has no values, so this also shows that a step never synchronises."""
    monkeypatch.setattr(torch, "autocast", lambda *_, **__: contextlib.nullcontext())
    network, pairs = make_network_and_pairs(name)
    network.to("meta", dtype)
    with OperationRecorder() as recorder:
        sum(compute_loss(network, pairs, criterion) for criterion in LOSSES.values()).backward()
        Muon(network.parameters(), 0.01, 0.01).step()
    assert not recorder.cross_device_calls and not recorder.outer_products
    assert recorder.has_double == (network.needs_double or dtype == torch.float64)


@pytest.mark.parametrize("dtype", [torch.bfloat16, torch.float16])
@pytest.mark.parametrize("name", NETWORKS)
def test_loss_is_close_in_mixed_precision(name, dtype):
    network, pairs = make_network_and_pairs(name)
    for criterion in LOSSES.values():
        expected = compute_loss(network, pairs, criterion)
        with torch.autocast("cpu", dtype):
            loss = compute_loss(network, pairs, criterion)
        loss.backward()
        torch.testing.assert_close(loss, expected, rtol=0.1, atol=0)
    assert all(p.grad.isfinite().all() for p in network.parameters() if p.grad is not None)


def test_global_pooling_does_not_overflow_in_float16():
    torch.manual_seed(0)
    network = HNN(core_steps=1, fused=False)
    batch = network.prepare([make_random_pair(17, 18)])
    assert len(batch.graph.hyperedges["triples"].attributes) > 70_000
    with torch.no_grad(), torch.autocast("cpu", torch.float16):
        encoded = network.encoder(batch.graph)
        assert network.core(encoded, encoded).globals.isfinite().all()


@pytest.mark.parametrize(("version", "is_used"), [(-1, False), (12040, True)])
def test_torch_scatter_is_used_on_gpu_only_with_cuda_build(version, is_used, monkeypatch):
    monkeypatch.setattr(
        segments, "import_torch_scatter", lambda: types.SimpleNamespace(cuda_version=version)
    )
    assert bool(segments._select_extension(types.SimpleNamespace(is_cuda=True))) == is_used


def test_float64_network_falls_back_from_mps_to_cpu():
    pair = make_random_pair(8, 9)
    with pytest.warns(UserWarning, match="runs on the CPU"):
        actual = match(pair.source, pair.target, device="mps")
    assert (actual.indices == match(pair.source, pair.target).indices).all()
