"""Convert pairwise matchings into votes, and votes into labels with scores."""

import numpy as np
from scipy.sparse import coo_array, csr_array

from hnn_lightning.arrays import Indices, Points, Reals
from hnn_lightning.core.inputs import MIN_POINTS
from hnn_lightning.core.match import Match, MatchStatus
from hnn_lightning.multiway.consensus import Consensus, Link
from hnn_lightning.multiway.outliers import OUTLIER_RESIDUAL_RATIO, compute_spacing
from hnn_lightning.multiway.pairing import Edge, Matches

MIN_VOTE = 0.005  # smaller soft scores are dropped
ASSIGNED_VOTE = 0.5  # minimum vote of a match that an uncalibrated matcher assigned
MIN_LANDMARK_SUPPORT = 0.22  # mean vote above which a label is a landmark
SUPPORT_PSEUDOCOUNT = 0.25  # added to that mean's denominator for each further linked set
UNAMBIGUOUS_WEIGHT = 2  # one unambiguous matching cancels this many ambiguous ones


def compute_votes(match: Match) -> coo_array:
    """Return the (n, m) votes, in [0, 1], that one pairwise matching casts."""
    soft = coo_array(match.soft_storage)
    keep_mask = soft.data > MIN_VOTE
    values, rows, columns = (array[keep_mask] for array in (soft.data, *soft.coords))
    if not match.is_calibrated and match.pair and match.transform:
        # A solver's soft scores may all be small, so its assignment is raised to ASSIGNED_VOTE.
        matched_rows = np.flatnonzero(match.indices >= 0)
        values = np.append(values, (ASSIGNED_VOTE - match.scores[matched_rows]).clip(min=0))
        rows = np.append(rows, matched_rows)
        columns = np.append(columns, match.indices[matched_rows])
        # It also assigns outliers, which their residuals reveal.
        max_residual = max(
            OUTLIER_RESIDUAL_RATIO * np.nanmedian(match.residuals),
            compute_spacing(match.pair.target) / 2,
        )
        values[match.residuals[rows] > max_residual] = 0
    return csr_array((values, (rows, columns)), soft.shape).tocoo()  # sums duplicate entries


def build_links(set_count: int, votes: dict[Edge, coo_array]) -> list[list[Link]]:
    """Return each set's links, from the votes of each pair of sets."""
    links: list[list[Link]] = [[] for _ in range(set_count)]
    for a, b in sorted(votes):
        links[a].append(Link(b, votes[a, b]))
        links[b].append(Link(a, votes[a, b].T))
    return links


def find_consensus(
    sets: list[Points], links: list[list[Link]], pseudocount: float
) -> tuple[list[Indices], list[Reals]]:
    """Return the labels that have enough support, and each point's mean vote."""
    consensus = Consensus(list(map(len, sets)), links)
    consensus.optimise_labels()
    vote_sums = np.zeros(consensus.next_label)
    vote_counts = np.zeros(consensus.next_label)
    scores = []
    for index, labels in enumerate(consensus.labels):
        votes, set_counts = consensus.compute_support(index)
        scores.append(votes / set_counts.clip(min=1))
        vote_sums[labels] += votes
        vote_counts[labels] += set_counts + pseudocount * (len(links[index]) - 1)
    is_landmark = vote_sums > MIN_LANDMARK_SUPPORT * vote_counts
    return [np.where(is_landmark[labels], labels, -1) for labels in consensus.labels], scores


def compute_score_caps(scores: list[Reals], matches: Matches) -> list[Reals]:
    """Return an upper bound on each point's final score, given its mean vote in `scores`."""
    ambiguity = np.zeros(len(scores))  # positive if a set's ambiguous matchings dominate
    is_matched = np.zeros(len(scores), bool)
    for (a, b), match in matches.items():
        match_count = (match.indices >= 0).sum()
        if match.status == MatchStatus.AMBIGUOUS:
            ambiguity[[a, b]] += 1
        elif match_count:
            ambiguity[[a, b]] -= UNAMBIGUOUS_WEIGHT
        is_matched[[a, b]] |= match_count >= MIN_POINTS
    # More sets cannot resolve a symmetric set's orientation, so its cap is its mean vote. Weak
    # votes may choose among a set's labels, but do not show that it belongs: unmatched sets get 0.
    return [
        np.maximum(set_scores, ambiguity[index] <= 0) * is_matched[index]
        for index, set_scores in enumerate(scores)
    ]
