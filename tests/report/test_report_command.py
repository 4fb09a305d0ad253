"""The hnn-report command."""

import csv
import json
import shutil
import sys

import pytest

from hnn_lightning.cli.report import main
from hnn_lightning.results.discovery import find_jobs
from hnn_lightning.results.job import JobFolder
from hnn_lightning.results.sweep import SweepDirectory
from tests.report.helpers import run_report_command
from tests.support.results import modify_result, read_page_content, write_job


def test_command_keeps_complete_page_if_jobs_are_missing(tmp_path, monkeypatch, capsys):
    jobs = [(f"seed={seed}", write_job(tmp_path, "", 0.9, seed=seed)) for seed in (0, 1)]
    sweep = SweepDirectory(tmp_path / "sweeps/one")
    sweep.write_jobs("title", jobs)
    monkeypatch.setattr(sys, "argv", ["", str(sweep.path)])
    main()
    complete_page = (sweep.path / "dashboard.html").read_text()
    assert "Complete: all 2 jobs have finished." in complete_page
    shutil.rmtree(jobs[0][1].path)
    with pytest.warns(match="1 of 2 jobs are missing"):
        main()
    assert (
        "1 of 2 jobs have finished (1 missing)"
        in (sweep.path / "dashboard.partial.html").read_text()
    )
    with sweep.mark_running():
        assert [job.status for job in find_jobs([sweep.path])] == ["waiting", "finished"]
    shutil.rmtree(tmp_path / "jobs")
    with pytest.raises(SystemExit, match="2"):
        main()
    assert "2 of 2 jobs are missing" in capsys.readouterr().err
    assert (sweep.path / "dashboard.html").read_text() == complete_page


def test_command_exports_with_unfinished_and_damaged_jobs(tmp_path, monkeypatch, capsys):
    finished = write_job(tmp_path, "", 0.9)
    (finished.path / "images.json").write_text("half")
    damaged = write_job(tmp_path, "", 0.8)
    (damaged.path / "pairs.npz").write_text("half")
    jobs = {
        "=good": finished,
        "damaged": damaged,
        "running": modify_result(write_job(tmp_path, "", 0.7), status="running", accuracy=None),
        "later": JobFolder(tmp_path / "x"),
    }
    SweepDirectory(tmp_path / "sweep").write_jobs("title", list(jobs.items()))
    arguments = [str(tmp_path / "sweep"), "--export", str(tmp_path / "files")]
    monkeypatch.setattr(sys, "argv", ["", *arguments])
    with pytest.warns(match="missing"):
        main()
    assert capsys.readouterr().out == f"{tmp_path}/sweep/dashboard.html\n"
    rows = list(csv.DictReader((tmp_path / "files/jobs.csv").read_text().splitlines()))
    assert [row["Status"] for row in rows] == ["finished", "unreadable", "stopped", "missing"]
    assert rows[0]["Job"] == "'=good"
    assert "damaged" in rows[1]["Error"]
    for name in "willow-accuracy-hnn", "training-loss-hnn", "matches-willow-hnn-worst":
        assert (tmp_path / f"files/{name}.pdf").read_bytes().startswith(b"%PDF")

    monkeypatch.setattr(sys, "argv", ["", str(tmp_path / "files")])
    with pytest.raises(SystemExit, match="2"):
        main()
    assert "no results" in capsys.readouterr().err


def test_command_filters_jobs_and_keeps_page_of_all_jobs(tmp_path, monkeypatch):
    for accuracy in 0.6, 0.8, 1.0:
        write_job(tmp_path, str(accuracy), accuracy, noise=accuracy).add_tags(["paper"])
    write_job(tmp_path, "untagged", 1.0)
    run_report_command(monkeypatch, "tags=paper", "--metric", "f1", tmp_path, "accuracy>60%")
    content = json.loads(read_page_content(tmp_path / "dashboard.filtered.html"))
    assert [job["name"] for job in content["jobs"].values()] == ["0.8", "1.0"]
    assert content["metrics"][0] == ["f1", "F1 %"]
    assert not (tmp_path / "dashboard.html").exists()


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["model=tm"], "none of 2 jobs passes the filters model=tm"),
        (["modle=hnn"], "did you mean model?"),
        (["--metric", "f2"], "expected one of accuracy, precision, recall, f1, time, got f2"),
        (["--name", "hnn", "HNN"], "did you mean model=hnn?"),
        (["--name", "model=hnn", "rrwhm"], "model=hnn and model=rrwhm would have the same name"),
        (["--name", "noise", " "], "the name is empty"),
    ],
)
def test_command_rejects_invalid_arguments(tmp_path, monkeypatch, capsys, arguments, message):
    for model in "hnn", "rrwhm":
        write_job(tmp_path, "", 0.9, model)
    with pytest.raises(SystemExit, match="2"):
        run_report_command(monkeypatch, tmp_path, *arguments)
    assert message in capsys.readouterr().err
    assert not list(tmp_path.glob("*.html"))
