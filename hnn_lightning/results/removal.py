"""Remove jobs and training runs, except those that are running or still in use."""

import contextlib
import errno
import itertools
import shutil
from collections.abc import Iterable, Sequence
from pathlib import Path

from hnn_lightning.errors import UserError
from hnn_lightning.results.directory import ResultDirectory
from hnn_lightning.results.discovery import StoredJob, find_jobs
from hnn_lightning.results.schema import JobConfig, JobStatus
from hnn_lightning.results.sweep import SweepDirectory
from hnn_lightning.results.training import TrainingDirectory

TOMBSTONE_SUFFIX = ".removed"


def find_protected_directories(
    jobs: Sequence[StoredJob], training_paths: Sequence[Path], search_roots: Iterable[Path]
) -> dict[Path, str]:
    """Return the directories that must not be removed, each with the reason.

    `jobs` and `training_paths` are those selected for removal, from the directories `search_roots`.
    """
    selected_jobs = {job.directory.path: job for job in jobs}
    output_directories = _get_output_directories([*training_paths, *selected_jobs])
    output_directories.update(search_roots)
    all_jobs = find_jobs(filter(_has_jobs, output_directories))
    reasons = {
        path: "it is running" for path in training_paths if TrainingDirectory(path).is_locked
    }
    for job in all_jobs:
        selected_job = selected_jobs.get(job.directory.path)
        if selected_job and (reason := _get_protection_reason(job, set(selected_job.sweep_paths))):
            reasons[job.directory.path] = reason

    # Looked up by name, since `checkpoint` is an absolute path, and output directories get moved.
    paths_by_name = {path.name: path for path in training_paths}
    removable_jobs = selected_jobs.keys() - reasons.keys()
    for job in all_jobs:
        if job.directory.path in removable_jobs or job.status == JobStatus.MISSING:
            continue
        if config := job.result.config:
            dependencies = [job.training, paths_by_name.get(_get_parent_training_name(config))]
            reason = f"{job.directory.path.name} uses it"
        else:
            dependencies = list(training_paths)
            reason = f"{job.directory.path.name} is {job.status}, and may need it"
        reasons |= {path: reason for path in dependencies if path}

    # A remaining training run also protects the one that it was fine-tuned from, transitively.
    removable_trainings = set(training_paths) - reasons.keys()
    pending = [path.resolve() for root in output_directories for path in root.glob("trainings/*")]
    pending = [path for path in pending if path not in removable_trainings]
    while pending:
        path = pending.pop()
        with contextlib.suppress(UserError):
            record = TrainingDirectory(path).read_record()
            parent = paths_by_name.get(_get_parent_training_name(record.config)) if record else None
            if parent and parent not in reasons:
                reasons[parent] = f"{path.name} was fine-tuned from it"
                pending.append(parent)
    return reasons


def _get_protection_reason(job: StoredJob, selected_sweeps: set[Path]) -> str | None:
    if job.status == JobStatus.RUNNING:
        return "it is running"
    if job.is_pending:
        return "its sweep is running, or Slurm has it queued"
    other_sweeps = set(job.sweep_paths) - selected_sweeps
    if selected_sweeps and other_sweeps:
        return f"the sweep {min(other_sweeps).name} has it too"
    return None


def _get_output_directories(directories: Iterable[Path]) -> set[Path]:
    """Return the `output_dir` of each job or training directory that is inside one."""
    return {path.parent.parent for path in directories if path.parent.name in ("jobs", "trainings")}


def _has_jobs(directory: Path) -> bool:
    return any(any(directory.glob(f"*/*/{name}.json")) for name in ("result", "sweep"))


def _get_parent_training_name(config: JobConfig) -> str:
    """Return the directory name of the training run that `config.checkpoint` is from, or ""."""
    parts = Path(config.checkpoint or "").parts
    return dict(itertools.pairwise(parts)).get("trainings", "")


def remove_results(jobs: Sequence[StoredJob], training_paths: Sequence[Path]) -> None:
    """Remove these directories. One that a job has locked meanwhile raises a UserError.

    All are first renamed to hidden tombstones, so that an interruption leaves no partial job and
    `purge_tombstones` can complete the removal. Nothing is written until space has been freed.
    """
    job_directories = [job.directory.path for job in jobs]
    directories = [*job_directories, *training_paths]
    try:
        for directory in filter(Path.is_dir, directories):
            _rename_to_tombstone(ResultDirectory(directory))
    finally:
        purge_tombstones(find_tombstones(directories))
    _mark_removed(job_directories)  # also those that had no directory, and so have no tombstone


def find_tombstones(directories: Iterable[Path]) -> list[Path]:
    """Return the tombstones of each `output_dir` that is, or contains, one of `directories`."""
    output_directories = set()
    for directory in map(Path.resolve, directories):
        output_directories.add(directory)
        for ancestor in directory, directory.parent:
            if ancestor.name in ("jobs", "trainings", "sweeps"):
                output_directories.add(ancestor.parent)
    return sorted(
        tombstone
        for output_directory in output_directories
        for name in ("jobs", "trainings")
        for tombstone in (output_directory / name).resolve().glob(f".*{TOMBSTONE_SUFFIX}/")
    )


def purge_tombstones(tombstones: Sequence[Path]) -> None:
    """Delete these tombstones, and mark their jobs as removed in the sweeps that list them."""
    for tombstone in tombstones:
        with contextlib.suppress(FileNotFoundError):  # a concurrent removal has deleted it
            shutil.rmtree(tombstone)
    names = (path.name.removeprefix(".").removesuffix(TOMBSTONE_SUFFIX) for path in tombstones)
    _mark_removed(map(Path.with_name, tombstones, names))


def _rename_to_tombstone(directory: ResultDirectory) -> None:
    def raise_locked_error() -> None:
        raise UserError(f"{directory.path} has started running, so the removal stops there")

    tombstone = directory.path.with_name(f".{directory.path.name}{TOMBSTONE_SUFFIX}")
    try:
        with directory.hold_lock(raise_locked_error):
            shutil.rmtree(tombstone, ignore_errors=True)
            directory.path.rename(tombstone)
    except OSError as error:
        if error.errno not in (errno.ENOSPC, errno.EDQUOT):
            raise
        # There is no space even for the lock file or the new directory entry.
        if directory.is_locked:
            raise_locked_error()
        shutil.rmtree(directory.path)


def _mark_removed(directories: Iterable[Path]) -> None:
    removed = {directory for directory in directories if not directory.exists()}
    for output_directory in _get_output_directories(removed):
        for listing in output_directory.glob("sweeps/*/sweep.json"):
            # If the disk is still full, the sweep lists these jobs as missing instead.
            with contextlib.suppress(UserError, OSError):
                SweepDirectory(listing.parent).mark_removed(removed)
