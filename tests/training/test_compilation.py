"""Padding to static shapes, and the compiled training step, against the eager one."""

import pytest
import torch
from pytorch_lightning import Trainer
from torch._dynamo.testing import CompileCounter
from torch._dynamo.utils import counters

from hnn_lightning import MatchingModule
from hnn_lightning.data import Synthetic
from hnn_lightning.models import HNN, Factored, Transformer
from hnn_lightning.training.batch import TrainingBatch
from hnn_lightning.training.compilation import StepCompiler
from hnn_lightning.training.losses import LOSSES
from tests.support.devices import NATIVE_NETWORKS, make_network_and_pairs
from tests.support.networks import to_double
from tests.support.program import (
    KILLABLE,
    list_training_directories,
    read_training_weights,
    run_program,
)

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning", "ignore::FutureWarning")

PADDED_NETWORKS = [name for name in NATIVE_NETWORKS if name.startswith("hnn")]
PADDED_NETWORKS += ["factored", "factored partial", "factored with features"]
SMALL_NETWORKS = {
    "hnn": lambda: HNN(core_steps=1, triangles_per_point=1, neighbours_per_point=1),
    "factored": lambda: Factored(core_steps=1, width=8),
    "transformer": lambda: Transformer(core_steps=1, width=8, label_count=3),
}


@pytest.fixture(autouse=True)
def reset_compiler():
    torch.compiler.reset()
    counters.clear()


def train_module(name, steps, **arguments):
    torch.manual_seed(0)
    module = MatchingModule(SMALL_NETWORKS[name](), **arguments)
    disabled = "logger", "enable_checkpointing", "enable_progress_bar", "enable_model_summary"
    trainer = Trainer(
        max_steps=steps, limit_val_batches=0, accelerator="cpu", **dict.fromkeys(disabled, False)
    )
    trainer.fit(module, Synthetic(batch_size=2, train={"inliers": (4, 9), "outliers": (0, 5)}))
    return torch.nn.utils.parameters_to_vector(module.parameters()).detach()


@pytest.mark.parametrize("name", PADDED_NETWORKS)
def test_pad_batch_keeps_every_loss_and_gradient(name):
    network, pairs = make_network_and_pairs(name)
    network.double()
    compiler = StepCompiler(network, "eager")
    compiler.fit_sizes([TrainingBatch.from_pairs(network, pairs[:1])])
    batch = TrainingBatch.from_pairs(network, pairs)
    padded = compiler.pad_batch(batch)
    assert padded.mask.shape[1] > batch.mask.shape[1] and padded.mask.shape[2] > batch.mask.shape[2]
    for criterion in LOSSES.values():
        losses = [network.loss(*to_double(inputs), criterion) for inputs in (batch, padded)]
        gradients = [
            torch.autograd.grad(loss, list(network.parameters()), materialize_grads=True)
            for loss in losses
        ]
        torch.testing.assert_close(*losses)
        torch.testing.assert_close(*gradients, rtol=1e-4, atol=1e-6)


@pytest.mark.slow
@pytest.mark.parametrize("name", SMALL_NETWORKS)
def test_training_step_compiles_few_graphs_without_break(name, monkeypatch):
    backend = CompileCounter()
    compile_function = torch.compile
    monkeypatch.setattr(
        torch, "compile", lambda f, **options: compile_function(f, **options | {"backend": backend})
    )
    train_module(name, 200, compile=True)
    assert not counters["graph_break"]
    assert 2 <= backend.frame_count <= 4  # at least the loss and the optimiser


@pytest.mark.slow
@pytest.mark.parametrize(
    ("name", "backend"), [("hnn", "aot_eager"), ("transformer", "aot_eager"), ("factored", True)]
)
def test_compiled_training_equals_eager(name, backend):
    optimizer = {"learning_rate": 1e-3}
    expected = train_module(name, 5, optimizer=optimizer)
    actual = train_module(name, 5, optimizer=optimizer, compile=backend)
    assert counters["stats"]["unique_graphs"] >= 2
    # Adam takes a whole step even on a gradient that is rounding error.
    assert (actual - expected).abs().quantile(0.9) < 1e-5


@pytest.mark.slow
def test_compiled_job_resumes_with_ddp_and_mixed_precision(tmp_path):
    overrides = (
        *("compile=aot_eager", "trainer.devices=2", "trainer.precision=bf16-mixed", KILLABLE),
        *("core_steps=1", "checkpoint_seconds=0", "wandb.mode=disabled"),
    )
    run_program(tmp_path / "unbroken", *overrides)
    run_program(tmp_path / "resumed", *overrides, env={"KILL_STEP": "3"}, code=1)
    assert "resuming at step" in run_program(tmp_path / "resumed", *overrides)
    expected, actual = (
        read_training_weights(list_training_directories(tmp_path / name)[0])
        for name in ("unbroken", "resumed")
    )
    torch.testing.assert_close(actual, expected, rtol=0, atol=0)
