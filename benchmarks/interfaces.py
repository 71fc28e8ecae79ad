"""The other interfaces, each on a small and a large input. They have no targets."""

from functools import partial

import autograd
import autograd.numpy as anp
import numpy as np
import torch
from matplotlib.figure import Figure
from sklearn import linear_model

import tinygrad_edu as tg

from . import ours, peers
from .problems import Problem, problem
from .report import Races
from .timing import Entry, equal, peer


def derivatives() -> None:
    note = "Eager transforms: of the loss, or for `jacobian` of `tanh(X @ w)`, by the weights."
    races = Races("Derivatives", note)
    for name, shapes in {
        "grad": [(100, 5), (200_000, 50)],
        "hessian": [(100, 5), (20_000, 50)],
        "jacobian": [(20, 5), (1_000, 100)],
    }.items():
        for shape in shapes:
            _transform(races, name, problem("logistic", *shape))


def _transform(races: Races, name: str, p: Problem) -> None:
    if name == "jacobian":
        f = lambda w, b, X, y: np.tanh(X @ w)
        f_autograd = lambda w, b, X, y: anp.tanh(anp.dot(X, w))
        f_torch = lambda w, b, X, y: torch.tanh(X @ w)
    else:
        f, f_autograd, f_torch = (
            table[p.kind] for table in (ours.LOSSES, peers.AUTOGRAD, peers.TORCH)
        )
    # Forward mode suits a Jacobian with fewer inputs than outputs.
    by_torch = getattr(torch.func, "jacfwd" if name == "jacobian" else name)(f_torch)
    by_us, by_autograd = getattr(tg, name)(f), getattr(autograd, name)(f_autograd)
    arrays = p.w, p.b, p.X, p.y
    wrapped, tensors = (p.w, *map(tg.Tensor, arrays[1:])), [*map(torch.from_numpy, arrays)]
    entries = [
        Entry(f"`{name}`, wrapped", lambda: by_us(*wrapped)),
        Entry(f"`{name}`, bare arrays", lambda: by_us(*arrays)),
    ]
    rivals = [
        peer("autograd", lambda: by_autograd(*arrays)),
        peer("`torch.func`", lambda: by_torch(*tensors)),
    ]
    races.run(p.label, entries, rivals, equal())


def models() -> None:
    note = "Against scikit-learn, with the same weights on both sides."
    races = Races("Models", note)
    for shape in [(150, 4, 3), (200_000, 50, 10)]:
        _predict(races, problem("softmax", *shape))


def _predict(races: Races, p: Problem) -> None:
    model = tg.models.SoftmaxRegression().fit(p.X[:2_000], p.y[:2_000])
    rival = linear_model.LogisticRegression()
    rival.coef_, rival.intercept_, rival.classes_ = model.coef_, model.intercept_, model.classes_
    for name in ("predict", "predict_proba"):
        mine, theirs = (partial(getattr(m, name), p.X) for m in (model, rival))
        races.run(p.label, [Entry(f"`{name}`", mine)], [peer("scikit-learn", theirs)], equal())


def teaching() -> None:
    note = (
        "These have no peers. The baseline of `explain`, printed, is the same loss and "
        "`backward()`. That of `contour` is the loss in plain NumPy on a 100×100 grid, a line at "
        "a time, then matplotlib's `contour`; neither figure is rendered."
    )
    races = Races("Explaining and plotting", note)
    for shape in [(15, 1), (200_000, 50)]:
        _explain(races, problem("linear", *shape))
    for rows in (15, 10_000):
        _contour(races, problem("linear", rows, 1))


def _explain(races: Races, p: Problem) -> None:
    w, b = tg.Tensor(p.w, True, name="w"), tg.Tensor(p.b, True, name="b")
    X, y = tg.Tensor(p.X, name="X"), tg.Tensor(p.y, name="y")
    entry = Entry("`explain`", lambda: str(tg.explain(ours.LOSSES[p.kind](w, b, X, y))))
    baseline = Entry("`backward()`", ours.eager(p, wrapped=True).call)

    def check(*_):
        printed = float(entry.result.rpartition("dloss/db")[2].split()[1])
        np.testing.assert_allclose(printed, baseline.result[2], rtol=1e-3)

    races.run(p.label, [entry], [baseline], check)


def _contour(races: Races, p: Problem) -> None:
    x, span = p.X[:, 0], (-5, 5)
    loss = lambda w, b: ((w * x + b - p.y) ** 2).mean()

    def by_hand():
        grid, ax = np.linspace(*span, 100), Figure().subplots()
        heights = [((grid[:, None] * x + b - p.y) ** 2).mean(axis=1) for b in grid]
        ax.contour(grid, grid, heights)
        return ax

    def check(*sides):
        """The loss along the middle line of each figure must be that line's level."""
        for (entry,) in sides:
            lines = next(c for c in entry.result.collections if not getattr(c, "filled", True))
            middle = len(lines.levels) // 2
            heights = [loss(*point) for point in np.concatenate(lines.allsegs[middle])]
            np.testing.assert_allclose(heights, lines.levels[middle], rtol=0.02)

    entry = Entry(
        "`plot.contour`", lambda: tg.plot.contour(loss, span, span, ax=Figure().subplots())
    )
    races.run(p.label, [entry], [peer("NumPy and matplotlib", by_hand)], check)
