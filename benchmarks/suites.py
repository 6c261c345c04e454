"""The suites by name."""

import functools

from .case import Case
from .suite_jobs import dask, jobs, memory
from .suite_linear import logistic, paths
from .suite_pca import pca
from .suite_scalers import scalers, small
from .suite_sweep import sweep

SUITES = {
    suite.__name__: suite
    for suite in (scalers, small, pca, logistic, paths, jobs, memory, dask)
}


@functools.cache
def cases(suite: str, seed: int) -> dict[str, Case]:
    """Return a suite's cases by name; every process builds the same ones."""
    found = sweep(seed) if suite == "sweep" else SUITES[suite]()
    return {str(case): case for case in found}
