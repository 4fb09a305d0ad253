"""Every program in the manuals of versions 0.1.0 and 0.2.0 still runs."""

import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from tests.released.stored_files import FORMAT_1, FORMAT_2, find_factored_training
from tests.support import manual
from tests.support.program import ROOT, read_results, run_program
from tests.support.trees import write_custom

pytestmark = pytest.mark.slow

PROGRAMS = Path(__file__).with_name("programs_0_1_0.md").read_text()
PROGRAMS_0_2_0 = Path(__file__).with_name("programs_0_2_0.md").read_text()
# A command keeps all its keys. These, and at most two numbers for each key, make it brief.
SHORT_SETTINGS = {
    "trainer.max_steps": 2,
    "dataset.train.validation_pairs": 2,
    "wandb.mode": "disabled",
}


@pytest.fixture
def project(tmp_path):
    shutil.copytree(FORMAT_1, tmp_path / "outputs")
    shutil.copytree(ROOT / "examples", tmp_path, dirs_exist_ok=True)
    shutil.copytree(ROOT / "examples", tmp_path / "examples")
    shutil.copytree(find_factored_training(FORMAT_1), tmp_path / "outputs/trainings/NAME")
    for name in "NAME", "A", "B":
        shutil.copytree(FORMAT_1 / "sweeps/methods", tmp_path / "outputs/sweeps" / name)
    write_custom(tmp_path / "my_points")
    manual.write_files(PROGRAMS, tmp_path)
    return tmp_path


def run_python_blocks(blocks, working_directory):
    """Run all `blocks` in one new process, each with its own global namespace."""
    script = f"for block in {blocks!r}: exec(block, {{'__name__': '__main__'}})"
    subprocess.run([sys.executable, "-c", script], cwd=working_directory, check=True)


def test_python_programs_of_version_0_1_0_run(project):
    blocks = manual.extract_python_blocks(PROGRAMS)
    assert len(blocks) == 8
    run_python_blocks(blocks, project)


def test_new_programs_of_version_0_2_0_run(tmp_path):
    old_blocks = manual.extract_python_blocks(PROGRAMS)
    blocks = [
        block for block in manual.extract_python_blocks(PROGRAMS_0_2_0) if block not in old_blocks
    ]
    assert len(blocks) == 10
    blocks = [block.replace("max_steps=100", "max_steps=20") for block in blocks]

    # These commands use the model and data set classes that some of the blocks define.
    commands = manual.extract_commands(PROGRAMS_0_2_0)
    assert len(commands) == 3
    overrides = [f"++{key}={value}" for key, value in SHORT_SETTINGS.items()]
    for command in commands:
        arguments = [*command, *overrides, "debug=true"]
        blocks.append(f"import hnn_lightning; assert hnn_lightning.run(*{arguments!r})")

    shutil.copytree(FORMAT_2, tmp_path / "outputs")
    manual.write_files(PROGRAMS_0_2_0, tmp_path)
    run_python_blocks(blocks, tmp_path)


@pytest.mark.parametrize("program", ["hnn-match", "hnn-report"])
def test_match_and_report_commands_run(program, project):
    lines = manual.extract_commands(PROGRAMS, program)
    assert lines
    for arguments in lines:
        subprocess.run(
            [Path(sys.executable).with_name(program), *arguments], cwd=project, check=True
        )


def shorten_argument(argument):
    key, _, values = argument.partition("=")
    if values.startswith("range("):
        return f"{key}=10"
    return f"{key}={','.join(values.split(',')[:2])}" if values[:1].isdigit() else argument


def test_job_and_sweep_commands_run(project, generated_data):
    """In one process, since starting takes far longer than these jobs. Slurm has its own tests."""
    lines = [line for line in manual.extract_commands(PROGRAMS) if "cluster=slurm" not in line]
    short_commands = []
    for line in lines:
        words = " ".join(line)
        counted = not any(name in words for name in ("house", "figure5", "pf_pascal", "rings"))
        settings = {"wandb.mode": "disabled"} if "pf_pascal" in words else dict(SHORT_SETTINGS)
        settings |= {"dataset.test_pairs": 1} if counted else {}
        added = [f"++{key}={value}" for key, value in settings.items()]
        short_commands.append([*map(shorten_argument, line), *added, f"data_dir={generated_data}"])
    script = (
        "import os; from hnn_lightning.jobs.application import run_application\n"
        f"for line in {short_commands!r}:\n"
        "    os.environ.pop('HYDRA_FULL_ERROR', None)\n"
        "    outcome = run_application(line)\n"
        "    assert outcome.code == 0 and outcome.results, (line, outcome.error)"
    )
    environment = os.environ | {"PYTHONPATH": ".", "OMP_NUM_THREADS": "1"}
    subprocess.run([sys.executable, "-c", script], cwd=project, env=environment, check=True)
    assert len(short_commands) > 15


def test_released_example_model_learns(project):
    (line,) = manual.extract_commands(PROGRAMS, r"PYTHONPATH=\. hnn-run")
    options = {"cwd": project, "env": {"PYTHONPATH": "."}, "tiny": {"trainer.max_steps": 60}}
    run_program(project / "out", *line, **options)
    results = {r["config"]["model"]["name"]: r for r in read_results(project / "out").values()}
    assert results["affinities"]["accuracy"] > 0.8 and results["rrwhm"]["status"] == "finished"
