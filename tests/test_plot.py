"""The plots show the models' numbers, under the user's names."""

import inspect
import io
import sys

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
import polars as pl
import pytest
import scipy.sparse as sp
from matplotlib.collections import LineCollection, PathCollection
from matplotlib.contour import ContourSet
from matplotlib.figure import Figure
from numpy.testing import assert_allclose
from sklearn.compose import make_column_transformer
from sklearn.datasets import load_iris
from sklearn.exceptions import NotFittedError
from sklearn.model_selection import GridSearchCV
from sklearn.neighbors import NearestCentroid

from pyprep import plot, to_sklearn
from pyprep.decomposition import PCA, TruncatedSVD
from pyprep.linear_model import (
    LogisticRegression,
    LogisticRegressionCV,
    Ridge,
    logistic_path,
)
from pyprep.pipeline import make_pipeline
from pyprep.preprocessing import StandardScaler

X, y = load_iris(return_X_y=True)
AWKWARD = ["_hidden", r"$\nothing$", "from $5 to $6", r"a\$b^"]


@pytest.fixture
def ax():
    return Figure(layout="constrained").subplots()


def legend(ax):
    return [text.get_text() for text in ax.get_legend().get_texts()]


def clouds(ax):
    return [each for each in ax.collections if isinstance(each, PathCollection)]


def look(cloud):
    outline = cloud.get_paths()[0].vertices
    return (
        cloud.get_facecolor().tobytes(),
        cloud.get_edgecolor().tobytes(),
        outline.tobytes(),
    )


def svg(ax):
    file = io.StringIO()
    with plt.rc_context({"svg.fonttype": "none"}):
        ax.figure.savefig(file, format="svg")
    return file.getvalue()


@pytest.mark.parametrize("convert", [lambda model: model, to_sklearn])
def test_explained_variance(convert, ax):
    model = convert(
        make_pipeline(StandardScaler(), PCA(), LogisticRegression()).fit(X, y)
    )
    assert plot.explained_variance(model, ax=ax) is ax
    shares = model[1].explained_variance_ratio_
    assert_allclose([bar.get_height() for bar in ax.patches], shares)
    assert_allclose(ax.lines[0].get_ydata(), shares.cumsum())
    assert sorted(legend(ax)) == ["Cumulative", "Individual"]


def test_many_components_are_one_shape(ax):
    pca = PCA().fit(np.random.default_rng(0).normal(size=(300, 250)))
    (stairs,) = plot.explained_variance(pca, ax=ax).patches
    assert_allclose(stairs.get_data().values, pca.explained_variance_ratio_)


@pytest.mark.parametrize("convert", [lambda model: model, to_sklearn])
def test_scores_through_a_pipeline(convert, ax):
    frame = pd.DataFrame(X, columns=list("abcd"))
    model = make_pipeline(StandardScaler(), "passthrough", PCA(3), LogisticRegression())
    model = convert(model.fit(frame, y))
    assert plot.scores(model, frame, y, components=(2, 0), loadings=3, ax=ax) is ax
    expected = model[:-1].transform(frame)[:, [2, 0]]
    for label, cloud in enumerate(clouds(ax)):
        assert_allclose(cloud.get_offsets(), expected[y == label], atol=1e-12)
    assert legend(ax) == ["0", "1", "2"]
    assert ax.get_ylabel() == "PC 1 (73.0% of variance)"
    pca = model[2]
    loadings = (pca.components_.T * np.sqrt(pca.explained_variance_))[:, [2, 0]]
    tips = np.array([text.xy for text in ax.texts if not text.get_text()])
    named = ["abcd".index(text.get_text()) for text in ax.texts if text.get_text()]
    assert sorted(named) == [0, 2, 3]
    assert_allclose(tips / loadings[named], tips[0, 0] / loadings[named[0], 0])


def test_sparse_scores_without_labels_on_a_new_figure():
    plt.switch_backend("agg")
    matrix = sp.csr_array(X)
    svd = TruncatedSVD().fit(matrix)
    ax = plot.scores(svd, matrix, loadings=True)
    plt.close(ax.figure)
    assert_allclose(clouds(ax)[0].get_offsets(), svd.transform(matrix))
    assert ax.get_legend() is None


def test_regions_hold_the_points_that_are_predicted_for_them(ax):
    model = make_pipeline(StandardScaler(), PCA(2), LogisticRegression())
    search = GridSearchCV(model, {"pca__whiten": [True]}, cv=2).fit(X, y)
    assert plot.decision_regions(search, X, y, ax=ax) is ax
    regions = [c for c in ax.collections if isinstance(c, ContourSet) and c.filled]
    plane = search.best_estimator_[:-1].transform(X)
    clear = search.predict_proba(X).max(axis=1) > 0.55
    assert len(regions) == 3
    for label, (region, cloud) in enumerate(zip(regions, clouds(ax), strict=True)):
        inside = region.get_paths()[0].contains_points(plane[clear])
        assert (inside == (search.predict(X[clear]) == label)).all()
        assert_allclose(region.get_facecolor()[0, :3], cloud.get_facecolor()[0, :3])
    assert ax.get_xlabel().startswith("PC 1")


@pytest.mark.parametrize("library", [pd, pl])
def test_regions_of_a_model_that_selects_columns_by_name(library, ax):
    frame = library.DataFrame({"long": X[:, 2], "wide": X[:, 3]})
    columns = make_column_transformer((StandardScaler(), ["wide", "long"]))
    model = make_pipeline(columns, LogisticRegression()).fit(frame, y)
    plot.decision_regions(model, frame, y, resolution=30, ax=ax)
    assert (ax.get_xlabel(), ax.get_ylabel()) == ("long", "wide")


def test_a_class_keeps_its_look_when_others_are_absent():
    model, (left, right) = (
        LogisticRegression().fit(X[:, :2], y),
        Figure().subplots(1, 2),
    )
    plot.decision_regions(model, X[:, :2], y, resolution=30, ax=left)
    plot.decision_regions(model, X[-1:, :2], y[-1:], resolution=30, ax=right)
    assert_allclose(clouds(right)[2].get_offsets(), X[-1:, :2])
    assert look(clouds(left)[2]) == look(clouds(right)[2])


def test_many_classes_differ(ax):
    plot.scores(PCA(2).fit(X), X, np.arange(len(X)), ax=ax)
    assert len({look(cloud) for cloud in clouds(ax)}) == len(legend(ax)) == len(X)


def test_regions_are_named_once_colours_repeat(ax):
    points = np.mgrid[:4, :3].reshape(2, -1).T.repeat(2, axis=0).astype(float)
    points[::2] += 0.1
    labels = np.repeat(list("abcdefghijkl"), 2)
    model = NearestCentroid().fit(points, labels)
    plot.decision_regions(model, points, labels, resolution=50, ax=ax)
    places = [text.get_position() for text in ax.texts]
    assert [text.get_text() for text in ax.texts] == model.predict(places).tolist()
    assert len(places) == 12


def test_a_crowd_is_drawn_whole_and_saved_as_an_image(ax):
    points = np.random.default_rng(0).normal(size=(100_000, 2))
    labels = points[:, 0] > 0
    model = LogisticRegression().fit(points[:99], labels[:99])
    plot.decision_regions(model, points, labels, ax=ax)
    assert sum(len(cloud.get_offsets()) for cloud in clouds(ax)) == len(points)
    assert legend(ax) == ["False", "True"]
    assert len(svg(ax)) < 2_000_000


def test_coefficient_path(ax):
    path = logistic_path(X, y, l1_ratio=1, Cs=6)
    assert plot.coefficient_path(path, class_names={1: "one"}, ax=ax) is ax
    assert ax.get_xscale() == "log"
    assert_allclose(ax.lines[0].get_xdata(), path.Cs)
    drawn = np.reshape([line.get_ydata() for line in ax.lines], (4, 3, 6))
    assert_allclose(drawn.T, path.coefs)
    assert legend(ax) == ["x0", "x1", "x2", "x3", "class: 0", "class: one", "class: 2"]


@pytest.mark.parametrize(("target", "sign"), [(None, 1), (True, 1), (False, -1)])
def test_small_weights_go_unnamed(target, sign, ax):
    path = logistic_path(X, y == 1, l1_ratio=0, Cs=5)
    plot.coefficient_path(path, target=target, max_features=1, ax=ax)
    top = np.abs(path.coefs).max(axis=(0, 1)).argmax()
    assert legend(ax) == [f"x{top}", "3 more"]
    assert_allclose(ax.lines[0].get_ydata(), sign * path.coefs[:, 0, top])
    (grey,) = ax.collections
    assert isinstance(grey, LineCollection)
    assert len(grey.get_segments()) == 3


@pytest.mark.parametrize("ratios", [{}, {"l1_ratios": [0, 1]}])
@pytest.mark.parametrize("legacy", [True, False])
def test_path_of_a_cross_validated_model(legacy, ratios, ax):
    options = {"Cs": [1, 0.1, 10], "cv": 2, **ratios}
    new = LogisticRegressionCV(use_legacy_attributes=False, **options).fit(X, y)
    model = LogisticRegressionCV(use_legacy_attributes=legacy, **options).fit(X, y)
    plot.coefficient_path(to_sklearn(make_pipeline(model)), target=2, ax=ax)
    expected = new.coefs_paths_[:, int(new.l1_ratio_), [1, 0, 2], 2, :4].mean(axis=0)
    assert_allclose([line.get_ydata() for line in ax.lines[:4]], expected.T)
    assert legend(ax)[-1] == f"chosen C = {new.C_:g}"


@pytest.mark.parametrize("name", plot.__all__)
def test_signatures_can_be_inspected(name):
    assert "ax" in inspect.signature(getattr(plot, name)).parameters


def test_users_text_stays_literal():
    frame, labels = pd.DataFrame(X, columns=AWKWARD), np.array(AWKWARD)[y]
    two = frame.iloc[:, 1:3]
    axes = [Figure().subplots() for _ in range(3)]
    plot.scores(PCA().fit(frame), frame, labels, loadings=True, ax=axes[0])
    model = LogisticRegression().fit(two, labels)
    plot.decision_regions(model, two, labels, resolution=30, ax=axes[1])
    plot.coefficient_path(logistic_path(frame, labels, l1_ratio=1, Cs=3), ax=axes[2])
    for ax, names in zip(axes, [AWKWARD, AWKWARD[:3], AWKWARD], strict=True):
        drawn = svg(ax)
        assert all(f">{name}</text>" in drawn for name in names)
    axes[0].legend()
    assert all(f"{name}</text>" in svg(axes[0]) for name in AWKWARD[:3])


def test_without_matplotlib_the_error_says_what_to_install(monkeypatch):
    monkeypatch.setitem(sys.modules, "matplotlib", None)
    with pytest.raises(ImportError, match="pip install matplotlib"):
        plot.explained_variance(PCA().fit(X))


def test_bad_input_is_refused_before_a_figure_is_made():
    pca, wide = PCA(2).fit(X), LogisticRegression().fit(X, y)
    two, path = X[:, :2], logistic_path(X, y, l1_ratio=0, Cs=2)
    model, regions = LogisticRegression().fit(two, y), plot.decision_regions
    figures = plt.get_fignums()
    for error, message, call in [
        (NotFittedError, "not fitted", lambda: plot.explained_variance(PCA())),
        (TypeError, "Expected a PCA", lambda: plot.explained_variance(wide)),
        (ValueError, "below 1", lambda: plot.scores(PCA(1).fit(X), X)),
        (ValueError, "150 labels", lambda: plot.scores(pca, X, y[1:])),
        (ValueError, "loadings", lambda: plot.scores(pca, X, loadings=-1)),
        (ValueError, "1 names", lambda: plot.scores(pca, X, y, class_names=["a"])),
        (ValueError, "two features", lambda: regions(wide, X, y)),
        (ValueError, "labels like", lambda: regions(model, two, y.astype(str))),
        (ValueError, "infinity", lambda: regions(model, two * np.inf, y)),
        (ValueError, "continuous", lambda: regions(Ridge().fit(two, y), two, y)),
        (NotFittedError, "not fitted", lambda: regions(LogisticRegression(), two, y)),
        (ValueError, "target", lambda: plot.coefficient_path(path, target=7)),
        (TypeError, "logistic_path", lambda: plot.coefficient_path(wide)),
    ]:
        with pytest.raises(error, match=message):
            call()
    assert plt.get_fignums() == figures
