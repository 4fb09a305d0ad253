"""Choose which pairs of sets to match. Their number grows linearly with the number of sets."""

from collections.abc import Callable, Collection

import numpy as np
from scipy.sparse import coo_array
from scipy.sparse.csgraph import connected_components, minimum_spanning_tree

from hnn_lightning.arrays import Indices, Reals
from hnn_lightning.core.inputs import MIN_POINTS
from hnn_lightning.core.match import Match, MatchStatus

OFFSET_COUNT = 6  # each set is first matched with the sets at this many index offsets, both ways
MAX_PAIRS_PER_SET = 50  # on average; the search for overlaps ends there
HIGH_SCORE = 0.9

Edge = tuple[int, int]  # the indices of two sets, ascending
Matches = dict[Edge, Match]
EdgeMatcher = Callable[[Collection[Edge]], Matches]


def select_initial_edges(set_count: int) -> set[Edge]:
    """Pair nearby sets, since a series may drift, and distant ones, so errors do not accumulate."""
    geometric_offsets = np.geomspace(1, set_count // 2, OFFSET_COUNT).round()
    offsets = np.maximum(np.arange(1, OFFSET_COUNT + 1), geometric_offsets)
    edges = {(a, (a + int(offset)) % set_count) for a in range(set_count) for offset in offsets}
    return {(min(a, b), max(a, b)) for a, b in edges if a != b}


def has_overlap(match: Match) -> bool:
    """Return whether the matcher is confident that the two sets have points in common."""
    is_confident = match.scores > HIGH_SCORE if match.is_calibrated else match.indices >= 0
    return int(is_confident.sum()) >= MIN_POINTS or match.status == MatchStatus.AMBIGUOUS


def _find_components(set_count: int, matches: Matches) -> Indices:
    """Return each set's connected component, from 0, in the graph of confident overlaps.

    Overlaps of less than half the median size are omitted: among many unrelated pairs, some have
    a few chance matches, which must not end the search.
    """
    edges = [edge for edge, match in matches.items() if has_overlap(match)]
    sizes = np.array([(matches[edge].indices >= 0).sum() for edge in edges])
    large_edges = np.array(edges, int).reshape(-1, 2)[2 * sizes >= np.median(sizes if edges else 0)]
    graph = coo_array((np.ones(len(large_edges)), large_edges.T), (set_count, set_count))
    return connected_components(graph, directed=False)[1]


def select_spanning_edges(set_count: int, matches: Matches) -> set[Edge]:
    """Return the spanning forest of these pairs that has the largest sum of match scores."""
    costs = [-match.scores.sum() for match in matches.values()]
    graph = coo_array((costs, np.transpose(list(matches))), (set_count, set_count))
    return {(min(a, b), max(a, b)) for a, b in np.transpose(minimum_spanning_tree(graph).nonzero())}


def connect_components(
    matches: Matches, coverage: Reals, match_edges: EdgeMatcher, seed: int
) -> Matches:
    """Match sets of different components, nearby indices first, until one component remains.

    Args:
        matches: The pairs that have been matched. They are part of the result.
        coverage: (sets,) the mean number of sets that have each of a set's points. Where sets
            repeat each other, a sample of about OFFSET_COUNT represents them.
        match_edges: Matches pairs of sets.
        seed: The random seed of that sample.
    """
    set_count = len(coverage)
    is_sampled = np.random.default_rng(seed).random(set_count) * coverage < OFFSET_COUNT
    components = _find_components(set_count, matches)
    pending: set[Edge] = set()
    for offset in range(1, set_count // 2 + 1):
        others = np.roll(np.arange(set_count), -offset)
        is_useful = is_sampled & is_sampled[others] & (components != components[others])
        edges = np.sort(np.column_stack([np.flatnonzero(is_useful), others[is_useful]]))
        pending.update((a, b) for a, b in edges.tolist() if (a, b) not in matches)
        if len(pending) >= set_count or offset == set_count // 2:
            matches = matches | match_edges(pending)
            components = _find_components(set_count, matches)
            pending = set()
            if len(matches) >= MAX_PAIRS_PER_SET * set_count:
                break
    return matches
