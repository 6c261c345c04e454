"""Worker processes, one per library and thread count, only one awake at a time."""

import contextlib
import json
import os
import select
import signal
import subprocess
import sys
from pathlib import Path
from typing import Any

from .data import BUILD

Reply = dict[str, Any]

LOG = BUILD / "workers.log"
_THREAD_VARIABLES = ("OMP", "OPENBLAS", "MKL", "NUMBA")
_GRACE_SECONDS = 0.7  # Native code ignores the worker's own alarm, and is killed.


class _Worker:
    def __init__(self, python: str, library: str, threads: int) -> None:
        limits = {f"{name}_NUM_THREADS": str(threads) for name in _THREAD_VARIABLES}
        with LOG.open("a") as log:
            self.process = subprocess.Popen(
                [python, "-m", "benchmarks.worker", library, str(threads)],
                stdin=subprocess.PIPE,
                stdout=subprocess.PIPE,
                stderr=log,
                bufsize=0,
                cwd=Path(__file__).parent.parent,
                env=os.environ | limits,
                process_group=0,
            )

    def receive(self, timeout: float | None = None) -> Reply:
        """Return the next message. The process is ended if there is none."""
        stdout = self.process.stdout
        ready = select.select([stdout], [], [], timeout)[0]
        if ready and (line := stdout.readline()):
            return json.loads(line)
        self.close()
        return {"failure": f"crashed (see {LOG.name})" if ready else "too slow"}

    def ask(self, request: dict[str, Any]) -> Reply:
        self.signal(signal.SIGCONT)
        self.process.stdin.write(json.dumps(request).encode() + b"\n")
        reply = self.receive()
        while "clock" in reply:
            cap = request["cap"] if reply["clock"] else None
            reply = self.receive(cap and cap + _GRACE_SECONDS)
        return reply

    def signal(self, number: int) -> None:
        if self.process.returncode is None:
            with contextlib.suppress(ProcessLookupError):
                os.killpg(self.process.pid, number)

    def close(self) -> None:
        self.signal(signal.SIGKILL)
        self.process.communicate()


class Pool:
    """Starts workers on demand and suspends them between requests.

    A suspended process has no spinning BLAS or OpenMP threads to disturb the next.
    """

    def __init__(self, pythons: dict[str, str]) -> None:
        self.pythons = pythons  # For libraries that need another interpreter.
        self.versions: dict[str, str] = {}
        self.absent: dict[str, str] = {}
        self._workers: dict[tuple[str, int], _Worker] = {}
        LOG.parent.mkdir(parents=True, exist_ok=True)
        LOG.write_text("")

    def has(self, library: str, threads: int) -> bool:
        """Return whether the library imports, starting its worker to find out."""
        if library not in self.absent and (library, threads) not in self._workers:
            python = self.pythons.get(library, sys.executable)
            worker = self._workers[library, threads] = _Worker(python, library, threads)
            greeting = worker.receive()
            worker.signal(signal.SIGSTOP)
            if "failure" in greeting:
                self.absent[library] = greeting["failure"]
            else:
                self.versions[library] = greeting["version"]
        return library not in self.absent

    def ask(self, library: str, threads: int, request: dict[str, Any]) -> Reply:
        if not self.has(library, threads):
            return {"failure": "absent"}
        worker = self._workers[library, threads]
        reply = worker.ask(request)
        worker.signal(signal.SIGSTOP)
        if worker.process.returncode is not None:
            del self._workers[library, threads]
        return reply

    def close(self) -> None:
        while self._workers:
            worker = self._workers.popitem()[1]
            if worker.process.returncode is None:
                worker.close()
