"""Decode (n, m) scores into a one-to-one matching, by linear sum assignment."""

from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy.sparse import csr_array, issparse

from hnn_lightning.arrays import Indices, Reals


def solve_assignment(scores: NDArray[Any], count: int | None = None) -> Indices:
    """Return each row's column, or -1, in the assignment with the maximum total score.

    `scores` is (n, m). `count` is the number of matches; by default min(n, m).
    """
    # Slow to import, and unused when the geometric search alone solves a pair.
    from scipy.optimize import linear_sum_assignment

    n, m = scores.shape
    if count is not None and count < n:
        # Dummy columns that every row prefers absorb the rows that stay unmatched.
        scores = np.hstack([scores, np.full((n, n - count), scores.max() + 1)])
    rows, columns = linear_sum_assignment(scores, maximize=True)
    matching = np.full(n, -1)
    matching[rows] = np.where(columns < m, columns, -1)
    return matching


def clamp_known_matches(scores: Any, known_matches: Indices) -> Any:
    """Return dense or sparse (n, m) scores with 1 at the (k, 2) matches, and 0 at their conflicts.

    A conflict is any other entry in the row or the column of a known match.
    """
    if not len(known_matches):
        return scores
    rows, columns = known_matches.T
    n, m = scores.shape
    scores = csr_array(scores) if issparse(scores) else scores
    masked = scores * ~np.isin(np.arange(n), rows)[:, None] * ~np.isin(np.arange(m), columns)
    return csr_array((np.ones(len(rows)), (rows, columns)), (n, m)) + masked


def solve_partial_assignment(scores: Reals, unmatched_scores: Reals) -> Indices:
    """Like `solve_assignment`, but row i may stay unmatched and score `unmatched_scores[i]`."""
    gains = scores - unmatched_scores[:, None]
    matching = solve_assignment(gains.clip(min=0))
    return np.where(gains[np.arange(len(gains)), matching] > 0, matching, -1)


def compute_match_marginals(odds: Reals, candidates: Indices) -> Reals:
    """Return each match's probability in a one-to-one matching, by belief propagation.

    Both arrays are (n, c): each row's candidate columns, and their odds against no match.
    """
    odds = np.minimum(odds, 1e10)
    available = odds
    ones = np.ones((odds.shape[1], 1))
    for _ in range(10):
        claims = odds / (1 + (available @ ones - available))
        competing_claims = np.bincount(candidates.ravel(), claims.ravel())[candidates] - claims
        available = odds / (1 + competing_claims)
    return available / (1 + available @ ones)
