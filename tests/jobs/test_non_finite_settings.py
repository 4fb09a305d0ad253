"""inf, -inf and nan as a user's settings."""

import json

import pytest
import safetensors

from hnn_lightning.models.weights import DESCRIPTION_KEY, load_weights
from tests.support.program import list_training_directories, read_wandb_runs
from tests.support.short_jobs import run_short_jobs

P_NORM = "tests.support.private_plugins.PNorm"


def parse_strict_json(text):
    return json.loads(text, parse_constant=lambda constant: pytest.fail(f"{constant} is not JSON"))


@pytest.mark.slow
def test_sweep_runs_non_finite_model_settings(tmp_path, capsys):
    overrides = f"model._target_={P_NORM}", "+model.p=1,inf,-inf,nan", "wandb.mode=offline"
    results = run_short_jobs(tmp_path, *overrides)
    expected = ["1", "inf", "-inf", "nan"]
    assert [str(result["config"]["model"]["p"]) for result in results] == expected
    output = "".join(capsys.readouterr())
    assert "Dashboard: " in output
    assert "failed" not in output
    assert "may lack" not in output
    assert {str(run["config"]["model_p"]) for run in read_wandb_runs(tmp_path)} == set(expected)
    assert len(read_wandb_runs(tmp_path, "summary")) == 1
    for path in tmp_path.rglob("*.json"):
        parse_strict_json(path.read_text())

    restored_values = []
    for training_directory in list_training_directories(tmp_path):
        path = training_directory / "weights.safetensors"
        with safetensors.safe_open(path, "pt") as file:
            parse_strict_json(file.metadata()[DESCRIPTION_KEY])
        restored_values.append(repr(load_weights(path, trusted=[P_NORM]).build().p))
    assert sorted(restored_values) == sorted(expected)


def test_non_finite_callback_settings_are_distinct(job):
    key = "+callbacks.early_stopping.stopping_threshold"
    values = "inf", "-inf", "null"
    directories = {job("callbacks=early_stopping", f"{key}={value}").training for value in values}
    assert len(directories) == 3
