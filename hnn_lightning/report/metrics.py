"""The metrics by which jobs are compared: built-in ones, timings, and those that a model logs."""

import dataclasses
import functools
import math
from collections.abc import Callable, Sequence
from pathlib import Path

import safetensors

from hnn_lightning.errors import UserError
from hnn_lightning.results.discovery import StoredJob

MAX_LOGGED_METRICS = 12


@dataclasses.dataclass(frozen=True)
class Metric:
    """A scalar that a finished job may have."""

    key: str
    name: str  # as written in a sentence
    unit: str
    get_value: Callable[[StoredJob], float | None]  # in `unit`
    direction: int  # 1 if higher is better, -1 if lower is better, 0 if unknown

    @property
    def is_percentage(self) -> bool:
        """Whether it is a percentage. These also exist per test pair, and so have intervals."""
        return self.unit == "%"

    @property
    def title(self) -> str:
        """The column header or axis title."""
        is_logged = self.name == self.key and not self.direction
        name = self.name if is_logged else self.name.capitalize()
        if self.is_percentage:
            return f"{name} %"
        return f"{name}, {self.unit}" if self.unit else name

    def format_value(self, value: float | None, *, signed: bool = False) -> str:
        """Format `value` without its unit, and None as "". `signed` adds a plus sign."""
        if value is None:
            return ""
        if self.is_percentage:
            return format_percentage(value, signed=signed)
        sign = "+" if signed else ""
        return f"{value:{sign}.0f}" if 1000 <= abs(value) < 1e9 else f"{value:{sign}.4g}"

    def format_with_unit(self, value: float) -> str:
        """Format `value` for a sentence."""
        suffix = "%" if self.is_percentage else f" {self.unit}".rstrip()
        return self.format_value(value) + suffix


def format_percentage(value: float, *, signed: bool = False) -> str:
    """Format `value` to two decimals, without a unit. Zero never has a sign."""
    return format(value, "+.2f" if signed and round(value, 2) else "z.2f")


def _make_percentage_metric(key: str, name: str) -> Metric:
    def get_percentage(job: StoredJob) -> float | None:
        fraction = getattr(job.result, key)
        return None if fraction is None else 100 * fraction

    return Metric(key, name, "%", get_percentage, direction=1)


def _make_logged_metric(key: str) -> Metric:
    return Metric(key, key, "", lambda job: job.result.metrics.get(key), direction=0)


def _get_pair_milliseconds(job: StoredJob) -> float | None:
    return 1000 * job.outcomes.seconds if job.outcomes else None


def _get_training_seconds(job: StoredJob) -> float | None:
    return job.result.training.seconds if job.result.training else None


def _get_parameter_count(job: StoredJob) -> float | None:
    path = job.weights
    try:
        return _count_tensor_elements(path, path.stat().st_mtime_ns) if path else None
    except (OSError, safetensors.SafetensorError):  # not copied, or a Lightning checkpoint
        return None


@functools.lru_cache(10_000)
def _count_tensor_elements(path: Path, modification_time: int) -> int:
    with safetensors.safe_open(path, "numpy") as file:
        return sum(math.prod(file.get_slice(name).get_shape()) for name in file.keys())  # noqa: SIM118


ACCURACY = _make_percentage_metric("accuracy", "accuracy")
PARTIAL_MATCHING_METRICS = (
    _make_percentage_metric("precision", "precision"),
    _make_percentage_metric("recall", "recall"),
    _make_percentage_metric("f1", "F1"),
)
MATCHING_TIME = Metric("time", "time for a pair", "ms", _get_pair_milliseconds, direction=-1)
TRAINING_TIME = Metric("training", "training", "s", _get_training_seconds, direction=-1)
PARAMETER_COUNT = Metric("parameter_count", "parameters", "", _get_parameter_count, direction=0)


def list_metrics(jobs: Sequence[StoredJob], default_key: str) -> list[Metric]:
    """Return the metric `default_key` and then the others of finished `jobs`, or raise a UserError.

    Other built-in metrics that equal the accuracy are omitted.
    """
    logged_keys = dict.fromkeys(key for job in jobs for key in job.result.metrics)
    logged = list(map(_make_logged_metric, logged_keys))
    available = {m.key: m for m in (*logged, ACCURACY, *PARTIAL_MATCHING_METRICS, MATCHING_TIME)}
    if default_key not in available:
        raise UserError(f"--metric: expected one of {', '.join(available)}, got {default_key}")
    metrics = [available[default_key], ACCURACY]
    for metric in PARTIAL_MATCHING_METRICS:
        gaps = ((metric.get_value(job) or 0) - (ACCURACY.get_value(job) or 0) for job in jobs)
        if any(abs(gap) > 1e-9 for gap in gaps):
            metrics.append(metric)
    return list(dict.fromkeys([*metrics, *logged[:MAX_LOGGED_METRICS], MATCHING_TIME]))
