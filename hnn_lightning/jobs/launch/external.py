"""The executor for a process that torchrun, srun or submitit has started as one of several."""

import functools
import os
import re
import subprocess
import time
import zlib
from collections.abc import Sequence
from pathlib import Path

from hnn_lightning.errors import UserError
from hnn_lightning.jobs import hardware
from hnn_lightning.jobs.job import Job
from hnn_lightning.jobs.launch.executor import Executor
from hnn_lightning.jobs.launch.rendezvous import HEARTBEAT_TIMEOUT_SECONDS, Rendezvous, open_store
from hnn_lightning.jobs.run.supervision import (
    POLL_INTERVAL_SECONDS,
    RunningJob,
    log_result,
    wait_for_workers,
)
from hnn_lightning.jobs.run.worker import Placement
from hnn_lightning.matchers.batching import count_usable_cores
from hnn_lightning.results.discovery import INTERRUPTED
from hnn_lightning.results.schema import JobResult, JobStatus

# The errors that a rank raises as a consequence of another rank's failure.
SECONDARY_ERROR_PATTERN = re.compile(r"Connection (closed|reset)|Broken pipe|NCCL|Dist\w+Error")
ROOT_CAUSE_TIMEOUT_SECONDS = HEARTBEAT_TIMEOUT_SECONDS + 5  # long enough to detect a lost rank
MASTER_PORTS = range(20000, 32768)  # below Linux's ephemeral ports
RANK_VARIABLES = ("RANK", "LOCAL_RANK", "WORLD_SIZE")

# One connection for all rounds of a search.
_get_rendezvous = functools.cache(Rendezvous)


class ExternalExecutor(Executor):
    """Runs this process's rank of each job, in step with the other ranks."""

    is_collective = True

    def run_jobs(self, jobs: Sequence[Job]) -> list[JobResult]:
        """Start one worker for each job. In `run_job`, rank 0 decides which jobs are finished."""
        if "RANK" not in os.environ:
            os.environ.update(get_step_rendezvous())
        rank, local_rank, world_size = (int(os.environ[name]) for name in RANK_VARIABLES)
        local_world_size = int(os.environ.get("LOCAL_WORLD_SIZE", world_size))
        for job in jobs:
            _check_process_counts(job, world_size, local_world_size)
        gpu_indices = [select_gpu(job, local_rank) for job in jobs]
        rendezvous = _get_rendezvous(rank, world_size)
        rendezvous.wait_for_ranks()  # all ranks must name the directories before any is created
        for job in jobs:
            job.reserve_directories()

        results = []
        for job, gpu_index in zip(jobs, gpu_indices, strict=True):
            try:
                key_prefix = rendezvous.wait_for_ranks()
            except UserError as error:
                results.append(job.record_failure(str(error)))
            else:
                core_count = hardware.count_cores()
                if gpu_index is not None and "TORCHELASTIC_RUN_ID" in os.environ:
                    # torchrun sets OMP_NUM_THREADS=1.
                    core_count = max(core_count, count_usable_cores() // local_world_size)
                open_job_store = functools.partial(open_store, key_prefix)
                placement = Placement(rank, core_count, gpu_index, (), open_job_store)
                results.append(_supervise_job(RunningJob(job, [placement]), rendezvous))
            if rank == 0:
                log_result(job, results[-1])
        return results


def is_launched_externally() -> bool:
    """Return whether this process is one of several that torchrun or srun has started."""
    by_torchrun = all(name in os.environ for name in RANK_VARIABLES)
    by_srun = int(os.environ.get("SLURM_STEP_NUM_TASKS", 1)) > 1
    return by_torchrun or (by_srun and not _is_interactive_step())


def _is_interactive_step() -> bool:
    """Under `srun --pty bash`, only the task with the terminal receives the typed commands."""
    task_stdin = Path(f"/proc/{os.environ.get('SLURM_TASK_PID')}/fd/0").resolve()
    return "SLURM_PTY_PORT" in os.environ and task_stdin.parent == Path("/dev/pts")


def get_global_rank() -> int:
    """Return this process's rank under torchrun or srun, and otherwise 0."""
    if not is_launched_externally():
        return 0
    return int(os.environ.get("RANK") or os.environ["SLURM_PROCID"])


def _check_process_counts(job: Job, world_size: int, local_world_size: int) -> None:
    trainer = job.settings.trainer
    actual = trainer.devices, trainer.world_size, job.slot_count
    if actual != (local_world_size, world_size, 1):
        node_count = world_size // local_world_size
        raise UserError(
            f"{world_size} processes were started, {local_world_size} on this machine: "
            f"set trainer.devices={local_world_size} trainer.num_nodes={node_count} parallel=1"
        )


def select_gpu(job: Job, local_rank: int) -> int | None:
    """Check the job's resources, and return this rank's GPU index, or None for the CPU."""
    visible_count = len(hardware.get_job_gpus(job).ids)
    is_bound = visible_count == 1 and _has_gpu_binding()
    hardware.check_devices(job, 1 if is_bound else job.settings.trainer.devices)
    hardware.check_memory(job)
    if visible_count == 0:
        return None
    return 0 if is_bound else local_rank


def _has_gpu_binding() -> bool:
    """Return whether Slurm restricts each task to its own GPUs."""
    # Since 23.11, srun exports --gpus-per-task and --gpu-bind as trackable resources (TRES).
    tres_binding = re.search(r"gpu:([^+]*)", os.environ.get("SLURM_TRES_BIND", ""))
    binding = tres_binding[1] if tres_binding else os.environ.get("SLURM_GPU_BIND")
    if binding:
        return "none" not in binding
    return "SLURM_GPUS_PER_TASK" in os.environ or "gpu" in os.environ.get("SLURM_TRES_PER_TASK", "")


def _supervise_job(running_job: RunningJob, rendezvous: Rendezvous) -> JobResult:
    """Wait until this rank's worker ends or any rank fails, and return the job's result."""
    cause = None
    try:
        while not (running_job.has_ended or (cause := rendezvous.poll_failure())):
            wait_for_workers([running_job])
        if running_job.has_ended and running_job.error:
            if SECONDARY_ERROR_PATTERN.search(running_job.error):
                _wait_for_root_cause(rendezvous)
            cause = rendezvous.poll_failure(running_job.error)
    except BaseException:
        cause = INTERRUPTED
        # Otherwise the other ranks would report the closed connection as a failure.
        rendezvous.poll_failure(cause)
        raise
    finally:
        rendezvous.mark_done()
        result = running_job.close(cause)
    if cause == INTERRUPTED:
        raise KeyboardInterrupt  # the remaining jobs need every rank
    if not (cause and rendezvous.fatal_error):
        return result
    # Rank 0 cannot record that it was lost, but it records an interruption before it exits.
    stored_result = running_job.job.directory.read_result()
    if stored_result.status == JobStatus.STOPPED:
        return stored_result
    return running_job.job.record_failure(cause)


def _wait_for_root_cause(rendezvous: Rendezvous) -> None:
    """Give the rank that failed first the time to report its error, or to be detected as lost."""
    deadline = time.monotonic() + ROOT_CAUSE_TIMEOUT_SECONDS
    while time.monotonic() < deadline and not rendezvous.poll_failure():
        time.sleep(POLL_INTERVAL_SECONDS)


def get_step_rendezvous() -> dict[str, str]:
    """Return torch.distributed's environment variables for this task of a Slurm job step.

    A step may use a subset of its job's nodes, and may run concurrently with other steps.
    """
    task_count = int(os.environ["SLURM_STEP_NUM_TASKS"])
    node_count = int(os.environ["SLURM_STEP_NUM_NODES"])
    # Reduce each range to its first index: "gpu[03-05,9],cpu1" becomes "gpu03,cpu1".
    nodes = re.sub(r"\[(\d+)[^]]*]", r"\1", os.environ["SLURM_STEP_NODELIST"]).split(",")
    port_index = zlib.crc32(os.environ["SLURM_JOB_ID"].encode()) + int(os.environ["SLURM_STEP_ID"])
    port = MASTER_PORTS[port_index % len(MASTER_PORTS)]
    return {
        "MASTER_ADDR": "127.0.0.1" if node_count == 1 else _get_node_address(nodes[0]),
        "MASTER_PORT": os.environ.get("MASTER_PORT", str(port)),
        "RANK": os.environ["SLURM_PROCID"],
        "LOCAL_RANK": os.environ["SLURM_LOCALID"],
        "WORLD_SIZE": str(task_count),
        "LOCAL_WORLD_SIZE": str(task_count // node_count),
    }


def _get_node_address(node: str) -> str:
    """Return the address of a Slurm node, whose name need not be a host name."""
    try:
        output = subprocess.check_output(["scontrol", "show", "node", node], text=True, timeout=30)
    except (OSError, subprocess.SubprocessError):  # as in a container
        return node
    match = re.search(r"NodeAddr=(\S+)", output)
    return match[1] if match else node
