"""Small random hypergraphs, for the tests of models and solvers."""

import numpy as np

from hnn_lightning.core.hyperedges import HyperedgeList
from hnn_lightning.core.pairs import PointPair, PointSet, invert_matching


def make_hypergraph(hyperedges, node_count, **options):
    hyperedge_list = HyperedgeList.from_sequences(hyperedges, node_count, **options)
    return PointSet.from_node_count(node_count, hyperedges=hyperedge_list)


def make_shuffled_copy(source, seed=0, extra_nodes=0):
    """Return the pair of `source` and a renumbered copy with `extra_nodes` isolated nodes."""
    rng = np.random.default_rng(seed)
    n = len(source.points)
    padded = source._replace(points=np.pad(source.points, [(0, extra_nodes), (0, 0)]))
    rows = rng.permutation(n + extra_nodes)
    return PointPair.of(source, padded.select(rows), invert_matching(rows, len(rows))[:n])


def make_hypergraph_pair(
    node_count=10, sizes=(2, 3, 4) * 8, seed=0, *, extra_nodes=0, feature_size=0, directed=False
):
    rng = np.random.default_rng(seed)
    hyperedges = [rng.choice(node_count, size, replace=False) for size in sizes]
    features = rng.random((len(sizes), feature_size)) if feature_size else None
    source = make_hypergraph(hyperedges, node_count, features=features, directed=directed)
    return make_shuffled_copy(source, seed, extra_nodes)
