"""The JSON that the scripts in templates/ read. job_details.py adds that of each job.

tests/report/test_page_data.py compares its keys with the keys that the scripts read.
"""

from collections.abc import Iterable
from typing import Any

from hnn_lightning.report.chart import Chart
from hnn_lightning.report.conclusions import Conclusion, list_causes
from hnn_lightning.report.content import Report, Section, format_file_stem, list_models
from hnn_lightning.report.formats import Table
from hnn_lightning.report.grouping import get_job_id
from hnn_lightning.report.job_details import PANEL_SIZE, build_job_details
from hnn_lightning.report.settings import format_setting, is_number
from hnn_lightning.report.visibility import Visibility

JsonObject = dict[str, Any]


def build_page_data(report: Report) -> JsonObject:
    """Return the dashboard's data, without absolute paths."""
    jobs, images = build_job_details(
        report.jobs, include_private_images=report.include_private_images
    )
    page_data = {
        "models": _list_options(report, "model", list_models(report.jobs)),
        "causes": list_causes([job for job in report.jobs if not job.outcomes], report.names),
        "selectors": _list_selectors(report),
        "metrics": [(metric.key, metric.title) for metric in report.metrics],
        "sections": list(map(_serialize_section, report.sections)),
        "training": list(map(_serialize_chart, report.training)),
        "job_table": _serialize_table(report.job_table),
        "jobs": jobs,
        "panel_size": PANEL_SIZE,
    }
    # Base64 contains slashes, which must not be redacted.
    return report.path_redactor.redact(page_data) | {"images": images}


def _list_options(report: Report, key: str, values: Iterable[Any]) -> list[tuple[str, str]]:
    """Return the distinct `values` of the setting `key`, each with its display name."""
    return list({format_setting(v): report.names.format_value(key, v) for v in values}.items())


def _list_selectors(report: Report) -> JsonObject:
    """Return the label and options of "protocol" and of each condition key, if it has several."""
    all_results = [section.results for section in report.sections]
    selectors = {"protocol": ("Data", [(r.protocol, r.protocol) for r in all_results])}
    for key in all_results[0].selector_keys if all_results else ():
        values = [g.settings[key] for r in all_results for g in r.groups if key in g.settings]
        values = sorted(filter(is_number, values)) + values
        selectors[key] = report.names.format_key(key), _list_options(report, key, values)
    return {
        key: {"label": label, "options": options}
        for key, (label, options) in selectors.items()
        if len(options) > 1
    }


def _serialize_section(section: Section) -> JsonObject:
    views = {
        metric_key: {
            "overview": view.overview,
            "conclusions": list(map(_serialize_conclusion, view.conclusions)),
            "conclusion_table": _serialize_table(view.conclusion_table, section),
            "charts": [_serialize_chart(chart, section) for chart in view.charts],
            "tables": [_serialize_table(table, section) for table in view.tables],
        }
        for metric_key, view in section.views.items()
    }
    example_jobs = [
        {"label": label, "job_id": get_job_id(job), "visibility": visibility._asdict()}
        for label, job, visibility in section.example_jobs
    ]
    return {
        "protocol": section.results.protocol,
        "description": section.description,
        "warning": section.warning,
        "views": views,
        "charts": [_serialize_chart(chart, section) for chart in section.charts],
        "tables": [_serialize_table(table, section) for table in section.tables],
        "example_jobs": example_jobs,
    }


def _serialize_conclusion(conclusion: Conclusion) -> JsonObject:
    return {
        "condition": conclusion.condition,
        "summary": conclusion.summary,
        "weights_paths": conclusion.weights_paths,
        "caveats": conclusion.caveats,
        "causes": conclusion.causes,
        "job_id": conclusion.row.job_id,
        "visibility": conclusion.row.visibility._asdict(),
    }


def _serialize_chart(chart: Chart, section: Section | None = None) -> JsonObject:
    points = [
        {"datum": point.datum, "visibility": point.visibility._asdict()} for point in chart.points
    ]
    return {
        "id": format_file_stem(chart.title, section),
        "title": chart.title,
        "note": chart.note,
        "spec": chart.build_base_spec(),
        "points": points,
        "family": chart.family,
        "max_visible_charts": chart.max_visible_charts,
        "max_visible_points": chart.max_visible_points,
        "x_key": chart.x_key,
    }


def _serialize_table(table: Table, section: Section | None = None) -> JsonObject:
    rows = [
        {
            "cells": list(map(str, row.cells)),
            "scores": table.compute_ranking_scores(row),
            "visibility": row.visibility._asdict(),
            "ranking_id": row.ranking_id,
            "job_id": row.job_id,
            "css_class": row.css_class,
        }
        for row in table.rows
    ]
    return {
        "id": format_file_stem(table.title, section),
        "title": table.title,
        "note": table.note,
        "header": table.header,
        "rows": rows,
        "label_count": table.label_count,
        "alignments": table.alignments,
        "column_visibilities": [
            table.column_visibilities.get(name, Visibility())._asdict() for name in table.header
        ],
        "templates": {suffix: t._asdict() for suffix, t in table.build_export_templates().items()},
    }
