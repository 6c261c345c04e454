"""Scaling, covariance, PCA and linear models: scikit-learn's estimators on a C++ core.

Submodules load on first use, and those that pyprep lacks are scikit-learn's.
"""

import importlib
import importlib.util
from typing import Any

import sklearn

from pyprep import _aliases
from pyprep._convert import to_sklearn
from pyprep._patch import patch_sklearn, patched_names, unpatch_sklearn
from pyprep._runtime import runtime_info
from pyprep._version import __version__

__all__ = [
    "__version__",
    "patch_sklearn",
    "patched_names",
    "runtime_info",
    "to_sklearn",
    "unpatch_sklearn",
]

_aliases.install()


def __getattr__(name: str) -> Any:
    if name.isidentifier() and not name.startswith("_"):
        if importlib.util.find_spec(f"{__name__}.{name}"):
            return importlib.import_module(f"{__name__}.{name}")
        if name in sklearn.__all__:
            return getattr(sklearn, name)
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")


def __dir__() -> list[str]:
    return sorted({*__all__, *_aliases.OWN_MODULES, *sklearn.__all__})
