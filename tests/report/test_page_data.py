"""The keys of the dashboard's JSON are those that its scripts read.

The scripts hold each JSON object in a variable named after its type (see elements.js), so a
regular expression finds the reads without a browser.
"""

import re

import pytest

from hnn_lightning.report.page import TEMPLATE_DIRECTORY
from hnn_lightning.report.page_data import build_page_data
from tests.report.helpers import load_report
from tests.support.results import write_job


def find_script_keys(variable):
    """Return every `key` of `variable.key` in the scripts, outside comments."""
    source = "\n".join(path.read_text() for path in TEMPLATE_DIRECTORY.glob("*.js"))
    code = re.sub(r"(^|\s)//.*", "", source)
    return set(re.findall(rf"\b{variable}\??\.(\w+)", code))


@pytest.fixture(scope="module")
def sample_objects(tmp_path_factory):
    """One object of each type in the page's data, by its variable name in the scripts."""
    output_directory = tmp_path_factory.mktemp("results")
    for noise in 0, 0.1:
        write_job(output_directory, "", 0.9, noise=noise)
    page_data = build_page_data(load_report(output_directory))
    (section,) = page_data["sections"]
    job, _ = page_data["jobs"].values()
    view = section["views"]["accuracy"]
    chart = page_data["training"][0]
    table = page_data["job_table"]
    return {
        "pageData": page_data,
        "selector": page_data["selectors"]["noise"],
        "section": section,
        "exampleJob": section["example_jobs"][0],
        "view": view,
        "conclusion": view["conclusions"][0],
        "visibility": view["conclusions"][0]["visibility"],
        "chart": chart,
        "point": chart["points"][0],
        "table": table,
        "row": table["rows"][0],
        "template": table["templates"]["csv"],
        "job": job,
        "example": job["examples"][0],
        "panel": job["examples"][0]["panels"][0],
    }


def test_page_data_keys_equal_those_that_scripts_read(sample_objects):
    actual = {variable: set(sample) for variable, sample in sample_objects.items()}
    expected = {variable: find_script_keys(variable) for variable in sample_objects}
    expected["job"].add("status")  # the scripts display it through `properties`
    assert actual == expected


def test_chart_data_have_keys_that_scripts_read(sample_objects):
    keys = find_script_keys("datum")
    assert "training_id" in keys
    assert keys <= set(sample_objects["point"]["datum"])
    ranking_datum = sample_objects["view"]["charts"][0]["points"][0]["datum"]
    assert keys - {"training_id"} <= set(ranking_datum)
