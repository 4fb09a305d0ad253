"""The conditions under which the estimator runs its costly stages."""

import numpy as np
import pytest

from benchmarks.scenes import make_deformed_pair, make_warped_scene
from hnn_lightning import MatchStatus, match
from hnn_lightning.estimation import proposals
from hnn_lightning.matchers.pretrained.bundled import BundledMatcher


class RecordingMatcher(BundledMatcher):
    """Records whether each run of the network starts from mirrored poses."""

    def __init__(self):
        super().__init__()
        self.parities = []

    def run_network(self, inputs):
        self.parities += [bool(np.linalg.det(pair.poses[0].linear) < 0) for pair in inputs]
        return super().run_network(inputs)


@pytest.mark.parametrize("mirrored", [False, True])
def test_mirrored_run_is_skipped_only_for_certain_handedness(mirrored):
    pair = make_deformed_pair(30, seed=0)
    matcher = RecordingMatcher()
    result = match(pair.source, pair.target * (-1 if mirrored else 1, 1), matcher)
    assert matcher.parities == ([False, True] if mirrored else [False])
    assert result.mirrored == mirrored
    assert (result.indices == pair.truth).mean() > 0.9


def test_match_all_runs_network_for_locally_displaced_points():
    rng = np.random.default_rng(6)
    points = rng.random((30, 2))
    parallax = rng.normal(0, 0.004, (30, 1)) * (1, 0)
    target = points + parallax + rng.normal(0, 0.002, points.shape)
    matcher = RecordingMatcher()
    match(points[:22], target, matcher, match_all=True)
    assert matcher.parities == []
    target[:2, 0] += 0.1
    result = match(points[:22], target, matcher, match_all=True)
    assert matcher.parities == [False]
    assert result.indices.tolist() == list(range(22))


def test_match_all_leaves_ambiguous_pattern_to_geometry():
    angles = np.arange(12) * np.pi / 6
    ring = np.column_stack([np.cos(angles), np.sin(angles)])
    matcher = RecordingMatcher()
    result = match(np.vstack([ring, (2, 0)]), np.vstack([ring, (0, 0)]), matcher, match_all=True)
    assert result.status == MatchStatus.AMBIGUOUS
    assert matcher.parities == []
    assert result.scores.max() < 0.5


@pytest.mark.parametrize("size", [300, 1000])
def test_search_skips_slow_generators_after_solving_warped_scene(size, monkeypatch):
    problems = []
    monkeypatch.setattr(proposals, "SLOW_GENERATORS", (lambda p: problems.append(p) or [],))
    pair = make_warped_scene(size, seed=1)
    assert (match(*pair.sets).indices == pair.truth).mean() > 0.97
    assert not problems
