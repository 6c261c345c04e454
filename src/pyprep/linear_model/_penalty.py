"""The ways to spell a logistic model's penalty."""

from typing import Any, Self

import numpy as np

from pyprep._solver import warn_caller
from pyprep._types import Array


class Caseless(str):
    """Keeps the user's spelling, and compares equal to it in any letter case.

    `clone` requires that a parameter come back as it went in, and `SelectFromModel`
    that `penalty == "l1"`.
    """

    __slots__ = ()

    def __eq__(self, other: object) -> bool:
        return isinstance(other, str) and self.lower() == other.lower()

    def __ne__(self, other: object) -> bool:
        return not self == other

    def __hash__(self) -> int:
        return hash(self.lower())

    def __deepcopy__(self, memo: object) -> Self:
        return self

    def __reduce_ex__(self, protocol: object) -> tuple[Any, ...]:
        return str, (str(self),)


class PenaltyParameter:
    """An attribute that makes a string with capitals `Caseless`."""

    def __get__(self, instance: Any, owner: type | None = None) -> Any:
        if instance is None:
            return self
        if "penalty" not in instance.__dict__:
            raise AttributeError("penalty")
        return instance.__dict__["penalty"]

    def __set__(self, instance: Any, value: Any) -> None:
        capitals = type(value) in (str, np.str_) and value != value.lower()
        instance.__dict__["penalty"] = Caseless(value) if capitals else value


def is_unset(value: Any) -> bool:
    """Whether this is one of scikit-learn's markers for a parameter left alone."""
    return isinstance(value, str) and value in ("deprecated", "warn")


def inverse(strength: Any) -> Any:
    """C from alpha, or alpha from C."""
    with np.errstate(divide="ignore", over="ignore"):
        return np.divide(1.0, strength)


def read_C(alpha: float, C: Any) -> float:
    """The inverse strength of the penalty, from whichever of the two is set."""
    if is_unset(C) or C == 1:
        return float(inverse(float(alpha)))
    if alpha != 1:
        raise ValueError(
            f"Set either 'alpha' or its inverse 'C', but not both; got {alpha=}, {C=}."
        )
    return float(C)


def is_unpenalized(penalty: str | None) -> bool:
    return penalty is None or penalty == "none"


def warn_ratio_ignored(name: str, value: Any, penalty: str | None) -> None:
    warn_caller(
        f"Inconsistent values: penalty={penalty} with {name}={value}. The {name} "
        f"parameter is only used when penalty is 'elasticnet'. Got (penalty={penalty})",
    )


def l1_share(penalty: str | None, l1_ratio: float | None) -> float:
    """The share of the penalty that is L1. A named penalty wins over `l1_ratio`."""
    if penalty == "elasticnet" and l1_ratio is None:
        raise ValueError("l1_ratio must be specified when penalty is elasticnet.")
    if penalty in ("deprecated", "elasticnet"):
        return float(l1_ratio or 0)
    share = float(penalty == "l1")
    if l1_ratio and l1_ratio != share:
        warn_ratio_ignored("l1_ratio", l1_ratio, penalty)
    return share


def strengths(Cs: Any, l1_ratio: float) -> Array:
    """The penalty's multipliers (l1, l2), for a loss that is not multiplied by C."""
    inverse = 1 / np.maximum(np.asarray(Cs, dtype=np.float64), 1e-300)
    return np.multiply.outer(inverse, (l1_ratio, 1 - l1_ratio))
