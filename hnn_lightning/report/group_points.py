"""A seed group as a chart's data point, and the axis of its metric."""

from collections.abc import Sequence
from typing import Any

from hnn_lightning.report.chart import (
    DataPoint,
    Spec,
    encode_numeric_axis,
)
from hnn_lightning.report.grouping import ProtocolResults, SeedGroup
from hnn_lightning.report.metrics import MATCHING_TIME, Metric
from hnn_lightning.report.tables import (
    format_interval,
    make_mean_cell,
)

MIN_PERCENTAGE_RANGE = 3  # of an axis, in percentage points, so as not to exaggerate differences


def make_point(results: ProtocolResults, group: SeedGroup, **fields: Any) -> DataPoint:
    """Return the data point of `group`. `fields` extend or override its datum."""
    tooltip = f"{group.format_label(results.keys)}\n{results.metric.title}: {make_mean_cell(group)}"
    if interval := format_interval(group.replicates):
        tooltip += f"\n95% interval: {interval}"
    if results.metric is not MATCHING_TIME:
        milliseconds = group.compute_mean(MATCHING_TIME.get_value)
        tooltip += f"\n{MATCHING_TIME.title}: {MATCHING_TIME.format_value(milliseconds)}"
    datum = {"value": group.mean, "tooltip": tooltip, "job_id": group.job_id}
    return DataPoint(datum | fields, results.get_visibility(group))


def encode_metric_axis(metric: Metric, points: Sequence[DataPoint]) -> Spec:
    """Return the encoding of `value`, scaled to include the intervals and published results."""
    fields = ("value", "low", "high", "published")
    values = [value for p in points for key in fields if (value := p.datum.get(key)) is not None]
    low = min(values)
    high = max(values)
    scale: Spec = {}
    if metric.is_percentage:
        scale = {"nice": False}
        if high - low < MIN_PERCENTAGE_RANGE:
            top = min(max((high + low + MIN_PERCENTAGE_RANGE) / 2, MIN_PERCENTAGE_RANGE), 100)
            scale["domain"] = [top - MIN_PERCENTAGE_RANGE, top]
    elif metric is MATCHING_TIME and low > 0 and high > 10 * low:
        scale = {"type": "log"}
    return encode_numeric_axis("value", metric.title, padding=14, **scale)
