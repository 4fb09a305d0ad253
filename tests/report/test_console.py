from hnn_lightning.report.console import ConsoleRow, format_comparison
from hnn_lightning.results.schema import JobResult, JobStatus


def make_row(core_steps, seed, accuracy):
    dataset = {"name": "willow", "self_pairs": True}
    result = JobResult(
        status=JobStatus.FINISHED if accuracy else JobStatus.FAILED,
        accuracy=accuracy,
        per_class=accuracy and {"[bold]Car": accuracy, "Duck": accuracy},
        training={"folder": "training", "seconds": 12.3},
        pair_seconds=0.0025,
        config={"seed": seed, "dataset": dataset, "model": {"name": "hnn"}},
    )
    return ConsoleRow((f"core_steps={core_steps}", f"seed={seed}"), result)


def test_format_comparison_lists_jobs_and_aggregates_seeds():
    rows = [make_row(5, 0, 0.9), make_row(5, 1, 0.94), make_row(10, 0, 0.5), make_row(10, 1, None)]
    lines = [" ".join(line.split()) for line in format_comparison(rows).splitlines()]
    assert "willow: test pairs, including self-pairs" in lines
    assert "job accuracy % Duck [bold]Car training ms per pair" in lines
    assert "core_steps=5 seed=1 94.00 94.0 94.0 12 s 2.5" in lines
    assert "core_steps=10 seed=1 failed" in lines
    assert [line for line in lines if line][-1] == "core_steps=5 92.00 2.83 2"
