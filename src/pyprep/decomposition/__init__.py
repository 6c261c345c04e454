"""PCA and truncated SVD. Other names resolve to `sklearn.decomposition`."""

from pyprep._sklearn import publish
from pyprep.decomposition._incremental import IncrementalPCA
from pyprep.decomposition._pca import PCA
from pyprep.decomposition._truncated_svd import TruncatedSVD

__all__ = ["PCA", "IncrementalPCA", "TruncatedSVD"]
publish(globals(), __all__)
