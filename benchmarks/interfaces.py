"""Every method through `match`, hnn-match and run.py, at a typical size and at ten times that."""

import sys
import tempfile
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import NamedTuple

import numpy as np

from benchmarks.hypergraphs import draw_pairs
from benchmarks.measuring import (
    BIN_DIRECTORY,
    format_number,
    measure_median_ms,
    print_table,
    time_command,
)
from benchmarks.scenes import make_warped_scene
from hnn_lightning import PointPair, PointSet, match
from hnn_lightning.geometry.scale import standardise_points
from hnn_lightning.matchers.registry import METHODS

SEED = 314  # not used for training or tuning
SCENE_COUNT = 3  # at each size, for `match`


class Workload(NamedTuple):
    """One type of input, and the methods that take it."""

    unit: str  # of a size
    methods: tuple[str, ...]
    networks: tuple[str, ...]  # methods that need trained weights
    make_pair: Callable[[int, int], PointPair]  # from a size and a seed
    write_set: Callable[[PointSet, Path], Path]
    sizes: tuple[int, ...]  # for `match`; hnn-match gets the first and the last
    overrides: tuple[str, ...]  # for run.py, which give pairs of the first size
    pair_counts: tuple[int, ...]  # for run.py


def make_point_pair(size: int, seed: int) -> PointPair:
    """Return a warped scene within the coordinate range that the synthetic weights accept."""
    pair = make_warped_scene(size, seed, extra=0)
    return pair.with_points(*(2**0.5 * standardise_points(item.points) for item in pair.sets))


def write_points(point_set: PointSet, stem: Path) -> Path:
    path = stem.with_suffix(".csv")
    np.savetxt(path, point_set.points, delimiter=",")
    return path


def write_hyperedges(point_set: PointSet, stem: Path) -> Path:
    path = stem.with_suffix(".edges")
    path.write_text("\n".join(" ".join(map(str, nodes)) for nodes in point_set.hyperedges))
    return path


POINTS = Workload(
    unit="points",
    methods=METHODS,
    networks=("hnn", "hnn_directed", "factored", "transformer"),
    make_pair=make_point_pair,
    write_set=write_points,
    sizes=(10, 30, 100),
    overrides=("dataset.inliers=10",),
    pair_counts=(100, 1000),
)
HYPERGRAPHS = Workload(
    unit="nodes",
    methods=("pretrained", "faq", "hgm", "sm", "rrwhm"),
    networks=("hnn", "factored"),
    make_pair=lambda size, seed: draw_pairs(1, nodes=size, test_seed=seed)[0],
    write_set=write_hyperedges,
    sizes=(30, 100, 300),
    overrides=("dataset=hypergraphs",),
    pair_counts=(20, 200),
)


def time_warm_call(method: str, workload: Workload, size: int) -> str:
    """Return the milliseconds of `match` as a table cell, or "rejected" after a ValueError."""
    pairs = [workload.make_pair(size, SEED + index) for index in range(SCENE_COUNT)]
    try:
        match(*workload.make_pair(workload.sizes[0], 0).sets, method)  # warm-up
        median_ms = measure_median_ms(
            lambda index: match(*pairs[index % SCENE_COUNT].sets, method),
            min_calls=SCENE_COUNT if size < 50 else 1,
        )
    except ValueError:
        return "rejected"
    return format_number(median_ms)


def report_methods(workload: Workload, directory: Path) -> None:
    overrides = *workload.overrides, "wandb.mode=offline", f"dataset.test_seed={SEED}"
    time_job = partial(time_command, sys.executable, "run.py", *overrides)
    paths_by_size = {
        size: [
            workload.write_set(point_set, directory / f"set{index}_{size}")
            for index, point_set in enumerate(workload.make_pair(size, SEED).sets)
        ]
        for size in (workload.sizes[0], workload.sizes[-1])
    }
    rows = []
    for name in *workload.methods, *workload.networks:
        method = name
        model_override = f"model={name}"
        if name in workload.networks:  # inference time does not depend on the training steps
            time_job(model_override, "trainer.max_steps=1", f"output_dir={directory / name}")
            method = str(next(directory.glob(f"{name}/trainings/*/weights.safetensors")))
            model_override = f"checkpoint={method}"
        row = [name, *(time_warm_call(method, workload, size) for size in workload.sizes)]
        for paths in paths_by_size.values():
            row.append(time_command(BIN_DIRECTORY / "hnn-match", *paths, "--method", method))
        for count in workload.pair_counts:
            job_overrides = f"dataset.test_pairs={count}", f"output_dir={directory}"
            row.append(time_job(model_override, *job_overrides))
        rows.append(row)
    unit = workload.unit
    header = [f"`match`, {size} {unit}, ms" for size in workload.sizes]
    header += [f"`hnn-match`, {size} {unit}, s" for size in paths_by_size]
    header += [f"`run.py`, {n:,} pairs of {workload.sizes[0]}, s" for n in workload.pair_counts]
    print_table("Every method", ["Method", *header], rows)


def main(workload: Workload = POINTS) -> None:
    with tempfile.TemporaryDirectory() as name:
        report_methods(workload, Path(name))
