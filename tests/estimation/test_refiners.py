"""The refiners, and the search that collects their hypotheses."""

import numpy as np
import pytest

from benchmarks import scenes
from hnn_lightning.estimation.global_refiner import refine_globally
from hnn_lightning.estimation.network_refiner import NetworkOutput, convert_network_output
from hnn_lightning.estimation.options import DEFAULT_OPTIONS, EstimatorOptions
from hnn_lightning.estimation.problem import Problem
from hnn_lightning.estimation.proposals import propose_from_moments, propose_from_neighbourhoods
from hnn_lightning.estimation.search import Search
from hnn_lightning.estimation.symmetries import search_symmetry_orbit
from hnn_lightning.estimation.warp_refiner import has_correlated_residuals, refine_by_warp
from tests.support.problems import convert_pair, make_problem, make_proposal
from tests.support.transforms import sample_transform


@pytest.mark.parametrize(
    ("transform_type", "mirrored"), [("rigid", True), ("similarity", False), ("smooth", True)]
)
def test_search_finds_partial_overlap_in_3d(transform_type, mirrored):
    rng = np.random.default_rng(0)
    points = rng.uniform(-1, 1, (120, 3))
    true_type = "similarity" if transform_type == "smooth" else transform_type
    transform = sample_transform(true_type, 3, rng, mirrored=mirrored)
    target = transform(points[20:]) + rng.normal(0, 0.003, (100, 3))
    truth = [-1] * 20 + list(range(80))
    problem, truth = make_problem(points[:100], target, truth, transform=transform_type)
    search = Search(problem, EstimatorOptions())
    search.refine_proposals(next(propose_from_neighbourhoods(problem)), 6)
    (hypothesis,) = search.hypotheses  # the duplicates are merged
    np.testing.assert_array_equal(hypothesis.matches, truth)
    assert hypothesis.mirrored == mirrored


def test_refine_by_warp_follows_what_one_transform_misses():
    problem, truth = convert_pair(scenes.make_warped_scene(1000, 0))
    proposal = make_proposal(problem, truth)
    rigid = refine_globally(problem, proposal)
    warp = refine_by_warp(problem, proposal)
    assert has_correlated_residuals(problem, rigid)
    assert (warp.matches == truth).mean() > 0.97 > (rigid.matches == truth).mean()
    assert warp.log_likelihood_ratio > rigid.log_likelihood_ratio


@pytest.mark.parametrize(("shape", "symmetry_count"), [((6, 6), 4), ((5, 8), 2)])
def test_search_symmetry_orbit_finds_every_rotation(shape, symmetry_count):
    lattice = np.indices(shape).reshape(2, -1).T.astype(float)
    problem, truth = make_problem(lattice, lattice, range(len(lattice)), mirror=False)
    search = Search(problem, EstimatorOptions())
    (best,) = search.refine_proposals([make_proposal(problem, truth)], 1)
    search_symmetry_orbit(search, best)
    assert sum(h.match_count == len(lattice) for h in search.hypotheses) == symmetry_count


@pytest.mark.parametrize(("mirror", "expected"), [(None, [True]), (False, [])])
def test_convert_network_output_detects_folded_matching(mirror, expected):
    points = np.random.default_rng(0).normal(size=(10, 2))
    problem, truth = make_problem(points, points * (-1, 1), range(10), mirror=mirror)
    output = NetworkOutput(np.eye(10)[truth][None], np.ones(1), np.zeros(1))
    hypotheses = convert_network_output(problem, output, mirrored=False)
    assert [hypothesis.mirrored for hypothesis in hypotheses] == expected


def test_search_retries_stalled_transform_instead_of_slipping_on_lattice():
    pair = scenes.make_lattice(np.random.default_rng([1105, 9]), d=3).order_by_size()
    problem = Problem.from_pair(pair)
    truth = pair.truth[problem.source_copies.first_rows]
    truth = np.where(truth >= 0, problem.target_copies.point_indices[truth], -1)
    proposal = next(
        proposal
        for candidates in propose_from_moments(problem)
        for proposal in candidates
        if 0.9 < (truth[proposal.rows] == proposal.columns).mean() < 1
    )
    assert refine_globally(problem, proposal).match_count < 200
    (hypothesis,) = Search(problem, DEFAULT_OPTIONS[3]).refine_proposals([proposal], 1)
    np.testing.assert_array_equal(hypothesis.matches, truth)
