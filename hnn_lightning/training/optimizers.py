"""The optimisers, and the learning rate schedule."""

import functools
import math
from collections.abc import Iterable

from torch import Tensor
from torch.optim import AdamW, Optimizer
from torch.optim.lr_scheduler import LambdaLR, LRScheduler

from hnn_lightning.targets import accepts_any_keyword, import_target, instantiate_config
from hnn_lightning.training.muon import Muon
from hnn_lightning.training.recipe import OptimizerSettings, SchedulerSettings


def make_optimizer(parameters: Iterable[Tensor], settings: OptimizerSettings) -> Optimizer:
    """Return the optimiser that the `_target_` of `settings` names, or else their `name`."""
    learning_rate = settings.learning_rate
    weight_decay = settings.weight_decay
    if settings.target:
        config = {"lr": learning_rate} | settings.call
        if accepts_any_keyword(import_target(settings.target)):
            config.setdefault("weight_decay", weight_decay)
        return instantiate_config(config, parameters, weight_decay=weight_decay)
    if settings.name == "muon":
        return Muon(parameters, learning_rate, weight_decay)
    amsgrad = settings.name == "amsgrad"
    return AdamW(
        parameters, learning_rate, weight_decay=weight_decay, amsgrad=amsgrad, foreach=True
    )


def make_scheduler(optimizer: Optimizer, settings: SchedulerSettings) -> LRScheduler:
    """Return the scheduler that `_target_` names. Nested `schedulers` get the optimiser too."""
    config = settings.call
    if "schedulers" in config:
        config["schedulers"] = [
            instantiate_config(inner, optimizer) for inner in config["schedulers"]
        ]
    # ReduceLROnPlateau defaults to mode="min", which treats a rising accuracy as a plateau.
    is_maximised = settings.monitor.endswith(("accuracy", "precision", "f1"))
    is_plateau = str(settings.target).endswith("ReduceLROnPlateau")
    defaults = {"mode": "max"} if is_maximised and is_plateau else {}
    return instantiate_config(config, optimizer, **defaults)


def make_builtin_scheduler(
    optimizer: Optimizer, settings: OptimizerSettings, steps: float
) -> LambdaLR:
    """Return the warm-up, annealing and decay of `settings`, for a run of `steps` steps."""
    return LambdaLR(optimizer, functools.partial(compute_rate_factor, settings, steps=steps))


def compute_rate_factor(settings: OptimizerSettings, step: int, steps: float) -> float:
    """Return the fraction of the learning rate in use at `step` of `steps`."""
    factor = settings.decay ** (step // settings.decay_every)
    if math.isinf(steps):  # warm-up and annealing are fractions of a finite run
        return factor
    warmup = min(1.0, (step + 1) / (settings.warmup * steps + 1))
    annealing = max(0.0, 1 - step / steps) if settings.anneal else 1.0
    return warmup * annealing * factor
