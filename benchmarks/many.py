"""The time of `match_many` as the number of sets grows, on all cores."""

import time

import numpy as np

from benchmarks.measuring import format_number, print_table, run_in_subprocess
from hnn_lightning import match_many

SEED = 1206  # not used for training or tuning
# By name: the noise, and the anisotropic scale.
CASES = {"Noise 0.01": (0.01, 0.0), "Noise 0.04, anisotropic scale 15%": (0.04, 0.15)}


def measure_match_many(set_count: int, d: int, noise: float, anisotropy: float) -> list[float]:
    """Return the F1 and the seconds, including start-up.

    Each set has 27 of 30 landmarks and 3 outliers, under a random rotation.
    """
    from hnn_lightning.geometry.transforms import sample_rotation

    rng = np.random.default_rng(SEED)
    shape = rng.normal(size=(30, d))
    sets = []
    truths = []
    for _ in range(set_count):
        landmarks = rng.permutation(30)[:27]
        inliers = shape[landmarks] + rng.normal(0, noise, (27, d))
        points = np.vstack([inliers, rng.normal(size=(3, d))])
        linear_map = np.eye(d) + rng.normal(0, anisotropy / 2, (d, d))
        sets.append(points @ linear_map @ sample_rotation(d, rng))
        truths.append(np.append(landmarks, [-1] * 3))
    start = time.perf_counter()
    result = match_many(sets, progress=False)
    seconds = time.perf_counter() - start
    return [compute_pairwise_f1(truths, result.labels), seconds]


def compute_pairwise_f1(truths: list, labels: list) -> float:
    """Return the F1 of the matches that `labels` imply between all pairs of sets.

    Both arguments have an integer array for each set, in which -1 marks an outlier.
    """

    def count_matches(*labellings: np.ndarray) -> int:
        """Count the ordered pairs of points that have the same label in every labelling."""
        table = np.column_stack(labellings)
        _, counts = np.unique(table[(table >= 0).all(axis=1)], axis=0, return_counts=True)
        return int((counts * (counts - 1)).sum())

    expected = np.concatenate(truths)
    actual = np.concatenate(labels)
    return 2 * count_matches(expected, actual) / (count_matches(expected) + count_matches(actual))


def main() -> None:
    rows = []
    for name, (noise, anisotropy) in CASES.items():
        for d in 2, 3:
            row = [name, f"{d}-D"]
            for set_count in 20, 200:
                f1, seconds = run_in_subprocess(
                    measure_match_many, set_count, d, noise, anisotropy, single_thread=False
                )
                row.append(f"{format_number(seconds)} s, F1 {f1:.3f}")
            rows.append(row)
    print_table("Sets of 30 points", ("Sets", "", "20 sets", "200 sets"), rows)
