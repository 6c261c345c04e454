"""Summaries of a table. Those of different rows merge into that of all of them."""

from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, NamedTuple, Self

import numpy as np

from pyprep._runtime import core
from pyprep._types import Array, CoreTable, Summary

if TYPE_CHECKING:
    from pyprep._table import Table


class Moments:
    """Statistics of each column, with NaN left out; `stats/moments.h` defines them."""

    __slots__ = (
        "array",
        "deviation",
        "max",
        "mean",
        "mean_low",
        "min",
        "missing",
        "weight",
    )

    def __init__(self, array: Array) -> None:
        self.array = array
        (
            self.weight,
            self.mean,
            self.mean_low,
            self.deviation,
            self.min,
            self.max,
            self.missing,
        ) = array.T

    def __reduce__(self) -> tuple[Any, ...]:
        return Moments, (self.array,)

    @classmethod
    def of(
        cls, data: CoreTable, weights: Array | None = None, allow_nan: bool = False
    ) -> Self:
        return cls(core.moments(data, weights, allow_nan))

    def __add__(self, other: Moments) -> Moments:
        return Moments(core.merge_moments(self.array, other.array))

    def norm(self) -> float:
        """The Frobenius norm of the centred table."""
        return float(np.hypot.reduce(self.deviation) * np.sqrt(self.weight[0]))


class Axes(NamedTuple):
    """Principal axes. Norms are those of the table and of what the axes leave."""

    components: Array
    singular_values: Array
    total_norm: float
    rest_norm: float


@dataclass
class Sample:
    """Rows that can be read again, with their moments."""

    data: CoreTable
    rows: int
    moments: Moments
    weights: Array | None = None
    # Cross-products that came with the moments, and whether they are float32 ones.
    products: tuple[Array, bool] | None = None

    @classmethod
    def of(cls, table: Table, weights: Array | None, axes: int, float32: bool) -> Self:
        summary = core.summarize(table.data, weights, axes, float32)
        if not isinstance(summary, tuple):
            return cls(table.data, table.rows, Moments(summary), weights)
        return cls(table.data, table.rows, Moments(summary[0]), weights, summary[1:])

    @property
    def _summary(self) -> Summary:
        array = self.moments.array
        return array if self.products is None else (array, *self.products)

    def axes(self, n_components: int, *, center: bool = True, **options: Any) -> Axes:
        return Axes(
            *core.pca(
                self.data,
                self._summary,
                self.weights,
                center=center,
                n_components=n_components,
                **options,
            )
        )

    def covariance(self, divisor: float, *, center: bool = True) -> Array:
        return core.covariance(self.data, self._summary, center=center, divisor=divisor)

    def factor(self, rank: int, *, center: bool = True) -> Array:
        """At most `rank` rows with the same cross-products, or the closest such."""
        if rank >= min(self.rows, len(self.moments.mean)):
            return core.scatter_factor(
                self.data, self._summary, self.weights, center=center
            )
        axes = self.axes(rank, center=center)
        factor: Array = axes.singular_values[:, None] * axes.components
        return factor


def _uncentered(blocks: tuple[Array, ...]) -> Sample:
    rows = np.concatenate(blocks) if len(blocks) > 1 else blocks[0]
    return Sample(rows, len(rows), Moments.of(rows))


@dataclass(frozen=True)
class Scatter:
    """The centred cross-products of rows that cannot be read again.

    They are held as blocks of rows B whose sum of B'B they equal, since the sum itself
    would lose directions of very small variance. New rows are only appended, and are
    factored down to `rank` rows once enough of them wait.
    """

    rows: int
    moments: Moments
    blocks: tuple[Array, ...]
    held: int  # Rows in the blocks.
    rank: int

    @classmethod
    def of(cls, table: Table, rank: int, weights: Array | None = None) -> Self:
        sample = Sample.of(table, weights, rank, False)
        moments = sample.moments
        if not moments.weight.any():
            block = np.zeros((1, table.cols))
        elif table.rows > _capacity(rank, table.cols) or weights is not None:
            block = sample.factor(rank)
        else:
            block = table.centered(moments)
        return cls(table.rows, moments, (block,), len(block), rank)

    def __add__(self, other: Scatter) -> Scatter:
        a, b = self.moments, other.moments
        moments = a + b
        share = a.weight[0] * (b.weight[0] / moments.weight[0]) if b.weight[0] else 0
        gap = np.sqrt(share) * ((b.mean - a.mean) + (b.mean_low - a.mean_low))
        merged = Scatter(
            self.rows + other.rows,
            moments,
            (*self.blocks, *other.blocks, gap[None]),
            self.held + other.held + 1,
            self.rank,
        )
        full = merged.held > _capacity(self.rank, len(gap))
        return merged.compact() if full else merged

    def compact(self) -> Scatter:
        if self.held <= self.rank:
            return self
        block = _uncentered(self.blocks).factor(self.rank, center=False)
        return Scatter(self.rows, self.moments, (block,), len(block), self.rank)

    def _stacked(self, center: bool) -> Sample:
        mean = np.sqrt(self.moments.weight[0]) * self.moments.mean[None]
        return _uncentered(self.blocks if center else (*self.blocks, mean))

    def axes(self, n_components: int, *, center: bool = True, **options: Any) -> Axes:
        options["float32"] = False
        axes = self._stacked(center).axes(n_components, center=False, **options)
        if center and self.rank < len(self.moments.mean):
            # A sketch has dropped some variance, which the moments still know of.
            total = self.moments.norm()
            dropped = total * np.sqrt(max(1 - (axes.total_norm / (total or 1)) ** 2, 0))
            rest = np.hypot(axes.rest_norm, dropped if dropped > 1e-7 * total else 0)
            return axes._replace(total_norm=total, rest_norm=float(rest))
        return axes

    def covariance(self, divisor: float, *, center: bool = True) -> Array:
        return self._stacked(center).covariance(divisor, center=False)


def _capacity(rank: int, cols: int) -> int:
    """How many rows may wait: enough to repay factoring them, or up to 32 MB."""
    rank = min(rank, cols)
    return rank + max(rank, min(4_000_000 // cols, 8 * rank + 500))
