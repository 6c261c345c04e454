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
        """`weight` counts the rows, and `rank` the components that they can have."""
        root = np.sqrt(weight - 1 if weight > 1 else 1)
        singular, left_out = axes.singular_values, rank - len(axes.singular_values)
        deviations = singular / root
        with np.errstate(over="ignore", under="ignore"):
            variance = (deviations * deviations).astype(dtype, copy=False)
            noise = axes.rest_norm / root / np.sqrt(left_out) if left_out > 0 else 0.0
            noise_variance = dtype.type(noise * noise)
            ratio = (singular / (axes.total_norm or 1)) ** 2
            return {
                "components_": axes.components.astype(dtype, copy=False),
                "explained_variance_": variance,
                "explained_variance_ratio_": ratio.astype(dtype, copy=False),
                "singular_values_": singular.astype(dtype, copy=False),
                "noise_variance_": noise_variance,
                # The variances may have overflowed; these have not.
                "_whitening": _infinite_for_zero(deviations),
                "_whitening_for": variance.tobytes(),
                "_noise": (float(noise_variance), float(noise)),
            }

    def _set_mean(self, mean: Array, dtype: np.dtype[Any]) -> None:
        self.mean_ = mean.astype(dtype)
        # Rounding a mean that is large beside the spread would shift every score.
        self._exact_mean = None if dtype == FLOAT64 else mean.copy()
        self._exact_mean_for = b"" if dtype == FLOAT64 else self.mean_.tobytes()

    def _center(self) -> Array:
        exact: Array | None = self.__dict__.get("_exact_mean")
        if exact is None or self._exact_mean_for != np.asarray(self.mean_).tobytes():
            return self.mean_
        return exact

    def _whitening_divisor(self) -> Array:
        variance = np.asarray(self.explained_variance_)
        if self.__dict__.get("_whitening_for") == variance.tobytes():
            return np.asarray(self._whitening)
        return _infinite_for_zero(np.sqrt(variance))

    def _deviations(self) -> Array:
        divisor = self._whitening_divisor()
        return np.where(divisor == np.inf, 0, divisor)

    def _forward_map(self) -> AffineMap:
        divisor = self._whitening_divisor() if self.whiten else None
        return self._center(), self.components_, divisor, None, None

    def _inverse_map(self) -> AffineMap:
        matrix = np.transpose(self.components_)
        if self.whiten:
            matrix = matrix * self._deviations()
        # Naming the centre of the scores says that the mean cancels nothing in them.
        return np.zeros(len(self.components_)), matrix, None, None, self._center()

    def _model_deviations(self) -> tuple[Array, float]:
        """The model's deviation along each component, and in every other direction."""
        self._require("components_")
        if np.shape(self.explained_variance_) != (len(self.components_),):
            raise ValueError("explained_variance_ needs one value for each component.")
        variance, noise = self.__dict__.get("_noise", (0.0, 0.0))
        if variance != self.noise_variance_:
            noise = float(np.sqrt(self.noise_variance_))
        return np.maximum(self._deviations(), noise, dtype=FLOAT64), noise

    def _spectral_matrix(self, along: Array, across: float) -> Array:
        """The square of the symmetric matrix that has these eigenvalues."""
        axes, floor = np.transpose(self.components_), across * across
        core.require_memory(len(axes), len(axes), 1.5, "a covariance matrix")
        matrix = times_transposed(axes * (along * along - floor), axes)
        matrix.flat[:: len(matrix) + 1] += floor
        return matrix.astype(np.result_type(axes, FLOAT32), copy=False)

    def get_covariance(self) -> Array:
        """The covariance of the model: the components, plus equal noise elsewhere."""
        return self._spectral_matrix(*self._model_deviations())

    def get_precision(self) -> Array:
        """The inverse of `get_covariance()`; its pseudo-inverse if it is singular."""
        along, across = self._model_deviations()
        return self._spectral_matrix(
            1 / _infinite_for_zero(along), 1 / (across or np.inf)
        )


def _infinite_for_zero(values: Array) -> Array:
    """Divisors that send a direction without variance to zero."""
    return np.where(values > 0, values, np.inf)
