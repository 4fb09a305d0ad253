"""The jobs of one command: plan them all, run the unfinished ones, and print a summary."""

import contextlib
import dataclasses
import shlex
from collections.abc import Sequence
from pathlib import Path

from hnn_lightning.jobs import console
from hnn_lightning.jobs.config.naming import make_sweep_name, select_significant_overrides
from hnn_lightning.jobs.config.settings import JobRequest
from hnn_lightning.jobs.config.source import create_snapshot
from hnn_lightning.jobs.hardware import limit_to_one_thread
from hnn_lightning.jobs.job import Job
from hnn_lightning.jobs.launch.dispatch import choose_executor
from hnn_lightning.jobs.launch.executor import Executor
from hnn_lightning.jobs.launch.external import get_global_rank
from hnn_lightning.jobs.launch.search import check_search_split
from hnn_lightning.jobs.notices import iter_notices
from hnn_lightning.jobs.planning import plan_jobs
from hnn_lightning.jobs.run.execution import update_wandb_run
from hnn_lightning.jobs.tracking.media import upload_sweep_summary
from hnn_lightning.jobs.tracking.privacy import needs_redaction, redact_group
from hnn_lightning.jobs.tracking.wandb_runs import (
    choose_mode,
    clear_agent_environment,
    get_agent_run_id,
    is_agent_trial,
)
from hnn_lightning.report.console import ConsoleRow, format_comparison
from hnn_lightning.report.content import build_report
from hnn_lightning.report.page import PAGE_NAME, write_page
from hnn_lightning.results.discovery import find_jobs
from hnn_lightning.results.schema import JobResult
from hnn_lightning.results.sweep import SweepDirectory
from hnn_lightning.targets import iter_import_paths


class Sweep:
    """The jobs of one command. Without -m there is a single job, and no `directory`."""

    def __init__(self, overrides: Sequence[str], directory: Path | None) -> None:
        self.name = make_sweep_name(overrides)
        self.title = " ".join(select_significant_overrides(overrides)) or "defaults"
        self.directory = SweepDirectory(directory.absolute()) if directory else None
        self.jobs: list[Job] = []
        self.results: list[JobResult] = []
        self._printed_notices: set[str] = set()

    def run_batch(
        self, requests: Sequence[JobRequest], cluster_executor: Executor | None = None
    ) -> list[JobResult]:
        """Plan and run jobs, and return their results. A search calls this once for each round."""
        job_settings = [request.settings for request in requests]
        executor = choose_executor(job_settings, cluster_executor)
        if is_agent_trial() and not self.directory:  # with -m, no job reports to the agent
            check_search_split(job_settings, "a W&B sweep agent")
        limit_to_one_thread()
        jobs = redact_group(plan_jobs(requests, self.name))
        if not any(settings.parallel for settings in job_settings):
            slot_count = executor.choose_slot_count(jobs)
            jobs = [dataclasses.replace(job, slot_count=slot_count) for job in jobs]
        is_rank_zero = get_global_rank() == 0
        jobs = _label_jobs(jobs, len(self.jobs))
        if is_rank_zero:
            if len(jobs) > 1:
                console.log_info(f"A sweep of {len(jobs):,} jobs: {self.title}")
            self._print_notices(jobs, requests)
        if self.directory and clear_agent_environment() and is_rank_zero:
            console.log_info("WANDB_RUN_ID and WANDB_SWEEP_ID are for one job, so -m ignores them")
        for wandb_settings in {job.settings.wandb for job in jobs}:
            choose_mode(wandb_settings)  # checks the credentials and the server before any job
        self.jobs += jobs
        with contextlib.ExitStack() as stack:
            if self.directory and is_rank_zero:
                stack.enter_context(self.directory.mark_running())
                self.directory.write_jobs(
                    self.title, [(job.name, job.directory) for job in self.jobs]
                )
            results = _run_or_reuse_jobs(jobs, executor)
        if is_rank_zero:
            for job in jobs:
                update_wandb_run(job)
        self.results += results
        return results

    def print_summary(self) -> bool:
        """Write the dashboard, print the table and the errors, and return whether all succeeded."""
        if get_global_rank() != 0 or not self.results:
            return True
        outcomes = list(zip(self.jobs, self.results, strict=False))
        errors = [
            f"{job.label}: {result.error}" for job, result in outcomes if not result.is_finished
        ]
        if len(outcomes) == len(errors) == 1:
            return False  # its error is already the last line
        dashboard_path, wandb_mode = self._publish_report()
        self._print_sync_command(wandb_mode)
        # Labelled again, since an override may vary only between the rounds of a search.
        overrides = [job.varying_overrides for job in _label_jobs(self.jobs)]
        console.log_info(format_comparison(list(map(ConsoleRow, overrides, self.results))))
        if dashboard_path:
            console.log_info(f"Dashboard: {dashboard_path}")
        if errors:
            console.log_error(
                f"{len(errors)} of {len(outcomes)} jobs failed; the same command retries them:"
            )
            for error in errors:
                console.log_error(error)
        return not errors

    def _print_notices(self, jobs: Sequence[Job], requests: Sequence[JobRequest]) -> None:
        for notice in iter_notices(jobs, [request.overrides for request in requests]):
            if notice not in self._printed_notices:
                console.log_info(notice)
                self._printed_notices.add(notice)

    def _publish_report(self) -> tuple[Path | None, str | None]:
        """Return the dashboard's path and the mode of the W&B summary run, each None if absent."""
        if not self.directory:
            return None, None
        dashboard_path = None
        try:
            with self.directory.hold_lock():
                report = build_report(self.title, find_jobs([self.directory.path]))
                write_page(report, self.directory.path / PAGE_NAME)
                dashboard_path = self.directory.path / PAGE_NAME
                # The report's labels and error texts name classes, directories and files.
                if any(map(needs_redaction, self.jobs)):
                    return dashboard_path, None
                return dashboard_path, upload_sweep_summary(report, self.directory, self.jobs[0])
        except Exception as error:  # must not prevent the table from being printed
            failed_step = "summary for W&B" if dashboard_path else "dashboard"
            console.log_error(f"The {failed_step} failed: {error!r}")
            return dashboard_path, None

    def _print_sync_command(self, summary_mode: str | None) -> None:
        """Print the command that uploads the offline W&B runs, if there are any."""
        patterns = {
            f"{shlex.quote(str(job.directory.path.parent))}/*"
            for job, result in zip(self.jobs, self.results, strict=False)
            if result.wandb and result.wandb.mode == "offline"
        }
        if self.directory and summary_mode == "offline":
            patterns.add(shlex.quote(str(self.directory.path)))
        if patterns:
            runs = " ".join(f"{pattern}/wandb/offline-run-*" for pattern in sorted(patterns))
            console.log_info(f"W&B ran offline. To upload: wandb login && wandb sync {runs}")


def _label_jobs(jobs: list[Job], offset: int = 0) -> list[Job]:
    """Set the fields that `Job.label` needs. `offset` counts a search's previous jobs."""
    if len(jobs) == 1:
        return jobs
    fixed = frozenset(jobs[0].overrides).intersection(*(job.overrides for job in jobs))
    total = offset + len(jobs)
    return [
        dataclasses.replace(job, fixed_overrides=fixed, position=f"job {number} of {total}")
        for number, job in enumerate(jobs, offset + 1)
    ]


def _run_or_reuse_jobs(jobs: list[Job], executor: Executor) -> list[JobResult]:
    # A W&B agent's job always starts, since it must report to the agent's run.
    reuse_mask = [job.directory.finished and not get_agent_run_id() for job in jobs]
    if get_global_rank() == 0 and not all(reuse_mask):
        directory = _save_code_snapshot(jobs)
        jobs = [dataclasses.replace(job, snapshot_directory=directory) for job in jobs]
    if executor.is_collective:
        return executor.run_jobs(jobs)

    pending_jobs = []
    for job, is_reused in zip(jobs, reuse_mask, strict=True):
        job.reserve_directories()
        if is_reused:
            console.log_info(f"{job.label}: reused the finished job {job.directory.path}")
        else:
            pending_jobs.append(job)
        job.directory.add_tags(job.settings.tags)
    new_results = iter(executor.run_jobs(pending_jobs) if pending_jobs else [])
    return [
        job.directory.read_result() if is_reused else next(new_results)
        for job, is_reused in zip(jobs, reuse_mask, strict=True)
    ]


def _save_code_snapshot(jobs: Sequence[Job]) -> Path:
    configs = [config for job in jobs for config in (job.config, job.training_config)]
    targets = {config[group]["_target_"] for config in configs for group in ("model", "dataset")}
    return create_snapshot(
        targets, iter_import_paths(configs), jobs[0].settings.output_dir / "code"
    )
