"""Suites for scalers, covariance and splitting, and for the cost of tiny calls."""

from collections.abc import Iterator

from .calls import (
    covariance_case,
    estimator,
    method_case,
    pipeline,
    predict_case,
    scaler_case,
    split_case,
)
from .case import Case
from .data import FLIGHTS_RAW, WINE, Table, sparse_table

SCALERS = ("StandardScaler", "MinMaxScaler", "MaxAbsScaler", "Normalizer")


def scalers() -> Iterator[Case]:
    tall, narrow, wide = Table(300_000, 40), Table(2_000_000, 3), Table(500, 10_000)
    for table in (
        tall,
        tall.but(layout="F"),
        tall.but(dtype="float32"),
        tall.but(layout="pandas"),
        tall.but(layout="polars"),
        narrow,
        narrow.but(dtype="float32", layout="F"),
        wide,
        wide.but(dtype="float32", layout="F"),
        FLIGHTS_RAW,
    ):
        yield scaler_case("StandardScaler", "fit", table, 8)
        yield scaler_case("StandardScaler", "fit_transform", table, 4)
        yield scaler_case("MinMaxScaler", "fit_transform", table, 3)
        yield scaler_case("StandardScaler", "transform", table, 2)
    yield scaler_case("MinMaxScaler", "transform", tall, 2)
    for name in ("MaxAbsScaler", "Normalizer"):
        yield scaler_case(name, "fit_transform", tall, 2)
    for layout in ("csr", "csc"):
        table = sparse_table(50_000, 20_000).but(layout=layout)
        for name in ("StandardScaler", "MaxAbsScaler", "Normalizer"):
            yield scaler_case(name, "fit_transform", table, 2)
    for table in (
        tall,
        tall.but(dtype="float32", layout="F"),
        narrow,
        Table(5000, 500),
    ):
        yield covariance_case(table, 2)
    for table in (tall, tall.but(layout="pandas"), narrow, wide):
        yield split_case(table, 2)


def small() -> Iterator[Case]:
    for name in SCALERS:
        yield scaler_case(name, "transform", WINE, 20, one_row=True)
    for name in ("PCA", "IncrementalPCA", "TruncatedSVD"):
        model = estimator(name, n_components=2)
        rtol = 1e-3  # scikit-learn's IncrementalPCA is approximate.
        yield method_case(name, model, "transform", WINE, 20, rtol=rtol, one_row=True)
    standardised = WINE.but(standardised=True, label="wine standardised")
    for method in ("predict", "predict_proba"):
        yield predict_case(method, standardised, 20, one_row=True)
    for name in ("Lasso", "ElasticNet", "Ridge"):
        model, table = estimator(name, alpha=0.01), Table(200, 10, classes=0)
        yield method_case(name, model, "predict", table, 20, rtol=1e-2, one_row=True)
    frame = WINE.but(layout="pandas")
    for table, goal in ((WINE, 30), (frame, 2)):
        yield method_case(
            "pipeline",
            pipeline(2),
            "predict_proba",
            table,
            goal,
            rtol=1e-2,
            one_row=True,
        )
    for table in (frame, WINE.but(layout="polars")):
        yield scaler_case("StandardScaler", "transform", table, 2, one_row=True)
    yield scaler_case("StandardScaler", "fit", WINE, 5)
    yield method_case("PCA", estimator("PCA", n_components=2), "fit", WINE, 4)
    yield method_case(
        "LogisticRegression",
        estimator("LogisticRegression"),
        "fit",
        standardised,
        3,
        rtol=2e-2,
    )
    yield split_case(WINE, 2)
