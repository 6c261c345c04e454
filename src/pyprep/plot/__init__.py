"""Plots of fitted models, pyprep's or scikit-learn's. They need matplotlib.

Each draws on `ax`, or on a new figure, and returns the axes.
"""

from pyprep.plot._components import explained_variance, scores
from pyprep.plot._path import coefficient_path
from pyprep.plot._regions import decision_regions

__all__ = ["coefficient_path", "decision_regions", "explained_variance", "scores"]
