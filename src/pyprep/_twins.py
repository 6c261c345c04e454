"""Which of pyprep's names stand in for which of scikit-learn's."""

import functools
import importlib
from typing import Any, NamedTuple

SHARED_MODULES = (
    "covariance",
    "decomposition",
    "linear_model",
    "model_selection",
    "pipeline",
    "preprocessing",
)


class Twin(NamedTuple):
    module: str  # scikit-learn's public module.
    name: str
    theirs: Any
    ours: Any


@functools.cache
def twins() -> tuple[Twin, ...]:
    found = []
    for module in SHARED_MODULES:
        ours = importlib.import_module(f"pyprep.{module}")
        theirs = importlib.import_module(f"sklearn.{module}")
        found += [
            Twin(theirs.__name__, name, getattr(theirs, name), getattr(ours, name))
            for name in ours.__all__
            if name in theirs.__all__
        ]
    return tuple(found)
