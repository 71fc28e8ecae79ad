"""Linear algebra. Every op takes a stack of matrices, and its rule is the textbook's."""

import functools
from collections import namedtuple
from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.lib.array_utils import normalize_axis_tuple

from ...core import Array, Rule
from .. import products, reductions
from ..arrays import Operand, arraylike, as_floats, as_numbers
from ..kinds import Op, with_axes
from ..names import answers

EighResult = namedtuple("EighResult", "eigenvalues eigenvectors")
SlogdetResult = namedtuple("SlogdetResult", "sign logabsdet")
SVDResult = namedtuple("SVDResult", "U S Vh")


def _op(name: str, forward: Callable[..., Array], source: str, *rules: Rule | None) -> Op:
    form = f"{name}({{0}}, {{1}})" if len(rules) == 2 else f"{name}({{0}})"
    return Op(name, forward, form, *rules, source=f"np.linalg.{source}")


def _identity(a: Array) -> np.ndarray:
    return np.eye(a.shape[-1], dtype=a.dtype)


def _symmetric(a: Array, upper: bool) -> Array:
    """The matrix that NumPy sees. It reads one triangle, so the other must get no gradient."""
    a = as_floats(a)
    return np.where(np.tri(a.shape[-1], dtype=bool), *((a.mT, a) if upper else (a, a.mT)))


def _over_gaps(table: Array, values: Array) -> Array:
    """Element (i, j) over `values[j] - values[i]`, with zeros on the diagonal."""
    diagonal = np.eye(values.shape[-1], dtype=bool)
    gaps = np.where(diagonal, 1, values[..., None, :] - values[..., None])
    return np.where(diagonal, 0, table / gaps)


# Inverses and determinants.

# fmt: off
inv_op = _op("inv", np.linalg.inv, "inv({0})", lambda g, out, a: -out.mT @ g @ out.mT)
solve_op: Op = _op("solve", np.linalg.solve, "solve({0}, {1})",
                   lambda g, out, a, b: -solve_op(a.mT, g) @ out.mT,
                   lambda g, out, a, b: solve_op(a.mT, g))
det_op = _op("det", np.linalg.det, "det({0})", lambda g, out, a: g[..., None, None] * cofactors(a))
det_sign = _op("det_sign", lambda a: np.linalg.slogdet(a)[0], "slogdet({0})[0]", None)
log_det = _op("log_det", lambda a: np.linalg.slogdet(a)[1], "slogdet({0})[1]",
              lambda g, out, a: g[..., None, None] * inv_op(a).mT)
# fmt: on


def _cofactors(a: Array) -> Array:
    """`det(a) * inv(a).T`, in a form that holds for a singular matrix too."""
    u, s, vh = svd(a)
    others = reductions.prod(np.where(_identity(a) == 1, 1, s[..., None, :]), -1)
    return (det_sign(u) * det_sign(vh))[..., None, None] * (u * others[..., None, :]) @ vh


def _cofactors_rule(g: Array, out: Array, a: Array) -> Array:
    along = (g * out).sum((-2, -1), keepdims=True)
    return (along * out - out @ g.mT @ out) / det_op(a)[..., None, None]


cofactors: Op = Op("cofactors", _cofactors, "cofactors({0})", _cofactors_rule)


def _pinv_rule(g: Array, out: Array, a: Array, rcond: float) -> Array:
    left, right = out.mT @ out @ g.mT, g.mT @ out @ out.mT
    return left - left @ out @ a + right - a @ (out @ right) - out.mT @ g @ out.mT


pinv_op = _op("pinv", np.linalg.pinv, "pinv({0}, {1})", _pinv_rule)

answers(np.linalg.inv)(lambda a: inv_op(as_floats(a)))
answers(np.linalg.det)(lambda a: det_op(as_floats(a)))
answers(np.linalg.slogdet)(lambda a: SlogdetResult(det_sign(a), log_det(as_floats(a))))
answers(np.linalg.pinv)(lambda a, rcond=1e-15: pinv_op(as_floats(a), rcond))
answers(np.linalg.multi_dot)(lambda arrays: functools.reduce(products.dot, arrays))


@answers(np.linalg.solve)
def solve(a: Array, b: Array) -> Array:
    a, b = as_floats(a), as_floats(b)
    return solve_op(a, b[:, None])[..., 0] if b.ndim == 1 else solve_op(a, b)


@answers(np.linalg.lstsq)
def lstsq(a: Array, b: Array, rcond: float | None = None) -> tuple[Array, ...]:
    a, b = as_floats(a), as_floats(b)
    precision = float(np.finfo(a.dtype).eps)
    rcond = precision * max(a.shape) if rcond is None else precision if rcond < 0 else rcond
    x, s = pinv_op(a, rcond) @ b, singular_values(a)
    rank = (s > rcond * s[0]).sum().astype(np.int32)
    residuals = ((a @ x - b) ** 2).sum(0).reshape(-1)
    # NumPy gives no residuals for dependent columns. Compiled shapes cannot vary, so they get NaN.
    is_dependent = as_numbers(rank < a.shape[1])
    if len(a) <= a.shape[1] or (not isinstance(is_dependent, Operand) and is_dependent):
        residuals = residuals[:0]
    return x, np.where(is_dependent, np.nan, residuals), rank, s


@answers(np.linalg.matrix_power)
def matrix_power(a: Array, n: int) -> Array:
    a = inv_op(as_floats(a)) if n < 0 else arraylike(a)
    result = np.broadcast_to(_identity(a), a.shape).copy()
    for bit in f"{abs(n):b}":  # by repeated squaring
        result = result @ result @ a if bit == "1" else result @ result
    return result


# Factors of a symmetric matrix.


def _cholesky_rule(g: Array, out: Array, a: Array) -> Array:
    inverse, halved = inv_op(out), np.tri(a.shape[-1], dtype=a.dtype) - _identity(a) / 2
    return inverse.mT @ (halved * (out.mT @ g)) @ inverse


def _eigenvalues_rule(g: Array, out: Array, a: Array) -> Array:
    vectors = eigenvectors(a, False)
    return (vectors * g[..., None, :]) @ vectors.mT


# fmt: off
cholesky_op = _op("cholesky", np.linalg.cholesky, "cholesky({0})", _cholesky_rule)
eigenvalues = _op("eigenvalues", np.linalg.eigvalsh, "eigvalsh({0})", _eigenvalues_rule)
# The two triangles give the same vectors but for their signs, which should be NumPy's.
eigenvectors = _op("eigenvectors", lambda a, upper: np.linalg.eigh(a, "U" if upper else "L")[1],
                   'eigh({0}, "LU"[{1}])[1]',
                   lambda g, out, a, _: out @ _over_gaps(out.mT @ g, eigenvalues(a)) @ out.mT)
# fmt: on


@answers(np.linalg.cholesky)
def cholesky(a: Array, *, upper: bool = False) -> Array:
    lower = cholesky_op(_symmetric(a, upper))
    return lower.mT if upper else lower


@answers(np.linalg.eigvalsh)
def eigvalsh(a: Array, UPLO: str = "L") -> Array:
    return eigenvalues(_symmetric(a, UPLO.upper() == "U"))


@answers(np.linalg.eigh)
def eigh(a: Array, UPLO: str = "L") -> EighResult:
    upper = UPLO.upper() == "U"
    a = _symmetric(a, upper)
    return EighResult(eigenvalues(a), eigenvectors(a, upper))


# The singular value decomposition.


def _singular_values_rule(g: Array, out: Array, a: Array) -> Array:
    return (left_vectors(a, False) * g[..., None, :]) @ right_vectors(a, False)


def _vectors_rule(g: Array, u: Array, s: Array, vh: Array) -> Array:
    """The gradient of `u @ diag(s) @ vh`, given `g` as that of `u`."""
    k = s.shape[-1]
    # `full_matrices` fills `u` up with columns that the matrix does not decide. They have no slope.
    undecided = np.where(np.any(g[..., k:] != 0, (-2, -1), keepdims=True), np.nan, 0)
    g, u, vh = g[..., :k], u[..., :k], vh[..., :k, :]
    overlap = u.mT @ g
    share = u @ (_over_gaps(overlap - overlap.mT, s**2) * s[..., None, :])
    if u.shape[-2] > k:
        share = share + (g - u @ overlap) / s[..., None, :]
    return share @ vh + undecided.astype(s.dtype)


# fmt: off
singular_values = _op("singular_values", np.linalg.svdvals, "svdvals({0})", _singular_values_rule)
left_vectors: Op = _op(
    "left_vectors", lambda a, full: np.linalg.svd(a, full)[0], "svd({0}, {1})[0]",
    lambda g, out, a, full: _vectors_rule(g, out, singular_values(a), right_vectors(a, full)))
right_vectors: Op = _op(
    "right_vectors", lambda a, full: np.linalg.svd(a, full)[2], "svd({0}, {1})[2]",
    lambda g, out, a, full:
        _vectors_rule(g.mT, out.mT, singular_values(a), left_vectors(a, full).mT).mT)
# fmt: on
answers(np.linalg.svdvals)(lambda a: singular_values(as_floats(a)))


@answers(np.linalg.svd)
def svd(a: Array, full_matrices: bool = True, compute_uv: bool = True) -> Any:
    a = as_floats(a)
    if not compute_uv:
        return singular_values(a)
    return SVDResult(
        left_vectors(a, full_matrices), singular_values(a), right_vectors(a, full_matrices)
    )


@answers(np.linalg.vector_norm)
def vector_norm(x: Array, *, axis: Any = None, keepdims: bool = False, ord: float = 2) -> Array:
    x = as_floats(x)
    along = normalize_axis_tuple(range(x.ndim) if axis is None else axis, x.ndim)
    lengths = reductions.norm(reductions.gathered(x, along), ord, 0)
    return with_axes(lengths, x.shape, along) if keepdims else lengths


@answers(np.linalg.matrix_norm)
def matrix_norm(x: Array, *, keepdims: bool = False, ord: Any = "fro") -> Array:
    return reductions.norm(x, ord, (-2, -1), keepdims)
