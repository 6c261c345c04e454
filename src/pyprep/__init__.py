"""Scaling, covariance, PCA and linear models: scikit-learn's estimators on a C++ core."""

from pyprep._runtime import runtime_info
from pyprep._version import __version__

__all__ = ["__version__", "runtime_info"]
