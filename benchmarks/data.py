"""The benchmarks' inputs: generated or real tables, in any layout."""

import functools
import hashlib
import os
import pickle
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, NamedTuple, Self

import numpy as np
from scipy import sparse

BUILD = Path(__file__).resolve().parent.parent / "build" / "benchmarks"
SPARSE_LAYOUTS = ("csr", "csc")


class Data(NamedTuple):
    """Features and targets, with held-out rows if the table sets some aside."""

    X: Any
    y: Any
    X_test: Any = None
    y_test: Any = None


@dataclass(frozen=True)
class Table:
    """A recipe for `Data`, from which every process gets the same numbers."""

    rows: int
    columns: int
    classes: int = 2  # Zero gives a continuous target.
    source: str = "decaying"  # "decaying", "flat", "sparse", "wine" or a file's stem.
    label: str = ""
    standardised: bool = False
    held_out: int = 0
    dtype: str = "float64"
    layout: str = "C"  # "C", "F", "strided", "pandas", "polars", "csr" or "csc".
    seed: int = 0

    def __str__(self) -> str:
        traits = [self.label or f"{self.rows}x{self.columns}"]
        if self.source == "flat":
            traits.append("flat")
        if self.classes > 2 and not self.label:
            traits.append(f"{self.classes} classes")
        traits += [t for t in (self.dtype, self.layout) if t not in ("float64", "C")]
        return " ".join(traits)

    @property
    def is_generated(self) -> bool:
        return self.source in ("decaying", "flat", "sparse")

    @property
    def is_sparse(self) -> bool:
        return self.layout in SPARSE_LAYOUTS

    def is_available(self, folder: Path | None) -> bool:
        if self.is_generated or self.source == "wine":
            return True
        return folder is not None and (folder / f"{self.source}.npz").exists()

    def but(self, **changes: Any) -> Self:
        return replace(self, **changes)


def sparse_table(rows: int, columns: int, classes: int = 2) -> Table:
    return Table(rows, columns, classes, source="sparse", layout="csr")


WINE = Table(178, 13, 3, "wine", "wine")
FLIGHTS_RAW = Table(327_346, 37, 2, "flights", "flights raw")
FLIGHTS = FLIGHTS_RAW.but(label="flights", standardised=True)
FASHION = Table(60_000, 784, 10, "fashion_mnist", "fashion")
SHIRTS = Table(12_000, 784, 2, "fashion_mnist", "shirts", standardised=True)
LEUKEMIA_RAW = Table(128, 12_625, 2, "leukemia_all", "leukemia raw")
LEUKEMIA = LEUKEMIA_RAW.but(label="leukemia", standardised=True)
NEWS = Table(18_821, 93_838, 20, "news20", "news", layout="csr")
NEWS_BINARY = NEWS.but(classes=2, label="news binary")
LETTER = Table(20_000, 16, 26, "letter", "letter", standardised=True)


@functools.lru_cache(maxsize=1)
def load(table: Table, folder: Path | None) -> Data:
    """Return the table's data in its dtype and layout."""
    X, y = _cached(table.but(dtype="float64", layout="C", label=""), folder)
    n = table.rows
    X_test = _arrange(X[n:], table) if table.held_out else None
    return Data(_arrange(X[:n], table), y[:n], X_test, y[n:])


def miniature(table: Table) -> Data:
    """Return a tiny problem of the same types, to trigger imports and compilers."""
    small = table.but(rows=40 * max(table.classes, 3), columns=12, source="flat")
    X, y = _generate(small)
    return Data(_arrange(X, table), y)


def _cached(table: Table, folder: Path | None) -> tuple[Any, Any]:
    if table.seed:  # Freshly drawn tables would only fill the disk.
        return _prepare(table, folder)
    path = BUILD / "data" / hashlib.sha256(repr(table).encode()).hexdigest()[:16]
    if not path.exists():
        path.parent.mkdir(parents=True, exist_ok=True)
        partial = path.with_suffix(f".{os.getpid()}")
        partial.write_bytes(pickle.dumps(_prepare(table, folder), protocol=5))
        partial.replace(path)
    with path.open("rb") as file:
        return pickle.load(file)


def _prepare(table: Table, folder: Path | None) -> tuple[Any, Any]:
    X, y = _generate(table) if table.is_generated else _read(table, folder)
    if table.standardised:
        spread = X.std(axis=0)
        X = (X - X.mean(axis=0)) / np.where(spread > 0, spread, 1)
    return X, y


def _generate(table: Table) -> tuple[Any, Any]:
    """Draw X, and targets from a noisy linear model on at most 50 columns."""
    rng = np.random.default_rng(table.seed)
    n, p = table.rows, table.columns
    if table.source == "sparse":
        X = _word_frequencies(rng, n, p)
    else:
        X = rng.standard_normal((n, p))
    if table.source == "decaying":
        rank = min(n, p, 200)
        factors = rng.standard_normal((n, rank)) / np.arange(1, rank + 1) ** 0.75
        X *= 0.3
        X += factors @ rng.standard_normal((rank, p))
        X += rng.standard_normal(p)
    used = min(p, 50)
    scores = X[:, :used] @ rng.standard_normal((used, max(table.classes, 1)))
    scores = (scores - scores.mean(axis=0)) / scores.std(axis=0)
    scores = 2 * scores + rng.gumbel(size=scores.shape)
    return X, scores.argmax(axis=1) if table.classes else scores[:, 0]


def _word_frequencies(rng: np.random.Generator, n: int, p: int) -> Any:
    """Return unit-length sparse rows whose columns follow Zipf's law."""
    per_row = min(80, max(2, p // 10))
    columns = ((p + 1) ** rng.random(n * per_row) - 1).astype(np.int32)
    rows = np.repeat(np.arange(n, dtype=np.int32), per_row)
    return _tfidf(sparse.csr_matrix((np.ones(len(rows)), (rows, columns)), (n, p)))


def _tfidf(counts: Any) -> Any:
    from sklearn.feature_extraction.text import TfidfTransformer

    return TfidfTransformer().fit_transform(counts).sorted_indices()


def _read(table: Table, folder: Path | None) -> tuple[Any, Any]:
    if table.source == "wine":
        from sklearn.datasets import load_wine

        return load_wine(return_X_y=True)
    assert folder is not None
    file = np.load(folder / f"{table.source}.npz")
    y = file["y"].astype(np.int64)
    if table.source == "news20":
        parts = file["data"].astype(float), file["indices"], file["indptr"]
        if table.classes == 2:
            y = np.char.startswith(file["classes"], "comp.")[y].astype(np.int64)
        return _tfidf(sparse.csr_matrix(parts, tuple(file["shape"]))), y
    X = file["X"]
    if table.source == "fashion_mnist" and table.classes == 2:
        shirts = np.isin(y, (0, 6))
        X, y = X[shirts], y[shirts] // 6
    kept = table.rows + table.held_out
    X = X[:kept].astype(float)
    if np.isnan(X).any():
        X = np.where(np.isnan(X), np.nanmedian(X, axis=0), X)
    return X, y[:kept]


def _arrange(X: Any, table: Table) -> Any:
    if table.is_sparse:
        return sparse.csr_matrix(X).astype(table.dtype).asformat(table.layout)
    if np.dtype(table.dtype).kind == "i":
        X = np.rint(10 * X)
    if table.layout == "strided":
        return np.repeat(X.astype(table.dtype), 2, axis=1)[:, ::2]
    X = X.astype(table.dtype, order="C" if table.layout == "C" else "F")
    if table.layout in ("C", "F"):
        return X
    names = [f"x{j}" for j in range(X.shape[1])]
    if table.layout == "pandas":
        import pandas as pd

        return pd.DataFrame(X, columns=names)
    import polars as pl

    return pl.DataFrame(X, schema=names, orient="row")
