"""scikit-learn's conventions for options, so that its pipelines and searches can drive a model."""

import functools
import inspect
import sys
from collections.abc import Callable
from typing import Any, Self, TypeVar, cast

Method = TypeVar("Method", bound=Callable[..., Any])

# Options that other libraries have, and what does their job here.
ELSEWHERE = {
    "lr learning_rate eta0 momentum solver": "optimizer=tg.optim.SGD(lr=0.1), or another",
    "alpha C penalty l1_ratio weight_decay": "l1= or l2=, the strength of each penalty",
    "max_iter n_iter steps iterations": "max_steps= or epochs=",
    "tol": "gtol=",
    "random_state": "seed=",
    "verbose": "progress=",
}


class NotFittedError(ValueError, AttributeError):
    """Raised in place of scikit-learn's own when that is not loaded."""


class Estimator:
    def get_params(self, deep: bool = True) -> dict[str, Any]:
        """The options, by name.

        >>> tg.models.LinearRegression(l2=0.1).get_params()["l2"]
        0.1
        """
        return {name: getattr(self, name) for name in _defaults(type(self))}

    def set_params(self, **options: Any) -> Self:
        """Change options. They take effect at the next `fit`.

        >>> tg.models.LinearRegression().set_params(degree=3)
        LinearRegression(degree=3)
        """
        known = _defaults(type(self))
        for name in options.keys() - known:
            raise ValueError(_no_such_option(self, name))
        vars(self).update(options)
        return self

    def __repr__(self) -> str:
        shown = {name: repr(value) for name, value in self.get_params().items()}
        changed = [
            f"{name}={shown[name] if len(shown[name]) < 200 else '...'}"
            for name, default in _defaults(type(self)).items()
            if shown[name] != repr(default)
        ]
        return f"{type(self).__name__}({', '.join(changed)})"

    def __sklearn_tags__(self) -> Any:
        from sklearn.utils import RegressorTags, Tags, TargetTags

        return Tags("regressor", TargetTags(required=True), regressor_tags=RegressorTags())

    def __sklearn_is_fitted__(self) -> bool:
        return hasattr(self, "result_")

    def _check_fitted(self) -> None:
        if not self.__sklearn_is_fitted__():
            error = getattr(sys.modules.get("sklearn.exceptions"), "NotFittedError", NotFittedError)
            raise error(f"this {type(self).__name__} is not fitted yet: call fit(X, y) first")


def explains_keywords(method: Method) -> Method:
    """Answer a keyword that `method` does not take by saying where that option belongs."""
    taken = set(inspect.signature(method).parameters)

    @functools.wraps(method)
    def checked(self: Estimator, /, *arguments: Any, **keywords: Any) -> Any:
        for name in keywords:
            if name in taken:
                continue
            if method.__name__ == "__init__" or name not in _defaults(type(self)):
                raise TypeError(_no_such_option(self, name))
            raise TypeError(
                f"{name} is an option of the model, not of {method.__name__}: write "
                f"{type(self).__name__}({name}=...).{method.__name__}(X, y)"
            )
        return method(self, *arguments, **keywords)

    return cast(Method, checked)


def _no_such_option(model: Estimator, name: str) -> str:
    cures = [f"make it with {cure}" for names, cure in ELSEWHERE.items() if name in names.split()]
    cures.append(f"choose from {', '.join(_defaults(type(model)))}")
    return f"{type(model).__name__} has no option {name!r}: {cures[0]}"


def _defaults(kind: type) -> dict[str, Any]:
    """The arguments of `__init__`, and those of its parents if it passes `**options` on."""
    found: dict[str, Any] = {}
    for parent in kind.__mro__[:-1]:
        if "__init__" in vars(parent):
            _, *arguments = inspect.signature(vars(parent)["__init__"]).parameters.values()
            found = {a.name: a.default for a in arguments if a.kind != a.VAR_KEYWORD} | found
            if all(a.kind != a.VAR_KEYWORD for a in arguments):
                break
    return found
