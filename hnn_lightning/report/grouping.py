"""Group finished jobs by protocol and by settings. Only seeds are ever averaged over.

A protocol is a data set, its split and its pairing rule. Within a protocol, a test condition is
one set of test pairs (such as outliers=5), and a matcher is a model with its other settings.
"""

import dataclasses
import functools
from collections import Counter, defaultdict
from collections.abc import Callable, Collection, Hashable, Iterable, Sequence
from statistics import fmean, stdev
from typing import Any, Self

import numpy as np

from hnn_lightning.arrays import Reals
from hnn_lightning.report.intervals import Bootstrap
from hnn_lightning.report.metrics import ACCURACY, Metric
from hnn_lightning.report.sequences import group_by, make_names_unique
from hnn_lightning.report.settings import (
    DisplayNames,
    Settings,
    fill_missing_settings,
    format_protocol,
    format_setting,
    get_effective_settings,
    is_condition_key,
    is_number,
)
from hnn_lightning.report.visibility import Visibility
from hnn_lightning.results.discovery import StoredJob

PROTOCOL_KEYS = ("dataset.name", "dataset.folder", "dataset.split", "dataset.self_pairs")
# Derived settings that distinguish jobs with equal configs: other code or data, and fresh=true.
RERUN_KEYS = ("version", "repeat")


@dataclasses.dataclass(frozen=True, eq=False)
class SeedGroup:
    """Finished jobs that differ only in their seed, with the statistics of one metric."""

    settings: Settings
    jobs: list[StoredJob]
    bootstrap: Bootstrap
    names: DisplayNames
    metric: Metric = ACCURACY

    @property
    def model(self) -> str:
        """The model's name, as in `model=`."""
        return self.settings["model"]

    @property
    def model_label(self) -> str:
        """The model's display name."""
        return self.names.format_value("model", self.model)

    @property
    def job_id(self) -> str:
        """The id of the first job, which the group's rows and data points link to."""
        return get_job_id(self.jobs[0])

    @functools.cached_property
    def values(self) -> list[float]:
        """The metric of each job that has it."""
        return [value for job in self.jobs if (value := self.metric.get_value(job)) is not None]

    @functools.cached_property
    def mean(self) -> float:
        """The metric's mean over the seeds."""
        return fmean(self.values)

    @functools.cached_property
    def deviation(self) -> float | None:
        """The standard deviation over the seeds, or None for one seed."""
        return stdev(self.values) if len(self.values) > 1 else None

    @functools.cached_property
    def replicates(self) -> Reals:
        """The bootstrap replicates of `mean`, or one NaN if the metric has no per-pair values."""
        if not self.metric.is_percentage:
            return np.full(1, np.nan)
        job_replicates = [
            self.bootstrap.compute_replicates(job.outcomes, _read_pair_values(job, self.metric))
            for job in self.jobs
            if job.outcomes and self.metric.get_value(job) is not None
        ]
        return 100 * np.mean(job_replicates, axis=0)

    @functools.cached_property
    def condition_id(self) -> Hashable:
        """A key that is equal for groups that were tested on the same pairs."""
        condition = sorted(item for item in self.settings.items() if is_condition_key(item[0]))
        return *condition, _get_test_set_id(self.jobs[0])

    def compute_mean(self, get_value: Callable[[StoredJob], float | None]) -> float | None:
        """Return the mean of `get_value(job)` where it is not None, or None if it always is."""
        values = [value for job in self.jobs if (value := get_value(job)) is not None]
        return fmean(values) if values else None

    def format_label(self, keys: Iterable[str]) -> str:
        """Format those `keys` that the group has, as in "hnn outliers=5"."""
        return self.names.format_label(self.settings, keys)


@dataclasses.dataclass(frozen=True)
class ProtocolResults:
    """The seed groups of one protocol, compared by one metric."""

    protocol: str  # unique within a report
    keys: list[str]  # "model", then the settings that distinguish the groups
    groups: list[SeedGroup]
    dependent_keys: list[str]  # other settings that vary, but only together with `keys`
    names: DisplayNames
    selector_keys: Sequence[str] = ()  # the `condition_keys` of all protocols of the report
    metric: Metric = ACCURACY

    @property
    def jobs(self) -> list[StoredJob]:
        """The jobs of all groups."""
        return [job for group in self.groups for job in group.jobs]

    @functools.cached_property
    def condition_keys(self) -> list[str]:
        """The keys that determine the test pairs."""
        return [key for key in self.keys if is_condition_key(key)]

    @property
    def matcher_keys(self) -> list[str]:
        """The keys that determine the matcher or its training, starting with "model"."""
        return [key for key in self.keys if not is_condition_key(key)]

    @property
    def swept_keys(self) -> list[str]:
        """The keys other than "model", by decreasing number of values."""
        return sorted(self.keys[1:], key=lambda key: -len(self.setting_values[key]))

    @functools.cached_property
    def setting_values(self) -> dict[str, list[Any]]:
        """Each key's distinct values except None: the numbers in order, and then the rest."""
        setting_values = {}
        for key in self.keys:
            values: dict[Any, None] = dict.fromkeys(g.settings.get(key) for g in self.groups)
            non_numeric = [value for value in values if value is not None and not is_number(value)]
            setting_values[key] = sorted(filter(is_number, values)) + non_numeric
        return setting_values

    @functools.cached_property
    def conditions(self) -> list[list[SeedGroup]]:
        """The groups of each test condition, ordered by their settings."""
        groups = self.sort_groups([*self.condition_keys, *self.matcher_keys])
        return group_by(groups, lambda group: group.condition_id)

    def select_metric(self, metric: Metric) -> Self:
        """Return a copy that compares by `metric`, without the groups that lack it."""
        groups = [dataclasses.replace(group, metric=metric) for group in self.groups]
        groups = [group for group in groups if group.values]
        return dataclasses.replace(self, groups=groups, metric=metric)

    def rank_groups(self, groups: Sequence[SeedGroup]) -> list[SeedGroup]:
        """Return `groups` from the best, or from the highest if the metric has no direction."""
        return sorted(groups, key=lambda group: -(self.metric.direction or 1) * group.mean)

    def get_visibility(self, group: SeedGroup, ignored_keys: Collection[str] = ()) -> Visibility:
        """Return the visibility of `group`, regardless of the selection for `ignored_keys`."""
        settings = {
            key: format_setting(group.settings.get(key))
            for key in ("model", *self.selector_keys)
            if key not in ignored_keys
        }
        return Visibility(settings | {"protocol": self.protocol})

    def split_into_series(self, *keys: str) -> list[list[SeedGroup]]:
        """Partition the groups into series, within which only the settings `keys` vary.

        Settings that a group's sweep varied together with `keys` are ignored for that group,
        whatever other sweeps did.
        """
        other_keys = [other for other in self.keys if other not in keys]
        sweep_groups: dict[tuple[str, str], list[SeedGroup]] = defaultdict(list)
        for group in self.groups:
            for sweep in group.jobs[0].sweeps or [""]:
                sweep_groups[sweep, group.model].append(group)
        ignored_keys: dict[SeedGroup, list[str]] = {}
        # For a group in several sweeps, the largest sweep comes last and takes precedence.
        for groups in sorted(sweep_groups.values(), key=len):
            value_count = count_combinations(groups, keys)
            covarying_keys = [
                other
                for other in other_keys
                if count_combinations(groups, [other]) > 1
                and count_combinations(groups, [*keys, other]) == value_count
            ]
            ignored_keys |= dict.fromkeys(groups, covarying_keys)

        def get_series_id(group: SeedGroup) -> Hashable:
            compared_keys = (other for other in other_keys if other not in ignored_keys[group])
            return tuple((other, group.settings.get(other)) for other in compared_keys)

        sort_keys = [key for key in (*self.condition_keys, *self.matcher_keys) if key not in keys]
        return group_by(self.sort_groups(sort_keys), get_series_id)

    def sort_groups(self, keys: Sequence[str]) -> list[SeedGroup]:
        """Return the groups in the order of their settings `keys`."""
        ranks = {
            key: {value: rank for rank, value in enumerate(self.setting_values[key])}
            for key in keys
        }
        return sorted(
            self.groups,
            key=lambda group: [ranks[key].get(group.settings.get(key), -1) for key in keys],
        )


def get_job_id(job: StoredJob) -> str:
    """Return the key of `job` in the dashboard's data, which is its directory."""
    return str(job.directory.path)


def count_combinations(items: Iterable[SeedGroup | StoredJob], keys: Sequence[str]) -> int:
    """Return the number of distinct value combinations of the settings `keys` among `items`."""
    return len({tuple(map(item.settings.get, keys)) for item in items})


def format_common_label(groups: Sequence[SeedGroup], keys: Sequence[str]) -> str:
    """Format those `keys` that have the same value in all `groups`."""
    return groups[0].format_label(key for key in keys if count_combinations(groups, [key]) == 1)


def format_job_labels(
    jobs: Sequence[StoredJob], names: DisplayNames, accepts_key: Callable[[str], bool]
) -> dict[StoredJob, str]:
    """Label each job by its model, and the accepted settings that distinguish that model's jobs."""
    overridden_keys = {key for job in jobs for key in job.command_settings}
    labels: dict[StoredJob, str] = {}
    for model_jobs in group_by(jobs, lambda job: job.settings.get("model")):
        all_keys = filter(accepts_key, dict.fromkeys(k for job in model_jobs for k in job.settings))
        keys = ["model"]
        for key in sorted(all_keys, key=lambda key: (key not in overridden_keys, key == "seed")):
            if _is_distinguishing(model_jobs, key, keys):
                keys.append(key)
        labels |= {job: names.format_label(job.settings, keys) or job.name for job in model_jobs}
    return labels


def group_by_protocol(jobs: Sequence[StoredJob], names: DisplayNames) -> list[ProtocolResults]:
    """Return the results of each protocol, by accuracy. Unfinished `jobs` are ignored."""
    settings = {job: get_effective_settings(job) for job in jobs if job.outcomes}
    job_lists = group_by(settings, lambda job: tuple(map(settings[job].get, PROTOCOL_KEYS)))
    configs = [protocol_jobs[0].result.config for protocol_jobs in job_lists]
    protocols = [format_protocol(config.dataset) for config in configs if config]
    bootstrap = Bootstrap()
    all_results = []
    for protocol, protocol_jobs in zip(
        make_names_unique(protocols, " ({})"), job_lists, strict=True
    ):
        oldest_first = {job: settings[job] for job in sorted(protocol_jobs, key=_get_start_time)}
        fill_missing_settings(oldest_first)
        _add_rerun_settings(oldest_first)
        seed_lists = group_by(
            protocol_jobs, lambda job: (*sorted(settings[job].items()), _get_test_set_id(job))
        )
        groups = [SeedGroup(settings[seeds[0]], seeds, bootstrap, names) for seeds in seed_lists]
        keys, dependent_keys = _find_varying_keys(groups)
        all_results.append(ProtocolResults(protocol, keys, groups, dependent_keys, names))
    selector_keys = list(dict.fromkeys(key for r in all_results for key in r.condition_keys))
    return [dataclasses.replace(results, selector_keys=selector_keys) for results in all_results]


def _add_rerun_settings(job_settings: dict[StoredJob, Settings]) -> None:
    """Add RERUN_KEYS to the settings in place, numbered from 1 in the order of `job_settings`."""
    repeat_counts: Counter[Hashable] = Counter()
    model_versions: dict[Hashable, dict[str, int]] = defaultdict(dict)
    for job, settings in job_settings.items():
        versions = model_versions[settings["model"], settings["checkpoint"], bool(job.training)]
        settings["version"] = versions.setdefault(str(job.result.digests), len(versions) + 1)
        training_seed = job.settings.get("seed") if job.training else None
        identity = (*sorted(settings.items()), training_seed)
        repeat_counts[identity] += 1
        settings["repeat"] = repeat_counts[identity]


def _find_varying_keys(groups: list[SeedGroup]) -> tuple[list[str], list[str]]:
    """Return `keys` and `dependent_keys` of the ProtocolResults of `groups`."""
    overridden_keys = {key for g in groups for job in g.jobs for key in job.command_settings}
    model_groups = group_by(groups, lambda group: group.model)
    varying_keys = []
    for key in dict.fromkeys(key for group in groups for key in group.settings):
        # Models have different defaults, so most keys count only if they vary within a model.
        subsets = [groups] if _is_input_key(key) else model_groups
        if any(len({g.settings.get(key) for g in subset} - {None}) > 1 for subset in subsets):
            varying_keys.append(key)

    def get_priority(key: str) -> tuple[bool, ...]:
        return not _is_input_key(key), key not in overridden_keys, key in RERUN_KEYS

    keys = ["model"]
    for key in sorted(varying_keys, key=get_priority):
        is_required = _is_input_key(key) or key in overridden_keys
        if is_required or _is_distinguishing(groups, key, keys):
            keys.append(key)
    return keys, [key for key in varying_keys if key not in keys]


def _is_distinguishing(items: Sequence[SeedGroup | StoredJob], key: str, keys: list[str]) -> bool:
    """Return whether the setting `key` separates any `items` that have the same `keys`."""
    return count_combinations(items, [*keys, key]) > count_combinations(items, keys)


def _is_input_key(key: str) -> bool:
    """Return whether a setting determines a matcher's input, so that no comparison may omit it."""
    return is_condition_key(key) or key in ("features", "dataset.features")


def _get_start_time(job: StoredJob) -> float:
    return job.started.timestamp() if job.started else 0


def _get_test_set_id(job: StoredJob) -> str | None:
    return job.outcomes.identity if job.outcomes else None


def _read_pair_values(job: StoredJob, metric: Metric) -> Reals:
    """Return `metric` for each test pair as a fraction; all NaN if pairs.csv is incomplete."""
    assert job.outcomes
    if metric is ACCURACY:
        return job.outcomes.accuracies
    values = np.array([float(row.get(metric.key) or "nan") for row in job.directory.read_pairs()])
    pair_count = len(job.outcomes.names)
    return values if len(values) == pair_count else np.full(pair_count, np.nan)
