"""Suites for whole jobs: their time, their memory, and their run on Dask."""

import functools
from collections.abc import Callable, Iterator
from dataclasses import replace
from typing import Any

import numpy as np

from .calls import estimator, method_case, pipeline, scaler_case, split
from .case import Call, Case, Options, Peer, Prepare
from .data import FASHION, FLIGHTS_RAW, LEUKEMIA_RAW, NEWS, WINE, Data, Table
from .libraries import OURS, Library
from .solvers import logistic_case


def _job(call: str, table: Table, goal: float, job: Callable[..., float]) -> Case:
    """Time a job with every library's defaults; the scores must agree to 3%."""

    def prepare(library: Library, data: Data, options: Options) -> Call:
        return lambda: job(library, data)

    return Case(call, table, prepare, lambda score, _: [score], goal, rtol=0.03)


def _fit_and_score(model: Any, library: Library, data: Data) -> float:
    X_train, X_test, y_train, y_test = split(library, data)
    return model.fit(X_train, y_train).score(X_test, y_test)


def _main_job(components: int, library: Library, data: Data) -> float:
    return _fit_and_score(pipeline(components)(library, {}), library, data)


def _grid_search(library: Library, data: Data) -> float:
    grid = {"pca__n_components": [10, 20], "logisticregression__C": [0.01, 1]}
    search = library.GridSearchCV(pipeline(2)(library, {}), grid, cv=3)
    return search.fit(data.X, data.y).best_score_


def _gene_selection(library: Library, data: Data) -> float:
    from sklearn.feature_selection import SelectFromModel

    solver = {} if library.name == OURS else {"solver": "liblinear", "random_state": 0}
    model = library.make_pipeline(
        library.StandardScaler(),
        SelectFromModel(library.LogisticRegression(l1_ratio=1, C=0.1, **solver)),
        library.LogisticRegression(),
    )
    return library.cross_val_score(model, data.X, data.y, scoring="roc_auc").mean()


def _text_classification(library: Library, data: Data) -> float:
    model = library.make_pipeline(
        library.TruncatedSVD(100, random_state=0),
        library.Normalizer(),
        library.LogisticRegression(),
    )
    return _fit_and_score(model, library, data)


def jobs() -> Iterator[Case]:
    tall = Table(300_000, 40)
    for table, components, goal in (
        (WINE, 2, 2),
        (tall, 10, 4),
        (FLIGHTS_RAW, 20, 4),
        (FASHION.but(rows=30_000, label="fashion 30000"), 50, 3),
    ):
        job = functools.partial(_main_job, components)
        yield _job(f"split, scale, PCA({components}), fit, score", table, goal, job)
    for table in (tall, FLIGHTS_RAW):
        for method in ("predict", "predict_proba"):
            yield method_case(
                "pipeline", pipeline(20), method, table, 5, rtol=1e-2, fit_rows=100_000
            )
    flights = FLIGHTS_RAW.but(rows=100_000, label="flights 100000 raw")
    yield _job("grid search", flights, 2, _grid_search)
    yield _job("gene selection in cross-validation", LEUKEMIA_RAW, 2, _gene_selection)
    yield _job("text classification", NEWS, 2, _text_classification)


def memory() -> Iterator[Case]:
    table = Table(1_000_000, 50)  # 400 MB.
    yield scaler_case("StandardScaler", "fit", table, 0.05)
    yield method_case("PCA(3)", estimator("PCA", n_components=3), "fit", table, 0.05)
    for title, model, goal in (
        ("LogisticRegression", estimator("LogisticRegression"), 0.25),
        ("pipeline with PCA(3)", pipeline(3), 0.3),
    ):
        yield method_case(title, model, "fit", table, goal, rtol=5e-2)
    wide, model = Table(100_000, 500), estimator("LogisticRegression")
    yield method_case("LogisticRegression", model, "fit", wide, 0.25, rtol=5e-2)


@functools.cache
def _cluster(workers: int) -> Any:
    from dask.distributed import Client

    return Client(
        n_workers=workers,
        threads_per_worker=1,
        host="127.0.0.1",
        dashboard_address=None,
    )


def _on_cluster(prepare: Prepare) -> Prepare:
    """Hand a case its data as Dask arrays that already lie on the workers."""

    def prepare_on_cluster(library: Library, data: Data, options: Options) -> Call:
        import dask.array as da
        from dask.distributed import wait

        client = _cluster(library.threads)

        def spread(array: Any) -> Any:
            parts = np.array_split(array, 4 * library.threads)
            futures = client.scatter(parts, hash=False)
            chunks = [
                da.from_delayed(future, part.shape, part.dtype)
                for future, part in zip(futures, parts, strict=True)
            ]
            return da.concatenate(chunks).persist()

        X, y = spread(data.X), spread(data.y)
        wait([X, y])
        call = prepare(library, Data(X, y), options)

        def finished_call() -> Any:
            result = call()
            if isinstance(result, da.Array):
                # Nothing stays on the workers, where a repeat would find it.
                return result.map_blocks(lambda block: block[:100].copy()).compute()
            return result

        return finished_call

    return prepare_on_cluster


def dask() -> Iterator[Case]:
    def peer(variant: str = "", tol: float | None = None, **options: Any) -> Peer:
        checked = variant != "randomized"
        return Peer("dask-ml", variant, options, tol, checked=checked, clustered=True)

    table = Table(500_000, 40)
    svd = [peer(name, svd_solver=name) for name in ("full", "randomized")]
    descent = [peer(s, 1e-4, solver=s) for s in ("newton", "lbfgs", "admm")]
    pca = estimator("PCA", n_components=5)
    for case, peers in (
        (scaler_case("StandardScaler", "fit", table, 2), [peer()]),
        (scaler_case("StandardScaler", "transform", table, 2), [peer()]),
        (scaler_case("MinMaxScaler", "fit", table, 2), [peer()]),
        (method_case("PCA(5)", pca, "fit", table, 2), svd),
        (method_case("PCA(5)", pca, "transform", table, 2), svd[:1]),
        (logistic_case(table, 1, 0, goal=2), descent),
    ):
        prepare = _on_cluster(case.prepare)
        yield replace(case, prepare=prepare, peers=peers, defaults=None)
