"""Alternating direction graph matching (Le-Huu and Paragios, 2017): the base of both variants.

With costs -w / max w, it minimises the sum over triples a < b < c of cost * x1_a x2_b x3_c, while a
penalty rho drives the three copies to agree. rho doubles whenever the residual stalls. y2 and y3
are the multipliers, and f1, f2 and f3 the partial derivatives at the latest copies. P1 projects
each column onto the simplex (onto sums of at most 1 if n < m) and P2 each row; P3 is P1 if n = m,
and otherwise P2.
"""

from typing import ClassVar

import numpy as np
from pydantic import PositiveInt

from hnn_lightning.arrays import Indices, Reals
from hnn_lightning.solvers.kernels import compute_score, compute_squared_distance, kernel, solve_lap
from hnn_lightning.solvers.solver import Affinity, Members
from hnn_lightning.solvers.third_order import ThirdOrderSolver

RESIDUAL_TOLERANCE = 1e-6
WARMUP_ITERATIONS = 200  # with each new rho, before stalled iterations are counted
MAX_STALLED_ITERATIONS = 50  # before rho doubles
MAX_DOUBLINGS = 19

# The triples grouped by one member, the key: CSR offsets, the two other members, and the costs.
GroupedTriples = tuple[Indices, Members, Reals]


class ADGM(ThirdOrderSolver):
    """The base class of both ADGM solvers. A subclass sets `chained`.

    `iterations` limits the run, and also the single restart that follows if it does not converge.
    """

    chained: ClassVar[bool]  # whether x3 is constrained to equal x2, rather than x1
    iterations: PositiveInt = 5000

    def maximise_score(self, affinity: Affinity) -> Reals:
        """Return the best-scoring recorded matching, as (n * m,) values of 0 or 1."""
        members, weights, n, m = affinity
        return _minimise_cost(members, weights / weights.max(), n, m, self.chained, self.iterations)


@kernel
def _minimise_cost(
    members: Members, weights: Reals, n: int, m: int, chained: bool, iterations: int
) -> Reals:
    by_a = _group_triples(members, weights, n * m, True)
    by_b = _group_triples(members, weights, n * m, False)
    best_matching = np.zeros(n * m)
    best_score = -1.0
    rho = n * m / 1000
    best_residual = np.inf
    stall_count = 0
    warmup_end = WARMUP_ITERATIONS
    doubling_count = 0
    for is_restart in False, True:  # the restart resets the state, and keeps the last rho fixed
        state = np.zeros((5, n * m))
        state[:3] = 1 / m
        for iteration in range(1, iterations + 1):
            residual = _update_state(by_a, by_b, n, m, chained, rho, state)
            has_converged = residual <= RESIDUAL_TOLERANCE
            should_record = has_converged or (iteration == iterations and not is_restart)
            if iteration >= warmup_end and not is_restart:
                if residual <= 0.9 * best_residual:
                    best_residual = residual
                    stall_count = 0
                else:
                    stall_count += 1
                if stall_count > MAX_STALLED_ITERATIONS and doubling_count < MAX_DOUBLINGS:
                    rho = 2 * rho
                    stall_count = 0
                    warmup_end = iteration + WARMUP_ITERATIONS
                    doubling_count += 1
                    should_record = True
            if should_record:
                matching = solve_lap(state[2], n, m)
                score = compute_score(members, weights, matching)
                if score > best_score:
                    best_matching = matching
                    best_score = score
            if has_converged:
                return best_matching
    return best_matching


@kernel
def _update_state(
    by_a: GroupedTriples,
    by_b: GroupedTriples,
    n: int,
    m: int,
    chained: bool,
    rho: float,
    state: Reals,
) -> float:
    """Run one iteration on the copies and multipliers in `state`, and return the residual."""
    x1 = state[0]
    x2 = state[1]
    x3 = state[2]
    y2 = state[3]
    y3 = state[4]
    anchor = x2 if chained else x1  # the copy that x3 must equal
    size = n * m
    step = 1 / rho

    z = _compute_derivative(by_b, x2, x3, False)
    for a in range(size):
        if chained:
            z[a] = x2[a] - (y2[a] + z[a]) * step
        else:
            z[a] = (x2[a] + x3[a] - (y2[a] + y3[a] + z[a]) * step) / 2
    residual = _project_onto_simplex(z, n, m, False, x1)

    z = _compute_derivative(by_a, x1, x3, False)
    for a in range(size):
        if chained:
            z[a] = (x1[a] + x3[a] + (y2[a] - y3[a] - z[a]) * step) / 2
        else:
            z[a] = x1[a] + (y2[a] - z[a]) * step
    residual += _project_onto_simplex(z, n, m, True, x2)

    z = _compute_derivative(by_a, x1, x2, True)
    for a in range(size):
        z[a] = anchor[a] + (y3[a] - z[a]) * step
    residual += _project_onto_simplex(z, n, m, n < m, x3)

    for a in range(size):
        y2[a] += rho * (x1[a] - x2[a])
        y3[a] += rho * (anchor[a] - x3[a])
    return residual + compute_squared_distance(x1, x2) + compute_squared_distance(anchor, x3)


@kernel
def _group_triples(members: Members, weights: Reals, size: int, by_a: bool) -> GroupedTriples:
    """Group by member a or b. The copies soon become sparse, so most groups can be skipped."""
    key = 0 if by_a else 1
    other = 1 - key
    offsets = np.zeros(size + 2, np.int64)
    for e in range(len(weights)):
        offsets[members[e, key] + 2] += 1
    for a in range(size):
        offsets[a + 2] += offsets[a + 1]
    other_members = np.empty((len(weights), 2), np.uint32)
    costs = np.empty(len(weights))
    for e in range(len(weights)):
        index = offsets[members[e, key] + 1]
        offsets[members[e, key] + 1] += 1
        other_members[index, 0] = members[e, other]
        other_members[index, 1] = members[e, 2]
        costs[index] = -weights[e]
    return offsets, other_members, costs


@kernel
def _compute_derivative(
    triples: GroupedTriples, key_copy: Reals, fixed_copy: Reals, for_member_c: bool
) -> Reals:
    """Return the partial derivative for member c, or else for the other member besides the key."""
    offsets, other_members, costs = triples
    free, fixed = (1, 0) if for_member_c else (0, 1)
    derivative = np.zeros(len(key_copy))
    for key in range(len(key_copy)):
        key_value = key_copy[key]
        if key_value != 0:
            for e in range(np.uint64(offsets[key]), np.uint64(offsets[key + 1])):
                derivative[other_members[e, free]] += (
                    key_value * costs[e] * fixed_copy[other_members[e, fixed]]
                )
    return derivative


@kernel
def _project_onto_simplex(z: Reals, n: int, m: int, by_rows: bool, x: Reals) -> float:
    """Write the projection of z's rows or columns to x, and return the squared change of x."""
    line_count, length, line_stride, stride = (n, m, m, 1) if by_rows else (m, n, 1, m)
    change = 0.0
    for line in range(line_count):
        start = line * line_stride
        # Michelot's method: the threshold rises until no more entries drop below it.
        threshold = -np.inf
        previous_count = length + 1
        while True:
            total = 0.0
            count = 0
            for k in range(length):
                value = z[start + k * stride]
                total += value if value > threshold else 0.0
                count += value > threshold
            if count >= previous_count or count == 0:
                break
            threshold = (total - 1) / count
            previous_count = count
        if n < m and not by_rows:
            threshold = max(threshold, 0.0)
        for k in range(length):
            projected = max(z[start + k * stride] - threshold, 0.0)
            change += (projected - x[start + k * stride]) ** 2
            x[start + k * stride] = projected
    return change
