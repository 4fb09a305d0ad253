"""Exact higher-order messages: the hyperedges that each candidate match would preserve.

A link is a hyperedge without one of its nodes. Candidate (i, j) preserves a hyperedge if the
current matching maps a link of i to a link of j. Links are compared by 64-bit hashes, so the
cost is that of a sparse matrix product, whatever the sizes of the hyperedges.
"""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy.sparse import csr_array
from scipy.special import gammaln

from hnn_lightning.arrays import Indices, Mask, Reals
from hnn_lightning.core.hyperedges import HyperedgeList
from hnn_lightning.hypergraph.hashing import hash_hyperedges, hash_integers, hash_links

MIN_PROBABILITY = 1e-12  # keeps logarithms finite


class Overlap(NamedTuple):
    """Sums over hyperedges, each weighted by the probability that its link is matched correctly."""

    counts: NDArray[np.float32]  # (n, m): the preserved hyperedges
    evidence: NDArray[np.float32]  # (n, m): their -log probabilities by chance, in nats
    source_totals: Reals  # (n,): all hyperedges of each source node
    target_totals: Reals  # (m,)


class HyperedgeOverlap:
    """Indexes the links of a target of m nodes, to count its overlap with a source of n nodes."""

    def __init__(self, source: HyperedgeList, target: HyperedgeList, n: int, m: int) -> None:
        self.shape = n, m
        self.source = _remove_duplicates(source)
        self.target = _remove_duplicates(target)
        self.source_order = np.argsort(self.source.node_indices, kind="stable")
        self.target_hashes = hash_integers(np.arange(m))
        nodes = self.target.node_indices
        links = hash_links(self.target, self.target_hashes)
        self.links, link_indices = np.unique(np.append(links, np.uint64(0)), return_inverse=True)
        # A complex entry gives the count and the evidence in one product.
        values = 1 + 1j * _compute_surprisals(self.target, m).repeat(self.target.sizes)
        entries = values.astype(np.complex64), (link_indices[:-1], nodes)
        self.link_nodes = csr_array(entries, (len(self.links), m))

    def compute_overlap(self, matches: Indices, probabilities: Reals) -> Overlap:
        """Evaluate every candidate, given each source node's (n,) target and its probability."""
        n, m = self.shape
        links = hash_links(self.source, self.target_hashes[matches])
        link_indices = np.searchsorted(self.links[:-1], links)
        weights = _multiply_over_links(self.source, probabilities)
        is_found = self.links[link_indices] == links
        found_indices = self.source_order[is_found[self.source_order]]
        offsets = np.searchsorted(self.source.node_indices[found_indices], np.arange(n + 1))
        entries = weights[found_indices].astype(np.complex64), link_indices[found_indices], offsets
        product = (csr_array(entries, (n, len(self.links))) @ self.link_nodes).toarray()
        target_weights = _multiply_over_links(self.target, np.bincount(matches, probabilities, m))
        return Overlap(
            product.real.copy(),
            product.imag.copy(),
            np.bincount(self.source.node_indices, weights, n),
            np.bincount(self.target.node_indices, target_weights, m),
        )

    def find_preserved(self, matches: Indices) -> Mask:
        """Mark the source's distinct hyperedges that (n,) `matches` map to the target's."""
        source_keys = hash_hyperedges(self.source, self.target_hashes[matches])
        return np.isin(source_keys, hash_hyperedges(self.target, self.target_hashes))


def _sum_by_hyperedge(hyperedges: HyperedgeList, values: Reals) -> Reals:
    return np.add.reduceat(values, hyperedges.offsets[:-1])


def _multiply_over_links(hyperedges: HyperedgeList, probabilities: Reals) -> Reals:
    """Return, for each incidence, the product of the probabilities of the other nodes."""
    logs = np.log(probabilities.clip(MIN_PROBABILITY))[hyperedges.node_indices]
    log_products = _sum_by_hyperedge(hyperedges, logs).repeat(hyperedges.sizes) - logs
    return np.exp(log_products.clip(np.log(MIN_PROBABILITY)))


def _compute_surprisals(hyperedges: HyperedgeList, node_count: int) -> Reals:
    """Return each hyperedge's -log probability in a random hypergraph with the same degrees."""
    sizes = hyperedges.sizes
    nodes = hyperedges.node_indices
    degree_fractions = np.bincount(nodes, minlength=node_count)[nodes] / len(nodes)
    log_rates = np.log(np.bincount(sizes)[sizes]) + _sum_by_hyperedge(
        hyperedges, np.log(degree_fractions)
    )
    log_rates += 0 if hyperedges.directed else gammaln(sizes + 1)
    return np.logaddexp(0, -log_rates)


def _remove_duplicates(hyperedges: HyperedgeList) -> HyperedgeList:
    node_hashes = hash_integers(np.arange(hyperedges.node_indices.max(initial=0) + 1))
    keys = hash_hyperedges(hyperedges, node_hashes)
    is_first = np.zeros(len(hyperedges), bool)
    is_first[np.unique(keys, return_index=True)[1]] = True
    nodes = hyperedges.node_indices[is_first.repeat(hyperedges.sizes)]
    offsets = np.append(0, hyperedges.sizes[is_first].cumsum())
    return HyperedgeList(nodes, offsets, directed=hyperedges.directed)
