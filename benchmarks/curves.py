"""Accuracy by test condition, over seeds: python -m benchmarks.curves OUTPUT_DIR.

Synthetic conditions also get an oracle's accuracy as an upper bound: the Hungarian algorithm on the
same pairs, with the true transformation known.
"""

import sys
from collections import defaultdict
from pathlib import Path
from statistics import fmean, stdev

from scipy.spatial.distance import cdist

from benchmarks.measuring import print_table
from hnn_lightning.core.assignment import solve_assignment
from hnn_lightning.core.metrics import compute_mean_accuracy
from hnn_lightning.jobs.config.naming import matches_any_key
from hnn_lightning.results.job import JobFolder

# Overrides of these keys select a table or a row, or repeat a cell. The others name a column.
NON_COLUMN_KEYS = ("outliers", "noise", "dataset.gap", "dataset.inliers", "dataset.scale", "seed")
ORACLE_COLUMN = "true transformation known"


def compute_oracle_accuracy(job: JobFolder, scale: float) -> float:
    predictions = []
    for prediction in job.read_predictions():
        costs = cdist(scale * prediction.pair.source, prediction.pair.target, "sqeuclidean")
        predictions.append(prediction._replace(matching=solve_assignment(-costs)))
    return compute_mean_accuracy(predictions)


def format_accuracies(accuracies: list[float]) -> str:
    """Return the mean and the standard deviation, in percent."""
    if not accuracies:
        return ""
    deviation = f" ± {100 * stdev(accuracies):.2f}" if len(accuracies) > 1 else ""
    return f"{100 * fmean(accuracies):.2f}{deviation}"


def main(output_dir: Path) -> None:
    # tables[title][condition][column] lists the accuracy of each seed.
    tables = defaultdict(lambda: defaultdict(lambda: defaultdict(list)))
    for job in map(JobFolder, output_dir.glob("jobs/*")):
        if not job.finished:
            continue
        result = job.read_result()
        dataset = result.config.dataset
        protocol = dataset.model_dump(exclude={"target", "train", "gap"})
        title = " ".join(f"{key}={value}" for key, value in protocol.items())
        condition = getattr(dataset, "gap", ""), result.config.outliers, result.config.noise
        row = tables[title][condition]
        overrides = [
            text for text in result.name.split() if not matches_any_key(text, NON_COLUMN_KEYS)
        ]
        row[" ".join(overrides)].append(result.accuracy)
        if dataset.name == "synthetic" and ORACLE_COLUMN not in row:
            row[ORACLE_COLUMN].append(compute_oracle_accuracy(job, dataset.scale))
    for title, table in sorted(tables.items()):
        columns = sorted({column for row in table.values() for column in row})
        rows = []
        for condition in sorted(table):
            cells = [format_accuracies(table[condition][column]) for column in columns]
            rows.append([*condition, *cells])
        print_table(title, ["gap", "outliers", "noise", *columns], rows)


if __name__ == "__main__":
    main(Path(sys.argv[1]))
