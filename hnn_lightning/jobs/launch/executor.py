"""The interface of the executors. `dispatch.choose_executor` selects one for a command."""

import abc
from collections.abc import Sequence
from typing import ClassVar

from hnn_lightning.jobs.job import Job
from hnn_lightning.results.schema import JobResult


class Executor(abc.ABC):
    """Arranges for `run_job` to be called on every rank of each job."""

    # True if every rank runs the whole command. The ranks must then iterate over the same list, so
    # the executor also receives the finished jobs, and it reserves the jobs' directories itself.
    is_collective: ClassVar[bool] = False

    def choose_slot_count(self, jobs: Sequence[Job]) -> int:
        """Return the value of `parallel=auto` for a command's jobs, the finished ones included."""
        return 1

    @abc.abstractmethod
    def run_jobs(self, jobs: Sequence[Job]) -> list[JobResult]:
        """Run the jobs, record any failures, print each outcome, and return the results in order.

        Raises:
            UserError: The jobs do not fit the available resources.
        """
