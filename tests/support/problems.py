"""Inputs for single stages of the estimator."""

import numpy as np

from hnn_lightning.core.pairs import Assumptions, PointPair
from hnn_lightning.estimation.global_refiner import refine_globally
from hnn_lightning.estimation.hypothesis import Proposal
from hnn_lightning.estimation.problem import Problem
from hnn_lightning.geometry.fitting import fit_linear


def make_problem(source, target, truth, **assumptions):
    """Return the problem of two sets, and `truth` in its indices."""
    pair = PointPair.of(source, target, np.asarray(truth), assumptions=Assumptions(**assumptions))
    return convert_pair(pair)


def convert_pair(pair):
    pair = pair.order_by_size()
    problem = Problem.from_pair(pair)
    truth = pair.truth[problem.source_copies.first_rows]
    return problem, np.where(truth >= 0, problem.target_copies.point_indices[truth], -1)


def make_proposal(problem, matching, count=12):
    """Return a proposal of the `count` matches nearest to the source's centre."""
    rows = problem.source.find_nearest(problem.source.centre, len(matching))[1]
    rows = rows[matching[rows] >= 0][:count]
    points = problem.source.points[rows], problem.target.points[matching[rows]]
    linear, _ = fit_linear("similarity", *points, np.ones(len(rows)))
    return Proposal(rows, matching[rows], linear, 10.0)


def make_hypothesis(problem, matching):
    return refine_globally(problem, make_proposal(problem, matching))


def make_lattice_problem(points, **assumptions):
    """Return a noisy copy's problem, and the hypotheses of rotations by 0 and 180 degrees."""
    target = points + np.random.default_rng(0).normal(0, 0.01, points.shape)
    problem, truth = make_problem(points, target, range(len(points)), **assumptions)
    cloud = problem.target
    rotated = cloud.points.max(axis=0) + cloud.points.min(axis=0) - cloud.points[truth]
    distances, columns = cloud.find_closest(rotated)
    rotated_180 = np.where(distances < 0.2 * cloud.spacing, columns, -1)
    return problem, make_hypothesis(problem, truth), make_hypothesis(problem, rotated_180)
