"""The work of a report, counted in function calls, is linear in the number of jobs."""

import cProfile
import dataclasses

from hnn_lightning.report.content import build_report
from hnn_lightning.report.page_data import build_page_data
from hnn_lightning.report.paths import PathRedactor
from hnn_lightning.results.discovery import find_jobs
from hnn_lightning.results.schema import JobConfig, JobStatus
from tests.report.helpers import load_report
from tests.support.results import write_job


def count_report_calls(template, condition_count):
    """Report on one finished and one failed job for each test condition."""
    jobs = []
    for index in range(condition_count):
        config = template.result.config.to_dict() | {"noise": index / 1000}
        result = template.result.replace_fields(config=JobConfig.model_validate(config))
        jobs.append(dataclasses.replace(template, result=result))
        failure = result.replace_fields(status=JobStatus.FAILED)
        jobs.append(dataclasses.replace(template, result=failure, outcomes=None))
    with cProfile.Profile() as profile:
        build_report("", jobs)
    return sum(entry.callcount for entry in profile.getstats())


def test_build_report_makes_linear_number_of_calls(tmp_path):
    write_job(tmp_path, "", 0.9, "rrwhm")
    (template,) = find_jobs([tmp_path])
    small, medium, large = (count_report_calls(template, count) for count in (64, 128, 256))
    assert large - medium < 2.1 * (medium - small)


def test_path_redactor_pattern_does_not_grow_with_job_count(tmp_path):
    """Each alternative is tried at each path, within one call."""
    output_directory = tmp_path / "My Drive"
    for seed in range(3):
        write_job(output_directory, "", 0.9, seed=seed)
    jobs = find_jobs([output_directory])
    assert PathRedactor(jobs)._pattern == PathRedactor(jobs[:1])._pattern


def test_page_data_draws_a_point_if_jobs_exceed_point_budget(tmp_path, monkeypatch):
    monkeypatch.setattr("hnn_lightning.report.job_details.POINT_BUDGET", 2)
    write_job(tmp_path, "", 0.9)
    (job,) = build_page_data(load_report(tmp_path))["jobs"].values()
    assert job["examples"][0]["panels"][0]["points"]
