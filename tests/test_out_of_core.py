"""A memory map several times larger than the process's heap may be."""

import sys

import numpy as np
import pytest
from isolation import cap_heap, isolated
from numpy.testing import assert_allclose

from pyprep.decomposition import PCA, IncrementalPCA
from pyprep.linear_model import LogisticRegression
from pyprep.pipeline import make_pipeline
from pyprep.preprocessing import MaxAbsScaler, MinMaxScaler, StandardScaler

pytestmark = [
    pytest.mark.no_asan,
    pytest.mark.skipif(sys.platform != "linux", reason="needs Linux's RLIMIT_DATA"),
]

# The file repeats one block, so a fit to it equals a weighted fit to the block.
BLOCK_ROWS, COLS, REPEATS = 5000, 200, 160


def block():
    rng = np.random.default_rng(0)
    X = rng.normal(size=(BLOCK_ROWS, COLS)) + 100
    X[:, :6] += rng.normal(size=(BLOCK_ROWS, 3)).repeat(2, axis=1) * [3, 3, 2, 2, 1, 1]
    return X, X[:, 0] - X[:, 2] + 5 * rng.normal(size=BLOCK_ROWS) > 0


def results(X, y, C):
    fused = make_pipeline(StandardScaler(), PCA(3), LogisticRegression(C=C, tol=1e-6))
    return {
        "standard": StandardScaler().fit(X).scale_,
        "min-max": MinMaxScaler().fit(X).data_range_,
        "max-abs": MaxAbsScaler().fit(X).scale_,
        "pca": PCA(3).fit_transform(X)[-BLOCK_ROWS:].copy(),
        "incremental": IncrementalPCA(3).fit(X).components_,
        "l2": LogisticRegression(C=C, tol=1e-8).fit(X, y).coef_,
        "l1": LogisticRegression("l1", C=C, tol=1e-6).fit(X, y).coef_,
        "pipeline": fused.fit(X, y).predict_proba(X)[-BLOCK_ROWS:].copy(),
    }


def stream(path, C):
    X = np.memmap(path, np.float64, "r", shape=(BLOCK_ROWS * REPEATS, COLS))
    y = np.tile(block()[1], REPEATS)
    heap = cap_heap(X.nbytes // 10)
    with pytest.raises(MemoryError):
        np.array(X)
    return heap, results(X, y, C)


def test_memmap_streams_under_a_heap_cap(tmp_path):
    X, y = block()
    path = tmp_path / "table"
    try:
        with path.open("wb") as file:
            for _ in range(REPEATS):
                X.tofile(file)
        threads = {"OMP_NUM_THREADS": "2", "OPENBLAS_NUM_THREADS": "1"}
        heap, streamed = isolated(stream, path, 0.01 / REPEATS, **threads)
    finally:
        path.unlink()
    assert X.nbytes * REPEATS > 3 * heap
    for name, expected in results(X, y, 0.01).items():
        assert_allclose(streamed[name], expected, rtol=0, atol=1e-6, err_msg=name)
