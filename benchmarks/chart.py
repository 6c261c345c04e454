"""Draw the README's chart: python -m benchmarks.chart RESULTS.json CHART.svg"""

import json
import sys
from pathlib import Path

import matplotlib.pyplot as plt
import numpy as np
from matplotlib.ticker import FuncFormatter, NullLocator

from .report import ratio
from .runner import Row

SUITES = {
    "small": "Single rows and Wine",
    "scalers": "Scalers, covariance, split",
    "jobs": "Jobs, batch prediction",
    "logistic": "Logistic regression",
    "paths": "Paths, CV, Lasso, Ridge",
    "pca": "PCA and SVD",
    "dask": "Dask",
}


def main(results: str, chart: str) -> None:
    suites = json.loads(Path(results).read_text())["suites"]
    shown = [suite for suite in SUITES if suites.get(suite)]
    plt.rcParams |= {"svg.fonttype": "none", "svg.hashsalt": "pyprep"}
    figure, ax = plt.subplots(figsize=(8, 3.4), layout="constrained")
    rng = np.random.default_rng(0)
    for place, suite in enumerate(shown):
        ratios = [r for row in suites[suite] if (r := ratio(Row(**row)))]
        heights = place + rng.uniform(-0.15, 0.15, len(ratios))
        ax.scatter(ratios, heights, s=16, color="#0072b2", alpha=0.55, linewidths=0)
        mean = np.exp(np.log(ratios).mean())
        ax.vlines(mean, place - 0.3, place + 0.3, color="#d55e00")
        ax.text(mean, place - 0.32, f"{mean:.1f}x", color="#d55e00", ha="center")
    ax.axvline(1, color="black", linewidth=1)
    ax.set_xscale("log")
    ax.set_xticks([0.5, 1, 2, 5, 10, 20, 50, 100])
    ax.xaxis.set_major_formatter(FuncFormatter(lambda value, _: f"{value:g}x"))
    ax.xaxis.set_minor_locator(NullLocator())
    ax.set_yticks(range(len(shown)), [SUITES[suite] for suite in shown])
    ax.set_ylim(len(shown) - 0.5, -0.8)
    ax.set_xlabel("Speed against the fastest peer: each case, and the geometric mean")
    ax.spines[["top", "right"]].set_visible(False)
    figure.savefig(chart, metadata={"Date": None})


if __name__ == "__main__":
    main(*sys.argv[1:])
