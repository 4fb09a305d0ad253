"""A match's status and transforms, and the bookkeeping of a pair's known matches."""

import numpy as np
import pytest
from scipy.sparse import eye_array

from hnn_lightning import Match, MatchStatus, PointPair, match
from hnn_lightning.core.pairs import UNKNOWN
from hnn_lightning.geometry.transforms import make_rotation

POINTS = np.random.default_rng(0).normal(size=(30, 2))


def test_match_status_defaults_to_whether_any_point_is_matched():
    assert Match.of(np.eye(3), np.array([-1, 1, -1])).status is MatchStatus.UNIQUE
    assert Match.of(np.eye(3), np.full(3, -1)).status is MatchStatus.NO_MATCH
    ambiguous = Match.of(np.eye(3), np.full(3, -1), status=MatchStatus.AMBIGUOUS)
    assert ambiguous.swap_sets().status == "ambiguous"


def test_match_status_reports_symmetry_and_second_motion():
    ring = np.array([make_rotation(angle)[0] for angle in np.arange(12) * np.pi / 6])
    assert match(ring, ring @ make_rotation(1)).status is MatchStatus.AMBIGUOUS
    source = np.random.default_rng(0).random((200, 2))
    assert match(source, source + 1).status is MatchStatus.UNIQUE
    source[:80, 0] += 1
    target = np.vstack([source[:80] @ make_rotation(1) + 3, source[80:] + 0.1])
    assert match(source, target).status is MatchStatus.MULTIPLE_MOTIONS


def test_match_soft_refuses_to_exceed_memory():
    result = Match.of(eye_array(2_000_000, format="csr"), np.arange(2_000_000))
    with pytest.raises(ValueError, match=r"needs 32,000 GB.*use soft_storage"):
        _ = result.soft


def test_estimate_transform_fits_other_type_despite_wrong_matches():
    linear = np.array([[1.4, 0.3], [-0.1, 0.7]])
    pair = PointPair.of(POINTS, POINTS @ linear + 5)
    pair = pair._replace(assumptions=pair.assumptions._replace(transform="rigid"))
    result = Match.of(np.ones((30, 30)), np.array([1, 2, 0, *range(3, 30)]), pair=pair)
    np.testing.assert_allclose(result.estimate_transform("affine")(POINTS), pair.target, atol=1e-6)
    np.testing.assert_array_equal(
        result.estimate_transform("rigid").matrix, result.transform.matrix
    )
    with pytest.raises(ValueError, match="transform_type='shear': must be one of translation"):
        result.estimate_transform("shear")


def test_estimate_transform_needs_enough_matches():
    pair = PointPair.of(POINTS[:3], POINTS[:3] + 2)
    result = Match.of(np.eye(3), np.array([0, -1, -1]), pair=pair)
    assert result.estimate_transform("rigid") is None
    np.testing.assert_allclose(result.estimate_transform("translation")([0, 0]), [2, 2])


def test_point_pair_renumbers_known_matches():
    truth = np.array([3, 0, UNKNOWN, -1, 1])
    known_matches = np.array([[0, 3], [1, 0], [4, 1]])
    pair = PointPair.of(POINTS[:5], POINTS[:4], truth, known_matches=known_matches)
    assert pair.order_by_size().known_matches.tolist() == [[3, 0], [0, 1], [1, 4]]
    selected = pair.select(np.array([4, 2, 1, 3]), np.array([3, 2, 1]))
    assert selected.known_matches.tolist() == [[0, 2]]
    assert selected.truth.tolist() == [2, UNKNOWN, -1, -1]
    assert PointPair.of(POINTS, POINTS).swap_sets().known_matches.shape == (0, 2)
