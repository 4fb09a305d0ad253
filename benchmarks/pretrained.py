"""The pretrained matcher through `match`: quality on synthetic sets, and cost on large ones.

`python -m benchmarks.pretrained DATA_DIR` measures its quality on Willow instead.
"""

import sys
import time

import numpy as np

from benchmarks.measuring import (
    format_number,
    format_percentage,
    print_table,
    read_peak_memory_gb,
    run_in_subprocess,
)
from hnn_lightning import match
from hnn_lightning.core.metrics import Prediction, compute_mean_metric
from hnn_lightning.core.pairs import PointPair

SEED = 2027  # not used for training or tuning
PAIR_COUNT = 300  # for each row of the quality table


def predict_pair(pair: PointPair, **options) -> Prediction:
    result = match(pair.source, pair.target, **options)
    return Prediction(pair, result.indices, 0, result.scores)


def collect_scores(predictions: list[Prediction]) -> tuple[np.ndarray, np.ndarray]:
    """Return the score of every source point, and whether its match is correct."""
    scores = [prediction.confidences for prediction in predictions]
    is_correct = [prediction.matching == prediction.pair.truth for prediction in predictions]
    return np.concatenate(scores), np.concatenate(is_correct)


def report_synthetic_quality(d: int) -> None:
    from hnn_lightning.data.shapes import Shapes
    from hnn_lightning.data.synthetic import make_synthetic_pair
    from hnn_lightning.geometry.transforms import sample_rotation

    rng = np.random.default_rng(SEED)

    def apply_random_similarity(pair: PointPair) -> PointPair:
        scale = 10 ** rng.uniform(-1, 1)
        rotation = sample_rotation(d, rng)
        return pair.with_points(target=scale * pair.target @ rotation + rng.normal(size=d))

    def make_pairs(inliers: int, outliers: int, noise: float) -> list[PointPair]:
        options = {"source_outliers": outliers, "dimensions": d}
        pairs = []
        for _ in range(PAIR_COUNT):
            pair = make_synthetic_pair(inliers, outliers, noise, 1, rng, **options)
            pairs.append(apply_random_similarity(pair))
        return pairs

    shapes = Shapes(dimensions=d, test_seed=SEED, test_pairs=PAIR_COUNT).test_pairs()
    cases = {  # by name: the pairs, and the options of `match`
        "20 points, noise 0.05, `match_all`": (make_pairs(20, 0, 0.05), {"match_all": True}),
        "30 common and 10 extra on each side, noise 0.02": (make_pairs(30, 10, 0.02), {}),
        "Two unrelated sets of 30": (make_pairs(0, 30, 0), {}),
        "Deformed objects like those of training": (list(map(apply_random_similarity, shapes)), {}),
    }
    rows = []
    for name, (pairs, options) in cases.items():
        predictions = [predict_pair(pair, **options) for pair in pairs]
        scores, is_correct = collect_scores(predictions)
        fractions = [
            (scores > 0).mean(),
            compute_mean_metric(predictions, "recall"),
            compute_mean_metric(predictions, "f1"),
        ]
        for in_bin in (scores > 0.5) & (scores <= 0.9), scores > 0.9:
            fractions.append(is_correct[in_bin].mean() if in_bin.any() else None)
        rows.append([name, *map(format_percentage, fractions)])
    title = f"In %, of {PAIR_COUNT} pairs each in {d}-D, under a random rotation and scale"
    header = "Sets", "Matched", "Recall", "F1", "Correct at 0.5 to 0.9", "Correct above 0.9"
    print_table(title, header, rows)


def report_willow_quality(data_dir: str) -> None:
    """Match Willow with randomly rotated targets, and measure the precision of high scores."""
    from hnn_lightning.data.willow import Willow

    data = Willow(data_dir=data_dir, rotation=180, test_pairs=400)
    data.prepare_data()
    pairs = data.test_pairs()
    rows = []
    for assumptions in {"match_all": True}, {}:
        predictions = [predict_pair(pair, **assumptions) for pair in pairs]
        scores, is_correct = collect_scores(predictions)
        fractions = (
            compute_mean_metric(predictions, "recall"),
            compute_mean_metric(predictions, "precision"),
            is_correct[scores > 0.9].mean(),
        )
        rows.append([", ".join(assumptions) or "defaults", *map(format_percentage, fractions)])
    header = "", "Recall", "Precision", "Correct above 0.9"
    print_table("Willow, randomly rotated, in %", header, rows)


def measure_large_scenes(size: int, d: int) -> list[float]:
    """Return the minimum F1, the maximum seconds and the peak gigabytes over up to 5 scenes."""
    from benchmarks.scenes import make_warped_scene

    predict_pair(make_warped_scene(10, 0, d=d))  # warm-up
    scene_count = 5 if size <= 10_000 else 1
    scenes = [make_warped_scene(size, SEED + index, d=d) for index in range(scene_count)]
    f1_scores = []
    seconds = []
    for scene in scenes:
        start = time.perf_counter()
        prediction = predict_pair(scene)
        seconds.append(time.perf_counter() - start)
        f1_scores.append(prediction.f1)
    return [min(f1_scores), max(seconds), read_peak_memory_gb()]


def report_large_scenes() -> None:
    rows = []
    for size in 100, 1000, 10_000, 50_000:
        row = [f"{size:,}"]
        for d in 2, 3:
            f1, seconds, peak_gb = run_in_subprocess(
                measure_large_scenes, size, d, single_thread=False
            )
            row += [f"{f1:.3f}", format_number(seconds), format_number(peak_gb)]
        rows.append(row)
    header = [f"{d}-D: {name}" for d in (2, 3) for name in ("F1", "seconds", "peak, GB")]
    print_table("Warped scenes, the worst of up to 5", ("Common points", *header), rows)


def main() -> None:
    for d in 2, 3:
        report_synthetic_quality(d)
    report_large_scenes()


if __name__ == "__main__":
    report_willow_quality(sys.argv[1])
