"""`match_many`: consistent labels for many sets."""

import subprocess
import sys
from itertools import combinations

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays

from benchmarks.many import compute_pairwise_f1
from hnn_lightning import Match, Matcher, match_batch, match_many
from hnn_lightning.core.assignment import solve_assignment
from hnn_lightning.geometry.transforms import sample_rotation
from hnn_lightning.matchers import parallel
from tests.support.program import ROOT


def make_sets(set_count, d=2, *, landmarks=16, missing=2, outliers=2, noise=0.005, max_angle=np.pi):
    """Return noisy copies of one shape in random poses, outliers last, and their true labels."""
    rng = np.random.default_rng(0)
    shape = rng.normal(size=(landmarks, d))
    sets = []
    truths = []
    for _ in range(set_count):
        rows = rng.permutation(landmarks)[missing:]
        inliers = shape[rows] + rng.normal(0, noise, (len(rows), d))
        points = np.vstack([inliers, rng.normal(size=(outliers, d))])
        points = points @ sample_rotation(d, rng, max_angle)
        sets.append(points * rng.uniform(0.5, 2) + rng.normal(size=d))
        truths.append(np.append(rows, [-1] * outliers).astype(int))
    return sets, truths


@pytest.mark.parametrize("d", [2, 3])
@pytest.mark.parametrize("method", ["pretrained", "rrwhm"])
def test_match_many_labels_inliers_and_excludes_unrelated_set(method, d):
    sets, truths = make_sets(8, d)
    unrelated = np.random.default_rng(9).normal(size=(16, d))
    result = match_many([unrelated, *sets], method)
    assert compute_pairwise_f1(truths, result.labels[1:]) > 0.99
    assert result.mean_shape.shape == (16, d)
    assert (result.labels[0] == -1).all()
    assert result.transforms[0] is None
    assert not result.scores[0].any()
    assert "sets[0]" in result.notes[-1]
    for index, points in enumerate(sets, 1):
        labels = result.labels[index]
        assert (labels[-2:] == -1).all()
        assert result.scores[index][:-2].min() > 0.5
        errors = result.transforms[index](points[:-2]) - result.mean_shape[labels[:-2]]
        np.testing.assert_allclose(np.linalg.norm(errors, axis=1), result.residuals[index][:-2])
        assert np.abs(errors).max() < 0.05
    np.testing.assert_allclose(result.transforms[1](sets[0]), sets[0], atol=0.03)


def test_match_many_finds_rare_landmark_and_mirrored_set():
    sets, truths = make_sets(9, missing=0, outliers=0)
    for index in range(2, 9):  # only the first two sets keep landmark 0
        keep_mask = truths[index] > 0
        sets[index] = sets[index][keep_mask]
        truths[index] = truths[index][keep_mask]
    sets[4] = sets[4] * (-1, 1)
    result = match_many(sets)
    assert compute_pairwise_f1(truths, result.labels) == 1
    mirrored = [transform.mirrored for transform in result.transforms]
    assert mirrored == [index == 4 for index in range(9)]


def test_match_many_joins_drifting_series():
    rng = np.random.default_rng(0)
    scene = np.column_stack([np.sort(rng.uniform(0, 20, 200)), rng.uniform(0, 3, 200)])
    truths = [np.arange(start, start + 50) for start in range(0, 151, 15)]
    sets = [scene[rows] @ sample_rotation(2, rng) + rng.normal(0, 1e-3, (50, 2)) for rows in truths]
    result = match_many(sets, transform="rigid")
    assert compute_pairwise_f1(truths, result.labels) > 0.99
    assert np.nanmax(np.concatenate(result.residuals)) < 0.02


@pytest.mark.slow
def test_match_many_outperforms_pairwise_matching_under_noise():
    sets, truths = make_sets(12, landmarks=10, missing=0, outliers=3, noise=0.08, max_angle=0.1)
    pairs = list(combinations(range(12), 2))

    def compute_accuracy(matchings):
        is_correct = [
            (truths[b][indices] == truths[a]) & (indices >= 0)
            for (a, b), indices in zip(pairs, matchings, strict=True)
        ]
        return np.array(is_correct)[:, :10].mean()

    result = match_many(sets, upright=True)
    matches = match_batch([sets[a] for a, _ in pairs], [sets[b] for _, b in pairs], upright=True)
    multiway_accuracy = compute_accuracy(result.indices(a, b) for a, b in pairs)
    pairwise_accuracy = compute_accuracy(match.indices for match in matches)
    assert multiway_accuracy > max(0.85, pairwise_accuracy + 0.05)


def test_match_many_accepts_two_sets():
    sets, truths = make_sets(2)
    assert compute_pairwise_f1(truths, match_many(sets).labels) == 1


def test_match_many_abstains_on_unrelated_sets():
    result = match_many(np.random.default_rng(0).normal(size=(4, 25, 3)))
    assert (np.array(result.labels) == -1).all()
    assert result.mean_shape.shape == (0, 3)
    assert result.transforms == [None] * 4
    assert "chance" in result.notes[0]


@pytest.mark.parametrize("method", ["pretrained", "sm"])
@given(data=st.data(), d=st.sampled_from([2, 3]), match_all=st.booleans())
def test_match_many_is_valid_on_any_finite_input(method, data, d, match_all):
    values = st.one_of(st.integers(-2, 2), st.floats(-1e100, 1e100))
    points = arrays(float, st.tuples(st.integers(3, 6), st.just(d)), elements=values)
    sets = data.draw(st.lists(points, min_size=2, max_size=3))
    result = match_many([*sets, sets[0]], method, match_all=match_all, progress=False)
    assert np.isfinite(result.mean_shape).all()
    assert (np.bincount(np.concatenate(result.labels) + 1)[1:] >= 2).all()
    for labels, scores in zip(result.labels, result.scores, strict=True):
        assert len(set(labels[labels >= 0])) == (labels >= 0).sum()
        assert labels.max() < len(result.mean_shape)
        assert ((scores >= 0) & (scores <= 1)).all()


class NearestNeighbourMatcher(Matcher):
    pair_count = 0

    def assign(self, pairs, inputs):
        self.pair_count += len(pairs)
        matches = []
        for pair in pairs:
            kernel = np.exp(-((pair.source[:, None] - pair.target) ** 2).sum(-1))
            matches.append(Match.of(kernel / kernel.sum(1)[:, None], solve_assignment(kernel)))
        return matches


@pytest.mark.slow
def test_match_many_pair_count_grows_linearly():
    rng = np.random.default_rng(0)
    shape = 9 * rng.normal(size=(6, 2))
    for set_count in 30, 90:
        truths = [rng.permutation(6) for _ in range(set_count)]
        matcher = NearestNeighbourMatcher()
        result = match_many([shape[rows] for rows in truths], matcher)
        assert compute_pairwise_f1(truths, result.labels) == 1
        assert matcher.pair_count <= 6 * set_count


@pytest.mark.parametrize(
    ("sets", "options", "message"),
    [
        ([np.eye(4, 2)], {}, "2 to 10,000 sets, got 1"),
        ([np.eye(4, 2), np.eye(4, 2), np.eye(4, 3)], {}, r"sets\[0\] has 2-D .*sets\[2\] has 3-D"),
        ([np.eye(4, 2), np.full((4, 2), np.nan)], {}, r"sets\[1\] has NaN"),
        ([np.eye(4, 2)] * 3, {"mirror": True}, "mirror images"),
    ],
)
def test_match_many_error_names_invalid_argument(sets, options, message):
    with pytest.raises(ValueError, match=message):
        match_many(sets, **options)


@pytest.mark.slow
def test_match_many_workers_need_no_main_guard_and_equal_serial_run(tmp_path, monkeypatch):
    (tmp_path / "script.py").write_text(f"""
import sys
sys.path.insert(0, {str(ROOT)!r})
import numpy as np
from hnn_lightning.api import matching
from hnn_lightning.matchers import parallel
from tests.multiway.test_labelling import make_sets
parallel.WORKER_STARTUP_SECONDS = 0
matching.count_usable_cores = lambda: 2
np.save("labels.npy", matching.match_many(make_sets(10, noise=0.05)[0]).labels)
assert "joblib" in sys.modules
""")
    process = subprocess.run(
        [sys.executable, "script.py"], cwd=tmp_path, capture_output=True, text=True
    )
    assert process.returncode == 0, process.stderr
    assert "Matching: 100%" in process.stderr
    monkeypatch.setattr(parallel, "WORKER_STARTUP_SECONDS", np.inf)
    expected = match_many(make_sets(10, noise=0.05)[0], progress=False)
    np.testing.assert_equal(np.load(tmp_path / "labels.npy"), expected.labels)


@pytest.mark.parametrize("options", [{"method": "rrwhm"}, {"match_all": True}])
def test_match_many_keeps_labels_despite_displaced_point_and_noisy_landmarks(options):
    rng = np.random.default_rng(0)
    shape = rng.normal(size=(20, 2))
    noise = np.where(np.arange(20) < 3, 0.04, 0.005)[:, None]
    sets = [shape + noise * rng.normal(size=shape.shape) for _ in range(6)]
    sets[2][10] += 0.08
    result = match_many([*sets, rng.normal(size=(20, 2))], **options)
    assert (np.array(result.labels[:6]) != np.arange(20)).sum() <= 1
    assert (result.labels[6] < 0).all()


@pytest.mark.slow
@pytest.mark.parametrize("lattice_shape", [(4, 4), (3, 4), (2, 2), (3, 3, 3)])
def test_match_many_is_not_confident_on_symmetric_lattice(lattice_shape):
    rng = np.random.default_rng(2)
    d = len(lattice_shape)
    lattice = np.indices(lattice_shape).reshape(d, -1).T
    missing_count = 1 if len(lattice) > 12 else 0
    truths = [rng.permutation(len(lattice))[missing_count:] for _ in range(5)]
    sets = [lattice[rows] + rng.normal(0, 0.01, (len(rows), d)) for rows in truths]
    result = match_many([points @ sample_rotation(d, rng) for points in sets])
    for truth, scores in zip(truths, result.scores, strict=True):
        is_centre = (lattice[truth] == lattice.mean(axis=0)).all(axis=1)
        assert (scores[~is_centre] < 0.9).all()


@pytest.mark.slow
def test_match_many_labels_group_with_largest_set_count():
    sets, truths = make_sets(4)
    large_set = np.random.default_rng(1).normal(size=(120, 2))
    result = match_many([large_set, large_set, *sets])
    assert compute_pairwise_f1(truths, result.labels[2:]) == 1
    assert result.transforms[:2] == [None, None]
