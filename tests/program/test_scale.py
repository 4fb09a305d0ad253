"""Several processes for one job, and several jobs at once."""

import socket
import sqlite3
import sys

import pytest
import torch
import yaml
from omegaconf import OmegaConf

from hnn_lightning.jobs.launch.search import check_storage
from tests.support.program import (
    FAULTY,
    ROOT,
    assert_same_work,
    list_training_directories,
    read_csv,
    read_results,
    read_training_weights,
    read_wandb_runs,
    run_program,
    start_program,
    wait_until,
)

pytestmark = pytest.mark.slow

DDP_SWEEP = "-m", FAULTY, "core_steps=2,3", "trainer.devices=2"


@pytest.fixture(scope="module")
def ddp_directory(tmp_path_factory):
    output = tmp_path_factory.mktemp("ddp")
    run_program(output, *DDP_SWEEP)
    return output


def test_ddp_sweep_writes_each_job_once(ddp_directory):
    assert [
        (r["status"], r["hardware"]["processes"]) for r in read_results(ddp_directory).values()
    ] == [("finished", 2)] * 2
    assert (
        len(list(ddp_directory.glob("jobs/*")))
        == len(list_training_directories(ddp_directory))
        == len(read_wandb_runs(ddp_directory))
        == 2
    )


def test_checkpoint_scores_are_independent_of_device_count(ddp_directory, tmp_path):
    file = list_training_directories(ddp_directory)[0] / "last.ckpt"
    run_program(
        tmp_path,
        "-m",
        FAULTY,
        f"checkpoint={file}",
        "trainer.devices=1,2",
        "dataset.test_pairs=101",
        tiny={"trainer.accelerator": "cpu"},
    )
    single_device, two_devices = (
        read_csv(directory / "pairs.csv") for directory in read_results(tmp_path)
    )
    assert len(single_device) == 101 and single_device == two_devices


def test_ddp_training_equals_double_batch(tmp_path):
    """With pairs of one size, the mean of the processes' losses is the large batch's."""
    common = (
        "dataset.train.inliers=[6,6]",
        "optimizer.name=adamw",
        "optimizer.learning_rate=1e-3",
        "core_steps=1",
    )
    run_program(tmp_path / "one", *common, "batch_size=4")
    run_program(tmp_path / "two", *common, "batch_size=2", "trainer.devices=2")
    single_device, two_devices = (
        read_training_weights(list_training_directories(tmp_path / name)[0])
        for name in ("one", "two")
    )
    name = "encoder.nodes.0.weight"
    torch.testing.assert_close(single_device[name], two_devices[name], atol=2e-5, rtol=0)


@pytest.mark.parametrize("failure", ["exception", "nan"])
def test_ddp_job_resumes_after_failure_in_second_rank(failure, ddp_directory, tmp_path):
    env = {"FAULTS": f'{{"2": "{failure}"}}', "FAULT_RANK": "1"}
    console_output = run_program(tmp_path, *DDP_SWEEP, "checkpoint_seconds=0", env=env, code=1)
    assert {"exception": "a planted fault", "nan": "NaN"}[failure] in console_output
    assert "1 of 2 jobs failed" in console_output
    assert "resuming at step 3" in run_program(tmp_path, *DDP_SWEEP)
    assert_same_work(tmp_path, ddp_directory)


def build_torchrun_command(*flags):
    with socket.create_server(("127.0.0.1", 0)) as probe:
        rendezvous = "--master-addr=127.0.0.1", f"--master-port={probe.getsockname()[1]}"
    return [sys.executable, "-m", "torch.distributed.run", *rendezvous, *flags]


def test_torchrun_stops_and_reproduces_ddp_results(ddp_directory, tmp_path, tmp_path_factory):
    stopped_directory = tmp_path_factory.mktemp("stopped")
    start = [*build_torchrun_command("--nproc-per-node=2"), ROOT / "run.py"]
    marker_file = tmp_path / "mark"
    env = {"FAULTS": '{"2": "stall"}', "FAULT_MARK": str(marker_file)}
    with start_program(stopped_directory, *DDP_SWEEP, start=start, env=env) as process:
        wait_until(marker_file.exists, process)
        process.terminate()
        process.communicate(timeout=60)
    assert [result["status"] for result in read_results(stopped_directory).values()] == ["stopped"]
    assert run_program(tmp_path, *DDP_SWEEP, start=start).count("accuracy %") == 1
    assert_same_work(tmp_path, ddp_directory)
    assert len(read_wandb_runs(tmp_path)) == 2
    assert "set trainer.devices=2" in run_program(tmp_path, start=start, code=1)


def test_torchrun_reports_failure_on_other_node_and_continues(ddp_directory, tmp_path):
    sweep = *DDP_SWEEP[:-1], "trainer.num_nodes=2"
    for env in {"FAULTS": '{"2": "exception"}', "FAULT_RANK": "1"}, None:
        common = build_torchrun_command("--nnodes=2")
        first, second = ([*common, f"--node-rank={k}", ROOT / "run.py"] for k in (0, 1))
        with start_program(tmp_path, *sweep, start=second, env=env):
            console_output = run_program(
                tmp_path, *sweep, start=first, env=env, code=int(bool(env))
            )
        assert (
            ("1 of 2 jobs failed" in console_output)
            == ("a planted fault" in console_output)
            == bool(env)
        )
    assert_same_work(tmp_path, ddp_directory)


def test_default_sweep_runs_concurrently_and_divides_cores(tmp_path):
    env = {"OMP_NUM_THREADS": "2"}
    sweep = "-m", FAULTY, "core_steps=1,2"
    with start_program(tmp_path, *sweep, env=env | {"FAULTS": '{"1": "stall"}'}) as process:
        wait_until(
            lambda: (
                sorted(r["status"] for r in read_results(tmp_path).values())
                == ["finished", "running"]
            ),
            process,
        )
    run_program(tmp_path, *sweep, env=env)
    assert [result["hardware"]["threads"] for result in read_results(tmp_path).values()] == [1, 1]


SEARCH = "search=optuna", "optimizer.learning_rate=tag(log, interval(1e-4, 1e-1))"


def test_search_maximises_validation_accuracy_and_resumes(tmp_path):
    run_program(tmp_path, *SEARCH, "hydra.sweeper.n_trials=2")
    output = run_program(tmp_path, *SEARCH, "hydra.sweeper.n_trials=3")
    assert output.count("reused the finished job") == 2
    results = read_results(tmp_path).values()
    assert [result["config"]["dataset"]["split"] for result in results] == ["validation"] * 3
    (best,) = tmp_path.glob("sweeps/*/optimization_results.yaml")
    summary = yaml.safe_load(best.read_text())
    assert summary["best_value"] == max(r["accuracy"] for r in results)
    ((key, value),) = summary["best_params"].items()
    expected = f"Best trial, with validation accuracy {summary['best_value']:.2%}: {key}={value}\n"
    assert expected in output
    assert "must not see test pairs" in run_program(tmp_path, *SEARCH, "dataset.split=test", code=2)


def test_search_continues_sqlite_study(tmp_path):
    for _ in range(2):
        run_program(
            tmp_path,
            *SEARCH,
            "hydra.sweeper.n_trials=1",
            f"hydra.sweeper.storage=sqlite:///{tmp_path}/study.db",
        )
    assert (
        sqlite3.connect(tmp_path / "study.db").execute("select state from trials").fetchall()
        == [("COMPLETE",)] * 2
    )
    configs = [result["config"] for result in read_results(tmp_path).values()]
    assert len({config["optimizer"]["learning_rate"] for config in configs}) == 2


def test_check_storage_refuses_stored_study_under_torchrun(monkeypatch):
    for name in "RANK", "LOCAL_RANK", "WORLD_SIZE":
        monkeypatch.setenv(name, "1")
    check_storage(OmegaConf.create({"storage": None}))
    with pytest.raises(ValueError, match="storage cannot be used under torchrun or srun"):
        check_storage(OmegaConf.create({"storage": "sqlite:///study.db"}))
