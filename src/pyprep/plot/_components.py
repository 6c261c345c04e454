"""Plots of a fitted PCA."""

from __future__ import annotations  # Or inspect.signature would look for Axes.

from numbers import Integral
from typing import TYPE_CHECKING, Any

import numpy as np

from pyprep._types import Array, Data
from pyprep.plot import _models
from pyprep.plot._canvas import COLORS, INK, TAG, axes_or_new, label_axes
from pyprep.plot._points import check_class_count, draw_points, read_classes

if TYPE_CHECKING:
    from matplotlib.axes import Axes

_MOST_ARROWS = 15


def _steps_to_pca(model: Any) -> list[Any]:
    expected = "a PCA, IncrementalPCA or TruncatedSVD, or a pipeline that has one"
    return _models.steps_until(model, "explained_variance_ratio_", expected)


def explained_variance(pca: Any, *, ax: Axes | None = None) -> Axes:
    """Each component's share of the variance as a bar, with the cumulative step line.

    Parameters
    ----------
    pca : fitted PCA, IncrementalPCA or TruncatedSVD, or a pipeline or search with one
    ax : matplotlib Axes, optional
    """
    shares = np.asarray(_steps_to_pca(pca)[-1].explained_variance_ratio_, dtype=float)
    count = len(shares)
    numbers, edges = np.arange(1, count + 1), np.arange(count + 1) + 0.5
    ax = axes_or_new(ax)
    if count <= 200:
        ax.bar(numbers, shares, color=COLORS[0], label="Individual")
    else:  # Separate bars would be thinner than a pixel, and slow.
        ax.stairs(shares, edges, fill=True, color=COLORS[0], label="Individual")
    ax.step(
        numbers,
        shares.cumsum(),
        where="mid",
        color=COLORS[5],
        marker="o" if count <= 30 else "",
        markersize=4,
        label="Cumulative",
    )
    if count <= 20:
        ax.set_xticks(numbers)
    else:
        ax.locator_params(axis="x", integer=True)
    ax.set_ylim(0, 1.05)
    ax.set_axisbelow(True)
    ax.grid(axis="y", color="0.9")
    label_axes(ax, "Principal component", "Share of variance explained")
    ax.legend(loc="best")
    return ax


def _spread(heights: Array, gap: float) -> Array:
    """The nearest heights, in the same order, that are at least `gap` apart."""
    from scipy.optimize import isotonic_regression

    order, spread = np.argsort(heights), np.empty(len(heights))
    offsets = gap * np.arange(len(heights))
    spread[order] = isotonic_regression(heights[order] - offsets).x + offsets
    return spread


def _draw_arrows(
    ax: Axes, loadings: Array, names: list[str], count: int, points: Array
) -> None:
    """The longest loadings, all stretched by one factor to the size of the cloud."""
    lengths = np.hypot(*loadings.T)
    chosen = np.argsort(-lengths, kind="stable")[:count]
    chosen = chosen[lengths[chosen] > 0]
    reach = np.abs(points).max(axis=0)
    reach[reach == 0] = reach.max() or 1
    tips = loadings[chosen] * 0.75 / (np.abs(loadings / reach).max() or 1)
    sides, point = np.where(tips[:, 0] < 0, -1, 1), ax.figure.dpi / 72
    letters = np.array([len(names[feature]) for feature in chosen])
    widths = sides * np.minimum(5 * point * letters / ax.bbox.width, 0.4)
    places = 1.06 * tips
    places[:, 0] += 0.02 * sides * reach[0]
    for _ in range(3):  # Make room for the names, which grow with the limits.
        line = min(11 * point / ax.bbox.height, 1 / max(len(tips), 1))
        for side in np.unique(sides):
            heights = 1.06 * tips[sides == side, 1]
            places[sides == side, 1] = _spread(heights, line * np.ptp(ax.get_ylim()))
        ends = places[:, 0] + widths * np.ptp(ax.get_xlim())
        ax.update_datalim([(0, 0), *zip(ends, places[:, 1], strict=True)])
        ax.autoscale_view()
    arrow = {"arrowstyle": "-|>", "color": INK, "shrinkA": 0, "shrinkB": 0}
    for feature, tip, (x, y), side in zip(chosen, tips, places, sides, strict=True):
        ax.annotate("", tip, (0, 0), arrowprops=arrow)
        ax.plot([tip[0], x], [tip[1], y], color="0.5", linewidth=0.5)
        ax.text(x, y, names[feature], ha="left" if side > 0 else "right", **TAG)


def scores(
    pca: Any,
    X: Data,
    y: Data = None,
    *,
    components: tuple[int, int] = (0, 1),
    loadings: bool | int = False,
    feature_names: Any = None,
    class_names: Any = None,
    ax: Axes | None = None,
) -> Axes:
    """The rows of X on two components, by class.

    Parameters
    ----------
    pca : fitted PCA, IncrementalPCA or TruncatedSVD, or a pipeline or search with one
        X goes through any steps that come before it.
    X : array, frame or sparse matrix of shape (n_samples, n_features)
    y : array of shape (n_samples,), optional
    components : pair of int, default=(0, 1)
        Counted from 0.
    loadings : bool or int, default=False
        Draw arrows for this many features, the longest first; 15 if True. An arrow is a
        feature's weights times the components' deviations, on a scale common to all.
    feature_names : list of str, optional
        Of the PCA's input. By default, those that the model was fitted with.
    class_names : list or dict, optional
        In the order of the sorted labels, or by label.
    ax : matplotlib Axes, optional
    """
    steps = _steps_to_pca(pca)
    pca, pair = steps[-1], list(components)
    count = len(pca.explained_variance_ratio_)
    if len(pair) != 2 or not all(
        isinstance(index, Integral) and 0 <= index < count for index in pair
    ):
        raise ValueError(
            f"components must be two indices below {count}, the number of components; "
            f"got {components!r}."
        )
    if not isinstance(loadings, Integral | np.bool_) or loadings < 0:
        raise ValueError(f"loadings must be True, False or a count; got {loadings!r}.")
    points = _models.dense(_models.transform(steps, X))[:, pair]
    codes, names = np.zeros(len(points), dtype=int), []
    if y is not None:
        classes, codes = read_classes(y, len(points))
        check_class_count(len(classes))
        names = _models.name_classes(class_names, classes)
    if loadings:
        found = _models.names_after(steps[:-1], _models.column_names(X))
        found = getattr(pca, "feature_names_in_", found)
        features = _models.name_features(feature_names, found, pca.components_.shape[1])

    ax = axes_or_new(ax)
    draw_points(ax, points, codes, names)
    label_axes(ax, *(_models.name_component(pca, index) for index in pair))
    if loadings:
        weights = pca.components_[pair].T * np.sqrt(pca.explained_variance_ratio_[pair])
        most = int(loadings) if type(loadings) not in (bool, np.bool_) else _MOST_ARROWS
        _draw_arrows(ax, weights, features, most, points)
    return ax
