"""Random hypergraphs, parts of given ones, and noisy copies of either.

A hypergraph is an (e, k) array of `members`: each hyperedge's nodes, padded on the right with -1.
"""

from typing import Literal

import numpy as np
from numpy.random import Generator

from hnn_lightning.arrays import Indices, Mask, Reals
from hnn_lightning.core.hyperedges import HyperedgeList

GeneratedFamily = Literal["uniform", "communities", "heavy_tails", "small_world", "lattice"]
OVERSAMPLING = 4  # hyperedges sampled for each that is needed, since duplicates are dropped


def generate_hypergraph(
    family: GeneratedFamily,
    node_count: int,
    hyperedge_count: int,
    sizes: tuple[int, int],
    rng: Generator,
) -> Indices:
    """Return the members of `hyperedge_count` distinct hyperedges, or fewer if few are possible.

    The nodes lie on a ring. A hyperedge's first node is drawn by weight, and the others by weight
    from an arc: its community, its neighbourhood in a small world, or else the whole ring.

    Args:
        family: "heavy_tails" has log-normal node weights, and "communities" milder ones.
            "lattice" instead has runs of nodes along the rows, columns and diagonals of a grid.
        node_count: The number of nodes.
        hyperedge_count: The number of hyperedges.
        sizes: The smallest and the largest size of a hyperedge. Size k has the weight 1 / k**2.
        rng: The source of all randomness.
    """
    if family == "lattice":
        return _generate_lattice(node_count, sizes, rng)[:hyperedge_count]
    weight_deviation = {"heavy_tails": rng.uniform(0.7, 1.4), "communities": rng.uniform(0, 0.7)}
    weights = rng.lognormal(0, weight_deviation.get(family, 0), node_count)
    bounds = weights.cumsum() / weights.sum()  # node i is the arc that ends at bounds[i]
    count = OVERSAMPLING * hyperedge_count
    positions = rng.random((count, sizes[1]))
    if family in ("communities", "small_world"):
        first = positions[:, :1]
        min_arc_nodes = max(2 * sizes[1], 3 * hyperedge_count / node_count)
        arc_count = max(2, int((node_count / min_arc_nodes) ** rng.uniform(0.5, 1)))
        starts = np.floor(first * arc_count) if family == "communities" else first * arc_count - 0.5
        is_local = rng.random(positions.shape) > rng.uniform(0.02, 0.25)
        is_local[:, 0] = False
        positions = np.where(is_local, (starts + positions) / arc_count % 1, positions)
    members = np.searchsorted(bounds[:-1], positions)
    options = np.arange(sizes[0], sizes[1] + 1)
    probabilities = options**-2.0 / (options**-2.0).sum()
    members[np.arange(sizes[1]) >= rng.choice(options, (count, 1), p=probabilities)] = -1
    return members[_is_distinct(members)][:hyperedge_count]


def _generate_lattice(node_count: int, sizes: tuple[int, int], rng: Generator) -> Indices:
    width = rng.integers(1, node_count**0.5 + 1)
    steps = np.array([(0, 1), (1, 0), (1, 1)])[: rng.integers(2, 4), None]
    starts = np.column_stack(np.divmod(np.arange(node_count), width))[:, None, None]
    size = rng.integers(sizes[0], sizes[1] + 1)
    rows, columns = (
        (starts + steps * np.arange(size)[:, None]).reshape(-1, size, 2).transpose(2, 0, 1)
    )
    members = rows * width + columns
    return rng.permutation(members[((columns < width) & (members < node_count)).all(axis=1)])


def _is_distinct(members: Indices) -> Mask:
    """Mark the hyperedges that repeat neither a node nor an earlier hyperedge."""
    ordered = np.ascontiguousarray(np.sort(members, axis=1))
    rows = ordered.view(f"V{ordered.itemsize * ordered.shape[1]}")[:, 0]
    is_first = np.zeros(len(members), bool)
    is_first[np.unique(rows, return_index=True)[1]] = True
    return is_first & ~((np.diff(ordered) == 0) & (ordered[:, 1:] >= 0)).any(axis=1)


def sample_part(members: Indices, node_count: int, rng: Generator) -> Indices:
    """Return the hypergraph induced by `node_count` nodes, which a random search connects."""
    total = int(members.max()) + 1
    is_selected = np.zeros(total + 1, bool)  # the last entry is that of the padding
    is_selected[rng.choice(members[:, 0])] = True
    while (count := is_selected.sum()) < node_count:
        neighbours = members[is_selected[members].any(axis=1)].ravel() % (total + 1)
        weights = np.bincount(neighbours, minlength=total + 1)[:total] + 1e-9
        keys = np.where(is_selected[:total], np.inf, rng.exponential(size=total) / weights)
        is_selected[np.argsort(keys)[: min(2 * count, node_count - count)]] = True
    nodes = rng.permutation(np.flatnonzero(is_selected))
    part, is_complete = select_nodes(members, nodes, total)
    return part[is_complete]


def select_nodes(members: Indices, nodes: Indices, node_count: int) -> tuple[Indices, Mask]:
    """Renumber `nodes[i]` as i, and others as -1. Also mark the hyperedges that lose no node."""
    new_indices = np.full(node_count + 1, -1)
    new_indices[nodes] = np.arange(len(nodes))
    selected = new_indices[members]
    return selected, ((selected >= 0) == (members >= 0)).all(axis=1)


def add_hyperedge_noise(
    members: Indices, node_count: int, noise: float, replaced: float, rng: Generator
) -> tuple[Indices, Indices]:
    """Drop each hyperedge with probability `noise`, and replace a fraction of those at random.

    A replacement has the same size, and uniformly drawn nodes. Duplicates are dropped.

    Returns:
        The shuffled members, and each hyperedge's row in `members`, or -1 for a replacement.
    """
    is_dropped = rng.random(len(members)) < noise
    templates = members[is_dropped & (rng.random(len(members)) < replaced)]
    added = np.where(templates >= 0, rng.integers(node_count, size=templates.shape), -1)
    noisy = np.vstack([members[~is_dropped], added])
    rows = np.append(np.flatnonzero(~is_dropped), np.full(len(added), -1))
    order = rng.permutation(np.flatnonzero(_is_distinct(noisy)))
    return noisy[order], rows[order]


def pack_hyperedges(
    members: Indices, features: Reals | None = None, *, directed: bool = False
) -> HyperedgeList:
    """Return the hyperedges. Undirected ones are sorted, so that their order reveals nothing."""
    members = members if directed else np.sort(members, axis=1)
    offsets = np.append(0, (members >= 0).sum(axis=1).cumsum())
    return HyperedgeList(members[members >= 0], offsets, features, directed=directed)
