from itertools import permutations

import numpy as np
import pytest
import torch

from hnn_lightning import MatchingModule
from hnn_lightning.core.metrics import Prediction, compute_mean_accuracy, compute_mean_metric
from hnn_lightning.models.hnn import HNN
from tests.support.networks import make_seeded_network
from tests.support.pairs import make_random_pair


def test_predict_step_returns_best_assignment_of_row_softmax():
    network = make_seeded_network(HNN, core_steps=2).eval()
    pairs = [make_random_pair(*sizes) for sizes in ((3, 6), (5, 5), (4, 5))]
    module = MatchingModule(network)
    for prediction in module.predict_step(module.collate(pairs, training=False)):
        n, m = prediction.pair.sizes
        with torch.no_grad():
            soft = network(network.prepare([prediction.pair]))[-1, 0].double().softmax(-1).numpy()
        best = max(permutations(range(m), n), key=lambda columns: soft[range(n), columns].sum())
        assert tuple(prediction.matching) == best


def test_mean_accuracy_averages_over_pairs_then_classes():
    def make_prediction(category, n, correct_count):
        pair = make_random_pair(n, n)._replace(category=category)
        matching = np.where(np.arange(n) < correct_count, pair.truth, -1)
        return Prediction(pair, matching, 0, np.ones(n))

    predictions = [
        make_prediction("a", 4, 4),
        make_prediction("a", 10, 5),
        make_prediction("b", 4, 1),
    ]
    assert compute_mean_accuracy(predictions) == pytest.approx((0.75 + 0.25) / 2)


def test_precision_counts_predicted_matches_and_recall_counts_true_matches():
    pair = make_random_pair(5, 5)._replace(truth=np.array([0, 1, 2, -1, -1]))
    partial = Prediction(pair, np.array([0, 2, -1, -1, -1]), 0, np.ones(5))
    empty = Prediction(pair, np.full(5, -1), 0, np.ones(5))
    assert (partial.accuracy, partial.recall) == (1 / 3, 1 / 3)
    assert (partial.precision, partial.f1) == (1 / 2, 2 / 5)
    assert (empty.accuracy, empty.precision, empty.f1) == (0, None, 0)
    assert compute_mean_metric([partial, empty], "precision") == 1 / 2
