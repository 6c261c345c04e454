"""The Wine and Iris figures of Raschka, "Python Machine Learning"."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from sklearn.datasets import load_iris, load_wine
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline

from pyprep import linalg
from pyprep.decomposition import PCA
from pyprep.linear_model import LogisticRegression
from pyprep.model_selection import train_test_split
from pyprep.preprocessing import MinMaxScaler, StandardScaler


def assert_printed(actual, expected):
    assert_allclose(actual, expected, rtol=0, atol=5e-9)


@pytest.fixture(scope="module")
def wine():
    X, y = load_wine(return_X_y=True)
    return train_test_split(X, y, test_size=0.3, stratify=y, random_state=0)


def test_wine_split(wine):
    X_train, _, y_train, _ = wine
    assert X_train[0, :3].tolist() == [13.62, 4.95, 2.35]
    assert y_train[:8].tolist() == [2, 0, 0, 0, 2, 1, 1, 2]


def test_wine_pca_step_by_step_and_by_estimator(wine):
    Z = StandardScaler().fit_transform(wine[0])
    values, vectors = linalg.eigh(linalg.covariance(Z))
    pca = PCA().fit(Z)
    for variances, ratios, scores in [
        (values, values / values.sum(), linalg.project(Z, vectors)),
        (pca.explained_variance_, pca.explained_variance_ratio_, pca.transform(Z)),
    ]:
        assert_printed(variances[:3], [4.84274532, 2.41602459, 1.54845825])
        assert_printed(variances[-1], 0.10754642)
        assert_printed(ratios[:2], [0.36951469, 0.18434927])
        assert_printed(np.abs(scores[0, :2]), [2.38299011, 0.45458499])


def test_wine_accuracy_on_two_components(wine):
    X_train, X_test, y_train, y_test = wine
    model = make_pipeline(StandardScaler(), PCA(2), LogisticRegression())
    assert (model.fit(X_train, y_train).predict(X_test) == y_test).sum() == 50
    assert len(y_test) == 54


def test_wine_grid_search(wine):
    model = make_pipeline(StandardScaler(), PCA(), LogisticRegression())
    search = GridSearchCV(model, {"pca__n_components": [1, 2]}, cv=3)
    assert search.fit(wine[0], wine[2]).score(wine[1], wine[3]) == 50 / 54


def test_iris_scalers():
    X = load_iris().data
    assert_printed(
        StandardScaler().fit_transform(X)[0],
        [-0.90068117, 1.01900435, -1.34022653, -1.3154443],
    )
    assert_printed(
        MinMaxScaler().fit_transform(X)[-1],
        [0.44444444, 0.41666667, 0.69491525, 0.70833333],
    )
