"""Unchanged scikit-learn code runs on pyprep."""

import copy
import importlib
import io
import pickle
import pkgutil
import subprocess
import sys

import joblib
import numpy as np
import pytest
import sklearn
from numpy.testing import assert_allclose
from sklearn.datasets import load_iris

import pyprep
from pyprep._twins import twins

X, y = load_iris(return_X_y=True)
CLASSES = [twin for twin in twins() if isinstance(twin.theirs, type)]


@pytest.fixture
def patched():
    pyprep.patch_sklearn()
    yield
    pyprep.unpatch_sklearn()


def python(*args, cwd):
    command = [sys.executable, *args]
    return subprocess.run(command, cwd=cwd, capture_output=True, text=True, timeout=300)


def package(value):
    return (value if isinstance(value, type) else type(value)).__module__.split(".")[0]


def fitted_by_sklearn(twin):
    options = {
        "LogisticRegression": {"max_iter": 1000},
        "LogisticRegressionCV": {
            "alphas": [100, 10],
            "scoring": "accuracy",
        },
        "PCA": {"whiten": True},
        "IncrementalPCA": {"whiten": True},
        "Pipeline": {
            "steps": [(t.name, t.theirs()) for t in CLASSES if t.name == "PCA"]
        },
    }
    return twin.theirs(**options.get(twin.name, {})).fit(X, y)


def outputs(model):
    methods = "transform", "predict", "predict_proba", "mahalanobis"
    return np.hstack(
        [getattr(model, name)(X).ravel() for name in methods if hasattr(model, name)]
    )


def test_patching_replaces_the_listed_names_and_is_undone():
    assert pyprep.patched_names() == []
    pyprep.unpatch_sklearn()
    pyprep.patch_sklearn()
    pyprep.patch_sklearn()
    try:
        names = pyprep.patched_names()
        found = [pkgutil.resolve_name(name) for name in names]
    finally:
        pyprep.unpatch_sklearn()
    assert {"sklearn.pipeline.Pipeline", "sklearn.preprocessing.scale"} <= set(names)
    assert "sklearn.linear_model.logistic_path" not in names
    assert all(value.__module__.startswith("pyprep.") for value in found)
    for twin in twins():
        module = importlib.import_module(twin.module)
        assert type(module) is type(sys)
        assert getattr(module, twin.name) is twin.theirs
    assert pyprep.patched_names() == []


def test_every_way_to_import_is_patched(patched):
    from sklearn import decomposition
    from sklearn.decomposition import PCA, KernelPCA

    star = {}
    exec("from sklearn.decomposition import *", star)
    assert PCA is decomposition.PCA is star["PCA"] is pyprep.decomposition.PCA
    assert package(KernelPCA) == "sklearn"


def test_replaced_functions_still_check_their_arguments(patched):
    from sklearn.model_selection import train_test_split
    from sklearn.preprocessing import scale

    assert scale([1.0, 3.0]).tolist() == [-1, 1]
    with pytest.raises(ValueError, match="test_size"):
        train_test_split(X, test_size=2.5)


@pytest.mark.parametrize("twin", CLASSES, ids=lambda twin: twin.name)
def test_an_earlier_pickle_runs_on_pyprep(twin, request):
    model = fitted_by_sklearn(twin)
    saved = pickle.dumps(model)
    request.getfixturevalue("patched")
    loaded = pickle.loads(saved)
    assert type(loaded) is twin.ours
    assert_allclose(outputs(loaded), outputs(model), rtol=1e-9, atol=1e-12)
    assert repr(loaded).startswith(twin.name)
    assert_allclose(outputs(pickle.loads(pickle.dumps(loaded))), outputs(loaded))
    if hasattr(model, "partial_fit"):
        loaded.partial_fit(X[:50])
        assert_allclose(outputs(loaded), outputs(model.partial_fit(X[:50])), atol=1e-9)
    assert outputs(sklearn.clone(loaded).fit(X, y)).shape == outputs(model).shape


@pytest.mark.parametrize("twin", CLASSES, ids=lambda twin: twin.name)
def test_an_earlier_model_can_be_saved_while_patched(twin, request):
    model, file = fitted_by_sklearn(twin), io.BytesIO()
    request.getfixturevalue("patched")
    saved = pickle.dumps(model)
    joblib.dump(model, file)
    copies = [copy.copy(model), copy.deepcopy(model)]
    pyprep.unpatch_sklearn()
    assert b"pyprep" not in saved + file.getvalue()
    file.seek(0)
    for other in (*copies, pickle.loads(saved), joblib.load(file)):
        assert type(other) is twin.theirs
        assert_allclose(outputs(other), outputs(model), atol=1e-12)


def test_a_pickle_from_another_version_still_warns(request):
    version = sklearn.__version__.encode()
    saved = pickle.dumps(CLASSES[0].theirs()).replace(version, b"0" * len(version))
    request.getfixturevalue("patched")
    with pytest.warns(sklearn.exceptions.InconsistentVersionWarning):
        pickle.loads(saved)


def internals():
    from sklearn import covariance, ensemble, feature_selection, linear_model, manifold

    logistic = linear_model.LogisticRegression(max_iter=1000)
    stack = ensemble.StackingClassifier([("a", logistic)], cv=2).fit(X / 5, y)
    lasso = linear_model.Lasso(alpha=0.05)
    return [
        covariance.LedoitWolf().fit(X).covariance_,
        covariance.GraphicalLasso().fit(X).covariance_,
        linear_model.LassoCV(alphas=5, cv=2).fit(X, y).coef_,
        linear_model.MultiTaskLasso(0.1).fit(X[:, :2], X[:, 2:]).coef_,
        feature_selection.SelectFromModel(lasso).fit(X, y).get_support(),
        manifold.TSNE(perplexity=5, max_iter=250, method="exact").fit_transform(X[::9]),
        stack.predict(X / 5),
    ]


def test_scikit_learns_own_estimators_are_undisturbed(request):
    before = internals()
    request.getfixturevalue("patched")
    for got, expected in zip(internals(), before, strict=True):
        assert_allclose(got, expected, rtol=1e-9)


def test_a_users_subclass(patched):
    from sklearn.linear_model import LogisticRegression

    class Strong(LogisticRegression):
        def __init__(self, C=0.01):
            super().__init__(C=C)

    expected = LogisticRegression(C=0.01).fit(X, y).coef_
    assert_allclose(sklearn.clone(Strong()).fit(X, y).coef_, expected)


SCRIPT = """
import multiprocessing, pickle, sys
import joblib
from sklearn.datasets import load_iris
from sklearn.decomposition import PCA
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline
from sklearn import linear_model
import neighbour

def imported_at_the_top():
    return PCA.__module__

def imported_inside():
    from sklearn.preprocessing import StandardScaler
    return StandardScaler.__module__, linear_model.Ridge.__module__

if __name__ == "__main__":
    print(sys.argv, neighbour.VALUE)
    X, y = load_iris(return_X_y=True)
    model = make_pipeline(PCA(2), LogisticRegression())
    grid = {"logisticregression__penalty": ["L1", "L2"]}
    search = GridSearchCV(model, grid, cv=2, n_jobs=2, error_score="raise").fit(X, y)
    print(*joblib.Parallel(2)([joblib.delayed(imported_inside)()])[0])
    seen = set()
    for method in "spawn", None:
        with multiprocessing.get_context(method).Pool(1) as pool:
            seen.add(pool.apply(imported_at_the_top))
    print(*seen)
    with open("model.pickle", "wb") as file:
        pickle.dump((search, X, search.predict(X)), file)

    import sklearn.manifold._t_sne as late
    print(late.PCA.__module__)
    sys.exit(7)
"""


def test_a_script_and_its_workers_run_on_pyprep(tmp_path):
    (tmp_path / "job").mkdir()
    (tmp_path / "job" / "script.py").write_text(SCRIPT)
    (tmp_path / "job" / "neighbour.py").write_text("VALUE = 3")
    run = python(
        "-m", "pyprep", "job/script.py", "--list", "-m", "--", "a", cwd=tmp_path
    )
    assert (run.returncode, run.stderr) == (7, "")
    assert run.stdout.splitlines() == [
        "['job/script.py', '--list', '-m', '--', 'a'] 3",
        "pyprep.preprocessing pyprep.linear_model",
        "pyprep.decomposition",
        "sklearn.decomposition._pca",
    ]
    search, data, predicted = pickle.loads((tmp_path / "model.pickle").read_bytes())
    assert package(search.best_estimator_) == "pyprep"
    assert (search.predict(data) == predicted).all()


def test_workers_follow_patching_and_unpatching(tmp_path):
    code = """
import joblib, pyprep
def where():
    from sklearn.decomposition import PCA
    return PCA.__module__.split(".")[0]
for switch in int, pyprep.patch_sklearn, pyprep.unpatch_sklearn:
    switch()
    print(*joblib.Parallel(2)([joblib.delayed(where)()]))
"""
    run = python("-c", code, cwd=tmp_path)
    assert run.stdout.split() == ["sklearn", "pyprep", "sklearn"], run.stderr


def test_a_failing_module_shows_its_own_traceback(tmp_path):
    (tmp_path / "job.py").write_text("import sys\nraise KeyError(sys.argv[1])")
    run = python("-m", "pyprep", "--list", "-m", "job", "why", cwd=tmp_path)
    assert run.returncode == 1
    assert "sklearn.decomposition.PCA" in run.stdout.splitlines()
    assert run.stderr.count("File ") == 1
    assert run.stderr.endswith("KeyError: 'why'\n")


@pytest.mark.parametrize(
    ("args", "message"), [([], "name a script"), (["absent.py"], "'absent.py'")]
)
def test_usage_errors(args, message, monkeypatch, capsys):
    from pyprep.__main__ import main

    monkeypatch.setattr(sys, "argv", ["pyprep", *args])
    with pytest.raises(SystemExit, match="2"):
        main()
    assert message in capsys.readouterr().err
    assert pyprep.patched_names() == []
