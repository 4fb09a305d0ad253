"""Compare our test pairs and metrics with those of pygmtools' `Benchmark`."""

import json
from pathlib import Path

import numpy as np
import pygmtools
import pytest

from hnn_lightning.core.metrics import Prediction, compute_class_means


def open_benchmark(data):
    """Lay out the files of `data` as pygmtools expects, in the working directory."""
    root = data.settings.data_dir
    options = {"sets": "test", "filter": data.settings.protocol}
    if type(data).__name__ == "SPair71k":
        Path("data/SPair-71k").mkdir(parents=True, exist_ok=True)
        return pygmtools.benchmark.Benchmark("SPair71k", ROOT_DIR=f"{root}/SPair-71k", **options)
    # pygmtools filters its own split by VOC's flags. It gets our lists, and no object is flagged.
    root /= "PascalVOC"
    Path("voc/Annotations").mkdir(parents=True)
    Path("voc/JPEGImages").symlink_to(root / "JPEGImages")
    lists = {}
    for split in "train", "test":
        lists[split] = np.empty(20, object)
        lists[split][:] = [path.read_text().split() for path in sorted((root / split).iterdir())]
        for name in {Path(name).stem.rpartition("_")[0] for name in lists[split].sum()}:
            Path(f"voc/Annotations/{name}.xml").write_text(f"<a>{'<object/>' * 60}</a>")
    Path("cache").mkdir()
    np.savez("split.npz", **lists)
    paths = {"ROOT_DIR": "voc/", "SET_SPLIT": "split.npz", "CACHE_PATH": "cache"}
    paths["KPT_ANNO_DIR"] = f"{root}/annotations/"
    return pygmtools.benchmark.Benchmark("PascalVOC", **paths, **options)


def assert_same_objects(data, benchmark):
    """Compare every test object's keypoints, and return the number of objects."""
    objects = {
        f"{point_set.name}_{category}": point_set
        for category, point_sets in data.read_objects(training=False).items()
        for point_set in point_sets
    }
    listed_ids = np.ravel(json.loads(Path(benchmark.data_list_path).read_text()))
    assert set(objects) == set(listed_ids)
    for object_id, point_set in objects.items():
        keypoints = benchmark.data_dict[object_id]["kpts"]
        assert point_set.landmarks == tuple(keypoint["labels"] for keypoint in keypoints)
        expected = np.reshape([(keypoint["x"], keypoint["y"]) for keypoint in keypoints], (-1, 2))
        np.testing.assert_allclose(point_set.points, expected, atol=1e-9)
    return len(objects)


def assert_same_metrics(data, benchmark):
    """Score partly wrong matchings with both implementations, and return the number of pairs."""
    rng = np.random.default_rng(0)
    predictions = {}
    entries = []
    for pair in data.test_pairs():
        ids = [f"{name}_{pair.category}" for name in pair.names]
        if ids != sorted(ids) or tuple(ids) in predictions:  # pygmtools sorts, and skips repeats
            continue
        n, m = pair.sizes
        matching = np.where(rng.random(n) < 0.8, pair.truth, -1)
        swapped_rows = rng.permutation(n)[:2]
        matching[swapped_rows] = matching[swapped_rows[::-1]]
        predictions[tuple(ids)] = Prediction(pair, matching, 0, np.ones(n))
        graphs, _, _ = benchmark.get_data(ids, shuffle=False)
        orders = []
        for graph, point_set in zip(graphs, pair.sets, strict=True):
            points = [(keypoint["x"], keypoint["y"]) for keypoint in graph["kpts"]]
            orders.append(_order_rows(points, point_set.points))
        matrix = (matching[:, None] == np.arange(m)).astype(float)[np.ix_(*orders)]
        entries.append({"ids": ids, "cls": pair.category, "perm_mat": matrix})
    classes = sorted({entry["cls"] for entry in entries})
    expected = benchmark.eval(entries, classes)
    for metric in "recall", "f1":
        actual = compute_class_means(predictions.values(), metric)
        assert actual == pytest.approx({name: expected[name][metric] for name in classes})
    return len(entries)


def _order_rows(expected_points, points):
    """Return the row of `points` at each expected point. Both must hold the same points."""
    distances = np.linalg.norm(np.array(expected_points)[:, None] - points, axis=2)
    assert distances.shape == (len(points),) * 2 and distances.min(axis=1).max() < 1e-9
    return distances.argmin(axis=1)
