"""Write a report as the dashboard: one self-contained HTML file."""

import base64
import datetime
import gzip
import json
from collections import Counter
from pathlib import Path
from typing import Any

import jinja2

from hnn_lightning import __version__
from hnn_lightning.files import write_atomically
from hnn_lightning.report.conclusions import format_completeness
from hnn_lightning.report.content import Report
from hnn_lightning.report.page_data import build_page_data
from hnn_lightning.report.vega import load_bundle

PAGE_NAME = "dashboard.html"
TEMPLATE_DIRECTORY = Path(__file__).with_name("templates")


def write_page(report: Report, path: Path) -> None:
    """Write `report` to the HTML file `path`, with its data, images and scripts embedded."""
    page_json = json.dumps(build_page_data(report), separators=(",", ":"), allow_nan=False)
    page = _render_template(
        "page.html",
        report=report,
        redact=report.path_redactor.redact,
        status_counts=Counter(job.status for job in report.jobs),
        completeness=format_completeness(report.jobs),
        timestamp=f"{datetime.datetime.now().astimezone():%Y-%m-%d %H:%M %Z}",
        version=__version__,
        compressed_data=base64.b64encode(gzip.compress(page_json.encode(), 6)).decode(),
    )
    write_atomically(path, page)


def render_charts_page(report: Report) -> str:
    """Return self-contained HTML in which a browser draws `report.charts`."""
    specs = report.path_redactor.redact([chart.build_spec() for chart in report.charts.values()])
    return _render_template("charts.html", specs=specs)


def _render_template(name: str, **variables: Any) -> str:
    environment = jinja2.Environment(
        loader=jinja2.FileSystemLoader(TEMPLATE_DIRECTORY),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    return environment.get_template(name).render(vega=load_bundle(), **variables)
