"""Dask collections as tables. Dask is optional, so import this only on meeting one."""

from pyprep._dask._labels import accuracy
from pyprep._dask._table import DaskTable

__all__ = ["DaskTable", "accuracy"]
