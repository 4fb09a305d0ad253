"""The CMU house: 111 frames of a rotating toy house, with 30 landmarks in each."""

import functools
from pathlib import Path
from typing import Annotated, Self

import numpy as np
from pydantic import Field, model_validator

from hnn_lightning.arrays import Points
from hnn_lightning.core.pairs import Assumptions, PointPair, PointSet
from hnn_lightning.data.distortions import Augmentation, add_noise, shuffled_pair
from hnn_lightning.data.download import Download, fetch_directory, require_files
from hnn_lightning.data.module import (
    DataSettings,
    SourceOutliers,
    Split,
    TrainableData,
    TrainingDraws,
)
from hnn_lightning.errors import translate_read_errors
from hnn_lightning.validation import Range

FRAME_COUNT = 111
LANDMARK_COUNT = 30
TRAINING_STRIDE = 5  # every fifth frame is a training frame
HELD_OUT_FRAMES = range(10, FRAME_COUNT, 25)  # 5 of 23 training frames, if validation is monitored
ARCHIVE = Download(
    "house.tar.gz", "eeee7bbffed9b6a34c712f129e09056c", ("https://www.tiberiocaetano.com/data/",)
)

SetSize = Annotated[int, Field(ge=3, le=LANDMARK_COUNT)]


class HouseDraws(TrainingDraws):
    """The settings of the house's training pairs. Each set's size is drawn from its range."""

    source_points: Range[SetSize] = (8, 20)
    target_points: Range[SetSize] = (15, 25)
    augment: Augmentation = Augmentation(rotation=2, stretch=0.02)

    @model_validator(mode="after")
    def _check_size_ranges(self) -> Self:
        if self.source_points[1] > self.target_points[1]:
            raise ValueError(
                f"source_points={list(self.source_points)} cannot reach higher than "
                f"target_points={list(self.target_points)}"
            )
        return self


class HouseSettings(DataSettings):
    """The keyword arguments of `House`."""

    outliers: Annotated[int, Field(ge=0, le=LANDMARK_COUNT - 3)] = 0
    source_outliers: SourceOutliers = 0
    gap: Annotated[int, Field(ge=1, lt=FRAME_COUNT)] = 50
    split: Split = "test"
    train: HouseDraws = HouseDraws()

    @model_validator(mode="after")
    def _check_test_condition(self) -> Self:
        if self.split == "validation" and self.gap % TRAINING_STRIDE:
            raise ValueError(
                f"split=validation needs a gap that is a multiple of {TRAINING_STRIDE}, "
                f"got {self.gap}"
            )
        if self.outliers + self.source_outlier_count > LANDMARK_COUNT - 3:
            raise ValueError(
                f"outliers + source_outliers: expected at most {LANDMARK_COUNT - 3}, to leave 3 "
                f"common landmarks, got {self.outliers + self.source_outlier_count}"
            )
        return self


class House(TrainableData[HouseSettings]):
    """The CMU house: 111 frames of a rotating toy house, with 30 landmarks in each.

    Training pairs come from every fifth frame. The test pairs are all frames `gap` apart.

    Args:
        data_dir: The directory that holds the data, which is downloaded on first use.
        gap: The number of frames from a test source to its target.
        outliers: The number of landmarks, of the 30, that are removed from a test source.
        source_outliers: The number that are removed from a test target, or "same".
        noise: The noise on a test target, in RMS radii.
        split: "test", or "validation" to test on the training frames alone.
        train: The settings of the training pairs: the fields of `HouseDraws`.
    """

    Settings = HouseSettings
    assumptions = Assumptions(upright=True, match_all=True)
    y_down = True
    is_validation_held_out = False

    def prepare_data(self) -> None:
        """Download the data set, unless it is in `data_dir` already."""
        fetch_directory(self.settings.data_dir, "house", [ARCHIVE], archive_root="house")

    def files(self) -> list[Path]:
        """Return each frame's files, or raise a UserError if one is missing."""
        directory = self.settings.data_dir / "house" / "houses"
        paths = [directory / f"house{index + 1}" for index in range(FRAME_COUNT)]
        return require_files(paths + (self.images() if self.backbone else []))

    def images(self) -> list[Path]:
        """Return each frame's image file."""
        return [self._get_image_path(index) for index in range(FRAME_COUNT)]

    @functools.cached_property
    def frames(self) -> list[Points]:
        """Each frame's (30, 2) landmarks, in the same order in all frames."""
        return [read_frame(path) for path in self.files()[:FRAME_COUNT]]

    def _enable_holdout(self) -> None:
        self.is_validation_held_out = True

    def draw(self, rng: np.random.Generator, validation: bool) -> PointPair:
        """Draw two training frames, with a subset of the target's landmarks in the source."""
        train = self.settings.train
        frame_indices = np.arange(0, FRAME_COUNT, TRAINING_STRIDE)
        if self.is_validation_held_out:
            frame_indices = frame_indices[np.isin(frame_indices, HELD_OUT_FRAMES) == validation]
        source_index, target_index = rng.choice(frame_indices, 2, replace=False)
        source_size = int(rng.integers(*train.source_points, endpoint=True))
        min_size, max_size = train.target_points
        target_size = rng.integers(max(source_size, min_size), max_size, endpoint=True)
        rows = rng.permutation(LANDMARK_COUNT)[:target_size]
        source = self._make_point_set(source_index, self.frames[source_index][rows[:source_size]])
        target = self._make_point_set(target_index, self.frames[target_index][rows])
        return shuffled_pair(source, target, rng, "house")

    def test_pairs(self) -> list[PointPair]:
        """Return a pair for every two frames of the split that are `gap` apart."""
        settings = self.settings
        stride = TRAINING_STRIDE if settings.split == "validation" else 1
        source_size = LANDMARK_COUNT - settings.outliers
        inlier_count = source_size - settings.source_outlier_count
        assumptions = settings.filter_assumptions(self.assumptions)
        pairs = []
        for source_index in range(0, FRAME_COUNT - settings.gap, stride):
            target_index = source_index + settings.gap
            rng = self.test_rng(source_index)
            source = self._make_point_set(source_index, self.frames[source_index][:source_size])
            points = np.delete(self.frames[target_index], range(inlier_count, source_size), axis=0)
            target = self._make_point_set(target_index, add_noise(points, settings.noise, rng))
            pair = shuffled_pair(source, target, rng, "house", common=inlier_count)
            pairs.append(pair._replace(assumptions=assumptions))
        return pairs

    def _get_image_path(self, frame_index: int) -> Path:
        return self.settings.data_dir / f"house/images/house.seq{frame_index}.png"

    def _make_point_set(self, frame_index: int, points: Points) -> PointSet:
        image = self._get_image_path(frame_index)
        return PointSet(points, image=image, name=image.stem)

    def largest_training_pair(self) -> tuple[int, int]:
        """Return the maximum source and target sizes of a training pair."""
        return self.settings.train.source_points[1], self.settings.train.target_points[1]

    def largest_test_pair(self) -> tuple[int, int]:
        """Return the source and target sizes, which are the same for all test pairs."""
        settings = self.settings
        return LANDMARK_COUNT - settings.outliers, LANDMARK_COUNT - settings.source_outlier_count


def read_frame(path: Path) -> Points:
    """Return a frame's (30, 2) landmarks, or raise a UserError that names the file."""
    with translate_read_errors(path):
        lines = path.read_text(encoding="utf-8-sig").splitlines()
        points = np.array([line.split() for line in lines if line.strip()], dtype=float)
        if points.shape != (LANDMARK_COUNT, 2) or not np.isfinite(points).all():
            raise ValueError(f"expected {LANDMARK_COUNT} lines of finite x and y")
    return points
