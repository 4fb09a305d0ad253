"""`run_job` with Lightning's and Hydra's features. The jobs run in this process, by debug=true."""

import json
import os
import shutil
from pathlib import Path

import pytest
import torch
from tensorboard.backend.event_processing.event_accumulator import EventAccumulator

import hnn_lightning
from hnn_lightning import match
from hnn_lightning.models.weights import load_weights
from hnn_lightning.report.content import build_report
from hnn_lightning.results.discovery import find_jobs
from tests.support.program import (
    ROOT,
    TINY,
    assert_same_work,
    list_training_directories,
    read_csv,
    read_training_weights,
)

PLUGINS = "tests.support.plugins"
SCHEDULERS = "torch.optim.lr_scheduler"
CRASH_CALLBACK = f"+callbacks.crash._target_={PLUGINS}.Crash"
CONSTANT_LEARNING_RATE = ("optimizer.anneal=false", "optimizer.warmup=0")
STEP_INTERVALS = ("trainer.val_check_interval=2", "trainer.log_every_n_steps=3")
EARLY_STOPPING = (
    "callbacks=early_stopping",
    "callbacks.early_stopping.min_delta=1",
    "callbacks.early_stopping.patience=2",
    "trainer.max_steps=20",
    "+scheduler.threshold=0.99",
    f"scheduler._target_={SCHEDULERS}.ReduceLROnPlateau",
    "+scheduler.patience=0",
    *STEP_INTERVALS,
)
DEFAULT_SETTINGS = {
    **{key: value for key, value in TINY.items() if key != "core_steps"},
    "model": "encoded",
    "debug": "true",
    "wandb.mode": "disabled",
    "checkpoint_seconds": 0,
}
RESUME_CASES = {
    "averaging and dropout": ("callbacks=[ema,model_checkpoint]", *STEP_INTERVALS),
    "early stopping on a plateau": EARLY_STOPPING,
    "epochs": (
        "+trainer.max_epochs=2",
        "+trainer.limit_train_batches=3",
        "trainer.max_steps=-1",
        "+trainer.check_val_every_n_epoch=1",
        "scheduler.interval=epoch",
        "+scheduler.gamma=0.5",
        f"scheduler._target_={SCHEDULERS}.ExponentialLR",
    ),
    "steps across epochs": ("+trainer.limit_train_batches=2", "callbacks=ema", *STEP_INTERVALS),
    "accumulating across epochs": (
        "+trainer.limit_train_batches=3",
        "trainer.accumulate_grad_batches=2",
        "trainer.max_steps=4",
        "trainer.val_check_interval=1",
    ),
}


def run_jobs(output_directory, *overrides):
    overridden_keys = {override.partition("=")[0] for override in overrides}
    defaults = [
        f"{key}={value}" for key, value in DEFAULT_SETTINGS.items() if key not in overridden_keys
    ]
    paths = f"--config-dir={ROOT}/tests/support/conf", f"output_dir='{output_directory}'"
    return hnn_lightning.run(*paths, *overrides, *defaults)


def get_training_directory(output_directory):
    return list_training_directories(output_directory)[0]


def read_history_column(output_directory, column):
    rows = read_csv(get_training_directory(output_directory) / "history.csv")
    return [float(row[column]) for row in rows if row[column]]


def test_run_job_writes_all_documented_keys(tmp_path):
    (result,) = run_jobs(tmp_path)
    stored_result = json.loads(Path(result["folder"], "result.json").read_text())
    expected_keys = (
        "status name sweep started ended source error accuracy precision recall f1 per_class "
        "metrics y_down train_seconds test_seconds pair_seconds training hardware wandb config "
        "versions digests format"
    )
    assert set(stored_result) == set(expected_keys.split())
    assert stored_result["error"] is None
    assert stored_result["wandb"] == {"id": None, "mode": "disabled"}
    assert set(stored_result["training"]) == {"folder", "steps", "seconds", "validation_accuracy"}
    assert set(stored_result["hardware"]) == {"device", "visible_gpus", "processes", "threads"}
    record = json.loads((get_training_directory(tmp_path) / "training.json").read_text())
    expected_keys = "steps seconds validation_accuracy config versions code source ended format"
    assert set(record) == set(expected_keys.split())


@pytest.mark.slow
@pytest.mark.parametrize("case", RESUME_CASES)
def test_resume_before_every_batch_equals_uninterrupted_run(case, tmp_path, monkeypatch, capsys):
    overrides = *RESUME_CASES[case], CRASH_CALLBACK
    run_jobs(tmp_path / "reference", *overrides)
    for batch_index in 1, 2, 3, 4, 5, "end":
        monkeypatch.setenv("CRASH_AT", str(batch_index))
        with pytest.raises(RuntimeError, match="a planted crash"):
            run_jobs(tmp_path / "resumed", *overrides)
    monkeypatch.delenv("CRASH_AT")
    run_jobs(tmp_path / "resumed", *overrides)
    assert capsys.readouterr().out.count("resuming at step") >= 5
    assert_same_work(tmp_path / "resumed", tmp_path / "reference")


def test_early_stopping_ends_training_after_plateau_scheduler_step(tmp_path, capsys):
    (result,) = run_jobs(tmp_path, *EARLY_STOPPING, "trainer.log_every_n_steps=1")
    assert result["training"]["steps"] == 6
    assert "stopped early, at step 6" in capsys.readouterr().out
    assert read_history_column(tmp_path, "learning_rate") == pytest.approx([0.02] * 4 + [0.002] * 2)


def test_ema_weights_are_validated_saved_and_tested(tmp_path):
    one_step_output = tmp_path / "one_step"
    ema_output = tmp_path / "ema"
    run_jobs(one_step_output, "trainer.max_steps=1", *CONSTANT_LEARNING_RATE)
    # With decay=1, the average stays at the weights of the first step.
    overrides = "callbacks=[ema,model_checkpoint]", "callbacks.ema.decay=1.0", *STEP_INTERVALS
    run_jobs(ema_output, *overrides, *CONSTANT_LEARNING_RATE)

    expected_weights = read_training_weights(get_training_directory(one_step_output))
    ema_directory = get_training_directory(ema_output)
    torch.testing.assert_close(read_training_weights(ema_directory), expected_weights)
    expected_accuracies = read_history_column(one_step_output, "validation_accuracy") * 3
    assert read_history_column(ema_output, "validation_accuracy") == expected_accuracies
    checkpoint_names = sorted(path.name for path in ema_directory.glob("checkpoints/*"))
    assert checkpoint_names == [f"step={step}.ckpt" for step in (2, 4, 6)]
    checkpoint = load_weights(ema_directory / "checkpoints/step=4.ckpt")
    torch.testing.assert_close(checkpoint.tensors, expected_weights)


def test_training_accepts_any_optimiser_and_scheduler(tmp_path):
    constant = f"{{_target_:{SCHEDULERS}.ConstantLR,factor:0.1}}"
    stepwise = f"{{_target_:{SCHEDULERS}.StepLR,step_size:1,gamma:0.5}}"
    run_jobs(
        tmp_path,
        "optimizer._target_=torch.optim.SGD",
        "+optimizer.momentum=0.7",
        "+optimizer.lr=0.1",
        f"scheduler._target_={SCHEDULERS}.SequentialLR",
        f"+scheduler.schedulers=[{constant},{stepwise}]",
        "+scheduler.milestones=[2]",
    )
    assert read_history_column(tmp_path, "learning_rate") == pytest.approx([0.01, 0.05, 0.0125])
    checkpoint = torch.load(get_training_directory(tmp_path) / "last.ckpt")
    assert checkpoint["optimizer_states"][0]["param_groups"][0]["momentum"] == 0.7


def test_muon_accepts_scheduler_that_cycles_momentum(tmp_path):
    run_jobs(tmp_path, f"+scheduler={{_target_:{SCHEDULERS}.OneCycleLR,max_lr:0.1,total_steps:6}}")
    assert max(read_history_column(tmp_path, "learning_rate")) > 0.09


def test_optimiser_with_variadic_keywords_receives_learning_rate(tmp_path):
    run_jobs(tmp_path, f"optimizer._target_={PLUGINS}.AnyKeywords", "optimizer.anneal=false")
    assert read_history_column(tmp_path, "learning_rate") == [0.02] * 3


def test_epoch_scheduler_steps_in_step_limited_training(tmp_path, monkeypatch):
    monkeypatch.setattr("hnn_lightning.data.loading.EPOCH_STEPS", 2)
    scheduler = f"+scheduler={{_target_:{SCHEDULERS}.ExponentialLR,gamma:0.5}}"
    run_jobs(tmp_path, scheduler, "scheduler.interval=epoch")
    assert read_history_column(tmp_path, "learning_rate") == [0.02, 0.01, 0.005]


def test_loggers_and_profiler_cover_sweep_with_one_training_run(tmp_path, capsys):
    results = run_jobs(
        tmp_path,
        "logger=[csv,tensorboard]",
        "callbacks=learning_rate_monitor",
        "+trainer.profiler=simple",
        "outliers=0,1",
    )
    assert len(results) == 2
    assert len(list_training_directories(tmp_path)) == 1
    assert len(read_history_column(tmp_path, "lr-Muon")) == 3
    assert "training_step" in Path(results[0]["folder"], "fit-profile.txt").read_text()
    for result in results:
        directory = Path(result["folder"])
        rows = read_csv(directory / "csv/version_0/metrics.csv")
        assert [row["step"] for row in rows if row["train/penalty"]] == ["1", "3", "5"]
        assert float(rows[-1]["test/accuracy"]) == result["accuracy"]
        events = EventAccumulator(str(directory / "tensorboard/version_0")).Reload()
        assert [event.step for event in events.Scalars("val/accuracy")] == [5]
        assert result["metrics"]["test/points"] == 6
    charts = build_report("", find_jobs([tmp_path])).training
    assert {"train/penalty", "val/points"} <= {chart.title.partition(",")[0] for chart in charts}

    capsys.readouterr()
    run_jobs(tmp_path, "logger=csv")
    expected_notice = "the job is finished (fresh=true runs it again): debug=true logger=csv"
    assert expected_notice in capsys.readouterr().out


def test_report_distinguishes_jobs_by_callbacks_and_added_keys(tmp_path):
    run_jobs(tmp_path, "callbacks=none,ema")
    run_jobs(tmp_path, "+model.penalty=0.5")
    table = build_report("", find_jobs([tmp_path])).tables["synthetic-comparison"]
    columns = [table.header.index(key) for key in ("callbacks", "model.penalty")]
    labels = {tuple(row[column] for column in columns) for row in table.cells}
    assert labels == {("none", "null"), ("ema", "null"), ("none", "0.5")}


def test_job_without_training_keeps_only_test_callbacks(tmp_path, capsys):
    (result,) = run_jobs(tmp_path, "model=hgm", f"+callbacks.count._target_={PLUGINS}.CountPairs")
    assert result["metrics"] == {"test/pairs": 7}
    (ema_result,) = run_jobs(tmp_path, "model=hgm", "callbacks=ema")
    (plain_result,) = run_jobs(tmp_path, "model=hgm")
    assert ema_result["folder"] == plain_result["folder"]
    assert " callbacks=ema" in capsys.readouterr().out.partition("a solver trains nothing")[2]


def test_weights_round_trip_nested_targets_and_tied_parameters(tmp_path):
    (result,) = run_jobs(tmp_path, f"model._target_={PLUGINS}.Tied")
    path = get_training_directory(tmp_path) / "weights.safetensors"
    network = load_weights(path).build()
    assert network.decoder.weight is network.encoder.weight
    assert match(torch.rand(4, 2), torch.rand(5, 2), path).soft.shape == (4, 5)
    assert run_jobs(tmp_path, f"checkpoint='{path}'")[0]["accuracy"] == result["accuracy"]


@pytest.mark.parametrize(
    ("option", "expected_steps", "is_validated"),
    [
        ("fast_dev_run=true", 1, True),
        ("limit_val_batches=0", 6, False),
        ("overfit_batches=2", 6, True),
        ("num_sanity_val_steps=2", 6, True),
    ],
)
def test_training_supports_trainer_debug_options(option, expected_steps, is_validated, tmp_path):
    (result,) = run_jobs(tmp_path, f"+trainer.{option}")
    assert result["training"]["steps"] == expected_steps
    assert (result["training"]["validation_accuracy"] is not None) == is_validated


@pytest.mark.slow
@pytest.mark.parametrize("size_fraction", [0, 0.5])
def test_resume_falls_back_to_best_checkpoint_if_last_is_truncated(
    size_fraction, tmp_path, monkeypatch, capsys
):
    overrides = CRASH_CALLBACK, *STEP_INTERVALS
    run_jobs(tmp_path / "reference", *overrides)
    with monkeypatch.context() as patch, pytest.raises(RuntimeError):
        patch.setenv("CRASH_AT", "3")
        run_jobs(tmp_path / "resumed", *overrides)
    path = get_training_directory(tmp_path / "resumed") / "last.ckpt"
    os.truncate(path, int(size_fraction * path.stat().st_size))
    run_jobs(tmp_path / "resumed", *overrides)
    output = capsys.readouterr().out
    assert f"{path} is damaged" in output
    assert "resuming at step 2" in output
    assert_same_work(tmp_path / "resumed", tmp_path / "reference")


@pytest.mark.parametrize("file_name", ["history.csv", "weights.safetensors", "training.json"])
def test_missing_training_file_is_restored_without_training(file_name, tmp_path, capsys):
    reference = tmp_path / "reference"
    damaged = tmp_path / "damaged"
    run_jobs(reference)
    shutil.copytree(reference, damaged, ignore=shutil.ignore_patterns("jobs", file_name))
    capsys.readouterr()
    run_jobs(damaged)
    output = capsys.readouterr().out
    assert "training for" not in output
    assert file_name in output or file_name == "training.json"
    assert_same_work(damaged, reference)


def test_training_run_is_reused_with_only_weights_and_record(tmp_path, capsys):
    run_jobs(tmp_path)
    for file_name in "history.csv", "last.ckpt", "best.ckpt":
        (get_training_directory(tmp_path) / file_name).unlink()
    assert run_jobs(tmp_path, "outliers=1")[0]["train_seconds"] == 0
    assert "history.csv is missing or damaged, and its curves are lost" in capsys.readouterr().out


# Invalid overrides, and a fragment of the expected message.
USAGE_ERRORS = [
    ("callbacks=emma", "callbacks=emma: must be one of early_stopping, ema,"),
    ("callbacks=ema callbacks.ema.decey=1", "did you mean callbacks.ema.decay?"),
    (
        "callbacks=early_stopping +callbacks.early_stopping.patiense=1",
        "no setting callbacks.early_stopping.patiense; did you mean patience?",
    ),
    (
        "callbacks=early_stopping callbacks.early_stopping.mode=up",
        "callbacks: `mode` can be min, max",
    ),
    ("+callbacks.ema.decay=0.5", "callbacks.ema needs a _target_"),
    ("+callbacks.mine._target_=no.Such", "cannot load no.Such"),
    ("+logger.mine._target_=torch.nn.ReLU", "logger.mine._target_ is not a Logger"),
    ("trainer.max_epochs=3", "write +trainer.max_epochs="),
    ("+trainer.logger=false", "trainer.logger cannot be set: use logger="),
    ("+trainer.profiler=simpel", "trainer: When passing string value for the `profiler`"),
    ("trainer.max_steps=-1", "trainer.max_steps or trainer.max_epochs must be above 0"),
    ("trainer.val_check_interval=0", "trainer.val_check_interval=0: must be greater than 0"),
    ("+optimizer.momentum=0.9", "there is no setting optimizer.momentum"),
    (
        "optimizer._target_=torch.optim.SGD +optimizer.momentun=1",
        "optimizer.momentun; did you mean momentum?",
    ),
    (f"scheduler._target_={SCHEDULERS}.StepLR", "scheduler.step_size is missing"),
    (
        "+model.encoder.bais=false",
        "model=encoded has no setting model.encoder.bais; did you mean bias?",
    ),
    ("+dataset.batch_size=3", "did you mean batch_size?"),
    ("callbacks=ema +callbacks.ema.decai=0.5", "callbacks.ema.decai; did you mean decay?"),
    (
        "+callbacks.swa={_target_:pytorch_lightning.callbacks.StochasticWeightAveraging,swa_lrs:0.1}",
        "needs trainer.max_steps=-1",
    ),
    ("trainer.devices=2", "debug=true runs all jobs in this process"),
    ("model.encoder.out_features=abc", "out_features=abc model=encoded: TypeError: "),
    (os.fsdecode(b"checkpoint='caf\xe9.ckpt'"), r"checkpoint='caf\xe9.ckpt': expected valid UTF-8"),
]


@pytest.mark.parametrize(("overrides", "expected_message"), USAGE_ERRORS, ids=ascii)
def test_usage_error_is_one_line_and_starts_no_job(overrides, expected_message, tmp_path):
    with pytest.raises(ValueError) as error:
        run_jobs(tmp_path, *overrides.split())
    assert expected_message in str(error.value)
    assert "\n" not in str(error.value)
    assert not (tmp_path / "jobs").exists()


def test_relative_output_dir_is_rejected_if_working_directory_is_not_utf8(tmp_path, monkeypatch):
    working_directory = tmp_path / os.fsdecode(b"caf\xe9")
    working_directory.mkdir()
    monkeypatch.chdir(working_directory)
    with pytest.raises(ValueError, match=r"output_dir=.*caf\\xe9/output: expected valid UTF-8"):
        run_jobs("output")
