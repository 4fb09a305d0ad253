"""hnn-run: train and test one job, or with -m a sweep."""

import sys

from hnn_lightning import __version__
from hnn_lightning.jobs import console
from hnn_lightning.jobs.application import run_as_program


def main() -> None:
    """Run the command line, and exit with its exit code."""
    arguments = sys.argv[1:]
    if "--version" in arguments:  # Hydra would print Hydra's version
        console.log_info(f"hnn-lightning {__version__}")
        return
    outcome = run_as_program(arguments)
    if outcome.error:
        console.log_error(f"error: {outcome.error}")
    sys.exit(outcome.code)
