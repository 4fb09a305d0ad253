"""The networks on one thread, against the HNN-HM authors' code on the same hyperedges."""

from typing import NamedTuple

from benchmarks.measuring import (
    format_number,
    format_speedup,
    measure_baseline_scale,
    measure_median_ms,
    print_table,
    read_peak_memory_gb,
    run_in_subprocess,
)


class Baseline(NamedTuple):
    """Measurements of the authors' TensorFlow and C++ code. Times are for one pair."""

    batch_size: int  # in training
    build_ms: float
    inference_ms: float | None = None
    training_ms: float | None = None
    training_gb: float | None = None  # peak memory


BASELINES = {  # by the sizes of the two sets
    (10, 10): Baseline(4, 12.8, 73, 215, 1.5),
    (10, 15): Baseline(4, 29, 117, 429, 1.8),
    (20, 20): Baseline(1, 209, 1333, 5092, 3.0),
    (20, 30): Baseline(1, 527, 3553, 9981, 5.2),
    (30, 30): Baseline(1, 1482, 8637, 67065, 11.3),
    (10, 60): Baseline(1, 753, 644, 2323, 2.1),
    (10, 110): Baseline(1, 4466, 1248, 4927, 3.0),
    (50, 50): Baseline(1, 15614),
}


def measure_network(model: str, n: int, m: int, batch_size: int) -> dict[str, float]:
    """Return the time per pair and the peak memory. With `batch_size` 0, only time the build."""
    import numpy as np
    import torch

    from hnn_lightning.data.synthetic import make_synthetic_pair
    from hnn_lightning.models.factored import Factored
    from hnn_lightning.models.hnn import HNN
    from hnn_lightning.training.batch import TrainingBatch
    from hnn_lightning.training.losses import compute_binary_cross_entropy

    network = Factored() if model == "factored" else HNN(directed=model == "hnn_directed")
    optimizer = torch.optim.Adam(network.parameters(), amsgrad=True, foreach=True)
    pairs = [
        make_synthetic_pair(n, m - n, 0.03, 1, np.random.default_rng(seed)) for seed in range(4)
    ]
    costs = {"build_ms": measure_median_ms(lambda index: network.prepare([pairs[index % 4]]))}
    if not batch_size:
        return costs

    inputs = network.eval().prepare(pairs[:1])
    with torch.no_grad():
        costs["inference_ms"] = measure_median_ms(lambda _: network(inputs))
    costs["inference_gb"] = read_peak_memory_gb()
    batch = TrainingBatch.from_pairs(network.train(), pairs[:batch_size])

    def run_training_step(_: int) -> None:
        optimizer.zero_grad()
        compute_binary_cross_entropy(network(batch.inputs), batch.truth, batch.mask).backward()
        optimizer.step()

    costs["training_ms"] = measure_median_ms(run_training_step) / batch_size
    costs["training_gb"] = read_peak_memory_gb()
    return costs


def report_hnn() -> None:
    scale = measure_baseline_scale()
    rows = []
    for (n, m), baseline in BASELINES.items():
        batch_size = baseline.batch_size if baseline.training_gb else 0
        costs = run_in_subprocess(measure_network, "hnn", n, m, batch_size)
        row = [f"{n} x {m}"]
        for stage in "build_ms", "inference_ms", "training_ms":
            baseline_ms = getattr(baseline, stage)
            row.append(format_speedup(costs.get(stage), baseline_ms and baseline_ms * scale))
        row.append(format_speedup(costs.get("training_gb"), baseline.training_gb))
        rows.append(row)
    header = "Points", "Build, ms", "Inference, ms", "Training step, ms", "Training peak, GB"
    print_table("hnn on the paper's hyperedges, for one pair: ours / the authors'", header, rows)


def report_directed() -> None:
    rows = []
    for n, m in (10, 10), (10, 15), (20, 20):
        arguments = n, m, BASELINES[n, m].batch_size
        undirected = run_in_subprocess(measure_network, "hnn", *arguments)
        directed = run_in_subprocess(measure_network, "hnn_directed", *arguments)
        stages = "inference_ms", "training_ms"
        rows.append([f"{n} x {m}", *(format_speedup(undirected[s], directed[s]) for s in stages)])
    header = "Points", "Inference, ms", "Training step, ms"
    print_table("hnn / hnn_directed, which lists each hyperedge in six orderings", header, rows)


def report_factored() -> None:
    batch_sizes = {sizes: baseline.batch_size for sizes, baseline in BASELINES.items()}
    batch_sizes[100, 100] = 1
    rows = []
    for (n, m), batch_size in batch_sizes.items():
        costs = run_in_subprocess(measure_network, "factored", n, m, batch_size)
        inference_ms = costs["build_ms"] + costs["inference_ms"]
        values = inference_ms, costs["inference_gb"], costs["training_ms"], costs["training_gb"]
        rows.append([f"{n} x {m}", *map(format_number, values)])
    header = "Points", "Inference, ms", "Its peak, GB", "Training step, ms", "Its peak, GB"
    print_table("factored, for one pair", header, rows)
