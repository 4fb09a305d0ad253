"""Run one matcher on many pairs: in batches, and in worker processes if the workload is large."""

import dataclasses
import functools
import itertools
import os
from collections.abc import Callable, Sequence
from typing import Any

from hnn_lightning.core.match import Match
from hnn_lightning.core.matcher import (
    Matcher,
    assign_pairs,
    check_input,
    prepare_pairs,
    split_into_batches,
)
from hnn_lightning.core.pairs import PointPair
from hnn_lightning.errors import UserError
from hnn_lightning.matchers.parallel import iter_results
from hnn_lightning.matchers.registry import check_size


def count_usable_cores() -> int:
    """Return the number of cores that this process may run on."""
    # `os.process_cpu_count` needs Python 3.13, and `joblib.cpu_count` a slow import.
    if hasattr(os, "sched_getaffinity"):
        return len(os.sched_getaffinity(0))
    return os.cpu_count() or 1


def match_pairs(
    matcher: Matcher,
    name: str,
    pairs: Sequence[PointPair],
    workers: int = 1,
    on_progress: Callable[[int], object] = lambda count: None,
) -> list[Match]:
    """Validate all pairs, and then return their matches in the same order.

    `name` is the method's name in errors, and `workers` the maximum number of processes.
    `on_progress` is called with the number of newly matched pairs.
    """
    for pair in pairs:
        check_input(matcher, name, pair)
    for sizes in {pair.sizes for pair in pairs}:
        check_size(matcher, name, *sizes)
    description: Any = getattr(matcher, "description", None)  # only networks have one
    if getattr(description, "coordinate_range", None):
        point_sets = (point_set.points for pair in pairs for point_set in pair.sets)
        description.check_coordinates(point_sets, name)
    # Batching pairs of similar size minimises padding.
    order = sorted(range(len(pairs)), key=lambda index: sorted(pairs[index].sizes))
    batches = split_into_batches(matcher, [pairs[index] for index in order])
    match_batch = functools.partial(_match_batch, matcher, name)
    matches_by_batch: list[list[Match]] = [[] for _ in batches]
    for index, new_matches in iter_results(
        match_batch, batches, workers if matcher.wants_processes else 1
    ):
        matches_by_batch[index] = new_matches
        on_progress(len(new_matches))
    matches = dict(zip(order, itertools.chain(*matches_by_batch), strict=True))
    return [dataclasses.replace(matches[index], pair=pair) for index, pair in enumerate(pairs)]


def _match_batch(matcher: Matcher, name: str, pairs: list[PointPair]) -> list[Match]:
    try:
        return assign_pairs(matcher, pairs, prepare_pairs(matcher, pairs))
    except FloatingPointError as error:
        raise UserError(f"{name}: {error}; scale the coordinates to its training range") from None
