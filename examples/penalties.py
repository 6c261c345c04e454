"""Why L1 sets weights to zero and L2 does not, and the two as norms and as losses.

A penalised fit is the point of least loss within a ball of the penalty's norm. The
contours of the loss tend to meet the L1 ball at a corner, where a weight is zero.

    python examples/penalties.py [FOLDER]    # The figures go to FOLDER, or to figures/.
"""

import sys
from pathlib import Path

import matplotlib.pyplot as plt
import numpy as np
from sklearn.datasets import load_wine

from pyprep.linear_model import LogisticRegression
from pyprep.preprocessing import scale

folder = Path(sys.argv[1] if len(sys.argv) > 1 else "figures")
folder.mkdir(parents=True, exist_ok=True)
COLORS = {1: "#0072B2", 2: "#D55E00"}

wine = load_wine()
features = ["alcohol", "malic_acid"]
X = scale(wine.data[:, [wine.feature_names.index(name) for name in features]])
y = wine.target == 1


def fit(**penalty):
    """Without an intercept, the loss depends on the two weights alone."""
    return LogisticRegression(fit_intercept=False, **penalty).fit(X, y).coef_[0]


def log_loss(weights):
    margins = weights @ X.T * np.where(y, 1, -1)
    return np.logaddexp(0, -margins).mean(axis=-1)


free = fit(penalty=None)
print(f"Weights of {' and '.join(features)}\n  no penalty {free.round(3)}")
grid = np.meshgrid(np.linspace(-4.2, 1.4, 141), np.linspace(-2.6, 1.8, 111))
losses = log_loss(np.stack(grid, axis=-1))
angles = np.linspace(0, 2 * np.pi, 361)
directions = np.array([np.cos(angles), np.sin(angles)])

figure, axes = plt.subplots(1, 2, figsize=(11, 5.4), layout="constrained")
C = 0.035
for ax, order, shape in zip(axes, (1, 2), ("diamond", "circle"), strict=True):
    weights, color = fit(penalty=f"l{order}", C=C), COLORS[order]
    print(
        f"  L{order}, C={C} {weights.round(3)}: L1 norm {np.abs(weights).sum():.3f}, "
        f"L2 norm {np.linalg.norm(weights):.3f}, log loss {log_loss(weights):.3f}"
    )
    radius = np.linalg.norm(weights, order)
    ball = radius * directions / np.linalg.norm(directions, order, axis=0)
    levels = log_loss(free) + np.array([0.01, 0.04, 0.2, 0.35, 0.6])
    ax.clabel(
        ax.contour(*grid, losses, levels, colors="0.7", linewidths=0.8), fmt="%.2f"
    )
    ax.contour(*grid, losses, [log_loss(weights)], colors="black", linewidths=1.3)
    ax.fill(*ball, color=color, alpha=0.35, label=f"L{order} norm at most {radius:.2f}")
    ax.plot(*free, "k+", markersize=10, label="Least log loss")
    point = f"L{order} fit ({weights[0]:.2f}, {weights[1]:.2f})"
    ax.plot(*weights, "o", color=color, markeredgecolor="black", label=point)
    ax.axhline(0, color="0.4", linewidth=0.6)
    ax.axvline(0, color="0.4", linewidth=0.6)
    ax.set(
        aspect="equal",
        title=f"The L{order} {shape} and the contours of the loss",
        xlabel=f"Weight of {features[0]}",
        ylabel=f"Weight of {features[1]}",
    )
    ax.legend(loc="upper center", bbox_to_anchor=(0.5, -0.14), ncols=2, frameon=False)
figure.savefig(folder / "penalties_balls.png", dpi=130)

print("\nAs norms, L1 does not care how weight is shared, and L2 prefers it spread")
for weights in [1.0, 0.0], [0.5, 0.5]:
    l1, l2 = np.linalg.norm(weights, 1), np.linalg.norm(weights, 2)
    print(f"  {weights}: L1 norm {l1:.3f}, L2 norm {l2:.3f}")

values = np.array([1.0, 2, 3, 4, 20])
print(f"\nAs losses, for one number to stand for {values}")
figure, (norms, errors, centers) = plt.subplots(
    1, 3, figsize=(13, 4.2), layout="constrained"
)
share, error = np.linspace(0, 1, 101), np.linspace(-2, 2, 201)
guesses = np.linspace(0, 12, 241)
for order, dashes, best in (1, "-", "median"), (2, "--", "mean"):
    look = {"color": COLORS[order], "linestyle": dashes}
    norm = np.linalg.norm([share, 1 - share], order, axis=0)
    norms.plot(share, norm, label=f"L{order} norm", **look)
    name = {1: "absolute", 2: "squared"}[order]
    errors.plot(error, np.abs(error) ** order, label=f"L{order}: {name} error", **look)
    loss = (np.abs(values - guesses[:, None]) ** order).sum(axis=1)
    guess = guesses[loss.argmin()]
    print(f"  the L{order} loss is least at {guess:g}, the {best}")
    label = f"L{order}: least at the {best}, {guess:g}"
    centers.plot(guesses, loss / loss.min(), label=label, **look)
    centers.plot(guess, 1, "o", color=COLORS[order])
norms.set(title="Norms of the weights (t, 1 - t)", xlabel="t", ylabel="Norm")
errors.set(title="Losses of one error", xlabel="Error", ylabel="Loss")
centers.set(
    title="One number for 1, 2, 3, 4 and 20", xlabel="Guess", ylabel="Loss / least loss"
)
for ax in norms, errors, centers:
    ax.legend()
figure.savefig(folder / "penalties_norms_and_losses.png", dpi=120)
print(f"\nThe figures are in {folder}")
