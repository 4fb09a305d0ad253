"""The public matching functions, for any model or solver. See docs/matching.md."""

import contextlib
import dataclasses
import os
import warnings
from collections.abc import Iterable, Sequence
from numbers import Integral
from typing import Any

from hnn_lightning.api.inputs import as_entries, build_point_sets
from hnn_lightning.core.graph_conversion import convert_to_point_set
from hnn_lightning.core.inputs import as_known_matches, as_point_set, check_transform_type
from hnn_lightning.core.match import Match
from hnn_lightning.core.matcher import Matcher
from hnn_lightning.core.pairs import Assumptions, PointPair, PointSet
from hnn_lightning.core.reconciliation import drop_unshared_attributes
from hnn_lightning.errors import UserError
from hnn_lightning.geometry.transforms import TransformType
from hnn_lightning.matchers.batching import count_usable_cores, match_pairs
from hnn_lightning.matchers.registry import Method, get_matcher
from hnn_lightning.multiway.labelling import label_sets
from hnn_lightning.multiway.result import ManyMatch


def match(
    source: Any,
    target: Any,
    method: Method = "pretrained",
    *,
    upright: bool = False,
    match_all: bool = False,
    transform: TransformType = "smooth",
    mirror: bool | None = None,
    features: Any = None,
    images: Any = None,
    backbone: Any = None,
    device: Any = None,
    seed: int = 0,
    known_matches: Any = None,
    affinity: Any = None,
    **options: Any,
) -> Match:
    """Find which points of `source` correspond to which points of `target`.

    Args:
        source, target: Lists, arrays or tensors of shape (n, d) and (m, d), where d is 2 or 3, or
            PointSets. Or two graphs of n and m nodes: AttributedHypergraphs, networkx graphs, SciPy
            sparse adjacency matrices or PyTorch Geometric's Data. See docs/hypergraphs.md.
        method: "pretrained", a solver's name such as "rrwhm", the path of trained weights, or a
            Matcher or MatchingModule instance.
        upright: Both sets have about the same orientation.
        match_all: Every point of the smaller set has a correspondence.
        transform: The transform type: "translation", "rigid", "similarity", "affine", "projective"
            or "smooth". It constrains the pretrained matcher's search, and is fitted to any result.
        mirror: Whether the target is a mirror image. With None, it is inferred from the points.
        features: Two arrays of shape (n, f) and (m, f): any numbers that describe a point.
        images: Two images, as paths, PIL images or arrays, from which features are extracted.
        backbone: The feature extractor for `images`; by default that of the weights, or DINOv2.
        device: The torch device of a network; by default the CPU, or an instance's current device.
            Solvers use the CPU.
        seed: The random seed of methods that sample hyperedges.
        known_matches: (k, 2) pairs of a source index and a target index that are certain. They
            guide the search, and are in the result with score 1.
        affinity: Weights for a solver, which replace those computed from the sets. `source` and
            `target` may then be point counts.
        options: The method's settings, such as order=4 for "hgm".

    Returns:
        A Match, whose `indices` (n,) hold each source point's target index, or -1, with their
        `scores`, the `transform`, its `residuals`, a `status`, and `notes` on unmatched points.

    Raises:
        ValueError: An argument is invalid. The message names it.
    """
    assumptions = _validate_assumptions(Assumptions(upright, match_all, transform, mirror))
    matcher, name = _configure_matcher(method, assumptions, device, options)
    inputs = {"source": source, "target": target}
    if affinity is not None:
        from hnn_lightning.api.affinities import solve_affinity

        if features is not None or images is not None:
            raise UserError("affinity replaces features and images: add a unary term to it instead")
        source, target = (
            value if isinstance(value, Integral) else convert_to_point_set(value, set_name)
            for set_name, value in inputs.items()
        )
        result = solve_affinity(matcher, name, source, target, affinity, known_matches)
        with contextlib.suppress(UserError):  # without points, there is no transform
            sets = [as_point_set(source, "source"), as_point_set(target, "target")]
            pair = PointPair.of(sets[0], sets[1], assumptions=assumptions)
            result = dataclasses.replace(result, pair=pair)
        return result
    sets = build_point_sets(inputs, features, images, backbone, matcher, name, device)
    pair = _make_pair(sets, list(inputs), seed, assumptions)
    pair = _add_known_matches(pair, known_matches, "known_matches")
    return match_pairs(matcher, name, [pair])[0]


def match_batch(
    sources: Iterable[Any],
    targets: Iterable[Any],
    method: Method = "pretrained",
    *,
    upright: bool = False,
    match_all: bool = False,
    transform: TransformType = "smooth",
    mirror: bool | None = None,
    features: Any = None,
    images: Any = None,
    backbone: Any = None,
    device: Any = None,
    seed: int = 0,
    known_matches: Any = None,
    **options: Any,
) -> list[Match]:
    """Return a Match for each source and its target. The other arguments are those of `match`.

    The pairs may have any sizes, and are distributed over all cores. `features` and `images` each
    hold two lists: one for the sources and one for the targets. `known_matches` has an entry
    for each pair, which may be None.
    """
    sources = list(sources)
    targets = list(targets)
    pair_count = len(sources)
    if len(targets) != pair_count:
        raise UserError(
            f"sources and targets must have the same length, got {pair_count} and {len(targets)}"
        )
    assumptions = _validate_assumptions(Assumptions(upright, match_all, transform, mirror))
    matcher, name = _configure_matcher(method, assumptions, device, options)
    inputs = {f"sources[{index}]": source for index, source in enumerate(sources)}
    inputs |= {f"targets[{index}]": target for index, target in enumerate(targets)}
    features = _concatenate_sides(features, "features", pair_count)
    images = _concatenate_sides(images, "images", pair_count)
    sets = build_point_sets(inputs, features, images, backbone, matcher, name, device)
    set_names = list(inputs)
    pairs = [
        _make_pair(sets[index::pair_count], set_names[index::pair_count], seed, assumptions)
        for index in range(pair_count)
    ]
    if known_matches is not None:
        entries = as_entries(known_matches, "known_matches", pair_count, allow_none=True)
        for index, entry in enumerate(entries):
            pairs[index] = _add_known_matches(pairs[index], entry, f"known_matches[{index}]")
    return match_pairs(matcher, name, pairs, count_usable_cores())


def match_many(
    sets: Iterable[Any],
    method: Method = "pretrained",
    *,
    upright: bool = False,
    match_all: bool = False,
    transform: TransformType = "smooth",
    mirror: bool | None = None,
    features: Any = None,
    images: Any = None,
    backbone: Any = None,
    device: Any = None,
    seed: int = 0,
    progress: bool = True,
    **options: Any,
) -> ManyMatch:
    """Label the points of two or more sets, so that each landmark has one label in all sets.

    Set i has shape (n_i, d). Landmarks may be missing from any set, and their number need not be
    known. The arguments are those of `match`, and apply to every pair of sets; `features` and
    `images` have one entry per set. With `progress`, a run of over a second shows a progress bar
    on stderr.

    Returns:
        A ManyMatch, with each set's `labels` (-1 for outliers), `scores` and `transforms`, and the
        `mean_shape`.
    """
    assumptions = _validate_assumptions(Assumptions(upright, match_all, transform, mirror))
    matcher, name = _configure_matcher(method, assumptions, device, options)
    inputs = {f"sets[{index}]": value for index, value in enumerate(sets)}
    point_sets = build_point_sets(inputs, features, images, backbone, matcher, name, device)
    named_sets = [
        point_set._replace(name=point_set.name or default_name)
        for default_name, point_set in zip(inputs, point_sets, strict=True)
    ]
    named_sets = drop_unshared_attributes(named_sets, [point_set.name for point_set in named_sets])
    seed = _validate_seed(seed)
    workers = count_usable_cores()
    return label_sets(matcher, name, named_sets, assumptions, seed, workers, progress=progress)


def _validate_assumptions(assumptions: Assumptions) -> Assumptions:
    upright, match_all, transform, mirror = assumptions
    check_transform_type(transform, "transform")
    if mirror not in (None, True, False):
        raise UserError(f"mirror={mirror!r}: must be True, False or None")
    if mirror and transform == "translation":
        raise UserError('mirror=True contradicts transform="translation": use transform="rigid"')
    return Assumptions(bool(upright), bool(match_all), transform, mirror and bool(mirror))


def _make_pair(
    sets: Sequence[PointSet], default_names: Sequence[str], seed: int, assumptions: Assumptions
) -> PointPair:
    names = [point_set.name or name for point_set, name in zip(sets, default_names, strict=True)]
    source, target = drop_unshared_attributes(sets, names)
    if not source.has_coordinates:
        defaults = Assumptions(match_all=assumptions.match_all)
        for key, value, default in zip(Assumptions._fields, assumptions, defaults, strict=True):
            if value != default:
                warnings.warn(f"{key} has no effect without coordinates", stacklevel=3)
        assumptions = defaults
    return PointPair.of(source, target, seed=_validate_seed(seed), assumptions=assumptions)


def _add_known_matches(pair: PointPair, values: Any, name: str) -> PointPair:
    return pair._replace(known_matches=as_known_matches(values, pair.sizes, name))


def _concatenate_sides(sides: Any, name: str, pair_count: int) -> list[Any] | None:
    """Flatten the argument `name`, a list for the sources and a list for the targets."""
    if sides is None:
        return None
    entries = []
    for side in as_entries(sides, name, 2):
        entries += as_entries(side, f"each of {name}", pair_count)
    return entries


def _validate_seed(seed: int) -> int:
    if not (isinstance(seed, Integral) and seed >= 0):
        raise UserError(f"seed must be a non-negative integer, got {seed!r}")
    return seed


def _configure_matcher(
    method: Method, assumptions: Assumptions, device: Any, options: dict[str, Any]
) -> tuple[Matcher, str]:
    """Return the matcher, on its device, and its name for messages."""
    device = None if device is None else str(device)
    matcher = get_matcher(method, device, **options)
    name = str(method) if isinstance(method, str | os.PathLike) else type(matcher).__name__
    if assumptions.upright and matcher.ignores_rotation:
        warnings.warn(f"upright has no effect on {name}, which ignores rotation", stacklevel=3)
    if assumptions.match_all and options.get("matches", "all") != "all":
        raise UserError(f"match_all contradicts matches={options['matches']!r}")
    try:
        matcher.assign_resources(device, count_usable_cores())
    except (RuntimeError, AssertionError) as error:  # torch raises either
        raise UserError(f"cannot use the device {device}: {error}") from None
    return matcher, name
