import pytest
import torch

from hnn_lightning.training.muon import Muon
from hnn_lightning.training.optimizers import compute_rate_factor, make_optimizer
from hnn_lightning.training.recipe import OptimizerSettings

PAPER_SETTINGS = OptimizerSettings(
    name="amsgrad",
    learning_rate=1e-3,
    weight_decay=0,
    warmup=0,
    anneal=False,
    decay=0.96,
    decay_every=10000,
)


def test_paper_settings_give_amsgrad_with_step_decay():
    factors = [
        compute_rate_factor(PAPER_SETTINGS, step, 100000) for step in (0, 9999, 10000, 25000)
    ]
    assert factors == pytest.approx([1, 1, 0.96, 0.96**2])
    assert make_optimizer(torch.nn.Linear(1, 1).parameters(), PAPER_SETTINGS).defaults["amsgrad"]


def test_rate_factor_warms_up_and_anneals():
    settings = PAPER_SETTINGS.model_copy(update={"warmup": 0.09, "anneal": True})
    factors = [compute_rate_factor(settings, step, 100) for step in (0, 9, 99)]
    assert factors == pytest.approx([0.1, 0.91, 0.01])


@pytest.mark.skipif(not hasattr(torch.optim, "Muon"), reason="torch.optim.Muon is unavailable")
def test_muon_matches_torch_muon_and_adam():
    torch.manual_seed(0)
    initial_values = [torch.randn(shape) for shape in ((8, 20), (30, 8), (5, 5), (7,), (1, 9))]
    parameters = [value.clone().requires_grad_() for value in initial_values]
    references = [value.clone().requires_grad_() for value in initial_values]
    optimizers = [
        Muon(parameters, 0.01, 0.1),
        torch.optim.Muon(references[:3], 0.01, 0.1, momentum=0.9, adjust_lr_fn="match_rms_adamw"),
        torch.optim.Adam(references[3:], 0.01, betas=(0.9, 0.99)),
    ]
    for _ in range(5):
        for actual, expected in zip(parameters, references, strict=True):
            actual.grad = torch.randn_like(actual)
            expected.grad = actual.grad.clone()
        for optimizer in optimizers:
            optimizer.step()
    for actual, expected, initial in zip(parameters, references, initial_values, strict=True):
        assert (actual - expected).norm() < 0.03 * (
            expected - initial
        ).norm()  # torch's uses bfloat16
