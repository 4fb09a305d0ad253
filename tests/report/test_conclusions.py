import pytest

from tests.report.helpers import get_default_conclusions, get_records, load_report
from tests.support.results import make_predictions, modify_result, write_job


def test_conclusions_name_best_model_and_unfinished_jobs_per_condition(tmp_path):
    for outliers, hnn_accuracy, rrwhm_accuracy in (0, 0.9, 0.7), (5, 0.5, 0.8):
        write_job(tmp_path, "", hnn_accuracy, "hnn", outliers=outliers)
        write_job(tmp_path, "", rrwhm_accuracy, "rrwhm", outliers=outliers)
    killed_job = write_job(tmp_path, "model=factored outliers=5", 1, "factored", outliers=5)
    modify_result(killed_job, status="running", accuracy=None)
    without_outliers, with_outliers = get_default_conclusions(load_report(tmp_path))
    assert without_outliers.condition == "Without outliers"
    assert not without_outliers.caveats
    assert without_outliers.summary.startswith("hnn is the best, with")
    assert "20.00 points ahead of rrwhm, which is significant" in without_outliers.summary
    assert without_outliers.weights_paths == [str(tmp_path / "trainings/0/weights.safetensors")]
    assert with_outliers.condition == "With 5 outliers"
    assert not with_outliers.weights_paths
    assert with_outliers.summary.startswith("rrwhm is the best of those that finished")
    assert with_outliers.caveats == "1 unfinished job(s) may be better."
    ((cause, job_id),) = with_outliers.causes
    assert cause.startswith("1 stopped (factored): it was killed")
    assert job_id == str(killed_job.path)
    with killed_job.hold_lock(pytest.fail):
        (cause, _), *_ = get_default_conclusions(load_report(tmp_path))[1].causes
        assert cause == "1 running (factored)"


def test_margin_within_seed_variance_is_not_significant(tmp_path):
    for seed, base_accuracy in enumerate((0.6, 0.8, 1.0)):
        write_job(tmp_path, "", base_accuracy, "a", seed)
        modify_result(write_job(tmp_path, "", 0.7, "b", seed), {"trainer": {"max_steps": 7}})
    report = load_report(tmp_path)
    (conclusion,) = get_default_conclusions(report)
    assert "not significant given the variance over seeds" in conclusion.summary
    (row,) = get_records(report.tables["willow-best-by-condition"])
    assert (row["Best"], row["Runner-up"], row["Significant"]) == ("a", "b", "not over seeds")
    assert "training settings differ" in report.sections[0].warning
    assert "trainer.max_steps" in report.sections[0].warning


def test_overview_ignores_conditions_with_one_model(tmp_path):
    for outliers in range(5):
        write_job(tmp_path, "", 0.6, "tm", outliers=outliers)
    for outliers in range(3):
        write_job(tmp_path, "", 0.9, outliers=outliers)
    report = load_report(tmp_path)
    assert report.sections[0].views["accuracy"].overview.endswith(": hnn in 3.")
    assert get_default_conclusions(report)[-1].caveats == "Not tested in this condition: hnn."


def test_conclusion_explains_interval_with_zero_lower_bound(tmp_path):
    write_job(tmp_path, "", 0.5, "a")
    predictions = make_predictions(0.5)
    predictions[0] = predictions[0]._replace(matching=predictions[0].pair.truth)
    job = write_job(tmp_path, "", 0.5, "b")
    job.write_predictions(predictions)
    modify_result(job, accuracy=sum(prediction.accuracy for prediction in predictions) / 100)
    (conclusion,) = get_default_conclusions(load_report(tmp_path))
    assert "not significant: the 95% interval, 0.00 to +" in conclusion.summary
    assert "includes zero" in conclusion.summary
