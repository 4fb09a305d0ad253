"""The report's prose: the best matcher, its margin and significance, and any missing results."""

import math
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Sequence
from typing import Any, NamedTuple

from scipy.special import stdtr

from hnn_lightning.errors import format_list
from hnn_lightning.report.formats import Table, TableCell, TableRow
from hnn_lightning.report.grouping import (
    PROTOCOL_KEYS,
    ProtocolResults,
    SeedGroup,
    count_combinations,
    get_job_id,
)
from hnn_lightning.report.intervals import compute_interval
from hnn_lightning.report.metrics import format_percentage
from hnn_lightning.report.published import is_unfiltered
from hnn_lightning.report.sequences import group_by
from hnn_lightning.report.settings import (
    DisplayNames,
    format_setting,
    get_effective_settings,
    is_condition_key,
)
from hnn_lightning.report.tables import format_interval, make_group_row, make_mean_cell
from hnn_lightning.report.visibility import Visibility
from hnn_lightning.results.discovery import StoredJob

MAX_LISTED_CAUSES = 3
MAX_ERROR_LENGTH = 160  # characters
MIN_OVERVIEW_CONDITIONS = 3  # that compare several models


class Conclusion(NamedTuple):
    """The outcome of one test condition, for one selection of models."""

    condition: str
    summary: str
    weights_paths: list[str]  # of the best group's seeds
    caveats: str  # missing results that could change the summary
    causes: list[tuple[str, str]]  # of the unfinished jobs, as from `list_causes`
    row: TableRow  # the same outcome, for `build_conclusion_table`


def build_conclusions(
    results: ProtocolResults, unfinished_jobs: Sequence[StoredJob]
) -> Iterator[Conclusion]:
    """Yield a conclusion for each test condition and each possible best and second-best model."""
    # The unfinished jobs by the keys of their known condition, and then by its values.
    job_index = defaultdict[Any, dict[Any, list[StoredJob]]](lambda: defaultdict(list))
    for job in unfinished_jobs:
        known = _get_known_condition(job, results.groups[0].settings)
        job_index[tuple(known)][tuple(known.values())].append(job)
    for groups in results.conditions:
        model_groups = group_by(results.rank_groups(groups), lambda group: group.model)
        models = tuple(variants[0].model for variants in model_groups)
        pending_jobs = [
            job
            for keys, jobs in job_index.items()
            for job in jobs[tuple(_normalise_setting(groups[0].settings[key]) for key in keys)]
        ]
        condition = _format_condition(results, groups[0])
        caveats = _format_caveats(results, groups, pending_jobs)
        causes = list_causes(pending_jobs, results.names)
        for best_rank, (best, *variants) in enumerate(model_groups):
            paths = dict.fromkeys(job.weights for job in best.jobs if job.weights)
            weights_paths = [str(path) if path.is_file() else f"{path} (missing)" for path in paths]
            settings = results.get_visibility(best).settings
            # In the last iteration, no other model is selected.
            for second_rank in range(best_rank + 1, len(models) + 1):
                second_model = models[second_rank : second_rank + 1]
                excluded_models = models[:best_rank] + models[best_rank + 1 : second_rank]
                runners_up = variants[:1] + (model_groups[second_rank][:1] if second_model else [])
                runners_up = results.rank_groups(runners_up)
                summary = _format_summary(results, best, runners_up, is_complete=not pending_jobs)
                visibility = Visibility(settings, second_model, excluded_models)
                cells = [*_make_outcome_cells(results, best, runners_up), TableCell(caveats)]
                row = make_group_row(best, results.condition_keys, cells, visibility)
                yield Conclusion(condition, summary, weights_paths, caveats, causes, row)


def build_conclusion_table(results: ProtocolResults, conclusions: Sequence[Conclusion]) -> Table:
    """Return `conclusions` as one table, which the page displays if they are many."""
    keys = results.condition_keys
    header = [*keys, "Best" if results.metric.direction else "Highest", results.metric.title]
    header += ["Runner-up", "Margin", "95% interval", "Significant", "Missing results"]
    note = "A significant margin has an interval above zero, and exceeds the variance over seeds."
    rows = [conclusion.row for conclusion in conclusions]
    return Table("Best by condition", note, header, rows, len(keys)).drop_empty_columns()


def _make_outcome_cells(
    results: ProtocolResults, best: SeedGroup, runners_up: list[SeedGroup]
) -> list[TableCell]:
    cells = [TableCell(best.format_label(results.matcher_keys)), make_mean_cell(best)]
    if not runners_up:
        return cells + [TableCell()] * 4
    second = runners_up[0]
    margin = results.metric.format_value(abs(best.mean - second.mean))
    interval = format_interval(best.replicates - second.replicates, signed=True)
    significance = "yes" if _is_significant_over_seeds(best, second) else "not over seeds"
    significance = interval and (significance if _is_interval_positive(best, second) else "no")
    cells += TableCell(second.format_label(results.matcher_keys)), TableCell(margin, float(margin))
    return [*cells, TableCell(interval), TableCell(significance)]


def format_overview(results: ProtocolResults) -> str:
    """Return in how many test conditions each model is best, or "" if few compare models."""
    metric = results.metric
    conditions = [gs for gs in results.conditions if count_combinations(gs, ["model"]) > 1]
    if len(conditions) < MIN_OVERVIEW_CONDITIONS or not metric.direction:
        return ""
    win_counts: Counter[str] = Counter()
    for groups in conditions:
        best_text = metric.format_value(results.rank_groups(groups)[0].mean)
        winners = (g.model_label for g in groups if metric.format_value(g.mean) == best_text)
        win_counts.update(dict.fromkeys(winners, 1))
    counts = ", ".join(f"{model} in {count}" for model, count in win_counts.most_common())
    return (
        f"The best or joint best in the {len(conditions)} conditions that compare models: {counts}."
    )


def format_completeness(jobs: Sequence[StoredJob]) -> str:
    """Return whether all `jobs` have finished, and the statuses of those that have not."""
    unfinished_jobs = [job for job in jobs if not job.outcomes]
    if not unfinished_jobs:
        subject = f"all {len(jobs)} jobs have" if len(jobs) > 1 else "the job has"
        return f"Complete: {subject} finished."
    status_counts = Counter(job.status for job in unfinished_jobs)
    counts = ", ".join(f"{count} {status}" for status, count in status_counts.items())
    finished_count = len(jobs) - len(unfinished_jobs)
    return f"Incomplete: {finished_count} of {len(jobs)} jobs have finished ({counts})."


def list_causes(jobs: Sequence[StoredJob], names: DisplayNames) -> list[tuple[str, str]]:
    """Return a sentence and a job's id for the main causes of unfinished `jobs`, failures first."""
    job_lists = group_by(jobs, lambda job: (job.status, job.result.error))
    job_lists.sort(key=lambda subset: (subset[0].status != "failed", -len(subset)))
    causes = []
    for subset in job_lists[:MAX_LISTED_CAUSES]:
        models = dict.fromkeys(names.format_label(job.settings, ["model"]) for job in subset)
        text = f"{len(subset)} {subset[0].status}"
        if model_list := format_list(list(filter(None, models)), MAX_LISTED_CAUSES):
            text += f" ({model_list})"
        if error := subset[0].result.error:
            text += f": {error[:MAX_ERROR_LENGTH]}{'…' * (len(error) > MAX_ERROR_LENGTH)}"
        causes.append((text, get_job_id(subset[0])))
    return causes


def get_unfinished_visibility(job: StoredJob, all_results: Sequence[ProtocolResults]) -> Visibility:
    """Return the visibility of an unfinished job, from those of its settings that are known."""
    protocols = [
        results.protocol
        for results in all_results
        if all(
            value == _normalise_setting(results.groups[0].settings.get(key))
            for key, value in _get_known_condition(job, PROTOCOL_KEYS).items()
        )
    ]
    keys = ["model", *(all_results[0].selector_keys if all_results else ())]
    known_keys = [key for key in keys if key in job.settings or job.result.config]
    settings = {key: format_setting(job.settings.get(key)) for key in known_keys}
    return Visibility({**settings, "protocol": protocols})


def _format_condition(results: ProtocolResults, group: SeedGroup) -> str:
    """Return the group's test condition, such as "With 5 outliers, noise=0.1"."""
    has_outliers = group.settings.get("dataset.name") in ("custom", "shapes")
    if outlier_count := group.settings["outliers"]:
        outliers = f"With {outlier_count} outlier{'s' if outlier_count > 1 else ''}"
    elif has_outliers or is_unfiltered(group.settings):
        outliers = "Without added outliers"
    else:
        outliers = "Without outliers"
    label = group.format_label(key for key in results.condition_keys if key != "outliers")
    return f"{outliers}, {label}" if label else outliers


def _format_summary(
    results: ProtocolResults, best: SeedGroup, runners_up: list[SeedGroup], *, is_complete: bool
) -> str:
    metric = results.metric
    name = best.format_label(results.matcher_keys)
    value = metric.format_with_unit(best.mean)
    value = f"{value} {metric.name}" if metric.is_percentage else f"a {metric.name} of {value}"
    if len(best.values) > 1:
        value += f" (the mean of {len(best.values)} seeds)"
    if not runners_up:
        low, high = compute_interval(best.replicates)
        interval = "" if math.isnan(low) else f" Its 95% interval is {low:.1f} to {high:.1f}."
        return f"{name} has {value}, and there is nothing to compare it with.{interval}"
    rank = "best" if metric.direction else "highest"
    if metric.format_value(runners_up[0].mean) == metric.format_value(best.mean):
        rank = f"joint {rank}"
    if not is_complete:
        rank += " of those that finished"
    margins = [_format_margin(results, best, runner_up) for runner_up in runners_up]
    if any(group.jobs[0].training and len(group.values) == 1 for group in (best, *runners_up)):
        margins.append("Another training seed may give a different result.")
    return " ".join([f"{name} is the {rank}, with {value}.", *margins])


def _format_margin(results: ProtocolResults, best: SeedGroup, runner_up: SeedGroup) -> str:
    metric = results.metric
    name = runner_up.format_label(results.matcher_keys)
    if metric.format_value(runner_up.mean) == metric.format_value(best.mean):
        return f"{name} is tied with it."
    if not metric.is_percentage:
        value = metric.format_with_unit(runner_up.mean)
        return f"{name} has {value}. This metric has no significance test."
    margin = f"It is {metric.format_value(best.mean - runner_up.mean)} points ahead of {name}"
    low, high = compute_interval(best.replicates - runner_up.replicates)
    if math.isnan(low):
        return f"{margin}, but there are too few test objects for a significance test."
    interval = " to ".join(format_percentage(bound, signed=True) for bound in (low, high))
    if not _is_interval_positive(best, runner_up):
        return f"{margin}, which is not significant: the 95% interval, {interval}, includes zero."
    margin_with_interval = f"{margin} (95% interval {interval})"
    if not _is_significant_over_seeds(best, runner_up):
        return f"{margin_with_interval}, but that is not significant given the variance over seeds."
    return f"{margin}, which is significant (95% interval {interval})."


def _is_interval_positive(best: SeedGroup, runner_up: SeedGroup) -> bool:
    """The lower bound is rounded as it is displayed, so that text and figures agree."""
    return round(compute_interval(best.replicates - runner_up.replicates)[0], 2) > 0


def _is_significant_over_seeds(best: SeedGroup, runner_up: SeedGroup) -> bool:
    """Run Welch's two-sided t-test at 5%, in which a single seed has zero variance.

    `scipy.stats.ttest_ind_from_stats` does this too, but importing scipy.stats is slow.
    """
    groups = [group for group in (best, runner_up) if group.deviation]
    if not groups:
        return True
    seed_counts = [len(group.values) for group in groups]
    variances = [(group.deviation or 0) ** 2 / len(group.values) for group in groups]
    degrees_of_freedom = sum(variances) ** 2 / sum(
        variance**2 / (count - 1) for variance, count in zip(variances, seed_counts, strict=True)
    )
    t_statistic = (best.mean - runner_up.mean) / math.sqrt(sum(variances))
    return bool(stdtr(degrees_of_freedom, t_statistic) > 0.975)


def _format_caveats(
    results: ProtocolResults, groups: Sequence[SeedGroup], pending_jobs: Sequence[StoredJob]
) -> str:
    sentences = []
    if pending_jobs:
        sentences.append(f"{len(pending_jobs)} unfinished job(s) may be better.")
    tested_models = {group.model for group in groups}
    tested_models |= {job.settings.get("model", "") for job in pending_jobs}
    if untested := [m for m in results.setting_values["model"] if m not in tested_models]:
        labels = [results.names.format_value("model", model) for model in untested]
        sentences.append(f"Not tested in this condition: {', '.join(labels)}.")
    return " ".join(sentences)


def _get_known_condition(job: StoredJob, keys: Iterable[str]) -> dict[str, str]:
    """Return those `keys` that are known of an unfinished job's test condition, normalised."""
    settings = get_effective_settings(job) if job.result.config else dict(job.settings)
    if dataset_name := settings.pop("test_dataset", None) or settings.get("dataset"):
        settings["dataset.name"] = dataset_name
    return {
        key: _normalise_setting(settings[key])
        for key in keys
        if is_condition_key(key) and key != "dataset.folder" and settings.get(key) is not None
    }


def _normalise_setting(value: object) -> str:
    """A list is "[0,5]" on the command line, and "[0, 5]" in stored settings."""
    return format_setting(value).replace(" ", "")
