"""Every example runs as a user runs it, and prints the lessons' numbers.

They run from a copy, in another working directory, so the checkout is left as it was.
"""

import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

import matplotlib.image
import pytest

EXAMPLES = Path(__file__).resolve().parent.parent / "examples"
SCRIPTS = sorted(path.stem for path in EXAMPLES.glob("*.py") if path.stem != "common")
EXTRAS = ["matplotlib", "graphviz", "tqdm", "numba", "threadpoolctl", "pandas", "scipy", "sklearn"]
NUMPY_ALONE = ["00_three_models", "17_engine_from_nothing"]

# What each script prints: a piece of text, or (the text before a number, its least, its most).
PRINTS = {
    "00_three_models": [
        "intercept -33.7354, slope 0.5592",
        ("benign or malignant\n  held-out accuracy", 95, 100),
        ("ten classes\n  held-out accuracy", 95, 100),
    ],
    "01_cost_by_hand": [
        "total 46.8125",
        "total 22.15625",
        "best w = 0.473298, where J = 0.003640",
        "2.15 times as large",
        "J(0.5) = 0.0078125 and J'(0.5) = 0.3125",
        "dJ/dw  =  0.3125",
        "J'(w) = mean((w*x - y)*x)",
        "# backward",
        "one weight: w = 0.473298",
        "b = 0.171519, w = 0.426582, J = 0.001701",
    ],
    "02_seeing_the_cost": [
        "J = 2.3333, slope -4.6667",
        "J = 0.5833, slope -2.3333",
        "J(0, 0) = 85000, best w = 200.0000, b = 100.0000, J = 0.0000",
        "J(0, 0) = 124800, best w = 209.3629, b = 2.4228, J = 1735.8832",
        "curvatures [0.0729 3.4271]",
        "curvatures [0.0889 6.4744]",
        "curvatures [0. 5.]",
    ],
    "03_choose_by_hand": ["The cost to match is 1735.9"],
    "04_exp_and_log": [
        "[14. 32. 50. 68. 86.]",
        "[1.8 1.8 1.8 1.8]",
        "exp(5) = 148.4132, slope 148.4132",
        "log(3) + log(7) = 3.044522",
        "1.798e+308 = exp(709.78)",
        "exp(700) = 1.014e+304, but exp(710) = inf",
        "1000 halves: product 9.333e-302, sum of logs -693.1472",
        "1100 halves: product 0, sum of logs -762.4619",
    ],
    "05_probabilities_and_log_loss": [
        "[0.0025 0.1192 0.5    0.8808 0.9975]",
        "odds 4 and logit 1.3863",
        "overflows: [nan nan nan]",
        "repairs it for you: [0.6652 0.2447 0.09  ]",
        "class 1: loss 1.4076, gradient [ 0.6652 -0.7553  0.09  ]",
        "model A: accuracy 0.75, likelihood 0.1728, log-loss 0.4389",
        "model B: accuracy 0.75, likelihood 0.0108, log-loss 1.1321",
        "0 * log(0): nan",
        "tg.stable gives 8.53e-17",
    ],
    "06_least_squares": [
        "price = 132.9130 + 0.5530 * kilograms",
        "RMSE 8.0383\nMAE 7.2914",
        "by matrices: intercept -33.7354, slope 0.5592",
        "by descent:  intercept -33.7354, slope 0.5592",
        "155 cm: predicted 52.94",
        "160 cm: predicted 55.74",
        "Squared error: intercept 22.2187, slope 0.2378",
        ("Absolute error: intercept", -35, -29),
    ],
    "07_boston": [
        "agrees with the matrix solution: True",
        "12 columns: RMSE 4.7360, MAE 3.3563, R2 0.7343",
        "RM and LSTAT: RMSE 5.5238, MAE 3.9526, R2 0.6386",
    ],
    "08_starts_rates_momentum": [
        "f'(x) = 2*x + 5*cos(x)",
        "step 3: x = -1.937139",
        "start -5: x = -1.110566 after 12 steps",
        "start 5: x = -1.110451 after 30 steps",
        "rate 0.01: stopped after 100 steps",
        "rate 0.5: stopped after 100 steps",
        "plain: x = 3.837359, f = 8.3156 after 5 steps",
        "momentum: x = -1.306463, f = -7.9458 after 148 steps",
        "rates above 7.2e-05",
        "standardised, rate 0.5: J = 0.1092",
    ],
    "09_batches_and_online": [
        "least squares: b = 4.000, w = 2.996",
        "batch, 20 steps",
        ("mini-batch, 640 steps: b =", 3.95, 4.05),
        ("stochastic, 20000 steps: b =", 3.8, 4.2),
        ("falling rate: b =", 3.99, 4.01),
        ("sorted rows: b =", 5, 7),
        ("shuffled rows: b =", 3.9, 4.1),
        "after 1000 rows: b = 4.000, w = 2.996",
    ],
    "10_newton": [
        "f''(x) = 2 - 5*sin(x)",
        "from -1: -1.113012956 -1.110511572 -1.110510504",
        "from 5: 3.319507402 2.724011023 34.3452698",
        "textbook: x = 1.977383\n  stalled",
        "damped: x = 3.837467\n  converged",
        "curvatures are 0.004528 and 27810.8",
        "rates above 7.191e-05",
        "one Newton step: intercept -33.7354, slope 0.5592",
    ],
    "11_overfitting": [
        "degree 0: train RMSE 0.6680, test RMSE 0.7072",
        "degree 1: train RMSE 0.4959, test RMSE 0.4543",
        "degree 3: train RMSE 0.1475, test RMSE 0.1014",
        "degree 9: train RMSE 0.0000, test RMSE 0.7618",
        ("degree 1: the curve moves by up to", 0, 0.1),
        ("degree 9: the curve moves by up to", 1, 3),
        ("on 10 rows: test RMSE", 0.3, 1),
        ("on 300 rows: test RMSE", 0, 0.06),
        "straight truth, degree 1: test RMSE 0.0178",
        "straight truth, degree 3: test RMSE 0.0264",
        "stopped early at step",
        ("run to the end: test RMSE", 0.75, 0.77),
        ("stopped early: test RMSE", 0, 0.2),
    ],
    "12_penalties": [
        "l2 = 0: test RMSE 0.7618, length of w 823140",
        "l2 = 0.0001: test RMSE 0.1566, length of w 11.53",
        "l2 = 0.01: test RMSE 0.3724, length of w 1.57",
        "becomes [ 0.99 -1.98]",
        "l1 = 0.001: 5 zeros in [  4.6339 -10.8011",
        "l1 = 0.01: 7 zeros in [ 0.     -2.4471",
        "same objective: 0 zeros",
        ("the chosen model: test RMSE", 0, 0.15),
    ],
    "13_logistic_regression": [
        "in a plain loop, the loss is nan",
        ("under tg.minimize, the loss is", 0, 0.1),
        ("held-out accuracy", 95, 100),
        "threshold 0.05: 0 missed",
    ],
    "14_softmax_digits": ["log(10) = 2.3026", ("held-out accuracy", 95, 100)],
    "15_your_own_model": [
        ("found b =", 0.4, 0.6),
        "to second order: True",
        "which nobody wrote: -0.0926",  # -20 * w**3 / (5 * w**4 + 1) ** 3 at w = 1
        "a wrong rule is caught",
        ("a straight line: held-out accuracy", 0, 65),
        ("two layers: held-out accuracy", 95, 100),
    ],
    "16_your_own_csv": [
        "'age': 3",
        "column 'district' of X holds text",
        "a missing value",
        ("held-out R2", 0.95, 1),
        ("with a balcony:", 790, 850),  # 820 by the rule that made the file
    ],
    "17_engine_from_nothing": [("training accuracy", 95, 100), ("gradients:", 0, 1e-12)],
}


def check(printed, expectations):
    for expected in expectations:
        if isinstance(expected, str):
            assert expected in printed
        else:
            label, least, most = expected
            found = re.search(re.escape(label) + r" (-?\d+\.?\d*(e[-+]\d+)?)", printed)
            assert found, f"no number follows {label!r} in:\n{printed}"
            assert least <= float(found[1]) <= most, found[0]


@pytest.fixture
def run(tmp_path, monkeypatch):
    """Runs a copy of a script, with the packages in `without` made impossible to import."""
    shutil.copytree(EXAMPLES, tmp_path / "examples", ignore=shutil.ignore_patterns("figures"))
    monkeypatch.setenv("MPLBACKEND", "Agg")
    monkeypatch.setenv("PYTHONIOENCODING", "utf-8")
    monkeypatch.setenv("OPENBLAS_NUM_THREADS", "1")

    def run(name, without=()):
        for package in without:
            (tmp_path / "examples" / f"{package}.py").write_text("raise ModuleNotFoundError")
        strict = ["-W", "error::UserWarning", "-W", "error::RuntimeWarning"]
        command = [sys.executable, *strict, tmp_path / "examples" / f"{name}.py"]
        done = subprocess.run(
            command, cwd=tmp_path, capture_output=True, encoding="utf-8", timeout=300
        )
        assert done.returncode == 0, done.stderr
        assert os.listdir(tmp_path) == ["examples"]
        return done.stdout

    return run


def test_every_script_has_expectations_and_a_line_in_the_index():
    assert SCRIPTS == sorted(name for name, expectations in PRINTS.items() if expectations)
    links = re.findall(r"\]\((.+?)\)", (EXAMPLES / "README.md").read_text("utf-8"))
    exercises = sorted(f"exercises/{path.name}" for path in EXAMPLES.glob("exercises/[0-9]*.py"))
    scripts = [f"{name}.py" for name in SCRIPTS]
    assert links == ["../docs/tutorial.md", *scripts, "tour.ipynb", *exercises]


@pytest.mark.parametrize("name", SCRIPTS)
def test_script_prints_its_numbers_and_saves_its_figures(name, run, tmp_path):
    printed = run(name, without=EXTRAS if name in NUMPY_ALONE else ["numba"])
    check(printed, PRINTS[name])

    figures = sorted((tmp_path / "examples").resolve().glob("figures/*"))
    assert figures == sorted(map(Path, re.findall(r"^saved (.+)", printed, re.MULTILINE)))
    assert bool(figures) == (name not in NUMPY_ALONE)
    for figure in figures:
        assert figure.name[:3] == name[:3]
        assert matplotlib.image.imread(figure)[..., :3].std() > 0, f"{figure.name} is blank"


def test_the_graph_is_printed_where_graphviz_is_missing(run, monkeypatch):
    monkeypatch.setenv("PATH", "")
    check(run("01_cost_by_hand"), [*PRINTS["01_cost_by_hand"], "flowchart LR"])


def test_the_engine_from_nothing_is_under_100_lines():
    assert len((EXAMPLES / "17_engine_from_nothing.py").read_text("utf-8").splitlines()) < 100
