"""Debuggers, and commands that are started from Python."""

import os
import pty
import select
import subprocess
import sys

import pytest
import torch

import hnn_lightning
from hnn_lightning.jobs.api import JobsFailed
from tests.support import program
from tests.support.program import FAULTY, ROOT, TINY, read_results, run_program

SHORT_SETTINGS = {key: value for key, value in TINY.items() if key != "core_steps"} | {
    "wandb.mode": "disabled"
}
BREAKPOINT_MODEL = (
    f"--config-dir={ROOT}/tests/support/conf",
    "model=nearest",
    "model._target_=tests.support.plugins.Debugged",
)


def read_until(terminal, text):
    terminal_output = ""
    while text not in terminal_output:
        assert select.select([terminal], [], [], 240)[0], terminal_output
        terminal_output += os.read(terminal, 4096).decode(errors="replace")
    return terminal_output


@pytest.mark.slow
@pytest.mark.parametrize("debug", ["true", "false"])
def test_breakpoint_in_forward_opens_debugger(debug, tmp_path):
    controller, job_terminal = pty.openpty()
    overrides = program.build_command(
        tmp_path, *BREAKPOINT_MODEL, f"debug={debug}", tiny=SHORT_SETTINGS
    )
    with subprocess.Popen(
        overrides, stdin=job_terminal, stdout=job_terminal, stderr=job_terminal, cwd=ROOT
    ) as process:
        os.close(job_terminal)
        try:
            assert "forward()" in read_until(controller, "(Pdb)")
            os.write(controller, b"p self.answer, __import__('os').getpid()\n")
            pid = int(read_until(controller, "(Pdb)").partition("(42, ")[2].partition(")")[0])
            os.write(controller, b"continue\n")
            read_until(controller, "accuracy %")
            assert process.wait(60) == 0 and (pid == process.pid) == (debug == "true")
        finally:
            process.kill()
    assert [result["status"] for result in read_results(tmp_path).values()] == ["finished"]


@pytest.mark.slow
def test_breakpoint_in_parallel_jobs_suggests_debug(tmp_path):
    assert "debug=true" in run_program(
        tmp_path, "-m", *BREAKPOINT_MODEL, "parallel=2", code=1, tiny=SHORT_SETTINGS
    )


@pytest.mark.slow
def test_version_flag_prints_package_version(tmp_path):
    assert run_program(tmp_path, "--version") == f"hnn-lightning {hnn_lightning.__version__}\n"


def build_arguments(output_directory, *overrides):
    return *program.build_command(output_directory, *overrides, start=()), "wandb.mode=disabled"


@pytest.mark.slow
def test_run_returns_results_after_caller_used_torch_threads(tmp_path):
    script = (
        "import torch, hnn_lightning\n"
        "torch.rand(900, 900).softmax(0) @ torch.rand(900, 900)\n"
        f"for result in hnn_lightning.run(*{build_arguments(tmp_path, 'core_steps=1,2')!r}):\n"
        "    print('got', result['config']['core_steps'], result['accuracy'], result['folder'])"
    )
    (tmp_path / "script.py").write_text(script)
    environment = os.environ | {"OMP_NUM_THREADS": "2"}
    console_output = subprocess.check_output(
        [sys.executable, "script.py"], cwd=tmp_path, env=environment, text=True, timeout=300
    )
    assert (
        len(read_results(tmp_path)) == console_output.count("got ") == 2
        and "Dashboard: " in console_output
    )
    for directory, result in read_results(tmp_path).items():
        assert (
            f"got {result['config']['core_steps']} {result['accuracy']} {directory}"
            in console_output
        )


@pytest.mark.slow
def test_run_raises_usage_errors_and_job_failures(tmp_path, monkeypatch):
    with pytest.raises(ValueError, match="did you mean core_steps"):
        hnn_lightning.run("core_step=3")
    monkeypatch.setenv("FAULTS", '{"1": "exception"}')
    with pytest.raises(JobsFailed, match=r"1 of 2 jobs failed.*a planted fault") as caught:
        hnn_lightning.run(*build_arguments(tmp_path, "-m", FAULTY, "core_steps=1,2"))
    assert [result["status"] for result in caught.value.results] == ["failed", "finished"]


def test_run_in_process_restores_process_state(tmp_path):
    def capture_process_state():
        return (
            dict(os.environ),
            sys.argv[:],
            torch.get_num_threads(),
            torch.get_rng_state().tolist(),
        )

    before = capture_process_state()
    hnn_lightning.run(*build_arguments(tmp_path, "debug=true"))
    assert capture_process_state() == before


@pytest.mark.slow
def test_run_does_not_reuse_results_of_stale_import(tmp_path, monkeypatch):
    monkeypatch.syspath_prepend(tmp_path)
    source = "from tests.support.plugins import Nearest\nclass Edited(Nearest): edition = {}"
    (tmp_path / "edited.py").write_text(source.format(1))
    overrides = program.build_command(
        tmp_path,
        *BREAKPOINT_MODEL[:2],
        "model._target_=edited.Edited",
        tiny=SHORT_SETTINGS,
        start=(),
    )
    hnn_lightning.run(*overrides, "debug=true")
    (tmp_path / "edited.py").write_text(source.format(2))
    (stale,) = hnn_lightning.run(*overrides, "debug=true")  # still runs the first edition
    (fresh,) = hnn_lightning.run(*overrides)
    assert stale["train_seconds"] and fresh["train_seconds"] and fresh["folder"] != stale["folder"]
