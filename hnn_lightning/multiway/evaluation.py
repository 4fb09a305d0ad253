"""Evaluate `match_many` like any matcher, by the pairwise matchings that its labels imply."""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np
from scipy.sparse import csr_array

from hnn_lightning.core.match import Match
from hnn_lightning.core.matcher import Matcher
from hnn_lightning.core.pairs import PointPair
from hnn_lightning.multiway.labelling import label_sets


class MultiwayMatcher(Matcher):
    """Takes all pairs of `set_count` sets as one batch. A set is identified by its array's id."""

    finds_mirrors = True

    def __init__(self, matcher: Matcher, name: str, set_count: int) -> None:
        self.matcher = matcher
        self.name = name
        self.set_count = set_count
        self.dimensions = matcher.dimensions
        self.accepts_hyperedges = matcher.accepts_hyperedges
        self.needs_features = matcher.needs_features
        self.feature_size = matcher.feature_size

    def assign(self, pairs: Sequence[PointPair], inputs: Any) -> list[Match]:
        """Return each pair's matching. A match's score is the lower of its two label scores."""
        sets_by_id = {id(point_set.points): point_set for pair in pairs for point_set in pair.sets}
        set_indices = {key: index for index, key in enumerate(sets_by_id)}
        sets = list(sets_by_id.values())
        result = label_sets(self.matcher, self.name, sets, pairs[0].assumptions, pairs[0].seed)
        matches = []
        for pair in pairs:
            source_index = set_indices[id(pair.source)]
            target_index = set_indices[id(pair.target)]
            indices = result.indices(source_index, target_index)
            rows = np.flatnonzero(indices >= 0)
            source_scores = result.scores[source_index][rows]
            target_scores = result.scores[target_index][indices[rows]]
            scores = np.minimum(source_scores, target_scores)
            soft = csr_array((scores, (rows, indices[rows])), pair.sizes)
            matches.append(Match.of(soft, indices))
        return matches

    def get_batch_fraction(self, n: int, m: int) -> float:
        """Return the fraction at which a batch holds exactly the pairs of one group of sets."""
        return 1 / (math.comb(self.set_count, 2) + 0.5)
