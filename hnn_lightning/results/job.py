"""A job's directory: result.json, pairs.csv and pairs.npz. docs/files.md gives the formats."""

import contextlib
import hashlib
import io
import json
import os
import weakref
import zipfile
from collections.abc import Iterable, Iterator, Mapping, MutableMapping, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from hnn_lightning.arrays import Reals
from hnn_lightning.core.hyperedges import HyperedgeList
from hnn_lightning.core.metrics import PARTIAL_METRICS, Prediction
from hnn_lightning.core.pairs import Assumptions, PointPair, PointSet
from hnn_lightning.errors import UserError
from hnn_lightning.features.images import Crop
from hnn_lightning.files import write_atomically
from hnn_lightning.migrations.results import add_assumptions, get_image_indices
from hnn_lightning.results.directory import ResultDirectory
from hnn_lightning.results.schema import ImageList, JobResult, JobStatus, Submission, TagList

StoredImage = str | Crop  # a file's path, or a Crop of one

METRICS = ("accuracy", *PARTIAL_METRICS, "score")
NAME_COLUMNS = ("class", "source", "target")
VALUE_COLUMNS = ("source_points", "target_points", *METRICS, "seconds")
HYPEREDGE_FIELDS = ("node_indices", "offsets", "directed")


class PairOutcomes(NamedTuple):
    """The part of pairs.npz that comparisons between jobs need."""

    names: NDArray[np.str_]  # (pairs, 3): the class, the source and the target
    identity: str  # a digest of `names`
    accuracies: Reals  # (pairs,)
    seconds: float  # the mean time for a pair
    source_points: float = 0  # the mean size of a source
    dimensions: int = 2  # 0 without coordinates


# Most jobs of a sweep have the same pairs, so their name arrays are interned by digest.
_interned_names: MutableMapping[str, NDArray[np.str_]] = weakref.WeakValueDictionary()


class JobFolder(ResultDirectory):
    """The directory of one job, with its result, its predictions and its log."""

    @property
    def log(self) -> Path:
        """The path of the job's log."""
        return self.path / "job.log"

    @property
    def wandb_marker(self) -> Path:
        """The path of an empty file that exists while the W&B run may be incomplete or outdated."""
        return self.path / ".wandb-pending"

    @property
    def finished(self) -> bool:
        """Whether the job has succeeded, and its files are intact."""
        return self.read_result().is_finished and not self.find_damaged_file()

    def find_damaged_file(self) -> Path | None:
        """Return the prediction file that is missing, truncated or corrupt, or None."""
        try:
            pair_count = len(self.read_arrays()["sizes"])
        except (UserError, KeyError):
            return self.path / "pairs.npz"
        return None if len(self.read_pairs()) == pair_count else self.path / "pairs.csv"

    def read_result(self) -> JobResult:
        """Return result.json, with status MISSING if there is none. Raise UserError if damaged."""
        return self._read_record("result.json", JobResult) or JobResult(status=JobStatus.MISSING)

    def write_result(self, result: JobResult) -> None:
        """Replace result.json."""
        self._write_record("result.json", result)

    def read_submission(self) -> str | None:
        """Return Slurm's id for this job's latest submission, or None if there was none."""
        submission = self._read_record("submission.json", Submission)
        return submission.task if submission else None

    def write_submission(self, task: str) -> None:
        """Record Slurm's id for this job's latest submission."""
        self._write_record("submission.json", Submission(task=task))

    def read_tags(self) -> list[str]:
        """Return the tags of all commands that have requested this job."""
        return (self._read_record("tags.json", TagList) or TagList()).tags

    def add_tags(self, tags: Iterable[str]) -> None:
        """Add `tags` to the job's. A new one marks the W&B run as outdated."""
        old_tags = set(self.read_tags())
        new_tags = set(tags) - old_tags
        if new_tags:
            write_atomically(self.wandb_marker, "")
            self._write_record("tags.json", TagList(tags=sorted(old_tags | new_tags)))

    def read_pairs(self) -> list[dict[str, str]]:
        """Return the rows of pairs.csv, or an empty list if it is missing or truncated."""
        return self._read_csv("pairs.csv")

    def read_images(self, pair_indices: Iterable[int]) -> list[list[StoredImage | None]]:
        """Return the source's and the target's image of each pair; None for a set without one."""
        entries = (self._read_record("images.json", ImageList) or ImageList()).images
        images = {index: _decode_image(*entry[2:]) for index, entry in enumerate(entries)}
        if not images:
            return [[None, None] for _ in pair_indices]
        with self._open_arrays() as archive:
            image_indices = get_image_indices(archive, entries, list(pair_indices))
        return [list(map(images.get, indices)) for indices in image_indices]

    def _write_images(self, pairs: Sequence[PointPair]) -> dict[str, Any]:
        """Write images.json if any set has an image file, and return the arrays for pairs.npz."""
        entries: dict[tuple[Any, ...], int] = {}
        indices = np.full((len(pairs), 2), -1, np.int32)
        for pair_index, pair in enumerate(pairs):
            for set_index, point_set in enumerate(pair.sets):
                is_aligned = point_set.image_points is None  # rotated points are drawn alone
                if is_aligned and (fields := _encode_image(point_set.image)):
                    entry = (pair.category, point_set.name, *fields)
                    indices[pair_index, set_index] = entries.setdefault(entry, len(entries))
        if not entries:
            return {}
        self._write_record("images.json", ImageList(images=list(map(list, entries))))
        return {"image_indices": indices}

    def write_predictions(self, predictions: Sequence[Prediction]) -> None:
        """Write pairs.csv and pairs.npz, and images.json if any set has an image file."""
        pairs = [prediction.pair for prediction in predictions]
        image_arrays = self._write_images(pairs)
        self._write_csv("pairs.csv", NAME_COLUMNS + VALUE_COLUMNS, map(_to_row, predictions))
        names = np.array([(pair.category, *pair.names) for pair in pairs])
        accuracies = np.array([prediction.accuracy for prediction in predictions])
        # The hyperedges of all pairs could be thousands of times as large as the rest.
        example_indices = select_example_indices(names, accuracies).values()
        content = io.BytesIO()
        np.savez(
            content,
            names=names,
            sizes=np.array([pair.sizes for pair in pairs]),
            seeds=np.array([pair.seed for pair in pairs]),
            assumptions=np.array([json.dumps(pair.assumptions._asdict()) for pair in pairs], bytes),
            seconds=np.array([prediction.seconds for prediction in predictions]),
            source=np.concatenate([pair.source for pair in pairs]),
            target=np.concatenate([pair.target for pair in pairs]),
            truth=np.concatenate([pair.truth for pair in pairs]),
            matching=np.concatenate([prediction.matching for prediction in predictions]),
            confidences=np.concatenate([prediction.confidences for prediction in predictions]),
            accuracies=accuracies,
            scores=np.array([prediction.score for prediction in predictions], dtype=float),
            **image_arrays,
            **_encode_hyperedges(pairs, example_indices),
        )
        write_atomically(self.path / "pairs.npz", content.getvalue())

    def read_predictions(self, pair_indices: Iterable[int] | None = None) -> list[Prediction]:
        """Return the predictions at `pair_indices`, by default all, without features or images.

        Only the pairs of `select_example_indices` have their hyperedges.

        Raises:
            UserError: pairs.npz is missing or damaged.
        """
        arrays = add_assumptions(self.read_arrays())
        offsets = np.vstack([[0, 0], arrays["sizes"].cumsum(axis=0)])
        if pair_indices is None:
            pair_indices = range(len(arrays["sizes"]))
        return [_extract_prediction(arrays, offsets, index) for index in pair_indices]

    def read_outcomes(self) -> PairOutcomes:
        """Return the summary of pairs.npz, or raise a UserError if it is missing or damaged."""
        arrays = self.read_arrays("names", "accuracies", "seconds", "sizes", "source")
        identity = hashlib.sha1(arrays["names"]).hexdigest()
        return PairOutcomes(
            names=_interned_names.setdefault(identity, arrays["names"]),
            identity=identity,
            accuracies=arrays["accuracies"],
            seconds=float(arrays["seconds"].mean()),
            source_points=float(arrays["sizes"][:, 0].mean()),
            dimensions=arrays["source"].shape[1],
        )

    def read_arrays(self, *keys: str) -> dict[str, Any]:
        """Return these arrays of pairs.npz, by default all. Raise a UserError if it is damaged."""
        with self._open_arrays() as archive:
            return {key: archive[key] for key in keys or archive}

    @contextlib.contextmanager
    def _open_arrays(self) -> Iterator[Mapping[str, Any]]:
        """Open pairs.npz, whose arrays are read and checksummed on each access."""
        path = self.path / "pairs.npz"
        try:
            with np.load(path) as archive:
                yield archive
        except (OSError, ValueError, KeyError, EOFError, TypeError, zipfile.BadZipFile) as error:
            raise UserError(f"{path} is missing or damaged: run that job again") from error


def select_example_indices(names: NDArray[np.str_], accuracies: Reals) -> dict[str, int]:
    """Return the indices of the best, typical and worst pairs. The arrays are as in PairOutcomes.

    The typical pair is the nearest to the mean accuracy. Neither it nor the best is a self-pair,
    unless all pairs are.
    """
    candidates = np.flatnonzero(names[:, 1] != names[:, 2])
    if not len(candidates):
        candidates = np.arange(len(names))
    distances = np.abs(accuracies[candidates] - accuracies[candidates].mean())
    nearest = candidates[distances == distances.min()]
    return {
        "Best": int(candidates[accuracies[candidates].argmax()]),
        "Typical": int(nearest[len(nearest) // 2]),
        "Worst": int(accuracies.argmin()),
    }


def _encode_hyperedges(pairs: Sequence[PointPair], pair_indices: Iterable[int]) -> dict[str, Any]:
    """Return the arrays for the hyperedges of the pairs at `pair_indices`, without features."""
    return {
        f"{role}_{index}_{field}": getattr(point_set.hyperedges, field)
        for index in pair_indices
        for role, point_set in zip(("source", "target"), pairs[index].sets, strict=True)
        if point_set.hyperedges is not None
        for field in HYPEREDGE_FIELDS
    }


def _decode_hyperedges(arrays: dict[str, Any], prefix: str) -> HyperedgeList | None:
    if f"{prefix}_offsets" not in arrays:
        return None
    return HyperedgeList(**{field: arrays[f"{prefix}_{field}"] for field in HYPEREDGE_FIELDS})


def _to_row(prediction: Prediction) -> tuple[Any, ...]:
    """Return the prediction's row of pairs.csv."""
    pair = prediction.pair
    metrics = (getattr(prediction, metric) for metric in METRICS)
    return pair.category, *pair.names, *pair.sizes, *metrics, round(prediction.seconds, 6)


def _extract_prediction(arrays: dict[str, Any], offsets: NDArray[Any], index: int) -> Prediction:
    """Return pair `index`, whose source and target rows start at `offsets[index]`."""
    source_rows, target_rows = map(slice, offsets[index], offsets[index + 1])
    category, source_name, target_name = arrays["names"][index].tolist()
    source, target = (
        PointSet(
            arrays[role][rows].copy(),
            name=name,
            hyperedges=_decode_hyperedges(arrays, f"{role}_{index}"),
        )
        for role, rows, name in (
            ("source", source_rows, source_name),
            ("target", target_rows, target_name),
        )
    )
    pair = PointPair(
        source,
        target,
        arrays["truth"][source_rows].copy(),
        int(arrays["seeds"][index]),
        category,
        Assumptions(**json.loads(arrays["assumptions"][index])),
    )
    score = float(arrays["scores"][index])
    return Prediction(
        pair,
        arrays["matching"][source_rows].copy(),
        float(arrays["seconds"][index]),
        arrays["confidences"][source_rows].copy(),
        None if np.isnan(score) else score,
    )


def _encode_image(image: Any) -> tuple[Any, ...] | None:
    """Return (path,) for a file, (path, box, size) for a Crop of one, and otherwise None."""
    geometry = []
    if isinstance(image, Crop):
        geometry = [tuple(np.asarray(values).tolist()) for values in (image.box, image.size)]
        image = image.image
    if not isinstance(image, str | os.PathLike):
        return None
    return str(Path(image).absolute()), *geometry


def _decode_image(path: str, box: Any = None, size: Any = None) -> StoredImage:
    if box is None:
        return path
    left, top, right, bottom = box
    width, height = size
    return Crop(path, (left, top, right, bottom), (width, height))
