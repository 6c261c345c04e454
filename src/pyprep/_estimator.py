"""What all of pyprep's estimators share."""

import functools
import warnings
from collections.abc import Callable
from typing import TYPE_CHECKING, Any, cast

import sklearn
from sklearn.exceptions import InconsistentVersionWarning, NotFittedError
from sklearn.utils import Tags

from pyprep import _sklearn

if TYPE_CHECKING:
    from sklearn.base import BaseEstimator as _Base
else:
    _Base = object

# Raise this, with a migration in __setstate__, when stored state changes its meaning.
FORMAT_VERSION = 2


class Estimator(_Base):
    """A mixin that comes before scikit-learn's class among an estimator's bases."""

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.array_api_support = False
        return tags

    def __getstate__(self) -> dict[str, Any]:
        return {**super().__getstate__(), "_pyprep_format": FORMAT_VERSION}

    def __setstate__(self, state: dict[str, Any]) -> None:
        state = dict(state)
        saved_format = state.pop("_pyprep_format", FORMAT_VERSION)
        if saved_format == 1:
            self._upgrade(state)
        elif saved_format > FORMAT_VERSION:
            raise ValueError(
                f"This {type(self).__name__} was saved by a later pyprep. Upgrade "
                "pyprep to load it."
            )
        # Under patch_sklearn, scikit-learn's own pickles load as these classes.
        saved = state.pop("_sklearn_version", sklearn.__version__)
        if saved != sklearn.__version__:
            warning = InconsistentVersionWarning(
                estimator_name=type(self).__name__,
                current_sklearn_version=sklearn.__version__,
                original_sklearn_version=saved,
            )
            warnings.warn(warning, stacklevel=2)
        super().__setstate__(state)

    @staticmethod
    def _upgrade(state: dict[str, Any]) -> None:
        """Bring state of format 1 to the current format."""

    def _require(self, attribute: str) -> None:
        if not hasattr(self, attribute):
            raise NotFittedError(
                f"This {type(self).__name__} instance is not fitted yet. Call 'fit' "
                "before using it."
            )


def fitting[Method: Callable[..., Any]](method: Method) -> Method:
    """Check the parameters first, and leave the earlier model whole on failure.

    A shallow copy suffices, because fitting replaces arrays and never writes to them.
    """

    @functools.wraps(method)
    def guarded(self: Any, /, *args: Any, **kwargs: Any) -> Any:
        _sklearn.check_parameters(self)
        before = self.__dict__.copy()
        try:
            if not _sklearn.has_callbacks(self):
                return method(self, *args, **kwargs)
            with _sklearn.callback_management_context(self):
                return method(self, *args, **kwargs)
        except BaseException:
            self.__dict__ = before
            raise

    return cast(Method, guarded)
