"""SPair-71k (Min, Lee, Ponce and Cho, 2019), with the official pairs of its large layout."""

import functools
import hashlib
import itertools
import json
from pathlib import Path
from typing import Any, ClassVar, Literal

from pydantic import PositiveInt

from hnn_lightning.core.pairs import PointSet
from hnn_lightning.data.crops import CroppedData, CroppedDraws, crop_object
from hnn_lightning.data.distortions import Augmentation
from hnn_lightning.data.download import PYGMTOOLS_MIRROR, Download, fetch_directory, require_files
from hnn_lightning.data.object_settings import ObjectSettings, PairCount, Protocol
from hnn_lightning.data.object_splits import ObjectsByClass, PoolSplit
from hnn_lightning.data.pair_pool import PairPool
from hnn_lightning.errors import UserError, translate_read_errors

DIRECTORY_NAME = "SPair-71k"
ARCHIVE = Download(
    "SPair-71k.tar.gz",
    None,  # none is published, so `verify_annotations` checks the content
    ("http://cvlab.postech.ac.kr/research/SPair-71k/data/", PYGMTOOLS_MIRROR),
)
ANNOTATION_DIGEST = "c23731e74da51558bb0fa0eb7e47f927"
LIST_NAMES: dict[PoolSplit, str] = {"training": "trn", "held-out": "val", "test": "test"}
_WHEELS_AND_CORNERS = "10-20 11-21 12-22 13-23 14-24 15-25 16-17 18-19 26-27 28-29"
# The keypoints that exchange their numbers in a mirror image.
MIRRORED_KEYPOINTS = {
    "aeroplane": "4-5 6-7 8-9 10-11 12-13 14-15 16-17 18-19 20-21",
    "bicycle": "2-3 6-7 9-10",
    "bird": "1-2 4-5 7-8 10-11 12-13 14-15",
    "boat": "1-2 3-4 5-6 7-8 9-10 11-12",
    "bottle": "0-1 2-3 4-5 6-7 8-9",
    "bus": f"0-1 2-3 5-6 {_WHEELS_AND_CORNERS}",
    "car": f"0-1 2-3 6-7 {_WHEELS_AND_CORNERS}",
    "cat": "0-1 2-3 4-5 6-7 9-10 11-12",
    "chair": "0-1 2-3 4-5 6-7 8-9 10-11 12-13",
    "cow": "0-1 2-3 4-5 6-7 9-10 11-12 15-16 17-18 19-20",
    "dog": "0-1 2-3 4-5 9-10 11-12",
    "horse": "0-1 2-3 4-5 6-7 10-11 12-13 16-17 18-19",
    "motorbike": "0-1 2-3",
    "person": "0-1 2-3 8-9 10-11 12-13 14-15 16-17 18-19",
    "pottedplant": "0-2 4-5 6-8",
    "sheep": "0-1 2-3 4-5 6-7 9-10 11-12 15-16 17-18 19-20",
    "train": "0-1 2-3 4-5 6-7 8-9 10-11 12-13 14-15 16-17",
    "tvmonitor": "0-2 3-7 4-6 8-10 11-15 12-14",
}

PairNames = dict[str, list[tuple[str, str]]]  # the source's and the target's, by class


class SPair71kDraws(CroppedDraws):
    """The settings of SPair-71k's training pairs."""

    augment: Augmentation = Augmentation(rotation=4, stretch=0.04, jitter=0.01)
    validation_pairs: PositiveInt = 1000


class SPair71kSettings(ObjectSettings):
    """The keyword arguments of `SPair71k`."""

    has_validation_split: ClassVar[bool] = True

    protocol: Protocol = "intersection"
    test_pairs: PairCount = "all"
    self_pairs: Literal[False] = False
    train: SPair71kDraws = SPair71kDraws()


class SPair71k(CroppedData[SPair71kSettings]):
    """SPair-71k: 1,800 objects of 18 classes, each scaled to a 256 x 256 box.

    Validation and test pairs are the official ones. A training pair is any two training objects
    of one class. The arguments are those of `ObjectSettings`.
    """

    Settings = SPair71kSettings
    max_landmark_count = 30

    @property
    def _directory(self) -> Path:
        return self.settings.data_dir / DIRECTORY_NAME

    def prepare_data(self) -> None:
        """Download the data set, unless it is in `data_dir` already."""
        data_dir = self.settings.data_dir
        fetch_directory(data_dir, DIRECTORY_NAME, [ARCHIVE], DIRECTORY_NAME, verify_annotations)

    def files(self) -> list[Path]:
        """Return the lists, the annotations and any images in use, or raise a UserError."""
        paths = require_files([_get_list_path(self._directory, split) for split in LIST_NAMES])
        for objects in self._objects_by_split.values():
            for category, point_sets in objects.items():
                paths += [
                    _get_annotation_path(self._directory, category, item.name)
                    for item in point_sets
                ]
                paths += [item.image.image for item in point_sets if self.backbone]
        return require_files(paths)

    @functools.cached_property
    def _pair_names(self) -> dict[PoolSplit, PairNames]:
        return {split: read_pair_names(self._directory, split) for split in LIST_NAMES}

    @functools.cached_property
    def _objects_by_split(self) -> dict[PoolSplit, ObjectsByClass]:
        return {
            split: read_listed_objects(self._directory, pair_names)
            for split, pair_names in self._pair_names.items()
        }

    def read_objects(self, *, training: bool) -> ObjectsByClass:
        """Return the objects of the training or the test pairs, by class."""
        return self._objects_by_split["training" if training else "test"]

    def _split_holdout(self, category: str) -> tuple[list[PointSet], list[PointSet]]:
        objects = self._objects_by_split
        return objects["training"][category], objects["held-out"].get(category, [])

    def _make_pool(
        self, category: str, split: PoolSplit, objects: list[PointSet], **options: Any
    ) -> PairPool:
        listed_pairs = None if split == "training" else self._pair_names[split].get(category)
        return super()._make_pool(category, split, objects, listed_pairs=listed_pairs, **options)

    def get_mirrored_name(self, category: str, name: str) -> str:
        """Return the number of the keypoint on the opposite side, or `name` if it has none."""
        for pair in MIRRORED_KEYPOINTS.get(category, "").split():
            first, second = pair.split("-")
            if name in (first, second):
                return second if name == first else first
        return name


def _get_list_path(directory: Path, split: PoolSplit) -> Path:
    return directory / "Layout" / "large" / f"{LIST_NAMES[split]}.txt"


def _get_annotation_path(directory: Path, category: str, name: str) -> Path:
    return directory / "ImageAnnotation" / category / f"{name}.json"


def read_pair_names(directory: Path, split: PoolSplit) -> PairNames:
    """Read a split's list, whose lines are NUMBER-SOURCE-TARGET:CLASS."""
    path = _get_list_path(directory, split)
    pair_names: PairNames = {}
    with translate_read_errors(path):
        for line in path.read_text(encoding="utf-8-sig").split():
            names, _, category = line.partition(":")
            fields = names.split("-")
            if len(fields) != 3 or not category:
                raise ValueError(f"expected NUMBER-SOURCE-TARGET:CLASS, got {line[:80]!r}")
            pair_names.setdefault(category, []).append((fields[1], fields[2]))
        if not pair_names:
            raise ValueError("it lists no pairs")
    return dict(sorted(pair_names.items()))


def read_listed_objects(directory: Path, pair_names: PairNames) -> ObjectsByClass:
    """Read each object that the pairs name, in the order of the names."""
    return {
        category: [
            read_object(directory, category, name) for name in sorted({*itertools.chain(*pairs)})
        ]
        for category, pairs in pair_names.items()
    }


def read_object(directory: Path, category: str, name: str) -> PointSet:
    """Read an object's annotated keypoints, with its bounding box scaled to 256 x 256."""
    path = _get_annotation_path(directory, category, name)
    with translate_read_errors(path):
        annotation = json.loads(path.read_bytes())
        keypoints = {key: point for key, point in annotation["kps"].items() if point is not None}
        left, top, right, bottom = annotation["bndbox"]
        image = directory / "JPEGImages" / category / f"{name}.jpg"
        return crop_object(keypoints, (left, top, right - left, bottom - top), image, name)


def hash_annotations(directory: Path) -> str:
    """Return a digest of all pairs, boxes and keypoints, independent of the files' formatting."""
    digest = hashlib.sha256()
    for split in LIST_NAMES:
        pair_names = read_pair_names(directory, split)
        for category, objects in read_listed_objects(directory, pair_names).items():
            values = []
            for item in objects:
                keypoints = zip(item.landmarks or (), item.points.tolist(), strict=True)
                values.append((item.image.box, sorted(keypoints)))
            digest.update(json.dumps([category, sorted(pair_names[category]), values]).encode())
    return digest.hexdigest()[:32]


def verify_annotations(directory: Path) -> None:
    """Raise a UserError unless an unpacked archive has the expected pairs and keypoints."""
    if (digest := hash_annotations(directory)) != ANNOTATION_DIGEST:
        raise UserError(
            f"the annotations in {ARCHIVE.name} have the digest {digest}, expected "
            f"{ANNOTATION_DIGEST}: to use that archive anyway, unpack it into data_dir"
        )
