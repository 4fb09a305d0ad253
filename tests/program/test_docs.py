import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from hnn_lightning import load_results
from tests.support import manual
from tests.support.program import (
    ROOT,
    assert_same_work,
    list_training_directories,
    read_csv,
    read_results,
    read_wandb_runs,
    run_program,
    start_program,
    wait_until,
)
from tests.support.results import read_page_content

PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]
EXTENDING = (ROOT / "docs" / "extending.md").read_text()


@pytest.mark.slow
def test_python_examples_run(tmp_path):
    run_program(tmp_path / "outputs")
    manual.write_files(EXTENDING, tmp_path)
    pages = [page for page in PAGES if page.name != "tutorial.md"]
    examples = [block for page in pages for block in manual.extract_python_blocks(page.read_text())]
    assert examples
    for example in examples:
        subprocess.run([sys.executable, "-c", example], cwd=tmp_path, check=True)


@pytest.mark.slow
def test_example_model_learns_and_resumes_exactly(tmp_path):
    manual.write_files(EXTENDING, tmp_path)
    compared, averaged = manual.extract_commands(EXTENDING)[:2]
    options = {"cwd": tmp_path, "env": {"PYTHONPATH": "."}, "tiny": {"checkpoint_seconds": 0}}
    run_program(tmp_path / "compared", *compared, **options)
    results = {
        r["config"]["model"]["name"]: r for r in read_results(tmp_path / "compared").values()
    }
    assert results["affinities"]["training"]["steps"] == 300 and results["affinities"]["f1"] > 0.9
    assert results["affinities"]["precision"] > 7 / 8 >= results["rrwhm"]["precision"]

    assert {"callbacks=ema", "logger=csv"} < set(averaged)
    uninterrupted = tmp_path / "whole"
    killed = tmp_path / "killed"
    run_program(uninterrupted, *averaged, **options)
    with start_program(killed, *averaged, **options) as process:
        wait_until(lambda: any(killed.glob("trainings/*/best.ckpt")), process)
    assert "resuming at step" in run_program(killed, *averaged, **options)
    assert_same_work(killed, uninterrupted)
    curves = read_csv(list_training_directories(killed)[0] / "history.csv")
    logged = read_csv(max(killed.glob("jobs/*/csv/version_*/metrics.csv")))
    (uploaded,) = read_wandb_runs(killed)
    for name in "train/spread", "train/abstentions":
        expected = [float(row[name]) for row in curves]
        assert [row[name] for row in uploaded["history"]] == expected
        assert sum(bool(row[name]) for row in logged) == len(expected) == 6
    assert "train/abstentions" in read_page_content(
        *tmp_path.glob("compared/sweeps/*/dashboard.html")
    )


@pytest.mark.slow
def test_tutorial_exports_table_and_chart(tmp_path):
    text = (ROOT / "docs/tutorial.md").read_text()
    manual.write_files(text, tmp_path)
    path = f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"
    options = {"cwd": tmp_path, "env": os.environ | {"PATH": path, "WANDB_MODE": "disabled"}}
    tuning, *others = re.findall(r"^    ((?:PYTHONPATH=\. )?hnn-.*)", text, re.M)
    subprocess.run(tuning, shell=True, check=True, **options)
    assert load_results(tmp_path / "outputs").set_index("model.count").accuracy.idxmax() == 16
    for line in others:
        subprocess.run(line, shell=True, check=True, **options)
    subprocess.run(
        [sys.executable, "-c", manual.extract_python_blocks(text)[-1]], check=True, **options
    )
    table, chart = (tmp_path / name for name in re.findall(r"`(paper/[\w.-]+)`", text))
    rows = table.read_text().partition("midrule")[2].splitlines()[1:-2]
    assert sorted(row.split()[0] for row in rows) == ["hgm2", "neighbours", "sm"]
    assert "".join(rows).count(r"$\pm$") == 2 and r"\textbf" in "".join(rows)
    assert chart.read_bytes().startswith(b"%PDF")


def test_readme_match_command_runs(tmp_path):
    program, *arguments = re.search(r"^    (hnn-match .*)", PAGES[0].read_text(), re.M)[1].split()
    shutil.copytree(ROOT / "examples", tmp_path / "examples")
    subprocess.run([Path(sys.executable).with_name(program), *arguments], cwd=tmp_path, check=True)
    rows = [line.split(",") for line in (tmp_path / "matches.csv").read_text().splitlines()]
    assert [source for source, target, _ in rows if not target] == ["L13", "L21", "L30", "L31"]
    assert (tmp_path / "matches.png").read_bytes().startswith(b"\x89PNG")


def find_broken_links(page):
    """Return the page's relative links whose file or heading does not exist."""
    broken_links = []
    for link in re.findall(r"\]\((?!https?:)([^)]+)\)", read_prose(page)):
        file_name, _, anchor = link.partition("#")
        path = page.parent / file_name if file_name else page
        if not path.is_file() or (anchor and anchor not in read_anchors(path)):
            broken_links.append(link)
    return broken_links


def read_prose(page):
    """Return the page without fenced code, whose comments would look like headings."""
    return re.sub(r"```.*?```", "", page.read_text(), flags=re.S)


def read_anchors(page):
    headings = re.findall(r"^#+ (.*)", read_prose(page), re.M)
    return [re.sub(r"[^\w -]", "", heading).lower().replace(" ", "-") for heading in headings]


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_resolve(page):
    assert find_broken_links(page) == []


def test_find_broken_links_reports_files_and_anchors(tmp_path):
    valid_links = ["#a-title", "page.md", "page.md#a-title"]
    broken_links = ["#missing", "#comment", "page.md#missing", "missing.md"]
    links = " ".join(f"[text]({link})" for link in valid_links + broken_links)
    page = tmp_path / "page.md"
    page.write_text(f"# A title\n\n```\n# comment\n```\n\n{links}")
    assert find_broken_links(page) == broken_links
