"""Heat maps of a metric over two settings, or over the training and the test classes."""

from collections.abc import Iterator

from hnn_lightning.report.chart import (
    MAX_LABELS,
    MAX_VISIBLE_PANELS,
    TOOLTIP,
    Chart,
    DataPoint,
    Spec,
    format_title,
    make_layer,
    make_nominal_axis,
    order_panels,
)
from hnn_lightning.report.group_points import make_point
from hnn_lightning.report.grouping import ProtocolResults, format_common_label
from hnn_lightning.report.metrics import ACCURACY, Metric
from hnn_lightning.report.sequences import group_by
from hnn_lightning.report.settings import format_setting
from hnn_lightning.report.tables import (
    compute_class_accuracy,
    list_classes,
)
from hnn_lightning.report.visibility import Visibility


def build_heat_maps(results: ProtocolResults) -> Iterator[Chart]:
    """Yield heat maps over the two settings with the most values, or over one and the models."""
    if not results.swept_keys:
        return
    x_key, y_key, *_ = [*results.swept_keys, "model"]
    x_values = results.setting_values[x_key]
    y_values = results.setting_values[y_key]
    x_name, y_name = map(results.names.format_key, (x_key, y_key))
    if len(y_values) < 2:
        return
    panel_keys = [key for key in results.keys if key not in (x_key, y_key)]
    all_groups = [g for g in results.groups if None not in map(g.settings.get, (x_key, y_key))]
    means = [group.mean for group in all_groups]
    panels = group_by(all_groups, lambda group: group.format_label(panel_keys))
    dense_panels = [groups for groups in panels if 2 * len(groups) > len(x_values) * len(y_values)]
    for groups in order_panels(dense_panels, MAX_VISIBLE_PANELS):
        grid = {(group.settings[x_key], group.settings[y_key]): group for group in groups}
        panel_settings = results.get_visibility(groups[0]).settings
        points = []
        for y_value in y_values:
            for x_value in x_values:
                x = results.names.format_value(x_key, x_value)
                y = results.names.format_value(y_key, y_value)
                if group := grid.get((x_value, y_value)):
                    points.append(make_point(results, group, x=x, y=y))
                    continue
                position = {x_key: format_setting(x_value), y_key: format_setting(y_value)}
                settings = {key: position.get(key, value) for key, value in panel_settings.items()}
                datum = {"x": x, "y": y, "value": None, "tooltip": "No finished job"}
                points.append(DataPoint(datum, Visibility(settings)))
        subject = f"{results.metric.title} by {x_name} and {y_name}"
        title = format_title(subject, groups[0].format_label(panel_keys))
        yield _build_matrix_chart(results.metric, title, x_name, y_name, points, means, x_key)


def build_cross_category_charts(results: ProtocolResults) -> Iterator[Chart]:
    """Yield matrices of accuracy by the training classes and the test class."""
    key = "dataset.train.classes"
    if key not in results.keys:
        return
    classes = list_classes(results)
    panels = [series for series in results.split_into_series(key) if len(series) > 1]
    for groups in order_panels(panels, MAX_VISIBLE_PANELS):
        points = []
        for group in groups:
            trained_on = format_setting(group.settings[key]).translate(str.maketrans("", "", "[]'"))
            if trained_on == "null":
                trained_on = "all"
            for tested_on in classes:
                value = compute_class_accuracy(group, tested_on)
                text = ACCURACY.format_value(value) or "missing"
                tooltip = f"Trained on {trained_on}, tested on {tested_on}: {text}"
                fields = {"x": tested_on, "y": trained_on, "value": value, "tooltip": tooltip}
                points.append(make_point(results, group, **fields))
        values = [point.datum["value"] for point in points if point.datum["value"] is not None]
        label = format_common_label(groups, results.keys)
        title = format_title("Accuracy % across categories", label)
        yield _build_matrix_chart(results.metric, title, "Tested on", "Trained on", points, values)


def _build_matrix_chart(
    metric: Metric,
    title: str,
    x_title: str,
    y_title: str,
    points: list[DataPoint],
    scale_values: list[float],
    x_key: str = "",
) -> Chart:
    """Return a heat map whose colour scale spans `scale_values`."""
    low = min(scale_values)
    high = max(scale_values)
    x_labels = {point.datum["x"] for point in points}
    is_annotated = len(x_labels) <= MAX_LABELS
    scale = {"domain": [low, high], "range": ["#c6dbef", "#08306b"], "interpolate": "lab"}
    legend = None if is_annotated else {"title": None}
    fill = {"field": "value", "type": "quantitative", "scale": scale, "legend": legend}
    tile = {"type": "rect", "stroke": "white"}
    empty_tile = {"type": "rect", "fill": "white", "stroke": "#d55e00", "strokeDash": [3, 3]}
    empty_text = {"type": "text", "color": "#a34700"}
    layers = [
        make_layer(tile, "datum.value != null", color=fill, tooltip=TOOLTIP),
        make_layer(empty_tile, "datum.value == null", tooltip=TOOLTIP),
        make_layer(empty_text, "datum.value == null", text={"value": "\N{EN DASH}"}),
    ]
    if is_annotated:
        on_dark_tile = {"test": f"datum.value > {0.55 * low + 0.45 * high}", "value": "white"}
        colour = {"condition": on_dark_tile, "value": "black"}
        text = {"field": "value", "format": ".1f" if metric.is_percentage else ".3~g"}
        layers.append(
            make_layer("text", "datum.value != null", text=text, color=colour, tooltip=TOOLTIP)
        )
    x = {"field": "x", "title": x_title, "sort": None, "axis": make_nominal_axis(x_labels)}
    y = {"field": "y", "title": y_title, "sort": None}
    spec: Spec = {"layer": layers, "encoding": {"x": x, "y": y}}
    if len({point.datum["y"] for point in points}) <= MAX_LABELS:
        spec["height"] = {"step": 34}
    has_empty_tiles = any(point.datum["value"] is None for point in points)
    note = "A dashed cell has no finished job." if has_empty_tiles else ""
    return Chart(title, note, spec, points, family=f"{x_title} and {y_title}", x_key=x_key)
