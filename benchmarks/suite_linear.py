"""Suites for the linear models: single logistic fits, and paths."""

from collections.abc import Iterator

from .calls import predict_case
from .case import Case
from .data import (
    FASHION,
    FLIGHTS,
    FLIGHTS_RAW,
    LETTER,
    LEUKEMIA,
    NEWS,
    NEWS_BINARY,
    SHIRTS,
    Table,
    sparse_table,
)
from .solvers import cross_validation_case, least_squares_case, logistic_case, path_case

PREDICTIONS = (
    "predict",
    "predict_proba",
    "predict_log_proba",
    "decision_function",
    "score",
)


def logistic() -> Iterator[Case]:
    raw_shirts = SHIRTS.but(
        rows=3000, held_out=9000, standardised=False, label="shirts 3000 raw"
    )
    fashion = FASHION.but(rows=20_000, standardised=True, label="fashion 20000")
    for table, C, l1_ratio in (
        (FLIGHTS, 1, 0),
        (FLIGHTS_RAW, 1, 0),
        (FLIGHTS, 0.01, 1),
        (SHIRTS, 1, 0),
        (SHIRTS, 0.05, 1),
        (LEUKEMIA, 1, 0),
        (LEUKEMIA, 1, 1),
        (NEWS_BINARY, 10, 0),
        (NEWS_BINARY, 10, 1),
        (LETTER, 1, 0),
        (LETTER, 0.1, 1),
        (fashion, 0.01, 0),
        (NEWS, 1, 0),
        (raw_shirts, 1, 0),
        (Table(500_000, 5), 1, 0),
        (Table(20_000, 100), 1e4, 0),
        (Table(20_000, 100), 1e-4, 0),
        (Table(50_000, 60, dtype="float32", layout="F"), 1, 0),
        (Table(10_000, 128, source="flat", dtype="float32"), 1, 0),
        (Table(20_000, 300, source="flat"), 1, 0),
        (Table(20_000, 1000, source="flat"), 1, 0),
        (Table(2000, 5000, source="flat"), 1, 0),
        (Table(10_000, 50), 0.05, 0.5),
        (Table(300, 5000, source="flat"), 0.2, 1),
        (Table(10_000, 40, classes=5), 1, 0),
        (Table(2000, 60, classes=4, source="flat"), 0.1, 1),
        (sparse_table(10_000, 20_000), 1, 1),
        (sparse_table(5000, 10_000, classes=6), 10, 0),
    ):
        yield logistic_case(table, C, l1_ratio)
    for method in PREDICTIONS:
        yield predict_case(method, Table(300_000, 40), 2)
    for method in PREDICTIONS[:2]:
        yield predict_case(method, Table(100_000, 100, classes=10), 2)
    yield predict_case("predict_proba", sparse_table(50_000, 20_000), 2)


def paths() -> Iterator[Case]:
    tall, wide = Table(10_000, 50), Table(200, 5000, source="flat")
    for table in (tall, wide, LEUKEMIA, sparse_table(5000, 10_000)):
        yield path_case(table, 2)
    for table, l1_ratio in (
        (tall, 0),
        (Table(3000, 30, classes=4), 0),
        (Table(5000, 100, source="flat"), 1),
    ):
        yield cross_validation_case(table, l1_ratio, 5)
    for table in (
        Table(100_000, 100),
        Table(500, 10_000),
        sparse_table(20_000, 20_000),
    ):
        for l1_ratio in (1, 0.5, 0):
            yield least_squares_case(table.but(classes=0), l1_ratio, 2)
