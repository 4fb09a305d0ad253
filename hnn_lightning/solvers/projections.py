"""The globally optimal soft matching of Zass and Shashua, by successive projections.

    minimise D(Y || X)   subject to   row sums <= 1, column sums <= 1, and a total of k.

The optimum is X_ij = Y_ij / (mu + alpha_i + beta_j), with alpha, beta >= 0. The slides project onto
the three constraints in sequence. Here the total is enforced together with the rows, and again with
the columns, which takes far fewer iterations when k is near n. Each projection is a set of
one-dimensional root searches.

If k is estimated, k^d - k is added to the objective, and then mu = d k^(d - 1) at the optimum.
"""

import numpy as np

from hnn_lightning.arrays import Reals
from hnn_lightning.solvers.kernels import kernel

TOLERANCE = 1e-6  # on a row or column sum
MAX_ITERATIONS = 500  # each projects the rows, then the columns
MAX_NEWTON_STEPS = 100  # in one root search


def find_soft_matching(y: Reals, match_count: float, order: int) -> Reals:
    """Return the (n, m) soft matching X nearest to Y whose entries sum to `match_count`.

    `y` must be positive, with n <= m. If `match_count` is 0, it is estimated with d = `order`.
    """
    y_transposed = np.ascontiguousarray(y.T)
    beta = np.zeros(y.shape[1])
    for _ in range(MAX_ITERATIONS):
        alpha, _ = _project_rows(y, beta, match_count, order)
        beta, mu = _project_rows(y_transposed, alpha, match_count, order)
        x = y / np.add.outer(mu + alpha, beta)
        row_sums = x.sum(axis=1)
        violations = np.where(alpha > 0, np.abs(row_sums - 1), row_sums - 1)
        if violations.max() < TOLERANCE:
            break
    return x / np.maximum(row_sums, 1)[:, None]


@kernel
def _project_rows(y: Reals, beta: Reals, match_count: float, order: int) -> tuple[Reals, float]:
    """Return alpha and mu, for a fixed beta whose minimum is 0."""
    n = len(y)
    roots = np.empty(n)  # the mu + alpha_i at which row i sums to 1
    for i in range(n):
        root = 0.0
        for j in range(len(beta)):
            root = max(root, y[i, j] - beta[j])
        # Newton's method on 1 / sum, which is concave, so the estimate only increases.
        for _ in range(MAX_NEWTON_STEPS):
            row_sum, slope = _compute_row_sum(y[i], beta, root)
            root += row_sum * (row_sum - 1) / slope
            if row_sum < 1 + 1e-10:
                break
        roots[i] = root

    mu: float = roots.min()  # every row sums to 1
    if match_count == 0 and mu >= order * float(n) ** (order - 1):
        mu = order * float(n) ** (order - 1)
    elif match_count < n:
        mu = _find_total_multiplier(y, beta, roots, match_count, order)
    return np.maximum(roots - mu, 0), mu


@kernel
def _find_total_multiplier(
    y: Reals, beta: Reals, roots: Reals, match_count: float, order: int
) -> float:
    """Return the mu at which the total is k, by Newton's method within a shrinking bracket."""
    low: float = roots.min()
    high = y.sum() / match_count if match_count else order * float(len(y)) ** (order - 1)
    mu = high
    for _ in range(MAX_NEWTON_STEPS):
        k = match_count if match_count else (mu / order) ** (1 / (order - 1))
        excess = -k
        slope = 0.0 if match_count else k / (mu * (order - 1))
        for i in range(len(y)):
            row_sum, row_slope = _compute_row_sum(y[i], beta, mu) if roots[i] < mu else (1.0, 0.0)
            excess += row_sum
            slope += row_slope
        if abs(excess) < 1e-10 * k:
            break
        if excess > 0:
            low = mu
        else:
            high = mu
        mu += excess / slope
        if not low < mu < high:
            mu = np.sqrt(low * high)
    return mu


@kernel
def _compute_row_sum(row: Reals, beta: Reals, offset: float) -> tuple[float, float]:
    """Return the sum of row / (offset + beta), and its negated derivative by `offset`."""
    total = 0.0
    slope = 0.0
    for j in range(len(row)):
        inverse = 1 / (offset + beta[j])
        total += row[j] * inverse
        slope += row[j] * inverse * inverse
    return total, slope
