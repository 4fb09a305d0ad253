"""The pretrained matcher on hypergraphs, beside SciPy's FAQ and pygmtools' RRWM.

python -m benchmarks.hypergraphs DATA_DIR [--split validation]

Validation uses other generated pairs, and parts of email-Eu in place of email-Enron.
"""

import argparse
import functools
import time

import numpy as np

from benchmarks.calibration import CONFIDENT_SCORE
from benchmarks.measuring import (
    describe_machine,
    format_number,
    format_percentage,
    print_table,
    read_peak_memory_gb,
    run_in_subprocess,
)
from hnn_lightning import Match, PointPair, match
from hnn_lightning.core.assignment import solve_assignment
from hnn_lightning.data import Hypergraphs

ENRON_NODE_COUNT = 143
NOISE_STEP = 0.01  # of the search for the noise at which the best baseline is half right
# Correlated Erdős-Rényi graphs: the nodes, the mean degree and the number of pairs.
RANDOM_GRAPHS = (50, 10, 30), (500, 10, 6), (500, 100, 4)
MAX_RRWM_NODES = 100  # its affinity matrix has n**4 entries


def match_with_rrwm(source, target, *, match_all) -> Match:
    import pygmtools

    adjacencies = np.zeros((2, len(source.points), len(source.points)), "f4")
    for adjacency, graph in zip(adjacencies, (target, source), strict=True):
        starts, ends = graph.hyperedges.node_indices.reshape(-1, 2).T
        adjacency[starts, ends] = adjacency[ends, starts] = 1
    n = len(source.points)
    soft = pygmtools.rrwm(np.kron(*adjacencies), n, n, backend="numpy")
    return Match.of(soft, solve_assignment(soft))


METHODS = {
    "ours": match,
    "FAQ": functools.partial(match, method="faq"),
    "RRWM": match_with_rrwm,
}


def evaluate_method(name: str, pairs: list[PointPair]) -> tuple[float, float, str]:
    """Return the recall, the median seconds of a pair, and the incorrect confident matches."""
    seconds = []
    results = []
    for pair in pairs:
        start = time.perf_counter()
        results.append(METHODS[name](*pair.sets, match_all=pair.assumptions.match_all))
        seconds.append(time.perf_counter() - start)
    truth = np.concatenate([pair.truth for pair in pairs])
    is_correct = np.concatenate([result.indices for result in results]) == truth
    confident = is_correct[np.concatenate([result.scores for result in results]) > CONFIDENT_SCORE]
    recall = is_correct[truth >= 0].sum() / max((truth >= 0).sum(), 1)
    return recall, float(np.median(seconds)), f"{(~confident).sum():,} of {len(confident):,}"


def format_evaluation(evaluation) -> str:
    return f"{format_percentage(evaluation[0])}% in {format_number(1000 * evaluation[1])} ms"


def draw_pairs(pair_count: int, **settings) -> list[PointPair]:
    data = Hypergraphs(test_pairs=pair_count, **settings)
    data.prepare_data()
    return data.test_pairs()


def report_real_hypergraphs(data_dir: str, split: str) -> None:
    held_out = {"family": "email-Enron"}
    if split == "validation":
        held_out = {"family": "email-Eu", "nodes": ENRON_NODE_COUNT}
    rows = []
    for settings, count in (
        (held_out, 20),
        ({"family": "contact-primary-school"}, 4),
        ({"family": "email-Eu"}, 3),
    ):
        for kept in 0.7, 0.5:
            options = {"noise": 1 - kept, "replaced": 0, "data_dir": data_dir, "split": split}
            pairs = draw_pairs(count, **options, **settings)
            ours, faq = (evaluate_method(name, pairs) for name in ("ours", "FAQ"))
            rows.append([settings["family"], kept, *map(format_evaluation, (ours, faq)), ours[2]])
    header = "Hypergraph", "Kept", "Ours", "FAQ", "Ours: incorrect above 0.9"
    print_table("Two copies of a real hypergraph", header, rows)


def report_random_graphs(split: str) -> None:
    rows = []
    for node_count, degree, pair_count in RANDOM_GRAPHS:
        settings = {"nodes": node_count, "sizes": (2, 2), "hyperedges_per_node": degree / 2}
        names = ["FAQ", "RRWM"] if node_count <= MAX_RRWM_NODES else ["FAQ"]
        for noise in np.arange(0, 1, NOISE_STEP):
            pairs = draw_pairs(pair_count, noise=noise, split=split, **settings)
            baselines = [evaluate_method(name, pairs) for name in names]
            if max(baselines)[0] <= 0.5:
                break
        cells = [*map(format_evaluation, [evaluate_method("ours", pairs), *baselines]), ""]
        rows.append([node_count, degree, f"{noise:.2f}", *cells[:3]])
    header = "Nodes", "Mean degree", "Noise", "Ours", "FAQ", "RRWM"
    print_table("Random graphs, at the noise that halves the best baseline", header, rows)


def report_calibration(split: str) -> None:
    rows = []
    for family in "uniform", "communities", "heavy_tails", "small_world", "lattice":
        row = [family]
        for sizes in (2, 2), (2, 4):
            settings = {"family": family, "sizes": sizes, "split": split, "source_outliers": "same"}
            related = []
            unrelated = []
            for nodes, count in (20, 20), (60, 12), (300, 3):
                pairs = draw_pairs(count, nodes=nodes, outliers=nodes // 10, noise=0.05, **settings)
                related += pairs
                unrelated += [
                    PointPair.of(pair.source_set, pairs[index - 1].target_set)
                    for index, pair in enumerate(pairs)
                ]
            recall, _, incorrect = evaluate_method("ours", related)
            row += [format_percentage(recall), incorrect]
            row.append(evaluate_method("ours", unrelated)[2].partition(" ")[0])
        rows.append(row)
    columns = "recall", "incorrect above 0.9", "unrelated, above 0.9"
    header = [f"{kind}: {column}" for kind in ("Graphs", "Hypergraphs") for column in columns]
    print_table("Generated pairs with 10% outliers on each side", ("Family", *header), rows)


def measure_cost(settings: dict) -> list[float]:
    """Return the recall, the seconds and the process's peak gigabytes for one pair."""
    evaluate_method("ours", draw_pairs(1))  # warm-up
    return [*evaluate_method("ours", draw_pairs(1, **settings))[:2], read_peak_memory_gb()]


def report_cost(data_dir: str) -> None:
    cases = {
        "email-Eu": {"family": "email-Eu", "data_dir": data_dir, "noise": 0.3, "replaced": 0},
        "5,000 nodes, 190,000 hyperedges": {
            "family": "heavy_tails",
            "nodes": 5000,
            "hyperedges_per_node": 38,
        },
    }
    rows = []
    for name, settings in cases.items():
        recall, *costs = run_in_subprocess(measure_cost, settings, single_thread=False)
        rows.append([name, format_percentage(recall), *map(format_number, costs)])
    print_table("One warm call, on all cores", ("Pair", "Recall", "Seconds", "Peak, GB"), rows)


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m benchmarks.hypergraphs")
    parser.add_argument("data_dir")
    parser.add_argument("--split", choices=("test", "validation"), default="test")
    arguments = parser.parse_args()
    print(describe_machine())
    report_real_hypergraphs(arguments.data_dir, arguments.split)
    report_random_graphs(arguments.split)
    report_calibration(arguments.split)
    report_cost(arguments.data_dir)


if __name__ == "__main__":
    main()
