"""The time to sample each data set's pairs, and to read and report the results of a sweep."""

import shutil
import sys
import tempfile
from functools import partial
from pathlib import Path

from benchmarks.measuring import BIN_DIRECTORY, format_number, measure_ms, print_table, time_command
from hnn_lightning import load_results
from hnn_lightning.results.job import JobFolder
from tests.support import trees


def report_data_loading(directory: Path) -> None:
    from hnn_lightning.data import (
        Custom,
        House,
        Hypergraphs,
        PascalVOC,
        Shapes,
        SPair71k,
        Synthetic,
        Willow,
    )

    def draw_pairs(data, count: int) -> list:
        return [data.draw_training_pair(index) for index in range(count)]

    trees.write_all(directory)
    trees.write_custom(directory / "custom", files=200)
    data_types = Synthetic, Shapes, Hypergraphs, House, Willow, PascalVOC, SPair71k
    data_modules = [data_type(data_dir=directory) for data_type in data_types]
    data_modules.append(Custom(folder=directory / "custom"))
    rows = []
    for data in data_modules:
        times_ms = [measure_ms(partial(draw_pairs, data, count)) for count in (1000, 10_000)]
        rows.append([type(data).__name__, *map(format_number, times_ms)])
    header = "Data set", "1,000, reading included", "10,000 more"
    print_table("Drawing training pairs, ms", header, rows)


def _write_sweep(job_directory: Path, sweep_directory: Path, job_count: int) -> None:
    """Copy one job `job_count` times, relabelled as a sweep over model, outliers and noise."""
    result = JobFolder(job_directory).read_result()
    for index in range(job_count):
        config = result.config.replace_fields(
            model=result.config.model.replace_fields(name=f"model{index % 5}"),
            outliers=index // 5 % 10,
            noise=index // 50 / 10,
        )
        copy_directory = shutil.copytree(job_directory, sweep_directory / str(index))
        JobFolder(copy_directory).write_result(result.replace_fields(config=config))


def report_result_reading(directory: Path) -> None:
    """Time the readers of results on copies of one job of 5,000 pairs."""
    overrides = ["dataset=willow", "model=hgm", "wandb.mode=disabled"]
    overrides += [f"data_dir={directory}", f"output_dir={directory / 'original'}"]
    time_command(sys.executable, "run.py", *overrides)
    (job_directory,) = directory.glob("original/jobs/*")
    rows = []
    for job_count in 50, 500:
        sweep_directory = directory / f"sweep{job_count}"
        _write_sweep(job_directory, sweep_directory, job_count)
        row = [job_count, time_command(BIN_DIRECTORY / "hnn-report", sweep_directory)]
        row.append(format_number((sweep_directory / "dashboard.html").stat().st_size / 1e6))
        export_arguments = sweep_directory, "--export", directory / f"export{job_count}"
        row.append(time_command(BIN_DIRECTORY / "hnn-report", *export_arguments))
        row.append(time_command(BIN_DIRECTORY / "hnn-results", sweep_directory))
        for pairs in False, True:
            load_ms = measure_ms(partial(load_results, sweep_directory, pairs=pairs))
            row.append(format_number(load_ms / 1000))
        rows.append(row)
    header = (
        "Jobs of 5,000 pairs",
        "`hnn-report`, s",
        "Page, MB",
        "With `--export`, s",
        "`hnn-results`, s",
        "`load_results`, s",
        "With `pairs=True`, s",
    )
    print_table("Reading results", header, rows)


def main() -> None:
    with tempfile.TemporaryDirectory() as name:
        directory = Path(name)
        report_data_loading(directory)
        report_result_reading(directory)  # uses the Willow files that the previous step wrote
