"""The base class of the baselines that store a matrix over all pairs of candidate matches.

For sets that are too large for the paper's sampling, that matrix would not fit in memory either,
so each source point keeps a shortlist of k target points. A vector over the candidates is then
indexed as (n, k), and `columns` holds the target index of each entry.
"""

from abc import abstractmethod

import numpy as np

from hnn_lightning.arrays import Indices, Reals
from hnn_lightning.core.assignment import solve_assignment
from hnn_lightning.solvers.kernels import compute_gradient
from hnn_lightning.solvers.solver import Affinity, Members
from hnn_lightning.solvers.third_order import ThirdOrderSolver

SHORTLIST_SIZE = 4000  # candidate matches, for all source points together


class DenseSolver(ThirdOrderSolver):
    """A solver with a dense matrix over the candidate matches. A subclass defines `run_ascent`."""

    @abstractmethod
    def run_ascent(self, members: Members, weights: Reals, columns: Indices, m: int) -> Reals:
        """Return (n * k,) values of the candidates, whose target indices are `columns`, (n, k)."""

    def maximise_score(self, affinity: Affinity) -> Reals:
        """Return the result of `run_ascent` on all n * m candidate matches."""
        members, weights, n, m = affinity
        return self.run_ascent(members, weights, np.tile(np.arange(m), (n, 1)), m)

    def _maximise_large_score(self, affinity: Affinity) -> Reals:
        members, weights, n, m = affinity
        columns = _select_shortlist(affinity, SHORTLIST_SIZE // n)
        candidates = (columns + m * np.arange(n)[:, None]).ravel()
        shortlist_indices = np.full(n * m, -1, np.int32)
        shortlist_indices[candidates] = np.arange(len(candidates))
        keep_mask = (shortlist_indices[members] >= 0).all(axis=1)
        output = np.zeros(n * m)
        if weights[keep_mask].any():
            members = shortlist_indices[members[keep_mask]].astype(np.uint32)
            output[candidates] = self.run_ascent(members, weights[keep_mask], columns, m)
        return output

    def estimate_working_memory(self, n: int, m: int) -> int:
        """Return the bytes that one pair needs beyond its affinities, with the dense matrix."""
        return 8 * (n * m) ** 2 + super().estimate_working_memory(n, m)

    def get_size_note(self, n: int, m: int) -> str | None:
        """Return a note for the user if sets of this size get fewer hyperedges and a shortlist."""
        note = super().get_size_note(n, m)
        return note and f"{note} Each point keeps only a shortlist of its best candidate matches."


def _select_shortlist(affinity: Affinity, count: int) -> Indices:
    """Return the (n, count) target indices with the most support. They contain a full matching."""
    members, weights, n, m = affinity
    support = np.ones((n, m))
    for _ in range(2):
        support = compute_gradient(members, weights, support.ravel()).reshape(n, m) + 1e-100
        support /= support.sum(axis=0)
        support /= support.mean(axis=1, keepdims=True)
    support[np.arange(n), solve_assignment(support)] = np.inf
    return np.sort(np.argsort(-support, axis=1)[:, :count], axis=1)
