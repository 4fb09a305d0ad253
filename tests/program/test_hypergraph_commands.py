"""hnn-match, jobs and their drawings on hypergraphs without coordinates."""

import json
import sys
from pathlib import Path

import numpy as np
import pytest
from matplotlib.collections import PolyCollection
from scipy.spatial.distance import pdist

from hnn_lightning import AttributedHypergraph, PointPair
from hnn_lightning.cli.match import main
from hnn_lightning.report.example_pairs import read_examples
from hnn_lightning.report.hypergraph_layout import add_layout, compute_outlines
from hnn_lightning.results.job import JobFolder
from tests.support.hypergraph_files import (
    HYPEREDGES,
    DegreeMatcher,
    format_hif,
    format_lines,
    write_noisy_copies,
)
from tests.support.program import read_csv, read_wandb_runs, run_program
from tests.support.results import read_page_content


@pytest.fixture
def run_main(tmp_path, monkeypatch, capsys):
    """A function that matches a.hif.json with b.txt, which has the same ids in upper case."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr("hnn_lightning.api.matching.get_matcher", lambda *_: DegreeMatcher())
    Path("a.hif.json").write_text(format_hif(HYPEREDGES))
    Path("b.txt").write_text(format_lines(nodes[::-1] for nodes in HYPEREDGES[::-1]).upper())

    def run_command(options):
        files = "a.hif.json b.txt --format hif --format hyperedges -o matches.csv"
        monkeypatch.setattr(sys, "argv", ["", *files.split(), *options.split()])
        main()
        rows = read_csv(Path("matches.csv"))
        return {row["source"]: row["target"] for row in rows}, capsys.readouterr().err

    return run_command


def test_match_command_keeps_node_ids_and_plots(run_main):
    matches, report = run_main("--plot matches.svg")
    assert matches == {"007": "007", "b": "B", "c": "C", "d": "D", "é": "É"}
    assert "a.hif.json: 5 nodes, 5 hyperedges of up to 4 nodes" in report
    plot = Path("matches.svg").read_text()
    assert ">É<" in plot and plot.count("PolyCollection") == 2


def test_match_command_reads_known_matches_by_node_id(run_main):
    Path("known.csv").write_text("c,É\né,C\n")
    assert run_main("--known-matches known.csv")[0].items() >= {("c", "É"), ("é", "C")}


@pytest.mark.parametrize("option", ["--save-transform t.json", "--images a.png b.png"])
def test_match_command_rejects_options_that_need_coordinates(run_main, option, capsys):
    with pytest.raises(SystemExit, match="2"):
        run_main(option)
    assert "coordinates" in capsys.readouterr().err
    assert not Path("matches.csv").exists()


@pytest.mark.parametrize("node_count", [12, 400])
def test_add_layout_keeps_neighbours_close_and_aligns_matches(node_count):
    path = [[node, node + 1] for node in range(node_count - 2)]  # the last node is isolated
    source = AttributedHypergraph(path, node_count).to_point_set()
    matching = np.arange(node_count)[::-1]
    pair = add_layout(PointPair.of(source, source.select(matching)), matching)
    assert (pair.source == pair.target[matching]).all()
    edge_lengths = np.linalg.norm(np.diff(pair.source[:-1], axis=0), axis=1)
    assert 0 < edge_lengths.mean() < pdist(pair.source).mean() / 3
    outlines, omitted_count = compute_outlines(pair.source, source.hyperedges, 10)
    assert (len(outlines), omitted_count) == (5, len(path) - 5)


def test_add_layout_separates_nodes_without_hyperedges():
    nodes = AttributedHypergraph([], 4).to_point_set()
    pair = add_layout(PointPair.of(nodes, nodes), np.full(4, -1))
    assert pdist(np.vstack([pair.source, pair.target])).min() > 0.1


@pytest.mark.slow
@pytest.mark.parametrize("is_public", [False, True])
def test_job_draws_hypergraphs_and_uploads_only_public_ones(tmp_path, is_public):
    directory = write_noisy_copies(tmp_path / "graphs")
    custom = "dataset=custom", f"dataset.folder={directory}", "dataset.format=hyperedges"
    model = "model=nearest", "model._target_=tests.support.hypergraph_files.DegreeMatcher"
    outputs = tmp_path / "outputs"
    run_program(
        outputs,
        "-m",
        "--config-dir=tests/support/conf",
        *model,
        *(["dataset=hypergraphs", "dataset.nodes=12"] if is_public else custom),
        tiny={"dataset.test_pairs": 5, "trainer.accelerator": "cpu"},
    )
    content = read_page_content(*outputs.glob("sweeps/*/dashboard.html"))
    assert "5 pairs of hypergraphs" in content
    (job,) = json.loads(content)["jobs"].values()
    assert len(job["examples"]) == 3
    for example in job["examples"]:
        for panel in example["panels"]:
            assert len(panel["points"]) == 12 and len(panel["hyperedges"]) > 20
            assert all(point in panel["points"] for point in panel["hyperedges"][0])
    job_directory = JobFolder(*outputs.glob("jobs/*"))
    example = read_examples(job_directory, job_directory.read_outcomes(), y_down=False)[0]
    assert len(example.draw_figure().findobj(PolyCollection)) == 2
    (run,) = read_wandb_runs(outputs)
    assert any(key.startswith("matches") for key in run["media"]) == is_public
    assert len(read_wandb_runs(outputs, "summary")) == is_public
