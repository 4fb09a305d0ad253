"""MatchingModule and the data modules under a plain Trainer."""

import functools
import os
import subprocess
import sys

import numpy as np
import pytest
import torch
from pytorch_lightning import Callback, Trainer
from pytorch_lightning.callbacks import EarlyStopping, ModelCheckpoint
from pytorch_lightning.tuner import Tuner
from torch.utils.data import DataLoader

from hnn_lightning import MatchingModule, data, match
from hnn_lightning.core.metrics import compute_mean_accuracy
from hnn_lightning.data import Synthetic
from hnn_lightning.matchers.registry import get_matcher
from hnn_lightning.models import HNN, Factored
from tests.support.plugins import Encoded
from tests.support.program import ROOT, read_results, run_program
from tests.support.trees import write_custom

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning", "ignore::FutureWarning")

SMALL_DATA = {"test_pairs": 7, "inliers": 6, "batch_size": 2, "train": {"validation_pairs": 3}}


@pytest.fixture
def make_trainer(tmp_path):
    defaults = {"enable_progress_bar": False, "enable_model_summary": False, "accelerator": "cpu"}
    return functools.partial(Trainer, default_root_dir=tmp_path, **defaults)


def make_small_module(**arguments):
    torch.manual_seed(0)
    return MatchingModule(Factored(core_steps=1, width=8), **arguments)


class BatchRecorder(Callback):
    def __init__(self):
        self.rates = []
        self.truths = []

    def on_train_batch_start(self, trainer, module, batch, index):
        self.rates.append(trainer.optimizers[0].param_groups[0]["lr"])
        self.truths.append(str(batch.truth))


@pytest.mark.slow
def test_best_checkpoint_scores_equally_in_trainer_and_job(make_trainer, tmp_path):
    checkpoint = ModelCheckpoint(monitor="val/accuracy", mode="max")
    early_stopping = EarlyStopping("val/accuracy", mode="max", patience=2, min_delta=0.05)
    trainer = make_trainer(
        max_steps=500, val_check_interval=10, callbacks=[early_stopping, checkpoint]
    )
    trainer.fit(MatchingModule(Factored()), datamodule=Synthetic())
    assert 30 <= trainer.global_step < 500 and "train/loss" in trainer.callback_metrics

    module = MatchingModule.load_from_checkpoint(checkpoint.best_model_path)
    (validation_metrics,) = make_trainer().validate(module, datamodule=Synthetic())
    (test_metrics,) = make_trainer().test(module, datamodule=Synthetic())
    assert validation_metrics["val/accuracy"] == checkpoint.best_model_score
    overrides = (
        f"checkpoint='{checkpoint.best_model_path}'",
        "model=factored",
        "wandb.mode=disabled",
    )
    run_program(tmp_path, *overrides, "trainer.accelerator=cpu", tiny={})
    (result,) = read_results(tmp_path).values()
    assert result["accuracy"] == test_metrics["test/accuracy"] > 0.8

    predictions = [p for batch in make_trainer().predict(module, Synthetic()) for p in batch]
    assert len(predictions) == 100 and compute_mean_accuracy(predictions) == result["accuracy"]
    for method in checkpoint.best_model_path, module, module.network:
        assert (match(*predictions[0].pair.sets, method).indices == predictions[0].matching).all()


@pytest.mark.parametrize("name", data.__all__)
def test_data_module_runs_under_plain_trainer(make_trainer, name, generated_data, tmp_path):
    settings = {"data_dir": generated_data}
    settings |= {"House": {"gap": 108}, "PFPascal": {}}.get(name, {"test_pairs": 2})
    if name == "Custom":
        settings["folder"] = write_custom(tmp_path / "points")
    datamodule = getattr(data, name)(**settings)
    module = MatchingModule(HNN(core_steps=1, dimensions=datamodule.dimensions))
    trainer = make_trainer(max_steps=2, limit_val_batches=1)
    if name != "PFPascal":
        trainer.fit(module, datamodule)
        assert {"train/loss", "val/accuracy"} <= set(trainer.callback_metrics)
    (test_metrics,) = trainer.test(module, datamodule)
    np.testing.assert_equal([p.pair for p in module.predictions], datamodule.test_pairs())
    assert test_metrics["test/accuracy"] == compute_mean_accuracy(module.predictions)


@pytest.mark.parametrize(
    "limits",
    [
        {"max_epochs": 1, "limit_train_batches": 20},
        {"max_epochs": 4, "limit_train_batches": 5},
        {"max_steps": 20},
        {"max_steps": 20, "max_epochs": 9, "limit_train_batches": 3},
    ],
)
def test_fit_anneals_learning_rate_and_repeats_no_batch(make_trainer, limits):
    recorder = BatchRecorder()
    make_trainer(**limits, callbacks=[recorder]).fit(
        make_small_module(optimizer={"warmup": 0}), Synthetic(**SMALL_DATA)
    )
    assert recorder.rates == pytest.approx(np.linspace(0.01, 0.0005, 20))
    assert len(set(recorder.truths)) == 20


def test_standalone_loader_continues_across_epochs(make_trainer):
    recorder = BatchRecorder()
    datamodule = Synthetic(**SMALL_DATA)
    module = make_small_module()
    trainer = make_trainer(max_epochs=3, limit_train_batches=2, callbacks=[recorder])
    trainer.fit(module, datamodule.train_dataloader(), [datamodule.val_dataloader()] * 2)
    assert len(set(recorder.truths)) == len(module.predictions) == 6


def test_tuner_sets_learning_rate(make_trainer):
    recorder = BatchRecorder()
    module = make_small_module(optimizer={"warmup": 0})
    trainer = make_trainer(max_steps=2, callbacks=[recorder])
    rate = (
        Tuner(trainer)
        .lr_find(module, datamodule=Synthetic(**SMALL_DATA), num_training=30)
        .suggestion()
    )
    trainer.fit(module, Synthetic(**SMALL_DATA))
    assert recorder.rates[0] == rate != 0.01


def test_overfit_batches_repeats_batches(make_trainer):
    recorder = BatchRecorder()
    make_trainer(overfit_batches=2, max_epochs=3, callbacks=[recorder]).fit(
        make_small_module(), Synthetic(**SMALL_DATA)
    )
    assert len(recorder.truths) == 6 and len(set(recorder.truths)) == 2


@pytest.mark.parametrize(("workers", "step"), [(0, 2), (0, 4), (0, 6), (1, 6)])
def test_model_checkpoint_resumes_bit_for_bit(make_trainer, workers, step, tmp_path):
    limits = {"max_epochs": 3, "limit_train_batches": 4}
    uninterrupted = make_small_module()
    resumed = make_small_module()
    checkpoint = ModelCheckpoint(tmp_path, "{step}", every_n_train_steps=2, save_top_k=-1)
    make_trainer(**limits, callbacks=[checkpoint]).fit(uninterrupted, Synthetic(**SMALL_DATA))
    datamodule = Synthetic(**SMALL_DATA, num_workers=workers)
    make_trainer(**limits).fit(resumed, datamodule, ckpt_path=tmp_path / f"step={step}.ckpt")
    torch.testing.assert_close(resumed.state_dict(), uninterrupted.state_dict(), rtol=0, atol=0)


def test_module_accepts_solver_and_plain_lists_of_pairs(make_trainer):
    loader = DataLoader(
        Synthetic(**SMALL_DATA, noise=0).test_pairs(), batch_size=3, collate_fn=list
    )
    assert (
        make_trainer().test(MatchingModule(get_matcher("rrwhm")), loader)[0]["test/accuracy"] == 1
    )
    trainer = make_trainer(max_epochs=2)
    trainer.fit(make_small_module(), loader, loader)
    assert trainer.global_step == 6 and "val/accuracy" in trainer.callback_metrics


def test_module_adds_auxiliary_losses_and_logs_network_metrics(make_trainer):
    module = MatchingModule(Encoded(torch.nn.Linear(2, 4), penalty=100.0))
    trainer = make_trainer(max_steps=1)
    trainer.fit(module, Synthetic(**SMALL_DATA))
    logged = trainer.callback_metrics
    assert 1 < logged["train/loss"] - logged["train/penalty"] < 10 < logged["train/penalty"]
    sizes = [len(pair.source) for pair in Synthetic(**SMALL_DATA).validation_pairs()]
    assert logged["val/points"] == pytest.approx(np.mean(sizes))


def test_load_from_checkpoint_requires_unserialisable_arguments(make_trainer, tmp_path):
    module = MatchingModule(Encoded(torch.nn.Linear(2, 4)), optimizer=torch.optim.Adam)
    trainer = make_trainer(max_steps=1)
    path = tmp_path / "last.ckpt"
    trainer.fit(module, Synthetic(**SMALL_DATA))
    trainer.save_checkpoint(path)
    with pytest.raises(ValueError, match=r"its encoder as an object.*network=\.\.\."):
        MatchingModule.load_from_checkpoint(path)
    loaded = MatchingModule.load_from_checkpoint(path, network=Encoded(torch.nn.Linear(2, 4)))
    torch.testing.assert_close(loaded.state_dict(), module.state_dict())
    with pytest.raises(ValueError, match="pass optimizer= again"):
        make_trainer(max_steps=1).fit(loaded, Synthetic(**SMALL_DATA))


def test_load_from_checkpoint_restores_optimiser_and_runs_no_code(make_trainer, tmp_path):
    class CodeRunningPickle:
        def __reduce__(self):
            return os.mkdir, (str(tmp_path / "marker"),)

    trainer = make_trainer(max_steps=1)
    path = tmp_path / "last.ckpt"
    trainer.fit(
        make_small_module(optimizer={"_target_": "torch.optim.SGD", "momentum": 0.5}),
        Synthetic(**SMALL_DATA),
    )
    trainer.save_checkpoint(path)
    restored_trainer = make_trainer(max_steps=1)
    restored_trainer.fit(MatchingModule.load_from_checkpoint(path), Synthetic(**SMALL_DATA))
    assert restored_trainer.optimizers[0].defaults["momentum"] == 0.5
    stored = torch.load(path)
    for optimizer, message in (
        ({"_target_": "os.mkdir"}, "would call"),
        (CodeRunningPickle(), "damaged"),
    ):
        torch.save(stored | {"hyper_parameters": {"optimizer": optimizer}}, path)
        with pytest.raises(ValueError, match=message):
            MatchingModule.load_from_checkpoint(path)
    with pytest.raises(Exception, match="Weights only"):
        MatchingModule.load_from_checkpoint(path, network=Factored(), weights_only=False)
    assert not (tmp_path / "marker").exists()


DISTRIBUTED_SCRIPT = """
import atexit, pathlib, sys, torch
from pytorch_lightning import Trainer
from hnn_lightning import MatchingModule
from hnn_lightning.data import Synthetic
from hnn_lightning.models import Factored

@atexit.register
def mark_leaked_gloo_thread():  # such a thread can abort the process at exit
    if any("gloo_runloop" in p.read_text() for p in pathlib.Path("/proc/self/task").glob("*/comm")):
        pathlib.Path("leaked_thread").touch()

if __name__ == "__main__":
    devices = int(sys.argv[1])
    strategy = sys.argv[2]
    torch.manual_seed(0)
    module = MatchingModule(Factored(core_steps=1), optimizer={"_target_": "torch.optim.SGD"})
    train = {"inliers": (6, 6), "validation_pairs": 1}
    data = Synthetic(batch_size=4 // devices, inliers=40, test_pairs=25, train=train)
    trainer = Trainer(
        accelerator="cpu", devices=devices, strategy=strategy, max_epochs=2, limit_train_batches=3
    )
    trainer.fit(module, data)
    (logged,) = trainer.test(module, data)
    if trainer.is_global_zero:
        torch.save((module.state_dict(), logged), strategy)
"""


@pytest.mark.slow
def test_two_devices_equal_one_device(tmp_path):
    (tmp_path / "train.py").write_text(DISTRIBUTED_SCRIPT)
    environment = os.environ | {"PYTHONPATH": str(ROOT), "GLOO_SOCKET_IFNAME": "lo"}
    for devices, strategy in ("1", "auto"), ("2", "ddp"), ("2", "ddp_spawn"):
        command = [sys.executable, "train.py", devices, strategy]
        subprocess.run(command, cwd=tmp_path, env=environment, check=True)
        torch.testing.assert_close(torch.load(tmp_path / strategy), torch.load(tmp_path / "auto"))
        assert not (tmp_path / "leaked_thread").exists()
