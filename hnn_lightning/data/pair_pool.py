"""Find the landmarks that labelled objects have in common, and the pairs that have enough."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from hnn_lightning.core.inputs import MIN_POINTS
from hnn_lightning.core.pairs import PointSet
from hnn_lightning.errors import UserError

MIN_COMMON_LANDMARKS = 3  # of a usable pair


def index_landmarks(point_set: PointSet) -> dict[str, int]:
    """Return the row of each named point, by landmark name."""
    return {name: row for row, name in enumerate(point_set.landmarks or ()) if name}


class AlignedRows(NamedTuple):
    """The rows of two objects that a pair keeps. The first `common_count` correspond in order."""

    source: list[int]
    target: list[int]
    common_count: int
    unknown: Sequence[int] = ()  # indices into `source`, of the points with unknown truth


def align_landmarks(
    source: PointSet,
    target: PointSet,
    rng: np.random.Generator,
    max_common: int | None,
    *,
    common_only: bool,
) -> AlignedRows:
    """Return up to `max_common` random common landmarks and, unless `common_only`, the rest."""
    source_index = index_landmarks(source)
    target_index = index_landmarks(target)
    common = [name for name in source_index if name in target_index]
    common = [common[index] for index in rng.permutation(len(common))[:max_common]]
    source_rows = [source_index[name] for name in common]
    target_rows = [target_index[name] for name in common]
    if common_only:
        return AlignedRows(source_rows, target_rows, len(common))
    source_rows += [row for name, row in source_index.items() if name not in target_index]
    target_rows += [row for name, row in target_index.items() if name not in source_index]
    # A landmark that the target does not name may be one of its unnamed points.
    first_unknown = len(common) if _list_unnamed_rows(target) else len(source_rows)
    source_rows += _list_unnamed_rows(source)
    target_rows += _list_unnamed_rows(target)
    unknown = range(first_unknown, len(source_rows))
    return AlignedRows(source_rows, target_rows, len(common), unknown)


def _list_unnamed_rows(point_set: PointSet) -> list[int]:
    return [row for row, name in enumerate(point_set.landmarks or ()) if not name]


def find_usable_pairs(
    objects: list[PointSet], *, self_pairs: bool = False, min_common: int = MIN_COMMON_LANDMARKS
) -> NDArray[np.bool_]:
    """Return a (k, k) mask of the pairs of matchable objects that share `min_common` landmarks."""
    object_landmarks = [index_landmarks(point_set) for point_set in objects]
    all_names = sorted(set().union(*object_landmarks))
    rows = [[name in landmarks for name in all_names] for landmarks in object_landmarks]
    incidence = np.array(rows, np.float32).reshape(len(objects), len(all_names))
    is_matchable = np.array([len(point_set.points) >= MIN_POINTS for point_set in objects], bool)
    is_usable = (incidence @ incidence.T >= min_common) & is_matchable & is_matchable[:, None]
    if not self_pairs:
        np.fill_diagonal(is_usable, False)
    return is_usable


class PairPool:
    """The sequence of usable (source, target) pairs of one class and split.

    Args:
        category: The name of the class.
        split: The name of the split, for the UserError that is raised if no pair is usable.
        objects: Point sets with landmark names.
        self_pairs: Whether an object may be paired with itself.
        min_common: The minimum number of landmarks that a pair's objects share.
        listed_pairs: The (source, target) names of the only pairs to use, in order.
    """

    def __init__(
        self,
        category: str,
        split: str,
        objects: list[PointSet],
        *,
        self_pairs: bool = False,
        min_common: int = MIN_COMMON_LANDMARKS,
        listed_pairs: Sequence[tuple[str, str]] | None = None,
    ) -> None:
        self.category = category
        self.objects = objects
        is_usable = find_usable_pairs(objects, self_pairs=self_pairs, min_common=min_common)
        self._flat_indices = np.flatnonzero(is_usable)
        if listed_pairs is not None:
            indices = {point_set.name: index for index, point_set in enumerate(objects)}
            listed = [(indices[source], indices[target]) for source, target in listed_pairs]
            flat_indices = np.ravel_multi_index(tuple(np.transpose(listed)), is_usable.shape)
            self._flat_indices = flat_indices[is_usable.flat[flat_indices]]
        if not len(self._flat_indices):
            raise UserError(
                f"the class {category} has {len(objects)} {split} objects, "
                f"and no two of them have {min_common} landmarks in common"
            )

    def __len__(self) -> int:
        return len(self._flat_indices)

    def __getitem__(self, index: int) -> tuple[PointSet, PointSet]:
        source_index, target_index = divmod(self._flat_indices[index], len(self.objects))
        return self.objects[source_index], self.objects[target_index]

    @property
    def has_identical_landmarks(self) -> bool:
        """Whether all objects name the same landmarks."""
        return len({frozenset(index_landmarks(point_set)) for point_set in self.objects}) == 1

    def sample_pair(self, rng: np.random.Generator) -> tuple[PointSet, PointSet]:
        """Return the source and the target of a uniformly sampled pair."""
        return self[int(rng.integers(len(self)))]
