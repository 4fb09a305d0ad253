"""Charts that compare the matchers of one test condition: rankings, and a metric against time."""

import math
import textwrap
from collections.abc import Iterator

from hnn_lightning.report.chart import (
    MAX_LABELS,
    TOOLTIP,
    Chart,
    Palette,
    Spec,
    encode_number,
    encode_numeric_axis,
    format_title,
    make_layer,
    order_panels,
)
from hnn_lightning.report.group_points import encode_metric_axis, make_point
from hnn_lightning.report.grouping import (
    ProtocolResults,
    SeedGroup,
    format_common_label,
)
from hnn_lightning.report.intervals import compute_interval
from hnn_lightning.report.metrics import MATCHING_TIME, TRAINING_TIME
from hnn_lightning.report.published import get_published_mean

VISIBLE_RANKINGS = 2
MAX_RANKED_GROUPS = 25
LABEL_LINE_LENGTH = 44  # characters, which fit on a phone
LINE_HEIGHT = 14  # pixels


def build_rankings(results: ProtocolResults, palette: Palette) -> Iterator[Chart]:
    """Yield a chart that ranks the matchers for each test condition."""
    metric = results.metric
    for groups in order_panels(results.conditions, VISIBLE_RANKINGS):
        points = []
        for group in results.rank_groups(groups):
            low, high = (None if math.isnan(x) else x for x in compute_interval(group.replicates))
            label = group.format_label(results.matcher_keys)
            fields = {
                "text": metric.format_value(group.mean),
                "series": group.model_label,
                "label": textwrap.fill(label, LABEL_LINE_LENGTH),
                "published": get_published_mean(group),
            }
            points.append(make_point(results, group, low=low, high=high, **fields))
        style = palette.encode_series((g.model_label for g in groups), has_legend=False)
        bar = {"x": encode_number("low"), "x2": {"field": "high"}, "color": style["color"]}
        layers = [
            make_layer({"type": "rule", "size": 2}, "datum.low != null", **bar),
            make_layer("point", x=encode_metric_axis(metric, points), tooltip=TOOLTIP, **style),
            make_layer(
                {"type": "text", "dy": 13}, x=encode_number("value"), text={"field": "text"}
            ),
        ]
        notes = []
        if points[0].datum["low"]:
            notes.append("Bars are 95% intervals over the test objects.")
        if any(point.datum["published"] for point in points):
            tick = {"type": "tick", "color": "black", "thickness": 2, "size": 14}
            encoding = {"x": encode_number("published"), "tooltip": {"field": "published"}}
            layers.append(make_layer(tick, "datum.published", **encoding))
            notes.append("A black tick is the published result.")
        if len(groups) > MAX_RANKED_GROUPS:
            notes.append(f"The best {MAX_RANKED_GROUPS} are drawn.")
        # Labels go above their rows, so that a long one does not narrow the plot.
        lines = r"split(datum.value, '\n')"
        offset = {"expr": f"-6 - {LINE_HEIGHT} * (length({lines}) - 1)"}
        axis: Spec = {"labelExpr": lines, "labelOffset": offset, "labelLineHeight": LINE_HEIGHT}
        axis |= {"labelAlign": "left", "labelBaseline": "bottom", "labelOverlap": False}
        axis |= {"labelPadding": 0, "ticks": False, "domain": False, "grid": True}
        y = {"field": "label", "sort": None, "title": None, "axis": axis}
        step = 44 + LINE_HEIGHT * max(point.datum["label"].count("\n") for point in points)
        spec = {"layer": layers, "encoding": {"y": y}, "height": {"step": step}}
        title = _format_condition_title(metric.title, results, groups)
        note = " ".join(notes)
        yield Chart(title, note, spec, points, "ranking", VISIBLE_RANKINGS, MAX_RANKED_GROUPS)


def build_time_charts(results: ProtocolResults, palette: Palette) -> Iterator[Chart]:
    """Yield charts of the metric against matching time and training time, for each condition."""
    conditions = sorted(order_panels(results.conditions, 1), key=len, reverse=True)
    for name, time_metric in ("matching time", MATCHING_TIME), ("training time", TRAINING_TIME):
        for groups in conditions:
            times = {g: time for g in groups if (time := g.compute_mean(time_metric.get_value))}
            if len(times) < 2:
                continue
            label_keys = results.matcher_keys if len(times) <= MAX_LABELS else ["model"]
            labels = {group: group.format_label(label_keys) for group in times}
            points = [make_point(results, g, series=labels[g], x=times[g]) for g in times]
            is_logarithmic = max(times.values()) > 10 * min(times.values())
            scale: Spec = {"type": "log"} if is_logarithmic else {"zero": True}
            x = encode_numeric_axis("x", time_metric.title, **scale)
            y = encode_metric_axis(results.metric, points)
            style = palette.encode_series(labels.values())
            spec = make_layer("point", x=x, y=y, tooltip=TOOLTIP, **style)
            family = f"{results.metric.title} against {name}"
            title = _format_condition_title(family, results, groups)
            note = "Wall-clock times of the jobs, which depend on the machine's load."
            yield Chart(title, note, spec, points, family, max_visible_charts=1)


def _format_condition_title(subject: str, results: ProtocolResults, groups: list[SeedGroup]) -> str:
    model = format_common_label(groups, ["model"])
    return format_title(subject, model, groups[0].format_label(results.condition_keys))
