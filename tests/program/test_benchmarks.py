"""The benchmarks' presets and the manual's fine-tuned model, on generated data."""

import pytest
import safetensors.torch

from tests.support import manual
from tests.support.program import ROOT, list_training_directories, read_results, run_program
from tests.support.results import read_page_content

pytestmark = pytest.mark.slow
SHORT_SETTINGS = {"trainer.max_steps": 2, "batch_size": 2, "dataset.train.validation_pairs": 2}


def test_spair_experiment_ends_in_dashboard_with_published_results(
    tmp_path, generated_data, tiny_backbone
):
    backbone = f"features.model={tiny_backbone['model']}", "features.stride=8", "features.size=32"
    arguments = "experiment=spair", "model=transformer,rrwm", "features.layer=[0,-1]", *backbone
    settings = SHORT_SETTINGS | {"data_dir": generated_data, "loss": "symmetric_cross_entropy"}
    run_program(tmp_path, *arguments, "wandb.mode=disabled", tiny=settings)
    assert len(read_results(tmp_path)) == 4 and len(list_training_directories(tmp_path)) == 1
    content = read_page_content(*tmp_path.glob("sweeps/*/dashboard.html"))
    assert "NMT (published)" in content and "NGMv2-AFAT (published)" in content


def test_manual_example_fine_tunes_its_backbone(tmp_path, generated_data, tiny_backbone):
    text = (ROOT / "docs/extending.md").read_text()
    manual.write_files(text, tmp_path)
    (command,) = (line for line in manual.extract_commands(text) if "model=fine_tuned" in line)
    settings = SHORT_SETTINGS | {"model.backbone": tiny_backbone["model"], "model.size": 32}
    settings |= {"data_dir": generated_data, "wandb.mode": "disabled"}
    run_program(
        tmp_path / "outputs", *command, cwd=tmp_path, env={"PYTHONPATH": f".:{ROOT}"}, tiny=settings
    )
    (directory,) = list_training_directories(tmp_path / "outputs")
    trained = safetensors.torch.load_file(directory / "weights.safetensors")
    initial = safetensors.torch.load_file(f"{tiny_backbone['model']}/model.safetensors")
    name = "embeddings.patch_embeddings.projection.weight"
    assert 0 < (trained[f"backbone.{name}"] - initial[name]).abs().max() < 1e-3
    assert "train/label_loss" in (directory / "history.csv").read_text()
