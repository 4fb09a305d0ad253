"""Features, images and the protocols around them, through the commands."""

import subprocess
import sys
from itertools import pairwise
from pathlib import Path

import numpy as np
import pytest
from PIL import Image

from hnn_lightning import match, run
from hnn_lightning.data import Custom, Willow
from hnn_lightning.features.backbones import Backbone
from hnn_lightning.models.weights import load_weights
from tests.support.trees import write_custom, write_photos

IN_PROCESS = "debug=true", "wandb.mode=disabled", "trainer.accelerator=cpu"


def run_jobs(output_directory, *arguments):
    return run(*arguments, *IN_PROCESS, f"output_dir='{output_directory}'")


def as_overrides(backbone):
    return "features=dinov2", *(f"features.{key}='{value}'" for key, value in backbone.items())


def run_match_command(*arguments, code=0):
    command = [Path(sys.executable).with_name("hnn-match"), *arguments]
    process = subprocess.run(command, capture_output=True, text=True)
    assert process.returncode == code, process.stderr
    return process


@pytest.mark.slow
@pytest.mark.parametrize("model", ["factored", "hnn", "ngm", "pca_gm", "rrwm", "rrwhm"])
def test_model_uses_feature_columns(model, tmp_path):
    line = "dataset=custom", f"dataset.folder={write_photos(tmp_path / 'photos', 16)}"
    steps = 400 if model == "pca_gm" else 80  # it is given no similarities, and has to learn them
    line += f"model={model}", "dataset.test_pairs=20", f"trainer.max_steps={steps}"
    (result,) = run_jobs(tmp_path, *line, "dataset.features=[red,green,blue]")
    assert result["accuracy"] > (0.5 if model.startswith("rrw") else 0.9)  # chance is 1 in 6


@pytest.mark.slow
def test_backbone_and_images_are_part_of_training_identity(tiny_backbone, tmp_path):
    folder = write_photos(tmp_path / "photos", 16)
    output_directory = tmp_path / "out"
    data = "dataset=custom", f"dataset.folder={folder}", "dataset.test_pairs=20"
    line = *data, *as_overrides(tiny_backbone), "model=factored", "trainer.max_steps=60"
    (result,) = run_jobs(output_directory, *line)
    assert result["accuracy"] > 0.9 and result["config"]["model"]["feature_size"] == 48
    (weights,) = output_directory.glob("trainings/*/weights.safetensors")
    files = [folder / f"photo{k}.csv" for k in (0, 1)]
    rows = run_match_command(*files, "--images", "--method", weights).stdout.split()[1:]
    assert [row.split(",")[:2] for row in rows] == [[f"p{k}"] * 2 for k in range(6)]
    assert "needs features" in run_match_command(*files, "--method", weights, code=2).stderr
    with pytest.raises(ValueError, match="was trained with features=tiny"):
        run_jobs(output_directory, *data, f"checkpoint={weights}")
    stored_revision = load_weights(weights).description.backbone["revision"]
    assert stored_revision == Backbone(**tiny_backbone).resolved_revision
    assert stored_revision == result["config"]["features"]["revision"]
    with_weights = *data, *as_overrides(tiny_backbone), f"checkpoint={weights}"
    assert run_jobs(output_directory, *with_weights)[0]["accuracy"] == result["accuracy"]
    with pytest.raises(ValueError, match="size=96, expected 128"):
        run_jobs(output_directory, *with_weights, "features.size=96")

    run_jobs(output_directory, *line, "outliers=1")
    assert len(list(output_directory.glob("trainings/*"))) == 1
    run_jobs(output_directory, *line, "features.size=96")
    Image.open(folder / "photo3.png").convert("L").save(folder / "photo3.png")
    run_jobs(output_directory, *line)
    assert len(list(output_directory.glob("trainings/*"))) == 3


@pytest.mark.slow
def test_test_dataset_reuses_training_run(generated_data, tmp_path):
    line = "model=factored", "trainer.max_steps=2", "seed=0,1", f"data_dir={generated_data}"
    line += "dataset=willow", "dataset.train.validation_pairs=2"
    same_dataset_results = run_jobs(tmp_path, *line, "dataset.test_pairs=2")
    cross_dataset_results = run_jobs(
        tmp_path, *line, "dataset@test_dataset=pf_pascal,synthetic", "outliers=1"
    )
    assert len(list(tmp_path.glob("trainings/willow-*"))) == len(same_dataset_results) == 2
    configs = [result["config"] for result in cross_dataset_results]
    actual = {(c["train_dataset"]["name"], c["dataset"]["name"], c["seed"]) for c in configs}
    assert actual == {
        ("willow", name, seed) for name in ("pf_pascal", "synthetic") for seed in (0, 1)
    }
    assert not any(result["train_seconds"] for result in cross_dataset_results)


def test_custom_refuses_point_outside_image(tiny_backbone, tmp_path):
    directory = write_photos(tmp_path / "photos", 16)
    data = Custom(folder=directory, backbone=Backbone(**tiny_backbone))
    points = data.read_objects(training=True).popitem()[1][0]
    width = int(0.9 * points.points[:, 0].max())
    Image.open(points.image).crop((0, 0, width, 128)).save(points.image)
    with pytest.raises(ValueError, match=f"not in the pixels of its {width} x 128 image"):
        data.cache_descriptors("cpu")


def test_test_dataset_rejects_training_files(tmp_path):
    folder = write_custom(tmp_path / "points")
    line = "dataset=custom", f"dataset.folder={folder}", "dataset@test_dataset=custom"
    with pytest.raises(ValueError, match="has the training file"):
        run_jobs(tmp_path, *line, f"test_dataset.folder={folder}", "test_dataset.test_share=1")


@pytest.mark.slow
def test_cross_category_preset_prints_matrix(generated_data, tmp_path, capsys):
    line = "experiment=cross_category", "trainer.max_steps=2", "dataset.test_pairs=2"
    results = run_jobs(tmp_path, *line, f"data_dir={generated_data}")
    lines = capsys.readouterr().out.splitlines()
    for result in results:
        (trained,) = result["config"]["dataset"]["train"]["classes"]
        row = [line for line in lines if line.split()[:1] == [f"dataset.train.classes={trained}"]][
            -1
        ]
        assert row.split()[2:7] == [f"{100 * value:.1f}" for value in result["per_class"].values()]
    assert len(results) == 5


def test_match_command_reads_feature_columns(tmp_path):
    lattice = np.indices((4, 4)).reshape(2, -1).T
    rng = np.random.default_rng(0)
    features = rng.normal(size=(16, 5))
    order = rng.permutation(16)
    np.save(tmp_path / "a.npy", np.c_[lattice, features])
    rows = [";".join(map(str, row)).replace(".", ",") for row in np.c_[features, lattice][order]]
    (tmp_path / "b.csv").write_text("\n".join(["D0;D1;D2;D3;D4;X;Y", *rows]))
    files = tmp_path / "a.npy", tmp_path / "b.csv"
    process = run_match_command(*files, "--features", "3:7", "--features", "d0,d1:d4")
    assert [int(row.split(",")[1]) for row in process.stdout.split()[1:]] == [*order.argsort()]
    assert "features from D0, D1, D2, D3, D4" in process.stderr
    files[1].write_text(files[1].read_text() + "\n1;;1;1;1;9;9")
    failed = run_match_command(*files, "--features", "3:7", "--features", "1:5", code=2)
    assert "line 18: column D1 is missing" in failed.stderr


@pytest.mark.slow
def test_dinov2_improves_accuracy_on_real_images(real_data, tmp_path):
    """It downloads the model. The images are training images, and the outliers are a grid."""
    outliers = np.indices((3, 3)).reshape(2, 9).T / 2
    cars = Willow(data_dir=real_data).read_objects(training=True)["Car"][:9]
    hits = []
    for source_car, target_car in pairwise(cars):
        target = np.vstack(
            [target_car.points, target_car.points.min(0) + outliers * np.ptp(target_car.points, 0)]
        )
        for images in None, (source_car.image, target_car.image):
            actual = match(source_car.points, target, upright=True, match_all=True, images=images)
            hits.append((actual.indices == np.arange(10)).mean())
    assert np.mean(hits[1::2]) > np.mean(hits[::2]) + 0.05

    for name, points in ("a.txt", source_car.points), ("b.txt", target):
        np.savetxt(tmp_path / name, points)
    plot = tmp_path / "plot.png"
    run_match_command(tmp_path / "a.txt", tmp_path / "b.txt", "--images", *images, "--plot", plot)
    assert len(Image.open(plot).getcolors(10**7)) > 5000
