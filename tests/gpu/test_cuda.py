"""Every CUDA path against the CPU's results. `make test-gpu` runs these."""

import copy
import sys

import numpy as np
import pytest
import torch
from PIL import Image

from hnn_lightning import match_batch
from hnn_lightning.data import Shapes
from hnn_lightning.features.backbones import Backbone
from hnn_lightning.training.losses import LOSSES
from tests.support.devices import NETWORKS, compute_loss, make_network_and_pairs
from tests.support.program import (
    FAULTY,
    KILLABLE,
    ROOT,
    list_training_directories,
    read_csv,
    read_results,
    read_training_weights,
    run_program,
)

pytestmark = pytest.mark.cuda

ON_GPU = "trainer.accelerator=auto", "wandb.mode=disabled"
SMOOTH = "optimizer.name=adamw", "optimizer.learning_rate=1e-4", "dataset.train.inliers=[6,6]"


def flatten_gradients(network):
    return torch.cat([p.grad.flatten().cpu() for p in network.parameters() if p.grad is not None])


@pytest.mark.parametrize("dtype", [torch.float64, torch.float32, torch.bfloat16, torch.float16])
@pytest.mark.parametrize("name", NETWORKS)
def test_loss_and_gradient_equal_cpu(name, dtype):
    expected, pairs = make_network_and_pairs(name)
    expected.to(torch.promote_types(dtype, torch.float32))
    network = copy.deepcopy(expected).cuda()
    is_mixed = dtype.itemsize == 2
    for criterion in LOSSES.values():
        with torch.autocast("cuda", dtype if is_mixed else None, is_mixed):
            loss = compute_loss(network, pairs, criterion)
        loss.backward()
        (reference := compute_loss(expected, pairs, criterion)).backward()
        torch.testing.assert_close(loss.cpu(), reference, rtol=0.1 if is_mixed else 1e-3, atol=0)
    cosine = torch.cosine_similarity(flatten_gradients(network), flatten_gradients(expected), 0)
    assert cosine > (0.8 if is_mixed else 0.999)


@pytest.mark.parametrize("name", NETWORKS)
def test_network_soft_matching_equals_cpu(name):
    network, pairs = make_network_and_pairs(name)
    sets = [[pair.sets[side] for pair in pairs] for side in (0, 1)]
    expected = match_batch(*sets, network)
    actual = match_batch(*sets, network, device="cuda")
    for gpu_match, cpu_match in zip(actual, expected, strict=True):
        np.testing.assert_allclose(gpu_match.soft, cpu_match.soft, atol=2e-3)


@pytest.mark.parametrize("with_features", [False, True])
@pytest.mark.parametrize("dimensions", [2, 3])
def test_bundled_matcher_equals_cpu(dimensions, with_features):
    pairs = Shapes(dimensions=dimensions, test_pairs=8).test_pairs()
    rng = np.random.default_rng(0)
    sets = [[torch.tensor(pair.sets[side].points).cuda() for pair in pairs] for side in (0, 1)]
    target_features = [rng.normal(size=(len(pair.target), 4)) for pair in pairs]
    source_features = [
        features[pair.truth] + rng.normal(size=(len(pair.source), 4))
        for features, pair in zip(target_features, pairs, strict=True)
    ]
    features = (source_features, target_features) if with_features else None
    actual, expected = (match_batch(*sets, features=features, device=d) for d in ("cuda", "cpu"))
    for gpu_match, cpu_match in zip(actual, expected, strict=True):
        np.testing.assert_allclose(gpu_match.soft, cpu_match.soft, atol=0.02)


def test_descriptor_grid_equals_cpu(tiny_backbone):
    image = Image.fromarray(np.random.default_rng(0).integers(0, 256, (60, 90, 3), np.uint8))
    actual, expected = (Backbone(**tiny_backbone).compute_grid(image, d) for d in ("cuda", "cpu"))
    np.testing.assert_allclose(actual, expected, atol=0.02)


@pytest.fixture(scope="module")
def cpu_weights(tmp_path_factory):
    run_program(
        output_directory := tmp_path_factory.mktemp("cpu"),
        *SMOOTH,
        "batch_size=24",
        "wandb.mode=disabled",
    )
    return read_training_weights(list_training_directories(output_directory)[0])


def assert_weights_close(output_directory, expected, processes=1):
    (result,) = read_results(output_directory).values()
    assert result["hardware"]["device"] == torch.cuda.get_device_name()
    assert result["hardware"]["processes"] == processes
    # Adam takes a whole step even on a gradient that is rounding error.
    actual = read_training_weights(list_training_directories(output_directory)[0])
    differences = torch.cat([(actual[key] - expected[key]).abs().flatten() for key in expected])
    assert differences.quantile(0.9) < 3e-5


def test_job_resumes_after_kill(cpu_weights, tmp_path):
    overrides = *ON_GPU, *SMOOTH, FAULTY, "batch_size=24", "checkpoint_seconds=0", "workers=2"
    run_program(tmp_path, *overrides, env={"FAULTS": '{"2": "killed"}'}, code=1)
    assert "resuming at step 3" in run_program(tmp_path, *overrides)
    assert_weights_close(tmp_path, cpu_weights)


@pytest.mark.parametrize(
    "overrides",
    [
        (),
        ("model=factored",),
        ("trainer.accumulate_grad_batches=2",),
        ("trainer.precision=16-mixed",),
        ("model=factored", "trainer.precision=bf16-mixed"),
        ("model=transformer", "model.width=16"),
        ("model=factored", "dataset.dimensions=3"),
    ],
    ids=" ".join,
)
def test_compiled_job_resumes_and_equals_eager(overrides, tmp_path):
    overrides += (*ON_GPU, KILLABLE, "core_steps=1", "optimizer.learning_rate=1e-3", "workers=1")
    overrides += ("trainer.max_steps=10", "checkpoint_seconds=0")
    run_program(tmp_path / "eager", *overrides, "compile=false")
    run_program(tmp_path / "compiled", *overrides, "compile=true", env={"KILL_STEP": "5"}, code=1)
    assert "resuming at step" in run_program(tmp_path / "compiled", *overrides, "compile=true")
    expected, actual = (
        [float(row["loss"]) for row in read_csv(training / "history.csv")]
        for name in ("eager", "compiled")
        for training in list_training_directories(tmp_path / name)
    )
    is_mixed = any("mixed" in override for override in overrides)
    np.testing.assert_allclose(actual, expected, rtol=0.03 if is_mixed else 1e-3)


def test_job_starts_after_cuda_initialisation(cpu_weights, tmp_path):
    """Counting MIG slices initialises CUDA, and so does importing some libraries."""
    start = "import torch; torch.cuda.init(); from hnn_lightning.cli.run import main; main()"
    run_program(
        tmp_path,
        *ON_GPU,
        *SMOOTH,
        "batch_size=24",
        "workers=1",
        start=(sys.executable, "-c", start),
    )
    assert_weights_close(tmp_path, cpu_weights)


@pytest.mark.parametrize(("by_torchrun", "compile"), [(False, False), (True, False), (True, True)])
def test_job_trains_on_all_gpus(cpu_weights, by_torchrun, compile, tmp_path):
    count = max(k for k in (1, 2, 3, 4, 6, 8) if k <= torch.cuda.device_count())
    if count == 1 and not by_torchrun:
        pytest.skip("needs several GPUs")
    torchrun = "-m", "torch.distributed.run", "--standalone", f"--nproc-per-node={count}"
    start = sys.executable, *(torchrun if by_torchrun else ()), ROOT / "run.py"
    overrides = *ON_GPU, *SMOOTH, f"batch_size={24 // count}", f"trainer.devices={count}"
    run_program(tmp_path, *overrides, f"compile={compile}", start=start)
    assert_weights_close(tmp_path, cpu_weights, count)


def test_parallel_mixed_precision_jobs_need_no_compiler(tmp_path):
    overrides = "-m", "model=hnn,factored,rrwhm", "trainer.precision=16-mixed,bf16-mixed"
    jobs = f"parallel={torch.cuda.device_count() + 3}"
    run_program(
        tmp_path,
        *overrides,
        jobs,
        *ON_GPU,
        env={"CC": "/bin/false", "TRITON_CACHE_DIR": str(tmp_path)},
    )
    for directory, result in read_results(tmp_path).items():
        assert (result["hardware"]["device"] == "cpu") == (
            result["config"]["model"]["name"] == "rrwhm"
        )
        assert len(read_csv(directory / "pairs.csv")) == 7
