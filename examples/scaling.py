"""Min-max scaling beside standard scaling, and what each does to a model.

python examples/scaling.py [FOLDER]    # The figure goes to FOLDER, or to figures/.
"""

import sys
from pathlib import Path

import matplotlib.pyplot as plt
import numpy as np
from sklearn.datasets import load_iris, load_wine

from pyprep import plot
from pyprep.decomposition import PCA
from pyprep.linear_model import LogisticRegression
from pyprep.model_selection import cross_val_score
from pyprep.pipeline import make_pipeline
from pyprep.preprocessing import MinMaxScaler, StandardScaler

folder = Path(sys.argv[1] if len(sys.argv) > 1 else "figures")
folder.mkdir(parents=True, exist_ok=True)
np.set_printoptions(suppress=True)

iris = load_iris().data
print("Iris")
print("  first row, standardised:", StandardScaler().fit_transform(iris)[0])
print("  last row, min-max:", MinMaxScaler().fit_transform(iris)[-1])

print("\nOne outlier squeezes the other values under both scalers")
for values in [0, 1, 2, 3, 4, 5], [0, 1, 2, 3, 4, 100]:
    column = np.reshape(values, (-1, 1))
    print("  values  ", values)
    print("  min-max ", MinMaxScaler().fit_transform(column).ravel().round(2))
    print("  standard", StandardScaler().fit_transform(column).ravel().round(2))

wine = load_wine()
X, y = wine.data, wine.target
scalers = {"Unscaled": None, "Min-max": MinMaxScaler(), "Standard": StandardScaler()}
figure, axes = plt.subplots(2, 3, figsize=(13, 8), layout="constrained")
print("\nWine: accuracy of logistic regression on two components, over five folds")
for (name, scaler), (top, bottom) in zip(scalers.items(), axes.T, strict=True):
    scaled = X if scaler is None else scaler.fit_transform(X)
    top.boxplot(scaled, flierprops={"markersize": 3}, medianprops={"color": "#0072B2"})
    top.set(title=f"{name}: the 13 features", xlabel="Feature", ylabel="Value")

    model = make_pipeline(scaler, PCA(n_components=2), LogisticRegression())
    accuracy = cross_val_score(model, X, y).mean()
    print(f"  {name:9}{accuracy:.1%}")
    cultivars = ["cultivar 1", "cultivar 2", "cultivar 3"]
    plot.scores(model.fit(X, y), X, y, class_names=cultivars, ax=bottom)
    bottom.set_title(f"{name}: {accuracy:.1%} accuracy")

figure.savefig(folder / "scaling.png", dpi=120)
print(f"\nThe figure is in {folder}")
