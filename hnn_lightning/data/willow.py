"""Willow Object Class (Cho, Alahari and Ponce, 2013): five classes, ten landmarks per image."""

import contextlib
import functools
import importlib.metadata
import io
from pathlib import Path

import numpy as np
import scipy.io
from pydantic import PositiveInt

from hnn_lightning.arrays import Points
from hnn_lightning.core.pairs import Assumptions, PointSet
from hnn_lightning.data.distortions import Augmentation
from hnn_lightning.data.download import PYGMTOOLS_MIRROR, Download, fetch_directory, require_files
from hnn_lightning.data.object_settings import ObjectDraws, ObjectSettings
from hnn_lightning.data.object_splits import ObjectsByClass
from hnn_lightning.data.objects import ObjectData
from hnn_lightning.errors import UserError, translate_read_errors
from hnn_lightning.files import get_cache_directory, hash_files, write_atomically
from hnn_lightning.validation import Counts

DIRECTORY_NAME = "WILLOW-ObjectClass"
CLASSES = ("Car", "Duck", "Face", "Motorbike", "Winebottle")
TRAINING_IMAGES = 20  # per class
LANDMARK_NAMES = tuple(str(landmark) for landmark in range(10))
EXCLUDED_OBJECT = ("Face", "image_0160")  # has 8 landmarks
ARCHIVE = Download(
    "WILLOW-ObjectClass_dataset.zip",
    "5fc7975d36fe528db4bb8913994c0dc2",
    ("http://www.di.ens.fr/willow/research/graphlearning/", PYGMTOOLS_MIRROR),
)


class WillowDraws(ObjectDraws):
    """The settings of Willow's training pairs."""

    outliers: Counts = (2, 8)
    augment: Augmentation = Augmentation(
        rotation=12, stretch=0.15, jitter=0.01, mirror=0.5, descriptor_jitter=0.05
    )
    validation_pairs: PositiveInt = 200


class WillowSettings(ObjectSettings):
    """The keyword arguments of `Willow`."""

    train: WillowDraws = WillowDraws()


class Willow(ObjectData[WillowSettings]):
    """Willow Object Class: images of five classes, with ten landmarks in each.

    A pair is two images of one class. The first 20 of each class are for training, and the others
    for testing. Outliers are SIFT detections. The arguments are those of `ObjectSettings`.
    """

    Settings = WillowSettings
    assumptions = Assumptions(upright=True, match_all=True)
    y_down = True
    max_landmark_count = len(LANDMARK_NAMES)

    def prepare_data(self) -> None:
        """Download the data set, unless it is in `data_dir` already."""
        fetch_directory(self.settings.data_dir, DIRECTORY_NAME, [ARCHIVE], DIRECTORY_NAME)

    def files(self) -> list[Path]:
        """Return every landmark file and image, or raise a UserError if one is missing."""
        paths = [path for category in CLASSES for path in self._list_annotations(category)]
        suffixes = ".mat", ".png"
        return require_files([path.with_suffix(suffix) for path in paths for suffix in suffixes])

    def read_objects(self, *, training: bool) -> ObjectsByClass:
        """Return each class's first 20 objects by name for training, or the others for testing."""
        split = slice(TRAINING_IMAGES) if training else slice(TRAINING_IMAGES, None)
        return {
            category: [read_object(path) for path in self._list_annotations(category)[split]]
            for category in CLASSES
        }

    def sample_outliers(
        self, point_set: PointSet, inliers: Points, count: int, rng: np.random.Generator
    ) -> Points:
        """Return (count, 2) SIFT detections of the object's image; too few raise a UserError."""
        if not count:
            return inliers[:0]
        image = point_set.image
        if image not in self._detection_cache:
            self._detection_cache[image] = detect_sift_points(image)
        detections = self._detection_cache[image]
        if count > len(detections):
            raise UserError(
                f"{count} outliers are too many: SIFT finds {len(detections)} points in {image}"
            )
        return detections[rng.choice(len(detections), count, replace=False)]

    @functools.cached_property
    def _detection_cache(self) -> dict[Path, Points]:
        return {}

    def _list_annotations(self, category: str) -> list[Path]:
        directory = self.settings.data_dir / DIRECTORY_NAME / category
        # Either file names an object, so a missing one is an error and does not shift the split.
        paths = [path for path in directory.glob("[!.]*") if path.suffix in (".mat", ".png")]
        names = sorted({path.stem for path in paths if (category, path.stem) != EXCLUDED_OBJECT})
        if len(names) < TRAINING_IMAGES + 2:
            raise UserError(
                f"{directory} has {len(names)} images, too few for {TRAINING_IMAGES} training "
                f"images and a test pair; remove {directory.parent} to download it again"
            )
        return [directory / f"{name}.mat" for name in names]


def read_object(path: Path) -> PointSet:
    """Read an image's (10, 2) landmarks from its .mat file, or raise a UserError."""
    with translate_read_errors(path):
        points = np.array(scipy.io.loadmat(path)["pts_coord"].T, dtype=float)
        if points.shape != (len(LANDMARK_NAMES), 2) or not np.isfinite(points).all():
            raise ValueError(
                f"pts_coord: expected finite values of shape (2, {len(LANDMARK_NAMES)}), "
                f"got shape {points.T.shape}"
            )
    return PointSet(
        points, landmarks=LANDMARK_NAMES, image=path.with_suffix(".png"), name=path.stem
    )


@functools.cache
def _get_opencv_version() -> str:
    return importlib.metadata.version("opencv-python-headless")


def detect_sift_points(image: Path) -> Points:
    """Return the (n, 2) pixel positions of OpenCV's default SIFT detections in the grey image.

    They are cached by image content outside the data directory, which may be read-only.
    """
    cache_directory = get_cache_directory() / f"sift-{_get_opencv_version()}"
    cache_path = cache_directory / f"{hash_files([image])}.npy"
    with contextlib.suppress(OSError, ValueError, EOFError):
        return np.load(cache_path)

    import cv2  # slow to import, and seldom needed

    cv2.setNumThreads(0)  # its thread pool does not survive the fork of a loader's worker
    with translate_read_errors(image):
        pixels = cv2.imdecode(np.fromfile(image, np.uint8), cv2.IMREAD_COLOR)
        if pixels is None:
            raise ValueError("not an image")
    detections = cv2.SIFT.create().detect(cv2.cvtColor(pixels, cv2.COLOR_BGR2GRAY))
    points = np.array(sorted(tuple(detection.pt) for detection in detections), float).reshape(-1, 2)
    content = io.BytesIO()
    np.save(content, points)
    with contextlib.suppress(OSError):  # without a writable cache, the detection is repeated
        write_atomically(cache_path, content.getvalue())
    return points
