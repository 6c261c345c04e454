"""Writes the models that test_pickles.py holds every later version to.

After raising FORMAT_VERSION, run `python tests/stored_models.py` and commit the new
folder. The folders of earlier formats stay as they are.
"""

import pickle
from pathlib import Path

import numpy as np
from catalogue import estimators, outputs, problem

from pyprep._estimator import FORMAT_VERSION

ROOT = Path(__file__).parent / "pickles"


def write(folder):
    X, y = problem()
    folder.mkdir(parents=True)
    arrays = {"X": X, "y": y}
    for name, model in estimators().items():
        (folder / f"{name}.pkl").write_bytes(pickle.dumps(model.fit(X, y), protocol=5))
        arrays |= {
            f"{name}.{key}": value for key, value in outputs(model, X[:8]).items()
        }
    np.savez_compressed(folder / "expected.npz", **arrays)


if __name__ == "__main__":
    write(ROOT / f"format{FORMAT_VERSION}")
