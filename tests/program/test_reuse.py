"""Train once and test many times, and never reuse what is stale."""

import shutil
import sys

import pytest

from tests.support.program import (
    ROOT,
    TINY,
    list_training_directories,
    read_results,
    read_wandb_runs,
    run_program,
)

pytestmark = pytest.mark.slow


def read_modification_times(output_directory):
    return {path: path.stat().st_mtime_ns for path in output_directory.glob("[jt]*/*/*")}


@pytest.mark.parametrize("parallel", [1, 3])
def test_sweep_over_test_conditions_trains_once(parallel, tmp_path):
    sweep = "-m", "outliers=0,5,10", "noise=0,0.1", f"parallel={parallel}"
    assert run_program(tmp_path, *sweep).count("reused the training") == 5
    assert len(list_training_directories(tmp_path)) == 1
    assert sorted(r["train_seconds"] > 0 for r in read_results(tmp_path).values()) == [
        False
    ] * 5 + [True]
    assert [len(wandb_run["history"]) for wandb_run in read_wandb_runs(tmp_path)] == [3] * 6

    before = read_modification_times(tmp_path)
    assert run_program(tmp_path, *sweep).count("reused the finished job") == 6
    assert read_modification_times(tmp_path) == before


def test_fresh_retrains_once_and_preserves_old_run(tmp_path):
    run_program(tmp_path)
    before = read_modification_times(tmp_path)
    run_program(tmp_path, "-m", "outliers=0,1", "fresh=true")
    old, new = list_training_directories(tmp_path)
    assert new.name == f"{old.name}-2" and len(read_results(tmp_path)) == 3
    assert read_modification_times(tmp_path).items() > before.items()
    assert f"reused the training {new}" in run_program(tmp_path, "outliers=2")


def test_training_identity_follows_only_relevant_edits(generated_data, tmp_path):
    for name in "hnn_lightning", "conf", "experiments":
        shutil.copytree(ROOT / name, tmp_path / name)
    shutil.copy(ROOT / "run.py", tmp_path)
    shutil.copytree(generated_data / "house", tmp_path / "data" / "house")
    output_directory = tmp_path / "out"
    tiny = {k: v for k, v in TINY.items() if "dataset." not in k}

    console_output = []

    def count_trainings_after(edits):
        for name, (old, new) in edits.items():
            text = (tmp_path / name).read_text()
            assert old in text
            (tmp_path / name).write_text(text.replace(old, new, 1))
        options = {"start": [sys.executable, "run.py"], "cwd": tmp_path, "tiny": tiny}
        overrides = "dataset=house", "dataset.gap=109", "data_dir=data", "model.fused=false"
        console_output.append(run_program(output_directory, *overrides, **options))
        return len(list_training_directories(output_directory))

    assert count_trainings_after({}) == 1
    result_neutral_edits = {
        "hnn_lightning/report/chart.py": ("WIDTH = 520", "WIDTH = 521"),
        "hnn_lightning/data/willow.py": ("IMAGES = 20", "IMAGES = 21"),
        "hnn_lightning/models/factored.py": ("GAIN = 2.0", "GAIN = 3.0"),
        "hnn_lightning/results/directory.py": ("is damaged: remove", "is broken: remove"),
        "hnn_lightning/data/house.py": ("cannot reach higher", "must not reach higher"),
        "hnn_lightning/models/mlp.py": ('"""The form', '# A comment\n\n"""Another form'),
    }
    assert count_trainings_after(result_neutral_edits) == 1
    (old,) = list_training_directories(output_directory)
    assert count_trainings_after({"hnn_lightning/models/mlp.py": ("nn.ReLU", "nn.Tanh")}) == 2
    assert "since the code of hnn_lightning.models.mlp has changed" in console_output[-1]
    assert f"checkpoint={old}/weights.safetensors" in console_output[-1]
    assert count_trainings_after({"data/house/houses/house1": ("e+02", "e+01")}) == 3
    assert "since the data or the checkpoint has changed" in console_output[-1]


def test_job_with_damaged_file_is_tested_again(tmp_path):
    run_program(tmp_path, "wandb.mode=disabled")
    (file,) = tmp_path.glob("jobs/*/pairs.csv")
    file.write_text("")
    console_output = run_program(tmp_path, "wandb.mode=disabled")
    assert f"{file} is damaged" in console_output and "reused the training" in console_output
    assert len(file.read_text().splitlines()) == 8
