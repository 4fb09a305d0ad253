"""Format the output files and the console report of hnn-match."""

import json
import re
from collections import Counter
from collections.abc import Sequence
from typing import Any

import numpy as np

from hnn_lightning.arrays import Points, Reals
from hnn_lightning.core.match import Match
from hnn_lightning.files import format_csv
from hnn_lightning.geometry.transforms import Transform, make_reflection
from hnn_lightning.io.reading import format_flag
from hnn_lightning.io.records import PointFile
from hnn_lightning.multiway.result import ManyMatch

TRANSFORM_FORMAT_VERSION = 1
MAX_ISOTROPIC_RATIO = 1.02  # of the singular values; above it, the scale is printed as a range


def format_matches_csv(result: Match, source: PointFile, target: PointFile) -> str:
    """Return a row for each source point, with an empty target if it is unmatched."""
    target_ids = target.list_ids()
    matches = zip(source.list_ids(), result.indices.tolist(), result.scores.tolist(), strict=True)
    rows = [
        (source_id, target_ids[index], f"{score:.4f}") if index >= 0 else (source_id, "", "0")
        for source_id, index, score in matches
    ]
    return format_csv(("source", "target", "score"), rows)


def format_labels_csv(result: ManyMatch, names: Sequence[str], files: Sequence[PointFile]) -> str:
    """Return a row for each point of each set. An unlabelled point has the label -1."""
    rows = []
    for name, file, labels, scores in zip(names, files, result.labels, result.scores, strict=True):
        points = zip(file.list_ids(), labels.tolist(), scores.tolist(), strict=True)
        for point_id, label, score in points:
            rows.append((name, point_id, label, f"{score:.4f}" if label >= 0 else "0"))
    return format_csv(("file", "point", "label", "score"), rows)


def format_mean_shape_csv(result: ManyMatch) -> str:
    """Return the mean shape as a point file whose ids are the labels."""
    rows = [(label, *point) for label, point in enumerate(result.mean_shape.tolist())]
    return format_csv(("label", *"xyz"[: result.mean_shape.shape[1]]), rows)


def format_transform_json(result: Match, transform_type: str, files: Sequence[PointFile]) -> str:
    """Return the transform from the source to the target. Its fields are null if there is none."""
    assert result.pair
    matched_mask = result.indices >= 0
    source_points = result.pair.source[matched_mask]
    target_points = result.pair.target[result.indices[matched_mask]]
    record = _build_transform_record(result.transform, source_points, target_points)
    header = _build_header(transform_type, files) | {"status": result.status}
    return json.dumps(header | record, indent=2) + "\n"


def format_transforms_json(
    result: ManyMatch, transform_type: str, names: Sequence[str], files: Sequence[PointFile]
) -> str:
    """Return the transform from each set to the mean shape."""
    records = []
    sets = zip(names, files, result.labels, result.transforms, strict=True)
    for name, file, labels, transform in sets:
        labelled_mask = labels >= 0
        landmarks = result.mean_shape[labels[labelled_mask]]
        record = _build_transform_record(transform, file.points[labelled_mask], landmarks)
        records.append({"file": name} | record)
    return json.dumps(_build_header(transform_type, files) | {"sets": records}, indent=2) + "\n"


def summarise_match(result: Match, source_points: Points) -> str:
    """Return the match count, the rotation and scale at the matches' centroid, and the residual."""
    matched_mask = result.indices >= 0
    line = f"{matched_mask.sum():,} matches"
    if not result.transform:
        return line
    jacobian = result.transform.compute_jacobian(source_points[matched_mask].mean(axis=0))
    if result.transform.mirrored:
        line += ", mirrored in x"
        jacobian = make_reflection(len(jacobian)) @ jacobian
    left, scales, right = np.linalg.svd(jacobian)
    if scales[0] > MAX_ISOTROPIC_RATIO * scales[-1]:
        scale = f"{scales[-1]:.4g} to {scales[0]:.4g}"
    else:
        scale = f"{scales.mean():.4g}"
    residual = _compute_rms(result.residuals[matched_mask])
    return f"{line}, {_format_rotation(left @ right)}, scale {scale}, RMS residual {residual:.3g}"


def summarise_labels(result: ManyMatch) -> str:
    """Return the numbers of landmarks and of labelled points, and the residual."""
    labelled_mask = np.concatenate(result.labels) >= 0
    line = f"{len(result.mean_shape):,} landmarks in {len(result.labels):,} sets"
    line += f", {labelled_mask.sum():,} of {len(labelled_mask):,} points labelled"
    if labelled_mask.any():
        residual = _compute_rms(np.concatenate(result.residuals)[labelled_mask])
        line += f", RMS residual {residual:.3g}"
    return line


def format_report(
    names: Sequence[str], files: Sequence[PointFile], summary: str, notes: Sequence[str]
) -> str:
    """Return the console lines: how each set was read, `summary`, and the matcher's `notes`.

    Of more than two sets, those with the same description share a line.
    """
    lines = []
    unreported_counts = Counter(file.description for file in files)
    for name, file in zip(names, files, strict=True):
        count = unreported_counts.pop(file.description, 0) if len(files) > 2 else 1
        if count:
            suffix = f" (the same columns in {count - 1:,} more sets)" if count > 1 else ""
            noun = "points" if file.hyperedges is None else "nodes"
            lines.append(f"{name}: {len(file.points):,} {noun}, {file.description}{suffix}")
    return "\n".join([*lines, summary, *map(_replace_keywords_with_flags, notes)])


def _replace_keywords_with_flags(note: str) -> str:
    """`match_all=True` becomes `--match-all`, and `transform="rigid"` `--transform rigid`."""
    note = re.sub(
        r"(\w+)=True|known_matches", lambda match: format_flag(match[1] or match[0]), note
    )
    return re.sub(r'(\w+)="(\w+)"', r"--\1 \2", note)


def _build_header(transform_type: str, files: Sequence[PointFile]) -> dict[str, Any]:
    header: dict[str, Any] = {"format": TRANSFORM_FORMAT_VERSION, "kind": transform_type}
    for file in files:
        if file.frame.tangent_point:  # the same for all projected sets
            header["tangent_point"] = file.frame.tangent_point
    return header


def _build_transform_record(
    transform: Transform | None, source_points: Points, target_points: Points
) -> dict[str, Any]:
    """The points are (k, d), in corresponding order. `matrix_rms_residual` omits any warp."""
    if not transform:
        return dict.fromkeys(("matrix", "mirrored", "rms_residual", "matrix_rms_residual"))
    matrix_transform = Transform(transform.matrix)
    return {
        "matrix": transform.matrix.tolist(),
        "mirrored": transform.mirrored,
        "rms_residual": _compute_rms(transform(source_points) - target_points),
        "matrix_rms_residual": _compute_rms(matrix_transform(source_points) - target_points),
    }


def _format_rotation(rotation: Reals) -> str:
    """`rotation` is (d, d), and acts on row vectors. Adding 0 below turns -0.0 into 0.0."""
    if len(rotation) == 2:
        degrees = round(np.degrees(np.arctan2(rotation[0, 1], rotation[0, 0])), 2)
        return f"rotated by {degrees + 0:g} degrees"
    from scipy.spatial.transform import Rotation

    proper_rotation = rotation.T * np.sign(np.linalg.det(rotation))
    vector = Rotation.from_matrix(proper_rotation).as_rotvec(degrees=True)
    degrees = round(float(np.linalg.norm(vector)), 2)
    if not degrees:
        return "rotated by 0 degrees"
    axis = ", ".join(f"{round(value / degrees, 3) + 0:g}" for value in vector)
    return f"rotated by {degrees:g} degrees about ({axis})"


def _compute_rms(residuals: Reals) -> float:
    """Return the root mean square of distances (k,) or offsets (k, d), without overflow."""
    return float(np.hypot.reduce(residuals.ravel()) / np.sqrt(len(residuals)))
