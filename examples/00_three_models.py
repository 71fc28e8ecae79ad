"""Three models, each nothing but a loss, trained by the same plain loop. NumPy is all it needs."""

import numpy as np

import tinygrad_edu as tg


def train(loss, X, y, w, b, rate, steps):
    """Gradient descent on loss(X @ w + b, y). No derivative is written anywhere in this file."""
    w, b = tg.Tensor(w, requires_grad=True), tg.Tensor(b, requires_grad=True)
    for _ in range(steps):
        w.grad = b.grad = None
        loss(X @ w + b, y).backward()
        w -= rate * w.grad
        b -= rate * b.grad
    return w.data, b.data


def squared_error(scores, y):
    return ((scores - y) ** 2).mean() / 2


def binary_log_loss(scores, y):
    return -(y * tg.log_sigmoid(scores) + (1 - y) * tg.log_sigmoid(-scores)).mean()


def cross_entropy(scores, y):
    return -tg.log_softmax(scores)[np.arange(len(y)), y].mean()


def split(data, seed=0):
    """Hold out a random quarter, and standardise both parts by the training rows alone."""
    X, X_test, y, y_test = tg.preprocessing.train_test_split(data.X, data.y, seed=seed)
    scaler = tg.preprocessing.Standardizer().fit(X)
    return scaler.transform(X), scaler.transform(X_test), y, y_test


print("Linear regression: weight in kg from height in cm, 13 rows")
people = tg.datasets.load_height_weight("train")
# Raw heights would need millions of steps, so descend on standardised ones and convert back.
mean, spread = people.X.mean(), people.X.std()
w, b = train(squared_error, (people.X - mean) / spread, people.y, [0.0], 0.0, rate=0.5, steps=50)
slope = w[0] / spread
print(f"  intercept {b - slope * mean:.4f}, slope {slope:.4f}")

print("Logistic regression: breast cancer, benign or malignant")
X, X_test, y, y_test = split(tg.datasets.load_breast_cancer())
w, b = train(binary_log_loss, X, y, np.zeros(30), 0.0, rate=0.5, steps=200)
print(f"  held-out accuracy {np.mean((X_test @ w + b > 0) == y_test):.1%} on {len(y_test)} rows")

print("Softmax regression: handwritten digits, ten classes")
X, X_test, y, y_test = split(tg.datasets.load_digits())
w, b = train(cross_entropy, X, y, np.zeros((64, 10)), np.zeros(10), rate=1.0, steps=500)
guesses = (X_test @ w + b).argmax(axis=1)
print(f"  held-out accuracy {np.mean(guesses == y_test):.1%} on {len(y_test)} rows")
