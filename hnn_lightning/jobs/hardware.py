"""This machine's cores, GPUs and memory, and checks that they suffice for a job."""

import functools
import math
import os
from collections.abc import Iterator
from pathlib import Path

import torch

from hnn_lightning.data.module import TrainableData
from hnn_lightning.errors import UserError
from hnn_lightning.jobs import console
from hnn_lightning.jobs.gpus import Gpus, detect_gpus
from hnn_lightning.jobs.job import Job
from hnn_lightning.jobs.usage_errors import translate_model_errors
from hnn_lightning.matchers.registry import check_size
from hnn_lightning.targets import import_target

CUDA_CONTEXT_BYTES = 800_000_000  # of GPU memory, for each process
PROCESS_BYTES = 1e9  # of main memory, for each process's libraries and data
MEMORY_FRACTION = 0.5  # of main memory that parallel=auto may plan to use

_log_error_once = functools.cache(console.log_error)


@functools.cache
def count_cores() -> int:
    """Return torch's initial thread count (by affinity and OMP_NUM_THREADS), capped by Slurm's."""
    core_count = torch.get_num_threads()
    return min(core_count, int(os.environ.get("SLURM_CPUS_PER_TASK", core_count)))


def limit_to_one_thread() -> None:
    """Call this in the workers' parent: a fork hangs in torch once OpenMP has started threads."""
    count_cores()  # caches the initial count
    torch.set_num_threads(1)


def can_use_gpu(job: Job) -> bool:
    """Return whether the job uses a GPU if its machine has one. A solver does not."""
    runs_on_gpu = getattr(import_target(job.description.target), "runs_on_gpu", True)
    return runs_on_gpu and job.settings.trainer.accelerator != "cpu"


def get_job_gpus(job: Job) -> Gpus:
    """Return this machine's usable GPUs, or none if the job cannot use any."""
    return detect_gpus(in_process=job.settings.debug) if can_use_gpu(job) else Gpus()


def get_slot_gpu_ids(job: Job, slot: int) -> tuple[str, ...]:
    """Return the GPUs of one of the `parallel` slots. They are assigned round-robin."""
    device_count = job.settings.trainer.devices
    start = slot % _count_gpu_groups(job) * device_count
    return get_job_gpus(job).ids[start : start + device_count]


def _count_gpu_groups(job: Job) -> int:
    """Return the number of disjoint groups of `trainer.devices` GPUs, at least 1."""
    return max(1, len(get_job_gpus(job).ids) // job.settings.trainer.devices)


def get_main_memory_bytes() -> int:
    """Return the machine's physical memory, or its container's limit if that is lower."""
    physical_bytes = os.sysconf("SC_PAGE_SIZE") * os.sysconf("SC_PHYS_PAGES")
    limit_path = Path("/sys/fs/cgroup/memory.max")
    limit = limit_path.read_text().strip() if limit_path.is_file() else ""
    return min(physical_bytes, int(limit)) if limit.isdigit() else physical_bytes


def count_fitting_jobs(job: Job) -> int:
    """Return how many such jobs fit in the cores and main memory, with one to a GPU; at least 1."""
    has_gpus = bool(get_job_gpus(job).ids)
    process_bytes = PROCESS_BYTES
    if not has_gpus:
        process_bytes += max(size for _, size in _estimate_stage_memory(job, on_cpu=True))
    process_count = min(count_cores(), MEMORY_FRACTION * get_main_memory_bytes() // process_bytes)
    job_count = max(1, int(process_count) // job.settings.trainer.devices)
    return min(job_count, _count_gpu_groups(job)) if has_gpus else job_count


def check_devices(job: Job, gpu_count: int) -> None:
    """Raise a UserError unless the job has `gpu_count` GPUs here, or will run on the CPU."""
    trainer = job.settings.trainer
    gpus = get_job_gpus(job)
    if can_use_gpu(job) and (gpus.ids or trainer.accelerator != "auto"):
        if gpus.error:
            raise UserError(f"the GPU cannot be used with torch {torch.__version__}: {gpus.error}")
        if gpu_count > len(gpus.ids):
            raise UserError(
                f"trainer.devices={trainer.devices} would need {gpu_count} GPU(s), and "
                f"{len(gpus.ids)} are visible; lower it or set trainer.accelerator=cpu"
            )
        if gpus.are_mig and trainer.world_size > 1:
            raise UserError("MIG slices cannot share a job: use parallel=N, not trainer.devices")
    elif trainer.precision == "16-mixed" and job.training:
        raise UserError("trainer.precision=16-mixed needs a GPU: use bf16-mixed or 32-true")
    elif gpus.error:
        _log_error_once(
            f"Running on the CPU, since the GPU cannot be used with torch {torch.__version__}: "
            f"{gpus.error} (docs/clusters.md says which torch to install)"
        )


def check_memory(job: Job) -> None:
    """Raise a UserError unless the job's largest batches fit in the memory available to it."""
    gpus = get_job_gpus(job)
    on_cpu = not gpus.ids
    jobs_per_gpu = math.ceil(job.slot_count / _count_gpu_groups(job))
    if on_cpu:
        available_bytes = get_main_memory_bytes()
    else:
        available_bytes = gpus.memory_bytes // jobs_per_gpu - CUDA_CONTEXT_BYTES
    if available_bytes <= 0:
        raise UserError(
            f"parallel={job.slot_count} puts {jobs_per_gpu} jobs on a GPU of "
            f"{gpus.memory_bytes / 1e9:.0f} GB, and each takes {CUDA_CONTEXT_BYTES / 1e9:.1f} GB "
            "to start"
        )
    parallel_advice = "a lower parallel, " if jobs_per_gpu > 1 and not on_cpu else ""
    for stage, required_bytes in _estimate_stage_memory(job, on_cpu=on_cpu):
        if required_bytes > available_bytes:
            raise UserError(
                f"{stage} needs about {required_bytes / 1e9:,.0f} GB, and "
                f"{available_bytes / 1e9:.0f} GB are available; use {parallel_advice}fewer points, "
                "a smaller batch_size in training, or lower model.triangles_per_point and "
                "model.neighbours_per_point"
            )


def _estimate_stage_memory(job: Job, *, on_cpu: bool) -> Iterator[tuple[str, float]]:
    """Yield a description of testing and of any training, each with its largest batch's bytes."""
    matcher = job.description.build()
    check_size(matcher, f"model={job.description.name}", *job.data.largest_test_pair())
    stages = [("testing", job.data.largest_test_pair(), 1)]
    if job.training and isinstance(job.training_data, TrainableData):
        largest_pair = job.training_data.largest_training_pair()
        stages.append(("training", largest_pair, job.settings.batch_size))
    for stage, (n, m), batch_size in stages:
        with translate_model_errors(job.description.target, job.overrides):
            pair_bytes = float(matcher.memory(min(n, m), max(n, m), stage == "training", on_cpu))
        yield f"{stage} on {n} x {m} points", batch_size * pair_bytes
