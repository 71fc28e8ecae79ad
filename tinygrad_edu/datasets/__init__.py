"""Five small real data sets, shipped in the package. `data/CREDITS.md` gives their sources."""

from dataclasses import dataclass
from importlib.resources import files

import numpy as np

__all__ = [
    *("Dataset", "load_height_weight", "load_boston"),
    *("load_iris", "load_breast_cancer", "load_digits"),
]


@dataclass(frozen=True, repr=False, eq=False)
class Dataset:
    """A table `X` with one named column for each feature, and its target `y`.

    For classes, `y` holds 0, 1, 2... and `target_names` says what each number means.

    >>> tg.datasets.load_iris()
    <Dataset: 150 rows, 4 columns, target 'species'>
    """

    X: np.ndarray
    y: np.ndarray
    feature_names: list[str]
    target_name: str
    credit: str
    target_names: list[str] | None = None
    note: str = ""

    def __repr__(self) -> str:
        rows, columns = self.X.shape
        return f"<Dataset: {rows} rows, {columns} columns, target {self.target_name!r}>"


def load_height_weight(split: str = "all") -> Dataset:
    """Heights (cm) and weights (kg): `"all"` 15 rows, the 13 `"train"` rows or the 2 `"test"` rows.

    >>> tg.datasets.load_height_weight("train").X.shape
    (13, 1)
    """
    if split not in ("all", "train", "test"):
        raise ValueError(f"split must be 'all', 'train' or 'test', not {split!r}")
    names, cells = _read("height_weight")
    rows = cells if split == "all" else cells[cells[:, 2] == split]
    credit = "Vu Huu Tiep, Machine Learning co ban, linear regression post of 2016-12-28."
    note = "A teaching table: nothing says that these people were measured."
    X, y = rows[:, :1].astype(float), rows[:, 1].astype(float)
    return Dataset(X, y, names[:1], names[1], credit, note=note)


def load_boston(include_b: bool = False) -> Dataset:
    """House prices in 506 districts of Boston, in thousands of 1970s dollars.

    Column B is left out unless you ask for it. It is a formula of a town's share of Black
    residents that builds in the assumption that segregation raises prices.

    >>> tg.datasets.load_boston().X.shape
    (506, 12)
    """
    names, table = _read("boston_housing", float)
    columns = [i for i, name in enumerate(names[:-1]) if include_b or name != "B"]
    credit = (
        "Harrison, D. and Rubinfeld, D. L. (1978), Hedonic housing prices and the demand for "
        "clean air, Journal of Environmental Economics and Management 5."
    )
    note = (
        "Column B, a formula of a town's share of Black residents, builds in the assumption that "
        "racial segregation raises prices, so it is left out unless include_b=True. LSTAT, the "
        "share of 'lower status' people, is a loaded measure too. Prices are capped at 50."
    )
    X, y = table.take(columns, axis=1), table[:, -1].copy()
    return Dataset(X, y, [names[i] for i in columns], names[-1], credit, note=note)


def load_iris() -> Dataset:
    """Four measurements of 150 irises of three species.

    >>> tg.datasets.load_iris().target_names
    ['setosa', 'versicolor', 'virginica']
    """
    return _classes("iris", "Fisher, R. A. (1936), Iris", "10.24432/C56C76")


def load_breast_cancer() -> Dataset:
    """Thirty measurements of cell nuclei from 569 tumours. `y` is 1 for malignant.

    >>> tg.datasets.load_breast_cancer().target_names
    ['benign', 'malignant']
    """
    source = "Wolberg, W., Mangasarian, O. and Street, W. N., Breast Cancer Wisconsin (Diagnostic)"
    return _classes("breast_cancer", source, "10.24432/C5DW2B")


def load_digits() -> Dataset:
    """1,797 handwritten digits, as 8 × 8 pixels from 0 to 16. Three pixels are always 0.

    >>> tg.datasets.load_digits().X.shape
    (1797, 64)
    """
    source = "Alpaydin, E. and Kaynak, C. (1998), Optical Recognition of Handwritten Digits"
    return _classes("digits", source, "10.24432/C50P49")


def _classes(file: str, source: str, doi: str) -> Dataset:
    names, cells = _read(file)
    classes, y = np.unique(cells[:, -1], return_inverse=True)
    credit = f"{source}, UCI Machine Learning Repository, doi:{doi}. CC BY 4.0."
    return Dataset(cells[:, :-1].astype(float), y, names[:-1], names[-1], credit, classes.tolist())


def _read(file: str, kind: type = str) -> tuple[list[str], np.ndarray]:
    header, *rows = (files(__name__) / "data" / f"{file}.csv").read_text("utf-8").splitlines()
    return header.split(","), np.loadtxt(rows, dtype=kind, delimiter=",")
