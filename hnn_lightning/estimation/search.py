"""The distinct hypotheses about one problem, and the refinement of proposals into them."""

from collections.abc import Sequence

import numpy as np

from hnn_lightning.arrays import Indices
from hnn_lightning.estimation.global_refiner import refine_globally
from hnn_lightning.estimation.hypothesis import Hypothesis, Proposal
from hnn_lightning.estimation.options import EstimatorOptions
from hnn_lightning.estimation.problem import Problem
from hnn_lightning.estimation.warp_refiner import has_correlated_residuals, refine_by_warp
from hnn_lightning.geometry.point_cloud import PointCloud, compute_squared_norms

# The fractions of shared matches at which a hypothesis covers a proposal, and another hypothesis.
PROPOSAL_OVERLAP = 0.7
HYPOTHESIS_OVERLAP = 0.4
MAX_RIGID_NOISE = 0.15  # in spacings; a transform that fits worse is retried as a warp
CORE_SIZE = 60  # a warp's matches around its proposal, from which a transform is retried
WEAK_PROPOSAL_FRACTION = 0.25  # of the log likelihood ratio of its round's best proposal


class Search:
    """Collects the geometric hypotheses about `problem`, and the proposals behind them."""

    def __init__(self, problem: Problem, options: EstimatorOptions) -> None:
        self.problem = problem
        self.options = options
        self.hypotheses: list[Hypothesis] = []
        self.proposals: list[Proposal] = []  # for the network's poses

    @property
    def best(self) -> Hypothesis | None:
        """The hypothesis with the highest log likelihood ratio."""
        return max(self.hypotheses, key=lambda h: h.log_likelihood_ratio, default=None)

    def refine_proposals(
        self,
        proposals: Sequence[Proposal],
        max_count: int,
        *,
        allow_warp: bool = True,
        skip_weak: bool = True,
    ) -> list[Hypothesis]:
        """Refine up to `max_count` uncovered proposals, in order, and return their hypotheses."""
        options = self.options
        results = []
        for proposal in proposals:
            min_llr = WEAK_PROPOSAL_FRACTION * proposals[0].log_likelihood_ratio
            is_weak = proposal.log_likelihood_ratio < max(options.weak_llr, min_llr)
            best = self.best
            has_strong = best is not None and best.log_likelihood_ratio > options.strong_llr
            if not max_count or (skip_weak and is_weak and has_strong):
                break
            hypothesis = self._find_covering(*proposal[:2], proposal.mirrored, PROPOSAL_OVERLAP)
            if not hypothesis:
                max_count -= 1
                hypothesis = self._add_hypothesis(
                    self._refine_proposal(proposal, allow_warp=allow_warp)
                )
            if hypothesis:
                results.append(hypothesis)
        return results

    def _refine_proposal(self, proposal: Proposal, *, allow_warp: bool) -> Hypothesis:
        problem = self.problem
        options = self.options
        hypothesis = refine_globally(problem, proposal)
        transform_type = problem.motion.transform_type
        llr = hypothesis.log_likelihood_ratio
        allow_warp &= transform_type in ("smooth", "projective")
        allow_warp &= len(problem.source) >= options.min_warp_points
        if allow_warp and max(llr, proposal.log_likelihood_ratio) > options.weak_llr:
            has_diverged = llr < proposal.log_likelihood_ratio - options.strong_llr
            fits_poorly = has_diverged or hypothesis.noise > MAX_RIGID_NOISE
            if fits_poorly or has_correlated_residuals(problem, hypothesis):
                warp = refine_by_warp(problem, proposal)
                if warp and warp.match_count > 2 * max(hypothesis.match_count, CORE_SIZE):
                    warp = self._retry_transform(warp, proposal)
                if warp and warp.match_count > 4 and transform_type == "projective":
                    warp = refine_globally(problem, warp.to_proposal())
                if warp and warp.log_likelihood_ratio > llr:
                    hypothesis = warp
        if proposal.mirrored and problem.motion.mirror is None and hypothesis.match_count >= 3:
            # A flat set is its own mirror image, so its pose needs no reflection.
            matches = hypothesis.to_proposal()
            deviations, axes = PointCloud(problem.source.points[matches.rows]).axes
            spacing = np.median(problem.source.spacing[matches.rows])
            if hypothesis.mirrored and deviations[0] < 2 * hypothesis.noise * spacing:
                reflection = np.eye(problem.dimensions) - 2 * np.outer(axes[0], axes[0])
                unmirrored = matches._replace(linear=reflection @ hypothesis.linear)
                return self._refine_proposal(unmirrored, allow_warp=allow_warp)
        return hypothesis

    def _retry_transform(self, warp: Hypothesis, proposal: Proposal) -> Hypothesis:
        """Return the better of `warp` and a transform that grows from its first matches.

        A wrong match in `proposal` can stall a transform, and on a lattice a warp can slip a cell.
        """
        points = self.problem.source.points
        matches = warp.to_proposal()
        offsets = points[matches.rows] - points[proposal.rows].mean(axis=0)
        core = np.argsort(compute_squared_norms(offsets))[:CORE_SIZE]
        start = matches._replace(rows=matches.rows[core], columns=matches.columns[core])
        return max(warp, refine_globally(self.problem, start), key=lambda h: h.log_likelihood_ratio)

    def _add_hypothesis(self, hypothesis: Hypothesis) -> Hypothesis | None:
        """Store a valid hypothesis unless a duplicate is better, and return the stored one."""
        motion = self.problem.motion
        is_allowed = hypothesis.mirrored in motion.parities
        if hypothesis.match_count < 3 or not (
            is_allowed and motion.allows_rotation(hypothesis.linear)
        ):
            return None
        rows, columns, _, llr = hypothesis.to_proposal()
        duplicate = self._find_covering(rows, columns, hypothesis.mirrored, HYPOTHESIS_OVERLAP)
        if not duplicate:
            self.hypotheses.append(hypothesis)
        elif llr > duplicate.log_likelihood_ratio:
            self.hypotheses[self.hypotheses.index(duplicate)] = hypothesis
        else:
            return duplicate
        return hypothesis

    def _find_covering(
        self, rows: Indices, columns: Indices, mirrored: bool, fraction: float
    ) -> Hypothesis | None:
        for hypothesis in self.hypotheses:
            shared_count = (hypothesis.matches[rows] == columns).sum()
            min_count = max(3, fraction * min(len(rows), hypothesis.match_count))
            if shared_count >= min_count and hypothesis.mirrored == mirrored:
                return hypothesis
        return None
