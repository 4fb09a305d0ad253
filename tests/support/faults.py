"""A network with fault injection.

FAULTS is a JSON object from core_steps to a failure mode, which is triggered at this process's
fourth training step. If FAULT_MARK names a file, the process id is written there, and the failure
is triggered only once.
"""

import json
import os
import resource
import signal
import time
from pathlib import Path

import torch
from pytorch_lightning import Callback

from hnn_lightning.models.hnn import HNN
from hnn_lightning.results.job import JobFolder


def kill_after_result(process_ids):
    """Kill these processes as soon as the job's result is on disk."""
    write_result = JobFolder.write_result

    def write_and_kill(directory, result):
        write_result(directory, result)
        for process_id in process_ids:
            os.kill(process_id, signal.SIGKILL)

    JobFolder.write_result = write_and_kill


class Kill(Callback):
    """Kills its process after the step KILL_STEP, outside any compiled code."""

    def on_train_batch_start(self, trainer, *_):
        if str(trainer.global_step) == os.environ.get("KILL_STEP"):
            os.kill(os.getpid(), signal.SIGKILL)


class FaultyHNN(HNN):
    steps = 0

    def forward(self, batch):
        logits = super().forward(batch)
        self.steps += self.training
        failure = json.loads(os.environ.get("FAULTS", "{}")).get(str(self.core_steps))
        rank = os.environ.get("RANK", "0")
        if not (failure and self.training and self.steps == 4):
            return logits
        if rank != os.environ.get("FAULT_RANK", "0"):
            return logits
        if marker_file := os.environ.get("FAULT_MARK"):
            if Path(marker_file).exists():
                return logits
            Path(marker_file + ".new").write_text(str(os.getpid()))
            Path(marker_file + ".new").rename(marker_file)
        if failure == "exception":
            raise RuntimeError("a planted fault")
        if failure == "allocation":
            torch.empty(2**50)
        if failure == "killed":
            os.kill(os.getpid(), signal.SIGKILL)
        if failure == "killed after result":
            kill_after_result([os.getpid()])
        if failure == "command killed after result":
            kill_after_result([os.getppid(), os.getpid()])
        if failure == "full disk":
            resource.setrlimit(resource.RLIMIT_FSIZE, (20_000, 20_000))
        if failure == "stall":
            time.sleep(300)
        return logits * torch.nan if failure == "nan" else logits
