"""Properties that every network must have."""

import pytest
import torch
from pytorch_lightning.utilities import move_data_to_device

from hnn_lightning.models.factored import Factored
from hnn_lightning.models.hnn import HNN
from hnn_lightning.training.batch import TrainingBatch
from hnn_lightning.training.losses import LOSSES
from tests.support.networks import make_seeded_network
from tests.support.pairs import DEGENERATE, make_random_pair

NETWORKS = {
    "hnn": (HNN, {}),
    "general": (HNN, {"fused": False}),
    "directed": (HNN, {"directed": True}),
    "factored": (Factored, {}),
    "second order": (Factored, {"triple_channels": 0}),
}


@pytest.fixture(params=NETWORKS)
def network(request):
    network_type, arguments = NETWORKS[request.param]
    return make_seeded_network(network_type, core_steps=3, **arguments)


def test_network_output_is_independent_of_batching(network):
    pairs = [
        make_random_pair(*sizes, seed)
        for seed, sizes in enumerate([(6, 6), (3, 3), (4, 9), (7, 8)])
    ]
    batched = network(network.prepare(pairs)).softmax(-1)
    for index, pair in enumerate(pairs):
        n, m = pair.sizes
        unbatched = network(network.prepare([pair])).softmax(-1)
        torch.testing.assert_close(batched[:, index, :n, :m], unbatched[:, 0], atol=1e-4, rtol=1e-3)


def test_network_returns_only_last_step_in_evaluation(network):
    batch = network.prepare([make_random_pair(5, 7)])
    torch.testing.assert_close(network.train()(batch)[-1:], network.eval()(batch))


@pytest.mark.parametrize("case", DEGENERATE)
def test_network_is_finite_on_degenerate_points(network, case):
    batch = TrainingBatch.from_pairs(network, [DEGENERATE[case], make_random_pair(7, 8)])
    logits = network(batch.inputs)
    sum(loss(logits, batch.truth, batch.mask) for loss in LOSSES.values()).backward()
    assert logits.isfinite().all()
    assert all(parameter.grad.isfinite().all() for parameter in network.parameters())


def test_training_step_never_synchronises(network):
    """The meta device holds no values, so any device synchronisation raises an error."""
    batch = move_data_to_device(
        TrainingBatch.from_pairs(network, [make_random_pair(5, 7), make_random_pair(3, 4)]), "meta"
    )
    logits = network.to("meta")(batch.inputs)
    sum(loss(logits, batch.truth, batch.mask) for loss in LOSSES.values()).backward()
    assert all(parameter.grad.is_meta for parameter in network.parameters())


def test_network_output_is_close_in_mixed_precision(network):
    batch = network.prepare([make_random_pair(5, 7)])
    with torch.autocast("cpu", torch.bfloat16):
        logits = network(batch)
    logits.sum().backward()
    torch.testing.assert_close(logits.softmax(-1), network(batch).softmax(-1), atol=0.15, rtol=0)
