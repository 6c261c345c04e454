"""Running and scoring the folds of a cross-validation."""

import threading
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from typing import Any

import numpy as np
from sklearn import config_context, get_config
from sklearn.metrics import get_scorer

from pyprep import _sklearn
from pyprep._runtime import core
from pyprep._types import CLASS_INDEX, FLOAT64, LOG_PROBABILITIES, Array
from pyprep.linear_model._logistic import LogisticRegression
from pyprep.linear_model._path import Labelled

# Above this many values one fit keeps all threads busy, and one copy of X is enough.
_MOST_VALUES_SIDE_BY_SIDE = 8_000_000


def run_folds[Result](
    task: Callable[[int], Result], count: int, data: Labelled, n_jobs: int | None
) -> list[Result]:
    """Call task(0) .. task(count - 1). The core's pool serves either tasks or fits."""
    table = data.table
    values = table.rows * table.cols if table.sparse is None else table.sparse.nnz
    threads = min(
        core.thread_count(), count, n_jobs if n_jobs and n_jobs > 0 else count
    )
    if threads == 1 or values > _MOST_VALUES_SIDE_BY_SIDE:
        return [task(i) for i in range(count)]
    config, cancelled = get_config(), threading.Event()

    def run(i: int) -> Result:
        # The tasks of a last, incomplete round may borrow the idle threads.
        core.enter_worker(i < count - count % threads, cancelled.is_set)
        try:
            with config_context(**config):
                return task(i)
        finally:
            core.enter_worker(False, None)

    with ThreadPoolExecutor(threads) as pool:
        try:
            return list(pool.map(run, range(count)))
        finally:
            cancelled.set()


def score_models(
    models: Array,
    Cs: Array,
    l1_ratio: float,
    data: Labelled,
    rows: Array,
    scoring: Any,
    params: dict[str, Any],
) -> Array:
    """The score of each model on the given rows. `params` are already cut to them."""
    weights = params.get("sample_weight")
    if len(rows) == 0 or (weights is not None and not np.any(weights)):
        raise ValueError("A fold has no test rows with a positive weight.")
    table, codes, classes = data.table.take(rows), data.codes[rows], data.classes
    maps = [(None, model[:, :-1], None, None, model[:, -1]) for model in models]
    if scoring in ("accuracy", "neg_log_loss") and params.keys() <= {"sample_weight"}:
        # The usual scores, without a millisecond of checks for each model.
        def by_row(step: Any) -> Any:
            if scoring == "accuracy":
                return table.apply([step], FLOAT64, CLASS_INDEX) == codes
            logs = table.apply([step], FLOAT64, LOG_PROBABILITIES)
            floor = np.log(np.finfo(np.float64).eps)  # Where log_loss clips.
            return np.maximum(logs[np.arange(len(codes)), codes], floor)

        return np.array([np.average(by_row(step), weights=weights) for step in maps])

    scorer = _sklearn.scorer_for_classes(get_scorer(scoring), classes)
    X, y, scores = table.to_array(), classes[codes], []
    for C, (_, coef, _, _, intercept) in zip(Cs, maps, strict=True):
        model = LogisticRegression(C=C, l1_ratio=l1_ratio)
        model.n_features_in_ = table.cols
        model.classes_, model.coef_, model.intercept_ = classes, coef, intercept
        scores.append(scorer(model, X, y, **params))
    return np.array(scores)
