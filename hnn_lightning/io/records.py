"""The options and the result of reading a user's file."""

from typing import Literal, NamedTuple

from hnn_lightning.arrays import Points, Reals
from hnn_lightning.core.hyperedges import HyperedgeList
from hnn_lightning.io import formats


class ReaderOptions(NamedTuple):
    """The user's choices for a file. Columns are given by name or by number from 1."""

    columns: str | None = None  # of the coordinates, such as "x,y" or "2,3,4"
    id_column: str | None = None
    decimal: Literal[".", ","] | None = None
    variable: str | None = None  # of a .mat file, or the sheet of a workbook
    features: str | None = None  # their columns, such as "red,green,blue", "4:131" or "d0:d127"
    format: formats.FileFormat | None = None  # by default, the one that the suffix implies
    directed: bool = False  # with format="hyperedges": the order on a line is significant


class Frame(NamedTuple):
    """What a file declares about its coordinates. The defaults mean that it declares nothing."""

    system: str | None = None  # "RAS", "LPS", "TPS" or "spherical"
    unit: str = ""  # of x, from the header
    scale: float | None = None  # physical length of one coordinate unit
    negated_axes: tuple[int, ...] = ()  # RAS: the axes that change sign in LPS
    angle_axes: tuple[int, ...] = ()  # spherical: the axes of longitude and latitude
    degrees_per_unit: tuple[float, ...] = ()  # spherical: for each of `angle_axes`
    tangent_point: tuple[float, ...] = ()  # longitude and latitude in degrees, once projected


class PointFile(NamedTuple):
    """One point set or hypergraph of a file."""

    points: Points  # (n, 2) or (n, 3); (n, 0) for a hypergraph without coordinates
    ids: list[str] | None  # n, or None if the points are identified by their indices
    description: str  # the columns that were used and any conversions, for the console
    constant_z: float | None = None  # the value of a z column that was dropped as constant
    features: Reals | None = None  # (n, f)
    frame: Frame = Frame()
    set_name: str = ""  # distinguishes the sets of one file; empty if it has only one
    hyperedges: HyperedgeList | None = None

    def list_ids(self) -> list[str]:
        """Return each point's id or, in a file without ids, its index."""
        return self.ids or list(map(str, range(len(self.points))))

    def with_points(self, points: Points, conversion: str) -> "PointFile":
        """Return the set with converted points, and with `conversion` added to its description."""
        return self._replace(points=points, description=f"{self.description}; {conversion}")
