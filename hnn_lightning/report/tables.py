"""The tables of a report. Their titles become file names, and their headers CSV headers."""

import dataclasses
import math
from collections.abc import Hashable, Iterator, Mapping, Sequence
from typing import Any

from hnn_lightning.arrays import Reals
from hnn_lightning.report.formats import Table, TableCell, TableRow
from hnn_lightning.report.grouping import (
    RERUN_KEYS,
    ProtocolResults,
    SeedGroup,
    count_combinations,
    format_job_labels,
    get_job_id,
)
from hnn_lightning.report.intervals import compute_interval
from hnn_lightning.report.metrics import (
    ACCURACY,
    MATCHING_TIME,
    PARAMETER_COUNT,
    PARTIAL_MATCHING_METRICS,
    TRAINING_TIME,
    Metric,
    format_percentage,
)
from hnn_lightning.report.published import (
    BENCHMARK_SOURCES,
    CITATION,
    AccuracyTable,
    get_benchmark_results,
    get_published_accuracies,
    get_published_mean,
    is_unfiltered,
)
from hnn_lightning.report.sequences import group_by
from hnn_lightning.report.settings import DisplayNames, format_setting, is_number
from hnn_lightning.report.visibility import Visibility
from hnn_lightning.results.discovery import StoredJob
from hnn_lightning.results.scopes import Scope, get_scope

MAX_VALUE_COLUMNS = 15  # of a pivot table
DEVIATION_NOTE = "± is the standard deviation over training seeds."


def format_interval(replicates: Reals, *, signed: bool = False) -> str:
    """Format the 95% interval of bootstrap `replicates` as "[low, high]", or "" if it is NaN."""
    low, high = compute_interval(replicates)
    if math.isnan(low):
        return ""
    return f"[{format_percentage(low, signed=signed)}, {format_percentage(high, signed=signed)}]"


def make_number_cell(value: float | None, format_spec: str) -> TableCell:
    """Return the cell of `value` rounded by `format_spec`, which is blank for None."""
    return TableCell() if value is None else _make_rounded_cell(format(value, format_spec))


def make_mean_cell(group: SeedGroup) -> TableCell:
    """Return the cell of a group's mean, with its standard deviation if it has several seeds."""
    cell = _make_metric_cell(group.metric, group.mean)
    return cell._replace(deviation_text=group.metric.format_value(group.deviation))


def make_group_row(
    group: SeedGroup,
    label_keys: Sequence[str],
    cells: list[TableCell],
    visibility: Visibility,
    ranking_id: Hashable = None,
) -> TableRow:
    """Return a row of the group's settings `label_keys` and then `cells`, linked to its job."""
    labels = [_make_setting_cell(group.settings.get(key)) for key in label_keys]
    return TableRow([*labels, *cells], visibility, ranking_id, group.job_id)


def build_comparison_table(results: ProtocolResults, metrics: Sequence[Metric]) -> Table:
    """Return the table that compares each group with the best one of its test condition.

    The reader may deselect models, so a group has one row for each model that can then be the
    best. `metrics` are those of the whole report, and give further columns.
    """
    metric = results.metric
    other_metrics = [
        other for other in (*metrics, PARAMETER_COUNT) if other not in (metric, MATCHING_TIME)
    ]
    time_metrics = [other for other in (TRAINING_TIME, MATCHING_TIME) if other is not metric]

    def make_difference_cells(group: SeedGroup, best: SeedGroup) -> dict[str, TableCell]:
        difference = _make_metric_cell(metric, group.mean - best.mean, signed=True)
        interval = TableCell(format_interval(group.replicates - best.replicates, signed=True))
        return {
            "Difference from the best": TableCell() if group is best else difference,
            "95% interval of the difference": TableCell() if group is best else interval,
        }

    def make_cells(group: SeedGroup) -> dict[str, TableCell]:
        seed_count = len(group.values)
        return {
            metric.title: make_mean_cell(group),
            "95% interval": TableCell(format_interval(group.replicates)),
            **make_difference_cells(group, group),
            "Published %": make_number_cell(get_published_mean(group), ".1f"),
            "Seeds": make_number_cell(seed_count if seed_count > 1 else None, "d"),
            **{
                m.title: _make_metric_cell(m, group.compute_mean(m.get_value))
                for m in other_metrics
            },
            **{m.title: _make_time_cell(group.compute_mean(m.get_value)) for m in time_metrics},
        }

    rows = []
    for condition_index, groups in enumerate(results.conditions):
        ranked = results.rank_groups(groups)
        model_bests = [variants[0] for variants in group_by(ranked, lambda group: group.model)]
        models = tuple(best.model for best in model_bests)
        for group in ranked:
            settings = results.get_visibility(group).settings
            group_cells = make_cells(group)
            for rank in range(models.index(group.model) + 1):
                differences = make_difference_cells(group, model_bests[rank])
                cells = list((group_cells | differences).values())
                visibility = Visibility(settings, (models[rank],), excluded_models=models[:rank])
                rows.append(make_group_row(group, results.keys, cells, visibility, condition_index))
    note = (
        "Each row is compared with the best one on the same test pairs. Intervals are from a "
        f"bootstrap over the test objects. {DEVIATION_NOTE}"
    )
    if results.dependent_keys:
        note += f" These settings also differ: {', '.join(results.dependent_keys)}."
    header = [*results.keys, *make_cells(results.groups[0])]
    directions = {other.title: other.direction for other in (metric, *other_metrics)}
    table = Table("Comparison", note, header, rows, len(results.keys), directions)
    return table.drop_empty_columns()


def build_pivot_tables(results: ProtocolResults, *, include_parameters: bool) -> Iterator[Table]:
    """Yield the tables that are common in papers, unless they exceed MAX_VALUE_COLUMNS.

    The first has a row for each matcher and a column for each test condition. The second has a
    column for each value of the condition key with the most values, or else of such a matcher key.
    """
    swept_keys = sorted(results.swept_keys, key=lambda key: key not in results.condition_keys)
    for keys in dict.fromkeys([tuple(results.condition_keys), tuple(swept_keys[:1])]):
        column_count = count_combinations(results.groups, keys)
        if len(results.groups) > 1 and column_count <= MAX_VALUE_COLUMNS:
            yield _build_pivot_table(results, keys, include_parameters=include_parameters)


def _build_pivot_table(
    results: ProtocolResults, keys: Sequence[str], *, include_parameters: bool
) -> Table:
    """Return the metric with a column for each combination of the settings `keys`."""
    names = results.names
    groups = [g for g in results.sort_groups(keys) if None not in map(g.settings.get, keys)]
    has_bare_values = len(keys) == 1 and count_combinations(groups, keys) >= 5

    def format_column(group: SeedGroup) -> str:
        if has_bare_values:
            return names.format_value(keys[0], group.settings.get(keys[0]))
        return ", ".join(group.format_label([key]) for key in keys) or results.metric.title

    columns = {
        format_column(g): Visibility({key: format_setting(g.settings[key]) for key in keys})
        for g in groups
    }
    label_keys = [key for key in results.keys if key not in keys]
    rows = []
    for series in results.split_into_series(*keys):
        cell_by_column = {format_column(group): make_mean_cell(group) for group in series}
        if cell_by_column.keys().isdisjoint(columns):
            continue
        # A setting that varies within the series gets a blank label, as does the parameter count.
        fixed_keys = [k if count_combinations(series, [k]) == 1 else "" for k in label_keys]
        visibility = results.get_visibility(series[0], set(results.keys) - set(fixed_keys))
        condition = series[0].format_label(k for k in fixed_keys if k in results.condition_keys)
        counts = {g.compute_mean(PARAMETER_COUNT.get_value) for g in series if include_parameters}
        cells = [_make_metric_cell(PARAMETER_COUNT, counts.pop() if len(counts) == 1 else None)]
        cells += [cell_by_column.get(column, TableCell()) for column in columns]
        rows.append(make_group_row(series[0], fixed_keys, cells, visibility, condition))
    title = f"{results.metric.title} by {' and '.join(map(names.format_key, keys)) or 'matcher'}"
    note = f"A blank cell was not measured. {DEVIATION_NOTE}"
    header = [*label_keys, PARAMETER_COUNT.title, *columns]
    directions = dict.fromkeys(columns, results.metric.direction)
    table = Table(title, note, header, rows, len(label_keys), directions, columns)
    return table.drop_empty_columns()


def list_classes(results: ProtocolResults) -> list[str]:
    """Return the sorted names of all tested classes."""
    return sorted({name for job in results.jobs for name in job.result.per_class or ()})


def compute_class_accuracy(group: SeedGroup, class_name: str) -> float | None:
    """Return a class's accuracy in %, averaged over the seeds, or None if it was not tested."""
    fraction = group.compute_mean(lambda job: (job.result.per_class or {}).get(class_name))
    return None if fraction is None else 100 * fraction


def build_class_table(results: ProtocolResults) -> Table | None:
    """Return the table of accuracy by class, with any published results; None for one class."""
    classes = list_classes(results)
    if len(classes) < 2:
        return None
    columns = [*classes, "Mean"]
    rows = []
    note = ""
    for condition_index, groups in enumerate(results.conditions):
        for group in groups:
            accuracies = [compute_class_accuracy(group, name) for name in classes]
            cells = [make_number_cell(value, ".1f") for value in (*accuracies, group.mean)]
            visibility = results.get_visibility(group)
            rows.append(make_group_row(group, results.keys, cells, visibility, condition_index))
        if published_rows := _build_published_rows(results, groups, len(columns)):
            rows += published_rows
            note = f"Published results are from {CITATION}, under the same protocol."
    with_self_pairs = results.groups[0].settings | {"dataset.self_pairs": True}
    if not note and get_published_accuracies(with_self_pairs):
        note = "Published results are omitted: they need the protocol dataset.self_pairs=true."
    header = [*results.keys, *columns]
    directions = dict.fromkeys(columns, 1)
    return Table("Accuracy % by class", note, header, rows, len(results.keys), directions)


def _build_published_rows(
    results: ProtocolResults, groups: list[SeedGroup], column_count: int
) -> list[TableRow]:
    """Return the published rows of one test condition: for its models, and always for hnn."""
    published: AccuracyTable = {}
    for group in groups:
        published |= get_published_accuracies(group.settings)
    group_by_model = {group.model: group for group in groups}
    condition_cells = [
        _make_setting_cell(groups[0].settings.get(key) if key in results.condition_keys else None)
        for key in results.keys[1:]
    ]
    rows = []
    for model in dict.fromkeys([*group_by_model, "hnn"]):
        if model not in published:
            continue
        if model in group_by_model:
            visibility = results.get_visibility(group_by_model[model])
        else:
            visibility = results.get_visibility(groups[0], ignored_keys=["model"])
        label = results.names.format_value("model", model)
        cells = [TableCell(f"{label} (published)"), *condition_cells]
        cells += [TableCell()] * (column_count - len(published[model]))
        cells += [make_number_cell(accuracy, ".1f") for accuracy in published[model]]
        rows.append(TableRow(cells, visibility, css_class="published"))
    return rows


def build_benchmark_table(results: ProtocolResults) -> Table | None:
    """Return the measured results beside the field's published ones, if the data set has any."""
    label_keys = list(dict.fromkeys(["model", "features", *results.keys]))
    rows = []
    for groups in results.conditions:
        if not (published := get_benchmark_results(groups[0].settings)):
            continue
        metric = PARTIAL_MATCHING_METRICS[-1] if is_unfiltered(groups[0].settings) else ACCURACY
        metric_cell = TableCell(metric.name)
        scored_groups = [dataclasses.replace(group, metric=metric) for group in groups]
        for group in results.rank_groups(scored_groups):
            cells = [metric_cell, make_mean_cell(group)]
            rows.append(make_group_row(group, label_keys, cells, results.get_visibility(group)))
        visibility = results.get_visibility(groups[0], ignored_keys=["model"])
        for result in published:
            labels = {key: groups[0].settings.get(key) for key in results.condition_keys}
            labels["model"] = f"{result.method} (published)"
            labels["features"] = "fine-tuned backbone" if result.uses_images else "none"
            cells = [_make_setting_cell(labels.get(key)) for key in label_keys]
            cells += metric_cell, make_number_cell(result.value, ".1f")
            rows.append(TableRow(cells, visibility, css_class="published"))
    note = (
        f"Published rows are quoted from {BENCHMARK_SOURCES}, and were not measured here. Their "
        f"backbones, and any sampled test pairs, differ from these jobs'. {DEVIATION_NOTE}"
    )
    header = [*label_keys, "Metric", "Mean %"]
    return Table("Beside published results", note, header, rows, len(label_keys)) if rows else None


def build_recipe_table(results: ProtocolResults) -> Table | None:
    """Return the training settings that differ between models without being swept, if any."""
    trained_groups = [group for group in results.groups if group.jobs[0].training]
    model_groups = group_by(trained_groups, lambda group: group.model)
    excluded_keys = {"core_steps", *RERUN_KEYS, *results.keys}
    rows = []
    for key in dict.fromkeys(key for groups in model_groups for key in groups[0].settings):
        if key in excluded_keys or key.startswith("model.") or not get_scope(key) & Scope.TRAINING:
            continue
        cells = []
        for groups in model_groups:
            values = {_make_setting_cell(group.settings.get(key)) for group in groups}
            texts = sorted({cell.text for cell in values})
            cells.append(values.pop() if len(texts) == 1 else TableCell(", ".join(texts)))
        if len({cell.text for cell in cells}) > 1:
            visibility = results.get_visibility(trained_groups[0], ignored_keys=results.keys)
            rows.append(TableRow([TableCell(results.names.format_key(key)), *cells], visibility))
    columns = {first.model_label: Visibility({"model": first.model}) for first, *_ in model_groups}
    note = "Each model has its own training recipe, which may explain a difference in results."
    table = Table("Training settings", note, ["Setting", *columns], rows, 1, {}, columns)
    return table if rows else None


def build_version_table(results: ProtocolResults) -> Table | None:
    """Return the date and commit of each `version` of a model, or None if there is only one."""
    if "version" not in results.keys:
        return None
    rows = []
    for groups in group_by(results.groups, lambda group: (group.model, group.settings["version"])):
        first_job = min((job for group in groups for job in group.jobs), key=_format_start_time)
        cells = [TableCell(_format_start_time(first_job)), TableCell(first_job.commit or "")]
        visibility = results.get_visibility(groups[0], ignored_keys=results.condition_keys)
        rows.append(make_group_row(groups[0], ["model", "version"], cells, visibility))
    header = ["model", "version", "First run", "Commit"]
    note = "Versions differ in their code or data, and are numbered from the oldest."
    return Table("Versions", note, header, rows, label_count=2)


def build_job_table(
    jobs: Sequence[StoredJob],
    metrics: Sequence[Metric],
    visibilities: Mapping[StoredJob, Visibility],
    names: DisplayNames,
) -> Table:
    """Return the table of all jobs, with their outcome and then their distinguishing settings."""
    standard_keys = ("model", "dataset", "outliers", "noise", "seed")
    required_keys = {*standard_keys, *(key for job in jobs for key in job.command_settings)}
    model_jobs = group_by(jobs, lambda job: job.settings.get("model"))

    def is_varying(key: str) -> bool:
        value_sets = (
            {j.settings[key] for j in subset if key in j.settings} for subset in model_jobs
        )
        return bool(get_scope(key)) and any(len(values) > 1 for values in value_sets)

    all_keys = dict.fromkeys([*standard_keys, *(key for job in jobs for key in job.settings)])
    keys = [key for key in all_keys if key in required_keys or is_varying(key)]
    keys.sort(key=lambda key: count_combinations(jobs, [key]) == 1)
    labels = format_job_labels(jobs, names, keys.__contains__)
    metrics = [*metrics, PARAMETER_COUNT, TRAINING_TIME]
    rows = []
    for job in jobs:
        values = [_make_metric_cell(m, m.get_value(job) if job.outcomes else None) for m in metrics]
        cells = [TableCell(labels[job]), TableCell(job.status.value), values[0]]
        cells += [TableCell(job.result.error or ""), *values[1:]]
        cells += [_make_setting_cell(job.settings.get(key), digits=12) for key in keys]
        details = (_format_start_time(job), job.commit, ",".join(job.tags), job.name)
        cells += [TableCell(text or "") for text in (*details, job.directory.path.name)]
        rows.append(TableRow(cells, visibilities[job], None, get_job_id(job), job.status.value))
    header = ["Name", "Status", metrics[0].title, "Error", *(m.title for m in metrics[1:]), *keys]
    header += ["Date", "Commit", "Tags", "Job", "Folder"]
    return Table("Jobs", "", header, rows, 1).drop_empty_columns().apply_names(names, keys)


def _make_rounded_cell(number_text: str) -> TableCell:
    """Formatting is what rounds a number, so the cell's number is that of `number_text`."""
    return TableCell(number_text, float(number_text))


def _make_metric_cell(metric: Metric, value: float | None, *, signed: bool = False) -> TableCell:
    if value is None:
        return TableCell()
    return _make_rounded_cell(metric.format_value(value, signed=signed))


def _make_time_cell(value: float | None) -> TableCell:
    return make_number_cell(value, ".0f" if value and value >= 10 else ".2g")


def _make_setting_cell(value: Any, digits: int = 6) -> TableCell:
    if not is_number(value):
        return TableCell(format_setting(value))
    return make_number_cell(value, f".{digits}g" if isinstance(value, float) else "d")


def _format_start_time(job: StoredJob) -> str:
    return f"{job.started:%Y-%m-%d %H:%M}" if job.started else ""
