import shutil

import pytest
from playwright.sync_api import sync_playwright

from tests.report.helpers import write_sweep


@pytest.fixture(scope="module")
def browser():
    """Chromium's headless shell if it is installed, which has no user interface to emulate."""
    path = shutil.which("chromium-headless-shell") or shutil.which("chromium")
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=path, args=["--disable-gpu"])


@pytest.fixture(scope="module")
def context(browser):
    """One window for a module's pages, since opening one costs more than drawing a page."""
    context = browser.new_context()
    context.set_default_timeout(120_000)
    return context


@pytest.fixture(scope="session")
def sweep_directory(tmp_path_factory):
    """The output directory of `write_sweep`, which tests must not modify."""
    output_directory = tmp_path_factory.mktemp("sweep")
    write_sweep(output_directory)
    return output_directory
