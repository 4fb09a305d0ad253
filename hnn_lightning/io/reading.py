"""Read the point sets or the hypergraph of a file, with their ids and features."""

import contextlib
import warnings
from collections.abc import Callable, Iterator
from pathlib import Path

from hnn_lightning.core.inputs import MAX_POINTS, MIN_POINTS, as_points
from hnn_lightning.errors import UserError
from hnn_lightning.io import formats
from hnn_lightning.io.columns import AmbiguityError, format_names
from hnn_lightning.io.hyperedge_list import read_hyperedge_list
from hnn_lightning.io.point_table import parse_point_table
from hnn_lightning.io.records import PointFile, ReaderOptions


def format_flag(option: str, value: str = "") -> str:
    """Format an option as a command-line flag, such as `--id-column name`."""
    return f"--{option.replace('_', '-')} {value}".rstrip()


def read_point_sets(
    path: Path,
    options: ReaderOptions,
    format_option: Callable[[str, str], str] = format_flag,
    *,
    as_landmarks: bool = False,
    group_by: str | None = None,
) -> list[PointFile]:
    """Read a set for each specimen or group of a file, or raise a UserError that names the file.

    Rows without coordinates are skipped with a warning.

    Args:
        format_option: Formats an option's name and value in the caller's syntax, for errors.
        as_landmarks: The ids name landmarks, so an ambiguous id column is an error too, and an
            unnamed point has the id "".
        group_by: The column whose values split a table into sets, or "none" for a single set.
    """
    point_sets = []
    skipped_lines = []
    with translate_file_errors(path, format_option):
        file_format = formats.select_format(path, options.format)
        if options.directed and file_format != "hyperedges":
            raise UserError(
                f"only the format hyperedges can be declared directed, got {file_format}"
            )
        if file_format != "points":
            return [_read_hypergraph(path, options._replace(format=file_format), group_by)]
        for table in formats.read_tables(path, options.variable):
            table_sets, lines = parse_point_table(
                table, options, group_by, as_landmarks=as_landmarks
            )
            point_sets += table_sets
            skipped_lines += lines
        if len(point_sets) == 1:
            point_sets = [point_sets[0]._replace(set_name="")]
        if skipped_lines:
            message = f"{path}: skipped the lines that hold no point: {format_names(skipped_lines)}"
            warnings.warn(message, stacklevel=1)
        for point_set in point_sets:
            name = f"the set {point_set.set_name!r}" if point_set.set_name else "the file"
            as_points(point_set.points, name)
    return point_sets


@contextlib.contextmanager
def translate_file_errors(
    path: Path, format_option: Callable[[str, str], str] = format_flag
) -> Iterator[None]:
    """Convert the block's input errors to a UserError that starts with `path`."""
    try:
        yield
    except AmbiguityError as error:
        conjunction = ", as in" if error.example else " with"
        setting = format_option(error.option, error.example)
        raise UserError(f"{path}: {error}{conjunction} {setting}") from None
    except (UserError, OSError) as error:
        message = str(getattr(error, "strerror", None) or error)
        separator = "," if message.startswith("line ") else ":"
        raise UserError(f"{path}{separator} {message}") from None


def format_set_name(path: Path | str, point_set: PointFile) -> str:
    """Return `path`, followed by "#" and the set's name if the file has several sets."""
    return f"{path}#{point_set.set_name}" if point_set.set_name else str(path)


def _read_hypergraph(path: Path, options: ReaderOptions, group_by: str | None) -> PointFile:
    if options.id_column or options.variable or group_by not in (None, "none"):
        raise UserError("an id column, a variable or a group column applies only to point files")
    text = formats.read_text(path)
    with warnings.catch_warnings(record=True, action="always") as caught:
        if options.format == "hif":
            from hnn_lightning.io.hif import read_hif  # imports pydantic, which is slow

            hypergraph, phrases = read_hif(text, options.features, options.columns)
        else:
            hypergraph, phrases = read_hyperedge_list(
                text, options.features, options.columns, options.decimal, directed=options.directed
            )
    for warning in caught:
        warnings.warn(f"{path}: {warning.message}", warning.category, stacklevel=1)
    ids = list(hypergraph.landmarks or ())
    if not MIN_POINTS <= len(ids) <= MAX_POINTS:
        raise UserError(f"expected {MIN_POINTS} to {MAX_POINTS:,} nodes, got {len(ids):,}")
    hyperedges = hypergraph.hyperedges
    assert hyperedges is not None
    summary = f"{len(hyperedges):,} {'directed ' if hyperedges.directed else ''}hyperedges"
    summary += f" of up to {hyperedges.sizes.max(initial=0):,} nodes"
    description = ", ".join([summary, *phrases])
    return PointFile(
        hypergraph.points, ids, description, features=hypergraph.features, hyperedges=hyperedges
    )
