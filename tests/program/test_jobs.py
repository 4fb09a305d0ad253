"""Single jobs and plain sweeps, from the command line."""

import json
import os
import pty
import shutil
import subprocess
import sys
import termios
from datetime import datetime

import numpy as np
import pytest
import torch

from hnn_lightning import load_results
from hnn_lightning.core.description import Description
from hnn_lightning.data.synthetic import Synthetic
from hnn_lightning.models.weights import save_weights
from hnn_lightning.results.job import JobFolder
from tests.support import program
from tests.support.program import (
    ROOT,
    TINY,
    list_training_directories,
    read_csv,
    read_results,
    read_training_weights,
    read_wandb_runs,
    run_program,
)

SHORT = {
    key: value
    for key, value in TINY.items()
    if key not in ("dataset.inliers", "dataset.test_pairs")
}


@pytest.fixture(scope="module")
def sweep(tmp_path_factory):
    output_directory = tmp_path_factory.mktemp("sweep")
    return output_directory, run_program(
        output_directory, "-m", "core_steps=2,3", "trainer.val_check_interval=4"
    )


def test_sweep_writes_results_and_prints_table(sweep):
    output_directory, console_output = sweep
    assert (
        len(read_results(output_directory)) == len(list_training_directories(output_directory)) == 2
    )
    for directory, result in read_results(output_directory).items():
        rows = read_csv(directory / "pairs.csv")
        steps = result["config"]["core_steps"]
        assert result["status"] == "finished" and result["train_seconds"] > 0
        assert result["accuracy"] == result["per_class"]["synthetic"]
        assert result["accuracy"] == pytest.approx(
            np.mean([float(row["accuracy"]) for row in rows])
        )
        assert result["versions"]["torch"].startswith(torch.__version__.partition("+")[0])
        stored = [prediction.pair for prediction in JobFolder(directory).read_predictions()]
        np.testing.assert_equal(stored, Synthetic(inliers=6, test_pairs=7).test_pairs())
        assert f"core_steps={steps} {100 * result['accuracy']:.2f}" in " ".join(
            console_output.split()
        )
    assert "Warning" not in console_output and len(console_output.splitlines()) < 20


def test_checkpoints_are_weights_only_and_best_has_highest_accuracy(sweep):
    for training in list_training_directories(sweep[0]):
        history = [row for row in read_csv(training / "history.csv") if row["validation_accuracy"]]
        assert [row["step"] for row in history] == ["4", "6"]
        best, last = (
            torch.load(training / f"{n}.ckpt", weights_only=True) for n in ("best", "last")
        )
        assert best["global_step"] == int(
            max(history, key=lambda r: float(r["validation_accuracy"]))["step"]
        )
        assert all(
            torch.equal(last["state_dict"][f"network.{k}"], v)
            for k, v in read_training_weights(training).items()
        )


def test_wandb_creates_offline_run_per_job_without_credentials(sweep):
    output_directory, console_output = sweep
    runs = read_wandb_runs(output_directory)
    assert sorted(wandb_run["config"]["core_steps"] for wandb_run in runs) == [2, 3]
    assert (
        len({wandb_run["id"] for wandb_run in runs}) == 2
        and len({wandb_run["group"] for wandb_run in runs}) == 1
    )
    for wandb_run in runs:
        result = read_results(output_directory)[wandb_run["folder"]]
        core_steps = result["config"]["core_steps"]
        assert wandb_run["name"] == f"core_steps={core_steps} (job {core_steps - 1} of 2)"
        assert f"\n{wandb_run['name']}: accuracy" in console_output
        assert wandb_run["config"]["trainer"] == result["config"]["trainer"]
        assert (
            wandb_run["summary"]["accuracy"]
            == wandb_run["summary"]["accuracy/synthetic"]
            == result["accuracy"]
        )
        assert [row["step"] for row in wandb_run["history"]] == [2, 4, 6]
        assert (
            "loss" in wandb_run["history"][0] and "validation_accuracy" in wandb_run["history"][-1]
        )
        assert wandb_run["exit_code"] == 0
    assert f"wandb sync {output_directory}/jobs/*/wandb/offline-run-*" in console_output


def test_wandb_receives_media_and_one_summary_run(sweep):
    output_directory, console_output = sweep
    assert f"Dashboard: {next(output_directory.glob('sweeps/*/dashboard.html'))}" in console_output
    for wandb_run in read_wandb_runs(output_directory):
        assert (wandb_run["config"]["model_name"], wandb_run["config"]["dataset_inliers"]) == (
            "hnn",
            6,
        )
        assert (
            wandb_run["media"]["per_class.nrows"] == 1 and wandb_run["media"]["matches.count"] == 3
        )
        training = read_results(output_directory)[wandb_run["folder"]]["training"][
            "folder"
        ].rpartition("/")[2]
        assert ("model", training) in wandb_run["artifacts"]
    (summary,) = read_wandb_runs(output_directory, "summary")
    assert (
        summary["group"] == wandb_run["group"]
        and summary["media"]["tables/synthetic-comparison.nrows"] == 2
    )
    (files,) = summary["folder"].glob("wandb/offline-run-*/files")
    assert "Accuracy % by core_steps" in (files / summary["media"]["charts.path"]).read_text()
    run_program(output_directory, "-m", "core_steps=2,3", "trainer.val_check_interval=4")
    assert list(summary["folder"].glob("wandb/offline-run-*/files")) == [files]


@pytest.mark.slow
def test_tags_are_added_without_rerunning_job(tmp_path):
    run_program(tmp_path, "tags=first")
    before = read_results(tmp_path)
    assert "reused the finished job" in run_program(tmp_path, "tags=[paper,2027]")
    (uploaded,) = read_wandb_runs(tmp_path)
    ((directory, result),) = read_results(tmp_path).items()
    assert read_results(tmp_path) == before and uploaded["history"]
    assert uploaded["tags"] == list(load_results(tmp_path).tags[0]) == ["2027", "first", "paper"]

    started, ended = (datetime.fromisoformat(result[key]) for key in ("started", "ended"))
    assert started <= ended <= datetime.now().astimezone()
    (training,) = list_training_directories(tmp_path)
    source = (training / json.loads((training / "training.json").read_text())["source"]).resolve()
    assert source == (directory / result["source"]).resolve()
    file = "hnn_lightning/models/hnn.py"
    assert (source / file).read_text() == (ROOT / file).read_text()


@pytest.mark.slow
def test_weights_depend_on_seed_but_not_on_workers(sweep, tmp_path):
    console_output = run_program(
        tmp_path, "-m", "seed=0,1", "workers=2", "trainer.val_check_interval=4"
    )
    by_seed = {
        r["config"]["seed"]: directory / r["training"]["folder"]
        for directory, r in read_results(tmp_path).items()
    }
    expected = read_training_weights(sweep[0] / "trainings" / by_seed[0].name)
    torch.testing.assert_close(read_training_weights(by_seed[0]), expected, rtol=0, atol=0)
    assert not torch.equal(
        read_training_weights(by_seed[1])["decoder.1.weight"], expected["decoder.1.weight"]
    )
    assert "over seeds" in console_output


@pytest.mark.slow
@pytest.mark.parametrize("dataset", ["synthetic", "house", "willow", "pascal_voc"])
def test_dataset_trains_each_network(dataset, generated_data, tmp_path):
    size_override = "dataset.gap=105" if dataset == "house" else "dataset.test_pairs=2"
    common = "-m", f"data_dir={generated_data}", "outliers=2", "noise=0.01"
    run_program(
        tmp_path,
        *common,
        f"dataset={dataset}",
        "model=hnn,hnn_directed,factored",
        size_override,
        tiny=SHORT,
    )
    results = read_results(tmp_path).values()
    assert sorted(r["config"]["model"]["name"] for r in results) == [
        "factored",
        "hnn",
        "hnn_directed",
    ]
    assert {len(r["per_class"]) for r in results} == {
        {"willow": 5, "pascal_voc": 20}.get(dataset, 1)
    }
    if dataset == "willow":
        files = ",".join(
            str(training / "last.ckpt") for training in list_training_directories(tmp_path)
        )
        run_program(tmp_path / "pf", *common, "dataset=pf_pascal", f"checkpoint={files}", tiny={})
        tested_results = read_results(tmp_path / "pf").values()
        assert sorted(str(r["config"]["model"]) for r in tested_results) == sorted(
            str(r["config"]["model"]) for r in results
        )
        assert all(r["train_seconds"] == 0 and len(r["per_class"]) == 2 for r in tested_results)


@pytest.mark.slow
def test_checkpoint_reproduces_result_and_reports_unused_settings(sweep, tmp_path):
    directory, result = next(iter(read_results(sweep[0]).items()))
    file = directory / result["training"]["folder"] / "weights.safetensors"
    console_output = run_program(
        tmp_path, f"checkpoint={file}", f"core_steps={result['config']['core_steps']}"
    )
    assert read_csv(next(iter(read_results(tmp_path))) / "pairs.csv") == read_csv(
        directory / "pairs.csv"
    )
    assert "No effect, since checkpoint= trains nothing: trainer.max_steps=6" in console_output
    assert not list_training_directories(tmp_path)
    console_output = run_program(
        tmp_path, f"checkpoint={file}", "model=hnn_directed", code=2, tiny={}
    )
    assert "holds model=hnn" in console_output


@pytest.mark.slow
def test_checkpoint_of_wide_network_runs_on_several_threads(tmp_path):
    """Loading it is a parallel operation, which must not happen before the fork."""
    wide = Description("hnn", "hnn_lightning.models.hnn.HNN", {"core_steps": 1, "width": 128})
    save_weights(tmp_path / "wide", wide.build())
    assert "accuracy" in run_program(
        tmp_path, f"checkpoint={tmp_path}/wide", env={"OMP_NUM_THREADS": "2"}
    )


@pytest.mark.slow
def test_progress_bar_is_printed_on_terminal(tmp_path):
    controller, terminal = pty.openpty()
    termios.tcsetwinsize(terminal, (30, 100))
    subprocess.run(program.build_command(tmp_path), stderr=terminal, check=True)
    terminal_output = os.read(controller, 100_000).decode()
    assert (
        "training:" in terminal_output
        and "testing:" in terminal_output
        and "0/6" in terminal_output
    )


USAGE_ERRORS = {
    "core_step=5": "there is no setting core_step; did you mean core_steps?",
    "trainer.max_step=5": "did you mean trainer.max_steps?",
    "+trainer.max_epoch=5": "there is no setting trainer.max_epoch; did you mean max_epochs?",
    "dataset=wilow": "dataset=wilow: must be one of custom, house,",
    "dataset.gap=10": "dataset.gap does not apply",
    "loss=bcee": "loss.name=bcee: must be 'bce', 'cross_entropy', 'focal' or",
    "core_steps=0": "core_steps=0: must be greater than 0",
    "-m core_steps=2,0": "core_steps=0: must be greater than 0",
    "core_steps=2,3": "add -m",
    "core_steps": "write key=value",
    "outliers=-1": "outliers=-1: must be greater than or equal to 0",
    "noise=nan": "noise=NaN: must be a finite number",
    "parallel=2": "add -m",
    "-m seed=range(1000000000) core_steps=1,2": "at most 100,000 jobs",
    "data_dir=/no/such/folder": "data_dir=/no/such/folder: no such directory",
    "-m model.width=16,0": "model.width=0: must be greater than 0",
    "dataset=house outliers=28": "outliers=28: must be less than or equal to 27",
    "dataset.train.outliers=[5,2]": "dataset.train.outliers=[5, 2]: a range is",
    "dataset=pf_pascal": "add checkpoint=FILE",
    "dataset=willow": "cannot download http://127.0.0.1:9/WILLOW",
    "checkpoint=README.md": "not a weights file",
    "trainer.accelerator=gpu trainer.devices=99": "need 99 GPU(s)",
    "trainer.accelerator=cpu trainer.precision=16-mixed": "16-mixed needs a GPU",
    "-m cluster=local,slurm": "cluster cannot be swept",
    "experiment=paper model=factored": "model=factored has no setting model.",
    "trainer.num_nodes=2": "needs cluster=slurm",
    "wandb.mode=online": "needs credentials",
    "model=tm dataset.inliers=600": "model=tm needs about",
    "model=hgm model.order=5": "model.order=5: must be 2, 3 or 4",
    "finetune=true": "needs weights to start from",
    "dataset=custom": "needs dataset.folder=",
    "experiment=paper dataset.inliers=400 trainer.accelerator=cpu": "400 points needs about",
}


@pytest.mark.parametrize(
    "overrides",
    [pytest.param(m, marks=[pytest.mark.slow] * (i > 14)) for i, m in enumerate(USAGE_ERRORS)],
)
def test_usage_error_prints_one_line_before_any_work(overrides, tmp_path):
    (line,) = run_program(tmp_path, *overrides.split(), code=2, tiny={}).splitlines()
    assert USAGE_ERRORS[overrides] in line
    assert not (tmp_path / "jobs").exists()


@pytest.mark.slow
def test_sweep_continues_after_broken_pipe(tmp_path):
    with program.start_program(tmp_path, "-m", "core_steps=1,2", "wandb.mode=disabled") as process:
        process.stdout.readline()
        process.stdout.close()
        assert process.wait(200) == 0
    assert [result["status"] for result in read_results(tmp_path).values()] == ["finished"] * 2


@pytest.mark.slow
def test_sweep_configs_equal_those_of_single_jobs(tmp_path):
    """A sweep composes one config for all jobs that differ only in plain values."""
    common = "wandb.mode=disabled", "trainer.max_steps=1"
    swept = "model=hnn,factored", "model.width=8,12", "dataset.train.inliers=[5,6],[6,7]"
    run_program(tmp_path, "-m", *swept, *common)
    assert len(read_results(tmp_path)) == 8
    single = "model=factored", "model.width=12", "dataset.train.inliers=[6,7]"
    assert "reused the finished job" in run_program(tmp_path, *single, *common)


@pytest.mark.slow
def test_default_job_reaches_accuracy(tmp_path):
    run_program(tmp_path, "trainer.max_steps=250", "core_steps=4", "dataset.inliers=8", tiny={})
    assert next(iter(read_results(tmp_path).values()))["accuracy"] > 0.85


@pytest.mark.slow
@pytest.mark.parametrize("distribution", ["wheel", "git"])
def test_installed_package_runs_outside_checkout(distribution, tmp_path, pip_environment):
    source = tmp_path / "source"
    ignore = shutil.ignore_patterns(".*", "outputs", "__pycache__", "dist")
    shutil.copytree(program.ROOT, source, ignore=ignore)

    def run_command(*command):
        subprocess.run(command, check=True, cwd=source, env=pip_environment)

    if distribution == "wheel":
        run_command(sys.executable, "-m", "build", "--outdir", tmp_path)
        (package,) = tmp_path.glob("*.whl")
    else:
        run_command("git", "init", "-q")
        run_command("git", "add", ".")
        run_command(
            "git",
            "-c",
            "user.name=test",
            "-c",
            "user.email=test@example.com",
            "commit",
            "-qm",
            "All",
        )
        package = f"git+{source.as_uri()}"
    site = tmp_path / "site"
    run_command(
        sys.executable, "-m", "pip", "install", "-q", "--no-deps", "--target", site, package
    )
    shutil.rmtree(source)
    options = {
        "start": [site / "bin" / "hnn-run"],
        "cwd": tmp_path,
        "env": {"PYTHONPATH": str(site)},
    }
    assert str(site / "hnn_lightning" / "conf") in run_program(
        "out", "--info=searchpath", **options
    )
    run_program("out", "-m", "experiment=paper", "core_steps=1,2", **options)
    assert [r["config"]["loss"] for r in read_results(tmp_path / "out").values()] == ["bce", "bce"]
    np.savetxt(tmp_path / "points.txt", np.random.default_rng(0).random((9, 2)))
    for line, expected in (
        (["hnn-match", "points.txt", "points.txt", "--plot", "plot.png"], "\n8,8,"),
        (["hnn-report", "out"], "dashboard.html"),
    ):
        line[0] = site / "bin" / line[0]
        environment = os.environ | options["env"]
        assert expected in subprocess.check_output(line, cwd=tmp_path, env=environment, text=True)
