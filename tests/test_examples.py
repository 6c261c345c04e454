"""The examples print the textbook's numbers and save their figures."""

import runpy
import sys
from pathlib import Path

import matplotlib.pyplot as plt
import numpy as np
import pytest
from numpy.testing import assert_allclose

EXAMPLES = Path(__file__).parents[1] / "examples"


@pytest.fixture
def run(tmp_path, monkeypatch, capsys):
    def run(name, *args):
        monkeypatch.setattr(sys, "argv", [name, *args])
        with np.printoptions():
            namespace = runpy.run_path(str(EXAMPLES / name), run_name="__main__")
        return namespace, capsys.readouterr().out

    monkeypatch.chdir(tmp_path)
    plt.switch_backend("agg")
    yield run
    plt.close("all")


def pictures(folder):
    paths = sorted(Path(folder).iterdir())
    assert all(plt.imread(path).std() > 0.05 for path in paths)
    return [path.stem for path in paths]


def test_wine(run):
    names, printed = run("wine.py")
    assert names["X_train"][0, :3].tolist() == [13.62, 4.95, 2.35]
    assert names["y_train"][:8].tolist() == [2, 0, 0, 0, 2, 1, 1, 2]
    assert_allclose(
        names["eigenvalues"][[0, 1, 2, -1]],
        [4.84274532, 2.41602459, 1.54845825, 0.10754642],
        rtol=0,
        atol=5e-9,
    )
    assert printed.count("[0.36951469 0.18434927]") == 2
    assert printed.count("2.38299011  0.45458499]") == 2
    assert "same as step by step: True" in printed
    assert "test accuracy: 50 of 54" in printed
    assert (names["l1"].coef_ == 0).sum() == printed.count("      .") > 13
    assert "L2: 0 of 39 weights are zero" in printed
    assert pictures("figures") == [
        "wine_coefficient_path",
        "wine_explained_variance",
        "wine_regions_test",
        "wine_regions_training",
        "wine_scores",
    ]


def test_scaling(run):
    _, printed = run("scaling.py", "some/folder")
    assert "[-0.90068117  1.01900435 -1.34022653 -1.3154443 ]" in printed
    assert "[0.44444444 0.41666667 0.69491525 0.70833333]" in printed
    assert pictures("some/folder") == ["scaling"]


def test_penalties(run):
    names, printed = run("penalties.py", "out")
    assert np.count_nonzero(names["fit"](penalty="l1", C=names["C"])) == 1
    assert np.count_nonzero(names["fit"](penalty="l2", C=names["C"])) == 2
    assert "least at 3, the median" in printed
    assert "least at 6, the mean" in printed
    assert pictures("out") == ["penalties_balls", "penalties_norms_and_losses"]
