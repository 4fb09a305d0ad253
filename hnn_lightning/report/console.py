"""The console tables that compare the jobs of a sweep."""

from collections import defaultdict
from collections.abc import Sequence
from statistics import fmean, stdev
from typing import NamedTuple

from rich import box
from rich.console import Console
from rich.table import Column, Table

from hnn_lightning.report.settings import format_protocol
from hnn_lightning.results.schema import JobResult

MAX_CLASS_COLUMNS = 6
CONSOLE_WIDTH = 1000  # characters; large, so that no number is truncated


class ConsoleRow(NamedTuple):
    """One job of a sweep: the overrides that distinguish it, and its result."""

    overrides: Sequence[str]
    result: JobResult


def format_comparison(rows: Sequence[ConsoleRow]) -> str:
    """Return a table of the jobs, and one of their means over seeds if they have several."""
    protocols = {format_protocol(row.result.config.dataset) for row in rows if row.result.config}
    seed_table = _build_seed_table(rows)
    console = Console(markup=False, highlight=False, emoji=False, width=CONSOLE_WIDTH)
    with console.capture() as capture:
        console.print("\n" + "; ".join(sorted(protocols)), _build_job_table(rows))
        if seed_table.rows:
            console.print(seed_table)
    return capture.get().removesuffix("\n")


def _create_table(label_header: str, *number_headers: str) -> Table:
    number_columns = [Column(header, justify="right") for header in number_headers]
    return Table(label_header, *number_columns, box=box.SIMPLE_HEAD)


def _build_job_table(rows: Sequence[ConsoleRow]) -> Table:
    classes = sorted({name for row in rows for name in row.result.per_class or ()})
    if not 1 < len(classes) <= MAX_CLASS_COLUMNS:
        classes = []
    # Precision and F1 differ from the accuracy only if points may be left unmatched.
    is_partial = any(row.result.precision != row.result.recall for row in rows)
    partial_headers = ["precision", "F1"] if is_partial else []
    table = _create_table(
        "job", "accuracy %", *partial_headers, *classes, "training", "ms per pair"
    )
    for overrides, result in rows:
        name = " ".join(overrides) or "defaults"
        if not result.is_finished:
            table.add_row(name, result.status.value)
            continue
        fractions = [result.precision, result.f1] if is_partial else []
        fractions += map((result.per_class or {}).get, classes)
        table.add_row(
            name,
            "" if result.accuracy is None else f"{100 * result.accuracy:.2f}",
            *("" if fraction is None else f"{100 * fraction:.1f}" for fraction in fractions),
            f"{result.training.seconds:.0f} s" if result.training else "",
            "" if result.pair_seconds is None else f"{1000 * result.pair_seconds:.3g}",
        )
    return table


def _build_seed_table(rows: Sequence[ConsoleRow]) -> Table:
    groups: dict[str, dict[int, float]] = defaultdict(dict)
    for overrides, result in rows:
        if result.is_finished and result.config and result.accuracy is not None:
            name = " ".join(item for item in overrides if not item.startswith("seed="))
            groups[name or "all"][result.config.seed] = 100 * result.accuracy
    table = _create_table("over seeds", "mean %", "standard deviation", "seeds")
    for name, accuracy_by_seed in groups.items():
        values = accuracy_by_seed.values()
        if len(values) > 1:
            table.add_row(name, f"{fmean(values):.2f}", f"{stdev(values):.2f}", str(len(values)))
    return table
