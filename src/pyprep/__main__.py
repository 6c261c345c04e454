"""`python -m pyprep script.py [args]`: run a scikit-learn script on pyprep."""

import argparse
import os
import pkgutil
import runpy
import sys
from pathlib import Path
from types import ModuleType, TracebackType

from pyprep import __version__, patch_sklearn, patched_names


def _parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(
        prog="python -m pyprep",
        usage="%(prog)s [--list] [-m] script [args ...]",
        description="Run an unchanged scikit-learn script on pyprep.",
    )
    parser.add_argument("--version", action="version", version=__version__)
    parser.add_argument(
        "--list", action="store_true", help="print the names that are replaced"
    )
    parser.add_argument(
        "-m", dest="module", action="store_true", help="the script is a module's name"
    )
    parser.add_argument(
        "command",
        nargs=argparse.REMAINDER,
        metavar="script [args ...]",
        help="what would follow `python`",
    )
    return parser


def _run_path(path: str) -> None:
    if not sys.flags.safe_path:
        del sys.path[0]  # The working directory, which `python script.py` does not add.
    if pkgutil.get_importer(path) is not None:  # A directory or a zip file.
        runpy.run_path(path, run_name="__main__")
        return
    if not sys.flags.safe_path:
        sys.path.insert(0, str(Path(path).resolve().parent))
    # Unlike runpy's, this module stays for threads and exit handlers that outlive it.
    script = sys.modules["__main__"] = ModuleType("__main__")
    script.__file__ = os.path.abspath(path)
    exec(compile(Path(path).read_bytes(), script.__file__, "exec"), vars(script))


def _from_script(trace: TracebackType | None) -> TracebackType | None:
    """A traceback without the frames that started the script."""
    scopes = globals(), vars(runpy)
    while trace and any(trace.tb_frame.f_globals is scope for scope in scopes):
        trace = trace.tb_next
    return trace


def main() -> None:
    parser = _parser()
    options = parser.parse_args()
    command = options.command
    if not (command or options.list):
        parser.error("name a script to run, or pass --list")
    if command and not options.module and not os.path.exists(command[0]):
        parser.error(f"can't open file {command[0]!r}: it does not exist")
    patch_sklearn()
    if options.list:
        print(*patched_names(), sep="\n", flush=True)
    if not command:
        return
    sys.argv[:] = command
    try:
        if options.module:
            runpy.run_module(command[0], run_name="__main__", alter_sys=True)
        else:
            _run_path(command[0])
    except Exception as error:
        trace = _from_script(error.__traceback__)
        sys.excepthook(type(error), error.with_traceback(trace), trace)
        sys.exit(1)


if __name__ == "__main__":
    main()
