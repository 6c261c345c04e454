"""Wine from start to finish: split, standardise, PCA and logistic regression.

The steps follow Raschka's "Python Machine Learning".

    python examples/wine.py [FOLDER]    # The figures go to FOLDER, or to figures/.
"""

import sys
from pathlib import Path

import matplotlib.pyplot as plt
import numpy as np
from sklearn.datasets import load_wine

from pyprep import linalg, plot
from pyprep.decomposition import PCA
from pyprep.linear_model import LogisticRegression, logistic_path
from pyprep.model_selection import train_test_split
from pyprep.pipeline import make_pipeline
from pyprep.preprocessing import StandardScaler

folder = Path(sys.argv[1] if len(sys.argv) > 1 else "figures")
folder.mkdir(parents=True, exist_ok=True)
np.set_printoptions(suppress=True)


def save(ax, name, title):
    ax.set_title(title)
    ax.figure.savefig(folder / f"wine_{name}.png", dpi=150)
    plt.close(ax.figure)


wine = load_wine()
features, cultivars = wine.feature_names, ["cultivar 1", "cultivar 2", "cultivar 3"]
X_train, X_test, y_train, y_test = train_test_split(
    wine.data, wine.target, test_size=0.3, stratify=wine.target, random_state=0
)
print(f"Split: {len(X_train)} wines to train on, {len(X_test)} to test on")
print("  first training row starts", X_train[0, :3])
print("  training labels start", y_train[:8])

# The test set is scaled by the training set's means and deviations.
scaler = StandardScaler().fit(X_train)
Z_train, Z_test = scaler.transform(X_train), scaler.transform(X_test)

print("\nPCA step by step")
covariance = linalg.covariance(Z_train)
eigenvalues, eigenvectors = linalg.eigh(covariance)
projection_matrix = eigenvectors[:, :2]
projected = linalg.project(Z_train, projection_matrix)
print("  covariance matrix:", covariance.shape)
print(f"  eigenvalues:\n{eigenvalues}")
print("  shares of the variance start", eigenvalues[:2] / eigenvalues.sum())
print(f"  projection matrix:\n{projection_matrix}")
print("  first row projects to", projected[0])

print("\nPCA with the estimator")
pca = PCA(n_components=2).fit(Z_train)
print("  shares of the variance", pca.explained_variance_ratio_)
print("  first row projects to", pca.transform(Z_train)[0])
print("  same as step by step:", np.allclose(pca.transform(Z_train), projected))

print("\nLogistic regression on two components")
model = make_pipeline(StandardScaler(), PCA(n_components=2), LogisticRegression())
model.fit(X_train, y_train)
sets = {"training": (X_train, y_train), "test": (X_test, y_test)}
for name, (X, y) in sets.items():
    result = f"{(model.predict(X) == y).sum()} of {len(y)}"
    print(f"  {name} accuracy: {result} ({model.score(X, y):.1%})")
    ax = plot.decision_regions(model, X, y, class_names=cultivars)
    save(ax, f"regions_{name}", f"Wine, {name} set: {result} right")

print("\nL1 and L2 on all 13 features: a weight per cultivar, and . for exactly zero")
l1 = LogisticRegression(penalty="l1").fit(Z_train, y_train)
l2 = LogisticRegression(penalty="l2").fit(Z_train, y_train)
print(f"  {'':28}{'L1':>14}{'L2':>21}")
for feature, weights in zip(features, np.vstack([l1.coef_, l2.coef_]).T, strict=True):
    cells = (f"{weight:7.2f}" if weight else f"{'.':>7}" for weight in weights)
    print(f"  {feature:28}{''.join(cells)}")
for name, fit in {"L1": l1, "L2": l2}.items():
    print(
        f"  {name}: {(fit.coef_ == 0).sum()} of {fit.coef_.size} weights are zero; "
        f"test accuracy {fit.score(Z_test, y_test):.1%}"
    )

ax = plot.explained_variance(PCA().fit(Z_train))
save(ax, "explained_variance", "Wine: variance by component")
ax = plot.scores(
    pca, Z_train, y_train, loadings=True, feature_names=features, class_names=cultivars
)
save(ax, "scores", "Wine: scores and loadings")
path = logistic_path(Z_train, y_train, l1_ratio=1)
_, ax = plt.subplots(figsize=(8.5, 4.8), layout="constrained")
plot.coefficient_path(
    path, target=1, feature_names=features, class_names=cultivars, ax=ax
)
save(ax, "coefficient_path", "Wine: L1 admits the features one by one")
print(f"\nThe figures are in {folder}")
