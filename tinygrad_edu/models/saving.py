"""A fitted model as one `.npz` file: a JSON entry named "model", and the arrays it refers to."""

from __future__ import annotations

import dataclasses
import json
import os
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from .. import optim
from ..moments import Moments
from ..training.descent import Memory
from ..training.history import History, Result

if TYPE_CHECKING:
    from .model import Model

FORMAT = 1
# The only classes that a file can ask for. All hold plain data.
RECORDS: dict[str, Any] = {kind.__name__: kind for kind in (Result, History, Moments, Memory)}
RECORDS |= {name: getattr(optim, name) for name in optim.__all__}
# What a fit leaves on a model, under its name in the file.
FITTED = {
    "result": "result_",
    "columns": "n_features_in_",
    "column_names": "_names",
    "target_name": "_target_name",
    "degree": "_degree",
    "has_intercept": "_has_intercept",
    "origin": "_origin",
    "centred_params": "_centred_params",
    "moments": "_joint",
    "memory": "_memory",
}


def save(model: Model, path: Any) -> None:
    from .model import DEFINING, ORIGINALS

    is_patched = type(model) in ORIGINALS and not model._is_built_in()
    if is_patched or (vars(model).keys() - model.get_params()) & set(DEFINING):
        raise TypeError(
            "a method of this model has been replaced, and a file holds no code: define the "
            "method in a subclass, and pass that class to load"
        )
    arrays: dict[str, np.ndarray] = {}
    options = {}
    given = model.get_params()
    if isinstance(model.validation, tuple | list):  # rows of data do not belong in the file
        given |= {name: None for name in ("validation", "patience") if name in given}
    for name, value in given.items():
        try:
            options[name] = _encode(value, arrays)
        except TypeError:
            # These shape only a later fit. Any other option may shape the predictions.
            if name not in ("callback", "optimizer", "seed"):
                raise TypeError(
                    f"the option {name} cannot be saved: use numbers, text or arrays, or pickle"
                ) from None
    state = {name: getattr(model, attribute) for name, attribute in FITTED.items()}
    state["column_names"] = model._names and [
        int(name) if isinstance(name, int | np.integer) else str(name) for name in model._names
    ]
    history = model.result_.history  # one array for each parameter, not one for each entry
    stacked = {key: np.array([entry[key] for entry in history.params]) for key in history.params[0]}
    history = dataclasses.replace(history, params=stacked)  # type: ignore[arg-type]
    state["result"] = dataclasses.replace(model.result_, history=history, loss_at=None)
    state["classes"] = getattr(model, "classes_", None)
    header = {"format": FORMAT, "kind": type(model).__name__, "options": options}
    header["built_in"] = model._is_built_in()
    header["fitted"] = {name: _encode(value, arrays) for name, value in state.items()}

    # Written beside the target and then renamed, so that a failure leaves any older file whole.
    path = Path(path).resolve()
    if not path.parent.is_dir():
        raise FileNotFoundError(f"there is no folder {path.parent}: create it first")
    draft = path.with_name(f".{os.urandom(8).hex()}.npz")
    try:
        with open(draft, "xb") as file:
            np.savez(file, model=np.frombuffer(json.dumps(header).encode(), np.uint8), **arrays)  # type: ignore[arg-type]
            file.flush()
            os.fsync(file.fileno())
        if path.exists():
            draft.chmod(path.stat().st_mode)
        os.replace(draft, path)
    finally:
        draft.unlink(missing_ok=True)


def load(path: Any, kind: type[Model] | None = None) -> Model:
    """The model that `model.save(path)` wrote. For a model of your own, pass its class as `kind`.

    The file holds no code and no rows. So a callback, a schedule or optimizer of your own, and
    validation rows with their `patience` are not in it: those options come back at their defaults.

    >>> import tempfile
    >>> with tempfile.TemporaryDirectory() as folder:
    ...     tg.models.LinearRegression().fit([1, 2], [3, 5]).save(f"{folder}/line.npz")
    ...     tg.models.load(f"{folder}/line.npz").predict([3]).round(6)
    array([7.])
    """
    from . import linear

    damaged = f"{path} is damaged, or was not written by model.save: save the model again"
    with open(path, "rb") as file:
        try:
            arrays = dict(np.load(file, allow_pickle=False))
            header = json.loads(arrays["model"].tobytes())
            version, name = int(header["format"]), str(header["kind"])
        except Exception as error:  # zipfile, NumPy and json each fail in ways of their own
            raise ValueError(damaged) from error
    if version > FORMAT:
        raise ValueError(
            f"{path} has format {version}, and this version of tinygrad_edu reads up to "
            f"{FORMAT}: upgrade it"
        )
    ours = (linear.LinearRegression, linear.LogisticRegression, linear.SoftmaxRegression)
    if header.get("built_in") and (named := [model for model in ours if model.__name__ == name]):
        if kind not in (None, named[0]):
            raise ValueError(f"{path} holds tg.models.{name}: leave out kind")
        kind = named[0]
    elif kind is None or kind in ours or kind.__name__ != name:
        raise ValueError(f"{path} holds a {name!r}: pass that class, as load(path, kind=...)")

    try:
        model = kind(**{key: _decode(value, arrays) for key, value in header["options"].items()})
        state = {key: _decode(value, arrays) for key, value in header["fitted"].items()}
        vars(model).update({attribute: state[key] for key, attribute in FITTED.items()})
        if state["classes"] is not None:
            vars(model)["classes_"] = state["classes"]
        stacked: Any = model.result_.history.params
        model.result_.history.params = [dict(zip(stacked, row)) for row in zip(*stacked.values())]
        model.predict(np.zeros((1, model.n_features_in_)))  # do the parts fit together?
    except Exception as error:
        raise ValueError(damaged) from error
    return model


def _encode(value: Any, arrays: dict[str, np.ndarray]) -> Any:
    """`value` as JSON. Anything but a plain value or a list is a dict that says what it is."""
    if isinstance(value, np.ndarray) and value.dtype == object:
        return {"objects": _encode(value.tolist(), arrays)}
    if isinstance(value, np.ndarray | np.generic):
        arrays[name := f"array{len(arrays)}"] = np.asarray(value)
        return {"array": name}
    if value is None or isinstance(value, bool | int | float | str):
        return value
    if isinstance(value, list | tuple):
        items = [_encode(item, arrays) for item in value]
        return items if isinstance(value, list) else {"tuple": items}
    if isinstance(value, dict):
        return {"dict": _encode([[key, item] for key, item in value.items()], arrays)}
    if RECORDS.get(type(value).__name__) is type(value):
        fields = {field.name: getattr(value, field.name) for field in dataclasses.fields(value)}
        return {"record": type(value).__name__, "fields": _encode(fields, arrays)}
    raise TypeError(f"a {type(value).__name__} cannot be saved")


def _decode(value: Any, arrays: dict[str, np.ndarray]) -> Any:
    match value:
        case list():
            return [_decode(item, arrays) for item in value]
        case {"objects": items}:
            return np.array(_decode(items, arrays), object)
        case {"array": name}:
            return arrays[name][()]
        case {"tuple": items}:
            return tuple(_decode(items, arrays))
        case {"dict": pairs}:
            return dict(_decode(pairs, arrays))
        case {"record": name, "fields": fields}:
            return RECORDS[name](**_decode(fields, arrays))
    return value
