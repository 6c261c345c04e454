"""Run the Wine job on an installed pyprep, and check what was installed."""

import argparse
import platform
from importlib import metadata
from pathlib import Path

from sklearn.datasets import load_wine

import pyprep
from pyprep.decomposition import PCA
from pyprep.linear_model import LogisticRegression
from pyprep.model_selection import train_test_split
from pyprep.pipeline import make_pipeline
from pyprep.preprocessing import StandardScaler


def check_wine():
    X, y = load_wine(return_X_y=True)
    X_train, X_test, y_train, y_test = train_test_split(
        X, y, test_size=0.3, stratify=y, random_state=0
    )
    model = make_pipeline(StandardScaler(), PCA(2), LogisticRegression())
    model.fit(X_train, y_train)
    assert abs(model[1].explained_variance_[0] - 4.84274532) < 1e-8
    assert (model.predict(X_test) == y_test).sum() == 50


def check_files(complete):
    distribution = metadata.distribution("pyprep-ml")
    assert Path(pyprep.__file__).samefile(
        distribution.locate_file("pyprep/__init__.py")
    )
    names = [file.name for file in distribution.files]
    assert {"py.typed", "_core.pyi", "LICENSE", "NOTICE"} <= set(names)
    if complete:
        expected = ["_core_baseline", "_cpu"]
        if platform.machine() in ("x86_64", "AMD64"):
            expected += ["_core_x86_64_v3", "_core_x86_64_v4"]
        modules = [n.split(".")[0] for n in names if n.endswith((".so", ".pyd"))]
        assert sorted(modules) == sorted(expected), modules


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--complete", action="store_true", help="require every module")
    parser.add_argument("--isa", help="the instruction set that must be chosen")
    args = parser.parse_args()
    info = pyprep.runtime_info()
    assert args.isa in (None, info["isa"]), info
    check_files(args.complete)
    check_wine()
    print(f"The Wine job passes on Python {info['python']} with {info['isa']}.")


if __name__ == "__main__":
    main()
