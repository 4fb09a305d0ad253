"""One worker process of a job. Every job gets new processes, so none can affect the next."""

import bdb
import contextlib
import dataclasses
import logging
import multiprocessing
import os
import signal
import sys
import threading
import traceback
from collections.abc import Callable, Sequence
from multiprocessing.connection import Connection
from typing import Any

import torch
from pytorch_lightning import Callback
from pytorch_lightning.utilities.exceptions import SIGTERMException
from torch import distributed

from hnn_lightning.errors import UserError
from hnn_lightning.files import escape_undecodable_bytes
from hnn_lightning.jobs.config.model import is_learned
from hnn_lightning.jobs.job import Job
from hnn_lightning.jobs.run.execution import run_job
from hnn_lightning.jobs.versions import get_library_versions
from hnn_lightning.results.discovery import INTERRUPTED
from hnn_lightning.training.ranks import Ranks

MAX_LOADER_WORKERS = 8
MAX_ERROR_LENGTH = 2000  # characters; a full pipe would block the worker
STOP_SIGNALS = (signal.SIGINT, signal.SIGTERM)


@dataclasses.dataclass(frozen=True)
class Placement:
    """A worker's rank, and the resources that are allocated to it."""

    rank: int
    core_count: int
    gpu_index: int | None  # among the visible GPUs; None for the CPU
    visible_gpu_ids: tuple[str, ...]  # the job's GPUs on this machine; empty to keep all visible
    open_store: Callable[[], distributed.Store]  # for the rendezvous of the job's workers


def run_worker(job: Job, placement: Placement, error_sender: Connection) -> None:
    """A worker's entry point. An error goes to `error_sender`, and its traceback to job.log."""
    threading.Thread(target=_exit_with_parent, daemon=True).start()
    _install_signal_handlers()
    try:
        _redirect_logging(job)
        _configure_debugger(job)
        run_rank(job, placement, [_SignalHandlerGuard()])
    except BaseException as error:
        error_sender.send(describe_failure(error)[:MAX_ERROR_LENGTH])
        with (
            contextlib.suppress(OSError),
            job.directory.log.open("a", errors="backslashreplace") as log,
        ):
            log.write(f"Process {placement.rank} failed:\n{traceback.format_exc()}")
        os._exit(1)  # normal cleanup could block indefinitely on a rank that has exited


def run_rank(job: Job, placement: Placement, callbacks: Sequence[Callback] = ()) -> None:
    """Set up this process's device, process group and threads, and call `run_job`."""
    ranks = _join_ranks(job, placement)
    loader_count = job.settings.workers
    if loader_count is None:
        on_gpu = ranks.device.type == "cuda"
        use_loaders = on_gpu and is_learned(job.settings) and not job.settings.debug
        loader_count = min(MAX_LOADER_WORKERS, placement.core_count - 1) if use_loaders else 0
    job.data.num_workers = loader_count
    job.training_data.num_workers = loader_count
    torch.set_num_threads(max(1, placement.core_count - loader_count))
    # Read here, since the environment may have been upgraded while the job was queued.
    versions = job.versions | get_library_versions(job)
    run_job(dataclasses.replace(job, versions=versions), ranks, callbacks)


def describe_failure(error: BaseException) -> str:
    """Return the one-line `error` of a failed job's result."""
    if isinstance(error, bdb.BdbQuit):
        return "the debugger was quit, or had no terminal to read from"
    if _is_interruption(error):
        return INTERRUPTED
    message = " ".join(escape_undecodable_bytes(str(error)).split())
    return message if isinstance(error, UserError) else f"{type(error).__name__}: {message}"


def _is_interruption(error: BaseException | None) -> bool:
    """Search the chain: Lightning turns KeyboardInterrupt into SystemExit, and cleanup may fail."""
    if error is None:
        return False
    is_signal = isinstance(error, KeyboardInterrupt | SIGTERMException)
    return is_signal or _is_interruption(error.__context__)


def _join_ranks(job: Job, placement: Placement) -> Ranks:
    trainer = job.settings.trainer
    if placement.visible_gpu_ids:
        os.environ["CUDA_VISIBLE_DEVICES"] = ",".join(placement.visible_gpu_ids)
    if placement.gpu_index is None:
        device = torch.device("cpu")
    else:
        device = torch.device("cuda", placement.gpu_index)
        torch.cuda.set_device(device)
    if trainer.world_size == 1:
        return Ranks(device)
    if trainer.num_nodes == 1 and sys.platform == "linux":
        os.environ.setdefault("GLOO_SOCKET_IFNAME", "lo")  # open no port to the network
    # Lightning treats each process as a node with one device, which works whichever GPUs it sees.
    rank = str(placement.rank)
    os.environ.update(
        RANK=rank, GROUP_RANK=rank, LOCAL_RANK="0", WORLD_SIZE=str(trainer.world_size)
    )
    return Ranks.from_store(device, placement.rank, trainer.world_size, placement.open_store())


def _configure_debugger(job: Job) -> None:
    """Reopen standard input, which multiprocessing closes, unless several workers would read it."""

    def reject_breakpoint(*_: Any, **__: Any) -> None:
        raise UserError("breakpoint() needs exclusive use of stdin: run one job with debug=true")

    if job.slot_count * job.settings.trainer.world_size > 1:
        sys.breakpointhook = reject_breakpoint
    else:
        with contextlib.suppress(OSError):
            sys.stdin = os.fdopen(0, closefd=False)


def _exit_with_parent() -> None:
    parent = multiprocessing.parent_process()
    assert parent is not None
    parent.join()
    os._exit(1)


def _install_signal_handlers() -> None:
    def interrupt_once(*_: Any) -> None:
        for signal_number in STOP_SIGNALS:
            signal.signal(signal_number, signal.SIG_IGN)
        raise KeyboardInterrupt

    for signal_number in STOP_SIGNALS:
        signal.signal(signal_number, interrupt_once)
    signal.signal(signal.SIGUSR2, signal.SIG_IGN)  # the parent handles Slurm's requeue signal


class _SignalHandlerGuard(Callback):
    """Replaces Lightning's SIGTERM handler, which exits with code 0 and can hang in a broadcast."""

    def on_train_start(self, *_: Any, **__: Any) -> None:
        _install_signal_handlers()

    on_test_start = on_train_start


def _redirect_logging(job: Job) -> None:
    """Send warnings and log records to job.log instead of the console."""
    job.directory.path.mkdir(parents=True, exist_ok=True)
    logging.basicConfig(filename=job.directory.log, format="%(asctime)s %(message)s", force=True)
    logging.captureWarnings(True)
    logging.raiseExceptions = False
    for name in "pytorch_lightning", "lightning_fabric":
        logger = logging.getLogger(name)
        logger.handlers = []
        logger.propagate = True
