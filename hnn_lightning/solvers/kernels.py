"""Compiled operations on a list of triples, and the steps that several solvers share.

A vector over the candidate matches is flat, and is indexed as (n, m) where rows and columns matter.
`members` has shape (triples, 3) and `weights` (triples,). Triple e has the members a, b and c.
"""

from pathlib import Path

import numpy as np

from hnn_lightning.arrays import Indices, Reals
from hnn_lightning.jit import compile_kernel
from hnn_lightning.solvers.solver import Members

# The decorator of the solvers' kernels. It allows sums to be reordered, so that they vectorise.
kernel = compile_kernel(
    [Path(__file__)], fastmath={"reassoc", "contract", "nsz"}, error_model="numpy"
)

MAX_POOLING_ITERATIONS = 30


@kernel
def dot(x: Reals, y: Reals) -> float:
    """Return the inner product of two vectors."""
    total = 0.0
    for a in range(len(x)):
        total += x[a] * y[a]
    return total


@kernel
def compute_squared_distance(x: Reals, y: Reals) -> float:
    """Return the squared Euclidean distance between two vectors."""
    total = 0.0
    for a in range(len(x)):
        total += (x[a] - y[a]) ** 2
    return total


@kernel
def compute_score(members: Members, weights: Reals, x: Reals) -> float:
    """Return S(x), the sum over the triples (a, b, c) of their weight times x_a x_b x_c."""
    total = 0.0
    for e in range(len(weights)):
        total += weights[e] * x[members[e, 0]] * x[members[e, 1]] * x[members[e, 2]]
    return total


@kernel
def compute_gradient(members: Members, weights: Reals, x: Reals) -> Reals:
    """Return g(x), the gradient of S, which is H(., x, x) / 2."""
    gradient = np.zeros(len(x))
    for e in range(len(weights)):
        a = members[e, 0]
        b = members[e, 1]
        c = members[e, 2]
        x_a = x[a]
        x_b = x[b]
        x_c = x[c]
        weight = weights[e]
        gradient[a] += weight * x_c * x_b
        gradient[b] += weight * x_c * x_a
        gradient[c] += weight * x_a * x_b
    return gradient


@kernel
def add_contraction(members: Members, weights: Reals, z: Reals, matrix: Reals) -> None:
    """Add H(., ., z) to the (nm, nm) `matrix`, where H is the symmetric tensor of the weights."""
    for e in range(len(weights)):
        a = members[e, 0]
        b = members[e, 1]
        c = members[e, 2]
        for first, second, third in (a, b, c), (a, c, b), (b, c, a):
            if z[third] != 0:
                matrix[first, second] += weights[e] * z[third]
                matrix[second, first] += weights[e] * z[third]


@kernel
def _assign_rows(x: Reals, n: int, m: int) -> Indices:
    """Return each row's column in the maximum assignment, by shortest augmenting paths."""
    row_duals = np.zeros(n)
    column_duals = np.zeros(m)
    distances = np.empty(m)
    column_of_row = np.full(n, -1)
    row_of_column = np.full(m, -1)
    predecessors = np.empty(m, np.int64)
    columns = np.empty(m, np.int64)  # the unvisited ones come first
    for start_row in range(n):
        # Dijkstra's search from start_row, up to the first unassigned column.
        for j in range(m):
            distances[j] = np.inf
            columns[j] = j
            predecessors[j] = start_row
        i = start_row
        unvisited_count = m
        path_length = 0.0
        end_column = 0
        while i >= 0:
            nearest = 0
            for index in range(unvisited_count):
                j = columns[index]
                distance = path_length - x[i * m + j] - row_duals[i] - column_duals[j]
                if distance < distances[j]:
                    distances[j] = distance
                    predecessors[j] = i
                shortest = distances[columns[nearest]]
                if distances[j] < shortest or (distances[j] == shortest and row_of_column[j] < 0):
                    nearest = index
            end_column = columns[nearest]
            unvisited_count -= 1
            columns[nearest] = columns[unvisited_count]
            columns[unvisited_count] = end_column
            path_length = distances[end_column]
            i = row_of_column[end_column]
        # Update the dual variables, and augment along the path.
        row_duals[start_row] += path_length
        for index in range(unvisited_count + 1, m):
            j = columns[index]
            row_duals[row_of_column[j]] += path_length - distances[j]
            column_duals[j] -= path_length - distances[j]
        while end_column >= 0:
            i = predecessors[end_column]
            row_of_column[end_column] = i
            column_of_row[i], end_column = end_column, column_of_row[i]
    return column_of_row


@kernel
def solve_lap(x: Reals, n: int, m: int) -> Reals:
    """Return LAP(x), the maximum linear assignment, as (n * m,) values of 0 or 1. Needs n <= m."""
    assignment = np.zeros(n * m)
    columns = _assign_rows(x, n, m)
    for i in range(n):
        assignment[i * m + columns[i]] = 1
    return assignment


@kernel
def solve_shortlist_lap(x: Reals, columns: Indices, m: int) -> Reals:
    """Return LAP(x) as (n * k,) values, among candidates with the (n, k) target `columns`."""
    n, k = columns.shape
    if k == m:
        return solve_lap(x, n, m)
    # Unlisted candidates get a value that is too low to be selected.
    full_values = np.full(n * m, x.min() - n * (x.max() - x.min() + 1))
    assignment = np.empty(n * k)
    for a in range(n * k):
        full_values[a // k * m + columns[a // k, a % k]] = x[a]
    full_assignment = solve_lap(full_values, n, m)
    for a in range(n * k):
        assignment[a] = full_assignment[a // k * m + columns[a // k, a % k]]
    return assignment


@kernel
def run_max_pooling(matrix: Reals, columns: Indices, m: int) -> Reals:
    """Return the LAP of max-pooling matching (Cho et al., 2014) on a symmetric (nk, nk) matrix A.

    It repeats v_a <- A_aa v_a + sum over i of max over j of A_a,ij v_ij, and scales v to norm 1.
    `columns` is as in `solve_shortlist_lap`.
    """
    n, k = columns.shape
    size = columns.size
    v = np.full(size, 1 / size)
    previous_v = v
    maxima = np.empty(size)
    for _ in range(MAX_POOLING_ITERATIONS):
        next_v = np.empty(size)
        for a in range(size):
            next_v[a] = matrix[a, a] * v[a]
        for i in range(n):
            maxima[:] = 0
            for b in range(i * k, i * k + k):
                row = matrix[b]
                v_b = v[b]
                for a in range(size):
                    maxima[a] = row[a] * v_b if row[a] * v_b > maxima[a] else maxima[a]
            for a in range(size):
                next_v[a] += maxima[a]
        norm = np.sqrt(dot(next_v, next_v))
        if norm == 0:
            break
        for a in range(size):
            next_v[a] /= norm
        # The comparison with previous_v detects cycles of length 2.
        change = min(
            compute_squared_distance(next_v, v), compute_squared_distance(next_v, previous_v)
        )
        previous_v = v
        v = next_v
        if change <= 1e-12:
            break
    return solve_shortlist_lap(v, columns, m)
