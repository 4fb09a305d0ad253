"""The result that every matcher returns."""

import dataclasses
import enum
import functools
from typing import Any, cast

import numpy as np
from scipy.sparse import issparse

from hnn_lightning.arrays import Indices, Reals
from hnn_lightning.core.inputs import check_transform_type
from hnn_lightning.core.pairs import PointPair, invert_matching
from hnn_lightning.errors import UserError
from hnn_lightning.geometry.robust_fitting import fit_robust_transform
from hnn_lightning.geometry.transforms import Transform, TransformType


class MatchStatus(enum.StrEnum):
    """The outcome of matching a pair."""

    UNIQUE = "unique"  # there are matches, and the matcher reports no alternative
    AMBIGUOUS = "ambiguous"  # an alternative matching of the whole set fits about equally well
    MULTIPLE_MOTIONS = "multiple_motions"  # further points correspond under another transform
    NO_MATCH = "no_match"


@dataclasses.dataclass(frozen=True, eq=False)
class Match:
    """A one-to-one matching of n source points to m target points, and its soft assignment.

    Attributes:
        indices: (n,) each source point's target index, or -1 if it is unmatched.
        scores: (n,) the confidence of each match, in [0, 1]; 0 for unmatched points.
        soft_storage: (n, m) the data of `soft`; a SciPy sparse array for large sets.
        objective: The paper's Eq. 5, from a solver that has the affinities.
        notes: Why points are unmatched, and which argument would help.
        status: The outcome. By default UNIQUE if any point is matched, and otherwise NO_MATCH.
        fitted: The transform that the matcher itself estimated, if any.
        mirrored: Whether the target is a mirror image, if the matcher determined it.
        pair: The input, which the matcher's caller sets.
        is_calibrated: Whether the scores are probabilities.
    """

    indices: Indices
    scores: Reals
    soft_storage: Any = dataclasses.field(repr=False)
    objective: float | None = None
    notes: tuple[str, ...] = ()
    status: MatchStatus = dataclasses.field(default=cast(MatchStatus, None))
    fitted: Transform | None = dataclasses.field(default=None, repr=False)
    mirrored: bool | None = dataclasses.field(default=None, repr=False)
    pair: PointPair | None = dataclasses.field(default=None, repr=False)
    is_calibrated: bool = dataclasses.field(default=False, repr=False)

    def __post_init__(self) -> None:
        if self.status is None:
            has_matches = np.max(self.indices, initial=-1) >= 0
            status = MatchStatus.UNIQUE if has_matches else MatchStatus.NO_MATCH
            object.__setattr__(self, "status", status)

    @classmethod
    def of(cls, soft: Any, indices: Indices, **fields: Any) -> "Match":
        """Make a match whose scores are the chosen entries of `soft`, (n, m), dense or sparse."""
        scores = np.zeros(len(indices))
        rows = np.flatnonzero(indices >= 0)
        if len(rows):
            scores[rows] = soft[rows, indices[rows]]
        return cls(indices, scores.clip(0, 1), soft, **fields)

    @functools.cached_property
    def soft(self) -> Reals:
        """The soft assignment, (n, m). Raises a UserError if it would exceed the memory."""
        if not issparse(self.soft_storage):
            return self.soft_storage
        import psutil  # seldom needed

        n, m = self.soft_storage.shape
        byte_count = n * m * self.soft_storage.dtype.itemsize
        if byte_count > (memory := psutil.virtual_memory().total):
            raise UserError(
                f"soft of shape ({n}, {m}) needs {byte_count / 1e9:,.0f} GB, but the memory has "
                f"{memory / 1e9:,.0f} GB: use soft_storage, the same values as a SciPy sparse array"
            )
        return self.soft_storage.toarray()

    @functools.cached_property
    def transform(self) -> Transform | None:
        """The map from source to target coordinates; None without coordinates or enough matches.

        Unless the matcher supplied one, it is `estimate_transform` of the type in the pair's
        assumptions, computed on first access.
        """
        if not self.pair or (self.fitted and self.pair.has_coordinates):
            return self.fitted
        return self.estimate_transform(self.pair.assumptions.transform)

    def estimate_transform(self, transform_type: TransformType) -> Transform | None:
        """Fit a map from source to target coordinates robustly to the matches, without a search.

        Args:
            transform_type: "translation", "rigid", "similarity", "affine", "projective" or
                "smooth". A simpler type is fitted if there are too few matches for this one.

        Returns:
            None without coordinates, or with fewer than 2 matches (1 for "translation").
        """
        check_transform_type(transform_type, "transform_type")
        rows = np.flatnonzero(self.indices >= 0)
        min_match_count = 1 if transform_type == "translation" else 2
        if not (self.pair and self.pair.has_coordinates) or len(rows) < min_match_count:
            return None
        assumptions = self.pair.assumptions
        source = self.pair.source[rows]
        target = self.pair.target[self.indices[rows]]
        mirror = self.mirrored if assumptions.mirror is None else assumptions.mirror
        return fit_robust_transform(transform_type, source, target, self.scores[rows], mirror)

    @functools.cached_property
    @np.errstate(over="ignore", invalid="ignore")  # coordinates may be near the float64 maximum
    def residuals(self) -> Reals:
        """Each transformed source point's distance from its match, (n,); NaN if unmatched."""
        residuals = np.full(len(self.indices), np.nan)
        if self.pair and self.transform:
            rows = np.flatnonzero(self.indices >= 0)
            errors = self.transform(self.pair.source[rows]) - self.pair.target[self.indices[rows]]
            residuals[rows] = np.hypot.reduce(errors, axis=1)
        return residuals

    def swap_sets(self) -> "Match":
        """Return the same match from the target to the source, without its pair."""
        return Match.of(
            self.soft_storage.T,
            invert_matching(self.indices, self.soft_storage.shape[1]),
            objective=self.objective,
            notes=self.notes,
            status=self.status,
            fitted=self.fitted and self.fitted.inverse(),
            mirrored=self.mirrored,
            is_calibrated=self.is_calibrated,
        )
