import errno
import io
import os
import shutil
import sys
from pathlib import Path

import pandas as pd
import pytest

from hnn_lightning import load_results
from hnn_lightning.cli.results import main
from hnn_lightning.results.discovery import find_jobs
from hnn_lightning.results.job import JobFolder
from hnn_lightning.results.schema import TrainingRecord
from hnn_lightning.results.sweep import SweepDirectory
from hnn_lightning.results.training import TrainingDirectory
from tests.support.results import modify_result, write_job


@pytest.fixture
def output_directory(tmp_path):
    """Jobs 0 and 1 share a training, 2 has failed, and 3 is a solver's."""
    jobs = [write_job(tmp_path, f"outliers={k}", 0.9, outliers=k) for k in (0, 5)]
    modify_result(
        jobs[1],
        training=jobs[0].read_result().training.to_dict(),
        started="2027-01-02T10:00:00+01:00",
    )
    jobs.append(
        modify_result(write_job(tmp_path, "b", 0.5, "factored"), status="failed", accuracy=None)
    )
    jobs.append(write_job(tmp_path, "c", 0.7, "rrwhm", noise=0.05))
    jobs[0].add_tags(["paper", "2027"])
    jobs[0].log.write_text("log")
    SweepDirectory(tmp_path / "sweeps/one").write_jobs(
        "one", [(job.read_result().name, job) for job in jobs]
    )
    return tmp_path


@pytest.fixture
def run_command(output_directory, monkeypatch, capsys):
    def run_with_arguments(*words, code=None):
        monkeypatch.setattr(sys, "argv", ["", str(output_directory), *words])
        if code:
            with pytest.raises(SystemExit, match=str(code)):
                main()
        else:
            main()
        return "".join(capsys.readouterr())

    return run_with_arguments


def list_remaining(output_directory):
    return [
        " ".join(sorted(p.name for p in output_directory.glob(f"{name}/*")))
        for name in ("jobs", "trainings")
    ]


def test_load_results_returns_typed_row_per_job(output_directory):
    jobs = load_results(str(output_directory))
    assert list(jobs.status) == ["finished", "finished", "failed", "finished"]
    assert list(jobs.query("model == 'hnn' and outliers > 0").job) == ["outliers=5"]
    expected_dtypes = {
        "core_steps": "Int64",
        "seed": "int64",
        "noise": "float64",
        "dataset.self_pairs": "bool",
    }
    assert {key: str(jobs[key].dtype) for key in expected_dtypes} == expected_dtypes
    result = JobFolder(output_directory / "jobs/0").read_result()
    assert (jobs.accuracy[0], jobs["accuracy/Car"][0]) == (
        result.accuracy,
        result.per_class["Car"],
    )
    assert jobs.date[1] == pd.Timestamp("2027-01-02T09:00Z") and jobs.tags[0] == ("2027", "paper")
    assert jobs.weights[1] == str(output_directory / "trainings/0/weights.safetensors")
    assert jobs.log[0] == str(output_directory / "jobs/0/job.log") and pd.isna(jobs.weights[3])


def test_load_results_returns_row_per_pair(output_directory):
    pairs = load_results(output_directory, pairs=True)
    jobs = load_results(output_directory).dropna(subset="accuracy")
    assert len(pairs) == 300 and pairs.source[0].isdigit() and pairs.model.iloc[-1] == "rrwhm"
    means = pairs.groupby(["folder", "class"]).accuracy.mean().groupby("folder").mean()
    assert list(means) == pytest.approx(list(jobs.accuracy))
    (output_directory / "jobs/0/pairs.csv").write_text("")
    with pytest.raises(ValueError, match=r"pairs\.csv is missing or damaged"):
        load_results(output_directory, pairs=True)


@pytest.mark.parametrize(
    "filters, counts",
    [
        ("", (4, 4)),
        ("model=hnn", (2, 1)),
        ("model=HNN,rrwhm outliers=0", (2, 1)),
        ("noise=0.050", (1, 0)),
        ("tags=paper", (1, 1)),
        ("tags!=paper", (3, 2)),
        ("tags!=[paper]", (3, 2)),
        ("accuracy<0.6", (1, 0)),
        ("date=2027-01-02", (1, 1)),
        ("status=stopped", (0, 2)),
        ("core_steps=null", (1, 0)),
    ],
)
def test_filters_select_jobs_and_training_runs(run_command, filters, counts):
    assert "{} job(s) and {} training run(s)".format(*counts) in run_command(*filters.split())


@pytest.mark.parametrize(
    "word, cause",
    [
        ("modle=hnn", "did you mean model"),
        ("accuracy<high", "is a number"),
        ("date<monday", "2027-01-31"),
        ("accuracy<50", "a fraction from 0 to 1"),
        ("status!=finshed", "a status is one of"),
        ("seed!=O", "would exclude nothing"),
    ],
)
def test_remove_rejects_invalid_filter(run_command, output_directory, word, cause):
    assert cause in run_command(word, "--remove", "--yes", code=2)
    assert list_remaining(output_directory) == ["0 1 2 3"] * 2


def test_remove_lists_and_prompts_first(run_command, output_directory, monkeypatch):
    assert "add --yes" in run_command("status=failed", "--remove", code=2)
    for answer, expected in ("n", "0 1 2 3"), ("y", "0 1 3"):
        monkeypatch.setattr(sys, "stdin", terminal := io.StringIO(answer))
        terminal.isatty = lambda: True
        printed = run_command("status=failed", "--remove")
        assert printed.index("1 job(s) and 1 training run(s)") < printed.index("Remove these")
        assert list_remaining(output_directory) == [expected] * 2
    assert [job.status for job in find_jobs([output_directory])] == ["finished"] * 3
    assert find_jobs([output_directory / "sweeps/one"])[2].status == "missing"


def test_remove_keeps_training_run_of_remaining_job(run_command, output_directory):
    assert "Keeping 0, since 0 uses it" in run_command("outliers=5", "--remove", "--yes")
    modify_result(
        JobFolder(output_directory / "jobs/3"),
        {"checkpoint": "/before/a/move/trainings/0/best.ckpt"},
    )
    assert "Keeping 0, since 3 uses it" in run_command("model=hnn", "--remove", "--yes")
    assert list_remaining(output_directory) == ["2 3", "0 1 2 3"]


def test_remove_keeps_parent_of_fine_tuned_run(run_command, output_directory):
    checkpoint = str(output_directory / "trainings/2/weights.safetensors")
    config = {"checkpoint": checkpoint, "model": {"name": "hnn"}, "dataset": {"name": "willow"}}
    record = TrainingRecord(steps=1, seconds=1, config=config)
    TrainingDirectory(output_directory / "trainings/0").write_record(record)
    assert "was fine-tuned from it" in run_command("status=failed", "--remove", "--yes")
    assert list_remaining(output_directory) == ["0 1 3", "0 1 2 3"]


def test_remove_keeps_running_work(run_command, output_directory):
    running = modify_result(JobFolder(output_directory / "jobs/0"), status="running")
    with (
        running.hold_lock(pytest.fail),
        TrainingDirectory(output_directory / "trainings/1").hold_lock(pytest.fail),
    ):
        run_command("--remove", "--yes")
    assert list_remaining(output_directory) == ["0", "0 1"]


def test_remove_keeps_training_runs_if_job_is_unreadable(run_command, output_directory):
    (output_directory / "jobs/0/result.json").write_text("{")
    assert "is unreadable, and may need it" in run_command("model=hnn", "--remove", "--yes")
    assert list_remaining(output_directory) == ["0 2 3", "0 1 2 3"]


def test_remove_keeps_pending_job(run_command, output_directory, monkeypatch):
    with SweepDirectory(output_directory / "sweeps/one").mark_running():
        assert "its sweep is running" in run_command("status=failed", "--remove", "--yes")
    JobFolder(output_directory / "jobs/2").write_submission("7_0")
    (squeue := output_directory / "squeue").write_text("#!/bin/sh\necho 7_0")
    squeue.chmod(0o755)
    monkeypatch.setenv("PATH", str(output_directory))
    run_command("status=failed", "--remove", "--yes")
    assert list_remaining(output_directory) == ["0 1 2 3"] * 2
    squeue.write_text("#!/bin/sh")
    run_command("status=failed", "--remove", "--yes")
    assert list_remaining(output_directory) == ["0 1 3"] * 2


def test_remove_follows_symlinked_trainings_directory(
    run_command, output_directory, tmp_path_factory
):
    link_target = (output_directory / "trainings").rename(
        tmp_path_factory.mktemp("scratch") / "trainings"
    )
    (output_directory / "trainings").symlink_to(link_target)
    assert "Keeping 0, since 0 uses it" in run_command("outliers=5", "--remove", "--yes")


def test_remove_sweep_keeps_jobs_of_other_sweep(output_directory, monkeypatch):
    SweepDirectory(output_directory / "sweeps/two").write_jobs(
        "two", [("c", JobFolder(output_directory / "jobs/3"))]
    )
    monkeypatch.setattr(
        sys, "argv", ["", str(output_directory / "sweeps/one"), "--remove", "--yes"]
    )
    main()
    assert list_remaining(output_directory)[0] == "3"


@pytest.mark.parametrize(
    "error", ["interrupted", "killed by SIGHUP", "Slurm ended the job; see Slurm's logs"]
)
def test_remove_failed_keeps_job_interrupted_under_version_0_2(
    run_command, output_directory, error
):
    modify_result(JobFolder(output_directory / "jobs/2"), error=error)
    run_command("status=failed", "--remove", "--yes")
    assert list_remaining(output_directory) == ["0 1 2 3"] * 2
    assert load_results(output_directory).status[2] == "stopped"


@pytest.mark.parametrize("failing_calls", [["fsync"], ["fsync", "rename"]])
def test_remove_frees_space_on_full_disk(run_command, output_directory, monkeypatch, failing_calls):
    def wrap_with_full_disk(function):
        def call_or_fail(*arguments):
            if any(output_directory.glob("trainings/*2*/weights.safetensors")):
                raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))
            return function(*arguments)

        return call_or_fail

    for name in failing_calls:
        monkeypatch.setattr(os, name, wrap_with_full_disk(getattr(os, name)))
    assert "Removed 1 job(s) and 1 training run(s)" in run_command(
        "status=failed", "--remove", "--yes"
    )
    assert list_remaining(output_directory) == ["0 1 3"] * 2
    assert [job.status for job in find_jobs([output_directory])] == ["finished"] * 3


@pytest.mark.parametrize("searched_directory", [".", "jobs", "sweeps/one"])
def test_remove_completes_interrupted_removal(
    run_command, output_directory, monkeypatch, searched_directory
):
    def raise_interrupt(path, **_):
        if Path(path).exists():
            raise KeyboardInterrupt

    with monkeypatch.context() as patch:
        patch.setattr(shutil, "rmtree", raise_interrupt)
        with pytest.raises((KeyboardInterrupt, SystemExit)):
            run_command("status=failed", "--remove", "--yes")
    assert "An interrupted removal left" in run_command()
    assert list_remaining(output_directory) == [".2.removed 0 1 3"] * 2
    arguments = ["", str(output_directory / searched_directory), "status=failed", "--remove"]
    monkeypatch.setattr(sys, "argv", arguments)
    main()
    assert list_remaining(output_directory) == ["0 1 3"] * 2
    assert [job.status for job in find_jobs([output_directory])] == ["finished"] * 3
