"""The dashboard selections under which a table row, a data point or a conclusion is displayed.

Python computes the content for every selection. The page's scripts only show and hide it.
"""

from collections.abc import Mapping
from typing import NamedTuple


class Visibility(NamedTuple):
    """A predicate on the selection, which by default includes all models and test conditions."""

    # The item's model, protocol and test condition; a list if it may have any of several values.
    settings: Mapping[str, str | list[str]] = {}
    required_models: tuple[str, ...] = ()  # other models that must be selected
    excluded_models: tuple[str, ...] = ()  # models whose selection would change the item

    @property
    def is_default(self) -> bool:
        """Whether the item is visible under the default selection, and so in exported files."""
        return not self.excluded_models
