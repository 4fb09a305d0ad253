"""hnn-results: list jobs and training runs, and remove selected ones."""

import argparse
import math
import sys
from collections import Counter
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

from tqdm import tqdm

from hnn_lightning import __version__
from hnn_lightning.cli.errors import report_usage_errors
from hnn_lightning.errors import UserError
from hnn_lightning.results.directory import ResultDirectory
from hnn_lightning.results.discovery import StoredJob, find_jobs
from hnn_lightning.results.filters import compile_filters, split_arguments
from hnn_lightning.results.removal import (
    find_protected_directories,
    find_tombstones,
    purge_tombstones,
    remove_results,
)
from hnn_lightning.results.rows import ResultRow, build_job_row, build_training_row
from hnn_lightning.results.training import TrainingDirectory


class Selection(NamedTuple):
    """The selected jobs and training directories, each with its row."""

    jobs: dict[StoredJob, ResultRow]
    trainings: dict[Path, ResultRow]

    @property
    def paths(self) -> list[Path]:
        """The directories of the jobs, and then those of the training runs."""
        return [*(job.directory.path for job in self.jobs), *self.trainings]


def main() -> None:
    """Run the command line."""
    arguments = _build_parser().parse_intermixed_args()
    directories, filters = split_arguments(arguments.words)
    with report_usage_errors():
        if arguments.yes and not arguments.remove:
            raise UserError("--yes requires --remove")
        if arguments.remove and not arguments.words:
            raise UserError("--remove requires a filter or a directory, such as status=failed")
        _handle_interrupted_removal(directories, purge=arguments.remove)
        selection = _select_results(directories, filters)
        if arguments.remove:
            _remove_selection(selection, directories, prompt=not arguments.yes)
        else:
            _print_selection(selection)


def _build_parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(
        prog="hnn-results",
        description="List jobs and their training runs, from the oldest to the newest.",
        epilog="Filters: model=hnn,factored  status!=finished  tags=paper  'accuracy<0.5'  "
        "'date<2027-01-31'. Any setting, and any column of load_results, can be a key.",
    )
    parser.add_argument("--version", action="version", version=f"hnn-lightning {__version__}")
    parser.add_argument(
        "words", nargs="*", metavar="DIRECTORY|FILTER", help="the default directory is outputs"
    )
    parser.add_argument("--remove", action="store_true", help="remove the listed results")
    parser.add_argument("--yes", action="store_true", help="do not prompt before removing")
    return parser


def _handle_interrupted_removal(directories: list[Path], *, purge: bool) -> None:
    """The user has confirmed that removal already, so completing it needs no prompt."""
    tombstones = find_tombstones(directories)
    if not tombstones:
        return
    size = _format_size(sum(ResultDirectory(tombstone).size for tombstone in tombstones))
    if purge:
        purge_tombstones(tombstones)
        print(f"Completed an interrupted removal, which freed {size}.")
    else:
        print(f"An interrupted removal left {size}, which the next --remove frees.")


def _select_results(directories: list[Path], filters: list[str]) -> Selection:
    """Select a training run with any of its jobs or, if it has no job, by its own settings."""
    stored_paths = {
        path.resolve() for directory in directories for path in directory.glob("trainings/[!.]*/")
    }
    try:
        jobs = find_jobs(directories)
    except UserError:
        if not stored_paths or len(directories) > 1:
            raise
        jobs = []
    used_paths = {job.training for job in jobs if job.training and job.training.is_dir()}
    job_rows = {job: build_job_row(job) for job in jobs}
    training_rows = {
        path: build_training_row(TrainingDirectory(path)) for path in stored_paths | used_paths
    }
    accepts_row = compile_filters(filters, [*job_rows.values(), *training_rows.values()])
    job_rows = {job: row for job, row in job_rows.items() if accepts_row(row)}
    selected_paths = {job.training for job in job_rows}
    selected_paths |= {
        path for path in stored_paths - used_paths if accepts_row(training_rows[path])
    }
    job_counts = Counter(job.training for job in jobs)
    for path, row in training_rows.items():
        row["jobs"] = job_counts[path]
    return Selection(
        job_rows, {path: row for path, row in training_rows.items() if path in selected_paths}
    )


def _remove_selection(selection: Selection, directories: list[Path], *, prompt: bool) -> None:
    reasons = find_protected_directories(
        list(selection.jobs), list(selection.trainings), directories
    )
    for path in selection.paths:
        if path.parent.name not in ("jobs", "trainings"):  # it may hold more than a job
            reasons[path] = "it is not in a directory named jobs or trainings"
    removable = Selection(
        {job: row for job, row in selection.jobs.items() if job.directory.path not in reasons},
        {path: row for path, row in selection.trainings.items() if path not in reasons},
    )
    _print_selection(removable)
    for path in selection.paths:
        if path in reasons:
            print(f"Keeping {path.name}, since {reasons[path]}.")
    if not removable.paths:
        return

    jobs = list(removable.jobs)
    training_paths = list(removable.trainings)
    if prompt:
        if not sys.stdin.isatty():
            raise UserError("nothing was removed: standard input is not a terminal, so add --yes")
        if input("Remove these permanently? [y/N] ").strip().lower() not in ("y", "yes"):
            print("Nothing was removed.")
            return
        if find_protected_directories(jobs, training_paths, directories).keys() & removable.paths:
            raise UserError("nothing was removed: some of these have come into use meanwhile")
    remove_results(jobs, training_paths)
    print(f"Removed {len(jobs)} job(s) and {len(training_paths)} training run(s).")


def _print_selection(selection: Selection) -> None:
    job_rows = list(selection.jobs.values())
    training_rows = list(selection.trainings.values())
    size = _print_table("job", job_rows, "accuracy", ["tags", "job"])
    size += _print_table("training", training_rows, "validation_accuracy", ["jobs"])
    print(f"{len(job_rows)} job(s) and {len(training_rows)} training run(s), {_format_size(size)}.")


def _print_table(title: str, rows: list[ResultRow], metric: str, extra_keys: Sequence[str]) -> int:
    """Print `rows` by date, and return the total size of their directories in bytes."""
    if not rows:
        return 0
    metric_header = metric.partition("_")[0] + " %"
    extra_headers = ["settings" if key == "job" else key for key in extra_keys]
    lines = [[title, "date", "commit", "status", metric_header, "size", *extra_headers]]
    total_size = 0
    for row in sorted(rows, key=lambda row: row["date"].timestamp() if row["date"] else math.inf):
        path = Path(row["folder"])
        size = ResultDirectory(path).size
        total_size += size
        lines.append(
            [
                path.name,
                f"{row['date']:%Y-%m-%d %H:%M}" if row["date"] else "",
                row["commit"] or "",
                row["status"],
                "" if row[metric] is None else f"{100 * row[metric]:.2f}",
                _format_size(size),
                *(",".join(row[key]) if key == "tags" else str(row[key]) for key in extra_keys),
            ]
        )
    widths = [max(map(len, column)) for column in zip(*lines, strict=True)]
    for line in lines:
        print("  ".join(map(str.ljust, line, widths)).rstrip())
    print()
    return total_size


def _format_size(byte_count: int) -> str:
    return tqdm.format_sizeof(byte_count, "B")
