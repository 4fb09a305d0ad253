"""The distribution of a call's tasks over this process and its workers."""

import os
import time
from concurrent.futures import BrokenExecutor
from types import SimpleNamespace

import joblib
import pytest

from hnn_lightning.matchers import parallel


def run_with_worker(worker_function, min_worker_results):
    """Return the results of tasks that run slowly here, until a worker has returned enough."""
    parent_pid = os.getpid()
    results = []

    def run_task(index):
        return None if os.getpid() == parent_pid else worker_function(index)

    for index, result in parallel.iter_results(run_task, range(3000), 2):
        results.append((index, result))
        if sum(result is not None for _, result in results) < min_worker_results:
            time.sleep(0.05)
    assert sorted(index for index, _ in results) == list(range(3000))
    return [(index, result) for index, result in results if result is not None]


@pytest.mark.slow
def test_iter_results_keeps_worker_that_grows():
    def allocate_memory(index):
        state = vars(os).setdefault("test_allocations", [])
        state.append(b"x" * (400_000_000 if len(state) == 1 else 1))
        time.sleep(1.1 if len(state) in (2, 3) else 0)  # loky checks the memory once a second
        return index, os.getpid()

    results = run_with_worker(allocate_memory, 5)
    assert all(index == task for index, (task, _) in results)
    assert len(results) >= 5 and len({pid for _, (_, pid) in results}) == 1
    assert joblib.Parallel(2)(map(joblib.delayed(abs), (-1, -2))) == [1, 2]


@pytest.mark.slow
def test_iter_results_replaces_workers_after_crash():
    with pytest.raises(BrokenExecutor):
        run_with_worker(lambda _: os._exit(1), 1)
    assert run_with_worker(str, 1)


@pytest.mark.parametrize(("other_seconds", "expected"), [(0.1, False), (1, True)])
def test_iter_results_ignores_one_slow_task_in_estimate(other_seconds, expected, monkeypatch):
    durations = [other_seconds, 60, *[other_seconds] * 8]
    elapsed = []
    worker_counts = []

    def distribute_tasks(function, tasks, queue, worker_count):
        worker_counts.append(worker_count)
        queue.clear()
        return []

    monkeypatch.setattr(parallel, "time", SimpleNamespace(perf_counter=lambda: sum(elapsed)))
    monkeypatch.setattr(parallel, "_distribute_tasks", distribute_tasks)
    list(parallel.iter_results(elapsed.append, durations, 4))
    assert worker_counts == [3] * expected
