"""Test the tests: flip the sign of each derivative rule in turn, and see them fail every time.

Run it with `python tests/plant_wrong_signs.py`. It calls the finite-difference test of the ops in
this process, on the same seeded examples as the suite.
"""

import runpy
import sys
from pathlib import Path

from hypothesis import Phase, settings
from op_cases import CASES, every_op

TESTS = Path(__file__).parent


def load_test():
    runpy.run_path(str(TESTS / "conftest.py"))
    # A failure is all that is wanted here, so no time goes on shrinking or explaining it.
    settings.register_profile("planting", settings.default, phases=[Phase.generate])
    settings.load_profile("planting")
    return runpy.run_path(str(TESTS / "engine/test_ops.py"))["test_first_and_second_derivatives"]


def first_failure(test, names):
    for name in names:
        try:
            test(name)
        except AssertionError:
            return name
    return None


def flipped(rules, position):
    wrong = lambda *args: -rules[position](*args)
    return (*rules[:position], wrong, *rules[position + 1 :])


def main():
    test = load_test()
    if failure := first_failure(test, CASES):
        sys.exit(f"{failure} fails with nothing planted")
    planted = missed = 0
    for name, op in every_op().items():
        rules = op.rules
        own_case_first = sorted(CASES, key=lambda case: not case.startswith(op.name))
        for position in [i for i, rule in enumerate(rules) if rule is not None]:
            op.rules = flipped(rules, position)
            failure = first_failure(test, own_case_first)
            op.rules = rules
            planted, missed = planted + 1, missed + (failure is None)
            print(f"{name}, rule {position}:", f"caught by {failure}" if failure else "MISSED")
    print(f"{planted - missed} of {planted} wrong signs were caught")
    sys.exit(1 if missed else 0)


if __name__ == "__main__":
    main()
