"""Reference implementations of the paper's baselines, which follow their definitions literally.

They use the dense symmetric tensor h, and the notation of the modules in hnn_lightning/solvers/.
"""

from itertools import permutations

import numpy as np
from scipy.optimize import linear_sum_assignment

ALL_ORDERINGS = tuple(permutations(range(3)))


def compute_sines(points, triple):
    """Return a triangle's descriptor: its three sines, which are signed in 2-D."""
    if len(set(triple)) < 3:
        return np.full(3, -10.0)
    sides = [points[triple[(k + 1) % 3]] - points[triple[k]] for k in range(3)]
    u = [side / (np.linalg.norm(side) or 1) for side in sides]
    if points.shape[1] == 3:
        return np.array([np.linalg.norm(np.cross(u[k], u[(k + 1) % 3])) for k in range(3)])
    return np.array([u[(k + 1) % 3][0] * u[k][1] - u[(k + 1) % 3][1] * u[k][0] for k in range(3)])


def compute_sine_distance(source, source_triple, target, target_triple):
    difference = compute_sines(source, source_triple) - compute_sines(target, target_triple)
    return np.linalg.norm(difference)


def build_tensor(affinity, orderings=ALL_ORDERINGS):
    tensor = np.zeros((affinity.n * affinity.m,) * 3)
    for ordering in orderings:
        tensor[tuple(affinity.members[:, ordering].T)] = affinity.weights
    return tensor


def solve_lap(values, n, m):
    assignment = np.zeros((n, m))
    assignment[linear_sum_assignment(values.reshape(n, m), maximize=True)] = 1
    return assignment.ravel()


def run_max_pooling(matrix, n, m):
    iterates = [np.full(n * m, 1 / (n * m))] * 2
    for _ in range(30):
        v = iterates[-1]
        v = matrix.diagonal() * v + (matrix * v).reshape(-1, n, m).max(2).sum(1)
        iterates.append(v / np.linalg.norm(v))
        if min(((iterates[-1] - previous) ** 2).sum() for previous in iterates[-3:-1]) <= 1e-12:
            break
    return solve_lap(iterates[-1], n, m)


def run_tm(affinity):
    _, _, n, m = affinity
    h = build_tensor(affinity)
    x = np.full(n * m, 1 / m)
    for _ in range(100):
        x = (1 / m + x * (h @ x**2 @ x**2) / 2).reshape(n, m)
        for axis in [1, 0] * 10 if n == m else [1]:
            x /= np.linalg.norm(x, axis=axis, keepdims=True)
        x = x.ravel()
    return x


def run_ipfp(affinity):
    _, _, n, m = affinity
    h = build_tensor(affinity)
    x = best = np.full(n * m, 1 / m)
    for _ in range(20):
        previous_best = best
        matrix = h @ x
        d = matrix @ x
        for _ in range(50):
            r = matrix @ x - d / 2
            b = solve_lap(r, n, m)
            if h @ b @ b @ b > h @ best @ best @ best:
                best = b
            direction = b - x
            curvature = direction @ matrix @ direction
            step = direction * (1 if curvature >= 0 else np.clip(-r @ direction / curvature, 0, 1))
            x = x + step
            if np.linalg.norm(step) < 1e-12:
                break
        if best is previous_best:
            break
    return best


def run_rrwhm(affinity):
    _, _, n, m = affinity
    h = build_tensor(affinity)
    x = np.full(n * m, 1 / (n * m))
    for _ in range(300):
        q = h @ x @ x / (h @ x @ x).sum()
        y = np.exp(30 * q / q.max()).reshape(n, m)
        previous_y = 0
        while ((y - previous_y) ** 2).sum() > 1e-12:
            previous_y = y
            y = y / y.sum(0)
            y /= y.sum(1, keepdims=True)
        previous_x = x
        x = 0.2 * q + 0.8 * y.ravel() / y.sum()
        if ((x - previous_x) ** 2).sum() <= 1e-6:
            break
    return x


def run_bcagm(affinity):
    _, _, n, m = affinity
    h = build_tensor(affinity)
    h /= h.sum()

    def build_matrix(v):
        convex_term = 2 / 3 * v @ v * np.eye(n * m) + 4 / 3 * np.outer(v, v)
        return 2 * v.sum() * h @ v + np.add.outer(h @ v @ v, h @ v @ v) + alpha * convex_term

    def compute_objective(x, y):
        return x @ build_matrix(y) @ x

    x = y = np.full(n * m, 1 / (2 * n * m))
    alpha = f = iteration = 0
    while iteration < 20:
        iteration += 1
        previous_f = f
        next_x = run_max_pooling(build_matrix(y), n, m)
        next_y = run_max_pooling(build_matrix(next_x), n, m)
        if compute_objective(next_x, next_y) > f:
            x = next_x
            y = next_y
            f = compute_objective(x, y)
        if f - previous_f >= 1e-12:
            continue
        u = max(x, y, key=lambda v: compute_objective(v, v))
        f_u = compute_objective(u, u)
        if alpha == 0:
            if f_u > f or (x == y).all():
                return u
            alpha = 3 * np.linalg.norm(h)
            f = compute_objective(x, y)
        elif f_u == f:
            return u
        else:
            x = y = u
            f = f_u
            iteration += 1
    return x


def run_bcagm3(affinity):
    _, _, n, m = affinity
    h = build_tensor(affinity)
    p = 1 / 3 + 2 / 3 * np.eye(n * m)
    convexifier = np.einsum("ta,tb,tc->abc", p, p, p)
    objective = h / h.sum()
    x = y = np.full(n * m, 1 / (2 * n * m))
    f = iteration = 0
    while iteration < 20:
        iteration += 1
        previous_f = f
        next_x = run_max_pooling(objective @ y, n, m)
        next_y = solve_lap(objective @ next_x @ next_x, n, m)
        if objective @ next_x @ next_x @ next_y > f:
            x = next_x
            y = next_y
            f = objective @ x @ x @ y
        if f - previous_f >= 1e-16:
            continue
        if (x == y).all():
            return x
        f_x = objective @ x @ x @ x
        f_y = objective @ y @ y @ y
        if max(f_x, f_y) > f:
            x = y = x if f_x >= f_y else y
            f = max(f_x, f_y)
            iteration += 1
        else:
            step = (f - max(f_x, f_y)) / (convexifier @ x @ x @ (x - y)) + 1e-8
            objective = objective + step * convexifier
            f = f + step * convexifier @ x @ x @ y
    return x


def run_adgm(affinity, *, chained, iterations=150):
    """Return LAP(x3), or None without convergence in `iterations`: later, rounding errors grow."""
    _, _, n, m = affinity
    cost = -build_tensor(affinity, [(0, 1, 2)]) / affinity.weights.max()

    def project_onto_simplex(z, axis):
        z = z.reshape(n, m)
        sums = np.cumsum(-np.sort(-z, axis), axis)
        threshold = ((sums - 1) / np.ones_like(z).cumsum(axis)).max(axis, keepdims=True)
        if axis == 0 and n < m:
            threshold = threshold.clip(0)
        return np.maximum(z - threshold, 0).ravel()

    x1 = x2 = x3 = np.full(n * m, 1 / m)
    y2 = y3 = 0
    rho = n * m / 1000
    for _ in range(iterations):
        previous_copies = np.array([x1, x2, x3])
        f1 = cost @ x3 @ x2
        z = x2 - (y2 + f1) / rho if chained else (x2 + x3 - (y2 + y3 + f1) / rho) / 2
        x1 = project_onto_simplex(z, 0)
        f2 = x1 @ (cost @ x3)
        z = (x1 + x3 + (y2 - y3 - f2) / rho) / 2 if chained else x1 + (y2 - f2) / rho
        x2 = project_onto_simplex(z, 1)
        f3 = x1 @ (x2 @ cost)
        anchor = x2 if chained else x1
        x3 = project_onto_simplex(anchor + (y3 - f3) / rho, int(n < m))
        y2 = y2 + rho * (x1 - x2)
        y3 = y3 + rho * (anchor - x3)
        residuals = np.array([x1 - x2, anchor - x3, *(previous_copies - [x1, x2, x3])])
        if (residuals**2).sum() <= 1e-6:
            return solve_lap(x3, n, m)
    return None
