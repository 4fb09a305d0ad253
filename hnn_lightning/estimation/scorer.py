"""The fitted scorer: small MLPs that put all hypotheses and matches on one scale of log odds.

It uses only operations that NumPy and torch share, so that fitting differentiates this same code.
Leading axes are a batch, in which padded hypotheses have a `log_prior` far below 0.
"""

from collections.abc import Mapping
from pathlib import Path
from types import ModuleType
from typing import Any, NamedTuple

import numpy as np

# Logits within this margin of the best one count as equal to it. Thus the alternatives of an
# exact symmetry get equal weights, whatever the noise in their features.
TIE_MARGIN = 1.0
MAX_MATCH_CORRECTION = 8.0  # in log odds, so that no match arises that its hypothesis rules out


class HypothesisScores(NamedTuple):
    """The scorer's output for k hypotheses."""

    logits: Any  # (k,), against the null hypothesis, whose logit is 0
    embeddings: Any  # (k, width), the input of `compute_match_probabilities`
    completeness_logit: Any  # the log odds that one hypothesis has nearly all true matches


class HypothesisScorer:
    """`parameters` are arrays of the library `xp`, by name."""

    xp: ModuleType = np

    def __init__(self, parameters: Mapping[str, Any], tie_margin: float = TIE_MARGIN) -> None:
        self.parameters = parameters
        self.tie_margin = tie_margin

    @classmethod
    def load(cls, path: Path) -> "HypothesisScorer":
        """Read a .safetensors file that `python -m scorer_fitting` wrote."""
        from safetensors.numpy import load_file

        return cls({name: array.astype(float) for name, array in load_file(path).items()})

    def compute_logits(self, features: Any, overlaps: Any, log_prior: Any = 0) -> HypothesisScores:
        """Score k hypotheses by their (k, f) features and their (k, k) overlaps.

        Each attends to the hypotheses that agree with it, and to those that contradict it.
        """
        xp = self.xp
        hidden = self._apply_mlp("encoder", self._standardise("hypothesis", features)).clip(0)
        attention = self._softmax(self._apply_linear("attention", hidden)[..., 0] + log_prior)
        agreeing = (overlaps * attention[..., None, :]) @ hidden
        pooled = attention[..., None, :] @ hidden
        duplicate_counts = (overlaps**2).sum(axis=-1, keepdims=True)
        context = [
            hidden,
            agreeing,
            pooled - agreeing,
            attention[..., None],
            xp.log(duplicate_counts),
        ]
        embeddings = hidden + self._apply_mlp("context", xp.concatenate(context, axis=-1))
        logits = self._apply_mlp("logit", embeddings)[..., 0] + log_prior
        best = xp.amax(logits, axis=-1, keepdims=True)
        logits = best - (best - logits - self.tie_margin).clip(0)
        summary = (attention[..., None] * embeddings).sum(axis=-2)
        return HypothesisScores(
            logits, embeddings, self._apply_mlp("completeness", summary)[..., 0]
        )

    def compute_match_probabilities(self, embeddings: Any, features: Any) -> Any:
        """Return (n, c) probabilities from a hypothesis's embedding and its (n, c, f) features."""
        hidden = self._apply_linear("match_input", self._standardise("match", features))
        hidden = hidden + self._apply_linear("match_context", embeddings)[..., None, None, :]
        corrections = self._apply_mlp("match", hidden.clip(0))[..., 0]
        logits = features[..., 0] + corrections.clip(None, MAX_MATCH_CORRECTION)
        odds = self.xp.exp(logits.clip(-30, 30))
        return odds / (1 + odds.sum(axis=-1, keepdims=True))

    def _standardise(self, name: str, features: Any) -> Any:
        """Features are clipped to their range in fitting, so that no MLP extrapolates."""
        low, high, mean, deviation = self.parameters[f"{name}.statistics"]
        return (features.clip(low, high) - mean) / deviation

    def _apply_linear(self, name: str, inputs: Any) -> Any:
        # NumPy would multiply each matrix of a stack separately, with a call to BLAS for each.
        outputs = inputs.reshape(-1, inputs.shape[-1]) @ self.parameters[f"{name}.weight"]
        outputs += self.parameters[f"{name}.bias"]
        return outputs.reshape(*inputs.shape[:-1], outputs.shape[-1])

    def _apply_mlp(self, name: str, inputs: Any) -> Any:
        return self._apply_linear(f"{name}.1", self._apply_linear(f"{name}.0", inputs).clip(0))

    def _softmax(self, logits: Any) -> Any:
        odds = self.xp.exp(logits - self.xp.amax(logits, axis=-1, keepdims=True))
        return odds / odds.sum(axis=-1, keepdims=True)
