"""Load image networks of transformers and timm behind one interface."""

import contextlib
import inspect
from collections.abc import Callable, Mapping
from pathlib import Path, PurePosixPath
from typing import Any, NamedTuple

from hnn_lightning.features.hub import DOWNLOAD_ARGUMENTS
from hnn_lightning.lazy import import_extra

# The transformers model types whose tokens are known to be patches in row-major order, after
# any class and register tokens. A token sequence does not reveal its order, so others are refused.
ROW_MAJOR_MODEL_TYPES = (
    "beit", "clip_vision_model", "data2vec-vision", "deit", "dinov2", "dinov2_with_registers",
    "dinov3_vit", "ijepa", "siglip_vision_model", "swin", "swinv2", "vit", "vit_mae", "vit_msn",
)  # fmt: skip
TIMM_HUB_PREFIXES = ("hf-hub", "hf_hub")

Layers = int | tuple[int, ...]


class Network(NamedTuple):
    """A frozen network, and the per-channel normalisation of its input in [0, 1]."""

    # From (1, 3, h, w) to each layer's (1, f, rows, columns) or (1, tokens, f).
    forward: Callable[[Any], list[Any]]
    pixel_mean: list[float]
    pixel_std: list[float]


class HubFile(NamedTuple):
    """A file that loading a model downloads, and by which its revision can be resolved."""

    repository: str
    filename: str
    revision: str | None = None  # if the model's name includes one


def locate_transformers_model(model: str, arguments: Mapping[str, Any]) -> Path | HubFile:
    """Return the model's directory, or its config file on the hub."""
    subdirectory = arguments.get("subfolder", "")
    if Path(model).is_dir():
        return Path(model, subdirectory)
    return HubFile(model, str(PurePosixPath(subdirectory, "config.json")))


def locate_timm_model(model: str, arguments: Mapping[str, Any]) -> Path | HubFile | None:
    """Return the model's directory or a file of it on the hub; None if it has neither."""
    timm = import_extra("timm", "timm")
    prefix, _, location = model.partition(":")
    if prefix == "local-dir":
        return Path(location)
    if prefix in TIMM_HUB_PREFIXES:
        repository, _, revision = location.partition("@")
        return HubFile(repository, "config.json", revision or None)
    config = timm.models.get_pretrained_cfg(model)
    if not (config and config.hf_hub_id and arguments.get("pretrained", True)):
        return None
    repository, _, revision = config.hf_hub_id.partition("@")
    return HubFile(repository, config.hf_hub_filename or "model.safetensors", revision or None)


def load_transformers_network(
    name: str, commit: str | None, layer: Layers, arguments: Mapping[str, Any], device: str
) -> Network:
    """Load a vision model, or the vision tower of a multimodal one, from the cache if possible."""
    import torch

    transformers = import_extra("transformers", "images")
    transformers.logging.disable_progress_bar()
    options = {**arguments, "revision": commit}
    try:
        model, preprocessing = _load_pretrained(name, options | {"local_files_only": True})
    except (OSError, ValueError):
        model, preprocessing = _load_pretrained(name, options)
    model = getattr(model, "vision_model", model)
    model = model.to(device).float().eval()
    model_type = model.config.model_type
    forward_options: dict[str, Any] = {"output_hidden_states": layer != -1}
    if "interpolate_pos_encoding" in inspect.signature(model.forward).parameters:
        forward_options["interpolate_pos_encoding"] = True
    if model_type == "vit_mae":
        model.config.mask_ratio = 0.0

    def select_layer(output: Any, index: int) -> Any:
        if index == -1:  # unlike hidden_states[-1], this includes the final normalisation
            return output.last_hidden_state
        state = output.hidden_states[index]
        has_final_width = state.shape[2:] == output.last_hidden_state.shape[2:]
        if isinstance(layer, tuple) and state.ndim == 3 and has_final_width:
            return getattr(model, "layernorm", torch.nn.Identity())(state)
        return state

    def compute_features(batch: Any) -> list[Any]:
        if model_type == "vit_mae":  # which sorts its patches by `noise`, random by default
            patch_count = batch[0, 0].numel() // model.config.patch_size**2
            forward_options["noise"] = torch.arange(patch_count, device=batch.device)[None]
        output = model(pixel_values=batch, **forward_options)
        features = [select_layer(output, index) for index in _list_layers(layer)]
        if features[0].ndim == 3 and model_type not in ROW_MAJOR_MODEL_TYPES:
            raise ValueError(
                f"the token order of model type {model_type} is unknown, expected a "
                f"convolutional network or one of {', '.join(ROW_MAJOR_MODEL_TYPES)}"
            )
        return features

    mean = preprocessing.get("image_mean", [0.0])
    return Network(compute_features, mean, preprocessing.get("image_std", [1.0]))


def _list_layers(layer: Layers) -> list[int]:
    return [layer] if isinstance(layer, int) else list(layer)


def _load_pretrained(name: str, options: dict[str, Any]) -> tuple[Any, dict[str, Any]]:
    transformers = import_extra("transformers", "images")
    file_keys = options.keys() & {*DOWNLOAD_ARGUMENTS, "revision", "subfolder"}
    file_options = {key: options[key] for key in file_keys}
    processor = transformers.ImageProcessingMixin
    preprocessing, _ = processor.get_image_processor_dict(name, **file_options)
    safety_options = {"use_safetensors": True, "trust_remote_code": False}
    return transformers.AutoModel.from_pretrained(name, **options | safety_options), preprocessing


def load_timm_network(
    name: str, commit: str | None, layer: Layers, arguments: Mapping[str, Any], device: str
) -> Network:
    """Load a timm model. The hub's client makes no request for a cached file of a commit."""
    timm = import_extra("timm", "timm")
    options = {"pretrained": True, "features_only": True, "out_indices": _list_layers(layer)}
    options |= arguments
    source = locate_timm_model(name, arguments)
    if isinstance(source, HubFile):
        pinned_repository = f"{source.repository}@{commit}"
        options["pretrained_cfg_overlay"] = {"hf_hub_id": pinned_repository}
        if name.partition(":")[0] in TIMM_HUB_PREFIXES:
            name = f"hf-hub:{pinned_repository}"
    model = None
    with contextlib.suppress(TypeError):  # only ViTs have this argument, and need it
        model = timm.create_model(name, **{"dynamic_img_size": True} | options)
    if model is None:
        model = timm.create_model(name, **options)
    model = model.to(device).float().eval()
    channel_axis = 3 if getattr(model, "output_fmt", None) == "NHWC" else 1

    def compute_features(batch: Any) -> list[Any]:
        return [output.movedim(channel_axis, 1) for output in model(batch)]

    return Network(compute_features, model.pretrained_cfg["mean"], model.pretrained_cfg["std"])
