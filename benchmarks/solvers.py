"""The classical solvers on one thread, against the authors' C++ code and pygmtools' RRWM."""

import functools

from benchmarks.measuring import (
    format_number,
    format_speedup,
    measure_baseline_scale,
    measure_median_ms,
    print_table,
    run_in_subprocess,
)
from benchmarks.networks import BASELINES

SOLVER_NAMES = "tm", "ipfp", "rrwhm", "bcagm", "bcagm3", "adgm1", "adgm2"
# By set sizes: the authors' solvers without building the affinity, in the order of SOLVER_NAMES.
BASELINE_SOLVE_MS = {
    (10, 10): (2.9, 36, 0.58, 2.1, 0.65, 1.2, 1.8),
    (10, 15): (5.5, 98, 0.98, 4.5, 1.6, 4.4, 8.2),
    (20, 20): (56, 971, 6.9, 43, 13, 25, 35),
    (30, 30): (309, 7425, 31, 251, 72, 107, 189),
    (10, 110): (50, 887, 15, 86, 37, 19, 20),
}
PAIR_COUNT = 20


def measure_solvers(n: int, m: int) -> dict[str, dict[str, float]]:
    """Return by method: its accuracy, its time from points, and its time from an affinity."""
    import numpy as np

    from hnn_lightning import match
    from hnn_lightning.data.synthetic import make_synthetic_pair
    from hnn_lightning.matchers.registry import get_matcher
    from hnn_lightning.solvers.triangle_affinity import build_triangle_affinity

    pairs = [
        make_synthetic_pair(n, m - n, 0.03, 1, np.random.default_rng(seed))
        for seed in range(PAIR_COUNT)
    ]
    affinities = [build_triangle_affinity(pair, n * m, n * m) for pair in pairs]

    def time_calls(function, inputs):
        function(inputs[0])  # warm-up
        return measure_median_ms(
            lambda index: function(inputs[index % PAIR_COUNT]), min_calls=PAIR_COUNT
        )

    def measure_method(match_pair):
        accuracy = np.mean([match_pair(pair) == pair.truth for pair in pairs])
        return {"accuracy": accuracy, "total_ms": time_calls(match_pair, pairs)}

    def match_with_solver(name, pair):
        return match(pair.source, pair.target, name).indices

    measurements = {}
    for name in *SOLVER_NAMES, "hgm", "sm":
        measurements[name] = measure_method(functools.partial(match_with_solver, name))
        if name in SOLVER_NAMES:
            measurements[name]["solve_ms"] = time_calls(get_matcher(name).solve, affinities)
    measurements["pygmtools RRWM"] = measure_method(match_with_pygmtools)
    return measurements


def match_with_pygmtools(pair):
    """Run second-order RRWM on complete graphs, whose edge features are their lengths."""
    import numpy as np
    import pygmtools
    from scipy.spatial.distance import cdist

    n, m = pair.sizes
    graphs = []
    for points in pair.source, pair.target:
        edges, lengths = pygmtools.utils.dense_to_sparse(cdist(points, points))
        graphs += [None, lengths, edges]  # node features, edge features, connectivity
    kernel = functools.partial(pygmtools.utils.gaussian_aff_fn, sigma=0.02)
    sizes = {"n1": np.array([n]), "n2": np.array([m])}
    matrix = pygmtools.utils.build_aff_mat(*graphs, **sizes, edge_aff_fn=kernel)
    return np.argmax(pygmtools.hungarian(pygmtools.rrwm(matrix, n, m)), axis=1)


def main() -> None:
    scale = measure_baseline_scale()
    total_rows = []
    solve_rows = []
    accuracy_rows = []
    for (n, m), baseline_times in BASELINE_SOLVE_MS.items():
        measurements = run_in_subprocess(measure_solvers, n, m)
        label = f"{n} x {m}"
        total_row = [label]
        solve_row = [label]
        for name, solve_ms in zip(SOLVER_NAMES, baseline_times, strict=True):
            total_ms = BASELINES[n, m].build_ms + solve_ms
            total_row.append(format_speedup(measurements[name]["total_ms"], total_ms * scale))
            solve_row.append(format_speedup(measurements[name]["solve_ms"], solve_ms * scale))
        accuracy_cells = [
            f"{format_number(method['total_ms'])} ms, {method['accuracy']:.0%}"
            for method in measurements.values()
        ]
        total_rows.append(total_row)
        solve_rows.append(solve_row)
        accuracy_rows.append([label, *accuracy_cells])
    header = "Points", *SOLVER_NAMES
    print_table("From points to matching, ms: ours / the authors'", header, total_rows)
    print_table("The solver alone, ms: ours / the authors'", header, solve_rows)
    header = "Points", *measurements
    print_table("From points to matching, and the accuracy", header, accuracy_rows)
