"""Find a user's point files, and the class and the split that their directories assign."""

import hashlib
import os
import re
import warnings
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from itertools import filterfalse
from pathlib import Path
from typing import NamedTuple

from hnn_lightning.errors import UserError
from hnn_lightning.files import escape_undecodable_bytes
from hnn_lightning.io.formats import get_suffix

# A directory's files of the first group that it has are used. Those of later groups are often
# their originals, or a workbook of notes.
SUFFIX_GROUPS = (
    (".csv", ".tsv", ".txt", ".dat", ".xy", ".npy", ".mat"),
    (".xlsx", ".pts", ".tps", ".fcsv", ".ecsv", ".xyz", ".cat", ".lis"),
    (".mrk.json",),
    (".hif", ".hif.json", ".edges", ".edgelist"),
)
# The suffixes that are used instead if the user gives the format.
SUFFIXES_BY_FORMAT = {
    "hif": (".hif", ".hif.json", ".json"),
    "hyperedges": (".csv", ".tsv", ".txt", ".dat", ".edges", ".edgelist"),
}
SUFFIXES = tuple(suffix for group in SUFFIX_GROUPS for suffix in group)
DEFAULT_CLASS = "custom"  # of files that are in no class directory
SPLIT_DIRECTORY = re.compile(r"(train|test)(ing|s)?([-_ ]?(set|data))?", re.IGNORECASE)
VALIDATION_DIRECTORY = re.compile(r"(val|valid|validation)([-_ ]?(set|data))?", re.IGNORECASE)
DOCUMENT_NAME = re.compile(r"(readme.*|licen[cs]es?|copying|notice|citation)\.txt", re.IGNORECASE)


class SetEntry(NamedTuple):
    """The class, the split and the name of one point set."""

    category: str
    is_test: bool
    name: str  # the escaped relative path, followed by "#NAME" if the file has several sets


def assign_splits(
    directory: Path, set_paths: Mapping[str, Path], test_fraction: float
) -> list[SetEntry]:
    """Return the class and the split of every set. `set_paths` maps `SetEntry.name` to the file.

    Directories named train and test give the split. Otherwise a hash of the sets' names selects
    `test_fraction` of each class for testing, and at least two sets.
    """
    relative_paths = {name: path.relative_to(directory) for name, path in set_paths.items()}
    paths = list(relative_paths.values())
    _check_directory_names(directory, {part for path in paths for part in path.parent.parts})
    splits = {path: list(filter(SPLIT_DIRECTORY.fullmatch, path.parent.parts)) for path in paths}
    if any(splits.values()) and (unassigned := [path for path in paths if not splits[path]]):
        raise UserError(f"{directory / unassigned[0]} is in neither train/ nor test/")
    members_by_class = defaultdict(list)
    for name, path in relative_paths.items():
        category = "/".join(part for part in path.parent.parts if part not in splits[path])
        members_by_class[escape_undecodable_bytes(category) or DEFAULT_CLASS].append((path, name))
    entries = []
    for category, members in sorted(members_by_class.items()):
        members.sort(key=lambda member: _hash_set_name(*member))
        test_count = max(2, round(test_fraction * len(members)))
        for rank, (path, name) in enumerate(members):
            is_test = rank < test_count
            if splits[path]:
                is_test = splits[path][0].lower().startswith("test")
            entries.append(SetEntry(category, is_test, name))
    return entries


def list_point_files(directory: Path, file_format: str | None = None) -> list[Path]:
    """Return every input file below `directory` in natural order: frame2 before frame10."""
    if not directory.is_dir():
        raise UserError(f"dataset.folder={directory}: no such directory")
    suffixes = SUFFIXES_BY_FORMAT.get(file_format or "", SUFFIXES)
    paths = [path for path in _walk_tree(directory) if _has_point_file_name(path, suffixes)]
    paths = [path for path in paths if not path.is_dir()]
    if not paths:
        raise UserError(
            f"{directory} has no point files or hypergraph files ({', '.join(suffixes)})"
        )
    if file_format not in SUFFIXES_BY_FORMAT:
        paths = _select_suffix_group(directory, paths)
    return sorted(paths, key=_pad_numbers)


def is_listable_point_file(path: Path, directory: Path) -> bool:
    """Return whether a new file at `path` would be found among the point files of `directory`."""
    location = path.parent.resolve() / path.name
    scanned = {entry.resolve() for entry in (directory, *_walk_tree(directory)) if entry.is_dir()}
    for candidate in filter(_has_point_file_name, {location, path.resolve()}):
        for entry in candidate, *candidate.parents:
            if _is_ignored(entry):
                break
            if entry.parent in scanned:
                return True
    return False


def find_images(paths: Sequence[Path]) -> dict[Path, Path]:
    """Return each point file's image, or raise a UserError unless there is exactly one.

    The images a.jpg and a.JPG belong to a.csv in the same directory, and also to a.jpg.csv.
    """
    from hnn_lightning.features.images import IMAGE_SUFFIXES  # hnn-match seldom needs Pillow

    candidates = defaultdict(list)
    for directory in {path.parent for path in paths}:
        for entry in sorted(directory.iterdir()):
            if entry.suffix.lower() in IMAGE_SUFFIXES:
                for name in entry.stem, entry.name:
                    candidates[directory, name.casefold()].append(entry)
    image_by_path = {}
    for path in paths:
        images = candidates[path.parent, path.stem.casefold()]
        if not images:
            raise UserError(f"{path} has no image of the same name ({', '.join(IMAGE_SUFFIXES)})")
        if len(images) > 1:
            raise UserError(f"{path} has two images, {images[0].name} and {images[1].name}")
        image_by_path[path] = images[0]
    return image_by_path


def _pad_numbers(path: Path) -> str:
    return re.sub(r"\d+", lambda number: number[0].zfill(20), str(path))


def _hash_set_name(path: Path, name: str) -> bytes:
    """The hash depends on neither the file's directory nor its suffix."""
    name_in_file = name.removeprefix(escape_undecodable_bytes(path.as_posix()))
    return hashlib.sha256(os.fsencode(path.stem + name_in_file)).digest()


def _check_directory_names(directory: Path, names: set[str]) -> None:
    if validation_names := sorted(filter(VALIDATION_DIRECTORY.fullmatch, names)):
        raise UserError(
            f"{directory} has a subdirectory {validation_names[0]}/, which would be read as a "
            "class: move its files to train/, and set dataset.train.holdout to validate on some"
        )
    for name in sorted(names):
        if (split := SPLIT_DIRECTORY.fullmatch(name)) and split[0] != split[1]:
            meaning = f"the split {split[1].lower()}/, not as a class"
            warnings.warn(f"in {directory}, {name}/ is read as {meaning}", stacklevel=1)


def _select_suffix_group(directory: Path, paths: list[Path]) -> list[Path]:
    suffixes = set(map(get_suffix, paths))
    group = next(group for group in SUFFIX_GROUPS if suffixes.intersection(group))
    selected = [path for path in paths if get_suffix(path) in group]
    if unused := sorted(suffixes.difference(group)):
        reason = f"because it also has files such as {escape_undecodable_bytes(selected[0].name)}"
        warnings.warn(
            f"in {directory}, {', '.join(unused)} files are not used, {reason}", stacklevel=1
        )
    return selected


def _walk_tree(directory: Path) -> Iterator[Path]:
    """Yield the files and directories below `directory` that are not ignored, following links."""
    for path in filterfalse(_is_ignored, sorted(directory.iterdir())):
        yield path
        if path.is_dir():
            yield from _walk_tree(path)


def _has_point_file_name(path: Path, suffixes: Sequence[str] = SUFFIXES) -> bool:
    return get_suffix(path) in suffixes and not DOCUMENT_NAME.fullmatch(path.name)


def _is_ignored(path: Path) -> bool:
    return path.name.lower().startswith((".", "~$", "__macosx")) or _is_output_directory(path)


def _is_output_directory(path: Path) -> bool:
    return any(path.glob("jobs/*/result.json")) or any(path.glob("sweeps/*/sweep.json"))
