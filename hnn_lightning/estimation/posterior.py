"""The posterior over hypotheses, its match marginals, and the outcome that they imply."""

import functools
import itertools
from collections.abc import Sequence

import numpy as np
from scipy.sparse import csr_array
from scipy.special import expit, softmax

from hnn_lightning.arrays import Mask, Reals
from hnn_lightning.core.match import MatchStatus
from hnn_lightning.estimation.hypothesis import Hypothesis
from hnn_lightning.estimation.scorer import HypothesisScorer
from hnn_lightning.estimation.scorer_inputs import ScorerInputs

NEGLIGIBLE_WEIGHT = 1e-3  # a hypothesis below this is left out of the marginals


class Posterior:
    """The probabilities of a problem's hypotheses, and of the null hypothesis of unrelated sets.

    Attributes:
        hypotheses: The k hypotheses.
        weights: (k,) their probabilities, given that the sets are related.
        related_probability: One minus the probability of the null hypothesis.
        completeness: The probability that a further search would find nothing better.
    """

    def __init__(
        self, inputs: ScorerInputs, scorer: HypothesisScorer, hypotheses: Sequence[Hypothesis]
    ) -> None:
        self.inputs = inputs
        self.scorer = scorer
        self.hypotheses = list(hypotheses)
        self.weights: Reals = np.zeros(0)
        self.related_probability = 0.0
        self.completeness = 0.0
        if self.hypotheses:
            features = inputs.compute_hypothesis_features(self.hypotheses)
            self._overlaps = inputs.compute_overlaps(self.hypotheses)
            logits, self._embeddings, completeness_logit = scorer.compute_logits(
                features, self._overlaps
            )
            logits = logits + self._compute_known_match_terms()
            self.weights = softmax(logits)
            if not (kept := np.isfinite(logits)).all():  # the alternatives no longer cast doubt
                remaining = list(itertools.compress(self.hypotheses, kept))
                self._embeddings[kept] = Posterior(inputs, scorer, remaining)._embeddings
            self.related_probability = float(expit(np.logaddexp.reduce(logits)))
            self.completeness = float(expit(completeness_logit))

    def _compute_known_match_terms(self) -> Reals:
        """Keep the hypotheses that predict the most known matches; one is 1 in m by chance."""
        problem = self.inputs.problem
        rows, columns = problem.known_matches.T
        counts = np.array([(h.candidates[rows, 0] == columns).sum() for h in self.hypotheses])
        return np.where(counts == counts.max(), (counts > 0) * np.log(len(problem.target)), -np.inf)

    @property
    def best(self) -> Hypothesis | None:
        """The most probable hypothesis other than the null."""
        return self.hypotheses[self.weights.argmax()] if self.hypotheses else None

    @property
    def unmirrored_probability(self) -> float:
        """The probability that the sets are related, and not by a reflection."""
        is_unmirrored = np.array([not hypothesis.mirrored for hypothesis in self.hypotheses], bool)
        return self.related_probability * float(self.weights[is_unmirrored].sum())

    def marginalise_matches(self) -> csr_array:
        """Return the (n, m) match probabilities, given that the sets are related."""
        problem = self.inputs.problem
        is_ambiguous = self.classify_outcome() == MatchStatus.AMBIGUOUS
        parts = [(np.zeros(0), np.zeros(0, int), np.zeros(0, int))]
        for index in np.flatnonzero(self.weights > NEGLIGIBLE_WEIGHT):
            hypothesis = self.hypotheses[index]
            # The scorer discounts symmetric alternatives for those that the search did not list,
            # but `soft` is to show the listed ones. Their weights already keep them below 0.5.
            if is_ambiguous and hypothesis.network_logit is None:
                candidates = hypothesis.candidates
                soft = hypothesis.probabilities.copy()
            else:
                candidates, features = self.inputs.compute_match_features(hypothesis)
                soft = self.scorer.compute_match_probabilities(self._embeddings[index], features)
            soft[self.other_motion_mask] = 0
            columns = candidates.ravel()
            values = soft.ravel() / np.maximum(np.bincount(columns, soft.ravel()), 1)[columns]
            values *= self.weights[index]
            kept = np.flatnonzero(values > 1e-6)
            parts.append((values[kept], kept // soft.shape[1], columns[kept]))
        values, rows, columns = map(np.concatenate, zip(*parts, strict=True))
        return csr_array((values, (rows, columns)), (len(problem.source), len(problem.target)))

    @functools.cached_property
    def other_motion_mask(self) -> Mask:
        """Which source points only a second motion matches, one that is accepted by itself."""
        mask = np.zeros(len(self.inputs.problem.source), bool)
        if best := self.best:
            for other in self.hypotheses:
                is_motion = other.network_logit is None and other.is_disjoint_from(best)
                if (
                    is_motion
                    and Posterior(self.inputs, self.scorer, [other]).related_probability > 0.5
                ):
                    mask |= (other.matches >= 0) & (best.matches < 0)
        return mask

    def classify_outcome(self) -> MatchStatus:
        """Return the status. It is AMBIGUOUS if no matching has most of the probability."""
        if self.related_probability <= 0.5:
            return MatchStatus.NO_MATCH
        if self.other_motion_mask.any():
            return MatchStatus.MULTIPLE_MOTIONS
        support = self.related_probability * (self._overlaps > 0.5) @ self.weights
        return MatchStatus.UNIQUE if support.max() > 0.5 else MatchStatus.AMBIGUOUS
