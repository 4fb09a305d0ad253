"""Assemble a report, which the dashboard, the exported files and W&B all display."""

import dataclasses
import re
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import NamedTuple

from hnn_lightning.errors import format_list
from hnn_lightning.files import write_atomically
from hnn_lightning.report import calibration, tables
from hnn_lightning.report.chart import Chart, Palette
from hnn_lightning.report.conclusions import (
    Conclusion,
    build_conclusion_table,
    build_conclusions,
    format_overview,
    get_unfinished_visibility,
)
from hnn_lightning.report.condition_charts import build_rankings, build_time_charts
from hnn_lightning.report.example_pairs import select_examples
from hnn_lightning.report.formats import Table
from hnn_lightning.report.grouping import RERUN_KEYS, ProtocolResults, SeedGroup, group_by_protocol
from hnn_lightning.report.heat_maps import build_cross_category_charts, build_heat_maps
from hnn_lightning.report.metrics import ACCURACY, MATCHING_TIME, Metric, list_metrics
from hnn_lightning.report.paths import PathRedactor
from hnn_lightning.report.sequences import group_by, make_names_unique, sample_evenly
from hnn_lightning.report.setting_charts import build_setting_charts, is_size_setting
from hnn_lightning.report.settings import DisplayNames, is_condition_key, is_number
from hnn_lightning.report.style import render_figure
from hnn_lightning.report.training_charts import build_training_charts
from hnn_lightning.report.vega import render_charts
from hnn_lightning.report.visibility import Visibility
from hnn_lightning.results.discovery import StoredJob

MAX_EXPORTED_EXAMPLE_JOBS = 12
MAX_PLOTTED_SETTINGS = 5
MAX_WARNING_KEYS = 4
MAX_FILE_STEM_LENGTH = 120
NAMED_CONDITION_KEYS = ("dataset.protocol", "dataset.family")  # stated even if they do not vary


class ExampleJob(NamedTuple):
    """The job whose example pairs represent a seed group."""

    label: str
    job: StoredJob
    visibility: Visibility


@dataclasses.dataclass
class MetricView:
    """The part of a section that depends on the selected metric."""

    overview: str
    conclusions: list[Conclusion]
    conclusion_table: Table
    charts: list[Chart]
    tables: list[Table]


@dataclasses.dataclass
class Section:
    """The part of a report on one protocol."""

    results: ProtocolResults
    file_suffix: str  # "--2" for the second protocol of a data set, and so on
    description: str
    warning: str
    views: dict[str, MetricView]  # by the metric's key
    charts: list[Chart]  # independent of the metric
    tables: list[Table]  # independent of the metric

    @property
    def dataset_name(self) -> str:
        """The data set's name, which prefixes the names of exported files."""
        return self.results.protocol.partition(":")[0]

    @property
    def example_jobs(self) -> list[ExampleJob]:
        """For each group, the job with its worst pair, starting with the hardest condition."""

        def compute_condition_mean(groups: list[SeedGroup]) -> float:
            return sum(group.mean for group in groups) / len(groups)

        def get_min_accuracy(job: StoredJob) -> float:
            return job.outcomes.accuracies.min() if job.outcomes else 1

        results = self.results
        return [
            ExampleJob(
                group.format_label(results.keys),
                min(group.jobs, key=get_min_accuracy),
                results.get_visibility(group),
            )
            for groups in sorted(results.conditions, key=compute_condition_mean)
            for group in results.rank_groups(groups)
        ]


@dataclasses.dataclass
class Report:
    """A section for each protocol, the training curves, and a table of all jobs."""

    title: str
    jobs: Sequence[StoredJob]  # with redacted paths
    metrics: list[Metric]  # the first is that of the default selection
    names: DisplayNames
    sections: list[Section]
    training: list[Chart]
    job_table: Table
    path_redactor: PathRedactor
    include_private_images: bool

    @property
    def default_views(self) -> list[tuple[Section, MetricView]]:
        """The sections that have the default metric, each with its view of it."""
        key = self.metrics[0].key
        return [(section, section.views[key]) for section in self.sections if key in section.views]

    @property
    def tables(self) -> dict[str, Table]:
        """The tables of the default selection, by unique file stem."""
        tables = [
            (table, section)
            for section, view in self.default_views
            for table in (view.conclusion_table, *view.tables, *section.tables)
        ]
        return _index_by_file_stem([*tables, (self.job_table, None)])

    @property
    def charts(self) -> dict[str, Chart]:
        """The charts of the default selection, by unique file stem."""
        charts = [
            (chart, section)
            for section, view in self.default_views
            for chart in _select_visible_charts(view.charts + section.charts)
        ]
        return _index_by_file_stem([*charts, *((chart, None) for chart in self.training)])

    def export_files(self, directory: Path, figure_format: str) -> None:
        """Write each table as CSV, Markdown and LaTeX, and each figure as "pdf", "svg" or "png"."""
        for stem, table in self.tables.items():
            for suffix, text in table.render_exports().items():
                write_atomically(directory / f"{stem}.{suffix}", text)
        self._export_examples(directory, figure_format)
        # Last, so that the other files are written even if the renderer cannot start.
        charts = self.charts
        contents = render_charts([chart.build_spec() for chart in charts.values()], figure_format)
        for stem, content in zip(charts, contents, strict=True):
            write_atomically(directory / f"{stem}.{figure_format}", content)

    def _export_examples(self, directory: Path, figure_format: str) -> None:
        """Draw the example pairs of one job for each model and protocol."""
        labelled_jobs = [
            (f"{section.dataset_name} {first.label}", first.job)
            for section in self.sections
            for first, *_ in group_by(section.example_jobs, lambda e: e.job.settings["model"])
        ][:MAX_EXPORTED_EXAMPLE_JOBS]
        stems = [format_file_stem(f"matches {label}") for label, _ in labelled_jobs]
        for stem, (label, job) in zip(make_names_unique(stems, "--{}"), labelled_jobs, strict=True):
            for example in select_examples(job, include_private_images=self.include_private_images):
                figure = example.draw_figure(f"{label}. {example.caption}")
                path = directory / f"{stem}-{example.rank.lower()}.{figure_format}"
                write_atomically(path, render_figure(figure, figure_format))


def build_report(
    title: str,
    jobs: Sequence[StoredJob],
    metric_key: str = ACCURACY.key,
    display_names: Mapping[str, str] = {},
    *,
    include_parameters: bool = False,
    include_private_images: bool = False,
) -> Report:
    """Build the conclusions, tables and charts of `jobs`. Only finished jobs are compared.

    `metric_key` is the metric of the default selection, and `display_names` as in DisplayNames.
    With `include_parameters`, the pivot tables have parameter counts. With
    `include_private_images`, example pairs have images even if their data set is not public.
    """
    path_redactor = PathRedactor(jobs)
    jobs = [path_redactor.redact_job(job) for job in jobs]
    unfinished_jobs = [job for job in jobs if not job.outcomes]
    names = DisplayNames(display_names)
    all_results = group_by_protocol(jobs, names)
    groups = {group: results for results in all_results for group in results.groups}
    if names:
        names.check_targets([*(job.settings for job in jobs), *(g.settings for g in groups)])
    metrics = list_metrics([job for job in jobs if job.outcomes], metric_key)
    palette = Palette(names.format_value("model", model) for model in list_models(jobs))
    visibilities = {job: get_unfinished_visibility(job, all_results) for job in unfinished_jobs}
    for group, results in groups.items():
        visibilities |= dict.fromkeys(group.jobs, results.get_visibility(group))
    sections = [
        _build_section(
            results, metrics, unfinished_jobs, palette, include_parameters=include_parameters
        )
        for results in all_results
    ]
    for _, *others in group_by(sections, lambda section: format_file_stem("", section)):
        for number, section in enumerate(others, 2):
            section.file_suffix = f"--{number}"
    return Report(
        path_redactor.redact(title),
        jobs,
        metrics,
        names,
        sections,
        list(build_training_charts(jobs, palette, names)),
        tables.build_job_table(jobs, metrics, visibilities, names),
        path_redactor,
        include_private_images,
    )


def list_models(jobs: Sequence[StoredJob]) -> list[str]:
    """Return the distinct model names of `jobs`, in order of first appearance."""
    return list(dict.fromkeys(job.settings["model"] for job in jobs if "model" in job.settings))


def format_file_stem(title: str, section: Section | None = None) -> str:
    """Return `title` as a file name without an extension, which is unique to the section."""
    text = f"{section.dataset_name} {title}" if section else title
    stem = re.sub(r"[^a-z0-9.]+", "-", text.lower()).strip("-.")[:MAX_FILE_STEM_LENGTH]
    return stem + section.file_suffix if section else stem


def _index_by_file_stem[T: (Table, Chart)](
    items: Sequence[tuple[T, Section | None]],
) -> dict[str, T]:
    stems = [format_file_stem(item.title, section) for item, section in items]
    return dict(zip(make_names_unique(stems, "_{}"), (item for item, _ in items), strict=True))


def _select_visible_charts(charts: Iterable[Chart]) -> Iterator[Chart]:
    family_counts: Counter[str] = Counter()
    for chart in charts:
        family_counts[chart.family] += 1
        if family_counts[chart.family] <= chart.max_visible_charts:
            yield chart


def _build_section(
    results: ProtocolResults,
    metrics: list[Metric],
    unfinished_jobs: list[StoredJob],
    palette: Palette,
    *,
    include_parameters: bool,
) -> Section:
    subtitle_keys = [
        key
        for key in ("outliers", "noise", "features", *NAMED_CONDITION_KEYS)
        if key not in results.keys and results.groups[0].settings.get(key) != "null"
    ]
    subtitle = f"{results.protocol}; {results.groups[0].format_label(subtitle_keys)}".rstrip("; ")

    def add_subtitle(charts: Iterable[Chart]) -> list[Chart]:
        return [dataclasses.replace(chart, subtitle=subtitle) for chart in charts]

    def apply_names(candidates: Iterable[Table | None]) -> list[Table]:
        keys = {*results.keys, "features"}
        return [table.apply_names(results.names, keys) for table in candidates if table]

    views = {}
    for metric in metrics:
        metric_results = results if metric is ACCURACY else results.select_metric(metric)
        if not metric_results.groups:
            continue
        conclusions = list(build_conclusions(metric_results, unfinished_jobs))
        metric_tables = [
            tables.build_benchmark_table(results) if metric.is_percentage else None,
            *tables.build_pivot_tables(metric_results, include_parameters=include_parameters),
            tables.build_comparison_table(metric_results, metrics),
            tables.build_class_table(metric_results) if metric is ACCURACY else None,
        ]
        views[metric.key] = MetricView(
            format_overview(metric_results),
            conclusions,
            apply_names([build_conclusion_table(metric_results, conclusions)])[0],
            add_subtitle(_build_result_charts(metric_results, palette)),
            apply_names(metric_tables),
        )
    warning = ""
    if recipe_table := tables.build_recipe_table(results):
        keys = format_list([row.cells[0].text for row in recipe_table.rows], MAX_WARNING_KEYS)
        warning = f"The models' training settings differ: {keys}."
    histograms = {group: calibration.compute_score_histogram(group) for group in results.groups}
    charts = add_subtitle(calibration.build_calibration_charts(results, histograms, palette))
    common_tables = [
        recipe_table,
        tables.build_version_table(results),
        calibration.build_calibration_table(results, histograms),
    ]
    description = _format_description(results)
    return Section(results, "", description, warning, views, charts, apply_names(common_tables))


def _build_result_charts(results: ProtocolResults, palette: Palette) -> Iterator[Chart]:
    """Yield all charts of `results.metric`, in display order."""
    is_ranking_first = len(results.conditions) <= 2  # with more, line charts are more informative
    if results.metric is ACCURACY:
        yield from build_cross_category_charts(results)
    if is_ranking_first:
        yield from build_rankings(results, palette)
    for key in results.swept_keys[:MAX_PLOTTED_SETTINGS]:
        if key not in RERUN_KEYS and results.setting_values[key]:
            yield from build_setting_charts(results, key, palette)
        if results.metric is ACCURACY and is_size_setting(results, key):
            yield from build_setting_charts(results.select_metric(MATCHING_TIME), key, palette)
    yield from build_heat_maps(results)
    if not is_ranking_first:
        yield from build_rankings(results, palette)
    if results.metric is not MATCHING_TIME:
        yield from build_time_charts(results, palette)


def _format_description(results: ProtocolResults) -> str:
    """Return a summary of the test set, followed by its fixed settings."""

    def format_values(key: str, default: object) -> str:
        values = {group.settings.get(key, default) for group in results.groups}
        if values <= {default, "null"}:
            return ""
        return " or ".join(sorted(results.names.format_value(key, value) for value in values))

    outcomes = [job.outcomes for job in results.jobs if job.outcomes]
    pair_counts = sorted({len(outcome.names) for outcome in outcomes})
    pair_range = " to ".join(f"{count:,}" for count in sample_evenly(pair_counts, 2))
    dimensions = sorted({outcome.dimensions for outcome in outcomes})
    input_types = [] if all(dimensions) else ["hypergraphs"]
    if any(dimensions):
        input_types.append(" or ".join(f"{d}-D" for d in dimensions if d) + " point sets")
    sentences = [f"Each job matched {pair_range} pairs of {' or '.join(input_types)}."]
    if set_counts := format_values("dataset.sets", 2):
        sentences.append(f"Sets were matched {set_counts} at a time.")
    if features := format_values("features", "none"):
        sentences.append(f"Features from images: {features}.")
    if columns := format_values("dataset.features", "null"):
        sentences.append(f"Features from columns: {columns}.")
    if training_datasets := format_values("train_dataset.name", None):
        sentences.append(f"Trained on: {training_datasets}.")
    fixed_keys = [
        key
        for key, value in results.groups[0].settings.items()
        if is_condition_key(key)
        and (is_number(value) or (key in NAMED_CONDITION_KEYS and value != "null"))
        and key not in (*results.keys, "dataset.sets", "dataset.dimensions")
        and (value or key in ("outliers", "noise"))
    ]
    return " ".join([*sentences, results.groups[0].format_label(fixed_keys)])
