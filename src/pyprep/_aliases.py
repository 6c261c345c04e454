"""Makes `pyprep.metrics`, and every other module that pyprep lacks, scikit-learn's."""

import importlib
import importlib.util
import sys
from importlib.abc import Loader
from importlib.machinery import ModuleSpec
from types import ModuleType

from pyprep._twins import SHARED_MODULES

OWN_MODULES = (*SHARED_MODULES, "linalg", "plot")
_NOT_ALIASED = frozenset({*OWN_MODULES, "conftest", "tests"})


def _twin_name(name: str) -> str:
    return "sklearn" + name.removeprefix("pyprep")


class _Aliases(Loader):
    def find_spec(
        self, name: str, path: object = None, target: object = None
    ) -> ModuleSpec | None:
        if not name.startswith("pyprep."):
            return None
        top = name.split(".")[1]
        if top.startswith("_") or top in _NOT_ALIASED:
            return None
        twin = importlib.util.find_spec(_twin_name(name))
        return twin and ModuleSpec(name, self, origin=twin.origin)

    def exec_module(self, module: ModuleType) -> None:
        # An import returns whatever it finds here afterwards.
        name = module.__name__
        sys.modules[name] = importlib.import_module(_twin_name(name))


_finder = _Aliases()


def install() -> None:
    # First, or the path finder would load `pyprep.metrics.pairwise` as a second copy.
    if _finder not in sys.meta_path:
        sys.meta_path.insert(0, _finder)
