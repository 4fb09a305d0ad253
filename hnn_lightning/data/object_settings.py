"""The settings that all data sets of labelled objects share."""

from typing import Annotated, Any, ClassVar, Literal, Self

from pydantic import BeforeValidator, Field, PositiveInt, model_validator

from hnn_lightning.data.module import DataSettings, SourceOutliers, Split, TrainingDraws
from hnn_lightning.validation import Counts, Degrees, Fraction, PointCounts, SetCount, Text

VALIDATION_HOLDOUT = 0.2  # the default fraction of training objects, if validation needs some


def _wrap_scalar(names: Any) -> Any:
    return [names] if isinstance(names, str | int) else names


ClassNames = Annotated[tuple[Text, ...], BeforeValidator(_wrap_scalar), Field(min_length=1)] | None
Holdout = Annotated[float, Field(ge=0, lt=1)]
Protocol = Literal["intersection", "unfiltered"]
PairCount = PositiveInt | Literal["all"]


class ObjectDraws(TrainingDraws):
    """The settings of training pairs of objects.

    Args:
        classes: The classes to train on; by default all.
        outliers, source_outliers: The ranges of the target's and the source's outlier counts.
        most_inliers: The range of a random limit, to which common landmarks are subsampled.
        holdout: The fraction of each class's training objects that is held out for validation.
            None means 0.2 with split="validation" or if a validation metric is monitored, and
            otherwise the data set's `default_holdout`.
        rotation: The maximum rotation of the target, in degrees.
        unfiltered: The fraction of pairs that keep the landmarks that only one object has. None
            follows `protocol`. Between 0 and 1, one training run serves both protocols.
    """

    classes: ClassNames = None
    outliers: Counts = (0, 0)
    source_outliers: Counts = (0, 0)
    most_inliers: PointCounts | None = None
    holdout: Holdout | None = None
    rotation: Degrees = 0.0
    unfiltered: Fraction | None = None


class ObjectSettings(DataSettings):
    """The keyword arguments of every data set of labelled objects.

    Args:
        data_dir: The directory that holds the data, which is downloaded on first use.
        outliers, noise: The outlier count of a test target, and its noise in RMS radii.
        source_outliers: The outlier count of a test source, or "same".
        classes: The classes to test on; by default all. `train.classes` is independent.
        protocol: "intersection" keeps the landmarks that both objects have, and "unfiltered" all.
        test_pairs: The number of test pairs per class, or "all".
        rotation: The maximum rotation of a test target, in degrees; 180 allows any rotation.
        sets: If above 2, the number of objects that `match_many` matches jointly.
        self_pairs: A test object may be paired with itself, as in the paper's protocol.
        split: "test", or "validation" to test on held-out objects.
        train: The settings of the training pairs.
    """

    default_holdout: ClassVar[float] = 0.0
    has_validation_split: ClassVar[bool] = False  # if true, no training object is held out

    classes: ClassNames = None
    protocol: Protocol | None = None
    source_outliers: SourceOutliers = 0
    test_pairs: PairCount = 1000
    rotation: Degrees = 0.0
    sets: SetCount = 2
    self_pairs: bool = False
    split: Split = "test"
    train: ObjectDraws = ObjectDraws()

    @model_validator(mode="before")
    @classmethod
    def _set_training_defaults(cls, values: dict[str, Any]) -> dict[str, Any]:
        train = values.get("train", {})
        if not isinstance(train, dict | ObjectDraws):
            return values
        train = dict(train)
        if train.get("holdout") is None:
            is_tuning = values.get("split") == "validation" and not cls.has_validation_split
            train["holdout"] = VALIDATION_HOLDOUT if is_tuning else cls.default_holdout
        protocol = values.get("protocol", cls.model_fields["protocol"].default)
        if train.get("unfiltered") is None and protocol:
            train["unfiltered"] = float(protocol == "unfiltered")
        return {**values, "train": train}

    @model_validator(mode="after")
    def _check_consistency(self) -> Self:
        if self.has_validation_split and self.train.holdout:
            raise ValueError(
                f"the data set has a validation split: expected train.holdout=0, "
                f"got {self.train.holdout}"
            )
        if self.split == "validation" and not (self.train.holdout or self.has_validation_split):
            raise ValueError("split=validation needs dataset.train.holdout above 0")
        if self.split == "validation" and self.self_pairs:
            raise ValueError("self_pairs is for test pairs, not for split=validation")
        if self.sets > 2 and (self.self_pairs or self.test_pairs == "all"):
            raise ValueError(f"self_pairs and test_pairs=all need sets=2, got sets={self.sets}")
        if self.sets > 2 and self.source_outliers:
            raise ValueError(
                f"with sets={self.sets}, outliers applies to every set: expected "
                f"source_outliers=0, got {self.source_outliers}"
            )
        return self
