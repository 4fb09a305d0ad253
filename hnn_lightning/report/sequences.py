"""Group, subsample and deduplicate sequences."""

from collections import Counter, defaultdict
from collections.abc import Callable, Hashable, Iterable, Sequence

import numpy as np


def make_names_unique(names: Sequence[str], suffix_format: str) -> list[str]:
    """Return `names` with `suffix_format.format(k)` appended to each k-th occurrence, k > 1."""
    counts: Counter[str] = Counter()
    unique_names = []
    for name in names:
        counts[name] += 1
        suffix = suffix_format.format(counts[name]) if counts[name] > 1 else ""
        unique_names.append(name + suffix)
    return unique_names


def group_by[T](items: Iterable[T], key: Callable[[T], Hashable]) -> list[list[T]]:
    """Return the items in groups of equal `key`, in order of first appearance."""
    groups = defaultdict(list)
    for item in items:
        groups[key(item)].append(item)
    return list(groups.values())


def sample_evenly[T](items: Sequence[T], max_count: int) -> list[T]:
    """Return at most `max_count` items, evenly spaced from the first to the last."""
    indices = np.linspace(0, len(items) - 1, min(max_count, len(items))).round().astype(int)
    return [items[index] for index in indices]
