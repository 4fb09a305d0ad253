"""Small hypergraph files, and a matcher that needs no weights."""

import json
from collections import Counter

import numpy as np
from scipy.optimize import linear_sum_assignment

from hnn_lightning import Match, Matcher

# The counts of each node's hyperedges of each size identify it.
HYPEREDGES = [["007", "b", "c"], ["007", "b"], ["007", "d"], ["007", "b", "d", "é"], ["b"]]


class DegreeMatcher(Matcher):
    """Matches nodes by their numbers of hyperedges of each size."""

    dimensions = (0, 2)
    accepts_hyperedges = True
    accepts_known_matches = True

    def assign(self, pairs, inputs):
        matches = []
        for pair in pairs:
            source, target = map(count_degrees, pair.sets)
            costs = np.abs(source[:, None] - target).sum(axis=2)
            matches.append(Match.of(np.exp(-costs), linear_sum_assignment(costs)[1]))
        return matches


def count_degrees(point_set):
    degrees = np.zeros((len(point_set.points), 10))
    for nodes in point_set.hyperedges:
        degrees[nodes, len(nodes)] += 1
    return degrees


def count_hyperedges(hyperedges, ids=None):
    """Return a Counter of (*nodes, *features), with the nodes sorted unless they are directed."""
    order_nodes = list if hyperedges.directed else sorted
    features = hyperedges.features
    features = [[]] * len(hyperedges) if features is None else features.tolist()
    return Counter(
        (*order_nodes(ids[node] if ids else node for node in nodes.tolist()), *row)
        for nodes, row in zip(hyperedges, features, strict=True)
    )


def format_lines(hyperedges):
    return "".join(" ".join(map(str, nodes)) + "\n" for nodes in hyperedges)


def format_hif(hyperedges, **fields):
    incidences = [
        {"edge": index, "node": node} for index, nodes in enumerate(hyperedges) for node in nodes
    ]
    return json.dumps({"incidences": incidences, **fields})


def write_noisy_copies(directory, count=8, suffix=".txt"):
    """Write copies of one hypergraph of 12 nodes, each with 30 of its 40 hyperedges."""
    rng = np.random.default_rng(0)
    parent = [[f"n{node}" for node in rng.choice(12, 2 + i % 2, False)] for i in range(40)]
    directory.mkdir(parents=True, exist_ok=True)
    for index in range(count):
        hyperedges = [parent[row] for row in rng.permutation(40)[:30]]
        text = format_lines(hyperedges) if suffix == ".txt" else format_hif(hyperedges)
        (directory / f"copy{index}{suffix}").write_text(text)
    return directory
