"""Ctrl-C, Python threads, fork and interpreter exit."""

import multiprocessing
import os
import signal
import threading
import time
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import psutil
import pytest
from catalogue import NAMES, assert_identical, estimators, outputs, problem
from isolation import isolated, run_python
from threadpoolctl import threadpool_info, threadpool_limits

from pyprep import linalg
from pyprep.decomposition import PCA, IncrementalPCA
from pyprep.linear_model import Lasso, LogisticRegression, Ridge, logistic_path
from pyprep.preprocessing import StandardScaler

posix_only = pytest.mark.skipif(os.name != "posix", reason="needs signals and fork")


def threaded_job():
    """Uses the pool, in products and in the eigensolver."""
    X, y = problem(2000, 260, 2)
    return outputs(estimators()["Pipeline"].fit(X, y), X)


def thread_limits():
    return {each["filepath"]: each["num_threads"] for each in threadpool_info()}


def windows(rows, cols):
    """A huge table of noise, whose rows overlap in memory."""
    noise = np.random.default_rng(0).normal(size=rows + cols - 1)
    return np.lib.stride_tricks.sliding_window_view(noise, cols)


def long_calls():
    """Each takes far longer than the test allows it."""
    endless = np.broadcast_to(np.arange(8.0), (10**11, 8))
    tall, wide = windows(400_000, 3000), windows(3000, 400_000)
    X, y = problem(3000, 600, 30)
    hashed, labels = problem(3000, 3000, 30, density=0.02)
    slow = {"C": 1e6, "tol": 0, "max_iter": 10**6}
    path = np.logspace(-2, 4, 2000)
    search = estimators()["LogisticRegressionCV"].set_params(alphas=1 / path, n_jobs=2)
    return {
        "moments": lambda: StandardScaler().fit(endless),
        "finiteness": lambda: estimators()["Normalizer"].fit(endless),
        "covariance": lambda: linalg.covariance(tall),
        "tall PCA": lambda: PCA().fit(tall),
        "wide PCA": lambda: PCA(500).fit(wide),
        "sparse PCA": lambda: [PCA(300).fit(hashed) for _ in range(100)],
        "IncrementalPCA": lambda: IncrementalPCA().fit(tall),
        "projection": lambda: linalg.project(
            windows(10**5, 10**6), np.ones((10**6, 2))
        ),
        "L2": lambda: LogisticRegression(**slow).fit(tall, np.arange(len(tall)) % 9),
        "L1": lambda: LogisticRegression(l1_ratio=1, **slow).fit(X, y),
        "sparse path": lambda: logistic_path(hashed, labels, Cs=path[::10], l1_ratio=1),
        "cross-validation": lambda: search.fit(X[:, :100], y),
        "Ridge": lambda: Ridge().fit(tall, tall[:, 0]),
        "Lasso": lambda: Lasso(1e-6).fit(tall, np.sin(np.arange(len(tall)))),
    }


def interrupt_each_call():
    """Processor seconds from Ctrl-C to its exception, which load cannot inflate."""
    signal.signal(signal.SIGINT, signal.default_int_handler)
    expected, limits, delays = threaded_job(), thread_limits(), {}

    def press_ctrl_c(start, pressed):
        while time.process_time() < start + 1:
            time.sleep(0.01)
        pressed.append(time.process_time())
        os.kill(os.getpid(), signal.SIGINT)

    for name, function in long_calls().items():
        pressed = []
        arguments = time.process_time(), pressed
        threading.Thread(target=press_ctrl_c, args=arguments, daemon=True).start()
        with pytest.raises(KeyboardInterrupt):
            function()
        delays[name] = time.process_time() - pressed[0]
        assert thread_limits() == limits, name
        assert_identical(threaded_job(), expected)
    return delays


@posix_only
@pytest.mark.no_asan
def test_ctrl_c_stops_long_calls():
    delays = isolated(interrupt_each_call, OMP_NUM_THREADS="2")
    assert {name: delay for name, delay in delays.items() if delay > 4} == {}


@pytest.mark.parametrize("name", NAMES)
def test_many_threads_share_a_model(name):
    X, y = problem(8000, 20)
    model = estimators()[name].fit(X[:500], y[:500])
    batches = [X[: 1 + 500 * i] for i in range(16)]
    with threadpool_limits(3, user_api="pyprep"), ThreadPoolExecutor(8) as pool:
        results = list(pool.map(lambda batch: outputs(model, batch), batches))
    for batch, result in zip(batches, results, strict=True):
        assert_identical(result, outputs(model, batch))


def test_threads_race_for_incremental_components():
    X = problem(600, 260)[0]
    model = IncrementalPCA(3).partial_fit(X)
    with ThreadPoolExecutor(8) as pool:
        results = list(pool.map(model.transform, [X] * 8))
    assert (np.array(results) == IncrementalPCA(3).partial_fit(X).transform(X)).all()


def threads_added_by_concurrent_fits(callers):
    before = psutil.Process().num_threads()
    expected = threaded_job()
    with ThreadPoolExecutor(callers) as pool:
        for job in [pool.submit(threaded_job) for _ in range(2 * callers)]:
            assert_identical(job.result(), expected)
        return psutil.Process().num_threads() - before


def test_concurrent_fits_share_one_pool():
    assert isolated(threads_added_by_concurrent_fits, 6, OMP_NUM_THREADS="3") <= 6 + 2


def check_child(expected, limits):
    assert thread_limits() == limits
    assert_identical(threaded_job(), expected)


def fork_after_and_during_fits(during):
    expected, limits, done = threaded_job(), thread_limits(), threading.Event()

    def fork():
        child = multiprocessing.get_context("fork").Process(
            target=check_child, args=(expected, limits), daemon=True
        )
        child.start()
        child.join(120)
        code = child.exitcode
        child.kill()
        return code

    # Made here, since a fork during one of NumPy's own products can hang OpenBLAS.
    X, y = problem(2000, 260, 2)

    def keep_fitting():
        while not done.is_set():
            estimators()["Pipeline"].fit(X, y)

    codes = [fork()]
    with ThreadPoolExecutor(2) as pool:
        jobs = [pool.submit(keep_fitting) for _ in range(2)]
        codes += [fork() for _ in range(during)]
        done.set()
        for job in jobs:
            job.result()
    check_child(expected, limits)
    return codes


@posix_only
# AddressSanitizer's own allocator can be left locked in the child of a busy process.
@pytest.mark.parametrize("during", [0, pytest.param(10, marks=pytest.mark.no_asan)])
def test_fork_after_and_during_a_fit(during):
    codes = isolated(fork_after_and_during_fits, during, OMP_NUM_THREADS="3")
    assert codes == [0] * (1 + during)


EXIT_WHILE_FITTING = """
import atexit, threading
from catalogue import estimators, problem

def keep_fitting(name, started):
    while True:
        estimators()[name].fit(X, y)
        started.set()

X, y = problem(2000, 260, 2)
for name in "StandardScaler", "PCA", "L1Logistic", "LogisticRegression":
    started = threading.Event()
    threading.Thread(target=keep_fitting, args=(name, started), daemon=True).start()
    started.wait()
atexit.register(lambda: print(estimators()["PCA"].fit(X).n_components_))
"""


def test_interpreter_exits_while_threads_are_fitting():
    process = run_python("-c", EXIT_WHILE_FITTING, OMP_NUM_THREADS="3")
    assert (process.returncode, process.stdout.strip(), process.stderr) == (
        0,
        b"3",
        b"",
    )
