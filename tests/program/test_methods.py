"""Solvers, the pretrained matcher, a user's data and a user's classes, from the command line."""

import numpy as np
import pytest

from hnn_lightning import match
from hnn_lightning.matchers.pretrained import BUNDLED_WEIGHTS
from hnn_lightning.matchers.registry import SOLVERS
from hnn_lightning.models.weights import load_weights
from hnn_lightning.results.job import JobFolder
from tests.support.program import (
    ROOT,
    TINY,
    list_training_directories,
    read_csv,
    read_results,
    read_training_weights,
    run_program,
)
from tests.support.results import read_page_content
from tests.support.trees import write_custom

SHORT_SETTINGS = {
    key: value for key, value in TINY.items() if key not in ("dataset.inliers", "core_steps")
}


def read_results_by_model(output_directory):
    return {
        r["config"]["model"]["name"]: (JobFolder(f), r)
        for f, r in read_results(output_directory).items()
    }


@pytest.mark.slow
def test_sweep_gives_all_methods_identical_pairs(tmp_path):
    models = ("hnn", "pretrained", *SOLVERS)
    overlap = ("outliers=1", "dataset.source_outliers=2")
    overrides = "-m", f"model={','.join(models)}", *overlap, "dataset.inliers=12", "noise=0.001"
    console_output = run_program(
        tmp_path, *overrides, "wandb.mode=disabled", env={"OMP_NUM_THREADS": "2"}
    )
    results = read_results_by_model(tmp_path)
    assert (
        set(results) == set(models)
        and len(list_training_directories(tmp_path)) == 1
        and "F1" in console_output
    )
    pairs = [prediction.pair for prediction in results["hnn"][0].read_predictions()]
    for name, (directory, result) in results.items():
        np.testing.assert_equal([p.pair for p in directory.read_predictions()], pairs)
        rows = read_csv(directory.path / "pairs.csv", without=())
        assert all(float(row["seconds"]) > 0 and float(row["score"]) >= 0 for row in rows)
        assert name == "hnn" or (result["accuracy"] > 0.7 and result["train_seconds"] == 0)
    assert results["bcagm"][1]["precision"] == pytest.approx(
        results["bcagm"][1]["recall"] * 12 / 13
    )
    assert results["pretrained"][1]["f1"] > results["bcagm"][1]["f1"]


@pytest.mark.slow
def test_custom_dataset_trains_and_fine_tunes_models(tmp_path):
    directory = write_custom(tmp_path / "my points", missing=1)
    overrides = (
        "-m",
        "dataset=custom",
        f"dataset.folder='{directory}'",
        "finetune=true",
        "model=pretrained",
    )
    run_program(tmp_path, *overrides, tiny=SHORT_SETTINGS)
    (training,) = list_training_directories(tmp_path)
    bundled = load_weights(BUNDLED_WEIGHTS[2]).tensors
    tuned = read_training_weights(training)
    assert 0 < max((tuned[key] - bundled[key]).abs().max() for key in bundled) < 0.05
    job, result = read_results_by_model(tmp_path)["pretrained"]
    assert result["f1"] > 0.9
    pair, matching, *_ = job.read_predictions()[0]
    assert (match(*pair.sets, training / "weights.safetensors").indices == matching).all()
    leak = f"checkpoint={training}/last.ckpt", "dataset.test_share=1"
    assert "which is now a test file" in run_program(
        tmp_path, *overrides[1:3], *leak, code=2, tiny={}
    )

    run_program(
        tmp_path,
        *overrides[:3],
        "model=hnn,hnn_directed,factored,hgm",
        "wandb.mode=disabled",
        tiny=SHORT_SETTINGS,
    )
    assert [r["status"] for r in read_results(tmp_path).values()] == ["finished"] * 5


@pytest.mark.slow
def test_preset_writes_dashboard(tmp_path):
    console_output = run_program(
        tmp_path, "experiment=slides_time", "dataset.inliers=6,9", "model=hgm4,sm", tiny={}
    )
    assert len(read_results(tmp_path)) == 4
    page = next(tmp_path.glob("sweeps/*/dashboard.html"))
    assert str(
        page
    ) in console_output and "Time for a pair, ms by dataset.inliers" in read_page_content(page)
    run_program(
        tmp_path / "new", "experiment=pretrain", "dataset.train.most_points=8", tiny=SHORT_SETTINGS
    )
    assert set(read_training_weights(*list_training_directories(tmp_path / "new"))) == set(
        load_weights(BUNDLED_WEIGHTS[2]).tensors
    )


@pytest.mark.slow
def test_pretrained_matches_hypergraphs_and_trains_by_its_preset(tmp_path):
    arguments = "dataset=hypergraphs", "dataset.test_pairs=4", "noise=0.03", "wandb.mode=disabled"
    run_program(tmp_path, "-m", "model=pretrained", *arguments, tiny={})
    (result,) = read_results(tmp_path).values()
    assert result["accuracy"] > 0.95
    preset = "experiment=pretrain_hypergraphs", "dataset.train.families=[uniform,lattice]"
    settings = {"trainer.max_steps": 3, "dataset.train.validation_pairs": 2}
    run_program(tmp_path / "new", *preset, "dataset.train.nodes=[7,12]", *arguments, tiny=settings)
    trained = read_training_weights(*list_training_directories(tmp_path / "new"))
    bundled = load_weights(BUNDLED_WEIGHTS[0]).tensors
    assert {k: v.shape for k, v in trained.items()} == {k: v.shape for k, v in bundled.items()}


PLUGINS = f"--config-dir={ROOT}/tests/support/conf"


def test_user_dataset_has_no_assumptions(tmp_path):
    run_program(
        tmp_path, PLUGINS, "dataset=turned", "model=pretrained", "wandb.mode=disabled", tiny={}
    )
    assert read_results_by_model(tmp_path)["pretrained"][1]["accuracy"] == 1


def test_input_digest_follows_swept_setting(tmp_path):
    for name in "ab":
        (tmp_path / name).write_text(name)
    overrides = "-m", PLUGINS, "dataset=turned", "dataset.subset=a,b", f"data_dir={tmp_path}"
    run_program(tmp_path, *overrides, "model=hgm", "wandb.mode=disabled", tiny={})
    assert len({r["digests"]["inputs"] for r in read_results(tmp_path).values()}) == 2
