"""Run the real program, and read its output files."""

import contextlib
import csv
import json
import os
import signal
import struct
import subprocess
import sys
import time
from pathlib import Path

import pytest
import safetensors.torch
import torch
from wandb.proto.wandb_internal_pb2 import Record

from tests.support.fork_server import run_script

ROOT = Path(__file__).parents[2]
TIMEOUT_SECONDS = 400
TINY = {
    "trainer.max_steps": 6,
    "trainer.log_every_n_steps": 2,
    "trainer.accelerator": "cpu",
    "batch_size": 2,
    "core_steps": 2,
    "dataset.inliers": 6,
    "dataset.test_pairs": 7,
    "dataset.train.validation_pairs": 3,
}
FAULTY = "model._target_=tests.support.faults.FaultyHNN"
KILLABLE = "+callbacks.kill._target_=tests.support.faults.Kill"


def build_command(output_directory, *arguments, tiny=TINY, start=(sys.executable, ROOT / "run.py")):
    flags = [argument for argument in arguments if argument.startswith("-")]
    overrides = [argument for argument in arguments if not argument.startswith("-")]
    overridden_keys = {override.partition("=")[0] for override in overrides}
    defaults = [f"{key}={value}" for key, value in tiny.items() if key not in overridden_keys]
    return [*map(str, start), *flags, *overrides, *defaults, f"output_dir='{output_directory}'"]


def _build_popen_options(env, cwd):
    return {
        "env": os.environ | {"OMP_NUM_THREADS": "1"} | (env or {}),
        "cwd": cwd or ROOT,
        "stdin": subprocess.DEVNULL,
        "stdout": subprocess.PIPE,
        "stderr": subprocess.STDOUT,
        "text": True,
    }


def run_program(output_directory, *arguments, code=0, env=None, cwd=None, **options):
    """Run the program, check its exit code, and return its combined output."""
    command = build_command(output_directory, *arguments, **options)
    popen_options = _build_popen_options(env, cwd)
    # The fork server inherits this process's thread count, and cannot change it.
    has_one_thread = popen_options["env"]["OMP_NUM_THREADS"] == os.getenv("OMP_NUM_THREADS") == "1"
    if has_one_thread and command[0] == sys.executable and command[1].endswith(".py"):
        exit_code, output = run_script(
            command[1:], popen_options["env"], popen_options["cwd"], TIMEOUT_SECONDS
        )
    else:
        process = subprocess.run(command, **popen_options, timeout=TIMEOUT_SECONDS)
        exit_code = process.returncode
        output = process.stdout
    assert exit_code == code, output
    return output


@contextlib.contextmanager
def start_program(output_directory, *arguments, env=None, cwd=None, **options):
    """Start the program in a new process group, as a shell does."""
    command = build_command(output_directory, *arguments, **options)
    with subprocess.Popen(
        command, **_build_popen_options(env, cwd), start_new_session=True
    ) as process:
        try:
            yield process
        finally:
            with contextlib.suppress(ProcessLookupError):
                os.killpg(process.pid, signal.SIGKILL)


def wait_until(condition, process=None, seconds=240):
    deadline = time.monotonic() + seconds
    while not (outcome := condition()):
        if process and process.poll() is not None:
            pytest.fail(f"the program ended early:\n{process.stdout.read()}")
        assert time.monotonic() < deadline
        time.sleep(0.02)
    return outcome


def read_results(output_directory):
    """Return the content of each result.json, by job directory."""
    return {
        p.parent: json.loads(p.read_text())
        for p in sorted(output_directory.glob("jobs/*/result.json"))
    }


def list_training_directories(output_directory):
    return sorted(output_directory.glob("trainings/*"))


def read_csv(path, without=("seconds",)):
    rows = csv.DictReader(path.read_text().splitlines())
    return [{key: value for key, value in row.items() if key not in without} for row in rows]


def read_training_weights(training):
    return safetensors.torch.load_file(training / "weights.safetensors")


def assert_same_work(output_directory, reference):
    """Assert equal directories, weights, curves and per-pair results, bit for bit."""
    assert [t.name for t in list_training_directories(output_directory)] == [
        t.name for t in list_training_directories(reference)
    ]
    for actual, expected in zip(
        list_training_directories(output_directory),
        list_training_directories(reference),
        strict=True,
    ):
        torch.testing.assert_close(
            read_training_weights(actual), read_training_weights(expected), rtol=0, atol=0
        )
        assert read_csv(actual / "history.csv") == read_csv(expected / "history.csv")
        best = [torch.load(t / "best.ckpt", weights_only=True) for t in (actual, expected)]
        assert best[0]["global_step"] == best[1]["global_step"]
    assert [f.name for f in read_results(output_directory)] == [
        f.name for f in read_results(reference)
    ]
    for (actual, result), expected in zip(
        read_results(output_directory).items(), read_results(reference), strict=True
    ):
        assert result["status"] == "finished"
        assert read_csv(actual / "pairs.csv") == read_csv(expected / "pairs.csv")


def _iter_wandb_records(path):
    """A .wandb file is a LevelDB log: 32 KiB blocks of fragments, after a header of 7 bytes."""
    content = path.read_bytes()
    position = 7
    record = b""
    while position + 7 <= len(content):
        if (block_remainder := 32768 - position % 32768) < 7:
            position += block_remainder
            continue
        length, kind = struct.unpack_from("<HB", content, position + 4)
        record += content[position + 7 : position + 7 + length]
        position += 7 + length
        if kind in (1, 4):  # whole, or the last fragment
            yield Record.FromString(record)
            record = b""


def _decode_values(items):
    return {item.key or ".".join(item.nested_key): json.loads(item.value_json) for item in items}


def read_wandb_runs(output_directory, kind="job"):
    """`history` has the curves, and `media` the tables and images."""
    runs = []
    for path in sorted(output_directory.rglob("offline-run-*/*.wandb")):
        run = {"history": [], "summary": {}, "exit_code": None, "folder": path.parents[2]}
        run |= {"media": {}, "artifacts": [], "kind": None}  # a killed run may have no record
        for record in _iter_wandb_records(path):
            if record.HasField("run"):
                run |= {"id": record.run.run_id, "name": record.run.display_name}
                run |= {"kind": record.run.job_type, "tags": list(record.run.tags)}
                run |= {
                    "group": record.run.run_group,
                    "config": _decode_values(record.run.config.update),
                }
            elif record.HasField("history"):
                row = _decode_values(record.history.item)
                if "loss" in row:
                    run["history"].append(row)
                else:
                    run["media"] |= row
            elif record.HasField("artifact"):
                run["artifacts"].append((record.artifact.type, record.artifact.name))
            elif record.HasField("summary"):
                run["summary"] |= _decode_values(record.summary.update)
            elif record.HasField("exit"):
                run["exit_code"] = record.exit.exit_code
        runs.append(run)
    return [run for run in runs if run["kind"] == kind]
