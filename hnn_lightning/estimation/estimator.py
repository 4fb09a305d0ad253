"""The estimator's control flow: run ever costlier stages until the posterior is confident.

Nothing here imports torch. The geometric stages run for each pair, and the network for a batch.
"""

from collections.abc import Callable, Sequence

from hnn_lightning.core.inputs import MIN_POINTS
from hnn_lightning.core.match import MatchStatus
from hnn_lightning.estimation import proposals
from hnn_lightning.estimation.hypothesis import Hypothesis, Proposal
from hnn_lightning.estimation.network_refiner import (
    NetworkInput,
    NetworkOutput,
    build_network_input,
    convert_network_output,
    count_network_poses,
)
from hnn_lightning.estimation.options import EstimatorOptions
from hnn_lightning.estimation.posterior import Posterior
from hnn_lightning.estimation.problem import Problem
from hnn_lightning.estimation.scorer import HypothesisScorer
from hnn_lightning.estimation.scorer_inputs import ScorerInputs
from hnn_lightning.estimation.search import Search
from hnn_lightning.estimation.symmetries import search_symmetry_orbit

RunNetwork = Callable[[Sequence[NetworkInput]], list[NetworkOutput]]


class Estimation:
    """The state of one problem: its hypotheses so far, and their posterior."""

    def __init__(
        self, problem: Problem, scorer: HypothesisScorer, options: EstimatorOptions
    ) -> None:
        self.problem = problem
        self.scorer = scorer
        self.options = options
        self.search = Search(problem, options)
        self.inputs = ScorerInputs(problem)
        self.network_hypotheses: list[Hypothesis] = []
        self.posterior = Posterior(self.inputs, scorer, [])
        sizes = len(problem.source), len(problem.target)
        self.is_solvable = min(sizes) >= MIN_POINTS
        # The network is invariant to scale, so it cannot honour a known one.
        has_network = self.is_solvable and not problem.motion.preserves_scale
        self.pose_count = count_network_poses(*sizes, options) if has_network else 0

    def update_posterior(self) -> None:
        """Score the hypotheses, if they have changed."""
        hypotheses = self.search.hypotheses + self.network_hypotheses
        if hypotheses != self.posterior.hypotheses:
            self.posterior = Posterior(self.inputs, self.scorer, hypotheses)

    @property
    def is_confident(self) -> bool:
        """Whether the stopping criterion is met."""
        return self.posterior.completeness > self.options.confidence

    @property
    def _has_converged(self) -> bool:
        """Noise keeps a correct matching's completeness low, which no further proposal changes.

        A matching of a minority of the points may cover only some clusters, so it does not count.
        """
        posterior = self.posterior
        best = posterior.best
        has_majority = best is not None and 2 * best.match_count > len(self.problem.source)
        is_related = posterior.related_probability > self.options.certainty
        return has_majority and is_related and posterior.completeness > 0.5

    def search_geometry(self) -> None:
        """Refine rounds of proposals until one is confident, and then find its alternatives."""
        if not self.is_solvable:
            return
        problem = self.problem
        options = self.options
        is_smooth = problem.motion.transform_type == "smooth"
        is_brief = is_smooth and self.pose_count >= options.min_replacing_poses
        generators = proposals.FAST_GENERATORS + (() if is_brief else proposals.SLOW_GENERATORS)
        min_llr = options.min_symmetry_llr_before_network if is_brief else 0
        for candidates in self._generate_rounds(proposals.GIVEN_GENERATORS):
            self._refine_round(candidates, options.max_refinements)
        for candidates in self._generate_rounds(generators):
            if is_brief:
                self._refine_round(candidates, options.max_refinements_before_network)
            best = self.search.best
            if not is_brief or (best and best.log_likelihood_ratio > min_llr > 0):
                self._refine_round(candidates, options.max_refinements)
            self.update_posterior()
            if self.is_confident or (not is_brief and self._has_converged):
                break
        best = self.search.best
        if best and best.log_likelihood_ratio > options.strong_llr:
            for candidates in proposals.propose_residual_motion(problem, best):
                self._refine_round(candidates, options.max_refinements)
        best = self.search.best
        if best and best.log_likelihood_ratio > min_llr:
            search_symmetry_orbit(self.search, best)
        self.update_posterior()

    def _generate_rounds(
        self, generators: Sequence[proposals.ProposalGenerator]
    ) -> proposals.Rounds:
        for generate in generators:
            yield from generate(self.problem)

    def _refine_round(self, candidates: list[Proposal], max_count: int) -> None:
        kept = [p for p in candidates if p.log_likelihood_ratio > self.options.min_proposal_llr]
        self.search.proposals += kept
        self.search.refine_proposals(kept, max_count)

    def select_network_parity(self, attempt: int) -> bool | None:
        """Return whether the network's first or second run is mirrored; None to skip the run."""
        parities = self.problem.motion.parities
        if not self.pose_count or attempt >= len(parities):
            return None
        is_needed = self._needs_mirrored_run() if attempt else self._needs_first_run()
        return parities[attempt] if is_needed else None

    def _needs_first_run(self) -> bool:
        if not self.is_confident:
            return True
        # Under `match_all`, an uncertain point shows that the transform misses a deformation.
        # An ambiguous pattern is exempt, since the network would break its tie by chance.
        if not self.problem.match_all or self.posterior.classify_outcome() != MatchStatus.UNIQUE:
            return False
        scores = self.posterior.marginalise_matches().max(axis=1).toarray()
        return bool(scores.min() < self.options.confidence)

    def _needs_mirrored_run(self) -> bool:
        if self.is_confident:
            return False
        if self.posterior.unmirrored_probability > self.options.certainty:
            return False
        # Upright sets are rarely mirror images, so that takes a geometric indication.
        best = self.search.best
        return not self.problem.motion.upright or bool(best and best.mirrored)


def refine_with_network(estimations: Sequence[Estimation], run_network: RunNetwork) -> None:
    """Add the network's hypotheses, in one handedness and then the other, where still needed."""
    for attempt in range(2):
        parities = {e: e.select_network_parity(attempt) for e in estimations}
        pending = {e: mirrored for e, mirrored in parities.items() if mirrored is not None}
        if not pending:
            return
        inputs = [build_network_input(e.search, e.pose_count, mirrored=pending[e]) for e in pending]
        for estimation, output in zip(pending, run_network(inputs), strict=True):
            estimation.network_hypotheses += convert_network_output(
                estimation.problem, output, mirrored=pending[estimation]
            )
            estimation.update_posterior()
