"""A user's labelled point or hypergraph files. Within a class, one name is one landmark."""

import functools
import itertools
import re
import warnings
from pathlib import Path
from typing import Annotated, Any, ClassVar, Literal, NamedTuple
from unicodedata import normalize

from pydantic import BeforeValidator, Field

from hnn_lightning.core.pairs import Assumptions, PointSet
from hnn_lightning.core.reconciliation import drop_unshared_attributes
from hnn_lightning.data.audit import audit_sets, compute_fingerprint
from hnn_lightning.data.directories import SetEntry, assign_splits, find_images, list_point_files
from hnn_lightning.data.distortions import Augmentation
from hnn_lightning.data.object_settings import (
    VALIDATION_HOLDOUT,
    ObjectDraws,
    ObjectSettings,
    PairCount,
)
from hnn_lightning.data.object_splits import ObjectsByClass
from hnn_lightning.data.objects import ObjectData
from hnn_lightning.data.pair_pool import find_usable_pairs
from hnn_lightning.errors import UserError
from hnn_lightning.features.bounds import check_all_within
from hnn_lightning.features.descriptors import get_grid_record
from hnn_lightning.files import escape_undecodable_bytes
from hnn_lightning.io.formats import FileFormat
from hnn_lightning.io.frames import check_pixel_coordinates, convert_to_common_frame
from hnn_lightning.io.reading import format_set_name, read_point_sets
from hnn_lightning.io.records import PointFile, ReaderOptions
from hnn_lightning.validation import AbsolutePath, Text

MAX_READER_WARNINGS = 5  # the others are only counted


def _join_columns(columns: Any) -> Any:
    if isinstance(columns, int):
        return str(columns)
    return ",".join(map(str, columns)) if isinstance(columns, list) else columns


Columns = Annotated[str | None, BeforeValidator(_join_columns)]


class LoadedSet(NamedTuple):
    """One set of a point file, with the reader's warnings for that file."""

    path: Path
    point_file: PointFile
    reader_warnings: list[str]


class CustomDraws(ObjectDraws):
    """The settings of the training pairs that are drawn from a user's files."""

    augment: Augmentation = Augmentation(rotation=5, stretch=0.05, jitter=0.01)


class CustomSettings(ObjectSettings):
    """The keyword arguments of `Custom`, which documents them."""

    default_holdout: ClassVar[float] = VALIDATION_HOLDOUT

    test_pairs: PairCount = 200
    train: CustomDraws = CustomDraws()
    folder: AbsolutePath | None = None
    test_share: Annotated[float, Field(gt=0, le=1)] = 0.25
    upright: bool = False
    common_only: bool = False
    by_row: bool = False
    format: FileFormat | None = None
    directed: bool = False
    columns: Columns = None
    features: Columns = None
    id_column: Text | None = None
    group_by: Text | None = None
    decimal: Literal[".", ","] | None = None
    variable: str | None = None


class Custom(ObjectData[CustomSettings]):
    """Your labelled point or hypergraph files, in which a pair is two files of one class.

    Subdirectories are classes. Within a class, points of the same name are the same landmark.
    A point without a name is of unknown identity. With a backbone, each file needs an image of
    the same name in its directory. In a hypergraph, the node ids are the names.

    Args:
        folder: The directory of the files. Without it, `data_dir` must be given.
        test_share: The fraction of each class to test on, unless train/ and test/ give the split.
        upright: All sets have about the same orientation.
        protocol: "intersection" omits the points that the other file of a pair does not name, and
            "unfiltered" keeps them. None follows `common_only`.
        by_row: The files have no names, and list the same landmarks in the same order.
        format: "points", "hif" or "hyperedges"; by default, the one that the suffix implies.
        directed: With format="hyperedges", the order of the nodes on a line is significant.
        columns, id_column, decimal, variable: How to read the files, where that is ambiguous.
        group_by: The column whose values split each table into sets, or "none" for one set.
        features: The columns that hold the points' features, such as ["red", "green"] or "4:131".
        settings: The others are those of `ObjectSettings`.
    """

    Settings = CustomSettings
    is_public = False

    @property
    def directory(self) -> Path:
        """The root directory of the point files."""
        return self.settings.folder or self.settings.data_dir

    @property
    def y_down(self) -> bool:  # type: ignore[override]
        """Whether the points are pixel coordinates."""
        return bool(self.backbone)

    @property
    def common_only(self) -> bool:
        """Whether a pair omits the landmarks that only one of its files has."""
        protocol = self.settings.protocol
        return protocol == "intersection" if protocol else self.settings.common_only

    @property
    def assumptions(self) -> Assumptions:
        """The assumptions that hold for every unperturbed test pair.

        `match_all` holds with `common_only`, or if all files of each class name the same landmarks.
        """
        schemes = {
            (entry.category, frozenset(point_set.landmarks or ()))
            for entry, point_set in self._point_sets.items()
        }
        is_consistent = len(schemes) == len({category for category, _ in schemes})
        has_unnamed_points = any("" in names for _, names in schemes)
        match_all = self.common_only or (is_consistent and not has_unnamed_points)
        return Assumptions(upright=self.settings.upright, match_all=match_all)

    @property
    def dimensions(self) -> int:
        """The number of coordinates per point."""
        return next(iter(self._point_sets.values())).points.shape[1]

    @property
    def max_landmark_count(self) -> int:
        """The number of points in the largest set."""
        return max(len(point_set.points) for point_set in self._point_sets.values())

    def files(self) -> list[Path]:
        """Return the paths of all point files and any images in use, or raise a UserError."""
        images = [point_set.image for point_set in self._point_sets.values() if point_set.image]
        paths = [self._loaded_sets[entry.name].path for entry in self._point_sets]
        return [*dict.fromkeys(paths), *images]

    def cache_descriptors(self, device: str) -> None:
        """Fill the descriptor cache, and check that all points are pixel coordinates."""
        super().cache_descriptors(device)
        if self.backbone:
            for point_set in self._point_sets.values():
                image_size = get_grid_record(point_set.image, self.backbone, device)["size"]
                check_all_within(point_set, tuple(image_size))

    def get_reading_rules(self) -> Any:
        """Return the sets' classes and splits, and the settings by which the files are read."""
        return self._entries, self._reader_options, self.settings.by_row, self.settings.common_only

    def compute_fingerprints(self, training: bool) -> dict[str, str]:
        """Return the names of the training or the test sets, by a digest of their content."""
        point_sets = itertools.chain(*self.read_objects(training=training).values())
        return {compute_fingerprint(point_set): point_set.name for point_set in point_sets}

    def read_objects(self, *, training: bool) -> ObjectsByClass:
        """Return the training or the test sets, by class."""
        objects: ObjectsByClass = {entry.category: [] for entry in self._entries}
        for entry, point_set in self._point_sets.items():
            if entry.is_test != training:
                objects[entry.category].append(point_set)
        return objects

    def _split_holdout(self, category: str) -> tuple[list[PointSet], list[PointSet]]:
        """Hold out nothing of a class that is too small for a pair in each part, unless tuning."""
        parts = super()._split_holdout(category)
        if self._is_tuning or all(find_usable_pairs(part).any() for part in parts):
            return parts
        return self._get_objects(training=True)[category], []

    @property
    def _reader_options(self) -> ReaderOptions:
        return ReaderOptions(*(getattr(self.settings, key) for key in ReaderOptions._fields))

    @functools.cached_property
    def _loaded_sets(self) -> dict[str, LoadedSet]:
        """Every set as it is in its file, by `SetEntry.name`."""
        settings = self.settings
        if not (settings.folder or "data_dir" in settings.model_fields_set):
            raise UserError("dataset=custom needs dataset.folder=DIRECTORY, with your point files")
        loaded_sets = {}
        for path in list_point_files(self.directory, settings.format):
            point_files, reader_warnings = _read_cached(
                path,
                path.stat().st_ctime_ns,
                self._reader_options,
                group_by=settings.group_by,
                by_row=settings.by_row,
            )
            relative_path = escape_undecodable_bytes(path.relative_to(self.directory).as_posix())
            for point_file in point_files:
                name = format_set_name(relative_path, point_file)
                loaded_sets[name] = LoadedSet(path, point_file, reader_warnings)
        return loaded_sets

    @functools.cached_property
    def _entries(self) -> list[SetEntry]:
        paths = {name: loaded.path for name, loaded in self._loaded_sets.items()}
        return assign_splits(self.directory, paths, self.settings.test_share)

    @functools.cached_property
    def _point_sets(self) -> dict[SetEntry, PointSet]:
        """Every set, validated, labelled and in one coordinate frame."""
        loaded_sets = [self._loaded_sets[entry.name] for entry in self._entries]
        if self.backbone:
            _check_backbone_inputs(loaded_sets)
        paths = [loaded.path for loaded in loaded_sets]
        point_files = convert_to_common_frame(paths, [loaded.point_file for loaded in loaded_sets])
        images = find_images(paths) if self.backbone else {}
        point_sets = {}
        first_set_by_class: dict[str, PointSet] = {}
        for entry, point_file, path in zip(self._entries, point_files, paths, strict=True):
            points = point_file.points
            landmarks = self._get_landmark_names(entry.name, point_file)
            point_sets[entry] = PointSet(
                points,
                point_file.features,
                landmarks,
                images.get(path),
                entry.name,
                point_file.hyperedges,
            )
            first = first_set_by_class.setdefault(entry.category, point_sets[entry])
            if self.settings.by_row and len(points) != len(first.points):
                raise UserError(
                    f"{self.directory / entry.name} has {len(points)} points and {first.name} "
                    f"has {len(first.points)}, so dataset.by_row cannot name them"
                )
        reconciled = drop_unshared_attributes(list(point_sets.values()), list(map(str, paths)))
        point_sets = dict(zip(point_sets, reconciled, strict=True))
        if reconciled[0].hyperedges is not None:
            _check_hypergraph_settings(self.settings, reconciled[0])
        _report_reader_warnings(self.directory, loaded_sets)
        audit_sets(self.directory, point_sets)
        return point_sets

    def _get_landmark_names(self, set_name: str, point_file: PointFile) -> tuple[str, ...]:
        if point_file.hyperedges is not None:
            ids = point_file.list_ids()
            # pandas writes the id 7 as 7.0 in only those files in which its column has a gap.
            names = tuple(
                re.sub(r"^(\d+)\.0$", r"\1", normalize("NFC", node_id)) for node_id in ids
            )
            return names if len(set(names)) == len(ids) else tuple(ids)
        if self.settings.by_row:
            if reader_warnings := self._loaded_sets[set_name].reader_warnings:
                raise UserError(
                    f"{reader_warnings[0]}. With dataset.by_row that could give later points "
                    "wrong names: complete or remove those lines, or name the points"
                )
            return tuple(map(str, range(len(point_file.points))))
        path = self.directory / set_name
        if point_file.ids is None:
            raise UserError(
                f"{path} has no column of distinct point names; add one, choose it with "
                "dataset.id_column, or set dataset.by_row=true if the rows' order names the points"
            )
        names = tuple(normalize("NFC", name.casefold()) for name in point_file.ids)
        if len(set(names) - {""}) < len(names) - names.count(""):
            raise UserError(f"{path} has point names that differ only in letter case")
        return names


@functools.cache
def _read_cached(
    path: Path, ctime_ns: int, options: ReaderOptions, *, group_by: str | None, by_row: bool
) -> tuple[list[PointFile], list[str]]:
    """Return a file's sets and warnings, once for all jobs of a sweep. `ctime_ns` is a key."""
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always", UserWarning)
        point_files = read_point_sets(
            path, options, _format_setting, as_landmarks=not by_row, group_by=group_by
        )
    messages = [str(warning.message) for warning in caught if warning.category is UserWarning]
    return point_files, [escape_undecodable_bytes(message) for message in messages]


def _check_backbone_inputs(loaded_sets: list[LoadedSet]) -> None:
    for path, point_file, _ in loaded_sets:
        check_pixel_coordinates(path, point_file)
        if point_file.set_name:
            raise UserError(f"{path} has several sets, and a backbone needs an image for each")


def _check_hypergraph_settings(settings: CustomSettings, hypergraph: PointSet) -> None:
    """Raise a UserError for a setting that would be ignored, or would add only isolated nodes."""
    unsupported: dict[str, float] = {
        "dataset.by_row": settings.by_row,
        "outliers": settings.outliers,
        "dataset.source_outliers": settings.source_outlier_count,
        "dataset.train.outliers": settings.train.outliers[1],
        "dataset.train.source_outliers": settings.train.source_outliers[1],
    }
    if not hypergraph.has_coordinates:
        unsupported |= {
            "noise": settings.noise,
            "dataset.rotation": settings.rotation,
            "dataset.train.rotation": settings.train.rotation,
            "dataset.sets": settings.sets > 2 and settings.sets,
        }
    for key, value in unsupported.items():
        if value:
            raise UserError(f"{key} applies only to point files, got {value} with hypergraphs")


def _report_reader_warnings(directory: Path, loaded_sets: list[LoadedSet]) -> None:
    messages = [message for loaded in loaded_sets for message in loaded.reader_warnings]
    messages = list(dict.fromkeys(messages))  # the sets of one file have the same warnings
    for message in messages[:MAX_READER_WARNINGS]:
        warnings.warn(message, stacklevel=1)
    if (omitted_count := len(messages) - MAX_READER_WARNINGS) > 0:
        warnings.warn(f"{omitted_count:,} more files in {directory} have such lines", stacklevel=1)


def _format_setting(option: str, value: str) -> str:
    """Return a reader option as a command-line override, for the reader's error messages."""
    if not value:
        return f"dataset.{option}"
    return f"'dataset.columns=[{value}]'" if option == "columns" else f'"dataset.{option}={value}"'
