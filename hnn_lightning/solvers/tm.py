"""Tensor matching (Duchenne, Bach, Kweon and Ponce, 2009), in its sparsity-promoting form.

    x <- 1/m + x * g(x^2)

Then each row is scaled to norm 1; if n = m, rows and columns alternately, ten times.
"""

from typing import ClassVar

import numpy as np
from pydantic import PositiveInt

from hnn_lightning.arrays import Reals
from hnn_lightning.solvers.kernels import compute_gradient, compute_squared_distance, kernel
from hnn_lightning.solvers.solver import Affinity, Members
from hnn_lightning.solvers.third_order import ThirdOrderSolver

TOLERANCE = 1e-24  # on the squared change of x; below it, further iterations have no effect


class TM(ThirdOrderSolver):
    """Tensor matching by power iteration, for at most `iterations` steps."""

    discrete: ClassVar[bool] = False
    iterations: PositiveInt = 100

    def maximise_score(self, affinity: Affinity) -> Reals:
        """Return the last iterate, a positive value for each of the n * m candidate matches."""
        return _run_power_iteration(*affinity, self.iterations)


@kernel
def _run_power_iteration(
    members: Members, weights: Reals, n: int, m: int, iterations: int
) -> Reals:
    x = np.full(n * m, 1 / m)
    for _ in range(iterations):
        next_x = 1 / m + x * compute_gradient(members, weights, x * x)
        for _ in range(10 if n == m else 1):
            _normalise_lines(next_x, n, m, m, 1)  # rows
            if n == m:
                _normalise_lines(next_x, m, n, 1, m)  # columns
        change = compute_squared_distance(next_x, x)
        x = next_x
        if change < TOLERANCE:
            break
    return x


@kernel
def _normalise_lines(x: Reals, line_count: int, length: int, line_stride: int, stride: int) -> None:
    """Scale each row or column of the flat matrix x to norm 1, in place."""
    for line in range(line_count):
        squared_norm = 0.0
        for k in range(length):
            squared_norm += x[line * line_stride + k * stride] ** 2
        scale = 1 / np.sqrt(squared_norm)
        for k in range(length):
            x[line * line_stride + k * stride] *= scale
