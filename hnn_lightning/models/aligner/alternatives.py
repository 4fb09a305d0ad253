"""A search for a second matching that does not depend on the network.

In a small pair, chance or an approximate symmetry can give several matchings that preserve about
as many hyperedges. The network finds one of them, and often fails to find another.
"""

import numpy as np
import torch

from hnn_lightning.arrays import Indices, Reals
from hnn_lightning.core.assignment import solve_assignment
from hnn_lightning.models.aligner.inputs import PairInput
from hnn_lightning.models.dustbin import MAX_LOG_ODDS, compute_column_offsets

MAX_SEARCH_CANDIDATES = 40_000  # in all random starts together
MIN_START_COUNT = 8  # fewer would rarely find an optimum
MAX_START_COUNT = 100
INVERSE_TEMPERATURES = np.geomspace(5, 15, 24).tolist()  # of the cosines, in each iteration


def search_alternative(inputs: PairInput, avoided: Reals) -> Indices | None:
    """Return the best matching that avoids the (n, m) probabilities, by graduated assignment.

    Return None for a large pair, and for one with more information than its structure.
    """
    source, target = inputs.groups[0][0]
    start_count = min(MAX_START_COUNT, MAX_SEARCH_CANDIDATES // avoided.size)
    has_attributes = inputs.groups[2] or inputs.feature_bins.numel() or len(inputs.known_matches)
    if start_count < MIN_START_COUNT or has_attributes or not isinstance(target, torch.Tensor):
        return None
    starts = np.random.default_rng(0).normal(0, 3, (start_count, *avoided.shape))
    soft = target.new_tensor(starts).softmax(2)
    penalties = MAX_LOG_ODDS * target.new_tensor(avoided)
    for inverse_temperature in INVERSE_TEMPERATURES:
        log_odds = inverse_temperature * (source @ soft @ target.T) - penalties
        soft = (log_odds + compute_column_offsets(log_odds)).softmax(2)
    matchings = map(solve_assignment, soft.cpu().numpy())
    return max(matchings, key=lambda matching: inputs.overlap.find_preserved(matching).sum())
