"""An unfitted scikit-learn object as JSON, from which it is built again without running anybody's code."""

from contextlib import suppress
from importlib import import_module
from inspect import signature
from typing import Any

import numpy as np

_MODULES = "sklearn.", "featurestore.estimators"
_SCORE_FUNCTIONS = "sklearn.feature_selection."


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
    # A Pipeline's memory is a folder of pickles.
    return made(**{name: rebuilt(value) for name, value in content.items() if name != "memory"})


_CONTAINERS: dict[str, Any] = {"tuple": tuple, "dict": dict, "array": np.array, "float": float}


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
        return {"dict": _told(list(value.items()))}
    if isinstance(value, np.ndarray):
        return {"array": _told(value.tolist())}
    if hasattr(value, "__name__"):
        return {"function": _name(value)}
    settings = [name for name in signature(type(value)).parameters if name != "memory"]
    return {_name(type(value)): {name: _told(getattr(value, name)) for name in settings}}


def _name(part: Any) -> str:
    name = f"{'numpy' if isinstance(part, np.ufunc) else part.__module__}.{part.__name__}"
    if _allowed(name) is not part:
        raise ValueError(f"{name} is something else")
    return name


def _allowed(name: str) -> Any:
    """An estimator, a splitter, a kernel, a selector's score function or one of NumPy's ufuncs."""
    from sklearn.base import BaseEstimator
    from sklearn.gaussian_process.kernels import Kernel
    from sklearn.model_selection import BaseCrossValidator

    module, _, last = name.rpartition(".")
    if module == "numpy" and isinstance(found := getattr(np, last, None), np.ufunc):
        return found
    if module.startswith(_MODULES):
        with suppress(ImportError, AttributeError):
            found = getattr(import_module(module), last)
            is_class = isinstance(found, type) and issubclass(found, (BaseEstimator, BaseCrossValidator, Kernel))
            if found.__module__ == module and (is_class or module.startswith(_SCORE_FUNCTIONS)):
                return found
    raise ValueError(f"{name} is not one of scikit-learn's estimators")
