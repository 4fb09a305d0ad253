"""Correlation clustering of pairwise votes."""

from itertools import combinations

import numpy as np
from scipy.sparse import coo_array

from hnn_lightning.multiway.consensus import Consensus, Link


def test_consensus_outvotes_one_wrong_matching():
    links = [[] for _ in range(5)]
    for a, b in combinations(range(5), 2):
        matching = [1, 0, 2, 3] if (a, b) == (0, 1) else [0, 1, 2, 3]
        votes = coo_array(np.eye(4)[matching])
        links[a].append(Link(b, votes))
        links[b].append(Link(a, votes.T))
    consensus = Consensus([4] * 5, links)
    consensus.optimise_labels()
    labels = np.array(consensus.labels)
    assert (labels == labels[0]).all()
    assert len(set(labels[0])) == 4
