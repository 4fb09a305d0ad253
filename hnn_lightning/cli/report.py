"""hnn-report: build the dashboard of stored results."""

import argparse
import itertools
import warnings
from pathlib import Path

from hnn_lightning import __version__
from hnn_lightning.cli.errors import report_usage_errors
from hnn_lightning.errors import UserError


def main() -> None:
    """Run the command line."""
    arguments = _parse_arguments()

    # Imported here, so that --help and usage errors do not wait for these modules.
    from hnn_lightning.report.content import build_report
    from hnn_lightning.report.page import PAGE_NAME, write_page
    from hnn_lightning.results.discovery import find_jobs
    from hnn_lightning.results.filters import compile_filters, split_arguments
    from hnn_lightning.results.rows import build_job_row
    from hnn_lightning.results.schema import JobStatus
    from hnn_lightning.results.sweep import SweepDirectory

    with report_usage_errors():
        directories, filters = split_arguments(arguments.words)
        default_directory = directories[0] if len(directories) == 1 else Path()
        page_path = arguments.output or default_directory / PAGE_NAME
        if filters and not arguments.output:  # so as not to replace the page of all jobs
            page_path = page_path.with_suffix(".filtered.html")
        if page_path.suffix.lower() not in (".html", ".htm"):
            raise UserError(f"--output {page_path}: must end in .html")
        jobs = find_jobs(directories)
        if missing := [job.directory.path for job in jobs if job.status == JobStatus.MISSING]:
            message = f"{len(missing)} of {len(jobs)} jobs are missing, such as {missing[0]}"
            if len(missing) == len(jobs):
                raise UserError(f"{message}, so no page was written: copy jobs/ along with sweeps/")
            if page_path.exists() and not arguments.output:
                message += f"; {page_path} may include them, and is not overwritten"
                page_path = page_path.with_suffix(".partial.html")
            warnings.warn(message, stacklevel=1)
        title = " | ".join(SweepDirectory(directory).read_title() for directory in directories)
        if filters:
            rows = list(map(build_job_row, jobs))
            jobs = list(itertools.compress(jobs, map(compile_filters(filters, rows), rows)))
            if not jobs:
                raise UserError(f"none of {len(rows)} jobs passes the filters {' '.join(filters)}")
            title += f" ({' '.join(filters)})"
        if unnamed := [target for target, name in arguments.names if not name.strip()]:
            raise UserError(f"--name {unnamed[0]}: the name is empty")
        report = build_report(
            title,
            jobs,
            arguments.metric,
            dict(arguments.names),
            include_parameters=arguments.parameters,
            include_private_images=arguments.include_private_images,
        )
        write_page(report, page_path)
        if arguments.export:
            report.export_files(arguments.export, arguments.format)
        print(page_path.absolute())


def _parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(
        prog="hnn-report",
        description="Write one self-contained HTML page, and print its path.",
        epilog="Filters are those of hnn-results: model=hnn,factored  tags=paper  'noise<0.1'.",
    )
    parser.add_argument("--version", action="version", version=f"hnn-lightning {__version__}")
    parser.add_argument(
        "words",
        nargs="*",
        metavar="DIRECTORY|FILTER",
        help="the directory of a job or a sweep, or any directory above those (default: outputs)",
    )
    parser.add_argument(
        "--metric",
        default="accuracy",
        help="of the exported files, and at first of the page: accuracy (default), precision, "
        "recall, f1, time, or one that a model logs",
    )
    parser.add_argument(
        "--name",
        nargs=2,
        action="append",
        default=[],
        dest="names",
        metavar=("KEY[=VALUE]", "NAME"),
        help="display a setting or a value as NAME, as in --name model=hnn HNN-HM; repeatable",
    )
    parser.add_argument(
        "--parameters", action="store_true", help="add parameter counts to the tables by a setting"
    )
    parser.add_argument(
        "-o",
        "--output",
        type=Path,
        help="default: dashboard.html in DIRECTORY, or in the working directory for several; "
        "with filters, dashboard.filtered.html",
    )
    parser.add_argument(
        "--export",
        type=Path,
        metavar="DIRECTORY",
        help="also write each table and figure to a file",
    )
    parser.add_argument(
        "--format", choices=("pdf", "svg", "png"), default="pdf", help="of the exported figures"
    )
    parser.add_argument(
        "--own-images",
        action="store_true",
        dest="include_private_images",
        help="also embed the images of data sets that are not public, in the page and the figures",
    )
    return parser.parse_intermixed_args()
