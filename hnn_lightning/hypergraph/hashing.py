"""64-bit hashes of hyperedges under a labelling of their nodes, and colour refinement."""

import numpy as np
from numpy.typing import NDArray

from hnn_lightning.arrays import Indices, Reals
from hnn_lightning.core.hyperedges import HyperedgeList

Hashes = NDArray[np.uint64]


def hash_integers(values: Indices | Hashes) -> Hashes:
    """Apply the mixing function of SplitMix64 to each value."""
    hashes = values.astype(np.uint64) + np.uint64(0x9E3779B97F4A7C15)
    hashes = (hashes ^ hashes >> np.uint64(30)) * np.uint64(0xBF58476D1CE4E5B9)
    hashes = (hashes ^ hashes >> np.uint64(27)) * np.uint64(0x94D049BB133111EB)
    return hashes ^ hashes >> np.uint64(31)


def hash_hyperedges(hyperedges: HyperedgeList, node_hashes: Hashes) -> Hashes:
    """Hash each hyperedge's nodes, with their positions if it is directed."""
    return np.add.reduceat(_hash_incidences(hyperedges, node_hashes), hyperedges.offsets[:-1])


def hash_links(hyperedges: HyperedgeList, node_hashes: Hashes) -> Hashes:
    """Hash, for each incidence, the other nodes of its hyperedge."""
    hashes = _hash_incidences(hyperedges, node_hashes)
    return np.add.reduceat(hashes, hyperedges.offsets[:-1]).repeat(hyperedges.sizes) - hashes


def _hash_incidences(hyperedges: HyperedgeList, node_hashes: Hashes) -> Hashes:
    hashes = node_hashes[hyperedges.node_indices]
    if not hyperedges.directed:
        return hashes
    positions = np.arange(len(hashes)) - hyperedges.offsets[:-1].repeat(hyperedges.sizes)
    return hash_integers(hashes + positions.astype(np.uint64))


def refine_colours(
    hyperedges: HyperedgeList, node_attributes: Reals, hyperedge_attributes: Reals
) -> Indices:
    """Return each node's class, (n,), in the Weisfeiler-Leman partition of the hypergraph.

    Nodes that an automorphism exchanges share a class. The automorphisms preserve the hyperedges'
    direction, the (n, f) `node_attributes` and the (e, g) `hyperedge_attributes`.
    """
    colours = _number_rows(node_attributes)
    feature_hashes = hash_integers(-1 - _number_rows(hyperedge_attributes)).repeat(hyperedges.sizes)
    while True:
        hashes = hash_integers(colours)
        messages = hash_integers(hash_links(hyperedges, hashes) + feature_hashes)
        np.add.at(hashes, hyperedges.node_indices, messages)
        refined = np.unique(hashes, return_inverse=True)[1]
        if refined.max() == colours.max():
            return colours
        colours = refined


def _number_rows(values: Reals) -> Indices:
    return np.unique(np.pad(values, [(0, 0), (0, 1)]), axis=0, return_inverse=True)[1].ravel()
