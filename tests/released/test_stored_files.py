"""Results, weights and checkpoints that released versions wrote still load completely."""

import json
import shutil
import sys
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import safetensors.torch
import torch
from pytorch_lightning import Callback, Trainer
from pytorch_lightning.callbacks import EarlyStopping

from hnn_lightning import MatchingModule, load_results, match, run
from hnn_lightning.cli.report import main as run_report_command
from hnn_lightning.data import Custom, Synthetic
from hnn_lightning.matchers.pretrained import BUNDLED_WEIGHTS
from hnn_lightning.models.weights import load_weights, save_weights
from hnn_lightning.results.job import JobFolder
from hnn_lightning.results.training import TrainingDirectory
from tests.released.stored_files import (
    FORMAT_1,
    FORMAT_2,
    find_factored_training,
    find_paths,
    read_json,
    read_stored_pairs,
)
from tests.support.program import read_csv
from tests.support.results import read_page_content

JOBS = [path.parent for path in find_paths("jobs/*/result.json")]
FINISHED_JOBS = [path.parent for path in find_paths("jobs/*/pairs.npz")]
TRAININGS = [path.parent for path in find_paths("trainings/*/training.json")]
JOB_CHECKPOINT = "factored_at_step_3_of_6.ckpt"
PLAIN_CHECKPOINT = FORMAT_2 / "plain_trainer/step_3_of_6.ckpt"
METRICS = "accuracy", "precision", "recall", "f1"
PRETRAINED_TARGET = "hnn_lightning.matchers.pretrained.matcher.Pretrained"
MIGRATED_VALUES = {"hnn_lightning.models.pretrained.matcher.Pretrained": PRETRAINED_TARGET}


def parametrize_paths(name, paths):
    identifiers = [str(path.relative_to(FORMAT_1.parent)) for path in paths]
    return pytest.mark.parametrize(name, paths, ids=identifiers)


def flatten_record(record, prefix=""):
    """Return the leaves of a nested dict by their dotted keys."""
    leaves = {}
    for key, value in record.items():
        if isinstance(value, dict):
            leaves |= flatten_record(value, f"{prefix}{key}.")
        else:
            leaves[prefix + key] = value
    return leaves


def migrate_value(value):
    return MIGRATED_VALUES.get(value, value) if isinstance(value, str) else value


def assert_contains_record(actual, stored):
    expected = {key: migrate_value(value) for key, value in flatten_record(stored).items()}
    leaves = flatten_record(actual)
    assert {key: leaves[key] for key in expected} == expected


def assert_equal_tensors(actual, expected, tolerance=0):
    torch.testing.assert_close(actual, expected, rtol=0, atol=1e-4)


def read_description(weights_path):
    with safetensors.safe_open(weights_path, "pt") as file:
        return json.loads(file.metadata()["hnn_lightning"])


def build_dashboard_content(directory, page_path, monkeypatch):
    monkeypatch.setattr(sys, "argv", ["hnn-report", str(directory), "--output", str(page_path)])
    run_report_command()
    return json.loads(read_page_content(page_path))


@parametrize_paths("job_directory", JOBS)
def test_read_result_returns_every_stored_field(job_directory):
    stored = read_json(job_directory / "result.json")
    assert job_directory.parents[1].name == f"format_{stored['format']}"
    assert_contains_record(JobFolder(job_directory).read_result().to_dict(), stored)


@parametrize_paths("training_directory", TRAININGS)
def test_read_record_returns_every_stored_field(training_directory):
    training = TrainingDirectory(training_directory)
    assert training.finished
    stored = read_json(training_directory / "training.json")
    assert_contains_record(training.read_record().to_dict(), stored)
    expected_history = [
        {key: float(cell) for key, cell in row.items() if cell}
        for row in read_csv(training_directory / "history.csv", without=())
    ]
    assert expected_history[-1]["step"] == stored["steps"]
    assert training.read_history() == expected_history


@parametrize_paths("job_directory", FINISHED_JOBS)
def test_read_predictions_returns_every_stored_array(job_directory):
    predictions = JobFolder(job_directory).read_predictions()
    for prediction, stored in zip(predictions, read_stored_pairs(job_directory), strict=True):
        pair = prediction.pair
        for key in "source", "target", "truth":
            np.testing.assert_array_equal(getattr(pair, key), stored[key])
        for key in "matching", "confidences":
            np.testing.assert_array_equal(getattr(prediction, key), stored[key])
        assert [pair.source_set.name, pair.target_set.name] == stored["names"][1:].tolist()
        assert pair.seed == stored["seeds"]
        for key, value in json.loads(stored.get("assumptions", "{}")).items():
            assert getattr(pair.assumptions, key) == value


@parametrize_paths("job_directory", JOBS)
def test_load_results_returns_every_setting_and_metric(job_directory):
    stored = read_json(job_directory / "result.json")
    jobs = load_results(job_directory.parents[1]).set_index("folder")
    row = jobs.loc[str(job_directory)]

    expected = flatten_record(stored["config"])
    for group in "model", "dataset", "features":
        if group in stored["config"]:
            expected[group] = expected.pop(f"{group}.name")
    expected |= {key: stored.get(key) for key in ("status", "error", "test_seconds", *METRICS)}
    expected |= flatten_record(stored["per_class"] or {}, "accuracy/")
    expected["job"] = stored["name"]
    expected["commit"] = stored["versions"]["commit"]
    tags_path = job_directory / "tags.json"
    expected["tags"] = tuple(read_json(tags_path)["tags"]) if tags_path.exists() else ()
    if stored["training"] and stored["status"] == "finished":
        training = stored["training"]
        weights_path = job_directory / training["folder"] / "weights.safetensors"
        expected["weights"] = str(weights_path.resolve())
        expected["training_seconds"] = training["seconds"]
        expected["validation_accuracy"] = training["validation_accuracy"]

    for key, value in expected.items():
        if value is None:
            assert pd.isna(row[key]), key
        elif isinstance(value, list):
            assert row[key] == str(value), key
        else:
            assert row[key] == migrate_value(value), key


@parametrize_paths("job_directory", FINISHED_JOBS)
def test_load_results_returns_every_pair(job_directory):
    expected = pd.read_csv(job_directory / "pairs.csv", dtype={"source": str, "target": str})
    actual = load_results(job_directory, pairs=True)[expected.columns]
    pd.testing.assert_frame_equal(actual, expected, check_dtype=False)


@parametrize_paths("path", find_paths("sweeps/*/sweep.json"))
def test_load_results_returns_the_jobs_of_a_sweep(path):
    jobs = load_results(path.parent)
    expected = [str((path.parent / job["folder"]).resolve()) for job in read_json(path)["jobs"]]
    assert sorted(jobs.folder) == sorted(expected)
    assert all(path.parent.name in sweeps for sweeps in jobs.sweeps)


@parametrize_paths("output_directory", [FORMAT_1, FORMAT_2])
def test_dashboard_shows_every_job(output_directory, tmp_path, monkeypatch):
    content = build_dashboard_content(output_directory, tmp_path / "page.html", monkeypatch)
    details = {Path(directory).name: job for directory, job in content["jobs"].items()}
    job_directories = list(output_directory.glob("jobs/*"))
    assert sorted(details) == sorted(directory.name for directory in job_directories)
    assert content["training"]
    for directory in job_directories:
        stored = read_json(directory / "result.json")
        job = details[directory.name]
        assert job["status"] == stored["status"]
        assert bool(job["examples"]) == (stored["status"] == "finished")
        expected_texts = [stored["error"] or f"{stored['accuracy']:.2%}"]
        expected_texts += stored["config"].get("tags", [])
        for text in expected_texts:
            assert text in json.dumps(job)


@parametrize_paths("job_directory", FINISHED_JOBS)
def test_match_reproduces_the_stored_matchings(job_directory):
    result = read_json(job_directory / "result.json")
    model = result["config"]["model"]
    dataset = result["config"]["dataset"]
    method = model["name"]
    if result["training"]:
        method = job_directory / result["training"]["folder"] / "weights.safetensors"

    for index, stored in enumerate(read_stored_pairs(job_directory)):
        options = {key: model[key] for key in ("upright", "match_all") if key in model}
        options |= json.loads(stored.get("assumptions", "{}"))
        if dataset["name"] == "custom":  # pairs.npz has no features
            settings = {key: dataset[key] for key in ("features", "test_pairs")}
            pair = Custom(folder=FORMAT_2 / "my_points", **settings).test_pairs()[index]
            options["features"] = pair.source_set.features, pair.target_set.features
        actual = match(stored["source"], stored["target"], method, seed=stored["seeds"], **options)
        if model["name"] == "pretrained":
            # Its scorer has been refitted since, so only the confident matches must be the same.
            is_confident = stored["confidences"] > 0.9
            assert (actual.indices == stored["matching"])[is_confident].all()
            assert (actual.scores[is_confident] > 0.5).all()
            assert len(actual.indices) == len(stored["matching"])
            continue
        if result["format"] == 1 and model["name"] == "hnn":
            # These weights give uniform scores, so rounding alone decides the indices.
            np.testing.assert_allclose(actual.soft, 1 / len(stored["target"]), rtol=0, atol=1e-6)
        else:
            np.testing.assert_array_equal(actual.indices, stored["matching"])
        np.testing.assert_allclose(actual.scores, stored["confidences"], rtol=0, atol=1e-4)


@parametrize_paths("training_directory", TRAININGS)
def test_load_weights_returns_every_stored_tensor(training_directory):
    path = training_directory / "weights.safetensors"
    network = load_weights(path).build()
    assert_equal_tensors(network.state_dict(), safetensors.torch.load_file(path))
    target = f"{type(network).__module__}.{type(network).__name__}"
    assert target == migrate_value(read_description(path)["target"])


def test_load_weights_migrates_pretrained_weights_of_version_1(tmp_path):
    (path,) = FORMAT_1.glob("trainings/shapes-pretrained-*/weights.safetensors")
    stored = read_description(path)
    assert stored["version"] == 1
    assert stored["target"] in MIGRATED_VALUES
    save_weights(tmp_path / path.name, load_weights(path).build())
    migrated = read_description(tmp_path / path.name)
    assert migrated["target"] == PRETRAINED_TARGET
    assert set(stored["arguments"]) - set(migrated["arguments"]) == {"upright", "match_all"}


@pytest.mark.parametrize("dimensions", BUNDLED_WEIGHTS)
def test_bundled_weights_need_no_migration(dimensions):
    description = read_description(BUNDLED_WEIGHTS[dimensions])
    assert description["version"] > 1
    aligner_target = "hnn_lightning.models.aligner.network.Aligner"
    assert description["target"] == (PRETRAINED_TARGET if dimensions else aligner_target)


@parametrize_paths("path", find_paths("trainings/*/*.ckpt"))
def test_finished_checkpoint_returns_every_stored_tensor(path):
    module = MatchingModule.load_from_checkpoint(path)
    assert_equal_tensors(module.state_dict(), torch.load(path)["state_dict"])
    if path.name == "last.ckpt":
        expected = safetensors.torch.load_file(path.with_name("weights.safetensors"))
        assert_equal_tensors(load_weights(path).build().state_dict(), expected)


class ProgressRecorder(Callback):
    """Records the step of each training batch, and the state of EarlyStopping at the start."""

    def __init__(self):
        self.steps = []
        self.early_stopping_state = None

    def on_train_start(self, trainer, pl_module):
        self.early_stopping_state = trainer.early_stopping_callback.state_dict()

    def on_train_batch_start(self, trainer, *_):
        self.steps.append(trainer.global_step)


@pytest.mark.filterwarnings("ignore::UserWarning")
@parametrize_paths("path", [*find_paths(JOB_CHECKPOINT), PLAIN_CHECKPOINT])
def test_unfinished_checkpoint_resumes_under_a_plain_trainer(path, tmp_path):
    if path == PLAIN_CHECKPOINT:
        training_directory = path.parent
        module = MatchingModule.load_from_checkpoint(path)
        training_settings = {"validation_pairs": 3}
    else:
        training_directory = find_factored_training(path.parent)
        config = read_json(training_directory / "training.json")["config"]
        module = MatchingModule.load_from_checkpoint(path, optimizer=config["optimizer"])
        training_settings = config["dataset"]["train"]
    recorder = ProgressRecorder()
    early_stopping = EarlyStopping("val/accuracy", mode="max")
    trainer = Trainer(
        accelerator="cpu",
        max_steps=6,
        val_check_interval=2,
        gradient_clip_val=1,
        callbacks=[early_stopping, recorder],
        default_root_dir=tmp_path,
    )
    data = Synthetic(batch_size=2, train=training_settings)
    trainer.fit(module, data, ckpt_path=path)

    assert recorder.steps == [3, 4, 5]
    # These are equal only if the optimizer, the schedule and the data stream were restored.
    expected = safetensors.torch.load_file(training_directory / "weights.safetensors")
    assert_equal_tensors(module.network.state_dict(), expected, tolerance=1e-4)
    if path.parent != FORMAT_1:  # version 0.1.0 had no `callbacks` setting
        stored_state = torch.load(path)["callbacks"][early_stopping.state_key]
        assert stored_state["best_score"] > 0
        assert recorder.early_stopping_state == stored_state


def repeat_factored_job(output_directory, *overrides):
    """Run the stored synthetic job of model=factored again, with today's code."""
    results = map(read_json, output_directory.glob("jobs/synthetic-factored-*/result.json"))
    stored = next(result for result in results if result["status"] == "finished")
    settings = "wandb.mode=disabled", "debug=true", "trainer.accelerator=cpu"
    (result,) = run(
        *stored["name"].split(), *settings, *overrides, f"output_dir='{output_directory}'"
    )
    return stored, result


@parametrize_paths("fixture_directory", [FORMAT_1, FORMAT_2])
def test_repeated_job_reproduces_and_offers_the_stored_training(
    fixture_directory, tmp_path, capsys, monkeypatch
):
    output_directory = shutil.copytree(fixture_directory, tmp_path / "outputs")
    weights_path = find_factored_training(output_directory) / "weights.safetensors"
    stored, repeated = repeat_factored_job(output_directory)
    printed = capsys.readouterr().out
    assert f"checkpoint={weights_path}" in printed
    assert fixture_directory != FORMAT_1 or "trained by version 0.1.0" in printed
    repeated_path = Path(repeated["folder"], repeated["training"]["folder"], weights_path.name)
    tensors = map(safetensors.torch.load_file, (repeated_path, weights_path))
    assert_equal_tensors(*tensors, tolerance=1e-4)
    _, tested = repeat_factored_job(output_directory, f"checkpoint='{weights_path}'")
    assert tested["accuracy"] == stored["accuracy"]

    content = build_dashboard_content(output_directory, tmp_path / "page.html", monkeypatch)
    statuses = [job["status"] for job in content["jobs"].values()]
    assert statuses.count("finished") == len(list(fixture_directory.glob("jobs/*/pairs.npz"))) + 2
    tables = [
        table for section in content["sections"] for table in section["views"]["accuracy"]["tables"]
    ]
    assert any("version" in table["header"] for table in tables)


def test_unfinished_checkpoint_resumes_in_a_job(tmp_path):
    """A job would restart if it did not find its own callbacks' states under their stored keys."""
    output_directory = shutil.copytree(FORMAT_2, tmp_path / "outputs")
    _, result = repeat_factored_job(output_directory)
    training_directory = Path(result["folder"], result["training"]["folder"]).resolve()
    shutil.rmtree(result["folder"])
    shutil.rmtree(training_directory)
    training_directory.mkdir()
    shutil.copy(FORMAT_2 / JOB_CHECKPOINT, training_directory / "last.ckpt")
    repeat_factored_job(output_directory)

    actual = pd.read_csv(training_directory / "history.csv")
    expected = pd.read_csv(find_factored_training(FORMAT_2) / "history.csv")
    # A restart would measure the time of the first row again.
    assert actual.seconds[0] == expected.seconds[0]
    columns = expected.columns.drop("seconds")
    pd.testing.assert_frame_equal(actual[columns], expected[columns], atol=1e-4)
