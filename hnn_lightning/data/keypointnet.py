"""The chairs of KeypointNet (You et al., 2020): 8 to 17 keypoints in 3-D, in the official split."""

import functools
import json
from pathlib import Path

from hnn_lightning.core.inputs import as_points
from hnn_lightning.core.pairs import Assumptions, PointSet
from hnn_lightning.data.distortions import Augmentation
from hnn_lightning.data.download import Download, fetch_directory, require_files
from hnn_lightning.data.object_settings import ObjectDraws, ObjectSettings
from hnn_lightning.data.object_splits import ObjectsByClass
from hnn_lightning.data.objects import ObjectData
from hnn_lightning.errors import translate_read_errors

DIRECTORY_NAME = "KeypointNet"
CATEGORY = "chair"
CLASS_ID = "03001627"  # the ShapeNet id of chairs
BASE_URL = (
    "https://raw.githubusercontent.com/qq456cvb/KeypointNet/"
    "d8c97eb8ce1a35b5df2724716b8a47b6216343f3/"
)
DOWNLOADS = (
    Download("annotations/chair.json", "c00622033032e10dcd20cf83e78508cc", (BASE_URL,)),
    Download("splits/train.txt", "b07be78b20b24a746793e5612959fa06", (BASE_URL,)),
    Download("splits/val.txt", "4d7aabd48b3f6dd7ed64b35e67a546f3", (BASE_URL,)),
    Download("splits/test.txt", "f3c04b5c10c0c4385dfef3a4c76bb597", (BASE_URL,)),
)


class KeypointNetDraws(ObjectDraws):
    """The settings of the chairs' training pairs."""

    augment: Augmentation = Augmentation(rotation=5, stretch=0.05, jitter=0.01)


class KeypointNetSettings(ObjectSettings):
    """The keyword arguments of `KeypointNet`."""

    train: KeypointNetDraws = KeypointNetDraws()


class KeypointNet(ObjectData[KeypointNetSettings]):
    """Keypoints of 999 chairs in one canonical pose. A pair has the keypoints common to both.

    The arguments are those of `ObjectSettings`. Validation uses the official list, not `holdout`.
    """

    Settings = KeypointNetSettings
    assumptions = Assumptions(upright=True, match_all=True)
    dimensions = 3
    max_landmark_count = 17

    def prepare_data(self) -> None:
        """Download the annotations and the split, unless they are in `data_dir` already."""
        fetch_directory(self.settings.data_dir, DIRECTORY_NAME, DOWNLOADS)

    def files(self) -> list[Path]:
        """Return the annotations and the split lists, or raise a UserError if one is missing."""
        directory = self.settings.data_dir / DIRECTORY_NAME
        return require_files([directory / Path(download.name).name for download in DOWNLOADS])

    def read_objects(self, *, training: bool) -> ObjectsByClass:
        """Return the chairs of the training or the test list."""
        return {CATEGORY: self._read_split("train" if training else "test")}

    def _split_holdout(self, category: str) -> tuple[list[PointSet], list[PointSet]]:
        return self._read_split("train"), self._read_split("val")

    def _read_split(self, split: str) -> list[PointSet]:
        """A split's list has models of all classes, some of which have no annotation."""
        path = self.settings.data_dir / DIRECTORY_NAME / f"{split}.txt"
        with translate_read_errors(path):
            model_ids = set(path.read_text(encoding="utf-8-sig").lower().split())
        return [chair for chair in self._chairs if f"{CLASS_ID}-{chair.name}" in model_ids]

    @functools.cached_property
    def _chairs(self) -> list[PointSet]:
        path = self.files()[0]
        chairs = []
        with translate_read_errors(path):
            for model in json.loads(path.read_bytes()):
                name = model["model_id"]
                points = as_points([keypoint["xyz"] for keypoint in model["keypoints"]], name)
                landmarks = tuple(str(keypoint["semantic_id"]) for keypoint in model["keypoints"])
                chairs.append(PointSet(points, landmarks=landmarks, name=name))
        return chairs
