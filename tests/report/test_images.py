"""The images behind example pairs: their alignment with the points, and who may see them."""

import base64
import io
import json
import sys

import numpy as np
import pytest
from matplotlib.backends.backend_agg import FigureCanvasAgg
from matplotlib.collections import LineCollection, PathCollection
from PIL import Image

from hnn_lightning.cli.report import main
from hnn_lightning.report.content import build_report
from hnn_lightning.report.example_pairs import read_examples
from hnn_lightning.report.page import write_page
from hnn_lightning.report.style import render_figure
from hnn_lightning.results.discovery import find_jobs
from tests.report.helpers import write_hypergraph_job
from tests.support.results import (
    KEYPOINT_COLOURS,
    identify_colours,
    modify_result,
    read_page_content,
    write_job,
    write_voc_job,
)

EXPECTED_COLOURS = sorted(KEYPOINT_COLOURS)


def read_page(output_directory):
    write_page(build_report("", find_jobs([output_directory])), output_directory / "page.html")
    return json.loads(read_page_content(output_directory / "page.html"))


def read_job_examples(job):
    return read_examples(job, job.read_outcomes(), y_down=True)


def test_page_aligns_voc_keypoints_with_photo(tmp_path):
    write_voc_job(tmp_path)
    content = read_page(tmp_path)
    (job,) = content["jobs"].values()
    for panel in job["examples"][0]["panels"]:
        image = Image.open(io.BytesIO(base64.b64decode(content["images"][panel["image_index"]])))
        top_left, bottom_right = np.array(panel["image_corners"])
        pixels = (panel["points"] - top_left) / (bottom_right - top_left) * image.size
        assert identify_colours(image, pixels) == EXPECTED_COLOURS
        assert (np.abs(panel["points"]) < np.array(content["panel_size"]) / 2).all()


def test_figure_aligns_voc_keypoints_with_photo(tmp_path):
    """Both --export and W&B draw `Example.draw_figure`."""
    figure = read_job_examples(write_voc_job(tmp_path))[0].draw_figure()
    (axes,) = figure.axes
    points = np.vstack([markers.get_offsets() for markers in axes.findobj(PathCollection)])
    for collection in axes.collections:
        collection.set_visible(False)
    canvas = FigureCanvasAgg(figure)
    canvas.draw()
    image = Image.fromarray(np.asarray(canvas.buffer_rgba()))
    pixels = axes.transData.transform(points) * (1, -1) + (0, image.height)
    for set_pixels in np.split(pixels, 2):
        assert identify_colours(image, set_pixels) == EXPECTED_COLOURS


def test_page_draws_voc_without_downloaded_photos(tmp_path):
    write_voc_job(tmp_path)
    (tmp_path / "PascalVOC/JPEGImages/one.jpg").unlink()
    content = read_page(tmp_path)
    (job,) = content["jobs"].values()
    assert content["images"] == []
    assert [len(panel["points"]) for panel in job["examples"][0]["panels"]] == [4, 4]


def test_examples_omit_photo_of_rotated_target(tmp_path):
    for example in read_job_examples(write_voc_job(tmp_path, rotation=90)):
        assert [image is None for image in example.images] == [False, True]


def test_examples_read_images_listed_by_name(tmp_path):
    """Results of earlier versions have no `image_indices`."""
    job = write_job(tmp_path, "", 0.9)
    names = job.read_outcomes().names.tolist()
    entries = [
        [category, name, f"/{category}/{name}"] for category, *sets in names for name in sets
    ]
    (job.path / "images.json").write_text(json.dumps({"images": entries, "format": 2}))
    for example in read_job_examples(job):
        pair = example.prediction.pair
        assert example.images == [f"/{pair.category}/{name}" for name in pair.names]


@pytest.mark.parametrize(
    "target", ["hnn_lightning.data.custom.Custom", "hnn_lightning.data.Custom", "lab.PascalVOC"]
)
def test_page_omits_private_images_by_default(tmp_path, target):
    modify_result(write_voc_job(tmp_path), {"dataset": {"name": "pascal_voc", "_target_": target}})
    content = read_page(tmp_path)
    assert content["images"] == []
    assert "--own-images" in json.dumps(content)


@pytest.mark.parametrize("flags", [[], ["--own-images"]])
def test_report_command_embeds_private_images_only_with_flag(tmp_path, monkeypatch, flags):
    modify_result(write_voc_job(tmp_path), {"dataset": {"name": "lab", "_target_": "lab.Data"}})
    arguments = [str(tmp_path), "--export", str(tmp_path / "figures"), "--format", "svg", *flags]
    monkeypatch.setattr(sys, "argv", ["hnn-report", *arguments])
    main()
    images = json.loads(read_page_content(tmp_path / "dashboard.html"))["images"]
    (drawing,) = tmp_path.glob("figures/matches-*-worst.svg")
    assert bool(images) == ("<image" in drawing.read_text()) == bool(flags)


def test_figure_keeps_dollar_signs_as_text(tmp_path):
    title = r"Worst: $\bad{x}$, 0% correct"
    figure = read_job_examples(write_job(tmp_path, "", 0.9))[0].draw_figure(title)
    assert title in render_figure(figure, "svg").decode()


def test_figure_separates_long_names(tmp_path):
    example = read_job_examples(write_job(tmp_path, "", 0.9))[0]
    pair = example.prediction.pair
    sets = [point_set._replace(name="WORM_" * 20) for point_set in pair.sets]
    prediction = example.prediction._replace(pair=type(pair).of(*sets, pair.truth))
    figure = example._replace(prediction=prediction).draw_figure()
    left, right = (text.get_window_extent() for text in figure.axes[0].texts)
    assert 0 <= left.x0 < left.x1 < right.x0 < right.x1 <= figure.bbox.width


def test_drawings_give_correct_hypergraph_matches_one_position(tmp_path):
    job = write_hypergraph_job(tmp_path)
    (job_details,) = read_page(tmp_path)["jobs"].values()
    example = job_details["examples"][0]
    source, target = (panel["points"] for panel in example["panels"])
    assert [source[i] == target[j] for i, j in example["correct_matches"]] == [True] * 4
    (axes,) = read_job_examples(job)[0].draw_figure().axes
    assert [len(lines.get_segments()) for lines in axes.findobj(LineCollection)] == [2]
