"""A fitted model as one `.npz` file: a JSON entry named "model", and the arrays it refers to.

The names in a file are those written out here, and never follow a change of name elsewhere.
"""

import json
import os
from dataclasses import dataclass, fields
from pathlib import Path
from typing import Any

import numpy as np

from .. import optim
from ..moments import Moments
from ..training.descent import Memory
from ..training.history import History, Result
from ..training.purity import is_ours
from .definition import Definition, Fit
from .features import Features

FORMAT = 2
# The fields of each record, in the order in which its class takes them.
SCHEMA: dict[type, str] = {
    Fit: "features has_intercept result params chosen_l2 moments memory",
    Features: "columns names degree origin precision target_name",
    Result: "params loss steps status message history best_step optimizer backend",
    History: "step epoch loss grad_norm val_loss params",
    Moments: "rows weight mean remainder variance covariance root",
    Memory: "steps state rate decay optimizer",
}
RECORDS = {kind.__name__: kind for kind in SCHEMA}
# Optimizers and schedules are stored by their public options. A file can ask for no other class.
RECIPES = {name: getattr(optim, name) for name in optim.__all__}
METHODS = "scores", "row_loss", "output", "start"


@dataclass(frozen=True)
class NotSaved:
    """Stands in a loaded model for an option that was code or rows, which a file does not hold."""


def check_nothing_is_missing(model: Definition, but: str = "") -> None:
    for name, value in vars(model).items():
        if isinstance(value, NotSaved) and name != but:
            raise ValueError(
                f"the {name} of this model could not be saved, and it would learn differently "
                f"without it: give it again, or None, with model.set_params({name}=...)"
            )


def save(model: Definition, fit: Fit, path: str | os.PathLike[str]) -> None:
    arrays: dict[str, np.ndarray] = {}
    options, is_built_in = model.get_params(), type(model).__module__ == f"{__package__}.linear"
    is_patched = is_built_in and not all(is_ours(getattr(type(model), name)) for name in METHODS)
    if is_patched or (vars(model).keys() - options) & set(METHODS):
        raise TypeError(
            "a method of this model has been replaced, and a file holds no code: define the "
            "method in a subclass, and pass that class to load"
        )
    # Whatever else was set on the model may shape its predictions, unless __init__ will restore it.
    made = vars(type(model)(**options)) | {"_fit": fit}
    others = {name: x for name, x in vars(model).items() if name not in made or made[name] is not x}
    others.pop("_metadata_request", None)  # scikit-learn's note of how to call the model
    header = {"format": FORMAT, "kind": type(model).__name__, "built_in": is_built_in}
    header |= {"options": _entries(options, arrays), "attributes": _entries(others, arrays)}
    header["fit"] = _encode(fit, arrays)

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


def _entries(values: dict[str, Any], arrays: dict[str, np.ndarray]) -> dict[str, Any]:
    entries = {}
    for name, value in values.items():
        is_rows = name == "validation" and isinstance(value, tuple | list)
        try:
            entries[name] = _encode(NotSaved() if is_rows else value, arrays)
        except TypeError as error:
            if name not in ("callback", "optimizer", "seed"):  # these shape only a later fit
                raise TypeError(
                    f"{name} cannot be saved: use numbers, text or arrays, not {error}"
                ) from None
            entries[name] = _encode(NotSaved(), arrays)
    return entries


def _encode(value: Any, arrays: dict[str, np.ndarray]) -> Any:
    """`value` as JSON. Anything but a plain value or a list is a dict that says what it is."""
    kind = type(value)
    if isinstance(value, np.ndarray) and value.dtype == object:
        return {"objects": _encode(value.tolist(), arrays)}
    if kind is np.ndarray or isinstance(value, np.generic):
        arrays[name := f"array{len(arrays)}"] = np.asarray(value)
        return {"array": name}
    if value is None or kind in (bool, int, float, str):
        return value
    if kind in (list, tuple):
        items = [_encode(item, arrays) for item in value]
        return items if kind is list else {"tuple": items}
    if kind is dict:
        return {"dict": _encode([[key, item] for key, item in value.items()], arrays)}
    if kind is NotSaved:
        return {"not_saved": True}
    if kind not in SCHEMA and RECIPES.get(kind.__name__) is not kind:
        raise TypeError(f"a {kind.__name__}")
    own = {field.name: getattr(value, field.name) for field in fields(value)}
    if kind in SCHEMA:
        own = dict(zip(SCHEMA[kind].split(), own.values()))
    if kind is History:  # one array for each parameter, not one for each entry
        own["params"] = {key: np.array([x[key] for x in value.params]) for key in value.params[0]}
    if kind is Features and value.names:
        own["names"] = [
            int(x) if str(x).isdigit() and type(x) is not str else str(x) for x in value.names
        ]
    return {"record": kind.__name__, "fields": _encode(own, arrays)}


def decode(value: Any, arrays: dict[str, np.ndarray]) -> Any:
    match value:
        case list():
            return [decode(item, arrays) for item in value]
        case {"objects": items}:
            return np.array(decode(items, arrays), object)
        case {"array": name}:
            return arrays[name][()]
        case {"tuple": items}:
            return tuple(decode(items, arrays))
        case {"dict": pairs}:
            return dict(decode(pairs, arrays))
        case {"not_saved": True}:
            return NotSaved()
        case {"record": name, "fields": stored} if name in RECORDS:
            own = decode(stored, arrays)
            if name == "History":
                own["params"] = [dict(zip(own["params"], x)) for x in zip(*own["params"].values())]
            return RECORDS[name](*[own[field] for field in SCHEMA[RECORDS[name]].split()])
        case {"record": name, "fields": stored}:
            return RECIPES[name](**decode(stored, arrays))
    return value
