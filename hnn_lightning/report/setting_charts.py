"""Line charts and scatter plots of a metric against one setting."""

from collections.abc import Iterator, Sequence
from typing import Any

from hnn_lightning.report.chart import (
    MAX_LABELS,
    MAX_VISIBLE_PANELS,
    TOOLTIP,
    Chart,
    Palette,
    Spec,
    encode_number,
    encode_numeric_axis,
    format_title,
    make_layer,
    make_nominal_axis,
    order_panels,
)
from hnn_lightning.report.group_points import encode_metric_axis, make_point
from hnn_lightning.report.grouping import ProtocolResults, SeedGroup, format_common_label
from hnn_lightning.report.sequences import group_by
from hnn_lightning.report.settings import is_condition_key, is_number

MAX_SERIES = 6  # in a line chart, beyond which it is split into panels


def build_setting_charts(results: ProtocolResults, key: str, palette: Palette) -> Iterator[Chart]:
    """Yield charts of the metric against the setting `key`, in several panels if necessary."""
    all_series = results.split_into_series(key)
    curves = [series for series in all_series if len(series) > 1]
    if not curves:  # as in a hyperparameter search, where no two trials share their other settings
        yield _build_scatter_plot(results, key, palette)
        return
    # A model without a curve is a horizontal line if it lacks the setting, and otherwise a point.
    curve_models = {series[0].model for series in curves}
    baselines = [series for series in all_series if series[0].model not in curve_models]
    other_keys = [other for other in results.keys if other != key]
    has_several_models = len(results.setting_values["model"]) > 1
    needs_panels = len(curves) > MAX_SERIES and (has_several_models or len(other_keys) > 2)
    panel_keys = other_keys[1:] if needs_panels else []
    panels = group_by(curves, lambda series: format_common_label(series, panel_keys))
    visible_count = MAX_VISIBLE_PANELS
    if len(panels) > MAX_VISIBLE_PANELS and len(results.setting_values[key]) == 2:
        visible_count = 1
    condition_keys = [other for other in results.condition_keys if other != key]
    for panel in order_panels(panels, visible_count):
        conditions = {format_common_label(series, condition_keys) for series in panel}
        panel += [s for s in baselines if format_common_label(s, condition_keys) in conditions]
        yield _build_line_chart(results, key, panel, palette, visible_count)


def is_size_setting(results: ProtocolResults, key: str) -> bool:
    """Return whether the mean number of source points varies by over 20% with `key` alone."""
    if not is_condition_key(key):
        return False
    for series in results.split_into_series(key):
        sizes = [job.outcomes.source_points for g in series for job in g.jobs if job.outcomes]
        if max(sizes) > 1.2 * min(sizes):
            return True
    return False


def _build_line_chart(
    results: ProtocolResults,
    key: str,
    panel: list[list[SeedGroup]],
    palette: Palette,
    visible_count: int,
) -> Chart:
    # A setting goes into the legend if it differs between the series, and otherwise into the title.
    legend_keys = []
    title_details: list[str] = []
    for other_key in (other for other in results.keys if other != key):
        labels = {format_common_label(series, [other_key]) for series in panel} - {""}
        if len(labels) > 1:
            legend_keys.append(other_key)
        else:
            title_details += labels
    points = []
    key_name = results.names.format_key(key)
    id_keys = list(dict.fromkeys(["model", *legend_keys]))
    series_ids = {}
    for series in panel:
        name = format_common_label(series, legend_keys) or series[0].model_label
        if series[0].settings.get(key) is None:
            name += f" (has no {key_name})"
        series_ids[name] = format_common_label(series, id_keys)
        for group in series:
            x_value = _get_x_value(results, key, group)
            seed_range = {"low": min(group.values), "high": max(group.values)}
            points.append(make_point(results, group, series=name, x=x_value, **seed_range))
    groups = [group for series in panel for group in series]
    style = palette.encode_series(series_ids, series_ids)
    colour = style["color"]
    x = _encode_setting_axis(results, key, groups)
    y = encode_metric_axis(results.metric, points)
    mean = encode_number("value")
    band = {"y": encode_number("low"), "y2": {"field": "high"}}
    baseline = {"type": "rule", "strokeDash": [5, 4], "size": 2}
    layers = [
        make_layer({"type": "area", "opacity": 0.18}, "datum.x != null", x=x, color=colour, **band),
        make_layer("line", "datum.x != null", x=x, y=mean, color=colour),
        make_layer(baseline, "datum.x == null", y=mean, color=colour, tooltip=TOOLTIP),
        make_layer("point", "datum.x != null", x=x, y=y, tooltip=TOOLTIP, **style),
    ]
    notes = []
    if any(len(group.values) > 1 for group in groups):
        notes.append("Bands show the range over seeds.")
    if any(group.settings.get(key) is None for group in groups):
        notes.append(f"A dashed line is a matcher without the setting {key_name}.")
    title = format_title(f"{results.metric.title} by {key_name}", *title_details)
    family = f"{results.metric.key} by {key}"
    spec = {"layer": layers}
    return Chart(title, " ".join(notes), spec, points, family, visible_count, x_key=key)


def _build_scatter_plot(results: ProtocolResults, key: str, palette: Palette) -> Chart:
    groups = [group for group in results.groups if group.settings.get(key) is not None]
    points = [
        make_point(results, group, series=group.model_label, x=_get_x_value(results, key, group))
        for group in groups
    ]
    style = palette.encode_series(group.model_label for group in groups)
    x = _encode_setting_axis(results, key, groups)
    y = encode_metric_axis(results.metric, points)
    spec = make_layer("point", x=x, y=y, tooltip=TOOLTIP, **style)
    model = format_common_label(groups, ["model"])
    title = format_title(f"{results.metric.title} by {results.names.format_key(key)}", model)
    note = "Other settings differ between the points."
    return Chart(title, note, spec, points, family=title, x_key=key)


def _is_numeric_setting(results: ProtocolResults, key: str) -> bool:
    return all(map(is_number, results.setting_values[key][-1:]))


def _get_x_value(results: ProtocolResults, key: str, group: SeedGroup) -> Any:
    value = group.settings.get(key)
    is_label = value is not None and not _is_numeric_setting(results, key)
    return results.names.format_value(key, value) if is_label else value


def _encode_setting_axis(results: ProtocolResults, key: str, groups: Sequence[SeedGroup]) -> Spec:
    plotted_values = {group.settings.get(key) for group in groups}
    values = [value for value in results.setting_values[key] if value in plotted_values]
    title = results.names.format_key(key)
    if not _is_numeric_setting(results, key):
        labels = [results.names.format_value(key, value) for value in values]
        axis = make_nominal_axis(labels)
        return {"field": "x", "title": title, "scale": {"domain": labels}, "axis": axis}
    scale = {"type": "log"} if values[0] > 0 and values[-1] > 30 * values[0] else {}
    encoding = encode_numeric_axis("x", title, nice=False, padding=12, **scale)
    if len(values) <= MAX_LABELS:
        encoding["axis"] = {"values": values, "tickCount": MAX_LABELS, "format": ".4~g"}
    return encoding
