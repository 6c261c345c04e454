"""Running one case for pyprep and for the peers that might be fastest."""

import functools
from collections.abc import Sequence
from dataclasses import dataclass, field
from importlib.util import find_spec
from pathlib import Path
from typing import Any

from .calibration import CONTENDER_MARGIN, Calibration
from .case import Case, Peer
from .libraries import OURS, PACKAGES, SKLEARN, all_cores
from .pool import Pool, Reply

_TIMING_BUDGET = 0.25  # Seconds of repeats; a call 8 times as long runs once.
_CALIBRATION_BUDGET = 0.03


@dataclass
class Row:
    """One case's outcome. Each reply holds its measurement or a ``failure``."""

    case: str
    goal: float
    is_solver: bool
    ours: Reply = field(default_factory=dict)
    peers: list[Reply] = field(default_factory=list)
    defaults: list[Reply] = field(default_factory=list)
    limit: float | None = None  # Seconds that the work takes at the machine's limits.
    rough: bool = False  # The peers' times come from the calibration.

    @property
    def failed(self) -> bool:
        return self.ours.get("failure", "absent") != "absent"


@dataclass
class Runner:
    pool: Pool
    libraries: Sequence[str]
    folder: Path | None
    seed: int
    limits: dict[str, Any]
    calibrate_only: bool = False

    def run(self, suite: str, case: Case) -> Row:
        row = Row(str(case), case.goal, case.rtol is None)
        row.limit = min((work.seconds(self.limits) for work in case.work), default=None)
        stored = suite not in ("sweep", "memory")
        key = f"{suite}: {case} ({all_cores()} threads)" if stored else None
        calibration = Calibration(case, key)
        if suite == "memory":
            self._weigh(row, calibration)
        else:
            self._time(row, suite, calibration)
        for reply in (row.ours, *row.peers, *row.defaults):
            if "answer" in reply and calibration.reference:
                reply["error"] = case.error(reply["answer"], calibration.reference)
        if "error" in row.ours and not calibration.passes(Peer(OURS), row.ours):
            row.ours["failure"] = f"wrong answer (off by {row.ours['error']:.1e})"
        return row

    def _weigh(self, row: Row, calibration: Calibration) -> None:
        def weigh(peer: Peer) -> Reply:
            self.pool.close()  # A used heap would hide allocations.
            return self._ask("memory", calibration.case, peer, all_cores())

        row.peers = [weigh(peer) for peer in self._present(calibration.case.peers)]
        calibration.reference = row.peers[0].get("answer") if row.peers else None
        if OURS in self.libraries:
            row.ours = weigh(Peer(OURS))

    def _time(self, row: Row, suite: str, calibration: Calibration) -> None:
        case = calibration.case
        ask = functools.partial(self._ask, suite, case)
        if OURS in self.libraries and not self.calibrate_only:
            row.ours = ask(Peer(OURS), all_cores())
            calibration.learn(row.ours)
        peers, defaults = case.peers, [case.defaults] if case.defaults else []
        tuning = list(self.libraries) == [OURS]
        if not tuning:
            peers, defaults = self._present(peers), self._present(defaults)
            attempt = functools.partial(ask, budget=_CALIBRATION_BUDGET)
            calibration.complete([*peers, *defaults], attempt)
        row.rough = tuning or self.calibrate_only

        def retime(peer: Peer, setting: Reply) -> Reply:
            if row.rough:
                return dict(setting)
            reply = ask(peer, setting["threads"], setting["tol"])
            if not calibration.passes(peer, reply):
                reply.setdefault("failure", "inaccurate")
            return reply

        row.peers = [retime(*pair) for pair in _contenders(calibration.ranking(peers))]
        row.defaults = [retime(*pair) for pair in calibration.ranking(defaults)[:1]]

    def _present(self, peers: Sequence[Peer]) -> list[Peer]:
        chosen = [peer for peer in peers if peer.library in self.libraries]
        for peer in chosen:
            elsewhere = peer.library in self.pool.pythons
            if not elsewhere and find_spec(PACKAGES[peer.library]) is None:
                self.pool.absent[peer.library] = "absent"
        return [peer for peer in chosen if peer.library not in self.pool.absent]

    def _ask(
        self,
        suite: str,
        case: Case,
        peer: Peer,
        threads: int,
        tol: float | None = None,
        cap: float | None = None,
        budget: float = _TIMING_BUDGET,
    ) -> Reply:
        request = {
            "suite": suite,
            "seed": self.seed,
            "case": str(case),
            "folder": self.folder and str(self.folder),
            "options": peer.options | ({"tol": tol} if tol else {}),
            "cap": cap,
            "budget": budget,
        }
        who = {"peer": str(peer), "library": peer.library}
        setting = {"threads": threads, "tol": tol}
        return who | setting | self.pool.ask(peer.library, threads, request)


def _contenders(ranking: list[tuple[Peer, Reply]]) -> list[tuple[Peer, Reply]]:
    """Keep the three best settings near the fastest, and scikit-learn's best."""
    near = [
        pair
        for pair in ranking[:3]
        if pair[1]["seconds"] <= CONTENDER_MARGIN * ranking[0][1]["seconds"]
    ]
    sklearn = [pair for pair in ranking if pair[0].library == SKLEARN][:1]
    return near + [pair for pair in sklearn if pair not in near]
