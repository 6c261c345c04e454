"""Models stored in any format so far load, and predict what they did then."""

import io
import pickle

import numpy as np
import pytest
from catalogue import NAMES, assert_close, call, estimators, outputs, problem
from numpy.testing import assert_allclose, assert_equal
from sklearn.base import clone
from stored_models import ROOT

from pyprep import _estimator

STORED = sorted(ROOT.glob("*/*.pkl"))
stored = pytest.mark.parametrize(
    "path", STORED, ids=lambda p: f"{p.parent.name}-{p.stem}"
)


class PublicUnpickler(pickle.Unpickler):
    """Refuses private names, which may move. NumPy keeps its own loadable."""

    def find_class(self, module, name):
        private = "._" in f"{module}.{name}" and not module.startswith("numpy.")
        assert not private, f"{module}.{name}"
        return super().find_class(module, name)


def load(content):
    return PublicUnpickler(io.BytesIO(content)).load()


def arrays(path):
    with np.load(path.with_name("expected.npz")) as file:
        return dict(file)


def test_current_format_is_stored():
    folder = ROOT / f"format{_estimator.FORMAT_VERSION}"
    assert {path.stem for path in folder.glob("*.pkl")} == set(NAMES)


@stored
def test_stored_model_predicts_as_before(path):
    model, saved = load(path.read_bytes()), arrays(path)
    prefix = f"{path.stem}."
    expected = {
        k.removeprefix(prefix): v for k, v in saved.items() if k.startswith(prefix)
    }
    assert expected
    actual = {method: call(model, method, saved["X"][:8]) for method in expected}
    assert_close(actual, expected, 1e-12)


@stored
def test_stored_model_goes_on_learning(path):
    model, saved = load(path.read_bytes()), arrays(path)
    X, y = saved["X"], saved["y"]
    if hasattr(model, "partial_fit"):
        expected = clone(model).fit(np.vstack([X, 2 * X + 1]))
        model.partial_fit(2 * X + 1)
    else:
        expected = clone(model).fit(2 * X + 1, y)
        model.fit(2 * X + 1, y)
    assert_close(outputs(model, X), outputs(expected, X), 1e-12)


def test_format_1_gains_alpha_and_keeps_its_shapes():
    plain = load((ROOT / "format1" / "LogisticRegression.pkl").read_bytes())
    assert (plain.alpha, plain.C) == (1, 0.1)
    path = ROOT / "format1" / "defaults" / "LogisticRegressionCV.pkl"
    model = load(path.read_bytes())
    assert model.C_.shape == (3,)
    assert_allclose(model.alphas_, np.logspace(4, -4, 10))
    assert_allclose(model.alpha_ * model.C_, 1)
    refitted = clone(model).fit(*problem())
    for name in "Cs_", "C_", "alpha_", "l1_ratios_", "l1_ratio_", "scores_":
        assert_equal(getattr(refitted, name), getattr(model, name))


@pytest.mark.parametrize("name", NAMES)
def test_new_pickles_use_public_names(name):
    X, y = problem()
    model = estimators()[name].fit(X, y)
    assert_close(outputs(load(pickle.dumps(model)), X), outputs(model, X), 0)


@pytest.mark.parametrize("name", NAMES)
def test_later_format_is_refused(monkeypatch, name):
    with monkeypatch.context() as patch:
        patch.setattr(_estimator, "FORMAT_VERSION", _estimator.FORMAT_VERSION + 1)
        content = pickle.dumps(estimators()[name])
    with pytest.raises(ValueError, match="later pyprep"):
        pickle.loads(content)
