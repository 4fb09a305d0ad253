"""The default method on each type of input, at a typical size and at ten times that."""

import json
import tempfile
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import NamedTuple

import numpy as np
from PIL import Image
from scipy.sparse import csr_array

from benchmarks.hypergraphs import draw_pairs
from benchmarks.interfaces import SEED, write_hyperedges, write_points
from benchmarks.measuring import (
    BIN_DIRECTORY,
    format_number,
    measure_median_ms,
    measure_ms,
    print_table,
    time_command,
)
from benchmarks.scenes import make_deformed_pair, make_warped_scene
from hnn_lightning import PointSet, match, match_batch, match_many

SIZES = 30, 300
FEATURE_SIZE = 64
DEFORMED_PAIR_COUNT = 12


class Case(NamedTuple):
    """One input, for Python and for the command."""

    call: Callable[[], object]
    arguments: list  # of hnn-match; empty if it has no such input


def _write_tables(tables: list, directory: Path) -> list[Path]:
    return [
        write_points(PointSet(table), directory / f"set{index}")
        for index, table in enumerate(tables)
    ]


def make_points_case(size: int, directory: Path, d: int = 2) -> Case:
    pair = make_warped_scene(size, SEED, d=d)
    sets = [pair.source, pair.target]
    return Case(lambda: match(*sets).transform, _write_tables(sets, directory))


def make_features_case(size: int, directory: Path) -> Case:
    pair = make_warped_scene(size, SEED)
    rng = np.random.default_rng(SEED)
    target_features = rng.normal(size=(len(pair.target), FEATURE_SIZE))
    noise = rng.normal(size=(len(pair.source), FEATURE_SIZE))
    features = target_features[pair.truth] + noise, target_features
    sets = pair.source, pair.target
    paths = _write_tables(list(map(np.hstack, zip(sets, features, strict=True))), directory)
    flags = "--columns", "1,2", "--features", f"3:{2 + FEATURE_SIZE}"
    return Case(lambda: match(*sets, features=features).transform, [*paths, *flags])


def make_images_case(size: int, directory: Path) -> Case:
    """Write new random images on each call, so that their descriptors are never cached."""
    width = int(120 * size**0.5)
    pixels = np.random.default_rng().integers(0, 256, (30, 30, 3), np.uint8)
    image = Image.fromarray(pixels).resize((width, width))
    images = directory / "left.jpg", directory / "right.jpg"
    image.save(images[0])
    image.resize((width, width * 9 // 10)).save(images[1])
    points = np.random.default_rng(SEED).uniform(0.1, 0.9, (size, 2)) * width
    sets = [points, points * (1, 0.9)]
    arguments = [*_write_tables(sets, directory), "--images", *images]
    return Case(lambda: match(*sets, images=images).transform, arguments)


def make_batch_case(size: int, directory: Path) -> Case:
    pairs = [make_warped_scene(30, SEED + index) for index in range(size // 3)]
    return Case(partial(match_batch, *zip(*(pair.sets for pair in pairs), strict=True)), [])


def make_multiway_case(size: int, directory: Path) -> Case:
    rng = np.random.default_rng(SEED)
    shape = rng.normal(size=(30, 2))
    sets = [rng.permutation(shape)[:27] + rng.normal(0, 0.01, (27, 2)) for _ in range(size // 3)]
    return Case(partial(match_many, sets, progress=False), _write_tables(sets, directory))


def make_graph_case(size: int, directory: Path) -> Case:
    """Give the graphs as adjacency matrices, and as edge lists."""
    (pair,) = draw_pairs(1, nodes=10 * size // 3, sizes=(2, 2), noise=0.02, test_seed=SEED)
    matrices = []
    for graph in pair.sets:
        edges = graph.hyperedges.node_indices.reshape(-1, 2).T
        matrix = csr_array((np.ones(edges.shape[1]), edges), (len(graph.points),) * 2)
        matrices.append(matrix + matrix.T)
    paths = [write_hyperedges(graph, directory / f"set{i}") for i, graph in enumerate(pair.sets)]
    return Case(partial(match, *matrices), paths)


def make_hif_case(size: int, directory: Path) -> Case:
    (pair,) = draw_pairs(1, nodes=10 * size // 3, test_seed=SEED)
    paths = [directory / "source.hif", directory / "target.hif"]
    for path, graph in zip(paths, pair.sets, strict=True):
        incidences = [
            {"edge": index, "node": node}
            for index, nodes in enumerate(graph.hyperedges)
            for node in nodes.tolist()
        ]
        path.write_text(json.dumps({"incidences": incidences}))
    return Case(partial(match, *pair.sets), [*paths, "--plot", directory / "matches.png"])


CASES = {
    "30 and 300 points in 2-D": make_points_case,
    "The same in 3-D": partial(make_points_case, d=3),
    f"In 2-D, with {FEATURE_SIZE} features": make_features_case,
    "With new images of 0.4 and 4 megapixels": make_images_case,
    "A batch of 10 and 100 pairs of 30 points": make_batch_case,
    "10 and 100 sets of 27 points": make_multiway_case,
    "Graphs of 100 and 1,000 nodes": make_graph_case,
    "Hypergraphs of 100 and 1,000 nodes; HIF, with `--plot`": make_hif_case,
}


def report_cases(directory: Path) -> None:
    rows = []
    for name, make_case in CASES.items():
        make_case(SIZES[0], directory).call()  # warm-up
        row = [name]
        row += [format_number(measure_ms(make_case(size, directory).call)) for size in SIZES]
        for size in SIZES:
            arguments = make_case(size, directory).arguments
            row.append(time_command(BIN_DIRECTORY / "hnn-match", *arguments) if arguments else "")
        rows.append(row)
    header = "Warm call, ms", "Ten times, ms", "`hnn-match`, s", "Ten times, s"
    print_table("The pretrained matcher", ["Input", *header], rows)


def report_deformed_pairs() -> None:
    """Time small pairs that need the network. Their times vary, so this gives the mean."""
    row = []
    for d in 2, 3:
        pairs = [make_deformed_pair(30, SEED + index, d) for index in range(DEFORMED_PAIR_COUNT)]
        total_ms = measure_median_ms(lambda _, pairs=pairs: [match(*pair.sets) for pair in pairs])
        row.append(format_number(total_ms / len(pairs)))
    print_table("A warm call on 30 deformed points, ms", ("2-D", "3-D"), [row])


def main() -> None:
    report_deformed_pairs()
    with tempfile.TemporaryDirectory() as name:
        report_cases(Path(name))
