"""Extract the descriptors of points from an image, through an on-disk cache.

A file's whole grid of descriptors is cached, so a point's descriptor depends on its position and
the image alone: not on the other points, and not on whether it is an outlier. Where only an
object's own landmarks are ever described, their descriptors alone are cached, which is far smaller.
"""

import contextlib
import functools
import hashlib
import io
import os
import warnings
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

import numpy as np
from filelock import FileLock, Timeout
from numpy.typing import NDArray
from PIL import Image

from hnn_lightning.arrays import Points, Reals
from hnn_lightning.core.pairs import PointSet
from hnn_lightning.errors import UserError
from hnn_lightning.features.backbones import Backbone
from hnn_lightning.features.bounds import check_all_within, check_mostly_within
from hnn_lightning.features.images import Crop, hash_image_file, read_image
from hnn_lightning.features.structure import has_structure
from hnn_lightning.files import get_cache_directory, write_atomically

CROP_MARGIN = 0.5  # on each side, as a fraction of the points' extent
MIN_CROP_SIZE = 112  # pixels
MAX_CROP_AREA = 0.25  # as a fraction of the image; for a larger region the whole image is used
MAX_FLOAT16 = 6e4  # descriptors are clipped to this, just below the largest float16

# The grid records that could not be written to the cache, by their paths in it.
_unwritten_records: dict[Path, NDArray[np.void]] = {}


def extract_descriptors(point_set: PointSet, backbone: Backbone, device: str = "cpu") -> PointSet:
    """Return the set with (n, f) features from its image, or raise a UserError if it has none."""
    name = point_set.name or "a set"
    if point_set.image is None:
        raise UserError(f"features={backbone.name} needs images, and {name} has none")
    record = get_grid_record(point_set.image, backbone, device)
    if not isinstance(point_set.image, Crop):  # whose box may exclude some of the points
        check_mostly_within(point_set.points, tuple(record["size"]), name)
    return point_set._replace(features=_sample_record(record, point_set.points))


def extract_landmark_descriptors(point_set: PointSet, backbone: Backbone) -> NDArray[np.float32]:
    """Return the (n, f) descriptors of a set that has an image, and cache them, not the grid."""
    return get_grid_record(point_set, backbone)["descriptors"].astype(np.float32)


def _sample_record(record: NDArray[np.void], points: Points) -> Reals:
    return interpolate_grid(record["grid"], (points + 0.5) / record["size"])


def extract_region_descriptors(
    point_set: PointSet, backbone: Backbone, device: str = "cpu"
) -> PointSet:
    """Like `extract_descriptors`, but crop the image if the points cover a small part of it.

    A region without structure gives zeros, since its descriptors would encode only their position.
    """
    points = point_set.points
    image = point_set.image
    rgb_image = read_image(image)
    if isinstance(image, Crop):  # whose box may exclude some of the points
        check_mostly_within(points, rgb_image.size, point_set.name)
    else:
        check_all_within(point_set, rgb_image.size)
    margin = max(CROP_MARGIN * np.ptp(points, axis=0).max(), MIN_CROP_SIZE / 2)
    left, top = map(int, (points.min(axis=0) - margin).clip(0, rgb_image.size))
    right, bottom = map(int, (points.max(axis=0) + margin).clip(0, rgb_image.size))
    if (right - left) * (bottom - top) <= MAX_CROP_AREA * rgb_image.width * rgb_image.height:
        rgb_image = rgb_image.crop((left, top, right, bottom))
        image = Crop(image, (left, top, right, bottom), rgb_image.size)
        points = points - (left, top)
    features = _sample_record(get_grid_record(image, backbone, device, rgb_image), points)
    return point_set._replace(features=features * has_structure(rgb_image))


def interpolate_grid(grid: NDArray[Any], positions: Points) -> Reals:
    """Interpolate a (rows, columns, f) grid bilinearly at (n, 2) positions (x, y) in [0, 1].

    This equals torch's `grid_sample` with border padding, but reads only four cells per point.
    `grid_sample` and `scipy.ndimage` would need a converted copy of the whole memory-mapped grid.
    """
    grid_size = np.array(grid.shape[1::-1])
    coordinates = (positions * grid_size - 0.5).clip(0, grid_size - 1)
    lower = coordinates.astype(int)
    upper = np.minimum(lower + 1, grid_size - 1)
    fractions = coordinates - lower
    columns, rows = np.stack([lower, upper]).T
    column_weights, row_weights = np.stack([1 - fractions, fractions]).T
    corners = grid[rows[:, :, None], columns[:, None]].reshape(len(positions), 4, -1)
    weights = (row_weights[:, :, None] * column_weights[:, None]).reshape(-1, 1, 4)
    return (weights @ corners.astype(float))[:, 0]


def cache_descriptor_grids(images: Sequence[Any], backbone: Backbone, device: str = "cpu") -> None:
    """Fill the cache, with a progress bar. Concurrent processes divide the images among them.

    For a PointSet among `images`, the entry is that of `extract_landmark_descriptors`.
    """
    from tqdm.auto import tqdm

    image_by_path = {path: image for image in images if (path := _get_cache_path(image, backbone))}
    missing = [
        path for path in image_by_path if not (path in _unwritten_records or _is_stored(path))
    ]
    with tqdm(
        desc="Extracting descriptors", total=len(missing), unit="image", delay=1, mininterval=1
    ) as progress_bar:
        for timeout in 0, -1:  # first the entries that are not locked, then wait for the others
            for path in list(missing):
                with contextlib.suppress(Timeout), _lock_cache_entry(path, timeout):
                    record = get_grid_record(image_by_path[path], backbone, device)
                    if not _is_stored(path):
                        _store_in_memory(path, record)
                    missing.remove(path)
                    progress_bar.update()


def _is_stored(path: Path) -> bool:
    return os.access(path, os.R_OK)  # Path.exists raises in an inaccessible directory before 3.14


@contextlib.contextmanager
def _lock_cache_entry(path: Path, timeout: float) -> Iterator[None]:
    """Hold the entry's lock, or none if the cache is not writable. Raises filelock's Timeout."""
    with contextlib.ExitStack() as stack:
        try:
            path.parent.mkdir(parents=True, exist_ok=True)
            stack.enter_context(FileLock(path.with_suffix(".lock"), timeout))
        except Timeout:  # a subclass of OSError
            raise
        except OSError:
            pass
        yield


def _store_in_memory(path: Path, record: NDArray[np.void]) -> None:
    if not _unwritten_records:
        warnings.warn(
            f"cannot write to {get_cache_directory()}, so descriptors are kept in memory and "
            "computed again by every job: set XDG_CACHE_HOME to a writable directory",
            stacklevel=3,
        )
    _unwritten_records[path] = record


def get_grid_record(
    image: Any, backbone: Backbone, device: str = "cpu", rgb_image: Image.Image | None = None
) -> NDArray[np.void]:
    """Return an image's record from the cache, or compute it and, for a file, cache it.

    The record's fields are `size`, as (width, height), and `grid`, of shape (rows, columns, f).
    The record of a PointSet has only its points' `descriptors`, of shape (n, f).
    `rgb_image` is the result of `read_image`, if the caller has it already.
    """
    if path := _get_cache_path(image, backbone):
        if path in _unwritten_records:
            return _unwritten_records[path]
        with contextlib.suppress(OSError, ValueError, EOFError):
            return _map_record(path)
    rgb_image = rgb_image or read_image(image.image if isinstance(image, PointSet) else image)
    grid = backbone.compute_grid(rgb_image, device)
    fields = [("size", np.int64, 2), ("grid", np.float16, grid.shape)]
    record = np.array((rgb_image.size, grid.clip(-MAX_FLOAT16, MAX_FLOAT16)), fields)
    if isinstance(image, PointSet):
        descriptors = _sample_record(record, image.points)
        record = np.array((descriptors,), [("descriptors", np.float16, descriptors.shape)])
    if path:
        content = io.BytesIO()
        np.save(content, record)
        with contextlib.suppress(OSError):  # without a writable cache, the grid is recomputed
            write_atomically(path, content.getvalue())
    return record


def _get_cache_path(image: Any, backbone: Backbone) -> Path | None:
    digest = hash_image_file(image.image if isinstance(image, PointSet) else image)
    if not digest:
        return None
    if isinstance(image, PointSet):
        digest += "_" + hashlib.sha256(image.points.tobytes()).hexdigest()[:16]
    return get_cache_directory() / f"descriptors/{backbone.identity}/{digest}.npy"


@functools.lru_cache(256)  # each entry holds a file open
def _map_record(path: Path) -> NDArray[np.void]:
    return np.load(path, mmap_mode="r").view(np.ndarray)
