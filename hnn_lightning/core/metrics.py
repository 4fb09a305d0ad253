"""Matching metrics. Each is averaged over the pairs of a class, and then over the classes."""

from collections import defaultdict
from collections.abc import Iterable
from statistics import fmean
from typing import NamedTuple

from hnn_lightning.arrays import Indices, Reals
from hnn_lightning.core.pairs import UNKNOWN, PointPair

PARTIAL_METRICS = ("precision", "recall", "f1")  # each is None where its denominator is 0


class Prediction(NamedTuple):
    """A matcher's output for one labelled pair, whose source has n points."""

    pair: PointPair
    matching: Indices  # (n,): each source point's target index, or -1
    seconds: float  # from points to matching; a batch's time is divided evenly among its pairs
    confidences: Reals  # (n,): the match's scores
    score: float | None = None  # the paper's Eq. 5

    def _count_matches(self) -> tuple[int, int, int]:
        """Return the numbers of correct, predicted and true matches, excluding UNKNOWN points."""
        truth = self.pair.truth
        is_predicted = (self.matching >= 0) & (truth != UNKNOWN)
        is_correct = is_predicted & (self.matching == truth)
        return int(is_correct.sum()), int(is_predicted.sum()), int((truth >= 0).sum())

    @property
    def accuracy(self) -> float:
        """The recall or, if there is no true match, the fraction of points left unmatched."""
        return float((self.matching < 0).mean()) if self.recall is None else self.recall

    @property
    def precision(self) -> float | None:
        """The fraction of the predicted matches that are correct."""
        correct_count, predicted_count, _ = self._count_matches()
        return correct_count / predicted_count if predicted_count else None

    @property
    def recall(self) -> float | None:
        """The fraction of the true matches that were predicted."""
        correct_count, _, true_count = self._count_matches()
        return correct_count / true_count if true_count else None

    @property
    def f1(self) -> float | None:
        """The harmonic mean of precision and recall."""
        correct_count, predicted_count, true_count = self._count_matches()
        total_count = predicted_count + true_count
        return 2 * correct_count / total_count if total_count else None


def compute_class_means(
    predictions: Iterable[Prediction], metric: str = "accuracy"
) -> dict[str, float]:
    """Return each class's mean of `metric`, over the pairs for which it is defined."""
    values_by_class = defaultdict(list)
    for prediction in predictions:
        if (value := getattr(prediction, metric)) is not None:
            values_by_class[prediction.pair.category].append(value)
    return {category: fmean(values) for category, values in sorted(values_by_class.items())}


def compute_mean_metric(predictions: Iterable[Prediction], metric: str) -> float | None:
    """Return the mean of the class means, or None if `metric` is defined for no pair."""
    means = compute_class_means(predictions, metric).values()
    return fmean(means) if means else None


def compute_mean_accuracy(predictions: Iterable[Prediction]) -> float:
    """Return the mean of the class accuracies. There must be at least one prediction."""
    return fmean(compute_class_means(predictions).values())
