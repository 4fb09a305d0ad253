"""Every network with a suitable batch, for the tests of devices and precisions."""

import numpy as np

from hnn_lightning.core.pairs import PointPair, PointSet
from hnn_lightning.data.synthetic import make_synthetic_pair
from hnn_lightning.matchers.external.ngm import NGM
from hnn_lightning.matchers.external.pca_gm import PCAGM
from hnn_lightning.matchers.pretrained.matcher import Pretrained
from hnn_lightning.models import HNN, Factored, Transformer
from hnn_lightning.training.batch import TrainingBatch
from tests.support.networks import make_seeded_network
from tests.support.random_hypergraphs import make_hypergraph_pair

FEATURES = {"feature_size": 40, "feature_dropout": 0}
NATIVE_NETWORKS = {
    "hnn": (HNN, {}),
    "hnn directed": (HNN, {"directed": True}),
    "hnn in 3-D with features": (HNN, {"dimensions": 3, "feature_hiding": 0, **FEATURES}),
    "factored": (Factored, {}),
    "factored in 3-D with features": (Factored, {"dimensions": 3, "feature_hiding": 0, **FEATURES}),
    "factored with features": (Factored, {"feature_hiding": 0, **FEATURES}),
    "hnn partial": (HNN, {"partial": True}),
    "factored partial": (Factored, {"partial": True}),
    "hnn on hypergraphs": (HNN, {"dimensions": 0}),
    "factored on hypergraphs": (Factored, {"dimensions": 0}),
    "factored of order 4 on knn": (Factored, {"hyperedges": "knn", "order": 4}),
    "transformer": (Transformer, {"width": 16}),
    "transformer partial in 3-D with features": (
        Transformer,
        {"width": 16, "partial": True, "label_count": 4, "dimensions": 3, **FEATURES},
    ),
    "pretrained": (Pretrained, {}),
    "pretrained in 3-D": (Pretrained, {"dimensions": 3}),
}
NETWORKS = NATIVE_NETWORKS | {
    "ngm": (NGM, {"feature_hiding": 0, **FEATURES}),
    "pca_gm": (PCAGM, FEATURES),
}


def make_network_and_pairs(name):
    network_type, arguments = NETWORKS[name]
    dimensions = arguments.get("dimensions", 2)
    rng = np.random.default_rng(0)
    pairs = []
    for inlier_count, outlier_count in (6, 2), (7, 0), (5, 4):
        if not dimensions:
            pairs.append(
                make_hypergraph_pair(inlier_count, (2, 3, 4) * 3, extra_nodes=outlier_count)
            )
            continue
        pair = make_synthetic_pair(inlier_count, outlier_count, 0.05, 1, rng, dimensions=dimensions)
        if feature_size := arguments.get("feature_size"):
            sets = [
                PointSet(points, rng.normal(size=(len(points), feature_size)))
                for points in (pair.source, pair.target)
            ]
            pair = PointPair.of(*sets, pair.truth)
        pairs.append(pair)
    return make_seeded_network(network_type, core_steps=2, **arguments), pairs


def compute_loss(network, pairs, criterion):
    return network.loss(
        *network.move_to_device(TrainingBatch.from_pairs(network, pairs)), criterion
    )
