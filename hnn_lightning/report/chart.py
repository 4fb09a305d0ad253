"""A chart as a Vega-Lite specification, which the page draws and vl-convert exports."""

import dataclasses
import textwrap
from collections import Counter
from collections.abc import Collection, Iterable, Mapping, Sequence
from typing import Any, NamedTuple

from hnn_lightning.report.sequences import sample_evenly
from hnn_lightning.report.style import COLOURS
from hnn_lightning.report.visibility import Visibility

Spec = dict[str, Any]  # a Vega-Lite specification, or a part of one

WIDTH = 520  # pixels
HEIGHT = 300  # pixels
MAX_FAMILY_SIZE = 60  # charts, including those that need a narrower selection to be visible
MAX_VISIBLE_PANELS = 4  # of a family
MAX_LABELS = 12  # on an axis or in a legend
TOOLTIP = {"field": "tooltip"}
SUBTITLE_LINE_LENGTH = 100  # characters
# SVG paths, which the page's legends draw too. Their count is coprime to that of COLOURS.
SHAPES = (
    "M-1,0A1,1,0,1,0,1,0A1,1,0,1,0,-1,0Z", "M-.9,-.9H.9V.9H-.9Z", "M0,-1.3L1.2,.9H-1.2Z",
    "M0,-1.3L1.3,0L0,1.3L-1.3,0Z", "M0,1.3L1.2,-.9H-1.2Z",
    "M-.4,-1.2H.4V-.4H1.2V.4H.4V1.2H-.4V.4H-1.2V-.4H-.4Z", "M1.3,0L-.9,1.2V-1.2Z",
)  # fmt: skip
VEGA_CONFIG = {
    "font": "Helvetica, Arial, sans-serif",
    "view": {"stroke": None},
    "axis": {
        "labelFontSize": 12, "titleFontSize": 13, "titleFontWeight": "normal", "labelLimit": 0,
        "gridColor": "#e8e8e8", "domainColor": "#888888", "labelOverlap": "greedy",
        "labelSeparation": 8,
    },
    "axisQuantitative": {"tickCount": 6},
    "legend": {
        "labelFontSize": 12, "labelLimit": 0, "orient": "bottom", "symbolLimit": 0,
        "symbolOpacity": 1,
    },
    "title": {"anchor": "start", "fontSize": 14, "subtitleFontSize": 11, "frame": "bounds"},
    "point": {"filled": True, "size": 70, "opacity": 1},
    "text": {"fontSize": 12},
}  # fmt: skip


class DataPoint(NamedTuple):
    """One Vega-Lite datum. The page displays its `tooltip` on hover, and opens its `job_id`."""

    datum: dict[str, Any]
    visibility: Visibility


@dataclasses.dataclass(frozen=True)
class Chart:
    """A chart with a title, which becomes its file name, and a note."""

    title: str
    note: str
    spec: Spec  # without data
    points: list[DataPoint]  # in order of priority
    family: str  # shared by charts that differ only in their fixed settings
    max_visible_charts: int = 4  # of the family, from the first
    max_visible_points: int = 100_000
    x_key: str = ""  # the setting on the x axis; selecting one of its values hides the chart
    subtitle: str = ""  # the context that an exported chart needs

    def build_base_spec(self) -> Spec:
        """Return the specification with its title, note, size and style, but without data."""
        lines = [self.subtitle, *textwrap.wrap(self.note, SUBTITLE_LINE_LENGTH)]
        title = {"text": self.title, "subtitle": list(filter(None, lines)) or ""}
        return {"title": title, "width": WIDTH, "height": HEIGHT, "config": VEGA_CONFIG} | self.spec

    def build_spec(self) -> Spec:
        """Return the specification of a static figure: with data, but no tooltips or job links."""
        values = [
            {key: value for key, value in point.datum.items() if key not in ("tooltip", "job_id")}
            for point in self.points[: self.max_visible_points]
        ]
        series = list(dict.fromkeys(datum.get("series") for datum in values))
        params = [{"name": "visible_series", "value": series}]
        return self.build_base_spec() | {"data": {"values": values}, "params": params}


class Palette:
    """Gives each series one colour and one shape throughout a report, starting with the models."""

    def __init__(self, model_labels: Iterable[str]) -> None:
        self._style_indices = {label: index for index, label in enumerate(model_labels)}

    def encode_series(
        self, labels: Iterable[str], series_ids: Mapping[str, str] = {}, *, has_legend: bool = True
    ) -> Spec:
        """Return the colour and shape encodings of the field `series`, whose values are `labels`.

        `series_ids` has the label in other charts, for a series whose label here differs from it.
        """
        ids = {label: series_ids.get(label, label) for label in labels}
        indices = self._style_indices
        colour_counts = Counter(indices[i] % len(COLOURS) for i in ids.values() if i in indices)
        for series_id in (i for i in ids.values() if i not in indices):
            start = next(reversed(indices.values()), -1) + 1
            candidates = range(start, start + len(COLOURS))
            indices[series_id] = min(candidates, key=lambda i: colour_counts[i % len(COLOURS)])
            colour_counts[indices[series_id] % len(COLOURS)] += 1
        entry_width = 30 + 6 * max(map(len, ids), default=0)  # pixels
        columns = max(1, WIDTH // entry_width)
        legend = {"title": None, "values": {"expr": "visible_series"}, "columns": columns}
        return {
            channel: {
                "field": "series",
                "type": "nominal",
                "scale": {
                    "domain": list(ids),
                    "range": [styles[indices[i] % len(styles)] for i in ids.values()],
                },
                "legend": legend if has_legend else None,
            }
            for channel, styles in (("color", COLOURS), ("shape", SHAPES))
        }


def make_layer(mark: str | Spec, predicate: str = "", **encoding: Any) -> Spec:
    """Return a layer that draws `mark` for data that satisfy the Vega expression `predicate`."""
    transform = [{"filter": predicate}] if predicate else []
    return {"mark": mark, "encoding": encoding, "transform": transform}


def encode_numeric_axis(field: str, title: str | None, **scale: Any) -> Spec:
    """Return the encoding of a quantitative axis, which by default need not include zero."""
    if scale.get("type") != "log":
        scale = {"zero": False} | scale
    return {"field": field, "type": "quantitative", "title": title, "scale": scale}


def encode_number(field: str) -> Spec:
    """Return a quantitative encoding that takes its scale and title from another layer."""
    return {"field": field, "type": "quantitative"}


def make_nominal_axis(labels: Collection[str]) -> Spec:
    """Labels are rotated if they would overlap, and some are dropped only beyond MAX_LABELS."""
    is_too_narrow = f"width < {len(labels) * (7 * max(map(len, labels)) + 8)}"
    return {
        "labelAngle": {"expr": f"{is_too_narrow} ? -40 : 0"},
        "labelAlign": {"expr": f"{is_too_narrow} ? 'right' : 'center'"},
        "labelOverlap": len(labels) > MAX_LABELS,
    }


def format_title(subject: str, *details: str) -> str:
    """Join `subject` and the non-empty `details` with commas."""
    return ", ".join(filter(None, [subject, *details]))


def order_panels[T](panels: Sequence[T], visible_count: int) -> list[T]:
    """Subsample a family's `panels` to about MAX_FAMILY_SIZE, and order them by priority.

    The first `visible_count` are evenly spaced; if that is 1, the first is the middle panel.
    """
    if not panels:
        return []
    indices = range(len(panels))
    leading = sample_evenly(indices, visible_count) if visible_count > 1 else [len(panels) // 2]
    ordered = dict.fromkeys([*leading, *sample_evenly(indices, MAX_FAMILY_SIZE)])
    return [panels[index] for index in ordered]
