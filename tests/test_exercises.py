"""The exercises' solutions get full marks, and blanks and likely slips do not."""

import ast
import runpy
import subprocess
import sys
from pathlib import Path

import pytest

FOLDER = Path(__file__).resolve().parent.parent / "examples" / "exercises"
NAMES = ["1_slope", "2_descent", "3_line", "4_logistic", "5_softmax", "6_engine"]


def read(name):
    return (FOLDER / f"{name}.py").read_text("utf-8")


@pytest.fixture
def marked(tmp_path, monkeypatch, capsys):
    """Runs a program as a student does. Gives whether it passed, and what it printed."""
    monkeypatch.syspath_prepend(FOLDER)

    def marked(source):
        (file := tmp_path / "answer.py").write_text(source, "utf-8")
        try:
            runpy.run_path(str(file), run_name="__main__")
        except SystemExit:
            return False, capsys.readouterr().out
        return True, capsys.readouterr().out

    return marked


@pytest.mark.parametrize("name", NAMES)
def test_the_solution_gets_full_marks_and_the_blank_none(name, marked):
    passed, printed = marked(read(f"{name}_solution"))
    assert passed and all(line.endswith("right") for line in printed.splitlines())

    passed, printed = marked(read(name))
    *tasks, total = printed.splitlines()
    assert not passed and total.startswith("0 of")
    for task in tasks:
        line = int(task.split("waiting for your answer on line ")[1])
        assert read(name).splitlines()[line - 1].strip() == "raise NotImplementedError"


def test_the_engine_gets_full_marks_as_a_script():
    """Outside pytest, Hypothesis draws other formulas, with `x / x` among them."""
    command = [sys.executable, FOLDER / "6_engine_solution.py"]
    assert "5 of 5 right" in subprocess.run(command, capture_output=True, text=True).stdout


@pytest.mark.parametrize("name", NAMES)
def test_an_exercise_is_its_solution_with_the_answers_taken_out(name):
    blank, solution = ast.parse(read(name)), ast.parse(read(f"{name}_solution"))
    functions = lambda tree: [x for x in ast.walk(tree) if isinstance(x, ast.FunctionDef)]
    for task, answer in zip(functions(blank), functions(solution), strict=True):
        if isinstance(task.body[-1], ast.Raise):
            answer.body[1:] = task.body[1:]
    assert [*map(ast.dump, blank.body[1:])] == [*map(ast.dump, solution.body[1:])]


@pytest.mark.parametrize(
    ("name", "right", "slip", "advice"),
    [
        ("1_slope", "= 0.000001", "= 0.1", "it gave 6.1 instead of 6"),
        ("1_slope", "return 3 * w**2 - 4", "3 * w**2 - 4", "is `return` missing?"),
        ("1_slope", "(3 * w - 6) * 3", "(3 * w - 6)", "3 times too small"),
        ("1_slope", "3 * w**2 - 4", "3 * v**2 - 4", "NameError on line"),
        ("1_slope", "3 * w**2 - 4", "3 * w^2 - 4", "a power is written w**2"),
        ("1_slope", "3 * w**2 - 4", "w(3 * w) - 4", "Is a * missing?"),
        ("1_slope", "3 * w**2 - 4", "'3 * w**2 - 4'", "leave out the quotes"),
        ("2_descent", "while abs(slope(w))", "while w != 3: pass\n    while 1", "never ends"),
        ("2_descent", "w - rate", "w + rate", "The loop never ends"),
        ("2_descent", "abs(slope(w))", "slope(w)", "it gave 0 instead of 3"),
        ("2_descent", "return 0.01", "return 0.1", "go lower"),
        ("3_line", "* x).mean()", "* x).sum()", "8 rows"),
        ("3_line", "** 2).mean() / 2", "** 2) / 2", "should give one number"),
        ("4_logistic", "(probability(w, X) - y)", "(y - probability(w, X))", "sign"),
        ("4_logistic", "X.T @", "X @", "Try .T"),
        ("5_softmax", "scores.max(axis=1, keepdims=True)", "scores.max()", "nan at [1, 0] instead"),
        ("5_softmax", ", keepdims=True", "", "keepdims=True missing"),
        ("6_engine", "(self, b), (other, a)", "(self, other), (other, self)", "plain number"),
        ("6_engine", "(self, b), (other, a)", "(self, a), (other, b)", "the slope for self"),
        ("6_engine", "number.grad +=", "number.grad =", "For x + x"),
        ("6_engine", "+= self.grad * slope", "+= slope", "pass_back: not yet"),
    ],
)
def test_a_slip_is_explained(name, right, slip, advice, marked):
    passed, printed = marked(read(f"{name}_solution").replace(right, slip))
    assert not passed and advice in printed
