"""Locate a data set's files, or download them on first use."""

import logging
import os
import shutil
import tarfile
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import NamedTuple

from filelock import FileLock

from hnn_lightning.errors import UserError, translate_read_errors
from hnn_lightning.files import get_cache_directory

PYGMTOOLS_MIRROR = "https://huggingface.co/heatingma/pygmtools/resolve/main/"


class Download(NamedTuple):
    """A file to download, and its MD5 checksum. Without one, the caller verifies the content."""

    name: str
    md5: str | None
    base_urls: tuple[str, ...]  # tried in order, each followed by `name`


def get_default_data_directory() -> Path:
    """Return $HNN_DATA_DIR if it is set, and otherwise the cache's subdirectory `data`."""
    return Path(os.environ.get("HNN_DATA_DIR") or get_cache_directory() / "data").expanduser()


def require_files(paths: list[Path]) -> list[Path]:
    """Return `paths`, or raise a UserError if one of them is not a file."""
    if missing := [path for path in paths if not path.is_file()]:
        raise UserError(f"{len(missing)} of the data set's files are missing, such as {missing[0]}")
    return paths


def fetch_directory(
    data_dir: Path,
    name: str,
    downloads: Sequence[Download],
    archive_root: str = "",
    verify: Callable[[Path], None] | None = None,
) -> None:
    """Create `data_dir/name` by an atomic rename, unless it exists.

    It holds the downloaded files or, with `archive_root`, that directory of the unpacked archive.
    `verify` gets that directory before the rename, and raises a UserError if its content is wrong.
    """
    destination = data_dir / name
    if destination.is_dir():
        return
    # os.access is always true for root, so the mode is checked too.
    if data_dir.exists() and not (os.access(data_dir, os.W_OK) and data_dir.stat().st_mode & 0o222):
        raise UserError(
            f"{destination} is missing, and data_dir is read-only: unpack "
            f"{downloads[0].base_urls[0]}{downloads[0].name} there, or set another data_dir"
        )
    destination.parent.mkdir(parents=True, exist_ok=True)
    staging_directory = destination.with_name(f".{destination.name}.partial")
    with FileLock(destination.with_name(f".{destination.name}.lock")):
        if destination.is_dir():
            return
        shutil.rmtree(staging_directory, ignore_errors=True)
        try:
            for download in downloads:
                path = _retrieve_file(download, data_dir, staging_directory)
                if archive_root:
                    with translate_read_errors(download.name):
                        _unpack_archive(path, staging_directory)
            if verify:
                verify(staging_directory / archive_root)
            (staging_directory / archive_root).rename(destination)
        finally:
            shutil.rmtree(staging_directory, ignore_errors=True)


def _retrieve_file(download: Download, data_dir: Path, staging_directory: Path) -> Path:
    """Copy the file from `data_dir` if the user has saved it there, and otherwise download it."""
    import pooch  # slow to import, and needed once

    pooch.get_logger().setLevel(logging.WARNING)
    local_copy = data_dir / download.name
    path = staging_directory / local_copy.name
    staging_directory.mkdir(exist_ok=True)
    if local_copy.is_file():
        md5 = pooch.file_hash(str(local_copy), "md5")
        if download.md5 not in (md5, None):
            raise UserError(f"{local_copy} is damaged: its MD5 is {md5}, expected {download.md5}")
        return Path(shutil.copyfile(local_copy, path))

    mirror = os.environ.get("HNN_DATA_MIRROR")
    base_urls = [mirror.rstrip("/") + "/"] if mirror else download.base_urls
    known_hash = download.md5 and f"md5:{download.md5}"
    failures = []
    for base_url in base_urls:
        url = base_url + download.name
        try:
            pooch.retrieve(url, known_hash, path.name, path.parent, progressbar=True)
        except ValueError:
            failures.append(f"{url} (wrong checksum)")
        except OSError as error:
            failures.append(f"{url} ({error.strerror or type(error).__name__})")
        else:
            return path
    checksum = f" (MD5 {download.md5})" if download.md5 else ""
    raise UserError(
        f"cannot download {' or '.join(failures)}; "
        f"get that file{checksum} another way and save it as {local_copy}"
    )


def _unpack_archive(archive: Path, directory: Path) -> None:
    if archive.suffix == ".zip":
        shutil.unpack_archive(archive, directory)
    else:
        with tarfile.open(archive) as tar:
            tar.extractall(directory, filter="data")
