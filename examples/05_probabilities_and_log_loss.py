"""From scores to probabilities (sigmoid, softmax), and from probabilities to a loss."""

import numpy as np
from common import heading, panels, save

import tinygrad_edu as tg

np.set_printoptions(precision=4, suppress=True)
np.seterr(all="ignore")  # the NaNs below are on purpose


def sigmoid(z):
    return 1 / (1 + np.exp(-z))


def softmax(z):
    # With axis=-1, each row of a table sums to 1. A bare sum() would share 1 among all the rows.
    return np.exp(z) / np.exp(z).sum(axis=-1, keepdims=True)


def log_loss(z, y):
    """-log of the probability given to what happened. The label y, 0 or 1, picks the term."""
    p = sigmoid(z)
    return -y * np.log(p) - (1 - y) * np.log(1 - p)


heading("Sigmoid turns one score into a probability")
z = np.array([-6.0, -2.0, 0.0, 2.0, 6.0])
print(f"sigmoid({z}) = {sigmoid(z)}")
print("sigmoid(z) + sigmoid(-z) =", sigmoid(z) + sigmoid(-z))
odds = 0.8 / (1 - 0.8)
logit = np.log(odds)
print(f"probability 0.8 has odds {odds:g} and logit {logit:.4f}; sigmoid gives {sigmoid(logit):g}")

heading("Softmax turns several scores into probabilities")
scores = np.array([2.0, 1.0, 0.0])
print("scores 2, 1, 0:", softmax(scores))
print("add 100 to each, and nothing changes:", softmax(scores + 100))
large = scores + 998
print("add 998, and exp overflows:", softmax(large))
print("so subtract the largest first:", softmax(large - large.max()))
print("tg.stable repairs it for you:", tg.stable(softmax)(large))
print(f"two classes: softmax(2, 0) = {softmax(np.array([2, 0]))}, sigmoid(2) = {sigmoid(2):.4f}")

heading("Log-loss is -log of the probability given to the true class")
for p in [0.99, 0.9, 0.5, 0.1, 0.05, 0.01]:
    print(f"p = {p}: loss {-np.log(p):.4f}")
# With several classes it is called cross-entropy. Its gradient is the probabilities, less 1 at
# the true class.
for true_class in range(3):
    loss, gradient = tg.value_and_grad(tg.losses.cross_entropy)(scores, true_class)
    print(f"scores 2, 1, 0 and class {true_class}: loss {loss:.4f}, gradient {gradient}")

heading("Accuracy counts mistakes; log-loss also weighs confidence")
# Each model's probability for the true class of four rows. Their product is the likelihood of the
# data, and the mean log-loss is -log(likelihood)/4: to lower the one is to raise the other.
for name, p in [("A", np.array([0.9, 0.8, 0.6, 0.4])), ("B", np.array([0.6, 0.6, 0.6, 0.05]))]:
    accuracy, loss = np.mean(p > 0.5), -np.log(p).mean()
    print(f"model {name}: accuracy {accuracy}, likelihood {p.prod():.4f}, log-loss {loss:.4f}")

heading("The textbook formula fails on a confident, correct answer")
print(f"sigmoid(37) rounds to {sigmoid(37.0)}, so the loss holds 0 * log(0): {log_loss(37.0, 1)}")
safe = tg.stable(log_loss)
print(f"tg.stable gives {safe(37.0, 1):.3g}, by rewriting it as {tg.formula(safe, 0.0, 1.0)}")

left, right = panels(2)
z = np.linspace(-6, 6, 200)
left.plot(z, sigmoid(z), label="sigmoid")
left.plot(z, tg.grad(lambda z: sigmoid(z).sum())(z), "--", label="its slope")
left.set(xlabel="score z", ylabel="probability", title="Sigmoid")
left.legend()
p = np.linspace(0.01, 1, 200)
right.plot(p, -np.log(p), label="log-loss")
right.plot(p, p <= 0.5, "--", drawstyle="steps", label="counted as a mistake")
right.set(xlabel="probability of the true class", ylabel="loss", title="Only log-loss has a slope")
right.legend()
save("05_sigmoid_and_log_loss.png")
