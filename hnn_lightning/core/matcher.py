"""The common interface of learned models, classical solvers and user-defined matchers."""

import contextlib
import dataclasses
from abc import ABC, abstractmethod
from collections.abc import Iterator, Sequence
from typing import Any, ClassVar

import numpy as np
from scipy.sparse import csr_array

from hnn_lightning.arrays import Indices
from hnn_lightning.core.assignment import clamp_known_matches, solve_assignment
from hnn_lightning.core.hyperedges import HyperedgeList
from hnn_lightning.core.inputs import MIN_POINTS
from hnn_lightning.core.match import Match
from hnn_lightning.core.pairs import PointPair, PointSet
from hnn_lightning.errors import UserError
from hnn_lightning.geometry.transforms import make_reflection

CPU_BATCH_BYTES = 40e6  # memory budget of an evaluation batch: about the size of a CPU's cache
MAX_PAIR_BYTES = 4e9  # the memory limit for one pair, for matchers that have one
# The built-in methods that set `accepts_known_matches`, for the error of the others.
KNOWN_MATCH_METHODS = "pretrained, hgm, sm, tm, ipfp, rrwhm, bcagm, bcagm3, adgm1, adgm2, faq"


class Matcher(ABC):
    """Finds the matching of each pair in a batch. A subclass must implement only `assign`.

    In every method, the source has n points and the target m, with n <= m: callers swap the sets
    of other pairs, and swap the result back.
    """

    # `check_input` rejects pairs that violate these five, before any work.
    dimensions: tuple[int, ...] = (2,)  # the accepted d; 0 accepts sets without coordinates
    accepts_hyperedges: bool = False  # whether it reads `PointSet.hyperedges`
    accepts_known_matches: bool = False  # whether `PointPair.known_matches` guide its search
    needs_features: bool = False
    feature_size: int | None = None  # the required number of features; 0 ignores features
    # If false, a source that is known to be a mirror image is reflected before matching.
    finds_mirrors: ClassVar[bool] = False
    runs_on_gpu: ClassVar[bool] = True  # if false, its jobs reserve no GPU
    ignores_rotation: ClassVar[bool] = False  # if true, `upright` is reported as having no effect

    @property
    def wants_processes(self) -> bool:
        """Whether to distribute many pairs over processes, because the matcher uses one core."""
        return False

    def prepare(self, pairs: Sequence[PointPair], training: bool = False) -> Any:
        """Build the matcher's input for a batch. Runs on the CPU, in the data loader's workers."""
        return None

    @abstractmethod
    def assign(self, pairs: Sequence[PointPair], inputs: Any) -> list[Match]:
        """Return a match for each pair. `inputs` is the result of `prepare` for these pairs."""

    def memory(self, n: int, m: int, training: bool, on_cpu: bool) -> int:
        """Estimate the bytes that one pair needs, to size batches and reject oversized pairs."""
        return 1000 * n * m

    def size_error(self, n: int, m: int) -> str | None:
        """Return why n x m points are unsupported, as text to follow the method's name, or None."""
        return f"needs at least {MIN_POINTS} points in each set" if n < MIN_POINTS else None

    def get_input_error(self, pair: PointPair) -> str | None:
        """Like `size_error`, for what the sizes do not tell, such as the number of hyperedges.

        Either set may be the larger. This runs for every training pair, so it must be cheap.
        """
        return None

    def get_batch_fraction(self, n: int, m: int) -> float:
        """Return the fraction of an evaluation batch's memory budget that one pair uses."""
        return self.memory(n, m, False, True) / CPU_BATCH_BYTES

    @contextlib.contextmanager
    def use_evaluation_mode(self) -> Iterator[None]:
        """Switch to evaluation mode within the context, and restore the previous mode on exit."""
        yield

    def assign_resources(self, device: str | None, threads: int) -> None:  # noqa: B027
        """Set the device (None keeps the current one) and the number of threads for a batch."""


def check_input(matcher: Matcher, name: str, pair: PointPair) -> None:
    """Raise a UserError unless the matcher, called `name` in the message, supports the pair."""
    set_names = pair.names if all(pair.names) else ("the source", "the target")
    for point_set, set_name in zip(pair.sets, set_names, strict=True):
        check_structure(matcher, name, point_set, set_name)
    source_dimensions = pair.source.shape[1]
    target_dimensions = pair.target.shape[1]
    if {source_dimensions, target_dimensions} == {2, 3}:
        raise UserError(
            f"{set_names[0]} has {source_dimensions}-D points "
            f"and {set_names[1]} has {target_dimensions}-D points"
        )
    if source_dimensions != target_dimensions or source_dimensions not in matcher.dimensions:
        shapes = " or ".join(f"both (n, {d})" for d in matcher.dimensions)
        raise UserError(
            f"{name}: expected point sets of shape {shapes}, "
            f"got {pair.source.shape} and {pair.target.shape}"
        )
    _check_features(matcher, name, pair)
    check_known_matches(matcher, name, pair.known_matches)
    if reason := matcher.get_input_error(pair):
        raise UserError(f"{name} {reason}")


def get_hyperedge_lists(pair: PointPair) -> list[HyperedgeList]:
    """Return the hyperedges of the source and of the target, omitting a set that has none."""
    return [item.hyperedges for item in pair.sets if item.hyperedges is not None]


def get_hypergraph_error(pair: PointPair) -> str | None:
    """Return an error message unless both sets have hyperedges of the same type."""
    types = [describe_hyperedges(item.hyperedges) for item in pair.sets]
    if len(get_hyperedge_lists(pair)) == 2 and types[0] == types[1]:
        return None
    return f"needs hyperedges of the same type in both sets, got {types[0]} and {types[1]}"


def describe_hyperedges(hyperedges: HyperedgeList | None) -> str:
    """Return the type of the hyperedges, for error messages."""
    if hyperedges is None:
        return "no hyperedges"
    direction = "directed" if hyperedges.directed else "undirected"
    feature_size = 0 if hyperedges.features is None else hyperedges.features.shape[1]
    return f"{direction} hyperedges with {feature_size} features"


def get_memory_error(byte_count: int) -> str | None:
    """Return an error message if `byte_count` exceeds the memory limit for one pair."""
    if byte_count <= MAX_PAIR_BYTES:
        return None
    return f"needs about {byte_count / 1e9:,.1f} GB, but the limit is {MAX_PAIR_BYTES / 1e9:.0f} GB"


def check_known_matches(matcher: Matcher, name: str, known_matches: Indices) -> None:
    """Raise a UserError if there are known matches, (k, 2), that the matcher would ignore."""
    if len(known_matches) and not matcher.accepts_known_matches:
        raise UserError(
            f"{name} does not support known_matches: use one of {KNOWN_MATCH_METHODS}, "
            "or a Matcher with accepts_known_matches = True"
        )


def check_structure(matcher: Matcher, name: str, point_set: PointSet, set_name: str) -> None:
    """Raise a UserError for hyperedges or missing coordinates that the matcher does not declare."""
    unsupported = []
    requirements = []
    if point_set.hyperedges is not None and not matcher.accepts_hyperedges:
        unsupported.append("hyperedges")
        requirements.append("accepts_hyperedges = True")
    if not point_set.has_coordinates and 0 not in matcher.dimensions:
        unsupported.append("no coordinates")
        requirements.append("0 in its dimensions")
    if unsupported:
        raise UserError(
            f"{set_name} has {' and '.join(unsupported)}, which {name} does not support: "
            "use faq, a solver, a network that was trained on hypergraphs, "
            f"or a Matcher with {' and '.join(requirements)}"
        )


def _check_features(matcher: Matcher, name: str, pair: PointPair) -> None:
    source_size, target_size = (
        0 if point_set.features is None else point_set.features.shape[1] for point_set in pair.sets
    )
    if (matcher.needs_features or matcher.feature_size) and not (source_size and target_size):
        raise UserError(f"{name} needs features for the points of both sets")
    if source_size != target_size:
        raise UserError(
            f"both sets must have the same number of features per point, got {source_size} "
            f"and {target_size}"
        )
    if matcher.feature_size and matcher.feature_size != source_size:
        raise UserError(
            f"{name} takes {matcher.feature_size} features per point, got {source_size}"
        )


def prepare_pairs(matcher: Matcher, pairs: Sequence[PointPair], training: bool = False) -> Any:
    """Call `prepare` on pairs in which either set may be the larger."""
    return matcher.prepare([_to_canonical_pair(matcher, pair) for pair in pairs], training)


def assign_pairs(matcher: Matcher, pairs: Sequence[PointPair], inputs: Any) -> list[Match]:
    """Call `assign` on the result of `prepare_pairs`, and undo any swap or reflection of sets."""
    canonical_pairs = [_to_canonical_pair(matcher, pair) for pair in pairs]
    with matcher.use_evaluation_mode():
        matches = matcher.assign(canonical_pairs, inputs)
    restored_matches = []
    for pair, canonical_pair, match in zip(pairs, canonical_pairs, matches, strict=True):
        if len(pair.known_matches):
            match = _insert_known_matches(match, canonical_pair)
        if pair.assumptions.mirror and not matcher.finds_mirrors:
            match = dataclasses.replace(match, fitted=None)  # it maps the reflected source
        if len(pair.source) > len(pair.target):
            match = match.swap_sets()
        restored_matches.append(dataclasses.replace(match, pair=pair))
    return restored_matches


def _insert_known_matches(match: Match, pair: PointPair) -> Match:
    """Insert the known matches of a pair with n <= m, and remove matches that contradict them."""
    rows, columns = pair.known_matches.T
    soft = clamp_known_matches(match.soft_storage, pair.known_matches)
    indices = np.where(np.isin(match.indices, columns), -1, match.indices)
    indices[rows] = columns
    scores = np.where(indices >= 0, match.scores, 0.0)
    scores[rows] = 1
    if pair.assumptions.match_all and len(free_rows := np.flatnonzero(indices < 0)):
        free_columns = np.setdiff1d(np.arange(len(pair.target)), indices)
        free_soft = csr_array(soft)[free_rows][:, free_columns].toarray()
        choices = solve_assignment(free_soft)
        indices[free_rows] = free_columns[choices]
        scores[free_rows] = free_soft[np.arange(len(choices)), choices].clip(0, 1)
    if not np.array_equal(indices, match.indices):  # these describe the matcher's own matching
        match = dataclasses.replace(match, objective=None, fitted=None)
    return dataclasses.replace(match, indices=indices, scores=scores, soft_storage=soft)


def _to_canonical_pair(matcher: Matcher, pair: PointPair) -> PointPair:
    """Put the smaller set first, and undo a known reflection unless the matcher handles it."""
    pair = pair.order_by_size()
    if not pair.assumptions.mirror or matcher.finds_mirrors:
        return pair
    reflected = pair.with_points(source=pair.source @ make_reflection(pair.source.shape[1]))
    return reflected._replace(assumptions=pair.assumptions._replace(mirror=False))


def split_into_batches(matcher: Matcher, pairs: Sequence[PointPair]) -> list[list[PointPair]]:
    """Split the pairs, in order, into batches that fit the matcher's memory budget."""
    distinct_sizes = {pair.sizes for pair in pairs}
    fractions = {sizes: matcher.get_batch_fraction(*sorted(sizes)) for sizes in distinct_sizes}
    batches: list[list[PointPair]] = []
    max_fraction = 0.0  # a batch may be padded to its largest pair
    for pair in pairs:
        max_fraction = max(max_fraction, fractions[pair.sizes])
        if not batches or max_fraction * (len(batches[-1]) + 1) > 1:
            batches.append([])
            max_fraction = fractions[pair.sizes]
        batches[-1].append(pair)
    return batches
