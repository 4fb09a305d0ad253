"""The calibration of the pretrained matcher's scores, on ambiguous and degenerate patterns."""

import functools

import numpy as np

from benchmarks import scenes
from benchmarks.measuring import format_percentage, print_table
from hnn_lightning import match

SEED = 1105  # not used for training or tuning
PAIR_COUNTS = {2: 100, 3: 50}  # of each pattern, by dimensions
CONFIDENT_SCORE = 0.9  # a match with a higher score counts as confident
SOLVED_RECALL = 0.9  # a pair with at least this recall counts as solved
UPRIGHT = {"upright": True}
# By name: the function that generates a pair, and the options of `match`.
PATTERNS = {
    "Lattices, `upright`": (
        functools.partial(scenes.make_lattice, max_angle=np.radians(25)),
        UPRIGHT,
    ),
    "Lattices": (scenes.make_lattice, {}),
    "A window of a lattice, `upright`": (scenes.make_lattice_window, UPRIGHT),
    "Rings": (scenes.make_rings, {}),
    "Lines": (scenes.make_line, {}),
    "Flat or thread-like": (scenes.make_low_dimensional_set, {}),
    "Repeated parts": (scenes.make_repeated_parts, {}),
    "Duplicate rows": (scenes.make_duplicated_rows, {}),
    "A distant outlier": (scenes.make_distant_outlier, {}),
    "Two motions": (scenes.make_two_motions, {}),
    "3 to 7 points": (scenes.make_small_sets, {}),
    "Mirror images": (scenes.make_mirror_image, {}),
    "Unrelated, 6 to 12 points": (scenes.make_unrelated_sets, {}),
}


def measure_calibration(
    pattern: str, pair_count: int, seed: int, dimensions: int = 2
) -> dict[str, float]:
    """Match `pair_count` pairs of a pattern.

    Returns:
        The fractions of pairs that are solved, have any match and have any confident match; and
        counts of confident and of uncertain matches, over all pairs.
    """
    generate_pair, options = PATTERNS[pattern]
    totals: dict[str, float] = {}
    for index in range(pair_count):
        pair = generate_pair(np.random.default_rng([seed, index]), d=dimensions)
        result = match(pair.source, pair.target, **options)
        is_matched = result.indices >= 0
        is_confident = result.scores > CONFIDENT_SCORE
        is_correct = is_matched & (result.indices == pair.truth)
        is_solved = is_correct.sum() >= max(1, SOLVED_RECALL * (pair.truth >= 0).sum())
        contributions = {
            "solved": is_solved / pair_count,
            "matched": is_matched.any() / pair_count,
            "confident": is_confident.any() / pair_count,
            "confident_count": is_confident.sum(),
            "confident_incorrect_count": (is_confident & ~is_correct).sum(),
            "uncertain_count": (is_matched & ~is_confident).sum(),
            "uncertain_correct_count": (is_correct & ~is_confident).sum(),
        }
        for name, value in contributions.items():
            totals[name] = totals.get(name, 0.0) + value
    return totals


def main(dimensions: int = 2) -> None:
    pair_count = PAIR_COUNTS[dimensions]
    rows = []
    for pattern in PATTERNS:
        totals = measure_calibration(pattern, pair_count, SEED, dimensions)
        fractions = totals["solved"], totals["matched"], totals["confident"]
        incorrect = _format_counts(totals["confident_incorrect_count"], totals["confident_count"])
        correct = _format_counts(totals["uncertain_correct_count"], totals["uncertain_count"])
        rows.append([pattern, *map(format_percentage, fractions), incorrect, correct])
    header = (
        "Pattern",
        "Solved, %",
        "Any match, %",
        "Any above 0.9, %",
        "Incorrect above 0.9",
        "Correct at 0.5 to 0.9",
    )
    print_table(f"{pair_count} pairs of each pattern, in {dimensions}-D", header, rows)


def _format_counts(count: float, total: float) -> str:
    return f"{count:,.0f} of {total:,.0f}"
