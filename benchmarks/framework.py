"""The overhead of Hydra, Lightning, W&B and the result files, measured through run.py."""

import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from benchmarks.measuring import ROOT, measure_ms, print_table, run_in_subprocess
from hnn_lightning.results.job import JobFolder

SWEEP_JOBS = 20
LARGE_SWEEP_JOBS = 200
TRAINING_STEPS = 500
REPETITIONS = 3  # of the training comparison; the fastest counts
MINIMAL_JOB = "trainer.max_steps=1", "dataset.test_pairs=1", "dataset.train.validation_pairs=1"
ENVIRONMENT = os.environ | {"WANDB_MODE": "offline"}


def time_command(output_directory: Path, *arguments: str) -> float:
    """Return the seconds that run.py takes with these arguments."""
    command = [sys.executable, "run.py", *arguments]
    command += ["trainer.accelerator=cpu", f"output_dir={output_directory}"]
    options = {"cwd": ROOT, "env": ENVIRONMENT, "stdout": subprocess.DEVNULL, "check": True}
    return measure_ms(lambda: subprocess.run(command, **options)) / 1000


def time_first_result(output_directory: Path) -> float:
    """Return the seconds until the first job of a large sweep has finished."""
    command = [sys.executable, "run.py", "-m", f"seed=range({LARGE_SWEEP_JOBS})", *MINIMAL_JOB]
    command.append(f"output_dir={output_directory}")
    start = time.perf_counter()
    with subprocess.Popen(command, cwd=ROOT, env=ENVIRONMENT, stdout=subprocess.PIPE) as process:
        next(line for line in process.stdout if b": accuracy" in line)
        seconds = time.perf_counter() - start
        process.terminate()
        process.communicate()
    return seconds


def time_plain_loop(job_directory: str) -> float:
    """Return the seconds of a job's training without validation, logging or checkpoints."""
    import torch

    from hnn_lightning.data.synthetic import Synthetic
    from hnn_lightning.models.hnn import HNN
    from hnn_lightning.training.batch import TrainingBatch
    from hnn_lightning.training.losses import LOSSES
    from hnn_lightning.training.optimizers import compute_rate_factor, make_optimizer
    from hnn_lightning.training.recipe import OptimizerSettings

    config = JobFolder(Path(job_directory)).read_result().config
    torch.manual_seed(0)
    network = HNN(core_steps=config.core_steps, **config.model.model_extra)
    data = Synthetic(train=config.dataset.train)
    settings = OptimizerSettings(**config.optimizer)
    optimizer = make_optimizer(network.parameters(), settings)
    compute_loss = LOSSES[config.loss]
    batch_size = config.batch_size
    max_norm = config.trainer["gradient_clip_val"]
    start = time.perf_counter()
    for step in range(TRAINING_STEPS):
        pairs = [data.draw_training_pair(step * batch_size + i) for i in range(batch_size)]
        batch = TrainingBatch.from_pairs(network, pairs)
        optimizer.zero_grad()
        compute_loss(network(batch.inputs), batch.truth, batch.mask).backward()
        torch.nn.utils.clip_grad_norm_(network.parameters(), max_norm)
        rate_factor = compute_rate_factor(settings, step, TRAINING_STEPS)
        optimizer.param_groups[0]["lr"] = settings.learning_rate * rate_factor
        optimizer.step()
    return time.perf_counter() - start


def time_training(output_directory: Path) -> tuple[float, float]:
    """Return the training seconds of a job, and of a plain loop with the same config."""
    time_command(output_directory, f"trainer.max_steps={TRAINING_STEPS}", "dataset.test_pairs=1")
    job_directory = next(output_directory.glob("jobs/*/result.json")).parent
    loop_seconds = run_in_subprocess(time_plain_loop, str(job_directory), single_thread=False)
    return JobFolder(job_directory).read_result().train_seconds, loop_seconds


def main() -> None:
    sweep_arguments = "-m", f"seed=range({SWEEP_JOBS})", *MINIMAL_JOB
    with tempfile.TemporaryDirectory() as directory:
        root = Path(directory)
        time_command(root / "warmup", *MINIMAL_JOB)  # compiles the kernels
        single_seconds = time_command(root / "single", *MINIMAL_JOB)
        sweep_seconds = time_command(root / "sweep", *sweep_arguments)
        rerun_seconds = time_command(root / "sweep", *sweep_arguments)
        first_result_seconds = time_first_result(root / "large_sweep")
        training_times = [time_training(root / str(index)) for index in range(REPETITIONS)]
    job_seconds, loop_seconds = map(min, zip(*training_times, strict=True))
    additional_job_seconds = (sweep_seconds - single_seconds) / (SWEEP_JOBS - 1)
    rows = [
        ("A command with one job of one step, start-up included", f"{single_seconds:.1f} s"),
        (f"Each further job of a sweep of {SWEEP_JOBS}", f"{additional_job_seconds:.2f} s"),
        (
            f"Until the first of {LARGE_SWEEP_JOBS} such jobs has finished",
            f"{first_result_seconds:.1f} s",
        ),
        (f"The finished sweep of {SWEEP_JOBS} jobs, run again", f"{rerun_seconds:.1f} s"),
        (f"{TRAINING_STEPS} default steps in a plain loop", f"{loop_seconds:.1f} s"),
        (
            "The same in a job, with validation and checkpoints",
            f"{job_seconds:.1f} s ({job_seconds / loop_seconds - 1:+.1%})",
        ),
    ]
    print_table("Framework overhead", ("Operation", "Time"), rows)
