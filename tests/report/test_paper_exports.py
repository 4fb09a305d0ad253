"""Exported tables and charts, as a paper uses them."""

import re
import subprocess

import numpy as np
import pytest

from hnn_lightning.report.content import build_report
from hnn_lightning.results.discovery import find_jobs
from tests.report.helpers import get_records, load_report, run_report_command
from tests.support.results import modify_result, write_job

DOCUMENT = r"""\documentclass{article}
\usepackage[margin=1in]{geometry}
\usepackage{booktabs}
\begin{document}
\setbox0\hbox{\input{ABLATION}}\typeout{width \the\wd0, \the\textwidth}
TABLES
\end{document}
"""


@pytest.mark.browser
def test_exported_latex_tables_compile_and_ablation_fits_page(
    sweep_directory, tmp_path, monkeypatch
):
    monkeypatch.setattr("hnn_lightning.report.content.Report.charts", {})
    names = ["--name", "model=hnn", "HNN-HM", "--name", "model=factored", r"[&_#%$\x{"]
    outputs = ["--export", tmp_path, "--output", tmp_path / "page.html"]
    run_report_command(monkeypatch, sweep_directory, "--parameters", *names, *outputs)
    ablation_path = tmp_path / "willow-accuracy-by-outliers-and-noise.tex"
    table = ablation_path.read_text()
    assert "Model & Core steps & Parameters & " in table and r"Outliers = 5\\Noise = 0.1" in table
    assert r"HNN-HM & 4 & 48\,007 & \textbf{" in table
    inputs = [rf"\input{{{path.name}}}\clearpage" for path in tmp_path.glob("*.tex")]
    document = DOCUMENT.replace("ABLATION", ablation_path.name).replace("TABLES", "\n".join(inputs))
    (tmp_path / "paper.tex").write_text(document)
    command = ["pdflatex", "-interaction=nonstopmode", "-halt-on-error", "paper.tex"]
    process = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True)
    assert process.returncode == 0, process.stdout
    assert f"({len(inputs)} pages" in process.stdout and len(inputs) == 7
    width, text_width = re.search(r"width ([\d.]+)pt, ([\d.]+)pt", process.stdout).groups()
    assert 200 < float(width) < float(text_width)


def test_table_by_matcher_has_metric_names_and_parameter_counts(sweep_directory):
    jobs = find_jobs([sweep_directory])
    jobs = [job for job in jobs if "outliers=5 noise=0.1" in job.name]
    names = {"model=hnn": "HNN-HM", "core_steps": "T", "core_steps=4": "four"}
    report = build_report("", jobs, "f1", names, include_parameters=True)
    rows = get_records(report.tables["willow-f1-by-matcher"])
    values = [100 * job.result.f1 for job in jobs if "model=hnn core_steps=4" in job.name]
    assert rows[2] == {
        "model": "HNN-HM",
        "T": "four",
        "Parameters": str(4 * len("hnn") * 4000 + 7),
        "F1 %": f"{np.mean(values):.2f} ± {np.std(values, ddof=1):.2f}",
    }
    assert "Parameters" not in report.tables["willow-f1-by-t"].header  # it varies along a row
    specs = str([chart.build_spec() for chart in report.charts.values()])
    assert "HNN-HM, T=four" in specs and "F1 % by T" in specs
    assert "core_steps" not in specs and "'hnn" not in specs


def test_exported_ranking_explains_published_tick(tmp_path):
    write_job(tmp_path, "", 0.9, self_pairs=True)
    spec = load_report(tmp_path).charts["willow-accuracy-hnn"].build_spec()
    assert "A black tick is the published result." in " ".join(spec["title"]["subtitle"])


def test_report_omits_protocols_that_lack_the_metric(tmp_path):
    write_job(tmp_path, "", 0.9, self_pairs=True)
    modify_result(write_job(tmp_path, "", 0.9), metrics={"test/strain": 0.25})
    tables = build_report("", find_jobs([tmp_path]), "test/strain").tables
    assert get_records(tables["willow-comparison--2"])[0]["test/strain"] == "0.25"
    assert "willow-comparison" not in tables
