"""Names and modules that pyprep lacks are scikit-learn's."""

import importlib
import pickle
import subprocess
import sys

import pytest
import sklearn

import pyprep


@pytest.mark.parametrize(
    "name", ["metrics", "metrics.pairwise", "datasets", "base", "utils.validation"]
)
def test_a_missing_module_is_scikit_learns_own(name):
    module = importlib.import_module(f"pyprep.{name}")
    assert module is importlib.import_module(f"sklearn.{name}")
    assert module.__name__ == module.__spec__.name == f"sklearn.{name}"


def test_missing_names_resolve():
    from pyprep.metrics import accuracy_score

    from pyprep import clone
    from pyprep.model_selection import GridSearchCV, train_test_split

    assert clone is sklearn.clone
    assert pyprep.config_context is sklearn.config_context
    assert GridSearchCV is sklearn.model_selection.GridSearchCV
    assert train_test_split is not sklearn.model_selection.train_test_split
    assert b"pyprep" not in pickle.dumps(accuracy_score)
    assert {"clone", "metrics", "plot", "to_sklearn"} <= set(dir(pyprep))


@pytest.mark.parametrize("name", ["nothing", "metrics.nothing", "tests", "_loss"])
def test_unknown_names_fail_under_their_own_name(name):
    with pytest.raises(ModuleNotFoundError, match=f"pyprep.{name}"):
        importlib.import_module(f"pyprep.{name}")
    assert not hasattr(pyprep, name)


def test_submodules_load_on_first_use():
    code = """
import sys, pyprep
heavy = "pyprep.decomposition pyprep.plot sklearn.linear_model matplotlib dask".split()
assert not set(heavy) & set(sys.modules)
assert pyprep.decomposition.PCA.__module__ == "pyprep.decomposition"
assert pyprep.svm.SVC.__module__.startswith("sklearn.")
assert pyprep.linalg.eigh and pyprep.plot.scores and "matplotlib" not in sys.modules
from pyprep.experimental import enable_halving_search_cv
from pyprep.model_selection import HalvingGridSearchCV
import pyprep.metrics.cluster
assert pyprep.metrics.cluster is sys.modules["sklearn.metrics.cluster"]
"""
    subprocess.run([sys.executable, "-W", "error", "-c", code], check=True)
