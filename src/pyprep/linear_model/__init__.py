"""Penalised linear models. Other names resolve to `sklearn.linear_model`."""

from pyprep._sklearn import publish
from pyprep.linear_model._elastic_net import ElasticNet, Lasso
from pyprep.linear_model._inference import CoefficientTable, coefficient_table
from pyprep.linear_model._logistic import LogisticRegression
from pyprep.linear_model._logistic_cv import LogisticRegressionCV
from pyprep.linear_model._path import LogisticPath, logistic_path
from pyprep.linear_model._ridge import Ridge

__all__ = [
    "CoefficientTable",
    "ElasticNet",
    "Lasso",
    "LogisticPath",
    "LogisticRegression",
    "LogisticRegressionCV",
    "Ridge",
    "coefficient_table",
    "logistic_path",
]
publish(globals(), __all__)
