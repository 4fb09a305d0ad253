"""Training on a GPU, eager and compiled: pairs a second, and how busy the device is.

All rows warm up at once, in separate processes, and are then timed one at a time.
"""

import logging
import multiprocessing
import time
import warnings

import torch
from pytorch_lightning import Callback, Trainer
from torch.profiler import ProfilerActivity, profile

from hnn_lightning import MatchingModule
from hnn_lightning.data import Synthetic
from hnn_lightning.jobs.run.worker import MAX_LOADER_WORKERS
from hnn_lightning.matchers.batching import count_usable_cores
from hnn_lightning.models import HNN, Factored

MODELS = {"hnn": lambda: HNN(triangles_per_point=3, neighbours_per_point=3), "factored": Factored}
SETTINGS = (8, False), (8, True), (8, "cudagraphs"), (128, False)  # batch_size and compile
COMPILED_STEP = 5  # by which the graphs are compiled and recorded
TIMED_STEPS = range(30, 130)  # after the batches that the workers have made in advance
PROFILED_STEPS = range(TIMED_STEPS.stop, TIMED_STEPS.stop + 5)


class ThroughputMeter(Callback):
    def __init__(self, acquire_device):
        self.acquire_device = acquire_device
        self.start = time.perf_counter()

    def on_train_batch_start(self, trainer, module, batch, index):
        if index in (COMPILED_STEP, TIMED_STEPS.start, TIMED_STEPS.stop, PROFILED_STEPS.stop):
            torch.cuda.synchronize()
        if index == COMPILED_STEP:
            self.warm_up_seconds = time.perf_counter() - self.start
            self.acquire_device()
        elif index == TIMED_STEPS.start:
            self.start = time.perf_counter()
        elif index == TIMED_STEPS.stop:
            self.step_seconds = (time.perf_counter() - self.start) / len(TIMED_STEPS)
            self.profile = profile(activities=[ProfilerActivity.CUDA])
            self.profile.start()
        elif index == PROFILED_STEPS.stop:
            self.profile.stop()


def print_row(model, batch_size, compile, barrier, lock):
    logging.disable(logging.INFO)
    warnings.simplefilter("ignore")
    torch.set_num_threads(1)

    def acquire_device():
        barrier.wait()
        lock.acquire()

    meter = ThroughputMeter(acquire_device)
    disabled = "logger", "enable_checkpointing", "enable_progress_bar", "enable_model_summary"
    trainer = Trainer(
        accelerator="gpu",
        devices=1,
        max_steps=PROFILED_STEPS.stop + 1,
        limit_val_batches=0,
        gradient_clip_val=1,
        callbacks=[meter],
        **dict.fromkeys(disabled, False),
    )
    worker_count = min(MAX_LOADER_WORKERS, count_usable_cores() - 1)
    try:
        module = MatchingModule(MODELS[model](), compile=compile)
        trainer.fit(module, Synthetic(batch_size=batch_size, num_workers=worker_count))
    finally:
        if not hasattr(meter, "warm_up_seconds"):  # so that the other rows do not deadlock
            acquire_device()
        lock.release()
    kernels = [event for event in meter.profile.events() if event.device_type.name == "CUDA"]
    busy_seconds = sum(event.device_time for event in kernels) / 1e6 / len(PROFILED_STEPS)
    cells = [
        f"`{model}` | {batch_size} | {str(compile).lower()} | {meter.warm_up_seconds:.0f}",
        f"{batch_size / meter.step_seconds:,.0f} | {len(kernels) // len(PROFILED_STEPS):,}",
        f"{busy_seconds / meter.step_seconds:.0%}",
    ]
    print(f"| {' | '.join(cells)} |", flush=True)


def main():
    print("| Model | `batch_size` | `compile` | Warm-up, s | Pairs a second | Kernels | Busy |")
    print("|---|---|---|---|---|---|---|", flush=True)
    context = multiprocessing.get_context("fork")
    rows = [(model, *settings) for model in MODELS for settings in SETTINGS]
    shared = context.Barrier(len(rows)), context.Lock()
    processes = [context.Process(target=print_row, args=(*row, *shared)) for row in rows]
    for process in processes:
        process.start()
    for process in processes:
        process.join()
    raise SystemExit(any(process.exitcode for process in processes))


if __name__ == "__main__":
    main()
