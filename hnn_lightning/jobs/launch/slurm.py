"""The executor that submits Slurm job arrays, with the parameters of Hydra's submitit launcher.

Only submitit requeues: its SIGUSR2 handler runs in the task's first process. The job's worker, a
child of that process, later resumes from its checkpoint like any other interrupted job.
"""

import contextlib
import dataclasses
import functools
import os
import shlex
import shutil
import signal
import sys
import time
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

import submitit
from hydra_plugins.hydra_submitit_launcher.config import BaseQueueConf
from submitit.core.utils import FailedJobError

from hnn_lightning.errors import UserError
from hnn_lightning.jobs import console
from hnn_lightning.jobs.hardware import can_use_gpu
from hnn_lightning.jobs.job import Job
from hnn_lightning.jobs.launch.dispatch import choose_executor
from hnn_lightning.jobs.launch.executor import Executor
from hnn_lightning.jobs.run.supervision import log_result
from hnn_lightning.jobs.run.worker import describe_failure
from hnn_lightning.results.discovery import ENDED_BY_SLURM
from hnn_lightning.results.schema import JobResult, JobStatus
from hnn_lightning.results.slurm_queue import list_queued_tasks, run_slurm_command

QUEUE_POLL_INTERVAL_SECONDS = 10
# The launcher parameters that must keep their default, and the settings that determine them.
DERIVED_PARAMETERS = {"tasks_per_node": "trainer.devices", "nodes": "trainer.num_nodes"}
# srun inherits sbatch's --export, so with SBATCH_EXPORT=NONE it would drop the batch script's
# variables, including the PYTHONPATH of the snapshot.
EXPORT_ALL = "export SLURM_EXPORT_ENV=ALL SRUN_EXPORT_ENV=ALL"


@dataclasses.dataclass(frozen=True)
class SlurmExecutor(Executor):
    """Submits one job array for each distinct resource request, and waits for the results."""

    parameters: dict[str, Any]  # the keys under hydra.launcher
    log_directory: Path

    def run_jobs(self, jobs: Sequence[Job]) -> list[JobResult]:
        """Submit the jobs that are not queued already, and return all results in order."""
        for key, setting in DERIVED_PARAMETERS.items():
            if self.parameters[key] != 1:
                raise UserError(f"hydra.launcher.{key} follows from {setting}: set that instead")
        arrays = self._group_by_resources(jobs)
        if not shutil.which("sbatch"):
            raise UserError("cluster=slurm needs Slurm's sbatch, which is not on the PATH")

        queued_task_ids = list_queued_tasks()
        previous_results = [job.directory.read_result() for job in jobs]
        for resources, array_jobs in arrays:
            new_jobs = []
            for job in array_jobs:
                task_id = job.directory.read_submission()
                if task_id in queued_task_ids:
                    console.log_info(f"{job.label}: already in Slurm's queue, as {task_id}")
                else:
                    new_jobs.append(job)
            if new_jobs:
                setup = self._build_setup_commands(jobs[0], resources["cpus_per_task"])
                parameters = self.parameters | resources | {"setup": setup}
                _submit_array(new_jobs, parameters, self.log_directory)
        console.log_info(
            "Waiting for Slurm. Ctrl-C leaves the jobs running; the same command finds them."
        )
        return _wait_for_results(jobs, previous_results)

    def _group_by_resources(self, jobs: Sequence[Job]) -> list[tuple[dict[str, Any], list[Job]]]:
        arrays: dict[str, tuple[dict[str, Any], list[Job]]] = {}
        for job in jobs:
            resources = _compute_resources(job, self.parameters)
            key = str((resources, job.slot_count))
            _, array_jobs = arrays.setdefault(key, (resources, []))
            array_jobs.append(job)
        return list(arrays.values())

    def _build_setup_commands(self, job: Job, cpus_per_task: int) -> list[str]:
        """Return the lines of the batch script that precede srun."""
        snapshot = shlex.quote(str(job.snapshot_directory))
        return [
            EXPORT_ALL,
            # From Slurm 22.05 to 23.02, srun does not inherit the job's --cpus-per-task.
            f"export SRUN_CPUS_PER_TASK={cpus_per_task}",
            *(self.parameters["setup"] or []),
            # The working directory is often the live checkout, which must not shadow the snapshot.
            f"export PYTHONSAFEPATH=1 PYTHONPATH={snapshot}${{PYTHONPATH:+:$PYTHONPATH}}",
        ]


class SlurmTask(submitit.helpers.Checkpointable):
    """Runs planned jobs on a compute node, and reads no config file. submitit can requeue it."""

    def __call__(self, jobs: Sequence[Job]) -> None:
        """Raise an error if a job fails, so that Slurm shows the task as failed."""
        # Leave no result for submitit when Slurm ends the task, since it may be requeued.
        signal.signal(signal.SIGTERM, lambda signal_number, _: sys.exit(128 + signal_number))
        try:
            results = choose_executor([job.settings for job in jobs]).run_jobs(jobs)
        except UserError as error:
            results = [job.record_failure(describe_failure(error)) for job in jobs]
        if errors := [result.error for result in results if not result.is_finished]:
            time.sleep(2)  # a signal that ended the worker may not have reached this process yet
            raise RuntimeError(errors[0])


def _compute_resources(job: Job, parameters: dict[str, Any]) -> dict[str, Any]:
    """Return the launcher parameters that depend on the job's settings."""
    trainer = job.settings.trainer
    if job.slot_count > 1 and trainer.world_size > 1:
        raise UserError("on Slurm, parallel shares one GPU: it needs trainer.devices=1 on one node")
    for key in "gpus_per_node", "gpus_per_task":
        if parameters[key] is not None:
            raise UserError(f"hydra.launcher.{key} follows from trainer.devices: set that instead")
    resources = {
        "tasks_per_node": trainer.devices,
        "nodes": trainer.num_nodes,
        "cpus_per_task": (parameters["cpus_per_task"] or 1) * job.slot_count,
    }
    gres_entries = (parameters["gres"] or "").split(",")
    if not can_use_gpu(job):
        non_gpu_entries = [entry for entry in gres_entries if "gpu" not in entry]
        return resources | {"gres": ",".join(non_gpu_entries) or None}
    # An entry is "gpu[:type][:count]".
    if suffixes := [entry.rpartition(":")[2] for entry in gres_entries if "gpu" in entry]:
        gpu_count = sum(int(suffix) if suffix.isdigit() else 1 for suffix in suffixes)
        if gpu_count != trainer.devices:
            raise UserError(
                f"hydra.launcher.gres must ask for trainer.devices={trainer.devices} GPUs"
            )
    elif trainer.accelerator != "auto" or _has_gpus(_get_partition(parameters)):
        resources["gpus_per_node"] = trainer.devices
    return resources


def _get_sbatch_options(parameters: dict[str, Any]) -> dict[str, Any]:
    """Return the launcher parameters that are set, including `additional_parameters`."""
    options = parameters | (parameters.get("additional_parameters") or {})
    return {name: value for name, value in options.items() if value is not None}


def _get_partition(parameters: dict[str, Any]) -> str | None:
    """Return the partitions that sbatch will use, or None for the cluster's default."""
    return _get_sbatch_options(parameters).get("partition", os.environ.get("SBATCH_PARTITION"))


@functools.cache
def _has_gpus(partitions: str | None) -> bool:
    """Ask sinfo whether these comma-separated partitions have GPUs. The login node may not."""
    if not shutil.which("sinfo"):
        return False
    for line in run_slurm_command("sinfo", "--noheader", "--format=%P %G").splitlines():
        name, gres = line.split()  # the default partition's name ends with "*"
        is_selected = name.rstrip("*") in partitions.split(",") if partitions else "*" in name
        if is_selected and "gpu" in gres:
            return True
    return False


def _submit_array(jobs: Sequence[Job], parameters: dict[str, Any], log_directory: Path) -> None:
    """Submit an array with `parallel` jobs in each task, and record each job's task id."""
    generic_keys = {field.name for field in dataclasses.fields(BaseQueueConf)}
    submitit_parameters = {
        key if key in generic_keys else f"slurm_{key}": value for key, value in parameters.items()
    }
    del submitit_parameters["submitit_folder"]
    max_requeues = submitit_parameters.pop("slurm_max_num_timeout")
    client = submitit.AutoExecutor(
        log_directory, cluster="slurm", slurm_max_num_timeout=max_requeues
    )
    client.update_parameters(**submitit_parameters)
    jobs_per_task = jobs[0].slot_count
    batches = [jobs[start : start + jobs_per_task] for start in range(0, len(jobs), jobs_per_task)]
    try:
        with _use_submission_environment(parameters):
            task_ids = [task.job_id for task in client.map_array(SlurmTask(), batches)]
    except FailedJobError as error:
        raise UserError(f"Slurm refused the jobs: {error}") from error
    for index, job in enumerate(jobs):
        job.directory.write_submission(task_ids[index // jobs_per_task])
    array_id = task_ids[0].partition("_")[0]
    console.log_info(
        f"Submitted {len(jobs)} job(s) as {array_id}; Slurm's logs are in {log_directory}"
    )


@contextlib.contextmanager
def _use_submission_environment(parameters: dict[str, Any]) -> Iterator[None]:
    """Hide the variables of an enclosing allocation, whose cores and ranks new jobs would inherit.

    The SBATCH_* variables remain as defaults. sbatch prefers them to the options in the script,
    so those that are named after a parameter that is set are hidden too.
    """
    overridden = {
        f"SBATCH_{option.upper().replace('-', '_')}" for option in _get_sbatch_options(parameters)
    }
    preserved = {
        name: value
        for name, value in os.environ.items()
        if name == "SLURM_CONF" or (name.startswith("SBATCH_") and name not in overridden)
    }
    with submitit.helpers.clean_env():
        os.environ.update(preserved)
        yield


def _wait_for_results(jobs: Sequence[Job], previous_results: list[JobResult]) -> list[JobResult]:
    """Poll until every job has finished or left the queue, and print each new outcome."""
    task_ids = [job.directory.read_submission() for job in jobs]
    queued_task_ids = set(filter(None, task_ids))
    last_query_time = time.monotonic()
    final_results: dict[int, JobResult] = {}
    while len(final_results) < len(jobs):
        time.sleep(1)
        if time.monotonic() - last_query_time > QUEUE_POLL_INTERVAL_SECONDS:
            last_query_time = time.monotonic()
            try:
                queued_task_ids = list_queued_tasks()
            except UserError as error:  # a busy controller may respond to the next query
                console.log_error(str(error))
        for index, job in enumerate(jobs):
            if index in final_results:
                continue
            result = job.directory.read_result()
            has_failed = result.status == JobStatus.FAILED
            if (result.is_finished or has_failed) and result != previous_results[index]:
                log_result(job, result)
            previous_results[index] = result
            # A failure is not final while the task is queued, since Slurm may requeue it.
            is_queued = task_ids[index] in queued_task_ids
            if result.is_finished or (has_failed and not is_queued):
                final_results[index] = result
            elif not is_queued:
                final_results[index] = job.record_failure(ENDED_BY_SLURM)
                log_result(job, final_results[index])
    return [final_results[index] for index in range(len(jobs))]
