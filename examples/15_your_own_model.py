"""Your own model, your own op, and a two-layer network."""

import numpy as np
from common import heading, panels, save

import tinygrad_edu as tg

random = np.random.default_rng(0)

heading("A model is a loss: Poisson regression, for counts")


class PoissonRegression(tg.models.Model):
    """The score X @ w + b is the log of the expected count."""

    def row_loss(self, scores, y):
        return np.exp(scores) - y * scores  # -log(likelihood), less a term without the score

    def output(self, scores):
        return np.exp(scores)


x = random.uniform(0, 3, 200)
counts = random.poisson(np.exp(0.5 + 0.8 * x))  # made-up rows
poisson = PoissonRegression().fit(x, counts)
print(f"made with b = 0.5, w = 0.8; found b = {poisson.intercept_:.2f}, w = {poisson.coef_[0]:.2f}")

heading("An op is a function and its rule")


def root(x):
    """The w for which w**5 + w = x. It is found by halving an interval, which has no slope."""
    low, high = -abs(x), abs(x)
    for _ in range(100):
        middle = (low + high) / 2
        low, high = np.where(middle**5 + middle < x, [middle, high], [low, middle])
    return middle


# The rule turns the gradient g of the result into the gradient of the input: g times the slope.
# Here x moves 5 * w**4 + 1 times as fast as w, and w is the result, `out`.
solve = tg.primitive(root, lambda g, out, x: g / (5 * out**4 + 1), elementwise=True)
print("finite differences agree, to second order:", tg.gradcheck(solve, x[:5], order=2))
print(f"its second derivative at 2, which nobody wrote: {tg.grad(tg.grad(solve))(2.0):.4f}")
try:
    tg.gradcheck(tg.primitive(root, lambda g, out, x: g / (5 * x**4 + 1)), 2.0)
except AssertionError as error:
    print("a wrong rule is caught:", error)

heading("A network is a longer score function")
# Made-up rows: a disc inside a ring, which no straight line can separate.
points = random.normal(size=(400, 2))
outside = (np.hypot(*points.T) > 1.2).astype(int)
X, X_test, y, y_test = tg.preprocessing.train_test_split(points, outside, seed=0)


def network(p, X):
    hidden = np.tanh(X @ p["W1"] + p["b1"])
    return hidden @ p["w2"] + p["b2"]


def loss(p, X, y):
    return tg.losses.binary_cross_entropy(network(p, X), y)


# The start is random because hidden units that begin equal get equal gradients, and stay equal.
start = {"W1": random.normal(size=(2, 8)), "b1": np.zeros(8), "w2": random.normal(size=8), "b2": 0}
adam = tg.optim.Adam(lr=0.03)
p = tg.minimize(loss, start, (X, y), optimizer=adam, batch_size=32, epochs=100).params
line = tg.models.LogisticRegression().fit(X, y)
print(f"a straight line: held-out accuracy {line.score(X_test, y_test):.1%}")
print(f"two layers: held-out accuracy {np.mean((network(p, X_test) > 0) == y_test):.1%}")

left, right = panels(2)
tg.plot.fit(poisson, x, counts, residuals=False, ax=left).set_title("Poisson regression")
grid = np.dstack(np.meshgrid(*[np.linspace(-3, 3, 100)] * 2))
right.contour(grid[..., 0], grid[..., 1], network(p, grid), levels=[0], colors="black")
right.scatter(*X[y == 0].T, s=12)
right.scatter(*X[y == 1].T, s=12, marker="^")
right.set(xlabel="first column", ylabel="second column", title="Where the network's score is 0")
save("15_your_own_model.png")
