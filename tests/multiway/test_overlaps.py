"""`match_many` on sets that overlap only in part, and its search for overlaps."""

import numpy as np
import pytest

from benchmarks.many import compute_pairwise_f1
from hnn_lightning import Match, Matcher, match_many
from hnn_lightning.multiway import pairing
from tests.support.mosaics import make_mosaic


class IdMatcher(Matcher):
    """Matches equal ids, given as features, if at least 8 are common. Some pairs get 4 errors."""

    dimensions = (2, 3)
    pair_count = 0

    def __init__(self, error_rate=0.0):
        self.error_rate = error_rate
        self.rng = np.random.default_rng(0)

    def assign(self, pairs, inputs):
        self.pair_count += len(pairs)
        matches = []
        for pair in pairs:
            is_equal = pair.source_set.features == pair.target_set.features.T
            if is_equal.sum() < 8:
                is_equal[:] = False
                is_equal[range(4), range(4)] = self.rng.random() < self.error_rate
            indices = np.where(is_equal.any(axis=1), is_equal.argmax(axis=1), -1)
            matches.append(Match.of(0.99 * is_equal, indices, is_calibrated=True))
        return matches


@pytest.mark.slow
def test_match_many_completes_shuffled_mosaic():
    tiles, truths = make_mosaic((3, 5), seed=10)
    result = match_many(tiles, transform="translation")
    assert compute_pairwise_f1(truths, result.labels) == 1
    assert np.nanmax(np.concatenate(result.residuals)) < 1.5
    assert not result.notes


@pytest.mark.parametrize(
    ("shape", "transform", "overlap"),
    [
        ((6, 6), "translation", 0.3),
        ((1, 30), "rigid", 0.3),
        ((5, 5), "similarity", 0.65),
        ((5, 5), "affine", 0.3),
        ((3, 3, 3), "smooth", 0.3),
    ],
)
def test_match_many_joins_small_overlaps_and_notes_unrelated_set(shape, transform, overlap):
    tiles, truths = make_mosaic(shape, 10, transform, overlap=overlap)
    unrelated = np.random.default_rng(0).random((40, len(shape)))
    ids = [*truths, -1 - np.arange(40)]
    result = match_many([*tiles, unrelated], IdMatcher(), features=ids, transform=transform)
    assert compute_pairwise_f1(truths, result.labels[:-1]) == 1
    (note,) = result.notes
    assert f"have no labels: sets[{len(tiles)}]." in note


@pytest.mark.parametrize("transform", ["translation", "similarity"])
def test_match_many_drops_chance_matches_between_distant_tiles(transform):
    tiles, truths = make_mosaic((5, 5), 10, transform)
    result = match_many(tiles, IdMatcher(error_rate=0.03), features=truths, transform=transform)
    assert compute_pairwise_f1(truths, result.labels) == 1


def test_match_many_samples_repeated_sets_in_search():
    rng = np.random.default_rng(0)
    shapes = rng.normal(size=(2, 10, 2))
    groups = (np.arange(120) % 3 == 0).astype(int)
    ids = [10 * group + np.arange(10) for group in groups]
    matcher = IdMatcher()
    result = match_many(shapes[groups], matcher, features=ids, transform="translation")
    assert [labels.max() >= 0 for labels in result.labels] == (groups == 0).tolist()
    assert matcher.pair_count < 8 * len(groups)  # all pairs between the groups would add 27 per set


def test_match_many_bounds_search_among_unrelated_sets(monkeypatch):
    monkeypatch.setattr(pairing, "MAX_PAIRS_PER_SET", 10)
    sets = np.random.default_rng(0).normal(size=(60, 8, 2))
    matcher = IdMatcher()
    result = match_many(sets, matcher, features=np.arange(480).reshape(60, 8))
    assert matcher.pair_count // len(sets) == 10
    assert not len(result.mean_shape)
