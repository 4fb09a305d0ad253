import torch
from torch.nn import functional

from hnn_lightning.models.hnn import HNN
from hnn_lightning.models.network import PADDING_LOGIT
from hnn_lightning.training.batch import TrainingBatch
from hnn_lightning.training.losses import (
    compute_binary_cross_entropy,
    compute_cross_entropy,
    make_criterion,
)
from tests.support.networks import make_seeded_network
from tests.support.pairs import make_random_pair


def test_losses_equal_torch_on_unpadded_pairs():
    network = make_seeded_network(HNN, core_steps=2)
    pairs = [make_random_pair(3, 7), make_random_pair(5, 6)]
    batch = TrainingBatch.from_pairs(network, pairs)
    logits = network(batch.inputs)
    rows = [
        (step[index, i, : len(pair.target)].softmax(0), target_index)
        for step in logits
        for index, pair in enumerate(pairs)
        for i, target_index in enumerate(pair.truth)
    ]
    soft = torch.cat([row for row, _ in rows])
    one_hot = torch.cat([torch.eye(len(row))[target_index] for row, target_index in rows])
    actual = [
        loss(logits, batch.truth, batch.mask)
        for loss in (compute_binary_cross_entropy, compute_cross_entropy)
    ]
    expected = [functional.binary_cross_entropy(soft, one_hot), -soft[one_hot == 1].log().mean()]
    torch.testing.assert_close(actual, expected)


def test_binary_cross_entropy_has_finite_gradient_on_saturated_row():
    logits = torch.tensor([[[[200.0, 0, 0]]]], requires_grad=True)
    mask = torch.ones(1, 1, 3, dtype=torch.bool)
    compute_binary_cross_entropy(logits, torch.tensor([[1]]), mask).backward()
    assert logits.grad.isfinite().all() and logits.grad[..., 1] < 0


def test_focal_and_symmetric_losses_equal_formulas_with_padding():
    logits = torch.tensor([[1.0, 2, 0], [0, 3, 1]])
    padded = functional.pad(logits, (0, 1, 0, 1), value=PADDING_LOGIT)[None, None]
    arguments = padded, torch.tensor([[2, 1, -1]]), padded[0] > PADDING_LOGIT
    row_soft = logits.softmax(1)[[0, 1], [2, 1]]
    column_soft = logits.softmax(0)[[0, 1], [2, 1]]
    expected_focal = -((1 - row_soft) ** 2 * row_soft.log()).mean()
    torch.testing.assert_close(make_criterion("focal")(*arguments), expected_focal)
    expected_symmetric = -(row_soft.log() + column_soft.log()).mean() / 2
    torch.testing.assert_close(
        make_criterion("symmetric_cross_entropy")(*arguments), expected_symmetric
    )
    unweighted = make_criterion(
        {"_target_": "hnn_lightning.training.losses.compute_focal_loss", "gamma": 0}
    )
    torch.testing.assert_close(unweighted(*arguments), compute_cross_entropy(*arguments))
