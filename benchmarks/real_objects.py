"""The pretrained matcher's calibration on real objects, with reliability diagrams.

python -m benchmarks.real_objects DATA_DIR [--plot FILE]
"""

import argparse
import itertools
from pathlib import Path

import numpy as np

from benchmarks import keypoints
from benchmarks.calibration import CONFIDENT_SCORE
from benchmarks.measuring import format_percentage, print_table
from benchmarks.pretrained import predict_pair
from hnn_lightning.core.metrics import Prediction
from hnn_lightning.features.backbones import Backbone
from hnn_lightning.features.descriptors import extract_region_descriptors

OPTION_NAMES = ("images", "upright", "match_all")
SCORE_BINS = np.linspace(0, 1, 11)
MIN_BIN_COUNT = 20  # matches, below which a bin is not drawn


def predict_dataset(data_dir: Path, dataset: str) -> dict[tuple[bool, ...], list[Prediction]]:
    """Match every second test pair, for each combination of the values of OPTION_NAMES."""
    pairs = list(keypoints.iter_described_pairs(data_dir, dataset, training=False))[::2]
    features = [
        [extract_region_descriptors(point_set, Backbone()).features for point_set in pair.sets]
        for pair in pairs
    ]
    return {
        (images, upright, match_all): [
            predict_pair(
                pair, features=values if images else None, upright=upright, match_all=match_all
            )
            for pair, values in zip(pairs, features, strict=True)
        ]
        for images, upright, match_all in itertools.product((False, True), repeat=3)
    }


def collect_matches(predictions: list[Prediction]) -> tuple[np.ndarray, np.ndarray]:
    """Return the score of every match, and whether it is correct."""
    scores = [p.confidences[p.matching >= 0] for p in predictions]
    is_correct = [(p.matching == p.pair.truth)[p.matching >= 0] for p in predictions]
    return np.concatenate(scores), np.concatenate(is_correct)


def report_results(results: dict) -> None:
    rows = []
    for dataset, predictions_by_options in results.items():
        for options, predictions in predictions_by_options.items():
            scores, is_correct = collect_matches(predictions)
            inlier_count = sum((p.pair.truth >= 0).sum() for p in predictions)
            fractions = is_correct.sum() / inlier_count, is_correct.mean(), scores.mean()
            confident = is_correct[scores > CONFIDENT_SCORE]
            name = ", ".join(itertools.compress(OPTION_NAMES, options)) or "none"
            incorrect = f"{(~confident).sum()} of {len(confident)}"
            rows.append([dataset, name, *map(format_percentage, fractions), incorrect])
    header = "Objects", "Options", "Recall", "Precision", "Mean score", "Incorrect above 0.9"
    print_table("Test objects with all their keypoints, in %", header, rows)


def plot_reliability(results: dict, path: Path) -> None:
    from matplotlib.figure import Figure

    figure = Figure(figsize=(10, 3.6), layout="constrained")
    all_axes = figure.subplots(1, len(results), sharey=True)
    for axes, (dataset, predictions_by_options) in zip(all_axes, results.items(), strict=True):
        axes.plot([0, 1], [0, 1], color="0.7", linewidth=1)
        for images, match_all in itertools.product((False, True), repeat=2):
            keys = (images, False, match_all), (images, True, match_all)
            scores, is_correct = collect_matches(
                [p for k in keys for p in predictions_by_options[k]]
            )
            counts, score_sums, correct_counts = (
                np.histogram(scores, SCORE_BINS, weights=weights)[0]
                for weights in (None, scores, 1.0 * is_correct)
            )
            kept = counts >= MIN_BIN_COUNT
            label = ("images" if images else "coordinates") + ", match_all" * match_all
            means = score_sums[kept] / counts[kept], correct_counts[kept] / counts[kept]
            axes.plot(*means, "o--" if match_all else "s-", markersize=4, label=label)
        axes.set(title=dataset, xlabel="Mean score", aspect=1)
    all_axes[0].set_ylabel("Fraction correct")
    all_axes[0].legend(frameon=False)
    figure.savefig(path, dpi=110, bbox_inches="tight")


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m benchmarks.real_objects")
    parser.add_argument("data_dir", type=Path)
    parser.add_argument("--plot", type=Path, help="the file of the reliability diagrams")
    arguments = parser.parse_args()
    results = {name: predict_dataset(arguments.data_dir, name) for name in keypoints.DATASETS}
    report_results(results)
    if arguments.plot:
        plot_reliability(results, arguments.plot)


if __name__ == "__main__":
    main()
