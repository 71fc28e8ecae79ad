"""Standard errors: the more sharply the loss curves, the better the rows pin a parameter down."""

import numpy as np

from ..optim.quadratic import Quadratic, natural_scale
from ..training.settings import Settings
from ..transforms.derivatives import grad, hvp
from .data import Data, Rows
from .definition import Definition, Fit, Params
from .fitting import plainly
from .task import Task

UNKNOWABLE = (
    "these rows do not pin every parameter down, so some standard errors are infinite. Drop "
    "columns that are constant or that repeat others, use a loss that curves, and pass more rows "
    "than parameters, counting each row as often as its weight says"
)


def standard_errors(model: Definition, fit: Fit, rows: Rows) -> Params:
    if model.l1 or model.l2 or fit.chosen_l2 is not None or model._has_decay:
        raise ValueError(
            "a penalty pulls the weights towards zero, so this fit has no standard errors: fit "
            "with l1=0 and l2=0. If the classes are separable, there is no such fit"
        )
    data = Data(plainly(model), fit.features, rows, earlier=fit)
    T, count = Task(data, Settings()).variables.T, data.moments.weight
    if T.shape[-1] < len(T) or not (T if T.ndim == 1 else T.any(axis=0)).all():
        raise ValueError(UNKNOWABLE)
    task = Task(data, Settings(), resume=fit.params)
    point = task.objective.first_point()
    hessian = task.objective.hessian(point)
    bowl = Quadratic(point, hessian, natural_scale(hessian))
    curved = bowl.curvatures > 1e-12 * bowl.largest
    # One number added to every score of a softmax changes nothing, and `for_user` takes it out.
    harmless = len(point.w) // np.size(fit.params["b"]) * (data.form.loss == "softmax log-loss")
    if (~curved).sum() > harmless or not bowl.has_scale.all() or count <= curved.sum():
        raise ValueError(UNKNOWABLE)

    noise = _noise(model, fit, rows, count / (count - curved.sum()))
    rounding = 1e-15 * point.w @ hessian @ point.w
    if 2 * count * bowl.gain > noise + rounding or fit.result.status == "stalled":
        raise ValueError(
            "the model is not at the minimum of its loss on these rows, where standard errors are "
            "measured: pass the rows and weights that it was fitted to, and let the fit converge"
        )
    # The covariance is noise · H⁻¹ / count: a sum over H's eigenvectors, each in the user's units.
    spreads = bowl.directions[:, curved] * np.sqrt(noise / count / bowl.curvatures[curved])
    parts = task.for_user(spreads.T)
    return {key: np.linalg.norm([part[key] for part in parts], axis=0) for key in fit.params}


def _noise(model: Definition, fit: Fit, rows: Rows, correction: float) -> float:
    """1 for a likelihood. A squared error, which curves alike everywhere, omits a variance."""
    X, y, weights, *_ = rows.counted()
    scores = model.scores(fit.params, fit.features.of(X))
    total = lambda scores: model.row_loss(scores, y).sum()
    bends = np.array([hvp(total)(scores + shift, np.ones_like(scores)) for shift in (0, 1)])
    if scores.ndim > 1 or not np.ptp(bends) < 1e-12 * bends.max():
        return 1.0
    return correction * np.average(grad(total)(scores) ** 2, weights=weights) / bends.max()
