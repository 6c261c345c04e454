"""scikit-learn's checks of the estimator API, for every estimator of pyprep."""

import warnings

import numpy as np
import pytest
import sklearn
from sklearn.base import clone, is_classifier
from sklearn.exceptions import InconsistentVersionWarning
from sklearn.pipeline import make_pipeline
from sklearn.utils import estimator_checks

from pyprep import covariance, decomposition, linear_model, preprocessing

TRANSFORMERS = [
    preprocessing.StandardScaler(),
    preprocessing.StandardScaler(with_mean=False),
    preprocessing.MinMaxScaler(),
    preprocessing.MaxAbsScaler(),
    preprocessing.Normalizer(),
    decomposition.PCA(),
    decomposition.IncrementalPCA(),
    decomposition.TruncatedSVD(n_components=1),
]
ESTIMATORS = [
    *TRANSFORMERS,
    covariance.EmpiricalCovariance(),
    linear_model.LogisticRegression(),
    linear_model.LogisticRegression(l1_ratio=0.5),
    linear_model.LogisticRegressionCV(
        Cs=3,
        cv=3,
        l1_ratios=(0.0,),
        scoring="neg_log_loss",
        use_legacy_attributes=False,
    ),
    linear_model.Ridge(),
    linear_model.Lasso(),
    linear_model.ElasticNet(),
]


def expected_failures(estimator):
    if isinstance(estimator, linear_model.Ridge):
        reason = "n_iter_ is None after a direct solve, as in scikit-learn"
        return {"check_non_transformer_estimators_n_iter": reason}
    return {}


# One check cross-validates on five rows.
@pytest.mark.filterwarnings("ignore:The least populated class in y")
@estimator_checks.parametrize_with_checks(
    ESTIMATORS, expected_failed_checks=expected_failures
)
def test_estimator_api(estimator, check):
    if is_classifier(estimator) and "weight_equivalence" in check.func.__name__:
        # It compares scores to 1e-7, and the default tol bounds only the objective.
        estimator = clone(estimator).set_params(tol=1e-12)
    check(estimator)


@pytest.mark.parametrize("estimator", ESTIMATORS, ids=repr)
@pytest.mark.parametrize(
    "check",
    [
        estimator_checks.check_dataframe_column_names_consistency,
        estimator_checks.check_param_validation,
    ],
)
def test_names_and_parameters(estimator, check):
    check(type(estimator).__name__, clone(estimator))


@pytest.mark.parametrize("transformer", TRANSFORMERS, ids=repr)
@pytest.mark.parametrize(
    "check",
    [
        estimator_checks.check_get_feature_names_out_error,
        estimator_checks.check_transformer_get_feature_names_out,
        estimator_checks.check_transformer_get_feature_names_out_pandas,
        estimator_checks.check_set_output_transform,
        estimator_checks.check_set_output_transform_pandas,
        estimator_checks.check_global_output_transform_pandas,
        estimator_checks.check_set_output_transform_polars,
        estimator_checks.check_global_set_output_transform_polars,
    ],
)
def test_output_names_and_containers(transformer, check):
    with warnings.catch_warnings():
        # These checks fit on a frame and transform an array, and the reverse.
        warnings.filterwarnings("ignore", "X (has|does not have valid) feature names")
        check(type(transformer).__name__, clone(transformer))


def test_state_from_another_scikit_learn_version_warns():
    state = sklearn.preprocessing.MaxAbsScaler().fit([[2.0]]).__getstate__()
    scaler = preprocessing.MaxAbsScaler()
    scaler.__setstate__(state)
    with pytest.warns(InconsistentVersionWarning, match=r"1\.0\.2"):
        scaler.__setstate__(state | {"_sklearn_version": "1.0.2"})
    assert not hasattr(scaler, "_sklearn_version")
    assert scaler.transform([[1.0]]).tolist() == [[0.5]]


def requests_of(estimator):
    serialized = estimator.get_metadata_routing()._serialize()
    own = serialized.get("$self_request", serialized)
    return {(method, name) for method, names in own.items() for name in names}


@pytest.mark.parametrize("estimator", ESTIMATORS, ids=repr)
def test_metadata_requests_are_those_of_scikit_learn(estimator):
    parent = next(
        kind
        for kind in type(estimator).__mro__
        if kind.__module__.startswith("sklearn.")
        and kind.__name__ == type(estimator).__name__
    )
    added = {("fit", "sample_weight")} if parent.__name__ == "PCA" else set()
    with sklearn.config_context(enable_metadata_routing=True):
        assert requests_of(estimator) == requests_of(parent()) | added


def test_weights_are_routed_through_a_pipeline():
    rng = np.random.default_rng(0)
    X, counts = rng.normal(size=(60, 4)), rng.integers(0, 4, size=60)
    steps = preprocessing.StandardScaler(), decomposition.PCA(2)
    repeated = clone(make_pipeline(*steps)).fit(X.repeat(counts, 0))
    with sklearn.config_context(enable_metadata_routing=True):
        asking = [step.set_fit_request(sample_weight=True) for step in steps]
        scores = make_pipeline(*asking).fit_transform(X, sample_weight=counts)
    np.testing.assert_allclose(scores, repeated.transform(X), rtol=0, atol=1e-12)
