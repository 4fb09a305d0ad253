"""Architectures, settings and hub revisions of backbones."""

import hashlib
import json
import shutil
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from types import SimpleNamespace

import numpy as np
import pytest
import torch
import transformers
from huggingface_hub import constants, file_download
from PIL import Image

from hnn_lightning import PointSet, match
from hnn_lightning.errors import UserError
from hnn_lightning.features import backbones, descriptors
from hnn_lightning.features.backbones import Backbone
from hnn_lightning.features.networks import ROW_MAJOR_MODEL_TYPES
from hnn_lightning.models import Factored
from hnn_lightning.models.weights import load_weights, save_weights

PIXELS = np.random.default_rng(0).integers(0, 256, (32, 72, 3), np.uint8)
IMAGE = Image.fromarray(PIXELS)
POINTS = np.array([[5.0, 6], [50, 30], [20, 25], [60, 3]])
ENCODER = {
    "hidden_size": 16,
    "intermediate_size": 16,
    "num_hidden_layers": 1,
    "num_attention_heads": 1,
}
VIT = ENCODER | {"patch_size": 8, "image_size": 32}
SWIN = {"embed_dim": 8, "depths": [1, 1], "num_heads": [1, 1], "window_size": 2, "image_size": 32}
MULTIMODAL = {"vision_config": VIT, "text_config": ENCODER}
CONFIGS = dict.fromkeys(ROW_MAJOR_MODEL_TYPES, VIT) | {
    "clip": MULTIMODAL,
    "siglip": MULTIMODAL,
    "swin": SWIN,
    "swinv2": SWIN,
    "dinov2_with_registers": VIT | {"num_register_tokens": 4},
}


def write_model(directory, model_type, settings, seed=0):
    torch.manual_seed(seed)
    config = transformers.AutoConfig.for_model(model_type, **settings)
    transformers.AutoModel.from_config(config).save_pretrained(directory)
    preprocessing = {"image_mean": [0.5] * 3, "image_std": [0.25] * 3}
    (directory / "preprocessor_config.json").write_text(json.dumps(preprocessing))
    return str(directory)


def assert_grid_is_aligned(backbone):
    """Inverting one 8 x 8 patch must change the descriptor of that patch most."""
    grid = backbone.compute_grid(IMAGE)
    assert grid.shape[:2] == (4, 9)
    for row, column in (0, 1), (2, 7), (3, 2):
        pixels = PIXELS.copy()
        pixels[8 * row : 8 * row + 8, 8 * column : 8 * column + 8] ^= 255
        change = np.linalg.norm(backbone.compute_grid(Image.fromarray(pixels)) - grid, axis=2)
        assert np.unravel_index(change.argmax(), change.shape) == (row, column)


@pytest.mark.parametrize("model_type", CONFIGS)
def test_grid_is_aligned_with_image(model_type, tmp_path):
    model = write_model(tmp_path, model_type, CONFIGS[model_type])
    assert_grid_is_aligned(Backbone(model=model, size=48, stride=8))
    if "siglip" in model_type and transformers.__version__.startswith("4."):
        pytest.skip("transformers 4 returns no intermediate layers of SigLIP")
    if "swin" not in model_type:  # whose first layer has a smaller stride
        assert_grid_is_aligned(Backbone(model=model, size=48, stride=8, layer=1))


def test_grid_refuses_unknown_token_order(tmp_path):
    settings = VIT | {"image_size": [32, 72], "num_detection_tokens": 4}  # which follow the patches
    model = write_model(tmp_path, "yolos", settings)
    with pytest.raises(UserError, match="token order of model type yolos is unknown"):
        Backbone(model=model, size=48, stride=8).compute_grid(IMAGE)


def test_grid_supports_convolutional_models(tmp_path):
    settings = {"embedding_size": 8, "hidden_sizes": [8, 12], "depths": [1, 1]}
    model = write_model(tmp_path, "resnet", settings)
    (tmp_path / "preprocessor_config.json").write_text("{}")
    image = IMAGE.resize((64, 16))
    for layer, expected_shape in (-1, (4, 16, 12)), (1, (8, 32, 8)):
        backbone = Backbone(model=model, size=64, stride=8, layer=layer)
        assert backbone.compute_grid(image).shape == expected_shape


def test_grid_supports_timm_models():
    pytest.importorskip("timm")
    arguments = {"pretrained": False}
    resnet = Backbone(library="timm", model="resnet18", size=96, stride=32, arguments=arguments)
    assert resnet.compute_grid(IMAGE).shape == (2, 4, 512)
    arguments |= {"patch_size": 8, "depth": 1}
    assert_grid_is_aligned(
        Backbone(
            library="timm", model="vit_tiny_patch16_224", size=48, stride=8, arguments=arguments
        )
    )


@pytest.mark.parametrize(
    "arguments",
    [
        {"token": "hf_SECRET"},
        {"use_auth_token": "hf_SECRET"},
        {"HF_TOKEN": ["hf_SECRET"]},
        {"api_key": "SECRET"},
        {"other": "Bearer hf_" + "SECRET" * 6},
    ],
)
def test_backbone_refuses_credentials_without_echo(arguments):
    with pytest.raises(ValueError, match="HF_TOKEN") as direct:
        Backbone(arguments=arguments)
    with pytest.raises(UserError, match=r"backbone\.arguments.*HF_TOKEN") as through_match:
        match(POINTS, POINTS, images=(PIXELS, PIXELS), backbone={"arguments": arguments})
    assert "SECRET" not in str(direct.value) + str(through_match.value)


def test_backbone_accepts_non_secret_token_arguments():
    arguments = {"token": True, "class_token": False, "reg_tokens": 4, "mask_token": "[MASK]"}
    assert Backbone(arguments=arguments).arguments == arguments


@pytest.mark.parametrize(
    "change",
    [
        {"size": 56},
        {"stride": 7},
        {"layer": 3},
        {"library": "timm"},
        {"model": "facebook/dinov2-base"},
        {"arguments": {"num_hidden_layers": 2}},
    ],
)
def test_list_differences_compares_every_setting(change):
    assert Backbone().list_differences(Backbone(**change))
    assert not Backbone(**change).list_differences(Backbone(**change, name="renamed"))


def test_list_differences_compares_directories_by_content(tmp_path):
    trained = Backbone(model=write_model(tmp_path / "a/model", "dinov2", VIT)).pin_revision()
    moved = shutil.copytree(trained.model, tmp_path / "b/model")
    (moved / "README.md").write_text("Not a model file.")
    backbone = Backbone(model=str(moved), arguments={"cache_dir": "elsewhere"})
    assert not backbone.list_differences(trained)
    write_model(tmp_path / "a/model", "dinov2", VIT, seed=1)
    assert Backbone(model=trained.model).list_differences(trained)
    with pytest.raises(UserError, match=f"expected {trained.revision}"):
        Backbone.from_stored(trained.model_dump()).compute_grid(IMAGE)


OLD_COMMIT = "a" * 40
NEW_COMMIT = "b" * 40


@pytest.fixture
def hub(tmp_path, monkeypatch):
    """A loopback hub that serves two commits of one model, and logs the requested paths."""
    state = SimpleNamespace(main=OLD_COMMIT, requests=[])
    for seed, commit in enumerate((OLD_COMMIT, NEW_COMMIT)):
        write_model(tmp_path / commit, "dinov2", VIT, seed)
    (tmp_path / NEW_COMMIT / "preprocessor_config.json").write_text("{}")

    class Handler(BaseHTTPRequestHandler):
        def do_GET(self):
            state.requests.append(self.path)
            revision, _, filename = self.path.partition("/resolve/")[2].partition("/")
            commit = state.main if revision == "main" else revision
            path = tmp_path / commit / filename
            content = path.read_bytes() if path.is_file() else b""
            self.send_response(200 if content else 404)
            if not content:
                self.send_header("X-Error-Code", "EntryNotFound")
            self.send_header("X-Repo-Commit", commit)
            self.send_header("ETag", hashlib.sha256(content).hexdigest())
            self.send_header("Content-Length", str(len(content)))
            self.end_headers()
            if self.command == "GET":
                self.wfile.write(content)

        do_HEAD = do_GET

        def log_message(self, *arguments):
            pass

    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        endpoint = f"http://127.0.0.1:{server.server_port}"
        template = endpoint + "/{repo_id}/resolve/{revision}/{filename}"
        monkeypatch.setattr(constants, "ENDPOINT", endpoint)
        monkeypatch.setattr(constants, "HUGGINGFACE_CO_URL_TEMPLATE", template)
        # Releases before 1.0 copy the template at import.
        monkeypatch.setattr(file_download, "HUGGINGFACE_CO_URL_TEMPLATE", template, raising=False)
        monkeypatch.setattr(constants, "HF_HUB_CACHE", str(tmp_path / "default_cache"))
        monkeypatch.setattr(constants, "HF_HUB_OFFLINE", False)
        monkeypatch.setattr(constants, "HF_HUB_DISABLE_IMPLICIT_TOKEN", True)
        # transformers caches a client, which keeps the endpoint that it was created with.
        monkeypatch.setattr(transformers.utils.hub, "_hf_api", None, raising=False)
        threading.Thread(target=server.serve_forever, args=(0.01,)).start()
        yield state
        server.shutdown()


def build_hub_backbone(cache_directory, **settings):
    arguments = {"cache_dir": str(cache_directory)}
    return Backbone(model="lab/tiny", size=48, stride=8, arguments=arguments, **settings)


def test_cached_backbone_makes_no_request(hub, tmp_path):
    expected = build_hub_backbone(tmp_path / "cache").compute_grid(IMAGE)
    hub.main = NEW_COMMIT
    hub.requests.clear()
    backbones._load_network.cache_clear()
    backbone = build_hub_backbone(tmp_path / "cache")
    np.testing.assert_array_equal(backbone.compute_grid(IMAGE), expected)
    assert backbone.pin_revision().revision == OLD_COMMIT
    assert hub.requests == []
    assert not (tmp_path / "default_cache").exists()


def test_descriptor_cache_separates_commits(hub, tmp_path):
    IMAGE.save(tmp_path / "image.png")
    point_set = PointSet(POINTS, image=tmp_path / "image.png")
    old = build_hub_backbone(tmp_path / "cache").pin_revision()
    old_features = descriptors.extract_descriptors(point_set, old).features
    hub.main = NEW_COMMIT
    shutil.rmtree(tmp_path / "cache")
    new = build_hub_backbone(tmp_path / "cache")
    assert not np.allclose(descriptors.extract_descriptors(point_set, new).features, old_features)
    assert new.list_differences(old) == [f"revision={NEW_COMMIT}, expected {OLD_COMMIT}"]


def test_revision_selects_weights_and_preprocessing(hub, tmp_path):
    hub.main = NEW_COMMIT
    expected = Backbone(model=str(tmp_path / OLD_COMMIT), size=48, stride=8).compute_grid(IMAGE)
    pinned = build_hub_backbone(tmp_path / "cache", revision=OLD_COMMIT)
    np.testing.assert_array_equal(pinned.compute_grid(IMAGE), expected)
    assert Backbone(arguments={"revision": OLD_COMMIT}) == Backbone(revision=OLD_COMMIT)
    with pytest.raises(UserError, match="cannot load the backbone lab/tiny"):
        build_hub_backbone(tmp_path / "cache", revision="missing").compute_grid(IMAGE)


def build_trained_network(stored_backbone, directory):
    description = Factored(feature_size=16, core_steps=1).description
    network = Factored.from_description(description._replace(backbone=stored_backbone))
    save_weights(directory / "weights.safetensors", network)
    return load_weights(directory / "weights.safetensors").build()


def test_match_uses_stored_revision(hub, tmp_path):
    stored = build_hub_backbone(tmp_path / "cache", revision=OLD_COMMIT).model_dump()
    network = build_trained_network(stored, tmp_path)
    hub.main = NEW_COMMIT
    for backbone in None, build_hub_backbone(tmp_path / "other_cache"):
        match(POINTS, POINTS, network, images=(PIXELS, PIXELS), backbone=backbone)
    assert any(OLD_COMMIT in path for path in hub.requests)
    assert not any(NEW_COMMIT in path or "/main/" in path for path in hub.requests)
    with pytest.raises(UserError, match="size=448, expected 48"):
        match(POINTS, POINTS, network, images=(PIXELS, PIXELS), backbone=stored | {"size": 448})


def test_match_opens_weights_without_revision(hub, tmp_path):
    stored = build_hub_backbone(tmp_path / "cache").model_dump(exclude={"revision"})
    stored["arguments"]["token"] = "hf_SECRET"  # which earlier releases stored
    network = build_trained_network(stored, tmp_path)
    assert len(match(POINTS, POINTS, network, images=(PIXELS, PIXELS)).indices) == len(POINTS)


def test_descriptor_cache_falls_back_to_memory(tiny_backbone, tmp_path, monkeypatch):
    backbone = Backbone(**tiny_backbone)
    expected = descriptors.extract_descriptors(PointSet(POINTS, image=PIXELS), backbone).features
    IMAGE.save(tmp_path / "image.png")
    (tmp_path / "regular_file").touch()
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "regular_file"))
    monkeypatch.setattr(descriptors, "_unwritten_records", {})
    with pytest.warns(UserWarning, match="set XDG_CACHE_HOME"):
        descriptors.cache_descriptor_grids([tmp_path / "image.png"], backbone)
    monkeypatch.delattr(Backbone, "compute_grid")  # the grid must not be computed again
    point_set = PointSet(POINTS, image=tmp_path / "image.png")
    actual = descriptors.extract_descriptors(point_set, backbone).features
    np.testing.assert_array_equal(actual, expected)
