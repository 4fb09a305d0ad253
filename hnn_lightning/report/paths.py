"""Replace absolute paths with relative ones, so that a report can be shared."""

import dataclasses
import functools
import re
from collections import Counter
from collections.abc import Collection, Iterator, Sequence
from pathlib import Path
from typing import Any

from hnn_lightning.matchers.pretrained import BUNDLED_WEIGHTS
from hnn_lightning.results.discovery import StoredJob
from hnn_lightning.results.schema import JobConfig

# A slash starts a path unless it continues a word, a relative path, a closing tag or a URL's host.
PATH_START = r"(?:(?<![\w./~<*%)\]}])|(?<=://)|(?<=:///)|(?<=\\n))"
PATH_SEGMENT = r"""[^\s/\\'"`,:;=|()<>\[\]{}]+"""
BUNDLED_WEIGHT_NAMES = {path.parts[-2:] for path in BUNDLED_WEIGHTS.values()}


@dataclasses.dataclass(frozen=True, eq=False)
class _RedactedJob(StoredJob):
    """A job whose `checkpoint` setting is shortened, and so no longer locates its weights."""

    weights_path: Path | None = None

    @property
    def weights(self) -> Path | None:
        return self.weights_path


class PathRedactor:
    """Rewrites the absolute paths in the text of a report on `jobs`.

    A path below an output directory becomes relative to it. A path in the settings keeps the
    shortest suffix that distinguishes it from the others. Any other path keeps its last segment.
    """

    def __init__(self, jobs: Sequence[StoredJob]) -> None:
        output_directories = {_get_output_directory(job.directory.path) for job in jobs}
        configs = [job.result.config.to_dict() for job in jobs if job.result.config]
        values = [configs, *([job.command_settings, str(job.training)] for job in jobs)]
        known_paths = {Path(text) for text in _iterate_strings(values) if text.startswith("/")}
        external_paths = {
            path for path in known_paths if output_directories.isdisjoint([path, *path.parents])
        }
        self._aliases = _find_unique_suffixes(external_paths | output_directories)
        if len(output_directories) == 1:
            self._aliases |= dict.fromkeys(output_directories, Path())
        # The pattern cannot find the end of a segment with a space or punctuation, so list those.
        irregular_paths = {
            str(prefix)
            for path in (*known_paths, *output_directories)
            for prefix in (path, *path.parents)
            if prefix.name and not re.fullmatch(PATH_SEGMENT, prefix.name)
        }
        prefixes = [*map(re.escape, sorted(irregular_paths, key=len, reverse=True)), "/"]
        self._pattern = re.compile(
            rf"(?=/{PATH_SEGMENT}){PATH_START}(?:{'|'.join(prefixes)})(?:/*+{PATH_SEGMENT})*+"
        )
        # A page repeats each job's path dozens of times.
        self._substitute = functools.cache(functools.partial(self._pattern.sub, self._shorten_path))

    def redact(self, value: Any) -> Any:
        """Return a string, or nested dicts and sequences of strings, without absolute paths."""
        if isinstance(value, str):
            return self._substitute(value) if "/" in value else value
        if isinstance(value, dict):
            return {self.redact(key): self.redact(item) for key, item in value.items()}
        if isinstance(value, list | tuple):
            return [self.redact(item) for item in value]
        return value

    def redact_job(self, job: StoredJob) -> StoredJob:
        """Return a copy of `job` without absolute paths in its name, settings and error."""
        result = job.result.replace_fields(error=self.redact(job.result.error))
        if result.config:
            config = JobConfig.model_validate(self.redact(result.config.to_dict()))
            result = result.replace_fields(config=config)
        fields = {field.name: getattr(job, field.name) for field in dataclasses.fields(StoredJob)}
        fields |= {"name": self.redact(job.name), "result": result}
        return _RedactedJob(**fields, weights_path=job.weights)

    def _shorten_path(self, match: re.Match[str]) -> str:
        path = Path(match[0])
        if "hnn_lightning" in path.parts and path.parts[-2:] in BUNDLED_WEIGHT_NAMES:
            return "pretrained"
        for prefix in (path, *path.parents):
            if prefix in self._aliases:
                return str(self._aliases[prefix] / path.relative_to(prefix))
        return path.name


def _get_output_directory(job_directory: Path) -> Path:
    parent = job_directory.parent
    return parent.parent if parent.name == "jobs" else parent


def _iterate_strings(value: Any) -> Iterator[str]:
    if isinstance(value, str):
        yield value
    elif isinstance(value, dict | list):
        for item in value.values() if isinstance(value, dict) else value:
            yield from _iterate_strings(item)


def _find_unique_suffixes(paths: Collection[Path]) -> dict[Path, Path]:
    """Map each absolute path but the root to its shortest suffix that no other path has."""
    suffixes = {
        path: [path.parts[-length:] for length in range(1, len(path.parts))]
        for path in paths
        if path.name
    }
    counts = Counter(suffix for candidates in suffixes.values() for suffix in candidates)
    return {
        path: Path(*next((suffix for suffix in candidates if counts[suffix] == 1), candidates[-1]))
        for path, candidates in suffixes.items()
    }
