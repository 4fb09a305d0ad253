"""Training curves: the validation accuracy, the loss and other logged metrics by step."""

import math
import re
from collections import Counter
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

from hnn_lightning.report.chart import (
    Chart,
    DataPoint,
    Palette,
    Spec,
    encode_numeric_axis,
    format_title,
    make_layer,
)
from hnn_lightning.report.grouping import format_job_labels, get_job_id
from hnn_lightning.report.metrics import MAX_LOGGED_METRICS
from hnn_lightning.report.sequences import group_by, sample_evenly
from hnn_lightning.report.settings import DisplayNames
from hnn_lightning.report.visibility import Visibility
from hnn_lightning.results.discovery import StoredJob
from hnn_lightning.results.scopes import Scope, get_scope
from hnn_lightning.results.training import HISTORY_COLUMNS, HistoryRow

MAX_VISIBLE_CURVES = 24  # per chart
SAMPLE_BUDGET = 120_000  # over all curves of all charts
MIN_CURVE_SAMPLES = 12
MAX_CURVE_SAMPLES = 200


class _HistoryColumn(NamedTuple):
    """A plotted column of history.csv."""

    key: str
    title: str
    scale: int = 1


def build_training_charts(
    jobs: Sequence[StoredJob], palette: Palette, names: DisplayNames
) -> Iterator[Chart]:
    """Yield a chart for each logged metric, with a curve for each training run.

    Unfinished `jobs` are included. A training run that several jobs share is drawn once.
    """
    histories = {}
    for job, *_ in group_by((job for job in jobs if job.training), lambda job: job.training):
        if rows := job.read_history():
            histories[job] = rows
    labels = format_job_labels(list(histories), names, _is_training_key)
    labels = dict(sorted(labels.items(), key=lambda item: _get_natural_sort_key(item[1])))
    columns = _select_columns([row for rows in histories.values() for row in rows])
    sample_count = SAMPLE_BUDGET // (len(histories) * len(columns) or 1)
    sample_count = max(MIN_CURVE_SAMPLES, min(MAX_CURVE_SAMPLES, sample_count))
    style = palette.encode_series(labels.values())
    models = {names.format_value("model", job.settings["model"]) for job in histories}
    for column in columns:
        points = []
        for job in _order_by_priority(labels):
            rows = [row for row in histories[job] if math.isfinite(row.get(column.key, math.nan))]
            if rows := sample_evenly(rows, sample_count):
                datum = {
                    "series": labels[job],
                    "seed": job.settings.get("seed"),
                    "training_id": str(job.training),
                    "job_id": get_job_id(job),
                    "step": [int(row["step"]) for row in rows],
                    "value": [float(f"{column.scale * row[column.key]:.5g}") for row in rows],
                }
                points.append(DataPoint(datum, Visibility()))  # the page selects it by its jobs
        if not points:
            continue
        title = format_title(column.title, *(models if len(models) == 1 else ()))
        note = ""
        if len(points) > MAX_VISIBLE_CURVES:
            note = f"At most {MAX_VISIBLE_CURVES} training runs are drawn."
        spec = _build_curve_spec(column.title, style)
        yield Chart(title, note, spec, points, column.title, max_visible_points=MAX_VISIBLE_CURVES)


def _build_curve_spec(y_title: str, style: Spec) -> Spec:
    """Each datum is a whole curve, whose `step` and `value` are lists."""
    x = encode_numeric_axis("step", "Step", zero=True)
    y = encode_numeric_axis("value", y_title)
    field_titles = {"series": "Training run", "seed": "Seed", "step": "Step", "value": y_title}
    tooltip = [{"field": field, "title": title} for field, title in field_titles.items()]
    marker = {"type": "point", "size": {"expr": "datum.sparse ? 45 : 12"}}
    layers = [
        make_layer("line", x=x, y=y, color=style["color"], detail={"field": "training_id"}),
        make_layer(marker, x=x, y=y, tooltip=tooltip, **style),
    ]
    is_sparse = {"calculate": "length(datum.step) < 30", "as": "sparse"}
    return {"transform": [is_sparse, {"flatten": ["step", "value"]}], "layer": layers}


def _is_training_key(key: str) -> bool:
    return key == "dataset" or (key != "seed" and bool(get_scope(key) & Scope.TRAINING))


def _get_natural_sort_key(label: str) -> list[Any]:
    parts = re.split(r"(\d+(?:\.\d+)?)", label)
    return [float(part) if index % 2 else part for index, part in enumerate(parts)]


def _order_by_priority(labels: dict[StoredJob, str]) -> list[StoredJob]:
    """If some curves are hidden, interleave the models, and put second seeds after all labels."""
    if len(labels) <= MAX_VISIBLE_CURVES:
        return list(labels)
    label_counts: Counter[str] = Counter()
    model_counts: Counter[tuple[str, int]] = Counter()
    priorities = {}
    for job, label in labels.items():
        label_counts[label] += 1
        seed_rank = label_counts[label]
        model_counts[job.settings["model"], seed_rank] += 1
        priorities[job] = (seed_rank, model_counts[job.settings["model"], seed_rank])
    return sorted(priorities, key=priorities.__getitem__)


def _select_columns(rows: list[HistoryRow]) -> list[_HistoryColumn]:
    """Return the columns to plot, except logged metrics that equal the validation accuracy."""
    logged_keys = dict.fromkeys(
        key
        for row in rows
        for key, value in row.items()
        if key not in HISTORY_COLUMNS
        and not math.isclose(value, row.get("validation_accuracy", math.nan))
    )
    return [
        _HistoryColumn("validation_accuracy", "Validation accuracy %", scale=100),
        _HistoryColumn("loss", "Training loss"),
        *(_HistoryColumn(key, key) for key in list(logged_keys)[:MAX_LOGGED_METRICS]),
    ]
