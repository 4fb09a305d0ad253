"""Each proposal generator, on the input that it exists for."""

import itertools

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from benchmarks import hard_scenes, scenes
from hnn_lightning.estimation import proposals
from hnn_lightning.estimation.congruence import propose_congruent_simplices
from hnn_lightning.estimation.registration import register_sets
from hnn_lightning.geometry import transforms
from hnn_lightning.geometry.scale import standardise_points
from tests.support.problems import convert_pair, make_hypothesis, make_problem


def has_true_proposal(rounds, truth):
    """Return whether any round has a mostly correct proposal among its first six."""
    candidates = itertools.chain.from_iterable(proposals[:6] for proposals in rounds)
    return any((truth[p.rows] == p.columns).mean() > 0.7 for p in candidates)


@pytest.mark.parametrize(
    ("generator", "make_pair"),
    [
        (proposals.propose_from_neighbourhoods, scenes.make_mirror_image),
        (proposals.propose_from_moments, scenes.make_mirror_image),
        (proposals.propose_from_features, hard_scenes.make_binary_descriptors),
        (proposals.propose_from_clusters, hard_scenes.make_tight_clusters),
        (proposals.propose_under_affine_maps, hard_scenes.make_anisotropic_views),
        (propose_congruent_simplices, hard_scenes.make_plane_in_stack),
    ],
)
def test_generator_proposes_true_matches(generator, make_pair):
    problem, truth = convert_pair(make_pair(np.random.default_rng(0)))
    assert has_true_proposal(generator(problem), truth)


def test_propose_from_known_matches_locates_lattice_window():
    pair = scenes.make_lattice_window(np.random.default_rng(0))
    rows = np.flatnonzero(pair.truth >= 0)[::9][:3]
    known_matches = np.column_stack([rows, pair.truth[rows]])
    problem, truth = convert_pair(pair._replace(known_matches=known_matches))
    assert has_true_proposal(proposals.propose_from_known_matches(problem), truth)


def test_propose_residual_motion_finds_second_motion():
    source = np.random.default_rng(0).random((90, 2))
    target = np.vstack([source[:60] + 0.1, source[60:] @ transforms.make_rotation(0.3)])
    problem, truth = make_problem(source, target, range(90))
    is_first = problem.source_copies.first_rows < 60
    first_motion = make_hypothesis(problem, np.where(is_first, truth, -1))
    rounds = proposals.propose_residual_motion(problem, first_motion)
    assert has_true_proposal(rounds, np.where(is_first, -1, truth))


@given(st.integers(0, 999))
def test_register_sets_proposes_true_pose(seed):
    rng = np.random.default_rng(seed)
    source = standardise_points(rng.normal(size=(25, 3)) * (2, 1.3, 1))
    rotation = transforms.sample_rotation(3, rng)
    linear, _ = register_sets(source, source @ rotation, transforms.make_rotation_grid(3, 12), 4)
    assert transforms.compute_rotation_angle(linear @ rotation.T).min() < 0.15
    assert (np.linalg.det(linear) > 0).all()
