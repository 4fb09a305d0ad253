"""The pretrained matcher against astroalign on star fields, and its time on unrelated sets."""

import functools
import subprocess
import sys
import tempfile
from pathlib import Path

import numpy as np

from benchmarks.measuring import (
    format_number,
    format_percentage,
    format_speedup,
    measure_median_ms,
    print_table,
    run_in_subprocess,
)
from benchmarks.scenes import make_star_field, make_unrelated_sets

SEED = 1106
FIELD_COUNT = 9  # at each size
FIELD_SIZES = 30, 100, 300, 10_000
UNRELATED_SIZES = 24, 32, 48, 49, 64, 65, 90, 120, 121, 200, 201, 400
ASTROALIGN_SCRIPT = (
    "import sys, astroalign, numpy; astroalign.find_transform(*map(numpy.loadtxt, sys.argv[1:]))"
)


def measure_star_fields(size: int) -> list[tuple[float, float]]:
    """Return the milliseconds and the recall of `match`, and then those of astroalign."""
    import astroalign
    from scipy.spatial import cKDTree

    from hnn_lightning import match

    fields = [make_star_field(size, SEED + index) for index in range(FIELD_COUNT)]

    def match_with_pretrained(pair):
        result = match(pair.source, pair.target)
        return result.indices, result.transform

    def match_with_astroalign(pair):
        transform, _ = astroalign.find_transform(pair.source, pair.target)
        return cKDTree(pair.target).query(transform(pair.source))[1], transform

    def measure_method(match_pair):
        recalls = []
        for pair in fields:
            indices, _ = match_pair(pair)
            recalls.append((indices == pair.truth)[pair.truth >= 0].mean())
        median_ms = measure_median_ms(
            lambda index: match_pair(fields[index % FIELD_COUNT]), min_calls=FIELD_COUNT
        )
        return median_ms, np.mean(recalls)

    return [measure_method(match_with_pretrained), measure_method(match_with_astroalign)]


def time_unrelated_sets() -> list[float]:
    """Return the milliseconds at each size. This is the worst case: the search never ends early."""
    from hnn_lightning import match

    def match_unrelated_sets(size: int, index: int) -> None:
        match(*make_unrelated_sets(np.random.default_rng([SEED, index]), size, size).sets)

    match_unrelated_sets(10, 0)  # warm-up
    return [
        measure_median_ms(functools.partial(match_unrelated_sets, size), min_calls=5)
        for size in UNRELATED_SIZES
    ]


def time_commands(size: int) -> tuple[float, float]:
    """Return the milliseconds of hnn-match and of an astroalign script, including start-up."""
    pair = make_star_field(size, SEED)
    with tempfile.TemporaryDirectory() as directory:
        paths = Path(directory, "a.txt"), Path(directory, "b.txt")
        np.savetxt(paths[0], pair.source)
        np.savetxt(paths[1], pair.target)

        def time_command(*command: object) -> float:
            return measure_median_ms(
                lambda _: subprocess.run([*command, *paths], check=True, capture_output=True),
                min_calls=7,
            )

        match_ms = time_command(Path(sys.executable).with_name("hnn-match"))
        return match_ms, time_command(sys.executable, "-c", ASTROALIGN_SCRIPT)


def main() -> None:
    rows = []
    for size in FIELD_SIZES:
        times_ms, recalls = zip(*run_in_subprocess(measure_star_fields, size), strict=True)
        recall_cell = " / ".join(map(format_percentage, recalls))
        rows.append([f"{size:,}", format_speedup(*times_ms), recall_cell])
    rows.append(["30, as a whole command", format_speedup(*time_commands(30)), ""])
    print_table("Star fields: ours / astroalign", ("Stars", "Milliseconds", "Recall, %"), rows)

    row = ["Milliseconds", *map(format_number, run_in_subprocess(time_unrelated_sets))]
    print_table("Unrelated sets", ["Points", *map(str, UNRELATED_SIZES)], [row])
