"""The default matcher on the kinds of input on which it was once confidently wrong, or silent."""

import numpy as np
import pytest

from benchmarks import hard_scenes, scenes
from hnn_lightning import MatchStatus, match
from hnn_lightning.data import Shapes
from hnn_lightning.geometry.transforms import make_rotation

# Each directory of reported inputs, with the arguments of `match` and the minimum recall.
REPORTED_CASES = {
    "clustered": ({}, 0.97),
    "sheared_particles": ({}, 0.65),
    "multiview_nuclei": ({"transform": "affine"}, 0.97),
    "plane_in_stack": ({"transform": "rigid"}, 0.9),
    "binary_descriptors": ({}, 0.9),
}


def assert_solved(result, truth, min_recall):
    is_correct = result.indices == truth
    assert is_correct[truth >= 0].mean() >= min_recall
    assert is_correct[result.scores > 0.9].mean() >= 0.97


def read_case(real_data, name):
    directory = real_data.parent / "cases" / "open" / name
    source, target, truth = (
        np.loadtxt(directory / f"{stem}.csv", delimiter=",", skiprows=1, ndmin=2)
        for stem in ("source", "target", "truth")
    )
    return source, target, truth[:, -1].astype(int)


@pytest.mark.slow
@pytest.mark.parametrize("name", hard_scenes.HARD_SCENES)
def test_match_solves_hard_scene(name):
    pair = hard_scenes.HARD_SCENES[name](np.random.default_rng(0))
    result = match(*pair.sets, transform=pair.assumptions.transform)
    assert_solved(result, pair.truth, 0.7 if name == "Sheared particles" else 0.9)


@pytest.mark.parametrize("name", REPORTED_CASES)
def test_match_solves_reported_case(name, real_data):
    source, target, truth = read_case(real_data, name)
    options, min_recall = REPORTED_CASES[name]
    if source.shape[1] > 3:
        options = {"features": (source[:, 2:], target[:, 2:])}
        source, target = source[:, :2], target[:, :2]
    assert_solved(match(source, target, **options), truth, min_recall)


@pytest.mark.parametrize("size", [8, 40, 300, 3000])
def test_match_all_gives_low_scores_to_unrelated_sets(size):
    source, target = np.random.default_rng(size).random((2, size, 2))
    result = match(source, target, match_all=True)
    assert sorted(result.indices) == list(range(size))
    assert result.scores.max() < (0.9 if size < 20 else 0.1)
    if size > 20:
        assert result.status == MatchStatus.NO_MATCH
        assert "match_all" not in result.notes[0]


@pytest.mark.slow
@pytest.mark.parametrize("options", [{}, {"match_all": True}, {"upright": True}])
def test_match_is_inverted_by_swapping_sets(options):
    pairs = Shapes(test_pairs=12).test_pairs()
    assert sum(len(pair.source) == len(pair.target) for pair in pairs) > 2
    for pair in pairs:
        forward = match(pair.source, pair.target, **options)
        backward = match(pair.target, pair.source, **options).swap_sets()
        np.testing.assert_array_equal(backward.indices, forward.indices)
        np.testing.assert_array_equal(backward.soft, forward.soft)
        assert backward.status == forward.status


@pytest.mark.parametrize("make_pair", [scenes.make_lattice_window, scenes.make_rings])
@pytest.mark.parametrize("seed", [0, 1])
def test_known_matches_settle_symmetric_pattern(make_pair, seed):
    pair = make_pair(np.random.default_rng(seed))
    rows = np.flatnonzero(pair.truth >= 0)[:2]
    result = match(*pair.sets, known_matches=np.column_stack([rows, pair.truth[rows]]))
    assert_solved(result, pair.truth, 0.9)
    assert result.status == MatchStatus.UNIQUE


def test_one_known_match_settles_square():
    square = [[0, 0], [1, 0], [1, 1], [0, 1]]
    assert match(square, square, known_matches=[(0, 1)]).indices.tolist() == [1, 2, 3, 0]


@pytest.mark.slow
def test_match_with_affine_transform_matches_deformed_objects():
    pairs = [pair for pair in Shapes(test_pairs=30).test_pairs() if min(pair.sizes) > 9]

    def count_correct(transform):
        results = (match(*pair.sets, upright=True, transform=transform) for pair in pairs)
        return sum(
            ((result.indices == pair.truth) & (pair.truth >= 0)).sum()
            for result, pair in zip(results, pairs, strict=True)
        )

    assert count_correct("affine") > 0.9 * count_correct("smooth") > 100


@pytest.mark.parametrize("irregularity", [0, 0.05])
def test_match_ignores_descriptors_that_encode_position(irregularity):
    rng = np.random.default_rng(0)
    source = rng.normal(np.indices((5, 4)).reshape(2, -1).T - [2, 1.5], irregularity)
    target = rng.normal(source @ make_rotation(np.pi), 0.002)
    frequencies = rng.normal(0, 0.6, (2, 128))
    offset = rng.normal(0, 4, 128)
    features = [
        rng.normal(offset + np.sin(p @ frequencies + offset), 0.2) for p in (source, target)
    ]
    result = match(source, target, features=features)
    if irregularity:
        assert result.indices.tolist() == list(range(20))
    else:
        assert result.scores.max() < 0.9
