"""Markdown tables of the results."""

import statistics
from collections.abc import Iterable, Iterator

from .libraries import SKLEARN
from .pool import Reply
from .runner import Row


def table(suite: str, rows: Iterable[Row]) -> Iterator[str]:
    """Yield a suite's report, each line as soon as its row is measured."""
    yield f"\n## {suite}\n"
    ratios, met, rough = [], 0, False
    for index, row in enumerate(rows):
        cells = _memory_cells(row) if suite == "memory" else _speed_cells(row)
        if suite == "logistic":
            cells |= _solver_cells(row)
        if suite == "pca":
            cells["limit ms"] = _limit(row)
        if index == 0:
            yield _line(cells)
            yield _line("---" for _ in cells)
        yield _line(cells.values())
        rough |= row.rough
        if suite != "memory" and (speedup := ratio(row)):
            ratios.append(speedup)
            met += speedup >= row.goal
    if ratios:
        mean = statistics.geometric_mean(ratios)
        yield f"\nGeometric mean {mean:.2f}x; {met} of {len(ratios)} goals met."
    if rough:
        yield "\nRough figures are from the stored calibration, not from this run."


def _line(cells: Iterable[str]) -> str:
    return "| " + " | ".join(" ".join(cell.split()) for cell in cells) + " |"


def _best(replies: Iterable[Reply], measure: str = "seconds") -> Reply:
    valid = (reply for reply in replies if "failure" not in reply)
    return min(valid, key=lambda reply: reply[measure], default={})


def ratio(row: Row) -> float | None:
    fastest = _best(row.peers)
    if not fastest or not row.ours or "failure" in row.ours:
        return None
    return fastest["seconds"] / row.ours["seconds"]


def _ms(reply: Reply) -> str:
    if "seconds" not in reply:
        return reply.get("failure", "-")
    ms = 1e3 * reply["seconds"]
    text = f"{ms:.0f}" if ms >= 100 else f"{ms:.3g}"
    if "failure" in reply:
        return f"{text}, {reply['failure']}"
    return text if "error" in reply else f"{text}, unchecked"


def _setting(reply: Reply) -> str:
    if not reply:
        return "-"
    threads = ", 1 thread" if reply["threads"] == 1 else ""
    return (
        reply["peer"] + threads + (f", tol {reply['tol']:.0e}" if reply["tol"] else "")
    )


def _speed_cells(row: Row) -> dict[str, str]:
    fastest, speedup = _best(row.peers), ratio(row)
    rough = "rough " if row.rough else ""
    sklearn = _best(reply for reply in row.peers if reply["library"] == SKLEARN)
    return {
        "case": row.case,
        "pyprep ms": _ms(row.ours),
        "fastest peer": _setting(fastest),
        f"its {rough}ms": _ms(fastest),
        f"scikit-learn {rough}ms": _ms(sklearn),
        f"{rough}ratio": f"{speedup:.2f}x" if speedup else "-",
        "goal": f"{row.goal:g}x"
        + (" missed" if speedup and speedup < row.goal else ""),
    }


def _limit(row: Row) -> str:
    """Return the machine's limit for a missed goal, and how far above it we are."""
    speedup = ratio(row)
    if not (row.limit and speedup and speedup < row.goal):
        return ""
    return f"{1e3 * row.limit:.3g} ({row.ours['seconds'] / row.limit - 1:+.0%})"


def _solver_cells(row: Row) -> dict[str, str]:
    def quality(reply: Reply) -> str:
        if not row.is_solver or "error" not in reply:
            return "-"
        held_out = f" (held out {reply['accuracy']:.1%})" if "accuracy" in reply else ""
        return f"{max(reply['error'], 0):.0e}{held_out}"

    defaults = _best(row.defaults)
    return {
        "pyprep excess": quality(row.ours),
        f"scikit-learn defaults {'rough ' if row.rough else ''}ms": _ms(defaults),
        "their excess": quality(defaults),
    }


def _memory_cells(row: Row) -> dict[str, str]:
    def share(reply: Reply) -> str:
        return reply.get("failure") or (f"{reply['share']:.1%}" if reply else "-")

    leanest = _best(row.peers, "share")
    sklearn = [reply for reply in row.peers if reply["library"] == SKLEARN]
    missed = " missed" if row.ours.get("share", 0) > row.goal else ""
    return {
        "case": row.case,
        "pyprep, share of X": share(row.ours),
        "leanest peer": leanest.get("peer", "-"),
        "its share": share(leanest),
        "scikit-learn's share": share(_best(sklearn, "share")),
        "goal": f"under {row.goal:.0%}{missed}",
    }
