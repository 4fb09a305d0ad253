"""The noise model: match probabilities and a likelihood ratio, given predicted positions."""

import dataclasses

import numpy as np

from hnn_lightning.arrays import Indices, Points, Reals
from hnn_lightning.core.appearance import score_appearance
from hnn_lightning.core.assignment import compute_match_marginals
from hnn_lightning.estimation.hypothesis import Hypothesis
from hnn_lightning.estimation.problem import Problem

CANDIDATE_COUNT = 5  # per source point
MIN_NOISE = 1e-6  # in spacings
LOW_NOISE = 0.02  # in spacings; below it, two candidates suffice
MAX_NOISE = 0.25  # in spacings, the standard deviation of the broadest mixture component
VIEW_RADIUS = 1.6  # in spacings from the nearest target point
CROP_PENALTY = 4.0  # the prior log odds against a partial overlap
# The narrow mixture components' variances, relative to the fitted one, and their prior weights.
NARROW_VARIANCES = np.array([0.3, 1, 3])
NARROW_WEIGHTS = np.array([0.15, 0.7, 0.15])
PRIOR_POINT_COUNT = 12  # the strength of the prior on the mixture weights
MAX_MIXTURE_POINTS = 600
FORCED_ODDS = 1e4  # that a point has a correspondence, under `match_all`


def evaluate_positions(
    problem: Problem, positions: Points, variance: Reals, neighbours: Indices | None = None
) -> Hypothesis:
    """Return the hypothesis of (n, d) predicted positions, with the identity as its `linear`.

    Errors follow a Gaussian scale mixture around `variance` (n,), whose weights are fitted together
    with the inlier ratio. With `neighbours`, (n, k) source indices, that ratio is local.
    """
    target = problem.target
    is_precise = np.median(variance) < (LOW_NOISE * np.median(target.spacing)) ** 2
    count = 2 if is_precise and not problem.match_all else CANDIDATE_COUNT
    distances, candidates = target.find_nearest(positions, count)
    nearest = candidates[:, 0]
    spacing = target.spacing[nearest]
    variance = variance + (MIN_NOISE * spacing) ** 2
    in_view = distances[:, 0] < VIEW_RADIUS * spacing
    noise = np.sqrt(np.median((variance / spacing**2)[in_view | ~in_view.any()]))

    broad_variances = np.geomspace(10, max(40, (MAX_NOISE / noise) ** 2), 3)
    variances = np.concatenate([NARROW_VARIANCES, broad_variances])[:, None] * variance
    exponents = np.minimum(distances.T[:, None] ** 2 / (2 * variances), 200)
    ratios = target.compute_peak_ratio(nearest, variances) * np.exp(-exponents)  # (c, 6, n)
    # A target point supports only the nearest of the positions around it.
    min_distances = np.full(len(target), np.inf)
    np.minimum.at(min_distances, nearest, distances[:, 0])
    is_nearest = distances[:, 0] == min_distances[nearest]
    sample = np.flatnonzero(in_view)
    sample = sample[:: 1 + len(sample) // MAX_MIXTURE_POINTS]
    weights, inlier_ratio = _fit_mixture(ratios[0][:, sample] * is_nearest[sample], broad_variances)
    ratios = (weights @ ratios).T

    nearest_ratios = ratios[:, 0] * is_nearest
    likelihoods = 1 - inlier_ratio + inlier_ratio * nearest_ratios
    total = np.log(likelihoods)[in_view].sum() - np.log(len(sample) + 1) / 2
    total += max(-CROP_PENALTY, (~in_view).sum() * np.log(1 - inlier_ratio))
    inliers = inlier_ratio * nearest_ratios / likelihoods

    # Only a target point without a correspondence of its own can be a coincidental neighbour.
    unmatched = 1 - np.bincount(nearest, inliers, len(target))
    matched_columns = nearest[inliers > 0.5]
    matched_points = target.points[matched_columns[:: 1 + len(matched_columns) // 100]]
    surroundings = target.find_nearest(matched_points, 7)[1][:, 1:]
    unmatched_fraction = (unmatched[surroundings].sum() + 6) / (surroundings.size + 12)
    prior = inlier_ratio
    background = max(unmatched_fraction, 0.1)
    if neighbours is not None:
        local_counts = inliers[neighbours].sum(axis=1, keepdims=True)
        prior = (local_counts + 2 * inlier_ratio) / (neighbours.shape[1] + 2)
        background = np.maximum(background, 1 - prior)
    odds = FORCED_ODDS if problem.match_all else prior / (1 - prior) / background
    marginals = compute_match_marginals(odds * ratios, candidates)
    return Hypothesis(
        positions=positions,
        candidates=candidates,
        probabilities=add_exchanges(marginals, ratios, candidates),
        in_view=in_view,
        linear=np.eye(problem.dimensions),
        log_likelihood_ratio=total,
        noise=noise,
        mean_log_ratio=inliers @ np.log(nearest_ratios + 1e-30) / (inliers.sum() + 1e-30),
        unmatched_fraction=unmatched_fraction,
    )


def _fit_mixture(ratios: Reals, broad_variances: Reals) -> tuple[Reals, float]:
    """Fit the component weights and the inlier ratio to (components, k) likelihood ratios by EM."""
    prior = PRIOR_POINT_COUNT * np.concatenate([NARROW_WEIGHTS, 0.3 * broad_variances**-1.5])
    is_broad = np.arange(len(prior)) >= len(NARROW_WEIGHTS)
    # A broad component must explain more than a few coincidental neighbours.
    penalties = is_broad * (1.5 + 0.002 * ratios.shape[1])
    weights = np.concatenate([NARROW_WEIGHTS, np.full(len(broad_variances), 0.03)])
    inlier_ratio = 0.7
    for _ in range(8):
        likelihoods = 1 - inlier_ratio + inlier_ratio * weights @ ratios
        counts = inlier_ratio * weights * (ratios @ (1 / likelihoods))
        inlier_ratio = (counts.sum() + 1) / (ratios.shape[1] + 2)
        weights = np.maximum(counts - penalties, 0) + prior
        weights /= weights.sum()
    return weights, float(inlier_ratio)


def add_exchanges(probabilities: Reals, ratios: Reals, candidates: Indices) -> Reals:
    """Add the probability that two points exchange matches, which belief propagation neglects.

    All arrays are (n, c); `ratios` are the candidates' likelihood ratios.
    """
    rows = np.arange(len(candidates))
    best = rows, probabilities.argmax(axis=1)
    best_ratios = ratios[best] + 1e-300
    best_columns = candidates[best]
    is_matched = probabilities[best] > 0.5
    owners = np.full(candidates.max() + 1, -1)
    owners[best_columns[is_matched]] = rows[is_matched]
    is_contested = (owners[candidates] >= 0) & (candidates != best_columns[:, None])
    first, ranks = np.nonzero(is_contested & (ratios > 1e-6 * best_ratios[:, None]))
    second = owners[candidates[first, ranks]]
    reverse_ratios = (ratios[second] * (candidates[second] == best_columns[first, None])).sum(1)
    odds = np.zeros_like(ratios)
    odds[first, ranks] = np.minimum(ratios[first, ranks] / best_ratios[first], 1e9)
    odds[first, ranks] *= np.minimum(reverse_ratios / best_ratios[second], 1e9)
    total_odds = odds.sum(axis=1)
    excess = (probabilities[best] - 1 / (1 + total_odds)).clip(min=0)
    probabilities = probabilities + odds * (excess / (total_odds + 1e-300))[:, None]
    probabilities[best] -= excess
    return probabilities


def add_appearance(problem: Problem, hypothesis: Hypothesis) -> Hypothesis:
    """Update the probabilities and the likelihood ratio by the points' features, if any."""
    if not problem.appearance:
        return hypothesis
    prior = hypothesis.probabilities
    candidates = hypothesis.candidates
    (gain,), (factors,) = score_appearance(
        prior[None], problem.appearance.compute_ratios(candidates)
    )
    unmatched = (1 - prior.sum(axis=1, keepdims=True)).clip(min=0)
    soft = prior * factors
    soft /= soft.sum(axis=1, keepdims=True) + unmatched + 1e-300
    soft /= np.maximum(np.bincount(candidates.ravel(), soft.ravel()), 1)[candidates]
    updated = dataclasses.replace(
        hypothesis,
        probabilities=soft,
        log_likelihood_ratio=hypothesis.log_likelihood_ratio + gain,
        appearance_gain=gain,
    )
    return updated if updated.match_count >= 3 else hypothesis
