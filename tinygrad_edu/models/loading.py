"""Opening a saved model of any format so far."""

import io
import json
import os
import zipfile
from typing import Any

import numpy as np

from ..optim.problem import EPSILON
from .definition import Fit
from .features import Features
from .linear import LinearRegression, LogisticRegression, SoftmaxRegression
from .model import Model
from .saving import FORMAT, NotSaved, decode

OURS = {kind.__name__: kind for kind in (LinearRegression, LogisticRegression, SoftmaxRegression)}


def load(path: str | os.PathLike[str], kind: type[Model] | None = None) -> Model:
    """The model that `model.save(path)` wrote. For a model of your own, pass its class as `kind`.

    The file holds no code and no rows. A model that had a callback, an optimizer or schedule of
    your own, or validation rows predicts as before, and asks for them again before it learns.

    >>> import tempfile
    >>> with tempfile.TemporaryDirectory() as folder:
    ...     tg.models.LinearRegression().fit([1, 2], [3, 5]).save(f"{folder}/line.npz")
    ...     tg.models.load(f"{folder}/line.npz").predict([3]).round(6)
    array([7.])
    """
    with open(path, "rb") as file:
        try:
            with zipfile.ZipFile(file) as archive:  # reading an entry whole verifies its checksum
                entries = {name: io.BytesIO(archive.read(name)) for name in archive.namelist()}
            arrays = {name[:-4]: np.load(x, allow_pickle=False) for name, x in entries.items()}
            header = json.loads(arrays["model"].tobytes())
            version, name = int(header["format"]), str(header["kind"])
            if version <= FORMAT:
                options, attributes = _contents(header, arrays)
        except Exception as error:  # zipfile, NumPy and json each fail in ways of their own
            raise ValueError(
                f"{path} is damaged, or was not written by model.save: save the model again"
            ) from error
    if version > FORMAT:
        raise ValueError(
            f"{path} has format {version}, and this version of tinygrad_edu reads up to "
            f"{FORMAT}: upgrade it"
        )
    if header.get("built_in") and name in OURS:
        if kind not in (None, OURS[name]):
            raise ValueError(f"{path} holds tg.models.{name}: leave out kind")
        kind = OURS[name]
    elif kind is None or kind in OURS.values() or kind.__name__ != name:
        raise ValueError(f"{path} holds a {name!r}: pass that class, as load(path, kind=...)")
    if header["format"] == 1:  # it left out, without a word, the options that it could not store
        options |= dict.fromkeys(
            {"optimizer", "seed"} & kind._defaults().keys() - options.keys(), NotSaved()
        )
    model = kind(**options)
    vars(model).update(attributes)
    return model


def _contents(header: dict[str, Any], arrays: dict[str, np.ndarray]) -> list[dict[str, Any]]:
    """The options of the model, and its other attributes."""
    part = lambda name: {key: decode(value, arrays) for key, value in header[name].items()}
    options = part("options")
    if header["format"] == 1:
        attributes = _from_format_1(part("fitted"), options)
    else:
        attributes = part("attributes") | {"_fit": decode(header["fit"], arrays)}
    fit = attributes["_fit"]
    for params in fit.params, fit.result.params:
        if params["w"].shape != (len(fit.features.terms), *np.shape(params["b"])):
            raise ValueError("the weights do not go with the columns")
    return [options, attributes]


def _from_format_1(old: dict[str, Any], options: dict[str, Any]) -> dict[str, Any]:
    columns, result, moments = old["columns"], old["result"], old["moments"]
    layout = columns, old["column_names"], old["degree"], old["origin"]
    features = Features(*layout, np.full(columns, EPSILON), old["target_name"])
    # There, l2=None always meant 1e-4 on the weights of standardised columns.
    l2 = 1e-4 * moments.variance[: len(features.terms)] if options.get("l2", 0) is None else None
    params = old["centred_params"] or result.params
    fit = Fit(features, old["has_intercept"], result, params, l2, moments, old["memory"])
    return {"_fit": fit} | ({} if old["classes"] is None else {"classes_": old["classes"]})
