"""Reports under an address space limit, at which V8 aborts, and the cache of Vega's bundle."""

import os
import subprocess
import sys
from pathlib import Path

import pytest

from hnn_lightning.report import vega
from tests.support.results import read_page_content, write_job

LIMIT_KIB = 16 * 2**20


def run_with_address_space_limit(arguments, tmp_path):
    """Run Python under RLIMIT_AS, with no cached bundle."""
    shell = ["bash", "-c", f'ulimit -c 0 -v {LIMIT_KIB} && exec "$@"', "bash"]
    (tmp_path / "cache").mkdir()
    return subprocess.run(
        [*shell, sys.executable, *map(str, arguments)],
        cwd=Path(__file__).parents[2],
        env=os.environ | {"XDG_CACHE_HOME": str(tmp_path / "cache"), "CUDA_VISIBLE_DEVICES": ""},
        capture_output=True,
        text=True,
    )


@pytest.mark.slow
def test_export_under_address_space_limit_gives_one_error(tmp_path):
    write_job(tmp_path, "", 0.9)
    program = "from hnn_lightning.cli.report import main; main()"
    arguments = ["-c", program, tmp_path, "--export", tmp_path / "figures"]
    process = run_with_address_space_limit(arguments, tmp_path)
    assert process.returncode == 2
    (message,) = [line for line in process.stderr.splitlines() if "font cache" not in line]
    assert message.startswith("error: cannot export the charts")
    assert f"ulimit -v {LIMIT_KIB}" in message
    assert "willow" in read_page_content(tmp_path / "dashboard.html")
    assert (tmp_path / "figures/jobs.csv").is_file()
    assert (tmp_path / "figures/matches-willow-hnn-worst.pdf").is_file()


@pytest.mark.slow
def test_sweep_under_address_space_limit_writes_dashboard_and_wandb_charts(tmp_path):
    overrides = ["model=rrwhm", "dataset=synthetic", "dataset.inliers=5", "dataset.test_pairs=2"]
    overrides += ["wandb.mode=offline", "trainer.accelerator=cpu", f"output_dir={tmp_path}"]
    process = run_with_address_space_limit(["run.py", "-m", *overrides], tmp_path)
    assert process.returncode == 0, process.stderr
    assert "accuracy %" in process.stdout
    (sweep_directory,) = tmp_path.glob("sweeps/*")
    assert "rrwhm" in read_page_content(sweep_directory / "dashboard.html")
    (charts_page,) = sweep_directory.glob("wandb/offline-run-*/files/media/html/charts*.html")
    assert "rrwhm" in charts_page.read_text()


def test_load_bundle_replaces_truncated_cache(tmp_path, monkeypatch):
    monkeypatch.setattr(vega, "get_cache_directory", lambda: tmp_path)
    expected = vega.load_bundle()
    (path,) = tmp_path.iterdir()
    size = path.stat().st_size
    os.truncate(path, size // 2)
    assert vega.load_bundle() == expected
    assert path.stat().st_size == size
