"""Answers imports from scikit-learn with pyprep's classes and functions.

No namespace is edited. The modules concerned change class, to one that swaps the result
of an attribute lookup unless scikit-learn or pyprep is asking. Their code thus always
meets the classes that it was written against, whenever it is imported.
"""

import copyreg
import importlib
import inspect
import pkgutil
import sys
import threading
from collections.abc import Callable
from contextlib import ExitStack
from types import ModuleType
from typing import Any

from pyprep._twins import twins

_lock = threading.Lock()
_undo = ExitStack()
_replacements: dict[tuple[int, int], Any] = {}  # By the ids of a module and a value.


class _PatchedModule(ModuleType):
    def __getattribute__(self, name: str) -> Any:
        value = super().__getattribute__(name)
        ours = _replacements.get((id(self), id(value)))
        if ours is None:
            return value
        caller = str(sys._getframe(1).f_globals.get("__name__"))
        return value if caller.partition(".")[0] in ("sklearn", "pyprep") else ours

    def __reduce__(self) -> tuple[Any, ...]:
        # cloudpickle sends a function's modules to workers, but knows only plain ones.
        return importlib.import_module, (self.__name__,)


class _OnLoad:
    """Pickles as a call, which is made when the pickle is loaded."""

    def __init__(self, function: Callable[..., Any], *args: Any) -> None:
        self._call = function, args

    def __reduce__(self) -> tuple[Any, ...]:
        return self._call


class _ClassByName(_OnLoad):
    """Stands for a replaced class, which `pickle` refuses as its name is taken."""

    def __init__(self, kind: type) -> None:
        super().__init__(pkgutil.resolve_name, f"{kind.__module__}:{kind.__name__}")
        self._kind = kind

    def __call__(self, *args: Any) -> Any:
        return self._kind(*args)


def _keep_picklable(kind: type) -> None:
    """Let instances of a replaced class be saved, in a form that needs no pyprep."""
    parameters = inspect.signature(kind).parameters.values()
    blanks = tuple(None for each in parameters if each.default is each.empty)
    maker = _ClassByName(kind)
    copyreg.pickle(kind, lambda instance: (maker, blanks, instance.__getstate__()))
    _undo.callback(copyreg.dispatch_table.pop, kind)


def _assign(owner: Any, name: str, value: Any) -> None:
    _undo.callback(setattr, owner, name, getattr(owner, name))
    setattr(owner, name, value)


def _replace(module_name: str, theirs: Any, ours: Any) -> None:
    module = sys.modules[module_name]
    _replacements[id(module), id(theirs)] = ours
    _assign(module, "__class__", _PatchedModule)


def _patch_children(spawn: Any) -> None:
    """A spawned process unpickles its preparation data before it runs users' code."""
    prepare = spawn.get_preparation_data

    def get_preparation_data(name: str, *args: Any, **kwargs: Any) -> dict[str, Any]:
        data = prepare(name, *args, **kwargs)
        if name == "ignore":  # A fork server, which would import the script unpatched.
            data.pop("init_main_from_path", None)
        its_sys = _OnLoad(importlib.import_module, "sys")
        find_pyprep = _OnLoad(setattr, its_sys, "path", data["sys_path"])
        return {**data, "pyprep": [find_pyprep, _OnLoad(patch_sklearn)]}

    _assign(spawn, "get_preparation_data", get_preparation_data)


def _retire_workers() -> None:
    """joblib keeps its workers for as long as it is asked for the same arguments."""
    vars(importlib.import_module("joblib.executor"))["_executor_args"] = {}


def patch_sklearn() -> None:
    """Make later imports from scikit-learn give pyprep's classes and functions.

    This holds in worker processes too. Names that were imported earlier stay as they
    are, so call it first. A second call does nothing.

    Examples
    --------
    >>> patch_sklearn()
    >>> "sklearn.decomposition.PCA" in patched_names()
    True
    >>> unpatch_sklearn()
    """
    with _lock:
        if _replacements:
            return
        for module, _, theirs, ours in twins():
            _replace(module, theirs, ours)
            if isinstance(theirs, type):
                # Pickles name the private module that defines a class.
                _replace(theirs.__module__, theirs, ours)
                _keep_picklable(theirs)
        for name in "multiprocessing.spawn", "joblib.externals.loky.backend.spawn":
            _patch_children(importlib.import_module(name))
        _retire_workers()
        _undo.callback(_retire_workers)


def unpatch_sklearn() -> None:
    """Undo `patch_sklearn`. Names imported and models made meanwhile stay pyprep's."""
    with _lock:
        _undo.close()
        _replacements.clear()


def patched_names() -> list[str]:
    """The names in scikit-learn that are replaced now: none, unless it is patched."""
    return sorted(f"{twin.module}.{twin.name}" for twin in twins() if _replacements)
