"""Block coordinate ascent on the score lifted to fourth order (Nguyen, Gautier and Hein, 2015).

This is BCAGM+MP. With H scaled to sum 1 and h = H(., v, v), it maximises f = F(x, y) = x'A(y)x,

    A(v) = 2 sum(v) H(., ., v) + h 1' + 1 h' + alpha (2/3 |v|^2 I + 4/3 v v')

by max-pooling on x and y alternately. If that stalls with x != y, alpha rises from 0 to 3 |H|. This
makes F convex, so that the better of x and y, u, has F(u, u) >= F(x, y). g_v is the gradient g(v).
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
)
from hnn_lightning.solvers.solver import Members


class BCAGM(DenseSolver):
    """Fourth-order block coordinate ascent with max-pooling, for at most `iterations` rounds."""

    iterations: PositiveInt = 20

    def run_ascent(self, members: Members, weights: Reals, columns: Indices, m: int) -> Reals:
        """Return the matching at which the ascent ends."""
        return _run_ascent(members, weights / (6 * weights.sum()), columns, m, self.iterations)


@kernel
def _run_ascent(
    members: Members, weights: Reals, columns: Indices, m: int, iterations: int
) -> Reals:
    x = y = np.full(columns.size, 1 / (2 * columns.size))
    g_x = g_y = compute_gradient(members, weights, x)
    matrix = np.empty((columns.size, columns.size))
    alpha = 0.0
    f = 0.0
    iteration = 0
    while iteration < iterations:
        iteration += 1
        next_x = _update_block(members, weights, columns, m, y, g_y, alpha, matrix)
        if compute_squared_distance(next_x, y) > 0:
            next_g_x = compute_gradient(members, weights, next_x)
            next_y = _update_block(members, weights, columns, m, next_x, next_g_x, alpha, matrix)
            next_g_y = compute_gradient(members, weights, next_y)
        else:  # y is a fixed point, so a second update would return it again
            next_y = next_x
            next_g_x = next_g_y = g_y
        increase = _compute_objective(next_x, next_g_x, next_y, next_g_y, alpha) - f
        if increase > 0:
            x = next_x
            y = next_y
            g_x = next_g_x
            g_y = next_g_y
            f = _compute_objective(x, g_x, y, g_y, alpha)
        if increase >= 1e-12:
            continue
        f_x = _compute_objective(x, g_x, x, g_x, alpha)
        f_y = _compute_objective(y, g_y, y, g_y, alpha)
        u, g_u, f_u = (x, g_x, f_x) if f_x >= f_y else (y, g_y, f_y)
        if alpha == 0:
            if f_u > f or compute_squared_distance(x, y) == 0:
                return u
            alpha = 3 * np.sqrt(6 * dot(weights, weights))
            f = _compute_objective(x, g_x, y, g_y, alpha)
        elif f_u == f:
            return u
        else:
            x = y = u
            g_x = g_y = g_u
            f = f_u
            iteration += 1
    return x


@kernel
def _compute_objective(x: Reals, g_x: Reals, y: Reals, g_y: Reals, alpha: float) -> float:
    """Return F(x, y)."""
    convex_term = 2 / 3 * dot(x, x) * dot(y, y) + 4 / 3 * dot(x, y) ** 2
    return 4 * (y.sum() * dot(g_x, y) + x.sum() * dot(g_y, x)) + alpha * convex_term


@kernel
def _update_block(
    members: Members,
    weights: Reals,
    columns: Indices,
    m: int,
    v: Reals,
    g_v: Reals,
    alpha: float,
    matrix: Reals,
) -> Reals:
    """Write A(v) to `matrix`, and return the result of max-pooling on it."""
    diagonal = alpha * 2 / 3 * dot(v, v)
    for a in range(columns.size):
        for b in range(columns.size):
            matrix[a, b] = 2 * (g_v[a] + g_v[b]) + alpha * 4 / 3 * v[a] * v[b]
        matrix[a, a] += diagonal
    add_contraction(members, weights, 2 * v.sum() * v, matrix)
    return run_max_pooling(matrix, columns, m)
