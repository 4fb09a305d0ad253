"""The executors that run all ranks of a job on this machine."""

import functools
import tempfile
from collections.abc import Mapping, Sequence
from pathlib import Path

import numba
from torch import distributed

from hnn_lightning.errors import UserError
from hnn_lightning.jobs import hardware
from hnn_lightning.jobs.job import Job
from hnn_lightning.jobs.launch.executor import Executor
from hnn_lightning.jobs.run.supervision import RunningJob, log_result, wait_for_workers
from hnn_lightning.jobs.run.worker import Placement, describe_failure, run_rank
from hnn_lightning.results.discovery import INTERRUPTED
from hnn_lightning.results.schema import JobResult


class LocalExecutor(Executor):
    """Runs jobs in `parallel` slots, among which the GPUs and the cores are divided."""

    def choose_slot_count(self, jobs: Sequence[Job]) -> int:
        """Return as many slots as fit, up to the number of jobs that share no training run."""
        independent_count = len({(job.training or job.directory).path for job in jobs})
        if min(independent_count, hardware.count_cores()) == 1:
            return 1
        return min(independent_count, *map(hardware.count_fitting_jobs, jobs))

    def run_jobs(self, jobs: Sequence[Job]) -> list[JobResult]:
        """Run each job in new processes, and return the results in order."""
        check_resources(jobs)
        if len(jobs) > 1:
            numba.njit(lambda: None)()  # initialises numba once here, instead of in every fork
        slot_count = min((job.slot_count for job in jobs), default=0)

        pending = dict(enumerate(jobs))
        running: dict[int, tuple[int, RunningJob]] = {}  # by slot, each with the job's index
        results = {}
        with tempfile.TemporaryDirectory(prefix="hnn-") as store_directory:
            try:
                while pending or running:
                    for slot in range(slot_count):
                        if slot in running:
                            continue
                        active_jobs = [running_job.job for _, running_job in running.values()]
                        index = _find_startable_job(pending, active_jobs)
                        if index is not None:
                            store_path = Path(store_directory, str(index))
                            placements = _create_placements(pending[index], slot, store_path)
                            running[slot] = index, RunningJob(pending.pop(index), placements)
                    wait_for_workers(running_job for _, running_job in running.values())
                    for slot, (index, running_job) in list(running.items()):
                        if running_job.has_ended:
                            results[index] = running_job.close()
                            del running[slot]
                            log_result(running_job.job, results[index])
            finally:
                for _, running_job in running.values():
                    running_job.close(INTERRUPTED)  # a worker's error may be due to the signal
        return [results[index] for index in range(len(jobs))]


class InProcessExecutor(Executor):
    """For debug=true: runs the jobs in this process, where a debugger can inspect them."""

    def run_jobs(self, jobs: Sequence[Job]) -> list[JobResult]:
        """Run the jobs. The first failure is recorded, and then raised with its traceback."""
        check_resources(jobs)
        results = []
        for job in jobs:
            gpu_index = 0 if hardware.get_job_gpus(job).ids else None
            placement = Placement(0, hardware.count_cores(), gpu_index, (), distributed.HashStore)
            try:
                run_rank(job, placement)
            except BaseException as error:
                reason = describe_failure(error)
                job.record_failure(reason)
                if reason == INTERRUPTED:  # Lightning has replaced the exception with SystemExit
                    raise KeyboardInterrupt from None
                raise
            results.append(job.directory.read_result())
            log_result(job, results[-1])
        return results


def check_resources(jobs: Sequence[Job]) -> None:
    """Raise a UserError unless this machine has the devices and the memory for every job."""
    for job in jobs:
        if job.settings.trainer.num_nodes > 1:
            raise UserError("trainer.num_nodes above 1 needs cluster=slurm, srun or torchrun")
        hardware.check_devices(job, job.settings.trainer.devices)
        hardware.check_memory(job)


def _find_startable_job(pending: Mapping[int, Job], active_jobs: Sequence[Job]) -> int | None:
    """Return the index of the first job that would not block on an active job's training run."""
    active_trainings = [job.training for job in active_jobs]
    for index, job in pending.items():
        if not job.training or job.training not in active_trainings or job.training.finished:
            return index
    return None


def _create_placements(job: Job, slot: int, store_path: Path) -> list[Placement]:
    device_count = job.settings.trainer.devices
    gpu_ids = hardware.get_slot_gpu_ids(job, slot)
    # Independent of how many jobs remain: the thread count affects rounding, and so the weights.
    core_count = max(1, hardware.count_cores() // (job.slot_count * device_count))
    open_store = functools.partial(distributed.FileStore, str(store_path), device_count)
    return [
        Placement(rank, core_count, rank if gpu_ids else None, gpu_ids, open_store)
        for rank in range(device_count)
    ]
