"""The pretrained matcher against Coherent Point Drift, on randomly rotated KeypointNet chairs.

python -m benchmarks.chairs DATA_DIR
"""

import functools
import sys
import time

import numpy as np
import rustcpd
from scipy.spatial.distance import cdist
from scipy.spatial.transform import Rotation

from benchmarks.measuring import format_number, format_percentage, print_table
from hnn_lightning import match
from hnn_lightning.core.assignment import solve_assignment
from hnn_lightning.data import KeypointNet
from hnn_lightning.geometry.scale import standardise_points

PAIR_COUNT = 500
INITIAL_ROTATIONS = Rotation.create_group("O").as_matrix()  # the 24 rotations of a cube


def match_with_cpd(source, target, *, deformable=False):
    """Fit a similarity from each initial rotation, optionally warp the best, and assign points."""
    source = standardise_points(source)
    target = standardise_points(target)
    fits = [
        rustcpd.register_rigid(target, source @ rotation, scale=True, parallel=False)
        for rotation in INITIAL_ROTATIONS
    ]
    aligned = min(fits, key=lambda fit: fit.sigma2).points
    if deformable:
        aligned = rustcpd.register_deformable(target, aligned, parallel=False).points
    return solve_assignment(-cdist(aligned, target, "sqeuclidean"))


METHODS = {
    "`match`, with `match_all`": lambda *sets: match(*sets, match_all=True).indices,
    "rustcpd, a similarity": match_with_cpd,
    "rustcpd, then a warp": functools.partial(match_with_cpd, deformable=True),
}


def main(data_dir: str, split: str = "test") -> None:
    data = KeypointNet(data_dir=data_dir, rotation=180, test_pairs=PAIR_COUNT, split=split)
    data.prepare_data()
    pairs = data.test_pairs()
    rows = []
    for name, method in METHODS.items():
        method(pairs[0].source, pairs[0].target)  # warm-up
        start = time.perf_counter()
        matchings = [method(pair.source, pair.target) for pair in pairs]
        pair_seconds = (time.perf_counter() - start) / len(pairs)
        error_rates = [
            (matching != pair.truth).mean() for matching, pair in zip(matchings, pairs, strict=True)
        ]
        error_rate = np.mean(error_rates)
        rows.append([name, format_percentage(error_rate), format_number(1000 * pair_seconds)])
    print_table(f"{PAIR_COUNT} pairs of chairs", ("", "Incorrect, %", "ms per pair"), rows)


if __name__ == "__main__":
    main(*sys.argv[1:])
