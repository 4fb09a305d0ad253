"""The schema of a job's settings. Models and data sets validate their arguments themselves."""

from collections.abc import Sequence
from typing import Annotated, Any, Literal, NamedTuple

import pydantic
from pydantic import Field, NonNegativeFloat, NonNegativeInt, PositiveInt

from hnn_lightning.credentials import check_no_credentials, iterate_assignments
from hnn_lightning.features.backbones import Backbone
from hnn_lightning.matchers.pretrained import BUNDLED_WEIGHTS
from hnn_lightning.training.recipe import Recipe
from hnn_lightning.validation import AbsolutePath, StrictModel, Text

# Top-level settings that are passed to the data module or the model.
DATA_KEYS = ("data_dir", "seed", "outliers", "noise")
MODEL_KEYS = ("core_steps",)
# The arguments of the built-in networks that have no effect without features.
FEATURE_KEYS = ("feature_width", "feature_dropout", "feature_hiding")

Tag = Annotated[str, Field(pattern=r"^[\w.:+ -]+$", max_length=64)]  # the length is W&B's limit


def _resolve_bundled_checkpoint(checkpoint: Any) -> Any:
    """Planning substitutes the 3-D weights if the data set is 3-D."""
    return BUNDLED_WEIGHTS[2] if checkpoint == "pretrained" else checkpoint


def _normalise_tags(tags: Any) -> Any:
    """Accept null, a single tag, and tags that Hydra has parsed as numbers."""
    if tags is None:
        return ()
    if not isinstance(tags, list | tuple):
        tags = [tags]
    return tuple(str(tag) if isinstance(tag, int | float) else tag for tag in tags)


def _parse_auto(value: Any) -> Any:
    return None if value == "auto" else value


def _parse_no_backbone(features: Any) -> Any:
    return None if features == {"name": "none"} else features


class WandbSettings(StrictModel):
    """The `wandb` settings: where a job's run is logged, and what it may contain."""

    mode: Literal["auto", "online", "offline", "disabled"]
    project: Annotated[Text, Field(pattern=r"^[^/\\#?%:]+$", max_length=128)]
    entity: Text | None
    group: Text | None
    upload_own_data: bool


class Component(pydantic.BaseModel, extra="allow", frozen=True):
    """A model or a data set: its class, with the constructor's arguments as extra keys."""

    name: Annotated[str, Field(pattern=r"^\w+$")]  # becomes part of a directory name
    target: str = Field(alias="_target_")

    @property
    def arguments(self) -> dict[str, Any]:
        """All keys except `name` and `_target_`."""
        return dict(self.model_extra or {})


class Settings(Recipe):
    """All settings of a job. docs/settings.md explains each."""

    core_steps: PositiveInt | None
    outliers: NonNegativeInt
    noise: NonNegativeFloat | None
    checkpoint: Annotated[
        AbsolutePath | None, pydantic.BeforeValidator(_resolve_bundled_checkpoint)
    ]
    matching_scores: bool = True
    finetune: bool
    data_dir: AbsolutePath | None
    output_dir: AbsolutePath
    tags: Annotated[tuple[Tag, ...], pydantic.BeforeValidator(_normalise_tags)]
    fresh: bool
    debug: bool
    parallel: Annotated[PositiveInt | None, pydantic.BeforeValidator(_parse_auto)]  # None is auto
    workers: NonNegativeInt | None
    wandb: WandbSettings
    features: Annotated[Backbone | None, pydantic.BeforeValidator(_parse_no_backbone)]
    dataset: Component
    test_dataset: Component | None = None
    model: Component

    @pydantic.model_validator(mode="before")
    @classmethod
    def _check_no_credentials(cls, config: Any) -> Any:
        """Runs before the fields' validators, whose errors quote the value."""
        check_no_credentials(iterate_assignments(config))
        return config


class JobRequest(NamedTuple):
    """A job's validated settings, and the command-line overrides that they were composed from."""

    settings: Settings
    overrides: Sequence[str]
