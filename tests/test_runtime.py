"""Thread counts, thread limits and instruction sets."""

from concurrent.futures import ThreadPoolExecutor

import joblib
import numpy as np
import psutil
import pytest
from catalogue import (
    NAMES,
    SPARSE_NAMES,
    assert_close,
    assert_identical,
    attributes,
    estimators,
    outputs,
    problem,
)
from isolation import isolated, run_python
from threadpoolctl import threadpool_info, threadpool_limits

import pyprep
from pyprep import _memory, _runtime, linalg

PROBLEMS = {
    "tall": lambda: problem(30_000, 20, 2),
    "multinomial": lambda: problem(6000, 40, 5),
    "eigensolver": lambda: problem(1200, 260, 2),
    "wide": lambda: problem(150, 2500, 3),
    "sparse": lambda: problem(8000, 400, 3, density=0.08),
}


def fit_everything(shape, dtype=np.float64):
    X, y = PROBLEMS[shape]()
    X = X.astype(dtype)
    for name, model in estimators().items():
        skipped = shape == "wide" and name == "EmpiricalCovariance"
        if name in (SPARSE_NAMES if shape == "sparse" else NAMES) and not skipped:
            yield name, model.fit(X, y), X


def everything_computed(shape, dtype):
    return {
        f"{name}.{key}": value
        for name, model, X in fit_everything(shape, dtype)
        for key, value in (attributes(model) | outputs(model, X)).items()
    }


@pytest.mark.parametrize("dtype", [np.float64, np.float32])
@pytest.mark.parametrize("shape", PROBLEMS)
def test_bits_do_not_depend_on_the_thread_count(shape, dtype):
    with threadpool_limits(1):
        expected = everything_computed(shape, dtype)
    for threads in (2, 3, 5) if dtype is np.float64 else (3,):
        with threadpool_limits(threads):
            assert_identical(everything_computed(shape, dtype), expected)


def test_runtime_info():
    info = pyprep.runtime_info()
    assert info["isa"] in _runtime.usable_isas()
    assert (info["pyprep"], info["numpy"]) == (pyprep.__version__, np.__version__)
    assert info["eigen"].startswith("3.")


def thread_limit():
    return pyprep.runtime_info()["threads"]


def test_threadpoolctl_limits_the_pool():
    before = thread_limit()
    with threadpool_limits(before + 1, user_api="pyprep"):
        assert thread_limit() == before + 1
        with threadpool_limits(1):
            assert thread_limit() == 1
        (entry,) = [each for each in threadpool_info() if each["user_api"] == "pyprep"]
        assert entry["num_threads"] == before + 1
    assert thread_limit() == before


@pytest.mark.parametrize(
    ("value", "expected"), [("3", 3), ("5,2", 5), ("0", 7), ("", 7), ("many", 7)]
)
def test_default_thread_count(monkeypatch, value, expected):
    monkeypatch.setattr(joblib, "cpu_count", lambda: 7)
    monkeypatch.setenv("OMP_NUM_THREADS", value)
    assert _runtime._default_threads() == expected


def threads_started_by_a_fit():
    X, y = PROBLEMS["tall"]()
    before = psutil.Process().num_threads()
    estimators()["Pipeline"].fit(X, y)
    return thread_limit(), psutil.Process().num_threads() - before


@pytest.mark.parametrize("limit", [1, 3])
def test_omp_num_threads_limits_the_pool(limit):
    counts = isolated(threads_started_by_a_fit, OMP_NUM_THREADS=str(limit))
    assert counts == (limit, limit - 1)  # The caller does a share.


def in_joblib_workers():
    return joblib.Parallel(2)([joblib.delayed(threads_started_by_a_fit)()] * 2)


def test_joblib_workers_share_the_cores():
    share = max(joblib.cpu_count() // 2, 1)
    for limit, started in isolated(in_joblib_workers):
        assert started < limit == share


def test_overlapping_eigendecompositions_agree():
    matrix = linalg.covariance(PROBLEMS["eigensolver"]()[0])
    with ThreadPoolExecutor(4) as pool:
        values = [pair[0] for pair in pool.map(linalg.eigh, [matrix] * 12)]
    assert (np.array(values) == values[0]).all()


def predictions():
    return pyprep.runtime_info()["isa"], {
        f"{shape}.{name}.{method}": values
        for shape in PROBLEMS
        for name, model, X in fit_everything(shape)
        for method, values in outputs(model, X[:50]).items()
    }


@pytest.fixture(scope="module")
def own_predictions():
    return predictions()[1]


@pytest.mark.parametrize("isa", _runtime.usable_isas())
def test_instruction_sets_agree(isa, own_predictions):
    used, results = isolated(predictions, PYPREP_ISA=isa)
    assert used == isa
    assert_close(results, own_predictions, 1e-6)


def test_unknown_instruction_set():
    process = run_python(
        "-c", "import pyprep; pyprep.runtime_info()", PYPREP_ISA="avx9"
    )
    message = process.stderr.decode().splitlines()[-1]
    assert message.startswith("ImportError: PYPREP_ISA='avx9'")
    assert all(isa in message for isa in _runtime.usable_isas())


def test_instruction_set_beyond_the_processor(monkeypatch):
    monkeypatch.setattr(_runtime._cpu, "level", lambda: 1)
    monkeypatch.setenv("PYPREP_ISA", "x86-64-v3")
    with pytest.raises(ImportError, match="processor"):
        _runtime._choose_isa()


@pytest.mark.parametrize(("limit", "room"), [("1000", [450]), ("max", [])])
def test_container_limit_counts_the_file_cache_as_free(
    monkeypatch, tmp_path, limit, room
):
    files = {
        "memory.max": limit,
        "memory.current": "800",
        "memory.stat": "a 1\nfile 250",
    }
    for name, text in files.items():
        (tmp_path / name).write_text(text + "\n")
    layout = (tmp_path, *_memory._CGROUP_FILES[0][1:])
    monkeypatch.setattr(_memory, "_CGROUP_FILES", [layout])
    assert _memory._container_room() == room
