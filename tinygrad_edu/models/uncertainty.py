"""Standard errors: the more sharply the loss curves, the better the rows pin a parameter down."""

import numpy as np

from ..optim.quadratic import Quadratic, natural_scale
from ..training.settings import Settings
from .definition import Definition, Fit, Params, form_of
from .fitting import data_of, plainly
from .task import Rows, Task


def standard_errors(model: Definition, fit: Fit, rows: Rows) -> Params:
    if (
        model.l1
        or model.l2
        or fit.chosen_l2 is not None
        or getattr(model.optimizer, "weight_decay", 0)
    ):
        raise ValueError(
            "a penalty pulls the weights towards zero, so this fit has no standard errors: fit "
            "with l1=0 and l2=0. If the classes are separable, there is no such fit"
        )
    model, form = plainly(model), form_of(model)
    model.fit_intercept = fit.has_intercept
    count = len(rows.y) * rows.mean_weight
    data = data_of(model, form, fit.features, rows.counted().expanded(fit.features))
    unknowable = ValueError(
        "these rows do not pin every parameter down, so some standard errors are infinite: drop "
        "columns that are constant or that repeat others, or add rows"
    )
    variables = Task(model, form, Settings(), data).variables
    if variables.size < len(fit.params["w"]) or not np.abs(variables.T).sum(axis=0).all():
        raise unknowable
    task = Task(model, form, Settings(), data, resume=fit.params)
    point = task.objective.first_point()
    hessian = task.objective.hessian(point)
    bowl = Quadratic(point, hessian, natural_scale(hessian))
    curved = bowl.curvatures > 1e-12 * bowl.largest
    # One number added to every score of a softmax changes nothing, and `for_user` takes it out.
    harmless = len(point.w) // np.size(fit.params["b"]) * (form.loss == "softmax log-loss")
    if (~curved).sum() > harmless or not bowl.has_scale.all() or count <= curved.sum():
        raise unknowable

    # A squared error leaves out the variance of the noise, which the residuals estimate.
    noise = 2 * point.loss * count / (count - curved.sum()) if form.loss == "squared error" else 1
    if (
        2 * count * bowl.gain > noise + 1e-15 * data.moments.variance[-1]
        or not np.isfinite(noise)
        or fit.result.status == "stalled"
    ):
        raise ValueError(
            "the model is not at the minimum of its loss on these rows, where standard errors are "
            "measured: pass the rows and weights that it was fitted to, and let the fit converge"
        )
    # The covariance is noise · H⁻¹ / count: a sum over H's eigenvectors, each in the user's units.
    spreads = bowl.directions[:, curved] * np.sqrt(noise / count / bowl.curvatures[curved])
    parts = task.for_user(spreads.T)
    return {key: np.linalg.norm([part[key] for part in parts], axis=0) for key in fit.params}
