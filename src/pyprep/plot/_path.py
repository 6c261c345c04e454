"""Weights against the strength of the penalty."""

from __future__ import annotations  # Or inspect.signature would look for Axes.

from typing import TYPE_CHECKING, Any

import numpy as np

from pyprep._types import Array
from pyprep.linear_model._penalty import inverse
from pyprep.plot import _models
from pyprep.plot._canvas import (
    INK,
    add_legend,
    axes_or_new,
    escaped,
    label_axes,
    style,
)

if TYPE_CHECKING:
    from matplotlib.axes import Axes


def _mean_over_folds(model: Any) -> Array:
    """The cross-validated path at the chosen l1_ratio, by C, output and feature."""
    paths, ratios = model.coefs_paths_, model.l1_ratios_
    if isinstance(paths, dict):
        paths = np.stack(list(paths.values()), axis=-2)
        paths = paths[:, None] if paths.ndim == 4 else paths.swapaxes(1, 2)
    chosen = np.ravel(model.l1_ratio_)[0]
    ratio = np.abs(np.subtract(ratios, chosen)).argmin() if len(ratios) > 1 else 0
    mean: Array = paths[:, ratio].mean(axis=0)[..., : model.n_features_in_]
    return mean


def _read_path(path: Any) -> tuple[Array, Array, Array, Any, float | None]:
    """The Cs, the weights, the classes, the features' names and the chosen C."""
    if hasattr(path, "coefs"):
        return path.Cs, path.coefs, path.classes, path.feature_names, None
    expected = "the result of logistic_path, or a LogisticRegressionCV"
    *before, model = _models.steps_until(path, "coefs_paths_", expected)
    names = getattr(model, "feature_names_in_", _models.names_after(before, None))
    chosen = float(inverse(np.ravel(model.alpha_)[0]))
    return (
        inverse(model.alphas_),
        _mean_over_folds(model),
        model.classes_,
        names,
        chosen,
    )


def _dashes(index: int) -> Any:
    """Solid, dashed, dotted, and then a dash with ever more dots."""
    return ("-", "--", ":")[index] if index < 3 else (0, (5, 1, *(1, 1) * (index - 2)))


def coefficient_path(
    path: Any,
    *,
    target: Any = None,
    max_features: int = 15,
    feature_names: Any = None,
    class_names: Any = None,
    ax: Axes | None = None,
) -> Axes:
    """Each feature's weight against C, on a logarithmic axis.

    Parameters
    ----------
    path : LogisticPath, or a fitted LogisticRegressionCV or a pipeline with one
        For the latter, the mean over folds at the chosen `l1_ratio`, with C marked.
    target : label, optional
        The class whose weights to draw. By default all, each with its own dashes.
    max_features : int, default=15
        So many features, those with the largest weights, get a colour and a name. The
        others are grey.
    feature_names : list of str, optional
    class_names : list or dict, optional
        In the order of the sorted labels, or by label.
    ax : matplotlib Axes, optional
    """
    Cs, coefs, classes, found, chosen = _read_path(path)
    features = _models.name_features(feature_names, found, coefs.shape[2])
    outputs = _models.name_classes(class_names, classes)
    if max_features < 0:
        raise ValueError(f"max_features must not be negative; got {max_features!r}.")
    if target is not None:
        if target not in classes.tolist():
            raise ValueError(f"target must be in {classes.tolist()}; got {target!r}.")
        index = classes.tolist().index(target)
        if len(classes) == 2:  # The one row of weights is the second class's.
            coefs = np.concatenate([-coefs, coefs], axis=1)
        coefs, outputs = coefs[:, [index]], [outputs[index]]
    outputs = outputs[-coefs.shape[1] :]
    order = np.argsort(Cs)[: np.isfinite(Cs).sum()]
    if not len(order):
        raise ValueError("The path has no finite C to draw.")
    Cs, coefs = Cs[order], coefs[order]
    ranking = np.argsort(-np.abs(coefs).max(axis=(0, 1)), kind="stable")
    named, others = np.sort(ranking[:max_features]), ranking[max_features:]

    ax = axes_or_new(ax)
    from matplotlib.collections import LineCollection
    from matplotlib.lines import Line2D

    ax.set_xscale("log")
    handles: list[Any] = []
    names = [features[feature] for feature in named]
    every = max(len(Cs) // 6, 1)
    for position, feature in enumerate(named):
        color, marker = style(position)
        for output in range(len(outputs)):
            handles += ax.plot(
                Cs,
                coefs[:, output, feature],
                color=color,
                linestyle=_dashes(output),
                marker=marker,
                markersize=5,
                markevery=(position % every, every),
                label=None if output else escaped(features[feature]),
            )[output:]
    if len(others):
        weights = coefs[:, :, others].reshape(len(Cs), -1).T
        weights = weights[weights.any(axis=1)]
        curves: Any = np.stack(np.broadcast_arrays(Cs, weights), axis=-1)
        grey = LineCollection(curves, colors="0.8", linewidths=0.6, zorder=1)
        grey.set_rasterized(len(curves) > 1000)
        ax.add_collection(grey)
        ax.autoscale_view()
        handles.append(Line2D([], [], color="0.8"))
        names.append(f"{len(others):,} more")
    if len(outputs) > 1:
        for output, name in enumerate(outputs):
            handles.append(Line2D([], [], color=INK, linestyle=_dashes(output)))
            names.append(f"class: {name}")
    if chosen is not None and np.isfinite(chosen):
        handles.append(ax.axvline(chosen, color="0.5", linewidth=3, alpha=0.4))
        names.append(f"chosen C = {chosen:.3g}")
    ax.set_axisbelow(True)
    ax.grid(color="0.92")
    weight = f"Weight (class: {outputs[0]})" if len(outputs) == 1 else "Weight"
    label_axes(ax, "C (inverse strength of the penalty)", weight)
    add_legend(ax, handles, names, None)
    return ax
