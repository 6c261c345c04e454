"""Scalers and normalisers. Other names resolve to `sklearn.preprocessing`."""

from pyprep._sklearn import publish
from pyprep.preprocessing._normalize import Normalizer, normalize
from pyprep.preprocessing._range import MaxAbsScaler, MinMaxScaler, minmax_scale
from pyprep.preprocessing._standard import StandardScaler, scale

__all__ = [
    "MaxAbsScaler",
    "MinMaxScaler",
    "Normalizer",
    "StandardScaler",
    "minmax_scale",
    "normalize",
    "scale",
]
publish(globals(), __all__)
