import os

import pytest
import torch
from hypothesis import settings

from tests.support import trees

settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=25, database=None)
settings.load_profile("seeded")

# Nothing listens on the discard port, so no test can reach a server that it did not start.
DISCARD_URL = "http://127.0.0.1:9"
ORIGINAL_ENVIRONMENT = dict(os.environ)


@pytest.fixture(scope="session", autouse=True)
def isolated_environment(tmp_path_factory):
    """No credentials, settings, caches or data of whoever runs the tests."""
    home = tmp_path_factory.mktemp("home")
    with pytest.MonkeyPatch.context() as patch:
        for name in list(os.environ):
            if name.startswith(("WANDB_", "HNN_", "XDG_", "HYDRA_", "NETRC")):
                patch.delenv(name)
        patch.setenv("HOME", str(home))
        patch.setenv("HNN_DATA_MIRROR", DISCARD_URL)
        patch.setenv("WANDB_BASE_URL", DISCARD_URL)
        patch.setenv("WANDB_ERROR_REPORTING", "false")
        patch.setenv("no_proxy", "127.0.0.1")
        yield


@pytest.fixture(scope="session")
def pip_environment():
    """pip needs the user's own settings to find its index."""
    return ORIGINAL_ENVIRONMENT


@pytest.fixture(scope="session")
def generated_data(tmp_path_factory):
    """Every data set, small, in its real format. Do not change it."""
    return trees.write_all(tmp_path_factory.mktemp("data"))


@pytest.fixture(scope="session")
def tiny_backbone(tmp_path_factory):
    """The settings of a real transformers model in a directory."""
    return trees.write_backbone(tmp_path_factory.mktemp("backbone"))


@pytest.fixture(scope="session")
def real_data(pytestconfig):
    directory = pytestconfig.rootpath.parent / "shared" / "data"
    if not directory.is_dir():
        pytest.skip("needs the real data sets in ../shared/data")
    return directory


def pytest_collection_modifyitems(config, items):
    if not torch.cuda.is_available():
        config.hook.pytest_deselected(
            items=[item for item in items if item.get_closest_marker("cuda")]
        )
        items[:] = [item for item in items if not item.get_closest_marker("cuda")]


def pytest_addoption(parser):
    parser.addoption("--kills", type=int, default=3, help="how often the random-kill test kills")
