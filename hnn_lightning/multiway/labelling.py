"""Label the points of many sets consistently, with any pairwise matcher. See docs/many_sets.md."""

import dataclasses
from collections import Counter
from collections.abc import Collection, Sequence

import numpy as np

from hnn_lightning.arrays import Indices, Points, Reals
from hnn_lightning.core.assignment import solve_partial_assignment
from hnn_lightning.core.inputs import MIN_POINTS
from hnn_lightning.core.match import Match
from hnn_lightning.core.matcher import Matcher
from hnn_lightning.core.pairs import Assumptions, PointPair, PointSet
from hnn_lightning.errors import UserError, format_list
from hnn_lightning.matchers.batching import match_pairs
from hnn_lightning.multiway.consensus import Consensus, Link
from hnn_lightning.multiway.outliers import remove_outliers
from hnn_lightning.multiway.overlaps import Overlaps, has_partial_overlaps, predict_overlaps
from hnn_lightning.multiway.pairing import (
    Edge,
    EdgeMatcher,
    Matches,
    connect_components,
    has_overlap,
    select_initial_edges,
    select_spanning_edges,
)
from hnn_lightning.multiway.result import ManyMatch, build_capped_result, build_result
from hnn_lightning.multiway.shape_model import compute_label_probabilities
from hnn_lightning.multiway.votes import (
    SUPPORT_PSEUDOCOUNT,
    build_links,
    compute_score_caps,
    compute_votes,
    find_consensus,
)

MAX_SETS = 10_000
MAX_TOTAL_POINTS = 2_000_000
MAX_ALIGNMENT_ROUNDS = 8  # of sets that overlap in part
MAX_PRUNING_ROUNDS = 3  # of outlier removal

SHAPE_MODEL_SKIP_FRACTION = 0.95  # of scores above 0.9, from which the shape model is skipped
SHAPE_MODEL_MAX_COORDINATES = 900  # landmarks * d
SHAPE_MODEL_MIN_PROBABILITY = 0.2  # below this, a point gets no label


def label_sets(
    matcher: Matcher,
    name: str,
    sets: Sequence[PointSet],
    assumptions: Assumptions,
    seed: int,
    workers: int = 1,
    *,
    progress: bool = False,
) -> ManyMatch:
    """Implement `match_many` for validated, named sets. `name` and `workers`: see `match_pairs`."""
    from tqdm.auto import tqdm

    _check_sets(sets, assumptions)
    points = [point_set.points for point_set in sets]
    with tqdm(desc="Matching", total=0, unit="pair", delay=1, disable=not progress) as bar:

        def match_edges(edges: Collection[Edge]) -> Matches:
            edges = sorted(edges)
            pairs = [
                PointPair.of(sets[a], sets[b], seed=seed, assumptions=assumptions) for a, b in edges
            ]
            bar.total += len(pairs)
            matches = match_pairs(matcher, name, pairs, workers, bar.update)
            return dict(zip(edges, matches, strict=True))

        matches = match_edges(select_initial_edges(len(sets)))
        if len(sets) == 2:
            match = matches[0, 1]
            labels = [match.indices, np.arange(len(points[1]))]
            scores = [match.scores, match.swap_sets().scores]
            result = build_result(points, labels, scores, assumptions)
        else:
            result, matches = _label_many_sets(points, matches, match_edges, assumptions, seed)
    return dataclasses.replace(result, notes=_collect_notes(sets, result, list(matches.values())))


def _check_sets(sets: Sequence[PointSet], assumptions: Assumptions) -> None:
    if not 2 <= len(sets) <= MAX_SETS:
        raise UserError(f"there must be 2 to {MAX_SETS:,} sets, got {len(sets):,}")
    point_count = sum(len(point_set.points) for point_set in sets)
    if point_count > MAX_TOTAL_POINTS:
        raise UserError(
            f"sets must have at most {MAX_TOTAL_POINTS:,} points in total, got {point_count:,}"
        )
    if assumptions.mirror and len(sets) > 2:
        raise UserError(
            f"mirror=True requires 2 sets, got {len(sets):,}: more cannot all be mirror images "
            "of each other, so leave mirror unset"
        )
    for point_set in sets:
        if not point_set.has_coordinates:
            raise UserError(f"{point_set.name} has no coordinates, which match_many requires")


def _label_many_sets(
    sets: list[Points],
    matches: Matches,
    match_edges: EdgeMatcher,
    assumptions: Assumptions,
    seed: int,
) -> tuple[ManyMatch, Matches]:
    """Label three or more sets, from the initial `matches`. Also return the matches that count."""
    is_mosaic = has_partial_overlaps(matches.values())
    if not is_mosaic:
        result = _combine_matches(sets, matches, assumptions)
        unlabelled = {index for index, labels in enumerate(result.labels) if labels.max() < 0}
        if not unlabelled:
            return result, matches
    all_matches = connect_components(matches, _compute_coverage(sets, matches), match_edges, seed)
    confident = {edge: match for edge, match in all_matches.items() if has_overlap(match)}
    if is_mosaic or has_partial_overlaps(confident.values()):
        return _label_mosaic(sets, all_matches, match_edges, assumptions), confident
    if new_edges := [edge for edge in confident.keys() - matches if unlabelled.intersection(edge)]:
        matches = matches | {edge: confident[edge] for edge in new_edges}
        result = _combine_matches(sets, matches, assumptions)
    return result, matches


def _select_nonempty(matches: Matches) -> Matches:
    """Return the pairs with at least MIN_POINTS matched points."""
    return {edge: m for edge, m in matches.items() if (m.indices >= 0).sum() >= MIN_POINTS}


def _compute_coverage(sets: list[Points], matches: Matches) -> Reals:
    """Return, for each set, the mean number of sets that have each of its points."""
    votes = {edge: compute_votes(match) for edge, match in _select_nonempty(matches).items()}
    consensus = Consensus(list(map(len, sets)), build_links(len(sets), votes))
    consensus.optimise_labels()
    set_counts = np.bincount(np.concatenate(consensus.labels))
    return np.array([set_counts[labels].mean() for labels in consensus.labels])


def _label_mosaic(
    sets: list[Points], matches: Matches, match_edges: EdgeMatcher, assumptions: Assumptions
) -> ManyMatch:
    """Label sets that overlap in part, by alternating their alignment with guided matching.

    Most such sets have no point in common, so a pair without matches is no vote against a label.
    """
    nonempty = _select_nonempty(matches)
    # The first alignment uses only the strongest pairs, and so tests the others.
    untested = nonempty.keys() - select_spanning_edges(len(sets), nonempty)
    overlaps = Overlaps(votes={}, unexplained=set(), contradicted=untested)
    label_counts = []
    while True:
        nonempty = _select_nonempty(matches)
        votes = dict(overlaps.votes)
        for edge in nonempty.keys() - overlaps.contradicted:
            matcher_votes = compute_votes(nonempty[edge])
            votes[edge] = matcher_votes.maximum(votes.get(edge, matcher_votes)).tocoo()
        labels, scores = find_consensus(sets, build_links(len(sets), votes), pseudocount=0)
        result = build_capped_result(
            sets, labels, scores, compute_score_caps(scores, nonempty), assumptions
        )
        label_counts.append((np.concatenate(result.labels) >= 0).sum())
        if label_counts[-1] in label_counts[:-1] or len(label_counts) == MAX_ALIGNMENT_ROUNDS:
            return result
        overlaps = predict_overlaps(sets, result.transforms, nonempty)
        # Errors accumulate along a chain of sets, so the matcher must close the loops.
        matches = matches | match_edges(overlaps.unexplained - matches.keys())


def _combine_matches(sets: list[Points], matches: Matches, assumptions: Assumptions) -> ManyMatch:
    """Label sets that all overlap: consensus, outlier removal and, if needed, the shape model."""
    votes = {edge: compute_votes(match) for edge, match in matches.items()}
    links = build_links(len(sets), votes)
    labels, scores = find_consensus(sets, links, SUPPORT_PSEUDOCOUNT)
    caps = compute_score_caps(scores, matches)
    result = build_capped_result(sets, labels, scores, caps, assumptions)
    is_calibrated = all(match.is_calibrated for match in matches.values())
    # The largest outliers bias the poses and so mask smaller ones, hence several rounds.
    for _ in range(MAX_PRUNING_ROUNDS):
        if not len(result.mean_shape):
            break
        labels = remove_outliers(result, assumptions, is_calibrated=is_calibrated)
        if all(map(np.array_equal, labels, result.labels)):
            break
        result = build_result(sets, labels, result.scores, assumptions)

    label_scores = np.concatenate(result.scores)[np.concatenate(result.labels) >= 0]
    is_uncertain = (label_scores > 0.9).sum() < SHAPE_MODEL_SKIP_FRACTION * len(label_scores)
    is_small = result.mean_shape.size <= SHAPE_MODEL_MAX_COORDINATES
    labelled_set_count = sum(transform is not None for transform in result.transforms)
    if is_uncertain and is_small and labelled_set_count > 2:
        labels, scores = _refine_labels(sets, result, links, assumptions)
        return build_capped_result(sets, labels, scores, caps, assumptions)
    return result


def _refine_labels(
    sets: list[Points], result: ManyMatch, links: list[list[Link]], assumptions: Assumptions
) -> tuple[list[Indices], list[Reals]]:
    """Return the labels and scores under the statistical shape model."""
    mirrored = [bool(transform and transform.mirrored) for transform in result.transforms]
    probabilities = compute_label_probabilities(
        sets, result.labels, mirrored, result.mean_shape, links, assumptions.transform
    )
    min_probability = 1e-9 if assumptions.match_all else SHAPE_MODEL_MIN_PROBABILITY
    labels = []
    scores = []
    for soft in probabilities:
        labels.append(solve_partial_assignment(soft, np.full(len(soft), min_probability)))
        scores.append(soft[np.arange(len(soft)), labels[-1]])
    return labels, scores


def _collect_notes(
    sets: Sequence[PointSet], result: ManyMatch, matches: list[Match]
) -> tuple[str, ...]:
    """Return the notes of all pairs or, if sets are unlabelled, of most pairs, and those sets."""
    note_counts = Counter(note for match in matches for note in match.notes)
    unlabelled_names = [
        point_set.name
        for point_set, labels in zip(sets, result.labels, strict=True)
        if labels.max() < 0
    ]
    threshold = len(matches) / 2 if unlabelled_names else len(matches) - 1
    notes = [note for note, count in note_counts.items() if count > threshold]
    if 0 < len(unlabelled_names) < len(sets):
        names = format_list(unlabelled_names)
        notes.append(f"These sets do not match the largest group, and have no labels: {names}.")
    return tuple(notes)
