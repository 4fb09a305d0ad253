"""Shortcuts for writing a sweep and reading its report in tests."""

import itertools
import sys

import numpy as np
import safetensors.numpy

from hnn_lightning import AttributedHypergraph
from hnn_lightning.cli.report import main
from hnn_lightning.core.metrics import Prediction
from hnn_lightning.core.pairs import PointPair
from hnn_lightning.report.content import build_report
from hnn_lightning.results.discovery import find_jobs
from tests.support.results import modify_result, write_job


def write_sweep(output_directory):
    """Write the jobs of model x core_steps x outliers x noise x seed, which share training runs."""
    for model, steps, seed in itertools.product(("hnn", "factored"), (1, 2, 4), (0, 1)):
        training = None
        for outliers, noise in itertools.product((0, 5), (0.02, 0.1)):
            name = f"model={model} core_steps={steps} outliers={outliers} noise={noise} seed={seed}"
            accuracy = 0.8 + steps / 20 - outliers / 30 - noise + seed / 50 - len(model) / 60
            job = write_job(output_directory, name, accuracy, model, seed, outliers, steps, noise)
            training = training or job.read_result().training
            modify_result(job, training=training)
        tensors = {"weight": np.zeros((steps * len(model), 4000), np.int8), "bias": np.zeros(7)}
        safetensors.numpy.save_file(tensors, job.path / training.folder / "weights.safetensors")


def write_hypergraph_job(output_directory, name="graph"):
    """Write a job that swaps two of six nodes. Its target has three more, in a tail."""
    hyperedges = [[0, 1, 2], [2, 3], [3, 4, 5]]
    source = AttributedHypergraph(hyperedges).to_point_set()._replace(name=name)
    target = AttributedHypergraph([*hyperedges, [5, 6], [6, 7], [7, 8]]).to_point_set()
    pair = PointPair.of(source, target._replace(name=name), np.arange(6), category="graphs")
    job = write_job(output_directory, "", 0.9, "rrwhm")
    job.write_predictions([Prediction(pair, np.array([1, 0, 2, 3, 4, 5]), 0.01, np.ones(6))])
    return job


def run_report_command(monkeypatch, *arguments):
    monkeypatch.setattr(sys, "argv", ["hnn-report", *map(str, arguments)])
    main()


def load_report(output_directory):
    return build_report("", find_jobs([output_directory]))


def get_records(table):
    """Return the default rows of `table` as dicts of text by column name."""
    return [dict(zip(table.header, row, strict=True)) for row in table.cells]


def get_default_conclusions(report):
    (section,) = report.sections
    conclusions = section.views["accuracy"].conclusions
    return [conclusion for conclusion in conclusions if conclusion.row.visibility.is_default]


def wait_for_render(page):
    page.wait_for_timeout(50)
    page.wait_for_selector("body[aria-busy=false]")
    return page


def read_column(page, name, table_id="jobs"):
    position = page.locator(f"#{table_id} th").all_text_contents().index(name) + 1
    return page.locator(f"#{table_id} td:nth-child({position})").all_text_contents()


def download_file(page, selector):
    with page.expect_download() as download:
        page.locator(selector).first.click()
    return download.value.suggested_filename, download.value.path().read_text()
