"""Validate a caller's points, features and hyperedges, and convert them to arrays."""

from typing import Any, get_args

import numpy as np

from hnn_lightning.arrays import Indices, Points, Reals, as_reals
from hnn_lightning.core.hyperedges import HyperedgeList
from hnn_lightning.core.pairs import NO_KNOWN_MATCHES, PointSet
from hnn_lightning.errors import UserError
from hnn_lightning.geometry.transforms import TransformType

MIN_POINTS = 3  # per set
MAX_POINTS = 100_000  # per set
MAX_FEATURE_VALUES = 40_000_000  # n * f, per set


def as_point_set(value: Any, name: str) -> PointSet:
    """Return a validated PointSet from a PointSet or (n, d) points. Errors name it `name`."""
    point_set = PointSet.of(value)
    points = as_points(point_set.points, name)
    features = point_set.features
    if features is not None:
        features = as_features(features, f"{name}'s features")
    for field, values in ("features", features), ("landmarks", point_set.landmarks):
        if values is not None and len(values) != len(points):
            raise UserError(f"{name} has {len(points)} points and {len(values)} rows of {field}")
    hyperedges = _as_hyperedge_list(point_set.hyperedges, len(points), f"{name}.hyperedges")
    return point_set._replace(points=points, features=features, hyperedges=hyperedges)


def as_features(features: Any, name: str) -> Reals:
    """Return a finite (n, f) array. An input of shape (n,) is one feature per point."""
    array = as_reals(features, name)
    if not 0 < array.size <= MAX_FEATURE_VALUES:
        raise UserError(f"{name} must have 1 to {MAX_FEATURE_VALUES:,} values, got {array.size:,}")
    if array.ndim not in (1, 2):
        raise UserError(f"{name}: expected shape (n, f) or (n,), got {array.shape}")
    return as_points(array[:, None] if array.ndim == 1 else array, name)


def as_points(points: Any, name: str) -> Points:
    """Return a finite (n, d) array of at least MIN_POINTS points. Errors name it `name`."""
    array = as_reals(points, name)
    if array.ndim != 2:
        raise UserError(f"{name}: expected shape (n, 2) or (n, 3), got {array.shape}")
    if len(array) < MIN_POINTS:
        raise UserError(f"{name} has {len(array)} points, and matching needs at least {MIN_POINTS}")
    invalid_rows = np.flatnonzero(~np.isfinite(array).all(axis=1))
    if len(invalid_rows):
        row = invalid_rows[0]
        invalid_value = "NaN" if np.isnan(array[row]).any() else "infinity"
        raise UserError(f"{name} has {invalid_value} in row {row}; all values must be finite")
    return array


def as_known_matches(values: Any, sizes: tuple[int, int], name: str) -> Indices:
    """Return distinct, one-to-one (k, 2) index pairs within `sizes`. None gives k = 0."""
    if values is None or not (array := as_reals(values, name)).size:
        return NO_KNOWN_MATCHES
    if array.ndim != 2 or array.shape[1] != 2:
        raise UserError(
            f"{name}: expected (source index, target index) pairs of shape (k, 2), "
            f"got {array.shape}"
        )
    array = np.unique(array, axis=0)
    for role, indices, size in zip(("source", "target"), array.T, sizes, strict=True):
        is_valid = (indices >= 0) & (indices < size) & (indices == indices.round())
        if not is_valid.all():
            raise UserError(
                f"{name}: a {role} index must be an integer from 0 to {size - 1}, "
                f"got {indices[~is_valid][0]:g}"
            )
    known_matches = array.astype(int)
    for role, indices in zip(("source", "target"), known_matches.T, strict=True):
        index = np.bincount(indices).argmax()
        first, *others = map(tuple, known_matches[indices == index].tolist())
        if others:
            raise UserError(f"{name}: {first} and {others[0]} both match {role} point {index}")
    return known_matches


def check_transform_type(transform_type: Any, name: str) -> None:
    """Raise a UserError unless the argument called `name` is a TransformType."""
    transform_types = get_args(TransformType)
    if transform_type not in transform_types:
        raise UserError(f"{name}={transform_type!r}: must be one of {', '.join(transform_types)}")


def _as_hyperedge_list(hyperedges: Any, node_count: int, name: str) -> HyperedgeList | None:
    if hyperedges is None:
        return None
    if not isinstance(hyperedges, HyperedgeList):
        return HyperedgeList.from_sequences(hyperedges, node_count, name=name)
    hyperedges.check_node_indices(node_count, name)
    return hyperedges
