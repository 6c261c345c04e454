"""Axes, colours and text."""

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from matplotlib.axes import Axes

# Okabe and Ito's colour-blind-safe palette, with grey for the yellow that white hides.
COLORS = (
    "#0072B2",
    "#E69F00",
    "#009E73",
    "#CC79A7",
    "#56B4E9",
    "#D55E00",
    "#000000",
    "#999999",
)
# Their count has no factor in common with the colours', so all pairs come up in turn.
MARKERS = "os^Dv*PX<p>hd"
INK = "#333333"

# With these settings, matplotlib reads neither mathtext nor TeX in a user's words.
LITERAL: dict[str, Any] = {"parse_math": False, "usetex": False}

# For a name that is written over points.
TAG: dict[str, Any] = {
    "va": "center",
    "fontsize": 8,
    "color": INK,
    "bbox": {"facecolor": "white", "alpha": 0.7, "linewidth": 0, "pad": 0.5},
    "zorder": 4,
    **LITERAL,
}


def style(index: int) -> tuple[str, str]:
    """The colour and the marker of a series."""
    return COLORS[index % len(COLORS)], MARKERS[index % len(MARKERS)]


def axes_or_new(ax: Axes | None) -> Axes:
    if ax is not None:
        return ax
    try:
        from matplotlib import pyplot
    except ImportError as error:
        raise ImportError(
            "pyprep.plot needs matplotlib: run `pip install matplotlib`, or install "
            "pyprep with its [plot] extra."
        ) from error
    return pyplot.subplots(layout="constrained")[1]


def label_axes(ax: Axes, x: str, y: str) -> None:
    ax.set_xlabel(x, **LITERAL)
    ax.set_ylabel(y, **LITERAL)


def escaped(name: str) -> str:
    """An artist's label, for a legend that the user makes later."""
    return (" " if name.startswith("_") else "") + name.replace("$", r"\$")


def add_legend(
    ax: Axes, handles: Sequence[Any], names: Sequence[str], loc: str | None
) -> Any:
    """A legend at `loc`; or beside the axes, if that is None or the legend is long."""
    place: dict[str, Any] = {"loc": loc}
    if loc is None or len(names) > 8:
        place = {
            "loc": "upper left",
            "bbox_to_anchor": (1.02, 1),
            "borderaxespad": 0,
            "frameon": False,
            "fontsize": "small" if len(names) <= 44 else "xx-small",
            "ncols": -(-len(names) // (22 if len(names) <= 44 else 36)),
            "columnspacing": 0.5,
        }
    # The names go in afterwards, since one that starts with "_" would be left out.
    legend = ax.legend(handles, ["name"] * len(names), **place)
    for text, name in zip(legend.get_texts(), names, strict=True):
        text.set(text=name, **LITERAL)
    return legend
