"""Sweeps on 3-D points, and on more than two sets at once."""

import pytest

from hnn_lightning.matchers.pretrained import BUNDLED_WEIGHTS
from hnn_lightning.models.weights import load_weights
from hnn_lightning.results.job import JobFolder
from tests.support.program import TINY, list_training_directories, read_results, run_program
from tests.support.results import read_page_content
from tests.support.trees import write_specimens

pytestmark = pytest.mark.slow
# Without the settings that apply only to synthetic data or to a new network.
TINY_PRETRAINED = {
    key: value for key, value in TINY.items() if key not in ("dataset.inliers", "core_steps")
}


def read_results_by_model(output_directory):
    results = read_results(output_directory).values()
    return {result["config"]["model"]["name"]: result for result in results}


def get_weights_path(output_directory):
    return list_training_directories(output_directory)[0] / "weights.safetensors"


def test_sweep_matches_3d_points_with_each_model_type(tmp_path):
    sweep = "-m", "model=hnn,factored,pretrained,rrwhm", "dataset.dimensions=3", "noise=0.01"
    training = "trainer.max_steps=150", "batch_size=4", "dataset.train.outliers=[0,2]"
    run_program(tmp_path, *sweep, *training)
    assert all(result["accuracy"] > 0.8 for result in read_results_by_model(tmp_path).values())
    assert "3-D points, seen from" in read_page_content(*tmp_path.glob("sweeps/*/dashboard.html"))
    output = run_program(tmp_path, f"checkpoint={get_weights_path(tmp_path)}", code=2)
    assert "is for 3-D points" in output


def test_pretrained_matches_keypointnet(tmp_path, generated_data):
    dataset = "dataset=keypointnet", f"data_dir={generated_data}", "dataset.rotation=180"
    run_program(tmp_path, *dataset, "model=pretrained", tiny=TINY_PRETRAINED)
    assert read_results_by_model(tmp_path)["pretrained"]["accuracy"] == 1


def test_pretrained_finetunes_on_partly_labelled_3d_files(tmp_path):
    output_directory = tmp_path / "output"
    dataset = "dataset=custom", f"dataset.folder={write_specimens(tmp_path / 'points')}"
    run_program(
        output_directory, *dataset, "model=pretrained", "finetune=true", tiny=TINY_PRETRAINED
    )
    assert read_results_by_model(output_directory)["pretrained"]["f1"] > 0.95
    tuned = load_weights(get_weights_path(output_directory)).tensors
    bundled = load_weights(BUNDLED_WEIGHTS[3]).tensors
    assert 0 < max((tuned[key] - bundled[key]).abs().max() for key in bundled) < 0.05


def test_sweep_over_the_set_count_improves_f1(tmp_path):
    sweep = "-m", "model=rrwhm", "dataset.sets=2,6", "dataset.inliers=12", "dataset.test_pairs=30"
    run_program(tmp_path, *sweep, "outliers=2", "dataset.source_outliers=same", "noise=0.01")
    results = read_results(tmp_path)
    directories = {result["config"]["dataset"]["sets"]: path for path, result in results.items()}
    assert len(JobFolder(directories[6]).read_predictions()) == 30
    assert results[directories[6]]["f1"] > 0.97 > results[directories[2]]["f1"]
