"""The result of `match_many`, and its construction from labels."""

import dataclasses

import numpy as np

from hnn_lightning.arrays import Indices, Points, Reals
from hnn_lightning.core.match import Match
from hnn_lightning.core.pairs import Assumptions, PointPair
from hnn_lightning.geometry.procrustes import compute_mean_shape
from hnn_lightning.geometry.transforms import Transform
from hnn_lightning.multiway.consensus import select_largest_component

MIN_SCORE_CAP = 0.55  # a point whose score is capped at or below this gets no label


@dataclasses.dataclass(frozen=True, eq=False)
class ManyMatch:
    """Labels for the points of several sets. Each list has one entry per set."""

    labels: list[Indices]  # (n_i,): each point's row in `mean_shape`, or -1 for an outlier
    scores: list[Reals]  # (n_i,): the probability that the label is correct; 0 for an outlier
    mean_shape: Points  # (landmarks, d), in the frame of the first set that has labels
    transforms: list[Transform | None]  # from the set to the mean shape; None without labels
    residuals: list[Reals]  # (n_i,): each transformed point's distance from its landmark, or NaN
    notes: tuple[str, ...] = ()  # which sets are unlabelled, and which argument would help

    def indices(self, source: int, target: int) -> Indices:
        """Return, for each point of the set at index `source`, its row in set `target`, or -1."""
        rows_by_label = np.full(len(self.mean_shape) + 1, -1)
        rows_by_label[self.labels[target]] = np.arange(len(self.labels[target]))
        rows_by_label[-1] = -1  # the entry of the label -1
        return rows_by_label[self.labels[source]]


def build_result(
    sets: list[Points], labels: list[Indices], scores: list[Reals], assumptions: Assumptions
) -> ManyMatch:
    """Keep the largest connected group of sets, and fit its mean shape and transforms."""
    labels = select_largest_component(labels)
    if assumptions.mirror:  # it holds between the two sets, not between each set and the mean
        assumptions = assumptions._replace(mirror=None)
    mean = sets[0][:0]
    if any(set_labels.max() >= 0 for set_labels in labels):
        mean = compute_mean_shape(sets, labels, assumptions.transform, mirror=assumptions.mirror)
    matches = []
    for points, set_labels, set_scores in zip(sets, labels, scores, strict=True):
        set_scores = set_scores.clip(0, 1) * (set_labels >= 0)
        pair = PointPair.of(points, mean, assumptions=assumptions)
        matches.append(Match(set_labels, set_scores, None, pair=pair))
    return ManyMatch(
        labels=labels,
        scores=[match.scores for match in matches],
        mean_shape=mean,
        transforms=[match.transform for match in matches],
        residuals=[match.residuals for match in matches],
    )


def build_capped_result(
    sets: list[Points],
    labels: list[Indices],
    scores: list[Reals],
    caps: list[Reals],
    assumptions: Assumptions,
) -> ManyMatch:
    """Like `build_result`, with each score limited to its entry in `caps`."""
    labels = [
        np.where(set_caps > MIN_SCORE_CAP, set_labels, -1)
        for set_caps, set_labels in zip(caps, labels, strict=True)
    ]
    return build_result(sets, labels, list(map(np.minimum, scores, caps)), assumptions)
