"""On the real Slurm that .ci/with-slurm starts."""

import contextlib
import functools
import os
import pty
import pwd
import shlex
import shutil
import signal
import subprocess
import sys
import time
from pathlib import Path

import pytest

from hnn_lightning.results.discovery import find_jobs
from hnn_lightning.results.job import JobFolder
from hnn_lightning.results.slurm_queue import list_queued_tasks, run_slurm_command
from tests.support.program import (
    FAULTY,
    ROOT,
    assert_same_work,
    build_command,
    read_results,
    read_wandb_runs,
    run_program,
    start_program,
    wait_until,
)

pytestmark = pytest.mark.slurm

ON_SLURM = "cluster=slurm", "hydra.launcher.cpus_per_task=1"
DDP_JOB = FAULTY, "trainer.devices=2", "checkpoint_seconds=0"
TWO_NODES = FAULTY, "trainer.num_nodes=2", "checkpoint_seconds=0"


def run_command(*command):
    return subprocess.check_output(command, text=True).strip()


def list_queue():
    return run_command("squeue", "--noheader", "--array", "--format=%i %T").splitlines()


@pytest.fixture(autouse=True)
def empty_cluster():
    assert "ClusterName=hnn-test" in run_command("cat", os.environ["SLURM_CONF"]), (
        "run `make test-slurm`"
    )
    yield
    for partition in "main", "hidden":
        run_command("scancel", f"--partition={partition}")
    wait_until(lambda: not list_queue())


@pytest.fixture(scope="module")
def reference_directory(tmp_path_factory):
    output_directory = tmp_path_factory.mktemp("undisturbed")
    run_program(output_directory, *DDP_JOB)
    return output_directory


@pytest.fixture
def checkout(tmp_path):
    for name in "hnn_lightning", "conf", "experiments", "tests":
        shutil.copytree(ROOT / name, tmp_path / "checkout" / name)
    shutil.copy(ROOT / "run.py", tmp_path / "checkout")
    return tmp_path / "checkout"


@pytest.mark.parametrize(("cause", "layout"), [("time limit", TWO_NODES), ("pre-emption", DDP_JOB)])
def test_requeued_ddp_job_resumes_from_snapshot(
    cause, layout, reference_directory, checkout, tmp_path
):
    marker_file = tmp_path / "mark"
    output_directory = tmp_path / "out"
    env = {"FAULTS": '{"2": "stall"}', "FAULT_MARK": str(marker_file)}
    options = {"env": env, "cwd": checkout, "start": [sys.executable, "run.py"]}
    with start_program(output_directory, *ON_SLURM, *layout, **options) as process:
        wait_until(marker_file.exists, process)
        for edited in "hnn_lightning/models/mlp.py", "tests/support/faults.py", "conf/config.yaml":
            (checkout / edited).write_text("raise SystemExit('the live checkout was used')")
        job = list_queue()[0].split()[0]
        assert run_command("squeue", "--noheader", "--format=%D") == (
            "2" if layout is TWO_NODES else "1"
        )
        if cause == "time limit":  # Slurm itself then sends USR2, a minute before the end
            minutes_run = int(run_command("squeue", "--noheader", "--format=%M").partition(":")[0])
            run_command("scontrol", "update", f"JobId={job}", f"TimeLimit={minutes_run + 2}")
        else:  # what Slurm does to a pre-empted job
            run_command("scontrol", "requeue", job)
        wait_until(lambda: list_queue() == [f"{job} PENDING"], process)
        assert [run.status for run in find_jobs([output_directory])] == ["waiting"]
        run_command("scontrol", "update", f"JobId={job}", "StartTime=now", "TimeLimit=10")
        console_output, _ = process.communicate(timeout=300)
        assert process.returncode == 0, console_output
    logs = "".join(path.read_text() for path in output_directory.glob("sweeps/*/slurm/*_log.*"))
    assert "resuming at step 3 of 6" in logs
    assert ("Caught signal SIGUSR2" in logs) == (cause == "time limit")
    assert_same_work(output_directory, reference_directory)
    assert len(read_wandb_runs(output_directory)) == 1


def test_sweep_array_outlives_command_and_reports_failures(tmp_path):
    sweep = "-m", *ON_SLURM, FAULTY, "core_steps=1,2", "outliers=0,1"
    env = {"FAULTS": '{"1": "exception"}'}
    run_command("scontrol", "update", "PartitionName=main", "State=DOWN")
    try:
        for expected in "Submitted 4 job(s)", "already in Slurm's queue":
            with start_program(tmp_path, *sweep, env=env) as process:
                assert "A sweep of 4 jobs" in process.stdout.readline()
                assert expected in process.stdout.readline()
                process.send_signal(signal.SIGINT)
                assert process.wait(60) == 130
        assert (
            len(list_queue()) == 4 and len({line.partition("_")[0] for line in list_queue()}) == 1
        )
    finally:
        run_command("scontrol", "update", "PartitionName=main", "State=UP")
    with start_program(tmp_path, *sweep, env=env) as process:
        console_output, _ = process.communicate(timeout=300)
    assert (
        process.returncode == 1
        and "2 of 4 jobs failed" in console_output
        and "a planted fault" in console_output
    )
    finished = [r for r in read_results(tmp_path).values() if r["status"] == "finished"]
    assert sorted(result["train_seconds"] > 0 for result in finished) == [False, True]


def test_queries_ignore_filter_variables_and_include_hidden_partitions(monkeypatch):
    """As an unprivileged user, since root sees every partition."""
    uid = pwd.getpwnam("nobody").pw_uid
    monkeypatch.setattr(subprocess, "run", functools.partial(subprocess.run, user=uid, cwd="/"))
    monkeypatch.setattr(os, "getuid", lambda: uid)
    job_id = run_command("sbatch", "--parsable", "--hold", "--partition=hidden", "--wrap=true")
    monkeypatch.setenv("SQUEUE_STATES", "RUNNING")
    monkeypatch.setenv("SINFO_PARTITION", "main")
    try:
        assert list_queued_tasks() == {job_id}
        assert "hidden" in run_slurm_command("sinfo", "--format=%P")
    finally:
        monkeypatch.undo()


def test_job_under_sbatch_variables_runs_snapshot_and_stops_on_scancel(checkout, tmp_path):
    marker_file = tmp_path / "mark"
    output_directory = tmp_path / "out"
    # The fault's variables reach the task only if srun exports those of the batch script.
    setup = tmp_path / "setup.sh"
    setup.write_text(
        f"""export FAULTS='{{"2": "stall"}}' FAULT_MARK={marker_file} HOME={tmp_path}"""
    )
    overrides = f"hydra.launcher.setup=['. {setup}']", "wandb.mode=disabled", "checkpoint_seconds=0"
    options = {
        "env": {"SBATCH_EXPORT": "NONE", "SBATCH_PARTITION": "hidden"},
        "cwd": checkout,
        "start": [sys.executable, "run.py"],
    }
    with start_program(output_directory, *ON_SLURM, FAULTY, *overrides, **options) as process:
        assert "Submitted" in process.stdout.readline()
        (checkout / "tests/support/faults.py").write_text("raise SystemExit('live code was used')")
        wait_until(marker_file.exists, process)
        assert run_command("squeue", "--noheader", "--format=%P") == "hidden"
        run_command("scancel", "--partition=hidden")
        console_output, _ = process.communicate(timeout=120)
    assert process.returncode == 1 and "stopped: Slurm ended the job" in console_output
    assert [result["status"] for result in read_results(output_directory).values()] == ["stopped"]
    assert any(output_directory.glob("trainings/*/last.ckpt"))


def kill_task(rank):
    """Kill the task that Slurm started, not the job process that it forks."""
    for directory in Path("/proc").glob("[0-9]*"):
        with contextlib.suppress(OSError):
            environment = dict(
                v.partition("=")[::2] for v in (directory / "environ").read_text().split("\0")
            )
            is_test_task = (
                environment.get("SLURM_CONF") == os.environ["SLURM_CONF"]
                and "SLURM_STEP_ID" in environment
            )
            if is_test_task and (environment["SLURM_PROCID"], environment["SLURM_TASK_PID"]) == (
                str(rank),
                directory.name,
            ):
                os.kill(int(directory.name), signal.SIGKILL)
                return True
    return False


@pytest.mark.parametrize(("rank", "has_joined"), [(1, False), (1, True), (0, True)])
def test_killed_task_fails_job_within_two_minutes(rank, has_joined, tmp_path):
    env = {"FAULTS": '{"2": "stall"}', "FAULT_MARK": str(marker_file := tmp_path / "mark")}
    with start_program(tmp_path / "out", *ON_SLURM, *TWO_NODES, env=env) as process:
        wait_until(lambda: (marker_file.exists() or not has_joined) and kill_task(rank), process)
        killed_at = time.monotonic()
        console_output, _ = process.communicate(timeout=300)
    assert process.returncode == 1 and time.monotonic() - killed_at < 120 and not list_queue()
    assert f"process {rank} of 2 {'was lost' if has_joined else 'did not join'}" in console_output


def test_parallel_jobs_submitted_from_allocation_use_one_task(tmp_path):
    """The submitting step is bound to one core, which its jobs must not inherit."""
    start = (
        "srun",
        "--ntasks=1",
        "--cpus-per-task=1",
        "--cpu-bind=threads",
        sys.executable,
        ROOT / "run.py",
    )
    sweep = "-m", *ON_SLURM, "core_steps=1,2", "parallel=2", "wandb.mode=disabled"
    probe = f"hydra.launcher.setup=['srun env -u OMP_NUM_THREADS nproc > {tmp_path}/seen']"
    run_program(tmp_path / "out", *sweep, probe, start=start)
    assert (
        len(
            {JobFolder(directory).read_submission() for directory in read_results(tmp_path / "out")}
        )
        == 1
    )
    assert (tmp_path / "seen").read_text() == "2\n"


def test_interactive_multi_task_shell_runs_single_process(tmp_path):
    line = (
        shlex.join(build_command(tmp_path, "wandb.mode=disabled"))
        + f" </dev/null >{tmp_path}/log 2>&1"
    )
    _, terminal = pty.openpty()
    shell = "srun", "--nodes=1", "--ntasks=2", "--pty", "bash", "-c", f"[ -t 0 ] && {line}; true"
    subprocess.run(shell, stdin=terminal, stdout=terminal, timeout=200, check=True)
    statuses = [result["status"] for result in read_results(tmp_path).values()]
    assert statuses == ["finished"], (tmp_path / "log").read_text()


def test_srun_ranks_reproduce_ddp_results(reference_directory, tmp_path):
    """The step uses only the second node of its job."""
    allocation = "salloc", "--nodes=2", "--ntasks-per-node=2"
    step = "srun", "--nodes=1", "--nodelist=second", "--ntasks=2"
    run_program(tmp_path, *DDP_JOB, start=[*allocation, *step, sys.executable, ROOT / "run.py"])
    assert_same_work(tmp_path, reference_directory)


@pytest.mark.parametrize(
    ("override", "message"),
    [
        ("hydra.launcher.tasks_per_node=2", "follows from trainer.devices"),
        ("hydra.launcher.partition=none", "invalid partition"),
    ],
)
def test_usage_error_precedes_submission(override, message, tmp_path):
    assert message in run_program(tmp_path, *ON_SLURM, override, code=2)
    assert not list_queue()


def test_sbatch_resources_follow_trainer_settings(tmp_path):
    """This cluster has no GPU, so the script is read after Slurm has refused it."""
    resources = "trainer.accelerator=gpu", "trainer.devices=4", "trainer.num_nodes=2"
    assert "Slurm refused" in run_program(tmp_path, *ON_SLURM, *resources, code=2)
    (script,) = tmp_path.glob("sweeps/*/slurm/*.sh")
    for line in "--gpus-per-node=4", "--ntasks-per-node=4", "--nodes=2":
        assert f"#SBATCH {line}\n" in script.read_text()
