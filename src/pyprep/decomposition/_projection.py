"""What fitted decompositions do with their components."""

from typing import Any

import numpy as np
from sklearn.base import TransformerMixin

from pyprep._dense import times_transposed
from pyprep._estimator import Estimator
from pyprep._fusion import MappedTable
from pyprep._input import as_table, read
from pyprep._runtime import core
from pyprep._summaries import Axes
from pyprep._table import Table
from pyprep._types import FLOAT32, FLOAT64, AffineMap, Array, Data


class Projection(Estimator, TransformerMixin):
    """A linear map onto `components_`."""

    components_: Array

    def _forward_map(self) -> AffineMap:
        return None, self.components_, None, None, None

    def _inverse_map(self) -> AffineMap:
        return None, np.transpose(self.components_), None, None, None

    def _dtype_for(self, table: Table) -> np.dtype[Any]:
        single = table.dtype == FLOAT32 == getattr(self.components_, "dtype", FLOAT64)
        return FLOAT32 if single else FLOAT64

    def _project(self, table: Table) -> Any:
        return table.apply([self._forward_map()], self._dtype_for(table))

    def _foldable(self) -> bool:
        return True

    def _defer(self, X: Data) -> Table:
        """`transform`, left for the next step to apply together with its own map."""
        self._require("components_")
        table = read(self, X)
        return MappedTable(table, self._forward_map(), self._dtype_for(table))

    def transform(self, X: Data) -> Any:
        """Project X onto the components, giving shape (n_samples, n_components)."""
        self._require("components_")
        return self._project(read(self, X))

    def inverse_transform(self, X: Data) -> Any:
        """The points in the space of the features that have these scores."""
        self._require("components_")
        table = as_table(X)
        if table.cols != len(self.components_):
            raise ValueError(
                f"X has {table.cols} columns, but {type(self).__name__} has "
                f"{len(self.components_)} components."
            )
        return table.apply([self._inverse_map()], self._dtype_for(table))


class PrincipalProjection(Projection):
    """A projection of centred data, with the probabilistic model of PCA."""

    whiten: bool
    mean_: Array

    def _axes_attributes(
        self, axes: Axes, weight: float, rank: int, dtype: np.dtype[Any]
    ) -> dict[str, Any]:
        """`weight` is the number of rows, and `rank` the most components they can have."""
        root = np.sqrt(weight - 1 if weight > 1 else 1)
        singular, left_out = axes.singular_values, rank - len(axes.singular_values)
        deviations = singular / root
        with np.errstate(over="ignore", under="ignore"):
            variance = (deviations * deviations).astype(dtype, copy=False)
            noise = (axes.rest_norm / root) ** 2 / left_out if left_out > 0 else 0.0
            ratio = (singular / (axes.total_norm or 1)) ** 2
            return {
                "components_": axes.components.astype(dtype, copy=False),
                "explained_variance_": variance,
                "explained_variance_ratio_": ratio.astype(dtype, copy=False),
                "singular_values_": singular.astype(dtype, copy=False),
                "noise_variance_": dtype.type(noise),
                # The variances may have overflowed; these have not.
                "_whitening": _infinite_for_zero(deviations),
                "_whitening_for": variance.tobytes(),
            }

    def _whitening_divisor(self) -> Array:
        variance = np.asarray(self.explained_variance_)
        if self.__dict__.get("_whitening_for") == variance.tobytes():
            return np.asarray(self._whitening)
        return _infinite_for_zero(np.sqrt(variance))

    def _forward_map(self) -> AffineMap:
        divisor = self._whitening_divisor() if self.whiten else None
        return self.mean_, self.components_, divisor, None, None

    def _inverse_map(self) -> AffineMap:
        matrix = np.transpose(self.components_)
        if self.whiten:
            matrix = matrix * np.nan_to_num(self._whitening_divisor(), posinf=0)
        return None, matrix, None, None, self.mean_

    def _model_variances(self) -> tuple[Array, float]:
        """The model's variance along each component, and in every other direction."""
        self._require("components_")
        noise = float(self.noise_variance_)
        return np.maximum(np.asarray(self.explained_variance_, FLOAT64), noise), noise

    def _spectral_matrix(self, along: Array, across: float) -> Array:
        axes = np.transpose(self.components_)
        core.require_memory(len(axes), len(axes), 1.5, "a covariance matrix")
        matrix = times_transposed(axes * (along - across), axes)
        matrix.flat[:: len(matrix) + 1] += across
        return matrix.astype(np.result_type(axes, FLOAT32), copy=False)

    def get_covariance(self) -> Array:
        """The covariance of the model: the components, plus equal noise elsewhere."""
        return self._spectral_matrix(*self._model_variances())

    def get_precision(self) -> Array:
        """The inverse of `get_covariance()`; its pseudo-inverse if it is singular."""
        along, across = self._model_variances()
        return self._spectral_matrix(
            1 / _infinite_for_zero(along), 1 / (across or np.inf)
        )


def _infinite_for_zero(values: Array) -> Array:
    """Divisors that send a direction without variance to zero."""
    return np.where(values > 0, values, np.inf)
