"""Reduce the hypergraphs of one problem to the attributes that all of them have."""

import warnings
from collections import Counter
from collections.abc import Sequence

import numpy as np

from hnn_lightning.core.hyperedges import HyperedgeList
from hnn_lightning.core.pairs import PointSet
from hnn_lightning.errors import UserError


def drop_unshared_attributes(sets: Sequence[PointSet], names: Sequence[str]) -> list[PointSet]:
    """Drop, with a warning, the directions, hyperedge features or coordinates that a set lacks.

    Sets without hyperedges are returned unchanged. `names` name the sets in messages.

    Raises:
        UserError: Only some sets have hyperedges, or their numbers of hyperedge features differ.
    """
    hyperedge_lists = [hyperedges for s in sets if (hyperedges := s.hyperedges) is not None]
    if not hyperedge_lists:
        return list(sets)
    if mismatch := _describe_mismatch(
        "hyperedges", [s.hyperedges is not None for s in sets], names
    ):
        raise UserError(f"{mismatch}: a hypergraph cannot be matched with a point set")

    def is_dropped(attribute: str, presence: list[bool]) -> bool:
        if mismatch := _describe_mismatch(attribute, presence, names):
            warnings.warn(f"{mismatch}, so they are ignored", stacklevel=2)
        return bool(mismatch)

    feature_sizes = [0 if h.features is None else h.features.shape[1] for h in hyperedge_lists]
    if is_dropped("hyperedge weights or features", list(map(bool, feature_sizes))):
        hyperedge_lists = [
            HyperedgeList(h.node_indices, h.offsets, directed=h.directed) for h in hyperedge_lists
        ]
    elif len(set(feature_sizes)) > 1:
        index = next(i for i, size in enumerate(feature_sizes) if size != feature_sizes[0])
        raise UserError(
            f"{names[0]} and {names[index]} must have the same number of features per "
            f"hyperedge, got {feature_sizes[0]} and {feature_sizes[index]}"
        )
    if is_dropped("directions", [hyperedges.directed for hyperedges in hyperedge_lists]):
        hyperedge_lists = [_drop_directions(h) if h.directed else h for h in hyperedge_lists]
    if is_dropped("coordinates", [point_set.has_coordinates for point_set in sets]):
        sets = [point_set._replace(points=point_set.points[:, :0]) for point_set in sets]
    return [s._replace(hyperedges=h) for s, h in zip(sets, hyperedge_lists, strict=True)]


def _describe_mismatch(attribute: str, presence: list[bool], names: Sequence[str]) -> str:
    if len(set(presence)) == 1:
        return ""
    owner = names[presence.index(True)]
    return f"{owner} has {attribute} and {names[presence.index(False)]} has none"


def _drop_directions(hyperedges: HyperedgeList) -> HyperedgeList:
    """Merge hyperedges that differ only in node order, with mean features. Duplicates remain."""
    occurrences: Counter[tuple[int, ...]] = Counter()
    merged_indices: dict[tuple[tuple[int, ...], int], int] = {}
    groups = np.empty(len(hyperedges), int)
    for index, hyperedge in enumerate(hyperedges):
        nodes = tuple(hyperedge.tolist())
        occurrences[nodes] += 1
        key = tuple(sorted(nodes)), occurrences[nodes]
        groups[index] = merged_indices.setdefault(key, len(merged_indices))
    features = None
    if hyperedges.features is not None:
        features = np.zeros((len(merged_indices), hyperedges.features.shape[1]))
        np.add.at(features, groups, hyperedges.features / np.bincount(groups)[groups, None])
    node_count = int(hyperedges.node_indices.max(initial=0)) + 1
    merged = [nodes for nodes, _ in merged_indices]
    return HyperedgeList.from_sequences(merged, node_count, features=features)
