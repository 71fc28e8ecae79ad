"""The three losses in each peer's best spelling. Every call returns the loss and both gradients."""

import autograd
import autograd.numpy as anp
import jax
import jax.numpy as jnp
import mygrad
import numpy as np
import torch
import torch.nn.functional as F
from autograd.tracer import getval
from mygrad.nnet.losses import softmax_crossentropy

from .problems import Problem
from .timing import Entry, peer

jax.config.update("jax_enable_x64", True)
jax.config.update("jax_cpu_enable_async_dispatch", False)  # saves a hand-over between threads
mygrad.turn_memory_guarding_off()  # its documented switch for speed


def _jax_logistic(w, b, X, y):
    z = X @ w + b
    return jnp.mean(jax.nn.softplus(z) - y * z)


def _jax_softmax(w, b, X, y):
    return -jnp.mean(jnp.take_along_axis(jax.nn.log_softmax(X @ w + b), y[:, None], axis=1))


def _jax_one_hot(w, b, X, y):
    z = X @ w + b
    return jnp.mean(jax.nn.logsumexp(z, axis=1) - jnp.sum(z * jax.nn.one_hot(y, len(b)), axis=1))


def _autograd_logistic(w, b, X, y):
    z = anp.dot(X, w) + b
    return anp.mean(anp.logaddexp(0, z) - y * z)


def _autograd_softmax(w, b, X, y):
    z = anp.dot(X, w) + b
    z = z - getval(z).max(axis=1, keepdims=True)  # much quicker than SciPy's logsumexp
    return anp.mean(anp.log(anp.sum(anp.exp(z), axis=1)) - z[np.arange(len(y)), y])


def _mygrad_logistic(w, b, X, y):
    z = X @ w + b
    return mygrad.mean(mygrad.logaddexp(0, z) - y * z)


TORCH = {
    "linear": lambda w, b, X, y: F.mse_loss(torch.addmv(b, X, w), y),
    "logistic": lambda w, b, X, y: F.binary_cross_entropy_with_logits(torch.addmv(b, X, w), y),
    "softmax": lambda w, b, X, y: F.cross_entropy(torch.addmm(b, X, w), y),
}
JAX = {
    "linear": lambda w, b, X, y: jnp.mean((X @ w + b - y) ** 2),
    "logistic": _jax_logistic,
    "softmax": _jax_softmax,
}
AUTOGRAD = {
    "linear": lambda w, b, X, y: anp.mean(anp.square(anp.dot(X, w) + b - y)),
    "logistic": _autograd_logistic,
    "softmax": _autograd_softmax,
}
MYGRAD = {
    "linear": lambda w, b, X, y: mygrad.mean(mygrad.square(X @ w + b - y)),
    "logistic": _mygrad_logistic,
    "softmax": lambda w, b, X, y: softmax_crossentropy(X @ w + b, y),
}


def eager(p: Problem) -> list[Entry]:
    both = autograd.value_and_grad(AUTOGRAD[p.kind], (0, 1))

    def with_autograd():
        value, (grad_w, grad_b) = both(p.w, p.b, p.X, p.y)
        return value, grad_w, grad_b

    return [_torch(p), peer("autograd", with_autograd), _mygrad(p)]


def jitted(p: Problem) -> list[Entry]:
    """JAX, with its arrays already on the device. Which softmax is quicker depends on the shape."""
    arrays = jax.device_put((p.w, p.b, p.X, p.y))
    entries = [_jax("JAX", JAX[p.kind], *arrays)]
    return entries + [_jax("JAX one-hot", _jax_one_hot, *arrays)] * (p.kind == "softmax")


def _jax(name, loss, w, b, X, y) -> Entry:
    both = jax.jit(jax.value_and_grad(loss, (0, 1)))

    def call():
        value, (grad_w, grad_b) = both(w, b, X, y)
        return value, grad_w.block_until_ready(), grad_b  # all are ready at the same moment

    return Entry(name, call, compiles=True)


def _torch(p: Problem) -> Entry:
    loss, X, y = TORCH[p.kind], torch.from_numpy(p.X), torch.from_numpy(p.y)
    w, b = torch.tensor(p.w, requires_grad=True), torch.tensor(p.b, requires_grad=True)

    def call():
        w.grad = b.grad = None
        value = loss(w, b, X, y)
        value.backward()
        return value.item(), w.grad, b.grad

    return peer("PyTorch", call)


def _mygrad(p: Problem) -> Entry:
    loss, w, b = MYGRAD[p.kind], mygrad.tensor(p.w), mygrad.tensor(p.b)

    def call():
        value = loss(w, b, p.X, p.y)
        value.backward()
        return value.item(), w.grad, b.grad

    return peer("MyGrad", call)
