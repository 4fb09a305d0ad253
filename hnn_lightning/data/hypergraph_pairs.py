"""Make a pair of noisy, shuffled copies of a hypergraph, with random attributes."""

import numpy as np
from numpy.random import Generator

from hnn_lightning.arrays import Indices, Reals
from hnn_lightning.core.pairs import Assumptions, PointPair, PointSet
from hnn_lightning.data import hypergraph_generators as generators


def make_hypergraph_pair(
    parents: list[Indices],
    counts: tuple[int, ...],
    noise: float,
    replaced: float,
    rng: Generator,
    attribute_probability: float = 0.0,
    *,
    unrelated: bool = False,
    name: str = "",
) -> PointPair:
    """Return a noisy, shuffled copy of each of two parents, which are one unless `unrelated`.

    `counts` are the numbers of common nodes, of the source's outliers and of the target's. The
    parents have all of those nodes, in that order.
    """
    common_count, source_outlier_count, _ = counts
    all_nodes = np.arange(sum(counts))
    target_start = common_count + source_outlier_count
    target_nodes = np.delete(all_nodes, slice(common_count, target_start))
    node_lists = rng.permutation(target_start), rng.permutation(target_nodes)
    has_node_features, has_hyperedge_features, directed, shrinks, match_all = (
        rng.random(5) < attribute_probability
    )
    node_features = _sample_features(len(all_nodes), 200, rng, unrelated=unrelated)
    hyperedge_count = max(map(len, parents)) + 1
    hyperedge_features = _sample_features(hyperedge_count, 3, rng, unrelated=unrelated)
    loss_probability = shrinks * rng.uniform(0, 0.2)
    sets = []
    for side, (parent, nodes) in enumerate(zip(parents, node_lists, strict=True)):
        members, is_kept = generators.select_nodes(parent, nodes, len(all_nodes))
        if shrinks:
            members[:, 2:][rng.random(members[:, 2:].shape) < loss_probability] = -1
            is_kept = (members >= 0).sum(axis=1) > 1
        kept_rows = np.flatnonzero(is_kept)
        members, rows = generators.add_hyperedge_noise(
            members[kept_rows], len(nodes), noise, replaced, rng
        )
        rows = np.where(rows >= 0, kept_rows[rows], rng.integers(hyperedge_count, size=len(rows)))
        features = hyperedge_features[side, rows] if has_hyperedge_features else None
        sets.append(
            PointSet.from_node_count(
                len(nodes),
                hyperedges=generators.pack_hyperedges(members, features, directed=bool(directed)),
                features=node_features[side, nodes] if has_node_features else None,
                name=f"{('source', 'target')[side]} {name}",
            )
        )
    columns = np.full(len(all_nodes), -1)
    columns[node_lists[1]] = np.arange(len(target_nodes))
    truth = np.full(target_start, -1) if unrelated else columns[node_lists[0]]
    assumptions = Assumptions(match_all=bool(match_all and not all(counts)))
    seed = int(rng.integers(2**32))
    return PointPair(sets[0], sets[1], truth, seed, "hypergraphs", assumptions)


def _sample_features(count: int, max_size: int, rng: Generator, *, unrelated: bool) -> Reals:
    """Return (2, count, f) features of two copies: continuous, categorical or uninformative."""
    shape = count, round(sample_log_uniform((1, max_size), rng))
    is_shared = rng.random() > 0.15 and not unrelated
    features = rng.normal(size=(1 if is_shared else 2, *shape))
    noise = sample_log_uniform((0.02, 2), rng) * (rng.random() > 0.15)
    features = features + rng.normal(0, noise, (2, *shape))
    return np.round(features[..., :2]) if rng.random() < 0.25 else features


def reveal_matches(pair: PointPair, count: int, rng: Generator) -> PointPair:
    """Return the pair with `count` of its true matches as known matches."""
    rows = rng.permutation(np.flatnonzero(pair.truth >= 0))[:count]
    return pair._replace(known_matches=np.column_stack([rows, pair.truth[rows]]))


def sample_log_uniform(bounds: tuple[float, float], rng: Generator) -> float:
    """Draw a number whose logarithm is uniform between those of `bounds`."""
    return float(np.exp(rng.uniform(*np.log(bounds))))
