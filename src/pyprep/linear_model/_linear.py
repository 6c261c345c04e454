"""Prediction from `coef_` and `intercept_`."""

from collections.abc import Callable
from typing import Any

import numpy as np

from pyprep._estimator import Estimator
from pyprep._input import read
from pyprep._table import Table
from pyprep._types import FLOAT32, FLOAT64, Array, Data


def only_column(scores: Array) -> Array:
    return scores[:, 0] if scores.shape[1] == 1 else scores


class LinearModel(Estimator):
    coef_: Any
    intercept_: Any

    def _dense_coef(self) -> Array:
        coef = self.coef_
        if type(coef) is np.ndarray:
            return coef
        return np.asarray(coef.toarray() if hasattr(coef, "toarray") else coef)

    def _read(self, X: Data) -> Table:
        self._require("coef_")
        return read(self, X)

    def _respond(
        self,
        table: Table,
        response: int,
        finish: Callable[[Array], Array] | None = None,
    ) -> Any:
        coef = self._dense_coef()
        dtype = FLOAT32 if table.dtype == FLOAT32 == coef.dtype else FLOAT64
        maps = [(None, coef, None, None, self.intercept_)]
        return table.apply(maps, dtype, response, finish)
