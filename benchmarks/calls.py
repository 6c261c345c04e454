"""Cases for calls that are spelled alike in every library, checked by a digest."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
from scipy import sparse

from .case import SKLEARN_ONLY, WITH_INTELEX, Call, Case, Options, Peer
from .data import Data, Table
from .libraries import OURS, Library

Model = Callable[[Library, Options], Any]

_FITTED = ("explained_variance_", "covariance_", "scale_", "coef_")


def estimator(name: str, **parameters: Any) -> Model:
    return lambda library, options: getattr(library, name)(**parameters, **options)


def pipeline(components: int, *, classify: bool = True) -> Model:
    """Return the main job's model: scaler, PCA and logistic regression."""

    def build(library: Library, options: Options) -> Any:
        steps = [library.StandardScaler(), library.PCA(components, random_state=0)]
        if classify:
            steps.append(library.LogisticRegression())
        return library.make_pipeline(*steps)

    return build


def digest(result: Any, data: Data | None = None) -> list[float]:
    """Return the size and norm of an output, or of a model's main attribute."""
    if isinstance(result, list):
        return [number for part in result for number in digest(part)]
    if hasattr(result, "steps"):
        result = result[-1]
    if hasattr(result, "fit"):
        result = next(getattr(result, a) for a in _FITTED if hasattr(result, a))
    values = np.asarray(result.data if sparse.issparse(result) else result)
    values = values.ravel(order="K")
    return [values.size, np.einsum("i,i", values, values, dtype=float) ** 0.5]


def method_case(
    title: str,
    model: Model,
    method: str,
    table: Table,
    goal: float,
    peers: Sequence[Peer] = WITH_INTELEX,
    *,
    rtol: float = 0,
    one_row: bool = False,
    fit_rows: int | None = None,
) -> Case:
    """Time one method. Unless it fits, the model is first fitted on `fit_rows`."""

    def prepare(library: Library, data: Data, options: Options) -> Call:
        X, y = data.X, data.y
        if method.startswith("fit"):
            return lambda: getattr(model(library, options), method)(X, y)
        fitted = model(library, options).fit(X[:fit_rows], y[:fit_rows])
        if method == "inverse_transform":
            X = fitted.transform(X)
        bound = getattr(fitted, method)
        if method == "score":
            return lambda: bound(X, y)
        if one_row:
            X = X[:1]
        return lambda: bound(X)

    call = f"{title}.{method}" + (" one row" if one_row else "")
    rtol = max(rtol, 1e-2 if table.dtype == "float32" else 1e-6)
    return Case(call, table, prepare, digest, goal, peers, rtol)


def scaler_case(name: str, method: str, table: Table, goal: float, **kw: Any) -> Case:
    uncentred = name == "StandardScaler" and table.is_sparse
    model = estimator(name, **({"with_mean": False} if uncentred else {}))
    peers = WITH_INTELEX if name == "MaxAbsScaler" else SKLEARN_ONLY  # Its only scaler.
    return method_case(name, model, method, table, goal, peers, **kw)


def covariance_case(table: Table, goal: float) -> Case:
    name = "EmpiricalCovariance"
    return method_case(name, estimator(name), "fit", table, goal)


def predict_case(method: str, table: Table, goal: float, **kw: Any) -> Case:
    """Time a method of a logistic model that every library fits to the optimum."""

    def model(library: Library, options: Options) -> Any:
        tight = {} if library.name == OURS else {"solver": "newton-cg", "tol": 1e-7}
        return library.LogisticRegression(C=0.1, **tight)

    kw = {"rtol": 5e-3, "fit_rows": 2000, **kw}
    return method_case("LogisticRegression", model, method, table, goal, **kw)


def split_case(table: Table, goal: float) -> Case:
    def prepare(library: Library, data: Data, options: Options) -> Call:
        return lambda: split(library, data)

    return Case("stratified split", table, prepare, digest, goal, rtol=1e-9)


def split(library: Library, data: Data) -> Any:
    return library.train_test_split(
        data.X, data.y, test_size=0.3, stratify=data.y, random_state=0
    )
