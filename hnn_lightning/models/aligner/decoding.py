"""Run the aligner's network on a pair, and discount its matching for the alternatives.

The network settles on one matching, even if others fit as well. Colour refinement reveals the exact
symmetries. A second run, which may not repeat the first, and a search from random starts reveal
approximate ones and coincidences.
"""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from scipy.sparse import csr_array
from scipy.special import betainc, betaln, expit

from hnn_lightning.arrays import Indices, Reals
from hnn_lightning.core.assignment import solve_assignment
from hnn_lightning.core.match import Match, MatchStatus
from hnn_lightning.core.pairs import PointPair, PointSet
from hnn_lightning.hypergraph.hashing import refine_colours
from hnn_lightning.models.aligner.alternatives import search_alternative
from hnn_lightning.models.aligner.expansions import get_hyperedges, list_attributes
from hnn_lightning.models.aligner.inputs import PairInput
from hnn_lightning.models.aligner.overlap import HyperedgeOverlap

MAX_SYMMETRY_BREAKS = 3  # arbitrary matches that `match_all` fixes, each at the cost of a run
# Hyperedges are not independent trials: a run that stops early loses a whole region of them.
MAX_TRIALS = 20
# Of the best run against a searched alternative. On validation pairs, lower odds cost recall.
SEARCH_PRIOR_ODDS = 3
ADVICE = "known_matches for nodes whose correspondence is certain, or features of the nodes"
NOTES = {
    MatchStatus.AMBIGUOUS: "Several matchings fit about equally well, as they do if a hypergraph "
    f"is symmetric. To decide, pass {ADVICE}.",
    MatchStatus.NO_MATCH: f"No matching stands out from chance. If there is one, pass {ADVICE}.",
}


class Run(NamedTuple):
    """The result of the network's steps."""

    probabilities: Reals  # (n, m)
    step_count: int

    @property
    def expected_count(self) -> float:
        """The expected number of correct matches."""
        return float(self.probabilities.max(axis=1).sum())


# Its arguments are the (k, 2) fixed matches, and any run whose matches are excluded.
RunNetwork = Callable[[Indices, Run | None], Run]


def estimate_match(pair: PointPair, inputs: PairInput, run_network: RunNetwork) -> Match:
    """Match the nodes whose probability is above 0.5 or, with `match_all`, every source node."""
    known = pair.known_matches
    probabilities, weight = _find_best_run(known, inputs, run_network)
    source_colours, target_colours = map(_compute_colours, pair.sets, known.T)
    soft = _average_rows(_average_rows(probabilities, source_colours).T, target_colours).T
    soft[~np.isin(np.arange(len(soft)), known[:, 0])] *= weight
    is_match = soft.max(axis=1) > 0.5 + 1e-6
    indices = np.where(is_match, soft.argmax(axis=1), -1)
    status = MatchStatus.UNIQUE if is_match.any() else MatchStatus.NO_MATCH
    is_symmetric = np.bincount(source_colours)[source_colours] > 1
    if (is_symmetric & ~is_match).mean() > 0.5 and probabilities.sum() > len(soft) / 2:
        status = MatchStatus.AMBIGUOUS
        if pair.assumptions.match_all:
            probabilities = _break_symmetries(probabilities, known, run_network)
    if pair.assumptions.match_all:
        indices = solve_assignment(probabilities)
    notes = (NOTES[status],) if status in NOTES else ()
    return Match.of(soft, indices, status=status, notes=notes, is_calibrated=True)


def _find_best_run(
    known: Indices, inputs: PairInput, run_network: RunNetwork
) -> tuple[Reals, float]:
    """Return the best run's probabilities, and its weight against the closest alternative.

    An alternative that is better than the first run has not been tested yet, so it gets its own.
    """
    runs = [run_network(known, None)]
    if (runs[0].probabilities > 0.5).sum() <= len(known):
        return runs[0].probabilities, 1.0
    runs.append(run_network(known, runs[0]))
    if runs[1].expected_count > runs[0].expected_count:
        runs.append(run_network(known, runs[1]))
    runs.sort(key=lambda run: -run.expected_count)
    matching, *alternatives = (solve_assignment(run.probabilities) for run in runs)
    # The prior odds are the expected numbers of correct pairs of matches, which reflect features.
    best_count, *counts = (max(run.expected_count - len(known), 1e-6) for run in runs)
    prior_odds = [(best_count / count) ** 2 for count in counts]
    if (searched := search_alternative(inputs, runs[0].probabilities)) is not None:
        alternatives.append(searched)
        prior_odds.append(SEARCH_PRIOR_ODDS)
    log_factors = [_compare_matchings(matching, other, inputs.overlap) for other in alternatives]
    return runs[0].probabilities, float(expit(np.min(np.log(prior_odds) + log_factors)))


def _compare_matchings(first: Indices, second: Indices, overlap: HyperedgeOverlap) -> float:
    """Return the log Bayes factor that the first matching is better than the second, not equal.

    This is a sign test on the hyperedges that only one of the two preserves.
    """
    best, other = map(overlap.find_preserved, (first, second))
    counts = np.array([(best & ~other).sum(), (other & ~best).sum()])
    wins, losses = counts * MAX_TRIALS / max(counts.sum(), MAX_TRIALS)
    # The probability of a win is uniform above one half, against exactly one half.
    tail = betainc(losses + 1, wins + 1, 0.5) + np.finfo(float).tiny
    return betaln(wins + 1, losses + 1) + np.log(tail) + (wins + losses + 1) * np.log(2)


def _break_symmetries(probabilities: Reals, known: Indices, run_network: RunNetwork) -> Reals:
    """Fix undecided matches one at a time, so that the others become consistent with them."""
    for _ in range(MAX_SYMMETRY_BREAKS):
        is_undecided = probabilities.max(axis=1) < 0.9
        if not is_undecided.any():
            break
        candidates = probabilities * is_undecided[:, None]
        known = np.vstack([known, np.unravel_index(candidates.argmax(), candidates.shape)])
        probabilities = run_network(known, None).probabilities
    return probabilities


def _compute_colours(point_set: PointSet, known_nodes: Indices) -> Indices:
    labels = np.zeros((len(point_set.points), 1))
    labels[known_nodes, 0] = 1 + np.arange(len(known_nodes))
    attributes = labels if point_set.features is None else np.hstack([labels, point_set.features])
    return refine_colours(get_hyperedges(point_set), attributes, list_attributes(point_set))


def _average_rows(values: Reals, colours: Indices) -> Reals:
    weights = 1 / np.bincount(colours)[colours]
    return (csr_array((weights, (colours, np.arange(len(colours))))) @ values)[colours]
