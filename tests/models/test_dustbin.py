"""Networks with a last column of logits for unmatched source points."""

from itertools import product

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

from hnn_lightning.core.assignment import solve_partial_assignment
from hnn_lightning.core.pairs import PointPair
from hnn_lightning.models import HNN, Factored, Transformer
from hnn_lightning.models.dustbin import Dustbin
from hnn_lightning.models.network import PADDING_LOGIT
from hnn_lightning.training.batch import TrainingBatch
from hnn_lightning.training.losses import LOSSES
from tests.support.plugins import Nearest

POINTS = 10.0 * np.arange(12).reshape(6, 2)
PAIRS = [
    PointPair.of(POINTS[:3], POINTS[1:5], np.array([-1, 0, 1])),
    PointPair.of(POINTS[:4], POINTS[2:], np.array([-1, -1, 0, 1])),
    PointPair.of(POINTS[1:4], POINTS[:3], np.array([1, 2, -1])),
]


def test_assign_decodes_dustbin_as_unmatched():
    network = Nearest().eval()
    for match, pair in zip(network.assign(PAIRS, network.prepare(PAIRS)), PAIRS, strict=True):
        assert (match.indices == pair.truth).all() and match.soft.shape == pair.sizes


def test_loss_targets_dustbin_for_unmatched_points():
    network = Nearest()
    batch = TrainingBatch.from_pairs(network, PAIRS)
    # Six rows have their match at distance 0 and the dustbin at 1; the other four are certain.
    expected = 6 * np.log1p(np.exp(-1)) / 10
    assert network.loss(*batch, LOSSES["cross_entropy"]).item() == pytest.approx(expected)
    assert network.loss(*batch, LOSSES["bce"]).item() == pytest.approx(20 * expected / 47)


def test_assign_rejects_logits_of_wrong_shape():
    network = Nearest(columns=2)
    with pytest.raises(ValueError, match=r"\(steps, 3, 4, 4\).*got \(1, 3, 4, 6\)"):
        network.assign(PAIRS, network.prepare(PAIRS))


@given(st.integers(0, 1000), st.integers(1, 4), st.integers(1, 4))
def test_partial_assignment_equals_brute_force(seed, n, m):
    scores = np.random.default_rng(seed).random((n, m + 1))
    choices = [c for c in product(range(-1, m), repeat=n) if len(set(c) - {-1}) == n - c.count(-1)]
    best = max(choices, key=lambda choice: scores[range(n), choice].sum())
    assert tuple(solve_partial_assignment(scores[:, :-1], scores[:, -1])) == best


def test_dustbin_gives_a_contested_target_to_the_stronger_source():
    logits = torch.tensor([[8.0, -8], [4, -8], [-8, 8]])
    soft = Dustbin()(logits).softmax(-1).detach().numpy()
    assert solve_partial_assignment(soft[:, :-1], soft[:, -1]).tolist() == [0, -1, 1]
    assert soft[:, 0].sum() < 1.9  # a row softmax alone would give 1.98


def test_dustbin_ignores_padding_and_survives_extreme_logits():
    logits = torch.tensor([[200.0, -200], [1, 2]], requires_grad=True)
    padded = Dustbin()(torch.nn.functional.pad(logits, (0, 1, 0, 1), value=PADDING_LOGIT))
    torch.testing.assert_close(padded[:2, [0, 1, 3]], Dustbin()(logits))
    padded.log_softmax(-1)[:2, 1].sum().backward()
    assert logits.grad.isfinite().all()


@pytest.mark.parametrize("network_type", [HNN, Factored, Transformer])
def test_partial_network_learns_to_leave_points_unmatched(network_type):
    torch.manual_seed(0)
    network = network_type(partial=True, core_steps=1, width=24)
    points = np.random.default_rng(0).normal(size=(6, 2))
    pairs = [PointPair.of(points[:5], points[1:], np.array([-1, 0, 1, 2, 3]))]
    batch = TrainingBatch.from_pairs(network, pairs)
    optimizer = torch.optim.Adam(network.parameters(), 0.005)
    for _ in range(120):
        optimizer.zero_grad()
        network.loss(*batch, LOSSES["cross_entropy"]).backward()
        optimizer.step()
    (match,) = network.eval().assign(pairs, network.prepare(pairs))
    assert match.indices.tolist() == [-1, 0, 1, 2, 3]
