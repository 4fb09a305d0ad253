"""The pretrained matcher on hard scenes, under `match_all`, and with misleading images."""

import numpy as np

from benchmarks import calibration, scenes, spot_images
from benchmarks.hard_scenes import HARD_SCENES
from benchmarks.measuring import format_percentage, print_table
from hnn_lightning import match

SEED = 1108  # not used for training or tuning
PAIR_COUNT = 10


def _make_buried_set(rng):
    """1,000 points of a set of 20,000."""
    pair = scenes.make_warped_scene(20_000, int(rng.integers(2**31)), extra=0, warp=0)
    return pair.select(np.arange(1000), np.arange(20_000))


def _make_any_pattern(rng):
    return calibration.PATTERNS[rng.choice(list(calibration.PATTERNS))][0](rng)


MATCH_ALL = {"match_all": True}
# By name: the function that generates a pair, the options of `match`, and the number of pairs.
CASES = {name: (generate, {}, PAIR_COUNT) for name, generate in HARD_SCENES.items()} | {
    "Patterns on images of equal spots or of noise": (spot_images.make_spot_image_pair, {}, 20),
    "The patterns above, `match_all`": (_make_any_pattern, MATCH_ALL, 100),
    "Unrelated, 200 to 10,000 points, `match_all`": (
        lambda rng: scenes.make_unrelated_sets(rng, 200, 10_000),
        MATCH_ALL,
        PAIR_COUNT,
    ),
    "1,000 points among 20,000, `match_all`": (_make_buried_set, MATCH_ALL, 3),
    "10,000 warped points": (
        lambda rng: scenes.make_warped_scene(10_000, int(rng.integers(2**31))),
        {},
        PAIR_COUNT,
    ),
}


def measure_case(name: str) -> list[str]:
    generate_pair, options, pair_count = CASES[name]
    recalls = []
    confident = []
    for index in range(pair_count):
        pair = generate_pair(np.random.default_rng([SEED, index]))
        images = [point_set.image for point_set in pair.sets if point_set.image is not None]
        transform = pair.assumptions.transform
        result = match(*pair.sets, images=images or None, transform=transform, **options)
        is_correct = result.indices == pair.truth
        recalls.append(is_correct[pair.truth >= 0].sum() / max((pair.truth >= 0).sum(), 1))
        confident += list(is_correct[result.scores > calibration.CONFIDENT_SCORE])
    return [
        f"{sum(recall >= calibration.SOLVED_RECALL for recall in recalls)} of {pair_count}",
        format_percentage(np.mean(recalls)),
        f"{len(confident) - sum(confident):,} of {len(confident):,}",
    ]


def main() -> None:
    rows = [[name, *measure_case(name)] for name in CASES]
    print_table("Hard cases", ("Case", "Solved", "Recall, %", "Incorrect above 0.9"), rows)
