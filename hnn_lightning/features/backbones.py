"""Pretrained networks that map an image to a grid of descriptors."""

import contextlib
import functools
import hashlib
import json
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Annotated, Any, Literal, Self

import numpy as np
from numpy.typing import NDArray
from PIL import Image
from pydantic import ConfigDict, Field, PositiveInt, field_validator, model_validator

from hnn_lightning.credentials import is_credential
from hnn_lightning.errors import UserError
from hnn_lightning.features import networks
from hnn_lightning.features.hub import DOWNLOAD_ARGUMENTS, resolve_commit
from hnn_lightning.files import hash_files
from hnn_lightning.lazy import check_installed
from hnn_lightning.validation import StrictModel, Text

FORMAT_VERSION = 2  # of the cached grids, and of the image decoding that they depend on
EXTRAS = {"transformers": "images", "timm": "timm"}  # the extra that installs each library
MAX_SIDE_FACTOR = 3  # a resized image's sides are at most this multiple of `size`
MAX_PREFIX_TOKENS = 8  # class and register tokens, which precede the patch tokens
DIGEST_PREFIX = "sha256-"  # of the revision of a model in a directory
MODEL_FILE_SUFFIXES = (".json", ".safetensors", ".bin", ".pt", ".pth")  # which that digest covers
# What third-party networks raise for an unsupported input size, layer or argument.
FORWARD_ERRORS = (ValueError, AssertionError, AttributeError, IndexError, RuntimeError, TypeError)


class Backbone(StrictModel):
    """A frozen image network. The defaults are those of `features=dinov2`.

    Args:
        name: Its name in results.
        library: The library that loads it.
        model: Its name on the Hugging Face hub or, for transformers, a directory.
        revision: A commit, tag or branch on the hub; by default `main`, as first downloaded.
        size: Images are resized to about `size` x `size` pixels, and keep their aspect ratio.
        stride: Their sides become multiples of this, which should be the network's patch size.
        layer: The index of the output layer, as the library counts; -1 is the last.
            The outputs of a list of layers are concatenated, each after the final normalisation
            of a transformers ViT.
        class_token: Whether the last listed layer's class token is appended to each descriptor.
        arguments: Further arguments of the library's `from_pretrained` or `create_model`.
            They are stored with results and weights, so credentials are refused.
    """

    model_config = ConfigDict(hide_input_in_errors=True)

    name: Annotated[str, Field(pattern=r"^\w+$")] = "dinov2"
    library: Literal["transformers", "timm"] = "transformers"
    model: str = "facebook/dinov2-small"
    revision: Text | None = None
    size: Annotated[int, Field(ge=32, le=2048)] = 448
    stride: PositiveInt = 14
    layer: int | Annotated[tuple[int, ...], Field(min_length=1)] = -1
    class_token: bool = False
    arguments: dict[str, bool | int | float | str] = Field(default_factory=dict)

    @model_validator(mode="before")
    @classmethod
    def _extract_revision(cls, settings: Any) -> Any:
        """Accept `arguments.revision`, which is an argument of `from_pretrained`, as `revision`."""
        arguments = settings.get("arguments") if isinstance(settings, Mapping) else None
        if not isinstance(arguments, Mapping) or "revision" not in arguments:
            return settings
        arguments = dict(arguments)
        revision = arguments.pop("revision")
        if settings.get("revision") not in (None, revision):
            raise ValueError("revision and arguments.revision differ: set only revision")
        return {**settings, "revision": revision, "arguments": arguments}

    @field_validator("arguments", mode="before")
    @classmethod
    def _refuse_credentials(cls, arguments: Any) -> Any:
        for key, value in arguments.items() if isinstance(arguments, Mapping) else ():
            if is_credential(key, value):
                raise ValueError(
                    f"{key} is a credential, and would be stored with results and weights: "
                    "set the environment variable HF_TOKEN instead"
                )
        return arguments

    @classmethod
    def from_stored(cls, settings: Mapping[str, Any]) -> Self:
        """Return the backbone of a weights file, without any credential that older ones hold."""
        items = settings.get("arguments", {}).items()
        arguments = {key: value for key, value in items if not is_credential(key, value)}
        return cls.model_validate({**settings, "arguments": arguments})

    @functools.cached_property
    def resolved_revision(self) -> str | None:
        """The hub commit, or the digest of a directory's files; None if the model has neither."""
        check_installed(self.library, EXTRAS[self.library])
        is_timm = self.library == "timm"
        locate = networks.locate_timm_model if is_timm else networks.locate_transformers_model
        with _translate_load_errors(self):
            source = locate(self.model, self.arguments)
            if source is None:
                return None
            if isinstance(source, networks.HubFile):
                revision = self.revision or source.revision
                return resolve_commit(source.repository, source.filename, revision, self.arguments)
            files = [path for path in source.glob("[!.]*") if path.suffix in MODEL_FILE_SUFFIXES]
            digest = DIGEST_PREFIX + hash_files(sorted(files))
            if _is_digest(self.revision) and self.revision != digest:
                raise ValueError(f"its files have the digest {digest}, expected {self.revision}")
            return digest

    def inherit_revision(self, trained: "Backbone") -> Self:
        """Return a backbone whose revision, unless it is set, is that of the same trained model."""
        if self.revision is not None or self.model != trained.model:
            return self
        return self.model_validate(self.model_dump() | {"revision": trained.revision})

    def pin_revision(self) -> Self:
        """Return a copy whose `revision` is immutable, to be stored with weights."""
        return self.model_copy(update={"revision": self.resolved_revision})

    @functools.cached_property
    def identity(self) -> str:
        """A digest of all that the descriptors depend on, including the resolved revision."""
        settings = self._get_output_settings()
        if not self.class_token:  # as in the caches that predate this setting
            del settings["class_token"]
        parts = FORMAT_VERSION, self.model, self.resolved_revision, settings
        return hashlib.sha256(json.dumps(parts, sort_keys=True).encode()).hexdigest()[:12]

    def _get_output_settings(self) -> dict[str, Any]:
        """Return the settings that affect the descriptors, other than the model's source."""
        settings = self.model_dump(exclude={"name", "model", "revision", "arguments"})
        keys = sorted(self.arguments.keys() - DOWNLOAD_ARGUMENTS)
        return settings | {"arguments": {key: self.arguments[key] for key in keys}}

    def list_differences(self, trained: "Backbone") -> list[str]:
        """Return a text such as `size=448, expected 56` for each setting unlike `trained`'s."""
        actual = self._get_output_settings()
        expected = trained._get_output_settings()
        # A directory may have been moved, or be a download of the model on the hub.
        if Path(self.model).name != Path(trained.model).name:
            actual["model"] = self.model
            expected["model"] = trained.model
        # Older weights have no revision, and a commit cannot be compared with a digest.
        elif trained.revision not in (None, self.revision) and (
            _is_digest(trained.revision) == _is_digest(self.resolved_revision)
        ):
            actual["revision"] = self.resolved_revision
            expected["revision"] = trained.revision
        differing_keys = [key for key in actual if actual[key] != expected[key]]
        return [f"{key}={actual[key]}, expected {expected[key]}" for key in differing_keys]

    def compute_grid(self, image: Image.Image, device: str = "cpu") -> NDArray[np.float32]:
        """Return (rows, columns, f) descriptors, whose cells tile an RGB image."""
        import torch

        sides = np.array(image.size) * self.size / np.sqrt(image.width * image.height)
        sides = sides.clip(max=MAX_SIDE_FACTOR * self.size)
        column_count, row_count = map(int, (sides / self.stride).round().clip(min=2))
        width = column_count * self.stride
        height = row_count * self.stride
        pixels = torch.from_numpy(np.array(image.resize((width, height)))).to(device)
        network, mean, std = _load_network(self.pin_revision().model_dump_json(), device)
        pixels = (pixels / 255 - torch.tensor(mean).to(device)) / torch.tensor(std).to(device)
        with torch.no_grad(), torch.autocast(pixels.device.type, enabled=False):
            try:
                outputs = network(pixels.float().permute(2, 0, 1)[None])
            except FORWARD_ERRORS as error:
                raise UserError(
                    f"{self.model} cannot process an image of {width} x {height} pixels: {error}"
                ) from error
        maps = [self._reshape_tokens(output, row_count, column_count) for output in outputs]
        if self.class_token:
            if outputs[-1].ndim != 3 or outputs[-1].shape[1] == row_count * column_count:
                raise UserError(f"features.class_token=true, and {self.model} returns none")
            maps.append(outputs[-1][:, 0, :, None, None])
        shape = max(feature_map.shape[2:] for feature_map in maps)
        maps = [torch.nn.functional.interpolate(item, shape, mode="bilinear") for item in maps]
        return torch.cat(maps, dim=1)[0].permute(1, 2, 0).cpu().numpy()

    def _reshape_tokens(self, output: Any, row_count: int, column_count: int) -> Any:
        """Return a layer's output as (1, f, rows, columns), without any prefix tokens."""
        if output.ndim == 4:
            return output
        patch_count = row_count * column_count
        if not 0 <= output.shape[1] - patch_count <= MAX_PREFIX_TOKENS:
            raise UserError(f"features.stride={self.stride} is not the patch size of {self.model}")
        return output[:, -patch_count:].mT.unflatten(2, (row_count, column_count))


def _is_digest(revision: str | None) -> bool:
    return revision is not None and revision.startswith(DIGEST_PREFIX)


@contextlib.contextmanager
def _translate_load_errors(backbone: Backbone) -> Iterator[None]:
    try:
        yield
    except (OSError, ValueError, RuntimeError, TypeError) as error:
        raise UserError(f"cannot load the backbone {backbone.model}: {error}") from error


@functools.lru_cache(2)
def _load_network(pinned_settings: str, device: str) -> networks.Network:
    import torch

    backbone = Backbone.model_validate_json(pinned_settings)
    is_timm = backbone.library == "timm"
    load = networks.load_timm_network if is_timm else networks.load_transformers_network
    commit = None if _is_digest(backbone.revision) else backbone.revision
    # The generator is forked so that a cache miss changes no later random draw.
    with _translate_load_errors(backbone), torch.random.fork_rng(devices=[]):
        return load(backbone.model, commit, backbone.layer, backbone.arguments, device)
