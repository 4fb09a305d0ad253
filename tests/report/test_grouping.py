import numpy as np

from hnn_lightning.report.grouping import group_by_protocol
from hnn_lightning.report.settings import DisplayNames
from hnn_lightning.results.discovery import find_jobs
from hnn_lightning.results.schema import JobConfig
from tests.report.helpers import get_default_conclusions, get_records, load_report
from tests.support.results import modify_result, write_job


def test_grouping_averages_only_seeds_and_pairs_differences(tmp_path):
    seed_jobs = [write_job(tmp_path, f"seed={seed}", 0.9 + seed / 10, seed=seed) for seed in (0, 1)]
    write_job(tmp_path, "core_steps=5", 0.8, steps=5)
    write_job(tmp_path, "core_steps=5", 0.5, steps=5)
    write_job(tmp_path, "outliers=5", 0.6, outliers=5)
    write_job(tmp_path, "other protocol", 0.7, self_pairs=True)
    default_protocol, paper_protocol = group_by_protocol(find_jobs([tmp_path]), DisplayNames())
    assert default_protocol.keys == ["model", "outliers", "core_steps", "repeat"]
    groups = default_protocol.groups + paper_protocol.groups
    assert [len(group.jobs) for group in groups] == [2, 1, 1, 1, 1]

    tables = load_report(tmp_path).tables
    best, second, _, with_outliers = get_records(tables["willow-comparison"])
    accuracies = [100 * job.read_result().accuracy for job in seed_jobs]
    assert best["Accuracy %"] == f"{np.mean(accuracies):.2f} ± {np.std(accuracies, ddof=1):.2f}"
    assert best["Seeds"] == "2"
    assert second["Difference from the best"] == "-15.00"
    assert second["95% interval of the difference"] == "[-15.00, -15.00]"
    assert not with_outliers["Difference from the best"]
    assert "Published %" not in best
    assert get_records(tables["willow-comparison--2"])[0]["Published %"] == "96.8"
    assert tables["willow-accuracy-by-class--2"].cells[-1][:2] == ["hnn (published)", "91.5"]


def test_grouping_keeps_features_key_if_only_one_model_has_features(tmp_path):
    features = {"features": {"name": "dinov2"}}
    modify_result(write_job(tmp_path, "", 0.9, "a", self_pairs=True), features)
    hnn_job = write_job(tmp_path, "", 0.7, "hnn", self_pairs=True)
    conclusions = get_default_conclusions(load_report(tmp_path))
    assert "a features=dinov2 is the best" in conclusions[0].summary
    modify_result(hnn_job, features)
    assert "Published %" not in load_report(tmp_path).tables["willow-comparison"].header


def test_grouping_separates_null_settings_checkpoints_and_versions(tmp_path):
    for closest in None, 10, 5:
        job = write_job(tmp_path, "", 0.9, "rrwhm")
        modify_result(job, {"model": {"name": "hgm", "closest": closest}})
    for path in "/a/one/t/w", "/a/two/t/w":
        modify_result(write_job(tmp_path, "", 0.8), {"checkpoint": path}, training=None)
    for seed, code in enumerate("aab"):
        modify_result(
            write_job(tmp_path, "", 0.7, seed=seed),
            digests={"code": code, "inputs": ""},
            started=f"2027-01-0{5 - seed}T12:00:00",
            versions={"commit": code},
        )
    report = load_report(tmp_path)
    rows = get_records(report.tables["willow-comparison"])
    assert [row["checkpoint"] for row in rows[3:]] == ["one/t/w", "two/t/w", "null", "null"]
    assert [(row["version"], row["Seeds"]) for row in rows[5:]] == [("1", ""), ("2", "2")]
    assert ["hnn", "1", "2027-01-03 12:00", "b"] in report.tables["willow-versions"].cells
    chart = report.charts["willow-accuracy-by-model.closest"]
    assert chart.spec["layer"][-1]["encoding"]["x"]["scale"]["domain"] == ["5", "10", "null"]


def test_grouping_keeps_every_key_of_hyperparameter_search(tmp_path):
    for trial in range(4):
        name = f"optimizer.learning_rate=0.{trial + 1} core_steps={trial % 2 + 1}"
        job = write_job(tmp_path, name, 0.6 + trial / 10, steps=trial % 2 + 1)
        modify_result(job, {"optimizer": {"learning_rate": (trial + 1) / 10}})
    report = load_report(tmp_path)
    assert "core_steps=2" in get_default_conclusions(report)[0].summary.partition(" is ")[0]
    assert "willow-accuracy-by-core-steps-hnn" in report.charts


def test_grouping_orders_keys_as_in_stored_config(tmp_path):
    """The order determines CSV headers and the names of exported files."""
    for value in 1, 2:
        job = write_job(tmp_path, "", 0.9, outliers=value, rotation=value)
        result = job.read_result()
        config = JobConfig.model_validate({"outliers": value} | result.config.to_dict())
        job.write_result(result.replace_fields(config=config))
    (section,) = load_report(tmp_path).sections
    assert section.results.keys == ["model", "outliers", "dataset.rotation"]
