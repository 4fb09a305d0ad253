"""A self-describing weights file, which stores the network's class and all its arguments.

The arguments include the hyperedge sampling and the coordinate frame, so the weights get the input
that they expect on any data set. Lightning checkpoints carry the same description.
"""

import functools
import os
import sys
import zipfile
from collections.abc import Collection, Iterable
from pathlib import Path
from typing import Any, NamedTuple

import safetensors
import safetensors.torch
import torch
from torch import Tensor, nn

from hnn_lightning.core.description import Description
from hnn_lightning.errors import UserError, format_list
from hnn_lightning.files import write_atomically
from hnn_lightning.models.learned import LearnedMatcher
from hnn_lightning.targets import import_target

DESCRIPTION_KEY = "hnn_lightning"  # in a .safetensors file's metadata, and in a checkpoint
CHECKPOINT_PREFIX = "network."  # of the network's tensor names in a checkpoint
IMPORTABLE_PREFIXES = ("hnn_lightning.models.", "hnn_lightning.matchers.")  # safe to import


class Weights(NamedTuple):
    """A network's description and its state dict."""

    description: Description
    tensors: dict[str, Tensor]

    @classmethod
    def from_network(cls, network: LearnedMatcher) -> "Weights":
        """Return the network's current weights."""
        return cls(network.description, network.state_dict())

    @classmethod
    def from_checkpoint(cls, checkpoint: dict[str, Any]) -> "Weights":
        """Return the network's part of a MatchingModule's checkpoint."""
        tensors = {
            name.removeprefix(CHECKPOINT_PREFIX): tensor
            for name, tensor in checkpoint["state_dict"].items()
            if name.startswith(CHECKPOINT_PREFIX)
        }
        return cls(Description.from_json(checkpoint[DESCRIPTION_KEY]), tensors)

    def build(self, **arguments: Any) -> LearnedMatcher:
        """Return the network on the CPU, in evaluation mode. `arguments` replace the stored ones.

        The result does not depend on torch's global state, which is left unchanged.
        """
        description = self.description.with_arguments(arguments)
        with torch.random.fork_rng(devices=[]), torch.device("cpu"), torch.inference_mode(False):
            network = LearnedMatcher.from_description(description).float()
        self.copy_to(network)
        return network.eval()

    def copy_to(self, network: LearnedMatcher) -> None:
        """Load the tensors into `network`. Raise a UserError that names any mismatch."""
        try:
            network.load_state_dict(self.tensors)
        except RuntimeError as error:
            mismatches = _list_mismatches(self.tensors, network.state_dict())
            cause = format_list(mismatches, 1) if mismatches else " ".join(str(error).split())
            raise UserError(
                f"weights do not match {network.description.target}: {cause}"
            ) from error

    def to_bytes(self) -> bytes:
        """Return the content of a .safetensors file."""
        for key, value in self.tensors.items():
            if not isinstance(value, Tensor):
                raise UserError(
                    f"a weights file stores only tensors, but {key} has type {type(value).__name__}"
                )
        # Copy, since safetensors rejects tensors that share memory, as tied weights do.
        tensors = {key: value.cpu().contiguous().clone() for key, value in self.tensors.items()}
        return safetensors.torch.save(tensors, {DESCRIPTION_KEY: self.description.to_json()})


def _list_mismatches(actual: dict[str, Tensor], expected: dict[str, Tensor]) -> list[str]:
    """Describe each entry of the state dict `actual` that is missing, unexpected or misshapen."""
    mismatches = []
    for name, expected_value in expected.items():
        if name not in actual:
            mismatches.append(f"{name} is missing")
        elif isinstance(expected_value, Tensor) and not nn.parameter.is_lazy(expected_value):
            shape = tuple(getattr(actual[name], "shape", ()))
            expected_shape = tuple(expected_value.shape)
            if shape != expected_shape:
                mismatches.append(f"{name} has shape {shape}, expected {expected_shape}")
    return mismatches + [f"{name} is unexpected" for name in actual if name not in expected]


def save_weights(path: str | os.PathLike[str], network: LearnedMatcher) -> None:
    """Write a .safetensors file that `load_weights`, `match` and `checkpoint=` can read."""
    write_atomically(Path(path), Weights.from_network(network).to_bytes())


def load_weights(path: str | os.PathLike[str], trusted: Collection[str] = ()) -> Weights:
    """Read a .safetensors file or a Lightning checkpoint. Neither can run code.

    The file's targets must be in `trusted`, or be torch modules whose Python module is part of
    this package or already imported.
    """
    weights = read_weights(Path(path))
    check_targets(path, weights.description.iter_targets(), nn.Module, trusted)
    return weights


def load_network(path: Path, device: str, /, **options: Any) -> LearnedMatcher:
    """Build a file's network, or return the one that an earlier call built for this device."""
    # Options that are objects may be mutated between calls, so those networks are not cached.
    is_cacheable = all(isinstance(value, int | float | str | None) for value in options.values())
    load = _load_cached if is_cacheable else _load_cached.__wrapped__
    stat = path.stat()
    return load(path.resolve(), (stat.st_mtime_ns, stat.st_size), device, **options)


@functools.lru_cache(8)
def _load_cached(path: Path, version: Any, device: str, /, **options: Any) -> LearnedMatcher:
    """Cache one network per device, so that no thread moves a network that another is using."""
    return load_weights(path).build(**options)


def read_weights(path: Path) -> Weights:
    """Read either file format. The targets are not checked, so the result is unsafe to build."""
    if not path.is_file():
        raise UserError(f"{path}: no such file")
    try:
        if zipfile.is_zipfile(path):
            return Weights.from_checkpoint(read_checkpoint(path))
        with safetensors.safe_open(path, "pt") as file:
            description = Description.from_json(file.metadata()[DESCRIPTION_KEY])
        return Weights(description, safetensors.torch.load(path.read_bytes()))
    except UserError as error:
        raise UserError(f"{path} {error}") from None
    except Exception as error:
        raise UserError(f"{path} is damaged, or not a weights file of hnn-lightning") from error


def read_checkpoint(path: str | os.PathLike[str]) -> dict[str, Any]:
    """Load a Lightning checkpoint to the CPU, accepting only tensors and plain values."""
    return torch.load(path, map_location="cpu", weights_only=True)


def check_targets(path: Any, targets: Iterable[str], base: Any, trusted: Collection[str]) -> None:
    """Raise a UserError if an untrusted target needs an import or is not a subclass of `base`."""
    for target in targets:
        if target in trusted:
            continue
        module = str(target).rpartition(".")[0]
        if not (module.startswith(IMPORTABLE_PREFIXES) or module in sys.modules):
            raise UserError(
                f"{path} holds a {target}: select that model too, or import {module} "
                f"(hnn-match --import {module})"
            )
        imported = import_target(target)
        if not (isinstance(imported, type) and issubclass(imported, base)):
            raise UserError(
                f"{path} would call {target}: if you trust that, select that model too, "
                f"or pass trusted=[{target!r}] when you load the file"
            )
