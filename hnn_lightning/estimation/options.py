"""The estimator's budgets. They decide where it searches; the scorer decides what it accepts."""

import dataclasses
from typing import NamedTuple


class VotingOptions(NamedTuple):
    """The budget of one round of geometric hashing."""

    shared_origins: int  # that the two samples have in common, if the sets are equal
    source_neighbours: int  # per origin
    axis_ranks: tuple[int, ...]  # of the neighbours that define a source origin's frames
    target_neighbours: int  # per origin
    max_target_neighbours: int  # per origin, in a target that may be denser than the source
    tolerance: float  # in lengths of a frame's first axis
    max_poses: int
    max_votes: float


FINE_VOTING = VotingOptions(24, 6, (5, 3), 8, 8, 0.03, 24, 1e6)
COARSE_VOTING = VotingOptions(64, 10, (9, 7, 5), 16, 128, 0.12, 128, 3e7)
LOW_OVERLAP_VOTING = VotingOptions(200, 24, tuple(range(23, 3, -2)), 36, 128, 0.025, 128, 1e7)
STRETCHED_VOTING = COARSE_VOTING._replace(max_poses=48, max_votes=5e6)


@dataclasses.dataclass(frozen=True)
class EstimatorOptions:
    """The budgets for points of one dimensionality. LLR is the log likelihood ratio, in nats."""

    # The search stops when the posterior probability that its matching is complete passes this.
    confidence: float = 0.9
    # The probability of a related pose above which other poses, or reflections, are not tried.
    certainty: float = 0.99
    max_refinements: int = 6  # proposals per round
    min_proposal_llr: float = -1.0  # below this, a proposal is discarded
    weak_llr: float = 2.0  # below this, no effort is spent on warps or alternatives
    strong_llr: float = 8.0  # above this, weak proposals are skipped
    min_warp_points: int = 24  # in the source, for a local warp
    max_network_poses: int = 16  # per handedness
    full_network_size: int = 64  # points, above which the network gets ever fewer poses
    max_network_size: int = 120  # points
    # With this many poses, the network replaces the slow rounds and the next two budgets apply.
    min_replacing_poses: int = 12
    max_refinements_before_network: int = 6
    min_symmetry_llr_before_network: float = 0.0  # of a hypothesis whose orbit is searched


# By dimensionality. 3-D poses are registered first, so the network needs fewer.
DEFAULT_OPTIONS = {
    2: EstimatorOptions(),
    3: EstimatorOptions(
        max_network_poses=8,
        full_network_size=90,
        max_network_size=400,
        min_replacing_poses=3,
        max_refinements_before_network=2,
        min_symmetry_llr_before_network=25.0,
    ),
}
