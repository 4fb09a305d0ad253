"""The versions of the software that a job uses."""

import functools
import importlib.metadata
import platform
import re
import subprocess
from collections import defaultdict
from pathlib import Path

import hnn_lightning
from hnn_lightning.jobs.config.identity import hash_source_code
from hnn_lightning.jobs.config.source import find_imported_names
from hnn_lightning.jobs.job import Job
from hnn_lightning.results.scopes import Scope
from hnn_lightning.targets import iter_import_paths

CORE_LIBRARIES = ("torch", "pytorch-lightning", "hydra-core", "wandb", "numpy", "scipy", "numba")
# A top-level package, module or extension, in a distribution's top_level.txt or RECORD.
TOP_LEVEL_PATTERN = re.compile(r"^(\w+)(?:/|\.py,|\.[^/\n]*so,|$)", re.MULTILINE)


@functools.cache
def get_core_versions() -> dict[str, str | None]:
    """Return the versions that every job records: this package's, Python's and CORE_LIBRARIES'."""
    return {
        "hnn-lightning": hnn_lightning.__version__,
        "commit": _describe_commit(),
        "python": platform.python_version(),
        **{library: importlib.metadata.version(library) for library in CORE_LIBRARIES},
    }


def _describe_commit() -> str | None:
    root = Path(hnn_lightning.__file__).parents[1]
    if not (root / ".git").exists():
        return None
    command = ["git", "--no-optional-locks", "describe", "--always", "--dirty"]
    try:
        process = subprocess.run(command, cwd=root, capture_output=True, text=True)
    except OSError:
        return None
    return process.stdout.strip() or None


def get_library_versions(job: Job) -> dict[str, str]:
    """Return the version of each distribution that the job's source files import.

    The backbone's library and the libraries of any `_target_` are included. The source files are
    those that count for the job's identity, so the result does not depend on what is cached.
    """
    modules = {*job.training_code, *hash_source_code(job.config, Scope.TEST)}
    names = {*find_imported_names(modules), *iter_import_paths(job.config)}
    if job.settings.features:
        names.add(job.settings.features.library)
    packages = {name.partition(".")[0] for name in names} - {hnn_lightning.__name__}
    return dict(sorted(item for package in packages for item in _get_versions(package)))


@functools.cache
def _get_versions(package: str) -> list[tuple[str, str]]:
    """Return the normalised name and the version of each distribution that provides `package`."""
    versions = {}
    # Reversed, so that the first distribution on sys.path takes precedence, as it does on import.
    for distribution in reversed(_index_distributions()[package]):
        metadata = distribution.metadata
        name = re.sub(r"[-_.]+", "-", metadata["Name"]).lower()
        versions[name] = metadata["Version"]
    return list(versions.items())


@functools.cache
def _index_distributions() -> defaultdict[str, list[importlib.metadata.Distribution]]:
    """Group the distributions by top-level package. `packages_distributions` stats every file."""
    index = defaultdict(list)
    for distribution in importlib.metadata.distributions():
        listing = distribution.read_text("top_level.txt") or distribution.read_text("RECORD") or ""
        for package in set(TOP_LEVEL_PATTERN.findall(listing)):
            index[package].append(distribution)
    return index
