"""Combine the votes of pairwise matchings into one labelling of all points.

This is correlation clustering by block coordinate ascent. Two points with the same label gain their
vote minus a penalty. Each set in turn takes the labels of maximum gain, given all other labels.
"""

from itertools import pairwise
from typing import Any, NamedTuple

import numpy as np
from scipy.sparse import coo_array, csr_array, eye_array, hstack
from scipy.sparse.csgraph import connected_components, min_weight_full_bipartite_matching

from hnn_lightning.arrays import Indices, Reals
from hnn_lightning.core.inputs import MIN_POINTS

PAIR_PENALTY = 0.1  # subtracted from the vote of each two points with the same label
MAX_SWEEPS = 12  # passes over all sets


class Link(NamedTuple):
    """The votes between a set's n points and the m points of another set."""

    other: int  # the other set's index
    votes: Any  # (n, m) coo_array, with values in [0, 1]


class Consensus:
    """Labels for sets of the given sizes. `links[s]` holds all votes on the points of set s.

    Every point has a label below `next_label`. Initially, and for outliers, it is a singleton.
    """

    def __init__(self, sizes: list[int], links: list[list[Link]]) -> None:
        self.links = links
        offsets = np.cumsum([0, *sizes])
        self.labels = [np.arange(start, end) for start, end in pairwise(offsets)]
        self.next_label = int(offsets[-1])

    def optimise_labels(self) -> None:
        """Initialise `labels` greedily, and update each set in turn until none changes."""
        self._initialise_labels()
        for _ in range(MAX_SWEEPS):
            changes = [self._update_labels(index, links) for index, links in enumerate(self.links)]
            if not any(changes):
                break

    def _initialise_labels(self) -> None:
        """Label the sets one by one, always the one with the most votes from those before it."""
        vote_sums = [{link.other: link.votes.sum() for link in links} for links in self.links]
        priorities = np.array([1e-6 * sum(sums.values()) / max(len(sums), 1) for sums in vote_sums])
        visited: set[int] = set()
        for _ in self.links:
            index = int(priorities.argmax())
            visited_links = [link for link in self.links[index] if link.other in visited]
            self._update_labels(index, visited_links)
            visited.add(index)
            priorities[index] = -np.inf
            for other, vote_sum in vote_sums[index].items():
                priorities[other] += vote_sum

    def compute_support(self, index: int) -> tuple[Reals, Reals]:
        """Return the votes for each label of one set, and the number of linked sets with it."""
        labels = self.labels[index]
        if not self.links[index]:
            return np.zeros(len(labels)), np.zeros(len(labels))
        candidates, votes, set_counts = self._count_votes(self.links[index])
        columns = candidates.searchsorted(labels).clip(max=len(candidates) - 1)
        is_candidate = candidates[columns] == labels
        label_votes = votes[np.arange(len(labels)), columns]
        return label_votes * is_candidate, set_counts[columns] * is_candidate

    def _count_votes(self, links: list[Link]) -> tuple[Indices, csr_array, Indices]:
        """Return the linked sets' k labels, the (n, k) votes, and each label's number of sets."""
        linked_labels = np.concatenate([self.labels[link.other] for link in links])
        candidates, inverse, set_counts = np.unique(
            linked_labels, return_inverse=True, return_counts=True
        )
        offsets = np.cumsum([0, *(link.votes.shape[1] for link in links[:-1])])
        entries = [
            (link.votes.data, link.votes.row, inverse[offset + link.votes.col])
            for link, offset in zip(links, offsets, strict=True)
        ]
        values, rows, columns = map(np.concatenate, zip(*entries, strict=True))
        votes = csr_array((values, (rows, columns)), (links[0].votes.shape[0], len(candidates)))
        return candidates, votes, set_counts

    def _update_labels(self, index: int, links: list[Link]) -> bool:
        """Give one set its best labels. Return whether any point joined or left a cluster."""
        if not links:
            return False
        candidates, gains, set_counts = self._count_votes(links)
        gains.data = (gains.data - PAIR_PENALTY * set_counts[gains.indices]).clip(min=0)
        gains.eliminate_zeros()
        gains.data += 1  # a singleton gains 1, because a sparse weight of 0 would be no edge
        old_labels = self.labels[index]
        choices = hstack([gains, eye_array(len(old_labels))], "csr")
        _, columns = min_weight_full_bipartite_matching(choices, maximize=True)
        is_clustered = columns < len(candidates)
        singletons = self.next_label + np.arange(len(old_labels))
        labels = np.where(is_clustered, candidates[columns * is_clustered], singletons)
        self.labels[index] = labels
        self.next_label += len(old_labels)
        was_clustered = np.isin(old_labels, candidates)
        return bool(((labels != old_labels) & (is_clustered | was_clustered)).any())


def select_largest_component(labels: list[Indices]) -> list[Indices]:
    """Keep the largest group of sets that labels connect, and the labels that two of them have.

    The remaining labels are renumbered from 0, and all others become -1.
    """
    sizes = list(map(len, labels))
    set_indices = np.repeat(np.arange(len(labels)), sizes)
    all_labels = np.concatenate(labels)
    for _ in range(2):  # dropping a set can make further labels singletons
        all_labels[np.bincount(all_labels + 1)[all_labels + 1] < 2] = -1
        all_labels[np.bincount(set_indices, all_labels >= 0)[set_indices] < MIN_POINTS] = -1
    is_labelled = all_labels >= 0
    # A bipartite graph of sets and labels, with an edge for each labelled point.
    node_count = len(labels) + all_labels.max() + 1
    edges = set_indices[is_labelled], len(labels) + all_labels[is_labelled]
    graph = coo_array((np.ones(is_labelled.sum()), edges), (node_count, node_count))
    components = connected_components(graph, directed=False)[1][set_indices]
    # Components are ranked by their number of sets, and then by their number of points.
    set_fractions = is_labelled / np.bincount(set_indices, is_labelled).clip(min=1)[set_indices]
    largest = np.bincount(components, set_fractions + 1e-9 * is_labelled).argmax()
    all_labels[components != largest] = -1
    return np.split(_remap_labels(all_labels), np.cumsum(sizes)[:-1])


def _remap_labels(labels: Indices) -> Indices:
    """Number the labels from 0 in the order of their first occurrence, and keep -1."""
    distinct, first_indices = np.unique(labels[labels >= 0], return_index=True)
    new_labels = np.full(labels.max() + 2, -1)
    new_labels[distinct[first_indices.argsort()]] = np.arange(len(distinct))
    return new_labels[labels]
