"""Finding each peer's loosest sufficient `tol`, and which peers can win.

The search is slow, so its outcome is kept on disk. The stored times are rough and
only decide who is timed again. Delete the file after changing machine or peers.
"""

import itertools
import json
import math
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from .case import Case, Peer
from .data import BUILD
from .libraries import SKLEARN, all_cores
from .pool import Reply

PATH = BUILD / "calibration.json"
CONTENDER_MARGIN = 1.5
_SKLEARN_MARGIN = 4  # Leeway for scikit-learn's first result, which has a column.
_MIN_CAP, _MAX_CAP = 0.3, 180.0
_MIN_TOL, _MAX_TOL = 1e-13, 1e-1
# Factors on the starting `tol`, with time caps: solvers can stall at the tighter one.
_REFERENCE_ATTEMPTS = ((1e-3, 10.0), (1e-1, _MAX_CAP))

Attempt = Callable[[Peer, int, float | None, float], Reply]


def _read() -> dict[str, Any]:
    return json.loads(PATH.read_text()) if PATH.exists() else {}


class Calibration:
    """One case's reference answer, and the settings at which each peer passes.

    `settings` maps a peer's name to a list of ``threads``, ``tol``, ``seconds`` and
    ``answer``. An abandoned peer has an empty list, and its reason in `abandoned`.
    """

    def __init__(self, case: Case, key: str | None) -> None:
        self.case, self.key = case, key
        stored = _read().get(key, {})
        self.reference: list[float] | None = stored.get("reference")
        self.settings: dict[str, list[Reply]] = stored.get("settings", {})
        self.abandoned: dict[str, str] = stored.get("abandoned", {})

    def complete(self, peers: Sequence[Peer], attempt: Attempt) -> None:
        """Calibrate the peers that are new or that a better objective has outdated."""
        for peer, (factor, cap) in itertools.product(peers, _REFERENCE_ATTEMPTS):
            if self.reference is None:
                tight = peer.tol and peer.tol * factor
                reply = attempt(peer, self._most_threads(peer), tight, cap)
                self.reference = reply.get("answer")
                self._save()
        if self.reference is None:
            return
        for peer in [*peers, *peers]:  # A late peer may outdate an early one.
            known = self.settings.get(str(peer))
            if known is None or not all(self.passes(peer, s) for s in known):
                self.settings[str(peer)] = []
                self._calibrate(peer, attempt)
                self._save()

    def learn(self, reply: Reply) -> None:
        """Lower the best known objective if this reply beats it."""
        answer = reply.get("answer", ())
        if self.case.rtol is None and self.reference and answer:
            self.reference = np.fmin(self.reference, answer).tolist()

    def passes(self, peer: Peer, reply: Reply) -> bool:
        if "failure" in reply:
            return False
        if not peer.checked or peer is self.case.defaults or self.reference is None:
            return True
        return self.case.accepts(reply["answer"], self.reference)

    def ranking(self, peers: Sequence[Peer]) -> list[tuple[Peer, Reply]]:
        """Return the passing settings of these peers, fastest first."""
        pairs = [(p, s) for p in peers for s in self.settings.get(str(p), [])]
        return sorted(pairs, key=lambda pair: pair[1]["seconds"])

    def _best(self, peers: Sequence[Peer]) -> float:
        return min((s["seconds"] for _, s in self.ranking(peers)), default=math.inf)

    def _time_to_beat(self, peer: Peer) -> float:
        if peer is self.case.defaults:
            return self._best([peer])
        best = self._best(self.case.peers)
        if peer.library != SKLEARN:
            return best
        own = [p for p in self.case.peers if p.library == SKLEARN]
        return min(self._best(own), max(_SKLEARN_MARGIN * best, 1.0))

    def _most_threads(self, peer: Peer) -> int:
        return all_cores() if peer.threaded else 1

    def _calibrate(self, peer: Peer, attempt: Attempt) -> None:
        """Search on one thread, which is the steadier, then try all cores."""
        threads = self._most_threads(peer)
        target = self._time_to_beat(peer)

        def run(count: int, tol: float | None, margin: float) -> Reply:
            cap = min(max(margin * target, _MIN_CAP), _MAX_CAP)
            reply = attempt(peer, count, tol, cap) | {"threads": count, "tol": tol}
            self.learn(reply)
            return reply

        first = threads if peer.clustered else 1
        margin = max(CONTENDER_MARGIN, threads / first)
        found = self._search(peer, lambda tol: run(first, tol, margin), margin * target)
        if not self.passes(peer, found):
            self.abandoned[str(peer)] = found.get("failure", "inaccurate")
            if found.get("failure") == "absent":  # It may be repaired later.
                del self.settings[str(peer)]
            return
        self.abandoned.pop(str(peer), None)
        self.settings[str(peer)].append(found)
        if threads > first:
            target = min(target, found["seconds"])
            parallel = run(threads, found["tol"], CONTENDER_MARGIN)
            if self.passes(peer, parallel):
                self.settings[str(peer)].append(parallel)

    def _search(
        self, peer: Peer, run: Callable[[float | None], Reply], limit: float
    ) -> Reply:
        """Step `tol` by decades to the loosest value that passes."""
        reply = run(peer.tol)
        if peer.tol is None:
            return reply
        if self.passes(peer, reply):
            while reply["tol"] < _MAX_TOL / 2:
                looser = run(round(reply["tol"] * 10, 15))
                if not self.passes(peer, looser):
                    break
                reply = looser
            return reply
        while "failure" not in reply and not self.passes(peer, reply):
            if reply["seconds"] > 0.8 * limit:  # A tighter `tol` only takes longer.
                return {"failure": "too slow"}
            if reply["tol"] < 2 * _MIN_TOL:
                break
            reply = run(round(reply["tol"] / 10, 15))
        return reply

    def _save(self) -> None:
        if self.key is None:
            return
        fields = ("reference", "settings", "abandoned")
        stored = _read() | {self.key: {name: getattr(self, name) for name in fields}}
        partial = PATH.with_suffix(".partial")
        partial.write_text(json.dumps(stored))
        partial.replace(PATH)
