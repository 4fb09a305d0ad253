"""Recognise coordinate and id columns by their names."""

import re
from collections import defaultdict
from enum import Enum, auto

# Patterns of normalised names. X_NAMES[i] pairs only with Y_NAMES[i].
X_NAMES = ("x", "east(ing)?|e", "lon(gitude|g)?|lng", "ra", "col(umn)?")
Y_NAMES = ("y", "north(ing)?|n", "lat(itude)?", "dec?", "row")
# Raw names that start with the axis letter or contain an axis name as a word.
X_WORD = re.compile(rf"(?i)^x|(\b|_)({'|'.join(X_NAMES)})(\b|[_\d])")
Y_WORD = re.compile(rf"(?i)^y|(\b|_)({'|'.join(Y_NAMES)})(\b|[_\d])")
# The affixes that a known coordinate name may have.
POSITION = "pos|position|coords?|coordinate|centroid|center|centre|c|location|point|axis|pixel"
UNIT = "image|win|px|pix|pixels|[nuμmck]?m|microns?|ft|deg|dd|j2000"
KNOWN_TEMPLATE = re.compile(f"({POSITION})*_({POSITION}|{UNIT}){{0,3}}")  # _ is the axis name
Z_NAME = f"({POSITION})*z({POSITION}|{UNIT})?"
# These may be a third coordinate, or an attribute of 2-D points.
DEPTH_NAME = f"({POSITION})*alt({POSITION}|{UNIT})?|.*(depth|elev|altitude).*|slice|plane|up?"
HEIGHT_NAME = "h|.*height.*"
ID_WORDS = "id|name|landmark|keypoint|joint|marker|point|pointid|label|index|no|nr|number"
ID_NAME = re.compile(rf"(^|[\W\d_]|[a-z](?=[A-Z]))(?i:{ID_WORDS})[\W_]*([(\[].*)?$")
NUMBERED_AXIS = re.compile(r"(?:(?<=^axis)|(?<=^centroid))-(\d)$")
MAX_NAME_LENGTH = 100  # characters that are searched, which bounds the regular expressions' time


class PairType(Enum):
    """How reliably the names of two columns indicate x and y."""

    PLAIN = auto()  # x, y
    KNOWN = auto()  # pos_x, pos_y
    GRID = auto()  # col, row
    UNKNOWN = auto()  # mag_x, mag_y


def normalise_name(name: str) -> str:
    """Return the letters and digits of `name` in lower case, without a unit in brackets."""
    return re.sub(r"[(\[](?![xyz][)\]]).*|[\W_]", "", name[:MAX_NAME_LENGTH].casefold())


def find_axis_pairs(header: list[str]) -> dict[tuple[int, int], PairType]:
    """Return the type of each (x column, y column) whose names differ only in the axis name."""
    # By the pattern of y and the name's template, in which "_" replaces the axis name.
    candidates: dict[tuple[str, str], tuple[list[int], list[int]]] = defaultdict(lambda: ([], []))
    for column, name in enumerate(_normalise_header(header)):
        if not name.islower():
            continue
        for x_pattern, y_pattern in zip(X_NAMES, Y_NAMES, strict=True):
            for axis, pattern in enumerate((x_pattern, y_pattern)):
                for match in re.finditer(pattern, name):
                    template = f"{name[: match.start()]}_{name[match.end() :]}"
                    candidates[y_pattern, template][axis].append(column)
    pairs = {}
    for (y_pattern, template), (x_columns, y_columns) in candidates.items():
        if x_columns and y_columns:
            for index in range(max(len(x_columns), len(y_columns))):  # a name may be repeated
                pair = x_columns[index % len(x_columns)], y_columns[index % len(y_columns)]
                pairs[pair] = _classify_pair(y_pattern, template)
    return pairs


def find_z_columns(header: list[str], x_column: int) -> dict[int, bool]:
    """Return the columns that may be z, and for each whether it is the name of x with z for x."""
    names = _normalise_header(header)
    x_name = names[x_column]
    exact_names = {f"{x_name[:i]}z{x_name[i + 1 :]}" for i, c in enumerate(x_name) if c == "x"}
    exact_names = exact_names or {"z"}
    patterns = [*exact_names, Z_NAME, DEPTH_NAME]
    # A height beside a width is the size of a bounding box.
    if not any("width" in name or name == "w" for name in names):
        patterns.append(HEIGHT_NAME)
    z_name = re.compile("|".join(patterns))
    return {i: name in exact_names for i, name in enumerate(names) if z_name.fullmatch(name)}


def _classify_pair(y_pattern: str, template: str) -> PairType:
    if not KNOWN_TEMPLATE.fullmatch(template):
        return PairType.UNKNOWN
    if y_pattern == "y" and template == "_":
        return PairType.PLAIN
    return PairType.GRID if y_pattern == "row" else PairType.KNOWN


def _normalise_header(header: list[str]) -> list[str]:
    """Return the normalised names, with other conventions for axes translated to x, y and z."""
    # 3D Slicer names the axes after anatomical directions.
    for directions in "lps", "ras":
        if set(directions) <= set(header) and "x" not in header:
            axis_names = dict(zip(directions, "xyz", strict=True))
            header = [axis_names.get(name, name) for name in header]
    # napari and scikit-image number the axes of an image, of which x is the last.
    last_axis = max((int(name[-1]) for name in header if NUMBERED_AXIS.search(name)), default=0)

    def get_axis_name(match: re.Match[str]) -> str:
        return "xyz"[min(last_axis - int(match[1]), 2)]

    return [normalise_name(NUMBERED_AXIS.sub(get_axis_name, name)) for name in header]
