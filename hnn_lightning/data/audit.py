"""Detect problems in a user's labelled files that would bias a score without raising an error."""

import hashlib
import warnings
from collections import Counter, defaultdict
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np
from scipy.spatial import cKDTree

from hnn_lightning.arrays import Points, Reals
from hnn_lightning.core.pairs import PointSet
from hnn_lightning.data.directories import SetEntry
from hnn_lightning.data.pair_pool import MIN_COMMON_LANDMARKS, find_usable_pairs
from hnn_lightning.errors import UserError, format_list

MAX_DIGITS = 15  # significant digits of a float64
MAX_LISTED_CASES = 3  # in one warning
MAX_ROUNDING_STEP = 0.06  # of a rounded duplicate, as a fraction of its extent

LabelledSets = Mapping[SetEntry, PointSet]


def audit_sets(directory: Path, point_sets: LabelledSets) -> None:
    """Raise a UserError if a test set duplicates a training set, and warn of lesser problems."""
    entries = list(point_sets)
    has_hyperedges = point_sets[entries[0]].hyperedges is not None
    content = "hyperedges" if has_hyperedges else "points"
    qualifier = "" if has_hyperedges else ", up to rounding"
    duplicates = []
    for first_index, second_index in _find_duplicate_sets(list(point_sets.values())):
        first = entries[first_index]
        second = entries[second_index]
        if first.is_test != second.is_test:
            raise UserError(
                f"{directory / first.name} has the same {content} as {second.name}{qualifier}, "
                "and one would be tested while the other is trained on: remove the copy"
            )
        duplicates.append(f"{first.name} = {second.name}")

    cases_by_problem = {
        f"files with the same {content} make a trivial pair": duplicates,
        f"files that share {MIN_COMMON_LANDMARKS} landmark names with no other file of their "
        "split are unused": _list_unpaired_sets(point_sets),
        "landmark names that only one file has are never matched, and may be "
        "misspelt": _list_unique_landmarks(point_sets),
    }
    for problem, cases in cases_by_problem.items():
        if cases:
            message = f"in {directory}, {problem}: {format_list(cases, MAX_LISTED_CASES)}"
            warnings.warn(message, stacklevel=1)


def compute_fingerprint(point_set: PointSet) -> str:
    """Return a digest of the points or, for a hypergraph, of its labelled nodes and hyperedges.

    It does not depend on the order of the points or of the hyperedges.
    """
    hyperedges = point_set.hyperedges
    if hyperedges is None:
        content = point_set.points[np.lexsort(point_set.points.T)].tobytes()
    else:
        names = point_set.landmarks or ()
        order_nodes: Any = list if hyperedges.directed else sorted
        members = [order_nodes(names[node] for node in nodes.tolist()) for nodes in hyperedges]
        tables = [
            _label_rows(names, point_set.points),
            _label_rows(names, point_set.features),
            _label_rows(members, hyperedges.features),
        ]
        content = repr(tables).encode()
    return hashlib.sha256(content).hexdigest()[:16]


def _label_rows(labels: Sequence[Any], values: Reals | None) -> list[Any]:
    return sorted(labels if values is None else zip(labels, values.tolist(), strict=True))


def _find_duplicate_sets(point_sets: list[PointSet]) -> Iterator[tuple[int, int]]:
    if point_sets[0].hyperedges is None:
        yield from _find_duplicates([point_set.points for point_set in point_sets])
        return
    first_indices: dict[str, int] = {}
    for index, fingerprint in enumerate(map(compute_fingerprint, point_sets)):
        if (first_index := first_indices.setdefault(fingerprint, index)) != index:
            yield first_index, index


def _list_unpaired_sets(point_sets: LabelledSets) -> list[str]:
    groups = defaultdict(list)
    for entry, point_set in point_sets.items():
        groups[entry.category, entry.is_test].append(point_set)
    names = []
    for group in groups.values():
        is_paired = find_usable_pairs(group).any(axis=1)
        names += [group[index].name for index in np.flatnonzero(~is_paired)]
    return names


def _list_unique_landmarks(point_sets: LabelledSets) -> list[str]:
    occurrences = [
        (entry, landmark)
        for entry, point_set in point_sets.items()
        for landmark in point_set.landmarks or ()
        if landmark
    ]
    counts = Counter((entry.category, landmark) for entry, landmark in occurrences)
    return [
        f"{landmark} in {entry.name}"
        for entry, landmark in occurrences
        if counts[entry.category, landmark] == 1
    ]


def _find_duplicates(point_arrays: Sequence[Points]) -> Iterator[tuple[int, int]]:
    """Yield the index pairs of arrays that are equal up to row order and rounding."""
    indices_by_size = defaultdict(list)
    for index, points in enumerate(point_arrays):
        indices_by_size[points.size].append(index)
    for indices in indices_by_size.values():
        # Rounding preserves the order of each coordinate's values.
        signatures = np.array([np.sort(point_arrays[index], axis=0).ravel() for index in indices])
        tree = cKDTree(signatures)
        duplicates = set()
        for row, signature in enumerate(signatures):
            extent = np.ptp(signature)
            for step in _estimate_rounding_steps(signature):
                if step.max() > MAX_ROUNDING_STEP * extent:  # a template of round numbers
                    step = np.full_like(step, 1e-12 * extent + 1e-300)
                for other in tree.query_ball_point(signature, step.max(), p=np.inf):
                    if other != row and _is_rounded_copy(signature, signatures[other], step):
                        duplicates.add((indices[min(row, other)], indices[max(row, other)]))
        yield from sorted(duplicates)


def _estimate_rounding_steps(values: Reals) -> list[Reals]:
    """Return the unit of each value's last digit: for fixed decimals, then significant digits."""
    magnitudes = 10 ** np.floor(np.log10(np.abs(values) + 1e-300))
    powers = 10.0 ** -np.arange(MAX_DIGITS)[:, None]
    estimates = []
    for steps in powers * np.ones_like(values), powers[2:] * magnitudes:
        errors = np.abs(np.round(values / steps) * steps - values)
        is_exact = (errors <= 1e-14 * magnitudes).all(axis=1)
        estimates.append(steps[is_exact.argmax() if is_exact.any() else -1])
    return estimates


def _is_rounded_copy(coarse: Reals, fine: Reals, step: Reals) -> bool:
    residuals = (fine - coarse) * np.sign(fine) / step
    is_rounded = (np.abs(residuals) < 0.501).all()
    is_truncated = ((residuals > -0.001) & (residuals < 0.999)).all()
    return bool(is_rounded or is_truncated)
