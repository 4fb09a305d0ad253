import json
import os
import subprocess
import sys

import pytest
import safetensors.torch
import torch

from hnn_lightning.core.description import Description
from hnn_lightning.errors import UserError
from hnn_lightning.models.weights import Weights, load_weights, save_weights
from tests.support.pairs import make_random_pair
from tests.support.plugins import Encoded, Nearest

SMALL_HNN = Description(
    "hnn",
    "hnn_lightning.models.hnn.HNN",
    {"core_steps": 2, "frame": "target", "coordinate_scale": 7},
)


def test_load_weights_rebuilds_network_without_framework_imports(tmp_path):
    network = SMALL_HNN.build().eval()
    path = tmp_path / "weights.safetensors"
    save_weights(path, network)
    loaded = load_weights(path).build()
    pairs = [make_random_pair(4, 6)]
    assert torch.equal(loaded(loaded.prepare(pairs)), network(network.prepare(pairs)))
    script = (
        "import sys, pathlib; from hnn_lightning.models.weights import load_weights;"
        "load_weights(pathlib.Path(sys.argv[1])).build();"
        "print({'hydra', 'wandb', 'pytorch_lightning'} & set(sys.modules))"
    )
    assert subprocess.check_output([sys.executable, "-c", script, path], text=True) == "set()\n"


def test_load_weights_does_not_run_pickled_code(tmp_path):
    class CodeRunningPickle:
        def __reduce__(self):
            return os.mkdir, (str(tmp_path / "marker"),)

    torch.save({"state_dict": CodeRunningPickle()}, tmp_path / "last.ckpt")
    with pytest.raises(UserError, match="not a weights file"):
        load_weights(tmp_path / "last.ckpt")
    assert not (tmp_path / "marker").exists()


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"version": 4}, "needs a newer"),
        ({"target": "this.Zen"}, "select that model"),
        ({"target": "os.system"}, "would call os.system"),
        ({"arguments": {"width": 8}}, "weights do not match"),
    ],
)
def test_load_weights_rejects_invalid_description(tmp_path, change, message):
    text = json.dumps(json.loads(SMALL_HNN.to_json()) | change)
    safetensors.torch.save_file(
        SMALL_HNN.build().state_dict(), tmp_path / "weights", {"hnn_lightning": text}
    )
    with pytest.raises(UserError, match=message):
        load_weights(tmp_path / "weights").build()


@pytest.mark.parametrize(
    ("removed", "added", "cause"),
    [
        ([], {"decoder.1.weight": (1, 8)}, "decoder.1.weight has shape (1, 8), expected (1, 16)"),
        (["decoder.1.bias"], {}, "decoder.1.bias is missing"),
        ([], {"head.bias": (1,)}, "head.bias is unexpected"),
        (["decoder.1.bias"], {"head.bias": (1,)}, "decoder.1.bias is missing and 1 more"),
    ],
)
def test_build_names_mismatched_tensor(removed, added, cause):
    tensors = SMALL_HNN.build().state_dict()
    for name in removed:
        del tensors[name]
    for name, shape in added.items():
        tensors[name] = torch.zeros(shape)
    with pytest.raises(UserError) as error:
        Weights(SMALL_HNN, tensors).build()
    assert str(error.value) == f"weights do not match {SMALL_HNN.target}: {cause}"


def test_save_weights_stores_assigned_description(tmp_path):
    network = SMALL_HNN.build()
    network.description = SMALL_HNN
    save_weights(tmp_path / "weights", network)
    assert load_weights(tmp_path / "weights").description.to_json() == SMALL_HNN.to_json()


def test_weights_file_supports_tied_weights_and_string_paths(tmp_path):
    network = SMALL_HNN.build()
    network.encoder.rows[2].weight = network.encoder.columns[2].weight
    save_weights(tmp_path / "weights", network)
    torch.testing.assert_close(
        load_weights(str(tmp_path / "weights")).tensors, network.state_dict()
    )
    with pytest.raises(UserError, match="no such file"):
        load_weights(str(tmp_path / "other"))


def test_load_weights_requires_nested_target_to_be_module_or_trusted(tmp_path):
    def write_with_encoder(encoder):
        text = Description(
            "encoded", "tests.support.plugins.Encoded", {"encoder": encoder}
        ).to_json()
        safetensors.torch.save_file(
            Nearest().state_dict(), tmp_path / "weights", {"hnn_lightning": text}
        )
        return tmp_path / "weights"

    path = write_with_encoder({"_target_": "torch.nn.Tanh"})
    assert isinstance(load_weights(path).build().encoder, torch.nn.Tanh)
    path = write_with_encoder([{"_target_": "os.mkdir", "path": str(tmp_path / "marker")}])
    with pytest.raises(UserError, match=r"would call os\.mkdir"):
        load_weights(path).build()
    assert not (tmp_path / "marker").exists()
    path = write_with_encoder({"_target_": "torch.tanh", "_partial_": True})
    assert load_weights(path, trusted=["torch.tanh"]).build().encoder.func is torch.tanh


def test_weights_file_preserves_integer_keys_in_arguments(tmp_path):
    save_weights(tmp_path / "weights", Encoded({1: (2.5,), 2: {"a": None}}))
    assert load_weights(tmp_path / "weights").build().encoder == {1: [2.5], 2: {"a": None}}
