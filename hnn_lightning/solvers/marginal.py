"""The marginal Y of Zass and Shashua's hyperedge matching probabilities S.

    K[e, e'] = (1 + |descriptor(e) - descriptor(e')|^2 / bandwidth^2)^-2
    S[e, e'] = P[e, e'] K[e, e'] / (no_match + the sum of P[e, .] K[e, .])

Unlike a Gaussian, this kernel still ranks hyperedges that are several bandwidths apart. It is 0
where matching e to e' would contradict a known match. The prior P is 1 or, given a soft matching X,
the product of X[e_i, e'_i] over the members.
"""

from itertools import permutations

import numpy as np
from numpy.typing import NDArray

from hnn_lightning.arrays import Indices, Points, Reals
from hnn_lightning.core.pairs import NO_KNOWN_MATCHES
from hnn_lightning.hypergraph.descriptors import compute_descriptors
from hnn_lightning.solvers.kernels import kernel

Descriptors = NDArray[np.float32]  # padded to 4 components
ONE = np.float32(1)  # a plain 1 would promote the kernel's arithmetic to float64


def compute_marginal(
    source: Points,
    source_hyperedges: Indices,
    target: Points,
    target_hyperedges: Indices,
    bandwidth: float,
    no_match: float,
    known_matches: Indices = NO_KNOWN_MATCHES,
    prior: Reals | None = None,
) -> Reals:
    """Return the (n, m) marginal Y, given each set's points and (count, order) hyperedges.

    Each source hyperedge counts in one ordering only, since the others add the same values.
    `prior` is the (n, m) soft matching X.
    """
    order = source_hyperedges.shape[1]
    target_tuples = target_hyperedges[:, list(permutations(range(order)))].reshape(-1, order)
    target_tuples = target_tuples[np.argsort(target_tuples[:, 0], kind="stable")]
    offsets = np.searchsorted(target_tuples[:, 0], np.arange(len(target) + 1))
    # Cyclic shifts put each member first, so an entry of Y is a sum over consecutive target tuples.
    shifts = (np.arange(order)[:, None] + np.arange(order)) % order
    source_tuples = source_hyperedges[:, shifts].reshape(-1, order)

    def describe_tuples(points: Points, tuples: Indices) -> Descriptors:
        descriptors = compute_descriptors(points, tuples) / bandwidth
        return np.pad(descriptors, [(0, 0), (0, 4 - descriptors.shape[1])]).astype(np.float32)

    source_descriptors = describe_tuples(source, source_tuples)
    target_descriptors = np.ascontiguousarray(describe_tuples(target, target_tuples).T)
    source_keys = _compute_keys(source_tuples, len(source), known_matches[:, 0])
    target_keys = _compute_keys(target_tuples, len(target), known_matches[:, 1])
    return _accumulate_marginal(
        source_descriptors,
        np.ascontiguousarray(source_tuples),
        len(source),
        target_descriptors,
        offsets,
        no_match,
        source_keys,
        target_keys,
        np.empty((0, 0), np.uint32) if prior is None else target_tuples.T.astype(np.uint32, "C"),
        np.empty((0, 0), np.float32) if prior is None else prior.astype(np.float32, "C"),
    )


def _compute_keys(tuples: Indices, point_count: int, known_points: Indices) -> Indices:
    """Encode which known match each member is in. Tuples may match only if their keys are equal."""
    digits = np.zeros(point_count, int)
    digits[known_points] = np.arange(len(known_points)) + 1
    return digits[tuples] @ (len(known_points) + 1) ** np.arange(tuples.shape[1])


@kernel
def _accumulate_marginal(
    source_descriptors: Descriptors,  # (source tuples, 4)
    source_tuples: Indices,  # (source tuples, order)
    n: int,
    target_descriptors: Descriptors,  # (4, target tuples), sorted by first member
    offsets: Indices,  # (m + 1,) where the tuples of each first member start
    no_match: float,
    source_keys: Indices,  # (source tuples,)
    target_keys: Indices,  # (target tuples,)
    target_members: NDArray[np.uint32],  # (order, target tuples); empty without a prior
    prior: NDArray[np.float32],  # (n, m)
) -> Reals:
    has_keys = source_keys.any()
    m = len(offsets) - 1
    marginal = np.zeros((n, m))
    sums = np.empty(m)
    kernel_values = np.empty(target_descriptors.shape[1], np.float32)
    # The four components are unrolled, so that the loop over target tuples vectorises.
    target_0 = target_descriptors[0]
    target_1 = target_descriptors[1]
    target_2 = target_descriptors[2]
    target_3 = target_descriptors[3]
    for e in range(len(source_descriptors)):
        source_0 = source_descriptors[e, 0]
        source_1 = source_descriptors[e, 1]
        source_2 = source_descriptors[e, 2]
        source_3 = source_descriptors[e, 3]
        for index in range(len(kernel_values)):
            d0 = target_0[index] - source_0
            d1 = target_1[index] - source_1
            d2 = target_2[index] - source_2
            d3 = target_3[index] - source_3
            base = ONE + d0 * d0 + d1 * d1 + d2 * d2 + d3 * d3
            kernel_values[index] = ONE / (base * base)
        if has_keys:
            for index in range(len(kernel_values)):
                kernel_values[index] *= target_keys[index] == source_keys[e]
        for position in range(len(target_members)):
            probabilities = prior[source_tuples[e, position]]
            members = target_members[position]
            for index in range(len(kernel_values)):
                kernel_values[index] *= probabilities[members[index]]
        for j in range(m):
            total = np.float32(0)
            for index in range(np.uint64(offsets[j]), np.uint64(offsets[j + 1])):
                total += kernel_values[index]
            sums[j] = total
        scale = 1 / (no_match + sums.sum())
        for j in range(m):
            marginal[source_tuples[e, 0], j] += scale * sums[j]
    return marginal
