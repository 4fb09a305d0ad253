"""Apply a function to many tasks: in this process, and also in workers if that saves time."""

import functools
import math
import time
from collections import deque
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import BrokenExecutor, Executor, Future

WORKER_STARTUP_SECONDS = 2.0  # approximate
WORKER_IDLE_TIMEOUT = 300  # seconds for which a later call can reuse a worker
SINGLE_THREAD_ENVIRONMENT = dict.fromkeys(
    ("OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "MKL_NUM_THREADS"), "1"
)
TASKS_PER_WORKER = 3  # submitted ahead, since this process submits only between its own tasks
MAX_PROCESSES = 32


def iter_results[T, R](
    function: Callable[[T], R], tasks: Sequence[T], process_count: int
) -> Iterator[tuple[int, R]]:
    """Yield each task's index and result, in any order, using up to `process_count` processes.

    This process works alone until the estimated remaining time justifies starting workers.
    """
    queue = deque(range(len(tasks)))
    total_seconds = 0.0
    max_seconds = 0.0  # excluded from the estimate, since one task may have loaded a network
    while queue:
        index = queue.popleft()
        start_time = time.perf_counter()
        yield index, function(tasks[index])
        seconds = time.perf_counter() - start_time
        total_seconds += seconds
        max_seconds = max(max_seconds, seconds)
        remaining_seconds = (total_seconds - max_seconds) / max(index, 1) * len(queue)
        if process_count > 1 and remaining_seconds > 2 * WORKER_STARTUP_SECONDS:
            worker_count = min(process_count, MAX_PROCESSES) - 1
            try:
                yield from _distribute_tasks(function, tasks, queue, worker_count)
            except BrokenExecutor:
                _get_executor.cache_clear()
                raise


def _distribute_tasks[T, R](
    function: Callable[[T], R], tasks: Sequence[T], queue: deque[int], worker_count: int
) -> Iterator[tuple[int, R]]:
    """Empty `queue`. This process never waits: in the end, it repeats unfinished workers' tasks."""
    executor = _get_executor(worker_count)
    submitted: dict[Future[R], int] = {}
    while queue or submitted:
        index = queue.popleft() if queue else submitted.popitem()[1]
        while queue and len(submitted) < TASKS_PER_WORKER * worker_count:
            other_index = queue.popleft()
            submitted[executor.submit(function, tasks[other_index])] = other_index
        yield index, function(tasks[index])
        for future in [future for future in submitted if future.done()]:
            yield submitted.pop(future), future.result()


@functools.lru_cache(1)
def _get_executor(worker_count: int) -> Executor:
    # loky starts new interpreters, and needs no `__main__` guard in the caller's script. Its
    # reusable executor is not used, since the caller's `joblib.Parallel` would adopt it and fail.
    from joblib.externals.loky import ProcessPoolExecutor

    executor: Executor = ProcessPoolExecutor(
        worker_count,
        timeout=WORKER_IDLE_TIMEOUT,
        initializer=_disable_leak_check,
        env=SINGLE_THREAD_ENVIRONMENT,
    )
    return executor


def _disable_leak_check() -> None:
    """Keep loky from restarting a worker that grows by 300 MB, as one does by importing torch."""
    from joblib.externals.loky import process_executor

    process_executor._MAX_MEMORY_LEAK_SIZE = math.inf
