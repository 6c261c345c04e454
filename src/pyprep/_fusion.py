"""A table with affine steps still to be applied, which a pipeline passes on unbuilt."""

from collections.abc import Callable
from contextvars import ContextVar
from dataclasses import dataclass
from typing import Any

import numpy as np

from pyprep._summaries import Axes, Moments, Sample, Scatter
from pyprep._table import Table
from pyprep._types import SCORES, AffineMap, Array

# The scalers, by id, whose fit_transform should return a MappedTable.
deferred_scalers: ContextVar[frozenset[int]] = ContextVar(
    "deferred_scalers", default=frozenset()
)


class MappedTable(Table):
    """`base` after `maps`. It can be mapped further, and PCA can be fitted to it."""

    __slots__ = ("base", "known", "maps")

    def __init__(
        self,
        source: Table,
        step: AffineMap,
        dtype: np.dtype[Any],
        known: Moments | None = None,
    ) -> None:
        """`known` are the source's unweighted moments, if they have been taken."""
        self.base: Table = source
        self.maps: list[AffineMap] = [step]
        if type(source) is MappedTable:
            self.base, self.maps = source.base, [*source.maps, step]
        self.known = known
        self.dtype = dtype
        self.cols = source.cols if step[1] is None else len(step[1])
        self.sparse = source.sparse if step[1] is None else None

    def apply(
        self,
        maps: list[AffineMap],
        dtype: np.dtype[Any],
        response: int = SCORES,
        finish: Callable[[Array], Array] | None = None,
    ) -> Any:
        return self.base.apply(self.maps + maps, dtype, response, finish)

    def read_weights(self, weights: Any) -> Any:
        return self.base.read_weights(weights)

    def sample(self, weights: Any, axes: int, float32: bool = False) -> Any:
        (scaling,) = self.maps
        base, known = self.base, self.known
        reusable = known is not None and weights is None and type(base) is Table
        if known is not None and reusable and not known.missing.any():
            return _ScaledSample(Sample(base.data, base.rows, known), scaling)
        return _ScaledSample(base.sample(weights, axes, float32), scaling)


@dataclass
class _ScaledSample:
    """Centring undoes a scaler's shift, so PCA needs only its scale."""

    source: Sample | Scatter
    scaling: AffineMap

    def _part(self, index: int, absent: float) -> Any:
        part = self.scaling[index]
        return absent if part is None else np.asarray(part, dtype=np.float64)

    @property
    def rows(self) -> int:
        return self.source.rows

    @property
    def moments(self) -> Moments:
        """Only the weight and the mean are those of the scaled table."""
        source = self.source.moments
        moments = Moments(source.array.copy())
        centered = (source.mean - self._part(0, 0)) + source.mean_low
        moments.mean[:] = centered / self._part(2, 1) * self._part(3, 1) + self._part(
            4, 0
        )
        return moments

    def axes(self, n_components: int, **options: Any) -> Axes:
        scale = self._part(3, 1) / self._part(2, 1)
        return self.source.axes(n_components, column_scale=scale, **options)
