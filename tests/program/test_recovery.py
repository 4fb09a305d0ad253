"""Failures and interruptions: nothing is lost, and nothing is done twice."""

import importlib.metadata
import json
import os
import random
import shutil
import signal
import sys
import time
from pathlib import Path

import numpy as np
import pytest
import torch

from hnn_lightning.cli.results import main as run_hnn_results
from tests.support.program import (
    FAULTY,
    assert_same_work,
    list_training_directories,
    read_results,
    read_training_weights,
    read_wandb_runs,
    run_program,
    start_program,
    wait_until,
)

pytestmark = pytest.mark.slow

SWEEP = "-m", FAULTY, "core_steps=1,2,3", "checkpoint_seconds=0"


def build_failure_environment(marker_file=None, **by_steps):
    environment = {"FAULTS": json.dumps({key[-1]: failure for key, failure in by_steps.items()})}
    return environment | ({"FAULT_MARK": str(marker_file)} if marker_file else {})


def read_statuses(output_directory):
    return {r["config"]["core_steps"]: r["status"] for r in read_results(output_directory).values()}


def has_exited(pid):
    try:
        return Path(f"/proc/{pid}/stat").read_text().split()[2] == "Z"
    except OSError:
        return True


@pytest.fixture(scope="module")
def reference_directory(tmp_path_factory):
    output_directory = tmp_path_factory.mktemp("undisturbed")
    run_program(output_directory, *SWEEP)
    return output_directory


@pytest.mark.parametrize("interruption", ["ctrl-c", "sigterm", "kill -9"])
def test_sweep_resumes_after_interruption(interruption, reference_directory, tmp_path, monkeypatch):
    marker_file = tmp_path / "mark"
    with start_program(
        tmp_path, *SWEEP, env=build_failure_environment(marker_file, steps2="stall")
    ) as process:
        wait_until(marker_file.exists, process)
        if interruption == "ctrl-c":
            os.killpg(process.pid, signal.SIGINT)
        else:
            process.send_signal(signal.SIGTERM if interruption == "sigterm" else signal.SIGKILL)
        assert process.wait(60) != 0
        wait_until(lambda: has_exited(marker_file.read_text()), seconds=20)
        assert "Traceback" not in process.stdout.read()
    assert read_statuses(tmp_path) == {
        1: "finished",
        2: "running" if interruption == "kill -9" else "stopped",
    }
    monkeypatch.setattr(sys, "argv", ["", str(tmp_path), "status=failed", "--remove", "--yes"])
    run_hnn_results()
    identifiers = {result["wandb"]["id"] for result in read_results(tmp_path).values()}

    console_output = run_program(tmp_path, *SWEEP)
    assert (
        console_output.count("reused the finished job") == 1
        and "resuming at step 3 of 6" in console_output
    )
    assert_same_work(tmp_path, reference_directory)
    runs = read_wandb_runs(tmp_path)
    assert [[row["step"] for row in wandb_run["history"]] for wandb_run in runs] == [[2, 4, 6]] * 3
    assert identifiers < {wandb_run["id"] for wandb_run in runs}


def test_result_and_training_record_used_library_versions(reference_directory):
    for path in (
        *reference_directory.glob("jobs/*/result.json"),
        list_training_directories(reference_directory)[0] / "training.json",
    ):
        versions = json.loads(path.read_text())["versions"]
        assert versions["pydantic"] == importlib.metadata.version("pydantic")
        assert "transformers" not in versions


def test_fresh_sweep_ignores_old_results_after_interruption(reference_directory, tmp_path):
    marker_file = tmp_path / "mark"
    output_directory = shutil.copytree(reference_directory, tmp_path / "out", symlinks=True)
    with start_program(
        output_directory,
        *SWEEP,
        "fresh=true",
        env=build_failure_environment(marker_file, steps1="stall"),
    ) as process:
        wait_until(marker_file.exists, process)
    assert "reused" not in run_program(output_directory, *SWEEP)
    assert (
        len(list_training_directories(output_directory)) == len(read_results(output_directory)) == 6
    )


def test_job_keeps_checkpoint_on_full_disk(reference_directory, tmp_path):
    assert "last.ckpt" in run_program(
        tmp_path, *SWEEP, env=build_failure_environment(steps2="full disk"), code=1
    )
    assert not list(tmp_path.rglob("*.partial"))
    assert "resuming at step 3 of 6" in run_program(tmp_path, *SWEEP)
    assert_same_work(tmp_path, reference_directory)


@pytest.mark.parametrize("optimizer", ["amsgrad", "muon"])
def test_job_resumes_with_accumulated_gradients_and_workers(optimizer, tmp_path):
    job = FAULTY, f"optimizer.name={optimizer}", "trainer.accumulate_grad_batches=3", "workers=1"
    run_program(tmp_path / "whole", *job)
    run_program(
        tmp_path / "broken",
        *job,
        "checkpoint_seconds=0",
        env=build_failure_environment(steps2="killed"),
        code=1,
    )
    assert "resuming at step 1 of 6" in run_program(tmp_path / "broken", *job)
    assert_same_work(tmp_path / "broken", tmp_path / "whole")


def test_sweep_reports_failures_immediately_and_continues(tmp_path):
    env = build_failure_environment(
        steps1="exception", steps2="nan", steps3="allocation", steps4="killed"
    )
    console_output = run_program(tmp_path, "-m", FAULTY, "core_steps=1,2,3,4,5", env=env, code=1)
    assert read_statuses(tmp_path) == dict.fromkeys((1, 2, 3, 4), "failed") | {5: "finished"}
    assert "4 of 5 jobs failed" in console_output and "Traceback" not in console_output
    by_steps = {r["config"]["core_steps"]: (f, r) for f, r in read_results(tmp_path).items()}
    for steps, cause in enumerate(["a planted fault", "NaN", "allocate", "lack of memory"], 1):
        assert cause in by_steps[steps][1]["error"]
        assert (
            console_output.index(cause)
            < console_output.index("core_steps=5")
            < console_output.rindex(cause)
        )
    assert "faults.py" in (by_steps[1][0] / "job.log").read_text()
    codes = {
        wandb_run["config"]["core_steps"]: wandb_run["exit_code"]
        for wandb_run in read_wandb_runs(tmp_path)
    }
    assert [steps for steps, code in codes.items() if code == 0] == [5]
    assert codes[1] == codes[2] == codes[3] == 1


def test_waiting_command_resumes_training_of_killed_job(reference_directory, tmp_path):
    marker_file = tmp_path / "mark"
    job = (FAULTY, "checkpoint_seconds=0")
    with start_program(
        tmp_path, *job, env=build_failure_environment(marker_file, steps2="stall")
    ) as first:
        wait_until(marker_file.exists, first)
        with start_program(tmp_path, *job, "outliers=3") as second:
            assert "waiting for another job's training" in second.stdout.readline()
            os.kill(int(marker_file.read_text()), signal.SIGKILL)
            assert "resuming at step 3" in second.stdout.read()
            assert (first.wait(), second.wait()) == (1, 0)
    (training,) = list_training_directories(tmp_path)
    expected = read_training_weights(reference_directory / "trainings" / training.name)
    torch.testing.assert_close(read_training_weights(training), expected, rtol=0, atol=0)


def test_parallel_job_resumes_training_of_killed_job(tmp_path):
    sweep = "-m", FAULTY, "outliers=0,1,2", "parallel=2", "checkpoint_seconds=0"
    console_output = run_program(
        tmp_path, *sweep, env=build_failure_environment(tmp_path / "mark", steps2="killed"), code=1
    )
    counts = [
        console_output.count(text)
        for text in ("training for", "resuming at", "reused the training")
    ]
    assert counts == [1, 1, 1] and len(list_training_directories(tmp_path)) == 1


def test_wandb_run_is_completed_after_kill_that_follows_result(tmp_path):
    env = build_failure_environment(
        steps1="command killed after result", steps2="killed after result"
    )
    sweep = "-m", FAULTY, "core_steps=1,2"
    run_program(tmp_path, *sweep, env=env, code=-signal.SIGKILL)
    assert read_statuses(tmp_path) == {1: "finished"}
    assert not any("accuracy" in wandb_run["summary"] for wandb_run in read_wandb_runs(tmp_path))

    assert run_program(tmp_path, *sweep, env=env).count("reused the finished job") == 1
    for result, wandb_run in zip(
        read_results(tmp_path).values(), read_wandb_runs(tmp_path), strict=True
    ):
        assert (wandb_run["id"], wandb_run["exit_code"]) == (result["wandb"]["id"], 0)
        assert wandb_run["summary"]["accuracy"] == result["accuracy"]
        assert [row["step"] for row in wandb_run["history"]] == [2, 4, 6]
    assert not list(tmp_path.glob("jobs/*/.wandb-pending"))


def assert_no_damaged_file(output_directory):
    for path in output_directory.glob("*/*/[!.]*"):
        if path.suffix == ".json":
            assert json.loads(path.read_text())
        elif path.suffix == ".ckpt":
            assert torch.load(path, weights_only=True)["global_step"]
        elif path.suffix == ".safetensors":
            assert read_training_weights(path.parent)
        elif path.suffix == ".npz":
            assert dict(np.load(path))
        elif path.suffix == ".csv":
            assert path.read_text().endswith("\n")


def test_sweep_result_is_unchanged_by_random_kills(tmp_path, pytestconfig):
    kills = pytestconfig.getoption("kills")
    rng = random.Random(0)
    sweep = "-m", "core_steps=1,2,3", "outliers=0,2", "checkpoint_seconds=0", "trainer.max_steps=60"
    sweep += ("trainer.val_check_interval=7",)

    def wait_for_first_job(process):
        """Kill times count from here. Before this, the program only imports and reuses jobs."""
        assert "A sweep of 6 jobs" in process.stdout.readline()
        while "reused the finished job" in (line := process.stdout.readline()):
            pass
        assert "accuracy %" not in line, "the sweep ended before all kills"

    with start_program(tmp_path / "whole", *sweep) as process:
        wait_for_first_job(process)
        start = time.monotonic()
        process.communicate()
        duration = time.monotonic() - start
    for _ in range(kills):
        with start_program(tmp_path / "killed", *sweep) as process:
            wait_for_first_job(process)
            kill_time = time.monotonic() + rng.uniform(0, 1.5 * duration / (kills + 2))
            # On a machine that has become less busy, the last job must not slip through.
            while (
                time.monotonic() < kill_time and len(list(tmp_path.glob("killed/jobs/*/*.npz"))) < 5
            ):
                time.sleep(0.005)
            assert process.poll() is None
            rng.choice([os.kill, os.killpg])(process.pid, signal.SIGKILL)
            process.communicate()
        assert_no_damaged_file(tmp_path / "killed")
    run_program(tmp_path / "killed", *sweep)
    assert_same_work(tmp_path / "killed", tmp_path / "whole")
    assert not list(tmp_path.glob("killed/[jt]*/*/*.partial"))
    assert [wandb_run["exit_code"] for wandb_run in read_wandb_runs(tmp_path / "killed")] == [0] * 6
