"""Each elementwise op as a formula for one element, with NumPy's types and NumPy's NaNs."""

from typing import Any

import numpy as np
from numba.np import ufunc_db

from ... import ops
from ...ops.kinds import Op, call_form
from ..emit import is_operator
from .values import Unsupported, Value, formula, literal

BOOLEAN = np.dtype(bool)

# Numba has most of NumPy's ufuncs for floats, under the same names. Here are the exceptions, and
# what it should do with other types. An operator is quicker to compile than a ufunc.
ANY_TYPE = {
    op.name: f"({op.form})" for op in ops.PUBLIC.values() if isinstance(op, Op) and is_operator(op)
}
ANY_TYPE |= {name: f"np.{name}({{0}})" for name in ("isfinite", "isnan", "isinf")}
ANY_TYPE |= {
    "absolute": "abs({0})",
    "bitwise_xor": "({0} ^ {1})",
    "maximum": "maximum({0}, {1})",
    "minimum": "minimum({0}, {1})",
    "logical_not": "({0} == 0)",
    "logical_and": "(({0} != 0) & ({1} != 0))",
    "logical_or": "(({0} != 0) | ({1} != 0))",
    "logical_xor": "(({0} != 0) ^ ({1} != 0))",
}
FLOATS = {name: f"{name}(np.float64({{0}}))" for name in ("exp", "log", "log1p", "tanh")}
FLOATS |= {"signbit": "(np.copysign(1.0, {0}) < 0)"}
FLOATS |= {"floor_divide": "", "hypot": ""}  # Numba's differ from NumPy's at infinity
INTEGERS = {"sign": "select({0} > 0, 1, select({0} < 0, -1, 0))", "power": ""}
# A boolean in memory is a byte that holds 0 or 1.
BOOLEANS = {"add": "({0} | {1})", "multiply": "({0} & {1})", "invert": "({0} == 0)"}
BOOLEANS |= {"maximum": BOOLEANS["add"], "minimum": BOOLEANS["multiply"], "absolute": "{0}"}

FORMULAS: dict[str, Any] = {"f": FLOATS, "b": BOOLEANS, "i": INTEGERS, "u": INTEGERS}
POWERS = {0.5: "np.sqrt({0})", -1: "(1.0 / {0})", 3: "({0} ** 3)", 4: "({0} ** 4)"}


def elementwise(op: Op, inputs: list[Any], dtype: np.dtype) -> Value:
    """`op` on `inputs`, which are Values, plain numbers and settings."""
    if op in (ops.astype_op, ops.truncate_op):
        return cast(inputs[0], dtype)
    if op in (ops.where_op, ops.keep):
        condition, a, b = (*inputs, 0)[:3]
        choices = cast(condition, BOOLEAN), cast(a, dtype), cast(b, dtype)
        return formula("select({0}, {1}, {2})", dtype, *choices)
    if op is ops.round_op:
        return _rounded(*inputs)
    ufunc = getattr(np, op.name) if is_operator(op) else op.forward
    if not isinstance(ufunc, np.ufunc):
        raise Unsupported
    return call(ufunc, *inputs)


def call(ufunc: np.ufunc, *inputs: Any) -> Value:
    """NumPy is asked which types it would compute in, so its rules are not written again here."""
    given = [
        x.dtype if type(x) is Value else BOOLEAN if type(x) is bool else type(x) for x in inputs
    ]
    *types, dtype = ufunc.resolve_dtypes((*given, None))
    text = (ANY_TYPE | FORMULAS[types[0].kind]).get(ufunc.__name__)
    if text is None and types[0].kind == "f" and ufunc in ufunc_db.get_ufuncs():
        if f"{types[0].char * ufunc.nin}->{dtype.char}" in ufunc_db.get_ufunc_info(ufunc):
            text = call_form(f"np.{ufunc.__name__}", ufunc.nin)
    if not text or len(set(types)) > 1 or types[0] == np.float16:
        raise Unsupported
    if ufunc is np.power and type(inputs[1]) is not Value:
        text = POWERS.get(inputs[1], text)
    if dtype not in (np.float64, BOOLEAN):  # Numba widens what NumPy would round or wrap
        text = f"np.{dtype.name}({text})"
    return formula(text, dtype, *map(cast, inputs, types))


def cast(x: Any, dtype: np.dtype) -> Value:
    if type(x) is not Value:
        return literal(x, dtype)
    if x.dtype == dtype:
        return x
    if dtype == BOOLEAN:
        return formula("({0} != 0)", dtype, x)
    if x.dtype.kind == "f" and dtype.kind != "f":
        if dtype == np.uint64:
            raise Unsupported
        return formula(f"np.{dtype.name}(truncate(np.float64({{0}})))", dtype, x)
    return formula(f"np.{dtype.name}({{0}})", dtype, x)


def _rounded(x: Value, decimals: int) -> Value:
    if x.dtype.kind != "f" or abs(decimals) > 22:  # larger powers of ten are not exact
        raise Unsupported
    there, back = (np.multiply, np.divide) if decimals >= 0 else (np.divide, np.multiply)
    scale = 10.0 ** abs(int(decimals))
    return call(back, call(np.rint, call(there, x, scale)), scale)
