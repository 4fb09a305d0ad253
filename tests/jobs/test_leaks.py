"""No test object reaches training or tuning, and no training object selects weights."""

import json
import shutil

import pytest
import safetensors.torch
from pytorch_lightning import Trainer
from pytorch_lightning.callbacks import EarlyStopping, ModelCheckpoint
from torch.optim.lr_scheduler import ReduceLROnPlateau

from hnn_lightning import MatchingModule
from hnn_lightning.data import Custom, Willow
from hnn_lightning.errors import UserError
from hnn_lightning.models.weights import DESCRIPTION_KEY, load_weights, save_weights
from tests.support.plugins import Nearest
from tests.support.program import list_training_directories
from tests.support.short_jobs import run_short_jobs
from tests.support.trees import write_custom

PLATEAU = "scheduler._target_=torch.optim.lr_scheduler.ReduceLROnPlateau"
USER_DATASET = "dataset._target_=tests.support.private_plugins.UserSynthetic"


def get_split_names(data):
    """Return the names of the objects in training pairs, and of those in validation pairs."""
    splits = [data.draw_training_pair(index) for index in range(100)], data.validation_pairs()
    return [{(pair.category, name) for pair in pairs for name in pair.names} for pairs in splits]


@pytest.mark.parametrize("overrides", [(), ("dataset@test_dataset=shapes",)])
def test_wandb_agent_needs_validation_split(overrides, tmp_path, monkeypatch):
    monkeypatch.setenv("WANDB_SWEEP_ID", "sweep")
    group = "test_dataset" if overrides else "dataset"
    with pytest.raises(ValueError, match=rf"W&B sweep agent .* needs {group}\.split=validation"):
        run_short_jobs(tmp_path, *overrides)
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize("dataset", ["willow", "pascal_voc", "keypointnet"])
@pytest.mark.parametrize(
    "selector", ["callbacks=early_stopping", "callbacks=model_checkpoint", PLATEAU]
)
def test_monitor_selects_on_held_out_objects(job, dataset, selector):
    planned = job(f"dataset={dataset}", "model=nearest", selector)
    training_names, validation_names = get_split_names(planned.training_data)
    assert not training_names & validation_names
    assert planned.config["dataset"]["train"]["holdout"] == 0.2


def test_house_holds_out_frames_for_monitor(job):
    default_names, _ = get_split_names(job("dataset=house").data)
    data = job("dataset=house", "callbacks=early_stopping").data
    training_names, validation_names = get_split_names(data)
    assert not training_names & validation_names
    assert training_names | validation_names == default_names
    assert len(default_names) == 23


def test_holdout_stays_zero_without_validation_monitor(job):
    overrides = "callbacks=early_stopping", "callbacks.early_stopping.monitor=train/loss"
    assert job("dataset=willow", *overrides).data.settings == job("dataset=willow").data.settings


def test_monitor_rejects_explicit_zero_holdout(job):
    with pytest.raises(UserError, match=r"val/accuracy .* dataset\.train\.holdout above 0"):
        job("dataset=willow", "dataset.train.holdout=0", "callbacks=early_stopping")


def test_custom_holds_out_classes_that_are_large_enough(job, tmp_path):
    write_custom(tmp_path / "points/small", files=4)
    overrides = "dataset=custom", f"dataset.folder='{tmp_path}/points'"
    assert not job(*overrides).data.is_validation_held_out
    with pytest.raises(UserError, match="at least 4 training objects"):
        job(*overrides, "callbacks=early_stopping")

    write_custom(tmp_path / "points/large")
    training_names, validation_names = get_split_names(job(*overrides).data)
    assert not training_names & validation_names
    assert (len(training_names), len(validation_names)) == (2 + 4, 2)


def test_best_checkpoint_needs_held_out_objects(tmp_path, generated_data):
    run_short_jobs(tmp_path, "dataset=willow", f"data_dir={generated_data}")
    (training_directory,) = list_training_directories(tmp_path)
    assert [path.name for path in training_directory.glob("*.ckpt")] == ["last.ckpt"]


@pytest.mark.filterwarnings("ignore::UserWarning", "ignore::FutureWarning")
@pytest.mark.parametrize("selector", ["early_stopping", "plateau"])
def test_plain_trainer_selects_on_held_out_objects(selector, tmp_path, generated_data):
    data = Willow(data_dir=generated_data, train={"validation_pairs": 20})
    assert set.intersection(*get_split_names(data))
    callbacks = [EarlyStopping("val/accuracy")] if selector == "early_stopping" else []
    module = MatchingModule(Nearest(), scheduler=None if callbacks else ReduceLROnPlateau)
    trainer = Trainer(
        accelerator="cpu", max_steps=1, callbacks=callbacks, default_root_dir=tmp_path
    )
    trainer.fit(module, data)
    assert not set.intersection(*get_split_names(data))


def test_copied_weights_reject_training_files_as_test_files(job, tmp_path):
    points_directory = write_custom(tmp_path / "marker")
    custom = "dataset=custom", f"dataset.folder='{points_directory}'", "model=nearest"
    run_short_jobs(tmp_path / "first", *custom)
    (training_directory,) = list_training_directories(tmp_path / "first")
    names = "weights.safetensors", "last.ckpt", "best.ckpt"
    copies = [shutil.copy(training_directory / name, tmp_path / name) for name in names]
    # Fine-tuning on other data keeps the fingerprints.
    run_short_jobs(tmp_path / "second", f"checkpoint='{copies[0]}'", "finetune=true")
    copies.append(list_training_directories(tmp_path / "second")[0] / names[0])
    for path in copies:
        assert b"marker" not in path.read_bytes().replace(bytes(tmp_path), b"")
        assert job(*custom, f"checkpoint='{path}'").training is None
        with pytest.raises(UserError, match=r"was trained on marker\d\.csv"):
            job(*custom, f"checkpoint='{path}'", "dataset.test_share=1")


def test_format_2_weights_are_checked_by_training_json(job, tmp_path):
    points_directory = write_custom(tmp_path / "points")
    network = Nearest()
    description = {"version": 2, **network.description._asdict()}
    del description["trained_on"]
    path = tmp_path / "weights.safetensors"
    metadata = {DESCRIPTION_KEY: json.dumps(description)}
    safetensors.torch.save_file(network.state_dict(), path, metadata)
    fingerprints = list(Custom(folder=points_directory).compute_fingerprints(training=True))
    record = {"format": 2, "steps": 1, "seconds": 1.0, "config": job().training_config}
    (tmp_path / "training.json").write_text(json.dumps(record | {"trained_on": fingerprints}))
    overrides = "dataset=custom", f"dataset.folder='{points_directory}'", f"checkpoint='{path}'"
    assert job(*overrides).training is None
    with pytest.raises(UserError, match="which is now a test file"):
        job(*overrides, "dataset.test_share=1")


@pytest.mark.filterwarnings("ignore::UserWarning", "ignore::FutureWarning")
def test_plain_trainer_stores_fingerprints(tmp_path):
    data = Custom(folder=write_custom(tmp_path / "points"), train={"validation_pairs": 2})
    checkpoint = ModelCheckpoint(tmp_path)
    trainer = Trainer(accelerator="cpu", max_steps=1, callbacks=[checkpoint], logger=False)
    trainer.fit(MatchingModule(Nearest()), data)
    restored = MatchingModule.load_from_checkpoint(checkpoint.best_model_path, network=Nearest())
    save_weights(tmp_path / "weights.safetensors", restored.network)
    description = load_weights(tmp_path / "weights.safetensors").description
    assert set(description.trained_on) == set(data.compute_fingerprints(training=True))
    assert len(description.trained_on) == 6


@pytest.mark.parametrize("override", ["+dataset.difficulty=1", "dataset.scale=2"])
def test_user_dataset_key_counts_for_training(job, override):
    assert job(USER_DATASET, override).training != job(USER_DATASET).training


@pytest.mark.parametrize("override", ["outliers=1", "dataset.test_seed=1", "+dataset.test.size=1"])
def test_user_dataset_test_condition_reuses_training(job, override):
    actual = job(USER_DATASET, override)
    default = job(USER_DATASET)
    assert actual.training == default.training
    assert actual.directory != default.directory
