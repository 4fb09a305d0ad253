"""`match` and `match_batch`, with every method."""

import os
import shutil
import subprocess
import sys
import tracemalloc
from itertools import combinations, permutations

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays
from scipy.sparse import coo_array

from hnn_lightning import Match, Matcher, PointSet, match, match_batch
from hnn_lightning.core.assignment import solve_assignment
from hnn_lightning.core.description import Description
from hnn_lightning.geometry.transforms import Transform, make_rotation
from hnn_lightning.matchers.pretrained import BUNDLED_WEIGHTS
from hnn_lightning.matchers.registry import METHODS, SOLVERS
from hnn_lightning.models.weights import save_weights
from tests.support.pairs import DEGENERATE, get_coordinates, make_random_pair
from tests.support.plugins import Encoded
from tests.support.program import ROOT

SOURCE = np.random.default_rng(0).normal(size=(9, 2))
PERMUTATION = np.random.default_rng(1).permutation(9)
TARGET = (3 * SOURCE @ make_rotation(2) + 7)[PERMUTATION]
TRUTH = PERMUTATION.argsort()


def assert_valid_match(result, n, m, *, complete=True):
    is_matched = result.indices >= 0
    columns = result.indices[is_matched]
    assert result.indices.shape == result.scores.shape == (n,)
    assert result.soft.shape == (n, m)
    assert len(set(columns)) == len(columns)
    assert result.indices.max() < m
    if complete:
        assert len(columns) == min(n, m)
    assert ((result.soft >= 0) & (result.soft <= 1 + 1e-6)).all()
    assert not result.scores[~is_matched].any()
    expected_scores = result.soft[is_matched, columns]
    np.testing.assert_allclose(result.scores[is_matched], expected_scores, atol=1e-6)


def build_network(class_path):
    return Description("net", f"hnn_lightning.models.{class_path}", {"core_steps": 2}).build()


def run_python(script, **options):
    return subprocess.check_output([sys.executable, "-c", script], text=True, **options)


@pytest.mark.parametrize("method", METHODS)
class TestEveryMethod:
    @pytest.mark.parametrize("scale", [1, 1e300, 1e-300])
    def test_match_recovers_truth_at_any_scale(self, method, scale):
        assert (match(SOURCE * scale, TARGET, method).indices == TRUTH).all()
        assert (match(SOURCE + 1e9, TARGET * scale, method).indices == TRUTH).all()

    def test_match_accepts_lists_tensors_and_larger_source(self, method):
        source, target = get_coordinates(make_random_pair(8, 10))
        forward = match(source.tolist(), torch.tensor(target, requires_grad=True), method)
        backward = match(target, source, method)
        assert_valid_match(backward, 10, 8, complete=method != "pretrained")
        np.testing.assert_allclose(backward.soft, forward.soft.T)

    def test_match_is_valid_on_degenerate_sets(self, method):
        for pair in DEGENERATE.values():
            assert_valid_match(match(*pair.sets, method, match_all=True), *pair.sizes)

    @pytest.mark.parametrize("d", [2, 3])
    @given(data=st.data())
    def test_match_is_valid_on_any_finite_input(self, method, d, data):
        values = st.one_of(st.integers(-2, 2), st.floats(allow_nan=False, allow_infinity=False))
        sets = arrays(float, st.tuples(st.integers(3, 7), st.just(d)), elements=values)
        source = data.draw(sets)
        target = data.draw(sets)
        assert_valid_match(match(source, target, method, match_all=True), len(source), len(target))

    def test_match_batch_equals_separate_calls(self, method):
        pairs = [make_random_pair(n, m, seed=n).sets for n, m in ((7, 9), (4, 4), (6, 6))]
        pairs.append((TARGET, SOURCE[:6]))
        sources, targets = zip(*pairs, strict=True)
        for result, pair in zip(match_batch(sources, targets, method), pairs, strict=True):
            np.testing.assert_allclose(result.soft, match(*pair, method).soft, atol=1e-3)

    def test_match_rejects_oversized_sets_before_allocating(self, method):
        points = np.zeros((100_001, 2))
        match(SOURCE, TARGET, method)  # keeps imports out of the measurement
        tracemalloc.start()
        with pytest.raises(ValueError, match="100001 x 100001 points"):
            match(points, points, method)
        _, peak_bytes = tracemalloc.get_traced_memory()
        tracemalloc.stop()
        assert peak_bytes < 10 * points.nbytes


def test_match_size_error_gives_memory_and_alternatives():
    points = np.random.default_rng(0).random((600, 2))
    with pytest.raises(ValueError, match=r"tm needs about [\d,.]+ GB.*this size: pretrained, hgm$"):
        match(points, points, "tm")


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"source": [[0, 1], [np.nan, 1], [2, 2]]}, "source has NaN in row 1"),
        ({"target": [[0, 1], [1, 1], [2, -np.inf]]}, "target has infinity in row 2"),
        ({"source": np.ones((5, 3))}, "the source has 3-D points and the target has 2-D"),
        ({"source": np.ones((5, 4))}, r"\(n, 2\) or both \(n, 3\).*\(5, 4\)"),
        ({"source": np.ones(14)}, r"source: expected shape \(n, 2\) or \(n, 3\), got \(14,\)"),
        ({"source": [[0, 1], [1], [2, 2]]}, "regular shape"),
        ({"source": SOURCE * 1j}, "real numbers"),
        ({"target": SOURCE[:2]}, "target has 2 points.*at least 3"),
        ({"method": "rwhm"}, "unknown method 'rwhm'.*rrwhm"),
        ({"method": None}, "method"),
        ({"method": __file__}, "not a weights file"),
        ({"seed": -1}, "seed must be"),
        ({"order": 4}, "rrwhm has no setting order"),
        ({"method": "hgm", "order": 5}, "order=5: must be 2, 3 or 4"),
        ({"method": "hgm", "order": 4, "source": SOURCE[:3]}, "at least 4 points"),
        ({"method": "hgm", "matches": 10}, "cannot make matches=10"),
        ({"method": "pretrained", "device": "gpu7"}, "device"),
        ({"method": "pretrained", "affinity": ([[0, 1, 2]], [1])}, "affinity is for the solvers"),
        ({"affinity": ([[0, 1, 2, 3]], [1])}, "order up to 3, got order 4"),
        ({"affinity": ([[0, 1, 81]], [1])}, "from 0 to 80"),
        ({"affinity": np.ones((2, 2))}, "a dense affinity must be"),
        ({"affinity": ([[0, 1, 2]], [-1])}, "negative"),
        ({"affinity": coo_array(np.ones((2, 2, 2)))}, "81 entries"),
    ],
)
def test_match_error_names_invalid_argument(arguments, message):
    defaults = {"source": SOURCE, "target": TARGET, "method": "rrwhm"}
    with pytest.raises(ValueError, match=message):
        match(**defaults | arguments)


@pytest.mark.parametrize("method", SOLVERS)
@pytest.mark.parametrize("truth", [[3, 0, 5, 1, 2], [2, -1, 0, 3, -1, 1]])
def test_match_accepts_every_sparse_affinity_format(method, truth):
    rng = np.random.default_rng(0)
    n = len(truth)
    m = max(truth) + 1
    order = 2 if method == "sm" else 3
    true_nodes = [i * m + j for i, j in enumerate(truth) if j >= 0]
    clutter = {tuple(sorted(rng.choice(n * m, order, replace=False))): 0.05 for _ in range(40)}
    weights = clutter | dict.fromkeys(combinations(true_nodes, order), 5.0)
    expected = match(n, m, method, affinity=(list(weights), list(weights.values())))
    assert expected.indices.tolist() == truth

    symmetric = {key: weight for nodes, weight in weights.items() for key in permutations(nodes)}
    indices = np.transpose(list(symmetric))
    values = list(symmetric.values())
    shape = (n * m,) * order
    tensor = torch.sparse_coo_tensor(indices, values, shape, check_invariants=True, dtype=float)
    for affinity in coo_array((values, tuple(indices)), shape), tensor:
        np.testing.assert_allclose(match(n, m, method, affinity=affinity).soft, expected.soft)
    assert_valid_match(match(n, m, method, affinity=(np.zeros((0, order)), [])), n, m)


def test_match_with_affinity_counts_points_of_point_sets():
    result = match(PointSet(SOURCE), PointSet(TARGET), "rrwhm", affinity=np.eye(9)[TRUTH])
    assert (result.indices == TRUTH).all()
    assert result.residuals.max() < 1e-6


@pytest.mark.parametrize("class_path", ["hnn.HNN", "factored.Factored"])
def test_match_accepts_weights_file_as_method(class_path, tmp_path):
    network = build_network(class_path).eval()
    pair = make_random_pair(5, 7)._replace(seed=0)
    save_weights(tmp_path / "weights", network)
    expected = network(network.prepare([pair]))[-1, 0].softmax(-1).detach()
    for scale in 1, 1e200:
        result = match(pair.source * scale, pair.target, tmp_path / "weights")
        np.testing.assert_allclose(result.soft, expected, atol=1e-5)


@pytest.mark.parametrize("model", ["pretrained", "hnn.HNN", "factored.Factored"])
def test_match_is_isolated_from_torch_global_state(model, tmp_path):
    # Loaded networks are cached by path, so the copy is first loaded under the changed state.
    original_path = tmp_path / "original"
    copy_path = tmp_path / "copy"
    if model == "pretrained":
        shutil.copy(BUNDLED_WEIGHTS[2], original_path)
    else:
        save_weights(original_path, build_network(model))
    shutil.copy(original_path, copy_path)
    source, target = get_coordinates(make_random_pair(7, 9))
    rng_state = torch.get_rng_state()
    expected = match(source, target, original_path).soft
    assert torch.equal(torch.get_rng_state(), rng_state)
    torch.set_default_dtype(torch.float64)
    try:
        with torch.inference_mode():
            results = [match(source, target, path).soft for path in (original_path, copy_path)]
    finally:
        torch.set_default_dtype(torch.float32)
    results.append(match(source, target, copy_path).soft)
    for actual in results:
        np.testing.assert_array_equal(actual, expected)


class FeatureMatcher(Matcher):
    """Matches by the dot product of features, and reports a translation by 1 along x."""

    dimensions = (2, 3)
    needs_features = True

    def assign(self, pairs, inputs):
        softs = [pair.source_set.features @ pair.target_set.features.T for pair in pairs]
        translation = Transform(np.eye(4) + np.eye(4, k=3))
        return [Match.of(soft, solve_assignment(soft), fitted=translation) for soft in softs]


def test_match_inverts_custom_matcher_transform_for_larger_source():
    points = np.random.default_rng(0).random((5, 3))
    features = np.eye(5)
    source = PointSet(points, features)
    target = source.select([4, 0, 2])
    result = match(source, target, FeatureMatcher())
    assert result.indices.tolist() == [1, -1, 2, -1, 0]
    assert not result.transform.mirrored
    np.testing.assert_allclose(result.transform(points), points - [1, 0, 0])
    for invalid_source, message in (
        (points, "needs features"),
        (PointSet(points[:, :2], features), "source has 2-D points"),
        (PointSet(points, features[:4]), "5 points and 4 rows of features"),
    ):
        with pytest.raises(ValueError, match=message):
            match(invalid_source, target, FeatureMatcher())


def test_match_uses_evaluation_mode_and_restores_training_mode():
    network = Encoded(torch.nn.Linear(2, 4))
    expected = match(SOURCE, TARGET, network).soft
    assert (match(SOURCE, TARGET, network).soft == expected).all()
    assert network.training
    assert network.dropout.training
    np.testing.assert_allclose(match(SOURCE, TARGET, network.double()).soft, expected, atol=1e-5)


@pytest.mark.parametrize(("method", "unused_module"), [("pretrained", "numba"), ("hgm", "torch")])
def test_match_imports_no_framework(method, unused_module):
    call = f"hnn_lightning.match(*[[[0, 0], [1, 0], [0, 2]]] * 2, {method!r})"
    modules = run_python(f"import sys, hnn_lightning; {call}; print(*sys.modules)").split()
    assert not {"pytorch_lightning", "hydra", "wandb", unused_module} & set(modules)


@pytest.mark.slow
def test_compile_kernel_caches_for_read_only_package_and_detects_edits(tmp_path):
    package = tmp_path / "hnn_lightning"
    shutil.copytree(ROOT / "hnn_lightning", package, ignore=shutil.ignore_patterns("__pycache__"))
    for directory in [path.parent for path in package.rglob("__init__.py")]:
        (directory / "__pycache__").touch()  # unlike permissions, a file also blocks root
    script = (
        "import hnn_lightning, hnn_lightning.solvers.tm as tm\n"
        "hnn_lightning.match(*[[[0, 0], [1, 0], [0, 2]]] * 2, 'tm')\n"
        "print(len(tm._run_power_iteration.stats.cache_hits))"
    )

    def count_cache_hits(cache_directory):
        environment = os.environ | {"XDG_CACHE_HOME": str(cache_directory)}
        return int(run_python(script, cwd=tmp_path, env=environment))

    assert [count_cache_hits(tmp_path / "cache") for _ in range(2)] == [0, 1]
    with (package / "solvers" / "kernels.py").open("a") as file:
        file.write("EDITED = True\n")
    assert count_cache_hits(tmp_path / "cache") == 0
    assert count_cache_hits(package / "__pycache__" / "unwritable") == 0
