"""The sweep: every public call on newly drawn inputs, never slower than a peer."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from .calls import (
    covariance_case,
    method_case,
    pipeline,
    predict_case,
    scaler_case,
    split_case,
)
from .case import Case
from .data import SPARSE_LAYOUTS, Table
from .solvers import cross_validation_case, least_squares_case, logistic_case, path_case
from .suite_linear import PREDICTIONS
from .suite_pca import incremental_case, pca_case, truncated_svd_case
from .suite_scalers import SCALERS

_ARRAYS = ("C", "F", "strided")
_DENSE = (*_ARRAYS, "pandas", "polars")
_ANY = (*_DENSE, *SPARSE_LAYOUTS)
_FLOATS = ("float64", "float64", "float32")
_MAX_FRAME_COLUMNS = 500


class _Draw:
    def __init__(self, seed: int) -> None:
        self._rng = np.random.default_rng(seed)

    def one_of(self, choices: Sequence[Any]) -> Any:
        return choices[self._rng.integers(len(choices))]

    def size(self, low: float, high: float) -> int:
        """Draw log-uniformly."""
        return round(low * (max(high, low) / low) ** self._rng.random())

    def table(
        self,
        entries: float,
        layouts: Sequence[str] = _ANY,
        dtypes: Sequence[str] = _FLOATS,
        classes: Sequence[int] = (2,),
        max_columns: int = 20_000,
    ) -> Table:
        """Draw a table from the size of Wine up to about `entries` stored values."""
        layout = self.one_of(layouts)
        if layout in ("pandas", "polars"):
            max_columns = min(max_columns, _MAX_FRAME_COLUMNS)
        if layout in SPARSE_LAYOUTS:
            source, dtypes = "sparse", [d for d in dtypes if d in _FLOATS]
            columns, rows = self.size(200, max_columns), self.size(200, entries / 80)
        else:
            source = self.one_of(("decaying", "decaying", "flat"))
            columns = self.size(3, min(max_columns, entries / 150))
            rows = self.size(150, entries / columns)
        return Table(
            rows,
            columns,
            self.one_of(classes),
            source,
            dtype=self.one_of(dtypes),
            layout=layout,
            seed=self.size(1, 1e9),
        )

    def components(self, table: Table) -> int:
        most = min(table.rows, table.columns) - 1
        return self.size(2, min(most, 50) if table.is_sparse else most)


def sweep(seed: int) -> Iterator[Case]:
    for case in _draw_cases(_Draw(seed)):
        yield replace(case, goal=1)


def _draw_cases(draw: _Draw) -> Iterator[Case]:
    transforms = ("fit", "fit_transform", "transform", "inverse_transform")
    for name in SCALERS:
        layouts = _DENSE if name == "MinMaxScaler" else _ANY
        for method in transforms[1:3] if name == "Normalizer" else transforms:
            table = draw.table(1e7, layouts, (*_FLOATS, "int32"))
            yield scaler_case(name, method, table, 1)
    yield covariance_case(draw.table(5e6, _DENSE, max_columns=1000), 1)
    yield split_case(draw.table(1e7, classes=(2, 5, 10)), 1)
    for method in transforms:
        table = draw.table(4e6)
        yield pca_case(table, draw.components(table), method)
        table = draw.table(2e6)
        yield truncated_svd_case(table, draw.components(table), method)
    for batch in (None, draw.size(50, 1000)):
        # On a flat spectrum scikit-learn is too far off to be the reference.
        table = draw.table(1e6, _DENSE, max_columns=500).but(source="decaying")
        yield incremental_case(table, min(draw.components(table), 20), batch)
    for l1_ratio in (0, 0, 0.5, 1, 1):
        table = draw.table(5e5, classes=(2, 2, 3, 8))
        yield logistic_case(table, draw.size(1, 1e5) / 1e3, l1_ratio)
    for method in PREDICTIONS:
        yield predict_case(method, draw.table(5e6, classes=(2, 3, 10)), 1)
    plain = (*_ARRAYS, *SPARSE_LAYOUTS)
    yield path_case(draw.table(5e5, plain, ("float64",)), 1)
    yield cross_validation_case(draw.table(2e5, plain, ("float64",), (2, 4)), 0, 1)
    for l1_ratio in (0, 0.5, 1):
        yield least_squares_case(draw.table(2e6, plain, classes=(0,)), l1_ratio, 1)
    for method in ("fit", "predict_proba"):
        table = draw.table(4e6, _DENSE, max_columns=100)
        model = pipeline(draw.components(table))
        yield method_case("pipeline", model, method, table, 1, rtol=5e-2)
