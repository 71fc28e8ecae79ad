"""Reverse-mode differentiation from nothing, checked against tinygrad_edu. NumPy is all it needs.

Each op computes its value, and notes for each input a rule: how the gradient g of the result
becomes the gradient of that input. `backward` applies the rules from the loss down.
"""

import numpy as np

import tinygrad_edu as tg


class Node:
    def __init__(self, value, *links):
        self.value = np.asarray(value, dtype=float)
        self.links = links  # a pair (input, rule) for each input
        self.grad = np.zeros_like(self.value)

    def __add__(a, b):
        return Node(a.value + b.value, (a, lambda g: g), (b, lambda g: g))

    def __sub__(a, b):
        return Node(a.value - b.value, (a, lambda g: g), (b, lambda g: -g))

    def __mul__(a, b):
        return Node(a.value * b.value, (a, lambda g: g * b.value), (b, lambda g: g * a.value))

    def __truediv__(a, b):
        out = a.value / b.value
        return Node(out, (a, lambda g: g / b.value), (b, lambda g: -g * out / b.value))

    def __matmul__(a, b):
        return Node(a.value @ b.value, (a, lambda g: g @ b.value.T), (b, lambda g: a.value.T @ g))

    def exp(a):
        return Node(np.exp(a.value), (a, lambda g: g * np.exp(a.value)))

    def log(a):
        return Node(np.log(a.value), (a, lambda g: g / a.value))

    def sum(a, axis=None, keepdims=False):
        kept = a.value.sum(axis, keepdims=True).shape
        spread = lambda g: np.broadcast_to(g.reshape(kept), a.value.shape)
        return Node(a.value.sum(axis, keepdims=keepdims), (a, spread))

    def backward(self):
        order, seen = [], set()

        def visit(node):  # lists every node after its inputs
            if node not in seen:
                seen.add(node)
                node.grad = np.zeros_like(node.value)
                for source, _ in node.links:
                    visit(source)
                order.append(node)

        visit(self)
        self.grad = np.ones_like(self.value)
        # In reverse, a node has heard from all its users before it passes its gradient on.
        for node in reversed(order):
            for source, rule in node.links:
                source.grad += unbroadcast(rule(node.grad), source.value.shape)


def unbroadcast(g, shape):
    """An input that NumPy repeated gets the sum of the gradients of its copies."""
    g = g.sum(axis=tuple(range(g.ndim - len(shape))))
    return g.sum(axis=tuple(i for i, size in enumerate(shape) if size == 1), keepdims=True)


def grad(f, x):  # in the form that tg.testing.check_engine takes
    f(node := Node(x)).backward()
    return node.grad


def cross_entropy(W, b, X, shares):
    """Softmax regression. It uses only the ops above, so it runs on either engine."""
    scores = X @ W + b
    log_probabilities = scores - scores.exp().sum(axis=1, keepdims=True).log()
    return (shares * log_probabilities).sum()


iris = tg.datasets.load_iris()
X = tg.preprocessing.standardize(iris.X)
shares = -np.eye(3)[iris.y] / len(X)  # picks each row's true class, negates and averages
W, b = np.random.default_rng(0).normal(size=(4, 3)), np.zeros(3)

worst = 0.0
for _ in range(200):
    nodes = Node(W), Node(b)
    loss = cross_entropy(*nodes, Node(X), Node(shares))
    loss.backward()
    expected = tg.grad(cross_entropy, argnums=(0, 1))(W, b, tg.Tensor(X), tg.Tensor(shares))
    worst = np.max([worst, *(np.abs(n.grad - g).max() for n, g in zip(nodes, expected))])
    W, b = W - nodes[0].grad, b - nodes[1].grad

accuracy = np.mean((X @ W + b).argmax(axis=1) == iris.y)
print(f"iris after 200 steps: loss {loss.value:.4f}, training accuracy {accuracy:.1%}")
print(f"largest difference from tinygrad_edu's gradients: {worst:.1e}")
