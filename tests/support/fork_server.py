"""Run a Python script in a fork of a process that has already imported torch and Lightning.

Those imports are most of a short command's time. Our own package is imported anew in each fork.
"""

import multiprocessing
import os
import runpy
import select
import sys
from pathlib import Path

PRELOADED_MODULES = ["pytest", "pytorch_lightning", "torch._dynamo", "numba", "pandas"]

_context = multiprocessing.get_context("forkserver")
_context.set_forkserver_preload(PRELOADED_MODULES)


def run_script(arguments, environment, cwd, timeout):
    """Run `python ARGUMENTS`, and return its exit code and its combined output.

    Variables that the libraries read on import, such as OMP_NUM_THREADS, have no effect.
    """
    receiver, sender = _context.Pipe(duplex=False)
    process = _context.Process(target=_execute_script, args=(arguments, environment, cwd, sender))
    process.start()
    sender.close()
    output = b""
    try:
        while select.select([receiver], [], [], timeout)[0]:
            if not (chunk := os.read(receiver.fileno(), 2**16)):
                process.join()
                return process.exitcode, output.decode()
            output += chunk
        raise TimeoutError(f"no output for {timeout} s after:\n{output.decode()}")
    finally:
        process.kill()
        receiver.close()


def _execute_script(arguments, environment, cwd, sender):
    os.chdir(cwd)
    os.environ.clear()
    os.environ.update(environment)
    os.dup2(os.open(os.devnull, os.O_RDONLY), 0)
    for descriptor in 1, 2:
        os.dup2(sender.fileno(), descriptor)
    sender.close()
    python_path = filter(None, environment.get("PYTHONPATH", "").split(os.pathsep))
    sys.path[:0] = [str(Path(arguments[0]).parent), *map(os.path.abspath, python_path)]
    sys.argv = arguments
    runpy.run_path(arguments[0], run_name="__main__")
