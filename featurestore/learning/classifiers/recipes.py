"""An unfitted scikit-learn object as JSON, from which it is built again without running anybody's code."""

from collections.abc import Iterable
from contextlib import suppress
from importlib import import_module
from inspect import signature
from typing import Any

import numpy as np

_OURS = "featurestore.estimators"
_NO_LIBRARY = {"tests", "conftest", "externals", "_build_utils"}
_SCORE_FUNCTIONS = "sklearn.feature_selection."


def is_scikit_learn(module: str) -> bool:
    """Whether a module is of the library itself. Importing its tests or build scripts would run more than it."""
    return module.startswith("sklearn.") and _NO_LIBRARY.isdisjoint(module.split("."))


def recipe_of(estimator: Any) -> dict[str, Any] | None:
    """None if any part is not scikit-learn's, fstore's or a plain value."""
    with suppress(ValueError, AttributeError):
        recipe: dict[str, Any] = _told(estimator)
        return recipe
    return None


def rebuilt(recipe: Any) -> Any:
    """A ValueError tells of a recipe that names anything else."""
    if isinstance(recipe, list):
        return list(map(rebuilt, recipe))
    if not isinstance(recipe, dict):
        return recipe
    ((kind, content),) = recipe.items()
    if kind in _CONTAINERS:
        return _CONTAINERS[kind](rebuilt(content))
    if kind == "function":
        return _allowed(content)
    if not isinstance(made := _allowed(kind), type):
        raise ValueError(f"{kind} is no class")
    return made(**_without_memory((name, rebuilt(value)) for name, value in content.items()))


def _without_memory(pairs: Iterable[tuple[Any, Any]]) -> dict[Any, Any]:
    """A Pipeline's memory is a folder of pickles, which the grid of a search could set as well."""
    return {key: value for key, value in pairs if str(key).rpartition("__")[2] != "memory"}


_CONTAINERS: dict[str, Any] = {"tuple": tuple, "dict": _without_memory, "array": np.array, "float": float}


def _told(value: Any) -> Any:
    if isinstance(value, np.generic):
        return _told(value.item())
    if isinstance(value, float) and not np.isfinite(value):
        return {"float": str(value)}
    if value is None or isinstance(value, str | int | float):
        return value
    if isinstance(value, list | range):
        return list(map(_told, value))
    if isinstance(value, tuple):
        return {"tuple": _told(list(value))}
    if isinstance(value, dict):
        return {"dict": _told(list(_without_memory(value.items()).items()))}
    if isinstance(value, np.ndarray):
        return {"array": _told(value.tolist())}
    if hasattr(value, "__name__"):
        return {"function": _name(value)}
    settings = _without_memory((name, getattr(value, name)) for name in signature(type(value)).parameters)
    return {_name(type(value)): {name: _told(each) for name, each in settings.items()}}


def _name(part: Any) -> str:
    name = f"{'numpy' if isinstance(part, np.ufunc) else part.__module__}.{part.__name__}"
    if _allowed(name) is not part:
        raise ValueError(f"{name} is something else")
    return name


def _allowed(name: str) -> Any:
    """An estimator, a splitter, a kernel, a selector's score function or one of NumPy's ufuncs."""
    from sklearn import feature_selection
    from sklearn.base import BaseEstimator
    from sklearn.gaussian_process.kernels import Kernel
    from sklearn.model_selection import BaseCrossValidator

    module, _, last = name.rpartition(".")
    if module == "numpy" and isinstance(found := getattr(np, last, None), np.ufunc):
        return found
    if module == _OURS or is_scikit_learn(module):
        with suppress(ImportError, AttributeError):
            found = getattr(import_module(module), last)
            is_class = isinstance(found, type) and issubclass(found, (BaseEstimator, BaseCrossValidator, Kernel))
            is_score = module.startswith(_SCORE_FUNCTIONS) and last in feature_selection.__all__
            if found.__module__ == module and (is_class or is_score):
                return found
    raise ValueError(f"{name} is not one of scikit-learn's estimators")
