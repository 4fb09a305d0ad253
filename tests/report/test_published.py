from tests.report.helpers import load_report
from tests.support.results import modify_result, write_job


def write_spair_job(output_directory, **settings):
    job = write_job(output_directory, "", 0.9, "transformer")
    return modify_result(job, {"dataset": {"name": "spair71k", **settings}}, accuracy=0.9, f1=0.7)


def test_benchmark_table_compares_each_protocol_by_its_metric(tmp_path):
    for protocol in "intersection", "unfiltered":
        write_spair_job(tmp_path, protocol=protocol)
    table = load_report(tmp_path).tables["spair71k-beside-published-results"]
    rows = [(row.cells[0].text, *(cell.text for cell in row.cells[-2:])) for row in table.rows]
    assert rows[:2] == [
        ("transformer", "accuracy", "90.00"),
        ("NMT (published)", "accuracy", "86.7"),
    ]
    assert rows[-2:] == [("transformer", "F1", "70.00"), ("NGMv2-AFAT (published)", "F1", "56.4")]


def test_benchmark_table_omits_validation_pairs(tmp_path):
    write_spair_job(tmp_path, split="validation")
    assert not any("published" in stem for stem in load_report(tmp_path).tables)


def test_report_names_the_protocol_if_it_does_not_vary(tmp_path):
    write_spair_job(tmp_path, protocol="unfiltered")
    report = load_report(tmp_path)
    assert "dataset.protocol=unfiltered" in report.sections[0].description
    assert "dataset.protocol=unfiltered" in next(iter(report.charts.values())).subtitle
