"""Upgrade the network description that weights files and checkpoints carry."""

from typing import Any

from hnn_lightning.errors import UserError
from hnn_lightning.migrations.targets import MOVED_TARGETS

DESCRIPTION_VERSION = 3


def migrate_description(fields: dict[str, Any]) -> dict[str, Any]:
    """Return a stored description's fields in the current format, without their `version`.

    Raises:
        UserError: The version is newer than DESCRIPTION_VERSION.
    """
    fields = dict(fields)
    version = int(fields.pop("version"))
    if version > DESCRIPTION_VERSION:
        raise UserError(f"has format {version}, which needs a newer hnn-lightning")
    if version == 1 and fields["target"] in MOVED_TARGETS:
        fields["target"] = MOVED_TARGETS[fields["target"]]
        # Version 1 passed the assumptions to the constructor. They now belong to each pair.
        fields["arguments"] = {
            key: value
            for key, value in fields["arguments"].items()
            if key not in ("upright", "match_all")
        }
    return fields
