"""Third-order block coordinate ascent (Nguyen, Tudisco, Gautier and Hein, 2017).

This is Adapt-BCAGM3+MP. With H scaled to sum 1, it maximises f = F(x, x, y), where

    F = H + alpha G,   G(x, y, z) = sum of p(x) p(y) p(z),   p(v) = epsilon sum(v) + (1 - epsilon) v

by max-pooling on x and LAP on y. If that stalls with x != y, alpha rises just enough that the
better of x and y, u, has F(u, u, u) >= F(x, x, y).
"""

import numpy as np
from pydantic import PositiveInt

from hnn_lightning.arrays import Indices, Reals
from hnn_lightning.solvers.dense import DenseSolver
from hnn_lightning.solvers.kernels import (
    add_contraction,
    compute_gradient,
    compute_squared_distance,
    dot,
    kernel,
    run_max_pooling,
    solve_shortlist_lap,
)
from hnn_lightning.solvers.solver import Members

EPSILON = 1 / 3  # in p(v)


class BCAGM3(DenseSolver):
    """Third-order block coordinate ascent with max-pooling, for at most `iterations` rounds."""

    iterations: PositiveInt = 20

    def run_ascent(self, members: Members, weights: Reals, columns: Indices, m: int) -> Reals:
        """Return the matching at which the ascent ends."""
        return _run_ascent(members, weights / (6 * weights.sum()), columns, m, self.iterations)


@kernel
def _run_ascent(
    members: Members, weights: Reals, columns: Indices, m: int, iterations: int
) -> Reals:
    x = y = np.full(columns.size, 1 / (2 * columns.size))
    matrix = np.empty((columns.size, columns.size))
    alpha = 0.0
    f = 0.0
    iteration = 0
    while iteration < iterations:
        iteration += 1
        _write_convexifier(y, alpha, matrix)
        add_contraction(members, weights, y, matrix)
        next_x = run_max_pooling(matrix, columns, m)
        contraction = _contract_objective(members, weights, next_x, alpha)
        next_y = solve_shortlist_lap(contraction, columns, m)
        increase = dot(contraction, next_y) - f
        if increase > 0:
            x = next_x
            y = next_y
            f = dot(contraction, next_y)
        if increase >= 1e-16:
            continue
        if compute_squared_distance(x, y) == 0:
            return x
        f_x = dot(_contract_objective(members, weights, x, alpha), x)
        f_y = dot(_contract_objective(members, weights, y, alpha), y)
        f_u = max(f_x, f_y)
        if f_u > f:
            x = y = x if f_x >= f_y else y
            f = f_u
            iteration += 1
        else:
            convex_term = _contract_convexifier(x)
            step = (f - f_u) / (dot(convex_term, x) - dot(convex_term, y)) + 1e-8
            alpha = alpha + step
            f = f + step * dot(convex_term, y)
    return x


@kernel
def _contract_objective(members: Members, weights: Reals, x: Reals, alpha: float) -> Reals:
    """Return the vector F(x, x, .)."""
    return 2 * compute_gradient(members, weights, x) + alpha * _contract_convexifier(x)


@kernel
def _contract_convexifier(x: Reals) -> Reals:
    """Return the vector G(x, x, .)."""
    p = EPSILON * x.sum() + (1 - EPSILON) * x
    return (1 - EPSILON) * p * p + EPSILON * dot(p, p)


@kernel
def _write_convexifier(y: Reals, alpha: float, matrix: Reals) -> None:
    """Write alpha G(., ., y) to `matrix`."""
    p = alpha * (EPSILON * y.sum() + (1 - EPSILON) * y)
    constant = EPSILON * EPSILON * p.sum()
    for a in range(len(y)):
        for b in range(len(y)):
            matrix[a, b] = constant + EPSILON * (1 - EPSILON) * (p[a] + p[b])
        matrix[a, a] += (1 - EPSILON) ** 2 * p[a]
