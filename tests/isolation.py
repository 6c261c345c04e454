"""Running a test's code in an interpreter of its own."""

import os
import pickle
import subprocess
import sys
from pathlib import Path

import psutil

_DRIVER = """
import pickle, sys
function, arguments = pickle.load(sys.stdin.buffer)
pickle.dump(function(*arguments), sys.stdout.buffer)
"""


def run_python(*arguments, stdin=b"", **variables):
    """The finished process. It can import the tests, and has no thread limit set."""
    inherited = {k: v for k, v in os.environ.items() if k != "OMP_NUM_THREADS"}
    path = [str(Path(__file__).parent), *filter(None, [os.environ.get("PYTHONPATH")])]
    return subprocess.run(
        [sys.executable, *arguments],
        input=stdin,
        capture_output=True,
        env=inherited | {"PYTHONPATH": os.pathsep.join(path)} | variables,
        timeout=600,
    )


def isolated(function, *arguments, **variables):
    """`function(*arguments)` in a new process with these environment variables."""
    job = pickle.dumps((function, arguments))
    process = run_python("-c", _DRIVER, stdin=job, **variables)
    assert process.returncode == 0, process.stderr.decode()
    return pickle.loads(process.stdout)


def cap_heap(room):
    """Let this process's private memory grow by only `room` bytes. Linux only."""
    process = psutil.Process()
    limit = process.memory_info().data + room
    process.rlimit(psutil.RLIMIT_DATA, (limit, limit))
    return limit
