"""Draw point sets or hypergraphs and their matches with Matplotlib. 3-D is projected to 2-D.

`draw_match` draws a matching without ground truth, `draw_prediction` one with ground truth, and
`draw_labelled_sets` a match of many sets. example_pairs.py selects the pairs of a report.
"""

import textwrap
from collections.abc import Sequence
from typing import Any

import numpy as np
from matplotlib.collections import LineCollection, PolyCollection
from matplotlib.colors import hsv_to_rgb
from matplotlib.figure import Figure
from matplotlib.patches import Rectangle

from hnn_lightning.arrays import Indices, Points, Reals
from hnn_lightning.core.match import Match
from hnn_lightning.core.metrics import Prediction
from hnn_lightning.core.pairs import UNKNOWN, PointPair
from hnn_lightning.geometry.scale import rescale_exactly
from hnn_lightning.geometry.transforms import Transform
from hnn_lightning.multiway.result import ManyMatch
from hnn_lightning.report import hypergraph_layout, projections
from hnn_lightning.report.style import COLOURS, with_figure_style
from hnn_lightning.report.thumbnails import load_thumbnail, select_region

PANEL_GAP = 0.08  # in panel widths
PIXELS_PER_INCH = 150  # of background images
MAX_LINES = 60  # beyond which match lines are subsampled
MAX_LANDMARK_LABELS = 60
CONFIDENT_SCORE = 0.9
TITLE_LINE_LENGTH = 100  # characters
MAX_NAME_LENGTH = 60  # characters
BLUE, ORANGE = COLOURS[:2]
GREY = "#777777"
TEXT_COLOUR = "#444444"
BACKGROUND_COLOUR = "#f1f3f6"
HYPEREDGE_COLOUR = "#555555"


@with_figure_style
def draw_match(
    match: Match,
    names: Sequence[str],
    images: Sequence[Any] | None = None,
    point_ids: Sequence[Sequence[str]] = (),
) -> Figure:
    """Draw the sets of `match.pair` side by side, and overlaid by any `match.transform`.

    Corresponding points have the same colour. `names` are the two panel titles, and `images` the
    two backgrounds, in whose pixels the points are then given. `point_ids` has a list for each
    set, which is printed beside its points unless they are too many.
    """
    assert match.pair
    pair = hypergraph_layout.add_layout(match.pair, match.indices)
    source = pair.source
    target = pair.target
    source_projection, target_projection = projections.compute_aligned_projections(
        source, target, match.indices
    )
    point_sets = [source @ source_projection, target @ target_projection]
    titles = list(names)
    backgrounds = list(images or [None, None])
    if match.transform:
        transformed = _drop_distant_points(match.transform(source), target)
        point_sets.append(np.vstack([target, transformed]) @ target_projection)
        titles.append("source (rings) aligned to target (dots)")
        backgrounds.append(backgrounds[1])
    size_inches = (5 * len(point_sets), 4.8)
    bounds = None if match.pair.has_coordinates else hypergraph_layout.compute_layout_bounds(pair)
    figure, axes, panels = _draw_panels(
        point_sets, backgrounds, titles, size_inches, bounds, y_down=bool(images)
    )
    left, right = panels[:2]
    omitted_count = _draw_hyperedges(axes, pair, panels[:2])
    for points, ids in zip(panels, point_ids, strict=False):
        _annotate_points(axes, points, [point_id[:20] for point_id in ids])
    source_indices = np.flatnonzero(match.indices >= 0)
    target_indices = match.indices[source_indices]
    match_count = len(source_indices)
    colours = _compute_position_colours(left)[source_indices]
    area = float(np.clip(4000 / len(right), 1, 64))
    line_indices = np.arange(0, match_count, 1 if match_count <= MAX_LINES else match_count // 24)
    is_confident = match.scores[source_indices[line_indices]] >= CONFIDENT_SCORE
    for mask, line_style in (is_confident, "solid"), (~is_confident, "dashed"):
        subset = line_indices[mask]
        starts = left[source_indices[subset]]
        ends = right[target_indices[subset]]
        _draw_lines(axes, starts, ends, 0.45 + 0.55 * colours[subset], line_style, 0.6)
    for points, matched in (left, source_indices), (right, target_indices):
        axes.scatter(*points[matched].T, s=area, c=colours, zorder=3, linewidths=0)
        axes.scatter(*np.delete(points, matched, 0).T, s=area, c=GREY, marker="x", linewidths=0.9)
    if match.transform:
        dots, rings = np.split(panels[2], [len(target)])
        axes.scatter(*dots.T, s=area / 4, c=ORANGE, linewidths=0, zorder=3)
        axes.scatter(*rings.T, s=area, c="none", edgecolors=BLUE, lw=min(1, area / 20))
    legend = f"{match_count} matches"
    if len(line_indices) < match_count:
        legend += f"; lines for {len(line_indices)} of them"
    legend += f".  Dashed: score below {CONFIDENT_SCORE}.  Crosses: unmatched."
    if omitted_count:
        legend += f"  The {omitted_count:,} widest hyperedges are not drawn."
    if source.shape[1] == 3:
        legend += "  The two sets are projected from corresponding viewpoints."
    figure.text(0.5, 0.015, legend, ha="center", color=TEXT_COLOUR)
    return figure


@with_figure_style
def draw_labelled_sets(point_sets: Sequence[Points], match: ManyMatch) -> Figure:
    """Draw the (n, d) `point_sets` aligned to their mean shape, and that shape, by label."""
    mean_shape = match.mean_shape
    aligned_sets = []
    label_sets = []
    for points, labels, transform in zip(point_sets, match.labels, match.transforms, strict=True):
        if transform:
            # Without the non-rigid warp, which would hide the differences between the sets.
            aligned = Transform(transform.matrix)(points)
            outliers = _drop_distant_points(aligned[labels < 0], mean_shape)
            aligned_sets.append(np.vstack([aligned[labels >= 0], outliers]))
            label_sets += [labels[labels >= 0], np.full(len(outliers), -1)]
    if not aligned_sets:
        projected = point_sets[0] @ projections.compute_projection(point_sets[0])
        return _draw_panels([projected], [None], ["no landmarks"], (5, 4.8))[0]
    # Both panels are fitted to all points, so that they have the same scale.
    projected = np.vstack([mean_shape, *aligned_sets]) @ projections.compute_projection(mean_shape)
    labels = np.concatenate(label_sets)
    landmark_count = len(mean_shape)
    titles = [
        f"{len(aligned_sets):,} sets, aligned to their mean shape",
        f"its {landmark_count:,} landmarks",
    ]
    figure, axes, (left, right) = _draw_panels([projected] * 2, [None] * 2, titles, (10, 4.8))
    points = left[landmark_count:]
    landmarks = right[:landmark_count]
    colours = hsv_to_rgb([(label * 0.618 % 1, 0.85, 0.8) for label in range(landmark_count)])
    area = float(np.clip(6000 / len(points), 1, 30))
    axes.scatter(*points[labels < 0].T, s=area, c=GREY, marker="x", linewidths=0.6)
    axes.scatter(*points[labels >= 0].T, s=area, c=colours[labels[labels >= 0]], linewidths=0)
    axes.scatter(*landmarks.T, s=np.clip(4000 / landmark_count, 1, 64), c=colours, linewidths=0)
    _annotate_points(axes, landmarks, list(map(str, range(landmark_count))))
    figure.text(0.5, 0.015, "Crosses: outliers.", ha="center", color=TEXT_COLOUR)
    return figure


@with_figure_style
def draw_prediction(
    prediction: Prediction,
    images: Sequence[Any],
    title: str = "",
    layout_bounds: Reals | None = None,
    *,
    y_down: bool,
) -> Figure:
    """Draw a labelled pair's matching, over those of its two `images` that can be read.

    Correct matches are solid lines between dots, and incorrect ones dashed lines between crosses.
    With the `layout_bounds` of a graph layout, a correct match has one position, and needs no line.
    """
    pair = prediction.pair
    matching = prediction.matching
    figure, axes, (left, right) = _draw_panels(
        projections.project_pair(pair), images, pair.names, (5.6, 2.7), layout_bounds, y_down=y_down
    )
    _draw_hyperedges(axes, pair, [left, right])
    # Matplotlib's `wrap=True` parses "$...$" as math, whatever `text.parse_math` is.
    figure.text(0.5, 0.012, textwrap.fill(title, TITLE_LINE_LENGTH), ha="center", size=7)
    correct, incorrect = split_matches(prediction)
    matched = np.concatenate([correct, incorrect])
    base_area = float(np.clip(900 / len(right), 2, 30))
    for points, indices in (left, matched), (right, matching[matched]):
        unmatched = np.delete(points, indices, 0)
        axes.scatter(*unmatched.T, s=base_area * 0.7, c="white", edgecolors=GREY)
    for indices, colour, line_style, line_width, marker, area in (
        (correct, BLUE, "solid", 1.1, "o", base_area),
        (incorrect, ORANGE, "dashed", 1.6, "X", 2 * base_area),
    ):
        starts = left[indices]
        ends = right[matching[indices]]
        stride = 1 + len(indices) // MAX_LINES
        if layout_bounds is None:  # a white outline keeps the lines visible on dark images
            _draw_lines(axes, starts[::stride], ends[::stride], "white", "solid", line_width + 1)
        if layout_bounds is None or indices is incorrect:
            _draw_lines(axes, starts[::stride], ends[::stride], colour, line_style, line_width)
        x, y = np.vstack([starts, ends]).T
        axes.scatter(x, y, s=area, c=colour, marker=marker, edgecolors="white", lw=0.6, zorder=3)
    return figure


def split_matches(prediction: Prediction) -> tuple[Indices, Indices]:
    """Return the source indices of the correct matches, and those of the incorrect ones."""
    truth = prediction.pair.truth
    is_evaluated = (prediction.matching >= 0) & (truth != UNKNOWN)
    is_correct = prediction.matching == truth
    return np.flatnonzero(is_evaluated & is_correct), np.flatnonzero(is_evaluated & ~is_correct)


def fit_to_panel(
    points: Points, image_bounds: Reals | None, panel_size: tuple[float, float], *, flip_y: bool
) -> tuple[Points, Reals]:
    """Scale (n, 2) `points` and their image, if any, to fit a panel centred on the origin.

    Return the points and the two corners of `image_bounds` (without an image, of the points'
    bounding box) in the panel's coordinates. `flip_y` negates y.
    """
    if image_bounds is None:
        (points,) = rescale_exactly(points)
        image_bounds = np.array([points.min(axis=0), points.max(axis=0)])
    margin = 0.05 * (np.ptp(points, axis=0).max() or 1)
    covered = np.vstack([image_bounds, points - margin, points + margin])
    centre = (covered.min(axis=0) + covered.max(axis=0)) / 2
    scale = np.array([1, -1 if flip_y else 1]) / (np.ptp(covered, axis=0) / panel_size).max()
    return (points - centre) * scale, (image_bounds - centre) * scale


def _draw_panels(
    point_sets: Sequence[Points],
    images: Sequence[Any],
    titles: Sequence[str],
    size_inches: tuple[float, float],
    layout_bounds: Reals | None = None,
    *,
    y_down: bool = False,
) -> tuple[Figure, Any, list[Points]]:
    """Draw a background of width 1 for each set. Return the figure, axes and fitted sets."""
    figure = Figure(figsize=size_inches)
    axes = figure.add_axes((0.01, 0.06, 0.98, 0.86), aspect="equal")
    axes.set_axis_off()
    width = len(point_sets) * (1 + PANEL_GAP) - PANEL_GAP
    height = width * 0.86 * size_inches[1] / (0.98 * size_inches[0])
    max_side = int(PIXELS_PER_INCH * size_inches[0] / len(point_sets))
    fitted_sets = []
    for index, (points, image, title) in enumerate(zip(point_sets, images, titles, strict=True)):
        centre = np.array([index * (1 + PANEL_GAP) + 0.5, 0])
        thumbnail = load_thumbnail(select_region(image, points), max_side)
        image_bounds = thumbnail.bounds if thumbnail else layout_bounds
        panel_points, corners = fit_to_panel(points, image_bounds, (1, height), flip_y=y_down)
        if thumbnail:
            (left, top), (right, bottom) = centre + corners
            extent = (left, right, bottom, top)
            axes.imshow(np.asarray(thumbnail.image), extent=extent, alpha=0.6, interpolation="none")
        else:
            corner = (centre[0] - 0.5, -height / 2)
            axes.add_patch(Rectangle(corner, 1, height, color=BACKGROUND_COLOUR))
        fitted_sets.append(centre + panel_points)
        name = title[-MAX_NAME_LENGTH:]
        text = axes.text(centre[0], height / 2, name, ha="center", va="bottom", color=TEXT_COLOUR)
        relative_width = text.get_window_extent().width / (0.95 * figure.bbox.width / width)
        text.set_fontsize(float(text.get_fontsize()) / max(relative_width, 1))
    axes.set(xlim=(0, width), ylim=(-height / 2, height / 2))
    return figure, axes, fitted_sets


def _draw_hyperedges(axes: Any, pair: PointPair, panels: Sequence[Points]) -> int:
    """Draw any hyperedges through the sets' points in `panels`. Return how many are omitted."""
    total_omitted_count = 0
    for point_set, points in zip(pair.sets, panels, strict=True):
        outlines, omitted_count = hypergraph_layout.compute_outlines(points, point_set.hyperedges)
        total_omitted_count += omitted_count
        if outlines:
            opacity = hypergraph_layout.compute_outline_opacity(len(outlines))
            fill = HYPEREDGE_COLOUR, opacity / 8
            stroke = HYPEREDGE_COLOUR, opacity
            axes.add_collection(PolyCollection(outlines, fc=fill, ec=stroke, lw=0.6))
    return total_omitted_count


def _annotate_points(axes: Any, points: Points, labels: Sequence[str]) -> None:
    if len(labels) <= MAX_LANDMARK_LABELS:
        for label, position in zip(labels, points, strict=False):
            axes.annotate(label, position, (5, 4), textcoords="offset points", fontsize=8)


def _draw_lines(
    axes: Any, starts: Points, ends: Points, colours: Any, style: str, width: float
) -> None:
    segments = list(np.stack([starts, ends], axis=1))
    lines = LineCollection(segments, colors=colours, linestyles=style, linewidths=width)
    axes.add_collection(lines)


def _drop_distant_points(points: Points, reference: Points) -> Points:
    """Drop the `points` far outside the bounding box of `reference`, which shrink the plot."""
    margin = np.ptp(reference, axis=0).max()
    low = reference.min(axis=0) - margin
    high = reference.max(axis=0) + margin
    return points[((points > low) & (points < high)).all(axis=1)]


def _compute_position_colours(points: Points) -> Reals:
    """Return (n, 3) RGB colours: hue by angle about the centroid, and darker with distance."""
    offsets = (points - points.mean(axis=0)) @ np.array([1, 1j])
    hue = np.angle(offsets) / (2 * np.pi) % 1
    value = 0.85 - 0.5 * np.abs(offsets).clip(0, 1)
    return hsv_to_rgb(np.column_stack([hue, np.full(len(points), 0.85), value]))
