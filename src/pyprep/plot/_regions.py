"""The regions of a plane that a classifier gives to each class."""

from __future__ import annotations  # Or inspect.signature would look for Axes.

from numbers import Integral
from typing import TYPE_CHECKING, Any

import numpy as np

from pyprep._types import Array, Data
from pyprep.plot import _models
from pyprep.plot._canvas import COLORS, TAG, axes_or_new, label_axes, style
from pyprep.plot._points import check_class_count, draw_points, read_classes

if TYPE_CHECKING:
    from matplotlib.axes import Axes


def _find_plane(model: Any, X: Data) -> tuple[list[Any], Data, Any]:
    """The steps still to come where X first has two columns, X there, and its names."""
    steps, names = _models.steps_of(model), _models.column_names(X)
    shape = np.shape(X)
    if shape[1:] == (2,):
        return [model], X, getattr(model, "feature_names_in_", names)
    for done, step in enumerate(steps[:-1], start=1):
        X, names = step.transform(X), _models.names_after([step], names)
        if np.shape(X)[1:] == (2,):
            if hasattr(step, "explained_variance_ratio_"):
                names = [_models.name_component(step, index) for index in (0, 1)]
            return steps[done:], X, names
    raise ValueError(
        "decision_regions needs two features, or a pipeline that reduces X to two; X "
        f"has shape {shape}."
    )


def _ticks(values: Array, count: int) -> Array:
    low, high = np.nanmin(values), np.nanmax(values)
    margin = 0.08 * (high - low) or 0.08 * abs(low) or 1.0
    return np.linspace(low - margin, high + margin, count)


def _predict_grid(steps: list[Any], like: Data, xs: Array, ys: Array) -> Array:
    columns = [values.ravel() for values in np.meshgrid(xs, ys)]
    names = _models.column_names(like)
    if names is None:
        grid = np.column_stack(columns)
    else:
        build = getattr(like, "from_pydict", type(like))
        grid = build(dict(zip(names, columns, strict=True)))
    return np.asarray(steps[-1].predict(_models.transform(steps[:-1], grid)))


def _draw_regions(
    ax: Axes, xs: Array, ys: Array, regions: Array, names: list[str]
) -> None:
    from scipy.ndimage import distance_transform_edt

    for index in np.unique(regions):
        inside = (regions == index).astype(float)
        color, _ = style(index)
        ax.contourf(xs, ys, inside, [0.5, 1.5], colors=[color], alpha=0.2, zorder=0)
        if not inside.all():
            ax.contour(xs, ys, inside, [0.5], colors="0.4", linewidths=0.6, zorder=3)
        if len(names) > len(COLORS):  # Colours repeat, so name it at its deepest point.
            depth = distance_transform_edt(np.pad(inside, 1))[1:-1, 1:-1]
            row, column = divmod(int(depth.argmax()), len(xs))
            ax.text(xs[column], ys[row], names[index], ha="center", **TAG)


def decision_regions(
    model: Any,
    X: Data,
    y: Data,
    *,
    feature_names: Any = None,
    class_names: Any = None,
    resolution: int = 400,
    ax: Axes | None = None,
) -> Axes:
    """The class that a model predicts at each place in a plane, under the points.

    Parameters
    ----------
    model : fitted classifier, pipeline or search
    X : array, frame or sparse matrix of shape (n_samples, 2)
        It may be wider if a step of the pipeline reduces it to two columns; the plot is
        then of those.
    y : array of shape (n_samples,)
        A class keeps its colour and marker even if y lacks others that the model knows.
    feature_names : pair of str, optional
    class_names : list or dict, optional
        In the order of the sorted labels, or by label.
    resolution : int, default=400
        The number of predictions along each axis.
    ax : matplotlib Axes, optional
    """
    if not isinstance(resolution, Integral) or resolution < 2:
        raise ValueError(f"resolution must be an integer above 1; got {resolution!r}.")
    if not hasattr(model, "predict"):
        raise TypeError(f"Expected a classifier; got {type(model).__name__}.")
    steps, plane, found = _find_plane(model, X)
    axis_names = _models.name_features(feature_names, found, 2)
    points = _models.dense(plane)
    if np.isinf(points).any() or np.isnan(points).all(axis=0).any():
        raise ValueError("X must have values in both columns, and no infinity.")
    present, codes = read_classes(y, len(points))
    xs, ys = (_ticks(values, resolution) for values in points.T)
    predicted, regions = read_classes(_predict_grid(steps, plane, xs, ys), xs.size**2)
    known = np.asarray(getattr(model, "classes_", predicted))
    if isinstance(known[0], str) != isinstance(present[0], str):
        raise ValueError(f"y has labels like {present[0]}; the model has {known}.")
    classes = np.union1d(known, present)
    check_class_count(len(classes))
    names = _models.name_classes(class_names, classes)

    ax = axes_or_new(ax)
    regions = classes.searchsorted(predicted)[regions].reshape(len(ys), len(xs))
    _draw_regions(ax, xs, ys, regions, names)
    draw_points(ax, points, classes.searchsorted(present)[codes], names)
    ax.set(xlim=xs[[0, -1]], ylim=ys[[0, -1]])
    label_axes(ax, *axis_names)
    return ax
