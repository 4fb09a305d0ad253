"""hnn-match: match two point sets or hypergraphs, or label the points of many sets.

NumPy and the matchers are imported inside functions, so that --help and invalid flags are fast.
"""

from __future__ import annotations

import argparse
import sys
from collections import Counter
from pathlib import Path
from typing import TYPE_CHECKING, Any

from hnn_lightning import __version__
from hnn_lightning.cli.errors import report_usage_errors
from hnn_lightning.errors import UserError
from hnn_lightning.files import escape_undecodable_bytes, write_atomically

if TYPE_CHECKING:
    from matplotlib.figure import Figure

    from hnn_lightning.core.pairs import PointSet
    from hnn_lightning.io.records import PointFile

PLOT_SUFFIXES = (".png", ".pdf", ".svg")
NON_CSV_SUFFIXES = (".xlsx", ".xls", ".ods", ".tsv", ".json", ".npy", ".mat", ".parquet")
# The arguments that are passed to `match` and `match_many` under the same names.
MATCH_OPTIONS = ("method", "upright", "match_all", "transform", "mirror", "images", "device")
# The help texts of the options that can differ between files.
FILE_OPTIONS = {
    "format": "points, hif, or hyperedges for one hyperedge a line, as in an edge list "
    "(default: by the suffix)",
    "columns": "the coordinate columns, by name or by number from 1, such as x,y or 2,3,4; "
    "in a list of hyperedges, the node columns",
    "id_column": "the column of point ids",
    "decimal": "the decimal mark: . or ,",
    "variable": "the variable of a .mat file, or the sheet of an .xlsx file",
    "features": "the feature columns or HIF attributes, such as red,green,blue or 4:131",
    "group_by": "the column whose values split a table into sets, or none for a single set",
}
FILE_OPTION_CHOICES = {"format": ("points", "hif", "hyperedges"), "decimal": (".", ",")}


def build_parser() -> argparse.ArgumentParser:
    """Return the command's argument parser."""
    parser = argparse.ArgumentParser(
        prog="hnn-match",
        description="Find the correspondences between the points or nodes of two files. With more "
        "files, a directory or a file of several sets, assign a landmark label to every point.",
        epilog="Give a file option once for all files, or once for each file, in their order.",
    )
    add = parser.add_argument
    add("--version", action="version", version=f"hnn-lightning {__version__}")
    add(
        "files",
        nargs="+",
        type=Path,
        metavar="FILE",
        help="2-D or 3-D points: text, .xlsx, .npy, .mat, TPS or Slicer markups, or a directory; "
        "or a hypergraph: HIF, or text with --format hyperedges",
    )
    add("-o", "--output", type=Path, help="write the matches to this CSV file (default: stdout)")
    add("--plot", type=Path, help="plot the matches to a .png, .pdf or .svg file")
    add("--save-transform", type=Path, metavar="FILE", help="write the transform to a JSON file")
    add("--save-mean", type=Path, metavar="FILE", help="write many sets' mean shape to a CSV file")
    add("--upright", action="store_true", help="assume about the same orientation in all sets")
    add("--match-all", action="store_true", help="match every point of the smaller set")
    add(
        "--transform",
        default="smooth",
        metavar="TYPE",
        help="the transform type: translation, rigid, similarity, affine, projective or smooth "
        "(default: %(default)s)",
    )
    add(
        "--mirror",
        action=argparse.BooleanOptionalAction,
        help="assume that one set is, or is not, a reflection of the other",
    )
    add(
        "--known-matches",
        type=Path,
        metavar="FILE",
        help="a table of certain correspondences: source and target ids, as in the output",
    )
    add(
        "--images",
        nargs="*",
        type=Path,
        metavar="IMAGE",
        help="compute point descriptors from images: one for each file or, if none follow, "
        "the image with the same name in each file's directory",
    )
    add("--directed", action="store_true", help="a line lists its hyperedge's nodes in order")
    add(
        "--no-projection",
        action="store_true",
        help="do not project longitude and latitude onto a tangent plane",
    )
    add(
        "--method",
        default="pretrained",
        help="a solver such as rrwhm, or a weights file (default: %(default)s)",
    )
    add(
        "--import",
        action="append",
        default=[],
        dest="modules",
        metavar="MODULE",
        help="import the module that defines the model in --method's weights file; repeatable",
    )
    add("--device", default="cpu", help="the torch device, such as cuda (default: %(default)s)")
    group = parser.add_argument_group("file options")
    for name, text in FILE_OPTIONS.items():
        choices = FILE_OPTION_CHOICES.get(name)
        flag = "--" + name.replace("_", "-")
        group.add_argument(flag, action="append", choices=choices, metavar=name.upper(), help=text)
    return parser


def main() -> None:
    """Run the command with the arguments in `sys.argv`."""
    arguments = build_parser().parse_intermixed_args()
    with report_usage_errors():
        from hnn_lightning.data.directories import find_images

        has_directory = any(path.is_dir() for path in arguments.files)
        paths = _list_input_files(arguments.files)
        if has_directory or len(paths) > 2:  # a pair may be one file twice
            _check_no_duplicates(paths)
        if arguments.images == []:
            arguments.images = list(find_images(paths).values())
        other_inputs = filter(None, [*(arguments.images or []), arguments.known_matches])
        _check_outputs(arguments, [*paths, *other_inputs])
        names, files = _read_sets(arguments, paths)
        if len(files) < 2:
            raise UserError(f"there is nothing to match {paths[0]} with: give two files or more")
        is_pair = not has_directory and len(files) == len(paths) == 2
        if arguments.save_mean and is_pair:
            raise UserError("--save-mean needs three files or more, a directory or a series")
        if arguments.known_matches and not is_pair:
            raise UserError("--known-matches needs exactly two files, each with one set")
        if arguments.save_transform and not all(file.points.size for file in files):
            raise UserError("--save-transform needs coordinates, but a hypergraph has none")
        if arguments.images and len(arguments.images) != len(files):
            raise UserError(
                f"--images: expected one image for each of the {len(files)} sets, "
                f"got {len(arguments.images)}"
            )
        for module in arguments.modules:  # a weights file never causes an import by itself
            from hnn_lightning.targets import import_target

            import_target(module)
        if is_pair:
            _match_pair(arguments, names, files)
        else:
            _label_sets(arguments, names, files)


def _list_input_files(inputs: list[Path]) -> list[Path]:
    """Return `inputs` with each directory replaced by its point files."""
    from hnn_lightning.data.directories import list_point_files

    paths = []
    for path in inputs:
        paths += list_point_files(path) if path.is_dir() else [path]
    for path in paths:
        if not path.exists():
            raise UserError(f"{path}: No such file or directory")
    return paths


def _check_no_duplicates(paths: list[Path]) -> None:
    path, count = Counter(path.resolve() for path in paths).most_common(1)[0]
    if count > 1:
        raise UserError(f"{path} is given twice")


def _check_outputs(arguments: argparse.Namespace, input_paths: list[Path]) -> None:
    """Reject outputs with a wrong suffix, or that would overwrite or become an input."""
    from hnn_lightning.data.directories import is_listable_point_file

    if arguments.plot and arguments.plot.suffix.lower() not in PLOT_SUFFIXES:
        raise UserError(f"--plot {arguments.plot}: must end in {', '.join(PLOT_SUFFIXES)}")
    for path in filter(None, (arguments.output, arguments.save_mean)):
        if path.suffix.lower() in NON_CSV_SUFFIXES:
            raise UserError(f"{path}: the result is written as CSV, so name a .csv file")
    used_paths = {path.resolve() for path in (*input_paths, Path(arguments.method))}
    outputs = arguments.output, arguments.plot, arguments.save_transform, arguments.save_mean
    for path in filter(None, outputs):
        if path.resolve() in used_paths:
            raise UserError(f"{path} would be overwritten: write to another file")
        if path.exists() and not path.is_file():
            raise UserError(f"{path} is not a regular file; without --output, matches are printed")
        for directory in filter(Path.is_dir, arguments.files):
            if is_listable_point_file(path, directory):
                raise UserError(
                    f"{path} would be read as a point file of {directory} by the next run: "
                    "write it outside that directory"
                )
        used_paths.add(path.resolve())


def _read_sets(
    arguments: argparse.Namespace, paths: list[Path]
) -> tuple[list[str], list[PointFile]]:
    """Return the names and the contents of all sets in `paths`, in a common frame."""
    from hnn_lightning.io import frames, reading, records

    option_values = {name: getattr(arguments, name) or [None] for name in FILE_OPTIONS}
    for name, values in option_values.items():
        if len(values) not in (1, len(paths)):
            raise UserError(
                f"{reading.format_flag(name)}: expected 1 value, or one for each of the "
                f"{len(paths)} files, got {len(values)}"
            )
    names = []
    files = []
    for index, path in enumerate(paths):
        file_options = {name: values[index % len(values)] for name, values in option_values.items()}
        group_by = file_options.pop("group_by")
        reader_options = records.ReaderOptions(**file_options, directed=arguments.directed)
        for file in reading.read_point_sets(path, reader_options, group_by=group_by):
            if arguments.images:
                frames.check_pixel_coordinates(path, file)
            names.append(reading.format_set_name(escape_undecodable_bytes(str(path)), file))
            files.append(file)
    project_angles = not arguments.no_projection
    return names, frames.convert_to_common_frame(names, files, project_angles=project_angles)


def _match_pair(arguments: argparse.Namespace, names: list[str], files: list[PointFile]) -> None:
    from hnn_lightning.api.matching import match
    from hnn_lightning.cli import match_output
    from hnn_lightning.io.known_matches import read_known_matches

    source, target = _build_point_sets(names, files)
    known_matches = None
    if arguments.known_matches:
        ids = [file.list_ids() for file in files]
        known_matches = read_known_matches(arguments.known_matches, *ids)
    result = match(source, target, known_matches=known_matches, **_get_match_options(arguments))
    _write_output(arguments.output, match_output.format_matches_csv(result, *files))
    if arguments.save_transform:
        text = match_output.format_transform_json(result, arguments.transform, files)
        _write_output(arguments.save_transform, text)
    if arguments.plot:
        from hnn_lightning.report.match_drawings import draw_match

        titles = [Path(name).name for name in names]
        node_ids = [file.list_ids() if file.hyperedges is not None else [] for file in files]
        figure = draw_match(result, titles, arguments.images, node_ids)
        _save_plot(arguments.plot, figure)
    summary = match_output.summarise_match(result, source.points)
    print(match_output.format_report(names, files, summary, result.notes), file=sys.stderr)


def _label_sets(arguments: argparse.Namespace, names: list[str], files: list[PointFile]) -> None:
    from hnn_lightning.api.matching import match_many
    from hnn_lightning.cli import match_output

    result = match_many(_build_point_sets(names, files), **_get_match_options(arguments))
    _write_output(arguments.output, match_output.format_labels_csv(result, names, files))
    if arguments.save_transform:
        text = match_output.format_transforms_json(result, arguments.transform, names, files)
        _write_output(arguments.save_transform, text)
    if arguments.save_mean:
        _write_output(arguments.save_mean, match_output.format_mean_shape_csv(result))
    if arguments.plot:
        from hnn_lightning.report.match_drawings import draw_labelled_sets

        _save_plot(arguments.plot, draw_labelled_sets([file.points for file in files], result))
    summary = match_output.summarise_labels(result)
    print(match_output.format_report(names, files, summary, result.notes), file=sys.stderr)


def _build_point_sets(names: list[str], files: list[PointFile]) -> list[PointSet]:
    from hnn_lightning.core.pairs import PointSet

    return [
        PointSet(file.points, file.features, name=name, hyperedges=file.hyperedges)
        for name, file in zip(names, files, strict=True)
    ]


def _get_match_options(arguments: argparse.Namespace) -> dict[str, Any]:
    return {name: getattr(arguments, name) for name in MATCH_OPTIONS}


def _write_output(path: Path | None, text: str) -> None:
    """Write `text` as UTF-8 to `path`, or to standard output if `path` is None."""
    content = text.encode(errors="backslashreplace")  # an id from JSON may be a lone surrogate
    if path:
        write_atomically(path, content)
    else:
        sys.stdout.buffer.write(content)
        sys.stdout.flush()


def _save_plot(path: Path, figure: Figure) -> None:
    from hnn_lightning.report.style import render_figure

    write_atomically(path, render_figure(figure, path.suffix[1:]))
