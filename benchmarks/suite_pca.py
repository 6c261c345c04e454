"""The suite for PCA, TruncatedSVD and IncrementalPCA."""

from collections.abc import Iterator
from dataclasses import replace
from typing import Any

import numpy as np

from .calls import digest, estimator, method_case
from .case import Call, Case, Options, Peer, Work
from .data import FASHION, FLIGHTS, LEUKEMIA_RAW, NEWS, Data, Table, sparse_table
from .libraries import SKLEARN, Library

_MAX_COVARIANCE_ORDER = 2000
_MAX_FULL_SVD_WORK = 2e9  # n * p * min(n, p); above it another solver is faster.


def _least_work(table: Table, components: int | None, method: str) -> list[Work]:
    """Count the products of each direct method. Lanczos has no such fixed count."""
    if table.is_sparse or table.source == "fashion_mnist":  # Pixels use integers.
        return []
    n, p = table.rows, table.columns
    short, item = min(n, p), np.dtype(table.dtype).itemsize
    k = components or short
    fits, projects = method.startswith("fit"), method.endswith("transform")
    gram, projection = fits * n * p * short, 2 * n * p * k
    # Reducing to tridiagonal form, solving that, and transforming back.
    eigen = fits * (14 / 3 if k == short else 0) * short**3
    after = projects * projection + (fits and n < p) * projection
    memory = {
        "read": (fits + projects) * n * p * item,
        "filled": projects * n * k * item,
    }
    if table.dtype == "float32":
        return [Work(**memory, float64=eigen, float32=gram + after)]
    return [
        Work(**memory, float64=gram + eigen + after),
        Work(**memory, float64=fits * 2 * projection + eigen + after, float32=gram),
    ]


def pca_case(table: Table, components: int | None, method: str) -> Case:
    n, p = table.rows, table.columns
    truncated = components is not None and components < min(n, p)
    squared = p <= min(n, _MAX_COVARIANCE_ORDER)
    affordable = n * p * min(n, p) <= _MAX_FULL_SVD_WORK or not (truncated or squared)
    solvers = {
        "covariance_eigh": squared,
        "arpack": truncated and p > 100,
        "full": not table.is_sparse and affordable and n < 10 * p,
        "randomized": truncated and p > 100 and not table.is_sparse,
    }
    peers = [
        Peer(SKLEARN, name, {"svd_solver": name}, checked=name != "randomized")
        for name, able in solvers.items()
        if able
    ]
    if not method.startswith("fit"):
        peers = peers[:1]  # The solver plays no part.
    if squared and not table.is_sparse:
        peers.append(Peer("intelex"))
    model = estimator("PCA", n_components=components, random_state=0)
    case = method_case(f"PCA({components or ''})", model, method, table, 2, peers)
    return replace(case, work=_least_work(table, components, method))


def truncated_svd_case(table: Table, components: int, method: str) -> Case:
    model = estimator("TruncatedSVD", n_components=components, random_state=0)
    peers = [
        Peer(SKLEARN, "arpack", {"algorithm": "arpack"}),
        Peer(SKLEARN, "randomized", checked=False),
    ]
    peers = peers if method.startswith("fit") else peers[:1]
    title = f"TruncatedSVD({components})"
    return method_case(title, model, method, table, 2, peers, rtol=1e-4)


def incremental_case(table: Table, components: int, batch: int | None = None) -> Case:
    """Time `fit`, or `partial_fit` on each batch, up to reading `components_`."""

    def prepare(library: Library, data: Data, options: Options) -> Call:
        def call() -> Any:
            model = library.IncrementalPCA(components)
            if batch is None:
                model.fit(data.X)
            else:
                for start in range(0, table.rows, batch):
                    model.partial_fit(data.X[start : start + batch])
            return [model.components_, model.explained_variance_]

        return call

    how = f"partial_fit by {batch} rows" if batch else "fit"
    call = f"IncrementalPCA({components}).{how}"
    # scikit-learn's answer depends on the batches.
    work = _least_work(table, components, "fit")[:1]  # Its state must be exact.
    return Case(call, table, prepare, digest, 5, rtol=5e-2, work=work)


def pca() -> Iterator[Case]:
    every = ("fit", "fit_transform", "transform")
    fit = every[:1]
    for table, components, methods in (
        (Table(2_000_000, 3), 2, every),
        (Table(300_000, 40), 10, every),
        (Table(300_000, 40, dtype="float32", layout="F"), None, every),
        (Table(50_000, 200), 2, fit),
        (Table(50_000, 200), None, fit),
        (Table(10_000, 1000), 2, fit),
        (Table(10_000, 1000), 50, every),
        (Table(10_000, 1000), None, fit),
        (Table(10_000, 1000, source="flat"), 10, fit),
        (Table(1000, 1000), None, fit),
        (Table(3000, 3000), 10, fit),
        (Table(3000, 3000, source="flat"), 10, fit),
        (Table(500, 10_000), 10, every),
        (Table(500, 10_000), None, fit),
        (Table(100, 100_000), 2, every),
        (Table(100, 100_000), None, fit),
        (sparse_table(20_000, 20_000), 10, every),
        (Table(60_000, 784), 50, fit),
        (FLIGHTS, 10, fit),
        (FASHION, 50, fit),
        (FASHION.but(dtype="float32"), 50, fit),
        (LEUKEMIA_RAW, None, fit),
        (NEWS, 20, fit),
    ):
        for method in methods:
            yield pca_case(table, components, method)
    yield truncated_svd_case(Table(10_000, 1000), 20, "fit")
    for method in every[1:]:
        yield truncated_svd_case(sparse_table(20_000, 20_000), 20, method)
    yield truncated_svd_case(NEWS, 100, "fit_transform")
    yield incremental_case(Table(300_000, 40), 10)
    yield incremental_case(Table(10_000, 500), 20)
    yield incremental_case(Table(10_000, 50), 5, batch=20)
    yield incremental_case(Table(10_000, 500), 20, batch=100)
