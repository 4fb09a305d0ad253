"""The output directories that released versions wrote, and readers of their raw files.

Version 0.1.0 wrote format_1/, and version 0.2.0 (commit 3882aad) wrote format_2/. Absolute paths in
them are neutral. To save space, they lack code/, dashboards and, in format_2/, some checkpoints.
"""

import json
from pathlib import Path

import numpy as np

FORMAT_1 = Path(__file__).with_name("format_1")
FORMAT_2 = Path(__file__).with_name("format_2")


def find_paths(pattern):
    """Return the paths that match the glob `pattern`, of which each format must have some."""
    paths = []
    for output_directory in FORMAT_1, FORMAT_2:
        matches = sorted(output_directory.glob(pattern))
        assert matches, f"{output_directory.name} has no {pattern}"
        paths += matches
    return paths


def find_factored_training(output_directory):
    """Return the directory of the training that wrote factored_at_step_3_of_6.ckpt."""
    (path,) = output_directory.glob("trainings/synthetic-factored-*/training.json")
    return path.parent


def read_json(path):
    return json.loads(path.read_text())


def read_stored_pairs(job_directory):
    """Return a dict for each pair of pairs.npz, without the package's own reader."""
    with np.load(job_directory / "pairs.npz") as file:
        arrays = dict(file)
    source_ends, target_ends = arrays["sizes"].cumsum(axis=0)[:-1].T
    for key in "source", "truth", "matching", "confidences":
        arrays[key] = np.split(arrays[key], source_ends)
    arrays["target"] = np.split(arrays["target"], target_ends)
    return [dict(zip(arrays, row, strict=True)) for row in zip(*arrays.values(), strict=True)]
