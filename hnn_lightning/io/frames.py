"""The coordinate frame that a file declares, and the conversion of several sets to a common one."""

import re
import warnings
from collections.abc import Iterable, Sequence
from pathlib import Path

import numpy as np

from hnn_lightning.arrays import Points, Reals
from hnn_lightning.errors import UserError
from hnn_lightning.io.names import MAX_NAME_LENGTH, normalise_name
from hnn_lightning.io.records import Frame, PointFile
from hnn_lightning.io.table import Table

LENGTH_UNIT = r"[nuμmck]?m|microns?|(nano|micro|milli|centi|kilo)?met(er|re)s?|ft|inch(es)?"
ANGLE_UNIT = r"deg(rees?)?|rad(ians?)?|h(rs?|ours?|ourangle)?|arc(sec|min)|mas"
UNIT = re.compile(rf"(?<![^\W\d_])({LENGTH_UNIT}|{ANGLE_UNIT})\W*$")
DEGREES_PER_UNIT = {"|deg.*": 1.0, "rad.*": 180 / np.pi, "h.*": 15.0}  # by the unit's pattern
ANGLE_PREFIX = "(decimal|coord|gps|pos|position|point|centroid|center|centre|g)?"
ANGLE_SUFFIX = f"({ANGLE_UNIT}|dd|j2000|icrs|wgs84)*"
LONGITUDE_NAME = re.compile(f"{ANGLE_PREFIX}(lon(gitude|g)?|lng|ra|alpha){ANGLE_SUFFIX}")
LATITUDE_NAME = re.compile(f"{ANGLE_PREFIX}(lat(itude)?|dec?|delta){ANGLE_SUFFIX}")


def detect_frame(table: Table, axes: list[int], points: Points) -> Frame:
    """Return the frame of `points` (n, d), which were read from the columns `axes` of `table`."""
    names = [normalise_name(table.header[column]) for column in axes]
    header_rows = table.header, *table.subheaders
    units = [_find_unit(row[axis] for row in header_rows if axis < len(row)) for axis in axes]
    # Imaris gives the unit in a column of its own.
    unit_cells = [table.columns[c][0] for c, name in enumerate(table.header) if name == "Unit"]
    frame = Frame(table.coordinate_system, units[0] or _find_unit(unit_cells), table.scale)
    if frame.system == "RAS":
        negated_axes = [axis for axis, name in enumerate(names) if name not in ("z", "s")]
        return frame._replace(negated_axes=tuple(negated_axes))
    for longitude, latitude in (0, 1), (1, 0):
        if LONGITUDE_NAME.fullmatch(names[longitude]) and LATITUDE_NAME.fullmatch(names[latitude]):
            angle_axes = longitude, latitude
            factors = tuple(_get_degrees_per_unit(units[axis]) for axis in angle_axes)
            # Larger values, or other units, are projected coordinates or offsets.
            if (np.abs(points[:, angle_axes]) * factors <= (360, 90)).all():
                return Frame("spherical", angle_axes=angle_axes, degrees_per_unit=factors)
    return frame


def check_pixel_coordinates(path: Path | str, file: PointFile) -> None:
    """Raise a UserError if the file declares coordinates that cannot index an image."""
    if not file.points.size:
        raise UserError(f"{path} cannot be used with an image, because it has no coordinates")
    if file.frame.system == "TPS":
        reason = "TPS measures y upwards from the bottom of the image"
    elif file.frame.system:
        reason = f"its coordinates are {file.frame.system}"
    elif file.frame.unit:
        reason = f"its header gives the unit {file.frame.unit!r}"
    else:
        return
    raise UserError(
        f"{path} cannot be used with an image, because {reason}; "
        "save the points as CSV in pixels, with y measured downwards from the top"
    )


def convert_to_common_frame(
    paths: Sequence[Path | str], files: Sequence[PointFile], *, project_angles: bool = True
) -> list[PointFile]:
    """Convert sets to a common dimension and coordinate frame, and extend their `description`.

    Sets with equal frames keep the coordinates of their files. If RAS and LPS are mixed, all become
    LPS. If the scales differ, each set is multiplied by its scale. With `project_angles`,
    longitudes and latitudes are projected onto one tangent plane. `paths` name the sets in errors.
    """
    files = _restore_constant_z(paths, files)
    if any(file.frame.system == "LPS" for file in files):
        files = [_convert_to_lps(file) if file.frame.system == "RAS" else file for file in files]
    scales = {file.frame.scale for file in files}
    if None in scales and len(scales) > 2:
        warnings.warn("no scale is applied, because some sets declare none", stacklevel=1)
    if None not in scales and len(scales) > 1:
        files = [
            file.with_points(file.points * (file.frame.scale or 1), "scaled to physical units")
            for file in files
        ]
    if project_angles and (spherical_files := [file for file in files if file.frame.angle_axes]):
        tangent_point = _compute_tangent_point(spherical_files)
        files = [_project_to_tangent_plane(file, tangent_point) for file in files]
    return files


def _restore_constant_z(paths: Sequence[Path | str], files: Sequence[PointFile]) -> list[PointFile]:
    """If any set is 3-D, restore the others' constant z. A set without one is a UserError."""
    paths_3d = [path for path, file in zip(paths, files, strict=True) if file.points.shape[1] == 3]
    restored = []
    for path, file in zip(paths, files, strict=True):
        if paths_3d and file.points.shape[1] == 2:
            if file.constant_z is None:
                raise UserError(f"{paths_3d[0]} has 3-D points and {path} has 2-D points")
            file = file._replace(points=np.insert(file.points, 2, file.constant_z, axis=1))
        restored.append(file)
    return restored


def _convert_to_lps(file: PointFile) -> PointFile:
    points = file.points.copy()
    points[:, file.frame.negated_axes] *= -1
    return file.with_points(points, "converted from RAS to LPS")


def _compute_tangent_point(files: Sequence[PointFile]) -> tuple[float, float]:
    """Return the longitude and latitude, in degrees, of the points' mean direction."""
    x, y, z = np.vstack([_compute_directions(*_get_radians(file)) for file in files]).mean(axis=0)
    longitude, latitude = np.degrees([np.arctan2(y, x), np.arctan2(z, np.hypot(x, y))])
    # Rounded, so that the printed value is exact.
    return round(float(longitude), 6), round(float(latitude), 6)


def _project_to_tangent_plane(file: PointFile, tangent_point: tuple[float, float]) -> PointFile:
    """Replace any longitude and latitude by stereographic east and north offsets in degrees.

    The projection is conformal, so a small field keeps its shape at any distance from the centre.
    """
    if not file.frame.angle_axes:
        return file
    centre_longitude, centre_latitude = np.radians(tangent_point)
    longitudes, latitudes = _get_radians(file)
    x, east, z = _compute_directions(longitudes - centre_longitude, latitudes).T
    north = z * np.cos(centre_latitude) - x * np.sin(centre_latitude)
    up = z * np.sin(centre_latitude) + x * np.cos(centre_latitude)
    factor = 2 / np.maximum(1 + up, np.finfo(float).eps)
    projected = file.points.copy()
    projected[:, file.frame.angle_axes] = np.degrees([east * factor, north * factor]).T
    file = file.with_points(projected, f"projected onto the tangent plane at {tangent_point}")
    return file._replace(frame=file.frame._replace(tangent_point=tangent_point))


def _get_radians(file: PointFile) -> Reals:
    """Return longitudes and latitudes, of shape (2, n)."""
    return np.radians(file.points[:, file.frame.angle_axes] * file.frame.degrees_per_unit).T


def _compute_directions(longitudes: Reals, latitudes: Reals) -> Reals:
    radii = np.cos(latitudes)
    return np.column_stack(
        [radii * np.cos(longitudes), radii * np.sin(longitudes), np.sin(latitudes)]
    )


def _get_degrees_per_unit(unit: str) -> float:
    """Return NaN for a unit in which no longitude or latitude is given."""
    factors = (factor for name, factor in DEGREES_PER_UNIT.items() if re.fullmatch(name, unit))
    return next(factors, np.nan)


def _find_unit(candidates: Iterable[str]) -> str:
    """Return the first unit with which one of the texts ends, or an empty string."""
    matches = (UNIT.search(text[-MAX_NAME_LENGTH:].casefold()) for text in candidates)
    return next((match[1] for match in matches if match), "")
