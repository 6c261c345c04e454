"""Time pyprep beside its peers, and print a Markdown table for each suite."""

import argparse
import contextlib
import dataclasses
import json
import re
import secrets
import signal
import sys
from collections.abc import Iterator
from pathlib import Path

from . import machine, report
from .libraries import PACKAGES
from .pool import Pool
from .runner import Row, Runner
from .suites import SUITES, cases


def _arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser("python -m benchmarks", description=__doc__)
    add = parser.add_argument
    add("suites", nargs="*", metavar="SUITE", help=f"{', '.join(SUITES)} or sweep")
    add("--data", type=Path, metavar="DIR", help="folder of real data, as .npz files")
    add("--only", default="", metavar="REGEX", help="run the cases that match")
    add("--seed", type=int, metavar="N", help="the sweep's seed (default: a new one)")
    add(
        "--libraries",
        type=lambda names: names.split(","),
        default=list(PACKAGES),
        metavar="A,B",
        help=f"from {', '.join(PACKAGES)}; pyprep alone is set against stored times",
    )
    add(
        "--python",
        type=lambda pair: pair.partition("=")[::2],
        action="append",
        default=[],
        metavar="LIBRARY=PATH",
        help="run this peer under another interpreter",
    )
    add("--json", type=Path, metavar="FILE", help="also write the results here")
    add("--calibrate", action="store_true", help="only complete the calibration")
    arguments = parser.parse_args()
    for kind, given, known in (
        ("suite", arguments.suites, [*SUITES, "sweep"]),
        ("library", [*arguments.libraries, *dict(arguments.python)], PACKAGES),
    ):
        if unknown := [name for name in given if name not in known]:
            parser.error(f"unknown {kind} {unknown[0]!r}; use {', '.join(known)}")
    if arguments.data and not arguments.data.is_dir():
        parser.error(f"--data expects a folder, got {arguments.data}")
    return arguments


def _measure(runner: Runner, suite: str, only: str, rows: list[Row]) -> Iterator[Row]:
    for name, case in cases(suite, runner.seed).items():
        if re.search(only, name) and case.table.is_available(runner.folder):
            rows.append(runner.run(suite, case))
            yield rows[-1]


def main() -> int:
    """Run the suites; the status is 1 if pyprep failed or gave a wrong answer."""
    arguments = _arguments()
    signal.signal(signal.SIGTERM, lambda *_: sys.exit(1))  # Still ends the workers.
    seed = secrets.randbelow(10**6) if arguments.seed is None else arguments.seed
    folder = arguments.data and arguments.data.resolve()
    facts = machine.limits() | ({"seed": seed} if "sweep" in arguments.suites else {})
    print("; ".join(f"{name}: {value}" for name, value in facts.items()))
    results: dict[str, list[Row]] = {s: [] for s in arguments.suites or SUITES}
    with contextlib.closing(Pool(dict(arguments.python))) as pool:
        runner = Runner(
            pool, arguments.libraries, folder, seed, facts, arguments.calibrate
        )
        for suite, rows in results.items():
            measured = _measure(runner, suite, arguments.only, rows)
            for line in report.table(suite, measured):
                print(line, flush=True)
    print("\nA dash for a peer: none was present, accurate and fast enough to time.")
    libraries = pool.versions | pool.absent
    print("\n" + "\n".join(f"- {name}: {state}" for name, state in libraries.items()))
    if arguments.json:
        document = {"machine": facts, "libraries": libraries, "suites": results}
        arguments.json.write_text(json.dumps(document, default=dataclasses.asdict))
    return any(row.failed for rows in results.values() for row in rows)


if __name__ == "__main__":
    sys.exit(main())
