"""scikit-learn's conventions for options, so that its pipelines and searches can drive a model."""

import copy
import functools
import sys
from collections.abc import Callable
from typing import Any, Self, TypeVar, cast

import numpy as np

from .options import signature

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
    """scikit-learn is imported only inside the methods that it alone calls."""

    _estimator_type: str | None = None  # before version 1.6, it reads this instead of the tags

    def get_params(self, deep: bool = True) -> dict[str, Any]:
        """The options, by name.

        >>> tg.models.LinearRegression(l2=0.1).get_params()["l2"]
        0.1
        """
        return {name: getattr(self, name) for name in self._defaults()}

    def set_params(self, **options: Any) -> Self:
        """Change options. They take effect at the next `fit`.

        >>> tg.models.LinearRegression().set_params(degree=3)
        LinearRegression(degree=3)
        """
        known = self._defaults()
        for name in options.keys() - known:
            raise ValueError(_no_such_option(self, name))
        vars(self).update(options)
        return self

    def __repr__(self) -> str:
        shown = {name: repr(value) for name, value in self.get_params().items()}
        changed = [
            f"{name}={shown[name] if len(shown[name]) < 200 else '...'}"
            for name, default in self._defaults().items()
            if shown[name] != repr(default)
        ]
        return f"{type(self).__name__}({', '.join(changed)})"

    def __sklearn_tags__(self) -> object:
        from sklearn.utils import ClassifierTags, RegressorTags, Tags, TargetTags, TransformerTags

        kind = self._estimator_type
        tags = Tags(kind, TargetTags(required=kind is not None))
        if kind == "classifier":
            tags.classifier_tags = ClassifierTags(multi_class=not getattr(self, "is_binary", False))
        elif kind == "regressor":
            tags.regressor_tags = RegressorTags()
        else:
            tags.transformer_tags = TransformerTags()
        return tags

    def get_metadata_routing(self) -> Any:
        """Which further arguments, such as `sample_weight`, a pipeline or a search should pass."""
        from sklearn.utils.metadata_routing import MetadataRequest

        if "_metadata_request" in vars(self):
            return copy.deepcopy(vars(self)["_metadata_request"])
        request = MetadataRequest(owner=type(self).__name__)
        for method in filter(functools.partial(hasattr, self), ("fit", "partial_fit", "score")):
            for name in signature(getattr(self, method)).parameters.keys() - {"X", "y"}:
                getattr(request, method).add_request(param=name, alias=None)
        return request

    def set_fit_request(self, **wishes: bool | str | None) -> Self:
        return self._request("fit", wishes)

    def set_partial_fit_request(self, **wishes: bool | str | None) -> Self:
        return self._request("partial_fit", wishes)

    def set_score_request(self, **wishes: bool | str | None) -> Self:
        return self._request("score", wishes)

    def _request(self, method: str, wishes: dict[str, bool | str | None]) -> Self:
        request = self.get_metadata_routing()
        for name, alias in wishes.items():
            if name not in getattr(request, method).requests:
                raise TypeError(f"{type(self).__name__}.{method} takes no {name}: leave it out")
            getattr(request, method).add_request(param=name, alias=alias)
        vars(self)["_metadata_request"] = request
        return self

    def __sklearn_is_fitted__(self) -> bool:
        raise NotImplementedError

    @classmethod
    def _defaults(cls) -> dict[str, Any]:
        """The arguments of `__init__`, and those of its parents if it passes `**options` on."""
        found: dict[str, Any] = {}
        for parent in cls.__mro__[:-1]:
            if "__init__" in vars(parent):
                _, *arguments = signature(vars(parent)["__init__"]).parameters.values()
                found = {a.name: a.default for a in arguments if a.kind != a.VAR_KEYWORD} | found
                if all(a.kind != a.VAR_KEYWORD for a in arguments):
                    break
        return found

    @staticmethod
    def _text_names(names: list[Any] | None) -> np.ndarray:
        if not names or not all(isinstance(name, str) for name in names):
            raise AttributeError("this model was fitted on columns without names")
        return np.array(names, object)

    def _check_fitted(self) -> None:
        if not self.__sklearn_is_fitted__():
            error = getattr(sys.modules.get("sklearn.exceptions"), "NotFittedError", NotFittedError)
            raise error(f"this {type(self).__name__} is not fitted yet: call fit first")


def explains_keywords(method: Method) -> Method:
    """Answer a keyword that `method` does not take by saying where that option belongs."""
    taken = set(signature(method).parameters)

    @functools.wraps(method)
    def checked(self: Estimator, /, *arguments: Any, **keywords: Any) -> Any:
        for name in keywords:
            if name in taken:
                continue
            if method.__name__ == "__init__" or name not in self._defaults():
                raise TypeError(_no_such_option(self, name))
            raise TypeError(
                f"{name} is an option of the model, not of {method.__name__}: write "
                f"{type(self).__name__}({name}=...).{method.__name__}(X, y)"
            )
        return method(self, *arguments, **keywords)

    return cast(Method, checked)


def _no_such_option(model: Estimator, name: str) -> str:
    cures = [f"make it with {cure}" for names, cure in ELSEWHERE.items() if name in names.split()]
    cures.append(f"choose from {', '.join(model._defaults())}")
    return f"{type(model).__name__} has no option {name!r}: {cures[0]}"
