"""What each compiled module, `_core_<instruction set>`, exports."""

from collections.abc import Callable, Sequence
from typing import Any

from pyprep._solver import Options
from pyprep._types import AffineMap, Array, CoreTable, Summary

_Path = tuple[Array, list[tuple[str, int, float, float]], float]

eigen_version: str
compiler: str

def connect(*, main_thread: int, available_memory: Callable[[], float]) -> None: ...
def thread_count() -> int: ...
def set_thread_count(count: int) -> None: ...
def enter_worker(serial: bool, cancelled: Callable[[], bool] | None) -> None: ...
def require_memory(rows: int, cols: int, copies: float, purpose: str) -> None: ...
def check_sparse(x: CoreTable) -> bool: ...
def check_finite(x: CoreTable, allow_nan: bool) -> None: ...
def moments(x: CoreTable, weights: Array | None, allow_nan: bool) -> Array: ...
def summarize(
    x: CoreTable, weights: Array | None, axes: int, float32: bool
) -> Summary: ...
def merge_moments(first: Array, second: Array) -> Array: ...
def take_runs(array: Array, starts: Array, ends: Array) -> Array: ...
def other_format(x: CoreTable) -> tuple[Array, Array, Array]: ...
def log_determinant(a: Any) -> float: ...
def take_rows(array: Array, rows: Array) -> Array: ...
def apply(
    x: CoreTable, maps: list[AffineMap], response: int, float32: bool
) -> Array: ...
def rescale(
    x: CoreTable,
    map: AffineMap,
    float32: bool,
    clip: Sequence[float] | None,
    out: Array | None,
) -> Array: ...
def normalize(
    x: CoreTable, norm: str, float32: bool, out: Array | None
) -> tuple[Array, Array]: ...
def pca(
    x: CoreTable,
    moments: Summary,
    weights: Array | None,
    *,
    center: bool,
    n_components: int,
    fraction: float = ...,
    column_scale: Array | None = ...,
    float32: bool = ...,
    method: str = ...,
) -> tuple[Array, Array, float, float]: ...
def covariance(
    x: CoreTable, moments: Summary, *, center: bool, divisor: float
) -> Array: ...
def scatter_factor(
    x: CoreTable, moments: Summary, weights: Array | None, *, center: bool
) -> Array: ...
def eigh(a: Any, k: int) -> tuple[Array, Array]: ...
def pseudo_inverse(a: Any) -> Array: ...
def fit_path(
    x: CoreTable,
    moments: Array,
    y: Array,
    weights: Array | None,
    classes: int,
    options: Options,
) -> _Path: ...
def evaluate_rows(
    x: CoreTable,
    moments: Array,
    y: Array,
    weights: Array | None,
    classes: int,
    options: Options,
    scale: Array,
    point: Array,
) -> Array: ...
def fit_remote_path(
    rows: int,
    some_rows: CoreTable,
    moments: Array,
    class_weights: Array,
    options: Options,
    evaluate: Callable[[Array, Array, Array], Array],
) -> _Path: ...
def ridge(
    x: CoreTable,
    moments: Array,
    y: Array,
    weights: Array | None,
    *,
    center: bool,
    alphas: Array,
) -> Array: ...
