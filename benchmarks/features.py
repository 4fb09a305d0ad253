"""The cost and benefit of features: python -m benchmarks.features DATA_DIR [--training-images]"""

import argparse
import functools
import itertools
import time

import numpy as np

from benchmarks.measuring import describe_machine, format_percentage, measure_ms, print_table
from benchmarks.pretrained import collect_scores, predict_pair
from hnn_lightning import PointPair
from hnn_lightning.core.metrics import compute_mean_metric
from hnn_lightning.data import Willow
from hnn_lightning.features.backbones import Backbone

PAIRS_PER_CLASS = 60
TRAINING_STEPS = 100
WARMUP_STEPS = 30  # of TRAINING_STEPS, which are left out of the mean
BATCH_SIZE = 8


def load_willow_pairs(arguments: argparse.Namespace, **settings) -> list[PointPair]:
    if arguments.training_images:
        settings |= {"split": "validation", "train": {"holdout": 0.9}}
    data = Willow(data_dir=arguments.data_dir, test_pairs=PAIRS_PER_CLASS, **settings)
    return data.loaded_test_pairs


def report_uninformative_features(arguments: argparse.Namespace) -> None:
    rng = np.random.default_rng(0)
    generators = {
        "None": None,
        "Constant": lambda n: np.ones((n, 3)),
        "1 random number": lambda n: rng.random(n),
        "384 random numbers": lambda n: rng.normal(size=(n, 384)),
    }
    pairs = load_willow_pairs(arguments, outliers=5)
    rows = []
    for name, generate_features in generators.items():
        predictions = []
        for pair in pairs:
            features = tuple(map(generate_features, pair.sizes)) if generate_features else None
            predictions.append(predict_pair(pair, features=features, upright=True, match_all=True))
        rows.append((name, format_percentage(compute_mean_metric(predictions, "accuracy"))))
    print_table("Willow with 5 outliers, and uninformative features", ("Features", "%"), rows)


def report_calibration(arguments: argparse.Namespace) -> None:
    related = load_willow_pairs(arguments, outliers=3, source_outliers=3, backbone=Backbone())
    # The pairs are sorted by class, so this takes each target from the previous class.
    unrelated = [
        PointPair.of(pair.source_set, related[index - PAIRS_PER_CLASS].target_set)
        for index, pair in enumerate(related)
    ]
    cases = ("One class", related), ("Two classes", unrelated)
    rows = []
    for (name, pairs), use_features in itertools.product(cases, (False, True)):
        predictions = []
        for pair in pairs:
            features = [point_set.features for point_set in pair.sets] if use_features else None
            predictions.append(predict_pair(pair, features=features))
        matched_fraction = np.mean([prediction.matching.max() >= 0 for prediction in predictions])
        recall = compute_mean_metric(predictions, "recall")
        row = [name, "yes" if use_features else "no"]
        row += [format_percentage(matched_fraction), format_percentage(recall)]
        scores, is_correct = collect_scores(predictions)
        for low, high in (0.5, 0.9), (0.9, 1):
            in_bin = (scores > low) & (scores <= high)
            row.append(f"{is_correct[in_bin].sum():,} of {in_bin.sum():,}")
        rows.append(row)
    header = (
        "Images of",
        "Descriptors",
        "Any match, %",
        "Recall",
        "Correct at 0.5 to 0.9",
        "Correct above 0.9",
    )
    print_table("Willow with 3 outliers in each set, and no assumptions", header, rows)


def report_training_step(arguments: argparse.Namespace) -> None:
    import torch

    from hnn_lightning.models import Factored
    from hnn_lightning.training.batch import TrainingBatch
    from hnn_lightning.training.losses import compute_cross_entropy
    from hnn_lightning.training.muon import Muon

    runs = []
    for backbone in None, Backbone():
        data = Willow(data_dir=arguments.data_dir, backbone=backbone)
        data.cache_descriptors("cpu")
        network = Factored(feature_size=data.feature_size, feature_width=64)  # as in the recipe
        runs.append((data, network, Muon(network.parameters(), 0.01, 0.01)))
    seconds = np.zeros((len(runs), TRAINING_STEPS))
    for step in range(TRAINING_STEPS):
        for run_index, (data, network, optimizer) in enumerate(runs):
            start = time.perf_counter()
            pairs = [data.draw_training_pair(BATCH_SIZE * step + i) for i in range(BATCH_SIZE)]
            batch = TrainingBatch.from_pairs(network, pairs)
            optimizer.zero_grad()
            network.loss(*batch, compute_cross_entropy).backward()
            torch.nn.utils.clip_grad_norm_(network.parameters(), 1)
            optimizer.step()
            seconds[run_index, step] = time.perf_counter() - start
    baseline_ms, features_ms = 1000 * seconds[:, WARMUP_STEPS:].mean(axis=1)
    row = f"{baseline_ms:.1f}", f"{features_ms:.1f}", f"{features_ms / baseline_ms:.2f}"
    print_table("A step of `factored` on Willow, in ms", ("Without", "With", "Ratio"), [row])


def report_large_sets() -> None:
    rng = np.random.default_rng(0)
    rows = []
    for n in 100, 1000, 10_000:
        source = rng.random((n, 2))
        source_features = rng.normal(size=(n, 128))
        target = (source + 0.06 * np.sin(6 * source[:, ::-1])) @ [[0, 1.5], [-1, 0.3]]
        target += rng.normal(0, 0.08 / np.sqrt(n), target.shape)
        target_features = source_features + rng.normal(size=source_features.shape)
        # The second half of the points are outliers.
        target[n // 2 :] += rng.normal(0, 0.05, (n // 2, 2))
        target_features[n // 2 :] = rng.normal(0, 1.4, (n // 2, 128))
        truth = np.where(np.arange(n) < n // 2, np.arange(n), -1)
        pair = PointPair.of(source, target, truth)
        row = [f"{n:,}"]
        for features in None, (source_features, target_features):
            predict = functools.partial(predict_pair, pair, features=features)
            row += [f"{predict().f1:.2f}", f"{measure_ms(predict) / 1000:.2f}"]
        rows.append(row)
    header = "Points", "F1 without", "Seconds", "F1 with 128 features", "Seconds"
    print_table("A strong warp, with 50% outliers", header, rows)


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m benchmarks.features")
    parser.add_argument("data_dir")
    parser.add_argument("--training-images", action="store_true", help="for tuning")
    arguments = parser.parse_args()
    print(describe_machine())
    report_calibration(arguments)
    report_uninformative_features(arguments)
    report_training_step(arguments)
    report_large_sets()


if __name__ == "__main__":
    main()
