"""A report contains no absolute path."""

import json
import re

import pytest

from hnn_lightning.matchers.pretrained import BUNDLED_WEIGHTS
from hnn_lightning.report.content import build_report
from hnn_lightning.report.page import render_charts_page, write_page
from hnn_lightning.report.paths import PathRedactor
from hnn_lightning.results.discovery import find_jobs
from tests.support.results import modify_result, read_page_content, write_job


@pytest.mark.parametrize("user", ["margaret", "margaret o'brien (lab), x=1"])
def test_report_has_no_absolute_path(tmp_path, user):
    home = tmp_path / "private" / user
    output_directory = home / "outputs"
    data_directory = home / "data" / "cells"
    name = f'dataset.folder="{data_directory}"'
    job = write_job(output_directory, name, 0.9, folder=str(data_directory))
    modify_result(job, source="../../code/abc")
    job.log.write_text(f"reused {job.path}\n" * 1000 + f'File "{home}/lab/model.py", line 3\n')
    checkpoint = home / "weights" / "epoch=3.ckpt"
    checkpoint.parent.mkdir()
    checkpoint.touch()
    modify_result(
        write_job(output_directory, "", 0.8), {"checkpoint": str(checkpoint)}, training=None
    )
    failed = write_job(output_directory, f"{name} seed=1", 0, folder=str(data_directory))
    modify_result(
        failed, status="failed", accuracy=None, error=f"cannot read {data_directory}/a/1.csv"
    )

    report = build_report(name, find_jobs([output_directory]))
    write_page(report, page := tmp_path / "page.html")
    exports = [table.render_exports() for table in report.tables.values()]
    charts_page = render_charts_page(report)
    for text in page.read_text(), read_page_content(page), str(exports), charts_page:
        assert not re.search("margaret|brien|private/|pytest-", text)
    jobs = json.loads(read_page_content(page))["jobs"]
    assert list(jobs) == ["jobs/0", "jobs/1", "jobs/2"]
    assert jobs["jobs/0"]["properties"]["Weights"] == "trainings/0/weights.safetensors"
    assert jobs["jobs/0"]["log"].endswith('reused jobs/0\nFile "model.py", line 3\n')
    assert jobs["jobs/1"]["properties"]["Weights"] == "epoch=3.ckpt"
    assert jobs["jobs/2"]["properties"]["Error"] == "cannot read cells/a/1.csv"


def test_page_distinguishes_jobs_of_two_output_directories(tmp_path):
    for parent in "first", "second":
        write_job(tmp_path / parent / "outputs", "", 0.9)
    write_page(build_report("", find_jobs([tmp_path])), page := tmp_path / "page.html")
    jobs = json.loads(read_page_content(page))["jobs"]
    assert list(jobs) == ["first/outputs/jobs/0", "second/outputs/jobs/0"]


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("files=[/a/b.csv,/a/c.csv]", "files=[b.csv,c.csv]"),
        ("No such file: '/a//b/c.png'", "No such file: 'c.png'"),
        ("sqlite:////a/study.db file:///a/b", "sqlite:///study.db file://b"),
        (f"checkpoint={BUNDLED_WEIGHTS[2]}", "checkpoint=pretrained"),
    ],
)
def test_redact_shortens_paths_in_text(text, expected):
    assert PathRedactor([]).redact(text) == expected


def test_redact_keeps_other_slashes():
    text = "test/loss 3/8 a / b 9 it/s https://example.org/a/b ../data ~/data </td> jobs/*/wandb"
    assert PathRedactor([]).redact(text) == text


def test_page_drops_log_line_truncated_within_path(tmp_path):
    job = write_job(tmp_path, "", 0.9)
    job.log.write_text("reading /home/" + "margaret o'brien/" * 2000 + "\nlast line\n")
    write_page(build_report("", find_jobs([tmp_path])), page := tmp_path / "page.html")
    assert json.loads(read_page_content(page))["jobs"]["jobs/0"]["log"] == "…\nlast line\n"
