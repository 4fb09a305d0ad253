"""What the estimator's stages exchange: constraints, proposals and hypotheses."""

import dataclasses
import functools
from typing import NamedTuple

import numpy as np

from hnn_lightning.arrays import Indices, Mask, Points, Reals
from hnn_lightning.geometry.transforms import TransformType, compute_rotation_angle

MAX_UPRIGHT_ANGLE = np.radians(45)
ANGLE_TOLERANCE = 0.1  # radians, the error of a pose that is not yet refined


class MotionConstraints(NamedTuple):
    """Prior knowledge of the map from the source to the target."""

    transform_type: TransformType = "smooth"
    upright: bool = False
    mirror: bool | None = None

    @property
    def preserves_scale(self) -> bool:
        """Whether distances are equal in both sets."""
        return self.transform_type in ("translation", "rigid")

    @property
    def limits_rotation(self) -> bool:
        """Whether some rotations are excluded."""
        return self.upright or self.transform_type == "translation"

    @property
    def linear_type(self) -> TransformType:
        """The most general allowed type that `fit_linear` supports."""
        is_general = self.transform_type in ("projective", "smooth")
        return "affine" if is_general else self.transform_type

    @property
    def parities(self) -> tuple[bool, ...]:
        """The allowed values of `mirrored`."""
        if self.mirror is None:
            return (False,) if self.transform_type == "translation" else (False, True)
        return (self.mirror,)

    def allows_rotation(self, linear: Reals, tolerance: float = 0) -> Mask:
        """Return which (..., d, d) maps exceed the allowed angle by under `tolerance` radians."""
        if not self.limits_rotation:
            return np.ones(linear.shape[:-2], bool)
        limit = ANGLE_TOLERANCE if self.transform_type == "translation" else MAX_UPRIGHT_ANGLE
        return compute_rotation_angle(linear) < limit + tolerance


class Proposal(NamedTuple):
    """k correspondences that one pose explains."""

    rows: Indices  # (k,) in the source
    columns: Indices  # (k,) in the target
    linear: Reals  # (d, d)
    log_likelihood_ratio: float  # against the null hypothesis

    @property
    def mirrored(self) -> bool:
        """Whether the pose includes a reflection."""
        return bool(np.linalg.det(self.linear) < 0)


@dataclasses.dataclass(frozen=True, eq=False)
class Hypothesis:
    """A soft matching of all n source points, with c candidates each."""

    positions: Points  # (n, d), predicted in the target's frame
    candidates: Indices  # (n, c) target indices
    probabilities: Reals  # (n, c), given that the hypothesis holds
    in_view: Mask  # (n,), whether the target has points around each position
    linear: Reals  # (d, d), the map's derivative at the centre of the matches
    # The next four come from the geometric likelihood, and are 0 for the network's hypotheses.
    log_likelihood_ratio: float = 0.0  # against unrelated sets, with `appearance_gain`
    noise: float = 0.0  # the median position error, in point spacings
    mean_log_ratio: float = 0.0  # a typical match's term of the log likelihood ratio
    unmatched_fraction: float = 0.0  # of the target points around the matches
    is_warp: bool = False
    appearance_gain: float = 0.0  # the log likelihood ratio of the points' features
    network_logit: float | None = None  # the network's confidence, if it is the refiner

    @functools.cached_property
    def matches(self) -> Indices:
        """Each point's candidate with a probability above 0.5, or -1: (n,)."""
        best = np.arange(len(self.candidates)), self.probabilities.argmax(axis=1)
        return np.where(self.probabilities[best] > 0.5, self.candidates[best], -1)

    @functools.cached_property
    def match_count(self) -> int:
        """The number of matched source points."""
        return int((self.matches >= 0).sum())

    @functools.cached_property
    def mirrored(self) -> bool:
        """Whether the target is taken as a mirror image."""
        return bool(np.linalg.det(self.linear) < 0)

    def to_proposal(self) -> Proposal:
        """Return the matches as a proposal."""
        rows = np.flatnonzero(self.matches >= 0)
        return Proposal(rows, self.matches[rows], self.linear, self.log_likelihood_ratio)

    def is_disjoint_from(self, other: "Hypothesis") -> bool:
        """Return whether the two match mostly different points in both sets, so both may hold."""
        is_matched = self.matches >= 0
        shared_rows = (is_matched & (other.matches >= 0)).sum()
        shared_columns = np.isin(self.matches[is_matched], other.matches).sum()
        return bool(2 * max(shared_rows, shared_columns) < min(self.match_count, other.match_count))
