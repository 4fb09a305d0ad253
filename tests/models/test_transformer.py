import numpy as np
import pytest
import torch

from hnn_lightning.core.matcher import assign_pairs, prepare_pairs
from hnn_lightning.core.pairs import UNKNOWN
from hnn_lightning.data import SPair71k
from hnn_lightning.errors import UserError
from hnn_lightning.models import Transformer
from hnn_lightning.training.batch import TrainingBatch
from hnn_lightning.training.losses import LOSSES
from tests.support.networks import make_seeded_network
from tests.support.pairs import DEGENERATE


@pytest.fixture
def data(generated_data):
    return SPair71k(data_dir=generated_data, protocol="unfiltered")


@pytest.fixture
def network(data):
    return make_seeded_network(Transformer, width=16, partial=True, label_count=data.label_count)


def compute_soft_assignments(network, pairs):
    return [match.soft for match in assign_pairs(network, pairs, prepare_pairs(network, pairs))]


def test_transformer_ignores_names_labels_class_and_truth_at_test_time(network, data):
    labelled = [data.draw_training_pair(index) for index in range(4)]
    anonymous = []
    for pair in labelled:
        source, target = (item._replace(labels=None, name="") for item in pair.sets)
        assert pair.source_set.labels is not None and source.landmarks is None
        truth = np.full_like(pair.truth, -1)
        anonymous.append(
            pair._replace(source_set=source, target_set=target, truth=truth, category="")
        )
    actual = compute_soft_assignments(network, labelled)
    np.testing.assert_equal(actual, compute_soft_assignments(network, anonymous))
    assert (network.prepare(labelled).labels == UNKNOWN).all()


def test_transformer_is_equivariant_to_row_order(network, data):
    rng = np.random.default_rng(0)
    for pair in data.test_pairs()[:6]:
        rows, columns = map(rng.permutation, pair.sizes)
        shuffled = pair._replace(
            source_set=pair.source_set.select(rows), target_set=pair.target_set.select(columns)
        )
        expected, actual = compute_soft_assignments(network, [pair, shuffled])
        np.testing.assert_allclose(actual, expected[rows][:, columns], atol=1e-5)


def test_transformer_result_is_independent_of_its_batch(network, data):
    pairs = data.test_pairs()[:8]
    for pair, actual in zip(pairs, compute_soft_assignments(network, pairs), strict=True):
        np.testing.assert_allclose(actual, *compute_soft_assignments(network, [pair]), atol=1e-5)


def test_transformer_trains_its_classifier_on_labels(network, data):
    batch = TrainingBatch.from_pairs(network, [data.draw_training_pair(i) for i in range(4)])
    optimizer = torch.optim.Adam(network.parameters(), 0.01)
    for _ in range(150):
        with network.collect_scalars() as scalars:
            network.loss(*batch, LOSSES["cross_entropy"])
        optimizer.zero_grad()
        scalars.losses["label_loss"][0].backward()
        optimizer.step()
    predicted = network.classifier(network.embed_tokens(batch.inputs)).argmax(1) - 1
    assert (predicted == batch.inputs.labels).float().mean() > 0.9


@pytest.mark.parametrize("name", DEGENERATE)
def test_transformer_is_finite_on_degenerate_sets(network, name):
    assert np.isfinite(compute_soft_assignments(network, [DEGENERATE[name]])).all()


def test_transformer_rejects_width_that_heads_do_not_divide():
    with pytest.raises(UserError, match="multiple of heads=4, got 10"):
        Transformer(width=10)
