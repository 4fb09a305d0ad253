"""The settings of a training run, other than the network's and the data's."""

from collections.abc import Mapping
from typing import Annotated, Any, Literal, Self

import pydantic
from pydantic import Field, NonNegativeFloat, PositiveFloat, PositiveInt

from hnn_lightning.targets import TARGET
from hnn_lightning.validation import Seed, SettingError, StrictModel

LossName = Literal["bce", "cross_entropy", "focal", "symmetric_cross_entropy"]


class ReplaceableSettings(StrictModel, extra="allow"):
    """Settings of a built-in component. With a `_target_`, extra keys are its arguments."""

    target: str | None = Field(default=None, alias="_target_")

    @pydantic.model_validator(mode="after")
    def _reject_extras_without_target(self) -> Self:
        if self.model_extra and not self.target:
            raise SettingError(min(self.model_extra), known=type(self).model_fields)
        return self

    @property
    def call(self) -> dict[str, Any]:
        """The target and its arguments, for `instantiate_config`."""
        return {TARGET: self.target, **(self.model_extra or {})}


class LossSettings(ReplaceableSettings):
    """A built-in loss, or a `_target_` with its arguments. A string is short for its `name`."""

    name: LossName = "cross_entropy"

    @pydantic.model_validator(mode="before")
    @classmethod
    def _expand_name(cls, settings: Any) -> Any:
        return settings if isinstance(settings, Mapping) else {"name": settings}

    @pydantic.model_serializer
    def get_config(self) -> Any:
        """Return the `_target_` and its arguments, or else the name, as `make_criterion` takes."""
        return self.call if self.target else self.name


class OptimizerSettings(ReplaceableSettings):
    """The optimiser and the built-in schedule. docs/settings.md explains each field."""

    name: Literal["amsgrad", "adamw", "muon"] = "muon"
    learning_rate: PositiveFloat = 0.01
    weight_decay: NonNegativeFloat = 0.01
    warmup: Annotated[float, Field(ge=0, le=1)] = 0.03
    anneal: bool = True
    decay: Annotated[float, Field(gt=0, le=1)] = 1.0
    decay_every: PositiveInt = 10000

    @pydantic.model_validator(mode="before")
    @classmethod
    def _reject_lr_without_target(cls, settings: Any) -> Any:
        """`lr` is torch's name for `learning_rate`, and too dissimilar to be suggested."""
        if isinstance(settings, Mapping) and "lr" in settings and not settings.get(TARGET):
            raise SettingError("lr", f" needs optimizer.{TARGET}: use optimizer.learning_rate")
        return settings


class SchedulerSettings(ReplaceableSettings):
    """A scheduler that replaces the built-in schedule, if there is a `_target_`."""

    interval: Literal["step", "epoch"] = "step"
    monitor: str = "val/accuracy"  # for ReduceLROnPlateau, which steps after each validation


class TrainerSettings(StrictModel, extra="allow"):
    """Arguments of Lightning's Trainer, under the same names. Extra keys are passed on."""

    max_steps: Annotated[int, Field(ge=-1)]
    accelerator: Literal["auto", "cpu", "gpu", "cuda"]
    devices: PositiveInt
    num_nodes: PositiveInt
    precision: Literal["32-true", "64-true", "bf16-mixed", "16-mixed", 32, 64]
    gradient_clip_val: NonNegativeFloat | None
    accumulate_grad_batches: PositiveInt
    val_check_interval: PositiveInt | Annotated[float, Field(gt=0, le=1)]
    log_every_n_steps: PositiveInt
    enable_progress_bar: bool

    @pydantic.model_validator(mode="after")
    def _check_duration(self) -> Self:
        max_epochs = getattr(self, "max_epochs", None)
        is_unbounded = self.max_steps < 0 and max_epochs in (None, -1)
        if is_unbounded or 0 in (self.max_steps, max_epochs):
            raise SettingError("max_steps", " or trainer.max_epochs must be above 0, and neither 0")
        return self

    @property
    def world_size(self) -> int:
        """The number of processes."""
        return self.devices * self.num_nodes


def _index_by_name(group: Any) -> Any:
    """Return a group's configs by name, without null entries. A lone config gets its class name."""
    if not isinstance(group, dict):
        return {} if group is None else group
    if TARGET in group:
        return {str(group[TARGET]).rpartition(".")[2]: group}
    for name, entry in group.items():
        has_target = isinstance(entry, dict) and isinstance(entry.get(TARGET), str)
        if entry is not None and not has_target:
            raise SettingError(name, f" needs a {TARGET}: select it from its group, or give one")
    return {name: entry for name, entry in group.items() if entry}


TargetGroup = Annotated[dict[str, dict[str, Any]], pydantic.BeforeValidator(_index_by_name)]


class Recipe(StrictModel):
    """How a job trains. docs/settings.md explains each field."""

    seed: Seed
    batch_size: PositiveInt
    loss: LossSettings
    optimizer: OptimizerSettings
    scheduler: SchedulerSettings
    trainer: TrainerSettings
    callbacks: TargetGroup
    logger: TargetGroup
    checkpoint_seconds: NonNegativeFloat
    compile: bool | Literal["inductor", "cudagraphs", "aot_eager"] = False
