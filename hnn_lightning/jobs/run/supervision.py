"""Start a job's worker processes on this machine, monitor them, and record how they ended."""

import contextlib
import functools
import multiprocessing
import multiprocessing.connection
import os
import signal
import time
from collections.abc import Iterable, Sequence

from hnn_lightning.hypergraph.segments import import_torch_scatter
from hnn_lightning.jobs import console
from hnn_lightning.jobs.hardware import get_job_gpus
from hnn_lightning.jobs.job import Job
from hnn_lightning.jobs.run.worker import Placement, run_worker
from hnn_lightning.results.discovery import INTERRUPTED
from hnn_lightning.results.schema import JobResult, JobStatus

POLL_INTERVAL_SECONDS = 0.2
STOP_TIMEOUT_SECONDS = 10  # between SIGINT and SIGKILL


class RunningJob:
    """A job's worker processes on this machine. The constructor starts one for each placement."""

    def __init__(self, job: Job, placements: Sequence[Placement]) -> None:
        self.job = job
        self._has_rank_zero = placements[0].rank == 0
        import_torch_scatter()  # once for all jobs, and here any warning reaches the console
        import torch._dynamo  # noqa: F401  # the first optimiser imports it, which takes a second

        context = multiprocessing.get_context(get_job_gpus(job).start_method)
        self._error_receiver, error_sender = context.Pipe(duplex=False)
        self.processes = [
            context.Process(target=run_worker, args=(job, placement, error_sender))  # type: ignore[attr-defined]
            for placement in placements
        ]
        for process in self.processes:
            process.start()

    @property
    def has_ended(self) -> bool:
        """Whether all workers have succeeded, or any has failed."""
        exit_codes = [process.exitcode for process in self.processes]
        return any(exit_codes) or None not in exit_codes

    @functools.cached_property
    def error(self) -> str | None:
        """Why the workers failed, or None if they did not. Read it only once `has_ended`."""
        exit_codes = [process.exitcode for process in self.processes if process.exitcode]
        if exit_codes and min(exit_codes) < 0:  # a signal, which caused any other worker's error
            signal_name = signal.Signals(-min(exit_codes)).name
            hint = ", perhaps for lack of memory" if signal_name == "SIGKILL" else ""
            return f"killed by {signal_name}{hint}"
        with contextlib.suppress(EOFError):
            if self._error_receiver.poll():
                return self._error_receiver.recv()
        return f"a process exited with code {exit_codes[0]}" if exit_codes else None

    def close(self, cause: str | None = None) -> JobResult:
        """Stop the remaining workers and return the result. With rank 0, record any failure.

        `cause` replaces the workers' error: it is a failure on another machine, or INTERRUPTED.
        """
        error = cause or (self.error if self.has_ended else INTERRUPTED)
        self._stop_workers()
        if self._has_rank_zero:
            return self.job.record_failure(error) if error else self.job.directory.read_result()
        if not error:
            return self.job.build_result(JobStatus.FINISHED)
        console.log_error(f"{self.job.label}: {error}")
        return self.job.build_error_result(error)

    def _stop_workers(self) -> None:
        for process in self.processes:
            if process.is_alive():
                with contextlib.suppress(ProcessLookupError):
                    os.kill(process.pid, signal.SIGINT)
        deadline = time.monotonic() + STOP_TIMEOUT_SECONDS
        for process in self.processes:
            process.join(max(0, deadline - time.monotonic()))
            process.kill()
            process.join()


def wait_for_workers(running_jobs: Iterable[RunningJob]) -> None:
    """Block until any worker of these jobs exits, for at most POLL_INTERVAL_SECONDS."""
    processes = [process for running_job in running_jobs for process in running_job.processes]
    sentinels = [process.sentinel for process in processes if process.is_alive()]
    multiprocessing.connection.wait(sentinels, POLL_INTERVAL_SECONDS)


def log_result(job: Job, result: JobResult) -> None:
    """Print the job's accuracy or its error."""
    if result.is_finished:
        console.log_info(f"{job.label}: accuracy {result.accuracy:.2%}, in {job.directory.path}")
    else:
        console.log_error(f"{job.label}: {result.status}: {result.error} (see {job.directory.log})")
