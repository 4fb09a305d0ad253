"""A serialisable description of a matcher, from which it can be rebuilt."""

import json
import math
from collections.abc import Iterable, Iterator
from typing import Any, NamedTuple

from hnn_lightning.arrays import Points
from hnn_lightning.core.coordinate_range import CoordinateRange
from hnn_lightning.core.matcher import Matcher
from hnn_lightning.errors import UserError
from hnn_lightning.migrations.weights import DESCRIPTION_VERSION, migrate_description
from hnn_lightning.targets import MISSING, TARGET, import_target, instantiate_config, iter_targets

ITEMS = "_items_"  # JSON key that wraps the items of a dict with non-string keys
NON_FINITE = "_float_"  # JSON key that wraps NaN or an infinity


class Description(NamedTuple):
    """A matcher's class and its arguments, which may hold further `_target_`s."""

    name: str  # as in `model=`
    target: str  # the class's import path
    arguments: dict[str, Any]
    backbone: dict[str, Any] | None = None  # the settings of the descriptors that it was trained on
    trained_on: tuple[str, ...] = ()  # fingerprints of its training objects
    coordinate_range: CoordinateRange | None = None  # of its training inputs, with frame="raw"

    @classmethod
    def from_json(cls, text: str) -> "Description":
        """Parse the output of `to_json`, in the current format version or an older one."""
        fields = migrate_description(from_json(text))
        name, target, arguments, backbone, trained_on, bounds = cls(**fields)
        coordinate_range = CoordinateRange(*bounds) if bounds else None
        return cls(name, target, dict(arguments), backbone, tuple(trained_on), coordinate_range)

    def to_json(self) -> str:
        """Return the description as JSON, with the format's version."""
        return to_json({"version": DESCRIPTION_VERSION, **self._asdict()})

    def with_arguments(self, arguments: dict[str, Any]) -> "Description":
        """Return a description in which these arguments replace those of the same names."""
        return self._replace(arguments=self.arguments | arguments)

    def with_trained_on(self, fingerprints: Iterable[str]) -> "Description":
        """Return a description whose `trained_on` also has these fingerprints."""
        return self._replace(trained_on=tuple(sorted({*self.trained_on, *fingerprints})))

    def with_coordinate_range(self, point_sets: Iterable[Points]) -> "Description":
        """Return a description whose `coordinate_range` also covers these (n, d) arrays.

        `point_sets` is consumed only if the network reads raw coordinates.
        """
        if self.arguments.get("frame") != "raw":
            return self
        measured = CoordinateRange.from_point_sets(map(self._scale_points, point_sets))
        return self._replace(coordinate_range=measured.merge_range(self.coordinate_range))

    def check_coordinates(self, point_sets: Iterable[Points], name: str) -> None:
        """Raise a UserError if an (n, d) array is far outside `coordinate_range`."""
        if self.coordinate_range and self.arguments.get("frame") == "raw":
            for points in point_sets:
                self.coordinate_range.check_points(self._scale_points(points), name)

    def _scale_points(self, points: Points) -> Points:
        return points * self.arguments.get("coordinate_scale", 1.0)

    def iter_targets(self) -> Iterator[str]:
        """Yield the class's import path, and then the nested ones."""
        yield self.target
        yield from iter_targets(self.arguments)

    def build(self, base: Any = Matcher) -> Any:
        """Return a new matcher, which must be an instance of `base`."""
        matcher_class = import_target(self.target)
        if not (isinstance(matcher_class, type) and issubclass(matcher_class, base)):
            raise UserError(f"{self.target} is not a {base.__name__}")
        if missing := [key for key, value in self.arguments.items() if value == MISSING]:
            raise UserError(
                f"{self.name} was given its {missing[0]} as an object, which a file cannot "
                "describe: build the network, and call load_from_checkpoint(path, network=...)"
            )
        return instantiate_config({TARGET: self.target, **self.arguments})


def to_json(value: Any) -> str:
    """Like `json.dumps`, but for NumPy scalars, non-string keys and non-finite floats too.

    The result is strict JSON, from which `from_json` restores those keys and floats.
    """
    return json.dumps(_encode_value(value), allow_nan=False)


def from_json(text: str) -> Any:
    """Parse the output of `to_json`."""
    return json.loads(text, object_hook=_decode_object)


def _encode_value(value: Any) -> Any:
    if isinstance(value, dict):
        if all(isinstance(key, str) for key in value):
            return {key: _encode_value(item) for key, item in value.items()}
        return {ITEMS: _encode_value(list(value.items()))}
    if isinstance(value, list | tuple):
        return [_encode_value(item) for item in value]
    if not isinstance(value, str | int | float | None):
        value = value.item()
    if isinstance(value, float) and not math.isfinite(value):
        return {NON_FINITE: str(value)}
    return value


def _decode_object(json_object: dict[str, Any]) -> Any:
    if NON_FINITE in json_object:
        return float(json_object[NON_FINITE])
    return dict(json_object[ITEMS]) if ITEMS in json_object else json_object
