"""Data as people hold it (lists, arrays, pandas, polars and Arrow) turned into plain arrays."""

from collections.abc import Sequence
from decimal import Decimal
from itertools import combinations
from numbers import Real
from typing import Any

import numpy as np

from .ops.arrays import is_finite
from .tensor.tensor import Tensor

Names = list[Any] | None

NO_ROWS = "X has no rows: pass at least one"


def as_array(values: Any, what: str) -> np.ndarray:
    """`np.asarray`, except that masked values become None and numbers never become text."""
    if isinstance(values, Tensor):
        if values.requires_grad and (+values).requires_grad:  # no_grad asks for the values alone
            raise TypeError(
                f"{what} is a tracked Tensor, and its gradient would be lost here. For a loss to "
                "differentiate, use tg.losses, model.loss or model.scores. For the values alone, "
                "pass t.detach()"
            )
        return values.numpy()
    if isinstance(values, np.ndarray) and hasattr(values, "mask"):
        return np.where(np.ma.getmaskarray(values), None, values)  # type: ignore[call-overload]
    try:
        array = np.asarray(values)
    except TypeError:  # NumPy met a tracked Tensor inside a list
        if not isinstance(values, list | tuple):
            raise
        return as_array([as_array(part, what) for part in values], what)
    except ValueError:
        raise ValueError(f"the rows of {what} differ in length: give each the same") from None
    if array.dtype.kind == "T" or (array.dtype.kind == "U" and isinstance(values, list | tuple)):
        return np.array(values, object)
    return array


def as_table(X: Any) -> tuple[np.ndarray, Names]:
    """`X` with one row for each example, and its column names if it has any.

    A flat `X` is one column. Missing values become NaN, for `check_finite` to find.
    """
    names = None
    if hasattr(X, "tocsr"):
        raise TypeError("X is a sparse matrix, and only dense ones are supported: pass X.toarray()")
    if (pairs := _named_columns(X)) is not None:
        names = [name for name, _ in pairs]
        table = _from_columns(pairs) if pairs else np.empty((len(X), 0))
    else:
        table = as_array(X, "X")
        if table.ndim == 1:
            table, names = table[:, None], _name_of_series(X)
        if table.ndim != 2:
            raise ValueError(
                f"X must be a table with one row for each example, but has shape {table.shape}: "
                "write [[x]] for one number, and X.reshape(len(X), -1) for images"
            )
        if table.dtype.kind not in "biuf" and table.size:
            columns = [as_column(column, f"column {j} of X") for j, column in enumerate(table.T)]
            table = np.column_stack(columns)
    if not len(table):
        raise ValueError(NO_ROWS)
    if not table.shape[1]:
        raise ValueError(
            f"X has 0 feature(s) (shape={table.shape}) while a minimum of 1 is required: "
            "pass at least one column"
        )
    if table.dtype not in (np.float64, np.float32) and not is_on_disk(table):
        table = table.astype(np.float64)
    return table, names


def as_column(values: Any, what: str) -> np.ndarray:
    """One float64 for each row."""
    column = _flat(values, what)
    if column.dtype.kind == "O":
        column = np.array([_as_number(x, what) for x in column], float)
    if column.dtype.kind == "c":
        raise ValueError(f"Complex data not supported: split {what} into real and imaginary parts")
    if column.dtype.kind not in "biuf":
        raise _not_numbers(what, column[0] if len(column) else "")
    return column.astype(np.float64, copy=False)


def as_labels(values: Any, what: str) -> np.ndarray:
    """One class for each row: text, booleans or whole numbers."""
    labels = _flat(values, what)
    if labels.dtype.kind == "O":
        for row, label in enumerate(items := labels.tolist()):
            if _is_missing(label):
                raise ValueError(f"{what} has no label in row {row}: drop that row, or fill it in")
        is_text = {isinstance(label, str) for label in items}
        if is_text == {True, False}:
            raise ValueError(f"{what} mixes text with other labels: convert with .astype(str)")
        labels = labels if is_text == {True} else np.array(items)
    if labels.dtype.kind == "f":
        check_finite(labels, what)
    if labels.dtype.kind not in "biuUSfO" or (
        labels.dtype.kind == "f" and (labels != np.rint(labels)).any()
    ):
        raise ValueError(
            f"Unknown label type: {what} holds continuous values, not classes. Use text or whole "
            "numbers as labels, or LinearRegression to predict a quantity"
        )
    return labels


def as_weights(values: Any, rows: int) -> np.ndarray | None:
    """A weight for each row, with a mean of 1."""
    if values is None:
        return None
    weights = as_column([values] * rows if isinstance(values, Real) else values, "sample_weight")
    check_lengths(rows, weights, "sample_weight")
    check_finite(weights, "sample_weight")
    if weights.min() < 0 or not weights.any():
        raise ValueError("sample_weight must be zero or more in each row, and not all zero")
    weights = weights / weights.max()
    return weights / weights.mean()


def check_lengths(rows: int, column: np.ndarray, what: str, other: str = "X") -> None:
    if len(column) != rows:
        raise ValueError(
            f"{other} has {rows:,} rows but {what} has {len(column):,}: pass one for each row"
        )


def check_same_order(X: Any = None, y: Any = None, **others: Any) -> None:
    """pandas pairs rows by their index and NumPy by their position. Refuse if the two disagree."""
    arguments = {"X": X, "y": y} | others
    indexes = {name: x.index for name, x in arguments.items() if hasattr(x, "iloc")}
    for (one, first), (other, second) in reversed([*combinations(indexes.items(), 2)]):
        if len(first) == len(second) and not first.equals(second):
            if first.is_unique and first.isin(second).all():
                raise ValueError(
                    f"{one} and {other} have the same index in different orders. To pair rows by "
                    f"index, pass {other}.loc[{one}.index]; by position, pass {other}.to_numpy()"
                )


def check_finite(values: np.ndarray, what: str, names: Names = None) -> None:
    """Refuse NaN and infinity, naming the first place. Reads a piece at a time."""
    length = max(1, 1_000_000 * len(values) // max(values.size, 1))
    for start in range(0, len(values), length):
        if not is_finite(piece := values[start : start + length]):
            row, *column = np.argwhere(~np.isfinite(piece))[0].tolist()
            kind = "NaN (a missing value)" if np.isnan(piece[row, *column]) else "infinity"
            if column:
                what = f"column {names[column[0]] if names else column[0]!r} of {what}"
            raise ValueError(
                f"{what} has {kind} in row {start + row}: drop such rows, or fill them in"
            )


def as_fitted_table(X: Any, width: int, expected: Names, owner: str) -> np.ndarray:
    """`as_table`, with the columns as they were when `owner` was fitted."""
    # Names come first: what a column holds is beside the point if it should not be there.
    pairs = _named_columns(X)
    names = [name for name, _ in pairs] if pairs else _name_of_series(X)
    order = _order(names, expected, owner) if names and expected else None
    table = _from_columns(pairs) if pairs else as_table(X)[0]
    if order is not None:
        return table.take(order, axis=1)
    if table.shape[1] != width:
        raise ValueError(
            f"X has {table.shape[1]} features, but {owner} is expecting {width} features as input."
            + (" Reshape your data: one row is written [[a, b, ...]]" * (table.shape[1] == 1))
            + (" Pass the columns that it was fitted on" * (table.shape[1] > 1))
        )
    return table


def precision_of(X: Any, table: np.ndarray) -> np.ndarray:
    """The relative rounding error in each column of `table`, which was read from `X`."""
    parts = [column for _, column in _named_columns(X) or []] or [X]
    types = [str(getattr(part, "dtype", getattr(part, "type", ""))).lower() for part in parts]
    # Arrow calls float32 "float".
    is_single = [name == "float" or "float32" in name or "float16" in name for name in types]
    return np.where(is_single, 2.0**-24, 2.0**-52) * np.ones(table.shape[1])


def is_on_disk(array: Any) -> bool:
    """Whether `array` is a memory map, or a view of one."""
    while isinstance(array, np.ndarray):
        if isinstance(array, np.memmap) and array.filename is not None:
            return True
        array = array.base
    return False


def _named_columns(X: Any) -> list[tuple[Any, Any]] | None:
    """The name and values of each column of a frame or a dict. None for any other table."""
    if hasattr(X, "get_columns"):
        return list(zip(X.columns, X.get_columns()))
    if hasattr(X, "column_names") and hasattr(X, "columns"):  # an Arrow table or batch
        pairs = zip(X.column_names, X.columns)  # it stores a pandas index as a column
        return [pair for pair in pairs if not pair[0].startswith("__index_level_")]
    is_frame = hasattr(X, "items") and getattr(X, "ndim", 2) == 2 and not hasattr(X, "tocsr")
    return list(X.items()) if is_frame else None


def _name_of_series(X: Any) -> Names:
    name = getattr(X, "name", None)
    return [name] if isinstance(name, str) and name else None


def _from_columns(pairs: list[tuple[Any, Any]]) -> np.ndarray:
    for name, column in pairs:
        if np.isscalar(column):
            raise ValueError(
                f"column {name!r} of X is a single value, not a list with one for each row: "
                f"write one row as {{{name!r}: [{column!r:.40}], ...}}"
            )
    columns = [as_column(column, f"column {name!r} of X") for name, column in pairs]
    if len({len(column) for column in columns}) > 1:
        raise ValueError("the columns of X differ in length: give each one value for every row")
    if not len(columns[0]):
        raise ValueError(NO_ROWS)
    return np.column_stack(columns)


def _order(names: list[Any], expected: list[Any], owner: str) -> list[int] | None:
    """Where each of the `expected` columns is among `names`. None if all are in place."""
    given, wanted = list(map(str, names)), list(map(str, expected))
    if given == wanted:
        return None
    place, known = {name: j for j, name in enumerate(given)}, set(wanted)
    missing = [name for name in wanted if name not in place]
    unknown = [name for name in given if name not in known]
    if missing or unknown or len(place) < len(given) or len(known) < len(wanted):
        faults = [f"lacks {_some(missing)}"] * bool(missing)
        faults += [f"has the new {_some(unknown)}"] * bool(unknown)
        raise ValueError(
            f"X {' and '.join(faults) or 'repeats a column name'}: "
            f"pass the columns that {owner} was fitted on, {_some(wanted)}"
        )
    return [place[name] for name in wanted]


def _some(names: Sequence[str]) -> str:
    return repr(list(names[:10])) + " and more" * (len(names) > 10)


def _flat(values: Any, what: str) -> np.ndarray:
    array = as_array(values, what)
    if array.ndim != 1 and array.shape[1:] != (1,):
        raise ValueError(
            f"{what} must hold one value for each row, but has shape {array.shape}: pass a single "
            "column (for one-hot rows, their .argmax(axis=1))"
        )
    return array.reshape(-1)


def _is_missing(x: Any) -> bool:
    return x is None or type(x).__name__ == "NAType" or (isinstance(x, float) and x != x)


def _as_number(x: Any, what: str) -> float:
    if _is_missing(x):
        return np.nan
    if isinstance(x, Real | Decimal | np.bool_):
        return float(x)
    raise _not_numbers(what, x)


def _not_numbers(what: str, example: Any) -> Exception:
    if isinstance(example, str | bytes):
        cure = {"y": ", or use SoftmaxRegression if these are classes"}.get(what, "")
        if what.startswith("column"):
            cure = ", drop it, or give each category a column of its own (pandas.get_dummies)"
        return ValueError(
            f"{what} holds text, such as {str(example)[:40]!r}: convert it to numbers{cure}"
        )
    return TypeError(
        f"{what} holds {type(example).__name__} values, but this argument must be numeric: "
        "convert each string, date or other object to a number"
    )
