"""Validate a caller's point sets or graphs, and attach the features or images passed with them."""

import os
import warnings
from collections.abc import Iterable, Mapping
from typing import TYPE_CHECKING, Any

from hnn_lightning.core.graph_conversion import convert_to_point_set
from hnn_lightning.core.inputs import as_point_set
from hnn_lightning.core.matcher import Matcher, check_structure
from hnn_lightning.core.pairs import PointSet
from hnn_lightning.errors import UserError

if TYPE_CHECKING:
    from hnn_lightning.features.backbones import Backbone


def build_point_sets(
    inputs: Mapping[str, Any],
    features: Any,
    images: Any,
    backbone: Any,
    matcher: Matcher,
    name: str,
    device: Any,
) -> list[PointSet]:
    """Return a validated PointSet, with its features, for each of `inputs`.

    `inputs` maps each set's name in errors to its points or graph, and `name` is the method's
    name. `features` and `images` have one entry per set. The rest is as in `match`.
    """
    if features is not None and images is not None:
        raise UserError("pass features or images, not both")
    if backbone is not None and images is None:
        raise UserError("backbone requires images, got images=None")
    sets = [convert_to_point_set(value, set_name) for set_name, value in inputs.items()]
    for field, parameter, values in ("features", "features", features), ("image", "images", images):
        if values is not None:
            for index, entry in enumerate(as_entries(values, parameter, len(sets))):
                sets[index] = sets[index]._replace(**{field: entry})
    sets = list(map(as_point_set, sets, inputs))
    for point_set, set_name in zip(sets, inputs, strict=True):  # before a backbone is loaded
        row_count, column_count = point_set.points.shape
        if row_count == column_count > 3 and column_count not in matcher.dimensions:
            raise UserError(
                f"{set_name}: expected points of shape (n, 2) or (n, 3), "
                f"got {point_set.points.shape}; "
                "pass an adjacency matrix as scipy.sparse.csr_array(matrix)"
            )
        check_structure(matcher, name, point_set, point_set.name or set_name)
        if images is not None and not point_set.has_coordinates:
            raise UserError(f"images require pixel coordinates, but {set_name} has no coordinates")
    if matcher.feature_size == 0:
        if images is not None or any(point_set.features is not None for point_set in sets):
            message = f"features and images have no effect on {name}, which was trained without"
            warnings.warn(message, stacklevel=3)
        return sets
    return sets if images is None else _add_image_features(sets, inputs, backbone, matcher, device)


def as_entries(values: Any, name: str, count: int, *, allow_none: bool = False) -> list[Any]:
    """Return the argument `name` as a list of `count` entries. None counts only if `allow_none`."""
    is_single = isinstance(values, str | os.PathLike) or not isinstance(values, Iterable)
    entries = [values] if is_single else list(values)
    actual_count = sum(allow_none or entry is not None for entry in entries)
    if not len(entries) == actual_count == count:
        raise UserError(f"{name} must have {count} entries, got {actual_count}")
    return entries


def _add_image_features(
    sets: list[PointSet], names: Iterable[str], settings: Any, matcher: Matcher, device: Any
) -> list[PointSet]:
    from tqdm.auto import tqdm

    from hnn_lightning.features.descriptors import extract_region_descriptors

    backbone = _select_backbone(settings, matcher)
    described_sets = []
    progress_bar = tqdm(sets, "Describing", unit="image", delay=2, disable=len(sets) < 3)
    for point_set, name in zip(progress_bar, names, strict=True):
        named_set = point_set._replace(name=point_set.name or name)
        features = extract_region_descriptors(named_set, backbone, str(device or "cpu")).features
        described_sets.append(point_set._replace(features=features))
    return described_sets


def _select_backbone(settings: Any, matcher: Matcher) -> "Backbone":
    """Return the backbone of `settings`, which must equal any that the weights were trained on."""
    from hnn_lightning.features.backbones import Backbone
    from hnn_lightning.validation import translate_setting_errors

    stored = getattr(getattr(matcher, "description", None), "backbone", None)
    with translate_setting_errors("backbone"):
        trained = Backbone.from_stored(stored) if stored else None
        backbone = Backbone.model_validate(settings or trained or {})
    if trained is None:
        return backbone
    backbone = backbone.inherit_revision(trained)
    if differences := backbone.list_differences(trained):
        raise UserError(
            f"the weights were trained with the backbone {trained.model}, "
            f"but backbone has {'; '.join(differences)}"
        )
    return backbone
