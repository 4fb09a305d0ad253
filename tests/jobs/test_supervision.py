"""An interrupted job gets the status `stopped`, and only an error gives it `failed`."""

import signal
import sys

import pytest

from hnn_lightning.jobs.launch import local
from hnn_lightning.jobs.run import worker


def raise_during_cleanup():
    try:
        signal.raise_signal(signal.SIGTERM)
    finally:
        raise RuntimeError("a loader worker was killed")


@pytest.mark.parametrize(
    ("action", "expected_status"),
    [
        (lambda: signal.raise_signal(signal.SIGINT), "stopped"),
        (lambda: signal.raise_signal(signal.SIGTERM), "stopped"),
        (lambda: signal.raise_signal(signal.SIGHUP), "stopped"),
        (raise_during_cleanup, "stopped"),
        (lambda: signal.raise_signal(signal.SIGKILL), "failed"),
        (lambda: sys.exit(3), "failed"),
    ],
    ids=["SIGINT", "SIGTERM", "SIGHUP", "cleanup error", "out of memory", "exit"],
)
def test_local_executor_distinguishes_interruption_from_failure(
    action, expected_status, job, monkeypatch
):
    def run_rank(*_):
        signal.signal(signal.SIGHUP, signal.SIG_DFL)  # in case pytest runs under nohup
        action()

    monkeypatch.setattr(worker, "run_rank", run_rank)
    planned = job("trainer.accelerator=cpu")
    (result,) = local.LocalExecutor().run_jobs([planned])
    assert result.status == planned.directory.read_result().status == expected_status
