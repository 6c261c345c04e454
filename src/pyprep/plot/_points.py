"""Points in a plane, by class."""

from typing import TYPE_CHECKING, Any

import numpy as np

from pyprep._targets import encode
from pyprep._types import Array, Data
from pyprep.plot._canvas import COLORS, MARKERS, add_legend, escaped, style

if TYPE_CHECKING:
    from matplotlib.axes import Axes

_FILLED_STYLES = len(COLORS) * len(MARKERS)
_CROWD = 5000


def read_classes(y: Data, rows: int) -> tuple[Array, Array]:
    """The sorted labels, and each row's index among them."""
    labels = np.asarray(y)
    if labels.shape not in ((rows,), (rows, 1)):
        raise ValueError(f"y must have {rows} labels; it has shape {labels.shape}.")
    return encode(labels.ravel())


def check_class_count(count: int) -> None:
    if count > 2 * _FILLED_STYLES:
        raise ValueError(
            f"There are {count} classes, and a plot can tell {2 * _FILLED_STYLES} "
            "apart. If the labels are continuous, bin them."
        )


def _look(index: int, outlined: bool) -> dict[str, Any]:
    color, marker = style(index)
    if index >= _FILLED_STYLES:
        return {"marker": marker, "facecolors": "none", "edgecolors": color}
    return {
        "marker": marker,
        "facecolors": color,
        "edgecolors": "white" if outlined else "none",
        "linewidths": 0.5 if outlined else 0,
    }


def draw_points(ax: Axes, points: Array, codes: Array, names: list[str]) -> None:
    """`codes` index `names`, which go in the legend unless there are none."""
    crowded = len(points) > _CROWD
    size = float(np.clip(36 * (300 / len(points)) ** 0.5, 1.5, 36))
    # A crowd goes down in layers, or the last class would bury the others.
    layers = int(np.clip(64 // max(len(names), 1), 1, 16)) if crowded else 1
    handles = []
    for layer in range(layers):
        part, part_codes = points[layer::layers], codes[layer::layers]
        for index, name in enumerate(names or [""]):
            x, y = part[part_codes == index].T
            # With one colour and size per call, matplotlib stamps a cached marker.
            drawn = ax.scatter(
                x,
                y,
                s=size,
                alpha=0.5 if crowded else 0.9,
                rasterized=crowded,
                label=None if layer else escaped(name),
                zorder=2,
                **_look(index, outlined=not crowded),
            )
            handles.append(drawn)
    if names:
        # The search for the best place would visit every point.
        loc = "upper right" if crowded else "best"
        legend = add_legend(ax, handles[: len(names)], names, loc)
        for handle in legend.legend_handles:
            handle.set(sizes=[36], alpha=1)
