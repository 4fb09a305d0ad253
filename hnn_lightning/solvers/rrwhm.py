"""Reweighted random walks for hypergraphs (Lee, Cho and Lee, 2011).

walk      q = g(x) / sum of g(x)
jump      y = exp(inflation * q / max q), balanced over rows and columns, and scaled to sum 1
x <- walk_share * q + (1 - walk_share) * y
"""

from typing import Annotated, ClassVar

import numpy as np
from pydantic import Field, PositiveInt

from hnn_lightning.arrays import Reals
from hnn_lightning.solvers.kernels import compute_gradient, compute_squared_distance, kernel
from hnn_lightning.solvers.solver import Affinity, Members
from hnn_lightning.solvers.third_order import ThirdOrderSolver

MAX_SINKHORN_ITERATIONS = 10_000


class RRWHM(ThirdOrderSolver):
    """Reweighted random walks on the association hypergraph.

    Args:
        walk_share: The weight of the walk in each step. The jump has 1 - `walk_share`.
        inflation: How strongly the jump favours the best candidate matches.
        iterations: The maximum number of steps.
    """

    discrete: ClassVar[bool] = False
    walk_share: Annotated[float, Field(ge=0, le=1)] = 0.2
    inflation: Annotated[float, Field(ge=0, le=300)] = 30.0
    iterations: PositiveInt = 300

    def maximise_score(self, affinity: Affinity) -> Reals:
        """Return the walk's last distribution over the n * m candidate matches."""
        return _run_walk(*affinity, self.walk_share, self.inflation, self.iterations)


@kernel
def _run_walk(
    members: Members,
    weights: Reals,
    n: int,
    m: int,
    walk_weight: float,
    inflation: float,
    iterations: int,
) -> Reals:
    x = np.full(n * m, 1 / (n * m))
    for _ in range(iterations):
        gradient = compute_gradient(members, weights, x)
        if gradient.max() == 0:
            break
        inflated = np.exp(gradient * (inflation / gradient.max()))
        jump = _run_sinkhorn(inflated.reshape(n, m)).ravel()
        next_x = gradient * (walk_weight / gradient.sum()) + jump * ((1 - walk_weight) / n)
        change = compute_squared_distance(next_x, x)
        x = next_x
        if change <= 1e-6:
            break
    return x


@kernel
def _run_sinkhorn(y: Reals) -> Reals:
    """Scale the columns of y, then its rows, to sum 1 until convergence. Works in place."""
    n, m = y.shape
    column_sums = np.zeros(m)
    column_scales = np.empty(m)
    for i in range(n):
        for j in range(m):
            column_sums[j] += y[i, j]
    for _ in range(MAX_SINKHORN_ITERATIONS):
        for j in range(m):
            column_scales[j] = 1 / column_sums[j]
            column_sums[j] = 0
        change = 0.0
        for i in range(n):
            row_sum = 0.0
            for j in range(m):
                row_sum += y[i, j] * column_scales[j]
            row_scale = 1 / row_sum
            for j in range(m):
                scaled = y[i, j] * column_scales[j] * row_scale
                change += (scaled - y[i, j]) ** 2
                y[i, j] = scaled
                column_sums[j] += scaled
        if change <= 1e-12:
            break
    return y
