"""Two-step jobs of the smallest model, which by default run in the test's process."""

import hnn_lightning
from tests.support.program import ROOT

DEFAULTS = {
    "model": "nearest",
    "trainer.max_steps": 2,
    "trainer.accelerator": "cpu",
    "dataset.test_pairs": 3,
    "dataset.train.validation_pairs": 2,
    "debug": "true",
    "wandb.mode": "disabled",
}


def run_short_jobs(output_directory, *overrides):
    keys = {override.partition("=")[0] for override in overrides}
    defaults = [f"{key}={value}" for key, value in DEFAULTS.items() if key not in keys]
    directories = f"--config-dir={ROOT}/tests/support/conf", f"output_dir='{output_directory}'"
    return hnn_lightning.run(*directories, *overrides, *defaults)
