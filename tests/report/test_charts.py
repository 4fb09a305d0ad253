"""The charts of results, calibration and training, and the tables that accompany them."""

from collections import defaultdict

import pytest

from tests.report.helpers import get_records, load_report
from tests.support.results import modify_result, write_job


def get_series(chart):
    """Return each series of a line chart as its values by x, in order of x."""
    series = defaultdict(dict)
    for datum, _ in chart.points:
        series[datum["series"]][datum["x"]] = datum["value"]
    return {name: dict(sorted(values.items())) for name, values in series.items()}


def test_charts_plot_varying_settings_with_one_colour_per_series(tmp_path):
    for outliers in 0, 2, 4:
        write_job(tmp_path, "", 0.7 - outliers / 10, model="rrwhm", outliers=outliers)
        for steps, seed in (5, 0), (5, 1), (10, 0):
            write_job(tmp_path, "", 0.8 + (seed - outliers) / 10, "hnn", seed, outliers, steps)
    report = load_report(tmp_path)
    series = get_series(report.charts["willow-accuracy-by-outliers"])
    assert list(series) == ["rrwhm", "hnn core_steps=5", "hnn core_steps=10"]
    table = report.tables["willow-accuracy-by-outliers"]
    for values, texts, numbers in zip(series.values(), table.cells, table.typed_cells, strict=True):
        assert list(values.values()) == pytest.approx(numbers[2:], abs=0.01)
        assert [float(text.split()[0]) for text in texts[2:]] == numbers[2:]
    heat_map = report.charts["willow-accuracy-by-outliers-and-core-steps-hnn"]
    expected = [value for values in list(series.values())[1:] for value in values.values()]
    assert [datum["value"] for datum, _ in heat_map.points] == expected
    assert "validation-accuracy-hnn" in report.charts
    series_colours = defaultdict(set)
    for chart in report.charts.values():
        for layer in chart.spec.get("layer", [chart.spec]):
            encoding = layer["encoding"].get("color", {})
            if encoding.get("field") == "series":
                for name, colour in zip(*encoding["scale"].values(), strict=True):
                    series_colours[name.removesuffix(" (has no core_steps)")].add(colour)
    assert series_colours["rrwhm"] == {"#0072b2"}
    colours = [series_colours[name] for name in ("hnn", *series)]
    assert all(len(colour) == 1 for colour in colours) and len(set.union(*colours)) == 4


def test_model_without_setting_is_baseline_in_chart_and_absent_from_table(tmp_path):
    write_job(tmp_path, "", 0.7, "rrwhm")
    for steps in 2, 5, 10:
        write_job(tmp_path, "", 0.9, steps=steps)
    report = load_report(tmp_path)
    assert [row[0] for row in report.tables["willow-accuracy-by-core-steps"].cells] == ["hnn"]
    chart = report.charts["willow-accuracy-by-core-steps"]
    assert "rrwhm (has no core_steps)" in get_series(chart)
    assert "dashed line" in chart.note


def test_line_chart_series_are_not_split_by_smaller_sweep(tmp_path):
    for noise in 0.0, 0.1, 0.2, 0.3:
        for model in "a", "b":
            job = write_job(tmp_path, "", 0.9 - noise, model, noise=noise)
            modify_result(job, {"model": {"name": model, "bandwidth": 1 + noise}}, sweep="large")
    for bandwidth in 5.0, 6.0:
        job = write_job(tmp_path, "", 0.5, "a", noise=0.1)
        modify_result(job, {"model": {"name": "a", "bandwidth": bandwidth}}, sweep="small")
    series = get_series(load_report(tmp_path).charts["willow-accuracy-by-noise"])
    assert {name: len(values) for name, values in series.items()} == {"a": 4, "b": 4}


def test_cross_category_chart_and_calibration_table_match_result(tmp_path):
    write_job(tmp_path, "", 0.9, train={"classes": "Car"})
    result = write_job(tmp_path, "", 0.6, train={"classes": "Duck"}).read_result()
    report = load_report(tmp_path)
    points = report.charts["willow-accuracy-across-categories-hnn"].points
    row = {datum["x"]: datum["value"] / 100 for datum, _ in points if datum["y"] == "Duck"}
    assert row == pytest.approx(result.per_class)
    # Every score is 1, so all matches are confident.
    error_rate = get_records(report.tables["willow-calibration"])[1]["Of those, wrong %"]
    assert float(error_rate) == pytest.approx(100 - 100 * result.accuracy, abs=0.01)


def test_heat_map_has_no_value_for_missing_job(tmp_path):
    for steps, outliers in (2, 0), (2, 5), (4, 0):
        write_job(tmp_path, "", 0.9, steps=steps, outliers=outliers)
    heat_map = load_report(tmp_path).charts["willow-accuracy-by-outliers-and-core-steps-hnn"]
    assert [datum["value"] is None for datum, _ in heat_map.points] == [False] * 3 + [True]
    assert "no finished job" in heat_map.note


def test_training_chart_gives_many_runs_distinct_labels_and_styles(tmp_path):
    for steps in range(1, 15):
        for seed in 0, 1:
            write_job(tmp_path, "", 0.9, seed=seed, steps=steps)
    chart = load_report(tmp_path).charts["training-loss-hnn"]
    expected = [f"hnn core_steps={steps}" for steps in range(1, 15)]
    assert [datum["series"] for datum, _ in chart.points[:14]] == expected
    encoding = chart.spec["layer"][1]["encoding"]
    colours = encoding["color"]["scale"]["range"]
    shapes = encoding["shape"]["scale"]["range"]
    assert len(set(zip(colours, shapes, strict=True))) == 14
