"""Upgrade the training state in Lightning checkpoints."""

from typing import Any


def add_stream_position(checkpoint: dict[str, Any], datamodule_key: str) -> None:
    """Add the data module's state, which format 1 lacks, from the Trainer's batch counter."""
    if "loops" in checkpoint:
        progress = checkpoint["loops"]["fit_loop"]["epoch_loop.batch_progress"]
        checkpoint.setdefault(datamodule_key, {"batches_done": progress["total"]["ready"]})


def add_optimizer_defaults(state_dict: dict[str, Any], defaults: dict[str, Any]) -> dict[str, Any]:
    """Return an optimiser's state with `defaults` for missing options, such as Muon's momentum."""
    return state_dict | {"param_groups": [defaults | group for group in state_dict["param_groups"]]}
