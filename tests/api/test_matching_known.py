"""`known_matches` in `match` and `match_batch`."""

import numpy as np
import pytest
from scipy.sparse import csr_array

from hnn_lightning import Match, Matcher, match, match_batch
from hnn_lightning.core.matcher import KNOWN_MATCH_METHODS
from hnn_lightning.geometry.transforms import make_rotation
from hnn_lightning.matchers.registry import SOLVERS
from hnn_lightning.models import HNN

POINTS = np.random.default_rng(0).normal(size=(5, 2))


def make_polygon(vertex_count):
    angles = 2 * np.pi * np.arange(vertex_count) / vertex_count
    return np.column_stack([np.cos(angles), np.sin(angles)])


class IdentityMatcher(Matcher):
    """Claims to use known matches, but always matches point i to point i."""

    accepts_known_matches = True

    def __init__(self, convert=np.asarray):
        self.convert = convert

    def assign(self, pairs, inputs):
        softs = [self.convert(0.1 + 0.4 * np.eye(*pair.sizes)) for pair in pairs]
        return [Match.of(soft, np.arange(soft.shape[0])) for soft in softs]


@pytest.mark.parametrize("vertex_count", [4, 9])
@pytest.mark.parametrize("method", SOLVERS)
def test_known_matches_settle_regular_polygon(method, vertex_count):
    source = make_polygon(vertex_count)
    rows = [0, 1] if method == "sm" else [0]  # distances leave the reflection open
    for shift in range(vertex_count):
        expected = np.roll(np.arange(vertex_count), shift)
        known_matches = [(row, expected[row]) for row in rows]
        result = match(source, source @ make_rotation(1), method, known_matches=known_matches)
        assert result.indices.tolist() == expected.tolist()
        assert (result.scores[rows] == 1).all()


@pytest.mark.parametrize("method", SOLVERS)
def test_known_matches_select_among_optima_of_affinity(method):
    # Both (0, 1), (1, 2), (2, 0) and, with a higher weight, (0, 0), (1, 1), (3, 2).
    affinity = [[1, 5], [5, 6], [1, 6], [0, 4], [4, 11], [0, 11]], [1, 1, 1, 2, 2, 2]
    assert match(4, 3, method, affinity=affinity).indices.tolist() == [0, 1, -1, 2]
    result = match(4, 3, method, affinity=affinity, known_matches=[(0, 1)])
    assert result.indices.tolist() == [1, 2, 0, -1]


def test_known_matches_count_towards_hgm_match_count():
    result = match(POINTS, POINTS, "hgm", matches=2, known_matches=[(0, 3)])
    assert result.indices[0] == 3 and (result.indices >= 0).sum() == 2


@pytest.mark.parametrize("convert", [np.asarray, csr_array])
def test_known_matches_replace_contradicting_matches(convert):
    matcher = IdentityMatcher(convert)
    result = match(POINTS, POINTS[:4], matcher, known_matches=[(0, 1), (0, 1)])
    assert result.indices.tolist() == [1, -1, 2, 3, -1]
    assert result.scores.tolist() == [1, 0, 0.5, 0.5, 0]
    assert result.soft[0].tolist() == [0, 1, 0, 0] and result.soft[:, 1].sum() == 1
    result = match(POINTS, POINTS, matcher, known_matches=[(0, 1)], match_all=True)
    assert result.indices.tolist() == [1, 0, 2, 3, 4]
    assert result.scores.tolist() == [1, 0.1, 0.5, 0.5, 0.5]


def test_match_batch_takes_known_matches_of_each_pair():
    sets = [POINTS] * 3
    results = match_batch(sets, sets, IdentityMatcher(), known_matches=[None, [(0, 4)], []])
    assert [result.indices[0] for result in results] == [0, 4, 0]
    with pytest.raises(ValueError, match="known_matches must have 3 entries, got 1"):
        match_batch(sets, sets, "sm", known_matches=[[(0, 4)]])
    with pytest.raises(ValueError, match=r"known_matches\[2\]: a target index"):
        match_batch(sets, sets, "sm", known_matches=[None, None, [(0, 5)]])


@pytest.mark.parametrize(
    ("known_matches", "message"),
    [
        ((0, 1), r"shape \(k, 2\), got \(2,\)"),
        ([(5, 0)], "source index must be an integer from 0 to 4, got 5"),
        ([(0, -1)], "target index must be an integer from 0 to 3, got -1"),
        ([(0.5, 1)], "got 0.5"),
        ([(np.nan, 1)], "got nan"),
        ([("eye", 1)], "known_matches must be an array of real numbers"),
        ([(0, 1), (0, 2)], r"\(0, 1\) and \(0, 2\) both match source point 0"),
        ([(0, 1), (3, 1)], "both match target point 1"),
    ],
)
def test_known_matches_error_names_invalid_value(known_matches, message):
    with pytest.raises(ValueError, match=message):
        match(POINTS, POINTS[:4], "sm", known_matches=known_matches)


def test_known_matches_are_refused_by_other_methods():
    assert KNOWN_MATCH_METHODS.split(", ") == ["pretrained", *SOLVERS, "faq"]
    with pytest.raises(ValueError, match=f"HNN does not support .*{KNOWN_MATCH_METHODS}"):
        match(POINTS, POINTS, HNN(), known_matches=[(0, 1)])
