"""The JSON behind the dashboard's job dialog: a job's properties, settings, log and examples."""

import base64
import io
import math
import os
import re
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from hnn_lightning.arrays import Reals
from hnn_lightning.errors import UserError
from hnn_lightning.report.example_pairs import Example, select_examples
from hnn_lightning.report.grouping import get_job_id
from hnn_lightning.report.hypergraph_layout import (
    MAX_OUTLINE_VERTICES,
    compute_outline_opacity,
    compute_outlines,
)
from hnn_lightning.report.match_drawings import fit_to_panel, split_matches
from hnn_lightning.report.projections import project_pair
from hnn_lightning.report.settings import format_setting
from hnn_lightning.report.thumbnails import ImageRegion, load_thumbnail, select_region
from hnn_lightning.results.discovery import StoredJob

# Budgets for all jobs together, so that the page stays small for any number of jobs.
IMAGE_BUDGET_BYTES = 1_300_000
LOG_BUDGET_BYTES = 600_000
POINT_BUDGET = 110_000

MAX_LOG_BYTES = 20_000  # per job
JPEG_BYTES_PER_PIXEL = 0.15  # an estimate
MIN_IMAGE_SIDE = 140  # pixels
MAX_IMAGE_SIDE = 480  # pixels
PANEL_SIZE = (400, 360)  # width and height of one point set's drawing, in SVG units


class _EmbeddedImage(NamedTuple):
    """A thumbnail in the page's list of images."""

    image_index: int
    base64_jpeg: str
    bounds: Reals  # as in Thumbnail


def build_job_details(
    jobs: Sequence[StoredJob], *, include_private_images: bool
) -> tuple[dict[str, Any], list[str]]:
    """Return each job's JSON by its id, and the base64 JPEGs that its examples index."""
    examples = {
        job: _read_examples(job, include_private_images=include_private_images) for job in jobs
    }
    # Worst pairs first, in case the budget does not cover all images.
    images = _embed_images([example for job in jobs for example in reversed(examples[job])])
    max_points = max(1, POINT_BUDGET // (3 * len(jobs)))
    log_bytes = min(MAX_LOG_BYTES, LOG_BUDGET_BYTES // len(jobs))
    details = {}
    for job in jobs:
        details[get_job_id(job)] = {
            "name": job.name,
            "status": job.status.value,
            "training_id": str(job.training),
            "properties": _format_properties(job),
            "settings": {
                key: "null" if value is None else format_setting(value)
                for key, value in job.settings.items()
            },
            "log": _read_log_tail(job.directory.log, log_bytes),
            "examples": [_serialize_example(e, images, max_points) for e in examples[job]],
        }
    return details, [image.base64_jpeg for image in images.values()]


def _read_examples(job: StoredJob, *, include_private_images: bool) -> list[Example]:
    if not job.outcomes:
        return []
    try:
        return select_examples(job, include_private_images=include_private_images)
    except UserError:
        return []


def _select_regions(example: Example) -> list[ImageRegion]:
    return list(map(select_region, example.images, project_pair(example.prediction.pair)))


def _embed_images(examples: Sequence[Example]) -> dict[ImageRegion, _EmbeddedImage]:
    """Encode the readable images of `examples`, in order, until IMAGE_BUDGET_BYTES is reached."""
    regions = [region for example in examples for region in _select_regions(example)]
    regions = list(dict.fromkeys(region for region in regions if region.image))
    pixel_budget = IMAGE_BUDGET_BYTES / JPEG_BYTES_PER_PIXEL
    side = math.sqrt(pixel_budget / (len(regions) or 1))
    max_side = int(np.clip(side, MIN_IMAGE_SIDE, MAX_IMAGE_SIDE))
    regions = regions[: int(pixel_budget / max_side**2) + 1]

    def encode_region(region: ImageRegion) -> tuple[str, Reals] | None:
        if not (thumbnail := load_thumbnail(region, max_side)):
            return None
        buffer = io.BytesIO()
        thumbnail.image.save(buffer, "jpeg", quality=60, optimize=True)
        return base64.b64encode(buffer.getvalue()).decode(), thumbnail.bounds

    images: dict[ImageRegion, _EmbeddedImage] = {}
    with ThreadPoolExecutor(os.cpu_count()) as pool:
        for region, encoded in zip(regions, pool.map(encode_region, regions), strict=True):
            if encoded:
                images[region] = _EmbeddedImage(len(images), *encoded)
    return images


def _format_properties(job: StoredJob) -> dict[str, str]:
    result = job.result
    weights = job.weights
    properties = {
        "Status": job.status,
        "Error": result.error,
        "Accuracy": job.outcomes and f"{result.accuracy:.2%}",
        "Started": job.started and f"{job.started:%Y-%m-%d %H:%M:%S %z}",
        "Commit": job.commit,
        "Tags": ", ".join(job.tags),
        "Device": result.hardware and result.hardware.device,
        "Directory": job.directory.path,
        "Weights": weights and (weights if weights.is_file() else f"{weights} (missing)"),
        "Source code": result.source and (job.directory.path / result.source).resolve(),
        "Log": job.directory.log.is_file() and job.directory.log,
    }
    return {name: str(value) for name, value in properties.items() if value}


def _read_log_tail(path: Path, max_bytes: int) -> str:
    try:
        with path.open("rb") as file:
            offset = file.seek(max(0, path.stat().st_size - max_bytes))
            text = file.read(max_bytes).decode(errors="replace")
    except OSError:
        return ""
    # Drop the truncated line (or word, if it is the only line): it may start within a path.
    return re.sub(r"\A(?:.*(?=\n.)|\S*)", "…", text) if offset else text


def _serialize_example(
    example: Example, images: dict[ImageRegion, _EmbeddedImage], max_points: int
) -> dict[str, Any]:
    """Return both point sets in panel coordinates, and the matches as index pairs into those.

    Matches, points and the vertices of hyperedges are each subsampled to about `max_points`.
    """
    pair = example.prediction.pair
    matching = example.prediction.matching
    correct, incorrect = split_matches(example.prediction)
    match_stride = math.ceil((len(correct) + len(incorrect)) / max_points) or 1
    correct = correct[::match_stride]
    incorrect = incorrect[::match_stride]
    matched = np.concatenate([correct, incorrect])
    panels = []
    drawn_indices = []
    omitted_hyperedge_count = 0
    for points, region, point_set, endpoints in zip(
        project_pair(pair),
        _select_regions(example),
        pair.sets,
        (matched, matching[matched]),
        strict=True,
    ):
        image = images.get(region)
        bounds = image.bounds if image else example.layout_bounds
        panel_points, corners = fit_to_panel(points, bounds, PANEL_SIZE, flip_y=not example.y_down)
        point_stride = math.ceil(len(points) / max_points)
        indices = np.union1d(endpoints, np.arange(0, len(points), point_stride))
        drawn_indices.append(indices)
        max_vertices = min(max_points, MAX_OUTLINE_VERTICES)
        outlines, omitted_count = compute_outlines(panel_points, point_set.hyperedges, max_vertices)
        omitted_hyperedge_count += omitted_count
        panel = {
            "name": point_set.name,
            "hyperedges": [outline.round().astype(int).tolist() for outline in outlines],
            "hyperedge_opacity": round(compute_outline_opacity(len(outlines)), 3),
            "points": panel_points[indices].round().astype(int).tolist(),
            "image_corners": corners.round().tolist(),
            "image_index": image.image_index if image else None,
        }
        panels.append(panel)
    source_indices, target_indices = drawn_indices
    matches = np.column_stack(
        [source_indices.searchsorted(matched), target_indices.searchsorted(matching[matched])]
    ).tolist()
    caption = example.caption
    if pair.source.shape[1] == 3:
        caption += "; 3-D points, seen from one side"
    if len(source_indices) < len(matching):
        caption += f"; {len(source_indices)} of {len(matching):,} points are drawn"
    if omitted_hyperedge_count:
        caption += f"; the {omitted_hyperedge_count:,} widest hyperedges are not drawn"
    if example.has_omitted_images:
        caption += "; hnn-report --own-images adds the images"
    return {
        "caption": caption,
        "panels": panels,
        "is_layout": example.layout_bounds is not None,
        "correct_matches": matches[: len(correct)],
        "incorrect_matches": matches[len(correct) :],
    }
