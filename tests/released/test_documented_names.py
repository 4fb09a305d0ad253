"""The Python names in the manual and the configs of version 0.2.0 still exist."""

import ast
import inspect
import pkgutil
import re
from pathlib import Path

import numpy as np
import pytest

import hnn_lightning
from hnn_lightning.jobs import application
from tests.support import manual

PROGRAMS = Path(__file__).with_name("programs_0_2_0.md").read_text()
MATCH_PARAMETERS = "method upright match_all transform mirror features images backbone device seed"

# Paths are relative to hnn_lightning. These names are from the manual's prose and tables.
ATTRIBUTES = {
    "Match": "indices scores soft transform residuals notes objective",
    "ManyMatch": "labels scores mean_shape transforms residuals indices notes",
    "Matcher": "assign finds_mirrors runs_on_gpu wants_processes",
    "MatchingModule": "learning_rate load_from_checkpoint",
    "PointPair": "source target source_set target_set truth assumptions seed",
    "PointSet": "points features landmarks image name",
    "core.pairs.Assumptions": "upright match_all transform mirror",
    "data": "Synthetic Willow House PascalVOC PFPascal Shapes Custom KeypointNet",
    "data.module.TrainableData": """Settings draw test_pairs test_rng largest_training_pair
        largest_test_pair files images dimensions""",
    "models": "Factored HNN",
    "models.network.Network": "prepare forward add_loss log loss memory dimensions needs_features",
    "solvers.solver.Solver": "assign",
}
PARAMETERS = {
    "match": f"source target affinity {MATCH_PARAMETERS}",
    "match_batch": f"sources targets {MATCH_PARAMETERS}",
    "match_many": f"sets progress {MATCH_PARAMETERS}",
    "load_results": "pairs",
    "Match": "fitted",
    "MatchingModule": "network loss optimizer scheduler",
    "data.distortions.shuffled_pair": "common assumptions",
    "data.module.TrainableData.draw": "rng validation",
    "models.network.Network.add_loss": "name value",
    "models.network.Network.log": "name value",
    "models.network.Network.loss": "inputs truth mask criterion",
    "models.network.Network.memory": "n m training on_cpu",
    "models.network.Network.prepare": "pairs training",
    "models.weights.load_weights": "trusted",
}


def resolve_path(path):
    return pkgutil.resolve_name(f"hnn_lightning.{path}")


def test_imports_and_targets_resolve():
    application._register_extensions()  # defines the launchers
    paths = re.findall(r"_target_: (\S*hnn_lightning\S+)", PROGRAMS)
    assert len(paths) == 25
    for block in manual.extract_python_blocks(PROGRAMS):
        for node in ast.walk(ast.parse(block)):
            if isinstance(node, ast.ImportFrom) and node.module.startswith("hnn_lightning"):
                paths += [f"{node.module}:{alias.name}" for alias in node.names]
    assert "hnn_lightning.models.network:Network" in paths
    for path in paths:
        pkgutil.resolve_name(path)


@pytest.mark.parametrize("path", ATTRIBUTES)
def test_attributes_exist(path):
    owner = resolve_path(path)
    # A dataclass field without a default is not a class attribute.
    fields = inspect.signature(owner).parameters if inspect.isclass(owner) else ()
    names = ATTRIBUTES[path].split()
    assert [name for name in names if not hasattr(owner, name) and name not in fields] == []


@pytest.mark.parametrize("path", PARAMETERS)
def test_parameters_exist(path):
    assert set(PARAMETERS[path].split()) <= set(inspect.signature(resolve_path(path)).parameters)


def test_instance_attributes_exist():
    points = np.random.default_rng(0).normal(size=(12, 2))
    transform = hnn_lightning.match(points, points + 1).transform
    assert transform.matrix.shape == (3, 3)
    assert not transform.mirrored
    assert hnn_lightning.MatchingModule(resolve_path("models.HNN")()).predictions == []
    assert resolve_path("jobs.api.JobsFailed")([]).results == []
    data = resolve_path("data.Synthetic")(data_dir=".", seed=1, batch_size=2, num_workers=0)
    assert data.settings.outliers == 0
