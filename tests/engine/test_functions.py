"""NumPy's further functions: NumPy's value, and the derivatives of that, by every route."""

import numpy
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import special

import tinygrad_edu as tg
import tinygrad_edu.numpy as np
from tinygrad_edu.ops.names import FUNCTIONS, PUBLIC
from tinygrad_edu.trees import flatten

rng = numpy.random.default_rng(1)
SHAPES = {"s": (), "u": (3,), "v": (3,), "w": (5,), "A": (3, 3), "B": (3, 3), "C": (4, 3)}
SHAPES |= {"T": (2, 3, 3)}
POINT = {name: rng.uniform(0.2, 1.8, shape) for name, shape in SHAPES.items()}
POINT["S"] = POINT["A"] @ POINT["A"].T + numpy.eye(3) + 0.1 * POINT["B"]  # not quite symmetric
CONSTANTS = {"nan": numpy.nan, "inf": numpy.inf, "special": special, "la": np.linalg, "np": np}
CONSTANTS |= {"gaps": numpy.where(numpy.eye(4, 3), numpy.nan, 1), "mask": numpy.arange(3) != 1}

SPELLINGS = """
np.conjugate(u) + np.real(v) + u.conj() + v.real + np.fabs(u) + np.copy(u) + np.reciprocal(v)
np.deg2rad(u) + np.radians(u) + np.rad2deg(v) + np.degrees(v)
np.float_power(u, v) + np.hypot(u, A) + np.logaddexp2(u, v)
np.fmax(C * gaps, u) + np.fmin(v, C * gaps)
np.nan_to_num(np.where(mask, u, nan), nan=2) + np.nan_to_num(np.where(mask, u, inf), posinf=7)
np.sinc(u) + np.sinc(v / 100) + np.sinc(u - u[0])
np.append(A, u), np.append(A, C, axis=0), np.append(1, s)
np.insert(u, 1, s), np.insert(A, [0, 2], v[:, None], axis=1), np.insert(u, 0, 1)
np.delete(w, [0, 3]), np.delete(A, 1, axis=1)
np.array_split(w, 3), np.split(C, 2), np.split(w, [1, 4]), np.hsplit(A, 3), np.vsplit(C, [1])
np.dsplit(T, 3), np.unstack(A, axis=1), np.dstack([A, B])
np.atleast_1d(s), np.atleast_2d(u, A), np.atleast_3d(u)
np.block([[A, u[:, None]], [v, s]])
np.broadcast_arrays(u, A, s), np.meshgrid(u, w), np.meshgrid(u, w, indexing="ij", sparse=True)
np.choose([0, 1, 0], [u, v]), np.choose(u > v, [A, 5.0])
np.select([u > 1, v > 1], [u, v * v], default=s)
np.compress(mask, A, axis=1), np.extract(mask, u)
np.diag(u), np.diag(u, -1), np.diag(C, 1), np.diagflat(A[:2]), np.diagonal(T, 0, 1, 2), C.diagonal()
np.fliplr(C), np.flipud(C), np.rot90(C, 3), np.rollaxis(T, 2), np.matrix_transpose(T), T.mT
np.roll(C, 1), np.roll(C, (1, -1), axis=(0, 1))
np.repeat(u, 2), np.repeat(A, [1, 0, 2], axis=1), u.repeat(2), np.tile(u, (2, 2)), np.resize(u, 5)
np.tril(C), np.triu(T, 1)
np.pad(u, 2), np.pad(A, ((1, 0), (0, 2)), constant_values=s), np.pad(w, (1, 3), mode="reflect")
np.pad(u, 1, "edge"), np.pad(u, 4, "wrap"), np.pad(A, 1, "symmetric")
np.sort(w), np.sort(C, axis=0), np.sort(A, None), np.partition(w, 2), np.partition(C, [0, 2], 0)
C.reshape(6, 2, order="F"), np.ravel(C, "F"), C.flatten("F"), np.reshape(T, (-1, 2), order="F")
np.einsum("ij,jk", A, B), np.einsum("i,ij,j->", u, A, v), np.einsum("bij,bkj->bki", T, T)
np.einsum("ii", A), np.einsum("ii->i", A), np.einsum("...ij->...j", T), np.einsum("ji", C)
np.einsum("...i,...i", T, u), np.einsum("i,j->ij", u, w), np.einsum(C, [0, 1], u, [1], [0])
np.einsum("ij,ij->i", A, B[:1]), np.einsum("ij,k->", A, w, optimize=True), np.einsum(",i", s, u)
np.tensordot(T, A), np.tensordot(C, T, (1, 1)), np.tensordot(u, w, 0), la.tensordot(C, A, axes=1)
np.inner(C, A), np.inner(s, u), np.vdot(A, B), np.vecdot(C, u), np.vecdot(A, B, axis=0)
np.matvec(T, u), np.vecmat(u, T), la.matmul(A, u), la.outer(u, w), la.vecdot(u, v)
np.trace(A), np.trace(T, 1, 1, 2), A.trace(), la.trace(T), la.diagonal(T), la.matrix_transpose(C)
np.kron(A[:2], C), np.kron(u, A), np.cross(u, v), np.cross(A, B, axis=0), la.cross(C, u)
np.convolve(w, u), np.convolve(u[:2], w, "same"), np.convolve(w, u, mode="valid")
np.correlate(w, u), np.correlate(u[:2], w, "same"), np.correlate(w, u[:2], "same")
np.correlate(u, w, "full")
np.average(C), np.average(C, 1, u), np.average(A, weights=B, axis=0, returned=True, keepdims=True)
np.ptp(w), np.ptp(C, axis=0, keepdims=True)
np.median(w), np.median(C), np.median(T, axis=(0, 2), keepdims=True)
np.quantile(w, 0.3), np.quantile(C, [0, 0.4, 1], axis=0), np.quantile(w, 0.3, method="nearest")
np.percentile(C, [10, 95], 1, keepdims=True), np.percentile(w, 40, method="midpoint")
np.cov(C), np.cov(C, rowvar=False, ddof=0), np.cov(u, v, bias=True), np.cov(w)
np.corrcoef(u, v), np.corrcoef(C, rowvar=False)
np.bincount([0, 3, 0], u), np.bincount([1, 1, 0], weights=v, minlength=4)
np.cumprod(w), np.cumprod(C, axis=1), (u - u[1]).cumprod(), np.cumprod(A)
np.nansum(C * gaps), np.nanmean(C * gaps, 0), np.nanmax(C * gaps, 1), np.nanmin(C * gaps)
np.nanvar(C * gaps, 0, ddof=1), np.nanstd(C * gaps, axis=1, keepdims=True)
np.linspace(s, 3, 4), np.linspace(u, v, 3, endpoint=False, axis=1)
np.linspace(0, s, 3, retstep=True)
np.interp(3 * w - 1, np.cumsum(u), v), np.interp([-1, 0.5, 9], [0, 1, 2], u, left=s, right=0)
np.polyval(u, w), np.polyval([1, 2, 3], s), np.vander(u), np.vander(u, 4, increasing=True)
np.ediff1d(A), np.ediff1d(u, to_begin=s, to_end=[1, 2]), np.diff(A, prepend=0, append=u[:, None])
np.trapezoid(w), np.trapezoid(A, u), np.trapezoid(C, dx=s, axis=0), np.trapezoid(A, B, axis=0)
np.gradient(w), np.gradient(C, s), np.gradient(w, [0, 1, 3, 4, 7], edge_order=2), np.gradient(u[:2])
np.gradient(C, 2, 0.5), np.gradient(T, axis=1)
la.inv(T), la.solve(A, u), la.solve(T, B), la.solve(T, u), la.pinv(C), la.pinv(C.T)
la.det(T), la.det(A), la.slogdet(A), la.slogdet(T).logabsdet
la.lstsq(C, w[:4]), la.lstsq(C.T, A, rcond=None)
la.matrix_power(A, 3), la.matrix_power(T, -2), la.matrix_power(A, 0) * s, la.multi_dot([C, A, B, u])
la.cholesky(S), la.cholesky(S, upper=True)
la.eigh(A), la.eigh(T, "U"), la.eigvalsh(A), la.eigvalsh(A, UPLO="U")
la.svd(A), la.svd(C, full_matrices=False), la.svd(C.T, False), la.svd(T, compute_uv=False)
la.svd(C).S, la.svd(C).U[:, :3], la.svd(C.T).Vh[:3], la.svdvals(C)
la.norm(C, 2), la.norm(C, "nuc"), la.matrix_norm(T, ord=-2, keepdims=True), la.matrix_norm(C)
la.vector_norm(C), la.vector_norm(T, axis=(0, 2), ord=1, keepdims=True)
special.expit(u), special.log_expit(u), special.logit(u / 2), special.erf(u), special.erfc(u)
special.gammaln(u), special.digamma(u), special.psi(-u / 2)
special.xlogy(u, v), special.xlogy(0, u)
np.add.outer(u, v), np.add.accumulate(C), np.multiply.accumulate(u), np.multiply.reduce(A, 1)
np.logaddexp.reduce(u), np.sum(u, dtype=float), np.exp(u, dtype=np.float64)
np.array([[s, 1], [u[0], u[1]]]), np.asarray([u, v]), np.array(u, ndmin=2), np.full(2, s)
np.mean([s, u[0]]), np.exp([s, 2]), np.dot([s, 1, 2], u), np.max([u, v], axis=0), la.norm([s, s])
np.r_[0, u, s, 1:3], np.c_[u, np.ones(3), A], np.r_["0,2", u, v]
np.divide(u, v, out=np.zeros_like(u), where=mask), np.full_like(u, s)
""".strip().splitlines()


def function(spelling):
    """The spelling as a function of a dict of the arrays in it, and that dict."""
    code = compile(spelling, spelling, "eval")
    run = lambda arrays: flatten(eval(code, CONSTANTS | arrays))[0]
    return run, {name: POINT[name] for name in code.co_names if name in POINT}


def number(run):
    def total(arrays):
        everything = np.concatenate([np.ravel(x) for x in run(arrays)])
        return np.sin(everything / 10) @ numpy.cos(numpy.arange(len(everything)))

    return total


@pytest.mark.parametrize("spelling", SPELLINGS)
def test_the_value_is_numpys(spelling):
    run, point = function(spelling)
    found = []
    tg.grad(lambda arrays: found.extend(run(arrays)) or 0.0)(point)
    for ours, numpys in zip(found, run(point), strict=True):
        assert_allclose(ours.numpy(), numpys, rtol=1e-11, atol=1e-13, strict=True)


@pytest.mark.parametrize("spelling", SPELLINGS)
def test_first_and_second_derivatives(spelling):
    run, point = function(spelling)
    on_numpy = lambda flat: number(run)(rebuild(flat))
    starts = numpy.cumsum([x.size for x in point.values()])[:-1]
    rebuild = lambda flat: {
        name: part.reshape(x.shape)
        for (name, x), part in zip(point.items(), np.split(flat, starts))
    }
    flat = numpy.concatenate([x.ravel() for x in point.values()])
    assert tg.check_gradient(on_numpy, tg.grad(on_numpy), flat)
    direction = numpy.sin(numpy.arange(len(flat)) + 1)
    slope = lambda step: tg.grad(on_numpy)(flat + step * direction)
    curvature = tg.hessian(on_numpy)(flat) @ direction
    assert_allclose(curvature, (slope(1e-6) - slope(-1e-6)) / 2e-6, rtol=1e-5, atol=1e-7)


@pytest.mark.parametrize("spelling", SPELLINGS)
def test_compiled_pasted_and_explained(spelling):
    run, point = function(spelling)
    both = tg.value_and_grad(number(run))
    program = tg.compile(both, point)
    exec(program.source, pasted := {})
    moved = {name: x * (1 + 0.02 * numpy.sin(40 * x)) for name, x in point.items()}
    for compiled in program, pasted["total"]:
        for found, wanted in zip(flatten(compiled(moved))[0], flatten(both(moved))[0]):
            assert_allclose(found, wanted, rtol=1e-8, atol=1e-11)

    def explained(arrays):
        loss = number(run)(arrays)
        assert "Backward" in str(tg.explain(loss))
        return loss

    tg.grad(explained)(point)


@pytest.mark.parametrize("spelling", SPELLINGS)
def test_a_result_is_a_view_exactly_where_numpys_is(spelling):
    run, point = function(spelling)

    def after_a_write(arrays):
        results = run(arrays)
        for x in arrays.values():
            if x.ndim:
                x *= 2
        return [x.numpy() if isinstance(x, tg.Tensor) else numpy.array(x) for x in results]

    found = []
    tg.grad(lambda arrays: found.extend(after_a_write(arrays)) or 0.0)(point)
    for ours, numpys in zip(found, after_a_write({k: x.copy() for k, x in point.items()})):
        assert_allclose(ours, numpys, rtol=1e-11, atol=1e-13)


def test_every_function_that_we_answer_has_a_case():
    writing = {
        "put",
        "place",
        "put_along_axis",
        "fill_diagonal",
        "putmask",
        "copyto",
    }  # test_writes
    spelled = {name for line in SPELLINGS for name in compile(line, "", "eval").co_names}
    untested = {f.__name__ for f in FUNCTIONS} - spelled - writing - set(PUBLIC)
    assert untested == {"absolute", "amax", "amin", "around"}  # other names of ops; see test_mixing


def test_the_slope_of_a_singular_determinant_is_its_cofactors():
    assert_allclose(tg.grad(np.linalg.det)(np.array([[1.0, 2], [2, 4]])), [[4, -2], [-2, 1]])


def test_the_slope_of_cumprod_holds_at_zeros():
    slope = tg.grad(lambda x: np.cumprod(x).sum())(np.array([2.0, 0, 5]))
    assert_array_equal(slope, [1, 12, 0])


def test_the_columns_that_fill_up_an_svd_have_no_slope():
    with pytest.warns(tg.GradientWarning, match="left_vectors"):
        tg.grad(lambda C: np.linalg.svd(C).U.sum())(POINT["C"])


def test_dependent_columns_have_no_residuals():
    X = tg.Tensor([[1.0, 2], [2, 4], [3, 6]], requires_grad=True)
    _, residuals, rank, _ = np.linalg.lstsq(X, np.ones(3))
    assert (residuals.size, rank.item()) == (0, 1)


def test_a_missing_value_spoils_a_median_as_in_numpy():
    assert np.isnan(np.median(tg.Tensor([1.0, np.nan, 2, 3])).item())


def test_an_option_without_a_derivative_is_named_and_left_to_numpy_for_constants():
    w = tg.Tensor([1.0, 3.0], requires_grad=True)
    with pytest.raises(TypeError, match="np.pad with mode='mean' has no derivative"):
        np.pad(w, 1, "mean")
    assert np.pad(w.detach(), 1, "mean").tolist() == [2, 1, 3, 2]
