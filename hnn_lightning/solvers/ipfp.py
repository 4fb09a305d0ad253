"""Integer projected fixed point for hypergraphs (Leordeanu, Zanfir and Sminchisescu, 2011).

Each pass fixes M = H(., ., x) and d = M x, and maximises z'Mz - d'z, starting from z = x:

    r = M z - d / 2,   b = LAP(r),   z <- z + t (b - z), with the best t in [0, 1]

The result is the b with the highest score. The method stops after a pass that does not improve it.
"""

import numpy as np
from pydantic import PositiveInt

from hnn_lightning.arrays import Indices, Reals
from hnn_lightning.solvers.dense import DenseSolver
from hnn_lightning.solvers.kernels import (
    add_contraction,
    compute_score,
    compute_squared_distance,
    dot,
    kernel,
    solve_shortlist_lap,
)
from hnn_lightning.solvers.solver import Members


class IPFP(DenseSolver):
    """The integer projected fixed point method, with at most `passes` of `iterations` steps."""

    passes: PositiveInt = 20
    iterations: PositiveInt = 50

    def run_ascent(self, members: Members, weights: Reals, columns: Indices, m: int) -> Reals:
        """Return the best matching found, or the uniform initial value if that scores higher."""
        return _run_ascent(members, weights, columns, m, self.passes, self.iterations)


@kernel
def _run_ascent(
    members: Members, weights: Reals, columns: Indices, m: int, passes: int, iterations: int
) -> Reals:
    z = best = last_scored = np.full(columns.size, 1 / columns.shape[1])
    best_score = compute_score(members, weights, z)
    matrix = np.empty((columns.size, columns.size))
    for _ in range(passes):
        matrix[:] = 0
        add_contraction(members, weights, z, matrix)
        d = matrix_z = _multiply_symmetric(matrix, z)
        previous_score = best_score
        for _ in range(iterations):
            r = matrix_z - d / 2
            b = solve_shortlist_lap(r, columns, m)
            if compute_squared_distance(b, last_scored) > 0:
                last_scored = b
                score = compute_score(members, weights, b)
                if score > best_score:
                    best = b
                    best_score = score
            direction = b - z
            matrix_direction = _multiply_symmetric(matrix, b) - matrix_z
            curvature = dot(direction, matrix_direction)
            t = 1.0 if curvature >= 0 else max(0.0, min(1.0, -dot(r, direction) / curvature))
            z = z + t * direction
            matrix_z = matrix_z + t * matrix_direction
            if t * t * dot(direction, direction) < 1e-24:
                break
        if best_score <= previous_score:
            break
    return best


@kernel
def _multiply_symmetric(matrix: Reals, x: Reals) -> Reals:
    """Return matrix @ x. It reads only the rows where x is not 0: n rows for a matching."""
    product = np.zeros(len(x))
    for b in range(len(x)):
        if x[b] != 0:
            for a in range(len(x)):
                product[a] += x[b] * matrix[b, a]
    return product
