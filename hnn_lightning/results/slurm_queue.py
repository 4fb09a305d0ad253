"""Queries of Slurm's queue."""

import os
import subprocess

from hnn_lightning.errors import UserError

# These variables filter or redirect the output of squeue and sinfo.
FILTER_VARIABLE_PREFIXES = ("SQUEUE_", "SINFO_", "SLURM_CLUSTERS")


def run_slurm_command(*command: str) -> str:
    """Return the unfiltered output of squeue or sinfo, or raise a UserError if it fails."""
    environment = {
        name: value
        for name, value in os.environ.items()
        if not name.startswith(FILTER_VARIABLE_PREFIXES)
    }
    # --all includes hidden partitions.
    process = subprocess.run([*command, "--all"], capture_output=True, text=True, env=environment)
    if process.returncode:
        raise UserError(f"Slurm's {command[0]} failed: {process.stderr}")
    return process.stdout


def list_queued_tasks() -> set[str]:
    """Return the ids of this user's waiting and running tasks."""
    output = run_slurm_command(
        "squeue", "--noheader", "--array", f"--user={os.getuid()}", "--format=%i"
    )
    return set(output.split())
